// SPDX-License-Identifier: BSD-2-Clause
/* Posted receives. */
#include "device/queue/recv_queue.h"

#include <errno.h>

#include "device/hca/hooks.h"
#include "util/explain.h"

static void rqe_fill(struct vb_rqe *rqe, uint64_t wr_id, uint16_t cookie, const struct ibv_sge *sg,
		     int num_sge)
{
	rqe->wr_id = wr_id;
	rqe->num_sge = num_sge;
	rqe->cookie = cookie;
	for (int i = 0; i < num_sge; i++)
		rqe->sg[i] = sg[i];
}

static void rqe_copy(struct vb_rqe *to, const struct vb_rqe *from)
{
	rqe_fill(to, from->wr_id, from->cookie, from->sg, from->num_sge);
}

int recv_queue_init(struct vb_recv_queue *rq, uint32_t max_wr, uint32_t max_sge, bool keeps_empty,
		    const struct vb_allocator *allocator, enum vb_buffer_use use)
{
	const uint32_t slots = max_wr ? vb_roundup_pow2(max_wr) : 0;

	*rq = (struct vb_recv_queue){
		.mask = slots - 1,
		.stride = rqe_size(max_sge),
		.max_wr = max_wr,
		.max_sge = max_sge,
		.empty_entry = keeps_empty ? UINT32_C(1) << 31 : 0,
	};
	return vb_buffer_alloc(&rq->ring, (size_t)slots * rq->stride, allocator, use);
}

void recv_queue_destroy(struct vb_recv_queue *rq)
{
	recv_ring_free(rq->mlx5);
	vb_buffer_free(&rq->ring);
}

static bool is_full(struct vb_recv_queue *rq)
{
	return rq->posted - vb_load_acquire(&rq->released) >= rq->max_wr;
}

static void append(struct vb_recv_queue *rq, uint64_t wr_id, const struct ibv_sge *sg, int num_sge)
{
	const uint32_t index = rq->posted++;
	struct vb_rqe *rqe = recv_queue_at(rq, index);

	rqe_fill(rqe, wr_id, index, sg, num_sge);
	for (int i = 0; i < num_sge; i++)
		if (unlikely(!sg[i].length))
			rqe->sg[i].length = rq->empty_entry;
}

VB_INLINE bool recv_queue_try_post(struct vb_recv_queue *rq, uint64_t wr_id,
				   const struct ibv_sge *sge)
{
	if (unlikely(rq->mlx5 || is_full(rq) || !rq->max_sge || !sge))
		return false;
	append(rq, wr_id, sge, 1);
	return true;
}

int recv_queue_post(struct vb_recv_queue *rq, uint64_t wr_id, const struct ibv_sge *sg, int num_sge)
{
	if (unlikely(rq->mlx5))
		recv_ring_catch_up(rq);
	/* Of the two faults, an SRQ's driver looks for the second first. */
	if (unlikely(is_full(rq)) &&
	    (rq->ring.use != VB_BUFFER_SRQ || (uint32_t)num_sge <= rq->max_sge))
		return vb_refuse(
			ENOMEM,
			"the receive queue is full: it holds %u, and a slot is free only once its completion is polled",
			rq->max_wr);
	if (unlikely((uint32_t)num_sge > rq->max_sge))
		return vb_refuse(EINVAL, "num_sge is %d; the receive queue takes up to %u", num_sge,
				 rq->max_sge);
	if (unlikely(num_sge && !sg))
		return vb_refuse(EINVAL, "num_sge is %d, but sg_list is NULL", num_sge);
	if (unlikely(rq->mlx5))
		recv_ring_post(rq, wr_id, sg, num_sge);
	else
		append(rq, wr_id, sg, num_sge);
	return 0;
}

bool recv_queue_claim(struct vb_recv_queue *rq, struct vb_rqe *to)
{
	if (unlikely(rq->mlx5))
		return recv_ring_claim(rq, to);
	if (unlikely(!recv_queue_depth(rq)))
		return false;
	rqe_copy(to, recv_queue_at(rq, rq->claimed++));
	return true;
}

void recv_queue_move(struct vb_recv_queue *rq, struct vb_recv_queue *to)
{
	const struct vb_buffer old = rq->ring;

	for (uint32_t index = rq->claimed; index != rq->posted; index++)
		rqe_copy(recv_queue_at(to, index), recv_queue_at(rq, index));
	rq->ring = to->ring;
	rq->mask = to->mask;
	rq->max_wr = to->max_wr;
	to->ring = old;
}
