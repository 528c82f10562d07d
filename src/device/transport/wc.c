// SPDX-License-Identifier: BSD-2-Clause
/* Turning finished work into completions, and explaining those that failed. */
#include "device/transport/wc.h"

#include <inttypes.h>
#include <string.h>

#include "device/transport/tags.h"
#include "fabric/counters.h"

static const struct {
	const char *text;
	uint8_t vendor_err; /* as a ConnectX reports it */
} statuses[] = {
	[IBV_WC_LOC_LEN_ERR] = { "local length error", 0xd7 },
	[IBV_WC_LOC_QP_OP_ERR] = { "local QP operation error", 0x68 },
	[IBV_WC_LOC_PROT_ERR] = { "local protection error", 0x52 },
	[IBV_WC_WR_FLUSH_ERR] = { "flushed", 0xf9 },
	[IBV_WC_MW_BIND_ERR] = { "memory window bind error", 0x78 },
	[IBV_WC_BAD_RESP_ERR] = { "bad response", 0 },
	[IBV_WC_LOC_ACCESS_ERR] = { "local access error", 0 },
	[IBV_WC_REM_INV_REQ_ERR] = { "remote invalid request", 0x8a },
	[IBV_WC_REM_ACCESS_ERR] = { "remote access error", 0x88 },
	[IBV_WC_REM_OP_ERR] = { "remote operation error", 0x89 },
	[IBV_WC_RETRY_EXC_ERR] = { "transport retry counter exceeded", 0x81 },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { "RNR retry counter exceeded", 0x87 },
	[IBV_WC_REM_ABORT_ERR] = { "remote abort", 0 },
};

static const char *status_text(enum ibv_wc_status status)
{
	return (status < ARRAY_SIZE(statuses) ? statuses[status].text : NULL) ?: "error";
}

static VB_COLD void account_error(const struct vb_qp *qp, struct ibv_wc *wc,
				  enum vb_counter counter, const char *what, const char *why)
{
	wc->vendor_err = wc->status < ARRAY_SIZE(statuses) ? statuses[wc->status].vendor_err : 0;
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return;
	vb_count(qp->port, counter, 1);
	/* Whoever made a request fail as it was posted has said why. */
	if (why)
		vb_report("QP %#x %s wr_id %" PRIu64 ": %s: %s", wc->qp_num, what, wc->wr_id,
			  status_text(wc->status), why);
}

static VB_INLINE void entry_of_request(struct vb_cqe *entry, struct vb_qp *qp,
				       const struct vb_wqe *wqe)
{
	*entry = (struct vb_cqe){
		.wc.wr_id = wqe->wr_id,
		.wc.opcode = wr_rules[wqe->op].wc_opcode,
		.wc.byte_len = wqe->length,
		.wc.qp_num = qp->qpn,
		.wc.wc_flags = wr_rules[wqe->op].last_flags & VB_IMMEDIATE ? IBV_WC_WITH_IMM : 0,
		.owner = qp->owner.object,
		.released = &qp->sq.released,
		.release_to = send_queue_finished(&qp->sq),
		.cookie = wqe->cookie,
	};
}

/* A success with nothing more to say is written in place. Returns whether the CQ allowed it. */
static bool push_plain_send(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	struct vb_cq *cq = qp->send_cq;
	struct vb_cqe *entry;
	bool notify = false;

	vb_lock(&cq->lock);
	entry = cq_next_plain(cq);
	if (likely(entry)) {
		entry_of_request(entry, qp, wqe);
		notify = cq_add_plain(cq, entry);
	}
	vb_unlock(&cq->lock);
	if (unlikely(notify))
		cq_notify(cq);
	return entry;
}

static VB_NOINLINE void push_send(struct vb_qp *qp, const struct vb_wqe *wqe,
				  enum ibv_wc_status status, const char *why)
{
	const struct vb_action *action = wqe->op == VB_WR_ACTION ? wqe->action : NULL;
	struct vb_cqe entry;

	entry_of_request(&entry, qp, wqe);
	entry.wc.status = status;
	if (action)
		entry.wc.opcode = action->wc_opcode;
	if (unlikely(wqe->origin == VB_WQE_RAW))
		entry.wc.opcode = IBV_WC_DRIVER2;

	if (unlikely(status != IBV_WC_SUCCESS))
		account_error(qp, &entry.wc, VB_COUNT_REQUESTER_ERRORS,
			      action ? action->name : wr_rules[wqe->op].name, why);
	if (unlikely(wqe->internal))
		tags_request_done(qp, wqe, &entry);
	else
		cq_push(qp->send_cq, &entry);
}

void complete_send(struct vb_qp *qp, enum ibv_wc_status status, const char *why)
{
	struct vb_wqe *wqe = send_queue_at(&qp->sq, qp->sq.completed++);
	/* Once the completion shows, the slot may be posted to again. */
	struct vb_action *action = wqe->op == VB_WR_ACTION ? wqe->action : NULL;

	if ((wqe->flags & IBV_SEND_SIGNALED) || unlikely(status != IBV_WC_SUCCESS))
		push_send(qp, wqe, status, why);
	if (unlikely(action))
		action->release(action);
}

