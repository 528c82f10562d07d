/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel offers to user space alone, and conversions from the types of libibverbs. */
#ifndef VB_CORE_UVERBS_H
#define VB_CORE_UVERBS_H

#include "core/ucontext.h"

/* A domain with no local DMA key. In an inherited context it is good for nothing but freeing. */
struct ib_pd *vb_ib_alloc_pd(struct ib_ucontext *context);

struct ib_cq *vb_ib_create_cq(struct ib_device *device, ib_comp_handler comp_handler,
			      void (*event_handler)(struct ib_event *, void *), void *cq_context,
			      const struct ib_cq_init_attr *attr, struct ib_udata *udata);

struct ib_mr *vb_ib_alloc_null_mr(struct ib_pd *pd);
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
struct ib_flow *vb_ib_create_flow(struct ib_qp *qp, const struct ibv_flow_attr *attr);

/* The results hold no GID reference. */
void vb_ah_attr_from_user(struct rdma_ah_attr *to, const struct ibv_ah_attr *from);
void vb_ah_attr_to_user(struct ibv_ah_attr *to, const struct rdma_ah_attr *from);
void vb_qp_attr_from_user(struct ib_qp_attr *to, const struct ibv_qp_attr *from);
void vb_qp_attr_to_user(struct ibv_qp_attr *to, const struct ib_qp_attr *from);

#endif
