/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The way from one port to another. Switches forward nothing: a route only says whether a packet
 * arrives, and what its cables do to it. It follows the switches' tables, where those have been
 * set. Elsewhere it is a shortest one over the cables that work, as minhop routing gives, and the
 * destinations are dealt out over equal ones.
 */
#ifndef VB_FABRIC_ROUTE_H
#define VB_FABRIC_ROUTE_H

#include "fabric/subnet.h"

enum vb_cut {
	VB_NOT_CUT,
	VB_CUT_AT_SOURCE, /* that port is down */
	VB_CUT_AT_DESTINATION,
	VB_CUT_BY_SUBNETS, /* no cable ever led there */
	VB_CUT_BY_PARTITION,
	VB_CUT_ON_THE_WAY,
	VB_CUT_BY_LID, /* the destination does not have it */
	/* These have a vb_path::culprit. */
	VB_CUT_BY_STATE,     /* its port is not active */
	VB_CUT_BY_NO_ENTRY,  /* in its table */
	VB_CUT_BY_DEAD_EXIT, /* its table names a port that is down */
	VB_CUT_BY_WRONG_EXIT,
	VB_CUT_BY_LOOP,
};

struct vb_path {
	/* The sum of the delays, the least rate and MTU, and the greatest loss. */
	struct vb_shape shape;
	uint32_t hops;	  /* up to the cut, if there is one */
	uint32_t culprit; /* a node */
	uint16_t lid;
	uint16_t link_rate; /* the least vb_end_rate() */
	uint8_t culprit_port;
	uint8_t cut; /* enum vb_cut */
};

/* For any number of routes under the same conditions. It is quickest for one destination. */
struct vb_router {
	struct vb_conditions conditions;
	uint32_t *hops;	   /* gets the end by which each hop leaves; has vb_route_room() words */
	uint32_t measured; /* the node that its distances are from, or 0 */
};

enum vb_traffic_kind {
	VB_FRAMES, /* go by no table */
	VB_SMPS,   /* pass ports that are not active */
	VB_PACKETS,
};

size_t vb_route_room(void);

/* These are for anyone. */
struct vb_path vb_route_find(struct vb_router *router, vb_port_t from, vb_port_t to);
/* The same between endports. @to has the @lid, or is VB_NONE. */
struct vb_path vb_route_lid(struct vb_router *router, enum vb_traffic_kind kind, uint32_t from,
			    uint32_t to, uint16_t lid);
/* What the table of the switch @node has for such a LID. */
uint8_t vb_route_exit(struct vb_router *router, uint32_t node, uint32_t to, uint16_t lid);
/* Whether the switches' multicast tables lead from one to the other. */
bool vb_route_has_branch(struct vb_router *router, vb_port_t from, vb_port_t to, uint16_t mlid);

/* Whether cables join them, be they up or down. */
bool vb_ports_share_subnet(vb_port_t a, vb_port_t b);
/* Whether `verbatim partition` lies between these endports. */
bool vb_are_partitioned(const struct vb_conditions *conditions, uint32_t from, uint32_t to);

#endif
