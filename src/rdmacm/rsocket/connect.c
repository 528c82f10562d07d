// SPDX-License-Identifier: BSD-2-Clause
/* Setting up a stream's connection. After rconnect() has begun, the attendant does all of it. */
#include <stdlib.h>

#include "rdmacm/rsocket/stream.h"

enum {
	RESOLVE_TIMEOUT_MS = 2000,
	/* Linux's TCP has the same limit; beyond it we must refuse, where TCP would delay. */
	MAX_BACKLOG = 4096,
	RETRY_FOREVER = 7,
};

static int move_qp(struct rsocket *socket, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(socket->id, &attr, &mask))
		return -errno;
	return -ibv_modify_qp(socket->qp, &attr, mask);
}

static int meet_peer(struct rsocket *socket, const struct rdma_conn_param *param)
{
	int error = rs_stream_meet(socket, param);

	if (!error)
		error = move_qp(socket, IBV_QPS_INIT);
	if (!error)
		error = rs_stream_post_receives(socket);
	if (!error)
		error = move_qp(socket, IBV_QPS_RTR);
	return error ? error : move_qp(socket, IBV_QPS_RTS);
}

static struct rdma_conn_param introduce(const struct rsocket *socket,
					const struct rs_greeting *greeting)
{
	return (struct rdma_conn_param){
		.private_data = greeting,
		.private_data_len = sizeof(*greeting),
		.flow_control = 1,
		.retry_count = RETRY_FOREVER,
		.rnr_retry_count = RETRY_FOREVER,
		.qp_num = socket->qp->qp_num,
	};
}

/* An IPv6 socket knows its IPv4 peers by mapped addresses. */
static void copy_address(const struct rsocket *socket, union cm_address *to,
			 const struct sockaddr *from)
{
	memcpy(to, from, sizeof(*to));
	if (to->family != AF_INET || socket->family != AF_INET6)
		return;

	union ibv_gid host = cm_address_gid(to);

	to->in6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = to->in.sin_port };
	cm_address_set_host(to, &host);
}

static void learn_addresses(struct rsocket *socket)
{
	copy_address(socket, &socket->local, rdma_get_local_addr(socket->id));
	copy_address(socket, &socket->peer, rdma_get_peer_addr(socket->id));
}

int rs_stream_connect(struct rsocket *socket, const union cm_address *address)
{
	int error = socket->error;

	switch (socket->state) {
	case RS_NEW:
		if (rdma_resolve_addr(socket->id, NULL, (struct sockaddr *)&address->generic,
				      RESOLVE_TIMEOUT_MS))
			return -errno;
		socket->state = RS_CONNECTING;
		return -EINPROGRESS;
	case RS_CONNECTING:
		return -EALREADY;
	case RS_FAILED:
		socket->error = 0;
		return error ? -error
			     : vb_refuse(ECONNABORTED,
					 "after a failed attempt, connect a new rsocket");
	case RS_LISTENING:
		return vb_refuse(EINVAL, "the rsocket is listening");
	default:
		/* The first call after the attempt has succeeded reports that. */
		if (socket->connect_unreported) {
			socket->connect_unreported = false;
			return 0;
		}
		return vb_refuse(EISCONN, "the rsocket is connected already");
	}
}

static int find_route(struct rsocket *socket)
{
	learn_addresses(socket);
	if (socket->route.flags)
		return inner_result(rdma_set_option(socket->id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
						    &socket->route, sizeof(socket->route)));
	return inner_result(rdma_resolve_route(socket->id, RESOLVE_TIMEOUT_MS));
}

static int request(struct rsocket *socket)
{
	struct rs_greeting greeting;
	int error = rs_stream_create(socket, &greeting);

	if (error)
		return error;

	struct rdma_conn_param param = introduce(socket, &greeting);

	return inner_result(rdma_connect(socket->id, &param));
}

static int establish(struct rsocket *socket, const struct rdma_conn_param *param)
{
	int error = meet_peer(socket, param);

	if (error) {
		rdma_reject(socket->id, NULL, 0);
		return error;
	}
	if (rdma_establish(socket->id))
		return -ECONNRESET;
	socket->state = RS_CONNECTED;
	socket->connect_unreported = true;
	return 0;
}

static int go_on_connecting(struct rsocket *socket, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return find_route(socket);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return request(socket);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return establish(socket, &event->param.conn);
	default:
		return event->status < 0 ? event->status : -ECONNREFUSED;
	}
}

static int accept_into(struct rsocket *socket, const struct rdma_cm_event *event)
{
	struct rs_greeting greeting;
	int error = rs_stream_create(socket, &greeting);

	if (!error)
		error = meet_peer(socket, &event->param.conn);
	if (error)
		return error;

	struct rdma_conn_param param = introduce(socket, &greeting);

	return inner_result(rdma_accept(socket->id, &param));
}

static bool admit(struct rsocket *listener, const struct rdma_cm_event *event)
{
	struct rsocket *socket;

	if (listener->read_shut || listener->backlog_length >= MAX_BACKLOG)
		return false;

	int error = rs_create(listener->family, SOCK_STREAM, &socket);

	if (!error) {
		socket->options = listener->options;
		socket->id = event->id;
		error = accept_into(socket, event);
		if (error) {
			socket->id = NULL;
			rs_destroy(socket);
		}
	}
	/* As accept(2) does, raccept() tells of a want on this side. */
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		listener->error = -error;
	if (error)
		return false;
	listener->error = 0;
	socket->id->context = socket;
	socket->state = RS_ACCEPTING;
	learn_addresses(socket);
	vb_list_append(&listener->backlog, &socket->queued);
	listener->backlog_length++;
	rs_publish(socket, true);
	return true;
}

void rs_stream_break(struct rsocket *socket)
{
	if (socket->state != RS_CONNECTED && socket->state != RS_ACCEPTING)
		return;
	socket->state = RS_DISCONNECTED;
	ibv_modify_qp(socket->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	rdma_disconnect(socket->id);
}

bool rs_stream_event(struct rsocket *socket, const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return admit(socket, event);

	if (socket->state == RS_CONNECTING) {
		socket->error = -go_on_connecting(socket, event);
		if (socket->error)
			socket->state = RS_FAILED;
	} else if (event->event != RDMA_CM_EVENT_ESTABLISHED) {
		rs_stream_break(socket);
	} else if (socket->state == RS_ACCEPTING) {
		socket->state = RS_CONNECTED;
		/* A shutdown may have been waiting for this. */
		rs_progress(socket);
	}
	return true;
}
