// SPDX-License-Identifier: BSD-2-Clause
/* The SQD state: started work finishes, new work waits, and attributes can change. */
#include "support/harness.h"

static void start_draining(struct endpoint *ep, bool notify)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = notify };

	assert_ok(ibv_modify_qp(ep->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
}

static bool is_draining(struct endpoint *ep)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(ep->qp, &attr, IBV_QP_STATE, &init));
	assert_int_equal(attr.qp_state, IBV_QPS_SQD);
	return attr.sq_draining;
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
} types[] = { { "RC", IBV_QPT_RC }, { "UC", IBV_QPT_UC }, { "UD", IBV_QPT_UD } };

TEST_EACH(new_sends_wait_while_receives_go_on, types, ONLY_GENERIC)
{
	struct endpoint *ep = connected_pair(.type = row->type);

	post_recv(ep, .id = 1, .length = 100);
	if (is_peer()) {
		barrier();
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
		expect_no_wc(ep->cq);
		barrier();
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
		return;
	}
	start_draining(ep, true);
	expect_event(ep->context, IBV_EVENT_SQ_DRAINED, ep->qp);
	post_send(ep, IBV_WR_SEND, .id = 2);
	barrier();
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	barrier();
	set_state(ep->qp, IBV_QPS_RTS);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
}

TEST(the_event_waits_for_work_that_has_started, ONLY_GENERIC)
{
	struct endpoint *ep = connected_pair(.size = 8 * MIB);

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	stop_peer();
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 8 * MIB);
	start_draining(ep, true);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	expect_no_event(ep->context);
	assert_true(is_draining(ep));
	continue_peer();
	expect_event(ep->context, IBV_EVENT_SQ_DRAINED, ep->qp);
	assert_false(is_draining(ep));
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_no_wc(ep->cq);
	set_state(ep->qp, IBV_QPS_ERR);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
}

TEST(there_is_no_event_unless_it_was_asked_for, ONLY_GENERIC)
{
	struct endpoint *ep = open_endpoint();

	connect_locally(ep, ep);
	start_draining(ep, false);
	expect_no_event(ep->context);
	assert_false(is_draining(ep));
}

TEST(retry_attributes_can_change_while_drained, ONLY_GENERIC)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_attr attr = { .rnr_retry = 0 };

	connect_locally(ep, ep);
	assert_int_equal(ibv_modify_qp(ep->qp, &attr, IBV_QP_RNR_RETRY), EINVAL);
	start_draining(ep, false);
	assert_ok(ibv_modify_qp(ep->qp, &attr, IBV_QP_RNR_RETRY));
	set_state(ep->qp, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_RNR_RETRY_EXC_ERR, IBV_WR_SEND);
}
