// SPDX-License-Identifier: BSD-2-Clause
/* Keeping the posted work by queue and by address. */
#include "check/work.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "check/contents.h"

enum {
	BUCKET_BITS = 12
};

struct vb_lock work_lock;

static struct queue *buckets[1 << BUCKET_BITS];
static struct vb_ranges spans[ROLES];

/* The parent's records may be torn, so they cannot be freed. Here they do not seem leaked. */
static __attribute__((used)) struct inheritance {
	struct inheritance *older;
	struct queue *buckets[ARRAY_SIZE(buckets)];
} * inherited;

void work_reset(void)
{
	struct inheritance *inheritance = malloc(sizeof(*inheritance));

	if (inheritance) {
		inheritance->older = inherited;
		memcpy(inheritance->buckets, buckets, sizeof(buckets));
		inherited = inheritance;
	}
	work_lock = (struct vb_lock){ 0 };
	memset(buckets, 0, sizeof(buckets));
	memset(spans, 0, sizeof(spans));
}

struct span *span_locate(struct work *work, const struct ibv_sge *sge, uint32_t pdn,
			 uint32_t access)
{
	const struct access use = { .key = sge->lkey,
				    .pdn = pdn,
				    .rights = access,
				    .iova = sge->addr,
				    .length = sge->length };
	const struct vb_mkey *key;
	struct span *span = NULL;
	uint64_t start = 0;

	vb_mkeys_lock();
	key = vb_mkey_find(sge->lkey);
	if (!sge->length || !key || !key->valid || key->kind == VB_MKEY_NULL ||
	    !mkey_allows(&key->attr, &use))
		key = NULL;
	if (key && key->kind == VB_MKEY_REGION)
		start = mkey_address(&key->attr, sge->addr);
	if (key && start != sge->addr && !work->foreign_key)
		work->foreign_key = sge->lkey;
	if (start && !pin_is_intact(&key->pin)) {
		regions_check_fresh(key, start, sge->length, work);
	} else if (start) {
		span = &work->spans[work->count++];
		*span = (struct span){ .range = { .start = start, .end = start + sge->length },
				       .work = work,
				       .key = sge->lkey,
				       .access = key->attr.access };
	}
	vb_mkeys_unlock();
	return span;
}

static struct queue **link_to(const void *released)
{
	struct queue **link =
		&buckets[(uintptr_t)released * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];

	while (*link && (*link)->released != released)
		link = &(*link)->next;
	return link;
}

struct queue *queue_find(const void *released)
{
	return *link_to(released);
}

struct queue *queue_get(const void *released, const char *kind, uint32_t number)
{
	struct queue **link = link_to(released), *queue = *link;

	if (queue || !(queue = malloc(sizeof(*queue))))
		return queue;
	*queue = (struct queue){ .released = released, .kind = kind, .number = number };
	vb_list_init(&queue->posted);
	vb_list_init(&queue->landed);
	vb_list_init(&queue->holding);
	return *link = queue;
}

void queue_drop(struct queue *queue)
{
	struct work *work;

	if (!queue)
		return;
	vb_list_splice(&queue->posted, &queue->landed);
	vb_list_for_each_safe(work, &queue->posted, link)
		work_drop(work);
	vb_list_remove(&queue->holding);
	*link_to(queue->released) = queue->next;
	free(queue);
}

struct work *work_alloc(uint32_t count, size_t saved_bytes, uint64_t wr_id, struct site site)
{
	struct work *work = malloc(sizeof(*work) + count * sizeof(struct span) + saved_bytes);

	if (work)
		*work = (struct work){ .wr_id = wr_id, .site = site };
	return work;
}

void report_work(enum finding finding, const struct work *work, const char *what)
{
	report(finding, work->site, "%s %#x %s wr_id %" PRIu64 ": %s; it was posted",
	       work->queue->kind, work->queue->number, work->name, work->wr_id, what);
}

void report_misplaced(const struct work *work, const struct vb_cqe *entry)
{
	struct vb_reason what;

	if (!work->foreign_key || !(entry->flags & VB_CQE_DATA))
		return;
	vb_reason_set(
		&what,
		"its %u bytes came in the completion, and libmlx5 copies those to sge.addr as a pointer, which is not where lkey %#x leads",
		entry->wc.byte_len, work->foreign_key);
	report_work(SHORT_MESSAGE_MISPLACED, work, what.text);
}

static void report_hole(enum finding finding, const struct span *span)
{
	struct vb_reason what;

	vb_reason_set(&what,
		      "its %" PRIu64 " bytes at %#" PRIx64
		      " were unmapped or protected, in region %#x, before it completed",
		      span->range.end - span->range.start, span->range.start, span->key);
	report_work(finding, span->work, what.text);
}

void report_unmapped(const struct span *span)
{
	report_hole(MEMORY_UNMAPPED, span);
}

/* @quiet: nothing is landing in it now. */
static void span_remove(struct span *span, bool quiet)
{
	vb_ranges_remove(&spans[span->role], &span->range);
	if (span->role == POISONED &&
	    !contents_restore(span->range.start, span->hidden, span->saved, quiet) &&
	    !span->work->landed)
		report_hole(IDLE_MEMORY_UNMAPPED, span);
}

void work_drop(struct work *work)
{
	for (uint32_t i = 0; i < work->count; i++)
		span_remove(&work->spans[i], true);
	vb_list_remove(&work->link);
	free(work);
}

void span_add(struct span *span, enum role role)
{
	span->role = role;
	vb_ranges_add(&spans[role], &span->range);
}

bool spans_overlap(enum role role, uint64_t start, uint64_t end)
{
	return vb_ranges_first(&spans[role], start, end);
}

void span_unwatch(struct span *span)
{
	if (span->role == UNWATCHED)
		return;
	span_remove(span, span->work->landed);
	span_add(span, UNWATCHED);
}

void spans_unwatch(enum role role, uint64_t start, uint64_t end)
{
	for (struct vb_range *range; (range = vb_ranges_first(&spans[role], start, end));) {
		struct span *span = container_of(range, struct span, range);

		span->work->queue->shares_buffers |= role == POISONED;
		span_unwatch(span);
	}
}

void spans_for_each(uint32_t key, uint64_t start, uint64_t end,
		    void (*visit)(struct span *span, void *argument), void *argument)
{
	for (int role = ROLES; role--;) {
		struct vb_range *range = vb_ranges_first(&spans[role], start, end);

		while (range) {
			struct span *span = container_of(range, struct span, range);

			range = vb_ranges_next(range, start, end);
			if (span->key == key)
				visit(span, argument);
		}
	}
}

bool is_polled_here(struct vb_cq *cq)
{
	return cq && !vb_load(&cq->mlx5) && !(cq->flags & VB_CQ_IGNORE_OVERRUN);
}
