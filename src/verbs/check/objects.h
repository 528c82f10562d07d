/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that the program has, and where it made them. */
#ifndef VB_VERBS_CHECK_OBJECTS_H
#define VB_VERBS_CHECK_OBJECTS_H

#include "verbs/check/site.h"
#include "verbs/objects.h"

struct events {
	const struct event_source *source;
	const uint32_t *acknowledged;
};

/* The record of one object or context. Under vb_objects_lock(). */
struct audit {
	struct vb_list link;
	const struct ib_ucontext *context;
	bool is_context;
	const char *call;
	struct trace trace;
	const char *kind; /* NULL for an object with no number */
	uint32_t number;
	struct events events[2];

	/* Of a CQ: its size, and the requests that its queues hold. */
	uint64_t capacity, demand;
	bool too_small;
	/* Of a QP or an SRQ. */
	struct feed *feeds[2];
	/* Of an SRQ: its size, and a feed for each CQ that its receives complete in. */
	uint32_t size;
	struct vb_list outlets;
};

void objects_start(void);
/* Reports what is left in @context; in every context if it is NULL. */
void objects_report_left(const struct ib_ucontext *context);

/* sizes.c. Each takes the lock itself. */
void sizes_add_srq(struct user_srq *srq, const struct ibv_srq_init_attr_ex *attr);
void sizes_add_qp(struct user_qp *qp, const struct ibv_qp_cap *cap);
void sizes_remove(struct audit *audit);

/* ops.c */
extern bool checking;
void ops_wrap_cq(struct user_cq *cq);
void ops_wrap_qp(struct user_qp *qp);

#endif
