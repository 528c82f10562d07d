// SPDX-License-Identifier: BSD-2-Clause
/* Where flow tables, faults and captures get hold of packets. */
#include "device/debug/tap.h"

#include "device/debug/capture/capture.h"
#include "device/debug/fault/set.h"
#include "device/transport/transport.h"
#include "link/link.h"
#include "util/clock.h"

void tap_open(void)
{
	if (vb_load(&channels_tapped))
		return;
	vb_link_tap();
	slow_review_all();
}

/* What another member passes on from the network comes by again, and a MAD has arrived. */
static bool is_relayed(const struct vb_header *header)
{
	return header->service > VB_SERVICE_RAW;
}

void tap_send(struct vb_channel *channel, const struct vb_header *header, const void *payload)
{
	if (is_relayed(header))
		channel->ops->commit(channel, header);
	else if (steering_passes_rdma(channel, header, true))
		faults_send(channel, header, payload);
	else if (channel->lossless)
		fault_make_lossy(channel);
}

void tap_receive(struct vb_channel *channel, const struct vb_packet *packet)
{
	const struct vb_route route = vb_route_of(channel);

	if (is_relayed(&packet->header)) {
		link_client->deliver(channel, packet, 1);
	} else if (steering_passes_rdma(channel, &packet->header, false)) {
		faults_receive(channel, packet);
	} else if (channel->lossless && vb_route_open(&route)) {
		fault_make_lossy(channel);
		vb_route_close(&route);
	}
}

void tap_deliver(struct vb_channel *channel, const struct vb_packet *packet)
{
	capture_packet(channel, packet, false, NULL);
	link_client->deliver(channel, packet, 1);
}

bool tap_lock_on_the_way_out(struct vb_lock *lock)
{
	const uint64_t deadline = vb_now() + 100 * VB_MSEC;
	unsigned int steps = 0;

	while (!vb_trylock(lock)) {
		if (vb_now() > deadline)
			return false;
		vb_back_off(&steps);
	}
	return true;
}
