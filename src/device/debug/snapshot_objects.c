// SPDX-License-Identifier: BSD-2-Clause
/* Turning copies of another process's objects into records. No value in them is trusted. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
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
		.adapter = qp->adapter_index,
		.port_num = qp->attr.port_num,
		.port = qp->port,
		.peer_port = req->peer_port,
		.pdn = qp->pdn,
		.send_cq.address = (uintptr_t)qp->send_cq,
		.recv_cq.address = (uintptr_t)qp->recv_cq,
		.srq.address = (uintptr_t)qp->srq,
		.peer = has_peer(qp) ? req->peer_qpn : 0,
		.peer_gid = qp->attr.ah_attr.grh.dgid,
		.path_works = qp->type == VB_QP_DCI || av_leads_somewhere(&qp->av),
		.sq_psn = qp->attr.sq_psn,
		.rq_psn = qp->attr.rq_psn,
		.next_sq_psn = req->free_psn & VB_PSN_MASK,
		.next_rq_psn = qp->resp.psn & VB_PSN_MASK,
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
	memcpy(shot->failed_by, qp->failed_by, sizeof(shot->failed_by) - 1);
	return true;
}

static bool describe_cq(const void *object, void *record)
{
	const struct vb_cq *cq = object;
	struct vb_shot_cq *shot = record;

	*shot = (struct vb_shot_cq){
		.id.number = cq->number,
		.adapter = cq->adapter_index,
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
		.pdn = srq->pdn,
		.type = srq->type,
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
		.kind = key->kind,
		.valid = pool_truth(&key->valid),
		.attr = key->attr,
	};
	return true;
}

static bool describe_resource(const void *object, void *record)
{
	const struct vb_resource *resource = object;
	struct vb_shot_resource *shot = record;

	*shot = (struct vb_shot_resource){ .id.number = resource->number,
					   .details.resource = *resource };
	return resource->number;
}

static bool describe_cm_id(const void *object, void *record)
{
	const struct vb_cm_resource *id = object;
	struct vb_shot_resource *shot = record;

	*shot = (struct vb_shot_resource){ .id.number = id->resource.number, .details = *id };
	return id->resource.number;
}

static const struct {
	bool (*describe)(const void *object, void *record);
	size_t record_size;
	size_t list; /* its offset in struct vb_shot_process */
} kinds[POOL_KINDS] = {
#define KIND(describe, record, list)                                                    \
	{                                                                               \
		describe, sizeof(struct record), offsetof(struct vb_shot_process, list) \
	}
	[POOL_QP] = KIND(describe_qp, vb_shot_qp, qps),
	[POOL_CQ] = KIND(describe_cq, vb_shot_cq, cqs),
	[POOL_SRQ] = KIND(describe_srq, vb_shot_srq, srqs),
	[POOL_MKEY] = KIND(describe_key, vb_shot_key, keys),
	[POOL_PD] = KIND(describe_resource, vb_shot_resource, pds),
	[POOL_CONTEXT] = KIND(describe_resource, vb_shot_resource, contexts),
	[POOL_CM_ID] = KIND(describe_cm_id, vb_shot_resource, cm_ids),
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

	return vb_compare(a->number, b->number);
}

static int by_address(const void *left, const void *right)
{
	const struct vb_shot_id *a = left, *b = right;

	return vb_compare(a->address, b->address);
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

static void use_cq(struct vb_shot_process *process, const struct vb_shot_qp *qp, uint32_t number)
{
	struct vb_shot_cq *cq = (void *)vb_shot_find(&process->cqs, number);

	if (cq) {
		cq->users++;
		cq->management = qp->management;
	}
}

static void use_pd(struct vb_shot_process *process, uint32_t number)
{
	struct vb_shot_resource *pd = (void *)vb_shot_find(&process->pds, number);

	if (pd)
		pd->users++;
}

static void count_users(struct vb_shot_process *process)
{
	vb_shot_for_each(struct vb_shot_qp, qp, &process->qps) {
		use_cq(process, qp, qp->send_cq.number);
		use_cq(process, qp, qp->recv_cq.number);
		use_pd(process, qp->pdn);
	}
	vb_shot_for_each(struct vb_shot_srq, srq, &process->srqs)
		use_pd(process, srq->pdn);
	vb_shot_for_each(struct vb_shot_key, key, &process->keys)
		use_pd(process, key->attr.pdn);
}

static int read_faults(int file, struct vb_shot_list *list)
{
	struct pool_fault fault, *all;

	for (list->record_size = sizeof(fault); pool_read_fault(file, list->count, &fault);) {
		all = reallocarray(list->records, list->count + 1, sizeof(fault));
		if (!all)
			return -ENOMEM;
		all[list->count++] = fault;
		list->records = all;
	}
	return 0;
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
	count_users(process);
	return err ?: read_faults(file, &process->faults);
}

void snapshot_free_objects(struct vb_shot_process *process)
{
	for (int kind = 0; kind < POOL_KINDS; kind++)
		free(list_of(process, kind)->records);
	free(process->faults.records);
}
