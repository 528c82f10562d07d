/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The file that holds what changes in a fabric's topology: conditions, counters and tables. Anyone
 * may read it, and members map it. All zeros is a fabric that nothing has happened to.
 */
#ifndef VB_FABRIC_PORT_FILE_H
#define VB_FABRIC_PORT_FILE_H

#include "fabric/cluster.h"
#include "fabric/counters.h"
#include "util/barrier.h"

enum {
	CONDITION_COPIES = 4
};

/* Its start. */
struct port_file {
	VB_CACHE_ALIGNED _Atomic uint64_t version;    /* see conditions.h */
	VB_CACHE_ALIGNED _Atomic uint64_t builtin_sm; /* a struct vb_builtin_sm */
	_Atomic uint64_t lid_changes;
	VB_CACHE_ALIGNED struct {
		_Atomic uint8_t kind, ports; /* as in struct vb_declaration */
	} declared[VB_MAX_ADAPTERS];
};

struct port_counters {
	VB_CACHE_ALIGNED _Atomic uint64_t values[VB_COUNTER_COUNT];
};

/* One direction of a cable or of a card. */
struct lane {
	_Atomic uint64_t busy_until; /* a time of vb_now() */
};

/* Where its other parts are. */
struct port_file_layout {
	size_t counters;     /* by adapters' ends */
	size_t link_events;  /* by end: see link_counters.h */
	size_t cable_lanes;  /* by the end that they leave */
	size_t card_lanes;   /* out and in, by vb_node::card */
	size_t member_hosts; /* a uint16_t for each member, unless there is one host */
	size_t copies, copy_bytes;
	size_t tables, bytes; /* see subnet.h */
};

struct port_file_layout port_file_layout(void);

/* NULL until the first mapping. From then on it stays readable, so readers need no lock. */
extern struct port_file *port_file;
extern struct port_file_layout mapped_layout;

/* For members. */
#define PORT_FILE_PART(part) ((void *)((char *)port_file + mapped_layout.part))

static inline _Atomic uint64_t *port_file_word(size_t offset)
{
	return (void *)((char *)port_file + offset);
}

/* Makes the file in the fabric's directory @dir, if need be. Returns 0 or negative errno. */
int port_file_map(int dir);
void port_file_unmap(void);
bool port_file_is_mapped(void);
/* For members: gives a part its blocks. What follows the first of the copies has none at the start.
 */
int port_file_reserve(size_t offset, size_t length);
/* For anyone. What the file lacks reads as zeros. Returns 0 or negative errno. */
int port_file_read(void *to, size_t offset, size_t length, struct vb_reason *why);

/* The same, by whole words. A member reads its mapping, which must have its blocks there. */
void port_file_load(void *to, size_t offset, size_t length);
/* For members. Returns whether anything has changed. @from may be NULL, for zeros. */
bool port_file_store(size_t offset, const void *from, size_t length);

#endif
