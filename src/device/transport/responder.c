// SPDX-License-Identifier: BSD-2-Clause
/* The responder of a connected QP: checks each request's packet, and answers for its outcome. */
#include "device/mem/access.h"
#include "device/transport/dc.h"
#include "device/transport/execute.h"
#include "device/transport/loan.h"
#include "device/transport/xrc_responder.h"
#include "fabric/counters.h"

/* What a failure does. The event is raised only if there is no receive to complete. */
static const struct {
	uint8_t nak;
	enum ibv_wc_status status;
	enum ibv_event_type event;
} failures[] = {
	[INVALID] = { VB_NAK_INVALID_REQUEST, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR },
	[DENIED] = { VB_NAK_ACCESS, IBV_WC_LOC_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR },
	[RECEIVE_TOO_SHORT] = { VB_NAK_INVALID_REQUEST, IBV_WC_LOC_LEN_ERR, IBV_EVENT_QP_REQ_ERR },
	[RECEIVE_PROTECTED] = { VB_NAK_OPERATION, IBV_WC_LOC_PROT_ERR, IBV_EVENT_QP_FATAL },
};

void responder_start(struct vb_qp *qp, uint32_t psn)
{
	struct vb_responder *resp = &qp->resp;

	resp->psn = psn;
	resp->msn = resp->accepted = resp->answered = resp->answered_once = 0;
	resp->established = resp->nak_sent = resp->in_message = resp->ack_due = false;
}

/* The bytes of its message that a packet carries or asks for. */
static uint32_t message_bytes(const struct vb_header *header)
{
	return header->op < VB_OP_READ	  ? header->length
	       : header->op == VB_OP_READ ? header->total
					  : 0;
}

static enum verdict check_order(const struct vb_qp *qp, const struct vb_header *header,
				struct vb_reason *why)
{
	const struct vb_responder *resp = &qp->resp;
	const bool first = header->flags & VB_FIRST;

	if (unlikely(first == resp->in_message || (!first && header->op != resp->op)))
		return fail(INVALID, why, "the packets of a message are out of order");
	if (!(header->flags & VB_LAST) &&
	    unlikely(op_rules[header->op].answered ||
		     (header->flags & (VB_IMMEDIATE | VB_INVALIDATE))))
		return fail(INVALID, why, "a packet that must end its message does not");
	return ACCEPTED;
}

static enum verdict check_length(const struct vb_qp *qp, const struct vb_header *header,
				 struct vb_reason *why)
{
	const uint32_t bytes = message_bytes(header);

	if (unlikely(header->mtu != qp->attr.path_mtu) && header->mtu &&
	    header->mtu <= IBV_MTU_4096 && bytes > vb_min(vb_mtu_bytes(header->mtu), qp_mtu(qp)))
		return fail(INVALID, why,
			    "the path MTUs differ: the requester has %u, QP %#x has %u",
			    vb_mtu_bytes(header->mtu), qp->qpn, qp_mtu(qp));
	if (header->op < VB_OP_READ &&
	    unlikely(bytes > qp_max_payload(qp, qp->resp.route.channel) ||
		     (!(header->flags & VB_LAST) && (!bytes || bytes % qp_mtu(qp)))))
		return fail(INVALID, why,
			    "a packet of %u bytes does not fit the path MTU of QP %#x, %u", bytes,
			    qp->qpn, qp_mtu(qp));
	if (unlikely(header->op != VB_OP_FLUSH &&
		     vb_max(header->total, qp->resp.offset + (uint64_t)bytes) > VB_MAX_MESSAGE))
		return fail(INVALID, why, "the message is longer than max_msg_sz");
	return ACCEPTED;
}

static enum verdict check_operation(struct vb_qp *qp, const struct vb_header *header,
				    struct vb_reason *why)
{
	const struct op_rule *rule = &op_rules[header->op];

