// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on completion queues. */
#include "device/hca/adapter.h"
#include "mlx5/command.h"
#include "mlx5/events.h"

enum {
	CQE_SZ_128_PADDED = 2,
	OP_MOD_RESIZE = 1,
	MINI_CQE_HASH = 0,
	MODIFY_PERIOD = 1 << 0,
	MODIFY_COUNT = 1 << 1,
	STATUS_OVERFLOW = 0x9,
	STATE_SOLICITED = 0x6,
	STATE_ARMED = 0x9,
	STATE_FIRED = 0xa,
};

static int read_entries(struct command *command, struct vb_mlx5_cq_ring *ring)
{
	const uint8_t *in = command->in, *cqc = in + CQC_AT;
	int err = require_range(command, cqc, cqc_cqe_sz, 0, CQE_SZ_128_PADDED);

	if (!err)
		err = require_range(command, cqc, cqc_log_cq_size, 0, log2_floor(VB_MAX_CQE + 1));
	if (err)
		return err;
	ring->count = UINT32_C(1) << get(cqc, cqc_log_cq_size);
	ring->entry_size = get(cqc, cqc_cqe_sz) ? 128 : 64;
	return require_memory(command,
			      &(struct umem_range){ in, in, cq_in_cq_umem_id, cq_in_cq_umem_offset,
						    (uint64_t)ring->count * ring->entry_size, 64 },
			      &ring->entries, &ring->umems.entries);
}

static int read_ring(struct command *command, struct vb_mlx5_cq_ring *ring)
{
	const uint8_t *cqc = command->in + CQC_AT;
	const struct umem_range doorbell = { cqc, cqc, cqc_dbr_umem_id, cqc_dbr_addr, 8, 4 };
	void *record = NULL;
	int err = require_clear(command, cqc, cqc_cqe_compression_layout);

	/* The entries come first among what the CQ uses, where a resize finds them. */
	if (!err)
		err = read_entries(command, ring);
	if (!err)
		err = require_memory(command, &doorbell, &record, &ring->umems.doorbell);
	if (!err)
		err = require_uar(command, cqc, cqc_uar_page, &ring->uar);
	if (!err)
		err = require_range(command, cqc, cqc_c_eqn, 0, VB_COMP_VECTORS - 1);
	ring->doorbell = record;
	ring->collapsed = get(cqc, cqc_cc);
	return err;
}

static int moderate(struct command *command, unsigned int fields)
{
	const uint8_t *cqc = command->in + CQC_AT;
	struct vb_cq *cq = command->object->cq->hw;
	struct vb_cq_moderation moderation = cq->moderation;

	if (fields & MODIFY_PERIOD)
		moderation.microseconds = get(cqc, cqc_cq_period);
	if (fields & MODIFY_COUNT)
		moderation.count = get(cqc, cqc_cq_max_count);
	return vb_cq_moderate(cq, moderation);
}

static int destroy_cq(struct object *object)
{
	return ib_destroy_cq_user(object->cq, NULL);
}

int create_cq(struct command *command)
{
	const uint8_t *cqc = command->in + CQC_AT;
	struct ib_ucontext *ucontext = command->context->uobject.context;
	/* Nobody can poll this CQ but through the ring, so the device's own queue stays empty. */
	struct ib_cq_init_attr attr = { .cqe = 1, .comp_vector = get(cqc, cqc_c_eqn) };
	struct object *object = command->object;
	struct vb_mlx5_cq_ring ring = { 0 };
	struct vb_udata udata = { .devx = true };
	int err = read_ring(command, &ring);

	if (!err)
		err = keep_description(command, CQC_AT, CQC_BYTES);
	if (err)
		return err;
	if (get(cqc, cqc_oi) || ring.collapsed)
		attr.flags = IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	object->cq = vb_ib_create_cq(ucontext->device, forward_completion, forward_event, object,
				     &attr, vb_udata_init(&udata, ucontext));
	if (IS_ERR(object->cq))
		return (int)PTR_ERR(object->cq);
	object->number = object->cq->hw->number;
	if (get(cqc, cqc_cqe_comp_en) && !ring.collapsed)
		object->cq->hw->compression = get(cqc, cqc_mini_cqe_res_format) == MINI_CQE_HASH
						      ? VB_CQ_WITH_HASH
						      : VB_CQ_WITH_CHECKSUM;
	err = moderate(command, MODIFY_PERIOD | MODIFY_COUNT)
		      ?: vb_mlx5_cq_attach(object->cq->hw, &ring);
	if (err)
		destroy_cq(object);
	else
		object_publish(object, object->number, destroy_cq);
	return err;
}

int query_cq(struct command *command)
{
	static const uint8_t states[] = { [VB_CQ_DISARMED] = STATE_FIRED,
					  [VB_CQ_ARMED_SOLICITED] = STATE_SOLICITED,
					  [VB_CQ_ARMED] = STATE_ARMED };
	uint8_t *cqc = recall_description(command, CQC_AT, CQC_BYTES);
	struct ib_cq *cq = command->object->cq;
	struct vb_mlx5_cq_state state;

	vb_mlx5_cq_query(cq->hw, &state);
	set(cqc, cqc_status, vb_load(&cq->hw->overrun) ? STATUS_OVERFLOW : 0);
	set(cqc, cqc_oi, !!(cq->hw->flags & VB_CQ_IGNORE_OVERRUN));
	set(cqc, cqc_st, states[state.arming]);
	set(cqc, cqc_log_cq_size, log2_floor(state.count));
	set(cqc, cqc_cq_period, cq->hw->moderation.microseconds);
	set(cqc, cqc_cq_max_count, cq->hw->moderation.count);
	set(cqc, cqc_c_eqn, cq->comp_vector);
	set(cqc, cqc_consumer_counter, state.consumed);
	set(cqc, cqc_producer_counter, state.produced);
	if (state.entry_size == 64 || !get(cqc, cqc_cqe_sz))
		set(cqc, cqc_cqe_sz, state.entry_size == 128);
	return 0;
}

static int resize(struct command *command)
{
	struct object *object = command->object, *old_umem = object->uses[0];
	struct vb_mlx5_cq_ring ring;
	int err;

	if (!object->description)
		return fail(command, STATUS_BAD_RESOURCE_STATE,
			    "a CQ of verbs is resized with ibv_resize_cq");
	object_unuse(object, old_umem);
	err = read_entries(command, &ring);
	if (!err && vb_mlx5_cq_switch(object->cq->hw, &ring)) {
		object_unuse(object, object->uses[0]);
		err = fail(command, STATUS_TOO_MANY_CQES,
			   "%s leaves no room for the unpolled entries", cqc_log_cq_size.name);
	}
	if (err)
		object_use(object, old_umem);
	return err;
}

int modify_cq(struct command *command)
{
	int err = require_range(command, command->in, in_op_mod, 0, OP_MOD_RESIZE);

	if (err)
		return err;
	if (get(command->in, in_op_mod) == OP_MOD_RESIZE)
		return resize(command);
	return require_range(command, command->in, cq_in_field_select, 0,
			     MODIFY_PERIOD | MODIFY_COUNT)
		       ?: moderate(command, get(command->in, cq_in_field_select));
}
