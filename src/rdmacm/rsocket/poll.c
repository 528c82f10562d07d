// SPDX-License-Identifier: BSD-2-Clause
/* Waiting for rsockets and ordinary descriptors together. */
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "rdmacm/rsocket/rsocket.h"
#include "util/descriptor.h"

/* An answer often comes sooner than a sleeping thread would wake. */
#define SPIN_TIME (30 * VB_USEC)
/* With no descriptor left for an alarm, a sleeper looks again this often. */
#define NAP_TIME (2 * VB_MSEC)

/* What one call knows of one entry. */
struct watch {
	uint64_t serial;
	bool is_ours; /* and not the kernel's to judge */
	struct rs_sleeper sleeper;
};

/* One call. The kernel watches what the program named, and then the alarm. */
struct vigil {
	struct pollfd *fds, *watched;
	nfds_t count;
	int alarm;
	struct watch watches[];
};

static void arm(struct rsocket *socket)
{
	struct ibv_cq *cq;
	void *context;

	if (!socket->cq)
		return;
	while (ibv_get_cq_event(socket->channel, &cq, &context) == 0)
		ibv_ack_cq_events(cq, 1);
	ibv_req_notify_cq(socket->cq, 0);
}

static short readiness(struct rsocket *socket, short events, bool will_sleep)
{
	if (will_sleep)
		arm(socket);
	rs_progress(socket);

	int ready = socket->ops->poll(socket);

	if (ready & POLLIN)
		ready |= POLLRDNORM;
	if (ready & POLLOUT)
		ready |= POLLWRNORM;
	/* Whoever waits for the last byte to arrive has shut the socket down itself. */
	return (short)(ready & (events == RS_POLL_DRAINED ? events : events | POLLERR | POLLHUP));
}

/* Sets revents if the entry is ours. Any later change of it will sound @alarm, unless that is -1.
 */
static void examine(struct pollfd *entry, struct watch *watch, bool will_sleep, int alarm)
{
	struct rs_slot *slot = rs_find_slot(entry->fd);

	entry->revents = 0;
	if (!slot)
		return;

	RS_HOLD(slot);

	if (!watch->serial)
		watch->serial = slot->serial;
	watch->is_ours = watch->serial;
	if (!watch->is_ours)
		return;
	if (slot->epoll && watch->serial != slot->serial)
		entry->revents = POLLIN;
	else if (watch->serial != slot->serial ||
		 (slot->hidden && entry->events != RS_POLL_DRAINED))
		entry->revents = POLLNVAL;
	else if (slot->socket)
		entry->revents = readiness(slot->socket, entry->events, will_sleep);
	if (alarm >= 0) {
		watch->sleeper = (struct rs_sleeper){ .slot = slot, .alarm = alarm };
		vb_list_append(&slot->sleepers, &watch->sleeper.link);
	}
}

static void get_up(struct vigil *vigil)
{
	for (nfds_t i = 0; i < vigil->count; i++) {
		struct rs_sleeper *sleeper = &vigil->watches[i].sleeper;

		if (!sleeper->slot)
			continue;

		RS_HOLD(sleeper->slot);

		vb_list_remove(&sleeper->link);
		sleeper->slot = NULL;
	}
	vb_fd_close(&vigil->alarm);
}

static void end_vigil(void *vigil)
{
	get_up(vigil);
	free(vigil);
}

/* The one cancellation point of a vigil. */
static int sleep_in_kernel(struct vigil *vigil, nfds_t count, const struct timespec *timeout)
{
	int error;

	pthread_cleanup_push(end_vigil, vigil);
	error = ppoll(vigil->watched, count, timeout, NULL) < 0 ? -errno : 0;
	pthread_cleanup_pop(false);
	return error;
}

static int ask_kernel(struct vigil *vigil, uint64_t until)
{
	const bool has_alarm = vigil->alarm >= 0;
	const uint64_t now = vb_now(), end = has_alarm ? until : vb_min(until, now + NAP_TIME);
	const uint64_t left = end < now ? 0 : end - now;
	const struct timespec timeout = vb_timespec(left);

	vigil->watched[vigil->count] = (struct pollfd){ vigil->alarm, POLLIN, 0 };

	int error =
		sleep_in_kernel(vigil, vigil->count + has_alarm, end == VB_NEVER ? NULL : &timeout);

	if (error != -EINVAL || !has_alarm)
		return error;
	/* The alarm is one entry more than RLIMIT_NOFILE allows. */
	get_up(vigil);
	return -EAGAIN;
}

