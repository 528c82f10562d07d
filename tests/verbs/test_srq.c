// SPDX-License-Identifier: BSD-2-Clause
/* Shared receive queues: sizes, sharing, the limit event, QPs in error, and resizing. */
#include "support/harness.h"

static struct ibv_pd *new_pd(void)
{
	return owned(ibv_alloc_pd(open_context()));
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, uint32_t max_wr, uint32_t max_sge)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { max_wr, max_sge, 0 } });
}

static struct ibv_srq_attr query(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	assert_ok(ibv_query_srq(srq, &attr));
	return attr;
}

static int set_limit(struct ibv_srq *srq, uint32_t limit)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = limit }, IBV_SRQ_LIMIT);
}

static int resize(struct ibv_srq *srq, uint32_t max_wr)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = max_wr }, IBV_SRQ_MAX_WR);
}

/* A QP on an SRQ, and a QP of the same process that sends to it. */
static struct ibv_srq *srq;
static struct endpoint *receiver, *sender;

static void set_up(uint32_t max_wr)
{
	srq = owned(create_srq(new_pd(), max_wr, 2));
	receiver = open_endpoint(.pd = srq->pd, .srq = srq);
	sender = open_endpoint();
	connect_locally(receiver, sender);
}

static void consume(uint64_t id)
{
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	expect_wc(receiver->cq, id, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	struct ibv_srq_attr asked;
} sizes[] = {
	{ "1 by 0", { 1, 0, 0 } },	   { "1 by 1", { 1, 1, 0 } },
	{ "16 by 2", { 16, 2, 0 } },	   { "100 by 3", { 100, 3, 0 } },
	{ "1023 by 16", { 1023, 16, 0 } }, { "with a limit, which is ignored", { 16, 1, 99 } },
};

TEST_EACH(exactly_the_granted_receives_can_be_posted, sizes, ALSO_GENERIC)
{
	struct ibv_pd *pd = new_pd();
	struct ibv_srq_init_attr init = { .srq_context = &init, .attr = row->asked };
	struct ibv_sge list[64] = { 0 };

	srq = owned(ibv_create_srq(pd, &init));
	assert_true(srq->pd == pd && srq->context == pd->context && srq->srq_context == &init);
	assert_true(init.attr.max_wr >= row->asked.max_wr);
	assert_in_range(init.attr.max_sge, row->asked.max_sge, ARRAY_SIZE(list) - 1);
	if (!on_mlx5())
		assert_int_equal(query(srq).max_wr, init.attr.max_wr);
	assert_int_equal(query(srq).max_sge, init.attr.max_sge);
	assert_int_equal(query(srq).srq_limit, 0);

	struct endpoint *ep = open_endpoint(.pd = pd, .srq = srq);

	assert_int_equal(try_recv(ep, .sges = list, .sge_count = init.attr.max_sge + 1), EINVAL);
	for (uint32_t i = 0; i < init.attr.max_wr; i++)
		post_recv(ep, .sges = list, .sge_count = init.attr.max_sge);
	assert_int_equal(try_recv(ep), ENOMEM);
}

TEST(the_advertised_limits_are_exact, ALSO_GENERIC)
{
	struct ibv_pd *pd = new_pd();
	struct ibv_device_attr limits = device_limits(pd->context);

	assert_int_equal(query(owned(create_srq(pd, limits.max_srq_wr, 1))).max_wr,
			 limits.max_srq_wr);
	assert_int_equal(query(owned(create_srq(pd, 1, limits.max_srq_sge))).max_sge,
			 limits.max_srq_sge);

	/* Failures must leave this PD unused, or it could not be deallocated. */
	pd = new_pd();
	if (!on_mlx5())
		assert_refused(create_srq(pd, 0, 1), EINVAL);
	assert_refused(create_srq(pd, limits.max_srq_wr + 1, 1), EINVAL);
	assert_refused(create_srq(pd, 1, limits.max_srq_sge + 1), EINVAL);
	assert_refused(create_srq(pd, UINT32_MAX, UINT32_MAX), EINVAL);
	destroy(pd);
}

TEST(the_extended_call_makes_a_basic_srq, ONLY_GENERIC)
{
	struct ibv_pd *pd = new_pd();
	struct ibv_srq_init_attr_ex attr = {
		.attr = { 10, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_BASIC,
		.pd = pd,
	};

	srq = owned(ibv_create_srq_ex(pd->context, &attr));
	assert_int_equal(query(srq).max_wr, attr.attr.max_wr);
	attr.comp_mask = IBV_SRQ_INIT_ATTR_TYPE;
	assert_refused(ibv_create_srq_ex(pd->context, &attr), EINVAL);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	uint32_t header;
} types[] = { { "RC", IBV_QPT_RC, 0 }, { "UD", IBV_QPT_UD, GRH_SIZE } };

TEST_EACH(qps_take_receives_in_order, types)
{
	struct endpoint *eps[3];

	start_peer();
	srq = owned(create_srq(new_pd(), 32, 1));
	for (int i = 0; i < 3; i++)
		eps[i] = connected_endpoint(.type = row->type, .pd = srq->pd, .srq = srq);
	for (size_t i = 0; i < 30; i++)
		post_recv(eps[0], .id = i, .offset = 200 * i, .length = 200);
	for (size_t i = 0; i < 30; i++) {
		struct endpoint *ep = eps[i * i % 3];

		barrier();
		if (is_peer()) {
			fill_pattern(ep->buf, 100, i);
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 100);
		} else {
			assert_int_equal(expect_wc(ep->cq, i, IBV_WC_SUCCESS).qp_num,
					 ep->local.qpn);
			assert_pattern(eps[0]->buf + 200 * i + row->header, 100, i);
		}
	}
}

/* The short message claims its receive later, and completes it earlier. */
TEST(receives_may_complete_out_of_order)
{
	const size_t length = 4 * MIB;

	start_peer();
	srq = owned(create_srq(new_pd(), 3, 1));

	struct endpoint *bulk = connected_endpoint(.pd = srq->pd, .srq = srq, .size = 3 * length);
	struct endpoint *small = connected_endpoint(.pd = srq->pd, .srq = srq, .cq = bulk->cq);

	if (is_peer()) {
		fill_pattern(bulk->buf, length, length);
		fill_pattern(small->buf, 8, 8);
		barrier();
		post_send(bulk, IBV_WR_SEND, .length = length);
		for (int i = 0; i < 20; i++)
			post_send(small, IBV_WR_SEND, .length = 8);
		return;
	}
	for (size_t slot = 0; slot < 3; slot++)
		post_recv(bulk, .id = slot, .offset = slot * length, .length = length);
	barrier();
	for (int i = 0; i < 21; i++) {
		struct ibv_wc wc = next_wc(bulk->cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_pattern(bulk->buf + wc.wr_id * length, wc.byte_len, wc.byte_len);
		post_recv(bulk, .id = wc.wr_id, .offset = wc.wr_id * length, .length = length);
	}
}

TEST(an_empty_srq_makes_the_sender_wait)
{
	set_up(4);
	post_send(sender, IBV_WR_SEND);
	expect_no_wc(sender->cq);
	post_recv(receiver);
	expect_wc(sender->cq, 0, IBV_WC_SUCCESS);
}

TEST(a_slot_is_freed_by_polling_or_by_destroying_the_qp)
{
	set_up(4);
	while (!try_recv(receiver))
		continue;
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	assert_int_equal(try_recv(receiver), ENOMEM);
	expect_wc(receiver->cq, 0, IBV_WC_SUCCESS);
	post_recv(receiver);
	assert_int_equal(try_recv(receiver), ENOMEM);
	destroy(receiver->qp);
	post_recv(receiver);
	assert_int_equal(try_recv(receiver), ENOMEM);
}

TEST(a_qp_on_an_srq_has_no_receive_queue, ALSO_GENERIC)
{
	struct ibv_recv_wr wr = { 0 }, *bad;

	set_up(4);
	assert_ptr_equal(receiver->qp->srq, srq);
	assert_int_equal(receiver->cap.max_recv_wr, 0);
	assert_int_equal(ibv_post_recv(receiver->qp, &wr, &bad), on_mlx5() ? ENOMEM : EINVAL);
	assert_ptr_equal(bad, &wr);
}

TEST(receives_are_checked_against_the_pd_of_the_srq)
{
	set_up(4);

	struct endpoint *other = open_endpoint(.pd = owned(ibv_alloc_pd(srq->context)), .srq = srq);

	connect_locally(other, other);
	post_recv(receiver, .id = 1, .length = 8);
	post_recv(other, .id = 2, .length = 8);
	post_send(other, IBV_WR_SEND, .length = 8, .unsignaled = true);
	expect_wc(other->cq, 1, IBV_WC_SUCCESS);
	post_send(other, IBV_WR_SEND, .length = 8, .unsignaled = true);
	expect_wc(other->cq, 2, IBV_WC_LOC_PROT_ERR);
}

TEST(the_limit_event_comes_once_when_fewer_remain)
{
	set_up(16);
	for (int i = 0; i < 6; i++)
		post_recv(receiver, .id = i);
	assert_ok(set_limit(srq, 4));
	consume(0);
	consume(1);
	expect_no_event(srq->context);
	assert_int_equal(query(srq).srq_limit, 4);
	consume(2);
	expect_event(srq->context, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
	assert_int_equal(query(srq).srq_limit, 0);
	consume(3);
	expect_no_event(srq->context);

	assert_ok(set_limit(srq, 10));
	consume(4);
	expect_event(srq->context, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
}

TEST(a_limit_of_zero_disarms)
{
	set_up(16);
	post_recv(receiver);
	assert_ok(set_limit(srq, 1));
	assert_ok(set_limit(srq, 0));
	consume(0);
	expect_no_event(srq->context);
}

TEST(a_bad_modification_changes_nothing, ONLY_GENERIC)
{
	set_up(16);

	uint32_t max_wr = query(srq).max_wr;
	struct ibv_srq_attr both = { .max_wr = 100, .srq_limit = 1000 };

	assert_ok(set_limit(srq, max_wr));
	assert_int_equal(set_limit(srq, max_wr + 1), EINVAL);
	assert_int_equal(ibv_modify_srq(srq, &both, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
	assert_int_equal(ibv_modify_srq(srq, &both, 1 << 10), EINVAL);
	assert_int_equal(resize(srq, 0), EINVAL);
	assert_int_equal(resize(srq, device_limits(srq->context).max_srq_wr + 1), EINVAL);
	assert_int_equal(query(srq).max_wr, max_wr);
	assert_int_equal(query(srq).srq_limit, max_wr);
}

TEST(a_qp_in_error_leaves_the_receives_to_the_others)
{
	set_up(16);

	struct endpoint *failing = open_endpoint(.pd = srq->pd, .srq = srq);

	connect_locally(failing, failing);
	post_recv(receiver, .id = 1);
	set_state(failing->qp, IBV_QPS_ERR);
	expect_event(srq->context, IBV_EVENT_QP_LAST_WQE_REACHED, failing->qp);
	set_state(failing->qp, IBV_QPS_ERR);
	post_recv(receiver, .id = 2);
	expect_no_wc(failing->cq);
	expect_no_event(srq->context);
	consume(1);
	consume(2);
}

TEST(a_receive_that_is_too_small_fails_only_its_qp)
{
	set_up(16);
	post_recv(receiver, .id = 1, .length = 7);
	post_recv(receiver, .id = 2, .length = 8);
	complete_send(sender, IBV_WC_REM_INV_REQ_ERR, IBV_WR_SEND, .length = 8);
	expect_wc(receiver->cq, 1, IBV_WC_LOC_LEN_ERR);
	expect_event(srq->context, IBV_EVENT_QP_LAST_WQE_REACHED, receiver->qp);

	receiver = open_endpoint(.pd = srq->pd, .srq = srq);
	sender = open_endpoint();
	connect_locally(receiver, sender);
	consume(2);
}

TEST(a_resize_keeps_the_posted_receives, ONLY_GENERIC)
{
	uint64_t posted = 0, consumed = 0;

	set_up(7);
	assert_true(device_limits(srq->context).device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
	for (int i = 0; i < 5; i++) {
		post_recv(receiver, .id = posted++);
		consume(consumed++);
	}
	while (!try_recv(receiver, .id = posted))
		posted++;
	assert_int_equal(resize(srq, posted - consumed - 1), EINVAL);
	assert_ok(resize(srq, 100));
	assert_true(query(srq).max_wr >= 100);
	while (!try_recv(receiver, .id = posted))
		posted++;
	assert_int_equal(posted - consumed, query(srq).max_wr);
	while (posted - consumed > 3)
		consume(consumed++);
	assert_ok(resize(srq, 3));
	assert_in_range(query(srq).max_wr, 3, 99);
	while (consumed < posted)
		consume(consumed++);
}

TEST(a_resize_keeps_receives_that_have_completed_but_are_not_polled, ONLY_GENERIC)
{
	set_up(7);
	for (int i = 0; i < 6; i++)
		post_recv(receiver, .id = i);
	for (int i = 0; i < 3; i++)
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	assert_ok(resize(srq, 50));
	for (int i = 0; i < 3; i++)
		expect_wc(receiver->cq, i, IBV_WC_SUCCESS);
	for (int i = 3; i < 6; i++)
		consume(i);
	for (uint32_t i = 0; i < query(srq).max_wr; i++)
		post_recv(receiver);
	assert_int_equal(try_recv(receiver), ENOMEM);
}
