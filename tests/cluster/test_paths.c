// SPDX-License-Identifier: BSD-2-Clause
/* Which ports of a cluster reach each other, while cables, switches and hosts fail. */
#include "cluster.h"

TEST(hosts_have_addresses_of_their_own, ALSO_ETHERNET | ALSO_GENERIC)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint();

	assert_memory_not_equal(&ep->local.gid, &ep->remote.gid, sizeof(ep->local.gid));
	exchange_checked_data(ep);
}

TEST(a_rail_flaps_and_the_other_goes_on, ALSO_ETHERNET)
{
	setenv("VERBATIM_RAILS", "1", 1);
	start_two_nodes(2);

	struct endpoint *other = connected_endpoint();

	for (int flap = 0; flap < 3; flap++) {
		struct endpoint *hasty = connected_endpoint(.device = 1, HASTY);
		struct endpoint *patient = connected_endpoint(.device = 1, .timeout = 15);

		verbatim_by_first("link", "down", "node2/mlx5_1/1");
		if (is_peer())
			expect_port_event(hasty->context, PORT_ERR, PORT);
		assert_int_equal(port_attributes(hasty->context, PORT).state,
				 is_peer() ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
		expect_unreachable(hasty, "node2/mlx5_1/1");
		exchange_checked_data(other);
		if (!is_peer())
			post_send(patient, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
		verbatim_by_first("link", "up", "node2/mlx5_1/1");
		if (is_peer())
			expect_port_back(hasty->context, PORT);
		else
			expect_wc(patient->cq, 1, IBV_WC_SUCCESS);
	}
	expect_no_event(other->context);
}

TEST(rails_do_not_meet, ALSO_ETHERNET)
{
	setenv("VERBATIM_RAILS", "1", 1);
	start_two_nodes(2);
	exchange_checked_data(connected_endpoint(.device = 0));
	exchange_checked_data(connected_endpoint(.device = 1));
	expect_unreachable(connected_endpoint(.device = my_rank(), .global = true, HASTY), "");
}

TEST(rails_do_not_meet_within_a_process_either, ALSO_ETHERNET)
{
	setenv("VERBATIM_RAILS", "1", 1);
	setenv("VERBATIM_QUIET", "1", 1);
	use_cluster(2, 2);

	struct endpoint *a = open_endpoint(HASTY), *b = open_endpoint(.device = 1);

	connect_locally(a, b);
	fill_pattern(a->buf, 65536, 1);
	complete_send(a, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 65536);
	assert_zero(b->buf, 65536);
}

TEST(without_rails_any_adapter_reaches_any, ALSO_ETHERNET)
{
	start_two_nodes(2);
	exchange_checked_data(connected_endpoint(.device = my_rank()));
}

/* Each has the LIDs 1 and 2, and the second has them the other way round. */
static const char twin_subnets[] =
	"CA 1 1 0x11 4x HDR - SW 9 1 0xa0 ( 'node1 mlx5_0' - 'north' )\n"
	"CA 2 1 0x21 4x HDR - SW 9 2 0xa0 ( 'node2 mlx5_0' - 'north' )\n"
	"CA 2 1 0x12 4x HDR - SW 9 1 0xb0 ( 'node1 mlx5_1' - 'south' )\n"
	"CA 1 1 0x22 4x HDR - SW 9 2 0xb0 ( 'node2 mlx5_1' - 'south' )\n";

TEST(a_lid_means_the_port_of_the_senders_subnet)
{
	use_topology(twin_subnets);
	start_nodes(2);

	struct endpoint *north = connected_endpoint(.type = IBV_QPT_UD);
	struct endpoint *south = connected_endpoint(.type = IBV_QPT_UD, .device = 1);

	assert_int_equal(north->local.lid, 1 + my_rank());
	assert_int_equal(south->local.lid, 2 - my_rank());
	expect_datagram(north, 0, true);
	expect_datagram(south, 0, true);
	exchange_checked_data(connected_endpoint(.device = 0));
	exchange_checked_data(connected_endpoint(.device = 1));

	/* In the south, the LID of the peer's northern port is the sender's own. */
	struct endpoint *astray = connected_endpoint(.device = !my_rank(), HASTY);

	expect_unreachable(astray, "");
}

TEST(adapters_may_be_cabled_back_to_back, ALSO_ETHERNET)
{
	use_topology("Hca 1 \"node1\"\n[1] \"node2\"[1]\n\nHca 1 \"node2\"\n[1] \"node1\"[1]\n");
	start_nodes(2);

	struct endpoint *ep = connected_endpoint();

	exchange_checked_data(ep);
	verbatim_by_first("link", "down", "node1/mlx5_0/1");
	expect_port_event(ep->context, PORT_ERR, PORT);
}

enum {
	MESSAGES = 48,
	LENGTH = 32 << 10
};

TEST(a_spine_fails_under_traffic, ALSO_ETHERNET)
{
	static const char *const spines[] = { "spine1", "spine2" };

	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.size = (size_t)MESSAGES * LENGTH, .timeout = 16);

	/* So that the messages are still under way when the command has run. */
	verbatim_by_first("link", "set", "node1", "rate=100Mb/s");
	for (size_t turn = 0; turn < ARRAY_SIZE(spines); turn++) {
		fill_pattern(ep->buf, ep->options.size, is_peer() ? 9 : turn);
		for (size_t i = 0; i < MESSAGES && is_peer(); i++)
			post_recv(ep, .id = i, .offset = i * LENGTH, .length = LENGTH);
		barrier();
		for (size_t i = 0; i < MESSAGES && !is_peer(); i++)
			post_send(ep, IBV_WR_SEND, .id = i, .offset = i * LENGTH, .length = LENGTH);
		verbatim_by_first("link", "down", spines[turn]);
		for (size_t i = 0; i < MESSAGES; i++)
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		assert_pattern(ep->buf, ep->options.size, turn);
		verbatim_by_first("link", "up", spines[turn]);
	}
	expect_no_event(ep->context);
}

static const struct cut {
	const char *name, *first, *second;
} cuts[] = {
	{ "both spines", "spine1", "spine2" },
	{ "a leaf's cables to them", "leaf1/2", "leaf1/3" },
	{ "one at each leaf", "leaf1/2", "spine2/2" },
};

TEST_EACH(the_last_path_goes_and_the_ports_stay_up, cuts)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.timeout = 12, .retry_cnt = 7);

	verbatim_by_first("link", "down", row->first);
	exchange_checked_data(ep);
	verbatim_by_first("link", "down", row->second);
	expect_unreachable(ep, "node2/mlx5_0/1");
	assert_int_equal(port_attributes(ep->context, PORT).state, IBV_PORT_ACTIVE);
	expect_no_event(ep->context);
}

