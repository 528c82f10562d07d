/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions that the transport's files share. Each needs the QP's lock unless it says
 * otherwise. A SEND passes send_queue.c, requester.c, responder.c, completer.c and wc.c.
 */
#ifndef VB_DEVICE_TRANSPORT_TRANSPORT_H
#define VB_DEVICE_TRANSPORT_TRANSPORT_H

#include "device/hca/hooks.h"
#include "device/hca/pkey.h"
#include "device/transport/qp_context.h"

/* What each type of QP is. */
struct qp_rule {
	const char *name;
	enum vb_service service;
	bool sends, receives, reliable;
};

/* What each kind of send request is. */
struct wr_rule {
	const char *name;
	unsigned int qp_types; /* a mask of those that have it */
	int wc_opcode;
	enum vb_op op;
	uint8_t last_flags; /* of its last packet */
	bool local;	    /* it sends nothing */
	bool answered;	    /* by a response of its own, not by an ACK */
	bool lands_here;    /* its scatter list is written */
};

/* rules.c */
extern const struct qp_rule qp_rules[VB_QP_TYPES];
extern const struct wr_rule wr_rules[VB_WR_OPS];

static inline void qp_set_state(struct vb_qp *qp, enum ibv_qp_state state)
{
	/* libmlx5 takes no request before RTS, not even to flush it. */
	const bool opens =
		qp->driver == VB_DRIVER_LIBMLX5 ? state == IBV_QPS_RTS : state >= IBV_QPS_RTS;

	vb_store(&qp->state, state);
	if (opens || state == IBV_QPS_RESET)
		vb_store(&qp->sq.open_ops, opens ? qp->sq.ops : 0);
	qp->slow = SLOW_ALL;
}

/* Brings qp->path up to date, and returns whether anything impairs it. */
static inline bool qp_follow_path(struct vb_qp *qp, vb_port_t from, vb_port_t to, uint16_t dlid)
{
	const struct qp_path *path = &qp->path;

	if (unlikely(path->version != conditions_version() || path->from != from ||
		     path->to != to || path->dlid != dlid))
		qp_find_path(qp, from, to, dlid);
	return unlikely(path->is_impaired);
}

static inline bool qp_path_is_impaired(struct vb_qp *qp)
{
	return qp_follow_path(qp, qp->port, qp->req.peer_port, qp->req.peer_lid);
}

/* Whether its peer's port has got other LIDs than the one in its address. */
static inline bool qp_lid_is_stale(const struct vb_qp *qp)
{
	return unlikely(qp->path.out.cut == VB_CUT_BY_LID);
}

static inline uint16_t qp_pkey(const struct vb_qp *qp)
{
	return port_pkey(qp->port, qp->attr.pkey_index);
}

/* Gives a QP its one peer: attr.dest_qp_num, at @av. */
static inline void qp_set_peer(struct vb_qp *qp, const struct vb_av *av)
{
	qp->av = *av;
	qp->port = av->src_port;
	qp->req.peer_port = av->dest_port;
	qp->req.peer_lid = av_unicast_lid(av);
	qp->ends = ((struct vb_header){ .dest_qpn = qp->attr.dest_qp_num,
					.dest_port = av->dest_port,
					.src_qpn = qp->qpn,
					.src_port = av->src_port })
			   .ends;
}

static inline bool qp_receiving(struct vb_qp *qp)
{
	return qp_state(qp) >= IBV_QPS_RTR && qp_state(qp) <= IBV_QPS_SQE;
}

static inline bool qp_sending(struct vb_qp *qp)
{
	return qp_state(qp) == IBV_QPS_RTS || qp_state(qp) == IBV_QPS_SQD;
}

static inline uint32_t qp_mtu(const struct vb_qp *qp)
{
	return 1U << qp->mtu_shift;
}

static inline void qp_set_mtu(struct vb_qp *qp, enum ibv_mtu mtu)
{
	qp->attr.path_mtu = mtu;
	qp->mtu_shift = mtu + 7;
}

