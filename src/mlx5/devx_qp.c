// SPDX-License-Identifier: BSD-2-Clause
/* Creating and querying QPs with DEVX. */
#include "mlx5/devx_qp.h"

#include "device/hca/adapter.h"
#include "device/mlx5/address.h"
#include "device/transport/qp_context.h"
#include "mlx5/events.h"

enum {
	RQ_REGULAR = 0,
	RQ_SHARED = 1,
	RQ_NONE = 3,
	PM_MIGRATED = 3,
	/* Requests under way at one time; the others wait in the program's ring. */
	DEVICE_QUEUE_DEPTH = 256,
};

static const struct service {
	uint8_t st;
	enum ib_qp_type core;
	enum vb_qp_type device;
} services[] = {
	{ 0x0, IB_QPT_RC, VB_QP_RC },
	{ 0x1, IB_QPT_UC, VB_QP_UC },
	{ 0x2, IB_QPT_UD, VB_QP_UD },
	{ 0x5, IB_QPT_DRIVER, VB_QP_DCI },
};

int read_access(const uint8_t *context, const struct access_fields *fields)
{
	return (get(context, fields->read) ? IBV_ACCESS_REMOTE_READ : 0) |
	       (get(context, fields->write) ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (get(context, fields->atomic) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

void write_access(uint8_t *context, const struct access_fields *fields, int access)
{
	set(context, fields->read, !!(access & IBV_ACCESS_REMOTE_READ));
	set(context, fields->write, !!(access & IBV_ACCESS_REMOTE_WRITE));
	set(context, fields->atomic, !!(access & IBV_ACCESS_REMOTE_ATOMIC));
}

int destroy_core_qp(struct object *object)
{
	return ib_destroy_qp(object->qp);
}

int create_core_qp(struct command *command, struct ib_pd *pd, struct ib_qp_init_attr *init,
		   struct vb_udata *udata, const struct vb_mlx5_qp_options *options)
{
	struct ib_ucontext *ucontext = command->context->uobject.context;
	struct object *object = command->object;
	int err;

	init->event_handler = forward_event;
	init->qp_context = object;
	init->sq_sig_type = IB_SIGNAL_REQ_WR;
	object->qp = ib_create_qp_user(ucontext->device, pd, init, vb_udata_init(udata, ucontext),
				       NULL, "mlx5");
	if (IS_ERR(object->qp))
		return (int)PTR_ERR(object->qp);
	ib_qp_usecnt_inc(object->qp);
	object->number = vb_qp_number(object->qp->hw);
	err = vb_mlx5_qp_configure(object->qp->hw, options);
	if (err)
		destroy_core_qp(object);
	return err;
}

int modify_core_qp(struct ib_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct ib_qp_attr converted;

	vb_qp_attr_from_user(&converted, attr, mask | IBV_QP_STATE);
	return ib_modify_qp(qp, &converted, mask | IBV_QP_STATE);
}

static int read_service(struct command *command, struct ib_qp_init_attr *init,
			struct vb_udata *udata)
{
	unsigned int st = get(command->in + QPC_AT, qpc_st);

	for (size_t i = 0; i < ARRAY_SIZE(services); i++) {
		if (services[i].st == st) {
			init->qp_type = services[i].core;
			udata->driver_qp_type = services[i].device;
			return 0;
		}
	}
	return fail(command, STATUS_BAD_PARAMETER, "%s is %#x, not RC, UC, UD or DCI", qpc_st.name,
		    st);
}

static int read_completion_queues(struct command *command, struct ib_qp_init_attr *init)
{
	const uint8_t *qpc = command->in + QPC_AT;
	bool sends = !get(qpc, qpc_no_sq), receives = get(qpc, qpc_rq_type) != RQ_NONE;
	struct object *send, *recv;
	/* A queue that the QP does not have needs no CQ. */
	int err = require_object(command, qpc, sends || !receives ? qpc_cqn_snd : qpc_cqn_rcv,
				 KIND_CQ, &send);

	if (!err)
		err = require_object(command, qpc, receives ? qpc_cqn_rcv : qpc_cqn_snd, KIND_CQ,
				     &recv);
	if (err)
		return err;
	init->send_cq = send->cq;
	init->recv_cq = recv->cq;
	return 0;
}

static int read_receive_queue(struct command *command, struct ib_qp_init_attr *init,
			      struct vb_mlx5_qp_rings *rings)
{
	const uint8_t *qpc = command->in + QPC_AT;
	unsigned int type = get(qpc, qpc_rq_type);
	struct object *srq;
	int err;

	if (type == RQ_NONE)
		return 0;
	if (type == RQ_SHARED) {
		err = require_object(command, qpc, qpc_srqn_rmpn_xrqn, KIND_RMP, &srq);
		init->srq = err ? NULL : srq->srq;
		return err;
	}
	err = require_range(command, qpc, qpc_rq_type, RQ_REGULAR, RQ_SHARED);
	if (!err)
		err = require_range(command, qpc, qpc_log_rq_stride, 0,
				    log2_floor(VB_MLX5_MAX_RECV_WQE_BYTES / 16));
	rings->recv_count = UINT32_C(1) << get(qpc, qpc_log_rq_size);
	rings->recv_stride = UINT32_C(16) << get(qpc, qpc_log_rq_stride);
	if (init->qp_type != IB_QPT_DRIVER) {
		init->cap.max_recv_wr = 1;
		init->cap.max_recv_sge = rings->recv_stride / 16;
	}
	return err;
}

/* One buffer holds the receive ring and then the send ring. */
static int read_rings(struct command *command, struct vb_mlx5_qp_rings *rings)
{
	const uint8_t *in = command->in, *qpc = in + QPC_AT;
	const struct umem_range doorbell = { qpc, qpc, qpc_dbr_umem_id, qpc_dbr_addr, 8, 4 };
	struct umem_range entries = { in, in, qp_in_wq_umem_id, qp_in_wq_umem_offset, 0, 64 };
	uint64_t recv_bytes = (uint64_t)rings->recv_count * rings->recv_stride;
	void *record = NULL;
	int err;

	if (!get(qpc, qpc_no_sq)) {
		rings->send_blocks = UINT32_C(1) << get(qpc, qpc_log_sq_size);
		recv_bytes = vb_align(recv_bytes, MLX5_SEND_WQE_BB);
	}
	entries.length = recv_bytes + (uint64_t)rings->send_blocks * MLX5_SEND_WQE_BB;
	err = require_memory(command, &doorbell, &record, &rings->umems.doorbell);
	if (!err && entries.length)
		err = require_memory(command, &entries, &rings->recv_entries,
				     &rings->umems.entries);
	if (!err && rings->send_blocks) {
		rings->send_entries = (char *)rings->recv_entries + recv_bytes;
		err = require_uar(command, qpc, qpc_uar_page, &rings->uar);
	}
	rings->doorbell = record;
	return err;
}

static int read_options(struct command *command, struct vb_mlx5_qp_options *options)
{
	const uint8_t *qpc = command->in + QPC_AT;
	int err = require_clear(command, qpc, qpc_wq_signature);

	if (!err)
		err = require_clear(command, qpc, qpc_send_dbr_mode);
	if (!err)
		err = require_range(command, qpc, qpc_log_num_dci_stream_channels, 0,
				    VB_MLX5_LOG_MAX_STREAMS);
	if (!err)
		err = require_range(command, qpc, qpc_log_num_dci_errored_streams, 0,
				    VB_MLX5_LOG_MAX_STREAMS);
	*options = (struct vb_mlx5_qp_options){
		.user_index = get(qpc, qpc_user_index),
		.log_streams = get(qpc, qpc_log_num_dci_stream_channels),
		.log_errored_streams = get(qpc, qpc_log_num_dci_errored_streams),
		.drain_on_signature_error = get(qpc, qpc_drain_sigerr),
	};
	return err;
}

int create_qp(struct command *command)
{
	const uint8_t *qpc = command->in + QPC_AT;
	struct object *object = command->object, *pd = NULL;
	struct ib_qp_init_attr init = { 0 };
	struct vb_mlx5_qp_options options;
	struct vb_mlx5_qp_rings rings = { 0 };
	struct vb_udata udata = { .devx = true };
	int err = read_service(command, &init, &udata);

	if (!err)
		err = require_object(command, qpc, qpc_pd, KIND_PD, &pd);
	if (!err)
		err = read_completion_queues(command, &init);
	if (!err)
		err = read_receive_queue(command, &init, &rings);
	if (!err)
		err = read_rings(command, &rings);
	if (!err)
		err = read_options(command, &options);
	if (!err)
		err = keep_description(command, QPC_AT, QPC_BYTES);
	if (err)
		return err;

	init.cap.max_send_wr = vb_min(rings.send_blocks, DEVICE_QUEUE_DEPTH);
	init.cap.max_send_sge = 1;
	if (get(qpc, qpc_block_lb_mc) && init.qp_type == IB_QPT_UD)
		init.create_flags = IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	err = create_core_qp(command, pd->pd, &init, &udata, &options);
	if (err)
		return err;
	vb_qp_scatter_to_cqe(object->qp->hw, scatter_bytes(get(qpc, qpc_cs_req)),
			     scatter_bytes(get(qpc, qpc_cs_res)));
	err = vb_mlx5_qp_attach(object->qp->hw, &rings);
	if (err)
		destroy_core_qp(object);
	else
		object_publish(object, object->number, destroy_core_qp);
	return err;
}

static void write_path(uint8_t *qpc, bool ethernet, const struct ibv_qp_attr *attr)
{
	const struct ibv_ah_attr *path = &attr->ah_attr;

	set(qpc, qpc_pkey_index, attr->pkey_index);
	set(qpc, qpc_vhca_port_num, attr->port_num);
	set(qpc, qpc_ack_timeout, attr->timeout);
	set(qpc, qpc_stat_rate, vb_mlx5_rate_from_verbs(path->static_rate));
	set(qpc, qpc_src_addr_index, path->grh.sgid_index);
	set(qpc, qpc_hop_limit, path->grh.hop_limit);
	set(qpc, qpc_tclass, path->grh.traffic_class);
	set(qpc, qpc_flow_label, path->grh.flow_label);
	set(qpc, qpc_rgid_prefix, be64toh(path->grh.dgid.global.subnet_prefix));
	set(qpc, qpc_rgid_interface, be64toh(path->grh.dgid.global.interface_id));
	if (ethernet) {
		set(qpc, qpc_eth_prio, path->sl);
		set(qpc, qpc_dscp, path->grh.traffic_class >> 2);
		return;
	}
	set(qpc, qpc_grh, path->is_global);
	set(qpc, qpc_mlid, path->src_path_bits);
	set(qpc, qpc_rlid, path->dlid);
	set(qpc, qpc_sl, path->sl);
}

/* What the CREATE_QP of a QP of verbs would have said. */
static void describe(uint8_t *qpc, const struct ib_qp *qp, const struct ibv_qp_cap *cap)
{
	for (size_t i = 0; i < ARRAY_SIZE(services); i++)
		if (services[i].core == qp->qp_type)
			set(qpc, qpc_st, services[i].st);
	set(qpc, qpc_pd, qp->pd ? qp->pd->pdn : 0);
	set(qpc, qpc_cqn_snd, qp->send_cq ? qp->send_cq->hw->number : 0);
	set(qpc, qpc_cqn_rcv, qp->recv_cq ? qp->recv_cq->hw->number : 0);
	set(qpc, qpc_no_sq, !cap->max_send_wr);
	set(qpc, qpc_log_sq_size, log2_floor(qp->hw->sq.blocks));
	set(qpc, qpc_log_rq_size, log2_floor(vb_roundup_pow2(cap->max_recv_wr)));
	set(qpc, qpc_log_rq_stride, log2_floor(vb_roundup_pow2(cap->max_recv_sge)));
	set(qpc, qpc_rq_type, cap->max_recv_wr ? RQ_REGULAR : RQ_NONE);
	if (qp->srq) {
		set(qpc, qpc_rq_type, RQ_SHARED);
		set(qpc, qpc_srqn_rmpn_xrqn, qp->srq->hw->number);
	}
}

int query_qp(struct command *command)
{
	static const uint8_t states[] = {
		[IBV_QPS_RESET] = 0, [IBV_QPS_INIT] = 1, [IBV_QPS_RTR] = 2, [IBV_QPS_RTS] = 3,
		[IBV_QPS_SQE] = 4,   [IBV_QPS_SQD] = 5,	 [IBV_QPS_ERR] = 6
	};
	uint8_t *qpc = recall_description(command, QPC_AT, QPC_BYTES);
	struct ib_qp *qp = command->object->qp;
	struct vb_mlx5_counters send, recv;
	struct ibv_qp_attr attr;

	vb_qp_query(qp->hw, &attr);
	vb_mlx5_qp_query(qp->hw, &send, &recv);
	if (!command->object->description)
		describe(qpc, qp, &attr.cap);
	write_path(qpc, command_adapter(command)->ethernet, &attr);
	write_access(qpc, &(struct access_fields){ qpc_rre, qpc_rwe, qpc_rae },
		     (int)attr.qp_access_flags);
	set(qpc, qpc_state, attr.sq_draining ? 7 : states[attr.qp_state]);
	set(qpc, qpc_pm_state, PM_MIGRATED);
	set(qpc, qpc_mtu, attr.path_mtu);
	set(qpc, qpc_log_msg_max, log2_floor(VB_MAX_MESSAGE));
	set(qpc, qpc_remote_qpn, attr.dest_qp_num);
	set(qpc, qpc_log_sra_max, log2_floor(attr.max_rd_atomic));
	set(qpc, qpc_log_rra_max, log2_floor(attr.max_dest_rd_atomic));
	set(qpc, qpc_retry_count, attr.retry_cnt);
	set(qpc, qpc_rnr_retry, attr.rnr_retry);
	set(qpc, qpc_min_rnr_nak, attr.min_rnr_timer);
	set(qpc, qpc_next_send_psn, attr.sq_psn);
	set(qpc, qpc_next_rcv_psn, attr.rq_psn);
	set(qpc, qpc_q_key, attr.qkey);
	set(qpc, qpc_hw_sq_wqebb_counter, send.fetched);
	set(qpc, qpc_sw_sq_wqebb_counter, send.posted);
	set(qpc, qpc_hw_rq_counter, recv.fetched);
	set(qpc, qpc_sw_rq_counter, recv.posted);
	return 0;
}
