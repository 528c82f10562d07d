// SPDX-License-Identifier: BSD-2-Clause
/* Clocks, pauses, and timers, which share one task of the service thread. */
#include "device/sched/task.h"
#include "kernel/linux/runtime.h"
#include "util/clock.h"
#include "util/ranges.h"

_Static_assert(sizeof_field(struct timer_list, node) >= sizeof(struct vb_range),
	       "a timer holds its node");

static struct {
	pthread_mutex_t lock;
	pthread_cond_t returned;
	struct vb_ranges pending; /* each is the one jiffy at which it expires */
	struct timer_list *running;
	struct task_struct *runner;
	struct vb_task task;
} timers = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

ktime_t ktime_get(void)
{
	return (ktime_t)vb_now();
}

ktime_t ktime_get_real(void)
{
	return (ktime_t)vb_clock(CLOCK_REALTIME);
}

static long sleep_in(unsigned int state, long left)
{
	while (left && !signal_pending_state(state, get_current())) {
		set_current_state(state);
		left = __schedule_timeout(left);
	}
	return left;
}

void msleep(unsigned int ms)
{
	might_sleep();
	sleep_in(TASK_UNINTERRUPTIBLE, ms);
}

unsigned long msleep_interruptible(unsigned int ms)
{
	might_sleep();
	return sleep_in(TASK_INTERRUPTIBLE, ms);
}

void udelay(unsigned long us)
{
	const struct timespec until = vb_timespec(vb_now() + us * VB_USEC);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}

void usleep_range(unsigned long least, unsigned long most)
{
	(void)most;
	might_sleep();
	udelay(least);
}

static struct vb_range *node_of(struct timer_list *timer)
{
	return (struct vb_range *)timer->node;
}

/* The rest needs the lock. NULL if there is none. */
static struct vb_range *earliest(void)
{
	return vb_ranges_first(&timers.pending, 0, U64_MAX);
}

static bool detach(struct timer_list *timer)
{
	if (!timer->pending)
		return false;
	vb_ranges_remove(&timers.pending, node_of(timer));
	WRITE_ONCE(timer->pending, false);
	return true;
}

static void call(struct timer_list *timer)
{
	void (*const function)(struct timer_list *) = timer->function;

	timers.running = timer;
	timers.runner = get_current();
	pthread_mutex_unlock(&timers.lock);
	vb_atomic_enter("in a timer's function");
	function(timer);
	vb_atomic_leave();
	pthread_mutex_lock(&timers.lock);
	timers.running = NULL;
	pthread_cond_broadcast(&timers.returned);
}

/* One at a time, so that a timer which sets itself does not keep the device from its work. */
static void expire(struct vb_task *task)
{
	VB_TSAN_SHOW();
	LOCKED(&timers.lock);
	struct vb_range *first = earliest();

	if (first && first->start <= jiffies) {
		struct timer_list *timer = container_of(first, struct timer_list, node);

		detach(timer);
		call(timer);
		first = earliest();
	}
	if (first)
		vb_task_schedule_at(task, first->start * VB_MSEC);
}

int mod_timer(struct timer_list *timer, unsigned long expires)
{
	/* As in Linux, a time that has come means the next jiffy. */
	const u64 now = jiffies,
		  due = time_after(expires, now) ? min((u64)expires, VB_NEVER / VB_MSEC) : now + 1;

	if (runtime_start())
		panic("a timer needs the device, which does not start; VERBATIM_EXPLAIN=1 says why");

	LOCKED(&timers.lock);
	const bool was_pending = detach(timer);

	if (!timer->function) /* it has been shut down */
		return 0;
	if (!timers.task.run)
		vb_task_init(&timers.task, VB_SERVICE_TASKS, expire);
	timer->expires = expires;
	*node_of(timer) = (struct vb_range){ due, due + 1 };
	vb_ranges_add(&timers.pending, node_of(timer));
	WRITE_ONCE(timer->pending, true);
	if (earliest() == node_of(timer))
		vb_task_schedule_at(&timers.task, due * VB_MSEC);
	return was_pending;
}

int del_timer(struct timer_list *timer)
{
	LOCKED(&timers.lock);

	return detach(timer);
}

static int delete_and_wait(struct timer_list *timer, bool for_good)
{
	LOCKED(&timers.lock);

	if (timers.running == timer && timers.runner == get_current())
		panic("deadlock: a timer's function waits for itself");
	while (timers.running == timer)
		pthread_cond_wait(&timers.returned, &timers.lock);
	if (for_good)
		timer->function = NULL;
	return detach(timer);
}

int del_timer_sync(struct timer_list *timer)
{
	return delete_and_wait(timer, false);
}

int timer_shutdown_sync(struct timer_list *timer)
{
	return delete_and_wait(timer, true);
}

bool timers_are_pending(void)
{
	LOCKED(&timers.lock);

	return timers.pending.root;
}
