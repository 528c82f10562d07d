// SPDX-License-Identifier: BSD-2-Clause
/* Frees a large registered block, allocates again, and prints what a WRITE to the first changes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loop.h"

#define SIZE (40 << 20)

int main(void)
{
	const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_qp *qp =
		create_loop(ibv_alloc_pd(context), ibv_create_cq(context, 2, NULL, NULL, 0));
	static char word[] = "late";
	struct ibv_sge sge = { (uintptr_t)word, 4, ibv_reg_mr(qp->pd, word, 4, 0)->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE },
			   *bad;
	char *block = malloc(SIZE);
	struct ibv_wc wc;

	wr.wr.rdma.rkey = ibv_reg_mr(qp->pd, block, SIZE, access)->rkey;
	wr.wr.rdma.remote_addr = (uintptr_t)block + SIZE / 2;
	free(block);
	block = memset(malloc(SIZE), 0, SIZE);
	assert(!ibv_post_send(qp, &wr, &bad));
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		;
	printf("%s, %s", ibv_wc_status_str(wc.status),
	       memchr(block, 'l', SIZE) ? "new pages" : "nothing");
	fflush(stdout);
	_exit(0);
}
