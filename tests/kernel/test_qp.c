// SPDX-License-Identifier: BSD-2-Clause
/* Queue pairs: their use counts, their states, posting, and their events. */
#include "client.h"

TEST(a_user_qp_is_counted_only_when_asked)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp_init_attr *attr = QP_ATTR(cq, .cap = { 5, 5, 1, 1, 0, 0 });
	struct ib_qp *qp = held(ib_create_qp_user(the_device(), pd, attr, NULL, NULL, "somebody"));

	assert_true(attr->cap.max_send_wr >= 5 && attr->cap.max_recv_wr >= 5);
	assert_uses(pd, 0);
	assert_uses(cq, 0);
	assert_int_equal(ib_destroy_cq(cq), -EBUSY);
	assert_int_equal(ib_dealloc_pd(pd), -EBUSY);
	destroy(qp);
	assert_uses(pd, 0);

	qp = held(ib_create_qp_user(the_device(), pd, attr, NULL, NULL, "somebody"));
	ib_qp_usecnt_inc(qp);
	assert_uses(pd, 1);
	assert_uses(cq, 2);
	ib_qp_usecnt_dec(qp);
	assert_uses(cq, 0);
	ib_qp_usecnt_inc(qp);
	destroy(qp);
	assert_uses(pd, 0);
	assert_uses(cq, 0);
}

TEST(a_qp_that_cannot_be_made_holds_nothing)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();

	assert_error(ib_create_qp(pd, QP_ATTR(cq, .send_cq = NULL)), EINVAL);
	assert_error(ib_create_qp(pd, QP_ATTR(cq, .recv_cq = NULL)), EINVAL);
	assert_error(ib_create_qp(pd, QP_ATTR(cq, .qp_type = IB_QPT_XRC_TGT)), EINVAL);
	assert_error(ib_create_qp(pd, QP_ATTR(cq, .qp_type = IB_QPT_DRIVER)), EINVAL);
	assert_error(ib_create_qp(pd, QP_ATTR(cq, .qp_type = IB_QPT_SMI)), EOPNOTSUPP);
	assert_error(ib_create_qp(pd, QP_ATTR(cq, .create_flags = 1)), EOPNOTSUPP);
	assert_error(ib_create_qp(pd, QP_ATTR(cq, .cap.max_send_wr = 1 << 30)), ENOMEM);
	assert_error(ib_create_qp(NULL, QP_ATTR(cq)), EINVAL);
	assert_error(ib_create_qp(pd, NULL), EINVAL);
	assert_uses(pd, 0);
	assert_uses(cq, 0);
}

TEST(the_state_table_answers_without_a_qp)
{
	const int init = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT;

	assert_true(ib_modify_qp_is_ok(IB_QPS_RESET, IB_QPS_INIT, IB_QPT_UD, init | IB_QP_QKEY));
	assert_false(ib_modify_qp_is_ok(IB_QPS_RESET, IB_QPS_INIT, IB_QPT_UD, init));
	assert_false(ib_modify_qp_is_ok(IB_QPS_RESET, IB_QPS_INIT, IB_QPT_RC, init | IB_QP_QKEY));
	assert_true(ib_modify_qp_is_ok(IB_QPS_SQE, IB_QPS_RTS, IB_QPT_UC, IB_QP_CUR_STATE));
	assert_false(ib_modify_qp_is_ok(IB_QPS_ERR, IB_QPS_RTS, IB_QPT_RC, IB_QP_STATE));
	assert_false(ib_modify_qp_is_ok(IB_QPS_RTS, 40, IB_QPT_RC, IB_QP_STATE));
}

TEST(modifying_records_the_port_and_the_gid, ALSO_ETHERNET)
{
	const int to_init = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS;
	const int to_rtr = IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT,
				   .path_mtu = IB_MTU_1024,
				   .rq_psn = 0xab123456,
				   .dest_qp_num = 2,
				   .port_num = PORT };
	struct ib_udata udata = { 0 };
	struct ib_qp_init_attr init;
	const struct ib_gid_attr *gid;
	struct ib_qp *qp;
	struct ib_cq *cq;

	setenv("VERBATIM_EXPLAIN", "1", 1);
	cq = new_cq();
	qp = new_qp(new_pd(), cq, .qp_type = IB_QPT_UC);
	assert_ok(ib_modify_qp(qp, &attr, to_init));
	assert_int_equal(qp->port, PORT);
	attr.qp_state = IB_QPS_RTR;
	attr.ah_attr = attr.alt_ah_attr = local_path();
	capture_stderr();
	assert_int_equal(ib_modify_qp(qp, &attr, to_rtr & ~IB_QP_RQ_PSN), -EINVAL);
	assert_contains(captured_stderr(), "ib_modify_qp INIT->RTR: IB_QP_RQ_PSN is missing");
	if (rdma_protocol_roce(the_device(), PORT))
		assert_int_equal(ib_modify_qp(qp, &attr, to_rtr | IB_QP_ALT_PATH), -EINVAL);
	assert_null(qp->av_sgid_attr);

	assert_ok(ib_modify_qp_with_udata(qp, &attr, to_rtr, &udata));
	if (rdma_protocol_roce(the_device(), PORT))
		assert_memory_not_equal(attr.ah_attr.roce.dmac, "\0\0\0\0\0", 6);
	gid = qp->av_sgid_attr;
	assert_uses(gid, 1);
	assert_ok(ib_query_qp(qp, &attr, IB_QP_STATE, &init));
	assert_int_equal(attr.qp_state, IB_QPS_RTR);
	assert_int_equal(attr.rq_psn, 0x123456);
	assert_ptr_equal(init.send_cq, cq);
	destroy(qp);
	assert_uses(gid, 0);
}

