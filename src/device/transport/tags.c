// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tag matching at the responder. A matched message of one packet has one completion. A longer one,
 * or a rendezvous, has one for the match, at once, and another when its data is there.
 */
#include "device/transport/tags.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/tm_types.h>
#include <stdlib.h>
#include <string.h>

#include "device/queue/tag_list.h"
#include "device/transport/wc.h"

/* What the message that a responder is placing turned out to be. */
struct tagged_message {
	enum ibv_wc_opcode opcode; /* 0 unless it is a SEND */
	uint64_t value;
	uint32_t context;
	struct tag *tag;
	bool announced;	 /* the match has had its completion */
	bool incomplete; /* a rendezvous that is left to the program */
};

struct vb_tag_match {
	struct tagged_message message;
	bool has_lock; /* of the tag list */
};

struct rendezvous {
	struct ibv_tmh tmh;
	struct ibv_rvh rvh;
};

int tags_attach(struct vb_qp *qp)
{
	if (!qp->srq || !qp->srq->tags)
		return 0;
	if (qp->type != VB_QP_RC && qp->type != VB_QP_DCT)
		return vb_refuse(EINVAL, "a tag-matching SRQ serves only RC QPs and DCTs");
	qp->recv_cq = qp->srq->cq;
	qp->resp.match = calloc(1, sizeof(*qp->resp.match));
	return qp->resp.match ? 0 : vb_refuse(ENOMEM, "no memory for a QP");
}

/* A READ and a final message for each tag, and the final message of one that is posted again. */
uint32_t tags_own_requests(const struct vb_qp *qp)
{
	return qp->resp.match ? 2 * qp->srq->tags->max_tags + 1 : 0;
}

static struct vb_tag_list *lock_list(struct vb_qp *qp)
{
	if (!qp->resp.match->has_lock)
		vb_lock(&qp->srq->tags->lock);
	qp->resp.match->has_lock = true;
	return qp->srq->tags;
}

/* A delivery keeps the lock, because its completions are only staged. */
void tags_settled(struct vb_qp *qp)
{
	if (qp->resp.staging || !qp->resp.match->has_lock)
		return;
	qp->resp.match->has_lock = false;
	vb_unlock(&qp->srq->tags->lock);
}

static void describe_match(struct tagged_message *message, struct vb_cqe *entry)
{
	entry->wc.wc_flags |= IBV_WC_TM_MATCH;
	entry->tag = message->value;
	entry->mark = message->context;
	if (message->incomplete && !entry->wc.status)
		entry->wc.status = IBV_WC_TM_RNDV_INCOMPLETE;
	message->announced = true;
}

static void announce(struct vb_qp *qp, const struct vb_header *header, uint32_t length)
{
	struct tagged_message *message = &qp->resp.match->message;
	struct vb_cqe entry;

	entry_of_message(&entry, qp, header, length);
	entry_add_receive(&entry, qp, qp->resp.receive);
	entry.wc.opcode = IBV_WC_TM_RECV;
	describe_match(message, &entry);
	tag_hold(message->tag, &entry);
	complete_staged(qp, &entry);
}

/* The sender learns from the second request that its data has been read. */
static void fetch(struct vb_qp *qp, const struct tag *tag, struct rendezvous *request)
{
	struct vb_wqe *read = send_queue_post_own(&qp->sq, VB_WR_READ, tag->wr_id, 0);
	struct vb_wqe *finish = send_queue_post_own(&qp->sq, VB_WR_SEND, 0, IBV_SEND_FENCE);

	read->cookie = tag - qp->srq->tags->tags;
	read->remote_addr = be64toh(request->rvh.va);
	read->rkey = be32toh(request->rvh.rkey);
	read->length = be32toh(request->rvh.len);
	read->num_sge = !!read->length;
	read->sg[0] = (struct ibv_sge){ tag->buffer.addr, read->length, tag->buffer.lkey };
	request->tmh.opcode = IBV_TMH_FIN;
	vb_wqe_add_inline(qp, finish, request, sizeof(*request));
}

/* Returns false for a request that the device cannot serve. A DCT has no way to read. */
static bool start_rendezvous(struct vb_qp *qp, const struct vb_packet *packet)
{
	struct tagged_message *message = &qp->resp.match->message;
	struct rendezvous request;

	if (packet->header.length < sizeof(request) || packet->header.length > VB_MAX_RNDV_HEADER ||
	    !qp_rules[qp->type].sends || !qp_sending(qp))
		return false;
	memcpy(&request, packet->payload, sizeof(request));
	if (be32toh(request.rvh.len) > message->tag->buffer.length)
		return false;
	announce(qp, &packet->header, be32toh(request.rvh.len));
	fetch(qp, message->tag, &request);
	*message = (struct tagged_message){ 0 };
	return true;
}

