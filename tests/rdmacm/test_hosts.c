// SPDX-License-Identifier: BSD-2-Clause
/* Connections between two addresses, which are two hosts. The peer is the one that listens. */
#include <signal.h>

#include "cm.h"

static struct rdma_cm_id *listener_on_other_host(void)
{
	const pid_t test = getpid();

	setenv("TEST_APART", "1", 1);
	start_peer();

	const char *server = loopback_address(test, 1);
	struct rdma_cm_id *id = is_peer() ? listen_on(server, SERVICE, RDMA_PS_TCP)
					  : route_to(server, SERVICE, RDMA_PS_TCP);

	barrier();
	return id;
}

/* Returns the requester's id, or that of the request. */
static struct rdma_cm_id *open_request(void)
{
	struct rdma_cm_id *id = listener_on_other_host();

	if (is_peer())
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
	add_qp(id);
	if (!is_peer())
		assert_ok(rdma_connect(id, NULL));
	barrier();
	return id;
}

static struct rdma_cm_id *connection(void)
{
	struct rdma_cm_id *id = open_request();

	if (is_peer())
		assert_ok(rdma_accept(id, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
	exchange_messages(id);
	return id;
}

TEST(a_rejection_crosses)
{
	struct rdma_cm_id *id = open_request();

	if (is_peer())
		assert_ok(rdma_reject(id, "no", 3));
	else
		assert_string_equal(
			(char *)expect_cm(id->channel, REJECTED, CONSUMER_REJECTED).data, "no");
}

TEST(disconnecting_tells_both_hosts)
{
	struct rdma_cm_id *id = connection();

	if (!is_peer())
		assert_ok(rdma_disconnect(id));
	expect_cm(id->channel, DISCONNECTED, 0);
}

TEST(exiting_disconnects)
{
	struct rdma_cm_id *id = connection();

	if (is_peer())
		exit(0);
	expect_cm(id->channel, DISCONNECTED, 0);
	await_peer_exit();
}

static void leave(int number)
{
	(void)number;
	exit(0); /* NOLINT(bugprone-signal-handler,cert-*): programs do */
}

static void exit_soon(void)
{
	signal(SIGALRM, leave);
	ualarm(QUIET_MS * 1000, 0);
}

TEST(exiting_from_a_signal_handler_disconnects)
{
	if (THREAD_SANITIZED)
		skip_test("TSan reports exit() in a signal handler");

	struct rdma_cm_id *id = connection();
	struct rdma_cm_event *event;

	if (is_peer()) {
		exit_soon();
		rdma_get_cm_event(id->channel, &event);
		fail();
	}
	expect_cm(id->channel, DISCONNECTED, 0);
	await_peer_exit();
}

/* More than are sent at once. */
TEST(exiting_disconnects_every_connection)
{
	enum {
		COUNT = 400
	};
	struct rdma_conn_param param = { .qp_num = 2 };
	const pid_t test = getpid();
	struct rdma_event_channel *channel = listener_on_other_host()->channel;

	for (int i = 0; i < COUNT; i++, param.qp_num++) {
		if (is_peer()) {
			assert_ok(rdma_accept(expect_cm(channel, CONNECT_REQUEST, 0).event.id,
					      &param));
			expect_cm(channel, ESTABLISHED, 0);
		} else {
			struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

			assert_ok(rdma_resolve_addr(
				id, NULL, address(loopback_address(test, 1), SERVICE), 1));
			expect_cm(channel, ADDR_RESOLVED, 0);
			assert_ok(rdma_resolve_route(id, 1));
			expect_cm(channel, ROUTE_RESOLVED, 0);
			assert_ok(rdma_connect(id, &param));
			expect_cm(channel, CONNECT_RESPONSE, 0);
			assert_ok(rdma_establish(id));
		}
	}
	if (is_peer())
		exit(0);
	for (int i = 0; i < COUNT; i++)
		expect_cm(channel, DISCONNECTED, 0);
	await_peer_exit();
}

TEST(exiting_rejects_what_has_no_answer)
{
	struct rdma_cm_id *id = open_request();

	if (is_peer())
		exit(0);
	expect_cm(id->channel, REJECTED, CONSUMER_REJECTED);
	await_peer_exit();
}

TEST(a_childs_exit_leaves_the_connection_alone)
{
	struct rdma_cm_id *id = connection();
	pid_t child = fork_bound();

	if (!child)
		exit(0);
	await_child(child);
	exchange_messages(id);
	expect_no_cm(id->channel);
	barrier();
}

TEST(disconnecting_does_not_wait_long_for_a_host_that_has_gone)
{
	struct rdma_cm_id *id = connection();

	if (is_peer())
		return;
	kill_peer();
	assert_ok(rdma_disconnect(id));
	expect_cm(id->channel, DISCONNECTED, 0);
}
