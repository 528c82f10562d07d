// SPDX-License-Identifier: BSD-2-Clause
/* Making and ending connections. */
#include "cm.h"

static struct ibv_qp_attr query(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_TIMEOUT, &init));
	return attr;
}

static const struct {
	const char *name, *listener, *destination, *source;
} routes[] = {
	{ "ipv4", "127.0.0.1", "127.0.0.1", "127.0.0.1" },
	{ "ipv6", "::1", "::1", "::1" },
	{ "another_loopback_address", "127.1.2.3", "127.1.2.3", "127.0.0.1" },
	{ "ipv4_wildcard", "0.0.0.0", "127.0.0.1", "127.0.0.1" },
	{ "ipv4_to_ipv6_wildcard", "::", "127.0.0.1", "127.0.0.1" },
};

TEST_EACH(both_sides_learn_the_addresses, routes, ALSO_ETHERNET)
{
	start_peer();

	struct rdma_cm_id *id = is_peer() ? listen_on(row->listener, SERVICE, RDMA_PS_TCP)
					  : route_to(row->destination, SERVICE, RDMA_PS_TCP);
	uint16_t port = ntohs(rdma_get_src_port(id));

	exchange(port);
	if (is_peer()) {
		struct rdma_cm_id *listener = id;

		listener->context = &port;

		struct seen request = expect_cm(id->channel, CONNECT_REQUEST, 0);

		id = request.event.id;
		assert_ptr_equal(request.event.listen_id, listener);
		assert_ptr_equal(id->context, &port);
		assert_address(rdma_get_local_addr(id), row->destination, SERVICE);
		assert_address(rdma_get_peer_addr(id), row->source, port);
	} else {
		assert_address(rdma_get_local_addr(id), row->source, -1);
		assert_address(rdma_get_peer_addr(id), row->destination, SERVICE);
	}
	assert_int_equal(id->port_num, 1);
	assert_int_equal(id->route.num_paths, 1);
	add_qp(id);
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
	exchange_messages(id);
}

TEST(parameters_and_private_data_cross_over, ALSO_ETHERNET | ALSO_GENERIC)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	uint8_t data[196];
	struct rdma_conn_param param = { data, 56, 3, 5, 1, 6, 4, 0, 0 };
	struct seen seen;

	fill_pattern(data, sizeof(data), my_rank());
	if (is_peer()) {
		seen = expect_cm(id->channel, CONNECT_REQUEST, 0);
		id = seen.event.id;
		add_qp(id);
		assert_int_equal(seen.event.param.conn.retry_count, 6);
		param = (struct rdma_conn_param){ data, 100, 4, 2, 1, 0, 1, 0, 0 };
		assert_ok(rdma_accept(id, &param));
		expect_cm(id->channel, ESTABLISHED, 0);
	} else {
		add_qp(id);
		assert_ok(rdma_connect(id, &param));
		seen = expect_cm(id->channel, ESTABLISHED, 0);
		assert_zero(seen.data + 100, 96);
	}

	struct ibv_qp_attr attr = query(id->qp);
	uint32_t qpn = id->qp->qp_num;

	exchange(qpn);
	assert_int_equal(seen.event.param.conn.private_data_len, is_peer() ? 56 : 196);
	assert_pattern(seen.data, is_peer() ? 56 : 100, !my_rank());
	assert_int_equal(seen.event.param.conn.qp_num, qpn);
	assert_int_equal(seen.event.param.conn.responder_resources, is_peer() ? 5 : 2);
	assert_int_equal(seen.event.param.conn.initiator_depth, is_peer() ? 3 : 4);
	assert_int_equal(attr.qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.dest_qp_num, qpn);
	assert_int_equal(attr.max_dest_rd_atomic, is_peer() ? 4 : 2);
	assert_int_equal(attr.max_rd_atomic, is_peer() ? 2 : 4);
	assert_int_equal(attr.retry_cnt, 6);
	assert_int_equal(attr.rnr_retry, is_peer() ? 4 : 1);
}

