// SPDX-License-Identifier: BSD-2-Clause
/* The table of connections, their timers, and the messages that their owners send. */
#include "cm/conn.h"

#include <errno.h>
#include <stdlib.h>

#include "cm/cm.h"
#include "cm/faults.h"
#include "device/hca/adapter.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"
#include "mad/gsi.h"
#include "util/clock.h"
#include "util/random.h"

enum {
	/* A communication id is the member's number, then the connection's slot. */
	SLOT_BITS = 16,
	SLOTS = 1 << SLOT_BITS,
	MAX_TIMEWAIT = 22, /* 17 s, whatever a peer says of its path */
};

/*
 * The standard's response time is seconds long. A lost message need not cost that: we resend
 * early, and back off until we are there.
 */
#define FIRST_PAUSE (32 * VB_MSEC)
/* After an MRA: the question has arrived, and only its answer can be lost. */
#define PATIENT_PAUSE (FIRST_PAUSE << 4)
/* The pause after the fifth resending, at which another host has been silent for a second. */
#define SILENT_PAUSE (FIRST_PAUSE << 5)
/* One wake-up serves the timers that expire this close together. */
#define TIMER_SLACK (8 * VB_MSEC)

const struct cm_conn_user *conn_user;

static struct {
	struct cm_conn **slots;
	struct vb_hash_table passive, by_remote_qpn;
	uint16_t next_slot;
	uint64_t next_transaction;
	struct cm_timers timers;
	uint64_t wake_up;
	unsigned int awaited_from_hosts;
	bool leaving;
} table;

int conn_reset(const struct cm_conn_user *user)
{
	conn_user = user;
	vb_fork_disown(&table, sizeof(table));
	remotes_reset();
	table.slots = calloc(SLOTS, sizeof(struct cm_conn *));
	table.timers.heap = calloc(SLOTS + 1, sizeof(*table.timers.heap));
	if (!table.slots || !table.timers.heap) {
		conn_undo_reset();
		return vb_refuse(ENOMEM, "no memory for the table of connections");
	}
	table.next_slot = vb_random();
	table.next_transaction = vb_random();
	table.wake_up = VB_NEVER;
	return 0;
}

void conn_undo_reset(void)
{
	free(table.slots);
	free(table.timers.heap);
	memset(&table, 0, sizeof(table));
}

void conn_add_passive(struct cm_conn *conn)
{
	conn->passive = true;
	vb_hash_add(&table.passive, &conn->by_remote_id, conn->remote_id);
}

static bool is_remote(const struct cm_conn *conn)
{
	return conn->peer.qpn == GSI_REMOTE_QPN;
}

static void free_conn(struct cm_conn *conn)
{
	table.slots[conn->local_id % SLOTS] = NULL;
	remote_leave(&conn->to);
	free(conn);
}

struct cm_conn *conn_create(const struct gsi_peer *peer)
{
	for (int tries = 0; tries < SLOTS; tries++) {
		uint16_t slot = table.next_slot++;
		struct cm_conn *conn = table.slots[slot];

		/* After a whole round of the table, a connection that only lingers makes way. */
		if (conn && !conn->owner && conn->state >= CM_TIMEWAIT)
			conn_enter(conn, CM_CLOSED);
		if (table.slots[slot])
			continue;

		conn = calloc(1, sizeof(*conn));
		if (!conn || !remote_join(&conn->to, peer)) {
			free(conn);
			return NULL;
		}
		conn->peer = *peer;
		conn->local_id = vb_fabric_member() << SLOT_BITS | slot;
		conn->response_time = conn->ack_timeout = CM_RESPONSE_TIME;
		conn->max_retries = CM_MAX_RETRIES;
		return table.slots[slot] = conn;
	}
	return NULL;
}

static bool same_peer(const struct gsi_peer *a, const struct gsi_peer *b)
{
	return a->qpn == b->qpn && memcmp(&a->av.dgid, &b->av.dgid, sizeof(a->av.dgid)) == 0;
}

