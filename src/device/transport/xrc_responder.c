// SPDX-License-Identifier: BSD-2-Clause
/*
 * Any process may change a target, and its last one may die. So a guest looks at it before each
 * delivery, and at each tick while it holds a receive or has something to answer.
 */
#include "device/transport/xrc_responder.h"

#include "device/hca/av.h"
#include "device/hca/numbers.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/xrc.h"

struct xrc_guest {
	struct guest guest;
	uint32_t revision, connection; /* of the target, as last seen */
	uint32_t srqn;		       /* of the message in progress */
};

static struct xrc_guest *to_xrc(const struct vb_qp *qp)
{
	return container_of(qp->guest, struct xrc_guest, guest);
}

/* Returns false if the target has ended. */
static bool follow_target(struct vb_qp *qp)
{
	struct xrc_guest *seen = to_xrc(qp);
	const uint32_t revision = xrc_target_revision(qp->xrc);
	const bool was_receiving = qp_receiving(qp);

	if (unlikely(!xrc_target_lives(qp->xrc)))
		return false;
	if (likely(revision == seen->revision))
		return true;
	seen->revision = revision;
	xrc_target_query(qp->xrc, &qp->attr);
	qp_set_mtu(qp, qp->attr.path_mtu);
	qp->path_works = path_leads_somewhere(&qp->attr.ah_attr, NULL);
	qp->peer_is_remote = path_leads_to_another_host(&qp->attr.ah_attr);
	vb_store(&qp->state, qp->attr.qp_state);
	if (qp_state(qp) == IBV_QPS_ERR)
		flush_receives(qp);
	if (was_receiving && !qp_receiving(qp))
		guest_abandon(qp);
	if (seen->connection != xrc_target_connection(qp->xrc)) {
		seen->connection = xrc_target_connection(qp->xrc);
		guest_abandon(qp);
		responder_start(qp, qp->attr.rq_psn);
	}
	return true;
}

/* It rests, rather than ends, because it knows the PSN that its target expects next. */
static enum guest_fate review(struct guest *guest)
{
	struct vb_qp *qp = guest->qp;

	if (!follow_target(qp))
		return GUEST_ENDS;
	if (qp->resp.holding && !vb_route_alive(&qp->resp.route))
		guest_abandon(qp);
	if (!guest->idle || qp->resp.holding || qp->resp.answered != qp->resp.accepted)
		return GUEST_WATCHED;
	qp->srq = NULL;
	return GUEST_RESTS;
}

/* Needs the table's lock. Returns the target's guest, if it has one and has not ended. */
static struct guest *update(uint32_t qpn)
{
	struct guest *guest = guest_find(qpn, NULL);
	bool lives;

	if (!guest)
		return NULL;
	vb_lock(&guest->qp->lock);
	lives = follow_target(guest->qp);
	if (!lives)
		guest_end(guest);
	vb_unlock(&guest->qp->lock);
	return lives ? guest : NULL;
}

void xrc_guest_update(uint32_t qpn)
{
	guests_lock();
	update(qpn);
	guests_unlock();
}

static VB_COLD struct guest *create(uint32_t qpn)
{
	struct xrc_target *target = xrc_target_view(qpn);
	struct guest *guest =
		target ? guest_create(qpn, sizeof(struct xrc_guest), VB_QP_XRC_RECV, qpn) : NULL;

	if (!guest) {
		xrc_target_put(target);
		return NULL;
	}
	guest->review = review;
	guest->qp->xrc = target;
	return update(qpn);
}

struct vb_qp *xrc_open_guest(struct vb_channel *channel, const struct vb_header *header)
{
	struct guest *guest;

	guests_lock();
	guest = update(header->dest_qpn);
	if (unlikely(!guest) && !vb_is_control(header))
		guest = create(header->dest_qpn);
	if (likely(guest))
		return guest_enter(guest);
	guests_unlock();
	if (!vb_is_control(header))
		response_ignore(
			channel, header,
			"there is no XRC target QP %#x, or the SRQ's process cannot open it",
			header->dest_qpn);
	return NULL;
}

bool xrc_guest_select_srq(struct vb_qp *qp, uint32_t srqn, struct vb_reason *why)
{
	struct vb_srq *srq = number_find(srqn, NUMBER_SRQ);

	if (!srq || !xrc_target_serves(qp->xrc, srq))
		return vb_because(why, "the domain of XRC target QP %#x has no SRQ %#x", qp->qpn,
				  srqn);
	/* A SEND with no receive has lost that to the destruction of an SRQ of the same number. */
	if ((qp->resp.in_message || qp->resp.holding) &&
	    (srqn != to_xrc(qp)->srqn || (qp->resp.op == VB_OP_SEND && !qp->resp.holding)))
		return vb_because(why, "the SRQ changed in the middle of a message");
	to_xrc(qp)->srqn = srqn;
	qp->srq = srq;
	qp->pdn = srq->pdn;
	qp->recv_cq = srq->cq;
	qp->owner = srq->owner;
	return true;
}

void xrc_guest_fail(struct vb_qp *qp, enum ibv_event_type event)
{
	flush_receives(qp);
	vb_store(&qp->state, IBV_QPS_ERR);
	xrc_target_fail(qp->xrc, event);
}