TEST(options_reach_both_qps, ALSO_ETHERNET)
{
	start_peer();

	struct rdma_cm_id *id = is_peer() ? listen_on("::", SERVICE, RDMA_PS_TCP)
					  : new_id(new_channel(), RDMA_PS_TCP);
	uint8_t tos = 0x20, timeout = 12;

	barrier();
	if (is_peer()) {
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
	} else {
		assert_ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1));
		assert_ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
					  1));
		assert_ok(rdma_resolve_addr(id, NULL, address("::1", SERVICE), 1000));
		expect_cm(id->channel, ADDR_RESOLVED, 0);
		assert_ok(rdma_resolve_route(id, 1000));
		expect_cm(id->channel, ROUTE_RESOLVED, 0);
	}
	add_qp(id);
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
	assert_int_equal(query(id->qp).timeout, timeout);
	assert_int_equal(id->route.path_rec->traffic_class, tos);

	/* The time-wait state lasts one such time-out. */
	barrier();
	assert_ok(rdma_disconnect(id));
	expect_cm(id->channel, DISCONNECTED, 0);
	expect_cm(id->channel, TIMEWAIT_EXIT, 0);
}

TEST(nobody_listens, ALSO_ETHERNET)
{
	struct rdma_cm_id *bound = new_id(NULL, RDMA_PS_TCP);

	assert_ok(rdma_bind_addr(bound, address("127.0.0.1", SERVICE)));
	listen_on("127.0.0.1", SERVICE + 1, RDMA_PS_TCP);
	listen_on("127.0.0.1", SERVICE, RDMA_PS_UDP);

	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);

	add_qp(id);
	assert_ok(rdma_connect(id, NULL));
	expect_cm(id->channel, REJECTED, NO_LISTENER);
	assert_int_equal(query(id->qp).qp_state, IBV_QPS_ERR);
}

static const struct {
	const char *name;
	int (*reject)(struct rdma_cm_id *id, const void *data, uint8_t length);
	int reason;
} rejections[] = {
	{ "plain", rdma_reject, CONSUMER_REJECTED },
	{ "ece", rdma_reject_ece, 35 },
};

TEST_EACH(a_rejection_carries_data, rejections)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	uint8_t data[149];

	fill_pattern(data, sizeof(data), 1);
	if (is_peer()) {
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
		assert_fails(row->reject(id, data, 149), EINVAL);
		assert_ok(row->reject(id, data, 148));
		assert_fails(rdma_accept(id, &(struct rdma_conn_param){}), EINVAL);
	} else {
		assert_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 5 }));

		struct seen seen = expect_cm(id->channel, REJECTED, row->reason);

		assert_int_equal(seen.event.param.conn.private_data_len, 148);
		assert_pattern(seen.data, 148, 1);
	}
}

TEST(destroying_a_listener_rejects_what_waits)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	struct rdma_event_channel *channel = id->channel;

	if (is_peer()) {
		assert_true(is_readable(channel->fd, DEADLINE_MS));
		destroy(id);
		assert_false(is_readable(channel->fd, 0));
	} else {
		assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
		expect_cm(channel, REJECTED, CONSUMER_REJECTED);
	}
}

TEST(a_slow_answer_outlives_its_listener)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);

	if (is_peer()) {
		struct rdma_cm_id *listener = id;

		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
		destroy(listener);
		/* The request is sent again meanwhile, and must not count as a new one. */
		assert_false(is_readable(id->channel->fd, 150));
	}
	add_qp(id);
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
}

TEST(a_server_that_has_only_bound_is_waited_for_briefly)
{
	struct rdma_cm_id *server = new_id(new_channel(), RDMA_PS_TCP);

	assert_ok(rdma_bind_addr(server, address("0.0.0.0", 0)));

	struct rdma_cm_id *id =
		route_to("127.0.0.1", ntohs(rdma_get_src_port(server)), RDMA_PS_TCP);

	assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
	expect_no_cm(id->channel);
	assert_ok(rdma_listen(server, 0));
	expect_cm(server->channel, CONNECT_REQUEST, 0);
}

