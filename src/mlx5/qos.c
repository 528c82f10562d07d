// SPDX-License-Identifier: BSD-2-Clause
/* Shaping what QPs send: the rates of packet pacing, scheduling elements, and the UDP source port.
 */
#include "device/hca/adapter.h"
#include "device/transport/rate_limit.h"
#include "mlx5/steering.h"

enum {
	PACING_CONTEXT_BYTES = 0x30,
	DEEPEST_ELEMENT = 16,
	ELEMENT_FLAGS =
		MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE | MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW,
};

/* Entries that are alike share an index, unless one is to be dedicated. */
static int allocate_pacing(struct direct_context *direct, const uint8_t *context, bool is_dedicated,
			   struct object **created)
{
	const uint32_t kbps = vb_bits_get(context, 0, 32);
	uint32_t index = 0;

	if (!kbps || kbps > VB_MAX_PACING_KBPS)
		return vb_refuse(EINVAL, "the rate is %u kb/s; the device takes 1 to %d", kbps,
				 VB_MAX_PACING_KBPS);
	for (uint32_t each = PACING_INDICES - 1; each; each--) {
		const struct object *other = object_find(direct, KIND_PACING, each);

		if (!other)
			index = each;
		if (other && !is_dedicated && !other->is_dedicated &&
		    !memcmp(other->description, context, PACING_CONTEXT_BYTES)) {
			index = each;
			break;
		}
	}
	if (!index)
		return vb_refuse(ENOSPC, "the table of rates is full");
	*created = object_new_described(direct, KIND_PACING, context, PACING_CONTEXT_BYTES);
	if (!*created)
		return -ENOMEM;
	(*created)->kbps = kbps;
	(*created)->is_dedicated = is_dedicated;
	(*created)->handle.pacing.index = index;
	object_publish(*created, index, NULL);
	return 0;
}

struct mlx5dv_pp *mlx5dv_pp_alloc(struct ibv_context *context, size_t pp_context_sz,
				  const void *pp_context, uint32_t flags)
{
	VB_CALL();
	uint8_t whole[PACING_CONTEXT_BYTES] = { 0 };
	struct direct_context *direct;
	struct object *pacing = NULL;
	int err;

	if (flags & ~MLX5DV_PP_ALLOC_FLAGS_DEDICATED_INDEX)
		return return_null(vb_refuse(EOPNOTSUPP, "flags %#x has unknown bits", flags));
	if (!pp_context || !pp_context_sz || pp_context_sz > sizeof(whole))
		return return_null(
			vb_refuse(EINVAL, "the context takes 1 to %zu bytes", sizeof(whole)));
	memcpy(whole, pp_context, pp_context_sz);
	err = devx_enter(context, &direct);
	if (err)
		return return_null(err);
	err = direct_adapter(direct)->ethernet
		      ? allocate_pacing(direct, whole, flags, &pacing)
		      : vb_refuse(EOPNOTSUPP, "packet pacing needs --link-layer ethernet");
	context_leave(direct);
	return err ? return_null(err) : &pacing->handle.pacing;
}

void mlx5dv_pp_free(struct mlx5dv_pp *pp)
{
	VB_CALL();

	object_destroy(handle_to_object(pp));
}

static int read_rate(const struct mlx5dv_sched_attr *attr, enum kind kind, struct vb_rate *rate)
{
	if (!attr || attr->comp_mask || attr->flags & ~ELEMENT_FLAGS)
		return vb_refuse(EINVAL, "sched_attr is NULL, or has unknown bits");
	if (!attr->parent && (kind == KIND_SCHEDULING_LEAF || attr->flags))
		return vb_refuse(EINVAL, "only the root has no parent, and it has no flags");
	*rate = (struct vb_rate){
		attr->flags & MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW
			? attr->max_avg_bw * UINT64_C(1000000)
			: 0,
		(attr->flags & MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE ? attr->bw_share : 0) ?: 1
	};
	return 0;
}

static int release_element(struct object *element)
{
	if (vb_rate_limit_is_used(element->limit))
		return vb_refuse(EBUSY, "the %s has a child or a QP", kind_name(element->kind));
	vb_rate_limit_put(element->limit);
	return 0;
}

