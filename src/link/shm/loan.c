// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lending and borrowing. The borrower never depends on its lender's help: it takes back an offer
 * that has not been taken up, and bars a helper that does not finish, as a revocation does.
 */
#include "link/loan.h"

#include "link/cma.h"
#include "link/shm/peer.h"
#include "util/clock.h"
#include "util/rcu.h"

#include <errno.h>

/* The low bits of an offer's state. Those above count the offers. */
enum phase {
	CLOSED,
	OPEN,
	TAKEN,
	DONE,
	PHASES
};

enum {
	SPLIT_ALIGNMENT = 4096,
	LEAST_SPLIT = 32 << 10,
	LOOKS_PER_REVIEW = 257 /* of whether any loan is still out */
};

static uint64_t in_phase(uint64_t state, enum phase phase)
{
	return state - state % PHASES + phase;
}

static bool move_on(struct ring_offer *offer, uint64_t state, enum phase from, enum phase to)
{
	uint64_t expected = in_phase(state, from);

	return atomic_compare_exchange_strong(&offer->state, &expected, in_phase(state, to));
}

bool vb_loan_is_wanted(struct vb_channel *channel)
{
	struct peer *peer = to_peer(channel);

	if (!channel->member || !peer_allows_visits(peer))
		return false;
	if (loan_is_next(vb_load(&peer->in_mapping->advice), peer->loans.bytes))
		return true;
	peer->loans.bytes += channel->packet_bytes;
	return false;
}

bool vb_loan_can_fetch(struct vb_channel *channel)
{
	struct peer *peer = to_peer(channel);

	if (channel->member && peer_allows_visits(peer) && !peer->loans.has_tried) {
		peer->loans.has_tried = true;
		cma_copy(peer, CMA_PULL, NULL, 0, 0);
	}
	return channel->member && peer_allows_visits(peer);
}

/* As much as a ring holds, or other QPs' packets would wait long behind them. */
static bool has_room_for_loan(struct peer *peer)
{
	const uint32_t oldest = peer->loans.ends[peer->loans.count % LOANS_IN_FLIGHT];

	return peer->loans.count < LOANS_IN_FLIGHT ||
	       !peer->channel.ops->is_unread(&peer->channel, oldest);
}

bool vb_loan_send(struct vb_channel *channel, struct vb_header *header, const struct vb_loan *loan)
{
	struct peer *peer = to_peer(channel);

	if (!has_room_for_loan(peer) && !(peer_stall(peer) && has_room_for_loan(peer)))
		return false;
	if (!vb_channel_reserve(channel, 0, false))
		return false;
	header->length = 0;
	header->imm = loan->life;
	header->key = loan->key;
	header->total = loan->length;
	header->va = loan->iova;
	vb_channel_commit(channel, header);
	vb_traffic_add(&vb_channel_pair(channel, header->ends)->sent, 0, loan->length);
	peer->loans.ends[peer->loans.count++ % LOANS_IN_FLIGHT] = peer->out.produced;
	peer->loans.bytes += loan->length;
	vb_store(&peer->lending, true);
	return true;
}

/* Needs the tx_lock, which keeps our keys, and RCU, which keeps their pages. */
static bool take_offer(struct peer *peer, uint64_t state)
{
	struct ring_offer *offer = &peer->in_mapping->offer;
	const struct vb_loan loan = offer->loan;
	const uint64_t from = link_client->find_loan(vb_published(), &loan), to = offer->to;
	bool taken;

	if (!from || !peer_allows_visits(peer))
		return false;
	vb_cma_enter(&peer->channel);
	/* If the offer still stands, what we have read belongs to it. */
	taken = move_on(offer, state, OPEN, TAKEN);
	if (taken)
		move_on(offer, state, TAKEN,
			cma_copy(peer, CMA_PUSH, vb_pointer(from), to, loan.length) ? CLOSED
										    : DONE);
	vb_cma_leave(&peer->channel);
	return taken;
}

bool loan_help(struct peer *peer)
{
	static VB_THREAD_LOCAL unsigned int looks;
	struct ring *in = vb_load_acquire(&peer->in.ring);
	/* The state, before the rest of the offer. */
	const uint64_t state = in ? vb_load_acquire(&in->offer.state) : CLOSED;
	struct rcu_reader *reader;
	bool helped = false;

	if ((state % PHASES != OPEN && ++looks % LOOKS_PER_REVIEW) ||
	    !vb_trylock(&peer->channel.tx_lock))
		return false;
	if (!peer->status ||
	    !peer->channel.ops->is_unread(
		    &peer->channel, peer->loans.ends[(peer->loans.count - 1) % LOANS_IN_FLIGHT])) {
		vb_store(&peer->lending, false);
	} else if (state % PHASES == OPEN && (reader = rcu_read_begin())) {
		helped = take_offer(peer, state);
		rcu_read_end(reader);
	}
	vb_unlock(&peer->channel.tx_lock);
	return helped;
}

