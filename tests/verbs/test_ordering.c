// SPDX-License-Identifier: BSD-2-Clause
/* What is visible when: fences, the end of a WRITE, and targets that make no call. */
#include "support/harness.h"

static const struct {
	const char *name;
	uint32_t length;
} sizes[] = { { "8 bytes", 8 }, { "3000 bytes", 3000 }, { "2 MiB", 2 * MIB } };

TEST_EACH(a_target_need_not_make_any_call, sizes, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.size = 2 * row->length + 8);

	if (is_peer())
		return;
	/* Long enough for the target's side of the device to fall asleep. */
	sleep_ms(QUIET_MS);
	fill_pattern(ep->buf, row->length, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = row->length);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = row->length,
		      .length = row->length);
	assert_pattern(ep->buf + row->length, row->length, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 8, .length = 8);
	assert_pattern(ep->buf + 8, 8, 1);
}

TEST_EACH(a_requester_need_not_poll_for_its_work_to_run, sizes, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.size = 8 * row->length);

	for (size_t i = 0; i < 8; i++) {
		size_t at = i * row->length;

		if (is_peer()) {
			await_true(peek_byte(ep->buf + at + row->length - 1));
			assert_pattern(ep->buf + at, row->length, i);
		} else {
			fill_pattern(ep->buf + at, row->length, i);
			post_send(ep, IBV_WR_RDMA_WRITE, .offset = at, .length = row->length,
				  .remote_offset = at);
		}
	}
}

/* As in ib_write_lat, each side polls once and then spins on memory. */
TEST_EACH(the_last_word_of_a_write_lands_last_whole_and_once, sizes, ALSO_WITHOUT_PROCESS_VM)
{
	const size_t length = row->length, body = length - 8;
	struct endpoint *ep = connected_pair(.size = 2 * length);
	uint8_t *inbox = ep->buf, *outbox = ep->buf + length;

	for (uint64_t round = 0; round < (length < MIB ? 300 : 8); round++) {
		if (round % 2 == (uint64_t)my_rank()) {
			fill_pattern(outbox, body, round);
			fill_pattern(outbox + body, 8, round);
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = length,
				      .length = length);
			continue;
		}

		uint64_t word;

		await_true((word = peek_word(inbox + body)));
		poke_word(inbox + body, 0);
		assert_pattern(&word, 8, round);
		assert_pattern(inbox, body, round);
	}
}

TEST_EACH(a_write_has_landed_when_a_later_send_is_received, sizes)
{
	struct endpoint *ep = connected_pair(.size = row->length);

	for (int round = 0; round < 5; round++) {
		if (is_peer()) {
			post_recv(ep);
			expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
			assert_pattern(ep->buf, row->length, round);
		} else {
			fill_pattern(ep->buf, row->length, round);
			post_send(ep, IBV_WR_RDMA_WRITE, .length = row->length, .unsignaled = true);
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
		}
		barrier();
	}
}

TEST_EACH(a_small_request_does_not_overtake_a_write, sizes)
{
	const size_t last = row->length - 8;
	struct endpoint *ep = connected_pair(.size = row->length + 16);

	for (int round = 0; !is_peer() && round < 10; round++) {
		fill_pattern(ep->buf + row->length, 8, round);
		post_send(ep, IBV_WR_RDMA_WRITE, .length = row->length, .unsignaled = true);
		post_send(ep, IBV_WR_RDMA_WRITE, .offset = row->length, .length = 8,
			  .remote_offset = last, .unsignaled = true);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = row->length + 8,
			      .length = 8, .remote_offset = last);
		assert_pattern(ep->buf + row->length + 8, 8, round);
	}
}

TEST_EACH(a_fenced_send_carries_what_a_read_fetched, sizes, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.size = 2 * row->length);

	if (is_peer()) {
		fill_pattern(ep->buf, row->length, 1);
		post_recv(ep, .offset = row->length, .length = row->length);
		barrier();
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buf + row->length, row->length, 1);
		return;
	}
	barrier();
	stop_peer();
	post_send(ep, IBV_WR_RDMA_READ, .length = row->length, .unsignaled = true);
	post_send(ep, IBV_WR_SEND, .length = row->length, .flags = IBV_SEND_FENCE);
	continue_peer();
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

/* Between hosts the READ is asked for again meanwhile, in other parts than at first. */
TEST(a_fence_opens_after_a_read_that_was_slow)
{
	start_peer();
	/* So that the answer's packets come one by one. */
	if (is_peer())
		setenv("VERBATIM_FAULT", "delay:time=2ms,rate=30%", 1);

	struct endpoint *ep = connected_endpoint();

	for (size_t round = 0; !is_peer() && round < 8; round++) {
		stop_peer();
		post_send(ep, IBV_WR_RDMA_READ, .length = (2 + round) * KIB, .unsignaled = true);
		post_send(ep, IBV_WR_RDMA_WRITE, .flags = IBV_SEND_FENCE);
		expect_no_wc(ep->cq);
		continue_peer();
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	}
}

TEST_EACH(a_fenced_write_does_not_spoil_a_read, sizes)
{
	struct endpoint *ep = connected_pair(.size = row->length + 8);

	fill_pattern(ep->buf, row->length, my_rank());
	barrier();
	if (is_peer())
		return;
	post_send(ep, IBV_WR_RDMA_READ, .length = row->length, .unsignaled = true);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = row->length, .length = 8,
		      .remote_offset = row->length - 8, .flags = IBV_SEND_FENCE);
	assert_pattern(ep->buf, row->length, 1);
}

TEST(a_write_completes_after_the_long_read_before_it)
{
	struct endpoint *ep = connected_pair(.size = 4 * MIB + 8);

	post_send(ep, IBV_WR_RDMA_READ, .id = 1, .length = 4 * MIB);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 2, .offset = 4 * MIB, .length = 8,
		  .remote_offset = 4 * MIB);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
}
