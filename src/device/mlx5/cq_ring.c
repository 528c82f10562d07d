// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ring of CQEs behind a CQ, and its doorbells.
 *
 * A ring that the device allocated mirrors the CQ's own entries, so that verbs can poll as well.
 * A ring in the program's memory is all that its CQ has.
 */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "device/hca/hooks.h"
#include "device/mlx5/cqe.h"
#include "device/mlx5/ring_memory.h"
#include "device/mlx5/rings.h"
#include "device/mlx5/uar.h"
#include "device/queue/cq.h"
#include "device/sched/progress.h"

enum {
	CONSUMER_RECORD,
	ARMING_RECORD,
	INDEX_MASK = 0xffffff,
	/* Its sequence number is not the first, so every first request differs from it. */
	NO_REQUEST = 2 << 28,
};

struct cq_ring {
	struct vb_mlx5_cq_ring shape;
	struct vb_cq *cq;
	struct vb_buffer memory, records; /* of a mirror */
	uint32_t produced;
	uint32_t solicited_end; /* just past the last solicited entry */
	_Atomic uint32_t last_request;
	struct uar_client client;
	struct session session; /* its entries are not yet among those produced */
};

static bool is_mirror(const struct cq_ring *ring)
{
	return ring->records.memory;
}

uint32_t cq_ring_capacity(const struct vb_cq *cq)
{
	return cq->mlx5->shape.count - is_mirror(cq->mlx5);
}

static uint8_t *entry_at(const struct vb_mlx5_cq_ring *shape, uint32_t index)
{
	uint32_t slot = shape->collapsed ? 0 : index & (shape->count - 1);

	return (uint8_t *)shape->entries + (size_t)slot * shape->entry_size;
}

/* The owner bit flips with each pass. It is in the last byte, which programs spin on. */
static void write_entry(const struct vb_mlx5_cq_ring *shape, uint32_t index, struct cqe *cqe)
{
	size_t length =
		cqe->tail.op_own & MLX5_INLINE_SCATTER_64 ? shape->entry_size : sizeof(cqe->tail);

	mlx5dv_set_cqe_owner(&cqe->tail, !!(index & shape->count));
	ring_write(shape->umems.entries, entry_at(shape, index) + shape->entry_size - length,
		   (uint8_t *)(cqe + 1) - length, length);
}

static void mark_invalid(const struct vb_mlx5_cq_ring *shape)
{
	for (uint32_t index = 0; index < shape->count; index++)
		entry_at(shape, index)[shape->entry_size - 1] = MLX5_CQE_INVALID << 4;
}

/* A list of short entries has no owner bit. */
static void end_session(struct cq_ring *ring)
{
	const struct vb_mlx5_cq_ring *shape = &ring->shape;
	struct cqe cqe;

	for (uint32_t index = ring->session.count; index--;) {
		if (!session_entry(&ring->session, index, &cqe))
			continue;
		if (index)
			ring_write(shape->umems.entries,
				   entry_at(shape, ring->produced + index) + shape->entry_size -
					   sizeof(cqe.tail),
				   &cqe.tail, sizeof(cqe.tail));
		else
			write_entry(shape, ring->produced, &cqe);
	}
	ring->produced += ring->session.count;
	ring->session.count = 0;
}

void cq_ring_flush(struct vb_cq *cq)
{
	vb_lock(&cq->lock);
	end_session(cq->mlx5);
	vb_unlock(&cq->lock);
}

/* An event must find its entry, so an armed CQ holds none back. */
static bool may_compress(const struct vb_cq *cq, const struct vb_cqe *entry)
{
	return cq->compression && entry->flags & VB_CQE_FRAME && !entry->wc.status &&
	       cq->arming == VB_CQ_DISARMED;
}

static void add_entry(struct cq_ring *ring, const struct vb_cqe *entry)
{
	const bool compresses = may_compress(ring->cq, entry);
	struct cqe cqe;

	cqe_build(&cqe, entry, ring->shape.entry_size);
	/* Drivers expand a session without looking for the ring's end. */
	if (compresses && (ring->produced + ring->session.count) & (ring->shape.count - 1) &&
	    session_add(&ring->session, &cqe, ring->cq->compression))
		return;
	end_session(ring);
	if (compresses && session_add(&ring->session, &cqe, ring->cq->compression))
		return;
	write_entry(&ring->shape, ring->produced++, &cqe);
	if (entry->flags & VB_CQE_SOLICITED || entry->wc.status != IBV_WC_SUCCESS)
		ring->solicited_end = ring->produced;
}

/* How many entries the program has not taken, by its own word. */
static uint32_t unconsumed(const struct cq_ring *ring)
{
	uint32_t consumed = ring->produced;

	doorbell_read(ring->shape.umems.doorbell, ring->shape.doorbell + CONSUMER_RECORD,
		      &consumed);
	return (ring->produced - consumed) & INDEX_MASK;
}

