// SPDX-License-Identifier: BSD-2-Clause
/* Turns what the protocol reports into an id's events, and a request into a new id. */
#include <errno.h>
#include <stdlib.h>

#include "cm/id.h"
#include "device/hca/adapter.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/explain.h"

/*
 * Some servers call their client before they listen: on a port that they have bound, or anew on one
 * that they have served. That works where a route takes milliseconds to resolve. So the first
 * requests that miss such a server are dropped for this long, and come again, before we refuse
 * them.
 */
#define LISTEN_GRACE (200 * VB_MSEC)

static struct {
	uint16_t port;
	uint64_t grace_ends; /* 0 until a request has missed */
} last_served;

static void set_private_data(struct vb_cm_event *event, const struct cm_message *message,
			     size_t header)
{
	event->param.private_data = message->private_data + header;
	event->param.private_data_len = cm_private_data_size(message->type) - header;
	event->ece.vendor_id = message->ece_vendor;
	event->ece.options = message->ece_options;
}

static void set_peer_qp(struct vb_cm_event *event, const struct cm_conn *conn,
			const struct cm_message *message)
{
	struct vb_cm_param *param = &event->param;

	param->responder_resources = conn->responder_resources;
	param->initiator_depth = conn->initiator_depth;
	param->flow_control = message->flow_control;
	param->retry_count = message->retry_count;
	param->rnr_retry_count = message->rnr_retry_count;
	param->srq = message->srq;
	param->qp_num = conn->remote_qpn;
}

/* An event tells a program that something failed, but not why. */
static void explain(const struct vb_cm_id *id, const struct vb_cm_event *event)
{
	VB_CALL_NAMED("rdma_connect");
	bool datagrams = id->qp_type == IBV_QPT_UD;
	int refusal = datagrams ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED;
	int no_listener = datagrams ? CM_SIDR_UNSUPPORTED : CM_REJ_INVALID_SERVICE_ID;
	bool remote = id->conn->peer.qpn == GSI_REMOTE_QPN;

	if (id->conn->passive)
		return;
	if (event->type == refusal && event->status == no_listener)
		vb_explain_refusal(NULL, "nobody%s listens on %s", remote ? "" : " in this fabric",
				   vb_cm_address_text(&id->destination).text);
	else if (event->type == refusal && event->status > 0)
		vb_explain_refusal(NULL, "%s rejected the request, or went away (reason %d)",
				   vb_cm_address_text(&id->destination).text, event->status);
	else if (event->type == RDMA_CM_EVENT_UNREACHABLE)
		vb_explain_refusal(NULL, "%s did not answer in time",
				   vb_cm_address_text(&id->destination).text);
}

/* Said even without --explain, because the mend lies outside the program. */
void id_report_silence(void *owner)
{
	const struct vb_cm_id *id = owner;

	vb_report(
		"%s does not answer: is it a RoCE v2 device, or a program that runs with --address, and is UDP port 4791 open?",
		vb_cm_address_text(&id->destination).text);
}

void id_receive_event(void *owner, enum rdma_cm_event_type type, int status,
		      const struct cm_message *message)
{
	struct vb_cm_event event = { .type = type, .status = status };
	struct vb_cm_id *id = owner;

	if (message)
		set_private_data(&event, message, 0);
	if (message && message->type == CM_REP)
		set_peer_qp(&event, id->conn, message);
	if (message && message->type == CM_SIDR_REP && !status) {
		route_path_to_ah_attr(id->port, &id->path, &event.ah_attr);
		event.has_ah_attr = true;
		event.param.qp_num = message->qpn;
		event.param.qkey = message->qkey;
	}
	explain(id, &event);
	id->handler(id->context, &event);
}

/* The way back to a requester. Returns 0, or why the request is to be rejected. */
static int reverse_path(const struct cm_conn *conn, const struct cm_message *message,
			struct ibv_sa_path_rec *path)
{
	const struct vb_av *av = &conn->peer.av;

	if (message->type == CM_SIDR_REQ) {
		const union ibv_gid ours = vb_port_gid(av->src_port, av->sgid);
		const union ibv_gid theirs =
			av->is_global ? av->dgid : vb_port_gid(av->dest_port, 0);

		route_make_path(av->src_port, &ours, &theirs, path);
		return 0;
	}
	route_make_path(av->src_port, &message->remote_gid, &message->local_gid, path);
	/* A requester may not point our QP at a third party. */
	if (vb_port_gid_entry(av->src_port, &path->sgid, false) < 0 ||
	    (av->is_global && memcmp(&path->dgid, &av->dgid, sizeof(path->dgid)) != 0))
		return CM_REJ_INVALID_GID;
	if (message->mtu < IBV_MTU_256 || message->mtu > path->mtu)
		return CM_REJ_INVALID_MTU;
	path->mtu = message->mtu;
	path->flow_label = htobe32(message->flow_label);
	path->traffic_class = message->traffic_class;
	path->hop_limit = message->hop_limit;
	path->sl = message->sl;
	path->packet_life_time = message->ack_timeout ? message->ack_timeout - 1 : 0;
	return 0;
}

