/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The subnet's tables: what a subnet manager has set in ports and switches. Where nothing is set,
 * the built-in manager has given each port its LID of the topology, and routes are computed; an
 * external one has done nothing. Tables change in place, by whole words, because a manager sets
 * thousands in a row. Anyone may read them, and members set them. Setting returns 0 or negative
 * errno, and running programs hear of it by VB_ORDER_REVIEW.
 *
 * A @port here is an end of the topology, or vb_port0() of a switch. An endport is one that has
 * LIDs, which a switch's ends have not.
 */
#ifndef VB_FABRIC_SUBNET_H
#define VB_FABRIC_SUBNET_H

#include <infiniband/verbs.h>

#include "fabric/conditions.h"
#include "fabric/link_counters.h"

enum {
	VB_PKEYS = 128, /* in the table of a ConnectX's port on InfiniBand */
	VB_DEFAULT_PKEY = 0xffff,
	VB_PKEY_FULL_MEMBER = 0x8000,

	VB_FIRST_MLID = VB_MAX_LIDS + 1,
	VB_PERMISSIVE_LID = 0xffff,
	VB_SUBNET_TIMEOUT = 18, /* about 1 s, as opensm sets it */

	/* A switch's forwarding tables come in blocks. */
	VB_BLOCK_BYTES = 64,
	VB_LFT_BLOCKS = VB_FIRST_MLID / VB_BLOCK_BYTES,
	VB_NO_EXIT = 0xff,
	VB_MFT_MLIDS = 1024,
	VB_MLIDS_PER_BLOCK = 32, /* each with a mask of 16 ports, in network order */
	VB_MFT_POSITIONS = 16,	 /* blocks that hold the same MLIDs for further ports */
	VB_MFT_BLOCKS = VB_MFT_MLIDS / VB_MLIDS_PER_BLOCK * VB_MFT_POSITIONS,
};

#define VB_DEFAULT_PREFIX UINT64_C(0xfe80000000000000)

static inline uint32_t vb_port0(uint32_t node)
{
	return vb_topology()->head->ends + node - vb_topology()->head->adapters;
}

static inline bool vb_is_port0(uint32_t port)
{
	return port >= vb_topology()->head->ends;
}

static inline uint32_t vb_node_with(uint32_t port)
{
	const struct vb_topology *topology = vb_topology();

	return vb_is_port0(port) ? port - topology->head->ends + topology->head->adapters
				 : topology->ends[port].node;
}

static inline bool vb_is_switch(uint32_t node)
{
	return vb_topology()->nodes[node].type == VB_NODE_SWITCH;
}

/* The port itself, or port 0 of its switch. */
static inline uint32_t vb_endport_of(uint32_t port)
{
	return vb_is_switch(vb_node_with(port)) ? vb_port0(vb_node_with(port)) : port;
}

#define vb_for_each_endport(port)                                                                 \
	for (uint32_t port = 0; port < vb_topology()->head->ends + vb_topology()->head->switches; \
	     port++)                                                                              \
		if (vb_endport_of(port) == port)

/* VB_NONE for one that has no cable. */
uint32_t vb_subnet_of(uint32_t port);
/* VB_NONE if it has no such port, or is no adapter and has no cable there. */
uint32_t vb_port_of_node(uint32_t node, unsigned int number);

/* lids.c */

/* Of an endport. */
struct vb_lids {
	uint16_t base, sm;
	uint8_t lmc : 3, sm_sl : 4, is_set : 1;
	uint8_t subnet_timeout;
	uint16_t reregistrations; /* how often a manager has asked its clients for one */
};

struct vb_builtin_sm {
	uint32_t restarts;
	uint32_t lid_offset; /* from those of the topology, modulo VB_FIRST_MLID */
};

struct vb_lids vb_lids_of(uint32_t port);
int vb_lids_set(uint32_t port, struct vb_lids lids);
bool vb_has_lid(uint32_t port, uint16_t lid);
/* For members: the endport that has @lid, or VB_NONE. */
uint32_t vb_lid_holder(uint32_t subnet, uint16_t lid);
void lids_forget(bool forked);

