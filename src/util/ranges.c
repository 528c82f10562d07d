// SPDX-License-Identifier: BSD-2-Clause
/* An interval tree, kept in balance as a treap. */
#include "util/ranges.h"

enum {
	DEEPER_THAN_ANY = 1024
};

static uint64_t highest_end(const struct vb_range *range)
{
	return range ? range->highest_end : 0;
}

/* Returns whether it changed. */
static bool update(struct vb_range *range)
{
	const uint64_t before = range->highest_end;
	const uint64_t below = vb_max(highest_end(range->child[0]), highest_end(range->child[1]));

	range->highest_end = vb_max(range->end, below);
	return range->highest_end != before;
}

static void replace(struct vb_ranges *set, const struct vb_range *old, struct vb_range *new)
{
	struct vb_range *parent = old->parent;

	*(parent ? &parent->child[parent->child[1] == old] : &set->root) = new;
	if (new)
		new->parent = parent;
}

/* Rotates @range above its parent. */
static void lift(struct vb_ranges *set, struct vb_range *range)
{
	struct vb_range *parent = range->parent;
	const int side = parent->child[1] == range;
	struct vb_range *inner = range->child[!side];

	replace(set, parent, range);
	parent->child[side] = inner;
	if (inner)
		inner->parent = parent;
	range->child[!side] = parent;
	parent->parent = range;
	update(parent);
	update(range);
}

void vb_ranges_add(struct vb_ranges *set, struct vb_range *range)
{
	struct vb_range **link = &set->root, *parent = NULL;

	while (*link) {
		parent = *link;
		parent->highest_end = vb_max(parent->highest_end, range->end);
		link = &parent->child[range->start >= parent->start];
	}
	set->random = set->random * 1664525 + 1013904223;
	*range = (struct vb_range){
		range->start, range->end, range->end, set->random, parent, { 0 }
	};
	*link = range;
	while (range->parent && range->parent->priority < range->priority)
		lift(set, range);
}

void vb_ranges_remove(struct vb_ranges *set, struct vb_range *range)
{
	while (range->child[0] && range->child[1])
		lift(set, range->child[range->child[1]->priority > range->child[0]->priority]);
	replace(set, range, range->child[0] ?: range->child[1]);
	for (range = range->parent; range && update(range);)
		range = range->parent;
}

/* The first range under @range that ends after @start. There must be one. */
static struct vb_range *first_ending_after(struct vb_range *range, uint64_t start)
{
	for (;;) {
		if (highest_end(range->child[0]) > start)
			range = range->child[0];
		else if (range->end > start)
			return range;
		else
			range = range->child[1];
	}
}

static struct vb_range *next_ending_after(struct vb_range *range, uint64_t start)
{
	while (highest_end(range->child[1]) <= start) {
		while (range->parent && range->parent->child[1] == range)
			range = range->parent;
		range = range->parent;
		if (!range || range->end > start)
			return range;
	}
	return first_ending_after(range->child[1], start);
}

struct vb_range *vb_ranges_first(const struct vb_ranges *set, uint64_t start, uint64_t end)
{
	struct vb_range *found =
		highest_end(set->root) > start ? first_ending_after(set->root, start) : NULL;

	return found && found->start < end ? found : NULL;
}

struct vb_range *vb_ranges_next(struct vb_range *range, uint64_t start, uint64_t end)
{
	struct vb_range *found = next_ending_after(range, start);

	return found && found->start < end ? found : NULL;
}

bool vb_ranges_overlap_racily(const struct vb_ranges *set, uint64_t start, uint64_t end)
{
	const volatile struct vb_range *range = ((const volatile struct vb_ranges *)set)->root;

	for (int depth = 0; range && range->highest_end > start; depth++) {
		const volatile struct vb_range *left = range->child[0];

		if ((range->start < end && range->end > start) || depth == DEEPER_THAN_ANY)
			return true;
		if (left && left->highest_end > start)
			range = left;
		else
			range = range->start < end ? range->child[1] : NULL;
	}
	return false;
}