TEST(every_operation_moves_its_data, ALSO_ETHERNET | ALSO_WITHOUT_PROCESS_VM | ALSO_GENERIC)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq);
	struct endpoint *ep = verbs_partner(qp);
	u64 words[2] = { 40, 0 };
	struct ib_sge out = dma_sge(pd, &words[0], 8), in = dma_sge(pd, &words[1], 8);
	struct ib_rdma_wr rdma = { { .sg_list = &out,
				     .num_sge = 1,
				     .opcode = IB_WR_RDMA_WRITE_WITH_IMM,
				     .send_flags = IB_SEND_INLINE,
				     .ex.imm_data = 77 },
				   (uintptr_t)ep->buf,
				   ep->mr->rkey };
	struct ib_atomic_wr atomic = {
		{ .sg_list = &in, .num_sge = 1, .opcode = IB_WR_ATOMIC_FETCH_AND_ADD },
		(uintptr_t)ep->buf,
		.compare_add = 2,
		.rkey = ep->mr->rkey
	};
	struct ib_wc wc;

	post_recv(ep, .id = 1);
	assert_ok(ib_post_send(qp, &rdma.wr, NULL));
	wc = expect_completion(cq, 0, IB_WC_SUCCESS);
	assert_int_equal(wc.opcode, IB_WC_RDMA_WRITE);
	assert_ptr_equal(wc.qp, qp);
	assert_int_equal(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).imm_data, 77);

	/* Linux: handle_qpt_rc() in hw/mlx5/wr.c */
	if (on_mlx5()) {
		assert_int_equal(ib_post_send(qp, &atomic.wr, NULL), -EOPNOTSUPP);
		poke_word(ep->buf, 42);
	} else {
		assert_ok(ib_post_send(qp, &atomic.wr, NULL));
		assert_int_equal(expect_completion(cq, 0, IB_WC_SUCCESS).opcode, IB_WC_FETCH_ADD);
		assert_int_equal(words[1], 40);
	}

	rdma.wr = (struct ib_send_wr){ .sg_list = &in, .num_sge = 1, .opcode = IB_WR_RDMA_READ };
	assert_ok(ib_post_send(qp, &rdma.wr, NULL));
	assert_int_equal(expect_completion(cq, 0, IB_WC_SUCCESS).opcode, IB_WC_RDMA_READ);
	assert_int_equal(words[1], 42);

	assert_ok(try_recv_bytes(qp, 5, &words[0], 8));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_IMM, .length = 8, .imm = 78);
	wc = expect_completion(cq, 5, IB_WC_SUCCESS);
	assert_int_equal(wc.wc_flags & IB_WC_WITH_IMM, IB_WC_WITH_IMM);
	assert_int_equal(wc.ex.imm_data, 78);
	assert_int_equal(words[0], 42);
}

TEST(a_list_is_posted_up_to_its_first_bad_request)
{
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(new_pd(), cq);
	struct ib_rdma_wr second = {
		.wr = { .wr_id = 2, .opcode = IB_WR_RDMA_WRITE, .num_sge = -1 }
	};
	const struct ib_rdma_wr first = { .wr = { &second.wr, .wr_id = 1,
						  .opcode = IB_WR_RDMA_WRITE } };
	const struct ib_send_wr *bad = NULL;
	struct ib_wc wc;

	assert_int_equal(ib_post_send(qp, &first.wr, &bad), -EINVAL);
	assert_ptr_equal(bad, &first.wr);
	connect_qp(qp, qp->qp_num);
	assert_int_equal(ib_post_send(qp, &first.wr, &bad), -EINVAL);
	assert_ptr_equal(bad, &second.wr);
	expect_completion(cq, 1, IB_WC_SUCCESS);
	second.wr.opcode = IB_WR_LSO;
	assert_int_equal(ib_post_send(qp, &second.wr, NULL), -EOPNOTSUPP);
	assert_int_equal(ib_poll_cq(cq, 1, &wc), 0);
}

static void destroy_on_event(struct ib_event *event, void *log)
{
	if (ib_destroy_qp(event->element.qp) == 0)
		log_event(event, log);
}

TEST(an_event_handler_may_destroy_its_qp)
{
	static struct event_log log;
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq, .event_handler = destroy_on_event, .qp_context = &log);
	struct endpoint *ep = verbs_partner(qp);

	disown(qp);
	post_send(ep, IBV_WR_RDMA_WRITE, .length = 8, .rkey = BAD_KEY);
	await_true(logged(&log, IB_EVENT_QP_ACCESS_ERR) == 1);
	assert_uses(pd, 0);
}
