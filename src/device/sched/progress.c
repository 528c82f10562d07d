// SPDX-License-Identifier: BSD-2-Clause
/*
 * While the program polls, it does all the work, and the service thread wakes only on a slow
 * tick to see whether that is still so. Otherwise the thread asks peers to wake it.
 */
#include "device/sched/progress.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/sched/crowd.h"
#include "device/sched/track_record.h"
#include "device/sched/tuning.h"
#include "device/sched/worker.h"
#include "link/link.h"
#include "util/descriptor.h"
#include "util/explain.h"
#include "util/lock.h"
#include "util/thread.h"

static struct {
	/* Stops at MAX_POLLS, so that it is rarely written. */
	VB_CACHE_ALIGNED _Atomic unsigned int polls;
	_Atomic uint64_t asleep_until; /* 0 while the thread is awake */
	_Atomic bool ticking; /* it leaves the data timers to the polls until its next tick */
	_Atomic bool stopping;
	pthread_t thread;
	void (*after_turn)(void);
	uint64_t spin;
	struct track_record spins;
} engine;

static VB_THREAD_LOCAL struct {
	unsigned int polls;
	uint64_t idle_since; /* 0 if there was work since the last glance */
	unsigned int offers; /* of its core, since then */
	bool crowded;	     /* somebody took the core when it was last offered */
	bool in_crowd;	     /* and others of this process offered theirs meanwhile */
} poller;

static VB_THREAD_LOCAL bool is_service_thread, has_delivered;

static VB_INLINE bool move_data(void)
{
	bool worked = vb_link_poll();

	if (unlikely(vb_tasks_ready(VB_DATA_TASKS)))
		worked |= vb_tasks_run(VB_DATA_TASKS, TASKS_PER_TURN);
	if (worked)
		crowd_note_work();
	return worked;
}

