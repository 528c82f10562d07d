// SPDX-License-Identifier: BSD-2-Clause
/* Messages far longer than any ring, up to the limit of 1 GiB. */
#include "support/harness.h"

/* TSan would keep several bytes of shadow for each one. */
#define LONGEST (THREAD_SANITIZED ? 64 * MIB : GIB)
/* A region that takes no memory. */
#define UNTOUCHED (ACCESS_ALL | IBV_ACCESS_ON_DEMAND)

/* The sender repeats one piece, because fresh memory is what takes the time. */
TEST(the_longest_message_arrives)
{
	enum {
		PIECES = 16,
		PIECE = LONGEST / PIECES
	};
	struct endpoint *ep = connected_pair(.size = is_peer() ? LONGEST : PIECE, .sges = PIECES);
	struct ibv_sge list[PIECES];

	if (is_peer()) {
		post_recv(ep, .length = LONGEST);
		barrier();
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).byte_len, LONGEST);
		for (size_t i = 0; i < PIECES; i++)
			assert_pattern(ep->buf + i * PIECE, PIECE, 1);
		return;
	}
	fill_pattern(ep->buf, PIECE, 1);
	for (size_t i = 0; i < PIECES; i++)
		list[i] = sge_at(ep, 0, PIECE);
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .sges = list, .sge_count = PIECES);
}

TEST(a_longer_message_is_a_length_error)
{
	struct endpoint *ep = connected_pair(.size = GIB + 1, .mr_access = UNTOUCHED);

	if (!is_peer())
		complete_send(ep, IBV_WC_LOC_LEN_ERR, IBV_WR_RDMA_WRITE, .length = GIB + 1);
}

TEST(lengths_that_add_up_past_32_bits_do_not_wrap)
{
	struct endpoint *ep = connected_pair(.size = GIB, .sges = 5, .mr_access = UNTOUCHED);
	struct ibv_sge whole = sge_at(ep, 0, GIB);
	struct ibv_sge list[] = { whole, whole, whole, whole, sge_at(ep, 0, 8) };

	if (!is_peer())
		complete_send(ep, IBV_WC_LOC_LEN_ERR, IBV_WR_RDMA_WRITE, .sges = list,
			      .sge_count = 5);
}

/* Each side's ring is full of its own requests while it owes the other a response. */
TEST(long_reads_and_writes_cross_without_deadlock, ALSO_WITHOUT_PROCESS_VM)
{
	const size_t part = 8 * MIB;
	struct endpoint *ep = connected_pair(.size = 3 * part);

	fill_pattern(ep->buf, part, my_rank());
	barrier();
	post_send(ep, IBV_WR_RDMA_READ, .id = 1, .offset = part, .length = part);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = part, .remote_offset = 2 * part);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
	barrier();
	assert_pattern(ep->buf + part, part, !my_rank());
	assert_pattern(ep->buf + 2 * part, part, !my_rank());
}

TEST(a_long_message_does_not_hold_up_another_qp)
{
	struct endpoint *bulk = connected_pair(.size = 32 * MIB);
	struct endpoint *small = connected_endpoint(.cq = bulk->cq);

	if (is_peer())
		return;
	stop_peer();
	post_send(bulk, IBV_WR_RDMA_WRITE, .id = 1, .length = 32 * MIB);
	post_send(small, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 2, .length = 8);
	continue_peer();
	expect_wc(bulk->cq, 2, IBV_WC_SUCCESS);
	expect_wc(bulk->cq, 1, IBV_WC_SUCCESS);
}
