// SPDX-License-Identifier: BSD-2-Clause
/* Connections between the hosts of a cluster. */
#include "cm.h"

#define NODE1 "127.3.0.1"
#define NODE2 "127.3.0.2"

static const struct destination {
	const char *name, *address;
	int device;
} destinations[] = {
	{ "a host", NODE2, 0 },
	{ "its first port", "127.100.0.2", 0 },
	{ "its second rail", "127.101.0.2", 1 },
};

TEST_EACH(an_address_leads_to_its_host_by_its_rail, destinations, ALSO_ETHERNET)
{
	setenv("VERBATIM_RAILS", "1", 1);
	start_two_nodes(2);

	/* Each host has its own ports. */
	struct rdma_cm_id *listener = listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);

	barrier();

	struct rdma_cm_id *id =
		establish(is_peer() ? listener : route_to(row->address, SERVICE, RDMA_PS_TCP));

	assert_string_equal(ibv_get_device_name(id->verbs->device),
			    row->device ? "mlx5_1" : "mlx5_0");
	assert_address(is_peer() ? rdma_get_local_addr(id) : rdma_get_peer_addr(id), row->address,
		       SERVICE);
	exchange_messages(id);
	if (!is_peer())
		expect_no_cm(listener->channel);
}

TEST(loopback_stays_on_the_host, ALSO_ETHERNET)
{
	start_two_nodes(1);
	if (is_peer())
		listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);
	barrier();
	if (is_peer())
		return;

	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);

	add_qp(id);
	assert_ok(rdma_connect(id, NULL));
	expect_cm(id->channel, REJECTED, NO_LISTENER);
}

TEST(another_hosts_address_cannot_be_bound)
{
	use_cluster(2, 1);
	listen_on(NODE1, SERVICE, RDMA_PS_TCP);
	assert_int_equal(rdma_bind_addr(new_id(new_channel(), RDMA_PS_TCP), address(NODE2, 0)), -1);
}

TEST(a_host_that_is_cut_off_is_not_resolved_until_it_is_back, ALSO_ETHERNET)
{
	use_cluster(2, 1);
	setenv("VERBATIM_QUIET", "1", 1);
	verbatim("partition", "node2");

	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, address(NODE2, SERVICE), 50));
	expect_cm(id->channel, ADDR_ERROR, -EHOSTUNREACH);
	verbatim("heal");
	route_to(NODE2, SERVICE, RDMA_PS_TCP);
}

TEST(a_connection_is_made_over_a_long_and_narrow_cable)
{
	use_cluster(2, 1);
	verbatim("link", "set", "node2", "delay=10ms", "mtu=512");
	start_peer();
	use_host(my_rank() + 1);

	struct rdma_cm_id *id = is_peer() ? listen_on(NODE2, SERVICE, RDMA_PS_TCP)
					  : route_to(NODE2, SERVICE, RDMA_PS_TCP);

	barrier();

	const int64_t start = now_ms();
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	id = establish(id);
	assert_true(is_peer() || now_ms() - start >= 19);
	assert_ok(ibv_query_qp(id->qp, &attr, IBV_QP_PATH_MTU, &init));
	assert_int_equal(attr.path_mtu, IBV_MTU_512);
	exchange_messages(id);
}
