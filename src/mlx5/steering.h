/* SPDX-License-Identifier: BSD-2-Clause */
/* What libmlx5's three ways of steering share: DEVX, matchers, and direct rules. */
#ifndef VB_MLX5_STEERING_H
#define VB_MLX5_STEERING_H

#include "mlx5/command.h"
#include "mlx5/prm_flows.h"

enum {
	LOG_MAX_TABLE_SIZE = 24,
	LOG_MAX_COUNTER_BULK = 15,
	METER_REGISTERS = 1 << 2 | 1 << 3, /* the registers C that a meter may use */
	PACING_INDICES = 128,
};

/* devx_queues.c. A domain of 0 is none. */
int require_transport_domain(struct command *command, const uint8_t *structure, struct field field);

/* devx_actions.c */
/* Ends an object that is an action and no more. -EBUSY while the firmware's flows have it. */
int release_action(struct object *object);
uint32_t bulk_of_counter(uint32_t id);

/* devx_flows.c */
int require_table_type(struct command *command, struct field field, enum vb_flow_domain *domain);
int destroy_flow(struct object *object);

/* steering_caps.c. Each writes to a page of capabilities. */
void steering_general_caps(uint8_t *cap, bool ethernet);
void flow_table_caps(uint8_t *cap, bool ethernet);
void transport_table_caps(uint8_t *cap);
void offload_caps(uint8_t *cap);
void qos_caps(uint8_t *cap);

/* matcher.c */

struct matcher {
	enum vb_flow_domain domain;
	vb_port_t port;
	uint16_t priority;
	uint8_t criteria;
	union vb_match mask;
};

int check_match_parameters(const struct mlx5dv_flow_match_parameters *parameters, const char *what);
/* -EINVAL if it has a bit that the matcher's mask has not. */
int read_value(const struct matcher *matcher, const struct mlx5dv_flow_match_parameters *parameters,
	       union vb_match *value);
/* In a root table, which Linux keeps. */
int root_flow_create(const struct matcher *matcher,
		     const struct mlx5dv_flow_match_parameters *value,
		     const struct vb_flow_action *actions, size_t count, struct vb_flow **flow);
int reformat_create(enum vb_flow_domain domain, unsigned int type, const void *data, size_t length,
		    int wrong_direction, struct vb_flow_action *action);
int action_of_qp(struct ibv_qp *qp, struct vb_flow_action *action);
/* If the DEVX object is of that kind. */
int action_of_object(const struct mlx5dv_devx_obj *obj, enum kind kind,
		     struct vb_flow_action *action);

#endif
