// SPDX-License-Identifier: BSD-2-Clause
/* The responder of a connected QP: checks each request's packet, and carries it out. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/access.h"
#include "device/atomic.h"
#include "device/auditor.h"
#include "device/completion.h"
#include "device/fault/fault.h"
#include "device/guest.h"
#include "device/tags.h"
#include "device/transport.h"
#include "link/counters.h"

enum verdict {
	ACCEPTED,
	NOT_READY,
	BUSY,
	INVALID,
	DENIED,
	RECEIVE_TOO_SHORT,
	RECEIVE_PROTECTED
};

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

#define fail(verdict, why, ...) (vb_reason_set(why, __VA_ARGS__), verdict)

void responder_start(struct vb_qp *qp, uint32_t psn)
{
	struct vb_responder *resp = &qp->resp;

	resp->psn = psn;
	resp->msn = resp->accepted = resp->answered = 0;
	resp->established = resp->nak_sent = resp->in_message = resp->ack_due = false;
}

static struct access remote_access(const struct vb_qp *qp, uint32_t key, uint32_t rights,
				   uint64_t iova, uint64_t length)
{
	return (struct access){ key, qp->pdn, qp->qpn, rights, iova, length };
}

static void complete_message(struct vb_qp *qp, const struct vb_header *header, uint32_t length)
{
	struct vb_cqe entry;

	entry_of_message(&entry, qp, header, length);
	complete_receive(qp, &entry, NULL);
}

static enum verdict find_receive(struct vb_qp *qp, enum vb_op op, struct vb_reason *why)
{
	if (unlikely(!claim_receive(qp)))
		return NOT_READY;
	if (!fault_is_armed(FAULTS_ON_RECEIVES))
		return ACCEPTED;
	switch (fault_on_receive(qp, op, why)) {
	case IBV_WC_SUCCESS:
		return ACCEPTED;
	case FAULT_NOT_READY:
		return NOT_READY;
	case IBV_WC_LOC_LEN_ERR:
		return RECEIVE_TOO_SHORT;
	default:
		return RECEIVE_PROTECTED;
	}
}

static enum verdict execute_send(struct vb_qp *qp, const struct vb_packet *packet,
				 struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	struct vb_responder *resp = &qp->resp;
	const bool first = header->flags & VB_FIRST, last = header->flags & VB_LAST;
	uint32_t length = header->length, skip = 0;
	enum verdict verdict;
	struct scatter list;
	uint64_t needed;

	if (first && unlikely(resp->match)) {
		const enum tag_outcome outcome = tags_match(qp, packet, &skip);

		if (outcome != TAG_PLACE)
			return outcome == TAG_FETCHING ? ACCEPTED : NOT_READY;
		length -= skip;
	} else if (first && unlikely(verdict = find_receive(qp, VB_OP_SEND, why))) {
		return verdict;
	}
	list = (struct scatter){ resp->receive->sg, resp->receive->num_sge,
				 qp->srq ? qp->srq->pdn : qp->pdn };

	/* As much as is known to come, so that a message which cannot land changes no memory. */
	needed = first && !last ? vb_max(header->total, header->length) - skip
				: (uint64_t)resp->offset + length;
	if (unlikely(needed > scatter_capacity(&list)))
		return fail(RECEIVE_TOO_SHORT, why,
			    "the receive of QP %#x holds %" PRIu64
			    " bytes, the message has %" PRIu64,
			    qp->qpn, scatter_capacity(&list), needed);
	if (first && (list.count > 1 || !last) &&
	    unlikely(!scatter_check(&list, needed, VB_TO_MEMORY, why)))
		return RECEIVE_PROTECTED;
	if (unlikely(header->flags & VB_INVALIDATE) &&
	    !key_invalidate_remotely(header->imm, qp->pdn, qp->qpn, why))
		return INVALID;
	if (unlikely(!scatter_transfer(&list, resp->offset, (void *)(packet->payload + skip),
				       length, VB_TO_MEMORY, why)))
		return RECEIVE_PROTECTED;
	resp->offset += length;
	if (last)
		complete_message(qp, header, resp->offset);
	return ACCEPTED;
}

