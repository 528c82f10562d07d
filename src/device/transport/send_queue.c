// SPDX-License-Identifier: BSD-2-Clause
/* Posting send requests. */
#include "device/transport/send_queue.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "device/hca/adapter.h"
#include "device/queue/huge_pages.h"
#include "device/sched/linger.h"
#include "device/transport/fast_path.h"
#include "device/transport/posting.h"
#include "device/transport/transport.h"
#include "util/fork.h"

enum {
	MIN_INLINE_HEADER = 14
};

static void list_operations(struct vb_qp *qp)
{
	for (int op = 0; op < VB_WR_OPS; op++) {
		const bool has = (wr_rules[op].qp_types >> qp->type & 1) &&
				 qp_model_has(qp, wr_rules[op].op);

		qp->sq.ops |= has << op;
		qp->sq.inline_ops |= !wr_rules[op].lands_here << op;
	}
}

int send_queue_init(struct vb_qp *qp, const struct vb_qp_init *init, uint32_t own)
{
	struct vb_send_queue *sq = &qp->sq;
	const struct ibv_qp_cap *cap = &init->cap;
	/* ibv_wr_set_sge() does not ask whether there is room. */
	const uint32_t payload =
		vb_max(cap->max_inline_data, vb_max(cap->max_send_sge, 1) * sizeof(struct ibv_sge));
	const uint32_t drafts = cap->max_send_wr ? vb_roundup_pow2(cap->max_send_wr) : 0;
	const uint32_t slots = own ? vb_roundup_pow2(cap->max_send_wr + own) : drafts;

	*sq = (struct vb_send_queue){
		.mask = slots - 1,
		.stride = vb_align(sizeof(struct vb_wqe) + payload + init->max_tso_header,
				   VB_CACHE_LINE),
		.tso_header_at = sizeof(struct vb_wqe) + payload,
		.max_tso_header = init->max_tso_header,
		.first_draft = own ? slots : 0,
		.draft_mask = drafts - 1,
		.max_wr = cap->max_send_wr,
		.max_sge = cap->max_send_sge,
		.max_inline = cap->max_inline_data,
		.blocks = init->send_blocks,
		.forced_flags = qp->flags & VB_QP_SIGNAL_ALL ? IBV_SEND_SIGNALED : 0,
		.allocator = queue_allocator(qp->adapter, init->allocator, VB_BUFFER_QP),
	};
	list_operations(qp);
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
	const bool open = vb_load(&qp->sq.open_ops);

	*wqe = vb_sq_try_add(qp, op, wr_id, flags);
	if (likely(*wqe))
		return 0;
	if (!qp_model_has(qp, wr_rules[op].op))
		return vb_refuse(EINVAL, "a ConnectX has no %s; --model generic does",
				 wr_rules[op].name);
	if (!vb_sq_has(qp, op))
		return vb_refuse(EINVAL, "QP %#x is of type %s, which has no %s", qp->qpn,
				 qp_rules[qp->type].name, wr_rules[op].name);
	if (!open)
		return vb_refuse(EINVAL, "QP %#x is in %s; sends need RTS%s", qp->qpn,
				 state_name(state), state == IBV_QPS_ERR ? " first" : "");
	return vb_refuse(
		ENOMEM,
		"the send queue of QP %#x is full: it holds %u, and slots are freed only by polling a signaled request's completion",
		qp->qpn, qp->sq.max_wr);
}

int vb_wqe_set_sges(struct vb_qp *qp, struct vb_wqe *wqe, const struct ibv_sge *sg, size_t count)
{
	if (likely(vb_wqe_try_set_sges(qp, wqe, sg, count)))
		return 0;
	return vb_refuse(qp->driver == VB_DRIVER_MLX5_IB ? EINVAL : ENOMEM,
			 "num_sge is %zd; QP %#x takes up to %u", (ssize_t)count, qp->qpn,
			 qp->sq.max_sge);
}

int vb_wqe_add_inline(struct vb_qp *qp, struct vb_wqe *wqe, const void *data, size_t length)
{
	struct vb_reason why;

	if (likely(vb_wqe_try_add_inline(qp, wqe, data, length)))
		return 0;
	if (length > qp->sq.max_inline - wqe_inline_bytes(wqe))
		return vb_refuse(ENOMEM, "%zu bytes of inline data; QP %#x takes up to %u",
				 wqe_inline_bytes(wqe) + length, qp->qpn, qp->sq.max_inline);
	vb_reason_set(&why, "a %s brings data here, so it cannot be inline",
		      wr_rules[wqe->op].name);
	if (qp->driver == VB_DRIVER_GENERIC)
		return vb_refuse(EINVAL, "%s", why.text);
	if (length)
		vb_wqe_set_malformed(qp, wqe, why.text);
	return 0;
}

void vb_wqe_set_malformed(struct vb_qp *qp, struct vb_wqe *wqe, const char *why)
{
	wqe->op = VB_WR_NOP;
	wqe->status = IBV_WC_LOC_QP_OP_ERR;
	if (qp_sending(qp))
		vb_report("QP %#x wr_id %" PRIu64 ": local QP operation error: %s", qp->qpn,
			  wqe->wr_id, why);
}

int vb_sq_add_foreign(struct vb_qp *qp, enum vb_wr_op op, uint64_t wr_id, unsigned int flags)
{
	struct vb_reason why;
	struct vb_wqe *wqe;
	const int err = vb_sq_add(qp, VB_WR_NOP, wr_id, flags, &wqe);

	if (err)
		return err;
	vb_reason_set(&why, "the QP is of type %s, which has no %s", qp_rules[qp->type].name,
		      op == VB_WR_OPS ? "such opcode" : wr_rules[op].name);
	vb_wqe_set_malformed(qp, wqe, why.text);
	return 0;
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

/* Whether the program takes turns at writing with its peer, and so spins on its memory next. */
static bool answers_a_write(struct vb_qp *qp, uint32_t first)
{
	const bool answers = qp->resp.was_written && first == qp->sq.completed &&
			     send_queue_at(&qp->sq, qp->sq.posted - 1)->op == VB_WR_WRITE;

	qp->resp.was_written = false;
	return answers;
}

/* Gives up the QP's lock. */
static VB_NOINLINE void run_requester(struct vb_qp *qp, uint32_t first)
{
	struct lingering linger = { 0 };

	if (answers_a_write(qp, first))
		linger_begin(&linger);
	if (!(vb_check_hooks && vb_check_hooks->posted(qp, first)))
		requester_run(qp);
	vb_unlock(&qp->lock);
	linger_end(&linger);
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
	if (likely(fast_path_send(qp)))
		vb_unlock(&qp->lock);
	else
		run_requester(qp, first);
}

int vb_wqe_set_tso(struct vb_qp *qp, struct vb_wqe *wqe, const void *header, uint16_t length,
		   uint16_t mss)
{
	if (!header || length < MIN_INLINE_HEADER || length > qp->sq.max_tso_header)
		return vb_refuse(
			EINVAL,
			"the header is NULL, or its %u bytes are not between %d and max_tso_header, %u",
			length, MIN_INLINE_HEADER, qp->sq.max_tso_header);
	memcpy(wqe_tso_header(&qp->sq, wqe), header, length);
	wqe->frame = (struct vb_frame_request){ mss, length };
	return 0;
}
