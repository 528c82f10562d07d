// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gets itself into the trouble that its argument names, between two QPs of its own.
 * If that is a hang, it prints their numbers and waits to be ended.
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEPTH 4
#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_qp *a, *b;
static char buffer[4096];
static const char *trouble = "";

#define IS(name) (!strcmp(trouble, name))

static struct ibv_qp *create_qp(struct ibv_comp_channel *events)
{
	struct ibv_cq *cq = ibv_create_cq(context, 2 * DEPTH, NULL, events, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	MUST(qp &&
	     !ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	return qp;
}

/* With a timeout of 0, it never gives up. */
static void connect_qp(struct ibv_qp *qp, uint32_t peer, uint32_t rq_psn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer,
				    .rq_psn = rq_psn,
				    .min_rnr_timer = 12,
				    .ah_attr = { .dlid = IS("no-path") ? 99 : 1, .port_num = 1 },
				    .retry_cnt = 7,
				    .rnr_retry = 7 };

	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void post(enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct ibv_sge sge = { (uintptr_t)buffer, 64, mr->lkey };
	struct ibv_send_wr wr = { .wr_id = 42,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = flags,
				  .wr.rdma = { (uintptr_t)buffer + 64, mr->rkey } },
			   *bad;

	MUST(!ibv_post_send(a, &wr, &bad)); /* the call site */
}

static void post_receive(void)
{
	struct ibv_recv_wr wr = { 0 }, *bad;

	MUST(!ibv_post_recv(a, &wr, &bad));
}

static void move_to(enum ibv_qp_state state)
{
	MUST(!ibv_modify_qp(a, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE));
}

static void poll_one(void)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(a->send_cq, 1, &wc))
		;
}

static void announce(void)
{
	printf("%u %u\n", a->qp_num, b->qp_num);
	fflush(stdout);
}

static void say_goodbye(void)
{
	printf("the exit handler ran");
}

static void change_a_buffer(void)
{
	atexit(say_goodbye);
	for (int i = 0; i < 3; i++) {
		post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
		buffer[0]++;
		poll_one();
	}
	MUST(!ibv_destroy_qp(a) && !ibv_destroy_qp(b));
	exit(0);
}

static void keep_an_event(void)
{
	struct ibv_cq *cq;
	void *unused;

	MUST(!ibv_req_notify_cq(a->send_cq, 0));
	post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
	MUST(!ibv_get_cq_event(channel, &cq, &unused));
	poll_one();
	announce();
	MUST(!ibv_destroy_qp(a) && !ibv_destroy_cq(cq));
}

static void overrun_a_cq(void)
{
	MUST(!ibv_resize_cq(a->send_cq, 1));
	for (int i = 0; i <= a->send_cq->cqe; i++)
		post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
}

static void make_many(void)
{
	for (int i = 0; i < 3000; i++) {
		MUST(ibv_reg_mr(pd, buffer, 1, 0) && create_qp(NULL));
		MUST(!ibv_dereg_mr(ibv_reg_mr(pd, buffer, 2, 0)));
	}
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (argc > 1)
		trouble = argv[1];
	MUST(devices && *devices && (context = ibv_open_device(*devices)));
	MUST((pd = ibv_alloc_pd(context)) && (channel = ibv_create_comp_channel(context)));
	MUST(mr = ibv_reg_mr(pd, buffer, sizeof(buffer),
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	a = create_qp(IS("not-armed") || IS("late-arming") || IS("event") ? channel : NULL);
	b = create_qp(NULL);
	if (IS("early-receive"))
		post_receive();
	else
		connect_qp(a, IS("gone") ? 0xabcdef : b->qp_num, 0);
	if (!IS("not-ready"))
		connect_qp(b, IS("elsewhere") ? b->qp_num : a->qp_num, IS("psn") ? 5 : 0);

	if (IS("change"))
		change_a_buffer();
	if (IS("event"))
		keep_an_event();
	if (IS("many"))
		make_many();
	if (IS("failed") || IS("drained"))
		move_to(IS("failed") ? IBV_QPS_ERR : IBV_QPS_SQD);
	if (IS("overrun"))
		overrun_a_cq();
	if (IS("rnr") || IS("gone") || IS("not-ready") || IS("elsewhere") || IS("psn") ||
	    IS("no-path") || IS("drained"))
		post(IBV_WR_SEND, IBV_SEND_SIGNALED);
	for (int i = 0; i < DEPTH && (IS("unsignaled") || IS("unpolled")); i++)
		post(IBV_WR_RDMA_WRITE, IS("unpolled") ? IBV_SEND_SIGNALED : 0);
	if (IS("not-armed") || IS("late-arming") || IS("write"))
		post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
	if (IS("late-arming")) {
		struct ibv_qp_init_attr init;
		struct ibv_qp_attr attr;

		MUST(!ibv_query_qp(a, &attr, IBV_QP_STATE, &init));
		MUST(!ibv_req_notify_cq(a->send_cq, 0));
	}
	if (IS("write"))
		poll_one();
	announce();
	pause();
	return 0;
}
