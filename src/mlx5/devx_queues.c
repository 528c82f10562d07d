// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on Ethernet's queues: RQs and SQs, and what they belong to. */
#include "device/hca/adapter.h"
#include "device/transport/rate_limit.h"
#include "mlx5/devx_qp.h"
#include "mlx5/steering.h"

enum {
	STATE_RESET = 0,
	STATE_READY = 1,
	STATE_ERROR = 3,
	WQ_CYCLIC = 1,
	LOG_SEGMENT = 4,
	LOG_SEND_BLOCK = 6,
	DEVICE_QUEUE_DEPTH = 256, /* as of a QP */
	LAST_Q_COUNTER = 0xff,

	RQ_MODIFY_VSD = 1 << 1,
	RQ_MODIFY_COUNTER_SET = 1 << 3,
	SQ_MODIFY_PACING = 1 << 0,
};

/* Frames carry it from context to context, so it is unique in the process. */
int alloc_transport_domain(struct command *command)
{
	static _Atomic uint32_t last;
	const int err = require_ethernet(command);

	if (!err)
		object_publish(command->object, atomic_fetch_add(&last, 1) % 0xffffff + 1, NULL);
	return err;
}

int require_transport_domain(struct command *command, const uint8_t *structure, struct field field)
{
	struct object *domain;
	const int err = get(structure, field) ? require_object(command, structure, field,
							       KIND_TRANSPORT_DOMAIN, &domain)
					      : 0;

	if (!err && get(structure, field))
		object_use(command->object, domain);
	return err;
}

int create_tis(struct command *command)
{
	const uint8_t *tisc = command->in + QUEUE_AT;
	const int err = require_ethernet(command) ?: require_clear(command, tisc, tisc_tls_en)
			?: require_transport_domain(command, tisc, tisc_transport_domain)
			?: keep_description(command, QUEUE_AT, TISC_BYTES);

	if (!err)
		object_publish_anew(command->object, NULL);
	return err;
}

int query_tis(struct command *command)
{
	recall_description(command, HEADER_BYTES, TISC_BYTES);
	return 0;
}

int alloc_q_counter(struct command *command)
{
	uint32_t number = 1;
	int err;

	while (object_find(command->context, KIND_Q_COUNTER, number))
		number++;
	if (number > LAST_Q_COUNTER)
		return fail(command, STATUS_NO_RESOURCES, "all %d sets are taken", LAST_Q_COUNTER);
	err = vb_flow_counters_create(1, &command->object->action);
	if (!err)
		object_publish(command->object, number, release_action);
	return err;
}

int query_q_counter(struct command *command)
{
	struct vb_flow_counts misses;

	vb_flow_counters_read(command->object->action.object, 0, 1,
			      get(command->in, q_counter_in_clear), &misses);
	set(command->out, q_counter_out_out_of_buffer, misses.packets);
	return 0;
}

static int require_all_clear(struct command *command, const struct field *const *fields)
{
	int err = 0;

	for (; *fields && !err; fields++)
		err = require_clear(command, command->in + QUEUE_AT, **fields);
	return err;
}

/* What an RQ and an SQ both say. */
struct queue {
	struct object *pd, *cq;
	struct vb_mlx5_qp_options options;
	struct vb_mlx5_qp_rings rings;
	void *entries;
	uint32_t count, stride;
};

static int read_queue(struct command *command, bool sends, struct queue *queue)
{
	const uint8_t *context = command->in + QUEUE_AT, *wq = context + WQ_AT;
	const struct umem_range doorbell = {
		wq, wq, wq_dbr_umem_id, wq_dbr_addr, sends ? 8 : 4, 4
	};
	struct umem_range entries = {
		wq, wq, wq_wq_umem_id, wq_wq_umem_offset, 0, sends ? 64 : 16
	};
	void *record = NULL;
	int err = require_ethernet(command)
		?: require_range(command, context, queue_state, STATE_RESET, STATE_RESET)
		?: require_clear(command, context, queue_hairpin)
		?: require_range(command, wq, wq_wq_type, WQ_CYCLIC, WQ_CYCLIC)
		?: require_clear(command, wq, wq_wq_signature)
		?: require_range(command, wq, wq_log_wq_sz, 0, log2_floor(VB_MAX_QP_WR))
		?: require_range(command, wq, wq_log_wq_stride, sends ? LOG_SEND_BLOCK : LOG_SEGMENT,
				 sends ? LOG_SEND_BLOCK : log2_floor(VB_MLX5_MAX_RECV_WQE_BYTES));

	if (err)
		return err;
	queue->options.user_index = get(context, queue_user_index);
	queue->count = UINT32_C(1) << get(wq, wq_log_wq_sz);
	queue->stride = UINT32_C(1) << get(wq, wq_log_wq_stride);
	entries.length = (uint64_t)queue->count * queue->stride;
	err = require_object(command, wq, wq_pd, KIND_PD, &queue->pd)
		?: require_object(command, context, queue_cqn, KIND_CQ, &queue->cq)
		?: require_memory(command, &entries, &queue->entries, &queue->rings.umems.entries)
		?: require_memory(command, &doorbell, &record, &queue->rings.umems.doorbell);
	queue->rings.doorbell = record;
	return err ?: keep_description(command, QUEUE_AT, QUEUE_BYTES);
}

