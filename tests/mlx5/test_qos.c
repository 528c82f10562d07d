// SPDX-License-Identifier: BSD-2-Clause
/* Shaping what a QP sends: scheduling elements, and the UDP source port. */
#include "flows.h"
#include "support/raw.h"

static int destroy_node(void *node)
{
	return mlx5dv_sched_node_destroy(node);
}

static int destroy_leaf(void *leaf)
{
	return mlx5dv_sched_leaf_destroy(leaf);
}

TEST(a_qp_is_no_faster_than_its_leaf)
{
	struct endpoint *ep = raw_endpoint();
	/* 8 Mb/s, at which 10,000 bytes take 10 ms. */
	struct mlx5dv_sched_attr attr = { .flags = MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW,
					  .max_avg_bw = 8 };
	struct mlx5dv_sched_leaf *leaf;
	int64_t start;

	attr.parent =
		own_with(mlx5dv_sched_node_create(ep->context, &(struct mlx5dv_sched_attr){ 0 }),
			 destroy_node, "a node");
	leaf = own_with(mlx5dv_sched_leaf_create(ep->context, &attr), destroy_leaf, "a leaf");
	ep = open_endpoint(.pd = ep->pd);
	connect_locally(ep, ep);
	assert_ok(mlx5dv_modify_qp_sched_elem(ep->qp, leaf, NULL));
	assert_int_equal(mlx5dv_sched_leaf_destroy(leaf), EBUSY);
	start = now_ms();
	for (int i = 0; i < 7; i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 10000);
	assert_true(now_ms() - start >= 55);
}

TEST(the_tables_see_the_source_port_that_a_qp_was_given)
{
	struct endpoint *a = open_endpoint(.pd = raw_endpoint()->pd), *b = open_endpoint();
	const struct counter counter = make_counter(a->context);
	struct match mask = { MATCH_BYTES }, value = mask;
	struct mlx5dv_flow_matcher_attr attr = { .match_criteria_enable = MATCH_OUTER,
						 .match_mask = (void *)&mask,
						 .comp_mask = MLX5DV_FLOW_MATCHER_MASK_FT_TYPE,
						 .ft_type = MLX5DV_FLOW_TABLE_TYPE_RDMA_TX };
	struct mlx5dv_flow_action_attr count = { MLX5DV_FLOW_ACTION_COUNTERS_DEVX,
						 .obj = counter.object };

	set(mask.bytes, match_udp_sport, 0xffff);
	set(value.bytes, match_udp_sport, 1234);
	own_flow(mlx5dv_create_flow(own_matcher(mlx5dv_create_flow_matcher(a->context, &attr)),
				    (void *)&value, 1, &count));
	connect_locally(a, b);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	assert_int_equal(packets_in(counter), 0);
	assert_ok(mlx5dv_modify_qp_udp_sport(a->qp, 1234));
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	assert_true(packets_in(counter));
}
