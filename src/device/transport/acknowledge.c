// SPDX-License-Identifier: BSD-2-Clause
/* What a responder sends: responses in order, and after them an ACK or a NAK. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/mem/access.h"
#include "device/transport/loan.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "link/shm/shm.h"

enum {
	BYTES_PER_TURN = 128 << 10
};

static struct vb_response *response_at(const struct vb_responder *resp, uint32_t index)
{
	return &resp->responses[index % RESPONSES];
}

struct vb_response *response_next(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;

	if (unlikely(!resp->responses))
		resp->responses = calloc(RESPONSES, sizeof(*resp->responses));
	if (unlikely(!resp->responses || resp->accepted - resp->answered == RESPONSES))
		return NULL;
	return response_at(resp, resp->accepted);
}

uint32_t responses_owed(const struct vb_qp *qp)
{
	const struct vb_responder *resp = &qp->resp;

	return vb_min(resp->accepted - resp->answered, resp->accepted - resp->answered_once);
}

/* Only the one that is asked for: a requester that goes back asks for each later one too. */
bool response_replay(struct vb_qp *qp, const struct vb_header *duplicate)
{
	struct vb_responder *resp = &qp->resp;

	for (uint32_t age = 1; age <= vb_min(resp->accepted, RESPONSES); age++) {
		struct vb_response *response = response_at(resp, resp->accepted - age);
		const int32_t into = vb_psn_diff(duplicate->psn, response->psn);
		uint32_t left;

		if (into < 0 || (uint32_t)into >= qp_psn_span(qp, response->length))
			continue;
		response->start = response->sent = (uint32_t)into << qp->mtu_shift;
		left = response->length - response->start;
		response->unasked = left - vb_min(left, duplicate->total);
		response->takes_loans &= duplicate->imm != 0;
		response->done = false;
		resp->answered_once = resp->accepted - responses_owed(qp);
		if (age > resp->accepted - resp->answered)
			resp->answered = resp->accepted - age;
		return true;
	}
	return false;
}

uint32_t response_psn_after(struct vb_qp *qp, uint32_t psn)
{
	struct vb_responder *resp = &qp->resp;
	uint32_t first = resp->psn;

	for (uint32_t age = 1; age <= vb_min(resp->accepted, RESPONSES); age++) {
		const struct vb_response *response = response_at(resp, resp->accepted - age);

		/* An old one may be half the PSNs behind, and seem to be ahead. */
		if (vb_psn_diff(response->psn, psn) <= 0 || first - response->psn > VB_PSN_MASK / 2)
			break;
		first = response->psn;
	}
	return first;
}

void response_acknowledge(struct vb_qp *qp, uint8_t syndrome, uint32_t psn, const char *why)
{
	struct vb_responder *resp = &qp->resp;

	qp->slow |= SLOW_RESPONDER;
	resp->ack_due = resp->ack_is_awaited = true;
	resp->syndrome = syndrome;
	resp->ack_psn = psn;
	if (unlikely(why || resp->nak_reason))
		reason_keep(&resp->nak_reason, why);
}

static struct vb_header header_for(const struct vb_qp *qp, enum vb_op op, uint32_t psn)
{
	return (struct vb_header){
		.op = op,
		.service = qp_rules[qp->type].service,
		.flags = VB_FIRST | VB_LAST,
		.syndrome = VB_SYNDROME_ACK,
		.ends = qp->ends,
		.psn = psn,
		.pkey = qp_pkey(qp),
		.imm = qp->resp.msn,
		.key = qp->attr.path_mtu,
		.connection = qp->resp.connection,
	};
}

/* Needs the route open. Text travels only between members, and only as far as there is room. */
static bool send_with_text(struct vb_channel *channel, struct vb_header *header, const char *text)
{
	void *payload = NULL;

	if (unlikely(text) && channel->member) {
		header->length = strlen(text);
		payload = vb_channel_reserve(channel, header->length, true);
	}
	if (payload) {
		memcpy(payload, text, header->length);
	} else {
		header->length = 0;
		if (unlikely(!vb_channel_reserve(channel, 0, true)))
			return false;
	}
	vb_channel_commit(channel, header);
	return true;
}

static enum step send_acknowledgement(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;
	struct vb_header header = header_for(qp, VB_OP_ACK, resp->ack_psn);

	header.syndrome = resp->syndrome;
	if (unlikely(!send_with_text(resp->route.channel, &header, resp->nak_reason)))
		return STEP_NO_ROOM;
	resp->ack_due = false;
	return STEP_SENT;
}

