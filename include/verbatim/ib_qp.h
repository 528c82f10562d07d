/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs. */
#ifndef VERBATIM_IB_QP_H
#define VERBATIM_IB_QP_H

#include <verbatim/ib_ah.h>
#include <verbatim/ib_srq.h>

enum ib_qp_type {
	IB_QPT_SMI,
	IB_QPT_GSI,
	IB_QPT_RC,
	IB_QPT_UC,
	IB_QPT_UD,
	IB_QPT_RAW_IPV6,
	IB_QPT_RAW_ETHERTYPE,
	IB_QPT_RAW_PACKET = 8,
	IB_QPT_XRC_INI,
	IB_QPT_XRC_TGT,
	IB_QPT_MAX,
	IB_QPT_DRIVER = 0xff,
};

enum ib_sig_type {
	IB_SIGNAL_ALL_WR,
	IB_SIGNAL_REQ_WR
};

enum ib_qp_create_flags {
	IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK = 1 << 1,
	IB_QP_CREATE_INTEGRITY_EN = 1 << 6,
};

struct ib_qp_cap {
	u32 max_send_wr;
	u32 max_recv_wr;
	u32 max_send_sge;
	u32 max_recv_sge;
	u32 max_inline_data;
	u32 max_rdma_ctxs; /* see <verbatim/ib_rw.h> */
};

/* Extension: a Toeplitz hash, which the kernel leaves to a user-space driver. */
struct ib_rx_hash_conf {
	u64 fields; /* IB_RX_HASH_* */
	u8 key[40];
};

struct ib_qp_init_attr {
	void (*event_handler)(struct ib_event *event, void *qp_context);
	void *qp_context;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ib_srq *srq;
	struct ib_xrcd *xrcd; /* of an XRC target */
	struct ib_qp_cap cap; /* written back */
	enum ib_sig_type sq_sig_type;
	enum ib_qp_type qp_type;
	u32 create_flags;
	u32 port_num; /* of a GSI QP, and with max_rdma_ctxs */
	struct ib_rwq_ind_table *rwq_ind_tbl;
	struct ib_rx_hash_conf rx_hash; /* with rwq_ind_tbl */
};

struct ib_qp_open_attr {
	void (*event_handler)(struct ib_event *event, void *qp_context);
	void *qp_context;
	u32 qp_num;
	enum ib_qp_type qp_type;
};

enum ib_qp_attr_mask {
	IB_QP_STATE = 1 << 0,
	IB_QP_CUR_STATE = 1 << 1,
	IB_QP_EN_SQD_ASYNC_NOTIFY = 1 << 2,
	IB_QP_ACCESS_FLAGS = 1 << 3,
	IB_QP_PKEY_INDEX = 1 << 4,
	IB_QP_PORT = 1 << 5,
	IB_QP_QKEY = 1 << 6,
	IB_QP_AV = 1 << 7,
	IB_QP_PATH_MTU = 1 << 8,
	IB_QP_TIMEOUT = 1 << 9,
	IB_QP_RETRY_CNT = 1 << 10,
	IB_QP_RNR_RETRY = 1 << 11,
	IB_QP_RQ_PSN = 1 << 12,
	IB_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	IB_QP_ALT_PATH = 1 << 14,
	IB_QP_MIN_RNR_TIMER = 1 << 15,
	IB_QP_SQ_PSN = 1 << 16,
	IB_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	IB_QP_PATH_MIG_STATE = 1 << 18,
	IB_QP_CAP = 1 << 19,
	IB_QP_DEST_QPN = 1 << 20,
	IB_QP_RATE_LIMIT = 1 << 25,
};

enum ib_qp_state {
	IB_QPS_RESET,
	IB_QPS_INIT,
	IB_QPS_RTR,
	IB_QPS_RTS,
	IB_QPS_SQD,
	IB_QPS_SQE,
	IB_QPS_ERR
};

enum ib_rnr_timeout {
	IB_RNR_TIMER_655_36,
	IB_RNR_TIMER_000_01,
	IB_RNR_TIMER_000_02,
	IB_RNR_TIMER_000_03,
	IB_RNR_TIMER_000_04,
	IB_RNR_TIMER_000_06,
	IB_RNR_TIMER_000_08,
	IB_RNR_TIMER_000_12,
	IB_RNR_TIMER_000_16,
	IB_RNR_TIMER_000_24,
	IB_RNR_TIMER_000_32,
	IB_RNR_TIMER_000_48,
	IB_RNR_TIMER_000_64,
	IB_RNR_TIMER_000_96,
	IB_RNR_TIMER_001_28,
	IB_RNR_TIMER_001_92,
	IB_RNR_TIMER_002_56,
	IB_RNR_TIMER_003_84,
	IB_RNR_TIMER_005_12,
	IB_RNR_TIMER_007_68,
	IB_RNR_TIMER_010_24,
	IB_RNR_TIMER_015_36,
	IB_RNR_TIMER_020_48,
	IB_RNR_TIMER_030_72,
	IB_RNR_TIMER_040_96,
	IB_RNR_TIMER_061_44,
	IB_RNR_TIMER_081_92,
	IB_RNR_TIMER_122_88,
	IB_RNR_TIMER_163_84,
	IB_RNR_TIMER_245_76,
	IB_RNR_TIMER_327_68,
	IB_RNR_TIMER_491_52,
};

