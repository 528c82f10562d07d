// SPDX-License-Identifier: BSD-2-Clause
/*
 * One thread at a time is the sleeper. It polls for a moment if that has paid lately, and then
 * waits in an epoll set that has the program's descriptors and the doorbell. Peers know nothing of
 * this: the kernel gives a ring to the sleeper while it waits there, and otherwise to the service
 * thread.
 *
 * Signals are blocked between the system calls, each of which has the program's mask. So none that
 * would have interrupted the program's own call goes unnoticed, and no handler runs under our
 * locks.
 */
#include "device/sched/sleeper.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>

#include "device/sched/progress.h"
#include "device/sched/track_record.h"
#include "link/reactor.h"
#include "util/descriptor.h"
#include "util/lock.h"
#include "util/process.h"
#include "util/sigaction.h"
#include "util/sigset.h"
#include "util/sleep_hook.h"
#include "util/tsan.h"

static struct {
	struct vb_lock lock; /* also held while the sleeper is inside the device */
	bool running;
	_Atomic bool taken;
	unsigned int starts;
	int epoll; /* -1 until it is needed */
} role = { .epoll = -1 };

static VB_THREAD_LOCAL struct {
	struct track_record spins;
	unsigned int quiet_armings; /* that may yet count on its polling */
	bool has_armed;		    /* since it last slept */
} habit;

struct sleep {
	struct pollfd *fds;
	nfds_t count, watched;
	uint64_t deadline;
	sigset_t mask; /* for the waits */
	uint64_t mask_before;
	unsigned int starts;
	int epoll;
	bool in_epoll;
};

static vb_sleep_hook_fn sleep_serving;

/* Takes the lock, unless the device has stopped since the sleep began. */
static bool enter_device(const struct sleep *sleep)
{
	vb_lock(&role.lock);
	if (role.running && role.starts == sleep->starts)
		return true;
	vb_unlock(&role.lock);
	return false;
}

static bool take_wakeup(const struct sleep *sleep)
{
	bool taken;

	if (!enter_device(sleep))
		return false;
	taken = progress_take_wakeup();
	vb_unlock(&role.lock);
	return taken;
}

/* These three return what ppoll() does, but negative errno. */
static int wait_plainly(struct sleep *sleep, uint64_t timeout)
{
	const struct timespec time = vb_timespec(timeout);
	const int ready =
		ppoll(sleep->fds, sleep->count, timeout == VB_NEVER ? NULL : &time, &sleep->mask);

	return ready < 0 ? -errno : ready;
}

static int spin(struct sleep *sleep)
{
	const uint64_t until = vb_min(vb_now() + ANSWER_SPIN, sleep->deadline);
	bool worked = false;
	int ready = 0;

	while (!ready && vb_now() < until && enter_device(sleep)) {
		bool found = false;

		for (int polls = 0; !found && polls < POLLS_PER_PROBE; polls++)
			found = progress_poll();
		vb_unlock(&role.lock);
		worked |= found;
		ready = wait_plainly(sleep, 0);
	}
	record_note_outcome(&habit.spins, ready > 0 && worked);
	habit.quiet_armings = ready > 0 && worked ? ARMINGS_PER_SPIN : 0;
	return ready;
}

/* Needs the lock. A thread that has not armed a CQ since it last slept has not polled either. */
static void stop_polling(void)
{
	if (habit.has_armed)
		progress_expect_sleep();
	habit.has_armed = false;
	habit.quiet_armings = 0;
}

/* Not through libc: another thread may be closing the descriptor, as it may during poll(). */
static bool change_set(const struct sleep *sleep, int operation, int fd, struct epoll_event *event)
{
	return fd < 0 || !syscall(SYS_epoll_ctl, sleep->epoll, operation, fd, event);
}

static bool lie_down(struct sleep *sleep)
{
	if (!vb_fds_intact() || !enter_device(sleep))
		return false;
	stop_polling();
	if (role.epoll < 0)
		sleep->epoll = role.epoll = reactor_open_rival();
	vb_unlock(&role.lock);
	for (; sleep->watched < sleep->count; sleep->watched++) {
		const struct pollfd *wanted = &sleep->fds[sleep->watched];
		/* The bits are poll()'s. One shot, as it may be closed before we remove it. */
		struct epoll_event event = { .events = (uint16_t)wanted->events | EPOLLONESHOT,
					     .data.ptr = sleep };

		if (!change_set(sleep, EPOLL_CTL_ADD, wanted->fd, &event))
			return false;
	}
	return sleep->epoll >= 0;
}

