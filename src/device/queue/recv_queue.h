/* SPDX-License-Identifier: BSD-2-Clause */
/* Posted receives, of a QP or of an SRQ. The queue's owner locks it. */
#ifndef VB_DEVICE_QUEUE_RECV_QUEUE_H
#define VB_DEVICE_QUEUE_RECV_QUEUE_H

#include <infiniband/verbs.h>

#include "util/barrier.h"
#include "util/buffer.h"
#include "util/compiler.h"

struct vb_rqe {
	uint64_t wr_id;
	uint16_t num_sge;
	uint16_t cookie; /* comes back in the completion */
	struct ibv_sge sg[];
};

struct vb_recv_queue {
	struct vb_buffer ring;
	uint32_t mask, stride;
	uint32_t max_wr, max_sge;
	uint32_t empty_entry; /* what a scatter entry of no bytes holds */
	uint32_t posted, claimed;
	_Atomic uint32_t released; /* by polling */
	struct recv_ring *mlx5;	   /* once a program has taken the ring, the receives are there */
};

static inline size_t rqe_size(uint32_t num_sge)
{
	return sizeof(struct vb_rqe) + num_sge * sizeof(struct ibv_sge);
}

static inline struct vb_rqe *recv_queue_at(const struct vb_recv_queue *rq, uint32_t index)
{
	return (struct vb_rqe *)((char *)rq->ring.memory + (size_t)(index & rq->mask) * rq->stride);
}

/* Receives that no message has claimed. */
static inline uint32_t recv_queue_depth(const struct vb_recv_queue *rq)
{
	return rq->posted - rq->claimed;
}

/* With @keeps_empty, the driver hands an entry of no bytes to the card, which takes it for 2 GiB.
 */
int recv_queue_init(struct vb_recv_queue *rq, uint32_t max_wr, uint32_t max_sge, bool keeps_empty,
		    const struct vb_allocator *allocator, enum vb_buffer_use use);
void recv_queue_destroy(struct vb_recv_queue *rq);
int recv_queue_post(struct vb_recv_queue *rq, uint64_t wr_id, const struct ibv_sge *sg,
		    int num_sge);
/* The same for one scatter entry, if all goes well. Otherwise it changes nothing. */
bool recv_queue_try_post(struct vb_recv_queue *rq, uint64_t wr_id, const struct ibv_sge *sge);
/* Copies the oldest receive to @to and takes it off the queue. False if there is none. */
bool recv_queue_claim(struct vb_recv_queue *rq, struct vb_rqe *to);
/* Moves the receives to @to, an empty queue that is large enough, and swaps the two rings. */
void recv_queue_move(struct vb_recv_queue *rq, struct vb_recv_queue *to);

#endif
