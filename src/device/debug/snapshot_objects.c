// SPDX-License-Identifier: BSD-2-Clause
/* Turning copies of another process's objects into records. No value in them is trusted. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/debug/snapshot.h"
#include "device/hca/pool_file.h"
#include "device/transport/transport.h"

/* The distance between two indices that were not read at the same moment. */
static uint32_t fill(uint32_t ahead, uint32_t behind, uint32_t capacity)
{
	return (int32_t)(ahead - behind) < 0 ? 0 : vb_min(ahead - behind, capacity);
}

static bool has_peer(const struct vb_qp *qp)
{
	return qp->type == VB_QP_RC || qp->type == VB_QP_UC || qp->type == VB_QP_XRC_SEND ||
	       qp->type == VB_QP_DCI;
}

/* Each returns false for an object that is half made, or of no interest. */
static bool describe_qp(const void *object, void *record)
{
	const struct vb_qp *qp = object;
	const struct vb_requester *req = &qp->req;
	struct vb_shot_qp *shot = record;

	if (!qp->qpn || qp->dynamic || (unsigned int)qp->type >= VB_QP_TYPES)
		return false;
	*shot = (struct vb_shot_qp){
		.id.number = qp->qpn,
		.type = qp->type,
		.state = qp->state,
		.type_name = qp->flags & VB_QP_GSI ? "GSI" : qp_rules[qp->type].name,
		/* An XRC target's state is shared, and is not here. */
		.state_name = qp->xrc ? "shared" : state_name(qp->state),
		.in_ring = qp->rq.mlx5,
		.management = qp->flags & VB_QP_GSI,
		.pdn = qp->pdn,
		.send_cq.address = (uintptr_t)qp->send_cq,
		.recv_cq.address = (uintptr_t)qp->recv_cq,
		.srq.address = (uintptr_t)qp->srq,
		.peer = has_peer(qp) ? req->peer_qpn : 0,
		.peer_gid = qp->attr.ah_attr.grh.dgid,
		.path_works = qp->type == VB_QP_DCI || pool_truth(&qp->path_works),
		.sq_psn = qp->attr.sq_psn,
		.rq_psn = qp->attr.rq_psn,
		.send_capacity = qp->sq.max_wr,
		.send_slots = fill(qp->sq.committed, qp->sq.released, qp->sq.max_wr),
		.unfinished = fill(qp->sq.posted, qp->sq.completed, qp->sq.mask + 1),
		.recv_capacity = qp->rq.max_wr,
		.receives = fill(qp->rq.posted, qp->rq.claimed, qp->rq.max_wr),
		.sent = qp->sq.completed,
		.received = qp_rules[qp->type].reliable || qp->srq ? qp->resp.msn : qp->rq.claimed,
		.acknowledged = req->acked_psn,
		.refused = pool_truth(&req->one_at_a_time),
		.stuck_since = req->stuck_psn == req->acked_psn ? req->stuck_since : 0,
	};
	return true;
}

static bool describe_cq(const void *object, void *record)
{
	const struct vb_cq *cq = object;
	struct vb_shot_cq *shot = record;

	*shot = (struct vb_shot_cq){
		.id.number = cq->number,
		.capacity = cq->capacity,
		.unpolled = fill(cq->produced, cq->consumed, cq->capacity),
		.in_ring = cq->mlx5,
		.polled = cq->consumed,
		.arming = vb_min(cq->arming, VB_CQ_ARMED),
		.has_channel = pool_slot_of(cq)->flags & POOL_HAS_CHANNEL,
		.overrun = pool_truth((const void *)&cq->overrun),
	};
	return cq->number;
}

static bool describe_srq(const void *object, void *record)
{
	const struct vb_srq *srq = object;
	struct vb_shot_srq *shot = record;

	*shot = (struct vb_shot_srq){
		.id.number = srq->number,
		.capacity = srq->rq.max_wr,
		.receives = fill(srq->rq.posted, srq->rq.claimed, srq->rq.max_wr),
		.in_ring = srq->rq.mlx5,
		.limit = srq->limit,
	};
	return srq->number;
}

static bool describe_key(const void *object, void *record)
{
	static const char *const kind_names[] = {
		[VB_MKEY_REGION] = "region",	 [VB_MKEY_NULL] = "null",
		[VB_MKEY_MW_1] = "window1",	 [VB_MKEY_MW_2] = "window2",
		[VB_MKEY_INDIRECT] = "indirect",
	};
	const struct vb_mkey *key = object;
	struct vb_shot_key *shot = record;

	/* The key for any domain is the device's own. */
	if (!key->attr.key || key->attr.pdn == VB_ANY_PD ||
	    (size_t)key->kind >= ARRAY_SIZE(kind_names))
		return false;
	*shot = (struct vb_shot_key){
		.id.number = key->attr.key,
		.kind_name = kind_names[key->kind],
		.valid = pool_truth(&key->valid),
		.attr = key->attr,
	};
	return true;
}

