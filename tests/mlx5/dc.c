// SPDX-License-Identifier: BSD-2-Clause
/* DC initiators and targets for the tests. */
#include "dc.h"

static struct ibv_qp *create_dc(struct endpoint *ep, struct mlx5dv_qp_init_attr dv)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_DRIVER,
					    .send_cq = ep->cq,
					    .recv_cq = ep->cq,
					    .srq = ep->options.srq,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = ep->pd };

	if (dv.dc_init_attr.dc_type == MLX5DV_DCTYPE_DCI) {
		init.cap = (struct ibv_qp_cap){ .max_send_wr = 32, .max_send_sge = 1 };
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
				      IBV_QP_EX_WITH_RDMA_READ |
				      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	dv.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC;
	ep->remote = ep->local;
	return owned(mlx5dv_create_qp(ep->context, &init, &dv));
}

static void step(struct endpoint *ep, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state,
				    .port_num = PORT,
				    .qp_access_flags = ACCESS_REMOTE,
				    .path_mtu = IBV_MTU_1024,
				    .ah_attr = path_to_remote(ep),
				    .min_rnr_timer = 1,
				    .timeout = ep->options.timeout,
				    .retry_cnt = 7,
				    .rnr_retry = 7,
				    .max_rd_atomic = 4 };

	assert_ok(ibv_modify_qp(ep->qp, &attr, mask | IBV_QP_STATE));
}

void add_dct(struct endpoint *ep)
{
	ep->qp = create_dc(
		ep, (struct mlx5dv_qp_init_attr){
			    .dc_init_attr = { MLX5DV_DCTYPE_DCT, .dct_access_key = DC_KEY } });
	step(ep, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	step(ep, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
	ep->local.qpn = ep->qp->qp_num;
}

struct endpoint *open_dct(size_t size)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_srq *srq =
		owned(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 64, 4, 0 } }));
	struct endpoint *ep = open_endpoint(.pd = pd, .srq = srq, .size = size);

	add_dct(ep);
	return ep;
}

void bring_dci_up(struct endpoint *ep)
{
	step(ep, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT);
	step(ep, IBV_QPS_RTR, IBV_QP_PATH_MTU);
	step(ep, IBV_QPS_RTS,
	     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		     IBV_QP_MAX_QP_RD_ATOMIC);
}

struct dci add_dci(struct endpoint *ep, uint8_t log_streams, uint8_t log_errored)
{
	ep->qp = create_dc(
		ep, (struct mlx5dv_qp_init_attr){
			    .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS,
			    .dc_init_attr = { MLX5DV_DCTYPE_DCI,
					      .dci_streams = { log_streams, log_errored } } });
	bring_dci_up(ep);
	return (struct dci){ ep, ibv_qp_to_qp_ex(ep->qp),
			     mlx5dv_qp_ex_from_ibv_qp_ex(ibv_qp_to_qp_ex(ep->qp)) };
}

void post_message(const struct dci *dci, uint64_t id, const struct message *message)
{
	struct endpoint *ep = dci->ep;
	struct ibv_ah_attr path;
	struct ibv_ah *ah;

	ep->remote = message->to;
	path = path_to_remote(ep);
	ah = owned(ibv_create_ah(ep->pd, &path));
	ibv_wr_start(dci->ex);
	dci->ex->wr_id = id;
	dci->ex->wr_flags = IBV_SEND_SIGNALED;
	if (message->writes)
		ibv_wr_rdma_write(dci->ex, message->to.rkey, message->to.addr);
	else if (message->adds_one)
		ibv_wr_atomic_fetch_add(dci->ex, message->to.rkey, message->to.addr, 1);
	else
		ibv_wr_send(dci->ex);
	mlx5dv_wr_set_dc_addr_stream(dci->dv, ah, message->to.qpn, DC_KEY ^ message->key_change,
				     message->stream);
	ibv_wr_set_sge(dci->ex, ep->mr->lkey ^ message->lkey_change, (uintptr_t)ep->buf,
		       message->adds_one ? 8 : message->length ?: 100);
	assert_ok(ibv_wr_complete(dci->ex));
	destroy(ah);
}