enum ib_mig_state {
	IB_MIG_MIGRATED,
	IB_MIG_REARM,
	IB_MIG_ARMED
};

struct ib_qp_attr {
	enum ib_qp_state qp_state;
	enum ib_qp_state cur_qp_state;
	enum ib_mtu path_mtu;
	enum ib_mig_state path_mig_state;
	u32 qkey;
	u32 rq_psn;
	u32 sq_psn;
	u32 dest_qp_num;
	int qp_access_flags;
	struct ib_qp_cap cap;
	struct rdma_ah_attr ah_attr;
	struct rdma_ah_attr alt_ah_attr;
	u16 pkey_index;
	u16 alt_pkey_index;
	u8 en_sqd_async_notify;
	u8 sq_draining;
	u8 max_rd_atomic;
	u8 max_dest_rd_atomic;
	u8 min_rnr_timer;
	u32 port_num;
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u32 alt_port_num;
	u8 alt_timeout;
	u32 rate_limit;
};

struct ib_qp {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ib_srq *srq;
	struct ib_xrcd *xrcd;
	atomic_t usecnt; /* flows and multicast groups */
	struct ib_qp *real_qp;
	struct ib_uqp_object *uobject;
	void (*event_handler)(struct ib_event *event, void *qp_context);
	void *qp_context;
	const struct ib_gid_attr *av_sgid_attr;
	const struct ib_gid_attr *alt_path_sgid_attr;
	u32 qp_num;
	u32 max_write_sge;
	u32 max_read_sge;
	enum ib_qp_type qp_type;
	struct ib_rwq_ind_table *rwq_ind_tbl;
	u32 port;
	bool integrity_en;
	struct rdma_restrack_entry res;
	struct vb_qp *hw;
	struct vb_list rdma_mrs, sig_mrs; /* pools: see <verbatim/ib_rw.h> */
	int mrs_used;
};

struct ib_qp *ib_create_qp_kernel(struct ib_pd *pd, struct ib_qp_init_attr *qp_init_attr,
				  const char *caller);
#define ib_create_qp(pd, qp_init_attr) ib_create_qp_kernel(pd, qp_init_attr, KBUILD_MODNAME)
/* Leaves the use counts of the PD, the CQs and the SRQ to ib_qp_usecnt_inc(). */
struct ib_qp *ib_create_qp_user(struct ib_device *device, struct ib_pd *pd,
				struct ib_qp_init_attr *attr, struct ib_udata *udata,
				struct ib_uqp_object *uobj, const char *caller);
void ib_qp_usecnt_inc(struct ib_qp *qp);
void ib_qp_usecnt_dec(struct ib_qp *qp);
/* Another handle on an XRC target. The target goes with its last handle. */
struct ib_qp *ib_open_qp(struct ib_xrcd *xrcd, struct ib_qp_open_attr *qp_open_attr);
int ib_close_qp(struct ib_qp *qp);

bool ib_modify_qp_is_ok(enum ib_qp_state cur_state, enum ib_qp_state next_state,
			enum ib_qp_type type, enum ib_qp_attr_mask mask);
int ib_modify_qp(struct ib_qp *qp, struct ib_qp_attr *qp_attr, int qp_attr_mask);
int ib_modify_qp_with_udata(struct ib_qp *qp, struct ib_qp_attr *attr, int attr_mask,
			    struct ib_udata *udata);
int ib_query_qp(struct ib_qp *qp, struct ib_qp_attr *qp_attr, int qp_attr_mask,
		struct ib_qp_init_attr *qp_init_attr);
/* -EBUSY while it has a flow or a multicast group. No handler runs after it returns. */
int ib_destroy_qp_user(struct ib_qp *qp, struct ib_udata *udata);

static inline int ib_destroy_qp(struct ib_qp *qp)
{
	return ib_destroy_qp_user(qp, NULL);
}

int ib_attach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid);
int ib_detach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid);

/*
 * Move the QP to the error state, and return when the callbacks of all its posted work have run.
 * They need CQs from ib_alloc_cq() with a free slot, and that nobody else posts. Whatever the
 * polling context, the caller's thread may run some of the callbacks.
 */
void ib_drain_sq(struct ib_qp *qp);
void ib_drain_rq(struct ib_qp *qp);
void ib_drain_qp(struct ib_qp *qp);

#endif
