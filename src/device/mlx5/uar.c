// SPDX-License-Identifier: BSD-2-Clause
/*
 * An open UAR is plain memory, so of several stores between two looks only the last is seen. The
 * queue that it names is served at once, as are those that were busy lately. The others' records
 * are then swept at a bounded rate, so a doorbell costs the same beside any number of idle queues.
 * A store that traps does the same, so that programs behave alike under a debugger.
 */
#include "device/mlx5/uar.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "device/mlx5/uar_trap.h"
#include "device/sched/linger.h"
#include "device/sched/tuning.h"
#include "util/clock.h"
#include "util/fork.h"
#include "util/guarded_copy.h"

enum {
	SHARED_UARS = 32,
	BUSY_SLOTS = 16, /* the first, to which a client moves when it has had work */
	/* A sweep takes so many slots a look, or one for so many nanoseconds since the last. */
	LEAST_SWEPT = 128,
	SWEEP_INTERVAL = 250,
	NUMBER_MASK = 0xffffff,
};

/* What we leave in a register, so that the same value can be rung twice. It names no queue. */
#define NO_STORE UINT64_MAX

static const struct layout {
	size_t offset;
	unsigned int halves;	   /* which a program uses in turn */
	unsigned int number_shift; /* in the second 32 bits of a store */
	uint32_t record_mask;
} layouts[UAR_REGISTERS] = {
	[UAR_SEND] = { VB_MLX5_BLUEFLAME_AT, 2, 8, UINT16_MAX },
	[UAR_ARM] = { MLX5_CQ_DOORBELL, 1, 0, UINT32_MAX },
};

/* An array of these lets a sweep's cache misses overlap. */
struct slot {
	const _Atomic __be32 *record;
	const _Atomic uint32_t *count;
	struct uar_client *client;
};

struct clients {
	struct slot *slots;
	uint32_t count, capacity, record_mask;
	struct vb_hash_table by_number;
	uint32_t next_busy;
	uint32_t cursor, unswept;
	uint64_t swept_at;
	_Atomic bool rung;
};

/* Under the doorbell poller's lock. */
struct vb_mlx5_uar {
	void *page;
	unsigned int epoch;
	uint64_t open_until; /* 0 while it is closed */
	uint64_t last_trap;
	unsigned int streak; /* of doorbells in quick succession, with no message coming back */
	struct watch watch;
	unsigned int users;
	struct vb_mlx5_uar **shared_at; /* or NULL */
	struct clients clients[UAR_REGISTERS];
};

static struct {
	unsigned int epoch;
	struct vb_mlx5_uar *uars[SHARED_UARS];
} shared;

static _Atomic uint64_t polled_until; /* the latest open_until */

static _Atomic uint64_t *word_of(const struct vb_mlx5_uar *uar, enum uar_register reg, size_t half)
{
	return (void *)((char *)uar->page + layouts[reg].offset + half * VB_MLX5_BLUEFLAME_BYTES);
}

static VB_DMA bool holds_store(_Atomic uint64_t *word)
{
	return vb_load(word) != NO_STORE;
}

static VB_DMA uint64_t take_store(_Atomic uint64_t *word)
{
	/* The store, before the records that were written ahead of it. */
	return be64toh(atomic_exchange_explicit(word, NO_STORE, memory_order_acquire));
}

static bool has_store(const struct vb_mlx5_uar *uar, enum uar_register reg)
{
	for (size_t half = 0; half < layouts[reg].halves; half++)
		if (holds_store(word_of(uar, reg, half)))
			return true;
	return false;
}

bool uar_is_busy(const struct vb_mlx5_uar *uar, enum uar_register reg)
{
	return uar->clients[reg].unswept || has_store(uar, reg);
}

bool uar_was_rung(const struct vb_mlx5_uar *uar, enum uar_register reg)
{
	return vb_load(&uar->clients[reg].rung) || has_store(uar, reg);
}

static void put_slot(struct clients *clients, uint32_t index, struct slot slot)
{
	clients->slots[index] = slot;
	slot.client->slot = index;
}

static bool serve(struct clients *clients, uint32_t index)
{
	const struct slot slot = clients->slots[index];
	const uint32_t busy = clients->next_busy % BUSY_SLOTS;

	if (!slot.client->serve(slot.client))
		return false;
	if (index < BUSY_SLOTS)
		return true;
	put_slot(clients, index, clients->slots[busy]);
	put_slot(clients, busy, slot);
	clients->next_busy++;
	/* The one that made way may now be behind a sweep. */
	clients->slots[index].client->serve(clients->slots[index].client);
	return true;
}

struct scan {
	const struct clients *clients;
	volatile uint32_t at; /* it outlives a fault */
	uint32_t end;
};

