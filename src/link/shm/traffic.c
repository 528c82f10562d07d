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

enum {
	REPLY_TICKS = 4096,  /* about what a card takes to acknowledge */
	STREAM_TICKS = 2048, /* for the writer to get ahead: each look at its next slot stalls it */
	STREAM_AFTER = 4,    /* requests */
};

static VB_NOINLINE void wake(struct peer *peer)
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

static VB_NOINLINE void *stall(struct peer *peer, uint32_t length, bool acknowledgement)
{
	if (vb_load(&peer->stalled))
		return NULL;
	vb_store(&peer->stalled, true);
	vb_store(&peer->out.ring->stalled, true);
	/* The flag, before the reader's position: see ring_consume(). */
	vb_full_fence();
	peer->stalled_at = peer->out.consumed;
	return ring_reserve(&peer->out, length, acknowledgement, 0);
}

static VB_INLINE void *reserve(struct vb_channel *channel, uint32_t length, bool acknowledgement)
{
	struct peer *peer = to_peer(channel);
	void *room = ring_reserve(&peer->out, length, acknowledgement, vb_load(&shm.data_limit));

	return likely(room) ? room : stall(peer, length, acknowledgement);
}

/*
 * If the two sides take turns, the peer's reply will bring its receipt. A look at the receipt's
 * own line meanwhile would make the peer wait to get that line back.
 */
static void await_reply(struct peer *peer)
{
	vb_store(&peer->has_spoken, false);
	vb_store(&peer->reply_due, vb_ticks() + REPLY_TICKS);
}

static VB_INLINE bool is_ahead(_Atomic uint64_t *time)
{
	const uint64_t due = vb_load(time);

	if (!due)
		return false;
	/* Another core's clock may differ, so a time that is too far ahead has passed too. */
	if (due - vb_ticks() <= REPLY_TICKS)
		return true;
	vb_store(time, 0);
	return false;
}

static VB_INLINE void commit_as(struct vb_channel *channel, const struct vb_header *header,
				unsigned int flags)
{
	struct peer *peer = to_peer(channel);
	const uint32_t unanswered = vb_load(&peer->unanswered);

	ring_commit(&peer->out, header, flags | (unanswered >= STREAM_AFTER ? SLOT_IN_STREAM : 0));
	channel->queued = peer->out.produced;
	peer->unflushed = true;
	if (header->op >= VB_OP_ACK)
		return;
	peer->requests_end = peer->out.produced;
	peer->one_sided = header->op != VB_OP_SEND && !vb_is_response(header);
	vb_store(&peer->unanswered, unanswered + 1);
	vb_store(&peer->stream_due, 0);
	if (vb_load(&peer->has_spoken))
		await_reply(peer);
}

static void commit(struct vb_channel *channel, const struct vb_header *header)
{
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
	vb_channel_count_sent(channel, header->length);
}

VB_INLINE bool shm_acknowledge(struct vb_channel *channel, uint32_t dest_qpn, uint32_t src_qpn,
			       uint32_t psn)
{
	struct peer *peer = to_peer(channel);

	if (!peer_allows_short_cuts(peer) ||
	    !ring_leave_receipt(&peer->out, dest_qpn, src_qpn, psn))
		return false;
	vb_channel_count_sent(channel, 0);
	peer->unflushed = true;
	return true;
}

static void announce(struct peer *peer)
{
	if (!peer->unflushed)
		return;
	peer->unflushed = false;
	/* The packets' sequence words and the receipt, before the peer's board. */
	vb_full_fence();
	wake_if_asleep(peer);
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
		wake(to_peer(channel));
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

/* Needs the rx_lock. */
static VB_NOINLINE bool receive_batch(struct peer *peer)
{
	struct vb_packet packets[VB_MAX_BATCH];
	const unsigned int count = ring_peek(&peer->in, packets, VB_MAX_BATCH);

	if (!count)
		return false;
	vb_store(&peer->reply_due, 0);
	vb_store(&peer->unanswered, 0);
	if (peer->in.caught_up)
		vb_store(&peer->stream_due, vb_ticks() + STREAM_TICKS);
	if (packets[count - 1].header.op < VB_OP_READ)
		vb_store(&peer->has_spoken, true);
	channel_deliver(&peer->channel, packets, count);
	if (unlikely(ring_consume(&peer->in))) {
		vb_lock(&peer->channel.tx_lock);
		wake_if_asleep(peer);
		vb_unlock(&peer->channel.tx_lock);
	}
	return true;
}

/* A caller that will look again soon is @patient. */
static VB_INLINE bool has_packet(struct peer *peer, bool patient)
{
	struct ring *ring = vb_load_acquire(&peer->in.ring);
	const uint32_t index = vb_load_acquire(&peer->in.consumed);

	if (!ring || (patient && is_ahead(&peer->stream_due)))
		return false;
	if (ring_has(ring, index))
		return true;
	return !(patient && is_ahead(&peer->reply_due)) && ring_new_receipt(&peer->in, ring, index);
}

static VB_INLINE bool try_receive(struct peer *peer, bool patient)
{
	if (!has_packet(peer, patient))
		return false;
	/* If another thread is at it, there is still work: it takes only one batch. */
	if (vb_trylock(&peer->channel.rx_lock)) {
		receive_batch(peer);
		vb_unlock(&peer->channel.rx_lock);
	}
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
	while (vb_load_acquire(&peer->in.consumed) - first < count && try_receive(peer, false))
		if (vb_is_locked(&peer->channel.rx_lock))
			vb_back_off(&steps);
	/* And the receipt that may lie behind them, or that another thread has just taken. */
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

void shm_show_tapped(void)
{
	vb_store(&shm.board->tapped, true);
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