/* Where the bytes are in the lender's memory, or 0. Needs the tx_lock. */
static uint64_t look_up(struct peer *peer, const struct vb_loan *loan)
{
	const uint64_t address = link_client->find_loan(vb_cma_enter(&peer->channel), loan);

	vb_cma_leave(&peer->channel);
	return address;
}

/* The revocation of anything else may have closed our guard page, and then the other is open. */
static bool pull(struct peer *peer, const struct vb_loan *loan, void *to)
{
	int err = -EAGAIN;

	vb_lock(&peer->channel.tx_lock);
	for (int tries = 0; err == -EAGAIN && tries < 2; tries++) {
		const uint64_t from = link_client->find_loan(vb_cma_enter(&peer->channel), loan);

		err = from ? cma_copy(peer, CMA_PULL, to, from, loan->length) : -EFAULT;
		vb_cma_leave(&peer->channel);
	}
	vb_unlock(&peer->channel.tx_lock);
	return !err;
}

/* Needs the tx_lock. Returns the offer's state. */
static uint64_t make_offer(struct peer *peer, const struct vb_loan *loan, void *to)
{
	struct ring_offer *offer = &peer->out.ring->offer;
	const uint64_t state = in_phase(vb_load(&offer->state) + PHASES, OPEN);

	offer->loan = *loan;
	offer->to = (uintptr_t)to;
	/* The offer, before its state; and that, before the peer's status page. */
	atomic_store(&offer->state, state);
	vb_full_fence();
	peer_wake_if_asleep(peer);
	return state;
}

/* Returns whether the lender has copied its half. If not, it never will. */
static bool end_offer(struct peer *peer, uint64_t state, uint64_t patience)
{
	struct ring_offer *offer = &peer->out.ring->offer;
	const uint64_t began = vb_ticks();

	if (move_on(offer, state, OPEN, CLOSED))
		return false;
	while (vb_load(&offer->state) == in_phase(state, TAKEN) && vb_ticks() - began < patience)
		vb_cpu_relax();
	if (vb_load(&offer->state) == in_phase(state, TAKEN))
		cma_outwait_visitor(peer);
	/* Its copy, before our reader's. */
	return atomic_exchange(&offer->state, in_phase(state, CLOSED)) == in_phase(state, DONE);
}

static bool fetch(struct peer *peer, const struct vb_loan *loan, uint8_t *to)
{
	const uint64_t began = vb_ticks();
	struct vb_loan front = *loan, back = *loan;
	uint64_t from = 0, state = 0;
	bool whole;

	if (loan->length >= 2 * LEAST_SPLIT)
		front.length = loan->length / 2 & -SPLIT_ALIGNMENT;
	back.iova += front.length;
	back.length -= front.length;
	vb_lock(&peer->channel.tx_lock);
	if (peer_allows_visits(peer))
		from = look_up(peer, loan);
	whole = from && (!loan->answers_read || vb_loan_keeps_words(from, (uintptr_t)to));
	if (whole && back.length)
		state = make_offer(peer, &back, to + front.length);
	vb_unlock(&peer->channel.tx_lock);

	whole = whole && pull(peer, &front, to);
	if (state && !end_offer(peer, state, 2 * (vb_ticks() - began)))
		whole = whole && pull(peer, &back, to + front.length);

	/* A QP that fails gives its buffers back at once, whatever its own process is copying. */
	vb_lock(&peer->channel.tx_lock);
	whole = whole && look_up(peer, loan);
	if (peer->cma_denied)
		vb_store(&peer->out.ring->advice, ADVISE_NO_TRIALS);
	vb_unlock(&peer->channel.tx_lock);
	return whole;
}

void loan_note_cost(struct peer *peer, bool lent, uint64_t began, uint32_t bytes)
{
	_Atomic uint8_t *shown = &peer->out.ring->advice;
	const enum loan_advice advice =
		loan_costs_note(&peer->costs, lent, vb_ticks() - began, bytes);

	if (vb_load(shown) != advice && vb_load(shown) != ADVISE_NO_TRIALS)
		vb_store(shown, advice);
}

bool vb_loan_fetch(struct vb_channel *channel, const struct vb_loan *loan, void *to)
{
	struct peer *peer = to_peer(channel);
	const uint64_t began = vb_ticks();

	/* The time of this batch says nothing of the ring. */
	peer->in.peeked_bytes = 0;
	if (!channel->member || !fetch(peer, loan, to))
		return false;
	if (loan->length >= VB_LEAST_LOAN / 2)
		loan_note_cost(peer, true, began, loan->length);
	return true;
}
