// SPDX-License-Identifier: BSD-2-Clause
/*
 * Send requests. Their buffers are summed when they are posted, and again when their completion
 * is polled. They are also held back until the program next polls, as late as a card could be.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "check/contents.h"
#include "check/work.h"
#include "device/transport/inspect.h"
#include "fabric/fabric.h"
#include "util/clock.h"

/* A program need not poll: it may sleep, or spin on memory. Then a timer lets its requests go. */
#define LONGEST_HOLD VB_MSEC
#define PROMPT_POLL (LONGEST_HOLD / 2)

enum {
	MAX_UNHELD = 1 << 14,
	MAX_SUMMED_AT_RELEASE = 16 << 10
};

static struct vb_list holding = VB_LIST_INIT(holding);
static _Atomic bool any_holding;
static VB_THREAD_LOCAL const struct site *poster;

void sends_reset(void)
{
	vb_list_init(&holding);
}

void sends_expect(const struct site *site)
{
	poster = site;
}

static struct work *describe(struct vb_qp *qp, uint32_t index)
{
	const struct vb_wqe *wqe = send_queue_at(&qp->sq, index);
	const uint32_t access = vb_wr_lands_here(wqe->op) ? IBV_ACCESS_LOCAL_WRITE : 0;
	struct work *work;

	if (!wqe->num_sge || (wqe->flags & IBV_SEND_INLINE) ||
	    !(work = work_alloc(wqe->num_sge, 0, wqe->wr_id, *poster)))
		return NULL;
	work->name = vb_wr_name(wqe->op);
	/* As the program counts: the device may have requests of its own in the queue. */
	work->index = qp->sq.committed - (qp->sq.posted - index);
	work->signaled = wqe->flags & IBV_SEND_SIGNALED;
	for (int i = 0; i < wqe->num_sge; i++) {
		struct span *span = span_locate(work, &wqe->sg[i], qp->pdn, access);

		if (span)
			span->role = access ? UNWATCHED : SUMMED;
	}
	return work;
}

static void watch(struct span *span)
{
	const uint64_t start = span->range.start, end = span->range.end;
	enum role role = span->role;

	spans_unwatch(POISONED, start, end);
	if (role != SUMMED) {
		spans_unwatch(SUMMED, start, end);
	} else if (spans_overlap(UNWATCHED, start, end)) {
		role = UNWATCHED;
	} else if (!contents_sum(start, end - start, &span->sum)) {
		report_unmapped(span);
		role = UNWATCHED;
	}
	span_add(span, role);
}

/* Nobody is told of what this process writes to itself by CMA. */
static void expect_own_write(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	const struct vb_channel *channel = qp->req.route.channel;

	if (wqe->op == VB_WR_WRITE && channel && channel->member == vb_fabric_member())
		regions_accessing(&(struct access){ .key = wqe->rkey,
						    .rights = IBV_ACCESS_REMOTE_WRITE,
						    .iova = wqe->remote_addr,
						    .length = wqe->length });
}

/* A queue whose program did not poll in time is then left alone, for longer each time. */
static void end_hold(struct queue *queue, uint64_t now)
{
	vb_list_remove(&queue->holding);
	if (now - queue->held_since < PROMPT_POLL) {
		queue->next_unheld = 0;
	} else {
		queue->unheld = queue->next_unheld;
		queue->next_unheld = vb_min(8 * queue->next_unheld + 8, MAX_UNHELD);
	}
}

static bool hold(struct queue *queue, uint32_t first)
{
	const uint64_t now = vb_now();

	if (!vb_list_empty(&queue->holding)) {
		if (now - queue->held_since < PROMPT_POLL)
			return true;
		end_hold(queue, now);
	}
	if (queue->unheld) {
		queue->unheld--;
		return false;
	}
	queue->first_held = first;
	queue->held_since = now;
	vb_list_append(&holding, &queue->holding);
	vb_store(&any_holding, true);
	if (queue->timer_due < now + PROMPT_POLL) {
		queue->timer_due = now + LONGEST_HOLD;
		vb_task_schedule_at(&queue->sender->work, queue->timer_due);
	}
	return true;
}

