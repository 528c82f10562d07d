// SPDX-License-Identifier: BSD-2-Clause
/* Faults that strike work requests: wc-error and rnr. */
#include "faults.h"

#define NO_EVENT (-1)

static const struct {
	const char *name;
	enum ibv_wc_status status;
	int responders_event;
} errors[] = {
	{ "rem_access_err", IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR },
	{ "IBV_WC_REM_INV_REQ_ERR", IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR },
	{ "rem-op-err", IBV_WC_REM_OP_ERR, IBV_EVENT_QP_FATAL },
	{ "retry_exc_err", IBV_WC_RETRY_EXC_ERR, NO_EVENT },
	{ "loc_prot_err", IBV_WC_LOC_PROT_ERR, NO_EVENT },
	{ "general_err", IBV_WC_GENERAL_ERR, NO_EVENT },
};

TEST_EACH(the_nth_request_fails_as_on_a_card, errors)
{
	struct endpoint *ep;
	char fault[80];

	snprintf(fault, sizeof(fault), "wc-error:status=%s,nth=3", row->name);
	start_faulty_peer(fault, "");
	ep = connected_endpoint();
	if (is_peer()) {
		barrier();
		if (row->responders_event != NO_EVENT)
			expect_event(ep->context, row->responders_event, ep->qp);
		expect_no_event(ep->context);
		assert_int_equal(state_of(ep->qp),
				 row->responders_event == NO_EVENT ? IBV_QPS_RTS : IBV_QPS_ERR);
		assert_pattern(ep->buf, 16, 1);
		assert_zero(ep->buf + 16, 16);
		return;
	}
	fill_pattern(ep->buf, 32, 1);
	post_recv(ep, .id = 9, .length = 8);
	for (size_t i = 0; i < 4; i++)
		post_send(ep, IBV_WR_RDMA_WRITE, .id = i, .offset = 8 * i, .remote_offset = 8 * i,
			  .length = 8, .unsignaled = i == 2);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 2, row->status);
	assert_int_equal(next_wc(ep->cq).status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(next_wc(ep->cq).status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
	barrier();
}

TEST(the_error_is_explained_and_the_qp_can_be_used_again)
{
	setenv("VERBATIM_FAULT", "wc-error:status=rem_access_err,opcode=read,nth=1", 1);
	local_pair(a, b);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	capture_stderr();
	complete_send(a, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_READ, .length = 8);
	expect_event(b->context, IBV_EVENT_QP_ACCESS_ERR, b->qp);
	assert_contains(captured_stderr(), "by the fault wc-error:status=rem_access_err");
	set_state(a->qp, IBV_QPS_RESET);
	set_state(b->qp, IBV_QPS_RESET);
	connect_locally(a, b);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8);
}

TEST(a_datagram_fails_only_as_it_could)
{
	set_faults("wc-error:status=rem_access_err;wc-error:status=loc_len_err,nth=2");
	local_pair(a, b, .type = IBV_QPT_UD);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	complete_send(a, IBV_WC_LOC_LEN_ERR, IBV_WR_SEND, .length = 8);
	assert_int_equal(state_of(a->qp), IBV_QPS_SQE);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wc_status senders;
} receivers[] = {
	{ "rc", IBV_QPT_RC, IBV_WC_REM_OP_ERR },
	{ "uc", IBV_QPT_UC, IBV_WC_SUCCESS },
	{ "ud", IBV_QPT_UD, IBV_WC_SUCCESS },
};

TEST_EACH(a_receive_fails, receivers)
{
	set_faults("wc-error:opcode=recv,status=loc_prot_err,nth=2");
	local_pair(a, b, .type = row->type);
	for (int i = 0; i < 3; i++)
		post_recv(b, .id = i, .length = 100);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	complete_send(a, row->senders, IBV_WR_SEND, .length = 8);
	expect_wc(b->cq, 0, IBV_WC_SUCCESS);
	expect_wc(b->cq, 1, IBV_WC_LOC_PROT_ERR);
	expect_wc(b->cq, 2, IBV_WC_WR_FLUSH_ERR);
}

static const struct {
	const char *name, *fault;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
} refusals[] = {
	{ "within_the_retries", "rnr:count=2", IBV_WR_SEND, IBV_WC_SUCCESS },
	{ "beyond_them", "rnr:count=3", IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR },
	{ "an_immediate", "rnr", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RNR_RETRY_EXC_ERR },
};

TEST_EACH(a_receiver_is_not_ready, refusals)
{
	set_faults(row->fault);
	local_pair(a, b, .rnr_retry = 2);
	post_recv(b, .id = 1, .length = 8);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	complete_send(a, row->status, row->opcode, .length = 8);
	/* The receive is used once, or is still there to be flushed. */
	set_state(b->qp, IBV_QPS_ERR);
	expect_wc(b->cq, 1, row->status ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS);
	expect_no_wc(b->cq);
}
