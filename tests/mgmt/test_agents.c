// SPDX-License-Identifier: BSD-2-Clause
/* The agents of adapters and switches, and what a Set does to traffic. */
#include "cluster/cluster.h"
#include "mad.h"

#define SUBN UMAD_CLASS_SUBN_LID_ROUTED
#define PERF UMAD_CLASS_PERF_MGMT

/* Offsets and sizes in PortCounters. */
#define SYMBOL_ERRORS 4, 2
#define LINK_DOWNED 7, 1
#define RCV_ERRORS 8, 2
#define RELAY_ERRORS 12, 2
#define XMIT_DISCARDS 14, 2
#define QP1_DROPPED 20, 2
#define VL15_DROPPED 22, 2
#define XMIT_DATA 24, 4
#define RCV_DATA 28, 4
#define XMIT_PACKETS 32, 4
#define RCV_PACKETS 36, 4

static const struct {
	const char *name;
	uint8_t class, version, method;
	uint16_t attribute;
	uint32_t modifier;
	uint16_t lid;
	int status;
} bad_requests[] = {
	{ "an SMP of another version", SUBN, 2, 1, 0x11, 0, LEAF1, 0x04 },
	{ "an SMP with no such method", SUBN, 1, 0x12, 0x11, 0, LEAF1, 0x08 },
	{ "an unknown attribute", SUBN, 1, 1, 0x7777, 0, LEAF1, 0x0c },
	{ "a Set of NodeInfo", SUBN, 1, 2, 0x11, 0, LEAF1, 0x0c },
	{ "SwitchInfo of an adapter", SUBN, 1, 1, 0x12, 0, NODE2, 0x0c },
	{ "SMInfo where there is no manager", SUBN, 1, 1, 0x20, 0, NODE2, 0x0c },
	{ "a port past the last", SUBN, 1, 1, 0x15, 4, LEAF1, 0x1c },
	{ "P_Keys past the last", SUBN, 1, 2, 0x16, 4, NODE2, 0x1c },
	{ "LIDs past the last", SUBN, 1, 2, 0x19, 768, LEAF1, 0x1c },
	{ "MLIDs past the last", SUBN, 1, 2, 0x1b, 32, LEAF1, 0x1c },
	{ "a LID that nobody has", SUBN, 1, 1, 0x11, 0, 77, NO_ANSWER },
	{ "counters of another version", PERF, 2, 1, 0x12, 0, LEAF1, 0x04 },
	{ "counters with no such method", PERF, 1, 0x15, 0x12, 0, LEAF1, 0x08 },
	{ "unknown counters", PERF, 1, 1, 0x7777, 0, LEAF1, 0x0c },
	{ "a class that a switch lacks", 0x21, 2, 1, 0x11, 0, LEAF1, 0x0c },
};

TEST_EACH(a_bad_request_gets_its_status, bad_requests)
{
	struct mad *mad = new_mad(row->class, row->method, row->attribute, row->modifier, row->lid);

	use_cluster(2, 1);
	mad->header.class_version = row->version;
	expect_status(mad, row->status);
}

TEST(what_no_agent_can_answer_is_dropped_and_counted)
{
	struct mad *mad = smp_get(LEAF1, NODE_INFO, 0);

	use_cluster(2, 1);
	mad->header.base_version = 2;
	expect_status(mad, NO_ANSWER);
	assert_int_equal(port_counter(LEAF1, 1, VL15_DROPPED), 1);
	mad = new_mad(PERF, UMAD_METHOD_GET, 0x12, 0, NODE2);
	mad->header.base_version = 0;
	expect_status(mad, NO_ANSWER);
	expect_status(new_mad(VENDOR_CLASS, UMAD_METHOD_SEND, 0, 0, NODE2), NO_ANSWER);
	assert_int_equal(port_counter(NODE2, 1, QP1_DROPPED), 2);
}

TEST(a_directed_route_is_followed_and_recorded)
{
	struct mad *mad;

	use_cluster(2, 1);
	mad = ask(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, 0, "\1\3\2\1"));
	assert_string_equal((char *)mad->smp.data, "node2 mlx5_0");
	assert_memory_equal(mad->smp.return_path, "\0\1\1\3\1", 5);
	assert_true(mad->smp.hop_ptr == 0 && be16toh(mad->smp.status) == UMAD_SMP_DIRECTION);
	/* It may go round, since it has an end. An adapter passes nothing on. */
	mad = ask(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, 0, "\1\2\1\2\1\2\1"));
	assert_string_equal((char *)mad->smp.data, "leaf1");
	expect_status(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, 0, "\1\1\1"), NO_ANSWER);
	expect_status(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, 0, "\1\4"), NO_ANSWER);
}

