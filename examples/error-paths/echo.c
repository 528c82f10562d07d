// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends a few messages to itself, and handles every error on the way. With -DPLANTED it has three
 * of the usual mistakes, which no healthy card shows:
 *
 *     cc -g -DPLANTED echo.c -o echo -libverbs
 *     verbatim sweep --timeout 1s -- ./echo
 *     verbatim sweep --timeout 1s --completions -- ./echo
 */
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef PLANTED
#define PLANTED 0
#endif

enum {
	MESSAGES = 2,
	SIZE = 256
};

struct echo {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	char buffer[2][SIZE]; /* out and in */
};

static bool failed(const char *what)
{
	fprintf(stderr, "echo: cannot %s\n", what);
	return false;
}

static bool make_objects(struct echo *echo)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1,
					 .cap = { 1, 1, 1, 1 } };

	if (!devices)
		return failed("list the devices");
	echo->context = *devices ? ibv_open_device(*devices) : NULL;
	ibv_free_device_list(devices);
	if (!echo->context)
		return failed("open a device");
	echo->pd = ibv_alloc_pd(echo->context);
	echo->cq = ibv_create_cq(echo->context, 4, NULL, NULL, 0);
	if (!echo->pd || !echo->cq)
		return failed("make a PD and a CQ");
	echo->mr = ibv_reg_mr(echo->pd, echo->buffer, sizeof(echo->buffer), IBV_ACCESS_LOCAL_WRITE);
	/* The first mistake: a NULL region is used later. */
	if (!echo->mr && !PLANTED)
		return failed("register the buffer");
	init.send_cq = init.recv_cq = echo->cq;
	echo->qp = ibv_create_qp(echo->pd, &init);
	return echo->qp || failed("make a QP");
}

static bool connect_to_itself(struct echo *echo)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = echo->qp->qp_num,
		.ah_attr = { .port_num = 1, .is_global = 1, .grh.hop_limit = 1 },
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7
	};
	struct ibv_port_attr port;

	if (ibv_query_port(echo->context, 1, &port) ||
	    ibv_query_gid(echo->context, 1, 0, &attr.ah_attr.grh.dgid))
		return failed("find the port's address");
	attr.ah_attr.dlid = port.lid;
	if (ibv_modify_qp(echo->qp, &attr,
			  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS))
		return failed("move to INIT");
	attr.qp_state = IBV_QPS_RTR;
	if (ibv_modify_qp(echo->qp, &attr,
			  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))
		return failed("move to RTR");
	attr.qp_state = IBV_QPS_RTS;
	return !ibv_modify_qp(echo->qp, &attr,
			      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) ||
	       failed("move to RTS");
}

static bool await_ready(struct echo *echo)
{
	struct ibv_qp_attr attr = { 0 };
	struct ibv_qp_init_attr init;
	const int error = ibv_query_qp(echo->qp, &attr, IBV_QP_STATE, &init);

	/* The second: this waits for an answer that a failed call has not given. */
	while (PLANTED && attr.qp_state != IBV_QPS_RTS)
		sched_yield();
	return (!error && attr.qp_state == IBV_QPS_RTS) || failed("see the QP in RTS");
}

static bool await_completions(struct echo *echo, int count)
{
	struct ibv_wc wc;

	while (count) {
		const int polled = ibv_poll_cq(echo->cq, 1, &wc);

		if (polled < 0)
			return failed("poll");
		/* The third: a failed request is passed over, and waited for again. */
		if (polled && wc.status != IBV_WC_SUCCESS && !PLANTED)
			return failed("move a message");
		count -= polled && wc.status == IBV_WC_SUCCESS;
	}
	return true;
}

static bool send_message(struct echo *echo, int number)
{
	struct ibv_sge out = { (uintptr_t)echo->buffer[0], SIZE, echo->mr->lkey };
	struct ibv_sge in = { (uintptr_t)echo->buffer[1], SIZE, echo->mr->lkey };
	struct ibv_send_wr send = { .sg_list = &out, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *bad_send;
	struct ibv_recv_wr receive = { .sg_list = &in, .num_sge = 1 }, *bad_receive;

	memset(echo->buffer[0], number, SIZE);
	if (ibv_post_recv(echo->qp, &receive, &bad_receive) ||
	    ibv_post_send(echo->qp, &send, &bad_send))
		return failed("post");
	return await_completions(echo, 2) && (!memcmp(echo->buffer[0], echo->buffer[1], SIZE) ||
					      failed("get the same bytes back"));
}

/* What cannot be destroyed keeps those that it uses, and is left to the exit. */
static bool destroy_objects(struct echo *echo)
{
	return !((echo->qp && ibv_destroy_qp(echo->qp)) || (echo->mr && ibv_dereg_mr(echo->mr)) ||
		 (echo->cq && ibv_destroy_cq(echo->cq)) || (echo->pd && ibv_dealloc_pd(echo->pd)) ||
		 (echo->context && ibv_close_device(echo->context))) ||
	       failed("clean up");
}

int main(void)
{
	static struct echo echo;
	bool good = make_objects(&echo) && connect_to_itself(&echo) && await_ready(&echo);

	for (int number = 1; good && number <= MESSAGES; number++)
		good = send_message(&echo, number);
	if (!destroy_objects(&echo) || !good)
		return EXIT_FAILURE;
	printf("%d messages came back\n", MESSAGES);
	return EXIT_SUCCESS;
}
