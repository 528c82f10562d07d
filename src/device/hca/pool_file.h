/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The file of a member's store: a head, and then extents. Each extent has slots for one kind of
 * object. A reader trusts no size in it, and follows no pointer.
 */
#ifndef VB_DEVICE_HCA_POOL_FILE_H
#define VB_DEVICE_HCA_POOL_FILE_H

#include "device/hca/pool.h"
#include "fabric/counters.h"
#include "util/barrier.h"

enum {
	STORE_UNIT = 64 << 10, /* a multiple of every page size; extents begin at these */
	STORE_MAX_EXTENT = 4 << 20,
	STORE_LINE = 64
};

struct store_head {
	_Atomic uint32_t format; /* store_format(), once the rest is written */
	int32_t pid;
	uint64_t pid_namespace; /* its inode */
	bool networked;		/* its QPs may have peers on other hosts */
	char name[64];
	_Atomic uint32_t hidden; /* objects for which the file had no room */
	_Atomic uint32_t awaited_events;
	_Atomic uint64_t awaited_since;
	_Atomic uint64_t counters[VB_COUNTER_COUNT];
};

struct store_extent {
	_Atomic uint32_t bytes; /* between this and the next extent; 0 until the rest is written */
	uint32_t kind;
	uint32_t slots;
	uint32_t length; /* of its mapping */
	struct store_extent *older;
	uint64_t address, offset;
	bool hidden;
};

enum store_flags {
	STORE_IN_USE = 1 << 0,
	STORE_HIDDEN = 1 << 1,
	STORE_HAS_CHANNEL = 1 << 2,
};

/* It ends the line before its object, so that objects share no cache line. */
struct store_slot {
	_Atomic uint32_t flags;
	uint32_t kind;
	struct store_slot *next_free;
};

size_t store_object_size(enum store_kind kind);
/* Differs between builds whose objects differ in size. Never 0. */
uint32_t store_format(void);

static inline size_t store_stride(enum store_kind kind)
{
	return vb_align(store_object_size(kind) + sizeof(struct store_slot), STORE_LINE);
}

/* Where the object of slot @index is, from the start of its extent. */
static inline size_t store_object_offset(enum store_kind kind, uint32_t index)
{
	return STORE_LINE + index * store_stride(kind);
}

static inline struct store_slot *store_slot_of(const void *object)
{
	return (struct store_slot *)object - 1;
}

/* A bool from the file, where any byte may stand. */
static inline bool store_truth(const bool *field)
{
	return *(const unsigned char *)field;
}

_Static_assert(sizeof(struct store_extent) + sizeof(struct store_slot) <= STORE_LINE,
	       "an extent's own fields must leave room for the first slot");

#endif
