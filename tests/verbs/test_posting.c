// SPDX-License-Identifier: BSD-2-Clause
/* The work queues: their slots, signaling, lists of requests, and what a post refuses. */
#include "support/harness.h"

static const struct {
	const char *name;
	enum ibv_qp_type type;
	bool wr_api;
} queues[] = {
	{ "RC", IBV_QPT_RC, false },	      { "RC by ibv_wr", IBV_QPT_RC, true },
	{ "UC", IBV_QPT_UC, false },	      { "UD", IBV_QPT_UD, false },
	{ "UD by ibv_wr", IBV_QPT_UD, true },
};

/* A request that completes with no help from the partner. */
static enum ibv_wr_opcode harmless(const struct endpoint *ep)
{
	return ep->options.type == IBV_QPT_UD ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
}

TEST_EACH(a_send_slot_is_freed_only_by_polling, queues)
{
	struct endpoint *ep =
		connected_pair(.type = row->type, .wr_api = row->wr_api, .depth = 5, .cqe = 256);

	for (uint32_t i = 0; i < ep->cap.max_send_wr; i++)
		post_send(ep, harmless(ep), .id = i);
	sleep_ms(QUIET_MS);
	assert_int_equal(try_send(ep, harmless(ep)), ENOMEM);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	post_send(ep, harmless(ep));
	assert_int_equal(try_send(ep, harmless(ep)), ENOMEM);
}

TEST_EACH(a_completion_frees_the_unsignaled_slots_before_it, queues)
{
	struct endpoint *ep = connected_pair(.type = row->type, .wr_api = row->wr_api, .depth = 8);

	for (uint64_t round = 0; round < 5; round++) {
		for (uint32_t i = 1; i < ep->cap.max_send_wr; i++)
			post_send(ep, harmless(ep), .id = 99, .unsignaled = true);
		complete_send(ep, IBV_WC_SUCCESS, harmless(ep), .id = round);
	}
	for (uint32_t i = 0; i < ep->cap.max_send_wr; i++)
		post_send(ep, harmless(ep), .unsignaled = true);
	expect_no_wc(ep->cq);
	assert_int_equal(try_send(ep, harmless(ep)), ENOMEM);
}

TEST_EACH(sq_sig_all_signals_every_request, queues)
{
	struct endpoint *ep =
		connected_pair(.type = row->type, .wr_api = row->wr_api, .signal_all = true);

	complete_send(ep, IBV_WC_SUCCESS, harmless(ep), .id = UINT64_MAX, .unsignaled = true);
}

TEST(a_missing_scatter_list_is_refused)
{
	struct endpoint *ep = connected_pair();
	struct ibv_send_wr *bad_send, send = { .opcode = IBV_WR_SEND, .num_sge = 1 };
	struct ibv_recv_wr *bad_receive, receive = { .num_sge = 1 };

	for (int waiting = 0; waiting < 2; waiting++) {
		assert_int_equal(ibv_post_send(ep->qp, &send, &bad_send), EINVAL);
		assert_int_equal(ibv_post_recv(ep->qp, &receive, &bad_receive), EINVAL);
		assert_ptr_equal(bad_receive, &receive);
		post_recv(ep, .id = waiting);
	}
}

TEST(a_receive_slot_is_freed_only_by_polling)
{
	struct endpoint *ep = connected_pair(.depth = 5);

	if (!is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
		barrier();
		return;
	}
	for (uint32_t i = 0; i < ep->cap.max_recv_wr; i++)
		post_recv(ep, .id = i);
	barrier();
	assert_int_equal(try_recv(ep), ENOMEM);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	post_recv(ep);
	assert_int_equal(try_recv(ep), ENOMEM);
}

TEST_EACH(a_request_beyond_the_capabilities_is_refused, queues)
{
	struct endpoint *ep = connected_pair(.type = row->type, .wr_api = row->wr_api);
	struct ibv_sge list[64];

	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i] = sge_at(ep, i, 1);
	/* mlx5 says ENOMEM where others say EINVAL. */
	assert_int_equal(
		try_send(ep, harmless(ep), .sges = list, .sge_count = ep->cap.max_send_sge + 1),
		ENOMEM);
	assert_int_equal(try_send(ep, harmless(ep), .length = ep->cap.max_inline_data + 1,
				  .flags = IBV_SEND_INLINE),
			 ENOMEM);
	assert_int_equal(try_recv(ep, .sges = list, .sge_count = ep->cap.max_recv_sge + 1), EINVAL);
	complete_send(ep, IBV_WC_SUCCESS, harmless(ep), .id = 1, .sges = list,
		      .sge_count = ep->cap.max_send_sge, .remote_offset = 100);
}