static enum verdict execute_write(struct vb_qp *qp, const struct vb_packet *packet,
				  struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	struct vb_responder *resp = &qp->resp;
	const bool first = header->flags & VB_FIRST, last = header->flags & VB_LAST;
	struct access access;
	enum verdict verdict;

	if (first) {
		resp->va = header->va;
		resp->key = header->key;
		resp->total = header->total;
	}
	if (unlikely(last ? header->length != resp->total - resp->offset
			  : header->length >= resp->total - resp->offset))
		return fail(INVALID, why,
			    "the packets of a WRITE do not add up to its length, %u bytes",
			    resp->total);
	if (unlikely(header->flags & VB_IMMEDIATE) &&
	    (verdict = find_receive(qp, VB_OP_WRITE, why)))
		return verdict;

	/* A WRITE of no bytes needs no valid key. */
	access = remote_access(qp, resp->key, IBV_ACCESS_REMOTE_WRITE, resp->va + resp->offset,
			       resp->total);
	if (first && !last && unlikely(!access_check(&access, why)))
		return DENIED;
	access.length = header->length;
	if (unlikely(vb_auditor))
		vb_auditor->accessing(&access);
	if (access.length &&
	    unlikely(!access_transfer(&access, (void *)packet->payload, VB_TO_MEMORY, why)))
		return DENIED;
	resp->offset += header->length;
	if (unlikely(header->flags & VB_IMMEDIATE))
		complete_message(qp, header, resp->total);
	return ACCEPTED;
}

/* Queues the response, for which response_next() has shown room. */
static enum verdict answer(struct vb_qp *qp, const struct vb_header *request, enum vb_op op,
			   uint64_t va, uint32_t length)
{
	*response_next(qp) = (struct vb_response){
		.op = op,
		.psn = qp->resp.psn,
		.key = request->key,
		.pdn = qp->pdn,
		.length = length,
		.va = va,
	};
	qp->resp.accepted++;
	return ACCEPTED;
}

static enum verdict execute_read(struct vb_qp *qp, const struct vb_packet *packet,
				 struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	const struct access access =
		remote_access(qp, header->key, IBV_ACCESS_REMOTE_READ, header->va, header->total);

	if (access.length && !access_check(&access, why))
		return DENIED;
	if (unlikely(vb_auditor))
		vb_auditor->accessing(&access);
	return answer(qp, header, VB_OP_READ_RESPONSE, header->va, header->total);
}

static enum verdict execute_atomic(struct vb_qp *qp, const struct vb_packet *packet,
				   struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	const bool is_write = header->op == VB_OP_ATOMIC_WRITE;
	const bool masked =
		header->op == VB_OP_MASKED_CMP_SWAP || header->op == VB_OP_MASKED_FETCH_ADD;
	struct atomic_request request = { .op = header->op,
					  .size = masked && header->total == 4 ? 4 : 8 };
	const struct access access = remote_access(
		qp, header->key, is_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC,
		header->va, request.size);

	if (header->length != (is_write ? sizeof(uint64_t) : sizeof(request.operands)))
		return fail(INVALID, why, "an atomic request has %u bytes of operands",
			    header->length);
	if (header->va % request.size)
		return fail(INVALID, why, "remote_addr %#" PRIx64 " is not aligned to %u bytes",
			    header->va, request.size);
	memcpy(&request.operands, packet->payload, header->length);
	if (unlikely(vb_auditor))
		vb_auditor->accessing(&access);
	if (!access_update(&access, atomic_apply, &request, why))
		return DENIED;
	return answer(qp, header, is_write ? VB_OP_READ_RESPONSE : VB_OP_ATOMIC_ACK,
		      request.original, 0);
}

static enum verdict execute_flush(struct vb_qp *qp, const struct vb_packet *packet,
				  struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	const uint32_t rights =
		(header->imm & VB_FLUSH_GLOBAL ? VB_ACCESS_FLUSH_GLOBAL : 0) |
		(header->imm & VB_FLUSH_PERSISTENT ? VB_ACCESS_FLUSH_PERSISTENT : 0);
	const struct access access =
		remote_access(qp, header->key, rights, header->va, header->total);

	if (!rights)
		return fail(INVALID, why, "the flush names no placement type");
	if (rights & ~qp_remote_rights(qp))
		return fail(INVALID, why, "the qp_access_flags of QP %#x lack %s", qp->qpn,
			    access_flag_name(rights & ~qp_remote_rights(qp)));
	if (!access_flush(&access, header->imm >> VB_FLUSH_SELECTIVITY_SHIFT, why))
		return DENIED;
	return answer(qp, header, VB_OP_READ_RESPONSE, 0, 0);
}

