// SPDX-License-Identifier: BSD-2-Clause
/* Objects that leak, and their unacknowledged events. */
#include "verbs/check/objects.h"

#include <stdlib.h>
#include <string.h>

#include "verbs/check/check.h"
#include "verbs/check/report.h"

enum {
	PATIENCE_SECONDS = 1 /* with another thread that is about to acknowledge */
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
	sizes_remove(audit);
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

void check_cq_created(struct user_cq *cq)
{
	struct audit *audit = cq->uobject.uobject.audit;

	if (checking)
		ops_wrap_cq(cq);
	if (!audit)
		return;
	name(audit, "CQ", cq->hw->number,
	     (struct events){ &cq->async_events, &cq->ibv.async_events_completed });
	audit->events[1] = (struct events){ &cq->completions, &cq->ibv.comp_events_completed };
	check_cq_resized(cq);
}

void check_srq_created(struct user_srq *srq, const struct ibv_srq_init_attr_ex *attr)
{
	struct audit *audit = srq->uobject.uobject.audit;

	if (!audit)
		return;
	name(audit, "SRQ", srq->hw->number,
	     (struct events){ &srq->async_events, &srq->ibv.events_completed });
	sizes_add_srq(srq, attr);
}

void check_qp_created(struct user_qp *qp, const struct ibv_qp_cap *cap)
{
	struct audit *audit = qp->uobject.uobject.audit;

	if (checking)
		ops_wrap_qp(qp);
	if (!audit)
		return;
	name(audit, "QP", qp->core->qp_num,
	     (struct events){ &qp->async_events, &qp->ibv.events_completed });
	sizes_add_qp(qp, cap);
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
