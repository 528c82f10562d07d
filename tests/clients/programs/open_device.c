// SPDX-License-Identifier: BSD-2-Clause
/* Opens the device, sends to itself by RDMA WRITE, and prints the device's name. */
#include <assert.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };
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

static void write_to_itself(struct ibv_qp *qp)
{
	char *buffer = malloc(128);
	struct ibv_mr *mr =
		ibv_reg_mr(qp->pd, buffer, 128, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	struct ibv_sge from = { (uintptr_t)strcpy(buffer, "hello"), 6, mr->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_RDMA_WRITE,
					.sg_list = &from,
					.num_sge = 1,
					.wr.rdma = { (uintptr_t)buffer + 64, mr->rkey } };
	struct ibv_wc wc;

	assert(!ibv_post_send(qp, &wr, &bad));
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		;
	assert(wc.status == IBV_WC_SUCCESS && !strcmp(buffer + 64, "hello"));
	assert(!ibv_dereg_mr(mr));
	free(buffer);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(*devices);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 1, 1, 1, 1 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct ibv_qp *qp = ibv_create_qp(pd, &attr);

	connect_to_itself(qp);
	write_to_itself(qp);
	puts(ibv_get_device_name(*devices));
	ibv_free_device_list(devices);
	return ibv_destroy_qp(qp) || ibv_destroy_cq(cq) || ibv_dealloc_pd(pd) ||
	       ibv_close_device(context);
}
