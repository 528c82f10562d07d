// SPDX-License-Identifier: BSD-2-Clause
/* The links together. */
#include "link/link.h"

#include <string.h>

#include "link/fabric.h"
#include "link/reactor.h"
#include "link/shm/shm.h"
#include "util/descriptor.h"

int vb_link_start(const struct vb_link_client *client, size_t published_bytes)
{
	int err = vb_fabric_join();

	if (err)
		return err;
	link_client = client;
	err = reactor_open() ?: shm_start(published_bytes);
	if (err) {
		vb_link_stop();
		return vb_refuse(-err, "cannot join the fabric: %s", strerror(-err));
	}
	return 0;
}

void vb_link_stop(void)
{
	vb_channels_count();
	channels_reset();
	shm_stop(false);
	reactor_close();
	vb_fabric_leave();
}

void vb_link_before_fork(void)
{
	shm_lock_peers();
}

void vb_link_after_fork(bool in_child)
{
	shm_unlock_peers();
	if (!in_child)
		return;
	channels_reset();
	shm_stop(true);
	reactor_close();
	vb_fabric_forget();
}

int vb_link_route(uint32_t number, struct vb_route *route)
{
	return shm_route(number >> VB_BLOCK_BITS, route);
}

bool vb_link_poll(void)
{
	return shm_poll();
}

bool vb_link_pending(void)
{
	return shm_pending();
}

void vb_link_drain(void)
{
	shm_drain();
}

void vb_link_nudge(uint64_t now)
{
	shm_nudge(now);
}

void vb_link_want_wakeups(bool wanted)
{
	shm_want_wakeups(wanted);
}

void vb_link_set_spinning(bool spinning)
{
	shm_set_spinning(spinning);
}

bool vb_link_sleep(uint64_t timeout)
{
	return reactor_wait(timeout);
}

void vb_link_wake(void)
{
	vb_fd_signal(reactor_bell());
}

void vb_link_wake_if_wanted(void)
{
	shm_wake_self();
}
