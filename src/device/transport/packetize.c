// SPDX-License-Identifier: BSD-2-Clause
/* The packets of one request of a connected QP. */
#include <string.h>

#include "device/mem/access.h"
#include "device/transport/dc.h"
#include "device/transport/loan.h"
#include "device/transport/transport.h"

bool request_gather(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset, void *to,
		    uint32_t length, struct vb_reason *why)
{
	const struct scatter list = { wqe->sg, wqe->num_sge, qp->pdn };

	if (wqe->flags & IBV_SEND_INLINE) {
		memcpy(to, (const char *)wqe->sg + offset, length);
		return true;
	}
	/* The whole list before the first packet, so that a bad entry changes no remote memory. */
	if (!offset && length < wqe->length &&
	    !scatter_check(&list, wqe->length, VB_FROM_MEMORY, why))
		return false;
	return scatter_transfer(&list, offset, to, length, VB_FROM_MEMORY, why);
}

bool request_check_unsent(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why)
{
	const struct scatter list = { wqe->sg, wqe->num_sge, qp->pdn };
	bool readable = true;

	if (!(wqe->flags & IBV_SEND_INLINE) && !wr_rules[wqe->op].lands_here) {
		vb_mkeys_lock();
		readable = scatter_check(&list, wqe->length, VB_FROM_MEMORY, why);
		vb_mkeys_unlock();
	}
	if (!readable)
		wqe->status = IBV_WC_LOC_PROT_ERR;
	return readable;
}

/* A duplicate must lie within its original, so the parts always end at the same offsets. */
static uint32_t read_part(const struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset)
{
	uint32_t part = read_part_bytes(qp->req.route.channel);

	if (!part)
		return wqe->length - offset;
	if (qp->req.probing)
		part = qp_mtu(qp);
	return vb_min(wqe->length - offset, part - offset % part);
}

static uint32_t window_of(const struct vb_qp *qp)
{
	return qp->req.route.channel->window >> qp->req.halvings;
}

/* The QP's own. */
static bool window_is_open(const struct vb_qp *qp, const struct vb_channel *channel, uint32_t span)
{
	const uint32_t in_flight = qp->req.send_psn - qp->req.acked_psn;

	if (unlikely(qp->req.probing))
		return !in_flight;
	return !channel->window || !in_flight ||
	       (uint64_t)(in_flight + span) << qp->mtu_shift <= window_of(qp);
}

/*
 * Fills in what depends on the operation. Returns how many bytes of the message the packet
 * covers.
 */
static uint32_t describe(const struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset,
			 uint32_t packet_bytes, struct vb_header *header)
{
	switch (header->op) {
	case VB_OP_SEND:
	case VB_OP_WRITE:
		header->length = vb_min(wqe->length - offset, packet_bytes);
		header->flags = (offset ? 0 : VB_FIRST) |
				(offset + header->length == wqe->length ? VB_LAST : 0);
		return header->length;
	case VB_OP_READ:
		header->va += offset;
		header->total = read_part(qp, wqe, offset);
		return header->total;
	case VB_OP_FLUSH:
		header->total = wqe->flush.length;
		header->imm = wqe->flush.placement | wqe->flush.selectivity
							     << VB_FLUSH_SELECTIVITY_SHIFT;
		return 0;
	case VB_OP_ATOMIC_WRITE:
		header->length = wqe->length;
		return 0;
	default:
		header->length = sizeof(wqe->atomic);
		return 0;
	}
}

static uint8_t extra_flags(const struct vb_qp *qp, const struct vb_wqe *wqe,
			   const struct vb_header *header, uint32_t span)
{
	const uint32_t quarter_window = window_of(qp) / 4 >> qp->mtu_shift;
	uint8_t flags = header->psn == wqe->first_psn && wqe->after_skip ? VB_SKIP : 0;

	if (header->flags & VB_LAST)
		return flags | wqe_last_flags(wqe) |
		       (wqe_awaits_ack(wqe) || (qp->slow & SLOW_SETUP) ? VB_ACK_REQUEST : 0);
	/* Within a long message, often enough to keep the window open. */
	if (!quarter_window || qp->req.probing || header->psn % quarter_window < span)
		return flags | VB_ACK_REQUEST;
	/* And before any pause, or the host's window would stay taken. */
	return host_window_is_spent(qp) || !window_is_open(qp, qp->req.route.channel, span + 1)
		       ? flags | VB_ACK_REQUEST
		       : flags;
}

