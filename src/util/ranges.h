/* SPDX-License-Identifier: BSD-2-Clause */
/* A set of address ranges that may overlap, searched in logarithmic time. */
#ifndef VB_UTIL_RANGES_H
#define VB_UTIL_RANGES_H

#include "util/compiler.h"

struct vb_range {
	uint64_t start, end;
	uint64_t highest_end; /* in this subtree */
	uint32_t priority;
	struct vb_range *parent, *child[2];
};

/* Zeroed memory is an empty set. */
struct vb_ranges {
	struct vb_range *root;
	uint32_t random;
};

/* The caller has set @range's start and end. */
void vb_ranges_add(struct vb_ranges *set, struct vb_range *range);
void vb_ranges_remove(struct vb_ranges *set, struct vb_range *range);

/* The ranges that overlap [@start, @end), in order. NULL at the end. */
struct vb_range *vb_ranges_first(const struct vb_ranges *set, uint64_t start, uint64_t end);
struct vb_range *vb_ranges_next(struct vb_range *range, uint64_t start, uint64_t end);

/*
 * For a reader without the lock, while ranges stay in mapped memory. It ends whatever a writer does
 * meanwhile, but its answer is worthless then.
 */
bool vb_ranges_overlap_racily(const struct vb_ranges *set, uint64_t start, uint64_t end);

#endif
