// SPDX-License-Identifier: BSD-2-Clause
/* Completion queues: sizes, polling by both APIs, timestamps and overruns. */
#include "support/harness.h"

#include <time.h>

static const struct {
	const char *name;
	int asked, granted;
} sizes[] = {
	{ "1", 1, 1 },	{ "2", 2, 3 },	     { "7", 7, 7 },
	{ "8", 8, 15 }, { "100", 100, 127 }, { "1024", 1024, 2047 },
};

/* One completion for each id, made at once by flushing. */
static void flush_receives(struct endpoint *ep, int first_id, int count)
{
	bring_up(ep, IBV_QPS_INIT);
	set_state(ep->qp, IBV_QPS_ERR);
	for (int i = 0; i < count; i++)
		post_recv(ep, .id = first_id + i);
}

TEST_EACH(a_cq_holds_what_it_says, sizes)
{
	struct endpoint *ep = open_endpoint(.cqe = row->asked, .depth = 2048);

	assert_int_equal(ep->cq->cqe, row->granted);
	flush_receives(ep, 0, row->granted);
	for (int i = 0; i < row->granted; i++)
		expect_wc(ep->cq, i, IBV_WC_WR_FLUSH_ERR);
	assert_false(is_readable(ep->context->async_fd, 0));
}

TEST(a_bad_size_or_vector_is_refused, ALSO_GENERIC)
{
	struct ibv_context *context = open_context();
	int limit = device_limits(context).max_cqe;

	assert_refused(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, limit + 1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(context, 1, NULL, NULL, -1), EINVAL);
	assert_refused(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors), EINVAL);
	owned(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors - 1));
	assert_int_equal(owned(ibv_create_cq(context, limit, NULL, NULL, 0))->cqe, limit);
}

TEST(a_poll_returns_no_more_than_it_is_asked_for)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_wc wc[8] = { [3].wr_id = 99 };

	flush_receives(ep, 0, 5);
	assert_int_equal(ibv_poll_cq(ep->cq, 0, wc), 0);
	assert_int_equal(ibv_poll_cq(ep->cq, 3, wc), 3);
	assert_int_equal(wc[2].wr_id, 2);
	assert_int_equal(wc[3].wr_id, 99);
	assert_int_equal(ibv_poll_cq(ep->cq, 8, wc), 2);
	assert_int_equal(wc[1].wr_id, 4);
	assert_int_equal(ibv_poll_cq(ep->cq, 8, wc), 0);
}

TEST(an_overrun_fails_the_cq_and_its_qps)
{
	struct endpoint *ep = connected_pair(.cqe = is_peer() ? 100 : 7);
	struct endpoint *bystander = connected_endpoint(.cq = ep->cq);

	if (is_peer()) {
		for (int i = 0; i < 10; i++)
			post_send(ep, IBV_WR_SEND);
		return;
	}
	for (int i = 0; i < 10; i++)
		post_recv(ep, .id = i);
	expect_event(ep->context, IBV_EVENT_CQ_ERR, ep->cq);

	struct ibv_async_event first = next_event(ep->context);

	assert_int_equal(first.event_type, IBV_EVENT_QP_FATAL);
	expect_event(ep->context, IBV_EVENT_QP_FATAL,
		     first.element.qp == ep->qp ? bystander->qp : ep->qp);
	ibv_ack_async_event(&first);
	expect_no_event(ep->context);
	assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
	assert_int_equal(state_of(bystander->qp), IBV_QPS_ERR);
	for (int i = 0; i < 7; i++)
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
}

static struct ibv_cq_ex *create_extended(struct ibv_context *context, uint32_t size,
					 uint64_t fields, uint32_t flags)
{
	return ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){
						 .cqe = size,
						 .wc_flags = fields,
						 .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
						 .flags = flags,
					 });
}

static void start_poll(struct ibv_cq_ex *cq)
{
	int error;

	await_true((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 })) != ENOENT);
	assert_ok(error);
}

TEST(a_cq_that_ignores_overruns_harms_nobody)
{
	struct ibv_cq_ex *cq =
		owned(create_extended(open_context(), 7, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN));
	struct endpoint *ep = open_endpoint(.cq = ibv_cq_ex_to_cq(cq));
	struct endpoint *sender = open_endpoint();
	struct ibv_wc wc[32];

	connect_locally(ep, sender);
	for (int i = 0; i < 20; i++) {
		post_recv(ep, .id = i);
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	}
	expect_no_event(ep->context);
	assert_int_equal(state_of(ep->qp), IBV_QPS_RTS);
	assert_in_range(ibv_poll_cq(ep->cq, ARRAY_SIZE(wc), wc), 0, 8);
	post_recv(ep, .id = 100);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);
	expect_wc(ep->cq, 100, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	uint32_t flags;
} threadings[] = { { "locked", 0 }, { "single-threaded", IBV_CREATE_CQ_ATTR_SINGLE_THREADED } };

