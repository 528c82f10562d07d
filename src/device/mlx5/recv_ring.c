// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ring of receive WQEs behind a receive queue or an SRQ. Nobody watches it: its doorbell
 * record is read when a message needs a receive.
 */
#include "device/mlx5/recv_ring.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "device/mlx5/ring_memory.h"

enum {
	SEGMENT = sizeof(struct mlx5_wqe_data_seg),
	BYTE_COUNT_MASK = 0x7fffffff,
};

struct posting {
	uint64_t wr_id;
	bool by_verbs;
};

struct recv_ring {
	struct vb_mlx5_recv_ring shape;
	struct vb_buffer memory, records; /* if the device allocated them */
	uint32_t next;		  /* of a linked list: the WQE that the next message takes */
	struct posting *postings; /* for each WQE of a ring that verbs can post to */
};

union recv_wqe {
	struct mlx5_wqe_srq_next_seg header;
	struct mlx5_wqe_data_seg data[VB_MLX5_MAX_RECV_WQE_BYTES / SEGMENT];
};

static union recv_wqe *wqe_at(const struct recv_ring *ring, uint32_t index)
{
	return (void *)((char *)ring->shape.entries + (size_t)index * ring->shape.stride);
}

static void link_to(struct recv_ring *ring, uint32_t index, uint32_t next)
{
	struct mlx5_wqe_srq_next_seg *header = (void *)wqe_at(ring, index);

	header->next_wqe_index = htobe16(next);
}

static uint32_t follower(const struct recv_ring *ring, const struct mlx5_wqe_srq_next_seg *header)
{
	return be16toh(header->next_wqe_index) & (ring->shape.count - 1);
}

void recv_ring_free(struct recv_ring *ring)
{
	if (!ring)
		return;
	vb_buffer_free(&ring->memory);
	vb_buffer_free(&ring->records);
	free(ring->postings);
	free(ring);
}

/* A list keeps one WQE back, so that a freed one always has another to follow. */
static int alloc_entries(struct recv_ring *ring, const struct vb_recv_queue *rq,
			 const struct vb_allocator *allocator)
{
	struct vb_mlx5_recv_ring *shape = &ring->shape;
	int err;

	shape->stride = vb_roundup_pow2(vb_max(rq->max_sge, 1) + shape->has_header) * SEGMENT;
	shape->count = vb_max(vb_roundup_pow2(rq->max_wr + shape->linked),
			      MLX5_SEND_WQE_BB / shape->stride);
	shape->tail = shape->count - 1;
	ring->postings = calloc(shape->count, sizeof(*ring->postings));
	if (!ring->postings)
		return vb_refuse(ENOMEM, "no memory for the receive ring");
	err = vb_buffer_alloc_pages(&ring->memory, (size_t)shape->count * shape->stride, allocator,
				    shape->linked ? VB_BUFFER_SRQ : VB_BUFFER_QP);
	shape->entries = ring->memory.memory;
	for (uint32_t index = 0; !err && shape->linked && index < shape->tail; index++)
		link_to(ring, index, index + 1);
	return err || shape->doorbell ? err : doorbell_alloc(&ring->records, &shape->doorbell);
}

int recv_ring_create(const struct vb_recv_queue *rq, const struct vb_mlx5_recv_ring *shape,
		     const struct vb_allocator *allocator, struct recv_ring **created)
{
	struct recv_ring *ring = calloc(1, sizeof(*ring));
	int err;

	if (!ring)
		return vb_refuse(ENOMEM, "no memory for the receive ring");
	ring->shape = *shape;
	err = shape->entries ? 0 : alloc_entries(ring, rq, allocator);
	if (err)
		recv_ring_free(ring);
	else
		*created = ring;
	return err;
}

const struct vb_mlx5_recv_ring *recv_ring_shape(const struct recv_ring *ring)
{
	return &ring->shape;
}

void recv_ring_install(struct vb_recv_queue *rq, struct recv_ring *ring)
{
	const uint32_t end = rq->posted;

	rq->mlx5 = ring;
	if (!ring->postings)
		return;
	rq->posted = rq->claimed;
	doorbell_write(ring->shape.umems.doorbell, ring->shape.doorbell, (uint16_t)rq->posted);
	while (rq->posted != end) {
		const struct vb_rqe *rqe = recv_queue_at(rq, rq->posted);

		recv_ring_post(rq, rqe->wr_id, rqe->sg, rqe->num_sge);
	}
}

void recv_ring_reset(struct vb_recv_queue *rq)
{
	rq->posted = rq->claimed = 0;
	vb_store(&rq->released, 0);
	doorbell_write(rq->mlx5->shape.umems.doorbell, rq->mlx5->shape.doorbell, 0);
}

