// SPDX-License-Identifier: BSD-2-Clause
/* mlx5dv_init_obj(): handing the program what is behind an object of verbs. */
#include <stdlib.h>

#include "device/mlx5/address.h"
#include "mlx5/compat.h"
#include "mlx5/context.h"

/* What an address handle is given. */
struct exported_ah {
	struct driver_data driver;
	struct mlx5_wqe_av av;
};

static int export_qp(struct ibv_qp *qp, struct mlx5dv_qp *out)
{
	struct vb_mlx5_qp_rings rings = { 0 };
	int err = vb_mlx5_qp_attach(to_user_qp(qp)->hw, &rings);

	if (err)
		return err;
	out->dbrec = rings.doorbell;
	out->sq.buf = rings.send_entries;
	out->sq.wqe_cnt = rings.send_blocks;
	out->sq.stride = MLX5_SEND_WQE_BB;
	out->rq.buf = rings.recv_entries;
	out->rq.wqe_cnt = rings.recv_count;
	out->rq.stride = rings.recv_stride;
	out->bf.reg = (char *)vb_mlx5_uar_page(rings.uar) + VB_MLX5_BLUEFLAME_AT;
	out->bf.size = VB_MLX5_BLUEFLAME_BYTES;
	out->comp_mask = 0;
	return 0;
}

static int export_cq(struct direct_context *direct, struct user_cq *cq, struct mlx5dv_cq *out)
{
	struct vb_mlx5_cq_ring ring = { 0 };
	struct object *object;
	int err = vb_mlx5_cq_attach(cq->hw, &ring);

	if (err)
		return err;
	object = object_adopt(direct, KIND_CQ, cq->hw->number, &cq->driver);
	if (!object)
		return -ENOMEM;
	object->cq = cq->core;
	*out = (struct mlx5dv_cq){
		.buf = ring.entries,
		.dbrec = ring.doorbell,
		.cqe_cnt = ring.count,
		.cqe_size = ring.entry_size,
		.cq_uar = vb_mlx5_uar_page(ring.uar),
		.cqn = object->number,
	};
	return 0;
}

static int export_srq(struct direct_context *direct, struct user_srq *srq, struct mlx5dv_srq *out)
{
	struct vb_mlx5_recv_ring ring = { 0 };
	struct object *object;
	int err = vb_mlx5_srq_attach(srq->hw, &ring);

	if (err)
		return err;
	object = object_adopt(direct, KIND_RMP, srq->hw->number, &srq->driver);
	if (!object)
		return -ENOMEM;
	object->srq = srq->core;
	out->buf = ring.entries;
	out->dbrec = ring.doorbell;
	out->stride = ring.stride;
	out->head = ring.head;
	out->tail = ring.tail;
	out->comp_mask &= MLX5DV_SRQ_MASK_SRQN;
	if (out->comp_mask)
		out->srqn = object->number;
	return 0;
}

static int export_pd(struct direct_context *direct, struct user_pd *pd, struct mlx5dv_pd *out)
{
	struct object *object;

	if (pd->base)
		pd = pd->base;
	if (!pd->core)
		return vb_refuse(EINVAL, "the PD was destroyed through another handle");
	object = object_adopt(direct, KIND_PD, pd->core->pdn, &pd->driver);
	if (!object)
		return -ENOMEM;
	object->pd = pd->core;
	object->verbs_pd = pd;
	*out = (struct mlx5dv_pd){ .pdn = object->number };
	return 0;
}

static void release_ah(struct driver_data *self)
{
	free(container_of(self, struct exported_ah, driver));
}

static int export_ah(struct user_ah *ah, struct mlx5dv_ah *out)
{
	if (!ah->driver) {
		struct exported_ah *exported = malloc(sizeof(*exported));

		if (!exported)
			return vb_refuse(ENOMEM, "no memory for an address vector");
		exported->driver.release = release_ah;
		vb_mlx5_av_from_path(&exported->av, &ah->path, ah->av.dest_port);
		ah->driver = &exported->driver;
	}
	*out = (struct mlx5dv_ah){
		.av = &container_of(ah->driver, struct exported_ah, driver)->av
	};
	return 0;
}

