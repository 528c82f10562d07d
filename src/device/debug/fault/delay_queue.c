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

struct line {
	struct vb_channel *channel;
	bool outbound, unflushed;
	struct vb_list queue;
	struct held *overtaken; /* joins the queue behind the next packet */
	size_t bytes;
	struct vb_task timer;
	struct line *next;
};

/* They last as long as the channels do. */
static _Atomic(struct line *) lines;

static struct held *hold(struct line *line, const struct vb_packet *packet, uint64_t due)
{
	const size_t length = packet->header.length;
	struct held *held = malloc(sizeof(*held) + length);

	/* Then the packet is lost, which the transport can mend. */
	if (!held)
		return NULL;
	*held = (struct held){ .due = due,
			       .generation = vb_load(&line->channel->generation),
			       .header = packet->header };
	if (length)
		memcpy(held->payload, packet->payload, length);
	line->bytes += sizeof(*held) + length;
	return held;
}

static void enqueue(struct line *line, struct held *held)
{
	if (held)
		vb_list_append(&line->queue, &held->link);
}

static void stop_waiting_to_be_overtaken(struct line *line)
{
	if (line->overtaken)
		line->overtaken->due = 0;
	enqueue(line, line->overtaken);
	line->overtaken = NULL;
}

/* Returns false if the channel has no room. What came from a peer outlives it. */
static bool pass_on(struct line *line, const struct held *held)
{
	struct vb_channel *channel = line->channel;
	void *room;

	if (!line->outbound) {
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
	line->unflushed = true;
	return true;
}

static void release(struct line *line, uint64_t now)
{
	uint64_t next;
	struct held *held;

	if (line->overtaken && line->overtaken->due <= now)
		stop_waiting_to_be_overtaken(line);
	next = line->overtaken ? line->overtaken->due : VB_NEVER;
	vb_list_for_each_safe(held, &line->queue, link) {
		if (held->due > now && line->bytes <= MAX_HELD_BYTES) {
			next = vb_min(next, held->due);
			break;
		}
		if (!pass_on(line, held)) {
			vb_task_park(&line->timer);
			break;
		}
		line->bytes -= sizeof(*held) + held->header.length;
		vb_list_remove(&held->link);
		free(held);
	}
	if (next != VB_NEVER)
		vb_task_schedule_at(&line->timer, next);
}

/* Needs the tx_lock. A channel whose peer has gone must not be flushed. */
static void release_and_flush(struct line *line, uint64_t now)
{
	line->unflushed = false;
	release(line, now);
	if (line->unflushed)
		line->channel->ops->flush(line->channel, false);
}

static void on_timer(struct vb_task *task)
{
	struct line *line = container_of(task, struct line, timer);
	struct vb_channel *channel = line->channel;

	if (line->outbound) {
		vb_lock(&channel->tx_lock);
		release_and_flush(line, vb_now());
		vb_unlock(&channel->tx_lock);
	} else if (vb_trylock(&channel->rx_lock)) {
		release(line, vb_now());
		vb_unlock(&channel->rx_lock);
	} else {
		/* Whoever delivers may be waiting for the tasks' runner, which we hold. */
		vb_task_schedule(task);
	}
}

static struct line *line_create(struct vb_channel *channel, bool outbound)
{
	struct line *line = calloc(1, sizeof(*line));

	if (!line)
		return NULL;
	line->channel = channel;
	line->outbound = outbound;
	vb_list_init(&line->queue);
	vb_task_init(&line->timer, VB_DATA_TASKS, on_timer);
	line->next = vb_load(&lines);
	while (!atomic_compare_exchange_weak(&lines, &line->next, line))
		;
	return line;
}

static void pass_at_once(struct vb_channel *channel, bool outbound, const struct vb_packet *packet)
{
	if (outbound)
		channel->ops->commit(channel, &packet->header);
	else
		tap_deliver(channel, packet);
}

void line_pass(struct vb_channel *channel, enum vb_fault_direction direction,
	       const struct vb_packet *packet, const struct fate *fate)
{
	const bool outbound = direction == VB_OUTBOUND;
	const bool struck = fate->duplicated || fate->overtaken || fate->delay;
	void **slot = outbound ? &channel->tx_tap : &channel->rx_tap;
	struct line *line = *slot;
	struct held *copy = NULL;
	uint64_t now;

	if (!line && struck)
		*slot = line = line_create(channel, outbound);
	if (!line || (!struck && !line->bytes)) {
		pass_at_once(channel, outbound, packet);
		return;
	}
	now = vb_now();
	if (fate->duplicated)
		copy = hold(line, packet, now + fate->delay);
	if (fate->overtaken && !line->overtaken) {
		line->overtaken = hold(line, packet, now + fate->delay + fate->patience);
	} else {
		if (fate->delay || !vb_list_empty(&line->queue))
			enqueue(line, hold(line, packet, now + fate->delay));
		else
			pass_at_once(channel, outbound, packet);
		stop_waiting_to_be_overtaken(line);
	}
	enqueue(line, copy);
	release(line, now);
}

void lines_flush(void)
{
	for (struct line *line = vb_load_acquire(&lines); line; line = line->next) {
		if (!line->outbound || !tap_lock_on_the_way_out(&line->channel->tx_lock))
			continue;
		release_and_flush(line, VB_NEVER);
		vb_unlock(&line->channel->tx_lock);
	}
}

void lines_reset(bool forked)
{
	struct line *next = atomic_exchange(&lines, NULL);

	while (next && !forked) {
		struct line *line = next;
		struct held *held;

		next = line->next;
		vb_task_withdraw(&line->timer);
		vb_list_for_each_safe(held, &line->queue, link)
			free(held);
		free(line->overtaken);
		free(line);
	}
}
