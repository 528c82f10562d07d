/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The table of all pinned pages, for pin.c and unmapping.c.
 *
 * The program gives pages up inside malloc(), with its lock held. So whoever holds the table's lock
 * takes no other and never allocates, and the table maps its own memory.
 */
#ifndef VB_DEVICE_MEM_PIN_TABLE_H
#define VB_DEVICE_MEM_PIN_TABLE_H

#include "device/mem/pin.h"
#include "util/lock.h"
#include "util/syscall_hook.h"

/* A run of pages that lie together. */
struct extent {
	struct vb_range registered; /* in its pin */
	struct vb_range now;	    /* in the table; empty if the pages could not be saved */
	struct vb_pin *pin;
	const char *departure; /* the call that took them from the program, or NULL */
	bool aside;	       /* the mapping is ours, and goes with its last extent */
	struct extent *next;   /* among the free ones, or the moves of one call */
};

/* It is zeroed in the child of any fork, handlers or none. */
struct pin_table {
	struct vb_lock lock;
	struct vb_lock changing; /* is held while the ranges change, for readers without a lock */
	struct vb_ranges pages;
	struct extent *free;
	uint64_t far_used;
	uint64_t held_signals;
	bool started;
};

extern struct pin_table *pin_table;

/* Signals wait meanwhile, because a handler may unmap memory. */
void pins_lock(void);
void pins_unlock(void);
/* A sanitizer may unmap memory in the midst of our own code. */
bool pins_locked_here(void);

/* These need that lock. Ranges are of whole pages. */
struct extent *extent_alloc(void);
void extent_free(struct extent *extent);
/* An address for @length bytes, away from the holes that the program may mean to use again. */
uint64_t pins_far_address(uint64_t length, uint64_t aligned_like);
/* On return nobody, here or in a peer, uses these addresses without the lock. */
void pins_freeze(uint64_t start, uint64_t end);
void pins_thaw(uint64_t start, uint64_t end);
/* Notes that the pages are now at @to, which lies outside the range; or with 0, nowhere. */
void pins_relocate(uint64_t start, uint64_t end, uint64_t to, const char *departure, bool aside);

/* unmapping.c */
bool unmapping_hook(struct syscall *call);

#endif
