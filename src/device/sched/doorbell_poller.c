// SPDX-License-Identifier: BSD-2-Clause
/*
 * The watcher sleeps between looks: beside programs that spin on every core, a thread that wakes
 * gets one within microseconds, and a thread that spins or yields waits for milliseconds.
 */
#include "device/sched/doorbell_poller.h"

#include <pthread.h>
#include <string.h>

#include "device/sched/task.h"
#include "util/clock.h"
#include "util/lock.h"

#define SHORTEST_PAUSE (25 * VB_USEC)
#define LONGEST_PAUSE (10 * VB_MSEC)
/* A pause is this fraction of the time since the last doorbell. */
#define BACK_OFF 8

/* Beyond the recent ones, a look takes in so many watches, however many there are. */
static const uint32_t watches_per_look[WATCH_KINDS] = { [WATCH_UAR] = 32, [WATCH_RECORD] = 8 };

static struct {
	struct vb_lock lock;
	struct rota rotas[WATCH_KINDS];
	struct vb_task task; /* zeroed until first used */
	uint64_t last_activity;
	_Atomic bool stirred, dozing;
} watcher;

static bool has_watches(void)
{
	return !rota_is_empty(&watcher.rotas[WATCH_UAR]) ||
	       !rota_is_empty(&watcher.rotas[WATCH_RECORD]);
}

static void run(struct vb_task *task)
{
	bool active = atomic_exchange(&watcher.stirred, false);
	uint64_t now, pause;

	vb_lock(&watcher.lock);
	for (int kind = 0; kind < WATCH_KINDS; kind++)
		active |= rota_look(&watcher.rotas[kind], watches_per_look[kind]);
	now = vb_now();
	if (active)
		watcher.last_activity = now;
	pause = vb_min((now - watcher.last_activity) / BACK_OFF, LONGEST_PAUSE);
	pause = vb_max(pause, SHORTEST_PAUSE);
	if (has_watches()) {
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

void watcher_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
	vb_lock(&watcher.lock);
	if (watcher.task.run)
		return;
	for (int kind = 0; kind < WATCH_KINDS; kind++)
		rota_init(&watcher.rotas[kind]);
	vb_task_init(&watcher.task, VB_SERVICE_TASKS, run);
}

void watcher_unlock(void)
{
	vb_unlock(&watcher.lock);
}

void watch_start(struct watch *watch, enum watch_kind kind, bool (*look)(struct watch *))
{
	if (watch->rota)
		return;
	watch->look = look;
	rota_add(&watcher.rotas[kind], watch);
	watcher.last_activity = vb_now();
	vb_task_schedule_at(&watcher.task, watcher.last_activity + SHORTEST_PAUSE);
}

void watch_stop(struct watch *watch)
{
	if (!watch->rota)
		return;
	rota_remove(watch);
	if (!has_watches()) {
		vb_store(&watcher.dozing, false);
		vb_store(&watcher.stirred, false);
		vb_task_withdraw(&watcher.task);
	}
}
