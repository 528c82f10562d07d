// SPDX-License-Identifier: BSD-2-Clause
/* Matchers and their flows, in the root tables. The rules are those of libmlx5 and of hw/mlx5/fs.c.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "check/check.h"
#include "device/hca/adapter.h"
#include "mlx5/compat.h"
#include "mlx5/steering.h"
#include "sysfs/tree.h"
#include "util/hash.h"

enum {
	MOST_IBV_ACTIONS = 8
};

/* What keeps a matcher while one of its flows lives. */
struct matcher_use {
	struct driver_data driver;
	struct object *matcher;
};

static int domain_of(unsigned int table_type, enum vb_flow_domain *domain)
{
	static const int8_t domains[] = { VB_NIC_RX,	       VB_NIC_TX,  -1, /* the e-switch's */
					  VB_RDMA_RX,	       VB_RDMA_TX, VB_RDMA_TRANSPORT_RX,
					  VB_RDMA_TRANSPORT_TX };

	if (table_type >= ARRAY_SIZE(domains))
		return vb_refuse(EINVAL, "there is no type %u of flow table", table_type);
	if (domains[table_type] < 0)
		return vb_refuse(EINVAL, "the device has no e-switch, and so no FDB");
	*domain = (enum vb_flow_domain)domains[table_type];
	return 0;
}

int check_match_parameters(const struct mlx5dv_flow_match_parameters *parameters, const char *what)
{
	if (!parameters || parameters->match_sz > VB_MATCH_BYTES)
		return vb_refuse(EINVAL, "the %s is NULL, or has more than %d bytes", what,
				 VB_MATCH_BYTES);
	return 0;
}

int read_value(const struct matcher *matcher, const struct mlx5dv_flow_match_parameters *parameters,
	       union vb_match *value)
{
	const int err = check_match_parameters(parameters, "value");
	struct vb_reason why;

	if (err)
		return err;
	vb_match_read(value, parameters->match_buf, parameters->match_sz, matcher->criteria);
	return vb_match_is_within(value, &matcher->mask, &why) ? 0
							       : vb_refuse(EINVAL, "%s", why.text);
}

static int read_table_type(const struct mlx5dv_flow_matcher_attr *attr, enum vb_flow_domain *domain)
{
	const bool has_type = attr->comp_mask & MLX5DV_FLOW_MATCHER_MASK_FT_TYPE;

	if (attr->comp_mask & ~(uint64_t)(MLX5DV_FLOW_MATCHER_MASK_FT_TYPE | MATCHER_MASK_IB_PORT))
		return vb_refuse(EOPNOTSUPP, "comp_mask %#" PRIx64 " has unknown bits",
				 attr->comp_mask);
	if (attr->type != IBV_FLOW_ATTR_NORMAL)
		return vb_refuse(EOPNOTSUPP, "a matcher's type is IBV_FLOW_ATTR_NORMAL");
	if (attr->flags & (has_type ? ~0U : ~(uint32_t)IBV_FLOW_ATTR_FLAGS_EGRESS))
		return vb_refuse(EINVAL,
				 "flags may only say EGRESS, and that only without ft_type");
	*domain = attr->flags ? VB_NIC_TX : VB_NIC_RX;
	return has_type ? domain_of(attr->ft_type, domain) : 0;
}

static int read_port(struct direct_context *direct, const struct mlx5dv_flow_matcher_attr *attr,
		     struct matcher *matcher)
{
	const bool is_transport = matcher->domain >= VB_RDMA_TRANSPORT_RX;
	uint32_t number = 1;

	if (is_transport != !!(attr->comp_mask & MATCHER_MASK_IB_PORT))
		return vb_refuse(is_transport ? EINVAL : EOPNOTSUPP,
				 "ib_port goes with the tables of the RDMA transport");
	if (is_transport)
		memcpy(&number, (const char *)attr + MATCHER_IB_PORT_AT, sizeof(number));
	if (vb_adapter_check_port(direct_adapter(direct), number))
		return -EINVAL;
	/* The other token is for an e-switch's functions. */
	if (is_transport && !(direct->uobject.context->permissions & 1U << VB_TOKEN_CTRL_LOCAL))
		return vb_refuse(
			EOPNOTSUPP,
			"the tables of the RDMA transport need a context that was opened with the token mlx5_perm_ctrl_local");
	matcher->port = vb_adapter_port(direct_adapter(direct), number);
	return 0;
}