TEST(a_route_may_begin_and_end_by_lid)
{
	struct mad *mad = directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, 0, "\2");

	use_cluster(2, 1);
	mad->user.addr.lid = htobe16(SPINE2);
	mad->smp.dr_slid = htobe16(NODE1);
	assert_string_equal((char *)ask(mad)->smp.data, "leaf2");
	mad = directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_DESC, 0, "\1\2");
	mad->smp.dr_dlid = htobe16(NODE2);
	assert_string_equal((char *)ask(mad)->smp.data, "node2 mlx5_0");
}

static const struct {
	const char *name;
	uint16_t switch_lid;
	uint8_t port;
	const char *reason;
	uint16_t counted_at;
} wrong_tables[] = {
	{ "no entry", LEAF2, 255, "switch leaf2 has no port for LID 2 ", LEAF2 },
	{ "a port with no link", LEAF2, 9,
	  "switch leaf2 sends LID 2 (0x2) out of port 9, which is down", LEAF2 },
	{ "another host", LEAF1, 1, "switch leaf1 sends LID 2 (0x2) out of port 1, which leads to",
	  NODE1 },
	{ "a loop", LEAF2, 2, "routing loop" },
};

TEST_EACH(a_wrong_table_loses_packets, wrong_tables)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.timeout = 12, .retry_cnt = 3);

	exchange_checked_data(ep);
	if (!is_peer())
		set_lft_entry(row->switch_lid, NODE2, row->port);
	expect_unreachable(ep, row->reason);
	if (is_peer())
		return;
	expect_status(smp_get(NODE2, NODE_INFO, 0), NO_ANSWER);
	if (row->counted_at == LEAF2)
		assert_true(port_counter(LEAF2, 255, RELAY_ERRORS));
	verbatim("sm", "restart");
	ask(smp_get(NODE2, NODE_INFO, 0));
}

TEST(a_wrong_way_back_loses_the_acknowledgements)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.timeout = 12, .retry_cnt = 3);

	if (is_peer())
		set_lft_entry(LEAF2, NODE1, 255);
	barrier();
	if (!is_peer()) {
		capture_stderr();
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
		assert_contains(captured_stderr(), "switch leaf2 has no port for LID 1 ");
	}
	barrier();
}

static void write_words(struct endpoint *ep, int times)
{
	for (int i = 0; i < times && !is_peer(); i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 4000);
}

TEST(traffic_is_counted_on_the_ports_that_the_tables_choose, ALSO_WITHOUT_PROCESS_VM)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint();

	for (int spine = 0; spine < 2 && !is_peer(); spine++) {
		const uint8_t hops[][4] = { { NODE1, 1, LEAF1, 1 },
					    { LEAF1, 2 + spine, SPINE1 + spine, 1 },
					    { SPINE1 + spine, 2, LEAF2, 2 + spine },
					    { LEAF2, 1, NODE2, 1 } };

		set_lft_entry(LEAF1, NODE2, 2 + spine);
		write_words(ep, 10);
		for (size_t i = 0; i < ARRAY_SIZE(hops); i++) {
			const uint64_t words = 10000 * (i % 3 ? 1 : spine + 1);

			await_true(port_counter(hops[i][0], hops[i][1], XMIT_DATA) == words);
			await_true(port_counter(hops[i][2], hops[i][3], RCV_DATA) == words);
		}
		assert_int_equal(port_counter(SPINE2, 1, RCV_DATA), spine * 10000);
	}
	barrier();
}

TEST(a_reset_takes_only_the_counters_that_it_selects)
{
	struct mad *mad = new_mad(PERF, UMAD_METHOD_SET, 0x12, 0, LEAF1);

	start_two_nodes(1);
	write_words(connected_endpoint(), 3);
	if (!is_peer()) {
		mad->bytes[65] = 255;
		write_be(mad->bytes + 66, 2, 1 << 13);
		assert_int_equal(read_be(ask(mad)->bytes + 64 + 28, 4), 0);
		assert_int_equal(port_counter(LEAF1, 1, RCV_DATA), 0);
		assert_int_equal(port_counter(LEAF1, 255, XMIT_DATA), 3000);
	}
	barrier();
}

