// SPDX-License-Identifier: BSD-2-Clause
/* The QPs of each transport. */
#include <infiniband/mlx5dv.h>

#include "soak.h"

static struct ibv_qp *to_init(struct ibv_qp *qp, int more)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	};

	check(qp);
	check(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | more));
	return qp;
}

static struct ibv_qp_init_attr_ex sending(const struct worker *worker, enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr_ex){ .send_cq = worker->send_cq,
					     .recv_cq = worker->send_cq,
					     .cap = { .max_send_wr = DEPTH, .max_send_sge = 1 },
					     .qp_type = type,
					     .sq_sig_all = 1,
					     .comp_mask = IBV_QP_INIT_ATTR_PD,
					     .pd = worker->pd };
}

struct ibv_qp *create_rc(const struct worker *worker, struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex init = sending(worker, IBV_QPT_RC);

	init.send_cq = init.recv_cq = cq;
	init.srq = srq;
	init.cap.max_recv_wr = DEPTH;
	init.cap.max_recv_sge = 1;
	return to_init(ibv_create_qp_ex(worker->pd->context, &init), IBV_QP_ACCESS_FLAGS);
}

struct ibv_qp *create_xrc_sender(const struct worker *worker)
{
	struct ibv_qp_init_attr_ex init = sending(worker, IBV_QPT_XRC_SEND);

	return to_init(ibv_create_qp_ex(worker->pd->context, &init), IBV_QP_ACCESS_FLAGS);
}

struct ibv_qp *create_xrc_target(struct ibv_xrcd *domain)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = domain };

	return to_init(ibv_create_qp_ex(domain->context, &init), IBV_QP_ACCESS_FLAGS);
}

struct ibv_qp *create_dci(const struct worker *worker)
{
	struct ibv_qp_init_attr_ex init = sending(worker, IBV_QPT_DRIVER);
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI };

	init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
			      IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	return to_init(mlx5dv_create_qp(worker->pd->context, &init, &dv), 0);
}

struct ibv_qp *create_dct(const struct worker *worker, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex init = { .send_cq = worker->recv_cq,
					    .recv_cq = worker->recv_cq,
					    .srq = srq,
					    .qp_type = IBV_QPT_DRIVER,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = worker->pd };
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
		.dc_init_attr = { MLX5DV_DCTYPE_DCT, .dct_access_key = DC_KEY },
	};
	struct ibv_qp *qp =
		to_init(mlx5dv_create_qp(worker->pd->context, &init, &dv), IBV_QP_ACCESS_FLAGS);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .path_mtu = IBV_MTU_1024,
				    .min_rnr_timer = 12,
				    .ah_attr = { .is_global = 1, .port_num = 1 } };

	check(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER));
	return qp;
}

void introduce(struct ibv_qp *qp, struct greeting *greeting)
{
	struct ibv_port_attr port;

	check(!ibv_query_gid(qp->context, 1, 0, &greeting->gid));
	check(!ibv_query_port(qp->context, 1, &port));
	greeting->lid = port.lid;
	greeting->qpn = qp->qp_num;
}

struct ibv_ah_attr path_to(const struct greeting *peer)
{
	return (struct ibv_ah_attr){ .grh = { .dgid = peer->gid, .hop_limit = 1 },
				     .dlid = peer->lid,
				     .is_global = 1,
				     .port_num = 1 };
}

void connect_to(struct ibv_qp *qp, const struct greeting *peer, uint32_t connection)
{
	const bool dci = qp->qp_type == IBV_QPT_DRIVER;
	/* Close to where PSNs wrap. */
	const uint32_t psn = 0xffffff - connection % 1000;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024 + (dci ? 0 : connection % 3),
		.dest_qp_num = peer->qpn,
		.rq_psn = psn,
		.sq_psn = psn,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 13,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = path_to(peer),
	};

	check(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_PATH_MTU |
				     (dci ? 0
					  : IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
						      IBV_QP_MAX_DEST_RD_ATOMIC |
						      IBV_QP_MIN_RNR_TIMER)));
	attr.qp_state = IBV_QPS_RTS;
	check(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				     IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}
