// SPDX-License-Identifier: BSD-2-Clause
/*
 * A tag list. A message that matches no tag is "unexpected", and goes to an ordinary receive.
 * The program may post a tag for it before it has seen it, so a tag that is added while the
 * program's count of unexpected messages lags ours does not match until the two agree.
 */
#include "device/queue/tag_list.h"

#include <errno.h>
#include <stdlib.h>

#include "util/explain.h"
#include "util/fork.h"
#include "util/hash.h"

enum {
	MAX_LAG = 0x3fff /* of the program's count, before libmlx5 asks for it */
};

int tag_list_create(uint32_t max_tags, uint32_t max_ops, struct vb_tag_list **created)
{
	struct vb_tag_list *list;

	if (!max_tags || max_tags > VB_MAX_TAGS)
		return vb_refuse(EINVAL, "max_num_tags is %u; the device takes 1 to %d", max_tags,
				 VB_MAX_TAGS);
	if (max_ops > VB_MAX_TAG_OPS)
		return vb_refuse(EINVAL, "max_ops is %u; the limit is %d", max_ops, VB_MAX_TAG_OPS);
	max_ops = max_ops ? vb_roundup_pow2(max_ops) : 0;
	/* As on the card there is one entry to spare, so that a handle rests between its uses. */
	list = calloc(1, sizeof(*list) + (max_tags + 1) * sizeof(struct tag) +
				 max_ops * sizeof(uint32_t[2]));
	if (!list)
		return vb_refuse(ENOMEM, "no memory for a tag list");
	list->max_tags = max_tags;
	list->max_ops = max_ops;
	list->posted_at = (uint32_t *)&list->tags[max_tags + 1];
	for (size_t i = 0; i < TAG_BUCKETS; i++)
		vb_list_init(&list->buckets[i]);
	vb_list_init(&list->spent);
	for (uint32_t i = 0; i <= max_tags; i++)
		vb_list_append(&list->spent, &list->tags[i].link);
	*created = list;
	return 0;
}

static struct vb_list *bucket_of(struct vb_tag_list *list, uint64_t value, uint64_t mask)
{
	return &list->buckets[vb_hash_word(vb_hash_word(mask) ^ value) % TAG_BUCKETS];
}

static void count_mask(struct vb_tag_list *list, uint64_t bits, int users)
{
	uint32_t i = 0;

	while (i < list->mask_count && list->masks[i].bits != bits)
		i++;
	if (i == list->mask_count)
		list->masks[list->mask_count++] = (typeof(*list->masks)){ bits, 0 };
	list->masks[i].users += users;
	if (!list->masks[i].users)
		list->masks[i] = list->masks[--list->mask_count];
}

static void unpost(struct vb_tag_list *list, struct tag *tag)
{
	vb_list_remove(&tag->link);
	tag->posted = false;
	count_mask(list, tag->mask, -1);
}

/* Returns whether the program has seen every unexpected message, which makes all tags active. */
static bool synchronize(struct vb_tag_list *list)
{
	if (list->unexpected_seen != vb_load(&list->unexpected))
		return false;
	list->active_end = list->next_order;
	return true;
}

static struct tag *oldest_with(struct vb_tag_list *list, uint64_t value, uint64_t mask)
{
	struct vb_list *bucket = bucket_of(list, value, mask);
	struct tag *tag;

	vb_list_for_each(tag, bucket, link)
		if (tag->value == value && tag->mask == mask)
			return tag;
	return NULL;
}

/* One look for each mask in use, however many tags have it. */
static struct tag *find_active(struct vb_tag_list *list, uint64_t value)
{
	struct tag *oldest = NULL;

	/* A discarded completion may have made the counts agree. */
	synchronize(list);
	for (uint32_t i = 0; i < list->mask_count; i++) {
		const uint64_t mask = list->masks[i].bits;
		struct tag *tag = oldest_with(list, value & mask, mask);

		if (tag && tag->order < (oldest ? oldest->order : list->active_end))
			oldest = tag;
	}
	return oldest;
}