void recv_ring_catch_up(struct vb_recv_queue *rq)
{
	uint32_t rung = rq->claimed;

	doorbell_read(rq->mlx5->shape.umems.doorbell, rq->mlx5->shape.doorbell, &rung);
	rq->posted = rq->claimed + (uint16_t)(rung - rq->claimed);
}

void recv_ring_post(struct vb_recv_queue *rq, uint64_t wr_id, const struct ibv_sge *sg, int num_sge)
{
	struct recv_ring *ring = rq->mlx5;
	struct vb_mlx5_recv_ring *shape = &ring->shape;
	uint32_t index = shape->linked ? shape->head : rq->posted & (shape->count - 1);
	struct mlx5_wqe_data_seg *first = (void *)wqe_at(ring, index), *data;

	data = first + shape->has_header;
	for (int i = 0; i < num_sge; i++)
		if (sg[i].length || rq->empty_entry)
			mlx5dv_set_data_seg(data++, sg[i].length & BYTE_COUNT_MASK, sg[i].lkey,
					    sg[i].addr);
	if (data < first + shape->stride / SEGMENT)
		mlx5dv_set_data_seg(data, 0, MLX5_INVALID_LKEY, 0);
	if (shape->linked)
		shape->head = follower(ring, (void *)first);
	ring->postings[index] = (struct posting){ wr_id, true };
	doorbell_write(shape->umems.doorbell, shape->doorbell, (uint16_t)++rq->posted);
}

static void read_scatter_list(const struct vb_recv_queue *rq, const union recv_wqe *wqe,
			      struct vb_rqe *to)
{
	const struct vb_mlx5_recv_ring *shape = &rq->mlx5->shape;
	const struct mlx5_wqe_data_seg *data = wqe->data + shape->has_header;

	to->num_sge = 0;
	for (; data < wqe->data + shape->stride / SEGMENT; data++) {
		uint32_t length = be32toh(data->byte_count) & BYTE_COUNT_MASK;

		if (be32toh(data->lkey) == MLX5_INVALID_LKEY)
			return;
		/* To the card a count of zero means 2 GiB. */
		to->sg[to->num_sge++] =
			(struct ibv_sge){ be64toh(data->addr), length ?: UINT32_C(1) << 31,
					  be32toh(data->lkey) };
	}
}

/* The library's part: it alone knows the wr_id, and gives the WQE back to the list. */
static uint64_t take_posting(struct recv_ring *ring, uint32_t index)
{
	struct posting *posting = ring->postings ? &ring->postings[index] : NULL;

	if (!posting || !posting->by_verbs)
		return 0;
	posting->by_verbs = false;
	if (ring->shape.linked) {
		link_to(ring, ring->shape.tail, index);
		ring->shape.tail = index;
	}
	return posting->wr_id;
}

bool recv_ring_claim(struct vb_recv_queue *rq, struct vb_rqe *to)
{
	struct recv_ring *ring = rq->mlx5;
	uint32_t index = ring->shape.linked ? ring->next : rq->claimed & (ring->shape.count - 1);
	union recv_wqe wqe;

	recv_ring_catch_up(rq);
	if (!recv_queue_depth(rq) ||
	    !ring_read(ring->shape.umems.entries, wqe_at(ring, index), &wqe, ring->shape.stride))
		return false;
	read_scatter_list(rq, &wqe, to);
	to->wr_id = take_posting(ring, index);
	to->cookie = ring->shape.linked ? index : rq->claimed;
	ring->next = follower(ring, &wqe.header);
	rq->claimed++;
	return true;
}

void recv_ring_query(struct vb_recv_queue *rq, struct vb_mlx5_counters *counters)
{
	if (rq->mlx5)
		recv_ring_catch_up(rq);
	*counters = (struct vb_mlx5_counters){ rq->claimed, rq->posted };
}

int vb_mlx5_srq_attach(struct vb_srq *srq, struct vb_mlx5_recv_ring *shape)
{
	struct recv_ring *ring = NULL;
	int err = 0;

	if (srq->type == IBV_SRQT_TM)
		return vb_refuse(EOPNOTSUPP, "the ring of a tag-matching SRQ cannot be taken");
	if (!shape->entries)
		shape->linked = shape->has_header = true;
	if (!srq->rq.mlx5)
		err = recv_ring_create(&srq->rq, shape, srq->allocator, &ring);
	if (err)
		return err;
	vb_lock(&srq->lock);
	if (ring)
		recv_ring_install(&srq->rq, ring);
	*shape = srq->rq.mlx5->shape;
	vb_unlock(&srq->lock);
	return 0;
}

void vb_mlx5_srq_query(struct vb_srq *srq, struct vb_mlx5_counters *counters)
{
	vb_lock(&srq->lock);
	recv_ring_query(&srq->rq, counters);
	vb_unlock(&srq->lock);
}
