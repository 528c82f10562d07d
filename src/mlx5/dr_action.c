// SPDX-License-Identifier: BSD-2-Clause
/* The actions of direct rules. Each is one or more of the device's. */
#include <linux/if_ether.h>
#include <stdlib.h>

#include "mlx5/dr.h"
#include "util/clock.h"
#include "util/fork.h"

enum {
	METER_COUNTS_PACKETS = 3,
	/* In modify_field_select. */
	METER_ACTIVE = 1 << 0,
	METER_CBS = 1 << 1,
	METER_CIR = 1 << 2,
	METER_EBS = 1 << 3,
	METER_EIR = 1 << 4,
};

int dr_actions_hold(struct mlx5dv_dr_action *const *actions, size_t count,
		    struct mlx5dv_dr_action ***held)
{
	*held = calloc(count ?: 1, sizeof(struct mlx5dv_dr_action *));
	if (!*held)
		return vb_refuse(ENOMEM, "no memory for a list of actions");
	for (size_t i = 0; i < count; i++)
		atomic_fetch_add(&((*held)[i] = actions[i])->users, 1);
	return 0;
}

void dr_actions_let_go(struct mlx5dv_dr_action **held, size_t count)
{
	while (held && count--)
		atomic_fetch_sub(&held[count]->users, 1);
	free(held);
}

int dr_actions_expand(struct mlx5dv_dr_action *const *actions, size_t count,
		      struct vb_flow_action *steps)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		if (!actions || !actions[i])
			return vb_refuse(EINVAL, "action %zu is NULL", i);
		if (total + actions[i]->count > VB_MAX_FLOW_ACTIONS)
			return vb_refuse(EOPNOTSUPP,
					 "the device takes up to %d actions and destinations",
					 VB_MAX_FLOW_ACTIONS);
		memcpy(steps + total, actions[i]->steps, actions[i]->count * sizeof(*steps));
		total += actions[i]->count;
	}
	return (int)total;
}

static void put_steps(struct vb_flow_action *steps, size_t count)
{
	while (count--)
		vb_flow_object_put(steps[count].object);
}

/* In a forked child, what the parent has made is left as it is. */
static int free_action(struct mlx5dv_dr_action *action)
{
	if (action->epoch != vb_epoch && (action->object || action->steps[0].object))
		return 0;
	if (vb_load(&action->users))
		return vb_refuse(EBUSY, "the action is in use by %u rules or other actions",
				 vb_load(&action->users));
	dr_actions_let_go(action->members, action->member_count);
	put_steps(action->steps, action->count);
	free(action);
	return 0;
}

static int release_dr_action(struct object *object)
{
	return free_action(object->dr_action);
}

static int tie(struct mlx5dv_dr_action *action, struct object *to, const void *description,
	       size_t length)
{
	const int err = object_enter(to);

	if (err)
		return err;
	action->object = object_new_described(to->context, KIND_DR_ACTION, description, length);
	if (action->object) {
		action->object->dr_action = action;
		object_use(action->object, to);
		object_publish_anew(action->object, release_dr_action);
	}
	context_leave(to->context);
	return action->object ? 0 : -ENOMEM;
}

/* What an action is made of. It takes over the steps' references. */
struct recipe {
	enum dr_stage stage;
	enum dr_level level;
	bool only_forward;
	void *owner; /* a domain or a table, or NULL */
	struct vb_flow_meter meter;
	struct mlx5dv_dr_action *const *members;
	size_t member_count;
	size_t count;
	struct vb_flow_action steps[VB_MAX_FLOW_DESTINATIONS + 1];
};

/* After @err it only cleans up. */
static struct mlx5dv_dr_action *make(struct recipe *recipe, int err)
{
	struct mlx5dv_dr_action *action;

