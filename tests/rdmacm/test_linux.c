// SPDX-License-Identifier: BSD-2-Clause
/* Rules of Linux's core/cma.c and core/cm.c that programs run into. */
#include "cm.h"

enum {
	STALE_CONNECTION = 10
};

static struct rdma_cm_id *listener;

/* Returns the client, once it has asked. */
static struct rdma_cm_id *request_as(uint32_t qp_num)
{
	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);

	assert_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = qp_num }));
	return id;
}

static void accept_as(uint32_t qp_num)
{
	assert_ok(rdma_accept(expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id,
			      &(struct rdma_conn_param){ .qp_num = qp_num }));
}

static struct rdma_cm_id *connect_as(uint32_t client_qp, uint32_t server_qp)
{
	struct rdma_cm_id *id = request_as(client_qp);

	accept_as(server_qp);
	expect_cm(id->channel, CONNECT_RESPONSE, 0);
	assert_ok(rdma_establish(id));
	expect_cm(listener->channel, ESTABLISHED, 0);
	return id;
}

/* cm_match_req() */
TEST(a_request_with_the_qp_of_a_living_connection_ends_both, ALSO_ETHERNET)
{
	struct rdma_cm_id *first;

	listener = listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);
	first = connect_as(1, 2);
	expect_cm(request_as(1)->channel, REJECTED, STALE_CONNECTION);
	expect_cm(first->channel, DISCONNECTED, 0);
	expect_cm(listener->channel, DISCONNECTED, 0);
	connect_as(1, 2);
}

/* cm_rep_handler() */
TEST(so_does_a_reply)
{
	struct rdma_cm_id *first;

	listener = listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);
	first = connect_as(1, 2);
	request_as(3);
	accept_as(2);
	expect_cm(first->channel, DISCONNECTED, 0);
	expect_cm(listener->channel, DISCONNECTED, 0);
	expect_cm(listener->channel, REJECTED, STALE_CONNECTION);
}

/* rdma_bind_addr_dst(), cma_any_addr(), cma_match_private_data() */
TEST(loopback_is_a_wildcard_with_no_device, ALSO_ETHERNET | ALSO_GENERIC)
{
	struct rdma_cm_id *own = new_id(NULL, RDMA_PS_TCP),
			  *client = route_to(PORT_ADDRESS, SERVICE, RDMA_PS_TCP);

	listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
	assert_null(listener->verbs);
	assert_null(listen_on("::1", SERVICE + 1, RDMA_PS_TCP)->verbs);
	assert_ok(rdma_bind_addr(own, address(PORT_ADDRESS, 0)));
	assert_non_null(own->verbs);
	assert_ok(rdma_connect(client, &(struct rdma_conn_param){}));
	assert_non_null(expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id->verbs);
}

/* rdma_resolve_route(), cma_check_linklocal() */
TEST(a_route_needs_a_timeout_and_a_link_local_address_a_scope)
{
	struct rdma_cm_id *id = new_id(NULL, RDMA_PS_TCP);

	assert_fails(rdma_bind_addr(id, address("fe80::1", 0)), EINVAL);
	assert_ok(rdma_resolve_addr(id, NULL, address("127.0.0.1", SERVICE), 1000));
	assert_fails(rdma_resolve_route(id, 0), EINVAL);
	assert_ok(rdma_resolve_route(id, 1));
}

static const struct {
	const char *name;
	int sender;
} sides[] = { { "rdma_accept", 0 }, { "rdma_connect", 1 } };

/* cm_init_qp_rts_attr(): each side's rnr_retry is the count that the other named. */
TEST_EACH(an_rnr_failure_names_the_call_of_the_peer, sides)
{
	struct rdma_conn_param param = { .retry_count = 7 };
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND }, *bad;

	if (is_peer())
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
	add_qp(id);
	assert_ok(is_peer() ? rdma_accept(id, &param) : rdma_connect(id, &param));
	expect_cm(id->channel, ESTABLISHED, 0);
	if (my_rank() != row->sender)
		return;
	capture_stderr();
	assert_ok(ibv_post_send(id->qp, &wr, &bad));
	expect_wc(id->send_cq, 0, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_contains(captured_stderr(), row->name);
}
