/* SPDX-License-Identifier: BSD-2-Clause */
/* Completions and completion queues. */
#ifndef VERBATIM_IB_CQ_H
#define VERBATIM_IB_CQ_H

#include <verbatim/ib_device.h>

enum ib_wc_status {
	IB_WC_SUCCESS,
	IB_WC_LOC_LEN_ERR,
	IB_WC_LOC_QP_OP_ERR,
	IB_WC_LOC_EEC_OP_ERR,
	IB_WC_LOC_PROT_ERR,
	IB_WC_WR_FLUSH_ERR,
	IB_WC_MW_BIND_ERR,
	IB_WC_BAD_RESP_ERR,
	IB_WC_LOC_ACCESS_ERR,
	IB_WC_REM_INV_REQ_ERR,
	IB_WC_REM_ACCESS_ERR,
	IB_WC_REM_OP_ERR,
	IB_WC_RETRY_EXC_ERR,
	IB_WC_RNR_RETRY_EXC_ERR,
	IB_WC_LOC_RDD_VIOL_ERR,
	IB_WC_REM_INV_RD_REQ_ERR,
	IB_WC_REM_ABORT_ERR,
	IB_WC_INV_EECN_ERR,
	IB_WC_INV_EEC_STATE_ERR,
	IB_WC_FATAL_ERR,
	IB_WC_RESP_TIMEOUT_ERR,
	IB_WC_GENERAL_ERR,
	/* Extensions for tag matching. */
	IB_WC_TM_ERR,
	IB_WC_TM_RNDV_INCOMPLETE,
};

const char *ib_wc_status_msg(enum ib_wc_status status);

enum ib_wc_opcode {
	IB_WC_SEND,
	IB_WC_RDMA_WRITE,
	IB_WC_RDMA_READ,
	IB_WC_COMP_SWAP,
	IB_WC_FETCH_ADD,
	IB_WC_BIND_MW,
	IB_WC_LOCAL_INV,
	IB_WC_LSO,
	IB_WC_FLUSH,
	IB_WC_ATOMIC_WRITE,
	IB_WC_REG_MR,
	IB_WC_MASKED_COMP_SWAP,
	IB_WC_MASKED_FETCH_ADD,
	IB_WC_RECV = 1 << 7,
	IB_WC_RECV_RDMA_WITH_IMM,
	/* Extensions for tag matching. */
	IB_WC_TM_ADD,
	IB_WC_TM_DEL,
	IB_WC_TM_SYNC,
	IB_WC_TM_RECV,
	IB_WC_TM_NO_TAG,
};

enum ib_wc_flags {
	IB_WC_GRH = 1 << 0,
	IB_WC_WITH_IMM = 1 << 1,
	IB_WC_WITH_INVALIDATE = 1 << 2,
	IB_WC_IP_CSUM_OK = 1 << 3,
	/* Extensions for tag matching. */
	IB_WC_TM_SYNC_REQ = 1 << 8,
	IB_WC_TM_MATCH = 1 << 9,
	IB_WC_TM_DATA_VALID = 1 << 10,
};

struct ib_wc;

struct ib_cqe {
	void (*done)(struct ib_cq *cq, struct ib_wc *wc);
};

struct ib_wc {
	union {
		u64 wr_id;
		struct ib_cqe *wr_cqe;
	};
	enum ib_wc_status status;
	enum ib_wc_opcode opcode;
	u32 vendor_err;
	u32 byte_len;
	/* NULL for a work queue, and for the list of an XRC or tag-matching SRQ. */
	struct ib_qp *qp;
	union {
		__be32 imm_data;
		u32 invalidate_rkey;
	} ex;
	u32 src_qp;
	u32 slid;
	int wc_flags;
	u16 pkey_index;
	u8 sl;
	u8 dlid_path_bits;
	u32 port_num;
	struct {
		u64 tag;
		u32 priv;
	} tm; /* extension: the header of a tagged message */
};

/* Runs on the device's service thread, and must not wait for the device. */
typedef void (*ib_comp_handler)(struct ib_cq *cq, void *cq_context);