void cq_ring_catch_up(struct vb_cq *cq)
{
	uint32_t left = unconsumed(cq->mlx5);

	while (cq_unpolled(cq) > left)
		cq_drop_oldest(cq);
}

void cq_ring_publish(struct vb_cq *cq)
{
	doorbell_write(cq->mlx5->shape.umems.doorbell, cq->mlx5->shape.doorbell + CONSUMER_RECORD,
		       (cq->mlx5->produced - cq_unpolled(cq)) & INDEX_MASK);
}

/* The record holds the whole of a request; only a first one of all zeros needs the UAR. */
static bool take_request(struct cq_ring *ring, uint32_t *request)
{
	if (!doorbell_read(ring->shape.umems.doorbell, ring->shape.doorbell + ARMING_RECORD,
			   request) ||
	    *request == vb_load(&ring->last_request) ||
	    (!*request && !uar_was_rung(ring->shape.uar, UAR_ARM)))
		return false;
	vb_store(&ring->last_request, *request);
	return true;
}

/* An entry that the program has not seen answers the request at once. Returns whether one did. */
static bool arm(struct cq_ring *ring, enum vb_cq_arming arming, uint32_t unseen)
{
	bool due = arming == VB_CQ_ARMED_SOLICITED ? ring->produced - ring->solicited_end < unseen
						   : unseen;

	ring->cq->arming = due ? VB_CQ_DISARMED : vb_max(ring->cq->arming, arming);
	return due;
}

bool cq_ring_arm(struct vb_cq *cq, unsigned int arming)
{
	return arm(cq->mlx5, arming, unconsumed(cq->mlx5));
}

static bool follow_arming(struct cq_ring *ring)
{
	uint32_t request;

	return take_request(ring, &request) &&
	       arm(ring, request & MLX5_CQ_DB_REQ_NOT_SOL ? VB_CQ_ARMED_SOLICITED : VB_CQ_ARMED,
		   (ring->produced - request) & INDEX_MASK);
}

static bool has_room(struct cq_ring *ring, const struct vb_cqe *entry)
{
	struct vb_cq *cq = ring->cq;
	bool ignores = cq->flags & VB_CQ_IGNORE_OVERRUN;

	if (!is_mirror(ring)) {
		/* Only the index's low bits count: DPDK keeps 16 of them. */
		const uint32_t taken = unconsumed(ring) % (2 * ring->shape.count);

		cq_release_slot(entry);
		return ignores ||
		       (taken + ring->session.count < ring->shape.count &&
			!vb_load(&cq->overrun)) ||
		       cq_overrun(cq);
	}
	cq_ring_catch_up(cq);
	/* A program that ignores overruns need never say what it has taken. */
	if (ignores && cq_unpolled(cq) == cq->capacity)
		cq_drop_oldest(cq);
	return cq_store(cq, entry);
}

bool cq_ring_append(struct vb_cq *cq, const struct vb_cqe *entry)
{
	struct cq_ring *ring = cq->mlx5;
	bool due = follow_arming(ring);

	if (!has_room(ring, entry))
		return due;
	add_entry(ring, entry);
	vb_progress_note_delivery();
	uar_expect_answer();
	return cq_fires(cq, entry) || due;
}

static bool take_doorbell(struct uar_client *client)
{
	struct cq_ring *ring = container_of(client, struct cq_ring, client);
	bool due;

	vb_lock(&ring->cq->lock);
	end_session(ring);
	due = follow_arming(ring);
	vb_unlock(&ring->cq->lock);
	if (due)
		cq_notify(ring->cq);
	return due;
}

int cq_ring_alloc(const struct vb_cq *cq, uint32_t capacity, struct vb_buffer *memory)
{
	struct vb_mlx5_cq_ring shape = { .count = capacity + 1, .entry_size = cq->cqe_size };
	int err = vb_buffer_alloc_pages(memory, (size_t)shape.count * shape.entry_size,
					cq->allocator, VB_BUFFER_CQ);

	shape.entries = memory->memory;
	if (!err)
		mark_invalid(&shape);
	return err;
}

/*
 * On the card the end of the old ring is an entry of its own, and the library steps over it.
 * So the unpolled entries, and the consumer index, move on by one.
 */
void cq_ring_move(struct vb_cq *cq, struct vb_buffer *memory)
{
	struct cq_ring *ring = cq->mlx5;
	const struct vb_mlx5_cq_ring old = ring->shape;
	const struct vb_buffer old_memory = ring->memory;

	ring->memory = *memory;
	*memory = old_memory;
	ring->shape.entries = ring->memory.memory;
	ring->shape.count = cq->capacity + 1;
	for (uint32_t index = ring->produced - cq_unpolled(cq); index != ring->produced; index++) {
		struct cqe cqe = { 0 };

		memcpy((uint8_t *)(&cqe + 1) - old.entry_size, entry_at(&old, index),
		       old.entry_size);
		write_entry(&ring->shape, index + 1, &cqe);
	}
	ring->produced++;
	ring->solicited_end++;
	cq_ring_publish(cq);
}

