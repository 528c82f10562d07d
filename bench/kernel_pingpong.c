// SPDX-License-Identifier: BSD-2-Clause
/*
 * A ping-pong of 8 bytes between two processes, through the callbacks of the kernel API.
 * Usage: kernel_pingpong direct|softirq|workqueue
 */
#include <semaphore.h>
#include <verbatim/ib_verbs.h>

#include "process.h"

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
static enum ib_poll_context context;
static bool serves;
static double start;
static sem_t finished;

static void check(long error, const char *what)
{
	if (error < 0)
		errx(1, "%s: %s", what, strerror((int)-error));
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

static void answer(struct ib_cq *cq, struct ib_wc *wc);

static struct ib_cqe counted = { count_completion }, answered = { answer };

static void post_receive(void)
{
	struct ib_sge sge = { (uintptr_t)&message, sizeof(message), qp->pd->local_dma_lkey };
	const struct ib_recv_wr wr = { .wr_cqe = context == IB_POLL_DIRECT ? &counted : &answered,
				       .sg_list = &sge,
				       .num_sge = 1 };

	check(ib_post_recv(qp, &wr, NULL), "ib_post_recv");
}

/* As in ib_send_lat, each send completes. */
static void send_one(long round)
{
	struct ib_sge sge = { (uintptr_t)&round, sizeof(round), 0 };
	const struct ib_send_wr wr = { .wr_cqe = &counted,
				       .sg_list = &sge,
				       .num_sge = 1,
				       .opcode = IB_WR_SEND,
				       .send_flags = IB_SEND_INLINE | IB_SEND_SIGNALED };

	check(ib_post_send(qp, &wr, NULL), "ib_post_send");
	while (context == IB_POLL_DIRECT && sent <= round)
		check(ib_process_cq_direct(qp->send_cq, 1), "ib_process_cq_direct");
}

static void answer(struct ib_cq *cq, struct ib_wc *wc)
{
	(void)cq;
	check(wc->status == IB_WC_SUCCESS ? 0 : -EIO, ib_wc_status_msg(wc->status));
	post_receive();
	if (++received == WARM_UP)
		start = now();
	if (serves || received < WARM_UP + ROUNDS)
		send_one(received);
	if (received == WARM_UP + ROUNDS)
		sem_post(&finished);
}

static void play_by_polling(void)
{
	for (long round = 0; round < WARM_UP + ROUNDS; round++) {
		if (round == WARM_UP)
			start = now();
		if (!serves)
			send_one(round);
		while (received <= round)
			check(ib_process_cq_direct(qp->recv_cq, 1), "ib_process_cq_direct");
		post_receive();
		if (serves)
			send_one(round);
	}
}

static void play_by_callbacks(void)
{
	if (!serves)
		send_one(0);
	sem_wait(&finished);
}

static int add_device(struct ib_device *added)
{
	device = added;
	return 0;
}

static void create_qp(void)
{
	static struct ib_client client = { .name = "pingpong", .add = add_device };
	struct ib_qp_init_attr attr = { .cap = { context == IB_POLL_DIRECT ? 1 : RECEIVES, RECEIVES,
						 1, 1, sizeof(message), 0 },
					.sq_sig_type = IB_SIGNAL_REQ_WR,
					.qp_type = IB_QPT_RC };

	check(ib_register_client(&client), "ib_register_client");
	attr.send_cq = checked(ib_alloc_cq(device, &sent, 2 * RECEIVES, 0, context), "ib_alloc_cq");
	/* Targets have one CQ for both queues. */
	attr.recv_cq = context != IB_POLL_DIRECT
			       ? attr.send_cq
			       : checked(ib_alloc_cq(device, &received, RECEIVES, 0, context),
					 "ib_alloc_cq");
	qp = checked(ib_create_qp(checked(ib_alloc_pd(device, 0), "ib_alloc_pd"), &attr),
		     "ib_create_qp");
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

static enum ib_poll_context context_named(const char *name)
{
	if (!strcmp(name, "softirq"))
		return IB_POLL_SOFTIRQ;
	return !strcmp(name, "workqueue") ? IB_POLL_WORKQUEUE : IB_POLL_DIRECT;
}

int main(int argc, char **argv)
{
	const struct team team = start_pair();

	context = context_named(argc > 1 ? argv[1] : "direct");
	serves = team.rank;
	sem_init(&finished, 0, 0);
	create_qp();
	connect_qp(trade(team, (int)qp->qp_num));
	meet(team);
	(context == IB_POLL_DIRECT ? play_by_polling : play_by_callbacks)();
	if (!team.rank)
		printf("kernel_pingpong %.4f us\n", (now() - start) / ROUNDS / 2 * 1e6);
	meet(team);
	return 0;
}
