// SPDX-License-Identifier: BSD-2-Clause
/* Short messages take short cuts, which depend on who spoke last. None of that may show. */
#include "support/harness.h"

enum {
	QPS = 3,
	ROUNDS = 400,
	LONGEST_BURST = 8,
	SLOT = 2048,
	INBOX = LONGEST_BURST * SLOT,
};

struct message {
	struct endpoint *ep;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	unsigned int flags;
};

static struct message choose(struct random *random, struct endpoint **eps)
{
	/* Around the limits of a word, of a slot in the ring, and of the MTU. */
	static const uint32_t lengths[] = { 0, 1, 7, 8, 9, 16, 17, 32, 33, 63, 64, 65, 1024, 1025 };
	struct message message;

	message.ep = eps[random_between(random, 0, QPS - 1)];
	message.opcode =
		random_between(random, 0, 1) ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
	message.length = lengths[random_between(random, 0, ARRAY_SIZE(lengths) - 1)];
	message.flags = random_between(random, 0, 1) && message.length <= 64 ? IBV_SEND_INLINE : 0;
	return message;
}

static void send_burst(const struct message *burst, uint32_t count, uint32_t round)
{
	for (uint32_t i = 0; i < count; i++) {
		const size_t offset = (size_t)i * SLOT;

		fill_pattern(burst[i].ep->buf + offset, burst[i].length, round + i);
		post_send(burst[i].ep, burst[i].opcode, .id = i, .imm = round, .offset = offset,
			  .length = burst[i].length, .remote_offset = INBOX + offset,
			  .flags = burst[i].flags);
	}
	for (uint32_t i = 0; i < count; i++)
		expect_wc(burst[i].ep->cq, i, IBV_WC_SUCCESS);
}

static void receive_burst(const struct message *burst, uint32_t count, uint32_t round)
{
	for (uint32_t i = 0; i < count; i++)
		post_recv(burst[i].ep, .id = i, .offset = INBOX + (size_t)i * SLOT, .length = SLOT);
	for (uint32_t i = 0; i < count; i++) {
		const struct ibv_wc wc = expect_wc(burst[i].ep->cq, i, IBV_WC_SUCCESS);

		assert_int_equal(wc.opcode == IBV_WC_RECV, burst[i].opcode == IBV_WR_SEND_WITH_IMM);
		assert_int_equal(wc.byte_len, burst[i].length);
		assert_int_equal(wc.imm_data, round);
		assert_pattern(burst[i].ep->buf + INBOX + (size_t)i * SLOT, wc.byte_len, round + i);
	}
}

TEST(qps_take_turns_in_any_order)
{
	struct random random = random_stream(0);
	struct endpoint *eps[QPS];

	start_peer();
	for (int i = 0; i < QPS; i++)
		eps[i] = connected_endpoint(.wr_api = i % 2);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		const uint32_t count = random_between(&random, 1, LONGEST_BURST);
		struct message burst[LONGEST_BURST];

		for (uint32_t i = 0; i < count; i++)
			burst[i] = choose(&random, eps);
		if (random_between(&random, 0, 1) == is_peer())
			send_burst(burst, count, round);
		else
			receive_burst(burst, count, round);
	}
}

TEST(an_acknowledgement_from_before_a_reset_does_not_count)
{
	struct endpoint *ep = connected_pair();

	for (int round = 0; round < 3; round++) {
		if (is_peer()) {
			post_recv(ep, .length = 8);
			expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		} else {
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
		}
		barrier();
		set_state(ep->qp, IBV_QPS_RESET);
		connect_endpoint(ep);
	}
	/* The same PSN once more, but now with no receive for it. The peer's SEND passes it. */
	if (is_peer()) {
		barrier();
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
		return;
	}
	post_recv(ep, .id = 1);
	post_send(ep, IBV_WR_SEND, .id = 2, .length = 8);
	barrier();
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_no_wc(ep->cq);
}
