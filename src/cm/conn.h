/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The CM protocol (IBA volume 1, 12.9): connections, their states, resending and time-outs. A
 * connection may outlive its owner, to finish saying goodbye. All under the manager's lock.
 */
#ifndef VB_CM_CONN_H
#define VB_CM_CONN_H

#include <rdma/rdma_cma.h>

#include "cm/mad.h"
#include "cm/remote.h"
#include "cm/timers.h"

enum cm_state {
	CM_REQ_SENT,
	CM_REQ_RECEIVED,
	CM_REP_SENT,
	CM_REP_RECEIVED,
	CM_ESTABLISHED,
	CM_DREQ_SENT,
	CM_DREQ_RECEIVED, /* and answered; the owner has yet to disconnect */
	CM_SIDR_SENT,
	CM_SIDR_RECEIVED,
	CM_TIMEWAIT, /* disconnected, while packets may be under way */
	CM_ANSWERED, /* refused, or a SIDR request served: remembered in case the peer asks again */
	CM_REFUSED,  /* by the requester: remembered for the same reason */
	CM_CLOSED,
};

/* The time within which each side answers, how often it asks, and what an MRA asks for. */
enum {
	CM_RESPONSE_TIME = 20,
	CM_MAX_RETRIES = 15,
	CM_SERVICE_TIME = 24,
};

struct cm_conn {
	enum cm_state state;
	void *owner; /* NULL once it has let go */
	struct gsi_peer peer;
	uint32_t local_id, remote_id;
	uint64_t transaction, request_transaction;
	bool passive;
	uint16_t doom;		/* the reason with which a fault rejects our request, or 0 */
	bool disconnect_wanted; /* before the RTU came */
	bool told_disconnected;

	/* What the two QPs have agreed on, from our side. */
	enum ibv_qp_type qp_type;
	uint32_t local_qpn, remote_qpn, sq_psn, rq_psn;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count, ack_timeout;

	uint8_t last_sent[MAD_SIZE];
	uint8_t response_time, max_retries, extensions;
	uint64_t pause, give_up;
	struct cm_timer timer;
	struct cm_remote_link to;
	uint64_t remote_guid;
	bool holds_qp; /* the peer's, from its REQ or REP until the connection ends */
	struct vb_hash_entry by_remote_qpn;
	struct vb_hash_entry by_remote_id; /* of a passive one, until it is closed */
};

/* How the protocol reaches the layer above. */
struct cm_conn_user {
	/*
	 * A REQ or SIDR_REQ. Sets conn->owner and returns 0; or returns an enum cm_reject_reason;
	 * or a negative errno, to have the peer ask again.
	 */
	int (*request)(struct cm_conn *conn, const struct cm_message *message);
	/* @message is NULL if none caused the event. */
	void (*event)(void *owner, enum rdma_cm_event_type type, int status,
		      const struct cm_message *message);
	/* Its state has changed. */
	void (*changed)(void *owner);
	/* Another host has said nothing to a request for a while. We go on asking. */
	void (*silence)(void *owner);
	/* Asks for a call of conn_expire() at @due, in place of any earlier wish. */
	void (*set_timer)(uint64_t due);
};

int conn_reset(const struct cm_conn_user *user);
/* Undoes conn_reset(), before there has been any connection. */
void conn_undo_reset(void);

/* The owner's calls. It has checked the state, and filled in what the protocol does not know. */

/* Sends a REQ or a SIDR_REQ. */
int conn_request(const struct gsi_peer *peer, enum ibv_qp_type qp_type, struct cm_message *message,
		 void *owner, struct cm_conn **conn);
/* Sends a REP or a SIDR_REP. */
void conn_accept(struct cm_conn *conn, struct cm_message *message);
void conn_reject(struct cm_conn *conn, enum cm_reject_reason reason, const void *data,
		 size_t length);
void conn_send_rtu(struct cm_conn *conn);
void conn_established(struct cm_conn *conn);
void conn_disconnect(struct cm_conn *conn);
void conn_release(struct cm_conn *conn);

/* What happens to connections. The bytes may be anything. */
void conn_receive(const uint8_t *mad, size_t length, const struct gsi_peer *from);
void conn_expire(uint64_t now);
void conn_peer_gone(uint32_t qpn);
/* The process is exiting: ends its connections to other hosts, and tells their owners nothing. */
void conn_leave_hosts(void);
/* The number of DREQs that other hosts have yet to answer. */
unsigned int conn_awaited_from_hosts(void);

/* For the handlers of messages. */
extern const struct cm_conn_user *conn_user;

struct cm_conn *conn_create(const struct gsi_peer *peer);
void conn_add_passive(struct cm_conn *conn);
/* Takes the peer's QP. Or disconnects the connection that has it, which is stale, and says false.
 */
bool conn_take_qp(struct cm_conn *conn, uint64_t guid);
struct cm_conn *conn_find(uint32_t local_id, const struct gsi_peer *peer);
struct cm_conn *conn_find_passive(uint32_t remote_id, const struct gsi_peer *peer);
void conn_notify(struct cm_conn *conn, enum rdma_cm_event_type type, int status,
		 const struct cm_message *message);
/* Whether the process is exiting, and takes no more requests from @conn's peer. */
bool conn_is_left(const struct cm_conn *conn);
/* Stops the timer, or starts the one of @state. CM_CLOSED frees a connection that has no owner. */
void conn_enter(struct cm_conn *conn, enum cm_state state);
/* The peer has asked for more time. */
void conn_extend(struct cm_conn *conn, uint8_t service_time);

#endif
