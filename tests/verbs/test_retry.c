// SPDX-License-Identifier: BSD-2-Clause
/* Receivers that are not ready, and requests that reach nobody. */
#include "support/harness.h"

static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} needing_a_receive[] = {
	{ "empty SEND", IBV_WR_SEND, 0 },
	{ "long SEND", IBV_WR_SEND, 3 * MIB },
	{ "WRITE with immediate", IBV_WR_RDMA_WRITE_WITH_IMM, 100 },
	{ "long WRITE with immediate", IBV_WR_RDMA_WRITE_WITH_IMM, 3 * MIB },
};

TEST_EACH(rnr_retry_7_waits_for_a_receive, needing_a_receive)
{
	struct endpoint *ep = connected_pair(.size = 3 * MIB, .retry_cnt = 0, .min_rnr_timer = 14);

	if (is_peer()) {
		barrier();
		post_recv(ep, .length = row->length);
	} else {
		fill_pattern(ep->buf, row->length, 1);
		post_send(ep, row->opcode, .length = row->length);
		expect_no_wc(ep->cq);
		barrier();
	}
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	assert_pattern(ep->buf, row->length, 1);
}

TEST_EACH(rnr_retries_run_out, needing_a_receive)
{
	struct endpoint *ep = connected_pair(.size = 3 * MIB, .rnr_retry = 3);

	if (!is_peer()) {
		post_send(ep, row->opcode, .id = 1, .length = row->length);
		post_send(ep, IBV_WR_RDMA_WRITE, .id = 2);
		expect_wc(ep->cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
		expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	}
	barrier();
	assert_int_equal(state_of(ep->qp), is_peer() ? IBV_QPS_RTS : IBV_QPS_ERR);
}

TEST(rnr_retry_0_fails_at_the_first_refusal)
{
	/* Timer code 0 is the longest, 655 ms. */
	struct endpoint *ep = connected_pair(.rnr_retry = 0, .min_rnr_timer = 0);

	if (!is_peer())
		complete_send(ep, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WR_SEND);
}

TEST(the_responders_timer_spaces_the_retries)
{
	/* Timer code 22 is 20.48 ms. */
	struct endpoint *ep = connected_pair(.rnr_retry = 3, .min_rnr_timer = is_peer() ? 22 : 1);
	int64_t start = now_ms();

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WR_SEND);
	assert_true(now_ms() - start >= 3 * 20);
}

TEST(a_trickle_of_receives_keeps_the_order)
{
	struct endpoint *ep = connected_pair();

	for (uint32_t i = 0; !is_peer() && i < 50; i++)
		post_send(ep, IBV_WR_SEND_WITH_IMM, .id = i, .imm = i, .length = 1000 * i);
	for (uint32_t i = 0; i < 50; i++) {
		if (is_peer())
			post_recv(ep, .id = i, .length = 1000 * i);

		struct ibv_wc wc = expect_wc(ep->cq, i, IBV_WC_SUCCESS);

		if (is_peer())
			assert_int_equal(wc.imm_data, i);
	}
}

TEST(a_qp_that_waits_for_a_receive_holds_up_no_other)
{
	struct endpoint *waiting = connected_pair(), *other = connected_endpoint();

	post_send(waiting, IBV_WR_SEND, .length = 60000);
	for (int i = 0; i < 50; i++)
		complete_send(other, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 30000,
			      .remote_offset = 30000);
}

enum mistake {
	LID,
	GID,
	PSN,
	QPN,
	OTHER_QP,
	IN_RESET,
	IN_INIT,
	IN_ERR,
	DESTROYED,
	IS_UC
};

static const struct {
	const char *name;
	enum mistake mistake;
} mistakes[] = {
	{ "a wrong LID", LID },
	{ "a wrong GID", GID },
	{ "a PSN ahead of the responder's", PSN },
	{ "a QP number that nobody has", QPN },
	{ "a QP that is connected to another", OTHER_QP },
	{ "a responder in RESET", IN_RESET },
	{ "a responder in INIT", IN_INIT },
	{ "a responder in ERR", IN_ERR },
	{ "a destroyed responder", DESTROYED },
	{ "a UC responder", IS_UC },
};

static void connect_requester(struct endpoint *ep, enum mistake mistake)
{
	ep->remote.lid += mistake == LID;
	ep->remote.gid.raw[14] ^= mistake == GID;
	ep->local.psn += mistake == PSN ? 100 : 0;
	if (mistake == QPN)
		ep->remote.qpn = 0xfffff0;
	bring_up(ep, IBV_QPS_RTS);
}

static void connect_responder(struct endpoint *ep, enum mistake mistake)
{
	if (mistake == OTHER_QP)
		ep->remote.qpn = 0xfffff0;
	bring_up(ep, mistake == IN_INIT ? IBV_QPS_INIT : IBV_QPS_RTS);
	if (mistake == IN_RESET || mistake == IN_ERR)
		set_state(ep->qp, mistake == IN_ERR ? IBV_QPS_ERR : IBV_QPS_RESET);
	if (mistake == DESTROYED)
		destroy(ep->qp);
}

TEST_EACH(a_request_that_reaches_nobody_exceeds_its_retries, mistakes, ALSO_WITHOUT_PROCESS_VM)
{
	start_peer();

	struct endpoint *ep =
		open_endpoint(.type = is_peer() && row->mistake == IS_UC ? IBV_QPT_UC : IBV_QPT_RC,
			      .timeout = 10, .retry_cnt = 2, .global = row->mistake == GID);

	exchange_addresses(ep);
	(is_peer() ? connect_responder : connect_requester)(ep, row->mistake);
	barrier();
	if (is_peer()) {
		barrier();
		if (row->mistake != OTHER_QP)
			assert_zero(ep->buf, 8);
		return;
	}
	fill_pattern(ep->buf, 8, 1);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_wc(ep->cq, 1, IBV_WC_RETRY_EXC_ERR);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
	barrier();
}

TEST(the_timeout_and_the_retry_count_say_when_to_give_up)
{
	/* Four tries of 16.8 ms each. */
	struct endpoint *ep = open_endpoint(.timeout = 12, .retry_cnt = 3);

	ep->remote = ep->local;
	ep->remote.lid++;
	bring_up(ep, IBV_QPS_RTS);

	int64_t start = now_ms();

	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
	assert_true(now_ms() - start >= 4 * 16);
}

TEST(a_retry_finds_a_responder_that_came_up_late, ALSO_WITHOUT_PROCESS_VM)
{
	start_peer();

	struct endpoint *ep = open_endpoint(.timeout = 16);

	exchange_addresses(ep);
	if (is_peer()) {
		barrier();
		sleep_ms(QUIET_MS);
		bring_up(ep, IBV_QPS_RTS);
		return;
	}
	bring_up(ep, IBV_QPS_RTS);
	post_send(ep, IBV_WR_RDMA_WRITE, .length = 8);
	barrier();
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

TEST(fabrics_do_not_reach_each_other)
{
	start_peer();
	if (is_peer())
		setenv("VERBATIM_FABRIC", owned_directory(), 1);

	struct endpoint *ep = open_endpoint(.timeout = 10, .retry_cnt = 1);

	/* Both fabrics may give out the same number; then the QP would reach itself. */
	exchange_addresses(ep);
	if (!is_peer() && ep->remote.qpn == ep->local.qpn) {
		struct address remote = ep->remote;

		ep = open_endpoint(.timeout = 10, .retry_cnt = 1);
		ep->remote = remote;
	}
	exchange_addresses(ep);
	bring_up(ep, IBV_QPS_RTS);
	barrier();
	if (!is_peer())
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE);
}
