// SPDX-License-Identifier: BSD-2-Clause
/* An id's calls to connect, accept, reject and disconnect, as CM messages. */
#include <errno.h>

#include "cm/id.h"
#include "cm/service.h"
#include "device/hca/adapter.h"
#include "mad/gsi.h"
#include "util/explain.h"

enum {
	MAX_RETRY_COUNT = 7,
	MAX_ACK_TIMEOUT = 31,
};

static int check_private_data(const void *data, size_t length, size_t room, const char *what)
{
	if (data && length > room)
		return vb_refuse(EINVAL, "%zu bytes of private data are too many: %s carries %zu",
				 length, what, room);
	return 0;
}

static void describe_qp(struct cm_message *message, const struct vb_cm_param *param,
			const struct ibv_ece *ece, size_t data_offset)
{
	message->qpn = param->qp_num & 0xffffff;
	message->responder_resources = param->responder_resources;
	message->initiator_depth = param->initiator_depth;
	message->flow_control = !!param->flow_control;
	message->retry_count = vb_min(param->retry_count, MAX_RETRY_COUNT);
	message->rnr_retry_count = vb_min(param->rnr_retry_count, MAX_RETRY_COUNT);
	message->srq = !!param->srq;
	message->ece_vendor = ece->vendor_id;
	message->ece_options = ece->options;
	if (param->private_data)
		memcpy(message->private_data + data_offset, param->private_data,
		       param->private_data_len);
}

static void describe_path(struct cm_message *message, const struct ibv_sa_path_rec *path)
{
	message->subnet_local = path->slid && path->hop_limit <= 1;
	message->local_lid = message->subnet_local ? be16toh(path->slid) : VB_PERMISSIVE_LID;
	message->remote_lid = message->subnet_local ? be16toh(path->dlid) : VB_PERMISSIVE_LID;
	message->local_gid = path->sgid;
	message->remote_gid = path->dgid;
	message->pkey = be16toh(path->pkey);
	message->flow_label = be32toh(path->flow_label);
	message->mtu = path->mtu;
	message->rate = path->rate;
	message->traffic_class = path->traffic_class;
	message->hop_limit = path->hop_limit;
	message->sl = path->sl;
	message->ack_timeout = vb_min(path->packet_life_time + 1, MAX_ACK_TIMEOUT);
}

int vb_cm_connect(struct vb_cm_id *id, const struct vb_cm_param *param, const struct ibv_ece *ece)
{
	CM_LOCKED();
	struct cm_message message = {
		.type = id->qp_type == IBV_QPT_UD ? CM_SIDR_REQ : CM_REQ,
		.service_id = id_service(id, &id->destination),
	};
	/* With AF_IB, a header is the program's own affair. */
	size_t header = id->source.family == AF_IB ? 0 : CM_IP_HEADER_SIZE;

	if (id->state != ID_ROUTE_RESOLVED)
		return id_refuse_state(id, "resolved to a route");
	if (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_UC && id->qp_type != IBV_QPT_UD &&
	    id->qp_type != IBV_QPT_XRC_SEND)
		return vb_refuse(EINVAL, "an id of QP type %d cannot connect", id->qp_type);

	int error = check_private_data(param->private_data, param->private_data_len,
				       cm_private_data_size(message.type) - header, "a request");
	if (error)
		return error;
	if (header)
		cm_encode_ip_header(&id->source, &id->destination, message.private_data);
	describe_qp(&message, param, ece, header);
	describe_path(&message, &id->path);

	union cm_address source, destination;

	if (!cm_decode_ip_header(message.private_data, &source, &destination))
		destination = id->destination;

	struct gsi_peer peer =
		route_find_peer(id->port, &id->path, &destination, message.service_id);

	error = gsi_reach(&peer);
	if (!error)
		error = conn_request(&peer, id->qp_type, &message, id, &id->conn);
	if (!error)
		id_enter(id, ID_CONNECTING);
	return error;
}

static bool is_open_request(const struct vb_cm_id *id)
{
	return id->conn &&
	       (id->conn->state == CM_REQ_RECEIVED || id->conn->state == CM_SIDR_RECEIVED);
}

static enum cm_type reply_type(const struct vb_cm_id *id)
{
	return id->qp_type == IBV_QPT_UD ? CM_SIDR_REP : CM_REP;
}

static int check_accept(const struct vb_cm_id *id, const struct vb_cm_param *param)
{
	if (!is_open_request(id))
		return id_refuse_state(id, "an open request");
	return check_private_data(param->private_data, param->private_data_len,
				  cm_private_data_size(reply_type(id)), "a reply");
}

int vb_cm_may_accept(struct vb_cm_id *id, const struct vb_cm_param *param)
{
	CM_LOCKED();

	return check_accept(id, param);
}

int vb_cm_accept(struct vb_cm_id *id, const struct vb_cm_param *param, const struct ibv_ece *ece)
{
	CM_LOCKED();
	struct cm_message message = { .type = reply_type(id) };
	int error = check_accept(id, param);

	if (error)
		return error;
	describe_qp(&message, param, ece, 0);
	if (message.type == CM_SIDR_REP) {
		message.service_id = id_service(id, &id->source);
		message.qkey = param->qkey ?: id_qkey(id);
	}
	conn_accept(id->conn, &message);
	id_enter(id, ID_CONNECTING);
	return 0;
}

int vb_cm_reject(struct vb_cm_id *id, uint16_t reason, const void *data, size_t length)
{
	CM_LOCKED();
	enum cm_type type = id->qp_type == IBV_QPT_UD ? CM_SIDR_REP : CM_REJ;

	/* Either side may back out until the connection stands. */
	if (!is_open_request(id) && !(id->conn && id->conn->state < CM_ESTABLISHED))
		return id_refuse_state(id, "an open request");

	int error = check_private_data(data, length, cm_private_data_size(type), "a rejection");

	if (!error)
		conn_reject(id->conn, reason, data, data ? length : 0);
	return error;
}

int vb_cm_establish(struct vb_cm_id *id)
{
	CM_LOCKED();

	if (!id->conn || id->conn->state != CM_REP_RECEIVED)
		return id_refuse_state(id, "accepted by its peer");
	conn_send_rtu(id->conn);
	return 0;
}

int vb_cm_notify_established(struct vb_cm_id *id)
{
	CM_LOCKED();

	if (id->conn && id->conn->state == CM_ESTABLISHED)
		return vb_refuse(EISCONN, "the connection is established already");
	if (!id->conn || id->conn->state != CM_REP_SENT)
		return id_refuse_state(id, "accepted");
	conn_established(id->conn);
	return 0;
}

void vb_cm_data_arrived(struct vb_cm_id *id)
{
	CM_LOCKED();

	if (id->conn && id->conn->state == CM_REP_SENT)
		conn_established(id->conn);
}

int vb_cm_disconnect(struct vb_cm_id *id)
{
	CM_LOCKED();

	if (id->state == ID_REMOVED)
		return 0;
	if (!id->conn)
		return id_refuse_state(id, "connected");
	conn_disconnect(id->conn);
	return (id->conn->state == CM_DREQ_SENT && !id->conn->told_disconnected) ||
	       id->conn->state == CM_REP_SENT;
}
