// SPDX-License-Identifier: BSD-2-Clause
/* Taking packets from the peers' rings. */
#include "link/shm/peer.h"
#include "link/shm/shm.h"

/* Within a message the time runs on between batches, since the writer may be the slower side. */
static VB_NOINLINE void deliver_bulk(struct peer *peer, const struct vb_packet *packets,
				     unsigned int count)
{
	const bool goes_on = peer->bulk_end == vb_load(&peer->in.consumed) &&
			     !(packets->header.flags & VB_FIRST);
	const uint64_t began = goes_on ? peer->bulk_ended : vb_ticks();

	channel_deliver(&peer->channel, packets, count);
	if (!peer->in.peeked_bytes)
		return;
	loan_note_cost(peer, false, began, peer->in.peeked_bytes);
	peer->bulk_end = vb_load(&peer->in.consumed) + peer->in.peeked;
	peer->bulk_ended = vb_ticks();
}

/* Needs the rx_lock. */
static VB_NOINLINE bool receive_batch(struct peer *peer)
{
	struct vb_packet packets[VB_MAX_BATCH];
	const unsigned int count = ring_peek(&peer->in, packets, VB_MAX_BATCH);

	if (!count)
		return false;
	pace_note_heard(&peer->pace, packets[count - 1].header.op < VB_OP_READ, peer->in.caught_up);
	if (unlikely(peer->in.timed || peer->channel.in_transit)) {
		peer->in.timed = false;
		link_client->transit(&peer->channel, packets, count);
	} else if (unlikely(peer->in.peeked_bytes >= RING_MAX_PAYLOAD)) {
		deliver_bulk(peer, packets, count);
	} else {
		channel_deliver(&peer->channel, packets, count);
	}
	if (unlikely(ring_consume(&peer->in))) {
		vb_lock(&peer->channel.tx_lock);
		peer_wake_if_asleep(peer);
		vb_unlock(&peer->channel.tx_lock);
	}
	return true;
}

/* A caller that will look again soon is @patient. */
static VB_INLINE bool has_packet(struct peer *peer, bool patient)
{
	struct ring *ring = vb_load_acquire(&peer->in.ring);
	const uint32_t index = vb_load_acquire(&peer->in.consumed);

	if (!ring || (patient && pace_spares_slots(&peer->pace)))
		return false;
	if (ring_has(ring, index))
		return true;
	return !(patient && pace_spares_piggyback(&peer->pace)) &&
	       ring_new_piggyback(&peer->in, ring, index);
}

static VB_INLINE bool try_receive(struct peer *peer, bool patient)
{
	if (!has_packet(peer, patient) || !vb_trylock_polling(&peer->channel.rx_lock))
		return false;
	receive_batch(peer);
	vb_unlock(&peer->channel.rx_lock);
	return true;
}

/* Tells the device, if a full ring has room again. */
static VB_NOINLINE bool report_room(struct peer *peer)
{
	bool moved = false;

	vb_lock(&peer->channel.tx_lock);
	if (vb_load(&peer->stalled)) {
		ring_refresh(&peer->out);
		moved = peer->out.consumed != peer->stalled_at;
	}
	if (moved) {
		vb_store(&peer->stalled, false);
		vb_store(&peer->out.ring->stalled, false);
	}
	vb_unlock(&peer->channel.tx_lock);
	if (moved)
		link_client->room();
	return moved;
}

VB_INLINE bool shm_poll(void)
{
	bool worked = false;

	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;) {
		struct peer *peer = shm.peers[i];

		worked |= try_receive(peer, true);
		worked |= unlikely(vb_load(&peer->stalled)) && report_room(peer);
		worked |= unlikely(vb_load(&peer->lending)) && loan_help(peer);
	}
	return worked;
}

bool shm_pending(void)
{
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;)
		if (has_packet(shm.peers[i], false) ||
		    (vb_load(&shm.peers[i]->stalled) && report_room(shm.peers[i])))
			return true;
	return false;
}

static void drain(struct peer *peer)
{
	struct ring *ring = vb_load_acquire(&peer->in.ring);
	const uint32_t first = vb_load(&peer->in.consumed);
	unsigned int steps = 0;
	uint32_t count = 0;

	while (ring && count < RING_SLOTS && ring_has(ring, first + count))
		count++;
	while (vb_load_acquire(&peer->in.consumed) - first < count && has_packet(peer, false))
		if (!try_receive(peer, false))
			vb_back_off(&steps);
	/* And the ACK that may lie behind them, or that another thread has just taken. */
	if (has_packet(peer, false) || vb_is_locked(&peer->channel.rx_lock)) {
		vb_lock(&peer->channel.rx_lock);
		receive_batch(peer);
		vb_unlock(&peer->channel.rx_lock);
	}
}

void shm_drain(void)
{
	rendezvous_catch_up();
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;)
		drain(shm.peers[i]);
}

void peer_drain_last(struct peer *peer)
{
	vb_lock(&peer->channel.rx_lock);
	for (int batches = 0; batches <= RING_SLOTS && receive_batch(peer); batches++)
		;
	if (peer->channel.in_transit)
		link_client->transit(&peer->channel, NULL, 0);
	vb_store(&peer->in.ring, NULL);
	vb_unlock(&peer->channel.rx_lock);
}
