// SPDX-License-Identifier: BSD-2-Clause
/*
 * "latency": two processes, each pinned to a core and spinning on its CQ's ring, play ping-pong
 * with WQEs that they write by hand. "idle": what watching those rings costs when nothing happens.
 */
#include <infiniband/mlx5dv.h>

#include "setup.h"

enum {
	DEPTH = 64,
	WARM_UP = 100,
	ROUNDS = 2000,
	IDLE_SECONDS = 2
};

static struct {
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct mlx5dv_qp rings;
	struct mlx5dv_cq cq;
	uint32_t sent, posted, taken;
	uint64_t word;
} self;

static void open_queues(void)
{
	struct mlx5dv_obj objects = { .qp.out = &self.rings, .cq.out = &self.cq };
	struct ibv_pd *pd = open_pd();

	MUST(objects.cq.in = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0));
	MUST(self.mr = ibv_reg_mr(pd, &self.word, sizeof(self.word), IBV_ACCESS_LOCAL_WRITE));
	objects.qp.in = self.qp = create_qp(pd, objects.cq.in, DEPTH, DEPTH);
	MUST(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
}

static void write_receive(void)
{
	struct mlx5_wqe_data_seg *ring = self.rings.rq.buf;

	mlx5dv_set_data_seg(&ring[self.posted++ % self.rings.rq.wqe_cnt], sizeof(self.word),
			    self.mr->lkey, (uintptr_t)&self.word);
	__atomic_store_n(&self.rings.dbrec[MLX5_RCV_DBR], htobe32(self.posted & 0xffff),
			 __ATOMIC_RELEASE);
}

/* Unsignaled: the answer shows that its slot is free. */
static void write_send(void)
{
	struct mlx5_wqe_ctrl_seg *control = self.rings.sq.buf;

	control += (size_t)4 * (self.sent % self.rings.sq.wqe_cnt);
	mlx5dv_set_ctrl_seg(control, self.sent++, MLX5_OPCODE_SEND, 0, self.qp->qp_num, 0, 2, 0, 0);
	mlx5dv_set_data_seg((void *)(control + 1), sizeof(self.word), self.mr->lkey,
			    (uintptr_t)&self.word);
	__atomic_store_n(&self.rings.dbrec[MLX5_SND_DBR], htobe32(self.sent & 0xffff),
			 __ATOMIC_RELEASE);
	memcpy(self.rings.bf.reg, control, sizeof(uint64_t));
}

static void await_message(void)
{
	struct mlx5_cqe64 *cqe = (struct mlx5_cqe64 *)self.cq.buf + self.taken % self.cq.cqe_cnt;
	uint8_t op_own;

	do
		op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE);
	while (op_own >> 4 == MLX5_CQE_INVALID || (op_own & 1) != !!(self.taken & self.cq.cqe_cnt));
	MUST(op_own >> 4 == MLX5_CQE_RESP_SEND);
	__atomic_store_n(self.cq.dbrec, htobe32(++self.taken & 0xffffff), __ATOMIC_RELEASE);
	write_receive();
}

static void report(double *times)
{
	double sum = 0;

	for (int round = 0; round < ROUNDS; round++)
		sum += times[round];
	printf("ring_latency %.2f us on average; percentiles: 10th %.2f, 50th %.2f, 99th %.2f\n",
	       sum / ROUNDS, percentile(times, ROUNDS, 10), percentile(times, ROUNDS, 50),
	       percentile(times, ROUNDS, 99));
}

static void measure_latency(void)
{
	static double times[ROUNDS];
	const struct team team = start_pair();

	open_queues();
	connect_qp(self.qp, trade(team, (int)self.qp->qp_num));
	write_receive();
	write_receive();
	meet(team);
	for (int round = -WARM_UP; round < ROUNDS; round++) {
		const double start = now();

		if (!team.rank)
			write_send();
		await_message();
		if (team.rank)
			write_send();
		if (round >= 0)
			times[round] = (now() - start) / 2 * 1e6;
	}
	if (!team.rank)
		report(times);
	meet(team);
}

static void measure_idleness(void)
{
	double start;

	open_queues();
	connect_qp(self.qp, self.qp->qp_num);
	write_receive();
	write_send();
	await_message();
	usleep(100000);
	start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
	sleep(IDLE_SECONDS);
	printf("watching %.3f %%\n",
	       (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start) / IDLE_SECONDS * 100);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "idle"))
		measure_idleness();
	else
		measure_latency();
	return 0;
}
