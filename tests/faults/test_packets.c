// SPDX-License-Identifier: BSD-2-Clause
/*
 * Faults that strike packets. UD shows them as they are, and RC what the transport makes of them.
 */
#include "faults.h"

enum {
	DATAGRAMS = 200
};

/* Sends datagrams that are numbered from 1, and lists those that arrive. */
static const char *arrivals(struct endpoint *from, struct endpoint *to, uint32_t count)
{
	static char list[8 * DATAGRAMS];
	struct ibv_wc wc;
	size_t used = 0;

	list[0] = '\0';
	for (uint32_t i = 0; i < 2 * count; i++)
		post_recv(to, .length = 100);
	for (uint32_t i = 1; i <= count; i++)
		complete_send(from, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_IMM, .imm = i);
	/* This outwaits what is on its way. */
	set_state(to->qp, IBV_QPS_ERR);
	while ((wc = next_wc(to->cq)).status == IBV_WC_SUCCESS)
		used += snprintf(list + used, sizeof(list) - used, "%s%u", used ? " " : "",
				 wc.imm_data);
	return list;
}

static const char *arrivals_under(const char *faults, uint32_t count)
{
	set_faults(faults);
	local_pair(a, b, .type = IBV_QPT_UD, .depth = 2 * DATAGRAMS);
	return arrivals(a, b, count);
}

static const struct {
	const char *name, *faults, *arrivals;
} effects[] = {
	{ "drop", "drop:nth=2", "1 3 4 5" },
	{ "drop_all", "drop", "" },
	{ "drop_none", "drop:rate=0", "1 2 3 4 5" },
	{ "drop_inbound", "drop:nth=2,direction=in", "1 3 4 5" },
	{ "count", "drop:count=2", "3 4 5" },
	{ "nth_and_count", "drop:nth=2,count=3", "1 5" },
	{ "from_nth_on", "drop:nth=3,count=all", "1 2" },
	{ "not_yet", "drop:after=1h", "1 2 3 4 5" },
	{ "over", "drop:for=0", "1 2 3 4 5" },
	{ "duplicate", "duplicate:nth=4", "1 2 3 4 4 5" },
	{ "duplicate_inbound", "duplicate:nth=4,direction=in", "1 2 3 4 4 5" },
	{ "reorder", "reorder:nth=2,time=1h", "1 3 2 4 5" },
	{ "reorder_inbound", "reorder:nth=2,time=1h,direction=in", "1 3 2 4 5" },
	{ "delay_holds_those_behind", "delay:nth=3,time=1h", "1 2" },
	{ "several", "drop:nth=1;drop:nth=5;duplicate:nth=1", "2 2 3 4" },
	{ "rnr", "rnr:nth=2", "1 3 4 5" },
	{ "the_senders_qp", "drop:qp=1,nth=1", "2 3 4 5" },
	{ "the_receivers_qp", "drop:qp=2,direction=in,nth=1", "2 3 4 5" },
	{ "another_qp", "drop:qp=2", "1 2 3 4 5" },
	{ "its_opcode", "drop:opcode=read+send,nth=1", "2 3 4 5" },
	{ "another_opcode", "drop:opcode=write", "1 2 3 4 5" },
	{ "its_transport", "drop:transport=ud,nth=1", "2 3 4 5" },
	{ "another_transport", "drop:transport=rc+uc", "1 2 3 4 5" },
	{ "its_process", "drop:process=test_pack*,nth=1", "2 3 4 5" },
	{ "another_process", "drop:process=other", "1 2 3 4 5" },
	{ "another_pid", "drop:process=4194305", "1 2 3 4 5" },
};

TEST_EACH(datagrams_show_the_fault, effects)
{
	assert_string_equal(arrivals_under(row->faults, 5), row->arrivals);
}

