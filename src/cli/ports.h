/* SPDX-License-Identifier: BSD-2-Clause */
/* The ports of a fabric, as the command shows and names them. */
#ifndef VB_CLI_PORTS_H
#define VB_CLI_PORTS_H

#include "device/hca/port.h"

struct fabric_port {
	vb_port_t id;
	char adapter[16], name[24];
	enum vb_cable_state cable;
	bool unplugged;
};

struct fabric_ports {
	struct fabric_port all[VB_FABRIC_PORTS];
	size_t count;
};

#define for_each_port(port, ports)                                                                \
	for (const struct fabric_port *port = (ports)->all; port < (ports)->all + (ports)->count; \
	     port++)

/* Those that any program has asked for, and those that the options give. */
void list_ports(struct fabric_ports *ports);
/* "up", "down", "admin-down" or "unplugged". */
const char *port_state_name(const struct fabric_port *port);
/* Keeps those that @name means, as mlx5_1/2 or mlx5_1 does. Exits if there are none. */
void select_ports(struct fabric_ports *ports, const char *name);
/* As "the cable of mlx5_0/1 is down, mlx5_1 is unplugged", to be freed. NULL if all is up. */
char *describe_outages(const struct fabric_ports *ports);

/* For `run` and `env`: makes the adapters that the options ask for, and names what is down. */
void prepare_ports(void);

#endif
