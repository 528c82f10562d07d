// SPDX-License-Identifier: BSD-2-Clause
/* Draining: failing a QP, and waiting until the callbacks of all its work have run. */
#include "core/core.h"
#include "util/clock.h"

#define PATIENCE (60 * VB_SEC)

struct wait {
	struct ib_cq *cq;
	uint64_t deadline;
	unsigned int steps;
};

static void warn(const struct ib_qp *qp, const char *reason)
{
	vb_warn("QP %#x was not drained: %s", qp->qp_num, reason);
}

/* Other QPs may keep the CQ filled for ever. A callback may be resizing it. */
static int process_one_cqs_worth(struct ib_cq *cq)
{
	return cq_process(cq, __atomic_load_n(&cq->cqe, __ATOMIC_RELAXED));
}

static bool has_overrun(const struct ib_cq *cq)
{
	return atomic_load(&cq->hw->overrun);
}

/* Runs the callbacks that are due. Returns false when waiting longer is of no use. */
static bool keep_waiting(struct wait *wait)
{
	const int done = process_one_cqs_worth(wait->cq);

	if (done == 0 && has_overrun(wait->cq))
		return false;
	if (done == 0)
		vb_back_off(&wait->steps);
	return done >= 0 && vb_now() < wait->deadline;
}

static bool start(struct ib_qp *qp, struct ib_cq *cq, struct wait *wait)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (!to_cq(cq)->poller) {
		warn(qp, "its CQ is not from ib_alloc_cq()");
	} else if (cq_in_callback(cq)) {
		warn(qp, "a callback cannot wait for its own CQ");
	} else if (ib_modify_qp(qp, &attr, IB_QP_STATE)) {
		warn(qp, "it cannot go to the error state");
	} else {
		*wait = (struct wait){ .cq = cq, .deadline = vb_now() + PATIENCE };
		/* This makes room for the marker, in the queue and in the CQ. Linux makes none. */
		if (!vb_module)
			process_one_cqs_worth(cq);
		return true;
	}
	return false;
}

static void marker_done(struct ib_cq *cq, struct ib_wc *wc)
{
	(void)cq;
	atomic_store(&container_of(wc->wr_cqe, struct drain_marker, cqe)->reached, true);
}

static int post_send_marker(struct ib_qp *qp, u64 wr_id)
{
	int error = vb_sq_begin(qp->hw);
	struct vb_wqe *wqe;

	if (error)
		return error;
	error = vb_sq_add(qp->hw, VB_WR_NOP, wr_id, IBV_SEND_SIGNALED, &wqe);
	vb_sq_commit(qp->hw);
	return error;
}

static int post_recv_marker(struct ib_qp *qp, u64 wr_id)
{
	return vb_qp_post_recv(qp->hw, wr_id, NULL, 0);
}

static void drain_queue(struct ib_qp *qp, struct ib_cq *cq, struct drain_marker *marker,
			int (*post)(struct ib_qp *qp, u64 wr_id))
{
	struct wait wait;
	int error;

	if (!start(qp, cq, &wait))
		return;
	marker->cqe.done = marker_done;
	atomic_store(&marker->reached, false);
	error = post(qp, (uintptr_t)&marker->cqe);
	if (error == -ENOMEM && vb_module)
		vb_warn("QP %#x has no free slot for the marker, so Linux would not drain it",
			qp->qp_num);
	while (error == -ENOMEM && keep_waiting(&wait))
		error = post(qp, (uintptr_t)&marker->cqe);
	while (!error && !atomic_load(&marker->reached) && keep_waiting(&wait))
		;
	if (atomic_load(&marker->reached))
		return;
	if (has_overrun(cq))
		warn(qp, "its CQ has overrun");
	else
		warn(qp, error ? "no marker could be posted" : "its marker did not complete");
}

/* The SRQ is not flushed. What the QP had claimed is in the CQ by the time of this event. */
static void drain_srq(struct ib_qp *qp)
{
	struct ib_cq *cq = ib_srq_has_cq(qp->srq->srq_type) ? qp->srq->ext.cq : qp->recv_cq;
	struct wait wait;

	if (!start(qp, cq, &wait))
		return;
	while (!atomic_load(&to_qp(qp)->last_wqe_reached)) {
		if (!keep_waiting(&wait)) {
			warn(qp, "the last-WQE event did not come");
			return;
		}
	}
	process_one_cqs_worth(cq);
}

static bool drainable(const struct ib_qp *qp)
{
	if (check_usable(qp, "QP") == 0)
		return true;
	vb_say("%s: that is no QP of this process", vb_current_call);
	return false;
}

/* A queue without slots has no work to wait for, and takes no marker. */
static void drain_nothing(struct ib_qp *qp)
{
	ib_modify_qp(qp, &(struct ib_qp_attr){ .qp_state = IB_QPS_ERR }, IB_QP_STATE);
}

void ib_drain_sq(struct ib_qp *qp)
{
	VB_CALL();

	if (!drainable(qp))
		return;
	if (qp->send_cq && to_qp(qp)->init.cap.max_send_wr)
		drain_queue(qp, qp->send_cq, &to_qp(qp)->send_marker, post_send_marker);
	else
		drain_nothing(qp);
}

void ib_drain_rq(struct ib_qp *qp)
{
	VB_CALL();

	if (!drainable(qp))
		return;
	if (qp->srq && vb_module)
		vb_warn("QP %#x has an SRQ, which only ib_drain_qp() drains", qp->qp_num);
	if (qp->srq)
		drain_srq(qp);
	else if (qp->recv_cq && to_qp(qp)->init.cap.max_recv_wr)
		drain_queue(qp, qp->recv_cq, &to_qp(qp)->recv_marker, post_recv_marker);
	else
		drain_nothing(qp);
}

void ib_drain_qp(struct ib_qp *qp)
{
	VB_CALL();

	if (!drainable(qp))
		return;
	ib_drain_sq(qp);
	if (qp->srq)
		drain_srq(qp);
	else
		ib_drain_rq(qp);
}
