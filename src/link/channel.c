// SPDX-License-Identifier: BSD-2-Clause
/* The list of all channels, of whichever link. */
#include "link/channel.h"

#include <stdlib.h>
#include <string.h>

#include "fabric/counters.h"
#include "fabric/fabric.h"

const struct vb_link_client *link_client;
_Atomic bool channels_tapped, channels_await_message;

static struct {
	struct vb_lock lock; /* for adding and for counting */
	_Atomic unsigned int count;
	struct vb_channel *all[VB_MAX_CHANNELS];
	_Atomic uint64_t ports_used; /* a mask, by vb_port_index() */
	uint64_t counted[VB_HOST_PORTS][2];
} channels;

/* No packet has these ports. It takes the traffic that there is no memory to count. */
static struct vb_port_pair no_pair = { .ports = UINT64_MAX };

bool channel_register(struct vb_channel *channel)
{
	unsigned int count;

	channel->pair = &no_pair;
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

void channel_set_member(struct vb_channel *channel, uint32_t member)
{
	channel->member = member;
	vb_store(&channel->host, vb_member_host(member));
	channel->pair = &no_pair;
}

VB_NOINLINE struct vb_port_pair *channel_find_pair(struct vb_channel *channel, uint64_t ports)
{
	struct vb_port_pair *newest = vb_load(&channel->pairs), *pair;
	const uint32_t host = vb_load(&channel->host);

	for (pair = newest; pair; pair = pair->older)
		if (pair->ports == ports && pair->host == host)
			return channel->pair = pair;
	/* Lines of its own, since another thread may be sending on the next channel. */
	pair = aligned_alloc(VB_CACHE_LINE, vb_align(sizeof(*pair), VB_CACHE_LINE));
	if (!pair)
		return &no_pair;
	*pair = (struct vb_port_pair){ .ports = ports, .host = host, .older = newest };
	/* The pair, before the list that shows it. */
	vb_store_release(&channel->pairs, pair);
	return channel->pair = pair;
}

static void free_pairs(struct vb_channel *channel)
{
	for (struct vb_port_pair *pair = atomic_exchange(&channel->pairs, NULL), *older; pair;
	     pair = older) {
		older = pair->older;
		free(pair);
	}
}

void channels_reset(void)
{
	for (unsigned int i = vb_load(&channels.count); i--;)
		free_pairs(channels.all[i]);
	channels.lock = (struct vb_lock){ 0 };
	vb_store(&channels.count, 0);
	vb_store(&channels_tapped, false);
	vb_store(&channels.ports_used, 0);
	memset(channels.counted, 0, sizeof(channels.counted));
}

static VB_NOINLINE void look_for_message(const struct vb_packet *packets, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if (packets[i].header.op < VB_OP_ACK && (packets[i].header.flags & VB_LAST))
			vb_store(&channels_await_message, false);
}

void channel_deliver(struct vb_channel *channel, const struct vb_packet *packets,
		     unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		vb_traffic_add(&channel->received[vb_port_index(packets[i].header.dest_port)], 1,
			       packets[i].header.length);
	if (likely(!vb_load(&channels_tapped)))
		link_client->deliver(channel, packets, count);
	else
		for (unsigned int i = 0; i < count; i++)
			link_client->tap_receive(channel, &packets[i]);
	if (unlikely(vb_load(&channels_await_message)))
		look_for_message(packets, count);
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
	const uint64_t bit = UINT64_C(1) << port % VB_HOST_PORTS;

	if (unlikely(!(vb_load(&channels.ports_used) & bit)))
		atomic_fetch_or(&channels.ports_used, bit);
}

/* Each count of packets is followed by that of their bytes. */
static void count(vb_port_t port, enum vb_counter packets, const uint64_t more[2])
{
	vb_count(port, packets, more[0]);
	vb_count(port, packets + 1, more[1]);
}

/* Turns the totals in @more into what has not been @counted. Returns whether there is any. */
static bool take_news(uint64_t more[2], uint64_t counted[2])
{
	for (int i = 0; i < 2; i++) {
		more[i] -= counted[i];
		counted[i] += more[i];
	}
	return more[0] || more[1];
}

static void count_received(unsigned int index)
{
	uint64_t more[2] = { 0 };

	for (unsigned int i = vb_load(&channels.count); i--;) {
		more[0] += vb_load(&channels.all[i]->received[index].packets);
		more[1] += vb_load(&channels.all[i]->received[index].bytes);
	}
	if (take_news(more, channels.counted[index]))
		count(vb_port_here(index), VB_COUNT_RX_PACKETS, more);
}

/* A WRITE by CMA is counted at both of its ports. */
static void count_pair(struct vb_port_pair *pair)
{
	uint64_t sent[2] = { vb_load(&pair->sent.packets), vb_load(&pair->sent.bytes) };
	uint64_t cma[2] = { vb_load(&pair->cma.packets), vb_load(&pair->cma.bytes) };
	uint64_t lost[2] = { vb_load(&pair->lost.packets), vb_load(&pair->lost.bytes) };
	const bool has_sent = take_news(sent, pair->counted);
	const struct vb_header header = { .ends = pair->ports };
	vb_port_t from, to;

	if (!take_news(cma, pair->counted + 2) && !has_sent)
		return;
	from = vb_port_here(header.src_port);
	to = vb_port_towards(from, pair->host, header.dest_port);
	count(from, VB_COUNT_TX_PACKETS, sent);
	count(from, VB_COUNT_DIRECT, cma);
	count(to, VB_COUNT_DIRECT_RX, cma);
	take_news(lost, pair->counted + 4);
	vb_path_count(from, to, sent[0] + cma[0] - lost[0], sent[1] + cma[1] - lost[1]);
}

void vb_channels_count(void)
{
	vb_lock(&channels.lock);
	for (uint64_t ports = vb_load(&channels.ports_used); ports; ports &= ports - 1)
		count_received(__builtin_ctzll(ports));
	for (unsigned int i = vb_load(&channels.count); i--;)
		for (struct vb_port_pair *pair = vb_load_acquire(&channels.all[i]->pairs); pair;
		     pair = pair->older)
			count_pair(pair);
	vb_unlock(&channels.lock);
}
