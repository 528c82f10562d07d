/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A topology while it is being described. Facts may come in any order, and more than once; one
 * that contradicts another is refused. What returns false or NULL has given the reason.
 */
#ifndef VB_TOPOLOGY_DRAFT_H
#define VB_TOPOLOGY_DRAFT_H

#include "topology/topology.h"
#include "util/hash_table.h"

enum {
	DRAFT_TEXT_BYTES = 256,
	HOST_NAME_BYTES = 64
};

/* What nodes are taken to be that no file describes. */
enum {
	MELLANOX = 0x2c9,
	CONNECTX_6 = 0x101b,
	QUANTUM = 0xd2f0,
};

#define LEAF_GUIDS UINT64_C(0x0276630000000000)

/* A number, and the line that gave it. It is unknown while the line is 0. */
struct fact {
	uint64_t value;
	uint32_t line;
};

struct draft_port {
	struct vb_hash_entry entry;
	struct draft_node *node;
	struct draft_port *next; /* of its node, in no order */
	struct draft_port *peer;
	uint32_t line;	/* that gave it its cable, or else first named it */
	uint32_t index; /* among the topology's ends */
	struct fact guid, lid, lmc;
	uint16_t speed; /* as in struct vb_end; 0 if unknown */
	uint8_t width, number;
};

struct draft_node {
	struct vb_hash_entry entry;
	struct draft_port *ports;
	uint32_t line;	  /* that first named it */
	struct fact type; /* enum vb_node_type; unknown while it has only been referred to */
	struct fact port_count, guid, system_guid, vendor_id, device_id, lid, lmc;
	bool is_lone_port; /* it is known only by one port, and may have another such node's too */
	char *description; /* or NULL */
	char *name;	   /* from draft_name_all() on; NULL if it is that of its GUID */
	char host[HOST_NAME_BYTES];
	bool host_is_its_own;
	char id[]; /* by which the source refers to it */
};

struct draft {
	struct draft_node **nodes;
	size_t count, room;
	struct vb_hash_table by_id, ports;
	uint32_t line; /* being read, from 1 */
	struct vb_reason *why;
};

/* Gives the reason, after the number of the @line, and returns false. */
VB_PRINTF(3, 4) bool draft_refuse(struct draft *draft, uint32_t line, const char *format, ...);
bool draft_lacks_memory(struct draft *draft);

/* Both make it, if it is new. */
struct draft_node *draft_node(struct draft *draft, const char *id);
struct draft_port *draft_port(struct draft *draft, struct draft_node *node, uint64_t number);

/* @what names the fact, which is of @node. */
bool draft_state(struct draft *draft, const struct draft_node *node, const char *what,
		 struct fact *fact, uint64_t value);
/* The same, with the range checked. What a port has before it gets a LID states nothing. */
bool draft_state_lid(struct draft *draft, struct draft_node *node, struct draft_port *port,
		     uint64_t lid);
bool draft_describe(struct draft *draft, struct draft_node *node, const char *description);
bool draft_connect(struct draft *draft, struct draft_port *a, struct draft_port *b);
void draft_free_node(struct draft_node *node);
void draft_free(struct draft *draft);

/* compile.c. It fills in what is missing, and checks the whole. */
bool draft_compile(struct draft *draft, struct vb_topology *topology);

/* topology.c: what the indices of ends are sorted by. */
uint64_t lid_key(const struct vb_topology *topology, uint32_t end);
uint64_t guid_key(const struct vb_topology *topology, uint32_t end);

/* guids.c */
bool draft_give_guids(struct draft *draft);

/* names.c: gives each adapter a host and each node a name, and puts the nodes in their order. */
bool draft_name_all(struct draft *draft);
/* As "S-0002c90200400000". */
void name_by_guid(char name[20], enum vb_node_type type, uint64_t guid);

/* subnets.c, for a @topology that has the draft's nodes and ends. Returns their number, or -1. */
int64_t number_subnets(struct draft *draft, struct vb_topology *topology);

#endif
