// SPDX-License-Identifier: BSD-2-Clause
/* The DEVX commands that move a QP from state to state. */
#include "device/hca/adapter.h"
#include "device/hca/pkey.h"
#include "device/mlx5/address.h"
#include "mlx5/devx_qp.h"
#include "sysfs/tree.h"

#define ANY_STATE IBV_QPS_UNKNOWN

enum {
	PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		    IBV_QP_MAX_QP_RD_ATOMIC,
	LATER = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY | IBV_QP_MIN_RNR_TIMER,
};

/* The bits of opt_param_mask. */
enum {
	OPT_ALT_PATH = 1 << 0,
	OPT_RRE = 1 << 1,
	OPT_RAE = 1 << 2,
	OPT_RWE = 1 << 3,
	OPT_PKEY_INDEX = 1 << 4,
	OPT_Q_KEY = 1 << 5,
	OPT_RNR_TIMEOUT = 1 << 6,
	OPT_PRIMARY_PORT = 1 << 16,
};

/* A command takes the attributes that the transition reads and that the QP's type has. */
static const struct transition {
	enum opcode opcode;
	enum ibv_qp_state from, to;
	int always, if_selected;
} transitions[] = {
	{ RST2INIT_QP, IBV_QPS_RESET, IBV_QPS_INIT, PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY, 0 },
	{ INIT2INIT_QP, IBV_QPS_INIT, IBV_QPS_INIT, 0, PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY },
	{ INIT2RTR_QP, IBV_QPS_INIT, IBV_QPS_RTR, PEER | RESPONDER, LATER | IBV_QP_PKEY_INDEX },
	{ RTR2RTS_QP, IBV_QPS_RTR, IBV_QPS_RTS, REQUESTER, LATER },
	{ RTS2RTS_QP, IBV_QPS_RTS, IBV_QPS_RTS, 0, LATER },
	{ SQERR2RTS_QP, IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY },
	{ TO_ERR_QP, ANY_STATE, IBV_QPS_ERR, 0, 0 },
	{ TO_RST_QP, ANY_STATE, IBV_QPS_RESET, 0, 0 },
};

static const int attributes_of_type[VB_QP_TYPES] = {
	[VB_QP_RC] = PORT | IBV_QP_ACCESS_FLAGS | PEER | RESPONDER | REQUESTER,
	[VB_QP_UC] = PORT | IBV_QP_ACCESS_FLAGS | PEER | IBV_QP_SQ_PSN,
	[VB_QP_UD] = PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN,
	[VB_QP_DCI] = PORT | IBV_QP_PATH_MTU | REQUESTER,
};

static int selected_attributes(uint32_t selected)
{
	return (selected & (OPT_RRE | OPT_RAE | OPT_RWE) ? IBV_QP_ACCESS_FLAGS : 0) |
	       (selected & OPT_PKEY_INDEX ? IBV_QP_PKEY_INDEX : 0) |
	       (selected & OPT_Q_KEY ? IBV_QP_QKEY : 0) |
	       (selected & OPT_RNR_TIMEOUT ? IBV_QP_MIN_RNR_TIMER : 0) |
	       (selected & OPT_PRIMARY_PORT ? IBV_QP_PORT : 0);
}