TEST(a_lossy_cable_shows_at_the_end_that_receives)
{
	start_two_nodes(1);
	verbatim_by_first("link", "set", "leaf2/1", "loss=30%");

	struct endpoint *ep = connected_endpoint(.type = IBV_QPT_UD);

	for (int i = 0; i < 200 && !is_peer(); i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	if (!is_peer()) {
		const uint64_t lost = port_counter(NODE2, 1, RCV_ERRORS);

		assert_in_range(lost, 30, 90);
		assert_int_equal(port_counter(NODE2, 1, SYMBOL_ERRORS), lost);
		assert_int_equal(port_counter(LEAF2, 255, RCV_ERRORS), 0);
		assert_int_equal(port_counter(LEAF2, 1, XMIT_PACKETS), 200);
		await_true(port_counter(NODE2, 1, RCV_PACKETS) == 200 - lost);
	}
	barrier();
}

static void set_physical_state(uint16_t lid, uint8_t port, uint8_t state)
{
	struct mad *mad = as_set(ask(smp_get(lid, PORT_INFO, port)));

	mad->smp.data[33] |= state << 4;
	ask(mad);
}

TEST(a_port_that_is_disabled_takes_its_link_down)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(HASTY);

	if (!is_peer())
		set_physical_state(LEAF2, 1, 3);
	barrier();
	if (is_peer()) {
		assert_true(is_readable(ep->context->async_fd, 0));
		expect_port_event(ep->context, PORT_ERR, PORT);
		assert_int_equal(port_attributes(ep->context, PORT).phys_state, 2);
	}
	expect_unreachable(ep, "the cable of node2/mlx5_0/1 is down");
	if (is_peer()) {
		expect_port_back(ep->context, PORT);
		return;
	}
	assert_int_equal(ask(smp_get(LEAF2, PORT_INFO, 1))->smp.data[33] >> 4, 3);
	assert_int_equal(port_counter(LEAF2, 1, LINK_DOWNED), 1);
	set_physical_state(LEAF2, 1, 2);
}

static const struct {
	const char *name;
	uint8_t offset, mask, value;
} bad_port_infos[] = {
	{ "back to ARMED", 32, 0x0f, 3 },
	{ "to INIT", 32, 0x0f, 2 },
	{ "LinkUp", 33, 0xf0, 0x50 },
	{ "a multicast LID", 16, 0xff, 0xc0 },
	{ "a width that it lacks", 29, 0xff, 8 },
	{ "no MTU", 36, 0xf0, 0x60 },
};

TEST_EACH(a_bad_port_info_changes_nothing, bad_port_infos)
{
	use_cluster(2, 1);

	struct mad *mad = as_set(ask(smp_get(NODE2, PORT_INFO, 1)));

	mad->smp.data[row->offset] = (mad->smp.data[row->offset] & ~row->mask) | row->value;
	mad->smp.data[17] = 77;
	assert_int_equal(
		read_be(expect_status(mad, UMAD_STATUS_INVALID_ATTR_VALUE)->smp.data + 16, 2),
		NODE2);
}

TEST(an_m_key_guards_a_port)
{
	use_cluster(2, 1);

	struct mad *mad = as_set(ask(smp_get(NODE2, PORT_INFO, 1))), *without;

	write_be(mad->smp.data, 8, 0x1234);
	mad->smp.data[34] |= 1 << 6;
	ask(mad);
	without = ask(smp_get(NODE2, PORT_INFO, 1));
	assert_int_equal(read_be(without->smp.data, 8), 0);
	expect_status(as_set(without), NO_ANSWER);
	mad = smp_get(NODE2, PORT_INFO, 1);
	mad->smp.mkey = htobe64(0x1234);
	assert_int_equal(read_be(ask(mad)->smp.data, 8), 0x1234);
	assert_int_equal(read_be(mad->smp.data + 44, 2), 1);
}

static const struct {
	const char *name;
	uint16_t attribute, lid;
	uint32_t modifier;
	size_t bytes;
} tables[] = {
	{ "P_Keys", UMAD_SM_ATTR_PKEY_TABLE, NODE2, 3, 64 },
	{ "SL to VL", UMAD_SM_ATTR_SLVL_TABLE, LEAF1, 0x0102, 8 },
	{ "VL arbitration", UMAD_SM_ATTR_VL_ARB_TABLE, LEAF1, 0x30002, 16 },
	{ "the last LIDs", UMAD_SM_ATTR_LINEAR_FT, SPINE2, 767, 64 },
	{ "the last MLIDs", UMAD_SM_ATTR_MCAST_FT, SPINE2, 31, 64 },
};

TEST_EACH(a_table_reads_as_it_was_set, tables)
{
	struct mad *mad = new_mad(SUBN, UMAD_METHOD_SET, row->attribute, row->modifier, row->lid);

	use_cluster(2, 1);
	fill_pattern(mad->smp.data, row->bytes, 1);
	ask(mad);
	mad = ask(new_mad(SUBN, UMAD_METHOD_GET, row->attribute, row->modifier, row->lid));
	assert_pattern(mad->smp.data, row->bytes, 1);
}

TEST(a_lone_host_has_its_adapters_on_one_switch)
{
	use_adapters(2, 2);
	assert_int_equal(
		ask(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, "\1"))->smp.data[2], 2);

	const struct mad *mad = ask(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, "\1\4"));

	assert_int_equal(read_be(mad->smp.data + 12, 8),
			 be64toh(ibv_get_device_guid(open_adapter(1)->device)));
	assert_true(mad->smp.data[3] == 2 && mad->smp.data[36] == 2);
	expect_status(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, "\1\5"), NO_ANSWER);
}
