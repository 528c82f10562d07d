// SPDX-License-Identifier: BSD-2-Clause
/* The kernel's rdma_cm. What is expected is what drivers/infiniband/core/cma.c of 6.12 does. */
#include "module.h"

#define assert_address(address, text)                              \
	do {                                                       \
		char text_[64];                                    \
                                                                   \
		snprintf(text_, sizeof(text_), "%pISpc", address); \
		assert_string_equal(text_, text);                  \
	} while (0)

TEST(both_sides_agree_on_their_qps, ALSO_ETHERNET)
{
	struct side *listener = listen_on("0.0.0.0", RDMA_PS_TCP), *server = listener->child;
	struct side *client = route_to(PORT_ADDRESS, RDMA_PS_TCP);
	struct rdma_conn_param ask = { "hello",
				       6,
				       .responder_resources = 2,
				       .initiator_depth = 8,
				       .retry_count = 5,
				       .rnr_retry_count = 3 };
	struct rdma_conn_param answer = { "there", 6, .responder_resources = 4,
					  .initiator_depth = 1, .rnr_retry_count = 6 };
	const struct seen *seen;
	union ib_gid gids[2];

	assert_null(listener->id->device);
	assert_int_equal(client->id->port_num, 1);
	assert_int_equal(client->id->route.num_pri_alt_paths, 1);
	assert_int_equal(be64_to_cpu(client->id->route.path_rec->service_id), 0x01060000 + SERVICE);
	add_qp(client, IB_POLL_DIRECT);
	assert_int_equal(query(client->id->qp).qp_state, IB_QPS_INIT);
	assert_ok(rdma_set_ack_timeout(client->id, 9));
	assert_ok(rdma_connect(client->id, &ask));

	seen = expect_cm(listener, CONNECT_REQUEST, 0);
	assert_true(seen->id != listener->id && seen->id->device == client->id->device);
	assert_address(&seen->id->route.addr.src_addr, PORT_ADDRESS ":7471");
	assert_string_equal(seen->data, "hello");
	assert_int_equal(seen->event.param.conn.private_data_len, 56);
	assert_int_equal(seen->event.param.conn.responder_resources, 8);
	assert_int_equal(seen->event.param.conn.initiator_depth, 2);
	assert_int_equal(seen->event.param.conn.qp_num, client->id->qp->qp_num);
	add_qp(server, IB_POLL_DIRECT);
	assert_ok(rdma_set_min_rnr_timer(server->id, IB_RNR_TIMER_000_32));
	assert_ok(rdma_accept(server->id, &answer));

	seen = expect_cm(client, ESTABLISHED, 0);
	assert_string_equal(seen->data, "there");
	assert_int_equal(seen->event.param.conn.private_data_len, 196);
	expect_cm(server, ESTABLISHED, 0);
	assert_int_equal(query(client->id->qp).dest_qp_num, server->id->qp->qp_num);
	assert_int_equal(query(client->id->qp).max_rd_atomic, 4);
	assert_int_equal(query(client->id->qp).timeout, 9);
	assert_int_equal(query(client->id->qp).rnr_retry, 6);
	assert_int_equal(query(server->id->qp).retry_cnt, 5);
	assert_int_equal(query(server->id->qp).min_rnr_timer, 10);
	rdma_read_gids(client->id, &gids[0], NULL);
	rdma_read_gids(server->id, NULL, &gids[1]);
	assert_memory_equal(&gids[0], &gids[1], sizeof(gids[0]));
	assert_non_null(memchr_inv(gids, 0, sizeof(gids[0])));
}

TEST(a_disconnection_fails_only_the_callers_qp)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP), *server = listener->child;
	struct side *client = connect_to(listener, IB_POLL_DIRECT);

	assert_ok(rdma_disconnect(client->id));
	assert_int_equal(query(client->id->qp).qp_state, IB_QPS_ERR);
	expect_cm(server, DISCONNECTED, 0);
	assert_int_equal(query(server->id->qp).qp_state, IB_QPS_RTS);
	assert_ok(rdma_disconnect(server->id));
	expect_cm(client, DISCONNECTED, 0);
	assert_ok(rdma_disconnect(client->id));
	assert_int_equal(rdma_disconnect(route_to(PORT_ADDRESS, RDMA_PS_TCP)->id), -EINVAL);
}

