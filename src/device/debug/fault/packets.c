// SPDX-License-Identifier: BSD-2-Clause
/*
 * The fate of each packet. It is drawn from the seed, the QP's place in its process and the
 * packet's place in its QP's stream, so that it depends neither on timing nor on the first PSN.
 */
#include <stdlib.h>

#include "device/debug/capture/capture.h"
#include "device/debug/fault/delay_queue.h"
#include "device/debug/fault/set.h"
#include "device/debug/tap.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"
#include "util/settings.h"

/* QPs whose numbers collide take turns in a slot, and lose only repeatability. */
enum {
	CONVERSATIONS = 4096
};

/* The requests of one side, and the other's answers. */
struct stream {
	bool begun;
	uint32_t first_psn;
	struct {
		uint32_t next; /* the first place that has not been seen */
		uint32_t repeats;
	} parts[3]; /* requests, responses and acknowledgements */
};

struct conversation {
	uint32_t qpn;
	struct stream ours, theirs;
	/* The last ACK that we sent, if chance lost it: see say_last_word(). */
	struct vb_header lost_ack;
	struct vb_route lost_on;
};

static struct vb_lock conversations_lock; /* no other is taken under it */
static _Atomic(struct conversation *) conversations;

/* Locks it. NULL if there is no memory. */
static struct conversation *conversation_open(uint32_t qpn)
{
	struct conversation *conversation;

	vb_lock(&conversations_lock);
	if (!vb_load(&conversations))
		vb_store(&conversations, calloc(CONVERSATIONS, sizeof(*conversation)));
	if (!vb_load(&conversations)) {
		vb_unlock(&conversations_lock);
		return NULL;
	}
	conversation = vb_load(&conversations) + qpn % CONVERSATIONS;
	if (conversation->qpn != qpn)
		*conversation = (struct conversation){ .qpn = qpn };
	return conversation;
}

/* Returns the packet's place in its stream, and sets *@repeats to 0 if it is a new one. */
static uint32_t place_in(struct stream *stream, const struct vb_header *header, uint32_t *repeats)
{
	const int part = vb_is_response(header) + (header->op == VB_OP_ACK);
	const bool reliable = header->service == VB_SERVICE_RC ||
			      header->service == VB_SERVICE_XRC || header->service == VB_SERVICE_DC;
	uint32_t *next = &stream->parts[part].next;
	int32_t ahead;

	*repeats = 0;
	if (!reliable)
		return (*next)++;
	if (!stream->begun)
		*stream = (struct stream){ .begun = true, .first_psn = header->psn };
	ahead = vb_psn_diff(header->psn - stream->first_psn, *next);
	if (ahead < 0) {
		*repeats = ++stream->parts[part].repeats;
		return *next + ahead;
	}
	*next += ahead + 1;
	return *next - 1;
}

static struct chance chance_of(const struct vb_header *header, enum vb_fault_direction direction,
			       uint32_t *place)
{
	const bool outbound = direction == VB_OUTBOUND;
	const bool is_cm = header->service == VB_SERVICE_UD && header->key == VB_GSI_QKEY;
	struct chance chance = {
		.qpn = outbound ? header->src_qpn : header->dest_qpn,
		.service = header->service,
		.opcode = is_cm ? VB_ON_CM : fault_opcode_of(header->op),
		.direction = direction,
		.incidental = is_cm || header->op == VB_OP_ACK,
	};
	struct conversation *conversation = conversation_open(chance.qpn);
	uint32_t repeats = 0;

	*place = 0;
	if (conversation) {
		*place = place_in(outbound != vb_is_response(header) ? &conversation->ours
								     : &conversation->theirs,
				  header, &repeats);
		vb_unlock(&conversations_lock);
	}
	chance.repeated = repeats;
	chance.identity = fault_mix((uint64_t)repeats << 32 | *place,
				    (chance.opcode << 2 | direction) << VB_BLOCK_BITS |
					    chance.qpn % VB_BLOCK_SIZE);
	return chance;
}

static bool strikes(enum vb_fault_kind kind, const struct chance *chance, uint32_t place,
		    struct vb_fault_spec *fault)
{
	if (!fault_strikes(kind, chance, fault))
		return false;
	if (kind != VB_FAULT_DELAY && vb_settings()->explain)
		vb_say("the fault %s strikes %s %u of QP %#x%s", fault->text,
		       chance->opcode == VB_ON_ACK	  ? "the ACK of packet"
		       : chance->opcode == VB_ON_RESPONSE ? "response"
							  : "packet",
		       place + 1, chance->qpn, chance->repeated ? ", a repeat" : "");
	return true;
}

