// SPDX-License-Identifier: BSD-2-Clause
/* The commonest message by the shortest way. */
#include "device/transport/fast_path.h"

#include "device/mem/access.h"
#include "device/sched/counter_flush.h"
#include "device/transport/wc.h"
#include "link/shm/shm.h"
#include "util/bulk_copy.h"

enum {
	FAST_OPS = 1 << VB_WR_SEND | 1 << VB_WR_SEND_IMM | 1 << VB_WR_WRITE | 1 << VB_WR_WRITE_IMM,
	WHOLE_MESSAGE = VB_FIRST | VB_LAST,
	OPTIONAL_FLAGS = VB_ACK_REQUEST | VB_IMMEDIATE | VB_SOLICITED,
};

static bool gather(const struct vb_qp *qp, const struct vb_wqe *wqe, void *to)
{
	const struct access access = { wqe->sg->lkey, qp->pdn, .iova = wqe->sg->addr, wqe->length };

	if (wqe->flags & IBV_SEND_INLINE) {
		vb_copy_padded(to, wqe->sg, wqe->length);
		return true;
	}
	return wqe->num_sge == 1 && access_try_transfer(&access, to, VB_FROM_MEMORY);
}

static bool send_one(struct vb_qp *qp, struct vb_channel *channel, struct vb_wqe *wqe)
{
	const struct wr_rule *rule = &wr_rules[wqe->op];
	struct vb_requester *req = &qp->req;
	const uint32_t psn = req->free_psn;
	const bool write = rule->op == VB_OP_WRITE;
	struct vb_header header;
	void *payload;

	if (unlikely(!(FAST_OPS >> wqe->op & 1) || wqe->status || wqe->length > qp_mtu(qp) ||
		     (wqe->flags & IBV_SEND_FENCE)))
		return false;
	/* With nothing in flight, it may be one for CMA. */
	if (wqe->op == VB_WR_WRITE && psn == req->acked_psn)
		return false;
	payload = shm_reserve_message(channel, rule->op, wqe->length);
	if (unlikely(!payload || !gather(qp, wqe, payload)))
		return false;
	header = (struct vb_header){
		.op = rule->op,
		.service = VB_SERVICE_RC,
		.flags = WHOLE_MESSAGE | wqe_last_flags(wqe) |
			 (wqe_awaits_ack(wqe) ? VB_ACK_REQUEST : 0),
		.mtu = qp->attr.path_mtu,
		.ends = qp->ends,
		.psn = psn,
		.length = wqe->length,
		.pkey = qp->pkey,
		.imm = rule->last_flags ? wqe->imm : 0,
		.va = write ? wqe->remote_addr : 0,
		.key = write ? wqe->rkey : 0,
		.total = wqe->length,
	};
	shm_commit_message(channel, &header);
	wqe->first_psn = psn;
	wqe->after_skip = false;
	req->send_psn = req->free_psn = wqe->end_psn = psn + 1;
	req->next = ++req->started;
	return true;
}

VB_INLINE bool fast_path_send(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;
	struct vb_channel *channel = req->route.channel;

	if (unlikely((qp->slow & (SLOW_SETUP | SLOW_REQUESTER)) || !vb_route_open(&req->route)))
		return false;
	while (send_one(qp, channel, send_queue_at(&qp->sq, req->next)) &&
	       req->next != qp->sq.posted)
		;
	req->last_queued = channel->queued;
	shm_close(channel);
	if (unlikely(req->next != qp->sq.posted))
		return false;
	counter_flush_soon();
	if (unlikely(!req->timer_set))
		retry_watch(qp);
	return true;
}

static bool is_expected(const struct vb_qp *qp, const struct vb_header *header)
{
	return header->op <= VB_OP_WRITE && header->service == VB_SERVICE_RC &&
	       (header->flags & ~OPTIONAL_FLAGS) == WHOLE_MESSAGE &&
	       header->mtu == qp->attr.path_mtu && header->ends == vb_ends_reversed(qp->ends) &&
	       header->psn == qp->resp.psn && header->length == header->total &&
	       header->length <= qp_mtu(qp) && header->pkey == qp->pkey;
}

static bool takes_receive(const struct vb_header *header)
{
	return header->op == VB_OP_SEND || (header->flags & VB_IMMEDIATE);
}

static bool take_write(const struct vb_qp *qp, const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	const struct access access = { header->key, qp->pdn,	   0, IBV_ACCESS_REMOTE_WRITE,
				       header->va,  header->length };

	return (qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE) &&
	       access_try_transfer(&access, (void *)packet->payload, VB_TO_MEMORY);
}

