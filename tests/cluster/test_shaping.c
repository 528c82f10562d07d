// SPDX-License-Identifier: BSD-2-Clause
/*
 * Cables with a delay, a rate, losses or a small MTU. Only that nothing comes too early is
 * checked: a busy machine can make anything late. bench/ has the accuracy.
 */
#include "cluster.h"

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} operations[] = {
	{ "a short SEND", IBV_WR_SEND, 8 },
	{ "a long SEND", IBV_WR_SEND, 65536 },
	{ "a short WRITE", IBV_WR_RDMA_WRITE, 8 },
	{ "a long WRITE", IBV_WR_RDMA_WRITE, 65536 },
	{ "a short READ", IBV_WR_RDMA_READ, 8 },
	{ "a long READ", IBV_WR_RDMA_READ, 65536 },
	{ "an atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8 },
};

static int64_t time_one(struct endpoint *ep, const struct operation *operation)
{
	const int64_t start = now_ms();

	complete_send(ep, IBV_WC_SUCCESS, operation->opcode, .length = operation->length);
	return now_ms() - start;
}

TEST_EACH(delays_add_up_along_the_path_and_back, operations)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(PATIENT);

	for (int i = 0; i < 3; i++)
		post_recv(ep, .length = 65536);
	barrier();
	if (is_peer())
		return;
	/* Once, so that any quicker path is ready. */
	time_one(ep, row);
	verbatim("link", "set", "node1/mlx5_0/1", "leaf2/1", "delay=5ms");
	verbatim("link", "set", "spine1", "spine2", "delay=2ms");
	for (int i = 0; i < 2; i++)
		assert_true(time_one(ep, row) >= 2 * (5 + 2 + 2 + 5) - 1);
}

TEST(a_write_is_not_seen_before_its_time, ALSO_ETHERNET)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(PATIENT);
	int64_t sent = 0;

	verbatim_by_first("link", "set", "node2", "delay=40ms");
	if (is_peer()) {
		await_true(peek_word(ep->buf));

		const int64_t seen = now_ms();

		hear(sent);
		assert_true(seen - sent >= 39);
		return;
	}
	fill_pattern(ep->buf, 8, 1);
	sent = now_ms();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	tell(sent);
}

TEST(what_is_under_way_is_not_overtaken_when_the_delay_goes)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.type = IBV_QPT_UC);

	post_recv(ep, .id = 1, .length = 100);
	post_recv(ep, .id = 2, .length = 100);
	verbatim_by_first("link", "set", "node1", "delay=300ms");
	if (is_peer()) {
		assert_int_equal(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).byte_len, 1);
		assert_int_equal(expect_wc(ep->cq, 2, IBV_WC_SUCCESS).byte_len, 2);
		return;
	}
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 1);
	verbatim("link", "set", "node1", "delay=0");
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 2);
}

TEST(a_round_trip_longer_than_all_retries_fails)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(HASTY);

	verbatim_by_first("link", "set", "node1", "delay=1s");
	if (is_peer())
		return;
	capture_stderr();
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
	assert_contains(captured_stderr(), "and back take 2000000 us");
}

enum {
	FLOW_BYTES = 1 << 20,
	FLOW_MS = FLOW_BYTES * 8 / 100000, /* at 100 Mb/s */
};

/* Rank 0 moves FLOW_BYTES through both at once, which takes as long as one after the other. */
static void expect_shared_rate(struct endpoint *a, struct endpoint *b, enum ibv_wr_opcode opcode)
{
	const bool is_source = is_peer() == (opcode == IBV_WR_RDMA_READ);

	if (is_source) {
		fill_pattern(a->buf, FLOW_BYTES, 1);
		fill_pattern(b->buf, FLOW_BYTES, 2);
	}
	barrier();
	if (!is_peer()) {
		const int64_t start = now_ms();

		post_send(a, opcode, .length = FLOW_BYTES);
		post_send(b, opcode, .length = FLOW_BYTES);
		expect_wc(a->cq, 0, IBV_WC_SUCCESS);
		expect_wc(b->cq, 0, IBV_WC_SUCCESS);
		assert_true(now_ms() - start >= 2 * FLOW_MS * 95 / 100);
	}
	barrier();
	assert_pattern(a->buf, FLOW_BYTES, 1);
	assert_pattern(b->buf, FLOW_BYTES, 2);
}

static const struct bottleneck {
	const char *name, *target;
	enum ibv_wr_opcode opcode;
} bottlenecks[] = {
	{ "the sender's cable", "node1/mlx5_0/1", IBV_WR_RDMA_WRITE },
	{ "the receiver's cable", "leaf2/1", IBV_WR_RDMA_WRITE },
	{ "a cable between switches", "leaf1/2", IBV_WR_RDMA_WRITE },
	{ "READs", "node1/mlx5_0/1", IBV_WR_RDMA_READ },
};

