// SPDX-License-Identifier: BSD-2-Clause
/* Hands each packet that a link delivers to its QP. A run of packets for one QP locks it once. */
#include "device/hca/av.h"
#include "device/hca/cabling.h"
#include "device/hca/numbers.h"
#include "device/hca/observers.h"
#include "device/transport/dc.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/fast_path.h"
#include "device/transport/tags.h"
#include "device/transport/transport.h"
#include "device/transport/xrc_responder.h"
#include "fabric/counters.h"

static bool same_conversation(const struct vb_header *a, const struct vb_header *b)
{
	if (a->ends != b->ends || a->service != b->service)
		return false;
	return a->service == VB_SERVICE_RC ||
	       (vb_is_response(a) == vb_is_response(b) &&
		(a->service != VB_SERVICE_DC ||
		 (a->connection == b->connection && !vb_is_control(b))));
}

static VB_COLD void on_stranger(struct vb_channel *channel, const struct vb_header *header,
				const struct vb_qp *qp)
{
	if (header->op == VB_OP_FAULT)
		fault_take_notice(channel, header);
	else if (qp)
		response_ignore(channel, header, "QP %#x is of type %s", qp->qpn,
				qp_rules[qp->type].name);
	else
		response_ignore(channel, header,
				"there is no QP %#x: it was destroyed, or dest_qp_num is wrong",
				header->dest_qpn);
}

/* Returns the QP locked, or NULL if the packet is a frame or is dealt with. */
static struct vb_qp *open_qp(struct vb_channel *channel, const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	struct vb_qp *qp;

	if (unlikely(header->service != VB_SERVICE_RC)) {
		if (header->service == VB_SERVICE_MAD) {
			observers_take_mad(packet);
			return NULL;
		}
		if (header->service == VB_SERVICE_RAW)
			return NULL;
		if (header->service == VB_SERVICE_UD && header->dest_qpn == VB_MULTICAST_QPN) {
			multicast_deliver(channel, packet);
			return NULL;
		}
		if (header->service == VB_SERVICE_XRC && !vb_is_response(header))
			return xrc_open_responder(channel, header);
		if (header->service == VB_SERVICE_DC && !vb_is_response(header))
			return dct_open_responder(channel, header);
	}
	qp = number_find(header->dest_qpn, NUMBER_QP);
	if (unlikely(!qp || qp_rules[qp->type].service != header->service)) {
		on_stranger(channel, header, qp);
		return NULL;
	}
	vb_lock(&qp->lock);
	return qp;
}

/* A connected QP hears only its peer, on its peer's host. RoCE does not name the source QP. */
static bool is_from_peer(const struct vb_qp *qp, const struct vb_channel *channel,
			 const struct vb_header *header)
{
	if (likely(channel->member))
		return header->src_qpn == qp->attr.dest_qp_num && qp->av.reach != VB_OTHER_HOST;
	if (qp->dynamic)
		return qp->type == VB_QP_DCT || av_leads_to(&qp->av, channel);
	return channel == qp->req.route.channel;
}

/* An answer comes back the way that its request went. */
static bool is_answer(const struct vb_qp *qp, const struct vb_channel *channel,
		      const struct vb_header *header)
{
	return channel == qp->req.route.channel &&
	       (!channel->member || header->src_qpn == qp->req.peer_qpn) &&
	       (qp->type != VB_QP_DCI || header->connection == qp->req.dc.number);
}

static VB_COLD void explain_drop(const struct vb_qp *qp, struct vb_channel *channel,
				 const struct vb_header *header, const char *why)
{
	if (qp_rules[qp->type].reliable)
		response_explain(channel, header, why);
	else
		vb_explain_refusal(NULL, "a message from QP %#x was dropped: %s", header->src_qpn,
				   why);
}

