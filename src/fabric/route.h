/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The way from one port to another. Switches forward nothing: a route only says whether a packet
 * arrives, and what its cables do to it. It is a shortest one over the cables that work, as a
 * subnet manager's minhop routing gives, and the destinations are dealt out over equal ones.
 */
#ifndef VB_FABRIC_ROUTE_H
#define VB_FABRIC_ROUTE_H

#include "fabric/conditions.h"

enum vb_cut {
	VB_NOT_CUT,
	VB_CUT_AT_SOURCE, /* that port is down */
	VB_CUT_AT_DESTINATION,
	VB_CUT_BY_SUBNETS, /* no cable ever led there */
	VB_CUT_BY_PARTITION,
	VB_CUT_ON_THE_WAY,
};

struct vb_path {
	/* The sum of the delays, the least rate and MTU, and the greatest loss. */
	struct vb_shape shape;
	uint32_t hops;
	uint8_t cut; /* enum vb_cut */
};

/* How many words vb_route_find() needs. */
size_t vb_route_room(void);
/* Leaves the end by which each hop leaves at the start of @room. For anyone. */
struct vb_path vb_route_find(const struct vb_conditions *conditions, vb_port_t from, vb_port_t to,
			     uint32_t *room);
/* Whether cables join them, be they up or down. */
bool vb_ports_share_subnet(vb_port_t a, vb_port_t b);

#endif
