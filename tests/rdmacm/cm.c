// SPDX-License-Identifier: BSD-2-Clause
/* What the tests of librdmacm share. */
#include "cm.h"

#include <arpa/inet.h>
#include <sys/resource.h>

/*
 * librdmacm keeps the device's thread to the end, for which TSan would wait a second at each
 * exit.
 */
const char *__tsan_default_options(void) /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
	return "atexit_sleep_ms=0";
}

struct sockaddr *address(const char *host, uint16_t port)
{
	static struct sockaddr_storage ring[8];
	static size_t next;
	void *storage = memset(&ring[next++ % ARRAY_SIZE(ring)], 0, sizeof(ring[0]));
	struct sockaddr_in6 *ipv6 = storage;
	struct sockaddr_in *ipv4 = storage;

	ipv4->sin_family = strchr(host, ':') ? AF_INET6 : AF_INET;
	ipv4->sin_port = htons(port);
	assert_int_equal(
		inet_pton(ipv4->sin_family, host,
			  strchr(host, ':') ? (void *)&ipv6->sin6_addr : (void *)&ipv4->sin_addr),
		1);
	return storage;
}

void check_address(const struct sockaddr *actual, const char *host, int port)
{
	const struct sockaddr_in6 *ipv6 = (const void *)actual;
	const struct sockaddr_in *ipv4 = (const void *)actual;
	char text[INET6_ADDRSTRLEN];

	assert_non_null(inet_ntop(actual->sa_family,
				  actual->sa_family == AF_INET ? (const void *)&ipv4->sin_addr
							       : &ipv6->sin6_addr,
				  text, sizeof(text)));
	assert_string_equal(text, host);
	if (port < 0)
		assert_int_not_equal(ipv4->sin_port, 0);
	else
		assert_int_equal(ntohs(ipv4->sin_port), port);
}

static int destruct_channel(void *channel)
{
	rdma_destroy_event_channel(channel);
	return 0;
}

static int destruct_id(void *id)
{
	rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	return rdma_destroy_id(id);
}

struct rdma_event_channel *new_channel(void)
{
	return own_with(rdma_create_event_channel(), destruct_channel, "an event channel");
}

struct rdma_cm_id *own_id(struct rdma_cm_id *id)
{
	return own_with(id, destruct_id, "an id");
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space ps)
{
	struct rdma_cm_id *id = NULL;

	assert_ok(rdma_create_id(channel, &id, NULL, ps));
	return own_id(id);
}

void set_flag(struct rdma_cm_id *id, int option, int value)
{
	assert_ok(rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value)));
}

struct seen await_cm_event(struct rdma_event_channel *channel, int type, int status)
{
	struct rdma_cm_event *event;
	struct seen seen = {};

	/* On a slow machine, these may come at any point after a disconnection. */
	do {
		assert_true(is_readable(channel->fd, DEADLINE_MS));
		assert_ok(rdma_get_cm_event(channel, &event));
		seen.event = *event;
		if (event->param.conn.private_data_len)
			memcpy(seen.data, event->param.conn.private_data,
			       event->param.conn.private_data_len);
		assert_ok(rdma_ack_cm_event(event));
	} while (seen.event.event == RDMA_CM_EVENT_TIMEWAIT_EXIT &&
		 type != RDMA_CM_EVENT_TIMEWAIT_EXIT);

	if (seen.event.listen_id)
		own_id(seen.event.id);
	assert_string_equal(rdma_event_str(seen.event.event), rdma_event_str(type));
	assert_int_equal(seen.event.status, status);
	return seen;
}

struct rdma_cm_id *listen_on(const char *host, uint16_t port, enum rdma_port_space ps)
{
	struct rdma_cm_id *id = new_id(new_channel(), ps);

	assert_ok(rdma_bind_addr(id, address(host, port)));
	assert_ok(rdma_listen(id, 1));
	return id;
}

struct rdma_cm_id *route_to(const char *host, uint16_t port, enum rdma_port_space ps)
{
	struct rdma_cm_id *id = new_id(new_channel(), ps);

	assert_ok(rdma_resolve_addr(id, NULL, address(host, port), 1000));
	await_cm_event(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_ok(rdma_resolve_route(id, 1000));
	await_cm_event(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	return id;
}

void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = id->qp_type,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};

	assert_ok(rdma_create_qp(id, NULL, &attr));
}

struct rdma_cm_id *listener_and_client(const char *host, enum rdma_port_space ps)
{
	start_peer();

	struct rdma_cm_id *id =
		is_peer() ? listen_on(host, SERVICE, ps) : route_to(host, SERVICE, ps);

	meet_partner();
	return id;
}

struct rdma_cm_id *establish(struct rdma_cm_id *id)
{
	if (is_peer())
		id = await_cm_event(id->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0).event.id;
	add_qp(id);
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	await_cm_event(id->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	meet_partner();
	return id;
}

struct rdma_cm_id *connected_ids(void)
{
	return establish(listener_and_client("127.0.0.1", RDMA_PS_TCP));
}

void deny_descriptors(bool denied)
{
	struct rlimit limit;

	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = denied ? STDERR_FILENO + 1 : limit.rlim_max;
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
}

struct ibv_mr *new_buffer(struct rdma_cm_id *id)
{
	return owned_quietly(rdma_reg_msgs(id, owned_pages(page_size()), page_size()));
}

void exchange_messages(struct rdma_cm_id *id)
{
	struct ibv_mr *in = new_buffer(id), *out = new_buffer(id);

	assert_ok(rdma_post_recv(id, NULL, in->addr, in->length, in));
	meet_partner();
	fill_pattern(out->addr, 100, my_rank());
	assert_ok(rdma_post_send(id, NULL, out->addr, 100, out, 0));
	await_wc_with(id->send_cq, 0, IBV_WC_SUCCESS);
	assert_int_equal(await_wc_with(id->recv_cq, 0, IBV_WC_SUCCESS).byte_len, 100);
	check_pattern(in->addr, 100, !my_rank());
	meet_partner();
}
