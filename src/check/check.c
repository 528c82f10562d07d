// SPDX-License-Identifier: BSD-2-Clause
/* The start and the end of --check, and its hooks in the device. */
#include "check/check.h"

#include "check/contents.h"
#include "check/dma.h"
#include "check/objects.h"
#include "check/work.h"
#include "util/fork.h"
#include "util/settings.h"

#include <pthread.h>
#include <string.h>

void vb_check_enter(const struct site *site)
{
	sends_expect(site);
}

void vb_check_leave(void)
{
	sends_expect(NULL);
	report_flush();
}

void vb_check_polling(void)
{
	sends_release();
}

/* ibv_poll_cq(3) leaves a failure these four fields. */
static void poison(struct ibv_wc *wc)
{
	const struct ibv_wc valid = *wc;

	memset(wc, POISON, sizeof(*wc));
	wc->wr_id = valid.wr_id;
	wc->status = valid.status;
	wc->qp_num = valid.qp_num;
	wc->vendor_err = valid.vendor_err;
}

void vb_check_polled(struct vb_cqe *entries, int count)
{
	if (count > 0)
		vb_lock(&work_lock);
	for (struct vb_cqe *entry = entries; entry < entries + count; entry++) {
		struct queue *queue = queue_find(entry->released);

		if (queue)
			(queue->sender ? sends_polled : receives_polled)(queue, entry);
		if (cqe_is_error(entry))
			poison(&entry->wc);
	}
	if (count > 0)
		vb_unlock(&work_lock);
	report_flush();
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
	.dma = dma_accessing,
	.pinned = regions_pinned,
	.stale = regions_stale,
	.overasked = report_overasked,
	.unrung = report_unrung,
	.resetting = resetting,
	.destroying = destroying,
};

static void in_child(void)
{
	work_reset();
	sends_reset();
	receives_reset();
	regions_reset();
	objects_reset();
	dma_reset();
	report_reset();
}

static void start(void)
{
	if (!vb_settings()->check)
		return;
	/* The first trace loads a library, which must not happen under a lock. */
	site_of_call();
	vb_fork_watch_child(VB_FORK_CHECK, in_child);
	vb_check_hooks = &hooks;
}

void vb_check_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start);
}

/* The program's own handlers and destructors have run by now, and may have cleaned up. */
static __attribute__((destructor)) void at_exit(void)
{
	if (!vb_checking())
		return;
	if (!vb_call_is_interrupted()) {
		sends_release();
		objects_report_left();
		dma_report_left();
	}
	report_at_exit();
}
