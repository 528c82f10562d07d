// SPDX-License-Identifier: BSD-2-Clause
/* What the service thread sleeps on. */
#include "link/reactor.h"

#include <errno.h>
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
	int epoll, doorbell;
} reactor = { -1, -1 };

int reactor_open(void)
{
	/* Edge-triggered, so that the doorbell never needs reading. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	reactor.epoll = vb_fd_keep(epoll_create1(EPOLL_CLOEXEC));
	if (reactor.epoll < 0)
		return -errno;
	reactor.doorbell = vb_fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (reactor.doorbell < 0 ||
	    epoll_ctl(reactor.epoll, EPOLL_CTL_ADD, reactor.doorbell, &event))
		return -errno;
	return 0;
}

void reactor_close(void)
{
	vb_fd_close(&reactor.doorbell);
	vb_fd_close(&reactor.epoll);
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

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / VB_SEC), .tv_nsec = (long)(ns % VB_SEC) };
}

/* One at a time, so that no event is in hand for a watch that a callback has freed. */
static int next_event(struct epoll_event *event, uint64_t timeout)
{
	struct pollfd any = { .fd = reactor.epoll, .events = POLLIN };
	const struct timespec fine = to_timespec(timeout);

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
	nanosleep((struct timespec[]){ to_timespec(vb_min(timeout, 10 * VB_MSEC)) }, NULL);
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