/* Sends one packet of the oldest response. */
static enum step send_response(struct vb_qp *qp, int64_t *budget, struct vb_reason *why)
{
	struct vb_responder *resp = &qp->resp;
	struct vb_channel *channel = resp->route.channel;
	struct vb_response *response = response_at(resp, resp->answered);
	const uint32_t end = response->length - response->unasked;
	struct vb_header header =
		header_for(qp, response->op, response->psn + (response->sent >> qp->mtu_shift));
	struct access access = {
		.key = response->key,
		.pdn = response->pdn,
		.qpn = qp->qpn,
		.rights = IBV_ACCESS_REMOTE_READ,
		.iova = response->va + response->sent,
		.length = end - response->sent,
	};
	struct vb_loan loan;
	const bool lends = unlikely(response->takes_loans) && loan_of_response(qp, &access, &loan);
	void *payload;

	access.length = lends ? loan.length : vb_min(access.length, qp_packet_bytes(qp, channel));
	header.flags = (response->sent == response->start ? VB_FIRST : 0) |
		       (response->sent + access.length == end ? VB_LAST : 0);
	if (lends) {
		header.op = VB_OP_LOAN_RESPONSE;
		if (!vb_loan_send(channel, &header, &loan))
			return STEP_NO_ROOM;
	} else {
		payload = vb_channel_reserve(channel, access.length, false);
		if (unlikely(!payload))
			return STEP_NO_ROOM;
		if (access.length &&
		    unlikely(!access_transfer(&access, payload, VB_FROM_MEMORY, why)))
			return STEP_FAILED;
		header.length = access.length;
		header.total = qp->attr.max_dest_rd_atomic;
		header.va = response->op == VB_OP_ATOMIC_ACK ? response->va : 0;
		vb_channel_commit(channel, &header);
	}
	response->sent += access.length;
	response->done = response->sent == end;
	while (resp->answered != resp->accepted && response_at(resp, resp->answered)->done)
		resp->answered++;
	if (unlikely(qp->path.is_impaired))
		pace_note_sent(&resp->pace, channel, header.length);
	if (unlikely(qp->is_limited))
		rate_limits_charge(qp, true, access.length);
	*budget -= header.length;
	return STEP_SENT;
}

/* The key of a READ has gone since the READ was accepted. */
static VB_COLD void abandon_responses(struct vb_qp *qp, const char *why)
{
	struct vb_responder *resp = &qp->resp;
	const struct vb_response *response = response_at(resp, resp->answered);
	const uint32_t psn = response->psn + (response->sent >> qp->mtu_shift);

	resp->answered = resp->accepted;
	responder_fail(qp, VB_NAK_ACCESS, psn, IBV_EVENT_QP_ACCESS_ERR, why);
	responder_settle(qp);
}

static VB_NOINLINE void send_in_order(struct vb_qp *qp, bool acknowledge)
{
	struct vb_responder *resp = &qp->resp;
	int64_t budget = BYTES_PER_TURN;
	enum step step = STEP_SENT;
	struct vb_reason why;

	if (unlikely(!vb_route_open(&resp->route))) {
		resp->answered = resp->accepted;
		resp->ack_due = false;
		return;
	}
	while (step == STEP_SENT && resp->answered != resp->accepted &&
	       (!qp_path_is_impaired(qp) || pace_admits(qp, &resp->pace)) &&
	       (likely(!qp->is_limited) || rate_limits_admit(qp, true)))
		step = budget > 0 ? send_response(qp, &budget, &why) : STEP_WAIT;
	if (resp->answered == resp->accepted && resp->ack_due && acknowledge)
		step = send_acknowledgement(qp);
	if (unlikely(step == STEP_NO_ROOM))
		vb_task_park(&qp->work);
	vb_route_close(&resp->route);

	if (unlikely(step == STEP_WAIT))
		vb_task_schedule(&qp->work);
	else if (unlikely(step == STEP_FAILED))
		abandon_responses(qp, why.text);
}

/* A lone ACK of RC within the fabric needs no packet. */
static bool leave_piggyback(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;
	struct vb_channel *channel = resp->route.channel;

	if (qp->type != VB_QP_RC || resp->syndrome != VB_SYNDROME_ACK || !channel ||
	    !channel->member || !vb_route_open(&resp->route))
		return false;
	resp->ack_due = !shm_acknowledge(channel, qp->ends, resp->ack_psn, resp->ack_is_awaited);
	shm_close(channel);
	return !resp->ack_due;
}

