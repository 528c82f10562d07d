// SPDX-License-Identifier: BSD-2-Clause
/*
 * The watcher sleeps between looks: beside programs that spin on every core, a thread that wakes
 * gets one within microseconds, and a thread that spins or yields waits for milliseconds.
 */
#include "device/mlx5/watcher.h"

#include <pthread.h>
#include <string.h>

#include "device/task.h"
#include "util/clock.h"
#include "util/lock.h"

#define SHORTEST_PAUSE (25 * VB_USEC)
#define LONGEST_PAUSE (10 * VB_MSEC)
/* A pause is this fraction of the time since the last doorbell. */
#define BACK_OFF 8
/* With very many rings the longest pause grows, to so many times what a look at them all takes. */
#define DUTY 200

static struct {
	struct vb_lock lock;
	struct vb_list watches; /* zeroed until first used */
	struct vb_task task;
	uint64_t last_activity;
	_Atomic bool stirred, dozing;
} watcher;

static bool look_at_all(void)
{
	struct watch *watch;
	bool rung = false;

	vb_list_for_each(watch, &watcher.watches, link)
		rung |= watch->look(watch);
	return rung;
}

static void run(struct vb_task *task)
{
	uint64_t start = vb_now(), now, pause;
	bool active = atomic_exchange(&watcher.stirred, false);

	vb_lock(&watcher.lock);
	active |= look_at_all();
	now = vb_now();
	if (active)
		watcher.last_activity = now;
	pause = vb_min((now - watcher.last_activity) / BACK_OFF,
		       vb_max(LONGEST_PAUSE, vb_min((now - start) * DUTY, 10 * LONGEST_PAUSE)));
	pause = vb_max(pause, SHORTEST_PAUSE);
	if (!vb_list_empty(&watcher.watches)) {
		vb_task_schedule_at(task, now + pause);
		/* Sequentially consistent: this sees a stir, or the stir sees this. */
		atomic_store(&watcher.dozing, pause > SHORTEST_PAUSE);
		if (atomic_load(&watcher.stirred))
			vb_task_schedule_at(task, now + SHORTEST_PAUSE);
	}
	vb_unlock(&watcher.lock);
}

bool watcher_is_stirred(void)
{
	return vb_load(&watcher.stirred);
}

void watcher_stir(void)
{
	if (vb_load(&watcher.stirred))
		return;
	atomic_store(&watcher.stirred, true);
	if (atomic_exchange(&watcher.dozing, false))
		vb_task_schedule_at(&watcher.task, vb_now() + SHORTEST_PAUSE);
}

static void forget_parent(void)
{
	memset(&watcher, 0, sizeof(watcher));
}

static void prepare(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

void watch_start(struct watch *watch, bool (*look)(struct watch *))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
	vb_lock(&watcher.lock);
	if (!watcher.watches.next) {
		vb_list_init(&watcher.watches);
		vb_task_init(&watcher.task, VB_SERVICE_TASKS, run);
	}
	if (!watch->look) {
		watch->look = look;
		vb_list_append(&watcher.watches, &watch->link);
	}
	watcher.last_activity = vb_now();
	vb_task_schedule_at(&watcher.task, watcher.last_activity + SHORTEST_PAUSE);
	vb_unlock(&watcher.lock);
}

void watch_stop(struct watch *watch)
{
	if (!watch->look)
		return;
	vb_lock(&watcher.lock);
	vb_list_remove(&watch->link);
	watch->look = NULL;
	if (vb_list_empty(&watcher.watches)) {
		vb_store(&watcher.dozing, false);
		vb_store(&watcher.stirred, false);
		vb_task_withdraw(&watcher.task);
	}
	vb_unlock(&watcher.lock);
}
