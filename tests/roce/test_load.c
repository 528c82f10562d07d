// SPDX-License-Identifier: BSD-2-Clause
/* Many QPs between two hosts, whose sockets have the buffers that Linux allows by default. */
#include "roce/stranger.h"

#include <sys/socket.h>

enum {
	DEFAULT_RMEM_MAX = 212992,
	CROWD = SANITIZED ? 250 : 2000,
	/* 4.096 us << 14, as perftest has it. */
	TIMEOUT_MS = 67,
	TRIES = 8,
	MAX_DESCRIPTOR = 2048,
};

static void shrink_buffers(void)
{
	for (int fd = 0; fd < MAX_DESCRIPTOR; fd++) {
		int protocol = 0;

		getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof(int) });
		if (protocol == IPPROTO_UDP)
			assert_ok(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ DEFAULT_RMEM_MAX },
					     sizeof(int)));
	}
}

static struct endpoint *start_hosts(int peers, int completions)
{
	struct endpoint *first;

	setenv("TEST_APART", "1", 1);
	setenv("VERBATIM_QUIET", "1", 1);
	start_peers(peers);
	first = open_endpoint(.cqe = completions, .size = MIB);
	shrink_buffers();
	return first;
}

/* QPs that share the buffer and the CQ of @first, and are connected to the partner's. */
static struct endpoint *connect_crowd(const struct endpoint *first, int count, uint32_t depth)
{
	struct endpoint *crowd = owned_pages(count * sizeof(*crowd));
	struct ibv_qp_init_attr init = { .send_cq = first->cq,
					 .recv_cq = first->cq,
					 .cap = { depth, depth, 1, 1 },
					 .qp_type = IBV_QPT_RC };

	for (struct endpoint *ep = crowd; ep < crowd + count; ep++) {
		*ep = *first;
		ep->qp = owned(ibv_create_qp(first->pd, &init));
		ep->local.qpn = ep->qp->qp_num;
		exchange_addresses(ep);
		bring_up(ep, IBV_QPS_RTS);
	}
	barrier();
	return crowd;
}

static void expect_many(struct ibv_cq *cq, int count, enum ibv_wc_status status)
{
	while (count--)
		assert_int_equal(next_wc(cq).status, status);
}

static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	int qps, each;
} bursts[] = {
	{ "small WRITEs", IBV_WR_RDMA_WRITE, 64, CROWD, 8 },
	{ "long WRITEs", IBV_WR_RDMA_WRITE, 65536, CROWD / 4, 1 },
	{ "long READs", IBV_WR_RDMA_READ, 65536, CROWD / 4, 1 },
	{ "atomics", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, CROWD, 4 },
};

