/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cluster's hosts, adapters, switches and cables. It is one block of memory without pointers,
 * which is made once and then only mapped. It does not depend on the order of its source's lines.
 */
#ifndef VB_TOPOLOGY_TOPOLOGY_H
#define VB_TOPOLOGY_TOPOLOGY_H

#include <stdio.h>

#include "util/explain.h"
#include "util/settings.h"

enum {
	VB_MAX_LIDS = 0xbfff, /* the unicast ones */
	VB_MAX_NODE_PORTS = 254,
	VB_MAX_TOPOLOGY_BYTES = 64 << 20,
	VB_MAX_CABLES = 1 << 19,
	VB_ADAPTER_NAME_BYTES = 15
};

/* In place of an index. */
#define VB_NONE UINT32_MAX

/* The name of a host's adapter N, up to that number, unless the source has another. */
#define VB_ADAPTER_PREFIX "mlx5_"

enum vb_node_type {
	VB_NODE_ADAPTER,
	VB_NODE_SWITCH,
	/* These have cables and LIDs, but neither run programs nor forward packets. */
	VB_NODE_AGGREGATOR, /* a switch's own node for SHARP */
	VB_NODE_ROUTER,
};

/* Names and descriptions are printable UTF-8, and are read by vb_text(). */
struct vb_host {
	uint32_t name;
	uint32_t first_node, adapters;
};

struct vb_node {
	uint64_t guid, system_guid;
	uint32_t name; /* an adapter's is unique in its host, and any other's in the cluster */
	uint32_t description;
	uint32_t first_end; /* its ends follow each other, by number */
	uint32_t host;	    /* of an adapter */
	uint32_t card;	    /* of an adapter: the first one with its system_guid */
	uint32_t vendor_id;
	uint16_t device_id;
	uint16_t lid; /* of a switch */
	uint8_t lmc;
	uint8_t type; /* enum vb_node_type */
	uint8_t port_count, end_count;
};

/* A port of an adapter; or one of another node, if it has a cable. */
struct vb_end {
	uint64_t guid;
	uint32_t node;
	uint32_t peer;	 /* the cable's other end, or VB_NONE */
	uint32_t subnet; /* the same for all that cables and switches join; or VB_NONE */
	uint16_t lid, sm_lid;
	uint16_t speed; /* as ibv_port_attr::active_speed_ex */
	uint8_t width;	/* as ibv_port_attr::active_width */
	uint8_t number, lmc;
};

struct vb_topology_head {
	uint64_t digest; /* of the whole block */
	uint32_t hosts, nodes, ends, subnets, text_bytes;
	/* Adapters come first, by host, and so do their ends. Switches are next. */
	uint32_t adapters, adapter_ends, switches;
};

struct vb_topology {
	const struct vb_topology_head *head; /* the start of the block */
	struct vb_node *nodes;
	struct vb_end *ends;
	struct vb_host *hosts;
	uint32_t *by_lid, *by_guid; /* the adapters' ends; the first by subnet, too */
	char *text;
};

/* A leaf-and-spine cluster. */
struct vb_blueprint {
	unsigned int hosts, devices, ports;
	bool rails; /* each host's Nth adapter is in a subnet of their own */
};

/*
 * Both make a block that vb_topology_free() frees, or give the reason. @text has a zero after its
 * @length, and is overwritten.
 */
bool vb_topology_parse(char *text, size_t length, struct vb_topology *topology,
		       struct vb_reason *why);
bool vb_topology_generate(const struct vb_blueprint *blueprint, struct vb_topology *topology,
			  struct vb_reason *why);
void vb_topology_free(struct vb_topology *topology);

/* One host with no name, and all the adapters that it can have, on one switch. */
const struct vb_topology *vb_lone_topology(void);

/* As ibnetdiscover would. Parsing that gives the same topology. */
void vb_topology_print(const struct vb_topology *topology, FILE *to);

size_t vb_topology_bytes(const struct vb_topology_head *head);
struct vb_topology vb_topology_in(const struct vb_topology_head *block);

/* Each returns an index, or VB_NONE. A host also goes by its name up to the first dot. */
uint32_t vb_find_host(const struct vb_topology *topology, const char *name);
uint32_t vb_find_end_by_lid(const struct vb_topology *topology, uint32_t subnet, uint16_t lid);
uint32_t vb_find_end_by_guid(const struct vb_topology *topology, uint64_t guid);

struct vb_link_speed {
	const char *name;
	unsigned int lane_rate; /* in 100 Mb/s, as Linux reckons it */
};

/* By the number of the bit that is set in vb_end::speed, and in vb_end::width. */
enum {
	VB_SPEEDS = 9,
	VB_WIDTHS = 5,
	VB_SPEED_HDR = 64,
	VB_WIDTH_4X = 2
};
extern const struct vb_link_speed vb_link_speeds[VB_SPEEDS];
extern const uint8_t vb_link_lanes[VB_WIDTHS];

static inline const struct vb_link_speed *vb_end_speed(const struct vb_end *end)
{
	return &vb_link_speeds[__builtin_ctz(end->speed)];
}

static inline unsigned int vb_end_lanes(const struct vb_end *end)
{
	return vb_link_lanes[__builtin_ctz(end->width)];
}

/* In 100 Mb/s. */
static inline unsigned int vb_end_rate(const struct vb_end *end)
{
	return vb_end_speed(end)->lane_rate * vb_end_lanes(end);
}

static inline const char *vb_text(const struct vb_topology *topology, uint32_t text)
{
	return topology->text + text;
}

static inline const struct vb_node *vb_node_of(const struct vb_topology *topology, uint32_t end)
{
	return &topology->nodes[topology->ends[end].node];
}

#define vb_for_each_end(end, node) \
	for (uint32_t end = (node)->first_end; end < (node)->first_end + (node)->end_count; end++)

#endif
