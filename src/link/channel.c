// SPDX-License-Identifier: BSD-2-Clause
/* The list of all channels, of whichever link. */
#include "link/channel.h"

#include "fabric/counters.h"

const struct vb_link_client *link_client;
_Atomic bool channels_tapped;

static struct {
	struct vb_lock lock; /* for adding and for counting */
	_Atomic unsigned int count;
	struct vb_channel *all[VB_MAX_CHANNELS];
	uint64_t counted[VB_COUNT_DIRECT_BYTES + 1];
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
	for (size_t i = 0; i < ARRAY_SIZE(channels.counted); i++)
		channels.counted[i] = 0;
}

void channel_deliver(struct vb_channel *channel, const struct vb_packet *packets,
		     unsigned int count)
{
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < count; i++)
		bytes += packets[i].header.length;
	vb_bump(&channel->received.packets, count);
	vb_bump(&channel->received.bytes, bytes);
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

void vb_channels_count(void)
{
	uint64_t totals[ARRAY_SIZE(channels.counted)] = { 0 };

	vb_lock(&channels.lock);
	for (unsigned int i = vb_load(&channels.count); i--;) {
		struct vb_channel *channel = channels.all[i];

		totals[VB_COUNT_TX_PACKETS] += vb_load(&channel->sent.packets);
		totals[VB_COUNT_TX_BYTES] += vb_load(&channel->sent.bytes);
		totals[VB_COUNT_RX_PACKETS] += vb_load(&channel->received.packets);
		totals[VB_COUNT_RX_BYTES] += vb_load(&channel->received.bytes);
		totals[VB_COUNT_DIRECT] += vb_load(&channel->direct);
		totals[VB_COUNT_DIRECT_BYTES] += vb_load(&channel->direct_bytes);
	}
	for (size_t i = 0; i < ARRAY_SIZE(totals); i++) {
		vb_count(i, totals[i] - channels.counted[i]);
		channels.counted[i] = totals[i];
	}
	vb_unlock(&channels.lock);
}