static struct vb_qp *device_queue(const struct object *object)
{
	return object->kind == KIND_RQ ? object->wq->hw : object->qp->hw;
}

static unsigned int state_of(const struct object *object)
{
	const enum ibv_qp_state state = vb_qp_state(device_queue(object));

	if (state == IBV_QPS_RESET)
		return STATE_RESET;
	return state == IBV_QPS_ERR || state == IBV_QPS_SQE ? STATE_ERROR : STATE_READY;
}

static int check_transition(struct command *command, uint64_t modifiable)
{
	static const uint8_t reached_from[16] = {
		[STATE_RESET] = 1 << STATE_READY | 1 << STATE_ERROR,
		[STATE_READY] = 1 << STATE_RESET | 1 << STATE_READY,
		[STATE_ERROR] = 1 << STATE_READY,
	};
	const unsigned int now = state_of(command->object);
	const unsigned int next = get(command->in + QUEUE_AT, queue_state);

	if (get(command->in, queue_in_state) != now)
		return fail(command, STATUS_BAD_RESOURCE_STATE, "the queue is in state %u, not %u",
			    now, (unsigned int)get(command->in, queue_in_state));
	if (!(reached_from[next] >> now & 1))
		return fail(command, STATUS_BAD_PARAMETER,
			    "no transition leads from state %u to %u", now, next);
	if (get(command->in, queue_in_modify_bitmask) & ~modifiable)
		return fail(command, STATUS_BAD_PARAMETER, "%s has a bit that is not supported",
			    queue_in_modify_bitmask.name);
	return 0;
}

int query_queue(struct command *command)
{
	uint8_t *context = recall_description(command, QUEUE_AT, QUEUE_BYTES);
	const bool sends = command->object->kind == KIND_SQ;
	struct vb_mlx5_counters send, receive;

	vb_mlx5_qp_query(device_queue(command->object), &send, &receive);
	set(context, queue_state, state_of(command->object));
	set(context + WQ_AT, wq_hw_counter, sends ? send.fetched : receive.fetched);
	set(context + WQ_AT, wq_sw_counter, sends ? send.posted : receive.posted);
	return 0;
}

static int apply_rq_options(struct command *command, const uint8_t *rqc)
{
	struct vb_frame_options options = { .strips_vlan = !get(rqc, rqc_vsd) };
	struct object *counters;

	if (get(rqc, rqc_counter_set_id)) {
		if (require_object(command, rqc, rqc_counter_set_id, KIND_Q_COUNTER, &counters))
			return -EREMOTEIO;
		options.misses = counters->action.object;
	}
	vb_qp_set_frame_options(command->object->wq->hw, &options);
	return 0;
}

static int destroy_rq(struct object *object)
{
	return ib_destroy_wq_user(object->wq, NULL);
}

int create_rq(struct command *command)
{
	static const struct field *const absent[] = { &rqc_mem_rq_type, &rqc_delay_drop_en,
						      &rqc_scatter_fcs, NULL };
	struct object *object = command->object;
	struct vb_udata udata = { .devx = true };
	struct queue queue = { 0 };
	int err = require_all_clear(command, absent) ?: read_queue(command, false, &queue);

	if (err)
		return err;
	object->wq = vb_ib_create_wq(
		queue.pd->pd,
		&(struct ib_wq_init_attr){
			.max_wr = 1, .max_sge = queue.stride >> LOG_SEGMENT, .cq = queue.cq->cq },
		vb_udata_init(&udata, command->context->uobject.context));
	if (IS_ERR(object->wq))
		return (int)PTR_ERR(object->wq);
	queue.rings.recv_entries = queue.entries;
	queue.rings.recv_count = queue.count;
	queue.rings.recv_stride = queue.stride;
	err = apply_rq_options(command, object->description)
		?: vb_mlx5_qp_configure(object->wq->hw, &queue.options)
		?: vb_mlx5_qp_attach(object->wq->hw, &queue.rings);
	if (err)
		destroy_rq(object);
	else
		object_publish(object, object->wq->wq_num, destroy_rq);
	return err;
}

