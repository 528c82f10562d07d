/* SPDX-License-Identifier: BSD-2-Clause */
/* What the benchmarks of plain verbs share: RC connections. */
#ifndef VB_BENCH_SETUP_H
#define VB_BENCH_SETUP_H

#include <infiniband/verbs.h>

#include "process.h"

#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

static inline struct ibv_pd *open_pd(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;

	MUST(devices && *devices);
	MUST(context = ibv_open_device(*devices));
	MUST(pd = ibv_alloc_pd(context));
	ibv_free_device_list(devices);
	return pd;
}

static inline struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t sends,
				       uint32_t receives)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { sends, receives, 1, 1 } };
	struct ibv_qp *qp;

	MUST(qp = ibv_create_qp(pd, &attr));
	return qp;
}

static inline void connect_qp_by(struct ibv_qp *qp, uint32_t remote_qpn, struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .ah_attr = path,
				    .qp_access_flags =
					    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .dest_qp_num = remote_qpn,
				    .path_mtu = IBV_MTU_4096,
				    .min_rnr_timer = 1,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7 };

	attr.qp_state = IBV_QPS_INIT;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* @host is NULL within a lone host's fabric, all of whose processes share one port. */
static inline void connect_qp_at(struct ibv_qp *qp, uint32_t remote_qpn, const union ibv_gid *host)
{
	static struct ibv_port_attr port;

	MUST(port.lid || !ibv_query_port(qp->context, 1, &port));

	struct ibv_ah_attr path = { .dlid = port.lid, .is_global = !!host, .port_num = 1 };

	if (host)
		path.grh = (struct ibv_global_route){ .dgid = *host, .hop_limit = 1 };
	connect_qp_by(qp, remote_qpn, path);
}

static inline void connect_qp(struct ibv_qp *qp, uint32_t remote_qpn)
{
	connect_qp_at(qp, remote_qpn, NULL);
}

static inline void post_recv(struct ibv_qp *qp, const struct ibv_mr *mr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr, length, mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	MUST(!ibv_post_recv(qp, &wr, &bad));
}

static inline void post_send(struct ibv_qp *qp, const struct ibv_mr *mr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr, length, mr->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED,
					.sg_list = &sge,
					.num_sge = 1 };

	MUST(!ibv_post_send(qp, &wr, &bad));
}

static inline void complete(struct ibv_cq *cq, long count, enum ibv_wc_status status)
{
	for (struct ibv_wc wc; count;) {
		const int found = ibv_poll_cq(cq, 1, &wc);

		MUST(found == 0 || (found == 1 && wc.status == status));
		count -= found;
	}
}

static inline struct ibv_mr *register_zeros(struct ibv_pd *pd, size_t size)
{
	struct ibv_mr *mr;

	MUST(mr = ibv_reg_mr(pd, map_zeros(size, MAP_PRIVATE), size, WRITABLE));
	return mr;
}

#endif
