// SPDX-License-Identifier: BSD-2-Clause
/* Each refusal has librdmacm's errno or event, says why, and leaves the id usable. */
#include <stdlib.h>

#include "cm.h"

#define assert_explained(call, error, reason)               \
	do {                                                \
		capture_stderr();                           \
		long outcome_ = (long)(call);               \
		int cause_ = errno;                         \
		assert_contains(captured_stderr(), reason); \
		assert_int_equal(outcome_, -1);             \
		assert_int_equal(cause_, error);            \
	} while (0)

static struct rdma_cm_id *explaining_id(enum rdma_port_space ps)
{
	setenv("VERBATIM_EXPLAIN", "1", true);
	return new_id(new_channel(), ps);
}

/* An address for documentation, which no host has. Nothing is sent to it. */
static const char nowhere[] = "203.0.113.77";

TEST(an_address_of_another_host)
{
	struct rdma_cm_id *id = explaining_id(RDMA_PS_TCP);

	assert_explained(rdma_bind_addr(id, address(nowhere, 1)), EADDRNOTAVAIL,
			 "rdma_bind_addr: 203.0.113.77:1 is not an address of this host");
	assert_explained(rdma_resolve_addr(new_id(NULL, RDMA_PS_TCP), NULL, address(nowhere, 1), 1),
			 EHOSTUNREACH, "rdma_resolve_addr: 203.0.113.77:1 is unreachable");
	assert_ok(rdma_resolve_addr(id, NULL, address(nowhere, 1), 1000));
	expect_cm(id->channel, ADDR_ERROR, -EHOSTUNREACH);
	assert_ok(rdma_resolve_addr(id, NULL, address("127.0.0.1", 1), 1000));
	expect_cm(id->channel, ADDR_RESOLVED, 0);
}

TEST(bad_addresses)
{
	struct rdma_cm_id *id = explaining_id(RDMA_PS_TCP);

	assert_explained(rdma_bind_addr(id, NULL), EINVAL, "NULL");
	assert_explained(rdma_bind_addr(id, &(struct sockaddr){ .sa_family = AF_UNIX }), EINVAL,
			 "family 1");
	assert_explained(rdma_resolve_addr(id, address("::1", 0), address("127.0.0.1", 1), 1),
			 EINVAL, "differ in family");
	listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);
	assert_explained(rdma_bind_addr(id, address("127.0.0.1", SERVICE)), EADDRNOTAVAIL,
			 "127.0.0.1:7471 is in use");
	assert_ok(rdma_bind_addr(id, address("127.0.0.1", SERVICE + 1)));
}

TEST(calls_in_the_wrong_state)
{
	struct rdma_cm_id *id = explaining_id(RDMA_PS_TCP), *request;
	struct rdma_conn_param param = {};

	assert_explained(rdma_resolve_route(id, 1), EINVAL, "but is not bound");
	assert_explained(rdma_connect(id, &param), EINVAL, "must be resolved to a route");
	assert_explained(rdma_accept(id, &param), EINVAL, "must be an open request");
	assert_explained(rdma_reject(id, NULL, 0), EINVAL, "must be an open request");
	assert_explained(rdma_establish(id), EINVAL, "must be accepted");
	assert_explained(rdma_disconnect(id), EINVAL, "must be connected");
	assert_explained(rdma_create_qp(id, NULL, &(struct ibv_qp_init_attr){}), EINVAL,
			 "no device");
	assert_explained(rdma_join_multicast(id, address("239.1.1.1", 0), NULL), EINVAL, "type UD");
	assert_ok(rdma_listen(id, 0));
	assert_explained(rdma_listen(id, 0), EINVAL, "but is listening");
	assert_explained(rdma_bind_addr(id, address("127.0.0.1", 0)), EINVAL, "but is listening");
	assert_explained(rdma_resolve_addr(id, NULL, address("127.0.0.1", 1), 1), EINVAL,
			 "but is listening");
	assert_explained(rdma_get_request(id, &request), EINVAL, "has an event channel");
	expect_no_cm(id->channel);
}

