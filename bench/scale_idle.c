// SPDX-License-Identifier: BSD-2-Clause
/* The latency of one connection between two processes, alone and among idle ones on the same CQ. */
#include "setup.h"

enum {
	IDLE_QPS = 10000,
	DEPTH = 16,
	BURSTS = 21,
	TRIPS = 1000
};

static struct team team;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;

static void connect_all(struct ibv_qp **qps, int count, uint32_t (*qpns)[2])
{
	for (int i = 0; i < count; i++) {
		qps[i] = create_qp(pd, cq, DEPTH, DEPTH);
		qpns[i][team.rank] = qps[i]->qp_num;
	}
	meet(team);
	for (int i = 0; i < count; i++) {
		connect_qp(qps[i], qpns[i][!team.rank]);
		post_recv(qps[i], mr, 8);
		post_recv(qps[i], mr, 8);
	}
	meet(team);
}

static double burst_us(struct ibv_qp *qp)
{
	const double start = now();

	for (int trip = 0; trip < TRIPS; trip++) {
		if (team.rank)
			complete(cq, trip ? 2 : 1, IBV_WC_SUCCESS);
		post_send(qp, mr, 8);
		if (!team.rank)
			complete(cq, 2, IBV_WC_SUCCESS);
		post_recv(qp, mr, 8);
	}
	complete(cq, team.rank, IBV_WC_SUCCESS);
	return (now() - start) * 1e6 / TRIPS / 2;
}

static double median_us(struct ibv_qp *qp)
{
	double bursts[BURSTS];

	for (int i = 0; i < BURSTS; i++) {
		meet(team);
		bursts[i] = burst_us(qp);
	}
	meet(team);
	return percentile(bursts, BURSTS, 50);
}

int main(void)
{
	uint32_t(*qpns)[2] = map_zeros(IDLE_QPS * sizeof(*qpns), MAP_SHARED);
	static struct ibv_qp *active, *idle[IDLE_QPS];
	double alone, crowded;

	team = start_team(2);
	pd = open_pd();
	mr = register_zeros(pd, 4096);
	MUST(cq = ibv_create_cq(pd->context, 2 * IDLE_QPS, NULL, NULL, 0));
	connect_all(&active, 1, qpns);
	alone = median_us(active);

	/* They have been used once, so that whatever use leaves behind counts too. */
	connect_all(idle, IDLE_QPS, qpns);
	for (int i = 0; i < IDLE_QPS; i++)
		post_send(idle[i], mr, 8);
	complete(cq, 2 * IDLE_QPS, IBV_WC_SUCCESS);
	crowded = median_us(active);
	if (!team.rank)
		printf("alone %.3f us\namong_idle_qps %.3f us\n", alone, crowded);
	return 0;
}
