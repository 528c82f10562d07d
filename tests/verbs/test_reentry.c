// SPDX-License-Identifier: BSD-2-Clause
/* A thread that comes back for a queue which it still holds is refused. A card would hang. */
#include "support/harness.h"

TEST(a_batch_that_is_begun_twice_posts_nothing)
{
	struct endpoint *ep = open_endpoint(.wr_api = true);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE }, *bad;

	connect_locally(ep, ep);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, 0, 0);
	assert_int_equal(ibv_post_send(ep->qp, &wr, &bad), EINVAL);
	ibv_wr_start(qp);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .id = 1);
	expect_no_wc(ep->cq);
}

TEST(a_poll_that_is_begun_twice_loses_nothing)
{
	struct ibv_cq_ex *cq =
		owned(ibv_create_cq_ex(open_context(), &(struct ibv_cq_init_attr_ex){ .cqe = 8 }));
	struct endpoint *ep = open_endpoint(.cq = ibv_cq_ex_to_cq(cq));
	struct ibv_poll_cq_attr attr = { 0 };

	connect_locally(ep, ep);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 1);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 2);
	await_true(ibv_start_poll(cq, &attr) == 0);
	assert_int_equal(ibv_start_poll(cq, &attr), EINVAL);
	assert_int_equal(cq->wr_id, 1);
	ibv_end_poll(cq);
	ibv_end_poll(cq);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
}
