// SPDX-License-Identifier: BSD-2-Clause
/* Packets that are late: copied, queued in order, and passed on by a task when they are due. */
#include "device/debug/fault/delay_queue.h"

#include <stdlib.h>
#include <string.h>

#include "device/debug/tap.h"
#include "device/sched/task.h"
#include "util/clock.h"

/* Beyond this, the oldest packets go on early. */
enum {
	MAX_HELD_BYTES = 32 << 20
};

struct held {
	struct vb_list link;
	uint64_t due;
	uint32_t generation; /* of the channel */
	struct vb_header header;
	_Alignas(16) uint8_t payload[];
};

struct delay_queue {
	struct vb_channel *channel;
	bool outbound, unflushed;
	struct vb_list packets;
	struct held *overtaken; /* joins the queue behind the next packet */
	size_t bytes;
	struct vb_task timer;
	struct delay_queue *next;
};

/* They last as long as the channels do. */
static _Atomic(struct delay_queue *) queues;

static struct held *hold(struct delay_queue *queue, const struct vb_packet *packet, uint64_t due)
{
	const size_t length = packet->header.length;
	struct held *held = malloc(sizeof(*held) + length);

	/* Then the packet is lost, which the transport can mend. */
	if (!held)
		return NULL;
	*held = (struct held){ .due = due,
			       .generation = vb_load(&queue->channel->generation),
			       .header = packet->header };
	if (length)
		memcpy(held->payload, packet->payload, length);
	queue->bytes += sizeof(*held) + length;
	return held;
}

static void enqueue(struct delay_queue *queue, struct held *held)
{
	if (held)
		vb_list_append(&queue->packets, &held->link);
}

static void stop_waiting_to_be_overtaken(struct delay_queue *queue)
{
	if (queue->overtaken)
		queue->overtaken->due = 0;
	enqueue(queue, queue->overtaken);
	queue->overtaken = NULL;
}

/* Returns false if the channel has no room. What came from a peer outlives it. */
static bool pass_on(struct delay_queue *queue, const struct held *held)
{
	struct vb_channel *channel = queue->channel;
	void *room;

	if (!queue->outbound) {
		tap_deliver(channel, &(struct vb_packet){ held->header, held->payload });
		return true;
	}
	if (held->generation != vb_load(&channel->generation))
		return true;
	room = vb_channel_reserve(channel, held->header.length, held->header.op >= VB_OP_ACK);
	if (!room)
		return false;
	memcpy(room, held->payload, held->header.length);
	channel->ops->commit(channel, &held->header);
	queue->unflushed = true;
	return true;
}

static void release(struct delay_queue *queue, uint64_t now)
{
	uint64_t next;
	struct held *held;

	if (queue->overtaken && queue->overtaken->due <= now)
		stop_waiting_to_be_overtaken(queue);
	next = queue->overtaken ? queue->overtaken->due : VB_NEVER;
	vb_list_for_each_safe(held, &queue->packets, link) {
		if (held->due > now && queue->bytes <= MAX_HELD_BYTES) {
			next = vb_min(next, held->due);
			break;
		}
		if (!pass_on(queue, held)) {
			vb_task_park(&queue->timer);
			break;
		}
		queue->bytes -= sizeof(*held) + held->header.length;
		vb_list_remove(&held->link);
		free(held);
	}
	if (next != VB_NEVER)
		vb_task_schedule_at(&queue->timer, next);
}

/* Needs the tx_lock. A channel whose peer has gone must not be flushed. */
static void release_and_flush(struct delay_queue *queue, uint64_t now)
{
	queue->unflushed = false;
	release(queue, now);
	if (queue->unflushed)
		queue->channel->ops->flush(queue->channel, false);
}

static void on_timer(struct vb_task *task)
{
	struct delay_queue *queue = container_of(task, struct delay_queue, timer);
	struct vb_channel *channel = queue->channel;

	if (queue->outbound) {
		vb_lock(&channel->tx_lock);
		release_and_flush(queue, vb_now());
		vb_unlock(&channel->tx_lock);
	} else if (vb_trylock(&channel->rx_lock)) {
		release(queue, vb_now());
		vb_unlock(&channel->rx_lock);
	} else {
		/* Whoever delivers may be waiting for the tasks' runner, which we hold. */
		vb_task_schedule(task);
	}
}

static struct delay_queue *delay_queue_create(struct vb_channel *channel, bool outbound)
{
	struct delay_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return NULL;
	queue->channel = channel;
	queue->outbound = outbound;
	vb_list_init(&queue->packets);
	vb_task_init(&queue->timer, VB_DATA_TASKS, on_timer);
	queue->next = vb_load(&queues);
	while (!atomic_compare_exchange_weak(&queues, &queue->next, queue))
		;
	return queue;
}

static void pass_at_once(struct vb_channel *channel, bool outbound, const struct vb_packet *packet)
{
	if (outbound)
		channel->ops->commit(channel, &packet->header);
	else
		tap_deliver(channel, packet);
}

void delay_queue_pass(struct vb_channel *channel, enum vb_fault_direction direction,
		      const struct vb_packet *packet, const struct fate *fate)
{
	const bool outbound = direction == VB_OUTBOUND;
	const bool struck = fate->duplicated || fate->overtaken || fate->delay;
	void **slot = outbound ? &channel->tx_tap : &channel->rx_tap;
	struct delay_queue *queue = *slot;
	struct held *copy = NULL;
	uint64_t now;

	if (!queue && struck)
		*slot = queue = delay_queue_create(channel, outbound);
	if (!queue || (!struck && !queue->bytes)) {
		pass_at_once(channel, outbound, packet);
		return;
	}
	now = vb_now();
	if (fate->duplicated)
		copy = hold(queue, packet, now + fate->delay);
	if (fate->overtaken && !queue->overtaken) {
		queue->overtaken = hold(queue, packet, now + fate->delay + fate->patience);
	} else {
		if (fate->delay || !vb_list_empty(&queue->packets))
			enqueue(queue, hold(queue, packet, now + fate->delay));
		else
			pass_at_once(channel, outbound, packet);
		stop_waiting_to_be_overtaken(queue);
	}
	enqueue(queue, copy);
	release(queue, now);
}

void delay_queues_flush(void)
{
	for (struct delay_queue *queue = vb_load_acquire(&queues); queue; queue = queue->next) {
		if (!queue->outbound || !tap_lock_on_the_way_out(&queue->channel->tx_lock))
			continue;
		release_and_flush(queue, VB_NEVER);
		vb_unlock(&queue->channel->tx_lock);
	}
}

void delay_queues_reset(bool forked)
{
	struct delay_queue *next = atomic_exchange(&queues, NULL);

	while (next && !forked) {
		struct delay_queue *queue = next;
		struct held *held;

		next = queue->next;
		vb_task_withdraw(&queue->timer);
		vb_list_for_each_safe(held, &queue->packets, link)
			free(held);
		free(queue->overtaken);
		free(queue);
	}
}
