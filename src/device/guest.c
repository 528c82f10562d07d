// SPDX-License-Identifier: BSD-2-Clause
/* Responders for DC and XRC. */
#include "device/guest.h"

#include <stdlib.h>
#include <string.h>

#include "device/numbers.h"
#include "device/path.h"
#include "device/transport.h"
#include "device/xrc.h"

enum {
	BUCKETS = 1024,
	MAX_GUESTS = 1 << 16
};

struct guest {
	struct guest *next;
	struct vb_qp *qp;
	struct vb_route from;
	uint32_t initiator; /* 0 for XRC, whose target has one peer */
	const struct vb_qp *dct;
	uint32_t revision, connection; /* of an XRC target, as last seen */
};

static struct {
	struct vb_lock lock;
	unsigned int count;
	struct guest *buckets[BUCKETS];
} guests;

/* Keeps a guest that one thread has unlisted from outliving what another thread destroys. */
static struct vb_lock dropping;

void guests_reset(void)
{
	memset(&guests, 0, sizeof(guests));
	dropping = (struct vb_lock){ 0 };
}

static bool adopt_dct(struct vb_qp *qp, struct vb_channel *channel, const struct vb_header *header)
{
	struct vb_qp *dct = number_find(header->dest_qpn, NUMBER_QP);
	bool ready;

	if (!dct || dct->type != VB_QP_DCT)
		return false;
	vb_lock(&dct->lock);
	ready = qp_receiving(dct) && (header->flags & VB_SKIP);
	qp->attr = dct->attr;
	vb_unlock(&dct->lock);
	qp->attr.dest_qp_num = header->src_qpn;
	qp->attr.max_dest_rd_atomic = VB_MAX_RD_ATOMIC;
	qp->attr.ah_attr =
		(struct ibv_ah_attr){ .dlid = vb_is_ethernet() || !channel->member ? 0 : VB_LID };
	qp_set_mtu(qp, qp->attr.path_mtu);
	qp->pdn = dct->pdn;
	qp->srq = dct->srq;
	qp->recv_cq = dct->recv_cq;
	qp->owner = dct->owner;
	qp->dc_key = dct->dc_key;
	qp->path_works = true;
	qp->guest->dct = dct;
	responder_start(qp, header->psn);
	vb_store(&qp->state, IBV_QPS_RTR);
	return ready;
}

static void guest_free(struct guest *guest)
{
	struct vb_qp *qp = guest->qp;

	vb_lock(&qp->lock);
	qp_reset(qp);
	vb_unlock(&qp->lock);
	qp_free(qp);
	free(guest);
}

static struct guest *guest_create(struct vb_channel *channel, const struct vb_header *header,
				  uint32_t initiator)
{
	const bool dc = header->service == VB_SERVICE_DC;
	struct guest *guest = guests.count < MAX_GUESTS ? malloc(sizeof(*guest)) : NULL;
	struct vb_qp *qp;

	if (!guest)
		return NULL;
	qp = qp_alloc(dc ? VB_QP_DCT : VB_QP_XRC_RECV);
	*guest = (struct guest){ .qp = qp, .from = vb_route_of(channel), .initiator = initiator };
	if (qp) {
		qp->guest = guest;
		qp->qpn = header->dest_qpn;
		if (dc ? adopt_dct(qp, channel, header) : !!(qp->xrc = xrc_target_view(qp->qpn)))
			return guest;
	}
	if (qp)
		qp_free(qp);
	free(guest);
	return NULL;
}

static bool is_stale(const struct guest *guest)
{
	return !vb_route_alive(&guest->from) ||
	       (guest->qp->xrc && !xrc_target_revision(guest->qp->xrc));
}

struct vb_qp *guest_find(struct vb_channel *channel, const struct vb_header *header)
{
	const bool dc = header->service == VB_SERVICE_DC;
	const uint32_t initiator = dc ? header->src_qpn : 0;
	struct guest **bucket = &guests.buckets[(header->dest_qpn * 31 + initiator) % BUCKETS];
	struct guest *guest;

