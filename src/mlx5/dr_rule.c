// SPDX-License-Identifier: BSD-2-Clause
/* Direct rules, and the orders in which their actions may stand. */
#include "mlx5/dr.h"

#define AFTER(stage) (1 << DR_##stage)

enum {
	MOST_VLANS = 2,
	EDITS = AFTER(DECAP) | AFTER(POP) | AFTER(REWRITE) | AFTER(PUSH),
};

/* What each may follow, in a table that is not the root. */
static const unsigned int follows[DR_STAGES] = {
	[DR_PLAIN] = AFTER(PLAIN) | EDITS | AFTER(ENCAP),
	[DR_DECAP] = AFTER(PLAIN),
	[DR_POP] = AFTER(PLAIN) | AFTER(DECAP) | AFTER(POP),
	[DR_REWRITE] = AFTER(PLAIN) | AFTER(DECAP) | AFTER(POP),
	[DR_PUSH] = AFTER(PLAIN) | EDITS,
	[DR_ENCAP] = AFTER(PLAIN) | EDITS,
	[DR_FORWARD] = AFTER(PLAIN) | EDITS | AFTER(ENCAP),
	[DR_END] = AFTER(PLAIN),
};

static const char *name_of(const struct mlx5dv_dr_action *action)
{
	return vb_flow_action_name(action->steps[0].type);
}

static int check_order(struct mlx5dv_dr_action *const *actions, size_t count)
{
	enum dr_stage stage = DR_PLAIN;
	unsigned int vlans = 0;

	for (size_t i = 0; i < count; i++) {
		const struct mlx5dv_dr_action *action = actions[i];

		if (action->steps[0].type != VB_FLOW_COUNT &&
		    !(follows[action->stage] >> stage & 1))
			return vb_refuse(EOPNOTSUPP, "the action %s cannot follow %s",
					 name_of(action), name_of(actions[i - 1]));
		if ((vlans += action->stage == DR_POP || action->stage == DR_PUSH) > MOST_VLANS)
			return vb_refuse(EINVAL, "a rule pushes or pops up to %d tags", MOST_VLANS);
		stage = action->stage ?: stage;
	}
	return 0;
}

static int check_place(const struct mlx5dv_dr_action *action, struct object *table)
{
	struct object *target = action->object ? action->object->uses[0] : NULL;
	const bool is_edit = action->stage == DR_DECAP || action->stage == DR_REWRITE ||
			     action->stage == DR_ENCAP;

	if (action->level == (table->level ? DR_ONLY_ROOT : DR_NOT_ROOT))
		return is_edit ? vb_refuse(
					 EINVAL,
					 "%s needs MLX5DV_DR_ACTION_FLAGS_ROOT_LEVEL in a root table, and only there",
					 name_of(action))
			       : vb_refuse(EOPNOTSUPP, "a root table has no action %s",
					   name_of(action));
	if (target && action->stage == DR_FORWARD && dr_domain_of(target) != dr_domain_of(table))
		return vb_refuse(EINVAL, "the destination belongs to another domain");
	if (target && action->only_forward && target->level <= table->level)
		return vb_refuse(EINVAL, "the next table's level is %u, and the rule's own %u",
				 target->level, table->level);
	return 0;
}

/* Of the matchers of one priority, the newest goes first. */
static int add_flow(struct object *object, const struct mlx5dv_flow_match_parameters *value,
		    const struct vb_flow_action *steps, size_t count, struct vb_flow **flow)
{
	const struct matcher *matcher = (const void *)object->description;
	struct object *table = object->uses[0];
	union vb_match whole;
	int err;

	if (!table->level)
		return root_flow_create(matcher, value, steps, count, flow);
	err = read_value(matcher, value, &whole);
	if (!err && value->match_sz % sizeof(uint32_t))
		err = vb_refuse(EINVAL, "the value's %zu bytes are no whole words",
				value->match_sz);
	return err
		       ?: vb_flow_create(
				  &(struct vb_flow_init){
					  .table = table->action.object,
					  .value = &whole,
					  .mask = &matcher->mask,
					  .rank = (uint64_t)matcher->priority << 32 |
						  ~object->number,
					  .is_unique = dr_domain_of(table)->refuses_duplicates,
					  .actions = steps,
					  .action_count = count },
				  flow);
}

static int release_rule(struct object *rule)
{
	dr_actions_let_go(rule->dr_actions, rule->dr_action_count);
	return destroy_flow(rule);
}

static int create_rule(struct object *matcher, const struct mlx5dv_flow_match_parameters *value,
		       struct mlx5dv_dr_action *const *actions, size_t count,
		       struct object **created)
{
	struct vb_flow_action steps[VB_MAX_FLOW_ACTIONS];
	const int step_count = dr_actions_expand(actions, count, steps);
	struct object *table = matcher->uses[0], *rule;
	int err = step_count < 0 ? step_count : table->level ? check_order(actions, count) : 0;

	for (size_t i = 0; i < count && !err; i++)
		err = check_place(actions[i], table);
	if (err)
		return err;
	rule = object_new(matcher->context, KIND_DR_RULE);
	if (!rule)
		return -ENOMEM;
	err = dr_actions_hold(actions, count, &rule->dr_actions)
		      ?: add_flow(matcher, value, steps, step_count, &rule->flow);
	if (err) {
		dr_actions_let_go(rule->dr_actions, count);
		object_discard(rule);
		return err;
	}
	rule->dr_action_count = count;
	object_publish_within(rule, matcher, release_rule);
	*created = rule;
	return 0;
}

struct mlx5dv_dr_rule *mlx5dv_dr_rule_create(struct mlx5dv_dr_matcher *matcher,
					     struct mlx5dv_flow_match_parameters *value,
					     size_t num_actions, struct mlx5dv_dr_action *actions[])
{
	VB_CALL();
	struct object *parent = handle_to_object(matcher), *rule = NULL;
	int err = object_enter(parent);

	if (err)
		return return_null(err);
	err = create_rule(parent, value, actions, num_actions, &rule);
	context_leave(parent->context);
	return err ? return_null(err) : rule;
}

int mlx5dv_dr_rule_destroy(struct mlx5dv_dr_rule *rule)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(rule)));
}