static inline bool qp_model_has(const struct vb_qp *qp, enum vb_op op)
{
	const struct vb_adapter *adapter;

	if (likely(op != VB_OP_FLUSH && op != VB_OP_ATOMIC_WRITE))
		return true;
	adapter = qp->adapter ?: vb_adapter_of(qp->port);
	return adapter &&
	       (op == VB_OP_FLUSH ? adapter->model->flush : adapter->model->atomic_write);
}

/* A responder with no room for READs and atomics allows neither. */
static inline uint32_t qp_remote_rights(const struct vb_qp *qp)
{
	const uint32_t answered = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

	return qp->attr.qp_access_flags & (qp->attr.max_dest_rd_atomic ? ~0U : ~answered);
}

/* How many PSNs @bytes take. */
static inline uint32_t qp_psn_span(const struct vb_qp *qp, uint32_t bytes)
{
	return bytes ? ((bytes - 1) >> qp->mtu_shift) + 1 : 1;
}

static inline uint32_t qp_max_payload(const struct vb_qp *qp, const struct vb_channel *channel)
{
	return channel->max_payload ?: qp_mtu(qp);
}

/* What it puts into one of its own packets, as far as qp->path is up to date. Needs the route open.
 */
static inline uint32_t qp_packet_bytes(const struct vb_qp *qp, const struct vb_channel *channel)
{
	return unlikely(qp->path.is_impaired) && qp_path_is_fine_grained(&qp->path)
		       ? qp_mtu(qp)
		       : channel->packet_bytes ?: qp_mtu(qp);
}

/* Responses have no flow control of their own, so under a window a READ is asked for in parts. */
static inline uint32_t read_part_bytes(const struct vb_channel *channel)
{
	return channel->window / 2;
}

static inline uint8_t wqe_last_flags(const struct vb_wqe *wqe)
{
	return wr_rules[wqe->op].last_flags | (wqe->flags & IBV_SEND_SOLICITED ? VB_SOLICITED : 0);
}

/* Nobody waits for the ACK of a SEND that is not signaled, so it can lie until the next wakeup. */
static inline bool wqe_awaits_ack(const struct vb_wqe *wqe)
{
	return (wqe->flags & IBV_SEND_SIGNALED) || wr_rules[wqe->op].op != VB_OP_SEND;
}

/* qp.c */
/* A QP in RESET with no queues and no number, or NULL; and the inverse. No lock. */
struct vb_qp *qp_alloc(enum vb_qp_type type);
void qp_free(struct vb_qp *qp);
/* Moves it to a port of its adapter, whose MTU it takes. */
void qp_set_port(struct vb_qp *qp, unsigned int number);
/* Has its requester and its responder run by @time. Each then asks again if it must. */
void qp_resume_at(struct vb_qp *qp, uint64_t time);
/* Moves it to ERR, and flushes both queues. */
void qp_fail(struct vb_qp *qp);
/* The same in two steps, for an error completion or an event to come between. */
void qp_enter_error(struct vb_qp *qp);
void qp_flush(struct vb_qp *qp);
/* Moves it to RESET, and discards its work and its completions. */
void qp_reset(struct vb_qp *qp);

/* Needs no QP's lock, but the channel's. */
uint16_t packet_udp_sport(const struct vb_header *header, bool outbound);

/* slow.c. Each sets or clears one bit of vb_qp::slow. */
void slow_review_setup(struct vb_qp *qp);
void slow_review_requester(struct vb_qp *qp);
void slow_review_responder(struct vb_qp *qp);

/* qp_attr.c. No lock. */
void qp_attr_merge(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, int mask);
/* Refuses a transition that was checked against a state which the QP has since left. */
int qp_check_unmoved(uint32_t qpn, enum ibv_qp_state now, enum ibv_qp_state from,
		     enum ibv_qp_state to);