static int create_matcher(struct direct_context *direct,
			  const struct mlx5dv_flow_matcher_attr *attr, struct object **object)
{
	struct matcher matcher = { .priority = attr->priority,
				   .criteria = attr->match_criteria_enable };
	const int err = read_table_type(attr, &matcher.domain) ?: read_port(direct, attr, &matcher)
		?: check_match_parameters(attr->match_mask, "mask");

	if (err)
		return err;
	vb_match_read(&matcher.mask, attr->match_mask->match_buf, attr->match_mask->match_sz,
		      matcher.criteria);
	*object = object_new_described(direct, KIND_MATCHER, &matcher, sizeof(matcher));
	if (!*object)
		return -ENOMEM;
	object_publish_anew(*object, NULL);
	return 0;
}

struct mlx5dv_flow_matcher *
mlx5dv_create_flow_matcher(struct ibv_context *context,
			   struct mlx5dv_flow_matcher_attr *matcher_attr)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *object = NULL;
	int err = refuse_if_null(matcher_attr) ?: context_enter(context, &direct);

	if (err)
		return return_null(err);
	err = create_matcher(direct, matcher_attr, &object);
	if (!err)
		object->verbs_context = context;
	context_leave(direct);
	return err ? return_null(err) : object;
}

int mlx5dv_destroy_flow_matcher(struct mlx5dv_flow_matcher *matcher)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(matcher)));
}

static int check_root_actions(enum vb_flow_domain domain, const struct vb_flow_action *actions,
			      size_t count)
{
	unsigned int seen = 0, finals = 0;

	for (size_t i = 0; i < count; i++) {
		const enum vb_flow_action_type type = actions[i].type;

		if ((finals += type >= VB_FLOW_DROP) > 1 ||
		    (type == VB_FLOW_COUNT && seen >> type & 1))
			return vb_refuse(EOPNOTSUPP,
					 "a flow takes one destination, and one counter");
		if (type != VB_FLOW_MIRROR && seen >> type & 1)
			return vb_refuse(EINVAL, "the flow has the action %s twice",
					 vb_flow_action_name(type));
		seen |= 1U << type;
	}
	if ((domain == VB_RDMA_RX || domain == VB_RDMA_TRANSPORT_RX) &&
	    !(seen >> VB_FLOW_TO_TABLE & 1))
		return vb_refuse(EINVAL, "a flow for what RDMA receives must lead to a DEVX table");
	return 0;
}

/* Of the matchers of one priority a card lets one take a frame, and all its flows with that value.
 */
int root_flow_create(const struct matcher *matcher,
		     const struct mlx5dv_flow_match_parameters *value,
		     const struct vb_flow_action *actions, size_t count, struct vb_flow **flow)
{
	union vb_match whole;
	struct vb_reason why;
	const int err = read_value(matcher, value, &whole)
				?: check_root_actions(matcher->domain, actions, count);

	if (err)
		return err;
	if (matcher->priority > VB_LAST_FLOW_PRIORITY)
		return vb_refuse(ENOMEM, "the matcher's priority is %u; a root table has 0 to %d",
				 matcher->priority, VB_LAST_FLOW_PRIORITY);
	if (!vb_port_is_ethernet(matcher->port) && matcher->domain != VB_RDMA_RX &&
	    matcher->domain != VB_RDMA_TX)
		return vb_refuse(EOPNOTSUPP, "this table needs --link-layer ethernet");
	if (matcher->criteria > VB_MATCH_CRITERIA)
		return vb_refuse(EINVAL, "match_criteria_enable %#x has unknown bits",
				 matcher->criteria);
	if (!vb_mask_is_supported(&matcher->mask, &why))
		return vb_refuse(EINVAL, "%s", why.text);
	vb_check_capability("CAP_NET_RAW", "a flow");
	return vb_flow_create(
		&(struct vb_flow_init){
			.port = matcher->port,
			.domain = matcher->domain,
			.value = &whole,
			.mask = &matcher->mask,
			.rank = vb_flow_rank(IBV_FLOW_ATTR_NORMAL, matcher->priority) |
				(uint32_t)vb_hash_bytes(&matcher->mask, sizeof(matcher->mask)),
			.in_firmware = true,
			.actions = actions,
			.action_count = count },
		flow);
}

