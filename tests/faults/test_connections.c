// SPDX-License-Identifier: BSD-2-Clause
/* Faults that strike connection requests, given to either side or to both. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "faults.h"

static struct sockaddr *service(void)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address.sin_port = htons(7471);
	return (struct sockaddr *)&address;
}

static struct rdma_cm_event next_cm_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event, copy;

	assert_true(is_readable(channel->fd, DEADLINE_MS));
	assert_ok(rdma_get_cm_event(channel, &event));
	copy = *event;
	rdma_ack_cm_event(event);
	return copy;
}

static struct rdma_cm_id *request(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	assert_ok(rdma_resolve_addr(id, NULL, service(), DEADLINE_MS));
	next_cm_event(channel);
	assert_ok(rdma_resolve_route(id, DEADLINE_MS));
	next_cm_event(channel);
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 5 }));
	return id;
}

/* Only the second request may reach the program. */
static void accept_one(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *listener, *id;

	assert_ok(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(listener, service()));
	assert_ok(rdma_listen(listener, 4));
	barrier();
	barrier();
	assert_false(is_readable(channel->fd, 0));
	barrier();
	id = next_cm_event(channel).id;
	assert_ok(rdma_accept(id, &(struct rdma_conn_param){ .qp_num = 6 }));
	barrier();
	assert_ok(rdma_destroy_id(id));
	assert_ok(rdma_destroy_id(listener));
}

#define SILENCE RDMA_CM_EVENT_ADDR_RESOLVED

static const struct {
	const char *name, *clients, *servers;
	enum rdma_cm_event_type event;
	int status;
} outcomes[] = {
	{ "rejected_at_the_client", "cm-reject:nth=1", "", RDMA_CM_EVENT_REJECTED, 28 },
	{ "rejected_at_the_server", "", "cm-reject:nth=1,reason=8", RDMA_CM_EVENT_REJECTED, 8 },
	{ "rejected_with_both", "cm-reject:nth=1", "cm-reject:nth=1", RDMA_CM_EVENT_REJECTED, 28 },
	{ "timeout_at_the_client", "cm-timeout:nth=1,time=10ms", "", RDMA_CM_EVENT_UNREACHABLE,
	  -ETIMEDOUT },
	{ "timeout_with_both", "cm-timeout:nth=1", "cm-timeout:nth=1", RDMA_CM_EVENT_UNREACHABLE,
	  -ETIMEDOUT },
	{ "timeout_at_the_server", "", "cm-timeout:nth=1", SILENCE, 0 },
};

TEST_EACH(the_first_request_fails_and_the_second_connects, outcomes)
{
	struct rdma_event_channel *channel;
	struct rdma_cm_id *first, *second;

	start_faulty_peer(row->clients, row->servers);
	channel = rdma_create_event_channel();
	if (is_peer()) {
		accept_one(channel);
		rdma_destroy_event_channel(channel);
		return;
	}
	barrier();
	first = request(channel);
	if (row->event == SILENCE) {
		assert_false(is_readable(channel->fd, 300)); /* long enough for some repeats */
	} else {
		const struct rdma_cm_event event = next_cm_event(channel);

		assert_int_equal(event.event, row->event);
		assert_int_equal(event.status, row->status);
	}
	barrier();
	barrier();
	second = request(channel);
	assert_int_equal(next_cm_event(channel).event, RDMA_CM_EVENT_CONNECT_RESPONSE);
	barrier();
	assert_ok(rdma_destroy_id(first));
	assert_ok(rdma_destroy_id(second));
	rdma_destroy_event_channel(channel);
}
