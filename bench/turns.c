// SPDX-License-Identifier: BSD-2-Clause
/*
 * turns HOST BYTES MESSAGES: SENDs from a cluster's first host to HOST, for callgrind to count the
 * instructions of take_turns(). Each side polls only when there is something to find.
 */
#include "setup.h"

enum {
	BATCH = 16
};

static __attribute__((noinline)) void take_turns(struct team team, struct ibv_qp *qp,
						 const struct ibv_mr *mr, long messages)
{
	for (; messages > 0; messages -= BATCH) {
		for (int i = 0; i < BATCH && team.rank; i++)
			post_recv(qp, mr, mr->length);
		meet(team);
		for (int i = 0; i < BATCH && !team.rank; i++)
			post_send(qp, mr, mr->length);
		for (int rank = 1; rank >= 0; rank--) {
			meet(team);
			if (team.rank == rank)
				complete(qp->send_cq, BATCH, IBV_WC_SUCCESS);
		}
	}
}

int main(int argc, char **argv)
{
	MUST(argc == 4);

	const struct team team = start_team(2);
	struct ibv_port_attr port;
	struct ibv_cq *cq;

	if (team.rank)
		setenv("VERBATIM_HOST", argv[1], 1);

	struct ibv_pd *pd = open_pd();

	MUST(cq = ibv_create_cq(pd->context, BATCH, NULL, NULL, 0));
	MUST(!ibv_query_port(pd->context, 1, &port));

	struct ibv_qp *qp = create_qp(pd, cq, BATCH, BATCH);
	const struct ibv_ah_attr path = { .dlid = trade(team, port.lid), .port_num = 1 };

	connect_qp_by(qp, trade(team, (int)qp->qp_num), path);
	take_turns(team, qp, register_zeros(pd, strtoul(argv[2], NULL, 10)),
		   strtol(argv[3], NULL, 10));
	meet(team);
	return 0;
}
