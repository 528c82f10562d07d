// SPDX-License-Identifier: BSD-2-Clause
/* Posting send requests. */
#include "device/transport/send_queue.h"

#include <errno.h>
#include <string.h>

#include "device/hca/adapter.h"
#include "device/queue/huge_pages.h"
#include "device/transport/fast_path.h"
#include "device/transport/posting.h"
#include "device/transport/transport.h"
#include "util/fork.h"

/* A card's request is a run of 64-byte blocks, and what its headers leave is for inline data. */
enum {
	WQE_BLOCK = 64,
	MAX_WQE = 1024,
	CONNECTED_HEADERS = 192,
	DATAGRAM_HEADERS = 64,
	INLINE_HEADER = 4
};

static void list_operations(struct vb_qp *qp)
{
	for (int op = 0; op < VB_WR_OPS; op++) {
		qp->sq.ops |= (wr_rules[op].qp_types >> qp->type & 1) << op;
		qp->sq.inline_ops |= !wr_rules[op].lands_here << op;
	}
}

int send_queue_init(struct vb_qp *qp, struct ibv_qp_cap *cap, uint32_t own,
		    const struct vb_allocator *allocator)
{
	struct vb_send_queue *sq = &qp->sq;
	const bool datagrams = qp->type == VB_QP_UD;
	const uint32_t inline_limit =
		MAX_WQE - INLINE_HEADER - (datagrams ? DATAGRAM_HEADERS : CONNECTED_HEADERS);
	uint32_t payload, slots;

	if (cap->max_send_wr > VB_MAX_QP_WR)
		return vb_refuse(EINVAL, "max_send_wr is %u; the limit is %d", cap->max_send_wr,
				 VB_MAX_QP_WR);
	if (cap->max_send_sge > VB_MAX_SGE)
		return vb_refuse(EINVAL, "max_send_sge is %u; the limit is %d", cap->max_send_sge,
				 VB_MAX_SGE);
	if (cap->max_inline_data > inline_limit)
		return vb_refuse(EINVAL, "max_inline_data is %u; the limit is %u",
				 cap->max_inline_data, inline_limit);

	payload = vb_align(vb_max(cap->max_inline_data + INLINE_HEADER,
				  cap->max_send_sge * sizeof(struct ibv_sge)),
			   WQE_BLOCK);
	cap->max_inline_data = payload - INLINE_HEADER;
	if (cap->max_send_wr)
		cap->max_send_wr = vb_roundup_pow2(cap->max_send_wr);
	*sq = (struct vb_send_queue){
		.stride = vb_align(sizeof(struct vb_wqe) + payload, WQE_BLOCK),
		.max_wr = cap->max_send_wr,
		.max_sge = cap->max_send_sge,
		.max_inline = cap->max_inline_data,
		.forced_flags = qp->flags & VB_QP_SIGNAL_ALL ? IBV_SEND_SIGNALED : 0,
		.draft_mask = cap->max_send_wr - 1,
		.allocator = queue_allocator(qp->adapter, allocator, VB_BUFFER_QP),
	};
	list_operations(qp);
	slots = own ? vb_roundup_pow2(sq->max_wr + own) : sq->max_wr;
	sq->mask = slots - 1;
	sq->first_draft = own ? slots : 0;
	return vb_buffer_alloc(&sq->ring, send_queue_slots(sq) * sq->stride, sq->allocator,
			       VB_BUFFER_QP);
}

static VB_NOINLINE void copy_drafts(struct vb_send_queue *sq)
{
	for (uint32_t i = 0; i != sq->built - sq->committed; i++)
		memcpy(send_queue_at(sq, sq->posted + i), send_queue_draft(sq, sq->committed + i),
		       sq->stride);
}

VB_INLINE void send_queue_publish(struct vb_qp *qp)
{
	struct vb_send_queue *sq = &qp->sq;

	if (unlikely(!sq->is_sender))
		cq_add_sender(qp);
	if (unlikely(sq->first_draft))
		copy_drafts(sq);
	sq->posted += sq->built - sq->committed;
	sq->committed = sq->built;
}

