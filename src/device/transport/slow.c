// SPDX-License-Identifier: BSD-2-Clause
/* When a QP may take the fast path. */
#include "device/transport/transport.h"
#include "util/settings.h"

static void mark(struct vb_qp *qp, enum qp_slow reason, bool holds)
{
	qp->slow = holds ? qp->slow | reason : qp->slow & ~reason;
}

static bool device_is_watched(void)
{
	return vb_load(&channels_tapped) || vb_load(&faults_armed) || vb_check_hooks ||
	       vb_settings()->no_fast_path;
}

/* The fast path takes only its own P_Key, which a limited member must not. */
void slow_review_setup(struct vb_qp *qp)
{
	qp->pkey = qp_pkey(qp);
	mark(qp, SLOW_SETUP,
	     qp->type != VB_QP_RC || !qp_receiving(qp) || qp->av.reach != VB_IN_FABRIC ||
		     qp_path_is_impaired(qp) || !vb_pkeys_match(qp->pkey, qp->pkey) ||
		     device_is_watched());
}

void slow_review_requester(struct vb_qp *qp)
{
	const struct vb_requester *req = &qp->req;

	/* The fast path adds one PSN for each slot of the queue, at most. */
	mark(qp, SLOW_REQUESTER,
	     qp_state(qp) != IBV_QPS_RTS || qp->sq.mlx5 || qp->is_limited ||
		     req->next != qp->sq.posted || req->rnr_waiting || req->one_at_a_time ||
		     req->probing || req->skipped ||
		     req->free_psn - req->acked_psn >= MAX_PSNS_IN_FLIGHT - VB_MAX_QP_WR);
}

void slow_review_responder(struct vb_qp *qp)
{
	const struct vb_responder *resp = &qp->resp;

	mark(qp, SLOW_RESPONDER,
	     !resp->established || resp->match || resp->in_message || resp->holding ||
		     resp->nak_sent || resp->ack_due || resp->answered != resp->accepted);
}

static void review(struct vb_qp *qp, void *unused)
{
	bool was_stale;
	uint16_t pkey;

	(void)unused;
	vb_lock(&qp->lock);
	pkey = qp->pkey;
	was_stale = qp_lid_is_stale(qp);
	slow_review_setup(qp);
	if (qp->pkey != pkey || was_stale || qp_lid_is_stale(qp)) {
		cma_withdraw(qp);
		cma_publish(qp);
	}
	if (qp->type == VB_QP_UD && !(qp->flags & VB_QP_ALL_PORTS))
		qp_set_mtu(qp, vb_port_mtu(qp->port));
	vb_unlock(&qp->lock);
}

void slow_review_all(void)
{
	numbers_for_each_qp(review, NULL);
}
