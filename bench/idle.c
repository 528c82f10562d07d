// SPDX-License-Identifier: BSD-2-Clause
/* What a device with one used connection costs a process: resident memory, and CPU while idle. */
#include <string.h>

#include "setup.h"

enum {
	MESSAGE_SIZE = 1 << 16,
	MESSAGES = 256,
	IDLE_SECONDS = 2
};

int main(void)
{
	static char buffers[2][MESSAGE_SIZE];
	const struct team team = start_team(2);
	struct ibv_mr *from, *to;
	double memory, cpu;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	memset(buffers, 1, sizeof(buffers));
	memory = resident_mib();
	pd = open_pd();
	MUST(cq = ibv_create_cq(pd->context, 256, NULL, NULL, 0));
	MUST(from = ibv_reg_mr(pd, buffers[0], MESSAGE_SIZE, 0));
	MUST(to = ibv_reg_mr(pd, buffers[1], MESSAGE_SIZE, IBV_ACCESS_LOCAL_WRITE));
	qp = create_qp(pd, cq, 128, 128);
	connect_qp(qp, trade(team, (int)qp->qp_num));
	for (int i = 0; i < MESSAGES; i++) {
		post_recv(qp, to, MESSAGE_SIZE);
		meet(team);
		post_send(qp, from, MESSAGE_SIZE);
		complete(cq, 2, IBV_WC_SUCCESS);
	}
	memory = resident_mib() - memory;

	sleep(1);
	cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
	sleep(IDLE_SECONDS);
	cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	meet(team);
	if (!team.rank)
		printf("resident %.2f MiB\nidle %.4f %%\n", memory, 100 * cpu / IDLE_SECONDS);
	return 0;
}