static enum step lend(struct vb_qp *qp, struct vb_header *header, const struct vb_loan *loan)
{
	header->op = VB_OP_LOAN;
	if (!vb_loan_send(qp->req.route.channel, header, loan))
		return STEP_NO_ROOM;
	qp->req.send_psn += qp_psn_span(qp, loan->length);
	return STEP_SENT;
}

enum step request_send(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why)
{
	struct vb_requester *req = &qp->req;
	struct vb_channel *channel = req->route.channel;
	const struct wr_rule *rule = &wr_rules[wqe->op];
	const uint32_t offset = (req->send_psn - wqe->first_psn) << qp->mtu_shift;
	struct vb_header header = {
		.op = rule->op,
		.service = qp_rules[qp->type].service,
		.flags = VB_FIRST | VB_LAST,
		.mtu = qp->attr.path_mtu,
		.dest_qpn = req->peer_qpn,
		.dest_port = req->peer_port,
		.src_qpn = qp->qpn,
		.src_port = qp->port,
		.psn = req->send_psn,
		.pkey = qp_pkey(qp),
		.imm = rule->last_flags ? wqe->imm : 0,
		.va = rule->op == VB_OP_SEND ? 0 : wqe->remote_addr,
		.key = rule->op == VB_OP_SEND ? 0 : wqe->rkey,
		.total = wqe->length,
	};
	struct vb_loan loan;
	const bool is_long = unlikely(wqe->length - offset > VB_LEAST_LOAN);
	const bool lends =
		is_long && rule->op <= VB_OP_WRITE && loan_of_request(qp, wqe, offset, &loan);
	/* The packet ahead of a loan is as short as it may be. */
	const uint32_t bytes = describe(qp, wqe, offset,
					lends ? qp_mtu(qp) : qp_packet_bytes(qp, channel), &header);
	const uint32_t span = qp_psn_span(qp, bytes);
	void *payload;

	if (lends && offset)
		return lend(qp, &header, &loan);
	if (unlikely(qp->type == VB_QP_XRC_SEND))
		header.srqn = wqe->target;

	/* A card takes a max_rd_atomic of 0 for 1. */
	if ((rule->answered && req->reads >= (qp->attr.max_rd_atomic ?: 1U)) ||
	    !window_is_open(qp, channel, span))
		return STEP_WAIT;
	if (unlikely(channel->window) && qp_rules[qp->type].reliable &&
	    !host_window_take(qp, bytes))
		return STEP_WAIT;
	header.flags |= extra_flags(qp, wqe, &header, span);
	if (is_long && rule->op == VB_OP_READ && loan_suits_read(qp, wqe))
		header.imm = qp->attr.max_rd_atomic ?: 1;
	if (unlikely(qp->type == VB_QP_DCI) && !dci_announce(qp, &header, span))
		return STEP_NO_ROOM;
	payload = vb_channel_reserve(channel, header.length, false);
	if (unlikely(!payload))
		return STEP_NO_ROOM;
	if (rule->lands_here) {
		memcpy(payload, &wqe->atomic, header.length);
	} else if (unlikely(!request_gather(qp, wqe, offset, payload, header.length, why))) {
		wqe->status = IBV_WC_LOC_PROT_ERR;
		return STEP_FAILED;
	}
	vb_channel_commit(channel, &header);
	if (unlikely(qp->path.is_impaired))
		pace_note_sent(&req->pace, channel, header.length);

	req->reads += rule->answered;
	req->send_psn += span;
	req->next += req->send_psn == wqe->end_psn;
	return STEP_SENT;
}
