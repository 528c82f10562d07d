// SPDX-License-Identifier: BSD-2-Clause
/*
 * Packets in transit wait at their receiver. So they outlive a sender that stops, and the time
 * that it takes to wake the receiver is a part of their delay, and is not added to it. They leave
 * the ring at once, or a slow cable would hold up all others to the same process.
 */
#include "device/transport/transit.h"

#include <stdlib.h>
#include <string.h>

#include "device/sched/task.h"
#include "util/fork.h"

#define RETRY_PAUSE (10 * VB_USEC)

struct traveller {
	struct vb_list link;
	struct vb_packet packet;
	_Alignas(16) uint8_t payload[];
};

/* Those between one pair of ports, which stay in order. */
struct convoy {
	uint64_t ports;
	struct vb_list travellers;
	struct convoy *older;
};

/* Under the channel's rx_lock. */
struct transit {
	struct vb_channel *channel;
	struct convoy *convoys;
	/* A program that has just stopped polling leaves the first timer to nobody for a tick. */
	struct vb_task timer, one_sided_timer;
	uint64_t due, one_sided_due;
	struct transit *older;
};

/* They last as long as the channels do. */
static _Atomic(struct transit *) newest;

static struct traveller *first_of(struct convoy *convoy)
{
	return vb_list_empty(&convoy->travellers)
		       ? NULL
		       : vb_list_first(&convoy->travellers, struct traveller, link);
}

/* Returns whether more may be due. */
static bool deliver_batch(struct vb_channel *channel, struct convoy *convoy, uint64_t now)
{
	struct traveller *travellers[VB_MAX_BATCH], *next;
	struct vb_packet packets[VB_MAX_BATCH];
	unsigned int count = 0;

	while (count < VB_MAX_BATCH && (next = first_of(convoy)) && next->packet.arrives <= now) {
		vb_list_remove(&next->link);
		travellers[count] = next;
		packets[count++] = next->packet;
	}
	if (count)
		channel_deliver(channel, packets, count);
	channel->in_transit -= count;
	for (unsigned int i = 0; i < count; i++)
		free(travellers[i]);
	return count == VB_MAX_BATCH;
}

static void set_timer(struct vb_task *timer, uint64_t *set, uint64_t due)
{
	if (due != *set)
		vb_task_schedule_at(timer, *set = due);
}

static void deliver_due(struct transit *transit, uint64_t now)
{
	uint64_t due = VB_NEVER, one_sided_due = VB_NEVER;

	for (struct convoy *convoy = transit->convoys; convoy; convoy = convoy->older) {
		const struct traveller *next;

		while (deliver_batch(transit->channel, convoy, now))
			;
		next = first_of(convoy);
		if (next)
			due = vb_min(due, next->packet.arrives);
		if (next && vb_is_one_sided(&next->packet.header))
			one_sided_due = vb_min(one_sided_due, next->packet.arrives);
	}
	set_timer(&transit->timer, &transit->due, due);
	set_timer(&transit->one_sided_timer, &transit->one_sided_due, one_sided_due);
}

static void on_timer(struct vb_task *task)
{
	struct transit *transit = task->queue == VB_DATA_TASKS
					  ? container_of(task, struct transit, timer)
					  : container_of(task, struct transit, one_sided_timer);

	/* Whoever delivers may be waiting for the tasks' runner, which we hold, or for our core. */
	if (!vb_trylock(&transit->channel->rx_lock)) {
		vb_task_schedule_at(&transit->timer, vb_now() + RETRY_PAUSE);
		return;
	}
	transit->due = 0; /* that may have replaced it */
	deliver_due(transit, vb_now());
	vb_unlock(&transit->channel->rx_lock);
}

static struct transit *transit_of(struct vb_channel *channel)
{
	struct transit *transit = channel->transit;

	if (transit || !(transit = malloc(sizeof(*transit))))
		return transit;
	*transit = (struct transit){ channel, .due = VB_NEVER, .one_sided_due = VB_NEVER,
				     .older = vb_load(&newest) };
	vb_task_init(&transit->timer, VB_DATA_TASKS, on_timer);
	vb_task_init(&transit->one_sided_timer, VB_SERVICE_TASKS, on_timer);
	while (!atomic_compare_exchange_weak(&newest, &transit->older, transit))
		;
	return channel->transit = transit;
}

static struct convoy *convoy_of(struct transit *transit, uint64_t ports)
{
	struct convoy *convoy = transit->convoys;

	while (convoy && convoy->ports != ports)
		convoy = convoy->older;
	if (convoy || !(convoy = malloc(sizeof(*convoy))))
		return convoy;
	*convoy = (struct convoy){ ports, .older = transit->convoys };
	vb_list_init(&convoy->travellers);
	return transit->convoys = convoy;
}

/* Without memory to wait in, it comes early, and so do those before it. */
static void take(struct vb_channel *channel, struct vb_packet packet, uint64_t now)
{
	struct transit *transit = transit_of(channel);
	struct convoy *convoy =
		transit ? convoy_of(transit, vb_ends_ports(packet.header.ends)) : NULL;
	struct traveller *traveller = NULL;

	if (!(packet.header.service & VB_SERVICE_TIMED))
		packet.arrives = 0;
	packet.header.service &= ~VB_SERVICE_TIMED;
	if (convoy && (packet.arrives > now || first_of(convoy)))
		traveller = malloc(sizeof(*traveller) + packet.header.length);
	if (!traveller) {
		while (convoy && deliver_batch(channel, convoy, VB_NEVER))
			;
		channel_deliver(channel, &packet, 1);
		return;
	}
	if (packet.header.length)
		memcpy(traveller->payload, packet.payload, packet.header.length);
	traveller->packet = packet;
	traveller->packet.payload = traveller->payload;
	vb_list_append(&convoy->travellers, &traveller->link);
	channel->in_transit++;
}

void transit_take(struct vb_channel *channel, const struct vb_packet *packets, unsigned int count)
{
	const uint64_t now = vb_now();

	for (unsigned int i = 0; i < count; i++)
		take(channel, packets[i], now);
	if (channel->transit)
		deliver_due(channel->transit, packets ? now : VB_NEVER);
}

static void free_convoys(struct convoy *convoy)
{
	for (struct convoy *older; convoy; convoy = older) {
		struct traveller *traveller;

		older = convoy->older;
		vb_list_for_each_safe(traveller, &convoy->travellers, link)
			free(traveller);
		free(convoy);
	}
}

void transit_reset(bool forked)
{
	if (forked)
		vb_fork_disown((void *)&newest, sizeof(newest));
	for (struct transit *transit = atomic_exchange(&newest, NULL), *older; transit;
	     transit = older) {
		older = transit->older;
		vb_task_withdraw(&transit->timer);
		vb_task_withdraw(&transit->one_sided_timer);
		free_convoys(transit->convoys);
		free(transit);
	}
}