/* wc.c */
/* Completes the oldest send request. @why goes with any error but a flush. */
void complete_send(struct vb_qp *qp, enum ibv_wc_status status, const char *why);
/* The same, for one that has succeeded at the peer. */
void complete_acknowledged(struct vb_qp *qp);
/* The same, for one whose response comes in its completion. False if its list is bad. */
bool complete_with_data(struct vb_qp *qp, const void *bytes, struct vb_reason *why);
/* Completes the receive that the responder holds. @entry has what depends on the message. */
void complete_receive(struct vb_qp *qp, struct vb_cqe *entry, const char *why);
void complete_staged(struct vb_qp *qp, const struct vb_cqe *entry);
void flush_sends(struct vb_qp *qp);
void flush_receives(struct vb_qp *qp);
/* Ends a message that will never be whole. Its receive, if any, goes back to the SRQ. */
void return_receive(struct vb_qp *qp);
/* Has the responder hold a receive. False if there is none. */
bool claim_receive(struct vb_qp *qp);

/* requester.c */
void requester_start(struct vb_qp *qp, uint32_t psn);
/* Has the responder of a DCI or an XRC QP let go of what it keeps for it. Needs no route open. */
void requester_disconnect(struct vb_qp *qp);
/* Sends what can be sent, and completes what that finishes. */
void requester_run(struct vb_qp *qp);
/* Completes the requests that are acknowledged. */
void requester_retire(struct vb_qp *qp);
/* Fails the oldest request, and with it the send queue or the whole QP. */
void requester_fail(struct vb_qp *qp, enum ibv_wc_status status, const char *why);
uint32_t requester_completions_coming(struct vb_qp *qp);

/* packetize.c: the packets of one request. They need the route open. */
enum step {
	STEP_SENT,
	STEP_WAIT,
	STEP_NO_ROOM,
	STEP_FAILED
};
enum step request_send(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why);
bool request_gather(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset, void *to,
		    uint32_t length, struct vb_reason *why);
/* For a request with nowhere to go, whose data a card would read all the same. Needs no route. */
bool request_check_unsent(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why);

/* completer.c */
void completer_receive(struct vb_qp *qp, const struct vb_packet *packet);

/* retry.c */
/* Whether silence may mean a loss, and an answer may be to an earlier try. */
bool retry_link_is_lossy(const struct vb_qp *qp);
/* Has the timer watch the requests in flight. */
void retry_watch(struct vb_qp *qp);
/* For a QP that waits for a host's window, with nothing in flight. */
void retry_pause(struct vb_qp *qp);
void retry_timer(struct vb_qp *qp);
void retry_progress(struct vb_qp *qp);
/* Moves the next packet back, or forward, to the oldest that is not acknowledged. */
void retry_rewind(struct vb_qp *qp);
/* What makes a requester send again: a sequence NAK, a gap in responses, an RNR NAK, silence. */
void retry_after_nak(struct vb_qp *qp);
void retry_after_gap(struct vb_qp *qp);
void retry_after_rnr(struct vb_qp *qp, unsigned int timer_code);
/* The responder has said that it has a receive now. */
void retry_invited(struct vb_qp *qp);
void retry_unheard(struct vb_qp *qp, const char *why);

/* cma.c */
void cma_publish(struct vb_qp *qp);
/* On return no peer writes or borrows through the QP any more. Needs no route open. */
void cma_withdraw(struct vb_qp *qp);
/* The same, but what it has lent in answer to READs can still be fetched. */
void cma_fail(struct vb_qp *qp);
/* Needs the route open. Returns whether it did the whole request. */
bool cma_try(struct vb_qp *qp, const struct vb_wqe *wqe);

/* responder.c */
void responder_start(struct vb_qp *qp, uint32_t psn);
void responder_receive(struct vb_qp *qp, const struct vb_packet *packet);
/* NAKs @psn, and fails the QP. */
#define NO_EVENT ((enum ibv_event_type) - 1)
void responder_fail(struct vb_qp *qp, uint8_t nak, uint32_t psn, enum ibv_event_type event,
		    const char *why);

