// SPDX-License-Identifier: BSD-2-Clause
/* What mlx5_ib grants the kernel's own users. The functions named are in Linux's hw/mlx5. */
#include <string.h>

#include "client.h"

/* qp.c: sq_overhead(), get_send_sge(), calc_sq_size(), set_rq_size() */
static const struct {
	const char *name;
	enum ib_qp_type type;
	struct ib_qp_cap asked, granted;
	int error;
} sizes[] = {
	{ "RC takes three blocks", IB_QPT_RC, { 100, 5, 1, 3, 0 }, { 170, 5, 10, 3, 56 } },
	{ "RC with the most entries", IB_QPT_RC, { 1, 1, 30, 1, 0 }, { 1, 1, 30, 1, 504 } },
	{ "RC with too many", IB_QPT_RC, { 1, 1, 31, 1, 0 }, .error = ENOMEM },
	{ "RC at its deepest", IB_QPT_RC, { 10922, 1, 1, 1, 0 }, { 10922, 1, 10, 1, 56 } },
	{ "RC too deep", IB_QPT_RC, { 10923, 1, 1, 1, 0 }, .error = ENOMEM },
	{ "too much inline data", IB_QPT_RC, { 1, 1, 1, 1, 889 }, .error = EINVAL },
	{ "UC", IB_QPT_UC, { 1, 1, 1, 1, 0 }, { 1, 1, 4, 1, 60 } },
	{ "UD", IB_QPT_UD, { 100, 1, 1, 1, 0 }, { 128, 1, 4, 1, 60 } },
};

TEST_EACH(a_qp, sizes)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp_init_attr *attr = QP_ATTR(cq, .qp_type = row->type, .cap = row->asked);

	if (row->error) {
		assert_error(ib_create_qp(pd, attr), row->error);
		return;
	}
	held(ib_create_qp(pd, attr));
	assert_memory_equal(&attr->cap, &row->granted, sizeof(attr->cap));
}

/* srq.c: mlx5_ib_create_srq(), mlx5_ib_post_srq_recv(), mlx5_ib_modify_srq() */
TEST(an_srq_keeps_the_max_sge_that_was_asked_and_its_size)
{
	struct ib_srq_init_attr init = { .attr = { 16, 2, 0 } };
	struct ib_srq *srq = held(ib_create_srq(new_pd(), &init));
	struct ib_sge list[3] = { 0 };

	assert_true(init.attr.max_wr == 31 && init.attr.max_sge == 2);
	assert_int_equal(
		ib_post_srq_recv(srq, &(struct ib_recv_wr){ .sg_list = list, .num_sge = 3 }, NULL),
		-EINVAL);
	assert_int_equal(ib_modify_srq(srq, &init.attr, IB_SRQ_MAX_WR), -EINVAL);
}

/* wr.c: mlx5_ib_post_send() */
TEST(too_many_entries_are_einval)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq, .cap = { 1, 1, 1, 1, 0 });
	struct ib_sge list[11] = { 0 };

	connect_qp(qp, qp->qp_num);
	assert_int_equal(ib_post_send(qp,
				      &(struct ib_send_wr){ .sg_list = list,
							    .num_sge = 11,
							    .opcode = IB_WR_SEND },
				      NULL),
			 -EINVAL);
}

/* cq.c: mlx5_poll_one() */
TEST(a_failed_completion_has_few_fields)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq);
	struct ib_wc wc, before;

	connect_qp(qp, qp->qp_num);
	assert_ok(try_recv_bytes(qp, 1, &before, 8));
	set_qp_state(qp, IB_QPS_ERR);
	memset(&before, 0x5a, sizeof(before));
	wc = before;
	await_true(ib_poll_cq(cq, 1, &wc) == 1);
	assert_true(wc.wr_id == 1 && wc.status == IB_WC_WR_FLUSH_ERR && wc.qp == qp);
	assert_true(wc.opcode == before.opcode && wc.byte_len == before.byte_len &&
		    wc.wc_flags == before.wc_flags);
}