static enum tag_outcome take_tag(struct vb_qp *qp, const struct vb_packet *packet, bool eager)
{
	struct tagged_message *message = &qp->resp.match->message;

	*qp->resp.receive = (struct vb_rqe){ .wr_id = message->tag->wr_id, .num_sge = 1 };
	qp->resp.receive->sg[0] = message->tag->buffer;
	if (!eager && start_rendezvous(qp, packet))
		return TAG_FETCHING;
	qp->resp.holding = true;
	message->incomplete = !eager;
	/* One packet of a link may stand for several of a card. */
	if (!(packet->header.flags & VB_LAST) || packet->header.length > qp_mtu(qp))
		announce(qp, &packet->header, 0);
	return TAG_PLACE;
}

enum tag_outcome tags_match(struct vb_qp *qp, const struct vb_packet *packet, uint32_t *skip)
{
	struct tagged_message message = { .opcode = IBV_WC_TM_NO_TAG };
	struct ibv_tmh tmh = { .opcode = IBV_TMH_NO_TAG };

	/* That of a message which broke off. */
	if (qp->resp.holding)
		flush_receives(qp);
	if (packet->header.length >= sizeof(tmh))
		memcpy(&tmh, packet->payload, sizeof(tmh));
	if (tmh.opcode == IBV_TMH_EAGER || tmh.opcode == IBV_TMH_RNDV) {
		message.opcode = IBV_WC_TM_RECV;
		message.value = be64toh(tmh.tag);
		message.context = be32toh(tmh.app_ctx);
		message.tag = tag_list_match(lock_list(qp), message.value);
	}
	if (!message.tag && !claim_receive(qp))
		return TAG_NOT_READY;
	qp->resp.match->message = message;
	if (!message.tag)
		return TAG_PLACE;
	*skip = tmh.opcode == IBV_TMH_EAGER ? sizeof(tmh) : 0;
	return take_tag(qp, packet, tmh.opcode == IBV_TMH_EAGER);
}

static void describe_end(struct vb_tag_list *list, struct tag *tag, struct vb_cqe *entry)
{
	if (!entry->wc.status || entry->wc.status == IBV_WC_TM_RNDV_INCOMPLETE)
		entry->wc.wc_flags |= IBV_WC_TM_DATA_VALID;
	tag_hold(tag, entry);
	tag_spend(list, tag);
}

void tags_complete(struct vb_qp *qp, struct vb_cqe *entry)
{
	struct tagged_message *message = &qp->resp.match->message;

	if (message->opcode)
		entry->wc.opcode = message->opcode;
	if (message->tag) {
		if (!message->announced)
			describe_match(message, entry);
		describe_end(lock_list(qp), message->tag, entry);
	} else if (message->opcode == IBV_WC_TM_RECV && !entry->wc.status) {
		entry->wc.wc_flags |= tag_list_count_unexpected(lock_list(qp), message->value);
		entry->flags |= VB_CQE_TAGGED | VB_CQE_UNEXPECTED;
	}
	*message = (struct tagged_message){ 0 };
	complete_staged(qp, entry);
	tags_settled(qp);
}

void tags_request_done(struct vb_qp *qp, const struct vb_wqe *wqe, struct vb_cqe *entry)
{
	struct vb_tag_list *list;

	qp->sq.own_completed++;
	if (wqe->op != VB_WR_READ)
		return;
	list = lock_list(qp);
	entry->wc.opcode = IBV_WC_TM_RECV;
	entry->flags |= VB_CQE_RECEIVE;
	entry->srqn = qp->srq->number;
	describe_end(list, &list->tags[wqe->cookie], entry);
	complete_staged(qp, entry);
	tags_settled(qp);
}

static void give_up(struct vb_tag_list *list, struct tag *tag)
{
	atomic_fetch_or(&tag->lost, TAG_LOST_END);
	tag_spend(list, tag);
}

bool tags_abandon(struct vb_qp *qp)
{
	struct vb_tag_list *list;
	struct tag *held;

	if (!qp->resp.match)
		return false;
	list = lock_list(qp);
	held = qp->resp.match->message.tag;
	if (held)
		give_up(list, held);
	qp->resp.match->message = (struct tagged_message){ 0 };
	for (uint32_t index = qp->sq.completed; index != qp->sq.posted; index++) {
		const struct vb_wqe *wqe = send_queue_at(&qp->sq, index);

		if (wqe->internal && wqe->op == VB_WR_READ)
			give_up(list, &list->tags[wqe->cookie]);
	}
	tags_settled(qp);
	return held;
}
