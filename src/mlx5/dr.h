/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Direct rules. Domains, tables, matchers and rules are objects of their context, each within the
 * one before. A table of level 0 is Linux's root; the others follow the rules of libmlx5's own
 * steering, on a ConnectX-6.
 */
#ifndef VB_MLX5_DR_H
#define VB_MLX5_DR_H

#include "mlx5/steering.h"

/* What decides where an action may stand in a rule. */
enum dr_stage {
	DR_PLAIN, /* a counter or a tag, which leaves the stage as it is */
	DR_DECAP,
	DR_POP,
	DR_REWRITE,
	DR_PUSH,
	DR_ENCAP,
	DR_FORWARD,
	DR_END, /* drop, or the default miss */
	DR_STAGES
};

enum dr_level {
	DR_ANY_LEVEL,
	DR_ONLY_ROOT,
	DR_NOT_ROOT
};

/* Some have no context, and so cannot be objects. */
struct mlx5dv_dr_action {
	_Atomic unsigned int users;
	enum dr_stage stage;
	enum dr_level level;
	bool only_forward;     /* to a table of a higher level: a meter, or a sampler */
	struct object *object; /* if it has a domain or a table, which that uses */
	unsigned int epoch;
	struct mlx5dv_dr_action **members;
	size_t member_count;
	size_t count;
	struct vb_flow_action steps[]; /* each with a reference */
};

static inline struct object *dr_domain_of(struct object *object)
{
	while (object->kind != KIND_DR_DOMAIN)
		object = object->uses[0];
	return object;
}

/* dr_action.c */
/* Copies the list, and counts a user of each. */
int dr_actions_hold(struct mlx5dv_dr_action *const *actions, size_t count,
		    struct mlx5dv_dr_action ***held);
void dr_actions_let_go(struct mlx5dv_dr_action **held, size_t count);
/* Into room for VB_MAX_FLOW_ACTIONS. Returns how many steps there are, or negative errno. */
int dr_actions_expand(struct mlx5dv_dr_action *const *actions, size_t count,
		      struct vb_flow_action *steps);

#endif
