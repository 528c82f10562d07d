// SPDX-License-Identifier: BSD-2-Clause
/*
 * What each CM message does to a connection. Messages are untrusted, and may be lost, repeated
 * or late: one that does not fit its connection's peer and state changes nothing.
 */
#include "cm/conn.h"
#include "cm/faults.h"
#include "device/transport/qp.h"
#include "mad/gsi.h"
#include "util/clock.h"
#include "util/random.h"

/* Bounds on how long a requester may have us wait for its RTU, each time: 67 ms to 17 s. */
enum {
	MIN_RESPONSE_TIME = 14,
	MAX_RESPONSE_TIME = 22,
};

/* Sends an answer that we need not remember. */
static void answer(const struct cm_message *question, const struct gsi_peer *peer,
		   struct cm_message *message)
{
	uint8_t mad[MAD_SIZE];

	message->transaction = question->transaction;
	message->remote_id = question->local_id;
	if (!message->local_id)
		message->local_id = question->remote_id;
	cm_encode(message, mad);
	gsi_send(peer, mad);
}

static void ask_for_time(const struct cm_conn *conn, const struct cm_message *question)
{
	answer(question, &conn->peer,
	       &(struct cm_message){
		       .type = CM_MRA,
		       .local_id = conn->local_id,
		       .subject = question->type == CM_REQ ? CM_ABOUT_REQ : CM_ABOUT_REP,
		       .service_time = CM_SERVICE_TIME,
	       });
}

static void refuse(const struct cm_message *question, const struct gsi_peer *peer,
		   enum cm_reject_reason reason)
{
	answer(question, peer,
	       &(struct cm_message){
		       .type = CM_REJ,
		       .subject = question->type == CM_REQ ? CM_ABOUT_REQ : CM_ABOUT_REP,
		       .reason = reason,
	       });
}

/* Until the REP tells us the peer's id, the transaction ties an answer to our request. */
static struct cm_conn *addressee(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = conn_find(message->remote_id, from);

	if (!conn)
		return NULL;
	conn->to.remote->last_heard = vb_now();
	if (conn->state == CM_REQ_SENT || conn->state == CM_SIDR_SENT)
		return conn->transaction == message->transaction ? conn : NULL;
	return conn->remote_id == message->local_id ? conn : NULL;
}

/* Returns whether the request is dealt with, because we have seen its id before. */
static bool handle_repeat(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = conn_find_passive(message->local_id, from);

	if (!conn)
		return false;
	if (conn->request_transaction != message->transaction && conn->state >= CM_TIMEWAIT) {
		/* The peer has used its id anew. */
		if (conn->state == CM_TIMEWAIT)
			conn_notify(conn, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NULL);
		conn_enter(conn, CM_CLOSED);
		return false;
	}

	if (conn->request_transaction != message->transaction) {
		if (message->type == CM_REQ)
			refuse(message, from, CM_REJ_STALE_CONNECTION);
	} else if (conn->state == CM_REQ_RECEIVED) {
		ask_for_time(conn, message);
	} else if (conn->state == CM_REP_SENT || conn->state == CM_ANSWERED) {
		gsi_send(from, conn->last_sent);
	}
	return true;
}

/* The type of our QP, for the transport that a request asks for; 0 if there is none. */
static enum ibv_qp_type requested_qp_type(const struct cm_message *message)
{
	if (message->type == CM_SIDR_REQ)
		return IBV_QPT_UD;
	if (message->transport == CM_TRANSPORT_RC)
		return IBV_QPT_RC;
	if (message->transport == CM_TRANSPORT_UC)
		return IBV_QPT_UC;
	if (message->transport == CM_TRANSPORT_EXTENDED &&
	    message->extended_transport == CM_EXTENDED_XRC)
		return IBV_QPT_XRC_RECV;
	return 0;
}

/* What a REQ or a REP says of the QP at the other end. */
static void learn_peer_qp(struct cm_conn *conn, const struct cm_message *message)
{
	conn->remote_id = message->local_id;
	conn->remote_qpn = conn->qp_type == IBV_QPT_XRC_SEND ? message->xrc_qpn : message->qpn;
	conn->sq_psn = message->psn;
	conn->responder_resources = message->initiator_depth;
	conn->initiator_depth = message->responder_resources;
	conn->rnr_retry_count = message->rnr_retry_count;
}

static void receive_request(const struct cm_message *message, const struct gsi_peer *from)
{
	if (handle_repeat(message, from))
		return;

	struct cm_conn *conn = conn_create(from);

	if (!conn)
		return;
	conn->state = message->type == CM_REQ ? CM_REQ_RECEIVED : CM_SIDR_RECEIVED;
	conn->transaction = conn->request_transaction = message->transaction;
	conn->qp_type = requested_qp_type(message);
	learn_peer_qp(conn, message);
	conn->rq_psn = vb_random() & 0xffffff;
	conn->retry_count = message->retry_count;
	conn->ack_timeout = message->ack_timeout;
	conn->max_retries = message->max_cm_retries;
	conn->response_time =
		vb_min(vb_max(message->local_response_time, MIN_RESPONSE_TIME), MAX_RESPONSE_TIME);
	conn_add_passive(conn);

	struct cm_fate fate;
	int verdict = CM_REJ_INVALID_TRANSPORT;

	if (conn_is_left(conn))
		verdict = CM_REJ_CONSUMER;
	else if (fault_on_peer_request(message->transaction, &fate))
		verdict = (int)fate.reason ?: -EAGAIN;
	else if (message->type == CM_REQ && !conn_take_qp(conn, message->guid))
		verdict = CM_REJ_STALE_CONNECTION;
	else if (conn->qp_type)
		verdict = conn_user->request(conn, message);
	if (verdict > 0)
		conn_reject(conn, verdict, NULL, 0);
	/* Such a refusal is the same each time, so a stranger's requests take no memory. */
	if (verdict)
		conn_enter(conn, CM_CLOSED);
}