static VB_DMA void skip_idle(void *argument)
{
	struct scan *scan = argument;

	for (uint32_t at = scan->at; at < scan->end; scan->at = ++at) {
		const struct slot *slot = &scan->clients->slots[at];

		if ((be32toh(vb_load(slot->record)) ^ vb_load(slot->count)) &
		    scan->clients->record_mask)
			return;
	}
}

/* Returns how many had work. */
static uint32_t serve_slots(struct clients *clients, uint32_t first, uint32_t end)
{
	struct scan scan = { clients, first, end };
	uint32_t found = 0;

	for (; scan.at < end; scan.at++) {
		vb_guarded(skip_idle, &scan);
		found += scan.at < end && serve(clients, scan.at);
	}
	return found;
}

static bool serve_store(struct clients *clients, uint32_t number)
{
	struct vb_hash_entry *named = vb_hash_find(&clients->by_number, number);
	bool found = serve_slots(clients, 0, vb_min(clients->count, BUSY_SLOTS));

	if (named)
		found |= serve(clients, container_of(named, struct uar_client, entry)->slot);
	if (!clients->unswept)
		clients->swept_at = vb_now();
	clients->unswept = clients->count > BUSY_SLOTS ? clients->count : 0;
	return found;
}

static bool sweep(struct clients *clients)
{
	const uint64_t now = vb_now();
	uint64_t budget = vb_max(LEAST_SWEPT, (now - clients->swept_at) / SWEEP_INTERVAL);
	bool found = false;

	clients->swept_at = now;
	while (clients->unswept && budget) {
		const uint32_t first = clients->cursor < clients->count ? clients->cursor : 0;
		const uint32_t length =
			vb_min(vb_min(budget, clients->unswept), clients->count - first);
		const uint64_t served = serve_slots(clients, first, first + length);

		clients->cursor = first + length;
		clients->unswept -= length;
		/* Where one doorbell was lost, more are likely. */
		budget = budget - length + served * LEAST_SWEPT;
		found |= served;
	}
	return found;
}

static void open_for_a_while(struct vb_mlx5_uar *uar)
{
	uar_page_open(uar->page);
	uar->open_until = vb_now() + STREAM_LEASE;
	vb_store(&polled_until, uar->open_until);
	doorbell_poller_kick();
}

/* A store that has come just before could not be taken from a closed page. */
static void close_again(struct vb_mlx5_uar *uar)
{
	uar->open_until = 0;
	if (uar_page_close(uar->page) && (has_store(uar, UAR_SEND) || has_store(uar, UAR_ARM)))
		open_for_a_while(uar);
}

static bool look(struct watch *watch)
{
	struct vb_mlx5_uar *uar = container_of(watch, struct vb_mlx5_uar, watch);
	bool found = false;

	for (enum uar_register reg = 0; reg < UAR_REGISTERS; reg++) {
		struct clients *clients = &uar->clients[reg];

		for (size_t half = 0; half < layouts[reg].halves; half++) {
			_Atomic uint64_t *word = word_of(uar, reg, half);

			if (!holds_store(word))
				continue;
			vb_store(&clients->rung, true);
			found |=
				serve_store(clients, take_store(word) >> layouts[reg].number_shift &
							     NUMBER_MASK);
		}
		if (clients->unswept)
			found |= sweep(clients);
	}
	if (uar->open_until && vb_now() > uar->open_until)
		close_again(uar);
	return found;
}

bool uar_is_inherited(const struct vb_mlx5_uar *uar)
{
	return uar->epoch != vb_epoch;
}

bool uar_is_doorbell(size_t offset, const struct move *store, struct uar_doorbell *doorbell)
{
	for (enum uar_register reg = 0; reg < UAR_REGISTERS; reg++) {
		const struct layout *layout = &layouts[reg];

		for (size_t half = 0; half < layout->halves; half++) {
			/* How far into the store the register's second 32 bits are. */
			const size_t at = layout->offset + half * VB_MLX5_BLUEFLAME_BYTES +
					  sizeof(uint32_t) - offset;

			if (at >= store->size)
				continue;
			*doorbell = (struct uar_doorbell){ reg, NUMBER_MASK };
			if (store->has_value && at <= sizeof(uint32_t))
				doorbell->number &=
					be32toh(store->value >> 8 * at) >> layout->number_shift;
			return true;
		}
	}
	return false;
}

void uar_ring(struct vb_mlx5_uar *uar, const struct uar_doorbell *doorbell)
{
	struct clients *clients = &uar->clients[doorbell->reg];
	const uint64_t now = vb_now();

	doorbell_poller_lock();
	vb_store(&clients->rung, true);
	/* The queue is yet to be found, which must not wait for a poller that dozes. */
	if (!serve_store(clients, doorbell->number) && clients->unswept && !sweep(clients))
		doorbell_poller_kick();
	/* The poller takes many WQEs at each look, which beats a trap for each. */
	uar->streak = now - uar->last_trap < STREAM_GAP && !linger_pays() ? uar->streak + 1 : 0;
	uar->last_trap = now;
	if (uar->streak == STREAM_DOORBELLS)
		open_for_a_while(uar);
	doorbell_poller_unlock();
}