	if (unlikely(rule->qp_rights & ~qp_remote_rights(qp))) {
		if (rule->qp_rights & qp->attr.qp_access_flags)
			return fail(INVALID, why, "QP %#x has a max_dest_rd_atomic of 0", qp->qpn);
		return fail(INVALID, why, "the qp_access_flags of QP %#x lack %s", qp->qpn,
			    access_flag_name(rule->qp_rights));
	}
	if (!rule->answered)
		return ACCEPTED;
	if (!qp_rules[qp->type].reliable)
		return fail(INVALID, why, "QP %#x is not reliable, and cannot answer", qp->qpn);
	if (!qp_model_has(qp, header->op))
		return fail(INVALID, why,
			    "QP %#x is of a ConnectX, which has no flush or atomic write", qp->qpn);
	if (responses_owed(qp) >= (qp->attr.max_dest_rd_atomic ?: 1U))
		return fail(
			INVALID, why,
			"more READs and atomics came at once than the max_dest_rd_atomic of QP %#x, %u; the requester's max_rd_atomic must not be above it",
			qp->qpn, qp->attr.max_dest_rd_atomic);
	return response_next(qp) ? ACCEPTED : BUSY;
}

static enum verdict check_target(struct vb_qp *qp, const struct vb_header *header,
				 struct vb_reason *why)
{
	if (likely(!qp->dynamic))
		return ACCEPTED;
	if (qp->type == VB_QP_DCT)
		return dct_admits(qp) ? ACCEPTED
				      : fail(DENIED, why,
					     "the DC access key is not that of DCT %#x", qp->qpn);
	return xrc_responder_select_srq(qp, header->srqn, why) ? ACCEPTED : INVALID;
}

static enum verdict check_packet(struct vb_qp *qp, const struct vb_header *header,
				 struct vb_reason *why)
{
	const enum verdict verdict = check_order(qp, header, why) ?: check_length(qp, header, why);

	return verdict ?: check_target(qp, header, why) ?: check_operation(qp, header, why);
}

static VB_COLD void on_duplicate(struct vb_qp *qp, const struct vb_header *header)
{
	struct vb_responder *resp = &qp->resp;

	vb_count(qp->port, VB_COUNT_DUPLICATES, 1);
	if (!op_rules[header->op].answered) {
		/* An ACK beyond a response that is yet to be asked for would report it lost. */
		const uint32_t psn = response_psn_after(qp, header->psn) - 1;
		const bool supersedes = !resp->ack_due || (resp->syndrome == VB_SYNDROME_ACK &&
							   vb_psn_diff(psn, resp->ack_psn) > 0);

		if ((header->flags & (VB_ACK_REQUEST | VB_LAST)) && supersedes)
			response_acknowledge(qp, VB_SYNDROME_ACK, psn, NULL);
	} else if (!response_replay(qp, header)) {
		response_ignore(resp->route.channel, header,
				"QP %#x expects PSN %#x, not %#x: its rq_psn must be our sq_psn",
				qp->qpn, resp->psn & VB_PSN_MASK, header->psn & VB_PSN_MASK);
	}
}

/* Returns whether the packet is the one to carry out next. */
static bool check_psn(struct vb_qp *qp, const struct vb_header *header)
{
	struct vb_responder *resp = &qp->resp;
	const int32_t ahead = vb_psn_diff(header->psn, resp->psn);

	/* UC takes any first packet, and drops the rest of a message that has lost one. */
	if (!qp_rules[qp->type].reliable) {
		resp->in_message &= !(header->flags & VB_FIRST) && !ahead;
		resp->psn = header->psn;
		return resp->in_message || (header->flags & VB_FIRST);
	}
	/* Compared in all 32 bits, because any number of PSNs may have gone elsewhere. */
	if (unlikely(header->flags & VB_SKIP) && resp->psn - header->psn > VB_PSN_MASK / 2) {
		return_receive(qp);
		resp->psn = header->psn;
		return true;
	}
	if (likely(!ahead))
		return true;
	if (ahead < 0) {
		on_duplicate(qp, header);
	} else if (!resp->nak_sent) {
		vb_count(qp->port, VB_COUNT_OUT_OF_SEQUENCE, 1);
		resp->nak_sent = true;
		response_acknowledge(qp, VB_NAK_SEQUENCE, resp->psn, NULL);
	}
	return false;
}

void responder_fail(struct vb_qp *qp, uint8_t nak, uint32_t psn, enum ibv_event_type event,
		    const char *why)
{
	if (qp_rules[qp->type].reliable)
		response_acknowledge(qp, nak, psn, why);
	qp->resp.nak_sent = true;
	qp->resp.in_message = false;
	if (qp->xrc) {
		xrc_responder_fail(qp, event);
		return;
	}
	/* A DCT goes on: only the initiator fails. */
	if (qp->dynamic) {
		flush_receives(qp);
		return;
	}
	qp_enter_error(qp);
	if (event != NO_EVENT) {
		vb_report("QP %#x has failed on a request from QP %#x: %s", qp->qpn,
			  qp->attr.dest_qp_num, why);
		vb_raise(&qp->owner, event);
	}
	qp_flush(qp);
}