struct tag *tag_list_match(struct vb_tag_list *list, uint64_t value)
{
	struct tag *tag = find_active(list, value);

	if (tag)
		unpost(list, tag);
	return tag;
}

/*
 * A message counts only now, so one that breaks off holds nothing up. A tag that was posted for it
 * while it arrived must then wait after all, or the sender's next message would overtake it.
 */
unsigned int tag_list_count_unexpected(struct vb_tag_list *list, uint64_t value)
{
	const struct tag *late = find_active(list, value);
	const uint16_t lag = atomic_fetch_add(&list->unexpected, 1) + 1 - list->unexpected_seen;

	if (late)
		list->active_end = late->order;
	return late || lag > MAX_LAG ? IBV_WC_TM_SYNC_REQ : 0;
}

void tag_hold(struct tag *tag, struct vb_cqe *entry)
{
	tag->completions++;
	entry->released = &tag->polled;
	entry->flags |= VB_CQE_SHARED_SLOT | VB_CQE_TAGGED;
}

void tag_spend(struct vb_tag_list *list, struct tag *tag)
{
	vb_list_append(&list->spent, &tag->link);
}

void tag_list_forget(const struct vb_cqe *entry)
{
	if (entry->flags & VB_CQE_UNEXPECTED) {
		const struct vb_srq *srq =
			container_of(entry->released, struct vb_srq, rq.released);

		atomic_fetch_sub(&srq->tags->unexpected, 1);
	} else {
		atomic_fetch_or(&container_of(entry->released, struct tag, polled)->lost,
				entry->wc.wc_flags & IBV_WC_TM_MATCH ? TAG_LOST_MATCH
								     : TAG_LOST_END);
	}
}

static uint32_t unpolled_ops(struct vb_tag_list *list)
{
	return list->ops - vb_load(&list->ops_polled);
}

static uint32_t *posted_at(struct vb_tag_list *list, uint32_t op)
{
	return &list->posted_at[op & (2 * list->max_ops - 1)];
}

/* On a card unsignaled operations count too: all are requests of a QP with max_ops slots. */
static void count_op(struct vb_tag_list *list)
{
	const uint32_t outstanding = list->posted++ - *posted_at(list, vb_load(&list->ops_polled));

	if (outstanding < list->max_ops || list->told_overflow)
		return;
	list->told_overflow = true;
	vb_report(
		"ibv_post_srq_ops: a ConnectX would give ENOMEM, for unsignaled operations count among max_ops (%u) until a later one's completion is polled",
		list->max_ops);
}

static bool is_all_polled(struct vb_tag_list *list, struct tag *tag)
{
	/* The count, before the losses that were noted ahead of it. */
	return vb_load_acquire(&tag->polled) == tag->completions &&
	       list->ops - tag->last_op >= unpolled_ops(list);
}

/* The program has not seen its end, and so may still cancel it. */
static bool is_orphan(struct tag *tag)
{
	return vb_load(&tag->lost) && !tag->deleted;
}

/* The entry that has rested longest, if another stays free. Orphans go last. */
static struct tag *find_free(struct vb_tag_list *list)
{
	struct tag *best = NULL, *tag;
	unsigned int count = 0;

	vb_list_for_each(tag, &list->spent, link) {
		if (!is_all_polled(list, tag))
			continue;
		if (!count++ || (is_orphan(best) && !is_orphan(tag)))
			best = tag;
		if (count > 1 && !is_orphan(best))
			break;
	}
	return count > 1 ? best : NULL;
}

