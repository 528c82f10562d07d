// SPDX-License-Identifier: BSD-2-Clause
/* Faults that strike work requests, and what one process tells another of its faults. */
#include "device/debug/fault/blame.h"
#include "device/debug/fault/set.h"
#include "device/hca/numbers.h"
#include "device/transport/transport.h"
#include "util/settings.h"

/* The statuses that come of a NAK, and what the responder that sends one does. */
static const struct remote_failure {
	enum ibv_wc_status status;
	uint8_t nak;
	enum ibv_event_type event;
} remote_failures[] = {
	{ IBV_WC_REM_INV_REQ_ERR, VB_NAK_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR },
	{ IBV_WC_REM_ACCESS_ERR, VB_NAK_ACCESS, IBV_EVENT_QP_ACCESS_ERR },
	{ IBV_WC_REM_OP_ERR, VB_NAK_OPERATION, IBV_EVENT_QP_FATAL },
};

static const struct remote_failure *remote_failure(uint64_t status)
{
	for (size_t i = 0; i < ARRAY_SIZE(remote_failures); i++)
		if (remote_failures[i].status == status)
			return &remote_failures[i];
	return NULL;
}

/* A QP that awaits no answer cannot fail for a bad one, or for the lack of one. */
static bool needs_no_answer(const struct vb_fault_spec *spec)
{
	const unsigned int of_answers = VB_BIT(IBV_WC_BAD_RESP_ERR) | VB_BIT(IBV_WC_RETRY_EXC_ERR) |
					VB_BIT(IBV_WC_RNR_RETRY_EXC_ERR) |
					VB_BIT(IBV_WC_REM_ABORT_ERR) |
					VB_BIT(IBV_WC_RESP_TIMEOUT_ERR);

	return !remote_failure(spec->status) && !(of_answers & VB_BIT(spec->status));
}

static bool strikes(enum vb_fault_kind kind, struct vb_qp *qp, unsigned int opcode,
		    struct vb_fault_spec *fault)
{
	const struct chance chance = {
		.qpn = qp->qpn,
		.service = qp_rules[qp->type].service,
		.opcode = opcode,
		.allows = qp_rules[qp->type].reliable ? NULL : needs_no_answer,
	};

	return !(qp->flags & VB_QP_GSI) && fault_strikes(kind, &chance, fault);
}

static enum ibv_wc_status completion_status(struct vb_qp *qp, unsigned int opcode,
					    struct vb_reason *why)
{
	struct vb_fault_spec fault;

	if (!strikes(VB_FAULT_WC_ERROR, qp, opcode, &fault))
		return IBV_WC_SUCCESS;
	fault_mark_qp(qp, fault.text);
	vb_reason_set(why, "on purpose, by the fault %s", fault.text);
	return fault.status;
}

enum ibv_wc_status fault_on_request(struct vb_qp *qp, enum vb_op op, struct vb_reason *why)
{
	return completion_status(qp, fault_opcode_of(op), why);
}

enum ibv_wc_status fault_on_receive(struct vb_qp *qp, enum vb_op op, struct vb_reason *why)
{
	struct vb_fault_spec fault;

	if (!strikes(VB_FAULT_RNR, qp, fault_opcode_of(op), &fault))
		return completion_status(qp, VB_ON_RECV, why);
	if (vb_settings()->explain)
		vb_say("the fault %s strikes a message for QP %#x", fault.text, qp->qpn);
	return FAULT_NOT_READY;
}

/* A notice goes to no QP, so that the data path need not look for it. Needs the tx_lock. */
static bool send_notice(struct vb_channel *channel, struct vb_header notice)
{
	if (!channel->member || !vb_channel_reserve(channel, 0, true))
		return false;
	notice.dest_port = notice.src_port = VB_NO_PORT;
	channel->ops->commit(channel, &notice);
	return true;
}

void fault_make_lossy(struct vb_channel *channel)
{
	if (channel->lossless && send_notice(channel, (struct vb_header){ .op = VB_OP_FAULT }))
		channel->lossless = false;
}

void fault_tell_responder(struct vb_qp *qp, enum ibv_wc_status status)
{
	const struct vb_header notice = {
		.op = VB_OP_FAULT, .src_qpn = qp->qpn, .key = qp->req.peer_qpn, .imm = status
	};

	if (qp->type != VB_QP_RC || !remote_failure(status) || !vb_route_open(&qp->req.route))
		return;
	send_notice(qp->req.route.channel, notice);
	vb_route_close(&qp->req.route);
}

void fault_take_notice(struct vb_channel *channel, const struct vb_header *header)
{
	const struct remote_failure *failure = remote_failure(header->imm);
	struct vb_qp *qp = number_find(header->key, NUMBER_QP);

	if (!failure)
		channel->lossless = false;
	if (!failure || !qp)
		return;
	vb_lock(&qp->lock);
	if (qp->type == VB_QP_RC && qp_receiving(qp) && qp->attr.dest_qp_num == header->src_qpn) {
		fault_mark_qp(qp, "wc-error");
		qp->resp.route = vb_route_of(channel);
		responder_fail(qp, failure->nak, qp->resp.psn, failure->event,
			       "on purpose, by the requester's fault wc-error");
	}
	vb_unlock(&qp->lock);
}
