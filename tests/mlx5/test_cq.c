// SPDX-License-Identifier: BSD-2-Clause
/* The ring of a CQ: its entry sizes, arming by doorbell, overruns and resizing. */
#include "rings.h"

static struct direct with_cq(int entries, uint16_t entry_size, uint32_t flags)
{
	struct ibv_context *context = open_context();
	struct ibv_pd *pd = owned(ibv_alloc_pd(context));
	struct ibv_cq_init_attr_ex attr = { .cqe = entries,
					    .channel = owned(ibv_create_comp_channel(context)),
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					    .flags = flags };
	struct mlx5dv_cq_init_attr dv = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					  .cqe_size = entry_size };
	struct ibv_cq_ex *cq = owned(mlx5dv_create_cq(context, &attr, &dv));
	struct endpoint *ep =
		open_endpoint(.pd = pd, .cq = ibv_cq_ex_to_cq(cq), .signal_all = true);

	connect_locally(ep, ep);
	return take_endpoint(ep);
}

static uint16_t nop(struct direct *d)
{
	return ring_send(&d->qp, wqe_of(MLX5_OPCODE_NOP, 0));
}

static void await_entries(const struct direct *d, uint32_t count)
{
	struct ring_cq last = d->cq;

	last.taken += count - 1;
	await_true(has_cqe(&last));
}

static const struct {
	const char *name;
	uint16_t entry_size;
	uint32_t length;
	uint8_t scatter;
} sizes[] = {
	{ "32_in_64", 64, 32, MLX5_INLINE_SCATTER_32 },
	{ "33_in_64", 64, 33, 0 },
	{ "64_in_128", 128, 64, MLX5_INLINE_SCATTER_64 },
	{ "65_in_128", 128, 65, 0 },
};

static void check_scatter(const struct cqe *cqe, uint8_t scatter, const void *buffer,
			  uint32_t length)
{
	assert_int_equal(cqe->good.op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64),
			 scatter);
	if (scatter)
		buffer = scatter == MLX5_INLINE_SCATTER_32 ? (void *)&cqe->good : cqe->data;
	assert_pattern(buffer, length, 1);
}

TEST_EACH(small_data_is_in_the_cqe, sizes)
{
	struct direct d = with_cq(8, row->entry_size, 0);
	struct wqe read = wqe_of(MLX5_OPCODE_RDMA_READ, 0);
	struct cqe cqe;

	assert_int_equal(d.cq.dv.cqe_size, row->entry_size);
	fill_pattern(d.ep->buf, row->length, 1);
	ring_recv(&d.qp, sge_at(d.ep, 100, 100));
	ring_send(&d.qp, send_of(sge_at(d.ep, 0, row->length)));
	cqe = expect_cqe(&d.cq, MLX5_CQE_RESP_SEND, 0);
	check_scatter(&cqe, row->scatter, d.ep->buf + 100, row->length);
	expect_cqe(&d.cq, MLX5_CQE_REQ, 0);

	add_remote(&read, d.ep->remote.addr, d.ep->remote.rkey);
	add_pointer(&read, sge_at(d.ep, 200, row->length));
	cqe = expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, read));
	check_scatter(&cqe, row->scatter, d.ep->buf + 200, row->length);
}

static void expect_armed_event(struct direct *d)
{
	expect_cq_event(d->ep->cq);
	d->cq.events++;
}

TEST(a_doorbell_arms_for_one_event)
{
	struct direct d = with_cq(8, 64, 0);

	for (int round = 0; round < 5; round++) {
		ring_arm(&d.cq, false);
		expect_no_cq_event(d.ep->cq);
		expect_cqe(&d.cq, MLX5_CQE_REQ, nop(&d));
		expect_armed_event(&d);
		expect_cqe(&d.cq, MLX5_CQE_REQ, nop(&d));
	}
	expect_no_cq_event(d.ep->cq);
}

TEST(arming_behind_an_entry_fires_at_once)
{
	struct direct d = with_cq(8, 64, 0);

	nop(&d);
	await_entries(&d, 1);
	expect_no_cq_event(d.ep->cq);
	ring_arm(&d.cq, false);
	expect_armed_event(&d);
}

/* UCX does not poll again after arming, and would sleep for ever. */
TEST(arming_by_verbs_behind_an_entry_fires_at_once)
{
	struct direct d = with_cq(8, 64, 0);

	expect_cqe(&d.cq, MLX5_CQE_REQ, nop(&d));
	assert_ok(ibv_req_notify_cq(d.ep->cq, 0));
	expect_no_cq_event(d.ep->cq);
	nop(&d);
	expect_cq_event(d.ep->cq);
	assert_ok(ibv_req_notify_cq(d.ep->cq, 0));
	expect_cq_event(d.ep->cq);
}

TEST(arming_for_solicited_entries_passes_over_others)
{
	struct direct d = with_cq(8, 64, 0);
	struct wqe solicited = send_of(sge_at(d.ep, 0, 8));

	nop(&d);
	await_entries(&d, 1);
	ring_arm(&d.cq, true);
	nop(&d);
	await_entries(&d, 2);
	expect_no_cq_event(d.ep->cq);
	control_of(&solicited)->fm_ce_se |= MLX5_WQE_CTRL_SOLICITED;
	ring_recv(&d.qp, sge_at(d.ep, 100, 8));
	ring_send(&d.qp, solicited);
	expect_armed_event(&d);
}

TEST(a_consumer_index_that_stays_behind_overruns)
{
	struct direct d = with_cq(3, 64, 0);

	d.cq.hides_index = true;
	for (int i = 0; i < 5; i++)
		nop(&d);
	expect_event(d.ep->context, IBV_EVENT_CQ_ERR, d.ep->cq);
}

TEST(a_cq_that_ignores_overruns_needs_no_consumer_index)
{
	struct direct d = with_cq(3, 64, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);

	d.cq.hides_index = true;
	for (int i = 0; i < 50; i++)
		expect_cqe(&d.cq, MLX5_CQE_REQ, nop(&d));
}

TEST(a_resize_carries_the_unpolled_entries_over)
{
	struct direct d = with_cq(7, 128, 0);
	uint32_t taken;

	for (int i = 0; i < 6; i++)
		expect_cqe(&d.cq, MLX5_CQE_REQ, nop(&d));
	for (int i = 0; i < 5; i++)
		nop(&d);
	await_entries(&d, 5);
	taken = d.cq.taken;
	assert_int_equal(ibv_resize_cq(d.ep->cq, 4), EINVAL);
	assert_ok(ibv_resize_cq(d.ep->cq, 20));

	d.cq = take_cq(d.ep->cq);
	assert_int_equal(d.cq.dv.cqe_cnt, 32);
	assert_int_equal(d.cq.taken, taken + 1);
	for (uint16_t counter = 6; counter < 11; counter++)
		expect_cqe(&d.cq, MLX5_CQE_REQ, counter);
	assert_ok(ibv_resize_cq(d.ep->cq, 1));

	d.cq = take_cq(d.ep->cq);
	for (int i = 0; i < 10; i++)
		expect_cqe(&d.cq, MLX5_CQE_REQ, nop(&d));
}

TEST(bad_attributes_are_refused)
{
	struct ibv_context *context = open_context();
	struct ibv_cq_init_attr_ex attr = { .cqe = 8 };
	struct mlx5dv_cq_init_attr dv = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					  .cqe_size = 96 };

	assert_refused(mlx5dv_create_cq(context, &attr, &dv), EINVAL);
	dv.comp_mask = 1 << 9;
	assert_refused(mlx5dv_create_cq(context, &attr, &dv), EINVAL);
}
