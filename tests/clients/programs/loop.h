/* SPDX-License-Identifier: BSD-2-Clause */
/* RC QPs on the first port, by default their own peers. */
#include <assert.h>
#include <infiniband/verbs.h>

static inline void connect_to(struct ibv_qp *qp, uint32_t peer)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .rnr_retry = 7,
				    .min_rnr_timer = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE |
						       IBV_ACCESS_REMOTE_READ |
						       IBV_ACCESS_REMOTE_ATOMIC };
	struct ibv_port_attr port;

	assert(!ibv_query_port(qp->context, 1, &port));
	attr.ah_attr = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1 };
	attr.qp_state = IBV_QPS_INIT;
	assert(!ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	assert(!ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	assert(!ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static inline struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 1, 1, 1, 1 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	return ibv_create_qp(pd, &attr);
}

static inline struct ibv_qp *create_loop(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp *qp = create_qp(pd, cq);

	connect_to(qp, qp->qp_num);
	return qp;
}
