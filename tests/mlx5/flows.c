// SPDX-License-Identifier: BSD-2-Clause
/* Matchers, rules and flow counters. */
#include "flows.h"

#include "support/raw.h"

struct counter make_counter(struct ibv_context *context)
{
	struct mailbox command = mailbox_of(ALLOC_FLOW_COUNTER, 0);
	struct mlx5dv_devx_obj *object = must_create(context, &command);

	return (struct counter){ object, number_in(&command) };
}

uint64_t packets_in(struct counter counter)
{
	struct mailbox command = mailbox_of(QUERY_FLOW_COUNTER, 0);

	set(command.in, counter_in_flow_counter_id, counter.id);
	assert_ok(mlx5dv_devx_obj_query(counter.object, command.in, 0x20, command.out, 0x20));
	return get(command.out, counter_out_packets);
}

static int destroy_matcher(void *matcher)
{
	return mlx5dv_destroy_flow_matcher(matcher);
}

struct mlx5dv_flow_matcher *own_matcher(struct mlx5dv_flow_matcher *matcher)
{
	return own_with(matcher, destroy_matcher, "a matcher");
}

struct ibv_flow *lead_to(struct mlx5dv_flow_matcher *matcher, struct mlx5dv_devx_obj *object)
{
	struct mlx5dv_flow_action_attr action = { MLX5DV_FLOW_ACTION_DEST_DEVX, .obj = object };

	return own_flow(mlx5dv_create_flow(matcher, NO_MATCH, 1, &action));
}