int modify_rq(struct command *command)
{
	static const enum ib_wq_state states[] = {
		[STATE_RESET] = IB_WQS_RESET, [STATE_READY] = IB_WQS_RDY, [STATE_ERROR] = IB_WQS_ERR
	};
	const uint64_t changes = get(command->in, queue_in_modify_bitmask);
	const uint8_t *asked = command->in + QUEUE_AT;
	uint8_t rqc[QUEUE_BYTES];
	int err = check_transition(command, RQ_MODIFY_VSD | RQ_MODIFY_COUNTER_SET);

	if (err)
		return err;
	memcpy(rqc, command->object->description, sizeof(rqc));
	if (changes & RQ_MODIFY_VSD)
		set(rqc, rqc_vsd, get(asked, rqc_vsd));
	if (changes & RQ_MODIFY_COUNTER_SET)
		set(rqc, rqc_counter_set_id, get(asked, rqc_counter_set_id));
	err = changes ? apply_rq_options(command, rqc) : 0;
	if (err)
		return err;
	memcpy(command->object->description, rqc, sizeof(rqc));
	return ib_modify_wq(command->object->wq,
			    &(struct ib_wq_attr){ .wq_state = states[get(asked, queue_state)] },
			    IB_WQ_STATE);
}

static int apply_pacing(struct command *command)
{
	const uint8_t *sqc = command->in + QUEUE_AT;
	const uint64_t index = get(sqc, sqc_packet_pacing_rate_limit_index);
	struct object *pacing = NULL;

	if (index &&
	    require_object(command, sqc, sqc_packet_pacing_rate_limit_index, KIND_PACING, &pacing))
		return -EREMOTEIO;
	set(command->object->description, sqc_packet_pacing_rate_limit_index, index);
	return vb_qp_set_pacing(command->object->qp->hw, pacing ? pacing->kbps : 0);
}

int create_sq(struct command *command)
{
	static const struct field *const absent[] = { &sqc_cd_master, &sqc_allow_multi_pkt_send_wqe,
						      &sqc_allow_swp, &sqc_non_wire, NULL };
	const uint8_t *sqc = command->in + QUEUE_AT;
	struct object *object = command->object, *tis = NULL;
	struct ib_qp_init_attr init = { .qp_type = IB_QPT_RAW_PACKET, .cap.max_send_sge = 1 };
	struct vb_udata udata = { .devx = true };
	struct queue queue = { 0 };
	int err = require_all_clear(command, absent) ?: read_queue(command, true, &queue)
		?: require_uar(command, sqc + WQ_AT, wq_uar_page, &queue.rings.uar)
		?: require_range(command, sqc, sqc_tis_lst_sz, 1, 1)
		?: require_object(command, sqc, sqc_tis_num_0, KIND_TIS, &tis);

	if (err)
		return err;
	object_use(object, tis);
	init.send_cq = init.recv_cq = queue.cq->cq;
	init.cap.max_send_wr = vb_min(queue.count, DEVICE_QUEUE_DEPTH);
	err = create_core_qp(command, queue.pd->pd, &init, &udata, &queue.options);
	if (err)
		return err;
	vb_qp_set_frame_options(object->qp->hw, &(struct vb_frame_options){ get(
							tis->description, tisc_transport_domain) });
	queue.rings.send_entries = queue.entries;
	queue.rings.send_blocks = queue.count;
	err = apply_pacing(command) ?: vb_mlx5_qp_attach(object->qp->hw, &queue.rings);
	if (err)
		destroy_core_qp(object);
	else
		object_publish(object, object->number, destroy_core_qp);
	return err;
}

static int enter(struct ib_qp *qp, enum ibv_qp_state state)
{
	return modify_core_qp(qp, &(struct ibv_qp_attr){ state, .port_num = 1 },
			      state == IBV_QPS_INIT ? IBV_QP_PORT : 0);
}

int modify_sq(struct command *command)
{
	const unsigned int next = get(command->in + QUEUE_AT, queue_state);
	struct ib_qp *qp = command->object->qp;
	int err = check_transition(command, SQ_MODIFY_PACING);

	if (!err && get(command->in, queue_in_modify_bitmask))
		err = apply_pacing(command);
	if (err || next == state_of(command->object))
		return err;
	if (next != STATE_READY)
		return enter(qp, next == STATE_RESET ? IBV_QPS_RESET : IBV_QPS_ERR);
	return enter(qp, IBV_QPS_INIT) ?: enter(qp, IBV_QPS_RTR) ?: enter(qp, IBV_QPS_RTS);
}