static int add_tag(struct vb_tag_list *list, struct ibv_ops_wr *op)
{
	struct tag *tag = find_free(list);

	if (op->tm.add.num_sge < 0 || op->tm.add.num_sge > 1)
		return vb_refuse(EINVAL, "num_sge is %d; a tag takes one buffer",
				 op->tm.add.num_sge);
	if (op->tm.add.num_sge && !op->tm.add.sg_list)
		return vb_refuse(EINVAL, "num_sge is 1, but sg_list is NULL");
	if (!tag)
		return vb_refuse(
			ENOMEM,
			"the tag list is full: it holds %u, and a place is free only once its tag's completions are polled",
			list->max_tags);
	vb_list_remove(&tag->link);
	tag->posted = true;
	tag->order = list->next_order++;
	tag->value = op->tm.add.tag;
	tag->mask = op->tm.add.mask;
	tag->wr_id = op->tm.add.recv_wr_id;
	tag->buffer = op->tm.add.num_sge ? op->tm.add.sg_list[0] : (struct ibv_sge){ 0 };
	tag->deleted = false;
	vb_store(&tag->lost, 0);
	vb_list_append(bucket_of(list, tag->value, tag->mask), &tag->link);
	count_mask(list, tag->mask, 1);
	op->tm.handle = tag - list->tags;
	return 0;
}

/* Fails if a message has taken the tag, unless the completion that said so was discarded. */
static enum ibv_wc_status cancel(struct vb_tag_list *list, struct tag *tag)
{
	const bool unseen = !tag->deleted && (vb_load(&tag->lost) & TAG_LOST_MATCH);

	tag->deleted = true;
	if (!tag->posted)
		return unseen ? IBV_WC_SUCCESS : IBV_WC_TM_ERR;
	unpost(list, tag);
	tag_spend(list, tag);
	return IBV_WC_SUCCESS;
}

static int apply(struct vb_tag_list *list, struct ibv_ops_wr *op, struct ibv_wc *wc)
{
	if (unpolled_ops(list) >= list->max_ops)
		return vb_refuse(
			ENOMEM,
			"max_ops allows %u operations on the tag list, and each is outstanding until its completion is polled",
			list->max_ops);
	switch (op->opcode) {
	case IBV_WR_TAG_ADD:
		wc->opcode = IBV_WC_TM_ADD;
		return add_tag(list, op);
	case IBV_WR_TAG_DEL:
		if (op->tm.handle > list->max_tags)
			return vb_refuse(EINVAL, "%u is not the handle of a tag", op->tm.handle);
		wc->opcode = IBV_WC_TM_DEL;
		wc->status = cancel(list, &list->tags[op->tm.handle]);
		return 0;
	case IBV_WR_TAG_SYNC:
		wc->opcode = IBV_WC_TM_SYNC;
		return 0;
	default:
		return vb_refuse(EINVAL, "%d is not an operation on a tag list", op->opcode);
	}
}

static int post_op(struct vb_srq *srq, struct ibv_ops_wr *op)
{
	struct vb_tag_list *list = srq->tags;
	struct vb_cqe entry = { .wc.wr_id = op->wr_id,
				.owner = srq->owner.object,
				.released = &list->ops_polled,
				.flags = VB_CQE_SHARED_SLOT,
				.srqn = srq->number };
	const int err = apply(list, op, &entry.wc);

	if (err)
		return err;
	count_op(list);
	if (op->flags & IBV_OPS_TM_SYNC)
		list->unexpected_seen = op->tm.unexpected_cnt;
	if (!synchronize(list))
		entry.wc.wc_flags = IBV_WC_TM_SYNC_REQ;
	/* Not even a failure shows otherwise: libmlx5 keeps a wr_id only for a signaled one. */
	if (!(op->flags & IBV_OPS_SIGNALED))
		return 0;
	*posted_at(list, ++list->ops) = list->posted;
	if (op->opcode != IBV_WR_TAG_SYNC)
		list->tags[op->tm.handle].last_op = list->ops;
	cq_push(srq->cq, &entry);
	return 0;
}

int vb_srq_post_tag_op(struct vb_srq *srq, struct ibv_ops_wr *op)
{
	int err;

	if (srq->epoch != vb_epoch)
		return vb_refuse_inherited();
	if (!srq->tags)
		return vb_refuse(EINVAL, "SRQ %#x does not match tags", srq->number);
	vb_lock(&srq->tags->lock);
	err = post_op(srq, op);
	vb_unlock(&srq->tags->lock);
	return err;
}
