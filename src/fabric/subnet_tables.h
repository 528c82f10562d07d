/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the subnet's tables lie in the ports' file. Offsets are in that file. */
#ifndef VB_FABRIC_SUBNET_TABLES_H
#define VB_FABRIC_SUBNET_TABLES_H

#include "fabric/subnet.h"

struct port_tables {
	struct vb_lids lids;
	struct vb_link link;
	uint64_t prefix;	  /* XORed with the default */
	uint16_t pkeys[VB_PKEYS]; /* likewise */
	uint64_t pkey_changes;
	uint64_t has_had_sm; /* never cleared; it saves the other ports a look at issm.c's lock */
	struct vb_port_settings settings;
};

enum {
	SWITCH_BLOCKS = VB_LFT_BLOCKS + VB_MFT_BLOCKS
};

struct switch_tables {
	uint64_t top; /* plus one */
	uint64_t blocks_set[SWITCH_BLOCKS / 64];
};

size_t port_tables_at(uint32_t port);
size_t switch_tables_at(uint32_t node);
/* Only the blocks that are set take space. */
size_t switch_blocks_at(uint32_t node);

#define PORT_TABLE(port, field) (port_tables_at(port) + offsetof(struct port_tables, field))

/* For all but the switches' blocks. Words that were never written read as zeros. */
void tables_read(void *to, size_t offset, size_t length);
/* Gives them their place on the disk. Returns 0 or negative errno. */
int tables_reserve(void);
/* Returns whether they have changed, or negative errno. @from may be NULL, for zeros. */
int tables_write(size_t offset, const void *from, size_t length);
/* The same, but returns 0, and tells readers of a change, with these @flags. */
int tables_publish(size_t offset, const void *from, size_t length, unsigned int flags);

/* These take back what was set. */
void lids_clear(uint32_t port);
void forwarding_clear(uint32_t node);
void subnet_clear(void);

#endif
