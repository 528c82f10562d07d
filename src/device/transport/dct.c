// SPDX-License-Identifier: BSD-2-Clause
/* The target's side of DC connections. */
#include "device/transport/dc.h"

#include "device/hca/numbers.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/tags.h"
#include "util/hash.h"

enum {
	SPARE_TICKS = 5, /* beyond a lease, for a packet to make its way */
	ENDED_CONNECTIONS = 1024
};

struct dc_guest {
	struct guest guest;
	uint64_t offered_key;
	unsigned int lease; /* in ticks */
};

/* So that a late duplicate of its CONNECT does not bring one back. Under the table's lock. */
static uint64_t ended_connections[ENDED_CONNECTIONS];

static uint64_t *ended_entry(uint64_t connection)
{
	return &ended_connections[connection % ENDED_CONNECTIONS];
}

static struct dc_guest *to_dc(struct guest *guest)
{
	return container_of(guest, struct dc_guest, guest);
}

/* Initiators on different hosts have the same numbers. */
static uint64_t key_of(const struct vb_channel *channel, const struct vb_header *header)
{
	return ((uint64_t)header->src_qpn << 24 | header->dest_qpn) |
	       (vb_hash_word((uintptr_t)channel) | 1) << 48;
}

bool dct_admits(const struct vb_qp *guest)
{
	return to_dc(guest->guest)->offered_key == guest->dc_key;
}

/* Needs both locks. */
static void forget_connection(struct guest *guest)
{
	const uint64_t connection = guest->qp->resp.connection;

	if (!guest->from.channel)
		return;
	*ended_entry(connection) = connection;
	atomic_fetch_sub(&guest->from.channel->dc_connections, 1);
}

static enum guest_fate review(struct guest *guest)
{
	const struct vb_responder *resp = &guest->qp->resp;

	if (resp->answered != resp->accepted || resp->ack_due)
		guest->idle = 0;
	if (vb_route_alive(&guest->from) && guest->idle <= to_dc(guest)->lease + SPARE_TICKS)
		return GUEST_WATCHED;
	forget_connection(guest);
	return GUEST_ENDS;
}

static void end(struct guest *guest, bool flush)
{
	vb_lock(&guest->qp->lock);
	if (flush)
		flush_receives(guest->qp);
	forget_connection(guest);
	guest_end(guest);
	vb_unlock(&guest->qp->lock);
}

void dct_end_guests(struct vb_qp *dct)
{
	struct guest *guest;

	guests_lock();
	vb_list_for_each_safe(guest, &dct->guests, sibling)
		end(guest, qp_state(dct) == IBV_QPS_ERR);
	guests_unlock();
}

/* A DCT's attributes are fixed once it is ready to receive. */
static struct guest *adopt(struct vb_qp *dct, struct vb_channel *channel,
			   const struct vb_header *header)
{
	struct guest *guest =
		guest_create(key_of(channel, header), sizeof(struct dc_guest), VB_QP_DCT, dct->qpn);
	struct vb_qp *qp;

	if (!guest)
		return NULL;
	guest->review = review;
	vb_list_append(&dct->guests, &guest->sibling);
	qp = guest->qp;
	qp->attr = dct->attr;
	qp->attr.dest_qp_num = header->src_qpn;
	qp->attr.max_dest_rd_atomic = VB_MAX_RD_ATOMIC;
	qp->attr.ah_attr = (struct ibv_ah_attr){ .dlid = vb_is_ethernet() ? 0 : VB_LID };
	qp_set_mtu(qp, qp->attr.path_mtu);
	qp->pdn = dct->pdn;
	qp->srq = dct->srq;
	qp->recv_cq = dct->recv_cq;
	qp->owner = dct->owner;
	qp->dc_key = dct->dc_key;
	qp->path_works = true;
	vb_store(&qp->state, IBV_QPS_RTR);
	if (!tags_attach(qp))
		return guest;
	end(guest, false);
	return NULL;
}

/* The same connection again, or an earlier one of the same process. */
static bool is_late(const struct guest *guest, uint64_t connection)
{
	return *ended_entry(connection) == connection ||
	       (guest && guest->qp->resp.connection - connection <= UINT32_MAX);
}

static void connect_guest(struct vb_qp *dct, struct vb_channel *channel,
			  const struct vb_header *header)
{
	const uint64_t lease = vb_min(header->total * VB_MSEC, DC_LONGEST_LEASE);
	struct guest *guest = guest_find(key_of(channel, header), channel);

	if (is_late(guest, header->connection) || !(guest = guest ?: adopt(dct, channel, header)))
		return;
	vb_lock(&guest->qp->lock);
	guest_abandon(guest->qp);
	responder_start(guest->qp, header->psn);
	forget_connection(guest);
	guest->qp->resp.connection = header->connection;
	vb_unlock(&guest->qp->lock);
	guest->from = vb_route_of(channel);
	atomic_fetch_add(&channel->dc_connections, 1);
	guest->idle = 0;
	to_dc(guest)->offered_key = header->va;
	to_dc(guest)->lease = lease / GUEST_TICK + 1;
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
	guests_lock();
	if (qp_receiving(dct))
		connect_guest(dct, channel, header);
	guests_unlock();
	vb_unlock(&dct->lock);
}

static VB_COLD void on_unknown(struct vb_channel *channel, const struct vb_header *header)
{
	if (find_dct(header->dest_qpn))
		response_refuse(channel, header, VB_NAK_NOT_CONNECTED);
	else
		response_ignore(channel, header, "there is no DCT %#x that is ready to receive",
				header->dest_qpn);
}

struct vb_qp *dct_open_guest(struct vb_channel *channel, const struct vb_header *header)
{
	struct guest *guest;

	if (header->op == VB_OP_CONNECT) {
		on_connect(channel, header);
		return NULL;
	}
	guests_lock();
	guest = guest_find(key_of(channel, header), channel);
	if (guest && guest->qp->resp.connection == header->connection) {
		if (likely(header->op != VB_OP_DISCONNECT))
			return guest_enter(guest);
		end(guest, false);
	}
	guests_unlock();
	if (header->op != VB_OP_DISCONNECT)
		on_unknown(channel, header);
	return NULL;
}