static int selected_access(uint32_t selected)
{
	return (selected & OPT_RRE ? IBV_ACCESS_REMOTE_READ : 0) |
	       (selected & OPT_RWE ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (selected & OPT_RAE ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static void read_path(const uint8_t *qpc, bool ethernet, struct ibv_ah_attr *path)
{
	*path = (struct ibv_ah_attr){
		.is_global = ethernet || get(qpc, qpc_grh),
		.dlid = ethernet ? 0 : get(qpc, qpc_rlid),
		.src_path_bits = ethernet ? 0 : get(qpc, qpc_mlid),
		.sl = get(qpc, ethernet ? qpc_eth_prio : qpc_sl),
		.static_rate = vb_mlx5_rate_to_verbs(get(qpc, qpc_stat_rate)),
		.grh.sgid_index = get(qpc, qpc_src_addr_index),
		.grh.hop_limit = get(qpc, qpc_hop_limit),
		.grh.traffic_class = ethernet ? get(qpc, qpc_dscp) << 2 : get(qpc, qpc_tclass),
		.grh.flow_label = get(qpc, qpc_flow_label),
		.grh.dgid.global.subnet_prefix = htobe64(get(qpc, qpc_rgid_prefix)),
		.grh.dgid.global.interface_id = htobe64(get(qpc, qpc_rgid_interface)),
	};
}

/* Only the access in @changed_access is taken from the context. */
static void read_attributes(const uint8_t *qpc, int changed_access, struct ibv_qp_attr *attr)
{
	int access = read_access(qpc, &(struct access_fields){ qpc_rre, qpc_rwe, qpc_rae });

	attr->qp_access_flags =
		(attr->qp_access_flags & ~changed_access) | (access & changed_access);
	attr->pkey_index = get(qpc, qpc_pkey_index);
	attr->qkey = get(qpc, qpc_q_key);
	attr->path_mtu = get(qpc, qpc_mtu);
	attr->dest_qp_num = get(qpc, qpc_remote_qpn);
	attr->rq_psn = get(qpc, qpc_next_rcv_psn);
	attr->sq_psn = get(qpc, qpc_next_send_psn);
	attr->max_dest_rd_atomic = 1 << get(qpc, qpc_log_rra_max);
	attr->max_rd_atomic = 1 << get(qpc, qpc_log_sra_max);
	attr->min_rnr_timer = get(qpc, qpc_min_rnr_nak);
	attr->timeout = get(qpc, qpc_ack_timeout);
	attr->retry_cnt = get(qpc, qpc_retry_count);
	attr->rnr_retry = get(qpc, qpc_rnr_retry);
}

/* The core would refuse these too, but in the terms of verbs. */
static int check_fields(struct command *command, int mask)
{
	const uint8_t *qpc = command->in + QPC_AT;
	const struct {
		int attribute;
		struct field field;
		uint64_t least, most;
	} limits[] = {
		{ IBV_QP_PORT, qpc_vhca_port_num, 1, command_adapter(command)->port_count },
		{ IBV_QP_PKEY_INDEX, qpc_pkey_index, 0, vb_pkey_table_length(vb_first_port()) - 1 },
		{ IBV_QP_PATH_MTU, qpc_mtu, IBV_MTU_256, IBV_MTU_4096 },
		{ IBV_QP_PATH_MTU, qpc_log_msg_max, 0, log2_floor(VB_MAX_MESSAGE) },
		{ IBV_QP_AV, qpc_src_addr_index, 0,
		  vb_gid_table_length(command_port(command, 1)) - 1 },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, qpc_log_rra_max, 0, log2_floor(VB_MAX_RD_ATOMIC) },
		{ IBV_QP_MAX_QP_RD_ATOMIC, qpc_log_sra_max, 0, log2_floor(VB_MAX_RD_ATOMIC) },
	};
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(limits); i++)
		if (mask & limits[i].attribute)
			err = require_range(command, qpc, limits[i].field, limits[i].least,
					    limits[i].most);
	return err;
}

int modify_qp(struct command *command)
{
	static const char *const names[] = { "RST", "INIT", "RTR", "RTS", "SQD", "SQERR", "ERR" };
	const struct transition *transition = transitions;
	struct ib_qp *qp = command->object->qp;
	int of_type = attributes_of_type[vb_ib_qp_type(qp)], mask, err;
	struct ibv_qp_attr attr;
	uint32_t selected;

	while (transition->opcode != get(command->in, in_opcode))
		transition++;
	if (!of_type)
		return fail(command, STATUS_BAD_RESOURCE, "the QP is not RC, UC, UD or DCI");
	vb_qp_query(qp->hw, &attr);
	if (transition->from != ANY_STATE && transition->from != attr.qp_state)
		return fail(command, STATUS_BAD_QP_STATE, "the QP is in %s", names[attr.qp_state]);
	attr.qp_state = transition->to;
	if (transition->from == ANY_STATE)
		return modify_core_qp(qp, &attr, 0);

	selected = get(command->in, qp_in_opt_param_mask);
	if (selected & OPT_ALT_PATH)
		return fail(command, STATUS_BAD_PARAMETER, "%s selects an alternate path",
			    qp_in_opt_param_mask.name);
	mask = of_type &
	       (transition->always | (transition->if_selected & selected_attributes(selected)));
	err = check_fields(command, mask);
	if (err)
		return err;
	read_attributes(command->in + QPC_AT,
			transition->always & IBV_QP_ACCESS_FLAGS ? ~0 : selected_access(selected),
			&attr);
	if (mask & IBV_QP_PORT)
		attr.port_num = get(command->in + QPC_AT, qpc_vhca_port_num);
	read_path(command->in + QPC_AT, command_adapter(command)->ethernet, &attr.ah_attr);
	attr.ah_attr.port_num = attr.port_num;
	return modify_core_qp(qp, &attr, mask);
}