/* acknowledge.c */
/* Room for one more response, or NULL. It counts once resp.accepted is raised. */
struct vb_response *response_next(struct vb_qp *qp);
/* How many have never been sent whole. */
uint32_t responses_owed(const struct vb_qp *qp);
/* Sends the response to a duplicate again. False if it is no longer known. */
bool response_replay(struct vb_qp *qp, const struct vb_header *duplicate);
/* The PSN of the first request after @psn that has a response; or else the one expected next. */
uint32_t response_psn_after(struct vb_qp *qp, uint32_t psn);
/* Queues an ACK or a NAK, in place of one that is not yet sent. */
void response_acknowledge(struct vb_qp *qp, uint8_t syndrome, uint32_t psn, const char *why);
void responses_send(struct vb_qp *qp);
/* As the QP ends. */
void response_repeat_last(struct vb_qp *qp);
/* For a receive that is posted after a NAK. */
VB_COLD void response_invite(struct vb_qp *qp);
/* Sends the acknowledgement, and shows the completions that waited for it. */
void responder_settle(struct vb_qp *qp);
/* NAKs a request that has no responder. Needs no QP, but the channel's rx_lock. */
VB_COLD void response_refuse(struct vb_channel *channel, const struct vb_header *request,
			     uint8_t nak);
/* Tells a requester why it will hear nothing. Needs no QP, but the channel's rx_lock. */
VB_COLD void response_explain(struct vb_channel *channel, const struct vb_header *request,
			      const char *why);
/* The same for a packet that counts as misaddressed. */
VB_COLD VB_PRINTF(3, 4) void response_ignore(struct vb_channel *channel,
					     const struct vb_header *request, const char *format,
					     ...);

/* datagram.c */
/* Sends a datagram or a frame to all its receivers. Needs no route open. */
enum step datagram_send(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why);
void datagram_receive(struct vb_qp *qp, const struct vb_packet *packet);
/* The same for a frame: these @bytes, or if they are NULL the request's own. */
enum step datagram_broadcast(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
			     const void *bytes, struct vb_reason *why);
/* A hook: eth/transmit.c makes the frames of a request, and hands each to that function. */
enum step frames_send(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
		      struct vb_reason *why);
/* Places a message @skip bytes into a receive, and completes that with @entry. False without one.
 */
bool datagram_place(struct vb_qp *qp, const void *bytes, uint32_t length, uint32_t skip,
		    struct vb_cqe *entry);
/* For a full channel: whether it has been so for long enough to drop what is unreliable. */
bool datagram_stall_is_over(struct vb_qp *qp, struct vb_channel *channel);
/* Whether a packet to a group, or a frame, comes to @port. If so, the first call counts it. */
bool datagram_comes_to(vb_port_t port, const struct vb_channel *channel,
		       const struct vb_header *header, uint64_t *counted_ports);

/* dispatch.c */
/* Whether a request has come to the QP's port. If not, it is dealt with. */
bool dispatch_reaches(const struct vb_qp *qp, struct vb_channel *channel,
		      const struct vb_header *header);
/* The same for its P_Key, which that checks too. */
bool dispatch_admits_pkey(const struct vb_qp *qp, struct vb_channel *channel,
			  const struct vb_header *header);
/* Takes the lock itself. */
void dispatch(struct vb_channel *channel, const struct vb_packet *packet, unsigned int count);

/* cq_users.c, for a QP's send CQ. The first needs the QP's lock, and the second none. */
VB_COLD void cq_add_sender(struct vb_qp *qp);
void cq_forget_sender(struct vb_qp *qp);

/* multicast.c. No lock. */
void multicast_deliver(struct vb_channel *channel, const struct vb_packet *packet);
void multicast_reset(void);

#endif
