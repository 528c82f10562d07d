// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on DC targets. */
#include "device/hca/adapter.h"
#include "device/hca/pkey.h"
#include "mlx5/devx_qp.h"
#include "mlx5/events.h"

enum {
	STATE_ACTIVE = 0,
	STATE_DRAINED = 2
};

static int check_fields(struct command *command)
{
	const uint8_t *dctc = command->in + DCTC_AT;
	/* Port 0 leaves the choice to the device. */
	int err = require_range(command, dctc, dctc_port, 0, command_adapter(command)->port_count);

	if (!err)
		err = require_range(command, dctc, dctc_pkey_index, 0,
				    vb_pkey_table_length(vb_first_port()) - 1);
	if (!err)
		err = require_range(command, dctc, dctc_mtu, IBV_MTU_256, IBV_MTU_4096);
	if (!err)
		err = require_range(command, dctc, dctc_my_addr_index, 0,
				    vb_gid_table_length(command_port(command, 1)) - 1);
	return err;
}

/* A target is born ready to receive. */
static int activate(struct ib_qp *qp, const uint8_t *dctc)
{
	const uint8_t port_num = get(dctc, dctc_port) ?: 1;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = port_num,
		.qp_access_flags =
			read_access(dctc, &(struct access_fields){ dctc_rre, dctc_rwe, dctc_rae }),
		.path_mtu = get(dctc, dctc_mtu),
		.min_rnr_timer = get(dctc, dctc_min_rnr_nak),
		.ah_attr = { .port_num = port_num,
			     .is_global = true,
			     .grh.sgid_index = get(dctc, dctc_my_addr_index),
			     .grh.hop_limit = get(dctc, dctc_hop_limit),
			     .grh.traffic_class = get(dctc, dctc_tclass),
			     .grh.flow_label = get(dctc, dctc_flow_label) },
	};
	int err = modify_core_qp(qp, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	if (err)
		return err;
	attr.qp_state = IBV_QPS_RTR;
	return modify_core_qp(qp, &attr, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
}

int create_dct(struct command *command)
{
	const uint8_t *dctc = command->in + DCTC_AT;
	const struct vb_mlx5_qp_options options = {
		.user_index = get(dctc, dctc_user_index),
	};
	struct vb_udata udata = { .devx = true,
				  .driver_qp_type = VB_QP_DCT,
				  .dc_key = get(dctc, dctc_dc_access_key) };
	struct ib_qp_init_attr init = { .qp_type = IB_QPT_DRIVER };
	struct object *object = command->object, *pd = NULL, *cq = NULL, *srq = NULL;
	int err = require_object(command, dctc, dctc_pd, KIND_PD, &pd);

	if (!err)
		err = require_object(command, dctc, dctc_cqn, KIND_CQ, &cq);
	if (!err)
		err = require_object(command, dctc, dctc_srqn_xrqn, KIND_RMP, &srq);
	if (!err)
		err = check_fields(command);
	if (!err)
		err = keep_description(command, DCTC_AT, DCTC_BYTES);
	if (err)
		return err;
	init.send_cq = init.recv_cq = cq->cq;
	init.srq = srq->srq;
	err = create_core_qp(command, pd->pd, &init, &udata, &options);
	if (err)
		return err;
	vb_qp_scatter_to_cqe(object->qp->hw, 0, scatter_bytes(get(dctc, dctc_cs_res)));
	err = activate(object->qp, dctc);
	if (err)
		destroy_core_qp(object);
	else
		object_publish(object, object->number, destroy_core_qp);
	return err;
}

int query_dct(struct command *command)
{
	uint8_t *dctc = recall_description(command, DCTC_AT, DCTC_BYTES);
	struct ib_qp *qp = command->object->qp;
	struct ibv_qp_attr attr;

	vb_qp_query(qp->hw, &attr);
	write_access(dctc, &(struct access_fields){ dctc_rre, dctc_rwe, dctc_rae },
		     (int)attr.qp_access_flags);
	set(dctc, dctc_state, attr.qp_state == IBV_QPS_ERR ? STATE_DRAINED : STATE_ACTIVE);
	set(dctc, dctc_pd, qp->pd->pdn);
	set(dctc, dctc_cqn, qp->recv_cq->hw->number);
	set(dctc, dctc_srqn_xrqn, qp->srq->hw->number);
	set(dctc, dctc_min_rnr_nak, attr.min_rnr_timer);
	set(dctc, dctc_mtu, attr.path_mtu);
	set(dctc, dctc_port, attr.port_num);
	set(dctc, dctc_my_addr_index, attr.ah_attr.grh.sgid_index);
	set(dctc, dctc_hop_limit, attr.ah_attr.grh.hop_limit);
	set(dctc, dctc_dc_access_key, vb_mlx5_dc_key(qp->hw));
	return 0;
}
