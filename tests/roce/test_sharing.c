// SPDX-License-Identifier: BSD-2-Clause
/* Several processes on one address. Rank 0 is one host, and all its peers are the other. */
#include "support/harness.h"

#include <signal.h>

static void start_hosts(int peers)
{
	setenv("TEST_APART", "1", 1);
	start_peers(peers);
}

/* In the order of their ranks, so that rank 1 is the first to hold the port. */
static void connect_all(int peers, struct endpoint **eps)
{
	for (int rank = 1; rank <= peers; rank++) {
		if (!is_peer()) {
			talk_to(rank);
			barrier();
		} else if (my_rank() == rank) {
			barrier();
		} else {
			continue;
		}
		eps[rank] = connected_endpoint(.size = MIB, .timeout = 16);
	}
}

/* Needs no call from the other side. */
static void write_and_read_back(struct endpoint *ep, uint64_t seed)
{
	fill_pattern(ep->buf, MIB / 2, seed);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = MIB / 2);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = MIB / 2, .length = MIB / 2);
	assert_pattern(ep->buf + MIB / 2, MIB / 2, seed);
}

static const struct {
	const char *name;
	bool killed;
} endings[] = { { "exits", false }, { "is killed", true } };

TEST_EACH(the_others_live_on_when_one_holder_after_another, endings)
{
	enum {
		PEERS = 4
	};
	struct endpoint *eps[PEERS + 1] = { 0 };

	start_hosts(PEERS);
	connect_all(PEERS, eps);
	if (is_peer()) {
		barrier();
		if (my_rank() < PEERS)
			_exit(EXIT_SUCCESS);
		write_and_read_back(eps[PEERS], 99);
		return;
	}
	for (int leaving = 1; leaving < PEERS; leaving++) {
		for (int rank = leaving; rank <= PEERS; rank++)
			write_and_read_back(eps[rank], leaving * PEERS + rank);
		post_send(eps[PEERS], IBV_WR_RDMA_WRITE, .id = 7, .length = MIB);
		talk_to(leaving);
		if (row->killed) {
			kill_peer();
		} else {
			barrier();
			await_peer_exit();
		}
		expect_wc(eps[PEERS]->cq, 7, IBV_WC_SUCCESS);
	}
	talk_to(PEERS);
	barrier();
}

TEST(the_others_live_on_when_the_holder_closes_the_device)
{
	struct endpoint *eps[3] = { 0 };

	start_hosts(2);
	connect_all(2, eps);
	if (is_peer()) {
		barrier();
		if (my_rank() == 1)
			destroy_all_owned();
		barrier();
		return;
	}
	talk_to(1);
	barrier();
	barrier();
	write_and_read_back(eps[2], 1);
	talk_to(2);
	barrier();
	barrier();
}

TEST(a_forked_child_does_not_keep_the_port)
{
	struct endpoint *eps[3] = { 0 };
	pid_t child = 0;

	start_hosts(2);
	connect_all(2, eps);
	if (my_rank() == 1) {
		child = fork();
		if (!child) {
			sleep_ms(DEADLINE_MS);
			_exit(EXIT_SUCCESS);
		}
		tell(child);
	} else if (!is_peer()) {
		talk_to(1);
		hear(child);
		kill_peer();
		write_and_read_back(eps[2], 1);
		assert_ok(kill(child, SIGKILL));
	}
}

TEST(the_last_of_a_long_exchange_is_acknowledged_though_its_receiver_stops_polling)
{
	start_hosts(1);

	struct endpoint *ep = connected_endpoint(.retry_cnt = 0, .timeout = 20);
	struct ibv_wc wc;

	post_recv(ep, .id = 1);
	barrier();
	for (int round = 0; round < 1000; round++) {
		if (is_peer() || round)
			while (ibv_poll_cq(ep->cq, 1, &wc) != 1 || wc.wr_id != 1)
				;
		post_recv(ep, .id = 1);
		post_send(ep, IBV_WR_SEND, .id = round < 999 ? 2 : 3);
	}
	do
		wc = next_wc(ep->cq);
	while (wc.status == IBV_WC_SUCCESS && wc.wr_id != (is_peer() ? 3 : 1));
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}
