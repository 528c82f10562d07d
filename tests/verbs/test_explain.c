// SPDX-License-Identifier: BSD-2-Clause
/* What the library says on stderr, and when it keeps quiet. */
#include "support/harness.h"

static struct endpoint *loop(struct endpoint *ep)
{
	connect_locally(ep, ep);
	return ep;
}

static void write_one_byte_too_many(struct endpoint *ep)
{
	complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .id = 7, .length = 101);
}

TEST(an_error_completion_is_explained_in_one_line, ALSO_WITHOUT_PROCESS_VM)
{
	start_peer();

	struct endpoint *ep = connected_endpoint(.size = is_peer() ? 100 : 200);
	char expected[200];

	if (is_peer())
		return;
	post_recv(ep, .id = 8);
	capture_stderr();
	write_one_byte_too_many(ep);
	expect_wc(ep->cq, 8, IBV_WC_WR_FLUSH_ERR);
	snprintf(expected, sizeof(expected),
		 "verbatim: QP %#x WRITE wr_id 7: remote access error: "
		 "rkey %#x covers 100 bytes at %#lx, the request needs 101",
		 ep->local.qpn, ep->remote.rkey, (unsigned long)ep->remote.addr);

	const char *text = captured_stderr();

	assert_contains(text, expected);
	assert_int_equal(count_lines(text), 1);
}

static void send_with_bad_lkey(void)
{
	complete_send(loop(open_endpoint()), IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .length = 8,
		      .lkey = BAD_KEY);
}

static void send_without_receive(void)
{
	complete_send(loop(open_endpoint(.rnr_retry = 1)), IBV_WC_RNR_RETRY_EXC_ERR, IBV_WR_SEND);
}

static void send_too_much(void)
{
	struct endpoint *ep = loop(open_endpoint());

	post_recv(ep, .length = 64);
	post_send(ep, IBV_WR_SEND, .offset = 100, .length = 65);
	next_wc(ep->cq);
	next_wc(ep->cq);
}

