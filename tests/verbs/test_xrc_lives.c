// SPDX-License-Identifier: BSD-2-Clause
/* What becomes of an XRC target's responders when it, its processes or its initiator end. */
#include <stdatomic.h>
#include <sys/mman.h>

#include "xrc.h"

/* The test's own process stops and kills the others. The receiver has an SRQ, but no handle. */
enum {
	HOLDER = 1,
	RECEIVER,
	SENDER
};

static struct ibv_xrcd *domain;
static struct endpoint *ep;

static void start_three(void)
{
	const pid_t test = getpid();
	const int file = new_domain_file();

	start_peers(3);
	if (getenv("TEST_APART"))
		setenv("VERBATIM_ADDRESS", loopback_address(test, my_rank() == SENDER), 1);
	if (my_rank() == SENDER) {
		ep = open_endpoint(.type = IBV_QPT_XRC_SEND, .size = XRC_BUFFER, .timeout = 13);
	} else if (is_peer()) {
		domain = owned(open_domain(open_context(), file, O_CREAT));
		ep = (my_rank() == HOLDER ? open_responder : open_inbox)(domain);
	}
}

/* The receiver learns the target's number. */
static void connect_three(void)
{
	if (my_rank() == HOLDER || my_rank() == SENDER) {
		talk_to(HOLDER + SENDER - my_rank());
		connect_endpoint(ep);
	}
	if (my_rank() == SENDER) {
		talk_to(RECEIVER);
		tell(ep->remote.qpn);
		hear(ep->remote.srqn);
	} else if (my_rank() == RECEIVER) {
		talk_to(SENDER);
		hear(ep->remote.qpn);
		tell(ep->local.srqn);
	}
	if (is_peer())
		talk_to(0);
	meet_all_ranks();
}

#define with(rank, action) (talk_to(rank), action())

TEST(a_target_ends_with_its_last_process)
{
	start_three();
	for (int i = 0; i < 2 && my_rank() == RECEIVER; i++)
		post_recv(ep);
	connect_three();
	if (my_rank() == SENDER) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
		barrier();
		barrier();
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
	} else if (!is_peer()) {
		with(SENDER, barrier);
		with(HOLDER, kill_peer);
		with(SENDER, barrier);
	}
}

static const struct ending {
	const char *name;
	int who;
	enum ibv_qp_state state; /* that its QP enters; IBV_QPS_UNKNOWN if it is killed */
} endings[] = {
	{ "the SRQ's process fails the target", RECEIVER, IBV_QPS_ERR },
	{ "another process fails the target", HOLDER, IBV_QPS_ERR },
	{ "the target is reset", HOLDER, IBV_QPS_RESET },
	{ "the target's process is killed", HOLDER, IBV_QPS_UNKNOWN },
	{ "the initiator fails", SENDER, IBV_QPS_ERR },
	{ "the initiator is killed", SENDER, IBV_QPS_UNKNOWN },
};

/* Sender and receiver never run at once, so the message cannot be finished. */
static void conduct(const struct ending *ending)
{
	with(RECEIVER, stop_peer);
	with(SENDER, barrier);
	barrier();
	stop_peer();
	with(RECEIVER, continue_peer);
	barrier();
	if (ending->state == IBV_QPS_UNKNOWN)
		with(ending->who, kill_peer);
	else if (ending->who == HOLDER)
		with(HOLDER, barrier);
	with(RECEIVER, barrier);
	barrier();
	if (ending->who != SENDER || ending->state != IBV_QPS_UNKNOWN)
		with(SENDER, kill_peer);
}

/* By a connection of the receiver's own. */
static void expect_receive_back(void)
{
	struct endpoint *sender = open_endpoint(.type = IBV_QPT_XRC_SEND);

	connect_locally(sender, open_responder(domain));
	sender->remote.srqn = ep->local.srqn;
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	assert_int_equal(expect_wc(ep->cq, 7, IBV_WC_SUCCESS).byte_len, 8);
}

