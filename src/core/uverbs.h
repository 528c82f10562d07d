/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel offers to user space alone, and conversions from the types of libibverbs. */
#ifndef VB_CORE_UVERBS_H
#define VB_CORE_UVERBS_H

#include "core/ucontext.h"
#include "device/eth/steering.h"

#include <string.h>

/* A domain with no local DMA key. In an inherited context it is good for nothing but freeing. */
struct ib_pd *vb_ib_alloc_pd(struct ib_ucontext *context);

struct ib_cq *vb_ib_create_cq(struct ib_device *device, ib_comp_handler comp_handler,
			      void (*event_handler)(struct ib_event *, void *), void *cq_context,
			      const struct ib_cq_init_attr *attr, struct ib_udata *udata);

struct ib_mr *vb_ib_alloc_null_mr(struct ib_pd *pd);
/* A zero-based region over @memory, which stands for the card's own. */
struct ib_mr *vb_ib_reg_dm_mr(struct ib_pd *pd, void *memory, u64 length, unsigned int access);
/* @flags are IBV_REREG_MR_*, and say which of the other arguments count. The key stays. */
int vb_ib_rereg_mr(struct ib_mr *mr, int flags, struct ib_pd *pd, u64 start, u64 length,
		   int access);
struct ib_mw *vb_ib_alloc_mw(struct ib_pd *pd, enum ib_mw_type type);
int vb_ib_dealloc_mw(struct ib_mw *mw);

/* The domain of the file @fd, as for vb_xrcd_open(). */
struct ib_xrcd *vb_ib_open_xrcd(struct ib_ucontext *context, int fd, int oflags);
struct ib_qp *vb_ib_open_qp(struct ib_xrcd *xrcd, struct ib_qp_open_attr *attr,
			    struct ib_udata *udata);
/* The type by which the device knows @qp. */
enum vb_qp_type vb_ib_qp_type(const struct ib_qp *qp);
/* Detaches @qp from every multicast group. */
void vb_ib_leave_groups(struct ib_qp *qp);

struct ib_wq *vb_ib_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *attr,
			      struct ib_udata *udata);
struct ib_flow *vb_ib_create_flow(struct ib_qp *qp, const struct ibv_flow_attr *attr,
				  vb_flow_spec_resolver *resolve);

const struct vb_av *vb_ib_ah_av(const struct ib_ah *ah);

/* About the 40 bytes that lead a datagram, which may hold an IPv4 header. */
u8 vb_grh_hop_limit(const struct ib_grh *grh);
bool vb_grh_is_multicast(const struct ib_grh *grh);

/* The attributes that have one name, and one meaning, in every struct of QP attributes. */
#define VB_COPY_PLAIN_QP_ATTRIBUTES(to, from)                            \
	do {                                                             \
		(to)->cur_qp_state = (int)(from)->cur_qp_state;          \
		(to)->path_mtu = (int)(from)->path_mtu;                  \
		(to)->path_mig_state = (int)(from)->path_mig_state;      \
		(to)->qkey = (from)->qkey;                               \
		(to)->rq_psn = (from)->rq_psn;                           \
		(to)->sq_psn = (from)->sq_psn;                           \
		(to)->dest_qp_num = (from)->dest_qp_num;                 \
		(to)->qp_access_flags = (from)->qp_access_flags;         \
		(to)->pkey_index = (from)->pkey_index;                   \
		(to)->alt_pkey_index = (from)->alt_pkey_index;           \
		(to)->en_sqd_async_notify = (from)->en_sqd_async_notify; \
		(to)->sq_draining = (from)->sq_draining;                 \
		(to)->max_rd_atomic = (from)->max_rd_atomic;             \
		(to)->max_dest_rd_atomic = (from)->max_dest_rd_atomic;   \
		(to)->min_rnr_timer = (from)->min_rnr_timer;             \
		(to)->timeout = (from)->timeout;                         \
		(to)->retry_cnt = (from)->retry_cnt;                     \
		(to)->rnr_retry = (from)->rnr_retry;                     \
		(to)->alt_timeout = (from)->alt_timeout;                 \
	} while (0)