static int go_on(struct side *side, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rdma_conn_param param = { .qp_num = side->child ? 0x123 : 0x456 };

	msleep(1);
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(id, 1000);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return rdma_connect_locked(id, &param);
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return rdma_accept(id, &param);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return rdma_accept(id, NULL);
	default:
		return 0;
	}
}

TEST(handlers_may_sleep_and_call_back_in)
{
	struct side *listener = listen_on("::", RDMA_PS_TCP), *client = side_with_id(RDMA_PS_TCP);

	capture_stderr();
	listener->react = client->react = go_on;
	assert_ok(rdma_resolve_addr(client->id, NULL, address("::1", SERVICE), 1000));
	expect_cm(client, ADDR_RESOLVED, 0);
	expect_cm(client, ROUTE_RESOLVED, 0);
	assert_int_equal(expect_cm(client, CONNECT_RESPONSE, 0)->event.param.conn.qp_num, 0x123);
	expect_cm(listener, CONNECT_REQUEST, 0);
	expect_cm(listener->child, ESTABLISHED, 0);
	assert_string_equal(captured_stderr(), "");
}

static int refuse(struct side *side, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return -EBUSY;
}

TEST(a_nonzero_result_destroys_the_request_and_not_its_listener)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP);
	struct side *client = route_to(PORT_ADDRESS, RDMA_PS_TCP);

	listener->react = refuse;
	add_qp(client, IB_POLL_DIRECT);
	assert_ok(rdma_connect(client->id, &(struct rdma_conn_param){ 0 }));
	expect_cm(listener, CONNECT_REQUEST, 0);
	expect_cm(client, REJECTED, 28);
	assert_int_equal(query(client->id->qp).qp_state, IB_QPS_ERR);
	listener->react = NULL;
	connect_to(listener, IB_POLL_DIRECT);
}

TEST(a_nonzero_result_frees_the_ids_port)
{
	struct side *side = side_with_id(RDMA_PS_TCP), *next = side_with_id(RDMA_PS_TCP);

	side->react = refuse;
	assert_ok(rdma_bind_addr(side->id, address(PORT_ADDRESS, 9000)));
	assert_int_equal(rdma_bind_addr(next->id, address(PORT_ADDRESS, 9000)), -EADDRINUSE);
	assert_ok(rdma_resolve_addr(side->id, NULL, address(PORT_ADDRESS, SERVICE), 1000));
	expect_cm(side, ADDR_RESOLVED, 0);
	await_true(rdma_bind_addr(next->id,
				  (void *)&(struct sockaddr_in){ AF_INET, htons(9000) }) == 0);
}

TEST(a_rejection_has_its_reason_and_data)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP);
	struct side *client = route_to(PORT_ADDRESS, RDMA_PS_TCP),
		    *second = route_to(PORT_ADDRESS, RDMA_PS_TCP);
	struct rdma_cm_event event;
	const struct seen *seen;
	u8 length;

	assert_ok(rdma_connect(client->id, &(struct rdma_conn_param){ .qp_num = 1 }));
	assert_ok(rdma_reject(expect_cm(listener, CONNECT_REQUEST, 0)->id, "busy", 5,
			      IB_CM_REJ_CONSUMER_DEFINED));
	seen = expect_cm(client, REJECTED, 28);
	event = seen->event;
	assert_string_equal(seen->data, "busy");
	assert_non_null(rdma_consumer_reject_data(client->id, &event, &length));
	assert_int_equal(length, 148);
	rdma_destroy_id(listener->child->id);

	assert_ok(rdma_connect(second->id, &(struct rdma_conn_param){ .qp_num = 2 }));
	assert_ok(rdma_reject(expect_cm(listener, CONNECT_REQUEST, 0)->id, NULL, 0,
			      IB_CM_REJ_NO_RESOURCES));
	event = expect_cm(second, REJECTED, 3)->event;
	assert_null(rdma_consumer_reject_data(second->id, &event, &length));
	assert_string_equal(rdma_reject_msg(second->id, 8), "invalid service ID");
	assert_string_equal(rdma_reject_msg(second->id, 34), "unrecognized reason");
}