VB_INLINE void complete_acknowledged(struct vb_qp *qp)
{
	const struct vb_wqe *wqe = send_queue_at(&qp->sq, qp->sq.completed++);

	if (!(wqe->flags & IBV_SEND_SIGNALED))
		return;
	if (unlikely(wqe->internal || wqe->origin != VB_WQE_VERBS || !push_plain_send(qp, wqe)))
		push_send(qp, wqe, IBV_WC_SUCCESS, NULL);
}

/* libmlx5 knows the null key, but not where it empties an SRQ. */
static bool is_discarded(const struct ibv_sge *sge, bool shared)
{
	return !shared && vb_mkey_find(sge->lkey)->kind == VB_MKEY_NULL;
}

bool entry_take_data(struct vb_cqe *entry, const struct scatter *list, bool shared,
		     const uint8_t *bytes, struct vb_reason *why)
{
	uint32_t left = entry->wc.byte_len;
	bool sound;

	entry->flags |= VB_CQE_DATA;
	entry->data = bytes;
	vb_mkeys_lock();
	sound = scatter_check(list, left, VB_TO_MEMORY, why);
	for (const struct ibv_sge *sge = list->sg; sound && left; sge++) {
		const uint32_t part = vb_min(sge->length, left);
		const bool kept = part && !is_discarded(sge, shared);

		/* An entry has room for one address, so a message that needs more is copied now. */
		if (kept && part == entry->wc.byte_len) {
			entry->flags |= VB_CQE_SCATTER;
			entry->scatter_to = sge->addr;
		} else if (kept) {
			sound = cq_scatter(sge->addr, bytes, part, why);
		}
		bytes += part;
		left -= part;
	}
	vb_mkeys_unlock();
	return sound;
}

bool complete_with_data(struct vb_qp *qp, const void *bytes, struct vb_reason *why)
{
	const struct vb_wqe *wqe = send_queue_at(&qp->sq, qp->sq.completed);
	struct vb_cqe entry;

	entry_of_request(&entry, qp, wqe);
	if (!entry_take_data(&entry, &(struct scatter){ wqe->sg, wqe->num_sge, qp->pdn }, false,
			     bytes, why))
		return false;
	qp->sq.completed++;
	entry.release_to++;
	cq_push(qp->send_cq, &entry);
	return true;
}

void flush_sends(struct vb_qp *qp)
{
	const bool discard = qp_state(qp) < IBV_QPS_RTS;

	while (qp->sq.completed != qp->sq.posted) {
		if (discard)
			wqe_release(send_queue_at(&qp->sq, qp->sq.completed++));
		else
			complete_send(qp, IBV_WC_WR_FLUSH_ERR, NULL);
	}
	qp->req.next = qp->req.started = qp->sq.posted;
	qp->req.acked_psn = qp->req.send_psn = qp->req.free_psn;
	qp->req.last_member = 0;
	qp->req.draining = false;
}

bool claim_receive(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;

	if (!resp->holding)
		resp->holding = qp->srq ? srq_claim(qp->srq, resp->receive)
					: recv_queue_claim(&qp->rq, resp->receive);
	return resp->holding;
}

void complete_staged(struct vb_qp *qp, const struct vb_cqe *entry)
{
	struct vb_staging *staging = qp->resp.staging;

	if (unlikely(!staging)) {
		cq_push(qp->recv_cq, entry);
		return;
	}
	if (unlikely(staging->count &&
		     (staging->cq != qp->recv_cq || staging->count == VB_MAX_BATCH)))
		responder_settle(qp);
	staging->cq = qp->recv_cq;
	staging->entries[staging->count] = *entry;
	if (entry->flags & VB_CQE_DATA)
		staging->entries[staging->count].data =
			memcpy(staging->data[staging->count], entry->data, entry->wc.byte_len);
	staging->count++;
}

void complete_receive(struct vb_qp *qp, struct vb_cqe *entry, const char *why)
{
	entry_add_receive(entry, qp, qp->resp.receive);
	if (unlikely(entry->wc.status != IBV_WC_SUCCESS))
		account_error(qp, &entry->wc, VB_COUNT_RESPONDER_ERRORS, "RECV", why);
	if (unlikely(vb_check_hooks))
		vb_check_hooks->received(qp, entry);
	qp->resp.holding = false;
	if (unlikely(qp->resp.match))
		tags_complete(qp, entry);
	else
		complete_staged(qp, entry);
}

/* An SRQ's receives stay for its other QPs, but for one that a message had claimed. */
void flush_receives(struct vb_qp *qp)
{
	while (qp->resp.holding || (!qp->srq && claim_receive(qp))) {
		struct vb_cqe entry = { .wc = { .status = IBV_WC_WR_FLUSH_ERR,
						.opcode = IBV_WC_RECV } };

		complete_receive(qp, &entry, NULL);
	}
	qp->resp.in_message = false;
}

/* A tag that has matched cannot be unmatched, nor an unexpected message be uncounted. */
void return_receive(struct vb_qp *qp)
{
	struct vb_responder *resp = &qp->resp;

	if (resp->holding && qp->srq && !resp->match && srq_take_back(qp->srq, resp->receive))
		resp->holding = false;
	if (qp->srq)
		flush_receives(qp);
	resp->in_message = false;
}