	err = err ?: vb_device_admit(vb_epoch);
	action = err ? NULL : malloc(sizeof(*action) + recipe->count * sizeof(*action->steps));
	if (!action) {
		put_steps(recipe->steps, recipe->count);
		return return_null(err ?: vb_refuse(ENOMEM, "no memory for an action"));
	}
	*action = (struct mlx5dv_dr_action){ .stage = recipe->stage,
					     .level = recipe->level,
					     .only_forward = recipe->only_forward,
					     .epoch = vb_epoch,
					     .member_count = recipe->member_count,
					     .count = recipe->count };
	memcpy(action->steps, recipe->steps, recipe->count * sizeof(*action->steps));
	err = dr_actions_hold(recipe->members, recipe->member_count, &action->members);
	if (!err && recipe->owner)
		err = tie(action, recipe->owner, &recipe->meter, sizeof(recipe->meter));
	if (err)
		free_action(action);
	return err ? return_null(err) : action;
}

static void add_shared(struct recipe *recipe, struct vb_flow_action step)
{
	vb_flow_object_get(step.object);
	recipe->steps[recipe->count++] = step;
}

static struct mlx5dv_dr_action *make_plain(enum dr_stage stage, struct vb_flow_action step, int err)
{
	struct recipe recipe = { stage,
				 stage == DR_POP || stage == DR_PUSH ? DR_NOT_ROOT : DR_ANY_LEVEL };

	if (!err)
		add_shared(&recipe, step);
	return make(&recipe, err);
}

