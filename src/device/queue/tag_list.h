/* SPDX-License-Identifier: BSD-2-Clause */
/* The tagged buffers of a tag-matching SRQ, and the life of their handles. */
#ifndef VB_DEVICE_QUEUE_TAG_LIST_H
#define VB_DEVICE_QUEUE_TAG_LIST_H

#include "device/hca/adapter.h"
#include "device/queue/srq.h"

enum {
	TAG_BUCKETS = 256
};

/* What the program was never told of a tag, because its QP was reset or destroyed. */
enum tag_loss {
	TAG_LOST_MATCH = 1 << 0,
	TAG_LOST_END = 1 << 1
};

struct tag {
	struct vb_list link; /* in its bucket while posted, and among the spent ones afterwards */
	bool posted;
	uint64_t order; /* of posting */
	uint64_t value, mask;
	uint64_t wr_id;
	struct ibv_sge buffer;

	/* Its handle is the program's until every completion that concerns it has been polled. */
	uint32_t completions, last_op;
	_Atomic uint32_t polled;
	_Atomic unsigned int lost; /* enum tag_loss */
	bool deleted;		   /* by the program, whether or not in time */
};

struct vb_tag_list {
	/*
	 * Comes between a QP's lock and the SRQ's. It is held from a decision until that shows in
	 * the CQ, so the program learns of matches, cancellations and unexpected messages in order.
	 */
	struct vb_lock lock;
	uint32_t max_tags, max_ops;
	uint32_t ops; /* signaled ones */
	_Atomic uint32_t ops_polled;
	/* Counts all operations. A ring of 2 * max_ops has its value at each signaled one. */
	uint32_t posted, *posted_at;
	bool told_overflow;

	/* The card counts unexpected messages in 16 bits. */
	_Atomic uint16_t unexpected;
	uint16_t unexpected_seen;
	uint64_t next_order, active_end; /* later tags wait for those two to agree */

	struct vb_list spent, buckets[TAG_BUCKETS];
	uint32_t mask_count;
	struct {
		uint64_t bits;
		uint32_t users;
	} masks[VB_MAX_TAGS];
	struct tag tags[];
};

/* Freed with free(). */
int tag_list_create(uint32_t max_tags, uint32_t max_ops, struct vb_tag_list **list);

/* These need the list's lock. */
/* Takes the oldest active tag that @value matches, or returns NULL. */
struct tag *tag_list_match(struct vb_tag_list *list, uint64_t value);
/* Counts an unexpected message that has landed whole. Returns the flags of its completion. */
unsigned int tag_list_count_unexpected(struct vb_tag_list *list, uint64_t value);
/* Makes @entry keep the tag's handle until it is polled. */
void tag_hold(struct tag *tag, struct vb_cqe *entry);
/* The device is done with the tag. */
void tag_spend(struct vb_tag_list *list, struct tag *tag);

/* Under the CQ's lock: an entry with VB_CQE_TAGGED is discarded, and will never be polled. */
void tag_list_forget(const struct vb_cqe *entry);

#endif
