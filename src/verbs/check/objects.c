// SPDX-License-Identifier: BSD-2-Clause
/* Objects: those that leak, their unacknowledged events, and CQs that are too small. */
#include "verbs/check/objects.h"

#include <stdlib.h>
#include <string.h>

#include "verbs/check/check.h"
#include "verbs/check/report.h"

enum {
	PATIENCE_SECONDS = 1 /* with another thread that is about to acknowledge */
};

struct events {
	const struct event_source *source;
	const uint32_t *acknowledged;
};

struct audit {
	struct vb_list link;
	const struct ib_ucontext *context;
	bool is_context;
	const char *call;
	struct trace trace;
	const char *kind; /* NULL for an object with no number */
	uint32_t number;
	struct events events[2];

	/* A CQ's, and what a QP or an SRQ adds to them. */
	uint64_t demand, srq_demand;
	bool too_small;
	struct {
		struct audit *cq;
		uint32_t entries;
	} feeds[2];
};

/* All of this is under vb_objects_lock(). */
static struct vb_list audits = VB_LIST_INIT(audits);

static struct audit *audit_create(const struct ib_ucontext *context)
{
	struct audit *audit = calloc(1, sizeof(*audit));

	if (!audit)
		return NULL;
	audit->context = context;
	audit->call = vb_current_call ?: "a call";
	trace_take(&audit->trace);
	vb_objects_lock();
	vb_list_append(&audits, &audit->link);
	vb_objects_unlock();
	return audit;
}

static void audit_destroy(struct audit *audit)
{
	vb_objects_lock();
	vb_list_remove(&audit->link);
	for (size_t i = 0; i < ARRAY_SIZE(audit->feeds); i++)
		if (audit->feeds[i].cq)
			audit->feeds[i].cq->demand -= audit->feeds[i].entries;
	vb_objects_unlock();
	free(audit);
}

static void on_uobject(struct ib_uobject *uobject, bool added)
{
	if (added) {
		uobject->audit = uobject->internal ? NULL : audit_create(uobject->context);
	} else if (uobject->audit) {
		audit_destroy(uobject->audit);
		uobject->audit = NULL;
	}
}

void objects_start(void)
{
	struct trace trace;

	/* The first trace loads a library, which must not happen under a lock. */
	trace_take(&trace);
	vb_uobject_observer = on_uobject;
}

void check_opened(struct ib_ucontext *context)
{
	struct audit *audit = checking ? audit_create(context) : NULL;

	if (audit)
		audit->is_context = true;
}

static void report_events(const struct event_source *source, uint32_t missing, const char *subject,
			  const char *consequence)
{
	report(EVENT_UNACKNOWLEDGED, (struct site){ source->taken_at, NULL },
	       "%u event%s of %s %s; the last was taken", missing, missing == 1 ? "" : "s", subject,
	       consequence);
}

static void check_events(const struct audit *audit, const char *subject)
{
	for (size_t i = 0; i < ARRAY_SIZE(audit->events) && audit->events[i].source; i++) {
		const struct events *events = &audit->events[i];
		const int32_t missing =
			(int32_t)(events->source->delivered - *events->acknowledged);

		if (missing > 0)
			report_events(events->source, missing, subject, "got no acknowledgement");
	}
}

/* librdmacm keeps a context and a PD for as long as the process lives. */
static bool is_the_programs(const struct audit *audit)
{
	return audit->kind || !strncmp(audit->call, "ibv_", strlen("ibv_")) ||
	       !strncmp(audit->call, "mlx5dv_", strlen("mlx5dv_"));
}

static void report_left(const struct audit *audit, const char *when)
{
	struct vb_reason subject;

	if (audit->kind)
		vb_reason_set(&subject, "%s %#x", audit->kind, audit->number);
	else
		vb_reason_set(&subject, "%s", audit->is_context ? "a context" : "an object");
	check_events(audit, subject.text);
	if (is_the_programs(audit))
		report(OBJECT_LEAKED, trace_site(&audit->trace), "%s was left %s; %s made it",
		       subject.text, when, audit->call);
}

void objects_report_left(const struct ib_ucontext *context)
{
	struct audit *audit;

	vb_objects_lock();
	vb_list_for_each_safe(audit, &audits, link) {
		if (audit->context == context && audit->is_context)
			audit_destroy(audit);
		else if ((!context || audit->context == context) &&
			 !vb_ucontext_inherited(audit->context))
			report_left(audit, context ? "when its context was closed" : "at exit");
	}
	vb_objects_unlock();
}

void check_closing(struct ib_ucontext *context)
{
	if (!checking)
		return;
	objects_report_left(context);
	report_flush();
}

