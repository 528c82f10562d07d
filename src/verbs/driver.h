/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What libibverbs exports to libmlx5. Those that return a pointer set errno when it is NULL. For
 * objects of its own that must go with their context, a driver calls vb_uobject_add().
 */
#ifndef VB_VERBS_DRIVER_H
#define VB_VERBS_DRIVER_H

#include "verbs/objects.h"

/* NULL unless @device came from our ibv_get_device_list(). */
struct ib_device *vb_verbs_device(const struct ibv_device *device);

/* @devx and @permissions are recorded in the ib_ucontext. */
struct ibv_context *vb_verbs_open(struct ibv_device *device, bool devx, unsigned int permissions);

/* 64, or whatever MLX5_CQE_SIZE says. */
uint32_t vb_verbs_default_cqe_size(void);

/* The driver zeroes @udata and sets the fields that it knows; these set context and allocator. */
struct ibv_cq_ex *vb_verbs_create_cq(struct ibv_context *context,
				     const struct ibv_cq_init_attr_ex *attr,
				     struct vb_udata *udata);
struct ibv_qp *vb_verbs_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct vb_udata *udata);

/*
 * Adds a request with qp->ex.wr_id and wr_flags to the open ibv_wr_* batch, and makes it
 * qp->batch.wqe. Returns NULL if the batch has failed, now or earlier. On a DCI, whoever sets the
 * destination clears qp->batch.needs_address.
 */
struct vb_wqe *vb_wr_add(struct user_qp *qp, enum vb_wr_op op);

/* Both take over what the device has made. A flow that cannot be adopted stays the caller's. */
struct ibv_flow *vb_verbs_adopt_flow(struct ibv_context *context, struct vb_flow *hw,
				     struct driver_data *driver);
struct ibv_flow_action *vb_verbs_adopt_action(struct ibv_context *context,
					      struct vb_flow_action hw);
/* This and the next return 0, or an explained negative errno. */
int vb_verbs_action_of(const struct ibv_flow_action *action, struct vb_flow_action *hw);

int vb_verbs_map_dmabuf(int fd, uint64_t offset, size_t length, bool writable,
			struct vb_mapping *mapping);
/* A zeroed one is left alone. */
void vb_verbs_unmap(const struct vb_mapping *mapping);
struct ibv_mr *vb_verbs_reg_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				   int fd, unsigned int access);

/* Fails the batch with the negative errno @error, unless that is 0. */
static inline void vb_wr_fail(struct user_qp *qp, int error)
{
	if (likely(!error))
		return;
	qp->batch.wqe = NULL;
	if (!qp->batch.error)
		qp->batch.error = error;
}

/* Whether @ah is of another adapter than @qp, which is then explained. */
static inline bool refuses_ah(const struct user_qp *qp, const struct ibv_ah *ah)
{
	return ah->context->device != qp->ibv.context->device && !qp->all_ports &&
	       vb_refuse(EINVAL, "the address handle belongs to %s, not to %s",
			 ah->context->device->name, qp->ibv.context->device->name);
}

#endif