struct vb_builtin_sm vb_builtin_sm(void);
/* Whether the built-in manager runs on this endport, which is the one with the lowest LID. */
bool vb_has_builtin_sm(uint32_t port);
/* It sets all tables anew but the P_Keys. -ENOSPC if the LIDs are too many to @renumber. */
int vb_builtin_sm_restart(bool renumber);

/* subnet.c */

/* Of an end, for as long as its link stays up. */
struct vb_link {
	uint16_t changes; /* see vb_end_condition */
	uint8_t state;	  /* enum ibv_port_state */
	uint8_t mtu;	  /* enum ibv_mtu */
	uint32_t unused;
};

struct vb_link vb_link_of(uint32_t end, const struct vb_end_condition *condition);
int vb_link_set(uint32_t end, struct vb_link link);

uint64_t vb_subnet_prefix(uint32_t port);
int vb_subnet_prefix_set(uint32_t port, uint64_t prefix);

uint16_t vb_pkey_at(uint32_t port, unsigned int index);
void vb_pkeys_read(uint32_t port, uint16_t pkeys[VB_PKEYS]);
int vb_pkeys_set(uint32_t port, const uint16_t pkeys[VB_PKEYS]);
uint64_t vb_pkey_changes(uint32_t port);

static inline uint16_t vb_default_pkey_at(unsigned int index)
{
	return index ? 0 : VB_DEFAULT_PKEY;
}

/* What a port's agents only keep, and no packet depends on. They give zeros their meaning. */
struct vb_port_settings {
	uint8_t port_info[VB_BLOCK_BYTES];
	uint8_t switch_info[24];
	uint8_t sl_to_vl[8];
	uint8_t vl_arbitration[2][16];
	uint64_t changes_seen, changes_repressed; /* of a switch's links */
	uint64_t violation_offsets[3];		  /* added to what the data path has counted */
	uint64_t counters_at_reset[VB_LINK_COUNTERS];
};

void vb_settings_read(uint32_t port, size_t offset, void *to, size_t length);
int vb_settings_write(uint32_t port, size_t offset, const void *from, size_t length);

#define VB_SETTING_SIZE(field) sizeof(((struct vb_port_settings *)0)->field)
#define vb_setting_read(port, field, to) \
	vb_settings_read(port, offsetof(struct vb_port_settings, field), to, VB_SETTING_SIZE(field))
#define vb_setting_write(port, field, from)                                     \
	vb_settings_write(port, offsetof(struct vb_port_settings, field), from, \
			  VB_SETTING_SIZE(field))

/* For members: what `verbatim heal` does to the tables of the built-in manager. */
void vb_subnet_heal(void);

/* forwarding.c. The blocks of a switch's multicast table follow those of its linear one. */

static inline unsigned int vb_mft_block(uint16_t mlid, unsigned int position)
{
	return VB_LFT_BLOCKS + (mlid - VB_FIRST_MLID) / VB_MLIDS_PER_BLOCK * VB_MFT_POSITIONS +
	       position;
}

/* False, with zeros, if it has not been set. */
bool vb_block_read(uint32_t node, unsigned int block, uint8_t bytes[VB_BLOCK_BYTES]);
int vb_block_set(uint32_t node, unsigned int block, const uint8_t bytes[VB_BLOCK_BYTES]);
/* The number of a port, or VB_NO_EXIT; or -1 if that is for the built-in manager to say. */
int vb_lft_entry(uint32_t node, uint16_t lid);
bool vb_mft_has(uint32_t node, uint16_t mlid, unsigned int number);
/* The highest LID that a switch forwards; or -1, likewise. */
int vb_lft_top(uint32_t node);
int vb_lft_top_set(uint32_t node, uint16_t top);
bool vb_switch_has_tables(uint32_t node);

/* For port_file.c. */
size_t subnet_bytes(void);

#endif
