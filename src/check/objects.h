/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that the program has, and where it made them. One lock covers them, and comes last.
 */
#ifndef VB_CHECK_OBJECTS_H
#define VB_CHECK_OBJECTS_H

#include "check/check.h"
#include "util/hash_table.h"
#include "util/list.h"
#include "util/lock.h"

/* The record of a handle, which can leak; or of a queue or a region of the device. */
struct audit {
	struct vb_hash_entry by_object;
	struct site site;
	const char *call;

	/* Of a handle. */
	struct vb_list link;
	const void *owner;
	const char *kind;
	uint32_t number;
	struct check_events events[2];

	/* Of a CQ: its size, and the requests that its queues hold. */
	uint64_t capacity, demand;
	bool too_small;
	/* Of a QP or an SRQ. */
	struct feed *feeds[2];
	struct site reads_site;
	/* Of an SRQ: its size, and a feed for each CQ that its receives complete in. */
	uint32_t size;
	struct vb_list outlets;
	/* Of a region. */
	bool told_stale;
};

extern struct vb_lock objects_lock;

/* Both need the lock. The second finds or makes it, and gives NULL without memory. */
struct audit *audit_find(const void *object);
struct audit *audit_get(const void *object, struct site site);

void objects_reset(void);
/* At exit. */
void objects_report_left(void);

/* sizes.c. Needs the lock. */
void sizes_remove(struct audit *audit);

/* silent.c: hooks */
void report_overasked(const struct vb_qp *qp, uint32_t limit);
void report_unrung(const struct vb_qp *qp, uint32_t blocks);

#endif