static void send_to_responder_in_init(void)
{
	struct endpoint *ep = open_endpoint(.timeout = 8, .retry_cnt = 1), *other = open_endpoint();

	bring_up(other, IBV_QPS_INIT);
	ep->remote = other->local;
	bring_up(ep, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
}

static void send_with_wrong_psn(void)
{
	struct endpoint *ep = open_endpoint(.timeout = 8, .retry_cnt = 1);

	ep->remote = ep->local;
	ep->local.psn = 5000;
	bring_up(ep, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
}

static void send_to_wrong_lid(void)
{
	struct endpoint *ep = open_endpoint(.timeout = 8, .retry_cnt = 1);

	ep->local.lid = 77;
	complete_send(loop(ep), IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
}

/* Returns an endpoint whose partner has these rights. */
static struct endpoint *facing(unsigned int mr_access, unsigned int qp_access)
{
	struct endpoint *ep = open_endpoint();

	connect_locally(ep, open_endpoint(.mr_access = mr_access, .qp_access = qp_access));
	return ep;
}

static void write_without_key_right(void)
{
	complete_send(facing(0, ACCESS_REMOTE), IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE,
		      .length = 8);
}

static void read_without_qp_right(void)
{
	complete_send(facing(ACCESS_ALL, 0), IBV_WC_REM_INV_REQ_ERR, IBV_WR_RDMA_READ, .length = 8);
}

static void add_misaligned(void)
{
	complete_send(facing(ACCESS_ALL, ACCESS_REMOTE), IBV_WC_REM_INV_REQ_ERR,
		      IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .remote_offset = 4);
}

struct mistake {
	const char *name;
	void (*make)(void);
	const char *words[2];
};

static const struct mistake failures[] = {
	{ "bad lkey", send_with_bad_lkey, { "local protection error", "lkey 0xbadbad" } },
	{ "no receive", send_without_receive, { "RNR retry", "receive" } },
	{ "receive too small", send_too_much, { "64", "65" } },
	{ "responder not ready", send_to_responder_in_init, { "retry count", "INIT" } },
	{ "wrong PSN", send_with_wrong_psn, { "retry count", "PSN" } },
	{ "wrong LID", send_to_wrong_lid, { "retry count", "LID" } },
	{ "key lacks the right", write_without_key_right, { "rkey", "REMOTE_WRITE" } },
	{ "QP lacks the right", read_without_qp_right, { "qp_access_flags", "REMOTE_READ" } },
	{ "misaligned atomic", add_misaligned, { "invalid request", "align" } },
};

static const char *said_about(const struct mistake *mistake)
{
	capture_stderr();
	mistake->make();
	return captured_stderr();
}

static void check_words(const char *text, const struct mistake *mistake)
{
	assert_memory_equal(text, "verbatim: ", strlen("verbatim: "));
	assert_contains(text, mistake->words[0]);
	assert_contains(text, mistake->words[1]);
}

TEST_EACH(the_explanation_names_the_cause, failures)
{
	check_words(said_about(row), row);
}

TEST_EACH(explanations_can_be_turned_off, failures)
{
	setenv("VERBATIM_QUIET", "1", 1);
	assert_string_equal(said_about(row), "");
}

static void modify_without_rnr_timer(void)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_attr attr;

	ep->remote = ep->local;
	bring_up(ep, IBV_QPS_INIT);

	int mask = step_attributes(ep, IBV_QPS_RTR, &attr) & ~IBV_QP_MIN_RNR_TIMER;

	assert_int_equal(ibv_modify_qp(ep->qp, &attr, mask), EINVAL);
}

static void modify_with_qkey(void)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_attr attr;
	int mask = step_attributes(ep, IBV_QPS_INIT, &attr) | IBV_QP_QKEY;

	assert_int_equal(ibv_modify_qp(ep->qp, &attr, mask), EINVAL);
}

static void post_in_reset(void)
{
	assert_int_equal(try_send(open_endpoint(), IBV_WR_SEND), ENOMEM);
}

static void post_to_full_queue(void)
{
	struct endpoint *ep = loop(open_endpoint(.depth = 4));

	while (!try_send(ep, IBV_WR_RDMA_WRITE, .unsignaled = true))
		continue;
}

static void register_without_local_write(void)
{
	struct endpoint *ep = open_endpoint();

	assert_refused(ibv_reg_mr(ep->pd, ep->buf, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
}

static void resize_to_nothing(void)
{
	assert_int_equal(ibv_resize_cq(open_endpoint()->cq, -5), EINVAL);
}

static void create_huge_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { 99999999, 1, 0 } };

	assert_refused(ibv_create_srq(open_endpoint()->pd, &attr), EINVAL);
}

static void destroy_busy_cq(void)
{
	assert_int_equal(ibv_destroy_cq(open_endpoint()->cq), EBUSY);
}

static const struct mistake refusals[] = {
	{ "missing attribute",
	  modify_without_rnr_timer,
	  { "ibv_modify_qp INIT->RTR", ": IBV_QP_MIN_RNR_TIMER is missing" } },
	{ "extra attribute", modify_with_qkey, { "ibv_modify_qp RESET->INIT", "IBV_QP_QKEY" } },
	{ "post in RESET", post_in_reset, { "ibv_post_send", "RESET" } },
	{ "full queue", post_to_full_queue, { "ibv_post_send", "full" } },
	{ "access flags", register_without_local_write, { "ibv_reg_mr", "LOCAL_WRITE" } },
	{ "CQ size", resize_to_nothing, { "ibv_resize_cq", "-5" } },
	{ "SRQ size", create_huge_srq, { "ibv_create_srq", "99999999" } },
	{ "busy CQ", destroy_busy_cq, { "ibv_destroy_cq", "still used" } },
};

TEST_EACH(a_refusal_is_explained_on_request, refusals)
{
	setenv("VERBATIM_EXPLAIN", "1", 1);

	const char *text = said_about(row);

	check_words(text, row);
	assert_int_equal(count_lines(text), 1);
}

TEST_EACH(a_refusal_is_silent_otherwise, refusals)
{
	assert_string_equal(said_about(row), "");
}

TEST(good_work_and_flushes_are_silent)
{
	setenv("VERBATIM_EXPLAIN", "1", 1);
	capture_stderr();

	struct endpoint *ep = loop(open_endpoint());

	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
	post_send(ep, IBV_WR_SEND);
	set_state(ep->qp, IBV_QPS_ERR);
	expect_wc(ep->cq, 0, IBV_WC_WR_FLUSH_ERR);
	destroy_all_owned();
	assert_string_equal(captured_stderr(), "");
}

TEST(a_flood_of_errors_is_rate_limited)
{
	struct endpoint *ep = loop(open_endpoint(.type = IBV_QPT_UC));

	capture_stderr();
	for (int i = 0; i < 2000; i++) {
		complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .length = 8, .lkey = BAD_KEY);
		set_state(ep->qp, IBV_QPS_RTS);
	}
	assert_in_range(count_lines(captured_stderr()), 1, 200);
}

TEST(a_dead_peer_is_named_as_the_cause)
{
	struct endpoint *ep = connected_pair();

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	kill_peer();
	capture_stderr();
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
	assert_contains(captured_stderr(), "process");
}
