// SPDX-License-Identifier: BSD-2-Clause
/* A ping-pong of 8 bytes between two processes, through the kernel API with direct polling. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <verbatim/ib_verbs.h>

#include "util/clock.h"

enum {
	WARM_UP = 10000,
	ROUNDS = 200000,
	RECEIVES = 16,
	PORT = 1
};

static struct ib_device *device;
static struct ib_qp *qp;
static u64 message;
static long received, sent;

static void check(long error, const char *what)
{
	if (error < 0) {
		fprintf(stderr, "%s: %s\n", what, strerror((int)-error));
		exit(1);
	}
}

static void *checked(void *object, const char *what)
{
	check(PTR_ERR_OR_ZERO(object), what);
	return object;
}

static void count_completion(struct ib_cq *cq, struct ib_wc *wc)
{
	check(wc->status == IB_WC_SUCCESS ? 0 : -EIO, ib_wc_status_msg(wc->status));
	++*(long *)cq->cq_context;
}

static struct ib_cqe counted = { count_completion };

static void post_receive(void)
{
	struct ib_sge sge = { (uintptr_t)&message, sizeof(message), qp->pd->local_dma_lkey };
	const struct ib_recv_wr wr = { .wr_cqe = &counted, .sg_list = &sge, .num_sge = 1 };

	check(ib_post_recv(qp, &wr, NULL), "ib_post_recv");
}

/* As ib_send_lat does, this waits for the completion of each send. */
static void send_one(long round)
{
	struct ib_sge sge = { (uintptr_t)&round, sizeof(round), 0 };
	const struct ib_send_wr wr = { .wr_cqe = &counted,
				       .sg_list = &sge,
				       .num_sge = 1,
				       .opcode = IB_WR_SEND,
				       .send_flags = IB_SEND_INLINE | IB_SEND_SIGNALED };

	check(ib_post_send(qp, &wr, NULL), "ib_post_send");
	while (sent <= round)
		check(ib_process_cq_direct(qp->send_cq, 1), "ib_process_cq_direct");
}

static void await_message(long round)
{
	while (received <= round)
		check(ib_process_cq_direct(qp->recv_cq, 1), "ib_process_cq_direct");
}

static int add_device(struct ib_device *added)
{
	device = added;
	return 0;
}

static void create_qp(void)
{
	static struct ib_client client = { .name = "pingpong", .add = add_device };
	struct ib_qp_init_attr attr = { .cap = { 1, RECEIVES, 1, 1, sizeof(message), 0 },
					.sq_sig_type = IB_SIGNAL_REQ_WR,
					.qp_type = IB_QPT_RC };

	check(ib_register_client(&client), "ib_register_client");
	attr.send_cq = checked(ib_alloc_cq(device, &sent, 1, 0, IB_POLL_DIRECT), "ib_alloc_cq");
	attr.recv_cq =
		checked(ib_alloc_cq(device, &received, RECEIVES, 0, IB_POLL_DIRECT), "ib_alloc_cq");
	qp = checked(ib_create_qp(checked(ib_alloc_pd(device, 0), "ib_alloc_pd"), &attr),
		     "ib_create_qp");
}

static u32 exchange(int socket, u32 value)
{
	if (write(socket, &value, sizeof(value)) < 0 || read(socket, &value, sizeof(value)) <= 0)
		check(-EPIPE, "the other process");
	return value;
}

static void connect_qp(u32 peer)
{
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	struct ib_qp_attr attr = { .path_mtu = IB_MTU_4096,
				   .dest_qp_num = peer,
				   .ah_attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = PORT },
				   .min_rnr_timer = 12,
				   .port_num = PORT,
				   .timeout = 14,
				   .retry_cnt = 7,
				   .rnr_retry = 7 };
	struct ib_port_attr port;

	check(ib_query_port(device, PORT, &port), "ib_query_port");
	rdma_ah_set_dlid(&attr.ah_attr, port.lid);
	for (attr.qp_state = IB_QPS_INIT; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		check(ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]), "ib_modify_qp");
	for (int i = 0; i < RECEIVES; i++)
		post_receive();
}

/* Keeps the first or the second of the cores that the process was given. */
static void take_core(int which)
{
	cpu_set_t given, one;

	sched_getaffinity(0, sizeof(given), &given);
	for (int core = 0; core < CPU_SETSIZE; core++) {
		if (CPU_ISSET(core, &given) && which-- == 0) {
			CPU_ZERO(&one);
			CPU_SET(core, &one);
			sched_setaffinity(0, sizeof(one), &one);
		}
	}
}

/* Returns the nanoseconds that the timed rounds took. */
static uint64_t play(int socket, bool serves)
{
	uint64_t start = 0, took;

	take_core(serves);
	create_qp();
	connect_qp(exchange(socket, qp->qp_num));
	exchange(socket, 0);
	for (long round = 0; round < WARM_UP + ROUNDS; round++) {
		if (round == WARM_UP)
			start = vb_now();
		if (serves)
			send_one(round);
		await_message(round);
		post_receive();
		if (!serves)
			send_one(round);
	}
	took = vb_now() - start;
	exchange(socket, 0);
	return took;
}

int main(void)
{
	int sockets[2], status;
	pid_t child;

	check(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ? -errno : 0, "socketpair");
	child = fork();
	check(child < 0 ? -errno : 0, "fork");
	close(sockets[!child]);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		play(sockets[0], false);
		return 0;
	}
	printf("kernel_pingpong %.4f\n", (double)play(sockets[1], true) / VB_USEC / ROUNDS / 2);
	return waitpid(child, &status, 0) != child || status;
}