static const struct {
	bool (*describe)(const void *object, void *record);
	size_t record_size;
	size_t list; /* its offset in struct vb_shot_process */
} kinds[POOL_KINDS] = {
#define KIND(name)                                                \
	{                                                         \
		describe_##name, sizeof(struct vb_shot_##name),   \
			offsetof(struct vb_shot_process, name##s) \
	}
	[POOL_QP] = KIND(qp),
	[POOL_CQ] = KIND(cq),
	[POOL_SRQ] = KIND(srq),
	[POOL_MKEY] = KIND(key),
#undef KIND
};

static struct vb_shot_list *list_of(struct vb_shot_process *process, enum pool_kind kind)
{
	return (struct vb_shot_list *)((char *)process + kinds[kind].list);
}

static int add_extent(struct vb_shot_list *list, const struct pool_extent *extent, size_t length)
{
	const enum pool_kind kind = extent->kind;
	const uint32_t slots = (length - POOL_LINE) / pool_stride(kind);
	char *records = reallocarray(list->records, list->count + slots + 1, list->record_size);

	if (!records)
		return -ENOMEM;
	list->records = records;
	for (uint32_t index = 0; index < slots; index++) {
		const size_t offset = pool_object_offset(kind, index);
		const void *object = (const char *)extent + offset;
		struct vb_shot_id *id = (void *)(records + list->count * list->record_size);

		if ((pool_slot_of(object)->flags & POOL_IN_USE) &&
		    kinds[kind].describe(object, id)) {
			id->address = extent->address + offset;
			list->count++;
		}
	}
	return 0;
}

/* Reads, because a mapping would raise SIGBUS if somebody cut the file short. */
static int read_extents(int file, struct vb_shot_process *process, struct pool_extent *copy)
{
	int err = 0;

	for (off_t offset = POOL_UNIT; !err;) {
		ssize_t length = pread(file, copy, sizeof(*copy), offset);

		if (length != sizeof(*copy) || copy->length > POOL_MAX_EXTENT)
			break;
		length = pread(file, copy, copy->length, offset);
		if (length < POOL_LINE || !copy->bytes || copy->bytes % POOL_UNIT ||
		    copy->kind >= POOL_KINDS)
			break;
		err = add_extent(list_of(process, copy->kind), copy, length);
		offset += copy->bytes;
	}
	return err;
}

static int by_number(const void *left, const void *right)
{
	const struct vb_shot_id *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

static int by_address(const void *left, const void *right)
{
	const struct vb_shot_id *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

static void sort(struct vb_shot_list *list, int (*order)(const void *, const void *))
{
	if (list->count)
		qsort(list->records, list->count, list->record_size, order);
}

static const struct vb_shot_id *search(const struct vb_shot_list *list, const struct vb_shot_id *id,
				       int (*order)(const void *, const void *))
{
	return list->count ? bsearch(id, list->records, list->count, list->record_size, order)
			   : NULL;
}

const void *vb_shot_find(const struct vb_shot_list *list, uint32_t number)
{
	return search(list, &(struct vb_shot_id){ .number = number }, by_number);
}

static void resolve(struct vb_shot_id *reference, const struct vb_shot_list *list)
{
	const struct vb_shot_id *found = search(list, reference, by_address);

	reference->number = found ? found->number : 0;
}

int snapshot_read_objects(int file, struct vb_shot_process *process)
{
	struct pool_extent *copy = aligned_alloc(POOL_LINE, POOL_MAX_EXTENT);
	struct vb_shot_qp *qps;
	int err;

	for (int kind = 0; kind < POOL_KINDS; kind++)
		list_of(process, kind)->record_size = kinds[kind].record_size;
	err = copy ? read_extents(file, process, copy) : -ENOMEM;
	free(copy);

	sort(&process->cqs, by_address);
	sort(&process->srqs, by_address);
	qps = process->qps.records;
	for (size_t i = 0; i < process->qps.count; i++) {
		resolve(&qps[i].send_cq, &process->cqs);
		resolve(&qps[i].recv_cq, &process->cqs);
		resolve(&qps[i].srq, &process->srqs);
	}
	for (int kind = 0; kind < POOL_KINDS; kind++)
		sort(list_of(process, kind), by_number);
	return err;
}