static int export_dm(const struct user_dm *dm, struct mlx5dv_dm *out)
{
	if (!dm->block)
		return vb_refuse(EINVAL, "the device memory was freed through another handle");
	out->buf = dm->block->memory;
	out->length = dm->block->length;
	out->comp_mask &= MLX5DV_DM_MASK_REMOTE_VA;
	if (out->comp_mask)
		out->remote_va = dm->block->offset;
	return 0;
}

#define CONTEXT_OF(pair) ((pair).in && (pair).out ? (pair).in->context : NULL)

/*
 * NULL if either half of the pair is. The members of @obj that @type does not name may be rubbish,
 * or past an older struct's end.
 */
static struct ibv_context *context_of(const struct mlx5dv_obj *obj, enum mlx5dv_obj_type type)
{
	switch (type) {
	case MLX5DV_OBJ_QP:
		return CONTEXT_OF(obj->qp);
	case MLX5DV_OBJ_CQ:
		return CONTEXT_OF(obj->cq);
	case MLX5DV_OBJ_SRQ:
		return CONTEXT_OF(obj->srq);
	case MLX5DV_OBJ_RWQ:
		return CONTEXT_OF(obj->rwq);
	case MLX5DV_OBJ_DM:
		return CONTEXT_OF(obj->dm);
	case MLX5DV_OBJ_AH:
		return CONTEXT_OF(obj->ah);
	default:
		return CONTEXT_OF(obj->pd);
	}
}

static int export(struct direct_context *direct, struct mlx5dv_obj *obj, enum mlx5dv_obj_type type)
{
	switch (type) {
	case MLX5DV_OBJ_QP:
		return export_qp(obj->qp.in, obj->qp.out);
	case MLX5DV_OBJ_CQ:
		return export_cq(direct, to_user_cq(obj->cq.in), obj->cq.out);
	case MLX5DV_OBJ_SRQ:
		return export_srq(direct, to_user_srq(obj->srq.in), obj->srq.out);
	case MLX5DV_OBJ_DM:
		return export_dm(to_user_dm(obj->dm.in), obj->dm.out);
	case MLX5DV_OBJ_AH:
		return export_ah(to_user_ah(obj->ah.in), obj->ah.out);
	case MLX5DV_OBJ_PD:
		return export_pd(direct, to_user_pd(obj->pd.in), obj->pd.out);
	default:
		return vb_refuse(EOPNOTSUPP, "the ring of a work queue cannot be taken");
	}
}

static int enter_and_export(struct mlx5dv_obj *obj, enum mlx5dv_obj_type type)
{
	struct ibv_context *context = context_of(obj, type);
	struct direct_context *direct;
	int err;

	if (!context)
		return vb_refuse(EINVAL, "obj_type has %#x, whose in or out is NULL", type);
	err = context_enter(context, &direct);
	if (err)
		return err;
	err = export(direct, obj, type);
	context_leave(direct);
	return err;
}

__asm__(".symver init_obj, mlx5dv_init_obj@@MLX5_1.2");
int init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
	VB_CALL_NAMED("mlx5dv_init_obj");
	int err = refuse_if_null(obj);

	if (!err && obj_type & OBJ_DEVX)
		err = vb_refuse(EOPNOTSUPP, "a DEVX object has no handle in a kernel");
	for (unsigned int type = MLX5DV_OBJ_QP; !err && type <= MLX5DV_OBJ_PD; type <<= 1)
		if (obj_type & type)
			err = enter_and_export(obj, type);
	return return_errno(err);
}

/* In the first version, cq_uar pointed to a pointer to the UAR. */
__asm__(".symver init_obj_1_0, mlx5dv_init_obj@MLX5_1.0");
int init_obj_1_0(struct mlx5dv_obj *obj, uint64_t obj_type)
{
	int err = init_obj(obj, obj_type);

	/* The page's first word is otherwise unused. */
	if (!err && obj_type & MLX5DV_OBJ_CQ)
		*(void **)obj->cq.out->cq_uar = obj->cq.out->cq_uar;
	return err;
}