TEST(a_server_that_listens_anew_is_waited_for_briefly)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);

	for (int round = 0; round < 3; round++) {
		if (!is_peer()) {
			assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
			barrier();
			expect_cm(id->channel, REJECTED,
				  round < 2 ? CONSUMER_REJECTED : NO_LISTENER);
			id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);
		} else {
			barrier();
			if (round == 1)
				id = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
			if (round < 2) {
				destroy(expect_cm(id->channel, CONNECT_REQUEST, 0).event.id);
				destroy(id);
			}
		}
		barrier();
	}
}

TEST(a_requester_that_gives_up_is_reported)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);

	if (is_peer()) {
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
		barrier();
		assert_ptr_equal(expect_cm(id->channel, REJECTED, 4).event.id, id);
		assert_fails(rdma_accept(id, &(struct rdma_conn_param){}), EINVAL);
	} else {
		assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
		barrier();
		destroy(id);
	}
}

TEST(disconnecting_tells_both_sides_and_flushes, ALSO_ETHERNET)
{
	struct rdma_cm_id *id = connected_ids();
	struct ibv_mr *buffer = new_buffer(id);

	assert_ok(rdma_post_recv(id, (void *)7, buffer->addr, 8, buffer));
	barrier();
	if (!is_peer())
		assert_ok(rdma_disconnect(id));
	expect_cm(id->channel, DISCONNECTED, 0);
	barrier();
	/* As on a card, a QP fails by its own side's call. */
	if (is_peer())
		assert_int_equal(query(id->qp).qp_state, IBV_QPS_RTS);
	assert_ok(rdma_disconnect(id));
	expect_wc(id->recv_cq, 7, IBV_WC_WR_FLUSH_ERR);
}

TEST(destroying_an_id_disconnects)
{
	struct rdma_cm_id *id = connected_ids();

	if (is_peer())
		destroy(id);
	else
		expect_cm(id->channel, DISCONNECTED, 0);
}

TEST(a_killed_peer_is_disconnected, ALSO_ETHERNET)
{
	struct rdma_cm_id *id = connected_ids();

	if (is_peer())
		return;
	kill_peer();
	expect_cm(id->channel, DISCONNECTED, 0);
	assert_ok(rdma_disconnect(id));
}

TEST(a_killed_listener_rejects)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);

	if (is_peer())
		return;
	stop_peer();
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
	expect_no_cm(id->channel);
	kill_peer();
	expect_cm(id->channel, REJECTED, CONSUMER_REJECTED);
}

static struct ibv_qp *external_qp(struct rdma_cm_id *id)
{
	struct ibv_cq *cq = owned(ibv_create_cq(id->verbs, 8, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { 4, 4, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	return owned(ibv_create_qp(id->pd, &attr));
}

TEST(an_external_qp_is_set_up_by_its_program, ALSO_ETHERNET)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	struct ibv_ece ece = { .vendor_id = 0x123456, .options = 0x10 + my_rank() };

	if (is_peer())
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;

	struct ibv_qp *qp = external_qp(id);
	struct rdma_conn_param param = { .qp_num = qp->qp_num, .retry_count = 7 };

	assert_ok(rdma_set_local_ece(id, &ece));
	if (!is_peer()) {
		assert_ok(rdma_connect(id, &param));
		expect_cm(id->channel, CONNECT_RESPONSE, 0);
	}
	for (int state = IBV_QPS_INIT, mask; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };

		assert_ok(rdma_init_qp_attr(id, &attr, &mask));
		assert_ok(ibv_modify_qp(qp, &attr, mask));
	}
	assert_ok(is_peer() ? rdma_accept(id, &param) : rdma_establish(id));
	if (is_peer()) {
		expect_cm(id->channel, ESTABLISHED, 0);
		assert_fails(rdma_notify(id, IBV_EVENT_COMM_EST), EISCONN);
	}
	assert_ok(rdma_get_remote_ece(id, &ece));
	assert_int_equal(ece.vendor_id, 0x123456);
	assert_int_equal(ece.options, 0x10 + !my_rank());

	struct rdma_cm_id view = {
		.qp = qp, .pd = id->pd, .send_cq = qp->send_cq, .recv_cq = qp->recv_cq
	};

	exchange_messages(&view);
}

TEST(notify_stands_in_for_the_rtu)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);

	if (is_peer()) {
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
		assert_ok(rdma_accept(id, &(struct rdma_conn_param){}));
		assert_ok(rdma_notify(id, IBV_EVENT_COMM_EST));
		expect_cm(id->channel, ESTABLISHED, 0);
	} else {
		assert_ok(rdma_connect(id, &(struct rdma_conn_param){}));
		expect_cm(id->channel, CONNECT_RESPONSE, 0);
	}
}