/* The results hold no GID reference. */
void vb_ah_attr_from_user(struct rdma_ah_attr *to, const struct ibv_ah_attr *from);
void vb_ah_attr_to_user(struct ibv_ah_attr *to, const struct rdma_ah_attr *from);
void vb_qp_attr_from_user(struct ib_qp_attr *to, const struct ibv_qp_attr *from, int mask);
void vb_qp_attr_to_user(struct ibv_qp_attr *to, const struct ib_qp_attr *from, int mask);

static inline struct ib_qp_cap vb_qp_cap_from_user(const struct ibv_qp_cap *cap)
{
	return (struct ib_qp_cap){ cap->max_send_wr,  cap->max_recv_wr,	    cap->max_send_sge,
				   cap->max_recv_sge, cap->max_inline_data, 0 };
}

static inline struct ibv_qp_cap vb_qp_cap_to_user(const struct ib_qp_cap *cap)
{
	return (struct ibv_qp_cap){ cap->max_send_wr, cap->max_recv_wr, cap->max_send_sge,
				    cap->max_recv_sge, cap->max_inline_data };
}

/* The device's operation for an opcode, which both APIs number alike; VB_WR_OPS if it has none. */
static inline enum vb_wr_op vb_wr_op_of(unsigned int opcode)
{
	static const uint8_t operations[] = {
		[IB_WR_RDMA_WRITE] = VB_WR_WRITE,
		[IB_WR_RDMA_WRITE_WITH_IMM] = VB_WR_WRITE_IMM,
		[IB_WR_SEND] = VB_WR_SEND,
		[IB_WR_SEND_WITH_IMM] = VB_WR_SEND_IMM,
		[IB_WR_RDMA_READ] = VB_WR_READ,
		[IB_WR_ATOMIC_CMP_AND_SWP] = VB_WR_CMP_SWAP,
		[IB_WR_ATOMIC_FETCH_AND_ADD] = VB_WR_FETCH_ADD,
		[IB_WR_LOCAL_INV] = VB_WR_LOCAL_INV,
		[IB_WR_BIND_MW] = VB_WR_BIND_WINDOW,
		[IB_WR_SEND_WITH_INV] = VB_WR_SEND_INV,
		[IB_WR_LSO] = VB_WR_TSO,
		[IB_WR_LSO + 1 ... IB_WR_FLUSH] = VB_WR_OPS,
		[IB_WR_ATOMIC_WRITE] = VB_WR_ATOMIC_WRITE,
	};

	return opcode < ARRAY_SIZE(operations) ? operations[opcode] : VB_WR_OPS;
}

/* The fields that have one name, and one meaning, in every struct of a path. */
#define VB_COPY_PLAIN_PATH_FIELDS(to, from)                                          \
	do {                                                                         \
		memcpy(&(to)->dgid, &(from)->dgid, sizeof((to)->dgid));              \
		memcpy(&(to)->sgid, &(from)->sgid, sizeof((to)->sgid));              \
		(to)->flow_label = (from)->flow_label;                               \
		(to)->hop_limit = (from)->hop_limit;                                 \
		(to)->traffic_class = (from)->traffic_class;                         \
		(to)->numb_path = (from)->numb_path;                                 \
		(to)->pkey = (from)->pkey;                                           \
		(to)->sl = (from)->sl;                                               \
		(to)->mtu_selector = (from)->mtu_selector;                           \
		(to)->mtu = (from)->mtu;                                             \
		(to)->rate_selector = (from)->rate_selector;                         \
		(to)->rate = (from)->rate;                                           \
		(to)->packet_life_time_selector = (from)->packet_life_time_selector; \
		(to)->packet_life_time = (from)->packet_life_time;                   \
	} while (0)

#endif