TEST(an_accept_that_fails_rejects)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP), *server = listener->child;
	struct side *client = route_to(PORT_ADDRESS, RDMA_PS_TCP);

	assert_ok(rdma_connect(client->id, &(struct rdma_conn_param){ .qp_num = 1 }));
	expect_cm(listener, CONNECT_REQUEST, 0);
	add_qp(server, IB_POLL_DIRECT);
	assert_int_equal(
		rdma_accept(server->id, &(struct rdma_conn_param){ .responder_resources = 200 }),
		-EINVAL);
	assert_int_equal(query(server->id->qp).qp_state, IB_QPS_ERR);
	expect_cm(client, REJECTED, 28);
}

static DECLARE_COMPLETION(entered);
static bool has_left;

static int dawdle(struct side *side, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	complete(&entered);
	msleep(QUIET_MS);
	has_left = true;
	return 0;
}

TEST(destroying_a_listener_waits_for_its_handler_and_rejects_the_rest)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP), *clients[3];
	struct rdma_cm_id *id = listener->id;

	for (int i = 0; i < 3; i++)
		clients[i] = route_to(PORT_ADDRESS, RDMA_PS_TCP);
	listener->react = dawdle;
	assert_ok(rdma_connect(clients[0]->id, &(struct rdma_conn_param){ .qp_num = 1 }));
	await(&entered);
	rdma_lock_handler(id);
	assert_true(has_left);
	expect_cm(listener, CONNECT_REQUEST, 0);
	listener->react = refuse;
	for (int i = 1; i < 3; i++)
		assert_ok(
			rdma_connect(clients[i]->id, &(struct rdma_conn_param){ .qp_num = 1 + i }));
	expect_no_cm(listener);
	rdma_unlock_handler(id);
	rdma_destroy_id(id);
	listener->id = NULL;
	for (int i = 1; i < 3; i++) {
		await(&clients[i]->news);
		assert_int_equal(clients[i]->events[2].event.event, RDMA_CM_EVENT_REJECTED);
	}
}

TEST(no_handler_runs_after_its_id_is_destroyed)
{
	struct sockaddr *target = address(PORT_ADDRESS, SERVICE);

	for (int round = 0; round < 200; round++) {
		struct side *side = side_with_id(RDMA_PS_TCP);
		int noted;

		assert_ok(rdma_resolve_addr(side->id, NULL, target, 1000));
		udelay(round % 8 * 10);
		rdma_destroy_id(side->id);
		side->id = NULL;
		noted = atomic_read(&side->noted);
		udelay(20);
		assert_int_equal(atomic_read(&side->noted), noted);
	}
}

static int await_other_id(struct side *side, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	rdma_resolve_route(side->child->id, 1000);
	has_left = wait_for_completion_timeout(&side->child->news, PATIENCE);
	return 0;
}

TEST(a_handler_that_sleeps_holds_up_no_other_id)
{
	struct side *other = side_with_id(RDMA_PS_TCP), *side = side_with_id(RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(other->id, NULL, address(PORT_ADDRESS, SERVICE), 1000));
	expect_cm(other, ADDR_RESOLVED, 0);
	side->child = other;
	side->react = await_other_id;
	assert_ok(rdma_resolve_addr(side->id, NULL, address(PORT_ADDRESS, SERVICE), 1000));
	expect_cm(side, ADDR_RESOLVED, 0);
	assert_true(has_left);
}