static VB_COLD void on_wrong_port(const struct vb_qp *qp, struct vb_channel *channel,
				  const struct vb_header *header)
{
	struct vb_reason why;

	if (!vb_ports_share_link_layer(header->src_port, qp->port))
		av_explain_link_layers(header->src_port, qp->qpn, &why);
	else
		vb_reason_set(&why, "the address leads to %s, but QP %#x is on %s",
			      vb_port_name(vb_destination(header)).text, qp->qpn,
			      vb_port_name(qp->port).text);
	vb_count(vb_destination(header), VB_COUNT_RX_ERRORS, 1);
	explain_drop(qp, channel, header, why.text);
}

/* QP 1 takes any P_Key of its port's table (IBA 10.9.8). */
static VB_COLD bool takes_other_pkey(const struct vb_qp *qp, vb_port_t port, uint16_t pkey)
{
	for (unsigned int i = 0; (qp->flags & VB_QP_GSI) && i < vb_pkey_table_length(port); i++)
		if (vb_pkeys_match(pkey, vb_port_pkey(port, i)))
			return true;
	return false;
}

bool dispatch_admits_pkey(const struct vb_qp *qp, struct vb_channel *channel,
			  const struct vb_header *header)
{
	const vb_port_t port = qp->flags & VB_QP_ALL_PORTS ? vb_destination(header) : qp->port;
	const uint16_t own = port_pkey(port, qp->attr.pkey_index);
	struct vb_reason why;

	if (likely(vb_pkeys_match(header->pkey, own)) || takes_other_pkey(qp, port, header->pkey))
		return true;
	vb_count(port, VB_COUNT_PKEY_VIOLATIONS, 1);
	vb_reason_set(&why, "it has P_Key 0x%04x, and QP %#x has 0x%04x at pkey_index %u of %s%s",
		      header->pkey, qp->qpn, own, qp->attr.pkey_index, vb_port_name(port).text,
		      own && header->pkey == own ? "; two limited members do not reach each other"
						 : "");
	explain_drop(qp, channel, header, why.text);
	return false;
}

bool dispatch_reaches(const struct vb_qp *qp, struct vb_channel *channel,
		      const struct vb_header *header)
{
	struct vb_reason why;

	if (cabling_drops(vb_source(channel, header), vb_destination(header), &why)) {
		response_explain(channel, header, why.text);
		return false;
	}
	if (likely(header->dest_port == (uint8_t)qp->port) ||
	    ((qp->flags & VB_QP_ALL_PORTS) &&
	     vb_ports_share_link_layer(header->dest_port, qp->port) &&
	     vb_port_end(vb_destination(header)) != VB_NONE))
		return dispatch_admits_pkey(qp, channel, header);
	on_wrong_port(qp, channel, header);
	return false;
}

/* A card answers to the address in its own QP, wherever the request came from. */
static VB_COLD void on_wrong_way_back(const struct vb_qp *qp, struct vb_channel *channel,
				      const struct vb_header *header)
{
	if (av_leads_somewhere(&qp->av) && qp->av.dest_port != vb_source(channel, header))
		response_ignore(channel, header,
				"QP %#x cannot answer: its own address leads to %s, not to %s",
				qp->qpn, vb_port_name(qp->av.dest_port).text,
				vb_port_name(vb_source(channel, header)).text);
	else
		response_ignore(channel, header,
				"QP %#x cannot answer: the LID or GID in its own address is wrong",
				qp->qpn);
}

/* Of DC, those have not come this far. */
static VB_COLD void take_control(struct vb_qp *qp, const struct vb_channel *channel,
				 const struct vb_header *header)
{
	if (qp->xrc && header->op == VB_OP_DISCONNECT && is_from_peer(qp, channel, header))
		responder_abandon(qp);
}

