// SPDX-License-Identifier: BSD-2-Clause
/* The built-in subnet manager's restart, and a fabric that waits for another manager. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "mad.h"
#include "rdmacm/cm.h"

TEST(a_restart_tells_each_port_and_keeps_connections)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint();

	verbatim_by_first("sm", "restart");
	expect_port_event(ep->context, CLIENT_REREGISTER, PORT);
	expect_port_event(ep->context, SM_CHANGE, PORT);
	expect_no_event(ep->context);
	exchange_checked_data(ep);
}

TEST(after_renumbering_only_the_new_lids_lead_anywhere, ALSO_WITHOUT_PROCESS_VM)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.timeout = 12, .retry_cnt = 3);
	struct endpoint *datagrams = connected_endpoint(.type = IBV_QPT_UD);

	exchange_checked_data(ep);
	verbatim_by_first("sm", "restart", "--renumber");
	expect_port_event(ep->context, CLIENT_REREGISTER, PORT);
	expect_port_event(ep->context, SM_CHANGE, PORT);
	expect_port_event(ep->context, LID_CHANGE, PORT);

	const struct ibv_port_attr attr = port_attributes(ep->context, PORT);

	assert_true(attr.lid > SPINE2 && attr.sm_lid == attr.lid - my_rank());
	expect_unreachable(ep, "has since given that port LID");
	expect_datagram(datagrams, 0, false);
	exchange_checked_data(connected_endpoint());
	assert_int_equal(read_be(ask(smp_get(attr.lid, PORT_INFO, 0))->smp.data + 16, 2), attr.lid);
}

TEST(lids_stay_valid_and_apart_however_often_they_change)
{
	use_topology(
		"Switch 2 \"s\" # \"s\" base port 0 lid 49151 lmc 0\n[1] \"a\"[1]\n[2] \"b\"[1]\n"
		"Ca 1 \"a\" # \"node1 mlx5_0\"\n[1] \"s\"[1] # lid 128 lmc 7\n"
		"Ca 1 \"b\" # \"node1 mlx5_1\"\n[1] \"s\"[2] # lid 1 lmc 0\n");

	struct ibv_context *a = open_adapter(0), *b = open_adapter(1);

	for (int round = 0; round < 3; round++) {
		const uint16_t before = port_attributes(a, PORT).lid;

		verbatim("sm", "restart", "--renumber");

		const uint16_t lid = port_attributes(a, PORT).lid;

		assert_true(lid != before && lid && lid % 128 == 0 && lid < 0xc000);
		assert_string_equal(
			(char *)ask(smp_get(port_attributes(b, PORT).lid, NODE_DESC, 0))->smp.data,
			"node1 mlx5_1");
	}
}

TEST(a_port_that_gets_another_lid_alone_hears_nothing_under_its_old_one, ALSO_WITHOUT_PROCESS_VM)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.timeout = 12, .retry_cnt = 3);

	exchange_checked_data(ep);
	if (!is_peer()) {
		struct mad *mad =
			as_set(ask(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_PORT_INFO, 1, "")));

		write_be(mad->smp.data + 16, 2, 77);
		ask(mad);
		expect_port_event(ep->context, LID_CHANGE, PORT);
	}
	expect_unreachable(ep, "the LID or GID in its own address is wrong");
}

TEST(a_membership_ends_with_a_restart)
{
	use_new_fabric();

	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, address(PORT_ADDRESS, 0)));
	for (int round = 0; round < 2; round++) {
		assert_ok(rdma_join_multicast(id, address("239.1.2.3", 0), id));
		expect_cm(id->channel, MULTICAST_JOIN, 0);
		verbatim("sm", "restart");
		assert_ptr_equal(expect_cm(id->channel, MULTICAST_ERROR, -ENETRESET)
					 .event.param.ud.private_data,
				 id);
		assert_ok(rdma_leave_multicast(id, address("239.1.2.3", 0)));
	}
}

TEST(a_route_has_the_rate_of_its_links_and_needs_a_path)
{
	use_cluster(2, 1);

	struct rdma_cm_id *id = route_to("127.100.0.2", SERVICE, RDMA_PS_TCP);

	assert_int_equal(id->route.path_rec->rate, IBV_RATE_200_GBPS);
	id = new_id(new_channel(), RDMA_PS_TCP);
	assert_ok(rdma_resolve_addr(id, NULL, address("127.100.0.2", SERVICE), 1000));
	expect_cm(id->channel, ADDR_RESOLVED, 0);
	verbatim("link", "down", "node2");
	assert_ok(rdma_resolve_route(id, 1000));
	expect_cm(id->channel, ROUTE_ERROR, -EINVAL);
}

/* What follows is a subnet manager, on node1. */