struct vb_wqe *send_queue_post_own(struct vb_send_queue *sq, enum vb_wr_op op, uint64_t wr_id,
				   unsigned int flags)
{
	struct vb_wqe *wqe =
		wqe_start(send_queue_at(sq, sq->posted++), op, wr_id, flags | IBV_SEND_SIGNALED);

	wqe->internal = true;
	return wqe;
}

void send_queue_reset(struct vb_send_queue *sq)
{
	sq->own_completed = sq->completed - sq->committed;
	vb_store_release(&sq->released, sq->committed);
}

void wqe_release(struct vb_wqe *wqe)
{
	if (unlikely(wqe->op == VB_WR_ACTION) && wqe->action) {
		wqe->action->release(wqe->action);
		wqe->action = NULL;
	}
}

int vb_sq_begin(struct vb_qp *qp)
{
	if (unlikely(qp->epoch != vb_epoch))
		return vb_refuse_inherited();
	if (unlikely(qp->sq.mlx5))
		send_ring_poll(qp);
	vb_lock(&qp->sq.poster);
	return 0;
}

int vb_sq_add(struct vb_qp *qp, enum vb_wr_op op, uint64_t wr_id, unsigned int flags,
	      struct vb_wqe **wqe)
{
	/* Before the attempt, which may be refused in a state that the QP then leaves. */
	const enum ibv_qp_state state = qp_state(qp);

	*wqe = vb_sq_try_add(qp, op, wr_id, flags);
	if (likely(*wqe))
		return 0;
	if (!(qp->sq.ops >> op & 1))
		return vb_refuse(EINVAL, "QP %#x is of type %s, which has no %s", qp->qpn,
				 qp_rules[qp->type].name, wr_rules[op].name);
	if (state < IBV_QPS_RTS)
		return vb_refuse(EINVAL, "QP %#x is in %s; sends need RTS", qp->qpn,
				 state_name(state));
	return vb_refuse(
		ENOMEM,
		"the send queue of QP %#x is full: it holds %u, and slots are freed only by polling a signaled request's completion",
		qp->qpn, qp->sq.max_wr);
}

int vb_wqe_set_sges(struct vb_qp *qp, struct vb_wqe *wqe, const struct ibv_sge *sg, size_t count)
{
	if (likely(vb_wqe_try_set_sges(qp, wqe, sg, count)))
		return 0;
	return vb_refuse(ENOMEM, "num_sge is %zd; QP %#x takes up to %u", (ssize_t)count, qp->qpn,
			 qp->sq.max_sge);
}

int vb_wqe_add_inline(struct vb_qp *qp, struct vb_wqe *wqe, const void *data, size_t length)
{
	if (likely(vb_wqe_try_add_inline(qp, wqe, data, length)))
		return 0;
	if (wr_rules[wqe->op].lands_here)
		return vb_refuse(EINVAL, "a %s brings data here, so it cannot be inline",
				 wr_rules[wqe->op].name);
	return vb_refuse(ENOMEM, "%zu bytes of inline data; QP %#x takes up to %u",
			 wqe_inline_bytes(wqe) + length, qp->qpn, qp->sq.max_inline);
}

uint32_t vb_sq_max_inline(const struct vb_qp *qp)
{
	return qp->sq.max_inline;
}

void vb_sq_retract(struct vb_qp *qp)
{
	wqe_release(send_queue_draft(&qp->sq, --qp->sq.built));
}

void vb_sq_abort(struct vb_qp *qp)
{
	while (qp->sq.built != qp->sq.committed)
		vb_sq_retract(qp);
	vb_unlock(&qp->sq.poster);
}

void vb_sq_commit(struct vb_qp *qp)
{
	uint32_t first;

	if (unlikely(qp->sq.built == qp->sq.committed)) {
		vb_unlock(&qp->sq.poster);
		return;
	}
	vb_lock(&qp->lock);
	if (unlikely(qp->sq.mlx5))
		send_ring_account(qp);
	first = qp->sq.posted;
	send_queue_publish(qp);
	vb_unlock(&qp->sq.poster);
	if (unlikely(!fast_path_send(qp)) && !(vb_check_hooks && vb_check_hooks->posted(qp, first)))
		requester_run(qp);
	vb_unlock(&qp->lock);
}