static bool add(struct vb_qp *qp, struct work *work, bool may_hold)
{
	struct queue *queue;
	bool held = false;

	vb_lock(&work_lock);
	queue = queue_get(&qp->sq.released, "QP", qp->qpn);
	if (queue) {
		queue->sender = qp;
		work->queue = queue;
		vb_list_append(&queue->posted, &work->link);
		for (uint32_t i = 0; i < work->count; i++)
			watch(&work->spans[i]);
		held = may_hold && hold(queue, work->index);
	} else {
		free(work);
	}
	vb_unlock(&work_lock);
	return held;
}

bool sends_posted(struct vb_qp *qp, uint32_t first)
{
	bool held = false;

	if (!poster || !is_polled_here(qp->send_cq))
		return false;
	for (uint32_t index = first; index != qp->sq.posted; index++) {
		struct work *work = describe(qp, index);

		if (work)
			held = add(qp, work, qp_state(qp) == IBV_QPS_RTS);
		expect_own_write(qp, send_queue_at(&qp->sq, index));
	}
	return held;
}

/* Each span is blamed once. @sent: a peer may have answered by writing the same memory. */
static void verify(struct work *work, bool sent)
{
	for (struct span *span = work->spans; span < work->spans + work->count; span++) {
		const uint64_t length = span->range.end - span->range.start;
		const bool exposed = sent && (span->access & IBV_ACCESS_REMOTE_WRITE);
		struct vb_reason what;
		uint64_t sum;

		if (span->role != SUMMED || (!sent && length > MAX_SUMMED_AT_RELEASE))
			continue;
		if (!contents_sum(span->range.start, length, &sum)) {
			report_unmapped(span);
		} else if (sum != span->sum) {
			vb_reason_set(&what,
				      "its %" PRIu64 " bytes at %#" PRIx64
				      " changed before %s completion was polled",
				      length, span->range.start,
				      work->signaled ? "its" : "a later request's");
			report_work(exposed ? BUFFER_CHANGED_MAYBE : BUFFER_CHANGED, work,
				    what.text);
		} else {
			continue;
		}
		span_unwatch(span);
	}
}

/* Needs the QP's lock too. */
static void verify_unsent(const struct queue *queue)
{
	const uint32_t started = queue->sender->req.started - queue->sender->sq.own_completed;

	for (struct vb_list *link = queue->posted.prev; link != &queue->posted; link = link->prev) {
		struct work *work = container_of(link, struct work, link);

		if ((int32_t)(work->index - queue->first_held) < 0 ||
		    (int32_t)(work->index - started) < 0)
			break;
		verify(work, false);
	}
}

/* Returns the locked QP of a queue that was held, or NULL. Its lock keeps it from going away. */
static struct vb_qp *next_to_release(void)
{
	while (!vb_list_empty(&holding)) {
		struct queue *queue = vb_list_first(&holding, struct queue, holding);

		end_hold(queue, vb_now());
		if (vb_trylock(&queue->sender->lock)) {
			verify_unsent(queue);
			vb_store(&any_holding, !vb_list_empty(&holding));
			return queue->sender;
		}
		vb_task_schedule(&queue->sender->work);
	}
	vb_store(&any_holding, false);
	return NULL;
}

void sends_release(void)
{
	while (vb_load(&any_holding)) {
		struct vb_qp *qp;

		vb_lock(&work_lock);
		qp = next_to_release();
		vb_unlock(&work_lock);
		if (qp)
			vb_qp_run_and_unlock(qp);
	}
}

/* A completion also answers for the unsignaled requests before it. */
void sends_polled(struct queue *queue, const struct vb_cqe *entry)
{
	struct work *work;

	vb_list_for_each_safe(work, &queue->posted, link) {
		if ((int32_t)(work->index - entry->release_to) >= 0)
			break;
		/* A program that tears down frees its buffers, and may then poll the flushes. */
		if (entry->wc.status != IBV_WC_WR_FLUSH_ERR)
			verify(work, true);
		if (work->index + 1 == entry->release_to)
			report_misplaced(work, entry);
		work_drop(work);
	}
}