/* Looks at all entries once, and then sleeps if @deadline is not 0. May return 0 early. */
static int poll_once(struct vigil *vigil, uint64_t deadline)
{
	struct pollfd *fds = vigil->fds;
	bool needs_kernel = deadline;
	int ready = 0, error;

	if (deadline)
		vigil->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	for (nfds_t i = 0; i < vigil->count; i++) {
		examine(&fds[i], &vigil->watches[i], deadline, vigil->alarm);
		ready += fds[i].revents != 0;
		vigil->watched[i] = fds[i];
		if (vigil->watches[i].is_ours)
			vigil->watched[i] = (struct pollfd){ deadline ? fds[i].fd : -1, POLLIN, 0 };
		needs_kernel |= vigil->watched[i].fd >= 0;
	}
	if (!needs_kernel)
		return ready;
	while ((error = ask_kernel(vigil, ready ? 0 : deadline)) == -EAGAIN)
		;
	get_up(vigil);
	if (error)
		return ready ? ready : error;
	for (nfds_t i = 0; i < vigil->count; i++) {
		if (vigil->watches[i].is_ours)
			continue;
		fds[i].revents = vigil->watched[i].revents;
		ready += fds[i].revents != 0;
	}
	return ready;
}

static int keep_vigil(struct vigil *vigil, uint64_t deadline)
{
	uint64_t spin_until = vb_min(deadline, vb_now() + SPIN_TIME);
	int ready;

	do
		ready = poll_once(vigil, 0);
	while (!ready && vb_now() < spin_until);

	while (!ready && vb_now() < deadline)
		ready = poll_once(vigil, deadline);
	return ready;
}

int rs_poll(struct pollfd *fds, const uint64_t *serials, nfds_t count, uint64_t deadline)
{
	struct vigil *vigil = calloc(1, sizeof(*vigil) + count * sizeof(vigil->watches[0]) +
						(count + 1) * sizeof(*fds));
	int result;

	if (!vigil)
		return vb_refuse(ENOMEM, "no memory to watch %lu descriptors", count);
	*vigil = (struct vigil){ fds, (struct pollfd *)&vigil->watches[count], count, -1 };
	for (nfds_t i = 0; serials && i < count; i++)
		vigil->watches[i].serial = serials[i];
	result = keep_vigil(vigil, deadline);
	free(vigil);
	return result;
}

/* A thread raises these by what it does, and so not while it sleeps. */
static bool is_synchronous(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
	       number == SIGTRAP || number == SIGSYS || number == SIGABRT || number == SIGPIPE;
}

/*
 * poll(2) is never restarted, and we cannot learn which signal came: the handlers of all that
 * could have come must agree.
 */
static bool handlers_restart_calls(void)
{
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (is_synchronous(number) || sigismember(&blocked, number) ||
		    sigaction(number, NULL, &action))
			continue;
		/* A handler that was for one use only has left its flags behind. */
		if ((action.sa_flags & (SA_RESETHAND | SA_RESTART)) == SA_RESETHAND)
			return false;
		if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
		    !(action.sa_flags & SA_RESTART))
			return false;
	}
	return true;
}

int rs_wait(int fd, short events, const struct rs_patience *patience)
{
	const uint64_t deadline = patience->deadline;
	int ready = rs_poll(&(struct pollfd){ fd, events, 0 }, &patience->serial, 1, deadline);

	/* As in Linux, a call with a time-out is never restarted. */
	if (ready > 0 || (ready == -EINTR && deadline == VB_NEVER && handlers_restart_calls()))
		return 0;
	return ready ? ready : -EAGAIN;
}

uint64_t rs_deadline_after(const struct timeval *time)
{
	if (time->tv_sec >= INT32_MAX || time->tv_usec >= INT32_MAX)
		return VB_NEVER;
	return vb_now() + time->tv_sec * VB_SEC + time->tv_usec * VB_USEC;
}

uint64_t rs_deadline_of_option(const struct timeval *timeout)
{
	if (timeout->tv_sec < 0)
		return 0;
	return timerisset(timeout) ? rs_deadline_after(timeout) : VB_NEVER;
}

int rpoll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	VB_CALL();

	if (nfds > (nfds_t)sysconf(_SC_OPEN_MAX) || (nfds && !fds))
		return cm_result(vb_refuse(EINVAL, "the %lu entries are too many, or NULL", nfds));
	return cm_result(rs_poll(fds, NULL, nfds, vb_deadline_ms(timeout)));
}
