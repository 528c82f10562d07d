// SPDX-License-Identifier: BSD-2-Clause
/* The calls that --check puts around those of the data path, and its start and end. */
#include <string.h>

#include "device/transport/inspect.h"
#include "util/fork.h"
#include "util/settings.h"
#include "verbs/check/check.h"
#include "verbs/check/objects.h"
#include "verbs/check/work.h"
#include "verbs/edge.h"

enum {
	POLL_BATCH = 16,
	POSTER_LOCKS = 61
};

bool checking;

/* The same for every context, CQ and QP. */
static struct {
	_Atomic(__typeof__(((struct ibv_context_ops *)0)->post_send)) post_send;
	_Atomic(__typeof__(((struct ibv_qp_ex *)0)->wr_complete)) wr_complete;
	_Atomic(__typeof__(((struct ibv_cq_ex *)0)->start_poll)) start_poll;
	_Atomic(__typeof__(((struct ibv_cq_ex *)0)->next_poll)) next_poll;
} plain;

/* Receives get their place in a queue in the order in which they are noted here. */
static struct vb_lock posters[POSTER_LOCKS];

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	const struct site site = THIS_SITE();
	int result;

	sends_expect(&site);
	result = vb_load(&plain.post_send)(qp, wr, bad_wr);
	sends_expect(NULL);
	report_flush();
	return result;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	const struct site site = THIS_SITE();
	int result;

	sends_expect(&site);
	result = vb_load(&plain.wr_complete)(qp);
	sends_expect(NULL);
	report_flush();
	return result;
}

/* To @srq if there is one, else to @qp. */
static int post_receives(struct vb_qp *qp, struct vb_srq *srq, const struct receiver *receiver,
			 struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr, struct site site)
{
	const bool inherited = (srq ? srq->epoch : qp->epoch) != vb_epoch;
	struct vb_lock *poster = &posters[(uintptr_t)receiver->rq % POSTER_LOCKS];
	int error = 0;

	vb_lock(poster);
	for (; wr; wr = wr->next) {
		const struct work *work = inherited ? NULL : receives_posting(receiver, wr, site);

		error = srq ? vb_srq_post(srq, wr->wr_id, wr->sg_list, wr->num_sge)
			    : vb_qp_post_recv(qp, wr->wr_id, wr->sg_list, wr->num_sge);
		if (error && work)
			receives_refused(receiver, work);
		if (error)
			break;
	}
	vb_unlock(poster);
	report_flush();
	return error ? refuse_request(bad_wr, wr, error) : 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_recv");
	struct vb_qp *hw = to_user_qp(qp)->hw;
	const struct receiver receiver = { &hw->rq, "QP", hw->qpn, hw->pdn, .plain = true };

	return post_receives(hw, NULL, &receiver, wr, bad_wr, THIS_SITE());
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_srq_recv");
	struct vb_srq *hw = to_user_srq(srq)->hw;
	const struct receiver receiver = { &hw->rq,
					   "SRQ",
					   hw->number,
					   hw->pdn,
					   .shared = hw->type == IBV_SRQT_XRC ? NULL
									      : to_core_srq(srq),
					   .plain = !hw->tags };

	return post_receives(NULL, hw, &receiver, wr, bad_wr, THIS_SITE());
}

static void retire(const struct vb_cqe *entries, int count)
{
	vb_lock(&work_lock);
	for (const struct vb_cqe *entry = entries; entry < entries + count; entry++) {
		struct queue *queue = queue_find(entry->released);

		if (queue)
			(queue->sender ? sends_polled : receives_polled)(queue, entry);
	}
	vb_unlock(&work_lock);
}

static int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wc)
{
	VB_CALL_NAMED("ibv_poll_cq");
	struct vb_cqe entries[POLL_BATCH];
	int total = 0, count;

	sends_release();
	do {
		const int wanted = wc && max > total ? (int)vb_min(max - total, POLL_BATCH) : 0;

		count = vb_cq_poll_entries(to_user_cq(cq)->hw, wanted, entries);
		if (count > 0)
			retire(entries, count);
		for (int i = 0; i < count && i < wanted; i++)
			wc[total++] = entries[i].wc;
	} while (count == POLL_BATCH && total < max);
	report_flush();
	return total ?: count;
}

static int after_extended_poll(struct ibv_cq_ex *ex, int result)
{
	if (!result)
		retire(&container_of(ex, struct user_cq, ex)->current, 1);
	report_flush();
	return result;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	sends_release();
	return after_extended_poll(cq, vb_load(&plain.start_poll)(cq, attr));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	return after_extended_poll(cq, vb_load(&plain.next_poll)(cq));
}

#define WRAP(ops, name) (vb_store(&plain.name, (ops).name), (ops).name = (name))

void check_install_ops(struct verbs_context *verbs)
{
	if (!checking)
		return;
	WRAP(verbs->context.ops, post_send);
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.post_srq_recv = post_srq_recv;
	verbs->context.ops.poll_cq = poll_cq;
}

void ops_wrap_cq(struct user_cq *cq)
{
	WRAP(cq->ex, start_poll);
	WRAP(cq->ex, next_poll);
}

void ops_wrap_qp(struct user_qp *qp)
{
	WRAP(qp->ex, wr_complete);
}

static void resetting(struct vb_qp *qp)
{
	vb_lock(&work_lock);
	queue_drop(queue_find(&qp->sq.released));
	queue_drop(queue_find(&qp->rq.released));
	if (qp->srq)
		receives_abandoned(qp);
	vb_unlock(&work_lock);
}

static void destroying(struct vb_srq *srq)
{
	vb_lock(&work_lock);
	queue_drop(queue_find(&srq->rq.released));
	vb_unlock(&work_lock);
}

static const struct vb_check_hooks hooks = {
	.posted = sends_posted,
	.received = receives_landed,
	.accessing = regions_accessing,
	.resetting = resetting,
	.destroying = destroying,
};

static void in_child(void)
{
	work_reset();
	sends_reset();
	report_reset();
	memset(posters, 0, sizeof(posters));
}

static void start(void)
{
	if (!vb_settings()->check)
		return;
	objects_start();
	vb_fork_watch_child(VB_FORK_CHECK, in_child);
	vb_check_hooks = &hooks;
	checking = true;
}

void check_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start);
}

/* The program's own handlers and destructors have run by now, and may have cleaned up. */
static __attribute__((destructor)) void at_exit(void)
{
	if (!checking)
		return;
	if (!vb_call_is_interrupted()) {
		sends_release();
		objects_report_left(NULL);
	}
	report_at_exit();
}