TEST_EACH(flows_share_a_cables_rate, bottlenecks)
{
	start_two_nodes(1);
	verbatim_by_first("link", "down", "spine2");
	verbatim_by_first("link", "set", row->target, "rate=100Mb/s");

	struct endpoint *a = connected_endpoint(.size = FLOW_BYTES);

	expect_shared_rate(a, connected_endpoint(.size = FLOW_BYTES), row->opcode);
}

TEST(two_ports_share_their_adapters_rate, ALSO_ETHERNET)
{
	use_cluster(2, 1);
	setenv("VERBATIM_PORTS", "2", 1);
	start_nodes(2);
	verbatim_by_first("link", "set", "node1/mlx5_0", "rate=100Mb/s");

	struct endpoint *a = connected_endpoint(.size = FLOW_BYTES, .port = 1);

	expect_shared_rate(a, connected_endpoint(.size = FLOW_BYTES, .port = 2), IBV_WR_RDMA_WRITE);
}

TEST(adapters_with_one_system_guid_share_their_cards_rate)
{
	use_topology(
		"sysimgguid=0x10\ncaguid=0x10\nCa 1 \"H-10\" # \"node1 mlx5_0\"\n[1] \"H-20\"[1]\n\n"
		"sysimgguid=0x10\ncaguid=0x18\nCa 1 \"H-18\" # \"node1 mlx5_1\"\n[1] \"H-28\"[1]\n\n"
		"caguid=0x20\nCa 1 \"H-20\" # \"node2 mlx5_0\"\n[1] \"H-10\"[1]\n\n"
		"caguid=0x28\nCa 1 \"H-28\" # \"node2 mlx5_1\"\n[1] \"H-18\"[1]\n");
	start_nodes(2);
	verbatim_by_first("link", "set", "node1/mlx5_1", "rate=100Mb/s");

	struct endpoint *a = connected_endpoint(.size = FLOW_BYTES);

	expect_shared_rate(a, connected_endpoint(.size = FLOW_BYTES, .device = 1),
			   IBV_WR_RDMA_WRITE);
}

TEST(a_lone_hosts_cable_is_shaped_too)
{
	use_new_fabric();
	verbatim("link", "set", "mlx5_0/1", "delay=10ms");

	struct endpoint *ep = connected_pair(PATIENT);

	if (!is_peer())
		assert_true(time_one(ep, &operations[2]) >= 19);
}

TEST(rc_hides_the_losses_and_ud_shows_them, ALSO_ETHERNET)
{
	enum {
		DATAGRAMS = 400
	};
	int arrived = 0;

	start_two_nodes(1);

	struct endpoint *rc = connected_endpoint(.timeout = 11);
	struct endpoint *ud = connected_endpoint(.type = IBV_QPT_UD, .depth = 2 * DATAGRAMS);

	verbatim_by_first("link", "set", "node1", "loss=1%", "delay=20us");
	exchange_checked_data(rc);
	for (int i = 0; i <= DATAGRAMS; i++)
		post_recv(ud, .length = 100);
	verbatim_by_first("link", "set", "node1", "loss=50%");
	for (int i = 0; i < DATAGRAMS && !is_peer(); i++)
		complete_send(ud, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = 100, .length = 8);
	verbatim_by_first("link", "set", "node1", "loss=0");
	if (!is_peer()) {
		complete_send(ud, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = 100);
		return;
	}
	while (next_wc(ud->cq).byte_len != GRH_SIZE)
		arrived++;
	/* Six standard deviations. */
	assert_in_range(arrived, DATAGRAMS / 2 - 60, DATAGRAMS / 2 + 60);
}

TEST(a_port_reports_its_mtu, ALSO_ETHERNET)
{
	start_two_nodes(1);

	struct ibv_context *context = open_context();
	const enum ibv_mtu usual = port_attributes(context, PORT).active_mtu;

	verbatim_by_first("link", "set", "node2", "mtu=512");
	assert_int_equal(port_attributes(context, PORT).active_mtu,
			 is_peer() ? IBV_MTU_512 : usual);
	assert_int_equal(port_attributes(context, PORT).max_mtu, IBV_MTU_4096);
	verbatim_by_first("link", "set", "node2", "mtu=0");
	assert_int_equal(port_attributes(context, PORT).active_mtu, usual);
}

TEST(packets_longer_than_a_cables_mtu_are_lost)
{
	start_two_nodes(1);
	verbatim_by_first("link", "set", "spine1", "spine2", "mtu=512");
	exchange_checked_data(connected_endpoint(.mtu = IBV_MTU_512));

	struct endpoint *ep = connected_endpoint(.mtu = IBV_MTU_1024, .timeout = 12);

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 512);
	capture_stderr();
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 513);
	assert_contains(captured_stderr(), "MTU");
}
