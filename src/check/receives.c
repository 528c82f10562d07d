// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receives. The start of a buffer holds poison from its posting until its completion is polled.
 * The message, and the old contents behind it, wait elsewhere until then.
 */
#include <stdlib.h>
#include <string.h>

#include "check/contents.h"
#include "check/work.h"
#include "device/transport/inspect.h"
#include "util/fork.h"
#include "util/sanitizer.h"

enum {
	MAX_POISON = 4096, /* for each receive, which bounds the cost in time and memory */
	GRH_BYTES = 40,
	POSTER_LOCKS = 61
};

struct receiver {
	struct vb_qp *qp; /* or */
	struct vb_srq *srq;
	struct vb_recv_queue *rq;
	const char *kind;
	uint32_t number, pdn;
	const atomic_t *users; /* as in struct queue */
};

/* Receives get their place in a queue in the order in which they are noted here. */
static struct vb_lock posters[POSTER_LOCKS];

void receives_reset(void)
{
	memset(posters, 0, sizeof(posters));
}

static size_t bytes_to_hide(const struct ibv_recv_wr *wr)
{
	uint64_t total = 0;

	for (int i = 0; i < wr->num_sge; i++)
		total += wr->sg_list[i].length;
	return vb_min(total, MAX_POISON);
}

static struct work *describe(const struct receiver *receiver, const struct ibv_recv_wr *wr,
			     struct site site)
{
	/* With tags, a message may land anywhere in its buffer. */
	const size_t room = receiver->srq && receiver->srq->tags ? 0 : bytes_to_hide(wr);
	struct work *work = work_alloc(wr->num_sge, room, wr->wr_id, site);
	uint64_t offset = 0;

	if (!work)
		return NULL;
	work->name = "RECV";
	work->index = receiver->rq->posted;
	for (int i = 0; i < wr->num_sge; offset += wr->sg_list[i++].length) {
		struct span *span =
			span_locate(work, &wr->sg_list[i], receiver->pdn, IBV_ACCESS_LOCAL_WRITE);

		if (!span)
			continue;
		span->offset = vb_min(offset, UINT32_MAX);
		/* Pages on demand may come and go until a message needs them. */
		if (offset < room && !(span->access & IBV_ACCESS_ON_DEMAND)) {
			span->hidden = vb_min(wr->sg_list[i].length, room - offset);
			span->saved = (uint8_t *)&work->spans[wr->num_sge] + offset;
		}
	}
	return work;
}

static void watch(struct span *span)
{
	const uint64_t start = span->range.start, end = span->range.end;
	bool poisoned;

	spans_unwatch(POISONED, start, end);
	spans_unwatch(SUMMED, start, end);
	poisoned = span->hidden && !span->work->queue->shares_buffers &&
		   !spans_overlap(UNWATCHED, start, end);
	if (poisoned && !contents_hide(start, span->hidden, span->saved)) {
		report_unmapped(span);
		poisoned = false;
	}
	span_add(span, poisoned ? POISONED : UNWATCHED);
}

static struct work *note_posting(const struct receiver *receiver, const struct ibv_recv_wr *wr,
				 struct site site)
{
	struct work *work;

	if (receiver->rq->mlx5 || wr->num_sge < 1 || !wr->sg_list ||
	    (uint32_t)wr->num_sge > receiver->rq->max_sge || !(work = describe(receiver, wr, site)))
		return NULL;
	vb_lock(&work_lock);
	work->queue = queue_get(&receiver->rq->released, receiver->kind, receiver->number);
	if (work->queue) {
		work->queue->users = receiver->users;
		vb_list_append(&work->queue->posted, &work->link);
		for (uint32_t i = 0; i < work->count; i++)
			watch(&work->spans[i]);
	} else {
		free(work);
		work = NULL;
	}
	vb_unlock(&work_lock);
	return work;
}

/* Another thread may have reset the QP meanwhile, and so dropped it already. */
static void note_refusal(const struct receiver *receiver, const struct work *work)
{
	struct queue *queue;

	vb_lock(&work_lock);
	queue = queue_find(&receiver->rq->released);
	if (queue && queue->posted.prev == &work->link)
		work_drop(container_of(queue->posted.prev, struct work, link));
	vb_unlock(&work_lock);
}

static int post(const struct receiver *receiver, const struct ibv_recv_wr *wr, struct site site)
{
	struct vb_lock *poster = &posters[(uintptr_t)receiver->rq % POSTER_LOCKS];
	struct vb_srq *srq = receiver->srq;
	const struct work *work;
	int error;

	if ((srq ? srq->epoch : receiver->qp->epoch) != vb_epoch)
		return vb_refuse_inherited();
	vb_lock(poster);
	work = note_posting(receiver, wr, site);
	error = srq ? vb_srq_post(srq, wr->wr_id, wr->sg_list, wr->num_sge)
		    : vb_qp_post_recv(receiver->qp, wr->wr_id, wr->sg_list, wr->num_sge);
	if (error && work)
		note_refusal(receiver, work);
	vb_unlock(poster);
	report_flush();
	return error;
}

