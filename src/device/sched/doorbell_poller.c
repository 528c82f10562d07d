// SPDX-License-Identifier: BSD-2-Clause
/*
 * The doorbell poller sleeps between looks: beside programs that spin on every core, a thread that
 * wakes gets one within microseconds, and a thread that spins or yields waits for milliseconds.
 */
#include "device/sched/doorbell_poller.h"

#include <string.h>

#include "device/sched/task.h"
#include "device/sched/tuning.h"
#include "util/fork.h"
#include "util/lock.h"

static const uint32_t watches_per_look[WATCH_KINDS] = {
	[WATCH_UAR] = UARS_PER_LOOK, [WATCH_RECORD] = RECORDS_PER_LOOK
};

static struct {
	struct vb_lock lock;
	struct poll_set sets[WATCH_KINDS];
	struct vb_task task; /* zeroed until first used */
	uint64_t last_activity;
	_Atomic bool kicked, dozing;
} poller;

static bool has_watches(void)
{
	return !poll_set_is_empty(&poller.sets[WATCH_UAR]) ||
	       !poll_set_is_empty(&poller.sets[WATCH_RECORD]);
}

static void run(struct vb_task *task)
{
	bool active = atomic_exchange(&poller.kicked, false);
	uint64_t now, pause;

	vb_lock(&poller.lock);
	for (int kind = 0; kind < WATCH_KINDS; kind++)
		active |= poll_set_look(&poller.sets[kind], watches_per_look[kind]);
	now = vb_now();
	if (active)
		poller.last_activity = now;
	pause = vb_min((now - poller.last_activity) / BACK_OFF, LONGEST_PAUSE);
	pause = vb_max(pause, SHORTEST_PAUSE);
	if (has_watches()) {
		vb_task_schedule_at(task, now + pause);
		/* Sequentially consistent: this sees a kick, or the kick sees this. */
		atomic_store(&poller.dozing, pause > SHORTEST_PAUSE);
		if (atomic_load(&poller.kicked))
			vb_task_schedule_at(task, now + SHORTEST_PAUSE);
	}
	vb_unlock(&poller.lock);
}

void doorbell_poller_kick(void)
{
	if (vb_load(&poller.kicked))
		return;
	atomic_store(&poller.kicked, true);
	if (atomic_exchange(&poller.dozing, false))
		vb_task_schedule_at(&poller.task, vb_now() + SHORTEST_PAUSE);
}

static void forget_parent(void)
{
	memset(&poller, 0, sizeof(poller));
}

void doorbell_poller_lock(void)
{
	vb_fork_watch_child(VB_FORK_DOORBELL_POLLER, forget_parent);
	vb_lock(&poller.lock);
	if (poller.task.run)
		return;
	for (int kind = 0; kind < WATCH_KINDS; kind++)
		poll_set_init(&poller.sets[kind]);
	vb_task_init(&poller.task, VB_SERVICE_TASKS, run);
}

void doorbell_poller_unlock(void)
{
	vb_unlock(&poller.lock);
}

void watch_start(struct watch *watch, enum watch_kind kind, bool (*look)(struct watch *))
{
	if (watch->set)
		return;
	watch->look = look;
	poll_set_add(&poller.sets[kind], watch);
	poller.last_activity = vb_now();
	vb_task_schedule_at(&poller.task, poller.last_activity + SHORTEST_PAUSE);
}

void watch_stop(struct watch *watch)
{
	if (!watch->set)
		return;
	poll_set_remove(watch);
	if (!has_watches()) {
		vb_store(&poller.dozing, false);
		vb_store(&poller.kicked, false);
		vb_task_withdraw(&poller.task);
	}
}
