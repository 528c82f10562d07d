// SPDX-License-Identifier: BSD-2-Clause
/* Opens the device, sends to itself by RDMA WRITE, and prints the device's name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loop.h"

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
	struct ibv_qp *qp = create_loop(pd, cq);

	write_to_itself(qp);
	puts(ibv_get_device_name(*devices));
	ibv_free_device_list(devices);
	return ibv_destroy_qp(qp) || ibv_destroy_cq(cq) || ibv_dealloc_pd(pd) ||
	       ibv_close_device(context);
}
