// SPDX-License-Identifier: BSD-2-Clause
/* What becomes of posted work when a QP fails, is reset or is destroyed. */
#include "support/harness.h"

static const struct {
	const char *name;
	enum ibv_qp_type type;
} types[] = { { "RC", IBV_QPT_RC }, { "UC", IBV_QPT_UC }, { "UD", IBV_QPT_UD } };

TEST_EACH(the_error_state_flushes_receives_in_order, types)
{
	struct endpoint *ep = open_endpoint(.type = row->type);

	bring_up(ep, IBV_QPS_INIT);
	for (int i = 0; i < 10; i++)
		post_recv(ep, .id = i, .length = 100);
	set_state(ep->qp, IBV_QPS_ERR);
	for (int i = 0; i < 10; i++)
		assert_int_equal(expect_wc(ep->cq, i, IBV_WC_WR_FLUSH_ERR).qp_num, ep->local.qpn);
	expect_no_event(ep->context);
}

TEST_EACH(work_posted_in_the_error_state_is_flushed, types)
{
	struct endpoint *ep = open_endpoint(.type = row->type, .depth = 4);

	connect_locally(ep, ep);
	set_state(ep->qp, IBV_QPS_ERR);
	for (int i = 0; i < 50; i++) {
		post_recv(ep, .id = i);
		expect_wc(ep->cq, i, IBV_WC_WR_FLUSH_ERR);
		complete_send(ep, IBV_WC_WR_FLUSH_ERR, IBV_WR_SEND, .id = i, .unsignaled = i % 2);
	}
}

TEST(waiting_sends_are_flushed_signaled_or_not)
{
	struct endpoint *ep = connected_pair();

	if (is_peer())
		return;
	for (int i = 0; i < 10; i++)
		post_send(ep, IBV_WR_SEND, .id = i, .unsignaled = i % 3);
	set_state(ep->qp, IBV_QPS_ERR);
	for (int i = 0; i < 10; i++)
		expect_wc(ep->cq, i, IBV_WC_WR_FLUSH_ERR);
	expect_no_wc(ep->cq);
}

TEST(each_queue_flushes_to_its_own_cq)
{
	struct ibv_pd *pd = open_endpoint()->pd;
	struct ibv_cq *recv_cq = owned(ibv_create_cq(pd->context, 4, NULL, NULL, 0));
	struct endpoint *ep = open_endpoint(.pd = pd, .recv_cq = recv_cq);

	connect_locally(ep, open_endpoint());
	post_recv(ep, .id = 1);
	post_send(ep, IBV_WR_SEND, .id = 2);
	set_state(ep->qp, IBV_QPS_ERR);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_wc(recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(a_receive_that_is_half_filled_is_flushed)
{
	struct endpoint *ep = connected_pair(.size = 64 * MIB);

	if (is_peer()) {
		fill_pattern(ep->buf, 8, 1);
		barrier();
		post_send(ep, IBV_WR_SEND, .length = 64 * MIB);
		return;
	}
	post_recv(ep, .id = 1, .length = 64 * MIB);
	barrier();
	await_true(peek_byte(ep->buf));
	stop_peer();
	set_state(ep->qp, IBV_QPS_ERR);
	continue_peer();

	/* On a busy machine the whole message may have arrived first. */
	struct ibv_wc wc = next_wc(ep->cq);

	assert_int_equal(wc.wr_id, 1);
	assert_true(wc.status == IBV_WC_WR_FLUSH_ERR || wc.byte_len == 64 * MIB);
	expect_no_wc(ep->cq);
}

TEST(the_response_to_a_flushed_read_does_not_land)
{
	struct endpoint *ep = connected_pair(.size = MIB), *other = connected_endpoint();

	if (is_peer())
		fill_pattern(ep->buf, MIB, 1);
	barrier();
	if (is_peer())
		return;
	stop_peer();
	post_send(ep, IBV_WR_RDMA_READ, .length = MIB);
	set_state(ep->qp, IBV_QPS_ERR);
	expect_wc(ep->cq, 0, IBV_WC_WR_FLUSH_ERR);
	continue_peer();
	complete_send(other, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	expect_no_wc(ep->cq);
	assert_zero(ep->buf, MIB);
}

TEST(a_reset_drops_work_without_completions_and_frees_all_slots)
{
	struct endpoint *ep = open_endpoint(.depth = 4), *partner = open_endpoint();

	connect_locally(ep, partner);
	for (int round = 0; round < 2; round++) {
		for (uint32_t i = 0; i < ep->cap.max_send_wr; i++)
			post_send(ep, IBV_WR_SEND);
		for (uint32_t i = 0; i < ep->cap.max_recv_wr; i++)
			post_recv(ep);
		set_state(ep->qp, IBV_QPS_RESET);
		bring_up(ep, IBV_QPS_RTS);
	}
	expect_no_wc(ep->cq);
}

static const struct {
	const char *name;
	bool destroyed;
} endings[] = { { "reset", false }, { "destroyed", true } };

TEST_EACH(a_qp_takes_its_unpolled_completions_with_it, endings)
{
	struct endpoint *stays = open_endpoint(), *goes = open_endpoint(.cq = stays->cq);

	for (int i = 0; i < 10; i++) {
		struct endpoint *ep = i % 2 ? goes : stays;

		bring_up(ep, IBV_QPS_INIT);
		set_state(ep->qp, IBV_QPS_ERR);
		post_recv(ep, .id = i);
	}
	if (row->destroyed)
		destroy(goes->qp);
	else
		set_state(goes->qp, IBV_QPS_RESET);
	for (int i = 0; i < 10; i += 2)
		expect_wc(stays->cq, i, IBV_WC_WR_FLUSH_ERR);
	expect_no_wc(stays->cq);
}

TEST(old_acknowledgements_do_not_complete_the_work_of_a_new_connection)
{
	struct endpoint *ep = connected_pair(.timeout = 10, .retry_cnt = 1);

	post_recv(ep);
	barrier();
	if (is_peer())
		return;
	stop_peer();
	post_send(ep, IBV_WR_SEND, .id = 1);
	set_state(ep->qp, IBV_QPS_RESET);
	ep->remote.qpn = 0xfffff0;
	bring_up(ep, IBV_QPS_RTS);
	post_send(ep, IBV_WR_SEND, .id = 2);
	continue_peer();
	expect_wc(ep->cq, 2, IBV_WC_RETRY_EXC_ERR);
}