TEST(gids_are_addresses_too, ALSO_ETHERNET)
{
	struct rdma_cm_id *listener = new_id(new_channel(), RDMA_PS_IB);
	struct rdma_cm_id *id = new_id(NULL, RDMA_PS_IB);
	struct ibv_context **devices = rdma_get_devices(NULL);
	struct sockaddr_ib gid = { .sib_family = AF_IB, .sib_pkey = 0xffff };
	uint8_t data[92];

	assert_ok(ibv_query_gid(devices[0], 1, 0, (union ibv_gid *)&gid.sib_addr));
	assert_ok(rdma_bind_addr(listener, (struct sockaddr *)&gid));
	assert_ptr_equal(listener->verbs, devices[0]);
	rdma_free_devices(devices);
	assert_ok(rdma_listen(listener, 0));
	assert_ok(rdma_resolve_addr(id, NULL, rdma_get_local_addr(listener), 1000));
	assert_ok(rdma_resolve_route(id, 1000));
	assert_ok(rdma_migrate_id(id, listener->channel));
	fill_pattern(data, sizeof(data), 3);
	assert_ok(rdma_connect(
		id, &(struct rdma_conn_param){ .private_data = data, .private_data_len = 92 }));

	struct seen seen = expect_cm(listener->channel, CONNECT_REQUEST, 0);

	assert_int_equal(seen.event.param.conn.private_data_len, 92);
	assert_pattern(seen.data, 92, 3);
	assert_memory_equal(rdma_get_local_addr(seen.event.id), rdma_get_local_addr(listener),
			    sizeof(gid));
}

/* More than a listener's backlog and than QP 1's receive queue. */
TEST(a_flood_of_requests_is_served)
{
	enum {
		COUNT = 2500
	};
	static struct rdma_cm_id *ids[COUNT];

	start_peer();

	struct rdma_event_channel *channel =
		is_peer() ? listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP)->channel : new_channel();

	barrier();
	for (int i = 0; i < COUNT && !is_peer(); i++) {
		ids[i] = new_id(NULL, RDMA_PS_TCP);
		assert_ok(rdma_resolve_addr(ids[i], NULL, address("127.0.0.1", SERVICE), 1000));
		assert_ok(rdma_resolve_route(ids[i], 1000));
		assert_ok(rdma_migrate_id(ids[i], channel));
		assert_ok(rdma_connect(ids[i], &(struct rdma_conn_param){ .qp_num = i }));
	}
	barrier();
	for (int i = 0; i < COUNT; i++) {
		if (is_peer())
			assert_ok(rdma_reject(expect_cm(channel, CONNECT_REQUEST, 0).event.id, NULL,
					      0));
		else
			expect_cm(channel, REJECTED, CONSUMER_REJECTED);
	}
	barrier();
	expect_no_cm(channel);
}
