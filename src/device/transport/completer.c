// SPDX-License-Identifier: BSD-2-Clause
/* The requester's other half: acts on acknowledgements and responses. */
#include <stdio.h>
#include <string.h>

#include "device/mem/access.h"
#include "device/transport/dc.h"
#include "device/transport/loan.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"

static const enum ibv_wc_status nak_status[] = {
	[VB_NAK_INVALID_REQUEST - VB_SYNDROME_NAK] = IBV_WC_REM_INV_REQ_ERR,
	[VB_NAK_ACCESS - VB_SYNDROME_NAK] = IBV_WC_REM_ACCESS_ERR,
	[VB_NAK_OPERATION - VB_SYNDROME_NAK] = IBV_WC_REM_OP_ERR,
};

/* The text that a responder of ours attaches to a NAK. */
static const char *reason_in(const struct vb_packet *packet, struct vb_reason *why)
{
	const size_t length = vb_min(packet->header.length, sizeof(why->text) - 1);

	if (!length)
		return "the responder gave no reason";
	memcpy(why->text, packet->payload, length);
	why->text[length] = '\0';
	return why->text;
}

static void advance_to(struct vb_qp *qp, uint32_t psn)
{
	if (psn == qp->req.acked_psn)
		return;
	qp->req.acked_psn = psn;
	requester_retire(qp);
	retry_progress(qp);
}

/*
 * Takes all PSNs before @psn for acknowledged. Returns false, having gone as far as it can, if
 * one of them still lacks its response, which must then have been lost.
 */
static VB_INLINE bool acknowledge_before(struct vb_qp *qp, uint32_t psn)
{
	uint32_t reached = qp->req.acked_psn;

	for (uint32_t index = qp->sq.completed; (int32_t)(psn - reached) > 0; index++) {
		const struct vb_wqe *wqe = send_queue_at(&qp->sq, index);

		if (unlikely(wr_rules[wqe->op].answered)) {
			advance_to(qp, reached);
			retry_after_gap(qp);
			return false;
		}
		reached = wqe->end_psn;
	}
	advance_to(qp, psn);
	return true;
}

static void on_nak(struct vb_qp *qp, const struct vb_packet *packet)
{
	const uint8_t syndrome = packet->header.syndrome;
	const size_t code = syndrome & ~VB_SYNDROME_KIND;
	struct vb_reason why;

	if ((syndrome & VB_SYNDROME_KIND) == VB_SYNDROME_RNR)
		retry_after_rnr(qp, code);
	else if (syndrome == VB_NAK_SEQUENCE)
		retry_after_nak(qp);
	else if (syndrome == VB_NAK_LOAN && qp->req.route.channel->member)
		loan_was_refused(qp);
	else if ((syndrome & VB_SYNDROME_KIND) == VB_SYNDROME_NAK && code < ARRAY_SIZE(nak_status))
		requester_fail(qp, nak_status[code], reason_in(packet, &why));
	else
		requester_fail(qp, IBV_WC_BAD_RESP_ERR,
			       "the acknowledgement has an unknown syndrome");
}

/* Returns how many bytes of the request's data @header answers, or -1 if it does not fit. */
static int64_t answered_bytes(const struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset,
			      const struct vb_header *header)
{
	const uint32_t left = wqe->length - offset;

	if (wqe->op == VB_WR_READ && header->op == VB_OP_READ_RESPONSE) {
		const bool whole_mtus = header->length && !(header->length % qp_mtu(qp));

		return header->length == left || (header->length < left && whole_mtus)
			       ? (int64_t)header->length
			       : -1;
	}
	if (header->op == VB_OP_ATOMIC_ACK)
		return wr_rules[wqe->op].lands_here && wqe->op != VB_WR_READ ? (int64_t)wqe->length
									     : -1;
	return wr_rules[wqe->op].answered && !wr_rules[wqe->op].lands_here && !header->length ? 0
											      : -1;
}

static bool place_response(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset, void *bytes,
			   uint32_t length, struct vb_reason *why)
{
	const struct scatter list = { wqe->sg, wqe->num_sge, qp->pdn };

	if (length == wqe->length && cq_carries(qp->send_cq, qp->scatter_responses, length) &&
	    wqe->flags & IBV_SEND_SIGNALED && !wqe->internal && wqe->origin != VB_WQE_RAW)
		return complete_with_data(qp, bytes, why);
	/* The whole list first, so that a bad entry changes no memory. */
	if (!offset && length && (list.count > 1 || length < wqe->length) &&
	    !scatter_check(&list, wqe->length, VB_TO_MEMORY, why))
		return false;
	return scatter_transfer(&list, offset, bytes, length, VB_TO_MEMORY, why);
}

