// SPDX-License-Identifier: BSD-2-Clause
/* CQs that are too small for their queues. Unsignaled requests count: a flush completes them. */
#include <inttypes.h>
#include <stdlib.h>

#include "check/objects.h"
#include "check/report.h"
#include "device/transport/inspect.h"

/* One queue's claim on one CQ. The QPs that lead from the same SRQ to the same CQ share it. */
struct feed {
	struct audit *cq;
	uint32_t entries;
	unsigned int users;
	struct vb_list link; /* among the outlets of an SRQ */
};

static void compare(struct audit *cq, const char *change, struct site site)
{
	const bool known = cq->too_small;

	cq->too_small = cq->demand > cq->capacity;
	if (!known && cq->too_small)
		report(CQ_TOO_SMALL, site,
		       "CQ %#x has a size of %" PRIu64 ", but its queues hold %" PRIu64
		       " requests since %s",
		       cq->number, cq->capacity, cq->demand, change);
}

/* Takes the lock, unless it returns NULL. */
static struct audit *begin(const void *queue, struct site *site)
{
	struct audit *audit;

	if (!vb_checking())
		return NULL;
	*site = site_of_call();
	vb_lock(&objects_lock);
	audit = audit_get(queue, *site);
	if (!audit)
		vb_unlock(&objects_lock);
	return audit;
}

static void end(void)
{
	vb_unlock(&objects_lock);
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

void sizes_remove(struct audit *audit)
{
	for (size_t i = 0; i < ARRAY_SIZE(audit->feeds); i++) {
		struct feed *feed = audit->feeds[i];

		if (!feed || --feed->users)
			continue;
		feed->cq->demand -= feed->entries;
		vb_list_remove(&feed->link);
		free(feed);
	}
}

void vb_check_cq_sized(const struct vb_cq *cq)
{
	struct site site;
	struct audit *audit = begin(cq, &site);

	if (!audit)
		return;
	audit->number = cq->number;
	audit->capacity = cq->flags & VB_CQ_IGNORE_OVERRUN ? UINT64_MAX : cq->capacity;
	compare(audit, "it was resized", site);
	end();
}

void vb_check_srq_sized(const struct vb_srq *srq, uint32_t max_wr)
{
	struct site site;
	struct audit *audit = begin(srq, &site);
	const char *change = "an SRQ was resized";
	struct feed *feed;

	if (!audit)
		return;
	audit->size = max_wr;
	if (srq->cq && !audit->feeds[0]) {
		audit->feeds[0] = share_outlet(audit, audit_find(srq->cq));
		change = "an SRQ was added";
	}
	vb_list_for_each(feed, &audit->outlets, link) {
		feed->cq->demand = feed->cq->demand - feed->entries + max_wr;
		feed->entries = max_wr;
		compare(feed->cq, change, site);
	}
	end();
}

void vb_check_qp_sized(const struct vb_qp *qp, uint32_t max_send_wr, uint32_t max_recv_wr)
{
	struct site site;
	struct audit *audit = begin(qp, &site);

	if (!audit)
		return;
	if (qp->send_cq)
		audit->feeds[0] = add_feed(audit_find(qp->send_cq), max_send_wr);
	if (qp->recv_cq && !qp->srq)
		audit->feeds[1] = add_feed(audit_find(qp->recv_cq), max_recv_wr);
	else if (qp->srq && !qp->srq->cq)
		audit->feeds[1] = share_outlet(audit_find(qp->srq), audit_find(qp->recv_cq));
	for (size_t i = 0; i < ARRAY_SIZE(audit->feeds); i++)
		if (audit->feeds[i])
			compare(audit->feeds[i]->cq, "a QP was added", site);
	end();
}
