/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pinning: a region means the pages that it was registered on, whatever becomes of their addresses.
 *
 * Pages stay where they are until the program gives them up. Just before that they are moved aside
 * (unmapping.c), and the pin becomes a list of extents that say where each run of them is now.
 */
#ifndef VB_DEVICE_MEM_PIN_H
#define VB_DEVICE_MEM_PIN_H

#include "util/barrier.h"
#include "util/explain.h"
#include "util/ranges.h"

struct vb_pin {
	/* Whether all pages are at the addresses that were registered. Read it under RCU. */
	_Atomic bool in_place;
	_Atomic bool *published; /* a copy of that for peers, or NULL */
	bool pinned;		 /* otherwise it follows addresses */
	bool watched; /* it does so, but is never in place: each access takes the long way */
	/* Under the table's lock. */
	bool displaced;
	struct vb_ranges extents; /* by the addresses that were registered */
};

/* Whether none of its pages has left the program. */
static inline bool pin_is_intact(const struct vb_pin *pin)
{
	return pin->watched || vb_load(&pin->in_place);
}

/* Whether this process can pin, found by unmapping a pinned page. */
bool vb_pinning_works(struct vb_reason *why);

/*
 * Pins a range in place of what @pin had, or with a length of 0 nothing. With @whole, which has
 * pinned that range before, it is the same pages. Nobody may be using @pin. False without memory.
 */
bool pin_set(struct vb_pin *pin, uint64_t address, uint64_t length, const struct vb_pin *whole);
void pin_publish(struct vb_pin *pin, _Atomic bool *copy);
/* For pins that nobody has released. */
void pins_reset(void);

/*
 * Calls @visit, in order, for each piece of a registered range, with the address that it has now.
 * @visit must not allocate. If the program has given a piece up, *@departure names the call.
 */
typedef bool pin_visit_fn(void *memory, size_t offset, size_t length, void *argument);
bool pin_visit(const struct vb_pin *pin, uint64_t address, size_t length, pin_visit_fn *visit,
	       void *argument, const char **departure);

#endif