int action_of_qp(struct ibv_qp *qp, struct vb_flow_action *action)
{
	if (!qp || qp->qp_type != IBV_QPT_RAW_PACKET)
		return vb_refuse(EINVAL, "the destination is no raw packet QP");
	*action = (struct vb_flow_action){ VB_FLOW_TO_QP, qp->qp_num };
	return 0;
}

int action_of_object(const struct mlx5dv_devx_obj *obj, enum kind kind,
		     struct vb_flow_action *action)
{
	if (!obj || handle_to_object(obj)->kind != kind)
		return vb_refuse(EINVAL, "the DEVX object is no %s", kind_name(kind));
	*action = handle_to_object(obj)->action;
	return 0;
}

static int read_action(const struct flow_action_attr *attr, struct vb_flow_action *action)
{
	int err;

	switch (attr->type) {
	case MLX5DV_FLOW_ACTION_DEST_IBV_QP:
		return action_of_qp(attr->qp, action);
	case MLX5DV_FLOW_ACTION_DROP:
	case MLX5DV_FLOW_ACTION_DEFAULT_MISS:
		*action = (struct vb_flow_action){ attr->type == MLX5DV_FLOW_ACTION_DROP
							   ? VB_FLOW_DROP
							   : VB_FLOW_PASS };
		return 0;
	case MLX5DV_FLOW_ACTION_IBV_FLOW_ACTION:
		return vb_verbs_action_of(attr->action, action);
	case MLX5DV_FLOW_ACTION_TAG:
		*action = (struct vb_flow_action){ VB_FLOW_TAG, attr->tag_value };
		return 0;
	case MLX5DV_FLOW_ACTION_DEST_DEVX:
		return action_of_object(attr->obj,
					attr->obj && handle_to_object(attr->obj)->kind == KIND_TIR
						? KIND_TIR
						: KIND_FLOW_TABLE,
					action);
	case MLX5DV_FLOW_ACTION_COUNTERS_DEVX:
	case FLOW_ACTION_COUNTERS_WITH_OFFSET:
		err = action_of_object(attr->obj, KIND_FLOW_COUNTER, action);
		action->value = attr->type == FLOW_ACTION_COUNTERS_WITH_OFFSET ? attr->offset : 0;
		return err;
	default:
		return vb_refuse(EOPNOTSUPP, "a matcher's flow has no action of type %u",
				 attr->type);
	}
}

static void release_matcher(struct driver_data *self)
{
	struct matcher_use *use = container_of(self, struct matcher_use, driver);

	object_let_go(use->matcher);
	free(use);
}

static int create_flow(struct object *matcher, const struct mlx5dv_flow_match_parameters *value,
		       const struct vb_flow_action *actions, size_t count, struct ibv_flow **flow)
{
	struct matcher_use *use = malloc(sizeof(*use));
	struct vb_flow *hw = NULL;
	const int err = use ? root_flow_create((const void *)matcher->description, value, actions,
					       count, &hw)
			    : vb_refuse(ENOMEM, "no memory for a flow");

	if (!err) {
		*use = (struct matcher_use){ { release_matcher }, matcher };
		*flow = vb_verbs_adopt_flow(matcher->verbs_context, hw, &use->driver);
	}
	if (*flow) {
		matcher->users++;
		return 0;
	}
	if (hw)
		vb_flow_destroy(hw);
	free(use);
	return err ?: -ENOMEM;
}