TEST(a_leaf_takes_its_ports_with_it, ALSO_ETHERNET)
{
	start_two_nodes(1);

	struct ibv_context *context = open_context();

	verbatim_by_first("link", "down", "leaf2");
	if (is_peer())
		expect_port_event(context, PORT_ERR, PORT);
	verbatim_by_first("heal");
	if (is_peer())
		expect_port_back(context, PORT);
	expect_no_event(context);
}

TEST(a_partition_parts_the_hosts_until_it_heals, ALSO_ETHERNET)
{
	struct endpoint *hasty = NULL, *patient = NULL, *within = NULL;

	use_cluster(4, 1);
	start_nodes(3);
	if (my_rank() != 2) {
		hasty = connected_endpoint(HASTY);
		patient = connected_endpoint(PATIENT);
	}
	verbatim_by_first("partition", "node1,node3");
	if (my_rank() != 1) {
		talk_to(2 - my_rank());
		within = connected_endpoint();
		exchange_checked_data(within);
	}
	if (my_rank() != 2) {
		talk_to(1 - my_rank());
		expect_unreachable(hasty, "partition");
		fill_pattern(patient->buf, 100, my_rank());
		post_recv(patient, .id = 1, .offset = 100, .length = 100);
		post_send(patient, IBV_WR_SEND, .id = 1, .length = 100);
		expect_no_wc(patient->cq);
		expect_no_event(patient->context);
	}
	verbatim_by_first("heal");
	if (my_rank() != 2) {
		expect_wc(patient->cq, 1, IBV_WC_SUCCESS);
		expect_wc(patient->cq, 1, IBV_WC_SUCCESS);
		assert_pattern(patient->buf + 100, 100, !my_rank());
	}
}

TEST(a_one_way_partition_loses_what_its_hosts_send, ALSO_ETHERNET)
{
	start_two_nodes(1);

	struct endpoint *ud = connected_endpoint(.type = IBV_QPT_UD);
	struct endpoint *rc = connected_endpoint(HASTY);

	verbatim_by_first("partition", "--one-way", "node2");
	expect_datagram(ud, 0, true);
	expect_datagram(ud, 1, false);
	/* The SEND arrives, once, and its sender never learns so. */
	post_recv(rc, .id = 1, .length = 8);
	post_recv(rc, .id = 2, .length = 8);
	barrier();
	if (is_peer()) {
		expect_wc(rc->cq, 1, IBV_WC_SUCCESS);
		barrier();
		expect_no_wc(rc->cq);
		return;
	}
	capture_stderr();
	complete_send(rc, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND, .length = 8);
	assert_contains(captured_stderr(), "partition");
	barrier();
}

TEST(a_group_has_members_on_many_hosts_but_in_one_subnet)
{
	static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	const uint16_t lid = 0xc001;

	setenv("VERBATIM_RAILS", "1", 1);
	use_cluster(3, 2);
	start_nodes(3);

	struct endpoint *same = open_endpoint(.type = IBV_QPT_UD, .global = true);
	struct endpoint *other = open_endpoint(.type = IBV_QPT_UD, .global = true, .device = 1);
	struct endpoint *const both[] = { same, other };

	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		both[i]->remote = (struct address){ .gid = group, .lid = lid, .qpn = 0xffffff };
		bring_up(both[i], IBV_QPS_RTS);
		assert_ok(ibv_attach_mcast(both[i]->qp, &group, lid));
		post_recv(both[i], .id = 1, .length = 100);
	}
	verbatim_by_first("partition", "node3");
	if (!is_peer())
		post_send(same, IBV_WR_SEND, .offset = 100, .length = 8, .unsignaled = true);
	if (my_rank() != 2)
		expect_wc(same->cq, 1, IBV_WC_SUCCESS);
	barrier_of_all();
	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		expect_no_wc(both[i]->cq);
		assert_ok(ibv_detach_mcast(both[i]->qp, &group, lid));
	}
}
