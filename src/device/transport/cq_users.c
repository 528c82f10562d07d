// SPDX-License-Identifier: BSD-2-Clause
/* What a CQ needs of the QPs that complete to it. */
#include "device/hca/numbers.h"
#include "device/transport/transport.h"

static void fail_user(struct vb_qp *qp, void *cq)
{
	if (qp->send_cq != cq && qp->recv_cq != cq)
		return;
	vb_lock(&qp->lock);
	if (qp_state(qp) != IBV_QPS_RESET && qp_state(qp) != IBV_QPS_ERR) {
		qp_fail(qp);
		vb_raise(&qp->owner, IBV_EVENT_QP_FATAL);
	}
	vb_unlock(&qp->lock);
}

/* A task, because the overrun is found under the lock of one of those QPs. */
void qps_fail_users_of_cq(struct vb_task *task)
{
	numbers_for_each_qp(fail_user, container_of(task, struct vb_cq, fail_users));
}

void cq_add_sender(struct vb_qp *qp)
{
	vb_lock(&qp->send_cq->lock);
	vb_list_append(&qp->send_cq->senders, &qp->sq.sender);
	vb_unlock(&qp->send_cq->lock);
	qp->sq.is_sender = true;
}

void cq_forget_sender(struct vb_qp *qp)
{
	struct vb_cq *cq = qp->send_cq;

	vb_lock(&cq->census);
	vb_lock(&cq->lock);
	if (qp->sq.is_sender)
		vb_list_remove(&qp->sq.sender);
	vb_unlock(&cq->lock);
	vb_unlock(&cq->census);
}

/* Idle senders are dropped here, which spares the data path that work. */
uint32_t qps_completions_coming(struct vb_cq *cq)
{
	struct vb_list senders = VB_LIST_INIT(senders);
	uint32_t coming = 0;
	struct vb_qp *qp;

	vb_lock(&cq->census);
	vb_lock(&cq->lock);
	vb_list_splice(&senders, &cq->senders);
	vb_unlock(&cq->lock);
	vb_list_for_each_safe(qp, &senders, sq.sender) {
		vb_lock(&qp->lock);
		coming += requester_completions_coming(qp);
		qp->sq.is_sender = false;
		if (qp->sq.completed != qp->sq.posted)
			cq_add_sender(qp);
		vb_unlock(&qp->lock);
	}
	vb_unlock(&cq->census);
	return coming;
}
