// SPDX-License-Identifier: BSD-2-Clause
/* The target's side of DC connections. */
#include "device/transport/dc.h"

#include "device/hca/cabling.h"
#include "device/hca/numbers.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/tags.h"
#include "util/hash.h"

enum {
	SPARE_TICKS = 5, /* beyond a lease, for a packet to make its way */
	ENDED_CONNECTIONS = 1024
};

struct dc_responder {
	struct dynamic_responder base;
	uint64_t offered_key;
	unsigned int lease; /* in ticks */
};

/* So that a late duplicate of its CONNECT does not bring one back. Under the table's lock. */
static uint64_t ended_connections[ENDED_CONNECTIONS];

static uint64_t *ended_entry(uint64_t connection)
{
	return &ended_connections[connection % ENDED_CONNECTIONS];
}

static struct dc_responder *to_dc(struct dynamic_responder *responder)
{
	return container_of(responder, struct dc_responder, base);
}

/* Initiators on different hosts have the same numbers. */
static uint64_t key_of(const struct vb_channel *channel, const struct vb_header *header)
{
	return ((uint64_t)header->src_qpn << 24 | header->dest_qpn) |
	       (vb_hash_word((uintptr_t)channel) | 1) << 48;
}

bool dct_admits(const struct vb_qp *responder)
{
	return to_dc(responder->dynamic)->offered_key == responder->dc_key;
}

/* Needs both locks. */
static void forget_connection(struct dynamic_responder *responder)
{
	const uint64_t connection = responder->qp->resp.connection;

	if (!responder->from.channel)
		return;
	*ended_entry(connection) = connection;
	atomic_fetch_sub(&responder->from.channel->dc_connections, 1);
}

static enum responder_fate review(struct dynamic_responder *responder)
{
	const struct vb_responder *resp = &responder->qp->resp;

	if (resp->answered != resp->accepted || resp->ack_due)
		responder->idle = 0;
	if (vb_route_alive(&responder->from) &&
	    responder->idle <= to_dc(responder)->lease + SPARE_TICKS)
		return RESPONDER_WATCHED;
	forget_connection(responder);
	return RESPONDER_ENDS;
}

static void end(struct dynamic_responder *responder, bool flush)
{
	vb_lock(&responder->qp->lock);
	if (flush)
		flush_receives(responder->qp);
	forget_connection(responder);
	responders_end(responder);
	vb_unlock(&responder->qp->lock);
}

void dct_end_responders(struct vb_qp *dct)
{
	struct dynamic_responder *responder;

	responders_lock();
	vb_list_for_each_safe(responder, &dct->responders, sibling)
		end(responder, qp_state(dct) == IBV_QPS_ERR);
	responders_unlock();
}

/* A DCT's attributes are fixed once it is ready to receive. */
static struct dynamic_responder *adopt(struct vb_qp *dct, struct vb_channel *channel,
				       const struct vb_header *header)
{
	struct dynamic_responder *responder = responders_add(
		key_of(channel, header), sizeof(struct dc_responder), VB_QP_DCT, dct->qpn);
	struct vb_qp *qp;

	if (!responder)
		return NULL;
	responder->review = review;
	vb_list_append(&dct->responders, &responder->sibling);
	qp = responder->qp;
	qp->attr = dct->attr;
	qp->attr.dest_qp_num = header->src_qpn;
	qp->attr.max_dest_rd_atomic = VB_MAX_RD_ATOMIC;
	qp_set_mtu(qp, qp->attr.path_mtu);
	qp->pdn = dct->pdn;
	qp->srq = dct->srq;
	qp->recv_cq = dct->recv_cq;
	qp->owner = dct->owner;
	qp->dc_key = dct->dc_key;
	qp->scatter_messages = dct->scatter_messages;
	qp_set_state(qp, IBV_QPS_RTR);
	if (!tags_attach(qp))
		return responder;
	end(responder, false);
	return NULL;
}

/* The same connection again, or an earlier one of the same process. */
static bool is_late(const struct dynamic_responder *responder, uint64_t connection)
{
	return *ended_entry(connection) == connection ||
	       (responder && responder->qp->resp.connection - connection <= UINT32_MAX);
}

static void connect_responder(struct vb_qp *dct, struct vb_channel *channel,
			      const struct vb_header *header)
{
	const struct vb_av back = { .dlid = vb_port_lid(vb_source(channel, header)),
				    .reach = VB_IN_FABRIC,
				    .src_port = dct->port,
				    .dest_port = vb_source(channel, header) };
	const uint64_t lease = vb_min(header->total * VB_MSEC, DC_LONGEST_LEASE);
	struct dynamic_responder *responder = responders_find(key_of(channel, header), channel);

	if (is_late(responder, header->connection) ||
	    !(responder = responder ?: adopt(dct, channel, header)))
		return;
	vb_lock(&responder->qp->lock);
	responder_abandon(responder->qp);
	responder_start(responder->qp, header->psn);
	qp_set_peer(responder->qp, &back);
	forget_connection(responder);
	responder->qp->resp.connection = header->connection;
	vb_unlock(&responder->qp->lock);
	responder->from = vb_route_of(channel);
	atomic_fetch_add(&channel->dc_connections, 1);
	responder->idle = 0;
	to_dc(responder)->offered_key = header->va;
	to_dc(responder)->lease = lease / RESPONDER_TICK + 1;
}

static struct vb_qp *find_dct(uint32_t number)
{
	struct vb_qp *dct = number_find(number, NUMBER_QP);

	return dct && dct->type == VB_QP_DCT && qp_receiving(dct) ? dct : NULL;
}

static void on_connect(struct vb_channel *channel, const struct vb_header *header)
{
	struct vb_qp *dct = find_dct(header->dest_qpn);

	if (!dct)
		return;
	vb_lock(&dct->lock);
	responders_lock();
	if (qp_receiving(dct) && vb_destination(header) == dct->port &&
	    !cabling_drops(vb_source(channel, header), dct->port, NULL))
		connect_responder(dct, channel, header);
	responders_unlock();
	vb_unlock(&dct->lock);
}

static VB_COLD void on_unknown(struct vb_channel *channel, const struct vb_header *header)
{
	struct vb_qp *dct = find_dct(header->dest_qpn);

	if (!dct) {
		response_ignore(channel, header, "there is no DCT %#x that is ready to receive",
				header->dest_qpn);
		return;
	}
	vb_lock(&dct->lock);
	if (dispatch_reaches(dct, channel, header))
		response_refuse(channel, header, VB_NAK_NOT_CONNECTED);
	vb_unlock(&dct->lock);
}

struct vb_qp *dct_open_responder(struct vb_channel *channel, const struct vb_header *header)
{
	struct dynamic_responder *responder;

	if (header->op == VB_OP_CONNECT) {
		on_connect(channel, header);
		return NULL;
	}
	responders_lock();
	responder = responders_find(key_of(channel, header), channel);
	if (responder && responder->qp->resp.connection == header->connection) {
		if (likely(header->op != VB_OP_DISCONNECT))
			return responders_enter(responder);
		end(responder, false);
	}
	responders_unlock();
	if (header->op != VB_OP_DISCONNECT)
		on_unknown(channel, header);
	return NULL;
}
