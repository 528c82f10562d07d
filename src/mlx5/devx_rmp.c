// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on receive memory pools, which are the device's SRQs. */
#include "device/hca/adapter.h"
#include "mlx5/command.h"
#include "mlx5/events.h"

enum {
	STATE_READY = 1,
	WQ_LINKED_LIST = 0,
	WQ_CYCLIC = 1,
	SEGMENT_BYTES = 16,
};

static int read_ring(struct command *command, struct vb_mlx5_recv_ring *ring)
{
	const uint8_t *rmpc = command->in + RMPC_AT;
	const struct umem_range doorbell = { rmpc, rmpc, rmpc_dbr_umem_id, rmpc_dbr_addr, 4, 4 };
	struct umem_range entries = { rmpc, rmpc, rmpc_wq_umem_id, rmpc_wq_umem_offset, 0, 16 };
	void *record = NULL;
	int err = require_range(command, rmpc, rmpc_wq_type, WQ_LINKED_LIST, WQ_CYCLIC);

	ring->linked = get(rmpc, rmpc_wq_type) == WQ_LINKED_LIST;
	ring->has_header = ring->linked || !get(rmpc, rmpc_basic_cyclic_rcv_wqe);
	if (!err)
		err = require_range(command, rmpc, rmpc_log_wq_stride, 4 + ring->has_header,
				    log2_floor(VB_MLX5_MAX_RECV_WQE_BYTES) - !ring->has_header);
	if (!err)
		err = require_range(command, rmpc, rmpc_log_wq_sz, 0,
				    log2_floor(VB_MAX_SRQ_WR + 1));
	if (err)
		return err;
	ring->count = UINT32_C(1) << get(rmpc, rmpc_log_wq_sz);
	ring->stride = UINT32_C(1) << get(rmpc, rmpc_log_wq_stride);
	entries.length = (uint64_t)ring->count * ring->stride;
	err = require_memory(command, &entries, &ring->entries, &ring->umems.entries);
	if (!err)
		err = require_memory(command, &doorbell, &record, &ring->umems.doorbell);
	ring->doorbell = record;
	return err;
}

static int set_limit(struct command *command)
{
	struct ib_srq_attr attr = { .srq_limit = get(command->in + RMPC_AT, rmpc_lwm) };

	return ib_modify_srq(command->object->srq, &attr, IB_SRQ_LIMIT);
}

static int destroy_rmp(struct object *object)
{
	return ib_destroy_srq_user(object->srq, NULL);
}

int create_rmp(struct command *command)
{
	const uint8_t *rmpc = command->in + RMPC_AT;
	struct object *object = command->object, *pd = NULL;
	struct ib_srq_init_attr init = { .event_handler = forward_event, .srq_context = object };
	struct vb_mlx5_recv_ring ring = { 0 };
	struct vb_udata udata = { .devx = true };
	int err = require_range(command, rmpc, rmpc_state, STATE_READY, STATE_READY);

	if (!err)
		err = require_object(command, rmpc, rmpc_pd, KIND_PD, &pd);
	if (!err)
		err = read_ring(command, &ring);
	if (!err)
		err = keep_description(command, RMPC_AT, RMPC_BYTES);
	if (err)
		return err;
	init.attr.max_wr = vb_min(ring.count, VB_MAX_SRQ_WR);
	init.attr.max_sge = ring.stride / SEGMENT_BYTES - ring.has_header;
	object->srq = ib_create_srq_user(pd->pd, &init, NULL,
					 vb_udata_init(&udata, command->context->uobject.context));
	if (IS_ERR(object->srq))
		return (int)PTR_ERR(object->srq);
	object->number = object->srq->hw->number;
	err = vb_mlx5_srq_attach(object->srq->hw, &ring);
	if (!err && get(rmpc, rmpc_lwm))
		err = set_limit(command);
	if (err)
		destroy_rmp(object);
	else
		object_publish(object, object->number, destroy_rmp);
	return err;
}

int query_rmp(struct command *command)
{
	uint8_t *rmpc = recall_description(command, RMPC_AT, RMPC_BYTES);
	struct ib_srq *srq = command->object->srq;
	struct vb_mlx5_counters counters;
	struct ib_srq_attr attr;
	int err = ib_query_srq(srq, &attr);

	if (err)
		return err;
	vb_mlx5_srq_query(srq->hw, &counters);
	set(rmpc, rmpc_state, STATE_READY);
	set(rmpc, rmpc_pd, srq->pd->pdn);
	set(rmpc, rmpc_lwm, attr.srq_limit);
	set(rmpc, rmpc_hw_counter, counters.fetched);
	set(rmpc, rmpc_sw_counter, counters.posted);
	if (command->object->description)
		return 0;
	set(rmpc, rmpc_log_wq_sz, log2_floor(vb_roundup_pow2(attr.max_wr + 1)));
	set(rmpc, rmpc_log_wq_stride,
	    log2_floor(vb_roundup_pow2((vb_max(attr.max_sge, 1) + 1) * SEGMENT_BYTES)));
	return 0;
}

int modify_rmp(struct command *command)
{
	int err = require_range(command, command->in, rmp_in_rmp_state, STATE_READY, STATE_READY);

	if (!err)
		err = require_range(command, command->in + RMPC_AT, rmpc_state, STATE_READY,
				    STATE_READY);
	if (err || !get(command->in, rmp_in_modify_lwm))
		return err;
	return set_limit(command);
}