static const struct op_rule {
	enum verdict (*execute)(struct vb_qp *qp, const struct vb_packet *packet,
				struct vb_reason *why);
	uint32_t qp_rights;
	bool answered;
} op_rules[VB_OP_READ_RESPONSE] = {
	[VB_OP_SEND] = { execute_send, 0, false },
	[VB_OP_WRITE] = { execute_write, IBV_ACCESS_REMOTE_WRITE, false },
	[VB_OP_READ] = { execute_read, IBV_ACCESS_REMOTE_READ, true },
	[VB_OP_CMP_SWAP] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_FETCH_ADD] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_MASKED_CMP_SWAP] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_MASKED_FETCH_ADD] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_ATOMIC_WRITE] = { execute_atomic, IBV_ACCESS_REMOTE_WRITE, true },
	[VB_OP_FLUSH] = { execute_flush, 0, true },
};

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
	    header->mtu <= IBV_MTU_4096 && bytes > vb_min(128U << header->mtu, qp_mtu(qp)))
		return fail(INVALID, why,
			    "the path MTUs differ: the requester has %u, QP %#x has %u",
			    128U << header->mtu, qp->qpn, qp_mtu(qp));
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
	return response_next(qp) ? ACCEPTED : BUSY;
}

static enum verdict check_target(struct vb_qp *qp, const struct vb_header *header,
				 struct vb_reason *why)
{
	if (likely(!qp->guest))
		return ACCEPTED;
	if (qp->type == VB_QP_DCT)
		return header->dc_key == qp->dc_key
			       ? ACCEPTED
			       : fail(DENIED, why, "the DC access key is not that of DCT %#x",
				      qp->qpn);
	return guest_select_srq(qp, header->srqn, why) ? ACCEPTED : INVALID;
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

	vb_count(VB_COUNT_DUPLICATES, 1);
	if (!op_rules[header->op].answered) {
		/* An ACK beyond a response that is yet to be asked for would report it lost. */
		const uint32_t psn = response_psn_after(qp, header->psn) - 1;
		const bool supersedes = !resp->ack_due || (resp->syndrome == VB_SYNDROME_ACK &&
							   vb_psn_diff(psn, resp->ack_psn) > 0);

		if ((header->flags & (VB_ACK_REQUEST | VB_LAST)) && supersedes)
			response_acknowledge(qp, VB_SYNDROME_ACK, psn, NULL);
	} else if (!response_replay(qp, header->psn)) {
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
	if (likely(!ahead))
		return true;
	/* Compared in all 32 bits, because any number of PSNs may have gone elsewhere. */
	if ((header->flags & VB_SKIP) && resp->psn - header->psn > VB_PSN_MASK / 2) {
		resp->psn = header->psn;
		resp->in_message = false;
		return true;
	}
	if (ahead < 0) {
		on_duplicate(qp, header);
	} else if (!resp->nak_sent) {
		vb_count(VB_COUNT_OUT_OF_SEQUENCE, 1);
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
	if (qp->guest) {
		guest_fail(qp, event);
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
		vb_count(VB_COUNT_OUT_OF_BUFFER, 1);
	if (verdict == NOT_READY && reliable) {
		resp->nak_sent = true;
		response_acknowledge(qp, VB_SYNDROME_RNR | qp->attr.min_rnr_timer, resp->psn, NULL);
		return;
	}
	/* UC drops what is the sender's fault, and fails only on a bad receive. */
	if (!reliable && verdict < RECEIVE_TOO_SHORT) {
		if (verdict != NOT_READY) {
			vb_count(VB_COUNT_RX_ERRORS, 1);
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
	if (qp_state(qp) != IBV_QPS_RTR || qp->guest)
		return;
	vb_raise(&qp->owner, IBV_EVENT_COMM_EST);
	direct_publish(qp);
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
	if (unlikely(!resp->established))
		establish(qp);
	if (!resp->in_message)
		resp->offset = 0;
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
		responder_settle(qp);
		responses_send(qp);
	} else if (qp_rules[qp->type].reliable &&
		   ((header->flags & VB_ACK_REQUEST) || resp->ack_due)) {
		response_acknowledge(qp, VB_SYNDROME_ACK, resp->psn - 1, NULL);
	}
}