bool conn_take_qp(struct cm_conn *conn, uint64_t guid)
{
	struct cm_conn *other;

	vb_hash_for_key(other, &table.by_remote_qpn, conn->remote_qpn, by_remote_qpn) {
		if (other->remote_guid == guid && same_peer(&other->peer, &conn->peer)) {
			conn_disconnect(other);
			return false;
		}
	}
	conn->remote_guid = guid;
	conn->holds_qp = true;
	vb_hash_add(&table.by_remote_qpn, &conn->by_remote_qpn, conn->remote_qpn);
	return true;
}

struct cm_conn *conn_find(uint32_t local_id, const struct gsi_peer *peer)
{
	struct cm_conn *conn = table.slots[local_id % SLOTS];

	return conn && conn->local_id == local_id && same_peer(&conn->peer, peer) ? conn : NULL;
}

struct cm_conn *conn_find_passive(uint32_t remote_id, const struct gsi_peer *peer)
{
	struct cm_conn *conn;

	vb_hash_for_key(conn, &table.passive, remote_id, by_remote_id)
		if (same_peer(&conn->peer, peer))
			return conn;
	return NULL;
}

static uint64_t duration(uint8_t exponent)
{
	return UINT64_C(4096) << exponent;
}

static void start_timer(struct cm_conn *conn, uint64_t due)
{
	timers_set(&table.timers, &conn->timer, due);
	if (due < table.wake_up)
		conn_user->set_timer(table.wake_up = due);
}

static void fill_window(struct cm_window *window)
{
	struct cm_remote_link *link;

	while ((link = window_admit(window))) {
		struct cm_conn *conn = container_of(link, struct cm_conn, to);
		const uint64_t now = vb_now();

		gsi_send(&conn->peer, conn->last_sent);
		conn->give_up = now + (conn->max_retries + 1) * duration(conn->response_time);
		start_timer(conn, now + conn->pause);
	}
}

static void leave_window(struct cm_conn *conn)
{
	struct cm_window *window = conn->to.window;

	remote_drop_question(&conn->to);
	if (window)
		fill_window(window);
}

void conn_enter(struct cm_conn *conn, enum cm_state state)
{
	if (is_remote(conn))
		table.awaited_from_hosts += (state == CM_DREQ_SENT) - (conn->state == CM_DREQ_SENT);
	if (conn->passive && state == CM_CLOSED && conn->state != CM_CLOSED)
		vb_hash_remove(&table.passive, &conn->by_remote_id);
	if (conn->holds_qp && state > CM_ESTABLISHED) {
		vb_hash_remove(&table.by_remote_qpn, &conn->by_remote_qpn);
		conn->holds_qp = false;
	}
	conn->state = state;
	if (conn->owner)
		conn_user->changed(conn->owner);
	timers_stop(&table.timers, &conn->timer);
	leave_window(conn);

	switch (state) {
	case CM_TIMEWAIT:
		start_timer(conn, vb_now() + duration(vb_min(conn->ack_timeout, MAX_TIMEWAIT)));
		break;
	case CM_ANSWERED:
	case CM_REFUSED:
		start_timer(conn, vb_now() + 2 * duration(CM_RESPONSE_TIME));
		break;
	case CM_CLOSED:
		if (!conn->owner)
			free_conn(conn);
		break;
	default:
		break;
	}
}

void conn_extend(struct cm_conn *conn, uint8_t service_time)
{
	/* One whose timer is stopped has yet to send its question. */
	if (conn->extensions > conn->max_retries || !conn->timer.place)
		return;
	conn->extensions++;
	conn->give_up += duration(vb_min(service_time, CM_SERVICE_TIME));
	conn->pause = vb_max(conn->pause, PATIENT_PAUSE);
	start_timer(conn, vb_min(vb_now() + conn->pause, conn->give_up));
	leave_window(conn);
}

bool conn_is_left(const struct cm_conn *conn)
{
	return table.leaving && is_remote(conn);
}

