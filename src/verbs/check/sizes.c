// SPDX-License-Identifier: BSD-2-Clause
/* CQs that are too small for their queues. Unsignaled requests count: a flush completes them. */
#include <inttypes.h>
#include <stdlib.h>

#include "verbs/check/check.h"
#include "verbs/check/objects.h"
#include "verbs/check/report.h"

/* One queue's claim on one CQ. The QPs that lead from the same SRQ to the same CQ share it. */
struct feed {
	struct audit *cq;
	uint32_t entries;
	unsigned int users;
	struct vb_list link; /* among the outlets of an SRQ */
};

static struct audit *audit_of_cq(struct ibv_cq *cq)
{
	return to_user_cq(cq)->uobject.uobject.audit;
}

static void compare(struct audit *cq, const char *change)
{
	const bool known = cq->too_small;
	struct trace trace;

	cq->too_small = cq->demand > cq->capacity;
	if (known || !cq->too_small)
		return;
	trace_take(&trace);
	report(CQ_TOO_SMALL, trace_site(&trace),
	       "CQ %#x has a size of %" PRIu64 ", but its queues hold %" PRIu64
	       " requests since %s",
	       cq->number, cq->capacity, cq->demand, change);
}

static void unlock_and_flush(void)
{
	vb_objects_unlock();
	report_flush();
}

static struct feed *add_feed(struct audit *cq, uint32_t entries)
{
	struct feed *feed = cq ? malloc(sizeof(*feed)) : NULL;

	if (!feed)
		return NULL;
	*feed = (struct feed){ .cq = cq, .entries = entries, .users = 1 };
	vb_list_init(&feed->link);
	cq->demand += entries;
	return feed;
}

static struct feed *share_outlet(struct audit *srq, struct audit *cq)
{
	struct feed *feed;

	if (!srq)
		return NULL;
	vb_list_for_each(feed, &srq->outlets, link) {
		if (feed->cq == cq) {
			feed->users++;
			return feed;
		}
	}
	feed = add_feed(cq, srq->size);
	if (feed)
		vb_list_append(&srq->outlets, &feed->link);
	return feed;
}

static void compare_fed(const struct audit *queue, const char *change)
{
	for (size_t i = 0; i < ARRAY_SIZE(queue->feeds); i++)
		if (queue->feeds[i])
			compare(queue->feeds[i]->cq, change);
}

void sizes_remove(struct audit *audit)
{
	vb_objects_lock();
	for (size_t i = 0; i < ARRAY_SIZE(audit->feeds); i++) {
		struct feed *feed = audit->feeds[i];

		if (!feed || --feed->users)
			continue;
		feed->cq->demand -= feed->entries;
		vb_list_remove(&feed->link);
		free(feed);
	}
	vb_objects_unlock();
}

void check_cq_resized(struct user_cq *cq)
{
	struct audit *audit = audit_of_cq(&cq->ibv);

	if (!audit)
		return;
	vb_objects_lock();
	audit->capacity = cq->hw->flags & VB_CQ_IGNORE_OVERRUN ? UINT64_MAX : (uint64_t)cq->ibv.cqe;
	compare(audit, "it was resized");
	unlock_and_flush();
}

void sizes_add_srq(struct user_srq *srq, const struct ibv_srq_init_attr_ex *attr)
{
	struct audit *audit = srq->uobject.uobject.audit;

	vb_objects_lock();
	audit->size = attr->attr.max_wr;
	vb_list_init(&audit->outlets);
	if (srq->core->ext.cq)
		audit->feeds[0] = share_outlet(audit, audit_of_cq(attr->cq));
	compare_fed(audit, "an SRQ was added");
	unlock_and_flush();
}

void check_srq_resized(struct user_srq *srq, uint32_t max_wr)
{
	struct audit *audit = srq->uobject.uobject.audit;
	struct feed *feed;

	if (!audit)
		return;
	vb_objects_lock();
	audit->size = max_wr;
	vb_list_for_each(feed, &audit->outlets, link) {
		feed->cq->demand = feed->cq->demand - feed->entries + max_wr;
		feed->entries = max_wr;
		compare(feed->cq, "an SRQ was resized");
	}
	unlock_and_flush();
}

/* What a type of QP ignores may be rubbish, so the core's QP says which parts there are. */
void sizes_add_qp(struct user_qp *qp, const struct ibv_qp_cap *cap)
{
	struct audit *audit = qp->uobject.uobject.audit;
	const struct ib_qp *core = qp->core;

	vb_objects_lock();
	if (core->send_cq)
		audit->feeds[0] = add_feed(audit_of_cq(qp->ibv.send_cq), cap->max_send_wr);
	if (core->recv_cq && !core->srq)
		audit->feeds[1] = add_feed(audit_of_cq(qp->ibv.recv_cq), cap->max_recv_wr);
	else if (core->srq && !core->srq->ext.cq)
		audit->feeds[1] = share_outlet(core->srq->uobject->uobject.audit,
					       audit_of_cq(qp->ibv.recv_cq));
	compare_fed(audit, "a QP was added");
	unlock_and_flush();
}
