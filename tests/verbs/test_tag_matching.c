// SPDX-License-Identifier: BSD-2-Clause
/* Tag-matching SRQs, by rdma-core's Documentation/tag_matching.md and its mlx5 provider. */
#include "tags.h"

enum {
	UNEXPECTED_ID = 100,
	OP_ID = 101,
	UNEXPECTED_AT = 32768,
	SHORT = 100,
	HUGE = 8 << 20, /* more than a link holds for a stopped receiver */
};

static struct ibv_srq *srq;
static struct endpoint *receiver, *sender;

/* The test's own process receives, and its peer sends. */
static struct endpoint *tag_pair(void)
{
	start_peer();
	if (is_peer())
		return connected_endpoint();
	srq = open_tag_srq();
	receiver = connect_endpoint(tag_endpoint(srq));
	post_recv(receiver, .id = UNEXPECTED_ID, .offset = UNEXPECTED_AT, .length = KIB);
	return receiver;
}

/* Another QP for the SRQ, with a sender in this process that an RNR NAK would fail. */
static void connect_here(void)
{
	srq = srq ?: open_tag_srq();
	receiver = tag_endpoint(srq, .depth = 4, .wr_api = true);
	sender = open_endpoint(.rnr_retry = 0);
	connect_locally(receiver, sender);
}

/* The buffer of tag N is the Nth 4 KiB, and N is its wr_id. */
static int try_tag(uint64_t tag, uint32_t length, struct ibv_ops_wr *op)
{
	struct ibv_sge sge = sge_at(receiver, tag * 4 * KIB, length);

	op->opcode = IBV_WR_TAG_ADD;
	op->tm.add = (typeof(op->tm.add)){ tag, &sge, 1, tag, UINT64_MAX };
	return post_op(srq, op);
}

/* Returns its handle. */
static uint32_t add_tag(uint64_t tag, uint32_t length)
{
	struct ibv_ops_wr op = { 0 };

	assert_ok(try_tag(tag, length, &op));
	return op.tm.handle;
}

static void delete_tag(uint32_t handle, int flags)
{
	assert_ok(post_op(srq, &(struct ibv_ops_wr){ OP_ID, .opcode = IBV_WR_TAG_DEL,
						     .flags = flags, .tm.handle = handle }));
}

static void report_unexpected(uint32_t count)
{
	assert_ok(post_op(srq, &(struct ibv_ops_wr){ .opcode = IBV_WR_TAG_SYNC,
						     .flags = IBV_OPS_TM_SYNC,
						     .tm.unexpected_cnt = count }));
}

static void expect_room_for_tags(int count)
{
	for (int i = 0; i < count; i++)
		add_tag(9, KIB);
	assert_int_equal(try_tag(9, KIB, &(struct ibv_ops_wr){ 0 }), ENOMEM);
}

static void send_eager(struct endpoint *ep, uint64_t tag)
{
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = write_eager(ep, tag, SHORT, tag));
}

static void expect_match(uint64_t tag)
{
	struct ibv_wc_tm_info info;
	const struct ibv_wc wc = next_tag_wc(&info);

	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.wr_id, tag);
	assert_int_equal(wc.opcode, IBV_WC_TM_RECV);
	assert_int_equal(wc.wc_flags, MATCHED);
	assert_int_equal(wc.byte_len, SHORT);
	assert_int_equal(info.tag, tag);
	assert_int_equal(info.priv, CONTEXT);
	assert_pattern(receiver->buf + tag * 4 * KIB, SHORT, tag);
}

static void expect_match_then_data(uint64_t tag, uint32_t length, uint64_t seed)
{
	expect_tag_wc(tag, IBV_WC_SUCCESS, IBV_WC_TM_MATCH);
	assert_int_equal(expect_tag_wc(tag, IBV_WC_SUCCESS, IBV_WC_TM_DATA_VALID).byte_len, length);
	assert_pattern(receiver->buf + tag * 4 * KIB, length, seed);
}

TEST(an_unreliable_qp_cannot_match_tags)
{
	struct ibv_srq_init_attr_ex attr = srq_attr(owned(ibv_alloc_pd(open_context())));
	struct ibv_qp_init_attr qp = { .send_cq = attr.cq, .recv_cq = attr.cq };

	qp.srq = owned(ibv_create_srq_ex(attr.pd->context, &attr));
	for (qp.qp_type = IBV_QPT_UC; qp.qp_type <= IBV_QPT_UD; qp.qp_type++)
		assert_refused(ibv_create_qp(attr.pd, &qp), EINVAL);
}

