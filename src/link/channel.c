// SPDX-License-Identifier: BSD-2-Clause
/* The list of all channels, of whichever link. */
#include "link/channel.h"

#include <string.h>

#include "fabric/counters.h"

const struct vb_link_client *link_client;
_Atomic bool channels_tapped;

enum {
	TRAFFIC_COUNTERS = VB_COUNT_DIRECT_RX_BYTES + 1
};

static struct {
	struct vb_lock lock; /* for adding and for counting */
	_Atomic unsigned int count;
	struct vb_channel *all[VB_MAX_CHANNELS];
	_Atomic uint64_t ports_used; /* a mask, by vb_port_index() */
	uint64_t counted[VB_FABRIC_PORTS][TRAFFIC_COUNTERS];
} channels;

bool channel_register(struct vb_channel *channel)
{
	unsigned int count;

	vb_lock(&channels.lock);
	count = vb_load(&channels.count);
	if (count < VB_MAX_CHANNELS) {
		channels.all[count] = channel;
		/* The entry, before the count that shows it. */
		vb_store_release(&channels.count, count + 1);
	}
	vb_unlock(&channels.lock);
	return count < VB_MAX_CHANNELS;
}

void channels_reset(void)
{
	channels.lock = (struct vb_lock){ 0 };
	vb_store(&channels.count, 0);
	vb_store(&channels_tapped, false);
	vb_store(&channels.ports_used, 0);
	memset(channels.counted, 0, sizeof(channels.counted));
}

void channel_deliver(struct vb_channel *channel, const struct vb_packet *packets,
		     unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		vb_traffic_add(&channel->received[vb_port_index(packets[i].header.dest_port)], 1,
			       packets[i].header.length);
	if (likely(!vb_load(&channels_tapped))) {
		link_client->deliver(channel, packets, count);
		return;
	}
	for (unsigned int i = 0; i < count; i++)
		link_client->tap_receive(channel, &packets[i]);
}

void vb_channels_quiesce(void)
{
	/* The caller's unlisting, before the count: a later channel cannot find the object. */
	vb_full_fence();
	for (unsigned int i = vb_load_acquire(&channels.count); i--;) {
		vb_lock_synchronize(&channels.all[i]->rx_lock);
		vb_lock_synchronize(&channels.all[i]->tx_lock);
	}
}

bool vb_channels_busy(void)
{
	for (unsigned int i = vb_load_acquire(&channels.count); i--;)
		if (vb_is_locked(&channels.all[i]->tx_lock) ||
		    vb_is_locked(&channels.all[i]->rx_lock))
			return true;
	return false;
}

void vb_channels_use_port(vb_port_t port)
{
	const uint64_t bit = UINT64_C(1) << port % VB_FABRIC_PORTS;

	if (unlikely(!(vb_load(&channels.ports_used) & bit)))
		atomic_fetch_or(&channels.ports_used, bit);
}

/* Each count of packets is followed by that of their bytes. */
static void add(uint64_t *totals, enum vb_counter packets, struct vb_traffic *traffic)
{
	totals[packets] += vb_load(&traffic->packets);
	totals[packets + 1] += vb_load(&traffic->bytes);
}

static void count_port(unsigned int index)
{
	uint64_t totals[TRAFFIC_COUNTERS] = { 0 };

	for (unsigned int i = vb_load(&channels.count); i--;) {
		struct vb_channel *channel = channels.all[i];

		add(totals, VB_COUNT_TX_PACKETS, &channel->outbound[index].sent);
		add(totals, VB_COUNT_RX_PACKETS, &channel->received[index]);
		add(totals, VB_COUNT_DIRECT, &channel->outbound[index].cma_sent);
		add(totals, VB_COUNT_DIRECT_RX, &channel->outbound[index].cma_received);
	}
	for (int i = 0; i < TRAFFIC_COUNTERS; i++) {
		vb_count(index, i, totals[i] - channels.counted[index][i]);
		channels.counted[index][i] = totals[i];
	}
}

void vb_channels_count(void)
{
	vb_lock(&channels.lock);
	for (uint64_t ports = vb_load(&channels.ports_used); ports; ports &= ports - 1)
		count_port(__builtin_ctzll(ports));
	vb_unlock(&channels.lock);
}