void uar_expect_answer(void)
{
	uint64_t until = vb_load(&polled_until);

	if (until && vb_now() > until)
		atomic_compare_exchange_strong(&polled_until, &until, 0);
	if (until || uar_traps_are_off())
		doorbell_poller_kick();
}

static bool make_room(struct clients *clients)
{
	const uint32_t capacity = vb_max(2UL * clients->capacity, BUSY_SLOTS);
	struct slot *slots;

	if (clients->count < clients->capacity)
		return true;
	slots = reallocarray(clients->slots, capacity, sizeof(*slots));
	if (slots) {
		clients->slots = slots;
		clients->capacity = capacity;
	}
	return slots;
}

/* A sweep that is under way starts again when the slots change. */
static void set_count(struct clients *clients, uint32_t count)
{
	clients->count = count;
	clients->unswept = clients->unswept ? count : 0;
}

int uar_connect(struct uar_client *client, struct vb_mlx5_uar *uar, uint32_t number)
{
	struct clients *clients = &uar->clients[client->reg];

	doorbell_poller_lock();
	if (make_room(clients)) {
		client->uar = uar;
		put_slot(clients, clients->count,
			 (struct slot){ (const _Atomic __be32 *)client->record, client->count,
					client });
		set_count(clients, clients->count + 1);
		vb_hash_add(&clients->by_number, &client->entry, number);
		watch_start(&uar->watch, WATCH_UAR, look);
		doorbell_poller_kick();
	}
	doorbell_poller_unlock();
	return client->uar ? 0 : vb_refuse(ENOMEM, "no memory for a place in the UAR");
}

void uar_disconnect(struct uar_client *client)
{
	struct vb_mlx5_uar *uar = client->uar;
	struct clients *clients;

	if (!uar)
		return;
	clients = &uar->clients[client->reg];
	doorbell_poller_lock();
	set_count(clients, clients->count - 1);
	put_slot(clients, client->slot, clients->slots[clients->count]);
	vb_hash_remove(&clients->by_number, &client->entry);
	if (!uar->clients[UAR_SEND].count && !uar->clients[UAR_ARM].count)
		watch_stop(&uar->watch);
	doorbell_poller_unlock();
}

static int create(struct vb_mlx5_uar **created)
{
	struct vb_mlx5_uar *uar = calloc(1, sizeof(*uar));
	int err;

	if (!uar)
		return vb_refuse(ENOMEM, "no memory for a UAR");
	err = uar_page_alloc(uar, &uar->page);
	if (err) {
		free(uar);
		return err;
	}
	for (enum uar_register reg = 0; reg < UAR_REGISTERS; reg++) {
		uar->clients[reg].record_mask = layouts[reg].record_mask;
		for (size_t half = 0; half < layouts[reg].halves; half++)
			vb_store(word_of(uar, reg, half), NO_STORE);
	}
	uar->users = 1;
	uar->epoch = vb_epoch;
	uar_page_close(uar->page);
	*created = uar;
	return 0;
}

int vb_mlx5_uar_create(struct vb_mlx5_uar **uar)
{
	int err;

	doorbell_poller_lock();
	err = create(uar);
	doorbell_poller_unlock();
	return err;
}

void *vb_mlx5_uar_page(const struct vb_mlx5_uar *uar)
{
	return uar->page;
}

void vb_mlx5_uar_put(struct vb_mlx5_uar *uar)
{
	bool last;

	doorbell_poller_lock();
	last = !--uar->users;
	if (last && uar->shared_at)
		*uar->shared_at = NULL;
	if (last)
		uar_page_free(uar->page);
	doorbell_poller_unlock();
	if (!last)
		return;
	for (enum uar_register reg = 0; reg < UAR_REGISTERS; reg++)
		free(uar->clients[reg].slots);
	free(uar);
}

static unsigned int users_of(const struct vb_mlx5_uar *uar)
{
	return uar ? uar->users : 0;
}

int uar_get_shared(struct vb_mlx5_uar **uar)
{
	struct vb_mlx5_uar **least = shared.uars;
	int err = 0;

	doorbell_poller_lock();
	if (shared.epoch != vb_epoch)
		shared = (typeof(shared)){ .epoch = vb_epoch };
	for (size_t i = 1; i < SHARED_UARS; i++)
		if (users_of(shared.uars[i]) < users_of(*least))
			least = &shared.uars[i];
	if (*least)
		(*least)->users++;
	else if (!(err = create(least)))
		(*least)->shared_at = least;
	*uar = *least;
	doorbell_poller_unlock();
	return err;
}