TEST(messages_land_by_tag_and_not_by_order, ALSO_ETHERNET)
{
	struct endpoint *ep = tag_pair();

	for (uint64_t tag = 1; tag <= 3 && !is_peer(); tag++)
		add_tag(tag, KIB);
	barrier();
	for (uint64_t tag = 3; tag >= 1; tag--)
		is_peer() ? send_eager(ep, tag) : expect_match(tag);
}

TEST(a_message_of_several_packets_completes_its_match_and_its_data_apart)
{
	struct endpoint *ep = tag_pair();

	if (!is_peer())
		add_tag(1, 4 * KIB);
	barrier();
	if (is_peer())
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND,
			      .length = write_eager(ep, 1, KIB, 7));
	else
		expect_match_then_data(1, KIB, 7);
}

TEST(a_tag_waits_until_the_unexpected_have_been_seen)
{
	struct endpoint *ep = tag_pair();
	struct ibv_ops_wr add = { .wr_id = 50, .flags = IBV_OPS_SIGNALED };
	struct ibv_ops_wr sync = { 51, .opcode = IBV_WR_TAG_SYNC,
				   .flags = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC,
				   .tm.unexpected_cnt = 1 };

	if (is_peer()) {
		send_eager(ep, 2);
		barrier();
		send_eager(ep, 2);
		return;
	}
	expect_tag_wc(UNEXPECTED_ID, IBV_WC_SUCCESS, 0);
	assert_pattern(ep->buf + UNEXPECTED_AT + sizeof(struct ibv_tmh), SHORT, 2);
	assert_ok(try_tag(2, KIB, &add));
	expect_tag_wc(50, IBV_WC_SUCCESS, IBV_WC_TM_SYNC_REQ);
	assert_ok(post_op(srq, &sync));
	expect_tag_wc(51, IBV_WC_SUCCESS, 0);
	barrier();
	expect_match(2);
}

TEST(a_deleted_tag_matches_no_more_and_frees_its_place)
{
	struct endpoint *ep = tag_pair();
	uint32_t handle;

	if (is_peer()) {
		barrier();
		send_eager(ep, 1);
		return;
	}
	handle = add_tag(1, KIB);
	expect_room_for_tags(TAGS - 1);
	delete_tag(handle, 0);
	expect_room_for_tags(1);
	barrier();
	expect_tag_wc(UNEXPECTED_ID, IBV_WC_SUCCESS, 0);
}

/* libmlx5 frees an entry in handle_tag_matching(), which is part of a poll. */
TEST(a_matched_tag_keeps_its_handle_until_the_poll)
{
	uint32_t handle;

	connect_here();
	handle = add_tag(1, KIB);
	send_eager(sender, 1);
	expect_room_for_tags(TAGS - 1);
	delete_tag(handle, IBV_OPS_SIGNALED);
	expect_match(1);
	expect_room_for_tags(0);
	expect_tag_wc(OP_ID, IBV_WC_TM_ERR, 0);
	expect_room_for_tags(1);
}

TEST(operations_are_outstanding_until_the_poll)
{
	struct ibv_ops_wr sync = { OP_ID, .opcode = IBV_WR_TAG_SYNC, .flags = IBV_OPS_SIGNALED };

	srq = open_tag_srq();
	for (int i = 0; i < MAX_OPS; i++)
		assert_ok(post_op(srq, &sync));
	assert_int_equal(post_op(srq, &sync), ENOMEM);
	expect_tag_wc(OP_ID, IBV_WC_SUCCESS, 0);
	assert_ok(post_op(srq, &sync));
}

/* providers/mlx5/qp.c: mlx5_post_srq_ops() asks mlx5_wq_overflow() about its own QP. */
TEST(more_unsignaled_operations_than_a_card_takes_are_explained)
{
	struct ibv_ops_wr sync = { OP_ID, .opcode = IBV_WR_TAG_SYNC };

	srq = open_tag_srq();
	capture_stderr();
	for (int i = 1; i <= 2 * MAX_OPS; i++) {
		sync.flags = i == MAX_OPS ? IBV_OPS_SIGNALED : 0;
		assert_ok(post_op(srq, &sync));
		if (sync.flags)
			expect_tag_wc(OP_ID, IBV_WC_SUCCESS, 0);
	}
	assert_string_equal(captured_stderr(), "");
	capture_stderr();
	assert_ok(post_op(srq, &sync));
	assert_non_null(strstr(captured_stderr(), "a ConnectX would give ENOMEM"));
}