static VB_COLD void reject(struct vb_qp *qp, enum verdict verdict, const char *why)
{
	struct vb_responder *resp = &qp->resp;
	const bool reliable = qp_rules[qp->type].reliable;
	enum ibv_event_type event = failures[verdict].event;

	if (verdict == BUSY)
		return;
	if (verdict == NOT_READY)
		vb_count(qp->port, VB_COUNT_OUT_OF_BUFFER, 1);
	if (verdict == NOT_READY && reliable) {
		resp->nak_sent = true;
		response_acknowledge(qp, VB_SYNDROME_RNR | qp->attr.min_rnr_timer, resp->psn, NULL);
		return;
	}
	/* UC drops what is the sender's fault, and fails only on a bad receive. */
	if (!reliable && verdict < RECEIVE_TOO_SHORT) {
		if (verdict != NOT_READY) {
			vb_count(qp->port, VB_COUNT_RX_ERRORS, 1);
			vb_report("QP %#x dropped a UC message from QP %#x: %s", qp->qpn,
				  qp->attr.dest_qp_num, why);
		}
		resp->in_message = false;
		return;
	}
	if (resp->holding) {
		struct vb_cqe entry = { .wc = { .status = failures[verdict].status,
						.opcode = IBV_WC_RECV } };

		complete_receive(qp, &entry, why);
		event = NO_EVENT;
	}
	responder_fail(qp, failures[verdict].nak, resp->psn, event, why);
}

static VB_COLD void establish(struct vb_qp *qp)
{
	qp->resp.established = true;
	if (qp_state(qp) != IBV_QPS_RTR || qp->dynamic)
		return;
	vb_raise(&qp->owner, IBV_EVENT_COMM_EST);
	cma_publish(qp);
}

static void acknowledge(struct vb_qp *qp, const struct vb_header *header)
{
	struct vb_responder *resp = &qp->resp;
	const bool awaited =
		(header->flags & VB_ACK_REQUEST) || (resp->ack_due && resp->ack_is_awaited);

	if (!awaited && !resp->ack_due && (resp->in_message || !resp->route.channel->member))
		return;
	response_acknowledge(qp, VB_SYNDROME_ACK, resp->psn - 1, NULL);
	resp->ack_is_awaited = awaited;
}

static void take_loan(struct vb_qp *qp, const struct vb_header *header)
{
	struct vb_responder *resp = &qp->resp;

	/* Earlier messages would complete only after this one's copy. */
	responder_settle(qp);
	resp->nak_sent = !loan_take_request(qp, header);
	if (resp->nak_sent) {
		response_acknowledge(qp, VB_NAK_LOAN, resp->psn, NULL);
		return;
	}
	resp->offset += header->total;
	resp->psn += qp_psn_span(qp, header->total);
}

void responder_receive(struct vb_qp *qp, const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	const struct op_rule *rule = &op_rules[header->op];
	struct vb_responder *resp = &qp->resp;
	struct vb_reason why;
	enum verdict verdict;

	if (unlikely(!check_psn(qp, header)))
		return;
	if (unlikely(header->op == VB_OP_LOAN)) {
		take_loan(qp, header);
		return;
	}
	if (unlikely(!resp->established))
		establish(qp);
	if (!resp->in_message)
		resp->offset = 0;
	/* Earlier receives complete with an ACK of their own: a response would leave too late. */
	if (rule->answered && resp->staging->count)
		responder_settle(qp);
	verdict = check_packet(qp, header, &why) ?: rule->execute(qp, packet, &why);
	if (unlikely(verdict != ACCEPTED)) {
		reject(qp, verdict, why.text);
		return;
	}

	resp->psn += qp_psn_span(qp, message_bytes(header));
	resp->op = header->op;
	resp->in_message = !(header->flags & VB_LAST);
	resp->msn += !resp->in_message;
	resp->nak_sent = false;
	if (rule->answered) {
		/* The response acknowledges all before it, and goes before its data can change. */
		resp->ack_due = false;
		responses_send(qp);
	} else if (qp_rules[qp->type].reliable) {
		acknowledge(qp, header);
	}
}