int vb_mlx5_cq_switch(struct vb_cq *cq, const struct vb_mlx5_cq_ring *next)
{
	struct cqe last = { .tail.op_own = MLX5_CQE_RESIZE_CQ << 4 };
	struct cq_ring *ring = cq->mlx5;
	bool fits;

	vb_lock(&cq->lock);
	end_session(ring);
	fits = unconsumed(ring) < vb_min(next->count, ring->shape.count);
	if (fits) {
		write_entry(&ring->shape, ring->produced++, &last);
		ring->shape.entries = next->entries;
		ring->shape.umems.entries = next->umems.entries;
		ring->shape.count = next->count;
		ring->shape.entry_size = next->entry_size;
		vb_store(&cq->cqe_size, next->entry_size);
	}
	vb_unlock(&cq->lock);
	return fits ? 0 : -EBUSY;
}

static void ring_free(struct cq_ring *ring)
{
	if (is_mirror(ring) && ring->shape.uar)
		vb_mlx5_uar_put(ring->shape.uar);
	vb_buffer_free(&ring->memory);
	vb_buffer_free(&ring->records);
	free(ring);
}

void cq_ring_free(struct vb_cq *cq)
{
	uar_disconnect(&cq->mlx5->client);
	ring_free(cq->mlx5);
}

static int alloc_mirror(struct cq_ring *ring)
{
	struct vb_mlx5_cq_ring *shape = &ring->shape;
	struct vb_cq *cq = ring->cq;
	int err;

	err = doorbell_alloc(&ring->records, &shape->doorbell) ?: uar_get_shared(&shape->uar)
		      ?: cq_ring_alloc(cq, cq->capacity, &ring->memory);
	shape->entries = ring->memory.memory;
	shape->count = cq->capacity + 1;
	shape->entry_size = cq->cqe_size;
	return err;
}

static int connect_doorbell(struct cq_ring *ring)
{
	__be32 *record = ring->shape.doorbell + ARMING_RECORD;

	/* CQs may share a UAR, where one's request hides another's. So the record must tell. */
	doorbell_write(ring->shape.umems.doorbell, record, NO_REQUEST);
	ring->client = (struct uar_client){ UAR_ARM, record, &ring->last_request, take_doorbell };
	return uar_connect(&ring->client, ring->shape.uar, ring->cq->number);
}

static int attach(struct vb_cq *cq, const struct vb_mlx5_cq_ring *shape)
{
	struct cq_ring *ring = malloc(sizeof(*ring));
	int err;

	if (!ring)
		return vb_refuse(ENOMEM, "no memory for the CQ's ring");
	*ring = (struct cq_ring){ .shape = *shape, .cq = cq, .last_request = NO_REQUEST };
	err = (shape->doorbell ? 0 : alloc_mirror(ring)) ?: connect_doorbell(ring);
	if (err) {
		ring_free(ring);
		return err;
	}
	vb_lock(&cq->lock);
	vb_store(&cq->cqe_size, ring->shape.entry_size);
	cq->mlx5 = ring;
	ring->produced = ring->solicited_end = vb_load(&cq->consumed);
	while (ring->produced != vb_load(&cq->produced)) {
		struct vb_cqe entry = *cq_entry_at(cq, ring->produced);

		entry.data = cq_data_of(cq_entry_at(cq, ring->produced));
		add_entry(ring, &entry);
	}
	if (is_mirror(ring))
		cq_ring_publish(cq);
	vb_unlock(&cq->lock);
	return 0;
}

int vb_mlx5_cq_attach(struct vb_cq *cq, struct vb_mlx5_cq_ring *ring)
{
	int err = cq->mlx5 ? 0 : attach(cq, ring);

	if (!err)
		*ring = cq->mlx5->shape;
	return err;
}

void vb_mlx5_cq_query(struct vb_cq *cq, struct vb_mlx5_cq_state *state)
{
	struct cq_ring *ring = cq->mlx5;

	if (ring)
		take_doorbell(&ring->client);
	vb_lock(&cq->lock);
	*state = (struct vb_mlx5_cq_state){
		.count = ring ? ring->shape.count : cq->capacity + 1,
		.entry_size = ring ? ring->shape.entry_size : cq->cqe_size,
		.produced = ring ? ring->produced : vb_load(&cq->produced),
		.consumed = ring ? ring->produced - unconsumed(ring) : vb_load(&cq->consumed),
		.arming = cq->arming,
	};
	vb_unlock(&cq->lock);
}