TEST(a_rendezvous_is_fetched_and_finished_by_the_device, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = tag_pair();

	if (!is_peer())
		add_tag(1, 16 * KIB);
	barrier();
	if (is_peer())
		send_rendezvous(ep, 1, 10000, 9);
	else
		expect_match_then_data(1, 10000, 9);
}

TEST(a_rendezvous_that_does_not_fit_is_left_to_the_program)
{
	connect_here();
	add_tag(1, KIB);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND,
		      .length = write_rendezvous(sender, 1, KIB + 1, 0));
	expect_tag_wc(1, IBV_WC_TM_RNDV_INCOMPLETE, MATCHED);
	assert_memory_equal(receiver->buf + 4 * KIB, sender->buf, sizeof(struct rendezvous));
	expect_room_for_tags(TAGS);
}

static void rendezvous_here(uint64_t seed)
{
	add_tag(1, KIB);
	send_rendezvous(sender, 1, KIB, seed);
	expect_match_then_data(1, KIB, seed);
}

TEST(a_rendezvous_neither_takes_nor_frees_a_slot_of_the_send_queue)
{
	connect_here();
	for (int round = 0; round < 3; round++) {
		for (uint32_t id = 0; id < receiver->cap.max_send_wr; id++) {
			post_send(receiver, IBV_WR_RDMA_WRITE, .id = id);
			for (int i = 0; i < 20; i++)
				rendezvous_here(i);
		}
		assert_int_equal(try_send(receiver, IBV_WR_RDMA_WRITE), ENOMEM);
		for (uint32_t id = 0; id < receiver->cap.max_send_wr; id++)
			expect_wc(receiver->cq, id, IBV_WC_SUCCESS);
	}
}

TEST(a_rendezvous_does_not_wait_for_an_open_batch)
{
	struct ibv_qp_ex *qp;

	connect_here();
	qp = ibv_qp_to_qp_ex(receiver->qp);
	fill_pattern(receiver->buf, 16, 5);
	ibv_wr_start(qp);
	qp->wr_id = 7;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, receiver->remote.rkey, receiver->remote.addr + 8 * KIB);
	ibv_wr_set_inline_data(qp, receiver->buf, 16);
	rendezvous_here(1);
	assert_zero(sender->buf + 8 * KIB, 16);
	assert_ok(ibv_wr_complete(qp));
	expect_wc(receiver->cq, 7, IBV_WC_SUCCESS);
	assert_pattern(sender->buf + 8 * KIB, 16, 5);
}

static const struct ending {
	const char *name;
	enum ibv_qp_state state; /* or UNKNOWN, to destroy the QP */
} endings[] = {
	{ "left alone", IBV_QPS_RTS },
	{ "error", IBV_QPS_ERR },
	{ "reset", IBV_QPS_RESET },
	{ "destroyed", IBV_QPS_UNKNOWN },
};

static void end_receiver(const struct ending *ending)
{
	if (ending->state == IBV_QPS_UNKNOWN)
		destroy(receiver->qp);
	else if (ending->state != IBV_QPS_RTS)
		set_state(receiver->qp, ending->state);
}

/* The SRQ's other QPs match as before, and no place is lost but those that are still held. */
static void expect_srq_intact(int tags_held, int receives_held)
{
	connect_here();
	add_tag(2, KIB);
	report_unexpected(0);
	send_eager(sender, 2);
	expect_match(2);
	expect_room_for_tags(TAGS - tags_held);
	for (int i = receives_held; i < RECEIVES; i++)
		post_recv(receiver, .length = KIB);
	assert_int_equal(try_recv(receiver, .length = KIB), ENOMEM);
}

