/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The file of a member's pool: a head, and then extents. Each extent has slots for one kind of
 * object. A reader trusts no size in it, and follows no pointer.
 */
#ifndef VB_DEVICE_HCA_POOL_FILE_H
#define VB_DEVICE_HCA_POOL_FILE_H

#include "device/hca/hooks.h"
#include "device/hca/pool.h"
#include "fabric/counters.h"
#include "util/barrier.h"

enum {
	POOL_UNIT = 64 << 10,  /* a multiple of every page size; extents begin at these */
	POOL_FAULTS = 4 << 10, /* where the faults are, behind the head */
	POOL_MAX_EXTENT = 4 << 20,
	POOL_LINE = 64
};

struct pool_head {
	_Atomic uint32_t format; /* pool_format(), once the rest is written */
	int32_t pid;
	uint64_t pid_namespace; /* its inode */
	uint32_t host;
	bool networked; /* its QPs may have peers on other hosts */
	char name[64];
	_Atomic uint32_t hidden; /* objects for which the file had no room */
	_Atomic uint32_t awaited_events;
	_Atomic uint64_t awaited_since;
	_Atomic uint64_t counters[VB_COUNTER_COUNT];
};

enum {
	STRUCK_QP_BITS = 1024
};

/* A fault that the process has. Times are of vb_now(). */
struct pool_fault {
	uint32_t kind; /* enum vb_fault_kind */
	uint64_t begins, ends;
	uint64_t chances, strikes, most_strikes, last_strike;
	uint64_t struck_qps[STRUCK_QP_BITS / 64]; /* by the low bits of their numbers */
	char text[VB_FAULT_TEXT_BYTES];		  /* empty at the end of the list */
};

struct pool_extent {
	_Atomic uint32_t bytes; /* between this and the next extent; 0 until the rest is written */
	uint32_t kind;
	uint32_t slots;
	uint32_t length; /* of its mapping */
	struct pool_extent *older;
	uint64_t address, offset;
	bool hidden;
};

enum pool_flags {
	POOL_IN_USE = 1 << 0,
	POOL_HIDDEN = 1 << 1,
	POOL_HAS_CHANNEL = 1 << 2,
};

/* It ends the line before its object, so that objects share no cache line. */
struct pool_slot {
	_Atomic uint32_t flags;
	uint32_t kind;
	struct pool_slot *next_free;
};

/* Differs between builds whose objects differ in size. Never 0. */
uint32_t pool_format(void);

/* Room for VB_MAX_FAULTS, until pool_stop() or pool_forget(). NULL if there is no file. */
struct pool_fault *pool_faults(void);
/* Reads one of the pool @file of any process. Returns false at the end. */
bool pool_read_fault(int file, unsigned int index, struct pool_fault *fault);

static inline size_t pool_stride(enum pool_kind kind)
{
	return vb_align(pool_object_sizes[kind] + sizeof(struct pool_slot), POOL_LINE);
}

/* Where the object of slot @index is, from the start of its extent. */
static inline size_t pool_object_offset(enum pool_kind kind, uint32_t index)
{
	return POOL_LINE + index * pool_stride(kind);
}

static inline struct pool_slot *pool_slot_of(const void *object)
{
	return (struct pool_slot *)object - 1;
}

/* A bool from the file, where any byte may stand. */
static inline bool pool_truth(const bool *field)
{
	return *(const unsigned char *)field;
}

_Static_assert(sizeof(struct pool_extent) + sizeof(struct pool_slot) <= POOL_LINE,
	       "an extent's own fields must leave room for the first slot");

#endif