/*
 * Programs leave as soon as they have their last message. If a cable lost that one's ACK, nobody
 * would be there to repeat it, and a correct peer would fail. This one passes the cables by.
 */
void response_repeat_last(struct vb_qp *qp)
{
	if (qp->resp.established && qp->path.out.shape.loss)
		leave_piggyback(qp);
}

void responses_send(struct vb_qp *qp)
{
	if (qp->resp.answered != qp->resp.accepted ||
	    (qp->resp.ack_due && (qp_path_is_impaired(qp) || !leave_piggyback(qp))))
		send_in_order(qp, true);
}

/*
 * Another host's requester may be waiting far longer than its RNR NAK asked. An unsolicited ACK,
 * with which a card would send new credits, tells it to try now.
 */
void response_invite(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;

	if ((resp->syndrome & VB_SYNDROME_KIND) != VB_SYNDROME_RNR || resp->ack_due ||
	    resp->route.channel->member || !qp_receiving(qp))
		return;
	response_acknowledge(qp, VB_SYNDROME_ACK, resp->psn - 1, NULL);
	responses_send(qp);
}

/* Another host's channel is never full, so the acknowledgement need not be left behind them. */
static VB_COLD void finish_responses(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;

	while (!resp->route.channel->member && resp->answered != resp->accepted)
		send_in_order(qp, false);
}

/*
 * A program may exit as soon as it sees a completion, and its peer may tell it to look as soon as
 * the ACK comes. So both happen under the CQ's lock, and neither can be seen without the other.
 */
void responder_settle(struct vb_qp *qp)
{
	struct vb_staging *staging = qp->resp.staging;
	struct vb_cq *cq = staging && staging->count ? staging->cq : NULL;
	bool notify = false;

	if (cq && unlikely(qp->resp.answered != qp->resp.accepted))
		finish_responses(qp);
	/* A program that polls an mlx5 ring sees an entry at once, lock or no lock. */
	if (cq && unlikely(cq->mlx5) && qp->resp.answered == qp->resp.accepted)
		responses_send(qp);
	if (cq) {
		vb_lock(&cq->lock);
		for (unsigned int i = 0; i < staging->count; i++)
			notify |= cq_append(cq, &staging->entries[i]);
		staging->count = 0;
	}
	/* Not behind responses, which are long and can fail. */
	if (qp->resp.answered == qp->resp.accepted)
		responses_send(qp);
	if (cq)
		vb_unlock(&cq->lock);
	if (unlikely(notify))
		cq_notify(cq);
}

static void answer_stranger(struct vb_channel *channel, const struct vb_header *request,
			    enum vb_op op, uint8_t syndrome, const char *text)
{
	const struct vb_route route = vb_route_of(channel);
	struct vb_header header = {
		.op = op,
		.service = request->service,
		.flags = VB_FIRST | VB_LAST,
		.syndrome = syndrome,
		.ends = vb_ends_reversed(request->ends),
		.psn = request->psn,
		.pkey = request->pkey,
		.connection = request->service == VB_SERVICE_DC ? request->connection : 0,
	};

	if (op == VB_OP_IGNORED)
		header.src_port = header.dest_port = VB_NO_PORT;
	if (!vb_route_open(&route))
		return;
	send_with_text(channel, &header, text);
	vb_route_close(&route);
}

void response_refuse(struct vb_channel *channel, const struct vb_header *request, uint8_t nak)
{
	answer_stranger(channel, request, VB_OP_ACK, nak, NULL);
}

void response_explain(struct vb_channel *channel, const struct vb_header *request, const char *why)
{
	const bool reliable = request->service == VB_SERVICE_RC ||
			      request->service == VB_SERVICE_XRC ||
			      request->service == VB_SERVICE_DC;

	if (reliable && !vb_is_response(request) && channel->member)
		answer_stranger(channel, request, VB_OP_IGNORED, 0, why);
}

void response_ignore(struct vb_channel *channel, const struct vb_header *request,
		     const char *format, ...)
{
	struct vb_reason why;
	va_list args;

	vb_count(vb_destination(request), VB_COUNT_RX_ERRORS, 1);
	va_start(args, format);
	vsnprintf(why.text, sizeof(why.text), format, args);
	va_end(args);
	response_explain(channel, request, why.text);
}
