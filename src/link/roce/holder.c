// SPDX-License-Identifier: BSD-2-Clause
/*
 * Who holds the port. Every packet for an address comes to one socket, so one member has it,
 * by a claim. The others keep a channel to that member, which tells them when it has gone; then
 * one of them takes over. What is lost meanwhile is sent again, as after any loss.
 */
#include <errno.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "link/reactor.h"
#include "link/roce/host.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"
#include "util/clock.h"
#include "util/descriptor.h"

enum {
	/* A process that dies lets go of its claim, its socket and its peers in any order. */
	QUICK_TRIES = 100
};

#define QUICK_PAUSE (2 * VB_MSEC)
#define SLOW_PAUSE (250 * VB_MSEC)

static void on_timer(struct reactor_watch *watch);

static struct {
	struct reactor_watch timer;
	unsigned int tries; /* the service thread's own */
} holder = { .timer = { -1, on_timer } };

static int take_port(struct vb_reason *why)
{
	const int fd = socket_open(ROCE_PORT, why);

	if (fd < 0) {
		vb_release(VB_CLAIM_ADDRESS, port_claim_key());
		return fd;
	}
	vb_store_release(&roce.port, fd);
	return 0;
}

/* Returns 0 if we now hold the port, or watch the member that does. */
static int settle(struct vb_reason *why)
{
	int err = vb_claim(VB_CLAIM_ADDRESS, port_claim_key());
	struct vb_route route;

	if (!err)
		return take_port(why);
	if (err == -EADDRINUSE)
		err = shm_route(vb_claim_owner(VB_CLAIM_ADDRESS, port_claim_key()), &route);
	if (err)
		vb_reason_set(why, "cannot reach the process that has UDP port %d of %s: %s",
			      ROCE_PORT, vb_address_text(vb_address()).text, strerror(-err));
	return err;
}

static void try_in(uint64_t pause)
{
	const struct itimerspec when = { .it_value.tv_nsec = (long)pause };

	timerfd_settime(holder.timer.fd, 0, &when, NULL);
}

static void on_timer(struct reactor_watch *watch)
{
	struct vb_reason why;
	uint64_t expirations;

	if (read(watch->fd, &expirations, sizeof(expirations)) < 0)
		return;
	if (vb_load(&roce.port) >= 0 || !settle(&why)) {
		holder.tries = 0;
		return;
	}
	if (++holder.tries == QUICK_TRIES)
		vb_say("other hosts cannot reach this one for now: %s", why.text);
	try_in(holder.tries < QUICK_TRIES ? QUICK_PAUSE : SLOW_PAUSE);
}

void roce_member_gone(void)
{
	if (vb_load(&roce.port) < 0)
		try_in(1);
}

int holder_start(void)
{
	struct vb_reason why;
	int err;

	holder.timer.fd = vb_fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	err = holder.timer.fd < 0 ? -errno : reactor_add(&holder.timer);
	if (err) {
		vb_say("cannot make a timer: %s", strerror(-err));
		return err;
	}
	for (int tries = 0; (err = settle(&why)) && tries < QUICK_TRIES; tries++)
		usleep(QUICK_PAUSE / VB_USEC);
	if (err)
		vb_say("%s", why.text);
	return err;
}

int vb_address_check(struct vb_reason *why)
{
	int fd = socket_open(ROCE_PORT, why), room;

	if (fd == -EADDRINUSE && !vb_fabric_join()) {
		if (vb_claim_owner(VB_CLAIM_ADDRESS, port_claim_key()))
			fd = socket_open(0, why);
		vb_fabric_leave();
	}
	if (fd < 0)
		return fd;
	room = (int)socket_receive_room(fd);
	vb_fd_close(&fd);
	return room;
}

void holder_stop(bool forked)
{
	int port = atomic_exchange(&roce.port, -1);
	const bool held = port >= 0;

	vb_fd_close(&port);
	/* Before our peers hear that we have gone, so that their first try succeeds. */
	if (held && !forked)
		vb_release(VB_CLAIM_ADDRESS, port_claim_key());
	vb_fd_close(&holder.timer.fd);
	holder.tries = 0;
}
