// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rings of a fabric are as many as the square of its processes. So with many peers each gets
 * little, and the rest goes to those that are busy: a ring grows at each lap, and idle ones make
 * way.
 */
#include "link/shm/budget.h"

#include "util/clock.h"

enum {
	FEW_PEERS = 16,
	SLOTS_AMONG_MANY = 128,
	DATA_AMONG_FEW = 128 << 10,
	/* For data beyond each ring's least: the pools of all processes, and the bounds of one. */
	ALL_POOLS = 96 << 20,
	LARGEST_POOL = 8 << 20,
	SMALLEST_POOL = 1 << 20,
	PACKETS_PER_LAP = 4
};

/* Taking pages back and giving them again costs some tens of microseconds for each ring. */
#define SWEEP_INTERVAL (10 * VB_MSEC)

static struct {
	_Atomic unsigned int peers;
	_Atomic int64_t used; /* of the pool. Racing rings may overdraw it a little. */
	_Atomic uint64_t next_sweep;
} budget;

static uint32_t slots_for_each(void)
{
	return vb_load(&budget.peers) > FEW_PEERS ? SLOTS_AMONG_MANY : RING_SLOTS;
}

static uint32_t least_data(void)
{
	return vb_load(&budget.peers) > FEW_PEERS ? RING_MIN_DATA : DATA_AMONG_FEW;
}

static bool pool_has(uint32_t more)
{
	const int64_t pool = (int64_t)vb_min(
		vb_max(ALL_POOLS / vb_max(vb_load(&budget.peers), 1), SMALLEST_POOL), LARGEST_POOL);

	return vb_load(&budget.used) + more <= pool;
}

/* @size is that of the ring from now on, or 0 if there is none. */
static void charge(struct peer *peer, uint32_t size)
{
	const uint32_t charged = size ? size - RING_MIN_DATA : 0;

	budget.used += (int64_t)charged - peer->charged;
	peer->charged = charged;
	peer->channel.packet_bytes = vb_min(size / PACKETS_PER_LAP, RING_MAX_PAYLOAD);
}

static void resize(struct peer *peer, uint32_t size)
{
	ring_resize_data(&peer->out, size);
	charge(peer, size);
}

/*
 * An idle ring gives up all that it can to one that has @asked, and a busy one half, if it has much
 * more. If none has, rings give up all while the pool is overdrawn. Only an empty ring can shrink.
 */
static void make_way(struct peer *peer, uint32_t asked)
{
	struct ring_writer *out = &peer->out;
	const bool idle = out->produced == peer->produced_at_sweep;
	uint32_t size = out->data_size;

	peer->produced_at_sweep = out->produced;
	if (!ring_is_empty(out))
		return;
	if (out->slot_mask + 1 != slots_for_each())
		ring_resize_slots(out, slots_for_each());
	if (asked ? idle : !pool_has(0))
		size = least_data();
	else if (asked && size > 2 * asked)
		size = vb_roundup_pow2(size) / 2;
	if (size < out->data_size)
		resize(peer, vb_max(size, least_data()));
}

/* The caller may hold a tx_lock. A ring that is missed now gets its turn with the next sweep. */
static void sweep(uint32_t asked)
{
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;) {
		struct peer *peer = shm.peers[i];

		if (!vb_trylock(&peer->channel.tx_lock))
			continue;
		if (peer->out.ring)
			make_way(peer, asked);
		vb_unlock(&peer->channel.tx_lock);
	}
}

void budget_set_peers(unsigned int count)
{
	vb_store(&budget.peers, count);
	sweep(0);
}

void budget_reset(void)
{
	vb_store(&budget.peers, 0);
	vb_store(&budget.used, 0);
}

void budget_init_ring(struct peer *peer, struct ring *ring)
{
	ring_writer_init(&peer->out, ring, slots_for_each(), least_data());
	charge(peer, least_data());
}

void budget_release_ring(struct peer *peer)
{
	charge(peer, 0);
}

void budget_grow(struct peer *peer, uint32_t length)
{
	const uint32_t size = peer->out.data_size;
	const uint32_t needed = vb_roundup_pow2(3UL * length);
	const uint32_t wanted = vb_min(vb_max(2UL * size, needed), RING_MAX_DATA);

	if (wanted == size)
		return;
	if (!pool_has(wanted - size) && vb_now() >= vb_load(&budget.next_sweep)) {
		vb_store(&budget.next_sweep, vb_now() + SWEEP_INTERVAL);
		sweep(wanted);
	}
	if (needed > size || pool_has(wanted - size))
		resize(peer, wanted);
}
