// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tag matching. A message that matches no tag is "unexpected", and goes to an ordinary receive.
 * The program may post a tag for it before it has seen it, so a tag that is added while the
 * program's count of unexpected messages lags ours does not match until the two agree.
 */
#include "device/tags.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/tm_types.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "device/transport.h"

struct tag {
	struct vb_list link; /* among the posted tags, or the free ones */
	bool posted, active;
	uint64_t value, mask;
	uint64_t wr_id;
	struct ibv_sge buffer;
};

/* Under the SRQ's lock. */
struct vb_tag_list {
	struct vb_list posted, free;
	uint32_t unexpected, unexpected_seen;
	uint32_t count;
	struct tag tags[];
};

/* What the message that a responder is placing turned out to be. */
struct vb_tag_match {
	enum ibv_wc_opcode opcode; /* 0 unless it is a SEND */
	bool tagged, incomplete;
	uint64_t tag;
	uint32_t context;
};

struct rendezvous {
	struct ibv_tmh tmh;
	struct ibv_rvh rvh;
};

int tags_create(uint32_t max_tags, uint32_t max_ops, struct vb_tag_list **created)
{
	struct vb_tag_list *list;

	if (!max_tags || max_tags > VB_MAX_TAGS)
		return vb_refuse(EINVAL, "max_num_tags is %u; the device takes 1 to %d", max_tags,
				 VB_MAX_TAGS);
	if (max_ops > VB_MAX_TAG_OPS)
		return vb_refuse(EINVAL, "max_ops is %u; the limit is %d", max_ops, VB_MAX_TAG_OPS);
	list = calloc(1, sizeof(*list) + max_tags * sizeof(struct tag));
	if (!list)
		return vb_refuse(ENOMEM, "no memory for a tag list");
	vb_list_init(&list->posted);
	vb_list_init(&list->free);
	while (list->count < max_tags)
		vb_list_append(&list->free, &list->tags[list->count++].link);
	*created = list;
	return 0;
}

void tags_destroy(struct vb_tag_list *tags)
{
	free(tags);
}

int tags_attach(struct vb_qp *qp)
{
	if (!qp->srq || !qp->srq->tags)
		return 0;
	if (qp->type != VB_QP_RC)
		return vb_refuse(EINVAL, "a tag-matching SRQ serves only RC QPs");
	qp->recv_cq = qp->srq->cq;
	qp->resp.match = calloc(1, sizeof(*qp->resp.match));
	return qp->resp.match ? 0 : vb_refuse(ENOMEM, "no memory for a QP");
}

static void free_tag(struct vb_tag_list *list, struct tag *tag)
{
	tag->posted = false;
	vb_list_remove(&tag->link);
	vb_list_append(&list->free, &tag->link);
}

static int add_tag(struct vb_tag_list *list, struct ibv_ops_wr *op)
{
	struct tag *tag = vb_list_first(&list->free, struct tag, link);

	if (op->tm.add.num_sge < 0 || op->tm.add.num_sge > 1)
		return vb_refuse(EINVAL, "num_sge is %d; a tag takes one buffer",
				 op->tm.add.num_sge);
	if (vb_list_empty(&list->free))
		return vb_refuse(ENOMEM, "the tag list is full: it holds %u", list->count);
	vb_list_remove(&tag->link);
	*tag = (struct tag){
		.posted = true,
		.value = op->tm.add.tag,
		.mask = op->tm.add.mask,
		.wr_id = op->tm.add.recv_wr_id,
		.buffer = op->tm.add.num_sge ? op->tm.add.sg_list[0] : (struct ibv_sge){ 0 },
	};
	vb_list_append(&list->posted, &tag->link);
	op->tm.handle = tag - list->tags;
	return 0;
}