static const char *const paths[] = { [NODE1] = "",	 [NODE2] = "\1\2\2\1", [LEAF1] = "\1",
				     [LEAF2] = "\1\2\2", [SPINE1] = "\1\2",    [SPINE2] = "\1\3" };

static void start_unmanaged(void)
{
	setenv("VERBATIM_SM", "external", 1);
	start_two_nodes(1);
}

static struct mad *for_setting(int node, uint16_t attribute, uint32_t modifier)
{
	return as_set(ask(directed(UMAD_METHOD_GET, attribute, modifier, paths[node])));
}

static void give_lids_and_tables(void)
{
	static const uint8_t tables[][7] = { [LEAF1] = { 255, 1, 2, 0, 2, 2, 3 },
					     [LEAF2] = { 255, 2, 1, 2, 0, 2, 3 },
					     [SPINE1] = { 255, 1, 2, 1, 2, 0, 1 },
					     [SPINE2] = { 255, 1, 2, 1, 2, 1, 0 } };

	for (int node = NODE1; node <= SPINE2; node++) {
		struct mad *mad = for_setting(node, UMAD_SM_ATTR_PORT_INFO, 0);

		write_be(mad->smp.data + 16, 4, node << 16 | NODE1);
		ask(mad);
		if (node < LEAF1)
			continue;
		mad = for_setting(node, UMAD_SM_ATTR_SWITCH_INFO, 0);
		write_be(mad->smp.data + 6, 2, SPINE2);
		ask(mad);
		mad = for_setting(node, UMAD_SM_ATTR_LINEAR_FT, 0);
		memcpy(mad->smp.data, tables[node], sizeof(*tables));
		ask(mad);
	}
}

static void set_state_of(int node, int port, enum ibv_port_state state, int status)
{
	struct mad *mad = for_setting(node, UMAD_SM_ATTR_PORT_INFO, port);

	mad->smp.data[32] |= state;
	expect_status(mad, status);
}

static void set_states(enum ibv_port_state state)
{
	for (int node = NODE1; node <= SPINE2; node++)
		for (int port = 1; port <= (node < LEAF1 ? 1 : node < SPINE1 ? 3 : 2); port++)
			set_state_of(node, port, state, 0);
}

static void bring_up_subnet(void)
{
	if (!is_peer()) {
		give_lids_and_tables();
		set_states(IBV_PORT_ARMED);
		set_states(IBV_PORT_ACTIVE);
	}
	barrier();
}

TEST(ports_wait_in_init_for_their_manager)
{
	start_unmanaged();

	struct ibv_context *context = open_context();
	struct ibv_port_attr attr = port_attributes(context, PORT);

	assert_true(attr.state == IBV_PORT_INIT && attr.phys_state == 5 && !attr.lid &&
		    !attr.sm_lid);
	barrier();
	if (!is_peer()) {
		set_state_of(NODE2, 1, IBV_PORT_ACTIVE, UMAD_STATUS_INVALID_ATTR_VALUE);
		give_lids_and_tables();
		set_states(IBV_PORT_ARMED);
		/* SMPs pass, and nothing else does. */
		ask(smp_get(NODE2, NODE_INFO, 0));
		expect_status(new_mad(UMAD_CLASS_PERF_MGMT, UMAD_METHOD_GET, 1, 0, NODE2),
			      NO_ANSWER);
	}
	barrier();
	expect_port_event(context, SM_CHANGE, PORT);
	expect_port_event(context, LID_CHANGE, PORT);
	assert_int_equal(port_attributes(context, PORT).state, IBV_PORT_ARMED);
	expect_unreachable(connected_endpoint(HASTY), "is not active");
	if (!is_peer())
		set_states(IBV_PORT_ACTIVE);
	expect_port_event(context, PORT_ACTIVE, PORT);
	barrier();
	exchange_checked_data(connected_endpoint());
}

static struct mad *expect_trap(struct agent agent, uint16_t number, uint16_t issuer)
{
	struct mad *trap = receive_mad(agent);

	assert_true(trap->header.method == UMAD_METHOD_TRAP &&
		    be16toh(trap->header.attr_id) == UMAD_ATTR_NOTICE);
	assert_int_equal(read_be(trap->smp.data + 4, 4), (uint32_t)number << 16 | issuer);
	return trap;
}