static void receive_half(const struct ending *ending)
{
	await_true(peek_byte(ep->buf));
	barrier();
	barrier();
	if (ending->who == RECEIVER)
		set_state(owned(open_target(domain, ep->remote.qpn)), ending->state);
	/* Like a card, a target knows nothing of the end of an initiator on another host. */
	if (ending->who == SENDER && getenv("TEST_APART")) {
		expect_no_wc(ep->cq);
		set_state(owned(open_target(domain, ep->remote.qpn)), IBV_QPS_ERR);
		expect_wc(ep->cq, 7, IBV_WC_WR_FLUSH_ERR);
	} else if (ending->who != SENDER && ending->state == IBV_QPS_ERR) {
		expect_wc(ep->cq, 7, IBV_WC_WR_FLUSH_ERR);
	} else {
		expect_receive_back();
	}
	barrier();
}

TEST_EACH(the_receive_of_an_unfinished_message_is_flushed_or_given_back, endings)
{
	const bool acts = row->state != IBV_QPS_UNKNOWN;

	start_three();
	if (my_rank() == RECEIVER)
		post_recv(ep, .id = 7, .length = XRC_BUFFER);
	connect_three();
	if (!is_peer()) {
		conduct(row);
	} else if (my_rank() == RECEIVER) {
		receive_half(row);
	} else if (my_rank() == SENDER) {
		fill_pattern(ep->buf, XRC_BUFFER, 1);
		barrier();
		post_send(ep, IBV_WR_SEND, .length = XRC_BUFFER);
		if (row->who == SENDER && acts)
			set_state(ep->qp, row->state);
		barrier();
	} else if (row->who == HOLDER && acts) {
		barrier();
		set_state(ep->qp, row->state);
	}
}

TEST(targets_that_come_and_go_leave_nothing_with_the_srq)
{
	size_t mappings = 0;

	start_three();
	for (int round = 0; round < 200; round++) {
		if (my_rank() == RECEIVER)
			post_recv(ep);
		connect_three();
		if (my_rank() == SENDER) {
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
			set_state(ep->qp, IBV_QPS_RESET);
		} else if (my_rank() == RECEIVER) {
			expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
			mappings = mappings ?: count_shared_mappings();
		}
		meet_all_ranks();
		if (my_rank() == HOLDER) {
			destroy(ep->qp);
			ep->qp = create_target(domain);
			ep->local.qpn = ep->qp->qp_num;
		}
	}
	for (int64_t since = now_ms();
	     my_rank() == RECEIVER && count_shared_mappings() > mappings + 50;)
		keep_waiting(since, "the targets' mappings to go");
}

TEST(a_target_fails_when_the_cq_of_its_srq_overruns)
{
	struct endpoint *sender = open_endpoint(.type = IBV_QPT_XRC_SEND, .timeout = 8);

	ep = open_responder(owned(open_domain(open_context(), -1, O_CREAT)));
	connect_locally(sender, ep);
	assert_ok(ibv_resize_cq(ep->cq, 1));
	for (int i = 0; i < 3; i++)
		post_recv(ep);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	expect_event(ep->context, IBV_EVENT_CQ_ERR, ep->cq);
	expect_event(ep->context, IBV_EVENT_QP_FATAL, ep->qp);
	complete_send(sender, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
}

static void start_together(_Atomic unsigned int *arrived, unsigned int round)
{
	atomic_fetch_add(arrived, 1);
	await_true(*arrived >= 2 * round);
}

TEST(of_two_processes_that_create_a_domain_exclusively_one_succeeds)
{
	_Atomic unsigned int *shared =
		mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const int file = new_domain_file();
	const int64_t end = now_ms() + 300;
	bool more = true, partner_has_more;

	start_peer();

	struct ibv_context *context = open_context();

	for (unsigned int round = 1; more; round++) {
		bool won, partner_won;

		start_together(shared, round);
		domain = open_domain(context, file, O_CREAT | O_EXCL);
		partner_won = won = domain;
		exchange(partner_won);
		assert_int_not_equal(won, partner_won);
		assert_ok(won ? ibv_close_xrcd(domain) : 0);
		partner_has_more = more = now_ms() < end || round < 20;
		exchange(partner_has_more);
		more &= partner_has_more;
	}
}