static void name_by_gids(struct vb_cm_id *id, uint64_t service_id)
{
	const struct sockaddr_ib blank = { .sib_family = AF_IB, .sib_pkey = id->path.pkey };

	id->source.ib = id->destination.ib = blank;
	cm_address_set_host(&id->source, &id->path.sgid);
	cm_address_set_host(&id->destination, &id->path.dgid);
	id->source.ib.sib_sid = htobe64(service_id);
	id->source.ib.sib_sid_mask = htobe64(UINT64_MAX);
}

/* Also names the two ends in @request. */
static struct vb_cm_id *find_listener(const struct cm_message *message, struct vb_cm_id *request)
{
	bool by_ip =
		cm_decode_ip_header(message->private_data, &request->destination, &request->source);

	if (by_ip)
		cm_address_set_port(&request->source, (uint16_t)message->service_id);
	else
		name_by_gids(request, message->service_id);

	/* Another host must not reach a listener on loopback by naming that in its header. */
	union ibv_gid named = cm_address_gid(&request->source);

	if (request->conn->peer.qpn == GSI_REMOTE_QPN &&
	    vb_port_gid_entry(request->port, &named, false) < 0)
		return NULL;

	struct cm_binding *binding = port_find_listener(message->service_id, &request->source);

	if (!binding || (!by_ip && binding->address.family != AF_IB) ||
	    (request->conn->peer.qpn == GSI_REMOTE_QPN && port_is_private(binding)))
		return NULL;
	if (binding->address.family == AF_IB)
		name_by_gids(request, message->service_id);
	return container_of(binding, struct vb_cm_id, binding);
}

static bool within_grace(uint64_t *ends)
{
	if (!*ends)
		*ends = vb_now() + LISTEN_GRACE;
	return vb_now() < *ends;
}

static bool may_listen_soon(uint64_t service_id)
{
	struct cm_binding *binding = port_find_holder(service_id);
	struct vb_cm_id *holder = binding ? container_of(binding, struct vb_cm_id, binding) : NULL;

	if (holder && holder->state == ID_BOUND)
		return within_grace(&holder->grace_ends);
	return last_served.port && last_served.port == (uint16_t)service_id &&
	       within_grace(&last_served.grace_ends);
}

/* Our QP 1 is asked in the place of a host where nobody listens: see route_find_peer(). */
static bool is_for_other_host(const struct cm_message *message)
{
	union cm_address source, destination;

	if (!cm_decode_ip_header(message->private_data, &source, &destination)) {
		destination = (union cm_address){ .family = AF_IB };
		cm_address_set_host(&destination, &message->remote_gid);
	}
	return route_is_elsewhere(&destination);
}

static int offer(struct vb_cm_id *request, const struct cm_message *message)
{
	struct vb_cm_event event = {
		.type = RDMA_CM_EVENT_CONNECT_REQUEST,
		.request = request,
		.request_context = &request->context,
	};
	int reason = is_for_other_host(message)
			     ? CM_REJ_INVALID_SERVICE_ID
			     : reverse_path(request->conn, message, &request->path);

	if (reason)
		return reason;

	struct vb_cm_id *listener = find_listener(message, request);

	if (!listener)
		return may_listen_soon(message->service_id) ? -EAGAIN : CM_REJ_INVALID_SERVICE_ID;
	if (request->conn->peer.qpn != vb_gsi_qpn(vb_fabric_member())) {
		last_served.port = message->service_id;
		last_served.grace_ends = 0;
	}
	if (listener->qp_type && listener->qp_type != request->qp_type)
		return CM_REJ_CONSUMER;
	request->ps = listener->ps;
	request->handler = listener->handler;
	request->tos = listener->tos;
	request->has_tos = listener->has_tos;

	set_private_data(&event, message, request->source.family == AF_IB ? 0 : CM_IP_HEADER_SIZE);
	if (message->type == CM_REQ)
		set_peer_qp(&event, request->conn, message);
	return listener->handler(listener->context, &event);
}

int id_receive_request(struct cm_conn *conn, const struct cm_message *message)
{
	struct vb_cm_id *request = calloc(1, sizeof(*request));

	if (!request)
		return -ENOMEM;
	request->qp_type = conn->qp_type;
	request->conn = conn;
	request->port = conn->peer.av.src_port;
	request->adapter = vb_adapter_of(request->port);
	request->has_path = message->type == CM_REQ;

	int verdict = request->adapter ? offer(request, message) : CM_REJ_INVALID_SERVICE_ID;

	if (verdict) {
		free(request);
	} else {
		conn->owner = request;
		id_enlist(request);
		id_enter(request, ID_CONNECTING);
	}
	return verdict;
}