void conn_notify(struct cm_conn *conn, enum rdma_cm_event_type type, int status,
		 const struct cm_message *message)
{
	if (type == RDMA_CM_EVENT_DISCONNECTED && conn->told_disconnected)
		return;
	conn->told_disconnected |= type == RDMA_CM_EVENT_DISCONNECTED;
	if (conn->owner && !conn_is_left(conn))
		conn_user->event(conn->owner, type, status, message);
}

static void compose(struct cm_conn *conn, struct cm_message *message)
{
	message->transaction = conn->transaction;
	message->local_id = conn->local_id;
	message->remote_id = conn->remote_id;
	cm_encode(message, conn->last_sent);
}

static void send_message(struct cm_conn *conn, struct cm_message *message)
{
	compose(conn, message);
	gsi_send(&conn->peer, conn->last_sent);
}

/* Sends @message in its turn, and then again for as long as the connection stays in @state. */
static void ask(struct cm_conn *conn, struct cm_message *message, enum cm_state state)
{
	const enum cm_question kind = state == CM_REP_SENT    ? CM_ASK_REP
				      : state == CM_DREQ_SENT ? CM_ASK_DREQ
							      : CM_ASK_REQ;

	conn_enter(conn, state);
	compose(conn, message);
	conn->pause = FIRST_PAUSE;
	conn->extensions = 0;
	fill_window(remote_add_question(&conn->to, kind));
}

int conn_request(const struct gsi_peer *peer, enum ibv_qp_type qp_type, struct cm_message *message,
		 void *owner, struct cm_conn **result)
{
	struct cm_conn *conn = conn_create(peer);
	enum cm_state state = message->type == CM_REQ ? CM_REQ_SENT : CM_SIDR_SENT;
	struct cm_fate fate;

	if (!conn)
		return vb_refuse(ENOMEM, "no room for a connection: a process has at most %d",
				 SLOTS);
	conn->owner = owner;
	conn->transaction = table.next_transaction++;
	conn->qp_type = qp_type;
	conn->local_qpn = message->qpn;
	/* Each side names the PSN that it expects. */
	conn->rq_psn = message->psn = vb_random() & 0xffffff;
	conn->responder_resources = message->responder_resources;
	conn->initiator_depth = message->initiator_depth;
	conn->retry_count = message->retry_count;
	conn->ack_timeout = message->ack_timeout;

	message->guid = be64toh(vb_node_guid(conn->peer.av.src_port));
	message->local_response_time = message->remote_response_time = conn->response_time;
	message->max_cm_retries = conn->max_retries;
	if (qp_type == IBV_QPT_UC) {
		message->transport = CM_TRANSPORT_UC;
	} else if (qp_type == IBV_QPT_XRC_SEND) {
		message->transport = CM_TRANSPORT_EXTENDED;
		message->extended_transport = CM_EXTENDED_XRC;
		message->responder_resources = message->srq = 0;
	}
	if (fault_on_own_request(&conn->transaction, &fate)) {
		conn_enter(conn, state);
		conn->doom = fate.reason;
		conn->give_up = vb_now() + fate.wait;
		start_timer(conn, conn->give_up);
	} else {
		ask(conn, message, state);
	}
	*result = conn;
	return 0;
}

void conn_accept(struct cm_conn *conn, struct cm_message *message)
{
	if (message->type == CM_SIDR_REP) {
		send_message(conn, message);
		conn_enter(conn, CM_ANSWERED);
		return;
	}
	conn->local_qpn = message->qpn;
	conn->responder_resources = message->responder_resources;
	conn->initiator_depth = message->initiator_depth;
	vb_qp_note_rnr_origin(conn->local_qpn, "rdma_connect", conn->rnr_retry_count);

	message->guid = be64toh(vb_node_guid(conn->peer.av.src_port));
	message->psn = conn->rq_psn;
	if (conn->qp_type == IBV_QPT_XRC_RECV) {
		message->xrc_qpn = message->qpn;
		message->qpn = message->initiator_depth = message->flow_control = 0;
		message->srq = 1;
	}
	ask(conn, message, CM_REP_SENT);
}

