// SPDX-License-Identifier: BSD-2-Clause
/* What the service thread sleeps on. */
#include "link/reactor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "util/clock.h"
#include "util/descriptor.h"
#include "util/thread.h"

enum {
	EVENTS_PER_WAIT = 32
};

static struct {
	int epoll, doorbell, alarm;
} reactor = { -1, -1, -1 };

/* Edge-triggered, so that it never needs reading. */
static int listen_to(int epoll, int bell, uint32_t flags)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET | flags };

	return epoll_ctl(epoll, EPOLL_CTL_ADD, bell, &event) ? -errno : 0;
}

static int open_bell(int *bell, uint32_t flags)
{
	*bell = vb_fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	return *bell < 0 ? -errno : listen_to(reactor.epoll, *bell, flags);
}

int reactor_open(void)
{
	reactor.epoll = vb_fd_keep(epoll_create1(EPOLL_CLOEXEC));
	if (reactor.epoll < 0)
		return -errno;
	return open_bell(&reactor.doorbell, EPOLLEXCLUSIVE) ?: open_bell(&reactor.alarm, 0);
}

void reactor_close(void)
{
	vb_fd_close(&reactor.doorbell);
	vb_fd_close(&reactor.alarm);
	vb_fd_close(&reactor.epoll);
}

/*
 * Linux offers an event to exclusive sets in the order in which they came, until one has a thread
 * that waits. So ours goes behind the new one, under a second number lest it be deaf for a moment.
 */
int reactor_open_rival(void)
{
	int rival = vb_fd_keep(epoll_create1(EPOLL_CLOEXEC));
	int second = vb_fd_keep(fcntl(reactor.doorbell, F_DUPFD_CLOEXEC, 0));

	if (listen_to(rival, reactor.doorbell, EPOLLEXCLUSIVE) ||
	    listen_to(reactor.epoll, second, EPOLLEXCLUSIVE))
		vb_fd_close(&rival);
	else
		epoll_ctl(reactor.epoll, EPOLL_CTL_DEL, reactor.doorbell, NULL);
	/* The set keeps it for as long as the file is open. */
	vb_fd_close(&second);
	return rival;
}

int reactor_add(struct reactor_watch *watch)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	return epoll_ctl(reactor.epoll, EPOLL_CTL_ADD, watch->fd, &event) ? -errno : 0;
}

void reactor_remove(struct reactor_watch *watch)
{
	epoll_ctl(reactor.epoll, EPOLL_CTL_DEL, watch->fd, NULL);
}

int reactor_doorbell(void)
{
	return reactor.doorbell;
}

void reactor_wake(void)
{
	vb_fd_signal(reactor.alarm);
}

/* One at a time, so that no event is in hand for a watch that a callback has freed. */
static int next_event(struct epoll_event *event, uint64_t timeout)
{
	struct pollfd any = { .fd = reactor.epoll, .events = POLLIN };
	const struct timespec fine = vb_timespec(timeout);

	if (timeout == VB_NEVER)
		return epoll_wait(reactor.epoll, event, 1, -1);
	if (timeout && ppoll(&any, 1, &fine, NULL) <= 0)
		return 0;
	return epoll_wait(reactor.epoll, event, 1, 0);
}

/* With the doorbell closed, cancelling the thread is the only way to end this. */
static int await_event(struct epoll_event *event, uint64_t timeout)
{
	int found = -1;

	if (vb_fds_intact()) {
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
		found = next_event(event, timeout);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		if (found >= 0 || errno == EINTR)
			return found;
	}
	nanosleep((struct timespec[]){ vb_timespec(vb_min(timeout, 10 * VB_MSEC)) }, NULL);
	return found;
}

bool reactor_wait(uint64_t timeout)
{
	struct epoll_event event;
	int found, handled = 0;

	vb_thread_rest();
	found = await_event(&event, timeout);
	vb_thread_resume();
	for (; found > 0; found = next_event(&event, 0)) {
		struct reactor_watch *watch = event.data.ptr;

		if (!watch || !watch->ready)
			return true; /* packets are waiting */
		watch->ready(watch);
		if (++handled == EVENTS_PER_WAIT)
			break;
	}
	return handled;
}
