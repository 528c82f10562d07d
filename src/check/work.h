/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The work that has been posted, and whose completion has not been polled. One lock covers it all.
 * It comes after the device's locks, but for that of a queue of tasks.
 */
#ifndef VB_CHECK_WORK_H
#define VB_CHECK_WORK_H

#include "check/check.h"
#include "check/report.h"
#include "device/transport/inspect.h"
#include "util/ranges.h"

/* Memory that several requests use at once is nobody's to watch. */
enum role {
	SUMMED,	  /* is sent, and must not change */
	POISONED, /* will receive, or has received, and its first bytes are elsewhere */
	UNWATCHED,
	ROLES
};

/* One scatter entry, in the program's addresses. */
struct span {
	struct vb_range range;
	struct work *work;
	enum role role;
	uint32_t key;
	uint32_t access; /* of its region */
	uint32_t offset; /* in the message */
	uint32_t hidden; /* bytes */
	uint8_t *saved;
	uint64_t sum;
};

struct work {
	struct vb_list link;
	struct queue *queue;
	const char *name;
	uint64_t wr_id;
	struct site site;
	uint32_t index; /* in its queue */
	bool signaled;
	uint32_t foreign_key; /* one under which an address is no pointer to the same bytes, or 0 */
	bool landed;	      /* a receive whose completion waits in a CQ */
	const void *owner;    /* of that completion */
	uint32_t count;
	struct span spans[];
};

/* A send queue, a receive queue or an SRQ. */
struct queue {
	const void *released; /* the mark by which its completions name it */
	struct queue *next;   /* in its bucket */
	const char *kind;
	uint32_t number;
	struct vb_qp *sender;  /* of a send queue */
	const atomic_t *users; /* of an SRQ that only its attached QPs can take from */
	struct vb_list posted, landed;
	bool shares_buffers; /* so poison would only be taken back again */

	struct vb_list holding; /* among those whose requests wait for a poll */
	uint32_t first_held;
	uint64_t held_since, timer_due;
	uint32_t unheld, next_unheld; /* posts that are not held, because no poll came */
};

extern struct vb_lock work_lock;

/* These two need no lock. */
void work_reset(void);
/* Adds the span of a scatter entry. NULL if the device will refuse it, or it is no plain region. */
struct span *span_locate(struct work *work, const struct ibv_sge *sge, uint32_t pdn,
			 uint32_t access);

struct queue *queue_find(const void *released);
/* Finds or makes it. NULL without memory. */
struct queue *queue_get(const void *released, const char *kind, uint32_t number);
/* Forgets the queue, which may be NULL, and its work. */
void queue_drop(struct queue *queue);

/* With room for @spans, and behind them for @saved_bytes. NULL without memory. Needs no lock. */
struct work *work_alloc(uint32_t spans, size_t saved_bytes, uint64_t wr_id, struct site site);
/* Takes the poison off its buffers, and frees it. */
void work_drop(struct work *work);

void span_add(struct span *span, enum role role);
void span_unwatch(struct span *span);
/* Stops watching what has @role and overlaps the range. */
void spans_unwatch(enum role role, uint64_t start, uint64_t end);
bool spans_overlap(enum role role, uint64_t start, uint64_t end);
/* Calls @visit for each span under @key that overlaps the range. It may unwatch that span. */
void spans_for_each(uint32_t key, uint64_t start, uint64_t end,
		    void (*visit)(struct span *span, void *argument), void *argument);

void report_work(enum finding finding, const struct work *work, const char *what);
/* If the message of @entry came in its completion, and so missed the region. */
void report_misplaced(const struct work *work, const struct vb_cqe *entry);
void report_unmapped(const struct span *span);

/* Whether each completion is polled by a call: not overwritten, nor read from a ring. */
bool is_polled_here(struct vb_cq *cq);

/* sends.c. Only sends_polled() needs the lock to be held. */
bool sends_posted(struct vb_qp *qp, uint32_t first);
void sends_polled(struct queue *queue, const struct vb_cqe *entry);
void sends_reset(void);
/* Around a call that posts. Requests that come from elsewhere are not checked. */
void sends_expect(const struct site *site);
/* Lets all held requests go. */
void sends_release(void);

/* regions.c. Each takes the locks itself. */
void regions_accessing(const struct access *access);
void regions_pinned(const struct vb_mkey *region, int64_t more_locked);
void regions_stale(const struct vb_mkey *region, const char *departure);
/* Under vb_mkeys_lock(): reports @work if the pages of this range have left the program. */
void regions_check_fresh(const struct vb_mkey *region, uint64_t address, uint32_t length,
			 const struct work *work);
void regions_reset(void);

/* receives.c. The first two take the lock themselves. */
void receives_reset(void);
void receives_landed(struct vb_qp *qp, struct vb_cqe *entry);
void receives_polled(struct queue *queue, const struct vb_cqe *entry);
/* Forgets those of an SRQ that a QP has taken. */
void receives_abandoned(struct vb_qp *qp);

#endif
