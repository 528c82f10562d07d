// SPDX-License-Identifier: BSD-2-Clause
/*
 * "latency": two processes, each pinned to a core and spinning on its CQ's ring, play ping-pong
 * with WQEs that they write by hand. "idle": what watching those rings costs when nothing happens.
 */
#include <infiniband/mlx5dv.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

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

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	exit(1);
}

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The device's thread starts later, and so shares the core, as under taskset. */
static void pin(int nth)
{
	cpu_set_t allowed, chosen;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !nth--)
			CPU_SET(cpu, &chosen);
	sched_setaffinity(0, sizeof(chosen), &chosen);
}

static void open_queues(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { DEPTH, DEPTH, 1, 1, 0 } };
	struct mlx5dv_obj objects = { .qp.out = &self.rings, .cq.out = &self.cq };
	struct ibv_pd *pd;

	require(context, "opening the device");
	ibv_free_device_list(devices);
	pd = ibv_alloc_pd(context);
	objects.cq.in = init.send_cq = init.recv_cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);
	require(pd && init.send_cq, "creating a PD and a CQ");
	self.mr = ibv_reg_mr(pd, &self.word, sizeof(self.word), IBV_ACCESS_LOCAL_WRITE);
	objects.qp.in = self.qp = ibv_create_qp(pd, &init);
	require(self.mr && self.qp, "creating a region and a QP");
	require(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), "mlx5dv_init_obj");
}

static void connect_to(uint32_t qpn)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = { .port_num = 1,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qpn,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7,
				    .min_rnr_timer = 1,
				    .ah_attr = { .dlid = 1, .port_num = 1 } };

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		require(!ibv_modify_qp(self.qp, &attr, masks[attr.qp_state] | IBV_QP_STATE),
			"ibv_modify_qp");
}

static void post_receive(void)
{
	struct mlx5_wqe_data_seg *ring = self.rings.rq.buf;

	mlx5dv_set_data_seg(&ring[self.posted++ % self.rings.rq.wqe_cnt], sizeof(self.word),
			    self.mr->lkey, (uintptr_t)&self.word);
	__atomic_store_n(&self.rings.dbrec[MLX5_RCV_DBR], htobe32(self.posted & 0xffff),
			 __ATOMIC_RELEASE);
}

/* Unsignaled: the answer shows that its slot is free. */
static void post_send(void)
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
	require(op_own >> 4 == MLX5_CQE_RESP_SEND, "an error CQE");
	__atomic_store_n(self.cq.dbrec, htobe32(++self.taken & 0xffffff), __ATOMIC_RELEASE);
	post_receive();
}

static uint32_t trade(int fd, uint32_t value)
{
	require(write(fd, &value, sizeof(value)) > 0 && read(fd, &value, sizeof(value)) > 0,
		"the peer");
	return value;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void report(double *times)
{
	double sum = 0;

	for (int round = 0; round < ROUNDS; round++)
		sum += times[round];
	qsort(times, ROUNDS, sizeof(times[0]), compare);
	printf("ring_latency %.2f us on average; percentiles: 10th %.2f, 50th %.2f, 99th %.2f\n",
	       sum / ROUNDS, times[ROUNDS / 10], times[ROUNDS / 2], times[ROUNDS - ROUNDS / 100]);
}

static void measure_latency(void)
{
	static double times[ROUNDS];
	double start = 0;
	int ends[2], fd;
	bool serves;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
	serves = fork();
	fd = ends[serves];
	close(ends[!serves]);
	alarm(60);
	pin(serves);
	open_queues();
	connect_to(trade(fd, self.qp->qp_num));
	post_receive();
	post_receive();
	trade(fd, 0);
	for (int round = -WARM_UP; round < ROUNDS; round++) {
		start = seconds(CLOCK_MONOTONIC);
		if (serves)
			post_send();
		await_message();
		if (!serves)
			post_send();
		if (round >= 0)
			times[round] = (seconds(CLOCK_MONOTONIC) - start) / 2 * 1e6;
	}
	if (serves)
		report(times);
	trade(fd, 0);
	wait(NULL);
}

static void measure_idleness(void)
{
	double start;

	open_queues();
	connect_to(self.qp->qp_num);
	post_receive();
	post_send();
	await_message();
	usleep(100000);
	start = seconds(CLOCK_PROCESS_CPUTIME_ID);
	sleep(IDLE_SECONDS);
	printf("watching %.3f %%\n",
	       (seconds(CLOCK_PROCESS_CPUTIME_ID) - start) / IDLE_SECONDS * 100);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "idle"))
		measure_idleness();
	else
		measure_latency();
	return 0;
}