	vb_lock(&guests.lock);
	for (guest = *bucket; guest; guest = guest->next)
		if (guest->qp->qpn == header->dest_qpn && guest->initiator == initiator &&
		    !!guest->dct == dc && guest->from.channel == channel && !is_stale(guest))
			break;
	if (!guest && (guest = guest_create(channel, header, initiator))) {
		guest->next = *bucket;
		*bucket = guest;
		guests.count++;
	}
	vb_unlock(&guests.lock);
	if (guest)
		return guest->qp;
	response_ignore(channel, header,
			dc ? "there is no DCT %#x that is ready to receive"
			   : "there is no XRC target QP %#x",
			header->dest_qpn);
	return NULL;
}

void guest_refresh(struct vb_qp *qp)
{
	struct guest *guest = qp->guest;
	const uint32_t revision = qp->xrc ? xrc_target_revision(qp->xrc) : 0;

	if (revision == guest->revision)
		return;
	guest->revision = revision;
	xrc_target_query(qp->xrc, &qp->attr);
	qp_set_mtu(qp, qp->attr.path_mtu);
	qp->path_works = path_leads_somewhere(&qp->attr.ah_attr, NULL);
	qp->peer_is_remote = path_leads_to_another_host(&qp->attr.ah_attr);
	if (guest->connection != xrc_target_connection(qp->xrc)) {
		guest->connection = xrc_target_connection(qp->xrc);
		flush_receives(qp);
		responder_start(qp, qp->attr.rq_psn);
	}
	vb_store(&qp->state, qp->attr.qp_state);
}

bool guest_select_srq(struct vb_qp *qp, uint32_t srqn, struct vb_reason *why)
{
	struct vb_srq *srq = number_find(srqn, NUMBER_SRQ);

	if (!srq || !xrc_target_serves(qp->xrc, srq))
		return vb_because(why, "the domain of XRC target QP %#x has no SRQ %#x", qp->qpn,
				  srqn);
	if (srq != qp->srq && (qp->resp.in_message || qp->resp.holding))
		return vb_because(why, "the SRQ changed in the middle of a message");
	qp->srq = srq;
	qp->pdn = srq->pdn;
	qp->recv_cq = srq->cq;
	qp->owner = srq->owner;
	return true;
}

/* A DCT goes on: only the initiator fails, and it will come again with a later PSN. */
void guest_fail(struct vb_qp *qp, enum ibv_event_type event)
{
	flush_receives(qp);
	if (!qp->xrc)
		return;
	vb_store(&qp->state, IBV_QPS_ERR);
	xrc_target_fail(qp->xrc, event);
}

/* Drops the stale guests, and those of @dct; or all of them. */
static void drop(const struct vb_qp *dct, bool all)
{
	struct guest *dropped = NULL;

	vb_lock(&dropping);
	vb_lock(&guests.lock);
	for (size_t i = 0; guests.count && i < BUCKETS; i++) {
		for (struct guest **link = &guests.buckets[i], *guest; (guest = *link);) {
			if (all || (dct && guest->dct == dct) || is_stale(guest)) {
				*link = guest->next;
				guest->next = dropped;
				dropped = guest;
				guests.count--;
			} else {
				link = &guest->next;
			}
		}
	}
	vb_unlock(&guests.lock);
	if (dropped)
		vb_channels_quiesce();
	while (dropped) {
		struct guest *guest = dropped;

		dropped = guest->next;
		guest_free(guest);
	}
	vb_unlock(&dropping);
}

void guests_drop_of_target(const struct vb_qp *dct)
{
	drop(dct, false);
	/* A guest may have completed a receive since the DCT was reset. */
	if (vb_load(&dct->state) == IBV_QPS_RESET)
		cq_purge(dct->recv_cq, dct->owner.object);
}

void guests_drop_departed(void)
{
	drop(NULL, false);
}

void guests_drop_all(void)
{
	drop(NULL, true);
}

/* The guests stay, because they know the PSN that their target expects next. */
void guests_forget_srq(const struct vb_srq *srq)
{
	guests_drop_departed();
	vb_lock(&dropping);
	vb_lock(&guests.lock);
	for (size_t i = 0; i < BUCKETS; i++) {
		for (struct guest *guest = guests.buckets[i]; guest; guest = guest->next) {
			vb_lock(&guest->qp->lock);
			if (guest->qp->srq == srq) {
				guest->qp->srq = NULL;
				guest->qp->resp.holding = false;
			}
			vb_unlock(&guest->qp->lock);
		}
	}
	vb_unlock(&guests.lock);
	vb_unlock(&dropping);
}