TEST(a_negative_list_length_is_refused)
{
	struct endpoint *ep = connected_pair();
	struct ibv_sge sge = sge_at(ep, 0, 1);

	assert_int_not_equal(try_send(ep, IBV_WR_SEND, .sges = &sge, .sge_count = -1), 0);
	assert_int_not_equal(try_recv(ep, .sges = &sge, .sge_count = -1), 0);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
} misfits[] = {
	{ "READ on UC", IBV_QPT_UC, IBV_WR_RDMA_READ },
	{ "an atomic on UC", IBV_QPT_UC, IBV_WR_ATOMIC_CMP_AND_SWP },
	{ "WRITE on UD", IBV_QPT_UD, IBV_WR_RDMA_WRITE },
	{ "READ on UD", IBV_QPT_UD, IBV_WR_RDMA_READ },
	{ "TSO on RC", IBV_QPT_RC, IBV_WR_TSO },
	{ "an unknown one", IBV_QPT_RC, 1000 },
	{ "a negative one", IBV_QPT_RC, -1 },
};

TEST_EACH(an_opcode_that_the_transport_lacks_is_refused, misfits, ONLY_GENERIC)
{
	struct endpoint *ep = connected_pair(.type = row->type);

	assert_int_equal(try_send(ep, row->opcode, .id = 99, .length = 8), EINVAL);
	complete_send(ep, IBV_WC_SUCCESS, harmless(ep), .id = 1);
}

TEST(a_list_is_posted_up_to_its_first_bad_request)
{
	struct endpoint *ep = connected_pair();
	struct ibv_send_wr sends[4], *bad_send;
	struct ibv_recv_wr receives[4], *bad_receive;

	for (int i = 0; i < 4; i++) {
		sends[i] = (struct ibv_send_wr){ .wr_id = i,
						 .next = i < 3 ? &sends[i + 1] : NULL,
						 .opcode = i == 2 ? 1000 : IBV_WR_SEND,
						 .send_flags = IBV_SEND_SIGNALED };
		receives[i] = (struct ibv_recv_wr){ .wr_id = i,
						    .next = i < 3 ? &receives[i + 1] : NULL,
						    .num_sge = i == 2 ? 1000 : 0 };
	}
	if (is_peer()) {
		assert_int_equal(ibv_post_recv(ep->qp, receives, &bad_receive), EINVAL);
		assert_ptr_equal(bad_receive, &receives[2]);
	} else {
		assert_int_equal(ibv_post_send(ep->qp, sends, &bad_send), EINVAL);
		assert_ptr_equal(bad_send, &sends[2]);
	}
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	barrier();
	set_state(ep->qp, IBV_QPS_ERR);
	expect_no_wc(ep->cq);
}

TEST(inline_data_is_kept_for_a_retry)
{
	struct endpoint *ep = connected_pair();

	if (is_peer()) {
		barrier();
		sleep_ms(2);
		post_recv(ep, .length = 64);
	} else {
		fill_pattern(ep->buf, 64, 1);
		post_send(ep, IBV_WR_SEND, .length = 64, .flags = IBV_SEND_INLINE);
		fill_pattern(ep->buf, 64, 2);
		barrier();
	}
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	assert_pattern(ep->buf, 64, is_peer() ? 1 : 2);
}

/* Starts a batch of WRITEs with ids from `first`, each of which sets the byte at its id. */
static struct ibv_qp_ex *start_batch(struct endpoint *ep, uint64_t first, uint32_t count)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	for (qp->wr_id = first; qp->wr_id < first + count; qp->wr_id++) {
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, ep->remote.rkey, ep->remote.addr + qp->wr_id);
		ibv_wr_set_inline_data(qp, "x", 1);
	}
	return qp;
}

TEST(a_batch_starts_only_when_it_is_complete)
{
	struct endpoint *ep = connected_pair(.wr_api = true);

	if (is_peer()) {
		barrier();
		sleep_ms(QUIET_MS);
		assert_zero(ep->buf, 3);
		barrier();
		await_true(peek_byte(ep->buf + 2));
		return;
	}

	struct ibv_qp_ex *qp = start_batch(ep, 0, 3);

	barrier();
	barrier();
	assert_ok(ibv_wr_complete(qp));
	for (int i = 0; i < 3; i++)
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
}

TEST(a_batch_that_is_aborted_or_fails_leaves_nothing)
{
	struct endpoint *ep = connected_pair(.wr_api = true, .depth = 8, .cqe = 256);
	uint32_t slots = ep->cap.max_send_wr;
	struct ibv_qp_ex *qp;

	ibv_wr_abort(start_batch(ep, 0, 3));
	assert_int_equal(ibv_wr_complete(start_batch(ep, 0, slots + 1)), ENOMEM);

	qp = start_batch(ep, 0, 2);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, ep->buf, ep->cap.max_inline_data + 1);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);

	assert_ok(ibv_wr_complete(start_batch(ep, 0, 0)));
	assert_ok(ibv_wr_complete(start_batch(ep, 1000, slots)));
	for (uint32_t i = 0; i < slots; i++)
		expect_wc(ep->cq, 1000 + i, IBV_WC_SUCCESS);
	barrier();
	assert_zero(ep->buf, 1000);
}

TEST(both_apis_feed_one_queue)
{
	struct endpoint *ep = connected_pair(.wr_api = true);

	for (int i = 0; i < 6; i++) {
		ep->options.wr_api = i % 2;
		post_send(ep, IBV_WR_RDMA_WRITE, .id = i);
	}
	for (int i = 0; i < 6; i++)
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
}