/* The struct of an action has grown, so the caller says how long it is. */
struct ibv_flow *__mlx5dv_create_flow(struct mlx5dv_flow_matcher *matcher,
				      struct mlx5dv_flow_match_parameters *match_value,
				      size_t num_actions,
				      struct mlx5dv_flow_action_attr actions_attr[],
				      size_t attr_len)
{
	VB_CALL_NAMED("mlx5dv_create_flow");
	struct vb_flow_action actions[MOST_IBV_ACTIONS + 3];
	struct object *object = handle_to_object(matcher);
	struct ibv_flow *flow = NULL;
	int err = num_actions ? refuse_if_null(actions_attr) : 0;

	if (!err && num_actions > ARRAY_SIZE(actions))
		err = vb_refuse(EOPNOTSUPP, "a flow has up to %zu actions", ARRAY_SIZE(actions));
	for (size_t i = 0; i < num_actions && !err; i++) {
		struct flow_action_attr attr = { 0 };

		memcpy(&attr, (const char *)actions_attr + i * attr_len,
		       vb_min(attr_len, sizeof(attr)));
		err = read_action(&attr, &actions[i]);
	}
	err = err ?: object_enter(object);
	if (err)
		return return_null(err);
	err = create_flow(object, match_value, actions, num_actions, &flow);
	context_leave(object->context);
	return err ? return_null(err) : flow;
}

struct ibv_flow *(mlx5dv_create_flow)(struct mlx5dv_flow_matcher *matcher,
				      struct mlx5dv_flow_match_parameters *match_value,
				      size_t num_actions,
				      struct mlx5dv_flow_action_attr actions_attr[])
{
	return __mlx5dv_create_flow(matcher, match_value, num_actions, actions_attr,
				    offsetof(struct flow_action_attr, offset));
}

struct ibv_flow_action *mlx5dv_create_flow_action_modify_header(struct ibv_context *ctx,
								size_t actions_sz,
								uint64_t actions[],
								enum mlx5dv_flow_table_type ft_type)
{
	VB_CALL();
	enum vb_flow_domain domain = VB_NIC_RX;
	struct vb_flow_action action;
	const int err = direct_admit(ctx) ?: domain_of(ft_type, &domain)
		?: vb_flow_rewrite_create(domain, actions, actions_sz, &action);

	return err ? return_null(err) : vb_verbs_adopt_action(ctx, action);
}

int reformat_create(enum vb_flow_domain domain, unsigned int type, const void *data, size_t length,
		    int wrong_direction, struct vb_flow_action *action)
{
	static const enum vb_flow_action_type types[] = { VB_FLOW_DECAP_L2, VB_FLOW_ENCAP_L2,
							  VB_FLOW_DECAP_L3, VB_FLOW_ENCAP_L3 };

	if (type >= ARRAY_SIZE(types))
		return vb_refuse(wrong_direction, "there is no type %u of reformatting", type);
	if (domain != (types[type] >= VB_FLOW_ENCAP_L2 ? VB_NIC_TX : VB_NIC_RX))
		return vb_refuse(wrong_direction,
				 "the device encapsulates in NIC_TX, and decapsulates in NIC_RX");
	return vb_flow_reformat_create(types[type], data, length, action);
}

struct ibv_flow_action *mlx5dv_create_flow_action_packet_reformat(
	struct ibv_context *ctx, size_t data_sz, void *data,
	enum mlx5dv_flow_action_packet_reformat_type reformat_type,
	enum mlx5dv_flow_table_type ft_type)
{
	VB_CALL();
	enum vb_flow_domain domain = VB_NIC_RX;
	struct vb_flow_action action;
	const int err = direct_admit(ctx) ?: domain_of(ft_type, &domain)
		?: reformat_create(domain, reformat_type, data, data_sz, EOPNOTSUPP, &action);

	return err ? return_null(err) : vb_verbs_adopt_action(ctx, action);
}
