// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receives. The start of a buffer holds poison from its posting until its completion is polled.
 * The message, and the old contents behind it, wait elsewhere until then.
 */
#include <stdlib.h>

#include "device/transport/inspect.h"
#include "verbs/check/contents.h"
#include "verbs/check/work.h"

enum {
	MAX_POISON = 4096, /* for each receive, which bounds the cost in time and memory */
	GRH_BYTES = 40
};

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
	const size_t room = receiver->plain ? bytes_to_hide(wr) : 0;
	struct work *work = work_alloc(wr->num_sge, room, wr->wr_id, site);
	uint64_t offset = 0;

	if (!work)
		return NULL;
	work->name = "RECV";
	work->index = receiver->rq->posted;
	for (int i = 0; i < wr->num_sge; offset += wr->sg_list[i++].length) {
		struct span *span = &work->spans[work->count];

		if (!span_locate(span, &wr->sg_list[i], receiver->pdn, IBV_ACCESS_LOCAL_WRITE))
			continue;
		span->work = work;
		span->offset = vb_min(offset, UINT32_MAX);
		/* Pages on demand may come and go until a message needs them. */
		if (offset < room && !(span->access & IBV_ACCESS_ON_DEMAND)) {
			span->hidden = vb_min(wr->sg_list[i].length, room - offset);
			span->saved = (uint8_t *)&work->spans[wr->num_sge] + offset;
		}
		work->count++;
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

struct work *receives_posting(const struct receiver *receiver, const struct ibv_recv_wr *wr,
			      struct site site)
{
	struct work *work;

	if (receiver->rq->mlx5 || wr->num_sge < 1 ||
	    (uint32_t)wr->num_sge > receiver->rq->max_sge || !(work = describe(receiver, wr, site)))
		return NULL;
	vb_lock(&work_lock);
	work->queue = queue_get(&receiver->rq->released, receiver->kind, receiver->number);
	if (work->queue) {
		work->queue->shared = receiver->shared;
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
void receives_refused(const struct receiver *receiver, const struct work *work)
{
	struct queue *queue;

	vb_lock(&work_lock);
	queue = queue_find(&receiver->rq->released);
	if (queue && queue->posted.prev == &work->link)
		work_drop(container_of(queue->posted.prev, struct work, link));
	vb_unlock(&work_lock);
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

/* Moves bytes @from to @to of the message out of sight. */
static void hide_message(struct work *work, uint64_t from, uint64_t to)
{
	for (struct span *span = work->spans; span < work->spans + work->count; span++) {
		const uint64_t start = vb_max(from, span->offset) - span->offset;
		const uint64_t end = vb_min(to - vb_min(to, span->offset), span->hidden);

		if (span->role == POISONED && start < end)
			contents_hide(span->range.start + start, end - start, span->saved + start);
	}
}

/* The device has met a fault, and explained it. This says where the receive came from. */
static void look_for_holes(const struct work *work)
{
	uint64_t sum;

	for (const struct span *span = work->spans; span < work->spans + work->count; span++)
		if (!contents_sum(span->range.start, span->range.end - span->range.start, &sum))
			report_unmapped(span);
}

static void land(struct work *work, struct vb_qp *qp, const struct vb_cqe *entry)
{
	const struct ibv_wc *wc = &entry->wc;

	work->landed = true;
	work->owner = entry->owner;
	vb_list_remove(&work->link);
	vb_list_append(&work->queue->landed, &work->link);
	if (wc->status == IBV_WC_LOC_PROT_ERR)
		look_for_holes(work);
	if (wc->status == IBV_WC_SUCCESS && wc->opcode == IBV_WC_RECV)
		hide_message(work,
			     qp->type == VB_QP_UD && !(wc->wc_flags & IBV_WC_GRH) ? GRH_BYTES : 0,
			     wc->byte_len);
	/* Nothing will tell when the program has seen it; and after a failure it need not look. */
	if (wc->status != IBV_WC_SUCCESS || !is_polled_here(qp->recv_cq))
		work_drop(work);
}

void receives_landed(struct vb_qp *qp, const struct vb_cqe *entry)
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
