// SPDX-License-Identifier: BSD-2-Clause
/* Putting packets and piggybacked ACKs into a peer's ring. */
#include "link/shm/budget.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "util/descriptor.h"

bool peer_stall(struct peer *peer)
{
	if (vb_load(&peer->stalled))
		return false;
	vb_store(&peer->stalled, true);
	vb_store(&peer->out.ring->stalled, true);
	/* The flag, before the reader's position: see ring_consume(). */
	vb_full_fence();
	peer->stalled_at = peer->out.consumed;
	return true;
}

static VB_NOINLINE void *stall(struct peer *peer, uint32_t length, bool acknowledgement)
{
	return peer_stall(peer) ? ring_reserve(&peer->out, length, acknowledgement) : NULL;
}

static VB_INLINE void *reserve(struct vb_channel *channel, uint32_t length, bool acknowledgement)
{
	struct peer *peer = to_peer(channel);
	void *room;

	if (unlikely(ring_is_tight_for(&peer->out, length)))
		budget_grow(peer, length);
	room = ring_reserve(&peer->out, length, acknowledgement);
	return likely(room) ? room : stall(peer, length, acknowledgement);
}

static VB_INLINE void commit_as(struct vb_channel *channel, const struct vb_header *header,
				unsigned int flags)
{
	struct peer *peer = to_peer(channel);

	ring_commit(&peer->out, header, flags | (pace_is_stream(&peer->pace) ? SLOT_IN_STREAM : 0));
	channel->queued = peer->out.produced;
	peer->unflushed = true;
	if (header->op >= VB_OP_ACK)
		return;
	peer->requests_end = peer->out.produced;
	peer->one_sided = header->op != VB_OP_SEND && !vb_is_response(header);
	pace_note_sent(&peer->pace);
}

/* The packet leaves at once, and says when it is to arrive. A notice crosses no cable. */
static VB_NOINLINE void commit_shaped(struct vb_channel *channel, const struct vb_header *header)
{
	const vb_port_t from = vb_port_here(header->src_port);
	struct ring_writer *out = &to_peer(channel)->out;
	struct vb_header timed = *header;

	channel->passage = (struct vb_passage){ 0 };
	if (header->src_port != VB_NO_PORT && header->service != VB_SERVICE_RELAY)
		channel->passage = vb_path_carry(
			from, vb_port_towards(from, vb_load(&channel->host), header->dest_port),
			header->length);
	if (channel->passage.lost) {
		vb_count(from, VB_COUNT_LOST, 1);
		vb_traffic_add(&vb_channel_pair(channel, header->ends)->lost, 1, header->length);
		return;
	}
	if (channel->passage.arrives) {
		out->ring->arrivals[out->produced % RING_SLOTS] = channel->passage.arrives;
		timed.service |= VB_SERVICE_TIMED;
	}
	commit_as(channel, &timed, 0);
}

static void commit(struct vb_channel *channel, const struct vb_header *header)
{
	if (unlikely(conditions_version() & VB_SHAPED))
		commit_shaped(channel, header);
	else
		commit_as(channel, header, 0);
}

static bool is_compact(enum vb_op op, uint32_t length)
{
	return op == VB_OP_SEND && length <= RING_SLOT_DATA;
}

VB_INLINE void *shm_reserve_message(struct vb_channel *channel, enum vb_op op, uint32_t length)
{
	void *room = reserve(channel, length, false);

	return room && is_compact(op, length) ? ring_compact_data(&to_peer(channel)->out) : room;
}

VB_INLINE void shm_commit_message(struct vb_channel *channel, const struct vb_header *header)
{
	commit_as(channel, header, is_compact(header->op, header->length) ? SLOT_COMPACT : 0);
	vb_channel_count_sent(channel, header->ends, header->length);
}

VB_INLINE bool shm_acknowledge(struct vb_channel *channel, uint64_t ends, uint32_t psn,
			       bool awaited)
{
	struct peer *peer = to_peer(channel);

	if (!peer_allows_short_cuts(peer) || !ring_leave_piggyback(&peer->out, ends, psn))
		return false;
	vb_channel_count_sent(channel, ends, 0);
	peer->unflushed |= awaited;
	return true;
}

static void announce(struct peer *peer)
{
	if (!peer->unflushed)
		return;
	peer->unflushed = false;
	/* The packets' sequence words and the piggybacked ACK, before the peer's status page. */
	vb_full_fence();
	peer_wake_if_asleep(peer);
}

VB_INLINE void shm_close(struct vb_channel *channel)
{
	announce(to_peer(channel));
	vb_unlock(&channel->tx_lock);
}

static void flush(struct vb_channel *channel, bool urgent)
{
	if (likely(!urgent))
		announce(to_peer(channel));
	else if (vb_fds_intact())
		peer_wake(to_peer(channel));
	else /* A peer that seems slow may rather have seen our sockets close. */
		atomic_fetch_add(&channel->generation, 1);
}

static bool is_unread(struct vb_channel *channel, uint32_t queued)
{
	struct ring_writer *out = &to_peer(channel)->out;

	ring_refresh(out);
	return out->produced - queued < out->produced - out->consumed;
}

const struct vb_channel_ops peer_channel_ops = { reserve, commit, flush, is_unread };