static VB_INLINE bool take_send(const struct vb_qp *qp, const struct vb_packet *packet,
				const struct vb_rqe *receive, struct vb_cqe *entry)
{
	const uint32_t length = packet->header.length;
	struct access access = { .rights = IBV_ACCESS_LOCAL_WRITE, .length = length };

	if (unlikely(!receive->num_sge || receive->sg->length < length))
		return false;
	access.key = receive->sg->lkey;
	access.pdn = qp->srq ? qp->srq->pdn : qp->pdn;
	access.iova = receive->sg->addr;
	if (!cq_carries(qp->recv_cq, qp->scatter_messages, length))
		return access_try_transfer(&access, (void *)packet->payload, VB_TO_MEMORY);
	vb_copy_short(cq_data_of(entry), packet->payload, length);
	entry->flags |= VB_CQE_DATA | VB_CQE_SCATTER;
	entry->scatter_to = access.iova;
	return access_find_region(&access);
}

/* Needs the locks of the SRQ, if there is one, and of the CQ. */
static bool take_message(struct vb_qp *qp, const struct vb_packet *packet, bool *notify)
{
	const struct vb_header *header = &packet->header;
	struct vb_srq *srq = qp->srq;
	struct vb_recv_queue *rq = srq ? &srq->rq : &qp->rq;
	struct vb_cqe *entry = cq_next_plain(qp->recv_cq);
	const struct vb_rqe *receive;

	if (unlikely(!entry || rq->mlx5 || recv_queue_depth(rq) <= (srq ? srq->limit : 0) ||
		     (srq && srq->returned)))
		return false;
	receive = recv_queue_at(rq, rq->claimed);
	entry_of_message(entry, qp, header, header->length);
	if (header->op == VB_OP_WRITE ? !take_write(qp, packet)
				      : !take_send(qp, packet, receive, entry))
		return false;
	rq->claimed++;
	entry_add_receive(entry, qp, receive);
	*notify |= cq_add_plain(qp->recv_cq, entry);
	return true;
}

static void advance(struct vb_qp *qp)
{
	qp->resp.psn++;
	qp->resp.msn++;
}

static VB_INLINE void acknowledge(struct vb_qp *qp, struct vb_channel *channel, bool awaited)
{
	const uint32_t psn = qp->resp.psn - 1;
	bool left;

	/* The peer cannot be retired while its packets are being delivered. */
	vb_lock(&channel->tx_lock);
	left = shm_acknowledge(channel, qp->ends, psn, awaited);
	shm_close(channel);
	if (likely(left))
		return;
	qp->resp.route = vb_route_of(channel);
	response_acknowledge(qp, VB_SYNDROME_ACK, psn, NULL);
	responses_send(qp);
}

static const struct vb_packet *take_writes(struct vb_qp *qp, struct vb_channel *channel,
					   const struct vb_packet *first,
					   const struct vb_packet *end)
{
	const struct vb_packet *packet = first;

	while (take_write(qp, packet)) {
		advance(qp);
		if (++packet == end || !is_expected(qp, &packet->header) ||
		    takes_receive(&packet->header))
			break;
	}
	qp->resp.was_written = true;
	if (likely(packet != first))
		acknowledge(qp, channel, true);
	return packet;
}

/* The completions and their ACK appear under one lock: see responder_settle(). */
static const struct vb_packet *take_messages(struct vb_qp *qp, struct vb_channel *channel,
					     const struct vb_packet *first,
					     const struct vb_packet *end)
{
	const struct vb_packet *packet = first;
	unsigned int flags = 0;
	bool notify = false;

	if (qp->srq)
		vb_lock(&qp->srq->lock);
	vb_lock(&qp->recv_cq->lock);
	while (take_message(qp, packet, &notify)) {
		flags |= packet->header.flags;
		advance(qp);
		if (++packet == end || !is_expected(qp, &packet->header) ||
		    !takes_receive(&packet->header))
			break;
	}
	if (likely(packet != first))
		acknowledge(qp, channel, flags & VB_ACK_REQUEST);
	vb_unlock(&qp->recv_cq->lock);
	if (qp->srq)
		vb_unlock(&qp->srq->lock);
	if (unlikely(notify))
		cq_notify(qp->recv_cq);
	return packet;
}

const struct vb_packet *fast_path_receive(struct vb_qp *qp, struct vb_channel *channel,
					  const struct vb_packet *packet,
					  const struct vb_packet *end)
{
	if (unlikely((qp->slow & (SLOW_SETUP | SLOW_RESPONDER)) || !channel->member ||
		     !is_expected(qp, &packet->header)))
		return packet;
	return takes_receive(&packet->header) ? take_messages(qp, channel, packet, end)
					      : take_writes(qp, channel, packet, end);
}