static void on_response(struct vb_qp *qp, const struct vb_packet *packet)
{
	struct vb_requester *req = &qp->req;
	const struct vb_wqe *wqe = send_queue_at(&qp->sq, qp->sq.completed);
	const uint32_t last_psn = wqe->end_psn; /* a completion gives the request's slot up */
	const uint32_t offset = (req->acked_psn - wqe->first_psn) << qp->mtu_shift;
	const int64_t length = answered_bytes(qp, wqe, offset, &packet->header);
	const uint32_t part = read_part_bytes(req->route.channel);
	uint64_t wide = packet->header.va;
	uint32_t narrow = htobe32(wide); /* a card leaves only 8-byte results in host order */
	void *bytes = (void *)packet->payload;
	struct vb_reason why;
	uint32_t end_psn;

	if (unlikely(length < 0)) {
		requester_fail(
			qp, IBV_WC_BAD_RESP_ERR,
			"the response does not fit the request; do both QPs have the same path MTU?");
		return;
	}
	if (unlikely(vb_check_hooks) && !offset && req->route.channel->member &&
	    packet->header.total && qp->attr.max_rd_atomic > packet->header.total)
		vb_check_hooks->overasked(qp, packet->header.total);
	if (packet->header.op == VB_OP_ATOMIC_ACK)
		bytes = length == sizeof(narrow) ? (void *)&narrow : &wide;
	if (!place_response(qp, wqe, offset, bytes, length, &why)) {
		requester_fail(qp, IBV_WC_LOC_PROT_ERR, why.text);
		return;
	}
	end_psn = req->acked_psn + qp_psn_span(qp, length);
	/* Not by VB_LAST: this may answer a probe, which asked for less than is asked for now. */
	if (req->reads && (end_psn == last_psn || (part && !((offset + length) % part))))
		req->reads--;
	advance_to(qp, end_psn);
}

static void on_loan(struct vb_qp *qp, const struct vb_header *header)
{
	struct vb_requester *req = &qp->req;
	const struct vb_wqe *wqe = send_queue_at(&qp->sq, qp->sq.completed);
	const uint32_t end_psn = req->acked_psn + qp_psn_span(qp, header->total);

	if (loan_take_response(qp, wqe, (req->acked_psn - wqe->first_psn) << qp->mtu_shift,
			       header)) {
		req->reads -= req->reads && end_psn == wqe->end_psn;
		advance_to(qp, end_psn);
	} else {
		/* The responses behind this one show a gap that is no loss. */
		req->went_back = true;
		loan_was_refused(qp);
	}
}

/* The responder speaks of a PSN that is not in flight. */
static VB_COLD void on_stray(struct vb_qp *qp, const struct vb_header *header, int32_t ahead)
{
	const bool is_ack = header->op == VB_OP_ACK && !(header->syndrome & VB_SYNDROME_KIND);
	struct vb_reason why;

	if (is_ack && ahead == -1)
		retry_invited(qp);
	/* An ACK or NAK that is merely late says nothing; on a lossless link no NAK is. */
	if (header->op != VB_OP_ACK || (ahead < 0 && (is_ack || retry_link_is_lossy(qp))))
		return;
	vb_reason_set(
		&why,
		"QP %#x expects PSN %#x, and this one sends %#x: its rq_psn must be our sq_psn",
		qp->req.peer_qpn, (header->psn + is_ack) & VB_PSN_MASK,
		qp->req.acked_psn & VB_PSN_MASK);
	retry_unheard(qp, why.text);
}

/* Any other packet answers the request at @psn, and acknowledges all before it. */
static VB_NOINLINE void on_answer(struct vb_qp *qp, const struct vb_packet *packet, uint32_t psn)
{
	struct vb_reason why;

	if (packet->header.op == VB_OP_IGNORED)
		retry_unheard(qp, reason_in(packet, &why));
	else if (packet->header.syndrome == VB_NAK_NOT_CONNECTED && qp->type == VB_QP_DCI)
		dci_not_connected(qp, psn);
	else if (!acknowledge_before(qp, psn))
		return;
	else if (packet->header.op == VB_OP_ACK)
		on_nak(qp, packet);
	else if (packet->header.op == VB_OP_LOAN_RESPONSE)
		on_loan(qp, &packet->header);
	else
		on_response(qp, packet);
}

void completer_receive(struct vb_qp *qp, const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	struct vb_requester *req = &qp->req;
	const int32_t ahead = vb_psn_diff(header->psn, req->acked_psn);
	const uint32_t psn = req->acked_psn + ahead;

	if (unlikely(!qp_sending(qp) || req->acked_psn == req->free_psn))
		return;
	if (unlikely(ahead < 0 || (uint32_t)ahead >= req->free_psn - req->acked_psn))
		on_stray(qp, header, ahead);
	else if (likely(header->op == VB_OP_ACK && !(header->syndrome & VB_SYNDROME_KIND)))
		acknowledge_before(qp, psn + 1);
	else
		on_answer(qp, packet, psn);
}
