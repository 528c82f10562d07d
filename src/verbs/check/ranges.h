/* SPDX-License-Identifier: BSD-2-Clause */
/* A set of address ranges that may overlap, searched in logarithmic time. */
#ifndef VB_VERBS_CHECK_RANGES_H
#define VB_VERBS_CHECK_RANGES_H

#include "util/compiler.h"

struct range {
	uint64_t start, end;
	uint64_t highest_end; /* in this subtree */
	uint32_t priority;
	struct range *parent, *child[2];
};

/* Zeroed memory is an empty set. */
struct ranges {
	struct range *root;
	uint32_t random;
};

/* The caller has set @range's start and end. */
void ranges_add(struct ranges *set, struct range *range);
void ranges_remove(struct ranges *set, struct range *range);

/* The ranges that overlap [@start, @end), in order. NULL at the end. */
struct range *ranges_first(const struct ranges *set, uint64_t start, uint64_t end);
struct range *ranges_next(struct range *range, uint64_t start, uint64_t end);

#endif
