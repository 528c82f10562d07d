/* SPDX-License-Identifier: BSD-2-Clause */
/* Things to be polled, of which few are busy: those are looked at every time, the rest in turn. */
#ifndef VB_DEVICE_SCHED_POLL_SET_H
#define VB_DEVICE_SCHED_POLL_SET_H

#include "util/list.h"

struct watch {
	/* Returns whether it found work. It may leave its set, if it then returns false. */
	bool (*look)(struct watch *self);
	struct poll_set *set; /* NULL while it is in none */
	struct vb_list link;
	bool recent;
};

struct poll_set {
	struct vb_list recent, others;
	uint32_t recent_count, other_count;
};

void poll_set_init(struct poll_set *set);
void poll_set_add(struct poll_set *set, struct watch *watch);
void poll_set_remove(struct watch *watch);

static inline bool poll_set_is_empty(const struct poll_set *set)
{
	return !set->recent_count && !set->other_count;
}

/*
 * Looks at the recent ones, and at up to @others of the rest, and as many again for each of those
 * that has work. Returns whether any had.
 */
bool poll_set_look(struct poll_set *set, uint32_t others);

#endif
