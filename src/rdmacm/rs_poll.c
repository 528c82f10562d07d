// SPDX-License-Identifier: BSD-2-Clause
/* Waiting for rsockets and ordinary descriptors together. */
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "rdmacm/rs.h"

/* An answer often comes sooner than a sleeping thread would wake. */
#define SPIN_TIME (30 * VB_USEC)
/* With no descriptor left for an alarm, a sleeper looks again this often. */
#define NAP_TIME (2 * VB_MSEC)

/* One sleep. The kernel watches what the program named, and then the alarm. */
struct vigil {
	nfds_t count;
	int alarm;
	struct pollfd *watched;
	struct rs_sleeper sleepers[];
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

/* Returns false if @entry is not an rsocket. With a @sleeper, any later change will wake it. */
static bool examine(struct pollfd *entry, struct rs_sleeper *sleeper)
{
	RS_SOCKET(socket, entry->fd);
	short synonyms = 0;

	if (!socket)
		return false;
	if (sleeper)
		arm(socket);
	rs_progress(socket);

	short ready = socket->ops->poll(socket);

	if (ready & POLLIN)
		synonyms |= POLLRDNORM;
	if (ready & POLLOUT)
		synonyms |= POLLWRNORM;
	entry->revents = (short)((ready | synonyms) & (entry->events | POLLERR | POLLHUP));
	/* Whoever waits for the last byte to arrive has shut the socket down itself. */
	if (entry->events == RS_POLL_DRAINED)
		entry->revents &= RS_POLL_DRAINED;
	if (sleeper) {
		sleeper->slot = socket->slot;
		vb_list_append(&socket->slot->sleepers, &sleeper->link);
	}
	return true;
}

/* Returns the number of ready entries, or -1 if some descriptor is not an rsocket. */
static int glance(struct pollfd *fds, nfds_t count)
{
	int ready = 0;

	for (nfds_t i = 0; i < count; i++) {
		fds[i].revents = 0;
		if (fds[i].fd >= 0 && !examine(&fds[i], NULL))
			return -1;
		ready += fds[i].revents != 0;
	}
	return ready;
}

static void end_vigil(void *argument)
{
	struct vigil *vigil = argument;

	for (nfds_t i = 0; i < vigil->count; i++) {
		RS_HOLD(vigil->sleepers[i].slot);

		if (vigil->sleepers[i].slot)
			vb_list_remove(&vigil->sleepers[i].link);
	}

	RS_HOLD(NULL);

	if (vigil->alarm >= 0)
		close(vigil->alarm);
	free(vigil);
}

static int keep_vigil(struct vigil *vigil, struct pollfd *fds, uint64_t deadline)
{
	struct pollfd *watched = vigil->watched;
	bool will_sleep = deadline != 0;
	nfds_t count = vigil->count;
	int ready = 0;

	for (nfds_t i = 0; i < count; i++) {
		vigil->sleepers[i].alarm = vigil->alarm;
		fds[i].revents = 0;
		watched[i] = fds[i];
		if (!examine(&fds[i], will_sleep ? &vigil->sleepers[i] : NULL))
			continue;
		watched[i] = (struct pollfd){ will_sleep ? fds[i].fd : -1, POLLIN, 0 };
		ready += fds[i].revents != 0;
	}
	watched[count] = (struct pollfd){ vigil->alarm, POLLIN, 0 };

	uint64_t now = vb_now();
	uint64_t until = vigil->alarm < 0 ? vb_min(deadline, now + NAP_TIME) : deadline;
	uint64_t left = ready || until < now ? 0 : until - now;
	struct timespec timeout = { (time_t)(left / VB_SEC), (long)(left % VB_SEC) };

	if (ppoll(watched, count + 1, left && until == VB_NEVER ? NULL : &timeout, NULL) < 0)
		return ready ? ready : -errno;
	for (nfds_t i = 0; i < count; i++) {
		if (vigil->sleepers[i].slot || watched[i].fd < 0)
			continue;
		fds[i].revents = watched[i].revents;
		ready += fds[i].revents != 0;
	}
	return ready;
}

/* Looks at all entries once, and then sleeps if @deadline is not 0. May return 0 early. */
static int poll_once(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	struct vigil *vigil = calloc(1, sizeof(*vigil) + count * sizeof(vigil->sleepers[0]) +
						(count + 1) * sizeof(*fds));
	int result;

	if (!vigil)
		return vb_refuse(ENOMEM, "no memory to watch %lu descriptors", count);
	vigil->count = count;
	vigil->watched = (struct pollfd *)&vigil->sleepers[count];
	vigil->alarm = deadline ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
	pthread_cleanup_push(end_vigil, vigil);
	result = keep_vigil(vigil, fds, deadline);
	pthread_cleanup_pop(true);
	return result;
}

int rs_poll(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	uint64_t spin_until = vb_min(deadline, vb_now() + SPIN_TIME);
	int ready;

	do {
		ready = glance(fds, count);
		if (ready < 0)
			ready = poll_once(fds, count, 0);
	} while (!ready && vb_now() < spin_until);

	while (!ready && vb_now() < deadline)
		ready = poll_once(fds, count, deadline);
	return ready;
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

int rs_wait(int fd, short events, uint64_t deadline)
{
	int ready = rs_poll(&(struct pollfd){ .fd = fd, .events = events }, 1, deadline);

	/* As in Linux, a call with a time-out is never restarted. */
	if (ready > 0 || (ready == -EINTR && deadline == VB_NEVER && handlers_restart_calls()))
		return 0;
	return ready ? ready : -EAGAIN;
}

uint64_t rs_deadline_ms(int timeout)
{
	return timeout < 0 ? VB_NEVER : vb_now() + (uint64_t)timeout * VB_MSEC;
}

static uint64_t deadline_after(const struct timeval *time)
{
	if (time->tv_sec >= INT32_MAX || time->tv_usec >= INT32_MAX)
		return VB_NEVER;
	return vb_now() + time->tv_sec * VB_SEC + time->tv_usec * VB_USEC;
}

uint64_t rs_deadline_of_option(const struct timeval *timeout)
{
	if (timeout->tv_sec < 0)
		return 0;
	return timerisset(timeout) ? deadline_after(timeout) : VB_NEVER;
}

int rpoll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	VB_CALL();

	if (nfds > (nfds_t)sysconf(_SC_OPEN_MAX) || (nfds && !fds))
		return cm_result(vb_refuse(EINVAL, "the %lu entries are too many, or NULL", nfds));
	return cm_result(rs_poll(fds, nfds, rs_deadline_ms(timeout)));
}

enum {
	READ_SET,
	WRITE_SET,
	EXCEPT_SET,
	SETS
};

/* What each of select(2)'s sets asks for, and what makes it ready. */
static const short set_events[SETS] = { POLLIN, POLLOUT, POLLPRI };
static const short set_also[SETS] = { POLLHUP | POLLERR, POLLERR, 0 };

static nfds_t gather(int limit, fd_set *sets[SETS], struct pollfd *fds)
{
	nfds_t count = 0;

	for (int fd = 0; fd < limit; fd++) {
		short events = 0;

		for (int set = 0; set < SETS; set++)
			if (sets[set] && FD_ISSET(fd, sets[set]))
				events = (short)(events | set_events[set]);
		if (events)
			fds[count++] = (struct pollfd){ fd, events, 0 };
	}
	return count;
}

static int scatter(const struct pollfd *fds, nfds_t count, fd_set *sets[SETS])
{
	int ready = 0;

	for (nfds_t i = 0; i < count; i++)
		if (fds[i].revents & POLLNVAL)
			return vb_refuse(EBADF, "descriptor %d is not open", fds[i].fd);
	for (nfds_t i = 0; i < count; i++) {
		for (int set = 0; set < SETS; set++) {
			if (!(fds[i].events & set_events[set]))
				continue;
			if (fds[i].revents & (set_events[set] | set_also[set]))
				ready++;
			else
				FD_CLR(fds[i].fd, sets[set]);
		}
	}
	return ready;
}

int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
	VB_CALL();
	fd_set *sets[SETS] = { readfds, writefds, exceptfds };
	struct pollfd fds[FD_SETSIZE];

	if (nfds < 0 || (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
		return cm_result(vb_refuse(EINVAL, "nfds or the time-out is negative"));

	nfds_t count = gather((int)vb_min(nfds, FD_SETSIZE), sets, fds);
	int ready = rs_poll(fds, count, timeout ? deadline_after(timeout) : VB_NEVER);

	return cm_result(ready < 0 ? ready : scatter(fds, count, sets));
}
