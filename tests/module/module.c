// SPDX-License-Identifier: BSD-2-Clause
/* One end of an rdma_cm connection. */
#include "module.h"

static int release(void *memory)
{
	kfree(memory);
	return 0;
}

struct sockaddr *address(const char *host, int port)
{
	struct sockaddr_storage *made =
		own_with(kzalloc(sizeof(*made), GFP_KERNEL), release, "address");

	assert_ok(inet_pton_with_scope(&init_net, AF_UNSPEC, host, NULL, made));
	((struct sockaddr_in *)made)->sin_port = htons(port);
	return (struct sockaddr *)made;
}

static int handle(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct side *side = id->context;
	const int result = side->react ? side->react(side, id, event) : 0;
	struct seen *seen = &side->events[atomic_read(&side->noted) % ARRAY_SIZE(side->events)];

	*seen = (struct seen){ id, *event };
	if (event->param.conn.private_data_len)
		memcpy(seen->data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && !result) {
		id->context = side->child;
		side->child->id = id;
	} else if (result && id == side->id) {
		side->id = NULL;
	}
	atomic_inc(&side->noted);
	complete(&side->news);
	return result;
}

static int destroy_side(void *object)
{
	struct side *side = object;

	if (side->id && side->id->qp)
		rdma_destroy_qp(side->id);
	if (side->id)
		rdma_destroy_id(side->id);
	if (side->cq)
		ib_free_cq(side->cq);
	if (side->pd)
		ib_dealloc_pd(side->pd);
	return release(side);
}

struct side *new_side(void)
{
	struct side *side = own_with(kzalloc(sizeof(*side), GFP_KERNEL), destroy_side, "side");

	init_completion(&side->news);
	return side;
}

struct side *side_with_id(enum rdma_ucm_port_space ps)
{
	struct side *side = new_side();

	side->id = rdma_create_id(&init_net, handle, side, ps,
				  ps == RDMA_PS_UDP ? IB_QPT_UD : IB_QPT_RC);
	assert_false(IS_ERR(side->id));
	return side;
}

struct side *listen_on(const char *host, enum rdma_ucm_port_space ps)
{
	struct side *child = new_side(), *side = side_with_id(ps);

	side->child = child;
	assert_ok(rdma_bind_addr(side->id, address(host, SERVICE)));
	assert_ok(rdma_listen(side->id, 1));
	return side;
}

struct side *route_to(const char *host, enum rdma_ucm_port_space ps)
{
	struct side *side = side_with_id(ps);

	assert_ok(rdma_resolve_addr(side->id, NULL, address(host, SERVICE), 1000));
	expect_cm(side, ADDR_RESOLVED, 0);
	assert_ok(rdma_resolve_route(side->id, 1000));
	expect_cm(side, ROUTE_RESOLVED, 0);
	return side;
}

void add_qp(struct side *side, enum ib_poll_context context)
{
	struct ib_qp_init_attr attr = { .cap = { 4, 4, 1, 1, 16 }, .qp_type = side->id->qp_type };

	side->pd = ib_alloc_pd(side->id->device, 0);
	side->cq = attr.send_cq = attr.recv_cq =
		ib_alloc_cq(side->id->device, side, 64, 0, context);
	assert_ok(rdma_create_qp(side->id, side->pd, &attr));
}

struct side *connect_to(struct side *listener, enum ib_poll_context context)
{
	struct rdma_conn_param param = { .responder_resources = 1,
					 .initiator_depth = 1,
					 .rnr_retry_count = 7 };
	struct side *client = route_to(PORT_ADDRESS, RDMA_PS_TCP);

	add_qp(client, context);
	assert_ok(rdma_connect(client->id, &param));
	expect_cm(listener, CONNECT_REQUEST, 0);
	add_qp(listener->child, context);
	assert_ok(rdma_accept(listener->child->id, &param));
	expect_cm(client, ESTABLISHED, 0);
	expect_cm(listener->child, ESTABLISHED, 0);
	return client;
}

const struct seen *await_cm_event(struct side *side, enum rdma_cm_event_type type, int status)
{
	const struct seen *seen = &side->events[side->taken++ % ARRAY_SIZE(side->events)];

	assert_true(wait_for_completion_timeout(&side->news, PATIENCE));
	assert_string_equal(rdma_event_msg(seen->event.event), rdma_event_msg(type));
	assert_int_equal(seen->event.status, status);
	return seen;
}

void expect_no_cm(struct side *side)
{
	assert_false(wait_for_completion_timeout(&side->news, QUIET_MS));
}

struct ib_qp_attr query(struct ib_qp *qp)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	assert_ok(ib_query_qp(qp, &attr, ~0, &init));
	return attr;
}