TEST(bad_options_and_arguments)
{
	struct rdma_cm_id *id = explaining_id(RDMA_PS_TCP), *other;
	int value = 1;

	assert_explained(rdma_create_id(NULL, &other, NULL, 5), EINVAL, "port space 0x5");
	assert_explained(rdma_set_option(id, RDMA_OPTION_ID, 99, &value, 4), ENOSYS,
			 "no option 99");
	assert_explained(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, 4), EINVAL,
			 "has 1 bytes");
	assert_explained(rdma_set_local_ece(id, &(struct ibv_ece){}), EINVAL, "vendor_id");
	assert_explained(rdma_ack_cm_event(NULL), EINVAL, "NULL");
	assert_explained(rdma_listen(NULL, 0), EINVAL, "NULL");
	assert_string_equal(rdma_event_str(99), "UNKNOWN EVENT");
}

TEST(parameters_that_do_not_fit)
{
	explaining_id(RDMA_PS_TCP);

	struct rdma_cm_id *listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);
	uint8_t data[255] = {};
	struct rdma_conn_param param = { .private_data = data, .private_data_len = 57 };

	assert_explained(rdma_connect(id, NULL), EINVAL, "needs conn_param");
	add_qp(id);
	assert_explained(rdma_connect(id, &param), EINVAL,
			 "57 bytes of private data are too many: a request carries 56");
	assert_explained(rdma_connect(id, &(struct rdma_conn_param){ .initiator_depth = 17 }),
			 EINVAL, "initiator_depth is 17");
	assert_ok(rdma_connect(id, NULL));

	struct rdma_cm_id *request = expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id;

	add_qp(request);
	param.private_data_len = 197;
	assert_explained(rdma_accept(request, &param), EINVAL, "a reply carries 196");
	assert_ok(rdma_accept(request, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
}

TEST(a_missing_listener_is_explained)
{
	explaining_id(RDMA_PS_TCP);

	struct rdma_cm_id *id = route_to("::1", SERVICE, RDMA_PS_TCP);

	capture_stderr();
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
	expect_cm(id->channel, REJECTED, NO_LISTENER);
	assert_contains(captured_stderr(), "nobody in this fabric listens on [::1]:7471");
}

TEST(a_good_connection_explains_nothing, ALSO_GENERIC)
{
	setenv("VERBATIM_EXPLAIN", "1", true);
	capture_stderr();

	struct rdma_cm_id *listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);

	add_qp(id);
	assert_ok(rdma_connect(id, NULL));

	struct rdma_cm_id *request = expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id;

	add_qp(request);
	assert_ok(rdma_accept(request, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
	assert_ok(rdma_disconnect(id));
	expect_cm(id->channel, DISCONNECTED, 0);
	assert_string_equal(captured_stderr(), "");
}

static void fail_in_every_way(void)
{
	struct rdma_addrinfo info = { .ai_port_space = RDMA_PS_TCP, .ai_qp_type = IBV_QPT_RC };
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1000, 1, 0 } };
	struct rdma_cm_id *id;

	info.ai_dst_addr = address(nowhere, SERVICE);
	assert_fails(rdma_create_ep(&id, &info, NULL, &attr), EHOSTUNREACH);
	info.ai_dst_addr = address("127.0.0.1", SERVICE);
	assert_fails(rdma_create_ep(&id, &info, NULL, &attr), EINVAL);
	attr.cap.max_send_sge = 1;
	assert_ok(rdma_create_ep(&id, &info, NULL, &attr));
	assert_fails(rdma_connect(id, NULL), ECONNREFUSED);
	rdma_destroy_ep(id);
}

/* The build with ASan checks the memory. */
TEST(failures_leak_no_descriptor)
{
	fail_in_every_way();

	size_t before = count_descriptors();

	for (int i = 0; i < 20; i++)
		fail_in_every_way();
	assert_int_equal(count_descriptors(), before);
}

TEST(running_out_of_descriptors_is_the_calls_error)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP), *other;
	struct rdma_conn_param param = { .qp_num = 2 };

	if (is_peer()) {
		assert_ok(
			rdma_reject(expect_cm(id->channel, CONNECT_REQUEST, 0).event.id, NULL, 0));
		return;
	}
	deny_descriptors(true);
	assert_refused(rdma_create_event_channel(), EMFILE);
	assert_fails(rdma_create_id(NULL, &other, NULL, RDMA_PS_TCP), EMFILE);
	assert_fails(rdma_connect(id, &param), EMFILE);
	deny_descriptors(false);
	assert_ok(rdma_connect(id, &param));
	expect_cm(id->channel, REJECTED, CONSUMER_REJECTED);
}