static void note_ack(struct vb_channel *channel, const struct vb_header *header, bool lost)
{
	struct conversation *conversation;

	if (header->op != VB_OP_ACK || (header->syndrome & VB_SYNDROME_KIND))
		return;
	conversation = conversation_open(header->src_qpn);
	if (!conversation)
		return;
	conversation->lost_ack = *header;
	conversation->lost_on = lost ? vb_route_of(channel) : (struct vb_route){ 0 };
	vb_unlock(&conversations_lock);
}

/* Returns false if the packet is lost. */
static bool draw_fate(struct vb_channel *channel, const struct vb_header *header,
		      enum vb_fault_direction direction, struct fate *fate)
{
	struct vb_fault_spec fault;
	struct chance chance;
	uint32_t place;
	bool lost;

	if (!fault_is_armed(PACKET_FAULTS) || !fault_opcode_of(header->op))
		return true;
	chance = chance_of(header, direction, &place);
	lost = strikes(VB_FAULT_DROP, &chance, place, &fault);
	if (direction == VB_OUTBOUND)
		note_ack(channel, header, lost && fault.rate < VB_CERTAIN);
	if (lost)
		return false;
	fate->duplicated = strikes(VB_FAULT_DUPLICATE, &chance, place, &fault);
	fate->overtaken = strikes(VB_FAULT_REORDER, &chance, place, &fault);
	fate->patience = fate->overtaken ? fault.time : 0;
	fate->delay = strikes(VB_FAULT_DELAY, &chance, place, &fault) ? fault.time : 0;
	return true;
}

static bool must_be_lossy(const struct vb_channel *channel)
{
	return channel->lossless && (fault_is_armed(PACKET_FAULTS) || outage_is_down());
}

static const char *comment_on(const struct fate *fate)
{
	return fate->duplicated	 ? "duplicated by a fault"
	       : fate->overtaken ? "reordered by a fault"
				 : NULL;
}

void faults_send(struct vb_channel *channel, const struct vb_header *header, const void *payload)
{
	const struct vb_packet packet = { *header, payload };
	struct fate fate = { 0 };

	if (!outage_is_down()) {
		const bool passes = draw_fate(channel, header, VB_OUTBOUND, &fate);

		capture_packet(channel, &packet, true,
			       passes ? comment_on(&fate) : "dropped by a fault");
		if (passes)
			delay_queue_pass(channel, VB_OUTBOUND, &packet, &fate);
	}
	if (must_be_lossy(channel))
		fault_make_lossy(channel);
}

void faults_receive(struct vb_channel *channel, const struct vb_packet *packet)
{
	const struct vb_route route = vb_route_of(channel);
	struct fate fate = { 0 };

	if (must_be_lossy(channel) && vb_route_open(&route)) {
		fault_make_lossy(channel);
		vb_route_close(&route);
	}
	if (packet->header.op == VB_OP_FAULT)
		tap_deliver(channel, packet);
	else if (!outage_is_down() && draw_fate(channel, &packet->header, VB_INBOUND, &fate))
		delay_queue_pass(channel, VB_INBOUND, packet, &fate);
}

/*
 * Programs leave as soon as they have their last message. If chance took that one's ACK, nobody
 * would be there to repeat it, and a correct peer would fail. So it goes out as the QP ends.
 * Needs the conversation locked, and unlocks it.
 */
static void say_last_word(struct conversation *conversation)
{
	const struct vb_packet ack = { conversation->lost_ack, NULL };
	const struct vb_route route = conversation->lost_on;

	conversation->lost_on.channel = NULL;
	vb_unlock(&conversations_lock);
	if (!route.channel || !tap_lock_on_the_way_out(&route.channel->tx_lock))
		return;
	if (vb_route_alive(&route) && vb_channel_reserve(route.channel, 0, true)) {
		route.channel->ops->commit(route.channel, &ack.header);
		route.channel->ops->flush(route.channel, false);
	}
	vb_unlock(&route.channel->tx_lock);
}

void faults_forget_qp(uint32_t qpn)
{
	struct conversation *conversation = vb_load(&conversations) ? conversation_open(qpn) : NULL;

	if (!conversation)
		return;
	conversation->ours = conversation->theirs = (struct stream){ 0 };
	say_last_word(conversation);
}

void faults_say_last_words(void)
{
	delay_queues_flush();
	for (int i = 0; i < CONVERSATIONS && vb_load(&conversations); i++) {
		if (!tap_lock_on_the_way_out(&conversations_lock))
			return;
		say_last_word(vb_load(&conversations) + i);
	}
}

void packets_reset(bool forked)
{
	delay_queues_reset(forked);
	conversations_lock = (struct vb_lock){ 0 };
	free(atomic_exchange(&conversations, NULL));
}