void conn_reject(struct cm_conn *conn, enum cm_reject_reason reason, const void *data,
		 size_t length)
{
	struct cm_message message = { .type = CM_REJ, .subject = CM_ABOUT_OTHER, .reason = reason };

	if (conn->state == CM_SIDR_RECEIVED) {
		message.type = CM_SIDR_REP;
		message.reason = reason == CM_REJ_INVALID_SERVICE_ID ? CM_SIDR_UNSUPPORTED
								     : CM_SIDR_REJECTED;
	} else if (conn->state == CM_REQ_RECEIVED) {
		message.subject = CM_ABOUT_REQ;
	} else if (conn->state == CM_REP_RECEIVED) {
		message.subject = CM_ABOUT_REP;
	} else if (reason == CM_REJ_TIMEOUT) {
		/* We may not know the peer's id: it finds the connection by ours, and our GUID. */
		message.guid = be64toh(vb_node_guid(conn->peer.av.src_port));
		message.info_length = sizeof(message.guid);
	}
	if (length)
		memcpy(message.private_data, data, length);
	send_message(conn, &message);
	conn_enter(conn, CM_ANSWERED);
}

void conn_send_rtu(struct cm_conn *conn)
{
	send_message(conn, &(struct cm_message){ .type = CM_RTU });
	conn_enter(conn, CM_ESTABLISHED);
}

void conn_established(struct cm_conn *conn)
{
	conn_enter(conn, CM_ESTABLISHED);
	conn_notify(conn, RDMA_CM_EVENT_ESTABLISHED, 0, NULL);
	if (conn->disconnect_wanted)
		conn_disconnect(conn);
}

void conn_disconnect(struct cm_conn *conn)
{
	if (conn->state == CM_ESTABLISHED) {
		conn->transaction = table.next_transaction++;
		ask(conn, &(struct cm_message){ .type = CM_DREQ, .qpn = conn->remote_qpn },
		    CM_DREQ_SENT);
	} else if (conn->state == CM_DREQ_RECEIVED) {
		conn_enter(conn, CM_TIMEWAIT);
	} else if (conn->state == CM_REP_SENT) {
		conn->disconnect_wanted = true;
	}
}

/* Rejects or disconnects, as the state asks. */
static void take_leave(struct cm_conn *conn)
{
	switch (conn->state) {
	case CM_REQ_SENT:
		conn_reject(conn, CM_REJ_TIMEOUT, NULL, 0);
		break;
	case CM_REQ_RECEIVED:
	case CM_REP_SENT:
	case CM_REP_RECEIVED:
	case CM_SIDR_RECEIVED:
		conn_reject(conn, CM_REJ_CONSUMER, NULL, 0);
		break;
	case CM_ESTABLISHED:
	case CM_DREQ_RECEIVED:
		conn_disconnect(conn);
		break;
	case CM_SIDR_SENT:
	case CM_CLOSED:
		conn_enter(conn, CM_CLOSED);
		break;
	default:
		break;
	}
}

void conn_release(struct cm_conn *conn)
{
	conn->owner = NULL;
	take_leave(conn);
}

void conn_leave_hosts(void)
{
	if (table.leaving)
		return;
	table.leaving = true;
	for (size_t slot = 0; slot < SLOTS; slot++)
		if (table.slots[slot] && is_remote(table.slots[slot]))
			take_leave(table.slots[slot]);
}

unsigned int conn_awaited_from_hosts(void)
{
	return table.awaited_from_hosts;
}

