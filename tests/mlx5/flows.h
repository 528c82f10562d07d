/* SPDX-License-Identifier: BSD-2-Clause */
/* Matchers, rules and flow counters. All that is made here is owned. */
#ifndef VB_TESTS_MLX5_FLOWS_H
#define VB_TESTS_MLX5_FLOWS_H

#include "ethernet.h"

/* A struct mlx5dv_flow_match_parameters. */
struct match {
	size_t size;
	uint8_t bytes[MATCH_BYTES];
};

#define NO_MATCH ((void *)&(struct match){ MATCH_BYTES })

struct counter {
	struct mlx5dv_devx_obj *object;
	uint32_t id;
};

struct counter make_counter(struct ibv_context *context);
uint64_t packets_in(struct counter counter);

struct mlx5dv_flow_matcher *own_matcher(struct mlx5dv_flow_matcher *matcher);
/* A flow of the matcher that sends all to a TIR or a table. */
struct ibv_flow *lead_to(struct mlx5dv_flow_matcher *matcher, struct mlx5dv_devx_obj *object);

#endif