/* The processes differ in their QP numbers, their PSNs and their timing. */
TEST(the_seed_decides)
{
	char own[8 * DATAGRAMS] = "", other[sizeof(own)];
	size_t survivors = 1;

	start_peers(2);
	setenv("VERBATIM_SEED", my_rank() < 2 ? "7" : "8", 1);
	snprintf(own, sizeof(own), "%s", arrivals_under("drop:rate=25%", DATAGRAMS));
	for (const char *c = own; *c; c++)
		survivors += *c == ' ';
	assert_in_range(survivors, 125, 175);
	if (is_peer()) {
		tell(own);
		return;
	}
	hear(other);
	assert_string_equal(own, other);
	talk_to(2);
	hear(other);
	assert_string_not_equal(own, other);
}

static const struct {
	const char *name, *faults;
} waits[] = {
	{ "delay", "delay:time=30ms" },
	{ "delay_inbound", "delay:time=30ms,direction=in" },
	{ "reorder_with_nothing_behind", "reorder:time=30ms" },
};

TEST_EACH(a_held_packet_comes_in_the_end, waits)
{
	int64_t sent;

	set_faults(row->faults);
	local_pair(a, b, .type = IBV_QPT_UD);
	post_recv(b, .id = 1, .length = 100);
	sent = now_ms();
	post_send(a, IBV_WR_SEND, .length = 8);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	assert_true(now_ms() - sent >= 29);
}

TEST(what_is_held_outlives_its_sender)
{
	struct endpoint *ep;

	start_faulty_peer("", "delay:time=1h");
	ep = connected_endpoint(.type = IBV_QPT_UD);
	if (!is_peer())
		post_recv(ep, .id = 1, .length = 100);
	barrier();
	if (is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
		exit(0);
	}
	await_peer_exit();
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
}

static const struct {
	const char *name, *requesters, *responders;
	enum ibv_wr_opcode opcode;
} silences[] = {
	{ "requests", "drop", "", IBV_WR_RDMA_WRITE },
	{ "acks", "", "drop:opcode=ack", IBV_WR_RDMA_WRITE },
	{ "responses", "", "drop:opcode=response", IBV_WR_RDMA_READ },
	{ "at_the_responder", "", "drop:direction=in", IBV_WR_RDMA_WRITE },
	{ "a_long_delay", "", "delay:time=1h", IBV_WR_RDMA_WRITE },
};

/* A lone small request, to a peer that sleeps: it must not escape by the direct path. */
TEST_EACH(a_fault_on_either_side_makes_timeouts_count, silences)
{
	struct endpoint *ep;

	start_faulty_peer(row->requesters, row->responders);
	ep = connected_endpoint(.timeout = TIMEOUT_4_MS, .retry_cnt = 2);
	if (!is_peer()) {
		post_send(ep, row->opcode, .id = 1, .length = 8);
		post_send(ep, row->opcode, .id = 2, .length = 8);
		expect_wc(ep->cq, 1, IBV_WC_RETRY_EXC_ERR);
		expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
	}
	barrier();
}

TEST(a_loss_is_fatal_without_retries)
{
	set_faults("drop:nth=3");
	local_pair(a, b, .timeout = 14, .retry_cnt = 0);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	complete_send(a, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

/* A timeout of 0 waits for ever, so the request is not repeated. */
TEST(an_ack_lost_by_chance_is_sent_when_its_qp_ends)
{
	set_faults("drop:opcode=ack,rate=99.9999%");
	local_pair(a, b, .timeout = 0);
	post_recv(b, .id = 1, .length = 8);
	post_send(a, IBV_WR_SEND, .id = 2, .length = 8);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	expect_no_wc(a->cq);
	destroy(b->qp);
	expect_wc(a->cq, 2, IBV_WC_SUCCESS);
}

TEST(uc_loses_the_whole_message_and_goes_on)
{
	set_faults("drop:nth=2");
	local_pair(a, b, .type = IBV_QPT_UC, .size = MIB);
	post_recv(b, .id = 1, .length = MIB);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 200000);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 100);
	assert_int_equal(expect_wc(b->cq, 1, IBV_WC_SUCCESS).byte_len, 100);
}