/* The peer receives. A message for tag 0 reaches it in part, and its sender's QP is then reset. */
static void break_off_a_message(bool expected)
{
	struct endpoint *ep;

	start_peer();
	if (is_peer()) {
		srq = open_tag_srq();
		receiver = connect_endpoint(tag_endpoint(srq, .size = HUGE));
		if (expected)
			add_tag(0, HUGE);
		else
			post_recv(receiver, .id = UNEXPECTED_ID, .length = HUGE);
		barrier();
		await_true(peek_word(receiver->buf + KIB / 2));
		return;
	}
	ep = connected_endpoint(.size = HUGE);
	barrier();
	stop_peer();
	post_send(ep, IBV_WR_SEND, .length = write_eager(ep, 0, HUGE - KIB, 0));
	set_state(ep->qp, IBV_QPS_RESET);
	continue_peer();
}

TEST_EACH(an_unexpected_message_that_breaks_off_does_not_count, endings)
{
	break_off_a_message(false);
	if (!is_peer())
		return;
	end_receiver(row);
	if (row->state == IBV_QPS_ERR)
		expect_tag_wc(UNEXPECTED_ID, IBV_WC_WR_FLUSH_ERR, 0);
	expect_srq_intact(0, row->state == IBV_QPS_RTS);
}

TEST_EACH(an_expected_message_that_breaks_off_ends_its_tag_once, endings)
{
	break_off_a_message(true);
	if (!is_peer())
		return;
	expect_tag_wc(0, IBV_WC_SUCCESS, IBV_WC_TM_MATCH);
	end_receiver(row);
	if (row->state == IBV_QPS_ERR)
		expect_tag_wc(0, IBV_WC_WR_FLUSH_ERR, 0);
	expect_srq_intact(row->state == IBV_QPS_RTS, 0);
}

TEST_EACH(a_rendezvous_that_breaks_off_ends_its_tag_once, endings)
{
	connect_here();
	/* The sender has no receive for this, so the READs wait behind it. */
	post_send(receiver, IBV_WR_SEND);
	for (int i = 0; i < 2; i++) {
		add_tag(1, KIB);
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND,
			      .length = write_rendezvous(sender, 1, KIB, 0));
		expect_tag_wc(1, IBV_WC_SUCCESS, IBV_WC_TM_MATCH);
	}
	end_receiver(row);
	for (int i = 0; i < 2 && row->state == IBV_QPS_ERR; i++)
		expect_tag_wc(1, IBV_WC_WR_FLUSH_ERR, 0);
	expect_srq_intact(row->state == IBV_QPS_RTS ? 2 : 0, 0);
}

/* Whenever in its message the tag is posted, the sender's next one must not take it. */
TEST(a_tag_that_comes_too_late_for_a_message_waits_for_the_program)
{
	const int64_t start = now_ms();
	struct endpoint *ep;

	start_peer();
	if (is_peer()) {
		ep = connected_endpoint(.size = HUGE);
		post_send(ep, IBV_WR_SEND, .length = write_eager(ep, 0, HUGE - KIB, 0));
		barrier();
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		send_eager(ep, 0);
		return;
	}
	srq = open_tag_srq();
	receiver = connect_endpoint(tag_endpoint(srq, .size = HUGE));
	for (int i = 0; i < 2; i++)
		post_recv(receiver, .id = UNEXPECTED_ID, .length = HUGE);
	/* Asleep, we would look only after the message's end. */
	while (!peek_word(receiver->buf + KIB / 2))
		assert_in_range(now_ms() - start, 0, DEADLINE_MS);
	add_tag(0, KIB);
	barrier();
	for (int i = 0; i < 2; i++)
		assert_int_equal(next_tag_wc(NULL).wr_id, UNEXPECTED_ID);
}

TEST(the_limits_of_a_tag_list_hold)
{
	struct ibv_srq_init_attr_ex attr = srq_attr(owned(ibv_alloc_pd(open_context())));
	struct ibv_device_attr_ex limits;

	assert_ok(ibv_query_device_ex(attr.pd->context, NULL, &limits));
	attr.tm_cap.max_num_tags = limits.tm_caps.max_num_tags + 1;
	assert_refused(ibv_create_srq_ex(attr.pd->context, &attr), EINVAL);
	attr.tm_cap.max_num_tags--;
	owned(ibv_create_srq_ex(attr.pd->context, &attr));
	assert_int_equal(ibv_destroy_cq(attr.cq), EBUSY);
	attr.comp_mask &= ~IBV_SRQ_INIT_ATTR_CQ;
	assert_refused(ibv_create_srq_ex(attr.pd->context, &attr), EINVAL);
}