/* A process that dies cannot say goodbye, so we act on what its kernel would have sent. */
static void lose_peer(struct cm_conn *conn)
{
	switch (conn->state) {
	case CM_REQ_SENT:
	case CM_REP_SENT:
	case CM_REP_RECEIVED:
		conn_notify(conn, RDMA_CM_EVENT_REJECTED, CM_REJ_CONSUMER, NULL);
		conn_enter(conn, CM_CLOSED);
		break;
	case CM_REQ_RECEIVED:
		conn_notify(conn, RDMA_CM_EVENT_REJECTED, CM_REJ_TIMEOUT, NULL);
		conn_enter(conn, CM_CLOSED);
		break;
	case CM_SIDR_SENT:
		conn_notify(conn, RDMA_CM_EVENT_UNREACHABLE, CM_SIDR_REJECTED, NULL);
		conn_enter(conn, CM_CLOSED);
		break;
	case CM_ESTABLISHED:
	case CM_DREQ_SENT:
		conn_notify(conn, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
		conn_enter(conn, conn->state == CM_ESTABLISHED ? CM_DREQ_RECEIVED : CM_TIMEWAIT);
		break;
	default:
		break;
	}
}

void conn_peer_gone(uint32_t qpn)
{
	struct cm_remote *remote = remote_find_member(qpn);
	struct cm_conn *conn;

	if (!remote)
		return;
	/* Or each place that comes free would have a question sent to nobody. */
	vb_list_for_each(conn, &remote->conns, to.link)
		remote_drop_question(&conn->to);
	/* This frees none: those that it closes have an owner. */
	vb_list_for_each(conn, &remote->conns, to.link)
		lose_peer(conn);
}

/* A host whose last process has gone has no kernel to answer for it, so this is no rare case. */
static void notice_silence(struct cm_conn *conn, uint64_t now)
{
	if (conn->state == CM_DREQ_SENT)
		conn_notify(conn, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
	else if (conn->owner && !conn->passive && now > conn->to.remote->last_heard + PATIENT_PAUSE)
		conn_user->silence(conn->owner);
}

static void repeat(struct cm_conn *conn, uint64_t now)
{
	gsi_send(&conn->peer, conn->last_sent);
	conn->pause = vb_min(2 * conn->pause, duration(CM_RESPONSE_TIME));
	start_timer(conn, vb_min(now + conn->pause, conn->give_up));

	const bool ignored = conn->pause == SILENT_PAUSE && !conn->extensions;

	if (ignored && is_remote(conn))
		notice_silence(conn, now);
	if (ignored && conn->to.window)
		conn->to.window->stalled = true;
	if (conn->to.window && conn->to.window->stalled)
		leave_window(conn);
}

static void expire(struct cm_conn *conn, uint64_t now)
{
	if (conn->state >= CM_TIMEWAIT) {
		if (conn->state == CM_TIMEWAIT)
			conn_notify(conn, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NULL);
		conn_enter(conn, CM_CLOSED);
	} else if (conn->pause > FIRST_PAUSE && route_peer_is_gone(&conn->peer)) {
		/* It left before we had spoken, so nobody told us. */
		lose_peer(conn);
	} else if (now < conn->give_up) {
		repeat(conn, now);
	} else if (conn->state == CM_DREQ_SENT) {
		conn_notify(conn, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT, NULL);
		conn_enter(conn, CM_TIMEWAIT);
	} else if (conn->doom) {
		if (conn->state == CM_REQ_SENT)
			conn_notify(conn, RDMA_CM_EVENT_REJECTED, conn->doom, NULL);
		else
			conn_notify(conn, RDMA_CM_EVENT_UNREACHABLE, CM_SIDR_REJECTED, NULL);
		conn_enter(conn, CM_CLOSED);
	} else {
		conn_notify(conn, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, NULL);
		conn_enter(conn, CM_CLOSED);
	}
}

void conn_expire(uint64_t now)
{
	struct cm_deadline first;

	/* Each stops its timer, or sets it to later than now. */
	while ((first = timers_first(&table.timers)).due <= now)
		expire(container_of(first.timer, struct cm_conn, timer), now);

	table.wake_up = vb_max(first.due, now + TIMER_SLACK);
	if (table.wake_up != VB_NEVER)
		conn_user->set_timer(table.wake_up);
}