/* Such a thread yields only to its equals. */
static bool is_real_time(void)
{
	const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

	return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* With more programs than cores, the peer that we wait for may be waiting for our core. */
static void give_way(uint64_t now)
{
	/* One that computes between its polls is not waiting. */
	const bool waits = now - poller.idle_since < SLOWEST_POLL;

	if (++poller.offers % OFFERS_PER_NAP == 0 && is_real_time()) {
		vb_nap(REAL_TIME_NAP);
		poller.idle_since = vb_now();
		return;
	}
	if (!(poller.in_crowd && waits && crowd_await_work(now)))
		poller.in_crowd = crowd_yield();
	poller.idle_since = vb_now();
	poller.crowded = poller.idle_since - now > YIELD_WAS_TAKEN;
	poller.in_crowd &= poller.crowded;
}

static VB_NOINLINE void glance(void)
{
	const uint64_t now = vb_now();

	vb_tasks_expire(VB_DATA_TASKS, now);
	if (!poller.idle_since) {
		poller.idle_since = now;
		poller.offers = 0;
	} else if (!crowd_await_holder(now)) {
		vb_link_nudge(now);
		if (now - poller.idle_since >= (poller.crowded ? YIELD_CROWDED : YIELD_ALONE))
			give_way(now);
	}
	if (poller.in_crowd)
		poller.polls += POLLS_PER_GLANCE - POLLS_PER_GLANCE_IN_CROWD;
}

bool progress_is_service_thread(void)
{
	return is_service_thread;
}

VB_INLINE bool progress_step(void)
{
	if (move_data()) {
		poller.idle_since = 0;
		return true;
	}
	if (unlikely(++poller.polls % POLLS_PER_GLANCE == 0))
		glance();
	return false;
}

bool progress_poll(void)
{
	const unsigned int polls = vb_load(&engine.polls);

	if (unlikely(polls < MAX_POLLS) && !is_service_thread)
		vb_store(&engine.polls, polls + 1);
	return progress_step();
}

void progress_want_wakeups(void)
{
	vb_link_want_wakeups(true);
	/* What came before this woke nobody. */
	move_data();
	if (vb_link_pending() || vb_tasks_ready(VB_DATA_TASKS))
		vb_link_wake_if_wanted();
}

void progress_expect_sleep(void)
{
	/* The thread's own clients keep a CQ armed, and say nothing of the program by that. */
	if (is_service_thread)
		return;
	vb_store(&engine.polls, 0);
	progress_want_wakeups();
	if (vb_load(&engine.ticking))
		progress_timer_set(VB_DATA_TASKS, vb_tasks_next_due(VB_DATA_TASKS));
}

bool progress_take_wakeup(void)
{
	if (vb_load(&engine.polls) >= UNARMED_POLLS) {
		vb_link_wake();
		return false;
	}
	/* A peer rings once for each time that we ask. */
	vb_link_want_wakeups(false);
	for (int turns = 0; turns < TURNS_PER_WAKEUP && move_data(); turns++)
		;
	progress_want_wakeups();
	return true;
}

void vb_progress_note_delivery(void)
{
	has_delivered = true;
}

void progress_catch_up(void)
{
	for (int round = 0; round < CATCH_UP_ROUNDS; round++) {
		vb_link_drain();
		vb_tasks_synchronize(VB_DATA_TASKS);
		vb_tasks_run(VB_DATA_TASKS, TASKS_PER_TURN);
	}
}

void progress_timer_set(enum vb_task_queue queue, uint64_t due)
{
	uint64_t until;

	/* The timer, before the thread's plan: it announces that, fences, and reads the timers. */
	vb_full_fence();
	if (queue == VB_DATA_TASKS && vb_load(&engine.ticking) &&
	    vb_load(&engine.polls) >= UNARMED_POLLS)
		return;
	until = vb_load(&engine.asleep_until);
	while (due < until && !atomic_compare_exchange_weak(&engine.asleep_until, &until, 0))
		;
	if (due < until)
		vb_link_wake();
}

void progress_task_ready(enum vb_task_queue queue)
{
	if (queue == VB_SERVICE_TASKS)
		progress_timer_set(queue, 0);
	else if (queue == VB_WORKER_TASKS)
		worker_wake();
	else if (!is_service_thread)
		vb_link_wake_if_wanted();
}

/* A program that moves bulk data makes few calls, but is nearly always inside one. */
static bool program_is_at_work(void)
{
	const unsigned int polls = vb_load(&engine.polls);

	return polls == MAX_POLLS || (polls >= UNARMED_POLLS && vb_channels_busy());
}

/* Whether it has polled while we slept, and more often than one that naps between its polls. */
static bool program_polls(uint64_t slept)
{
	unsigned int polls = vb_load(&engine.polls);

	while (polls > UNARMED_POLLS &&
	       !atomic_compare_exchange_weak(&engine.polls, &polls, UNARMED_POLLS))
		;
	return polls > UNARMED_POLLS &&
	       polls >= vb_min(UNARMED_POLLS + slept / SLOWEST_POLL, MAX_POLLS);
}

static void run_tasks(enum vb_task_queue queue, uint64_t now)
{
	vb_tasks_expire(queue, now);
	vb_tasks_run(queue, TASKS_PER_TURN);
}

/* Returns whether packets moved, after which more are likely. */
static bool serve(uint64_t now)
{
	const bool worked = move_data();

	/* After the packets, among which may be the one that a timer waits for. */
	run_tasks(VB_DATA_TASKS, now);
	run_tasks(VB_SERVICE_TASKS, now);
	return worked;
}

/* Whatever else we did would wait for the locks of a program that we have just preempted. */
static void stand_by(uint64_t now)
{
	vb_tasks_expire(VB_DATA_TASKS, now);
	run_tasks(VB_SERVICE_TASKS, now);
}

/*
 * Stays awake while work keeps coming, for as long as it has lately paid to wait. Returns true
 * if it has been a tick with no pause, and the descriptors need a look.
 */
static bool spin(void)
{
	const uint64_t start = vb_now();
	uint64_t now = start, last_work = start;

	if (has_delivered || !record_allows_try(&engine.spins))
		return false;
	vb_link_set_spinning(true);
	while (now - last_work < engine.spin && !program_is_at_work() && !has_delivered) {
		const bool worked = serve(now);

		if (worked)
			engine.spin = vb_max(engine.spin, vb_min(4 * (now - last_work), MAX_SPIN));
		else
			vb_link_nudge(now);
		now = vb_now();
		if (worked)
			last_work = now;
		if (now - start >= SHORT_TICK)
			break;
	}
	record_note_outcome(&engine.spins, last_work != start);
	if (now - start >= SHORT_TICK)
		return true;
	engine.spin = vb_max(engine.spin / 2, MIN_SPIN);
	return false;
}

/* @tick is VB_NEVER if the program does not poll. Returns how long it slept. */
static uint64_t rest(uint64_t tick)
{
	uint64_t now, until, announced = VB_NEVER;

	vb_link_set_spinning(false);
	vb_store(&engine.asleep_until, VB_NEVER);
	vb_store(&engine.ticking, tick != VB_NEVER);
	if (tick == VB_NEVER)
		vb_link_want_wakeups(true);
	/* These announcements, before the last look at rings, tasks and timers. */
	vb_full_fence();
	now = vb_now();
	until = vb_min(tick == VB_NEVER ? vb_tasks_next_due(VB_DATA_TASKS) : now + tick,
		       vb_tasks_next_due(VB_SERVICE_TASKS));
	if (vb_tasks_ready(VB_SERVICE_TASKS) || vb_load(&engine.stopping) ||
	    (tick == VB_NEVER && (vb_link_pending() || vb_tasks_ready(VB_DATA_TASKS))))
		until = now;
	atomic_compare_exchange_strong(&engine.asleep_until, &announced, until);
	vb_link_sleep(until == VB_NEVER ? VB_NEVER : until - vb_min(until, now));
	vb_store(&engine.asleep_until, 0);
	return vb_now() - now;
}

/* A short slice lets the thread preempt a program that spins on its core (Linux 6.12 on). */
static void ask_for_low_latency(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { 0 };

	prctl(PR_SET_TIMERSLACK, VB_USEC);
	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime = 100 * VB_USEC;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

/* A short burst of polling ends soon, and a long one should be disturbed little. */
static uint64_t tick_after(unsigned int ticks)
{
	return ticks < SHORT_TICKS ? SHORT_TICK : LONG_TICK;
}

enum service_state {
	SLEEPING, /* until a peer or a timer wakes it */
	SPINNING, /* work keeps coming, and the program leaves it to us */
	TICKING,  /* the program polls, and we only look whether that is still so */
};

/* One turn of work. @slept is how long the last rest took. */
static enum service_state take_turn(enum service_state state, uint64_t slept)
{
	/* We may be keeping the program from its core: it needs the chance to poll. */
	const bool polling = program_polls(slept) || program_is_at_work() ||
			     (state == TICKING && slept < CHANCE_TO_POLL &&
			      vb_load(&engine.polls) >= UNARMED_POLLS);

	if (polling && vb_channels_busy())
		stand_by(vb_now());
	else if (serve(vb_now()) && !polling && spin())
		return SPINNING;
	return polling || program_is_at_work() ? TICKING : SLEEPING;
}

static void service_thread(void *unused)
{
	enum service_state state = SLEEPING;
	unsigned int ticks = 0, naps = 0;
	uint64_t slept = 0;

	(void)unused;
	is_service_thread = true;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	ask_for_low_latency();
	while (!vb_load(&engine.stopping)) {
		vb_link_want_wakeups(false);
		has_delivered = false;
		state = take_turn(state, slept);
		/* Packets wait, so it will not sleep; their lock's holder may need this core. */
		if (state != TICKING && vb_lock_blocked_for(vb_now()))
			vb_nap(vb_min(++naps * FIRST_NAP, SHORT_TICK));
		else
			naps = 0;
		engine.after_turn();
		ticks = state == TICKING ? ticks + 1 : 0;
		if (state == SPINNING)
			vb_link_sleep(0);
		else
			slept = rest(state == TICKING ? tick_after(ticks) : VB_NEVER);
	}
}

int progress_start(void (*after_turn)(void))
{
	int err;

	vb_store(&engine.polls, 0);
	vb_store(&engine.asleep_until, 0);
	vb_store(&engine.ticking, false);
	vb_store(&engine.stopping, false);
	engine.spin = MIN_SPIN;
	engine.after_turn = after_turn;
	err = worker_start();
	if (err)
		return err;
	err = vb_thread_start(&engine.thread, "verbatim", service_thread, NULL);
	if (err)
		worker_stop();
	return err ? vb_refuse(-err, "cannot start the device's thread: %s", strerror(-err)) : 0;
}

void progress_stop(void)
{
	vb_store(&engine.stopping, true);
	if (vb_fds_intact())
		vb_link_wake();
	else
		pthread_cancel(engine.thread); /* acts only in its sleep */
	pthread_join(engine.thread, NULL);
	worker_stop();
}
