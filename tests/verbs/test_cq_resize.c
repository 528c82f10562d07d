// SPDX-License-Identifier: BSD-2-Clause
/* ibv_resize_cq, rule by rule. */
#include "support/harness.h"

#include <limits.h>

/* The CQ under test belongs to a QP in the error state, where each post completes at once. */
static struct endpoint *ep;
static uint64_t added, taken;

static void set_up(int size)
{
	ep = open_endpoint(.cqe = size, .depth = 2048, .channel = true);
	bring_up(ep, IBV_QPS_INIT);
	set_state(ep->qp, IBV_QPS_ERR);
}

static void add(int count)
{
	while (count--)
		post_recv(ep, .id = added++);
}

static void take(int count)
{
	while (count--)
		expect_wc(ep->cq, taken++, IBV_WC_WR_FLUSH_ERR);
}

static void take_all(void)
{
	struct ibv_wc wc;

	take(added - taken);
	assert_int_equal(ibv_poll_cq(ep->cq, 1, &wc), 0);
	assert_false(is_readable(ep->context->async_fd, 0));
}

static const struct {
	const char *name;
	int before, polled, unpolled, asked, granted;
} resizes[] = {
	{ "grow when empty", 1, 0, 0, 100, 127 },
	{ "shrink when empty", 127, 0, 0, 1, 1 },
	{ "to a power of two", 7, 0, 3, 8, 15 },
	{ "to the same size", 15, 3, 15, 15, 15 },
	{ "grow when full", 7, 0, 7, 1000, 1023 },
	{ "shrink to the unpolled count", 127, 0, 10, 10, 15 },
	{ "shrink until full", 127, 0, 7, 7, 7 },
	{ "grow when wrapped", 15, 13, 6, 100, 127 },
	{ "shrink when wrapped", 15, 13, 6, 7, 7 },
	{ "after many laps", 3, 1001, 3, 20, 31 },
};

TEST_EACH(entries_keep_their_order_and_the_new_size_is_real, resizes)
{
	set_up(row->before);
	for (int i = 0; i < row->polled; i++) {
		add(1);
		take(1);
	}
	add(row->unpolled);
	assert_ok(ibv_resize_cq(ep->cq, row->asked));
	assert_int_equal(ep->cq->cqe, row->granted);
	for (int lap = 0; lap < 3; lap++) {
		add(row->granted - (int)(added - taken));
		take_all();
	}
}

TEST(a_bad_size_is_refused_and_changes_nothing, ALSO_GENERIC)
{
	set_up(100);

	/* 8 and 9 would be rounded up to enough, but the request is what counts. */
	const int bad_sizes[] = { INT_MIN, -1, 0, 1,
				  7,	   8,  9, device_limits(ep->context).max_cqe + 1,
				  INT_MAX };

	add(10);
	for (size_t i = 0; i < ARRAY_SIZE(bad_sizes); i++) {
		assert_int_equal(ibv_resize_cq(ep->cq, bad_sizes[i]), EINVAL);
		assert_int_equal(ep->cq->cqe, 127);
	}
	add(117);
	assert_int_equal(ibv_resize_cq(ep->cq, 126), EINVAL);
	take_all();
	assert_int_equal(ibv_resize_cq(ep->cq, 0), EINVAL);
}

TEST(the_limit_itself_is_granted)
{
	set_up(1);
	add(1);
	assert_ok(ibv_resize_cq(ep->cq, device_limits(ep->context).max_cqe));
	assert_int_equal(ep->cq->cqe, device_limits(ep->context).max_cqe);
	take_all();
}

TEST(a_shrunk_cq_overruns_at_its_new_size)
{
	set_up(100);
	assert_ok(ibv_resize_cq(ep->cq, 3));
	add(4);
	expect_event(ep->context, IBV_EVENT_CQ_ERR, ep->cq);
}

TEST(arming_survives)
{
	set_up(7);
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	assert_ok(ibv_resize_cq(ep->cq, 100));
	expect_no_cq_event(ep->cq);
	add(1);
	assert_ok(ibv_resize_cq(ep->cq, 1));
	expect_cq_event(ep->cq);
	take_all();
	add(1);
	expect_no_cq_event(ep->cq);
}

TEST(solicited_arming_survives_as_solicited)
{
	ep = open_endpoint(.channel = true);
	connect_locally(ep, ep);
	assert_ok(ibv_req_notify_cq(ep->cq, 1));
	assert_ok(ibv_resize_cq(ep->cq, 1000));
	post_recv(ep);
	post_send(ep, IBV_WR_SEND);
	expect_no_cq_event(ep->cq);
	post_recv(ep);
	post_send(ep, IBV_WR_SEND, .flags = IBV_SEND_SOLICITED);
	expect_cq_event(ep->cq);
}

