// SPDX-License-Identifier: BSD-2-Clause
/* Has the device touch memory that is gone. As a program it then does so itself. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "loop.h"

static char *page;

/* Returns the completion's status. */
int send_from_lost_memory(void)
{
	static struct ibv_device **devices;
	static struct ibv_mr *mr;
	static struct ibv_cq *cq;
	static struct ibv_pd *pd;

	if (!devices) {
		devices = ibv_get_device_list(NULL);
		pd = ibv_alloc_pd(ibv_open_device(*devices));
		cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0);
		page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		mr = ibv_reg_mr(pd, page, 8, IBV_ACCESS_ON_DEMAND);
		assert(!mprotect(page, 1, PROT_NONE));
	}

	struct ibv_qp *qp = create_loop(pd, cq);
	struct ibv_sge from = { (uintptr_t)page, 8, mr->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND, .sg_list = &from, .num_sge = 1 };
	struct ibv_wc wc;

	assert(!ibv_post_send(qp, &wr, &bad));
	while (!ibv_poll_cq(cq, 1, &wc))
		;
	assert(!ibv_destroy_qp(qp));
	return wc.status;
}

__attribute__((noinline)) void crash(void)
{
	*(volatile char *)page = 1;
}

int main(void)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	puts(ibv_wc_status_str(send_from_lost_memory()));
	sigprocmask(SIG_SETMASK, &before, NULL);
	puts(ibv_wc_status_str(send_from_lost_memory()));
	fflush(stdout);
	crash();
}
