// SPDX-License-Identifier: BSD-2-Clause
/* Polling in turn. */
#include "device/sched/poll_set.h"

enum {
	MAX_RECENT = 8
};

void rota_init(struct rota *rota)
{
	*rota = (struct rota){ 0 };
	vb_list_init(&rota->recent);
	vb_list_init(&rota->others);
}

static void append(struct rota *rota, struct watch *watch, bool recent)
{
	watch->rota = rota;
	watch->recent = recent;
	vb_list_append(recent ? &rota->recent : &rota->others, &watch->link);
	++*(recent ? &rota->recent_count : &rota->other_count);
}

void rota_remove(struct watch *watch)
{
	--*(watch->recent ? &watch->rota->recent_count : &watch->rota->other_count);
	vb_list_remove(&watch->link);
	watch->rota = NULL;
}

static void move_to_end(struct watch *watch, bool recent)
{
	struct rota *rota = watch->rota;

	rota_remove(watch);
	append(rota, watch, recent);
}

static void trim(struct rota *rota)
{
	if (rota->recent_count > MAX_RECENT)
		move_to_end(vb_list_first(&rota->recent, struct watch, link), false);
}

void rota_add(struct rota *rota, struct watch *watch)
{
	append(rota, watch, true);
	trim(rota);
}

bool rota_look(struct rota *rota, uint32_t others)
{
	struct watch *watch;
	bool found = false;

	vb_list_for_each_safe(watch, &rota->recent, link)
		found |= watch->look(watch);
	for (uint32_t left = rota->other_count, budget = others; left && budget; left--, budget--) {
		watch = vb_list_first(&rota->others, struct watch, link);
		move_to_end(watch, false);
		if (watch->look(watch)) {
			move_to_end(watch, true);
			trim(rota);
			found = true;
			budget += others;
		}
	}
	return found;
}
