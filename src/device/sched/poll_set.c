// SPDX-License-Identifier: BSD-2-Clause
/* Polling in turn. */
#include "device/sched/poll_set.h"

enum {
	MAX_RECENT = 8
};

void poll_set_init(struct poll_set *set)
{
	*set = (struct poll_set){ 0 };
	vb_list_init(&set->recent);
	vb_list_init(&set->others);
}

static void append(struct poll_set *set, struct watch *watch, bool recent)
{
	watch->set = set;
	watch->recent = recent;
	vb_list_append(recent ? &set->recent : &set->others, &watch->link);
	++*(recent ? &set->recent_count : &set->other_count);
}

void poll_set_remove(struct watch *watch)
{
	--*(watch->recent ? &watch->set->recent_count : &watch->set->other_count);
	vb_list_remove(&watch->link);
	watch->set = NULL;
}

static void move_to_end(struct watch *watch, bool recent)
{
	struct poll_set *set = watch->set;

	poll_set_remove(watch);
	append(set, watch, recent);
}

static void trim(struct poll_set *set)
{
	if (set->recent_count > MAX_RECENT)
		move_to_end(vb_list_first(&set->recent, struct watch, link), false);
}

void poll_set_add(struct poll_set *set, struct watch *watch)
{
	append(set, watch, true);
	trim(set);
}

bool poll_set_look(struct poll_set *set, uint32_t others)
{
	struct watch *watch;
	bool found = false;

	vb_list_for_each_safe(watch, &set->recent, link)
		found |= watch->look(watch);
	for (uint32_t left = set->other_count, budget = others; left && budget; left--, budget--) {
		watch = vb_list_first(&set->others, struct watch, link);
		move_to_end(watch, false);
		if (watch->look(watch)) {
			move_to_end(watch, true);
			trim(set);
			found = true;
			budget += others;
		}
	}
	return found;
}
