// SPDX-License-Identifier: BSD-2-Clause
/* The links together. */
#include "link/link.h"

#include <string.h>

#include "fabric/fabric.h"
#include "link/reactor.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"

static bool networked; /* the RoCE link runs */

/* With it, we stand between the links and the device. */
static const struct vb_link_client *device;
static struct vb_link_client go_between;

static unsigned int run_length(const struct vb_packet *packets, unsigned int count, bool relayed)
{
	unsigned int length = 0;

	while (length < count && (packets[length].header.service == VB_SERVICE_RELAY) == relayed)
		length++;
	return length;
}

static void sort_out(struct vb_channel *channel, const struct vb_packet *packets,
		     unsigned int count)
{
	for (unsigned int length; count; packets += length, count -= length) {
		const bool relayed = packets->header.service == VB_SERVICE_RELAY;

		length = run_length(packets, count, relayed);
		if (relayed)
			roce_take_relayed(channel, packets, length);
		else
			device->deliver(channel, packets, length);
	}
}

static int start_network(void)
{
	device = link_client;
	go_between = *device;
	go_between.deliver = sort_out;
	link_client = &go_between;
	networked = true;
	vb_channels_use_port(VB_NETWORK_PORT);
	return roce_start();
}

static void stop_network(bool forked)
{
	if (networked)
		roce_stop(forked);
	networked = false;
}

int vb_link_start(const struct vb_link_client *client, size_t published_bytes)
{
	int err = vb_fabric_join();

	if (err)
		return err;
	link_client = client;
	err = reactor_open() ?: shm_start(published_bytes);
	if (err)
		err = vb_refuse(-err, "cannot join the fabric: %s", strerror(-err));
	else if (vb_address())
		err = start_network();
	if (err)
		vb_link_stop();
	return err;
}

void vb_link_stop(void)
{
	vb_channels_count();
	channels_reset();
	stop_network(false);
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
	stop_network(true);
	shm_stop(true);
	reactor_close();
	vb_fabric_forget();
}

void vb_link_tap(void)
{
	shm_show_tapped();
	vb_store(&channels_tapped, true);
}

int vb_link_claim_block(void)
{
	const int block = vb_fabric_claim_block();

	if (block >= 0 && networked)
		roce_add_block(block);
	return block;
}

int vb_link_route(uint32_t number, struct vb_route *route)
{
	return shm_route(number >> VB_BLOCK_BITS, route);
}

VB_INLINE bool vb_link_poll(void)
{
	const bool worked = shm_poll();

	return (unlikely(networked) && roce_poll()) || worked;
}

/* The port needs no look: once armed, it wakes the thread for as long as it has packets. */
bool vb_link_pending(void)
{
	return shm_pending();
}

void vb_link_drain(void)
{
	if (networked)
		roce_drain();
	shm_drain();
}

void vb_link_nudge(uint64_t now)
{
	shm_nudge(now);
}

bool vb_link_want_wakeups(bool wanted)
{
	if (networked)
		roce_want_wakeups(wanted);
	return shm_want_wakeups(wanted);
}

void vb_link_set_spinning(bool spinning)
{
	shm_set_spinning(spinning);
}

bool vb_link_sleep(uint64_t timeout)
{
	if (networked)
		roce_before_sleep();
	return reactor_wait(timeout);
}

void vb_link_wake(void)
{
	reactor_wake();
}

void vb_link_wake_if_wanted(void)
{
	shm_wake_self();
}
