// SPDX-License-Identifier: BSD-2-Clause
/* How addresses choose among adapters and ports, and what becomes of ids when those go. */
#include "rsockets.h"

static void check_place(const struct rdma_cm_id *id, const char *adapter, int port)
{
	assert_non_null(id->verbs);
	assert_string_equal(id->verbs->device->name, adapter);
	assert_int_equal(id->port_num, port);
}

#define assert_place(id, adapter, port) HERE(check_place(id, adapter, port))

/* @source may be NULL. */
static struct rdma_cm_id *route_between(const char *source, const char *destination)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, source ? address(source, 0) : NULL,
				    address(destination, SERVICE), 1000));
	expect_cm(id->channel, ADDR_RESOLVED, 0);
	assert_ok(rdma_resolve_route(id, 1000));
	expect_cm(id->channel, ROUTE_RESOLVED, 0);
	return id;
}

/* The peer listens on a wildcard. Returns this side's end. */
static struct rdma_cm_id *connect_between(const char *source, const char *destination)
{
	start_peer();

	struct rdma_cm_id *id = is_peer() ? listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP) : NULL;

	barrier();
	return establish(id ?: route_between(source, destination));
}

static const struct choice {
	const char *name, *source, *destination;
	const char *adapter[2];
	int port[2];
} choices[] = {
	{ "by the source", "127.2.1.2", "127.2.0.1", { "mlx5_1", "mlx5_0" }, { 2, 1 } },
	{ "by the route", NULL, "127.2.1.2", { "mlx5_1", "mlx5_1" }, { 2, 2 } },
	{ "the first, for any other address", NULL, "127.0.0.1", { "mlx5_0", "mlx5_0" }, { 1, 1 } },
	{ "to any other address", "127.2.1.1", "127.0.0.1", { "mlx5_1", "mlx5_0" }, { 1, 1 } },
};

TEST_EACH(an_address_picks_its_port, choices, ALSO_ETHERNET)
{
	use_adapters(2, 2);

	struct rdma_cm_id *id = connect_between(row->source, row->destination);

	assert_place(id, row->adapter[my_rank()], row->port[my_rank()]);
	assert_address(is_peer() ? rdma_get_peer_addr(id) : rdma_get_local_addr(id),
		       row->source ?: row->destination, -1);
	exchange_messages(id);
}

TEST(all_adapters_are_listed_with_the_contexts_that_ids_get)
{
	use_adapters(3, 1);

	int count;
	struct ibv_context **contexts = rdma_get_devices(&count);

	assert_int_equal(count, 3);
	assert_ptr_equal(listen_on("127.2.2.1", SERVICE, RDMA_PS_TCP)->verbs, contexts[2]);
	assert_null(contexts[3]);
	rdma_free_devices(contexts);
}

TEST(a_listener_on_one_port_does_not_serve_another)
{
	use_adapters(2, 1);
	listen_on("127.2.1.1", SERVICE, RDMA_PS_TCP);

	struct rdma_cm_id *id = route_between(NULL, "127.2.0.1");

	assert_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 1 }));
	expect_cm(id->channel, REJECTED, NO_LISTENER);
}

TEST(a_cable_that_is_down_resolves_nothing_and_is_passed_over, ALSO_ETHERNET)
{
	use_adapters(2, 1);
	verbatim("link", "down", "mlx5_0");

	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);

	capture_stderr();
	assert_ok(rdma_resolve_addr(id, NULL, address("127.2.0.1", SERVICE), 1000));
	expect_cm(id->channel, ADDR_ERROR, -EHOSTUNREACH);
	assert_contains(captured_stderr(), "the cable of mlx5_0/1 is down");
	assert_place(route_between(NULL, "127.0.0.1"), "mlx5_1", 1);
	verbatim("link", "down", "--admin", "mlx5_0");
	assert_fails(rdma_bind_addr(new_id(id->channel, RDMA_PS_TCP), address("127.2.0.1", 0)),
		     EADDRNOTAVAIL);
}

TEST(a_listener_on_the_other_link_layer_is_none)
{
	use_new_fabric();
	start_peer();
	setenv("VERBATIM_LINK_LAYER", is_peer() ? "ethernet" : "infiniband", 1);
	if (is_peer())
		listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);
	barrier();
	if (is_peer())
		return;

	struct rdma_cm_id *id = route_between(NULL, "127.0.0.1");

	capture_stderr();
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 1 }));
	expect_cm(id->channel, REJECTED, NO_LISTENER);
	assert_contains(captured_stderr(), "never reaches an Ethernet one");
}

TEST(ids_go_with_their_adapter_and_a_new_one_serves, ALSO_ETHERNET)
{
	use_adapters(2, 1);

	struct rdma_cm_id *id = connect_between(NULL, "127.2.1.1");
	struct rdma_cm_id *other = listen_on("127.2.0.1", SERVICE + 1 + my_rank(), RDMA_PS_TCP);

	barrier();
	if (!is_peer())
		verbatim("unplug", "mlx5_1");
	assert_ptr_equal(expect_cm(id->channel, DEVICE_REMOVAL, 0).event.id, id);
	assert_ok(rdma_disconnect(id));
	expect_no_cm(other->channel);
	assert_fails(rdma_bind_addr(new_id(other->channel, RDMA_PS_TCP), address("127.2.1.1", 0)),
		     EADDRNOTAVAIL);
	barrier();
	if (is_peer())
		return;
	verbatim("plug", "mlx5_1");

	struct rdma_cm_id *fresh = route_between(NULL, "127.2.1.1");

	assert_place(fresh, "mlx5_1", 1);
	assert_ptr_not_equal(fresh->verbs, id->verbs);
	add_qp(fresh);
}

static const struct kind {
	const char *name;
	int type;
} kinds[] = { { "stream", SOCK_STREAM }, { "datagram", SOCK_DGRAM } };

TEST_EACH(rsockets_cross_adapters, kinds, ALSO_ETHERNET)
{
	const socklen_t size = sizeof(struct sockaddr_in);
	char text[8] = "";

	use_adapters(3, 2);

	int server = new_socket(row->type), client = new_socket(row->type), end = server;

	assert_ok(rbind(server, address("0.0.0.0", SERVICE), size));
	assert_ok(rbind(client, address("127.2.1.2", 0), size));
	if (row->type == SOCK_STREAM)
		assert_ok(rlisten(server, 1));
	assert_ok(rconnect(client, address("127.2.2.1", SERVICE), size));
	if (row->type == SOCK_STREAM)
		end = raccept(server, NULL, NULL);
	assert_int_equal(rsend(client, "across", 7, 0), 7);
	assert_int_equal(rrecv(end, text, sizeof(text), 0), 7);
	assert_string_equal(text, "across");
	assert_ok(rclose(client));
	assert_ok(rclose(server));
	if (end != server)
		assert_ok(rclose(end));
}