TEST_EACH(no_qp_fails_in_a_burst_both_ways, bursts)
{
	struct endpoint *first = start_hosts(1, row->qps * row->each);
	struct endpoint *crowd = connect_crowd(first, row->qps, row->each);

	for (int i = 0; i < row->qps * row->each; i++)
		post_send(&crowd[i / row->each], row->opcode, .length = row->length,
			  .offset = MIB / 2, .compare_add = 1);
	expect_many(first->cq, row->qps * row->each, IBV_WC_SUCCESS);
	barrier();
	if (row->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		assert_int_equal(*(uint64_t *)first->buf, row->qps * row->each);
}

TEST(no_qp_fails_when_many_processes_send_to_one)
{
	enum {
		SENDERS = MAX_RANKS - 1,
		QPS = CROWD / 8,
		EACH = 16
	};
	struct endpoint *first = start_hosts(SENDERS, QPS * EACH), *crowd = NULL;

	for (int rank = 1; rank <= (is_peer() ? 1 : SENDERS); rank++) {
		talk_to(is_peer() ? 0 : rank);
		crowd = connect_crowd(first, QPS, EACH);
	}
	for (int rank = 1; rank <= (is_peer() ? 1 : SENDERS); rank++) {
		talk_to(is_peer() ? 0 : rank);
		barrier();
	}
	for (int i = 0; is_peer() && i < QPS * EACH; i++)
		post_send(&crowd[i / EACH], IBV_WR_RDMA_WRITE, .length = 64);
	expect_many(first->cq, is_peer() ? QPS * EACH : 0, IBV_WC_SUCCESS);
}

TEST(qps_take_turns)
{
	enum {
		LONG_ONES = 64
	};
	struct endpoint *first = start_hosts(1, LONG_ONES + 1);
	struct endpoint *pair = connect_crowd(first, 2, LONG_ONES);
	int overtaken = 0;

	if (is_peer())
		return;
	stop_peer();
	for (int i = 0; i < LONG_ONES; i++)
		post_send(&pair[0], IBV_WR_RDMA_WRITE, .length = MIB / 4);
	post_send(&pair[1], IBV_WR_RDMA_WRITE, .id = 1, .length = MIB / 4);
	continue_peer();
	while (!next_wc(first->cq).wr_id)
		overtaken++;
	assert_in_range(overtaken, 0, LONG_ONES / 4);
}

TEST(qps_wait_for_late_receives_with_little_traffic)
{
	enum {
		WAIT_MS = TIMEOUT_MS * TRIES
	};
	struct endpoint *first = start_hosts(1, CROWD + 1);
	struct endpoint *crowd = connect_crowd(first, CROWD + 1, 1);
	uint64_t naks;
	int64_t since;

	if (!is_peer()) {
		for (int i = 0; i < CROWD; i++)
			post_send(&crowd[i], IBV_WR_SEND, .length = 4096);
		sleep_ms(WAIT_MS);
		naks = counter(VB_COUNT_RNR_NAKS);
		since = now_ms();
		complete_send(&crowd[CROWD], IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = MIB);
		sleep_ms(100);
		/* Ten in a millisecond, and those that were late. */
		naks = counter(VB_COUNT_RNR_NAKS) - naks;
		assert_in_range(naks, 0, 10 * (now_ms() - since) + CROWD);
	}
	barrier();
	for (int i = 0; is_peer() && i < CROWD; i++)
		post_recv(&crowd[i], .length = 4096);
	expect_many(first->cq, CROWD, IBV_WC_SUCCESS);
}

TEST(a_receive_that_comes_late_is_announced)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS());

	say(stranger, request(stranger, VB_OP_SEND, 0, 0));
	expect_acknowledgement(stranger, VB_SYNDROME_RNR | stranger->ep->options.min_rnr_timer, 0);
	post_recv(stranger->ep);
	post_recv(stranger->ep);
	expect_acknowledgement(stranger, VB_SYNDROME_ACK, -1);
	assert_false(is_readable(stranger->socket, QUIET_MS));
}

TEST(a_repeated_read_gets_no_more_than_it_asks_for)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS());

	say(stranger, request(stranger, VB_OP_READ, 3 * 1024, 0));
	for (int i = 0; i < 3; i++)
		listen_for_packet(stranger);
	say(stranger, request(stranger, VB_OP_READ, 1024, 0));
	assert_int_equal(listen_for_packet(stranger)->flags, VB_FIRST | VB_LAST);
	assert_false(is_readable(stranger->socket, QUIET_MS));
}

static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} doomed[] = {
	{ "small WRITEs", IBV_WR_RDMA_WRITE, 64 },
	{ "long WRITEs", IBV_WR_RDMA_WRITE, MIB },
	{ "long READs", IBV_WR_RDMA_READ, MIB },
};

TEST_EACH(qps_whose_peers_are_gone_fail_and_hold_up_no_other, doomed)
{
	struct endpoint *first = start_hosts(1, CROWD + 1);
	struct endpoint *crowd = connect_crowd(first, CROWD + 1, 1);
	int64_t since;

	for (int i = 0; is_peer() && i < CROWD; i++)
		set_state(crowd[i].qp, IBV_QPS_RESET);
	barrier();
	if (is_peer())
		return;
	since = now_ms();
	for (int i = 0; i < CROWD; i++)
		post_send(&crowd[i], row->opcode, .length = row->length);
	post_send(&crowd[CROWD], IBV_WR_RDMA_WRITE, .id = 1, .length = MIB);
	for (int failed = 0, i = 0; i <= CROWD; i++) {
		const struct ibv_wc wc = next_wc(first->cq);

		assert_int_equal(wc.status, wc.wr_id ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
		assert_true(wc.wr_id ? failed < CROWD / 2 : now_ms() - since >= TIMEOUT_MS * TRIES);
		failed += !wc.wr_id;
	}
}

TEST(time_in_line_spends_no_retry)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS(.timeout = 1, .retry_cnt = 2));
	struct endpoint *hog = open_endpoint(.pd = stranger->ep->pd, .timeout = 0, .size = MIB,
					     .mtu = IBV_MTU_256);
	int tries = 0;

	/* Its READ takes the whole window, and no answer comes. */
	hog->remote = stranger->ep->remote;
	bring_up(hog, IBV_QPS_RTS);
	post_send(hog, IBV_WR_RDMA_READ, .length = MIB);
	complete_send(stranger->ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
	while (is_readable(stranger->socket, 0))
		tries += listen_for_packet(stranger)->op == VB_OP_SEND;
	assert_int_equal(tries, 3);
}