static void receive_mra(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = addressee(message, from);

	if (conn && conn->state == (message->subject == CM_ABOUT_REQ ? CM_REQ_SENT : CM_REP_SENT))
		conn_extend(conn, message->service_time);
}

static void receive_rej(const struct cm_message *message, const struct gsi_peer *from)
{
	/* A requester that gives up early does not know our id. */
	struct cm_conn *conn = message->remote_id ? addressee(message, from)
						  : conn_find_passive(message->local_id, from);

	if (conn && conn->state <= CM_ESTABLISHED) {
		conn_notify(conn, RDMA_CM_EVENT_REJECTED, message->reason, message);
		/* A passive side stays, so that a late copy of the REQ is not taken for new. */
		conn_enter(conn, conn->passive ? CM_REFUSED : CM_CLOSED);
	} else if (conn && conn->state == CM_DREQ_SENT) {
		conn_notify(conn, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
		conn_enter(conn, CM_TIMEWAIT);
	}
}

/* As in Linux, our own request goes on after a stale reply, until the peer refuses or time is up.
 */
static void take_reply(struct cm_conn *conn, const struct cm_message *message,
		       const struct gsi_peer *from)
{
	learn_peer_qp(conn, message);
	if (!conn_take_qp(conn, message->guid)) {
		refuse(message, from, CM_REJ_STALE_CONNECTION);
		return;
	}
	vb_qp_note_rnr_origin(conn->local_qpn, "rdma_accept", conn->rnr_retry_count);
	conn_enter(conn, CM_REP_RECEIVED);
	conn_notify(conn, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, message);
}

static void receive_rep(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = addressee(message, from);

	if (!conn || conn->passive) {
		refuse(message, from, CM_REJ_INVALID_COMM_ID);
	} else if (conn->state == CM_REQ_SENT) {
		take_reply(conn, message, from);
	} else if (conn->state == CM_REP_RECEIVED) {
		ask_for_time(conn, message);
	} else if (conn->state == CM_ESTABLISHED || conn->state == CM_ANSWERED) {
		gsi_send(from, conn->last_sent);
	}
}

static void receive_rtu(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = addressee(message, from);

	if (conn && conn->state == CM_REP_SENT)
		conn_established(conn);
}

/*
 * Linux leaves the DREP to the program's own rdma_disconnect(). We send it at once, so that the
 * side that asked need not wait for that.
 */
static void receive_dreq(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = addressee(message, from);

	if (conn && conn->local_qpn != message->qpn)
		return;
	/* Also for a connection that we have forgotten: our first answer was lost. */
	answer(message, from, &(struct cm_message){ .type = CM_DREP });
	if (!conn)
		return;

	/* The peer would not disconnect had it not sent the RTU. */
	if (conn->state == CM_REP_SENT)
		conn_established(conn);
	if (conn->state >= CM_REP_RECEIVED && conn->state <= CM_DREQ_SENT) {
		conn_enter(conn, conn->state == CM_DREQ_SENT ? CM_TIMEWAIT : CM_DREQ_RECEIVED);
		conn_notify(conn, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
	}
}

static void receive_drep(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = addressee(message, from);

	if (conn && conn->state == CM_DREQ_SENT) {
		conn_enter(conn, CM_TIMEWAIT);
		conn_notify(conn, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
	}
}

static void receive_sidr_rep(const struct cm_message *message, const struct gsi_peer *from)
{
	struct cm_conn *conn = addressee(message, from);

	if (!conn || conn->state != CM_SIDR_SENT)
		return;
	conn_notify(conn, message->reason ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_ESTABLISHED,
		    message->reason, message);
	conn_enter(conn, CM_CLOSED);
}

void conn_receive(const uint8_t *mad, size_t length, const struct gsi_peer *from)
{
	static void (*const handlers[])(const struct cm_message *, const struct gsi_peer *) = {
		[CM_REQ] = receive_request,	  [CM_MRA] = receive_mra,
		[CM_REJ] = receive_rej,		  [CM_REP] = receive_rep,
		[CM_RTU] = receive_rtu,		  [CM_DREQ] = receive_dreq,
		[CM_DREP] = receive_drep,	  [CM_SIDR_REQ] = receive_request,
		[CM_SIDR_REP] = receive_sidr_rep,
	};
	struct cm_message message;

	if (cm_decode(mad, length, &message))
		handlers[message.type](&message, from);
}
