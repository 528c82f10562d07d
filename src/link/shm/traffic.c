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
	if (unlikely((sleep & 1) && sleep != peer->sleep_woken)) {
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

	ring_commit(&peer->out, header);
	if (header->op < VB_OP_ACK) {
		peer->requests_end = peer->out.produced;
		peer->one_sided = header->op != VB_OP_SEND && !vb_is_response(header);
	}
	peer->unflushed = true;
}

static void flush(struct vb_channel *channel, bool urgent)
{
	struct peer *peer = to_peer(channel);

	if (unlikely(urgent)) {
		/* A peer that seems slow may rather have seen our sockets close. */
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

/* Needs the rx_lock. */
static bool receive_batch(struct peer *peer)
{
	struct vb_packet packets[VB_MAX_BATCH];
	const unsigned int count = ring_peek(&peer->in, packets, VB_MAX_BATCH);

	if (!count)
		return false;
	channel_deliver(&peer->channel, packets, count);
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

	return ring && ring_has(ring, vb_load(&peer->in.consumed));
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
		worked |= try_receive(shm.peers[i]);
		worked |= report_room(shm.peers[i]);
	}
	return worked;
}

bool shm_pending(void)
{
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;)
		if (has_packet(shm.peers[i]) || report_room(shm.peers[i]))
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

		if (vb_trylock(&peer->channel.tx_lock)) {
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
