// SPDX-License-Identifier: BSD-2-Clause
/*
 * Moving packets through the rings, and waking whoever must act on them. A sleeper announces
 * itself on its board, fences, and looks at its rings once more; a sender stores, fences, and
 * looks at the board. So one of them sees the other, and nobody else makes a system call.
 */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/reactor.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "util/clock.h"
#include "util/descriptor.h"

/*
 * A peer that seems to poll, and has taken nothing for this long, has stopped polling. A timer
 * interrupt in a virtual machine takes longer than the first, and waking a thread for nothing
 * stalls both sides. So only one-sided requests, for which a program need not poll, get that.
 */
#define ONE_SIDED_OVERDUE (20 * VB_USEC)
#define OVERDUE (200 * VB_USEC)

/*
 * A reader that keeps up with a stream polls the very slot that is written next, and stalls the
 * writer on every packet. So once it has caught up with one, it looks away for a moment.
 */
#define STREAM_PAUSE (1500 * VB_USEC / 1000)
enum {
	STREAM_BATCHES = 4
};

static void wake(struct peer *peer)
{
	if (peer->board)
		vb_fd_signal(peer->bell);
	else if (vb_fds_intact())
		syscall(SYS_sendto, peer->socket, "", 1, MSG_NOSIGNAL, NULL, 0);
}

/* Needs the tx_lock, and a full fence after the store that the peer must see. */
static void wake_if_asleep(struct peer *peer)
{
	uint32_t sleep;

	if (unlikely(!peer->board)) {
		wake(peer);
		return;
	}
	sleep = vb_load(&peer->board->sleep);
	if (likely(!(sleep & 1)))
		return;
	/* A thread that is only just waking may already have looked for a held ACK. */
	if (ring_release_held(&peer->out)) {
		vb_full_fence();
		sleep = vb_load(&peer->board->sleep);
	}
	if ((sleep & 1) && sleep != peer->sleep_woken) {
		peer->sleep_woken = sleep;
		wake(peer);
	}
}

static void *reserve(struct vb_channel *channel, uint32_t length, bool acknowledgement)
{
	struct peer *peer = to_peer(channel);
	void *room = ring_reserve(&peer->out, length, acknowledgement, vb_load(&shm.data_limit));

	if (likely(room) || vb_load(&peer->stalled))
		return room;
	vb_store(&peer->stalled, true);
	vb_store(&peer->out.ring->stalled, true);
	/* The flag, before the reader's position: see ring_consume(). */
	vb_full_fence();
	peer->stalled_at = peer->out.consumed;
	return ring_reserve(&peer->out, length, acknowledgement, 0);
}

static void commit(struct vb_channel *channel, const struct vb_header *header)
{
	struct peer *peer = to_peer(channel);

	if (header->op == VB_OP_ACK && header->syndrome == VB_SYNDROME_ACK && channel->lossless &&
	    peer->board)
		ring_hold(&peer->out, header);
	else
		ring_commit(&peer->out, header);
	if (header->op < VB_OP_ACK) {
		peer->requests_end = peer->out.produced;
		peer->one_sided = header->op != VB_OP_SEND && !vb_is_response(header);
		vb_store(&peer->out.unanswered, true);
		vb_store(&peer->stream_batches, 0);
	}
	peer->unflushed = true;
}

static void flush(struct vb_channel *channel, bool urgent)
{
	struct peer *peer = to_peer(channel);

	if (unlikely(urgent)) {
		/* We are asked when the peer seems slow. It may rather have seen our sockets close.
		 */
		if (vb_fds_intact())
			wake(peer);
		else
			atomic_fetch_add(&channel->generation, 1);
	} else if (peer->unflushed) {
		/* The packets' sequence words, before the peer's board. */
		vb_full_fence();
		wake_if_asleep(peer);
	}
	peer->unflushed = false;
}

static uint32_t unread(struct vb_channel *channel)
{
	struct peer *peer = to_peer(channel);

	ring_refresh(&peer->out);
	return peer->out.produced - peer->out.consumed;
}

const struct vb_channel_ops peer_channel_ops = { reserve, commit, flush, unread };

/* Needs the rx_lock. A stream is short requests that come with no wait for a reply, and get none.
 */
static void watch_for_stream(struct peer *peer, const struct vb_packet *last, unsigned int count)
{
	const unsigned int batches = vb_load(&peer->stream_batches);

	vb_store(&peer->out.unanswered, false);
	if (!ring_was_eager(&peer->in, count - 1) || last->header.length >= STORE_CHOICE_MIN_BYTES)
		return;
	if (batches < STREAM_BATCHES)
		vb_store(&peer->stream_batches, batches + 1);
	else if (count < VB_MAX_BATCH)
		vb_store(&peer->paused_until, vb_now() + STREAM_PAUSE);
}

static bool is_paused(struct peer *peer)
{
	const uint64_t until = vb_load(&peer->paused_until);

	if (likely(!until))
		return false;
	if (vb_now() < until)
		return true;
	vb_store(&peer->paused_until, 0);
	return false;
}

/* Needs the rx_lock. */
static bool receive_batch(struct peer *peer)
{
	struct vb_packet packets[VB_MAX_BATCH];
	const unsigned int count = ring_peek(&peer->in, packets, VB_MAX_BATCH);

	if (!count)
		return false;
	watch_for_stream(peer, &packets[count - 1], count);
	if (count > peer->in.took_held)
		channel_deliver(&peer->channel, packets + peer->in.took_held,
				count - peer->in.took_held);
	peer->in.took_held = false;
	if (unlikely(ring_consume(&peer->in, count))) {
		vb_lock(&peer->channel.tx_lock);
		wake_if_asleep(peer);
		vb_unlock(&peer->channel.tx_lock);
	}
	return true;
}