/* Where the done() callbacks of a CQ run. Those of one CQ run one at a time, in order. */
enum ib_poll_context {
	IB_POLL_SOFTIRQ,   /* on the service thread: they must not wait for the device */
	IB_POLL_WORKQUEUE, /* on a thread of the CQ's own: they may sleep */
	IB_POLL_UNBOUND_WORKQUEUE,
	IB_POLL_LAST_POOL_TYPE = IB_POLL_UNBOUND_WORKQUEUE,
	IB_POLL_DIRECT, /* inside ib_process_cq_direct() */
};

struct ib_cq {
	struct ib_device *device;
	struct ib_ucq_object *uobject;
	ib_comp_handler comp_handler;
	void (*event_handler)(struct ib_event *event, void *cq_context);
	void *cq_context;
	int cqe;
	atomic_t usecnt;
	enum ib_poll_context poll_ctx;
	unsigned int comp_vector;
	struct rdma_restrack_entry res;
	struct vb_cq *hw;
	bool shared;	       /* it is of the device's pool */
	unsigned int cqe_used; /* by those who share it */
};

struct ib_cq_init_attr {
	unsigned int cqe;
	u32 comp_vector;
	u32 flags; /* IB_UVERBS_CQ_FLAGS_* of <rdma/ib_user_verbs.h> */
};

struct ib_cq *__ib_create_cq(struct ib_device *device, ib_comp_handler comp_handler,
			     void (*event_handler)(struct ib_event *, void *), void *cq_context,
			     const struct ib_cq_init_attr *cq_attr, const char *caller);
#define ib_create_cq(device, comp_handler, event_handler, cq_context, cq_attr) \
	__ib_create_cq(device, comp_handler, event_handler, cq_context, cq_attr, KBUILD_MODNAME)
int ib_resize_cq(struct ib_cq *cq, int cqe);
/* An event waits for @cq_count entries, or for @cq_period microseconds after the first. */
int rdma_set_cq_moderation(struct ib_cq *cq, u16 cq_count, u16 cq_period);
/* -EBUSY while it is in use. No handler runs after it returns. */
int ib_destroy_cq_user(struct ib_cq *cq, struct ib_udata *udata);
/* Void in the kernel, so a failure also warns. */
int ib_destroy_cq(struct ib_cq *cq);

/* Returns the number of completions. */
int ib_poll_cq(struct ib_cq *cq, int num_entries, struct ib_wc *wc);

enum ib_cq_notify_flags {
	IB_CQ_SOLICITED = 1 << 0,
	IB_CQ_NEXT_COMP = 1 << 1,
	IB_CQ_SOLICITED_MASK = IB_CQ_SOLICITED | IB_CQ_NEXT_COMP,
	IB_CQ_REPORT_MISSED_EVENTS = 1 << 2,
};

/* With IB_CQ_REPORT_MISSED_EVENTS, returns 1 if there are completions to poll. */
int ib_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags);

/* A CQ that calls wr_cqe->done() for each completion. @context becomes its cq_context. */
struct ib_cq *__ib_alloc_cq(struct ib_device *device, void *context, int nr_cqe, int comp_vector,
			    enum ib_poll_context poll_ctx, const char *caller);
#define ib_alloc_cq(device, context, nr_cqe, comp_vector, poll_ctx) \
	__ib_alloc_cq(device, context, nr_cqe, comp_vector, poll_ctx, KBUILD_MODNAME)
struct ib_cq *__ib_alloc_cq_any(struct ib_device *device, void *context, int nr_cqe,
				enum ib_poll_context poll_ctx, const char *caller);
#define ib_alloc_cq_any(device, context, nr_cqe, poll_ctx) \
	__ib_alloc_cq_any(device, context, nr_cqe, poll_ctx, KBUILD_MODNAME)
/* Void in the kernel, so a failure also warns. No callback runs after it returns. */
int ib_free_cq(struct ib_cq *cq);
/* Runs the callbacks of up to @budget completions, or of all for -1. Returns how many. */
int ib_process_cq_direct(struct ib_cq *cq, int budget);

/* Room for @nr_cqe entries in a CQ that others share. A hint of -1 takes the vectors in turn. */
struct ib_cq *ib_cq_pool_get(struct ib_device *device, unsigned int nr_cqe, int comp_vector_hint,
			     enum ib_poll_context poll_ctx);
void ib_cq_pool_put(struct ib_cq *cq, unsigned int nr_cqe);

#endif