static int apply(struct vb_tag_list *list, struct ibv_ops_wr *op, struct ibv_wc *wc)
{
	switch (op->opcode) {
	case IBV_WR_TAG_ADD:
		wc->opcode = IBV_WC_TM_ADD;
		return add_tag(list, op);
	case IBV_WR_TAG_DEL:
		wc->opcode = IBV_WC_TM_DEL;
		if (op->tm.handle >= list->count)
			return vb_refuse(EINVAL, "%u is not the handle of a tag", op->tm.handle);
		/* Otherwise a message has taken it, and its completion tells the rest. */
		if (list->tags[op->tm.handle].posted)
			free_tag(list, &list->tags[op->tm.handle]);
		else
			wc->status = IBV_WC_TM_ERR;
		return 0;
	case IBV_WR_TAG_SYNC:
		wc->opcode = IBV_WC_TM_SYNC;
		return 0;
	default:
		return vb_refuse(EINVAL, "%d is not an operation on a tag list", op->opcode);
	}
}

/* Returns whether the program has seen every unexpected message. */
static bool synchronize(struct vb_tag_list *list, const struct ibv_ops_wr *op)
{
	struct tag *tag;

	if (op->flags & IBV_OPS_TM_SYNC)
		list->unexpected_seen = op->tm.unexpected_cnt;
	if (list->unexpected_seen != list->unexpected)
		return false;
	vb_list_for_each(tag, &list->posted, link)
		tag->active = true;
	return true;
}

int vb_srq_post_tag_op(struct vb_srq *srq, struct ibv_ops_wr *op)
{
	struct vb_cqe entry = { .wc.wr_id = op->wr_id,
				.owner = srq->owner.object,
				.srqn = srq->number };
	int err;

	if (srq->epoch != vb_epoch)
		return vb_refuse_inherited();
	if (!srq->tags)
		return vb_refuse(EINVAL, "SRQ %#x does not match tags", srq->number);
	vb_lock(&srq->lock);
	err = apply(srq->tags, op, &entry.wc);
	if (!err && !synchronize(srq->tags, op))
		entry.wc.wc_flags = IBV_WC_TM_SYNC_REQ;
	/* Under the lock, to come before the completion of a message that the tag takes. */
	if (!err && ((op->flags & IBV_OPS_SIGNALED) || entry.wc.status))
		cq_push(srq->cq, &entry);
	vb_unlock(&srq->lock);
	return err;
}

/* Takes the first tag that matches; or a receive for an unexpected message, which it counts. */
static bool take_buffer(struct vb_qp *qp, struct vb_tag_match *match)
{
	struct vb_tag_list *list = qp->srq->tags;
	struct vb_rqe *receive = qp->resp.receive;
	struct tag *tag;

	vb_list_for_each(tag, &list->posted, link) {
		if (!tag->active || (match->tag & tag->mask) != tag->value)
			continue;
		*receive = (struct vb_rqe){ .wr_id = tag->wr_id, .num_sge = 1 };
		receive->sg[0] = tag->buffer;
		free_tag(list, tag);
		return match->tagged = true;
	}
	if (!srq_claim_locked(qp->srq, receive))
		return false;
	list->unexpected++;
	return true;
}

/* Needs the poster's lock, and room. The sender learns from the second request that it is read. */
static void fetch(struct vb_qp *qp, struct rendezvous *request)
{
	const struct vb_rqe *receive = qp->resp.receive;
	struct vb_wqe *read =
		send_queue_append(&qp->sq, VB_WR_READ, receive->wr_id, IBV_SEND_SIGNALED);
	struct vb_wqe *finish = send_queue_append(&qp->sq, VB_WR_SEND, 0, IBV_SEND_FENCE);

	read->internal = finish->internal = true;
	read->remote_addr = be64toh(request->rvh.va);
	read->rkey = be32toh(request->rvh.rkey);
	read->length = be32toh(request->rvh.len);
	read->num_sge = 1;
	read->sg[0] = (struct ibv_sge){ receive->sg[0].addr, read->length, receive->sg[0].lkey };
	request->tmh.opcode = IBV_TMH_FIN;
	vb_wqe_add_inline(qp, finish, request, sizeof(*request));
	qp->sq.posted = qp->sq.built;
}

/* Needs the poster's lock, and a matching tag. What we cannot fetch is left to the program. */
static enum tag_outcome start_rendezvous(struct vb_qp *qp, const struct vb_packet *packet)
{
	struct vb_cqe entry = { .wc.opcode = IBV_WC_TM_RECV };
	struct rendezvous request;

