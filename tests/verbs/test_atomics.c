// SPDX-License-Identifier: BSD-2-Clause
/* Compare-and-swap and fetch-and-add. */
#include "support/harness.h"

static const struct {
	const char *name;
	bool wr_api;
} apis[] = { { "ibv_post_send", false }, { "ibv_wr", true } };

static const struct {
	enum ibv_wr_opcode opcode;
	uint64_t compare_add, swap, finds;
} steps[] = {
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0xffffffff, 0, 0 },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 0xffffffff },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, 0, 5, 0x100000000 },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, 0x100000000, UINT64_MAX, 0x100000000 },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0x0102030405060709, 0, UINT64_MAX },
};

TEST_EACH(an_atomic_returns_the_old_value_and_leaves_the_new, apis, ALSO_ETHERNET)
{
	struct endpoint *ep = connected_pair(.wr_api = row->wr_api);

	for (size_t i = 0; !is_peer() && i < ARRAY_SIZE(steps); i++) {
		bool adds = steps[i].opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		struct ibv_wc wc = complete_send(
			ep, IBV_WC_SUCCESS, steps[i].opcode, .length = 8, .remote_offset = 8,
			.compare_add = steps[i].compare_add, .swap = steps[i].swap);

		assert_int_equal(wc.opcode, adds ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
		assert_int_equal(wc.byte_len, 8);
		assert_int_equal(peek_word(ep->buf), steps[i].finds);
	}
	barrier();
	if (is_peer()) {
		assert_zero(ep->buf, 8);
		assert_int_equal(peek_word(ep->buf + 8), 0x0102030405060708);
		assert_zero(ep->buf + 16, 8);
	}
}

TEST(the_result_may_land_at_any_address)
{
	struct endpoint *ep = connected_pair();

	fill_pattern(ep->buf + 64, 8, 1);
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 3, .length = 8,
		      .remote_offset = 64);
	assert_pattern(ep->buf + 3, 8, 1);
}

TEST(more_atomics_than_max_rd_atomic_wait_their_turn)
{
	struct endpoint *ep = connected_pair(.rd_atomic = 1);

	for (size_t i = 0; i < 60; i++)
		post_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .offset = 8 + 8 * i,
			  .length = 8, .compare_add = 1);
	for (size_t i = 0; i < 60; i++) {
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		assert_int_equal(peek_word(ep->buf + 8 + 8 * i), i);
	}
}

TEST(an_atomic_behind_a_retried_send_runs_once)
{
	struct endpoint *ep = connected_pair();

	if (is_peer()) {
		barrier();
		sleep_ms(QUIET_MS);
		assert_int_equal(peek_word(ep->buf), 1);
		post_recv(ep);
		barrier();
		assert_int_equal(peek_word(ep->buf), 11);
		return;
	}
	post_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 0, .length = 8, .compare_add = 1);
	post_send(ep, IBV_WR_SEND, .id = 1);
	post_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 2, .length = 8, .compare_add = 10);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	barrier();
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
	barrier();
}

enum {
	ADDERS = 3,
	BATCHES = 40,
	BATCH = 50
};

static uint64_t add_and_sum_tickets(struct endpoint *ep)
{
	uint64_t sum = 0;

	for (int batch = 0; batch < BATCHES; batch++) {
		for (size_t i = 0; i < BATCH; i++)
			post_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 8 * i, .length = 8,
				  .compare_add = 1, .unsignaled = i + 1 < BATCH);
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		for (size_t i = 0; i < BATCH; i++)
			sum += peek_word(ep->buf + 8 * i);
	}
	return sum;
}

TEST(processes_that_add_to_one_word_lose_nothing)
{
	const uint64_t tickets = (uint64_t)ADDERS * BATCHES * BATCH;
	uint64_t sum, total = 0;

	start_peers(ADDERS);
	if (is_peer()) {
		sum = add_and_sum_tickets(connected_endpoint());
		tell(sum);
		return;
	}

	struct endpoint *counter = open_endpoint();

	for (int rank = 1; rank <= ADDERS; rank++) {
		struct endpoint *ep = open_endpoint(.pd = counter->pd);

		ep->local.addr = counter->local.addr;
		ep->local.rkey = counter->local.rkey;
		talk_to(rank);
		connect_endpoint(ep);
	}
	for (int rank = 1; rank <= ADDERS; rank++) {
		talk_to(rank);
		hear(sum);
		total += sum;
	}
	assert_int_equal(peek_word(counter->buf), tickets);
	assert_int_equal(total, tickets * (tickets - 1) / 2);
}
