// SPDX-License-Identifier: BSD-2-Clause
/* Completion channels: arming, solicited completions, and sleeping until work completes. */
#include "support/harness.h"

#include <sys/epoll.h>

/* Two endpoints in this process; the first receives, and has a channel. */
static struct endpoint *receiver, *sender;

static void set_up(void)
{
	receiver = open_endpoint(.channel = true);
	sender = open_endpoint();
	connect_locally(receiver, sender);
}

static void deliver(unsigned int flags)
{
	post_recv(receiver);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .flags = flags);
}

TEST(one_arming_gives_one_event)
{
	set_up();
	deliver(0);
	expect_no_cq_event(receiver->cq);
	expect_wc(receiver->cq, 0, IBV_WC_SUCCESS);

	assert_ok(ibv_req_notify_cq(receiver->cq, 0));
	assert_ok(ibv_req_notify_cq(receiver->cq, 0));
	expect_no_cq_event(receiver->cq);
	deliver(0);
	deliver(0);
	expect_cq_event(receiver->cq);
	expect_no_cq_event(receiver->cq);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	bool wr_api;
} solicitors[] = {
	{ "RC SEND", IBV_QPT_RC, IBV_WR_SEND, false },
	{ "RC SEND by ibv_wr", IBV_QPT_RC, IBV_WR_SEND, true },
	{ "RC WRITE with immediate", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, false },
	{ "UC SEND", IBV_QPT_UC, IBV_WR_SEND_WITH_IMM, false },
	{ "UD SEND", IBV_QPT_UD, IBV_WR_SEND, false },
};

TEST_EACH(solicited_arming_waits_for_a_solicited_message, solicitors)
{
	struct endpoint *ep =
		connected_pair(.type = row->type, .wr_api = row->wr_api, .channel = true);

	post_recv(ep, .length = 100);
	post_recv(ep, .length = 100);
	assert_ok(ibv_req_notify_cq(ep->cq, 1));
	barrier();
	if (is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, row->opcode);
		barrier();
		complete_send(ep, IBV_WC_SUCCESS, row->opcode, .flags = IBV_SEND_SOLICITED);
		assert_false(is_readable(ep->channel->fd, 0));
		return;
	}
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	expect_no_cq_event(ep->cq);
	barrier();
	expect_cq_event(ep->cq);
}

TEST(an_error_counts_as_solicited)
{
	set_up();
	post_recv(receiver);
	assert_ok(ibv_req_notify_cq(receiver->cq, 1));
	set_state(receiver->qp, IBV_QPS_ERR);
	expect_cq_event(receiver->cq);
}

TEST(arming_for_any_completion_outranks_solicited_arming)
{
	set_up();
	for (int first = 0; first < 2; first++) {
		assert_ok(ibv_req_notify_cq(receiver->cq, first));
		assert_ok(ibv_req_notify_cq(receiver->cq, !first));
		deliver(0);
		expect_cq_event(receiver->cq);
		expect_wc(receiver->cq, 0, IBV_WC_SUCCESS);
	}
}

TEST(a_nonblocking_channel_works_with_epoll)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct ibv_cq *cq;
	void *cq_context;

	set_up();
	set_nonblocking(receiver->channel->fd);
	assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, receiver->channel->fd, &event));
	for (int round = 0; round < 3; round++) {
		assert_int_equal(ibv_get_cq_event(receiver->channel, &cq, &cq_context), -1);
		assert_int_equal(errno, EAGAIN);
		assert_ok(ibv_req_notify_cq(receiver->cq, 0));
		deliver(0);
		assert_int_equal(epoll_wait(epoll, &event, 1, DEADLINE_MS), 1);
		expect_cq_event(receiver->cq);
		expect_wc(receiver->cq, 0, IBV_WC_SUCCESS);
	}
	close(epoll);
}

TEST(a_channel_serves_several_cqs_and_forgets_a_destroyed_one)
{
	struct ibv_context *context = open_context();
	struct ibv_comp_channel *channel = owned(ibv_create_comp_channel(context));
	struct endpoint *eps[3];

	for (int i = 0; i < 3; i++) {
		eps[i] = open_endpoint(.cq = owned(ibv_create_cq(context, 1, &eps[i], channel, 0)));
		bring_up(eps[i], IBV_QPS_INIT);
		post_recv(eps[i]);
		assert_ok(ibv_req_notify_cq(eps[i]->cq, 0));
		set_state(eps[i]->qp, IBV_QPS_ERR);
	}
	destroy(eps[1]->qp);
	destroy(eps[1]->cq);
	expect_cq_event(eps[0]->cq);
	expect_cq_event(eps[2]->cq);
	expect_no_cq_event(eps[0]->cq);
}

TEST(a_cq_without_a_channel_can_be_armed)
{
	set_up();
	assert_ok(ibv_req_notify_cq(sender->cq, 0));
	deliver(0);
}

/* The loop of the manual page: poll, arm, poll again, and only then sleep. */
static struct ibv_wc sleep_for_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc)) {
		assert_ok(ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			break;
		expect_cq_event(cq);
	}
	return wc;
}

TEST(sleepers_miss_no_wake_up)
{
	/* With no timeout, a retry cannot make up for a lost wake-up. */
	struct endpoint *ep = connected_pair(.channel = true, .timeout = 0);
	struct random random = random_stream(my_rank());

	post_recv(ep, .length = 8);
	barrier();
	for (int round = 0; round < 1500; round++) {
		if (round % 2 == my_rank()) {
			if (random_between(&random, 0, 9) == 0)
				usleep(random_between(&random, 0, 1500));
			post_recv(ep, .length = 8);
			post_send(ep, IBV_WR_SEND, .offset = 8, .length = 8);
		}
		assert_int_equal(sleep_for_wc(ep->cq).status, IBV_WC_SUCCESS);
	}
}

TEST(a_sleeper_is_woken_when_its_long_message_is_through)
{
	struct endpoint *ep = connected_pair(.channel = true, .size = 16 * MIB, .timeout = 0);

	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	if (is_peer())
		post_recv(ep, .length = 16 * MIB);
	else
		post_send(ep, IBV_WR_SEND, .length = 16 * MIB);
	expect_cq_event(ep->cq);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

TEST(a_destruction_that_fails_loses_no_event)
{
	setenv("VERBATIM_FAULT", "call:name=ibv_destroy_cq,errno=EIO,nth=1", 1);
	setenv("VERBATIM_QUIET", "1", 1);

	struct endpoint *ep = open_endpoint(.channel = true);

	connect_locally(ep, ep);
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE);
	destroy(ep->qp);
	assert_int_equal(ibv_destroy_cq(ep->cq), EIO);
	expect_cq_event(ep->cq);
}