static int add_element(struct direct_context *direct, enum kind kind, const struct object *parent,
		       struct vb_rate rate, struct object **element)
{
	if (parent && (parent->context != direct || parent->depth == DEEPEST_ELEMENT))
		return vb_refuse(EINVAL,
				 "the parent is of another context, or lies %d below its root",
				 DEEPEST_ELEMENT);
	*element = object_new(direct, kind);
	if (!*element)
		return -ENOMEM;
	(*element)->depth = parent ? parent->depth + 1 : 0;
	(*element)->limit = vb_rate_limit_create(parent ? parent->limit : NULL, rate);
	if (!(*element)->limit) {
		object_discard(*element);
		return vb_refuse(ENOMEM, "no memory for a %s", kind_name(kind));
	}
	object_publish_anew(*element, release_element);
	return 0;
}

static void *create_element(struct ibv_context *context, enum kind kind,
			    const struct mlx5dv_sched_attr *attr)
{
	struct direct_context *direct;
	struct object *element = NULL;
	struct vb_rate rate;
	int err = read_rate(attr, kind, &rate) ?: context_enter(context, &direct);

	if (err)
		return return_null(err);
	err = add_element(direct, kind, handle_to_object(attr->parent), rate, &element);
	context_leave(direct);
	return err ? return_null(err) : element;
}

static int modify_element(struct object *element, const struct mlx5dv_sched_attr *attr)
{
	struct vb_rate rate;
	int err = object_enter(element);

	if (err)
		return return_errno(err);
	err = read_rate(attr, element->kind, &rate);
	if (!err)
		vb_rate_limit_set(element->limit, rate);
	context_leave(element->context);
	return return_errno(err);
}

struct mlx5dv_sched_node *mlx5dv_sched_node_create(struct ibv_context *context,
						   const struct mlx5dv_sched_attr *sched_attr)
{
	VB_CALL();

	return create_element(context, KIND_SCHEDULING_NODE, sched_attr);
}

struct mlx5dv_sched_leaf *mlx5dv_sched_leaf_create(struct ibv_context *context,
						   const struct mlx5dv_sched_attr *sched_attr)
{
	VB_CALL();

	return create_element(context, KIND_SCHEDULING_LEAF, sched_attr);
}

int mlx5dv_sched_node_modify(struct mlx5dv_sched_node *node,
			     const struct mlx5dv_sched_attr *sched_attr)
{
	VB_CALL();

	return modify_element(handle_to_object(node), sched_attr);
}

int mlx5dv_sched_leaf_modify(struct mlx5dv_sched_leaf *leaf,
			     const struct mlx5dv_sched_attr *sched_attr)
{
	VB_CALL();

	return modify_element(handle_to_object(leaf), sched_attr);
}

int mlx5dv_sched_node_destroy(struct mlx5dv_sched_node *node)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(node)));
}

int mlx5dv_sched_leaf_destroy(struct mlx5dv_sched_leaf *leaf)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(leaf)));
}

static int check_scheduled(const struct ibv_qp *qp, bool responds)
{
	if (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UC && qp->qp_type != IBV_QPT_UD &&
	    qp->qp_type != IBV_QPT_RAW_PACKET)
		return vb_refuse(EOPNOTSUPP, "only RC, UC, UD and raw packet QPs are scheduled");
	return responds && qp->qp_type != IBV_QPT_RC ? vb_refuse(EINVAL, "only RC responds") : 0;
}

int mlx5dv_modify_qp_sched_elem(struct ibv_qp *qp, const struct mlx5dv_sched_leaf *requestor,
				const struct mlx5dv_sched_leaf *responder)
{
	VB_CALL();
	const int err = refuse_if_null(qp) ?: direct_admit(qp->context)
					   ?: check_scheduled(qp, responder);

	if (err)
		return return_errno(err);
	vb_qp_set_limit(to_user_qp(qp)->hw, VB_REQUESTER_LEAF,
			requestor ? handle_to_object(requestor)->limit : NULL);
	vb_qp_set_limit(to_user_qp(qp)->hw, VB_RESPONDER_LEAF,
			responder ? handle_to_object(responder)->limit : NULL);
	return 0;
}

int mlx5dv_modify_qp_udp_sport(struct ibv_qp *qp, uint16_t udp_sport)
{
	VB_CALL();
	const int err = refuse_if_null(qp) ?: direct_admit(qp->context);

	if (err)
		return return_errno(err);
	if ((qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UC) || qp->state != IBV_QPS_RTS ||
	    !to_adapter(qp->context)->ethernet)
		return return_errno(
			vb_refuse(EOPNOTSUPP, "it takes an RC or UC QP in RTS, on Ethernet"));
	vb_qp_set_udp_sport(to_user_qp(qp)->hw, udp_sport);
	return 0;
}