int mlx5dv_dr_action_destroy(struct mlx5dv_dr_action *action)
{
	VB_CALL();
	const int err = refuse_if_null(action) ?: vb_device_admit(vb_epoch);

	if (err)
		return return_errno(err);
	return return_errno(action->object ? object_destroy(action->object) : free_action(action));
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_drop(void)
{
	VB_CALL();

	return make_plain(DR_END, (struct vb_flow_action){ VB_FLOW_DROP }, 0);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_default_miss(void)
{
	VB_CALL();

	return make_plain(DR_END, (struct vb_flow_action){ VB_FLOW_PASS }, 0);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_tag(uint32_t tag_value)
{
	VB_CALL();

	return make_plain(DR_PLAIN,
			  (struct vb_flow_action){ VB_FLOW_TAG, tag_value & VB_MAX_FLOW_TAG }, 0);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_pop_vlan(void)
{
	VB_CALL();

	return make_plain(DR_POP, (struct vb_flow_action){ VB_FLOW_POP_VLAN }, 0);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_push_vlan(struct mlx5dv_dr_domain *domain,
							   __be32 vlan_hdr)
{
	VB_CALL();
	const uint16_t type = be32toh(vlan_hdr) >> 16;

	(void)domain;
	return make_plain(DR_PUSH, (struct vb_flow_action){ VB_FLOW_PUSH_VLAN, be32toh(vlan_hdr) },
			  type == ETH_P_8021Q || type == ETH_P_8021AD
				  ? 0
				  : vb_refuse(EINVAL, "%#x is no type of a VLAN tag", type));
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_dest_ibv_qp(struct ibv_qp *ibqp)
{
	VB_CALL();
	struct vb_flow_action step = { 0 };
	const int err = action_of_qp(ibqp, &step);

	return make_plain(DR_FORWARD, step, err);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_dest_devx_tir(struct mlx5dv_devx_obj *devx_obj)
{
	VB_CALL();
	struct vb_flow_action step = { 0 };
	const int err = action_of_object(devx_obj, KIND_TIR, &step);

	return make_plain(DR_FORWARD, step, err);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_flow_counter(struct mlx5dv_devx_obj *devx_obj,
							      uint32_t offset)
{
	VB_CALL();
	struct vb_flow_action step = { 0 };
	const int err = action_of_object(devx_obj, KIND_FLOW_COUNTER, &step);

	step.value = offset;
	return make_plain(DR_PLAIN, step, err);
}

/* It becomes the recipe's owner. */
static int add_table(struct recipe *recipe, struct mlx5dv_dr_table *table, int if_root)
{
	const struct object *object = handle_to_object(table);

	if (!object)
		return refuse_if_null(table);
	if (!object->level)
		return vb_refuse(if_root, "a root table cannot be a destination");
	recipe->owner = table;
	add_shared(recipe, object->action);
	return 0;
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_dest_table(struct mlx5dv_dr_table *table)
{
	VB_CALL();
	struct recipe recipe = { DR_FORWARD };

	return make(&recipe, add_table(&recipe, table, EINVAL));
}

static int begin_edit(struct recipe *recipe, struct mlx5dv_dr_domain *domain, uint32_t flags)
{
	if (flags & ~MLX5DV_DR_ACTION_FLAGS_ROOT_LEVEL)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", flags);
	recipe->level = flags ? DR_ONLY_ROOT : DR_NOT_ROOT;
	recipe->owner = domain;
	recipe->count = 1;
	return refuse_if_null(domain);
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_modify_header(struct mlx5dv_dr_domain *domain,
							       uint32_t flags, size_t actions_sz,
							       __be64 actions[])
{
	VB_CALL();
	struct recipe recipe = { DR_REWRITE };

	return make(&recipe, begin_edit(&recipe, domain, flags)
				     ?: vb_flow_rewrite_create(handle_to_object(domain)->domain,
							       actions, actions_sz, recipe.steps));
}

struct mlx5dv_dr_action *
mlx5dv_dr_action_create_packet_reformat(struct mlx5dv_dr_domain *domain, uint32_t flags,
					enum mlx5dv_flow_action_packet_reformat_type reformat_type,
					size_t data_sz, void *data)
{
	VB_CALL();
	struct recipe recipe = { 0 };
	const int err = begin_edit(&recipe, domain, flags)
				?: reformat_create(handle_to_object(domain)->domain, reformat_type,
						   data, data_sz, EINVAL, recipe.steps);

	recipe.stage = recipe.steps[0].type >= VB_FLOW_ENCAP_L2 ? DR_ENCAP : DR_DECAP;
	return make(&recipe, err);
}

static int add_destination(struct recipe *recipe, const struct mlx5dv_dr_action_dest_attr *dest,
			   struct mlx5dv_dr_action **member)
{
	int err;

	if (!dest || dest->type != MLX5DV_DR_ACTION_DEST)
		return vb_refuse(EOPNOTSUPP,
				 "a destination is NULL, or has a reformat, as of an e-switch");
	*member = dest->dest;
	if (!*member || (*member)->count != 1 ||
	    ((*member)->stage != DR_FORWARD && (*member)->steps[0].type != VB_FLOW_PASS))
		return vb_refuse(EOPNOTSUPP, "a destination is no QP, TIR, table or default miss");
	err = vb_flow_mirror_create(1, (*member)->steps, 1, &recipe->steps[recipe->count]);
	recipe->count += !err;
	return err;
}

struct mlx5dv_dr_action *
mlx5dv_dr_action_create_dest_array(struct mlx5dv_dr_domain *domain, size_t num_dest,
				   struct mlx5dv_dr_action_dest_attr *dests[])
{
	VB_CALL();
	struct mlx5dv_dr_action *members[VB_MAX_FLOW_DESTINATIONS];
	struct recipe recipe = { DR_FORWARD, .owner = domain, .members = members,
				 .member_count = num_dest };
	int err = refuse_if_null(domain) ?: refuse_if_null(dests);

	if (!err && (num_dest < 2 || num_dest > ARRAY_SIZE(members)))
		err = vb_refuse(EINVAL, "it takes 2 to %zu destinations", ARRAY_SIZE(members));
	for (size_t i = 0; i < num_dest && !err; i++)
		err = add_destination(&recipe, dests[i], &members[i]);
	recipe.steps[recipe.count++] = (struct vb_flow_action){ VB_FLOW_DROP };
	return make(&recipe, err);
}

static int add_sample(struct recipe *recipe, const struct mlx5dv_dr_flow_sampler_attr *attr)
{
	struct vb_flow_action steps[VB_MAX_FLOW_ACTIONS];
	const int count = dr_actions_expand(attr->sample_actions, attr->num_sample_actions, steps);

	if (count <= 0)
		return count ?: vb_refuse(EINVAL, "the samples have no action");
	for (int i = 0; i < count; i++)
		if (steps[i].type > VB_FLOW_TAG && steps[i].type < VB_FLOW_TO_QP)
			return vb_refuse(EOPNOTSUPP, "a sample has no action %s",
					 vb_flow_action_name(steps[i].type));
	recipe->members = attr->sample_actions;
	recipe->member_count = attr->num_sample_actions;
	return vb_flow_mirror_create(attr->sample_ratio, steps, count, recipe->steps);
}

struct mlx5dv_dr_action *
mlx5dv_dr_action_create_flow_sampler(struct mlx5dv_dr_flow_sampler_attr *attr)
{
	VB_CALL();
	struct recipe recipe = { DR_FORWARD, DR_NOT_ROOT, true, .count = 1 };

	return make(&recipe, refuse_if_null(attr) ?: add_sample(&recipe, attr)
			?: add_table(&recipe, attr->default_next_table, EOPNOTSUPP));
}

static uint64_t burst_of(uint64_t number)
{
	return (number & 0xff) << (number >> 8);
}

static uint64_t rate_of(uint64_t number)
{
	return (number & 0xff) * VB_SEC >> (number >> 8);
}

static int read_meter(const struct mlx5dv_dr_flow_meter_attr *attr, uint64_t fields,
		      struct vb_flow_meter *meter)
{
	uint8_t parameters[METER_BYTES] = { 0 };

	if (!attr->flow_meter_parameter || attr->flow_meter_parameter_sz > sizeof(parameters))
		return vb_refuse(EINVAL, "flow_meter_parameter is NULL, or has more than %d bytes",
				 METER_BYTES);
	memcpy(parameters, attr->flow_meter_parameter, attr->flow_meter_parameter_sz);
	if (fields == UINT64_MAX) {
		meter->overflows = get(parameters, meter_bucket_overflow);
		meter->counts_l2 = get(parameters, meter_meter_mode) != 0;
		meter->counts_packets = get(parameters, meter_meter_mode) == METER_COUNTS_PACKETS;
	}
	if (fields & METER_ACTIVE)
		meter->is_active = attr->active;
	if (fields & METER_CBS)
		meter->committed.burst = burst_of(get(parameters, meter_cbs));
	if (fields & METER_CIR)
		meter->committed.rate = rate_of(get(parameters, meter_cir));
	if (fields & METER_EBS)
		meter->excess.burst = burst_of(get(parameters, meter_ebs));
	if (fields & METER_EIR)
		meter->excess.rate = rate_of(get(parameters, meter_eir));
	return 0;
}

struct mlx5dv_dr_action *mlx5dv_dr_action_create_flow_meter(struct mlx5dv_dr_flow_meter_attr *attr)
{
	VB_CALL();
	struct recipe recipe = { DR_FORWARD, DR_NOT_ROOT, true, .count = 1 };
	int err = refuse_if_null(attr) ?: read_meter(attr, UINT64_MAX, &recipe.meter);

	if (!err &&
	    (attr->reg_c_index >= VB_REGISTERS_C || !(METER_REGISTERS >> attr->reg_c_index & 1)))
		err = vb_refuse(EINVAL, "reg_c_index is %u, which flow_meter_reg_id does not offer",
				attr->reg_c_index);
	return make(&recipe, err ?: vb_flow_meter_create(&recipe.meter, attr->reg_c_index, recipe.steps)
				 ?: add_table(&recipe, attr->next_table, EOPNOTSUPP));
}

int mlx5dv_dr_action_modify_flow_meter(struct mlx5dv_dr_action *action,
				       struct mlx5dv_dr_flow_meter_attr *attr,
				       __be64 modify_field_select)
{
	VB_CALL();
	const uint64_t selected = be64toh(modify_field_select);
	int err = refuse_if_null(action) ?: refuse_if_null(attr);
	struct vb_flow_meter *meter;

	if (!err && (action->steps[0].type != VB_FLOW_METER || selected >= METER_EIR << 1))
		err = vb_refuse(EINVAL,
				"the action is no meter, or the selection has unknown bits");
	err = err ?: object_enter(action->object);
	if (err)
		return return_errno(err);
	meter = (void *)action->object->description;
	err = read_meter(attr, selected, meter);
	if (!err)
		vb_flow_meter_set(action->steps[0].object, meter);
	context_leave(action->object->context);
	return return_errno(err);
}