static void take_request(struct vb_qp *qp, struct vb_channel *channel,
			 const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;

	if (unlikely(vb_is_control(header))) {
		take_control(qp, channel, header);
	} else if (unlikely(!qp_receiving(qp))) {
		response_ignore(channel, header, "QP %#x is in %s, not ready to receive", qp->qpn,
				state_name(qp_state(qp)));
	} else if (unlikely(!dispatch_reaches(qp, channel, header))) {
		return;
	} else if (qp->type == VB_QP_UD) {
		datagram_receive(qp, packet);
	} else if (unlikely(!is_from_peer(qp, channel, header))) {
		response_ignore(channel, header, "QP %#x is connected to QP %#x%s, not to this one",
				qp->qpn, qp->attr.dest_qp_num,
				qp->av.reach == VB_OTHER_HOST ? " of another host" : "");
	} else if (unlikely(!av_leads_somewhere(&qp->av) ||
			    qp->av.dest_port != vb_source(channel, header) ||
			    qp_lid_is_stale(qp)) &&
		   qp_rules[qp->type].reliable) {
		on_wrong_way_back(qp, channel, header);
	} else {
		qp->resp.route = vb_route_of(channel);
		responder_receive(qp, packet);
	}
}

static VB_NOINLINE bool answer_is_lost(struct vb_qp *qp, const struct vb_header *header)
{
	struct vb_reason why;

	if (header->op == VB_OP_IGNORED || !cabling_drops(qp->req.peer_port, qp->port, &why))
		return false;
	qp->req.dc.lost_answer = true;
	if (qp_sending(qp) && qp->req.acked_psn != qp->req.free_psn)
		retry_unheard(qp, why.text);
	return true;
}

static void take_response(struct vb_qp *qp, struct vb_channel *channel,
			  const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;

	if (unlikely(header->op >= VB_OPS || !qp_rules[qp->type].reliable ||
		     !is_answer(qp, channel, header)))
		vb_count(qp->port, VB_COUNT_RX_ERRORS, 1);
	else if (likely(!(qp->slow & SLOW_SETUP)) || !answer_is_lost(qp, header))
		completer_receive(qp, packet);
}

/* Takes a run of requests, with one acknowledgement for all. Returns the packet after them. */
static VB_NOINLINE const struct vb_packet *take_requests(struct vb_qp *qp,
							 struct vb_channel *channel,
							 const struct vb_packet *packet,
							 const struct vb_packet *end)
{
	const struct vb_header *first = &packet->header;
	struct vb_staging staging;

	staging.count = 0;
	qp->resp.staging = &staging;
	do
		take_request(qp, channel, packet++);
	while (packet != end && !vb_is_response(&packet->header) &&
	       same_conversation(first, &packet->header));
	responder_settle(qp);
	qp->resp.staging = NULL;
	/* The CQ fails its other QPs by itself. */
	if (unlikely(qp->xrc) && qp->srq && qp_receiving(qp) && vb_load(&qp->recv_cq->overrun))
		xrc_responder_fail(qp, IBV_EVENT_QP_FATAL);
	if (unlikely(qp->resp.match))
		tags_settled(qp);
	if (unlikely(qp->resp.answered != qp->resp.accepted))
		responses_send(qp);
	slow_review_responder(qp);
	return packet;
}

/* Takes one packet at least, and returns the next. */
static const struct vb_packet *take(struct vb_qp *qp, struct vb_channel *channel,
				    const struct vb_packet *packet, const struct vb_packet *end)
{
	const struct vb_packet *next;

	if (vb_is_response(&packet->header)) {
		take_response(qp, channel, packet);
		return packet + 1;
	}
	next = fast_path_receive(qp, channel, packet, end);
	return likely(next != packet) ? next : take_requests(qp, channel, packet, end);
}

void dispatch(struct vb_channel *channel, const struct vb_packet *packet, unsigned int count)
{
	const struct vb_packet *const end = packet + count;

	while (packet != end) {
		const struct vb_header *first = &packet->header;
		struct vb_qp *qp = open_qp(channel, packet);

		if (unlikely(!qp)) {
			packet = first->service == VB_SERVICE_RAW
					 ? frames_deliver(channel, packet, end)
					 : packet + 1;
			continue;
		}
		do
			packet = take(qp, channel, packet, end);
		while (packet != end && same_conversation(first, &packet->header));
		/* An acknowledgement may have opened the way. */
		if (qp->req.next != qp->sq.posted)
			requester_run(qp);
		vb_unlock(&qp->lock);
	}
}