TEST_EACH(an_extended_cq_gives_every_field, threadings)
{
	start_peer();

	struct ibv_cq_ex *cq =
		owned(create_extended(open_context(), 10, IBV_WC_STANDARD_FLAGS, row->flags));
	struct endpoint *ep =
		connected_endpoint(.type = IBV_QPT_UD, .cq = ibv_cq_ex_to_cq(cq), .global = true);

	assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
	post_recv(ep, .id = 7, .length = 100);
	barrier();
	post_send(ep, IBV_WR_SEND_WITH_IMM, .offset = 100, .length = 5, .imm = 0x1234,
		  .unsignaled = true);
	start_poll(cq);
	assert_int_equal(cq->wr_id, 7);
	assert_int_equal(cq->status, IBV_WC_SUCCESS);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_vendor_err(cq), 0);
	assert_int_equal(ibv_wc_read_byte_len(cq), GRH_SIZE + 5);
	assert_int_equal(ibv_wc_read_imm_data(cq), 0x1234);
	assert_int_equal(ibv_wc_read_qp_num(cq), ep->local.qpn);
	assert_int_equal(ibv_wc_read_src_qp(cq), ep->remote.qpn);
	assert_int_equal(ibv_wc_read_wc_flags(cq), IBV_WC_WITH_IMM | IBV_WC_GRH);
	assert_int_equal(ibv_wc_read_slid(cq), ep->remote.lid);
	assert_int_equal(ibv_wc_read_sl(cq), 0);
	assert_int_equal(ibv_wc_read_dlid_path_bits(cq), 0);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}

TEST_EACH(a_batch_takes_only_what_it_looked_at_and_may_post, threadings)
{
	struct ibv_cq_ex *cq = owned(create_extended(open_context(), 10, 0, row->flags));
	struct endpoint *ep = open_endpoint(.cq = ibv_cq_ex_to_cq(cq));

	flush_receives(ep, 0, 3);
	start_poll(cq);
	assert_int_equal(cq->wr_id, 0);
	assert_int_equal(cq->status, IBV_WC_WR_FLUSH_ERR);
	post_recv(ep, .id = 3);
	assert_ok(ibv_next_poll(cq));
	assert_int_equal(cq->wr_id, 1);
	ibv_end_poll(cq);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_wc(ep->cq, 3, IBV_WC_WR_FLUSH_ERR);
}

TEST(unknown_extensions_are_refused)
{
	struct ibv_context *context = open_context();
	struct ibv_cq_init_attr_ex attr = { .cqe = 1, .comp_mask = 1 << 20 };

	assert_refused(create_extended(context, 1, 1 << 30, 0), EOPNOTSUPP);
	assert_refused(create_extended(context, 1, 0, 1 << 30), EINVAL);
	assert_refused(ibv_create_cq_ex(context, &attr), EINVAL);
	assert_refused(create_extended(context, 0, 0, 0), EINVAL);
	assert_int_equal(ibv_start_poll(owned(create_extended(context, 1, 0, 0)),
					&(struct ibv_poll_cq_attr){ 1 }),
			 EINVAL);
}

static uint64_t device_clock(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_ok(ibv_query_rt_values_ex(context, &values));
	assert_int_equal(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	return values.raw_clock.tv_sec * 1000000000 + values.raw_clock.tv_nsec;
}

static uint64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

TEST(a_timestamp_tells_when_the_work_completed)
{
	const uint64_t slack_ns = 1000000;
	struct ibv_context *context = open_context();
	struct ibv_cq_ex *cq = owned(create_extended(
		context, 10,
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
		0));
	struct endpoint *ep = open_endpoint(.cq = ibv_cq_ex_to_cq(cq)), *sender = open_endpoint();

	connect_locally(ep, sender);
	post_recv(ep);

	uint64_t before = device_clock(context), wall_before = wall_clock();

	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND);

	uint64_t after = device_clock(context), wall_after = wall_clock();

	sleep_ms(QUIET_MS);
	start_poll(cq);
	assert_in_range(ibv_wc_read_completion_ts(cq), before, after);
	assert_in_range(ibv_wc_read_completion_wallclock_ns(cq), wall_before - slack_ns,
			wall_after + slack_ns);
	ibv_end_poll(cq);
}

TEST(the_clock_runs_at_the_advertised_rate)
{
	struct ibv_context *context = open_context();
	struct ibv_device_attr_ex attr;
	int64_t start_ms = now_ms();
	uint64_t start = device_clock(context);

	assert_ok(ibv_query_device_ex(context, NULL, &attr));
	assert_int_not_equal(attr.completion_timestamp_mask, 0);
	assert_int_not_equal(attr.hca_core_clock, 0);
	sleep_ms(QUIET_MS);

	/* The rate is in kHz. */
	uint64_t passed_ms = (device_clock(context) - start) / attr.hca_core_clock;

	assert_in_range(passed_ms, QUIET_MS - 1, now_ms() - start_ms + 1);
}
