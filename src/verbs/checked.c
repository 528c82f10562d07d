// SPDX-License-Identifier: BSD-2-Clause
/* The calls of the data path under --check, which tell it where they came from. */
#include "verbs/edge.h"

enum {
	POLL_BATCH = 16
};

/* The same for every context, CQ and QP. */
static struct {
	_Atomic(__typeof__(((struct ibv_context_ops *)0)->post_send)) post_send;
	_Atomic(__typeof__(((struct ibv_qp_ex *)0)->wr_complete)) wr_complete;
	_Atomic(__typeof__(((struct ibv_cq_ex *)0)->start_poll)) start_poll;
	_Atomic(__typeof__(((struct ibv_cq_ex *)0)->next_poll)) next_poll;
} plain;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	const struct site site = THIS_SITE();
	int result;

	vb_check_enter(&site);
	result = vb_load(&plain.post_send)(qp, wr, bad_wr);
	vb_check_leave();
	return result;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	const struct site site = THIS_SITE();
	int result;

	vb_check_enter(&site);
	result = vb_load(&plain.wr_complete)(qp);
	vb_check_leave();
	return result;
}

/* To @srq if there is one, else to @qp. */
static int post_receives(struct vb_qp *qp, struct ib_srq *srq, struct queue_use *use,
			 struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr, struct site site)
{
	int error = 0;

	queue_enter(use, vb_current_call);
	while (wr && !(error = srq ? vb_check_post_srq_recv(srq->hw, &srq->usecnt, wr, site)
				   : vb_check_post_recv(qp, wr, site)))
		wr = wr->next;
	queue_leave(use);
	return error ? refuse_request(bad_wr, wr, error) : 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_recv");

	return post_receives(to_user_qp(qp)->hw, NULL, &to_user_qp(qp)->receiving, wr, bad_wr,
			     THIS_SITE());
}

static int post_wq_recv(struct ibv_wq *wq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_wq_recv");

	return post_receives(to_core_wq(wq)->hw, NULL, &to_user_wq(wq)->use, wr, bad_wr,
			     THIS_SITE());
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_srq_recv");

	return post_receives(NULL, to_core_srq(srq), &to_user_srq(srq)->use, wr, bad_wr,
			     THIS_SITE());
}

static int poll_cq(struct ibv_cq *ibv_cq, int max, struct ibv_wc *wc)
{
	VB_CALL_NAMED("ibv_poll_cq");
	struct user_cq *cq = to_user_cq(ibv_cq);
	struct vb_cqe entries[POLL_BATCH];
	int total = 0, count;

	queue_enter(&cq->use, vb_current_call);
	vb_check_polling();
	do {
		const int wanted = wc && max > total ? (int)vb_min(max - total, POLL_BATCH) : 0;

		count = vb_cq_poll_entries(cq->hw, wanted, entries);
		vb_check_polled(entries, count);
		for (int i = 0; i < count && i < wanted; i++, total++) {
			if (cqe_is_error(&entries[i]))
				wc[total] = entries[i].wc;
			else
				cq_write_wc(cq->hw, &wc[total], &entries[i]);
		}
	} while (count == POLL_BATCH && total < max);
	queue_leave(&cq->use);
	return total ?: count;
}

static int after_extended_poll(struct ibv_cq_ex *ex, int result)
{
	vb_check_polled(&container_of(ex, struct user_cq, ex)->current, !result);
	return result;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	vb_check_polling();
	return after_extended_poll(cq, vb_load(&plain.start_poll)(cq, attr));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	return after_extended_poll(cq, vb_load(&plain.next_poll)(cq));
}

#define WRAP(ops, name) (vb_store(&plain.name, (ops).name), (ops).name = (name))

void check_context_ops(struct verbs_context *verbs)
{
	if (!vb_checking())
		return;
	WRAP(verbs->context.ops, post_send);
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.post_srq_recv = post_srq_recv;
	verbs->context.ops.poll_cq = poll_cq;
}

static void watch_events(const struct ib_uobject *uobject, const struct event_source *source,
			 const uint32_t *acknowledged)
{
	vb_check_watch_events(uobject, (struct check_events){ &source->delivered, acknowledged,
							      &source->taken_at });
}

void check_cq(struct user_cq *cq)
{
	if (!vb_checking())
		return;
	WRAP(cq->ex, start_poll);
	WRAP(cq->ex, next_poll);
	vb_check_name(&cq->uobject, "CQ", cq->hw->number);
	watch_events(&cq->uobject.uobject, &cq->async_events, &cq->ibv.async_events_completed);
	watch_events(&cq->uobject.uobject, &cq->completions, &cq->ibv.comp_events_completed);
}

void check_srq(struct user_srq *srq)
{
	vb_check_name(&srq->uobject, "SRQ", srq->hw->number);
	watch_events(&srq->uobject.uobject, &srq->async_events, &srq->ibv.events_completed);
}

void check_qp(struct user_qp *qp)
{
	if (!vb_checking())
		return;
	WRAP(qp->ex, wr_complete);
	vb_check_name(&qp->uobject, "QP", qp->core->qp_num);
	watch_events(&qp->uobject.uobject, &qp->async_events, &qp->ibv.events_completed);
}

void check_wq(struct user_wq *wq)
{
	if (!vb_checking())
		return;
	wq->ibv.post_recv = post_wq_recv;
	vb_check_name(&wq->uobject, "work queue", wq->ibv.wq_num);
	watch_events(&wq->uobject.uobject, &wq->async_events, &wq->ibv.events_completed);
}