TEST(datagrams_find_their_service, ALSO_ETHERNET)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_UDP), *server = listener->child;
	struct side *client = route_to(PORT_ADDRESS, RDMA_PS_UDP);
	struct rdma_ud_param found;
	struct ib_ah *ah;

	add_qp(client, IB_POLL_DIRECT);
	assert_int_equal(query(client->id->qp).qp_state, IB_QPS_RTS);
	assert_ok(rdma_connect(client->id, &(struct rdma_conn_param){ "who", 4 }));
	assert_string_equal(expect_cm(listener, CONNECT_REQUEST, 0)->data, "who");
	add_qp(server, IB_POLL_DIRECT);
	assert_ok(rdma_accept(server->id, NULL));
	found = expect_cm(client, ESTABLISHED, 0)->event.param.ud;
	assert_int_equal(found.qp_num, server->id->qp->qp_num);
	assert_int_equal(found.qkey, 0x01234567);
	ah = rdma_create_ah(client->pd, &found.ah_attr, 0);
	assert_false(IS_ERR(ah));
	rdma_destroy_ah(ah, 0);
}

TEST(a_join_gives_its_context_back, ALSO_ETHERNET)
{
	struct side *side = side_with_id(RDMA_PS_UDP);
	struct rdma_ud_param group;

	assert_ok(rdma_bind_addr(side->id, address(PORT_ADDRESS, 0)));
	rdma_lock_handler(side->id);
	assert_ok(
		rdma_join_multicast(side->id, address("239.1.1.1", 0), BIT(FULLMEMBER_JOIN), NULL));
	assert_ok(
		rdma_join_multicast(side->id, address("239.1.1.2", 0), BIT(FULLMEMBER_JOIN), side));
	rdma_leave_multicast(side->id, address("239.1.1.1", 0));
	rdma_unlock_handler(side->id);
	group = expect_cm(side, MULTICAST_JOIN, 0)->event.param.ud;
	assert_ptr_equal(group.private_data, side);
	assert_int_equal(group.qp_num, 0xffffff);
	assert_int_equal(group.ah_attr.grh.dgid.raw[15], 2);
	expect_no_cm(side);
}

TEST(a_path_of_the_callers_own_is_taken)
{
	struct sa_path_rec path = *route_to(PORT_ADDRESS, RDMA_PS_TCP)->id->route.path_rec;
	struct side *side = side_with_id(RDMA_PS_TCP);

	path.mtu = IB_MTU_512;
	assert_ok(rdma_resolve_addr(side->id, NULL, address(PORT_ADDRESS, SERVICE), 1000));
	expect_cm(side, ADDR_RESOLVED, 0);
	assert_int_equal(rdma_resolve_route(side->id, 0), -EINVAL);
	assert_ok(rdma_set_ib_path(side->id, &path));
	expect_cm(side, ROUTE_RESOLVED, 0);
	assert_int_equal(side->id->route.path_rec->mtu, IB_MTU_512);
}

TEST(removal_is_an_ids_last_event)
{
	struct side *listener, *client;

	use_adapters(2, 1);
	listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP);
	client = connect_to(listener, IB_POLL_SOFTIRQ);
	listener->react = refuse;
	verbatim("unplug", "mlx5_0");
	expect_cm(listener, DEVICE_REMOVAL, 0);
	expect_cm(listener->child, DEVICE_REMOVAL, 0);
	expect_cm(client, DEVICE_REMOVAL, 0);
	assert_null(listener->id);
	assert_ok(rdma_disconnect(client->id));
	expect_no_cm(client);
}

TEST(a_peers_death_disconnects)
{
	struct side *side;

	start_peer();
	side = is_peer() ? route_to(PORT_ADDRESS, RDMA_PS_TCP)
			 : listen_on(PORT_ADDRESS, RDMA_PS_TCP);
	side->react = go_on;
	meet_partner();
	if (is_peer()) {
		assert_ok(rdma_connect(side->id, &(struct rdma_conn_param){ .qp_num = 1 }));
		pause();
	}
	expect_cm(side, CONNECT_REQUEST, 0);
	expect_cm(side->child, ESTABLISHED, 0);
	kill_peer();
	expect_cm(side->child, DISCONNECTED, 0);
}