	qp->resp.match->incomplete = packet->header.length < sizeof(request) ||
				     packet->header.length > VB_MAX_RNDV_HEADER ||
				     !qp_sending(qp) || send_queue_room(&qp->sq) < 2;
	if (qp->resp.match->incomplete)
		return TAG_PLACE;
	memcpy(&request, packet->payload, sizeof(request));
	qp->resp.match->incomplete = be32toh(request.rvh.len) > qp->resp.receive->sg[0].length;
	if (qp->resp.match->incomplete)
		return TAG_PLACE;
	fetch(qp, &request);
	entry.wc.byte_len = be32toh(request.rvh.len);
	complete_receive(qp, &entry, NULL);
	return TAG_FETCHING;
}

enum tag_outcome tags_match(struct vb_qp *qp, const struct vb_packet *packet, uint32_t *skip)
{
	struct vb_tag_match *match = qp->resp.match;
	enum tag_outcome outcome = TAG_PLACE;
	struct ibv_tmh tmh = { .opcode = IBV_TMH_NO_TAG };

	if (packet->header.length >= sizeof(tmh))
		memcpy(&tmh, packet->payload, sizeof(tmh));
	if (tmh.opcode != IBV_TMH_EAGER && tmh.opcode != IBV_TMH_RNDV) {
		if (!claim_receive(qp))
			return TAG_NOT_READY;
		*match = (struct vb_tag_match){ .opcode = IBV_WC_TM_NO_TAG };
		return TAG_PLACE;
	}
	/* Against the order of locks, so only tried; the sender will come again. */
	if (tmh.opcode == IBV_TMH_RNDV && !vb_trylock(&qp->sq.poster))
		return TAG_NOT_READY;

	*match = (struct vb_tag_match){ .opcode = IBV_WC_TM_RECV,
					.tag = be64toh(tmh.tag),
					.context = be32toh(tmh.app_ctx) };
	vb_lock(&qp->srq->lock);
	qp->resp.holding = take_buffer(qp, match);
	vb_unlock(&qp->srq->lock);
	if (!qp->resp.holding) {
		*match = (struct vb_tag_match){ 0 };
		outcome = TAG_NOT_READY;
	} else if (match->tagged && tmh.opcode == IBV_TMH_EAGER) {
		*skip = sizeof(tmh);
	} else if (match->tagged) {
		outcome = start_rendezvous(qp, packet);
	}
	if (tmh.opcode == IBV_TMH_RNDV)
		vb_unlock(&qp->sq.poster);
	return outcome;
}

bool tags_abandon(struct vb_qp *qp)
{
	const bool tagged = qp->resp.match && qp->resp.match->tagged;

	if (qp->resp.match)
		*qp->resp.match = (struct vb_tag_match){ 0 };
	return tagged;
}

void tags_describe(struct vb_qp *qp, struct vb_cqe *entry)
{
	struct vb_tag_match *match = qp->resp.match;
	/* Only the first completion of a rendezvous comes with its opcode set. */
	const bool data_follows = entry->wc.opcode == IBV_WC_TM_RECV;

	if (match->opcode)
		entry->wc.opcode = match->opcode;
	if (match->tagged) {
		entry->released = NULL;
		entry->tag = match->tag;
		entry->mark = match->context;
		entry->wc.wc_flags |=
			IBV_WC_TM_MATCH |
			(data_follows || match->incomplete ? 0 : IBV_WC_TM_DATA_VALID);
	}
	if (match->incomplete && !entry->wc.status)
		entry->wc.status = IBV_WC_TM_RNDV_INCOMPLETE;
	*match = (struct vb_tag_match){ 0 };
}

void tags_request_done(struct vb_qp *qp, const struct vb_wqe *wqe, struct vb_cqe *entry)
{
	if (wqe->op != VB_WR_READ)
		return;
	entry->wc.opcode = IBV_WC_TM_RECV;
	entry->wc.wc_flags = entry->wc.status ? 0 : IBV_WC_TM_DATA_VALID;
	entry->flags |= VB_CQE_RECEIVE;
	complete_staged(qp, entry);
}
