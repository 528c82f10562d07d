// SPDX-License-Identifier: BSD-2-Clause
/*
 * One thread makes requests and posts them, and another frees them when they complete: nothing but
 * the device orders the two. With the argument "race", both also change a counter.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loop.h"

enum {
	REQUESTS = 200
};

struct request {
	int number, copy;
	struct ibv_mr *mr;
};

static struct ibv_qp *qp;
static atomic_int finished; /* relaxed, so it orders nothing */
static int racing, counter;

static void *post(void *unused)
{
	for (int i = 0; i < REQUESTS; i++) {
		struct request *request = malloc(sizeof(*request));
		struct ibv_mr *mr =
			ibv_reg_mr(qp->pd, request, sizeof(*request), IBV_ACCESS_LOCAL_WRITE);
		struct ibv_sge from = { (uintptr_t)&request->number, sizeof(int), mr->lkey };
		struct ibv_sge to = { (uintptr_t)&request->copy, sizeof(int), mr->lkey };
		struct ibv_recv_wr receive = { (uintptr_t)request, NULL, &to, 1 }, *bad_receive;
		struct ibv_send_wr send = { (uintptr_t)request, NULL, &from, 1, IBV_WR_SEND }, *bad;

		*request = (struct request){ .number = i, .copy = -1, .mr = mr };
		assert(!ibv_post_recv(qp, &receive, &bad_receive));
		assert(!ibv_post_send(qp, &send, &bad));
		if (racing)
			counter++;
		while (atomic_load_explicit(&finished, memory_order_relaxed) == i)
			sched_yield();
	}
	return unused;
}

static void *sleep_in_a_call(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	ibv_get_cq_event(channel, &cq, &context);
	abort();
}

int main(int argc, char **argv)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	pthread_t poster, sleeper;
	struct ibv_wc wc;

	racing = argc > 1 && strcmp(argv[1], "race") == 0;
	qp = create_loop(ibv_alloc_pd(context), ibv_create_cq(context, 2, NULL, NULL, 0));
	pthread_create(&sleeper, NULL, sleep_in_a_call, ibv_create_comp_channel(context));
	pthread_create(&poster, NULL, post, NULL);
	for (int i = 0; i < REQUESTS; i++) {
		struct request *request;

		for (int polled = 0; polled < 2;)
			polled += ibv_poll_cq(qp->send_cq, 1, &wc);
		request = (struct request *)wc.wr_id;
		assert(request->number == i && request->copy == i && !ibv_dereg_mr(request->mr));
		free(request);
		if (racing)
			counter++;
		atomic_store_explicit(&finished, i + 1, memory_order_relaxed);
	}
	pthread_join(poster, NULL);
	pthread_cancel(sleeper);
	pthread_join(sleeper, NULL);
	puts("done");
}
