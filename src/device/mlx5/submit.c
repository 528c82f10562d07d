// SPDX-License-Identifier: BSD-2-Clause
/* Turning a WQE in the card's format into a request of the device's send queue. */
#include <infiniband/mlx5dv.h>

#include "device/mem/mkey.h"
#include "device/mlx5/parser.h"
#include "device/mlx5/send_ring.h"
#include "device/transport/transport.h"

enum {
	/* Any WQE fits: at worst each segment has a few inline bytes, and needs an entry too. */
	WIDE_PAYLOAD = WQE_MAX_SEGMENTS * (sizeof(struct ibv_sge) + WQE_SEGMENT - 4),
};

static struct vb_wqe *last_request(struct vb_qp *qp)
{
	return send_queue_draft(&qp->sq, qp->sq.built - 1);
}

void submit_malformed(struct vb_qp *qp, const char *why)
{
	struct vb_wqe *wqe = last_request(qp);

	wqe->status = IBV_WC_LOC_QP_OP_ERR;
	if (qp_sending(qp))
		vb_report("QP %#x WQE %#x: local QP operation error: %s", qp->qpn, wqe->cookie,
			  why);
}

/*
 * A WQE is not bound by the capacities that its QP was created with, and may mix inline data with
 * pointers. The first such WQE moves the queue to wider slots, under a key of their own.
 */
static bool widen(struct vb_qp *qp)
{
	struct vb_send_queue *sq = &qp->sq;
	uint32_t stride = vb_align(sizeof(struct vb_wqe) + WIDE_PAYLOAD, MLX5_SEND_WQE_BB);
	/* It is the device's own memory, which does not count as pinned. */
	struct vb_mkey_attr attr = { .pdn = qp->pdn,
				     .access = IBV_ACCESS_ON_DEMAND,
				     .length = send_queue_slots(sq) * stride };
	struct vb_send_queue wide = { .mask = sq->mask,
				      .stride = stride,
				      .first_draft = sq->first_draft,
				      .draft_mask = sq->draft_mask };

	if (vb_buffer_alloc(&wide.ring, attr.length, NULL, VB_BUFFER_QP))
		return false;
	attr.address = (uintptr_t)wide.ring.memory;
	if (vb_mkey_create(VB_MKEY_REGION, &attr, &sq->mlx5->inline_key)) {
		vb_buffer_free(&wide.ring);
		return false;
	}
	for (uint32_t index = sq->completed; index != sq->posted; index++)
		memcpy(send_queue_at(&wide, index), send_queue_at(sq, index), sq->stride);
	for (uint32_t number = sq->committed; number != sq->built; number++)
		memcpy(send_queue_draft(&wide, number), send_queue_draft(sq, number), sq->stride);
	/* It may be a parent domain's, whose callback must not run under our locks. */
	sq->mlx5->narrow_queue = sq->ring;
	sq->ring = wide.ring;
	sq->stride = stride;
	return true;
}

static void put_inline(struct vb_wqe *wqe, const struct request *request)
{
	uint8_t *to = (uint8_t *)wqe->sg;

	wqe->flags |= IBV_SEND_INLINE;
	for (uint32_t i = 0; i < request->count; i++)
		to = mempcpy(to, request->pieces[i].data, request->pieces[i].sge.length);
}

/* Inline pieces go behind the list, which names them by the queue's own key. */
static void put_list(struct vb_qp *qp, struct vb_wqe *wqe, const struct request *request)
{
	uint8_t *to = (uint8_t *)&wqe->sg[request->count];

	wqe->num_sge = request->count;
	for (uint32_t i = 0; i < request->count; i++) {
		const struct piece *piece = &request->pieces[i];

		wqe->sg[i] = piece->sge;
		if (!piece->data)
			continue;
		wqe->sg[i].lkey = qp->sq.mlx5->inline_key->attr.key;
		wqe->sg[i].addr = to - (uint8_t *)qp->sq.ring.memory;
		to = mempcpy(to, piece->data, piece->sge.length);
	}
}

static bool put_data(struct vb_qp *qp, const struct request *request, struct vb_reason *why)
{
	size_t room = qp->sq.stride - sizeof(struct vb_wqe);
	uint32_t pointers = 0;
	uint64_t length = 0;
	bool fits;

	for (uint32_t i = 0; i < request->count; i++) {
		pointers += !request->pieces[i].data;
		length += request->pieces[i].sge.length;
	}
	fits = pointers ? pointers == request->count && pointers * sizeof(struct ibv_sge) <= room
			: length <= room;
	if (!fits && !qp->sq.mlx5->inline_key && !widen(qp))
		return vb_because(why, "no memory for a WQE of this size");
	last_request(qp)->length = vb_min(length, UINT32_MAX);
	if (pointers)
		put_list(qp, last_request(qp), request);
	else if (length)
		put_inline(last_request(qp), request);
	return true;
}

static bool suits(const struct vb_qp *qp, const struct request *request, struct vb_reason *why)
{
	return wr_rules[request->op].qp_types & 1U << qp->type ||
	       vb_because(why, "ctrl.opcode is %s, which a QP of type %s does not have",
			  wr_rules[request->op].name, qp_rules[qp->type].name);
}

static void put_headers(struct vb_qp *qp, const struct request *request)
{
	struct vb_wqe *wqe = last_request(qp);

	wqe->op = request->op;
	wqe->flags |= request->flags;
	wqe->imm = request->imm;
	wqe->rkey = request->rkey;
	wqe->target = request->target;
	wqe->remote_addr = request->remote_addr;
	wqe->dc_key = request->dc_key;
	wqe->av = request->av;
	if (request->op == VB_WR_ACTION)
		wqe->action = request->action;
	else if (qp->type == VB_QP_RAW)
		wqe->frame = request->frame;
	else
		wqe->atomic = request->atomic;
}

void submit_wqe(struct vb_qp *qp, const void *wqe, enum vb_wqe_origin origin)
{
	const struct recipient recipient = { qp->type, qp->qpn, qp->pdn, qp->port };
	struct vb_wqe *last = last_request(qp);
	struct request request;
	struct vb_reason why;
	bool parsed = wqe_parse(wqe, &recipient, &request, &why);

	last->flags = 0;
	last->origin = origin;
	last->opcode = request.opcode;
	last->stream = request.stream;
	if (parsed && suits(qp, &request, &why) && put_data(qp, &request, &why)) {
		put_headers(qp, &request);
		return;
	}
	if (request.action)
		request.action->release(request.action);
	submit_malformed(qp, why.text);
}

void vb_mlx5_sq_fill_raw(struct vb_qp *qp, const void *wqe)
{
	vb_lock(&qp->lock);
	submit_wqe(qp, wqe, VB_WQE_RAW);
	vb_unlock(&qp->lock);
}