/* Returns 0 if the rest of the time is to be slept plainly. */
static int wait_for_doorbell(struct sleep *sleep)
{
	int ready = 0;

	while (!ready) {
		const uint64_t left = vb_time_left(sleep->deadline);
		const int ms =
			left == VB_NEVER
				? -1
				: (int)vb_min((left + TOLERATED_OVERSLEEP) / VB_MSEC, INT32_MAX);
		struct epoll_event event = { 0 };
		bool goes_on;
		int found;

		if (!ms)
			return 0;
		signal_last_handled = 0;
		sleep->in_epoll = true;
		found = epoll_pwait(sleep->epoll, &event, 1, ms, &sleep->mask) < 0 ? -errno : 0;
		sleep->in_epoll = false;
		/* Whatever ended the wait, it may have taken a ring with it. */
		goes_on = take_wakeup(sleep);
		/* Unlike poll(), it is also interrupted by a stop. */
		if (found == -EINTR && signal_last_handled)
			return found;
		if (!goes_on || event.data.ptr || (found && found != -EINTR))
			return 0;
		ready = wait_plainly(sleep, 0);
	}
	return ready;
}

static bool take_role(struct sleep *sleep)
{
	bool taken;

	vb_lock(&role.lock);
	taken = role.running && !role.taken && sleep->count <= MOST_SLEEPER_FDS;
	if (taken)
		role.taken = true;
	sleep->starts = role.starts;
	sleep->epoll = role.epoll;
	if (role.running && !taken)
		stop_polling();
	vb_unlock(&role.lock);
	return taken;
}

/* Also for a thread that is cancelled. */
static void give_role_up(void *argument)
{
	struct sleep *sleep = argument;

	for (nfds_t i = 0; i < sleep->watched; i++)
		change_set(sleep, EPOLL_CTL_DEL, sleep->fds[i].fd, NULL);
	if (enter_device(sleep)) {
		if (sleep->in_epoll)
			reactor_wake();
		role.taken = false;
		vb_unlock(&role.lock);
	} else {
		vb_fd_close(&sleep->epoll);
	}
}

static int sleep_in_role(struct sleep *sleep)
{
	int ready = 0;

	if (habit.has_armed && record_allows_try(&habit.spins))
		ready = spin(sleep);
	if (!ready && lie_down(sleep))
		ready = wait_for_doorbell(sleep);
	return ready ?: wait_plainly(sleep, vb_time_left(sleep->deadline));
}

static int sleep_serving(struct pollfd *fds, nfds_t count, uint64_t deadline, const sigset_t *mask)
{
	struct sleep sleep = { .fds = fds, .count = count, .deadline = deadline };
	volatile int ready = 0;

	sleep.mask_before = mask_change(SIG_BLOCK, ~(FAULT_SIGNALS | LIBC_SIGNALS));
	if (mask)
		sleep.mask = *mask;
	else
		memcpy(&sleep.mask, &sleep.mask_before, sizeof(sleep.mask_before));
	/* Our own waits are the C library's. */
	sleep_hook = NULL;
	if (take_role(&sleep)) {
		pthread_cleanup_push(give_role_up, &sleep);
		ready = sleep_in_role(&sleep);
		pthread_cleanup_pop(true);
	} else {
		ready = wait_plainly(&sleep, vb_time_left(deadline));
	}
	sleep_hook = sleep_serving;
	mask_change(SIG_UNBLOCK, ~(sleep.mask_before | FAULT_SIGNALS));
	return ready == -EINTR ? ready : 0;
}

void sleeper_expect(void)
{
	/* Without that library we cannot tell which signal came. ThreadSanitizer defers them. */
	if (process_is_preloaded() && !vb_under_tsan() && !progress_is_service_thread())
		sleep_hook = sleep_serving;
	habit.has_armed = true;
	/* One whose waits are short is as good as a program that polls, which no peer need wake. */
	if (habit.quiet_armings)
		habit.quiet_armings--;
	else
		progress_expect_sleep();
}

void sleeper_start(void)
{
	vb_lock(&role.lock);
	role.running = true;
	role.starts++;
	vb_unlock(&role.lock);
}

void sleeper_stop(void)
{
	vb_lock(&role.lock);
	if (!role.taken)
		vb_fd_close(&role.epoll);
	role.epoll = -1;
	role.running = false;
	role.taken = false;
	vb_unlock(&role.lock);
	sleep_hook = NULL;
}

void sleeper_forget(void)
{
	role.lock = (struct vb_lock){ 0 };
	role.taken = false;
	sleeper_stop();
}