TEST(traffic_goes_on_when_the_manager_has_rerouted)
{
	start_unmanaged();
	bring_up_subnet();

	struct endpoint *ep = connected_endpoint(.timeout = 15);
	struct agent agent;
	struct mad *trap;

	if (is_peer()) {
		barrier();
		return;
	}
	agent = open_agent(UMAD_CLASS_SUBN_LID_ROUTED, 0, 1 << UMAD_METHOD_TRAP);
	verbatim("link", "down", "spine1/2");
	/* The other end's trap is lost, since its way to the manager was that cable. */
	trap = expect_trap(agent, 128, SPINE1);
	trap->header.method = UMAD_METHOD_TRAP_REPRESS;
	send_mad(agent, trap, 0, 0);
	assert_true(ask(smp_get(SPINE1, SWITCH_INFO, 0))->smp.data[11] & 4);
	assert_false(ask(smp_get(SPINE2, SWITCH_INFO, 0))->smp.data[11] & 4);

	post_send(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	expect_no_wc(ep->cq);
	set_lft_entry(LEAF1, NODE2, 3);
	trap = as_set(ask(directed(UMAD_METHOD_GET, UMAD_SM_ATTR_LINEAR_FT, 0, "\1\3\2")));
	trap->smp.data[NODE1] = 3;
	ask(trap);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_trap(agent, 128, LEAF2);
	barrier();
}

TEST(a_link_comes_back_in_init_and_a_new_adapter_without_a_lid)
{
	start_unmanaged();
	bring_up_subnet();

	struct ibv_context *context = open_context();

	verbatim_by_first("link", "down", "node2");
	verbatim_by_first("link", "up", "node2");
	if (is_peer()) {
		expect_port_event(context, PORT_ERR, PORT);
		expect_no_event(context);
		assert_int_equal(port_attributes(context, PORT).state, IBV_PORT_INIT);
		assert_int_equal(port_attributes(context, PORT).lid, NODE2);
		destroy(context);
	}
	verbatim_by_first("unplug", "node2/mlx5_0");
	verbatim_by_first("plug", "node2/mlx5_0");
	assert_int_equal(port_attributes(open_context(), PORT).lid, is_peer() ? 0 : NODE1);
}

TEST(a_new_manager_is_announced_to_the_one_that_runs)
{
	start_unmanaged();
	bring_up_subnet();

	const struct agent agent = open_agent(UMAD_CLASS_SUBN_LID_ROUTED, 0, 1 << UMAD_METHOD_TRAP);

	barrier();
	if (is_peer())
		close(open("/dev/infiniband/issm0", O_RDONLY));
	else
		assert_true(read_be(expect_trap(agent, 144, NODE2)->smp.data + 16, 4) &
			    IBV_PORT_SM);
	barrier();
}

TEST(a_multicast_packet_follows_the_multicast_tables)
{
	static const union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 1 } };
	static const uint8_t branches[][2] = { { LEAF1, 1 << 3 },
					       { SPINE2, 1 << 2 },
					       { LEAF2, 1 << 1 } };

	start_unmanaged();
	bring_up_subnet();

	struct endpoint *ep = connected_endpoint(.type = IBV_QPT_UD);

	ep->ah = owned(ibv_create_ah(
		ep->pd,
		&(struct ibv_ah_attr){ { group }, 0xc021, .is_global = 1, .port_num = PORT }));
	ep->remote.qpn = 0xffffff;
	if (is_peer())
		assert_ok(ibv_attach_mcast(ep->qp, &group, 0xc021));
	for (size_t i = 0; i < ARRAY_SIZE(branches); i++) {
		if (!is_peer()) {
			struct mad *mad = for_setting(branches[i][0], UMAD_SM_ATTR_MCAST_FT, 1);

			mad->smp.data[3] = branches[i][1];
			ask(mad);
		}
		expect_datagram(ep, 0, i == 2);
	}
	if (is_peer())
		assert_ok(ibv_detach_mcast(ep->qp, &group, 0xc021));
}

TEST(a_route_needs_an_administrator_that_answers)
{
	start_unmanaged();
	bring_up_subnet();

	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);
	struct agent agent;

	if (!is_peer()) {
		barrier();
		agent = open_agent(UMAD_CLASS_SUBN_ADM, 1, 1 << UMAD_METHOD_GET);
		barrier();
		assert_int_equal(be16toh(receive_mad(agent)->header.attr_id),
				 UMAD_SA_ATTR_PATH_REC);
		barrier();
		return;
	}
	assert_ok(rdma_resolve_addr(id, NULL, address("127.100.0.1", SERVICE), 1000));
	expect_cm(id->channel, ADDR_RESOLVED, 0);
	capture_stderr();
	assert_ok(rdma_resolve_route(id, 1000));
	expect_cm(id->channel, ROUTE_ERROR, -EINVAL);
	assert_contains(captured_stderr(), "does opensm run?");
	barrier();
	barrier();
	assert_ok(rdma_resolve_route(id, 30));
	expect_cm(id->channel, ROUTE_ERROR, -ETIMEDOUT);
	/* The id goes while it waits. */
	assert_ok(rdma_resolve_route(id, DEADLINE_MS));
	assert_fails(rdma_resolve_route(id, 1000), EINVAL);
	destroy(id);
	barrier();
}
