/* SPDX-License-Identifier: BSD-2-Clause */
/* The ports and cables of a fabric, as the command shows and names them. */
#ifndef VB_CLI_PORTS_H
#define VB_CLI_PORTS_H

#include "device/hca/port.h"

struct fabric_port {
	vb_port_t id;
	uint32_t end;
	struct vb_port_name adapter; /* within its host */
	struct vb_port_name name;
	enum vb_cable_state cable;
	enum ibv_port_state state; /* while its cable works */
	uint16_t lid;
	bool unplugged;
};

/* The fabric at one moment. */
struct fabric_ports {
	struct fabric_port *all; /* by end */
	size_t count;
	struct vb_conditions conditions;
	uint64_t version;
};

#define for_each_port(port, ports)                                                                \
	for (const struct fabric_port *port = (ports)->all; port < (ports)->all + (ports)->count; \
	     port++)

/*
 * Reads them anew, in place of those that the last call gave. A lone host has those that any
 * program has asked for, and those that the options give.
 */
const struct fabric_ports *list_ports(void);
/* The rest is of that list. This gives NULL for an end that is not in it. */
const struct fabric_port *port_at(uint32_t end);
/* "up", "down", "admin-down", "unplugged" or "uncabled". */
const char *port_state_name(const struct fabric_port *port);
/* Whether the cable at @end is shown, and this is the first of its two ends. */
bool begins_cable(uint32_t end);

/* These return text to be freed. As "node1/mlx5_0/1" or "leaf2/7". */
char *end_name(uint32_t end);
/* As "delay=500us rate=1Gb/s", or "". */
char *describe_settings(uint32_t end, bool with_pkeys);
/* As "the cable of mlx5_0/1 is down, mlx5_1 is unplugged", for one line; or NULL. */
char *describe_impairments(void);
/* Of those, all partitions. */
char *describe_partitions(void);

/* For `run` and `env`: makes the adapters that the options ask for, and names what is impaired. */
void prepare_ports(void);

/* targets.c */

enum target_kind {
	TARGET_PORT, /* of an adapter or a switch */
	TARGET_ADAPTER,
	TARGET_HOST,
	TARGET_SWITCH
};

struct target {
	enum target_kind kind;
	uint32_t node; /* of an adapter or a switch */
	uint32_t first_end, end_count;
};

/* What @name means, as mlx5_1/2, node3/mlx5_1, node3, leaf2/7 and leaf2 do. Exits if nothing. */
struct target find_target(const char *name);

#endif