static void name(struct audit *audit, const char *kind, uint32_t number, struct events events)
{
	audit->kind = kind;
	audit->number = number;
	audit->events[0] = events;
}

static struct audit *audit_of_cq(struct ibv_cq *cq)
{
	return cq ? to_user_cq(cq)->uobject.uobject.audit : NULL;
}

void check_cq_created(struct user_cq *cq)
{
	struct audit *audit = audit_of_cq(&cq->ibv);

	if (checking)
		ops_wrap_cq(cq);
	if (!audit)
		return;
	name(audit, "CQ", cq->hw->number,
	     (struct events){ &cq->async_events, &cq->ibv.async_events_completed });
	audit->events[1] = (struct events){ &cq->completions, &cq->ibv.comp_events_completed };
}

/* Unsignaled requests count too: a flush completes every one. */
static void check_size(struct ibv_cq *cq, const char *change)
{
	struct audit *audit = audit_of_cq(cq);
	struct trace trace;
	uint64_t demand;
	bool news;

	if (!audit || (to_user_cq(cq)->hw->flags & VB_CQ_IGNORE_OVERRUN))
		return;
	vb_objects_lock();
	demand = audit->demand + audit->srq_demand;
	news = demand > (uint32_t)cq->cqe && !audit->too_small;
	audit->too_small = demand > (uint32_t)cq->cqe;
	vb_objects_unlock();
	if (!news)
		return;
	trace_take(&trace);
	report(CQ_TOO_SMALL, trace_site(&trace),
	       "CQ %#x has a size of %d, but its queues hold %llu requests since %s", audit->number,
	       cq->cqe, (unsigned long long)demand, change);
	report_flush();
}

void check_cq_resized(struct user_cq *cq)
{
	check_size(&cq->ibv, "it was resized");
}

void check_srq_created(struct user_srq *srq, uint32_t max_wr)
{
	struct audit *audit = srq->uobject.uobject.audit;

	if (!audit)
		return;
	name(audit, "SRQ", srq->hw->number,
	     (struct events){ &srq->async_events, &srq->ibv.events_completed });
	audit->srq_demand = max_wr;
}

static void feed(struct audit *qp, int side, struct ibv_cq *cq, uint32_t entries)
{
	qp->feeds[side].cq = audit_of_cq(cq);
	qp->feeds[side].entries = entries;
	if (qp->feeds[side].cq)
		qp->feeds[side].cq->demand += entries;
}

/* Of several SRQs on one CQ, only the largest counts. */
static void feed_from_srq(struct ibv_cq *ibv_cq, struct ibv_srq *ibv_srq)
{
	const struct audit *srq = to_user_srq(ibv_srq)->uobject.uobject.audit;
	struct audit *cq = audit_of_cq(ibv_cq);

	if (cq && srq)
		cq->srq_demand = vb_max(cq->srq_demand, srq->srq_demand);
}

void check_qp_created(struct user_qp *qp, const struct ibv_qp_cap *cap)
{
	struct audit *audit = qp->uobject.uobject.audit;
	/* What a type of QP ignores may be rubbish. */
	struct ibv_cq *send_cq = qp->core->send_cq ? qp->ibv.send_cq : NULL;
	struct ibv_cq *recv_cq = qp->core->recv_cq ? qp->ibv.recv_cq : NULL;

	if (checking)
		ops_wrap_qp(qp);
	if (!audit)
		return;
	name(audit, "QP", qp->core->qp_num,
	     (struct events){ &qp->async_events, &qp->ibv.events_completed });
	vb_objects_lock();
	feed(audit, 0, send_cq, cap->max_send_wr);
	if (qp->core->srq)
		feed_from_srq(recv_cq, qp->ibv.srq);
	else
		feed(audit, 1, recv_cq, cap->max_recv_wr);
	vb_objects_unlock();
	check_size(send_cq, "a QP was added");
	check_size(recv_cq, "a QP was added");
}

void check_await_events(const struct event_source *source, pthread_mutex_t *mutex,
			pthread_cond_t *cond, const uint32_t *acknowledged, uint32_t delivered)
{
	struct timespec deadline;

	if (!checking)
		return;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	while ((int32_t)(delivered - *acknowledged) > 0) {
		if (pthread_cond_timedwait(cond, mutex, &deadline) == ETIMEDOUT &&
		    (int32_t)(delivered - *acknowledged) > 0) {
			report_events(source, delivered - *acknowledged, "the object",
				      "must be acknowledged before its destruction returns");
			report_flush();
			return;
		}
	}
}