int vb_check_post_recv(struct vb_qp *qp, const struct ibv_recv_wr *wr, struct site site)
{
	const char *kind = qp->type == VB_QP_WQ ? "work queue" : "QP";

	return post(&(struct receiver){ qp, NULL, &qp->rq, kind, qp->qpn, qp->pdn, NULL }, wr,
		    site);
}

int vb_check_post_srq_recv(struct vb_srq *srq, const atomic_t *users, const struct ibv_recv_wr *wr,
			   struct site site)
{
	return post(&(struct receiver){ NULL, srq, &srq->rq, "SRQ", srq->number, srq->pdn,
					srq->type == IBV_SRQT_XRC ? NULL : users },
		    wr, site);
}

/* The oldest comes first, but for those of an SRQ, which several QPs fill at their own pace. */
static struct work *find(struct vb_list *list, uint16_t cookie, uint64_t wr_id)
{
	struct work *work;

	vb_list_for_each(work, list, link)
		if ((uint16_t)work->index == cookie && work->wr_id == wr_id)
			return work;
	return NULL;
}

/* Needs a channel's lock. */
static bool span_is_in_place(const struct span *span)
{
	const struct vb_mkey *key = vb_mkey_find(span->key);

	return key && pin_is_intact(&key->pin);
}

/* Moves bytes @from to @to of the message out of sight. */
static void hide_message(struct work *work, uint64_t from, uint64_t to)
{
	for (struct span *span = work->spans; span < work->spans + work->count; span++) {
		const uint64_t start = vb_max(from, span->offset) - span->offset;
		const uint64_t end = vb_min(to - vb_min(to, span->offset), span->hidden);

		/* The addresses of a stale key are somebody else's by now. */
		if (span->role == POISONED && start < end && span_is_in_place(span) &&
		    !contents_hide(span->range.start + start, end - start, span->saved + start))
			report_unmapped(span);
	}
}

/* A message that came in its completion joins the old contents, and appears with them. */
static void hide_scattered(struct work *work, struct vb_cqe *entry)
{
	const struct span *span = work->spans;

	if (!work->count || span->role != POISONED || span->range.start != entry->scatter_to ||
	    span->hidden < entry->wc.byte_len || !span_is_in_place(span))
		return;
	vb_asan_write(vb_pointer(entry->scatter_to), entry->wc.byte_len);
	memcpy(span->saved, entry->data, entry->wc.byte_len);
	entry->flags &= ~VB_CQE_SCATTER;
}

/* The device has met a fault, and explained it. This says where the receive came from. */
static void look_for_holes(const struct work *work)
{
	uint64_t sum;

	for (const struct span *span = work->spans; span < work->spans + work->count; span++)
		if (!contents_sum(span->range.start, span->range.end - span->range.start, &sum))
			report_unmapped(span);
}

static void land(struct work *work, struct vb_qp *qp, struct vb_cqe *entry)
{
	const struct ibv_wc *wc = &entry->wc;

	work->landed = true;
	work->owner = entry->owner;
	vb_list_remove(&work->link);
	vb_list_append(&work->queue->landed, &work->link);
	if (wc->status == IBV_WC_LOC_PROT_ERR)
		look_for_holes(work);
	if (is_polled_here(qp->recv_cq))
		report_misplaced(work, entry);
	if (entry->flags & VB_CQE_SCATTER && is_polled_here(qp->recv_cq))
		hide_scattered(work, entry);
	else if (wc->status == IBV_WC_SUCCESS && wc->opcode == IBV_WC_RECV)
		hide_message(work,
			     qp->type == VB_QP_UD && !(wc->wc_flags & IBV_WC_GRH) ? GRH_BYTES : 0,
			     wc->byte_len);
	/* Nothing will tell when the program has seen it; and after a failure it need not look. */
	if (wc->status != IBV_WC_SUCCESS || !is_polled_here(qp->recv_cq))
		work_drop(work);
}

void receives_landed(struct vb_qp *qp, struct vb_cqe *entry)
{
	struct queue *queue;
	struct work *work;

	vb_lock(&work_lock);
	queue = queue_find(entry->released);
	work = queue ? find(&queue->posted, entry->cookie, entry->wc.wr_id) : NULL;
	if (work)
		land(work, qp, entry);
	vb_unlock(&work_lock);
}

void receives_polled(struct queue *queue, const struct vb_cqe *entry)
{
	struct work *work = find(&queue->landed, entry->cookie, entry->wc.wr_id);

	if (work)
		work_drop(work);
}

void receives_abandoned(struct vb_qp *qp)
{
	struct queue *queue = queue_find(&qp->srq->rq.released);
	struct work *work;

	if (!queue)
		return;
	if (qp->resp.holding &&
	    (work = find(&queue->posted, qp->resp.receive->cookie, qp->resp.receive->wr_id)))
		work_drop(work);
	vb_list_for_each_safe(work, &queue->landed, link)
		if (work->owner == qp->owner.object)
			work_drop(work);
}
