// SPDX-License-Identifier: BSD-2-Clause
/*
 * Any process may change a target, and its last one may die. So a responder looks at it before each
 * delivery, and at each tick while it holds a receive or has something to answer.
 */
#include "device/transport/xrc_responder.h"

#include "device/hca/av.h"
#include "device/hca/numbers.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/xrc.h"

struct xrc_responder {
	struct dynamic_responder base;
	uint32_t revision, connection; /* of the target, as last seen */
	uint32_t srqn;		       /* of the message in progress */
};

static struct xrc_responder *to_xrc(const struct vb_qp *qp)
{
	return container_of(qp->dynamic, struct xrc_responder, base);
}

/* Returns false if the target has ended. */
static bool follow_target(struct vb_qp *qp)
{
	struct xrc_responder *seen = to_xrc(qp);
	const uint32_t revision = xrc_target_revision(qp->xrc);
	const bool was_receiving = qp_receiving(qp);
	struct vb_av av;

	if (unlikely(!xrc_target_lives(qp->xrc)))
		return false;
	if (likely(revision == seen->revision &&
		   !(was_receiving && xrc_target_is_unplugged(qp->xrc))))
		return true;
	seen->revision = revision;
	xrc_target_query(qp->xrc, &qp->attr);
	qp_set_mtu(qp, qp->attr.path_mtu);
	av = xrc_target_av(qp->xrc);
	qp_set_peer(qp, &av);
	vb_channels_use_port(qp->port);
	qp_set_state(qp, qp->attr.qp_state);
	if (qp_state(qp) == IBV_QPS_ERR)
		flush_receives(qp);
	if (was_receiving && !qp_receiving(qp))
		responder_abandon(qp);
	if (seen->connection != xrc_target_connection(qp->xrc)) {
		seen->connection = xrc_target_connection(qp->xrc);
		responder_abandon(qp);
		responder_start(qp, qp->attr.rq_psn);
	}
	return true;
}

/* It rests, rather than ends, because it knows the PSN that its target expects next. */
static enum responder_fate review(struct dynamic_responder *responder)
{
	struct vb_qp *qp = responder->qp;

	if (!follow_target(qp))
		return RESPONDER_ENDS;
	if (qp->resp.holding && !vb_route_alive(&qp->resp.route))
		responder_abandon(qp);
	if (!responder->idle || qp->resp.holding || qp->resp.answered != qp->resp.accepted)
		return RESPONDER_WATCHED;
	qp->srq = NULL;
	return RESPONDER_RESTS;
}

/* Needs the table's lock. Returns the target's responder, if it has one and has not ended. */
static struct dynamic_responder *update(uint32_t qpn)
{
	struct dynamic_responder *responder = responders_find(qpn, NULL);
	bool lives;

	if (!responder)
		return NULL;
	vb_lock(&responder->qp->lock);
	lives = follow_target(responder->qp);
	if (!lives)
		responders_end(responder);
	vb_unlock(&responder->qp->lock);
	return lives ? responder : NULL;
}

void xrc_responder_update(uint32_t qpn)
{
	responders_lock();
	update(qpn);
	responders_unlock();
}

static VB_COLD struct dynamic_responder *create(uint32_t qpn)
{
	struct xrc_target *target = xrc_target_view(qpn);
	struct dynamic_responder *responder =
		target ? responders_add(qpn, sizeof(struct xrc_responder), VB_QP_XRC_RECV, qpn)
		       : NULL;

	if (!responder) {
		xrc_target_put(target);
		return NULL;
	}
	responder->review = review;
	responder->qp->xrc = target;
	return update(qpn);
}

struct vb_qp *xrc_open_responder(struct vb_channel *channel, const struct vb_header *header)
{
	struct dynamic_responder *responder;

	responders_lock();
	responder = update(header->dest_qpn);
	if (unlikely(!responder) && !vb_is_control(header))
		responder = create(header->dest_qpn);
	if (likely(responder))
		return responders_enter(responder);
	responders_unlock();
	if (!vb_is_control(header))
		response_ignore(
			channel, header,
			"there is no XRC target QP %#x, or the SRQ's process cannot open it",
			header->dest_qpn);
	return NULL;
}

bool xrc_responder_select_srq(struct vb_qp *qp, uint32_t srqn, struct vb_reason *why)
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

void xrc_responder_fail(struct vb_qp *qp, enum ibv_event_type event)
{
	flush_receives(qp);
	qp_set_state(qp, IBV_QPS_ERR);
	xrc_target_fail(qp->xrc, event);
}