static bool has_packet(struct peer *peer)
{
	struct ring *ring = vb_load_acquire(&peer->in.ring);
	uint32_t next;

	if (!ring)
		return false;
	/* Two packets often come together, and so both their lines can travel at once. */
	next = vb_load(&peer->in.consumed);
	__builtin_prefetch(ring_slot(ring, next + 1));
	return ring_has(ring, next);
}

/* No packet has come for the ACK to leave with. */
static void send_held_ack(struct peer *peer)
{
	if (likely(!vb_load(&peer->out.holding)) || !vb_trylock(&peer->channel.tx_lock))
		return;
	peer->unflushed = ring_release_held(&peer->out);
	flush(&peer->channel, false);
	vb_unlock(&peer->channel.tx_lock);
}

/* Needs the rx_lock. */
static bool receive_held_ack(struct peer *peer)
{
	struct vb_packet packet;

	if (!vb_load_acquire(&peer->in.ring) || !ring_peek_held(&peer->in, &packet))
		return false;
	channel_deliver(&peer->channel, &packet, 1);
	return true;
}

/* For when we stop polling, or have waited long. Returns whether there was one. */
static bool fetch_held_ack(struct peer *peer)
{
	struct ring *ring = vb_load_acquire(&peer->in.ring);
	bool found;

	if (!ring || vb_load(&ring->held.version) == vb_load(&peer->in.held_version))
		return false;
	if (!vb_trylock(&peer->channel.rx_lock))
		return true;
	found = receive_held_ack(peer);
	vb_unlock(&peer->channel.rx_lock);
	return found;
}

static bool try_receive(struct peer *peer)
{
	if (!has_packet(peer))
		return false;
	/* If another thread is at it, there is still work: it takes only one batch. */
	if (vb_trylock(&peer->channel.rx_lock)) {
		receive_batch(peer);
		vb_unlock(&peer->channel.rx_lock);
	}
	return true;
}

/* Tells the device, if a full ring has room again. */
static bool report_room(struct peer *peer)
{
	bool moved = false;

	if (likely(!vb_load(&peer->stalled)))
		return false;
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

bool shm_poll(void)
{
	bool worked = false;

	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;) {
		send_held_ack(shm.peers[i]);
		worked |= is_paused(shm.peers[i]) || try_receive(shm.peers[i]);
		worked |= report_room(shm.peers[i]);
	}
	return worked;
}

bool shm_pending(void)
{
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;)
		if (fetch_held_ack(shm.peers[i]) || has_packet(shm.peers[i]) ||
		    report_room(shm.peers[i]))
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
	while (vb_load_acquire(&peer->in.consumed) - first < count && try_receive(peer))
		if (vb_is_locked(&peer->channel.rx_lock))
			vb_back_off(&steps);
	fetch_held_ack(peer);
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
	for (int batches = 0; batches < RING_SLOTS && receive_batch(peer); batches++)
		;
	receive_held_ack(peer);
	vb_store(&peer->in.ring, NULL);
	vb_unlock(&peer->channel.rx_lock);
}

/* We wait for the peer if it has not taken our requests, or has not used the room that we made. */
static void nudge(struct peer *peer, uint64_t now)
{
	struct ring *in = vb_load_acquire(&peer->in.ring);
	uint32_t position;

	if (!in || !peer->board || vb_load(&peer->board->spinning))
		return;
	if ((int32_t)(peer->requests_end - peer->out.consumed) > 0)
		ring_refresh(&peer->out);
	if ((int32_t)(peer->requests_end - peer->out.consumed) <= 0 && !vb_load(&in->stalled))
		return;
	position = peer->out.consumed + vb_load(&peer->in.consumed);
	if (position != peer->lag.position) {
		peer->lag.position = position;
		peer->lag.since = now;
	} else if (peer->lag.since &&
		   now > peer->lag.since + (peer->one_sided ? ONE_SIDED_OVERDUE : OVERDUE)) {
		peer->lag.since = 0;
		wake(peer);
	}
}

void shm_nudge(uint64_t now)
{
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;) {
		struct peer *peer = shm.peers[i];

		if (!fetch_held_ack(peer) && vb_trylock(&peer->channel.tx_lock)) {
			nudge(peer, now);
			vb_unlock(&peer->channel.tx_lock);
		}
	}
}

void shm_want_wakeups(bool wanted)
{
	uint32_t sleep = vb_load(&shm.board->sleep);

	while ((sleep & 1) != wanted &&
	       !atomic_compare_exchange_weak(&shm.board->sleep, &sleep, sleep + 1))
		;
	/* The board, before the caller's next look at rings and tasks. */
	vb_full_fence();
}

void shm_set_spinning(bool spinning)
{
	vb_store(&shm.board->spinning, spinning);
}

void shm_wake_self(void)
{
	uint32_t sleep;

	/* The caller's new work, before the board. */
	vb_full_fence();
	sleep = vb_load(&shm.board->sleep);
	if ((sleep & 1) && atomic_exchange(&shm.sleep_woken, sleep) != sleep)
		vb_fd_signal(reactor_bell());
}