TEST(a_shrink_frees_memory)
{
	const int large = 131071;

	set_up(large);
	for (int i = 0; i < large; i++) {
		add(1);
		take(1);
	}

	size_t before = resident_bytes();

	assert_ok(ibv_resize_cq(ep->cq, 1));
	assert_true(resident_bytes() + large * 16 < before);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
} posted_work[] = {
	{ "UD SEND", IBV_QPT_UD, IBV_WR_SEND },	     { "UC SEND", IBV_QPT_UC, IBV_WR_SEND },
	{ "RC SEND", IBV_QPT_RC, IBV_WR_SEND },	     { "RC WRITE", IBV_QPT_RC, IBV_WR_RDMA_WRITE },
	{ "RC READ", IBV_QPT_RC, IBV_WR_RDMA_READ },
};

TEST_EACH(work_just_posted_counts_as_unpolled, posted_work, ALSO_WITHOUT_PROCESS_VM)
{
	ep = connected_pair(.type = row->type);
	for (int i = 0; is_peer() && i < 10; i++)
		post_recv(ep, .length = 100);
	barrier();
	if (is_peer())
		return;
	for (int i = 0; i < 10; i++)
		post_send(ep, row->opcode, .id = i, .length = 8);
	assert_int_equal(ibv_resize_cq(ep->cq, 1), EINVAL);
	assert_int_equal(ibv_resize_cq(ep->cq, 9), EINVAL);
	assert_ok(ibv_resize_cq(ep->cq, 10));
	for (int i = 0; i < 10; i++)
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
}

TEST(work_counts_again_after_its_qp_was_idle)
{
	ep = connected_pair();
	for (int i = 0; is_peer() && i < 9; i++)
		post_recv(ep, .length = 8);
	barrier();
	if (is_peer())
		return;
	for (int round = 0; round < 3; round++) {
		stop_peer();
		/* A SEND waits for the peer, where a WRITE might not. */
		for (int i = 0; i < 3; i++)
			post_send(ep, IBV_WR_SEND, .id = i);
		for (int attempt = 0; attempt < 2; attempt++)
			assert_int_equal(ibv_resize_cq(ep->cq, 2), EINVAL);
		continue_peer();
		for (int i = 0; i < 3; i++)
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		assert_ok(ibv_resize_cq(ep->cq, 2));
		assert_ok(ibv_resize_cq(ep->cq, 10));
	}
}

TEST(messages_that_have_been_sent_count_as_unpolled)
{
	ep = connected_pair(.type = IBV_QPT_UD);
	for (int i = 0; i < 20; i++)
		post_recv(ep, .id = i, .length = 100);
	barrier();
	for (int i = 0; is_peer() && i < 10; i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	barrier();
	if (is_peer())
		return;
	assert_int_equal(ibv_resize_cq(ep->cq, 9), EINVAL);
	/* The other ten receives have no message, so they do not count. */
	assert_ok(ibv_resize_cq(ep->cq, 10));
	for (int i = 0; i < 10; i++)
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
}

TEST(unsignaled_work_does_not_count)
{
	ep = connected_pair();
	for (int i = 0; i < 10; i++)
		post_send(ep, IBV_WR_RDMA_WRITE, .id = i, .unsignaled = i < 9);
	assert_ok(ibv_resize_cq(ep->cq, 1));
	expect_wc(ep->cq, 9, IBV_WC_SUCCESS);
}

TEST(moved_entries_still_free_their_send_slots)
{
	ep = connected_pair(.depth = 8);
	for (int round = 0; round < 4; round++) {
		for (uint32_t i = 0; i < ep->cap.max_send_wr; i++)
			post_send(ep, IBV_WR_RDMA_WRITE, .id = i);
		assert_ok(ibv_resize_cq(ep->cq, round % 2 ? 100 : 1000));
		assert_int_equal(try_send(ep, IBV_WR_RDMA_WRITE), ENOMEM);
		for (uint32_t i = 0; i < ep->cap.max_send_wr; i++)
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
	}
}

TEST(an_extended_cq_keeps_its_entries_and_timestamps)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 3, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_BYTE_LEN
	};
	struct ibv_cq_ex *cq = owned(ibv_create_cq_ex(open_context(), &attr));
	struct endpoint *sender = open_endpoint();
	uint64_t previous = 0;

	ep = open_endpoint(.cq = ibv_cq_ex_to_cq(cq));
	connect_locally(ep, sender);
	for (int i = 0; i < 3; i++) {
		post_recv(ep, .id = i, .length = i);
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .length = i);
	}
	assert_ok(ibv_resize_cq(ep->cq, 50));
	assert_int_equal(cq->cqe, 63);
	for (int i = 0; i < 3; i++) {
		assert_ok(i ? ibv_next_poll(cq)
			    : ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
		assert_int_equal(cq->wr_id, i);
		assert_int_equal(ibv_wc_read_byte_len(cq), i);
		assert_true(ibv_wc_read_completion_ts(cq) > previous);
		previous = ibv_wc_read_completion_ts(cq);
	}
	ibv_end_poll(cq);
}
