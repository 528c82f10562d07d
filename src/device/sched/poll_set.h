/* SPDX-License-Identifier: BSD-2-Clause */
/* Things to be polled, of which few are busy: those are looked at every time, the rest in turn. */
#ifndef VB_DEVICE_SCHED_POLL_SET_H
#define VB_DEVICE_SCHED_POLL_SET_H

#include "util/list.h"

struct watch {
	/* Returns whether it found work. It may leave its rota, if it then returns false. */
	bool (*look)(struct watch *self);
	struct rota *rota; /* NULL while it is in none */
	struct vb_list link;
	bool recent;
};

struct rota {
	struct vb_list recent, others;
	uint32_t recent_count, other_count;
};

void rota_init(struct rota *rota);
void rota_add(struct rota *rota, struct watch *watch);
void rota_remove(struct watch *watch);

static inline bool rota_is_empty(const struct rota *rota)
{
	return !rota->recent_count && !rota->other_count;
}

/*
 * Looks at the recent ones, and at up to @others of the rest, and as many again for each of those
 * that has work. Returns whether any had.
 */
bool rota_look(struct rota *rota, uint32_t others);

#endif
