// SPDX-License-Identifier: BSD-2-Clause
/* CQs that call a function for each completion, in one of the kernel's polling contexts. */
#include <semaphore.h>
#include <sys/sysinfo.h>

#include "core/core.h"
#include "device/sched/track_record.h"
#include "util/thread.h"

enum {
	BATCH = 16,
	BUDGET = 256 /* completions in one turn on the service thread */
};

struct cq_poller {
	struct vb_lock running; /* held from polling a batch to its last callback */
	_Atomic bool stopping;
	bool has_worker;
	pthread_t worker;
	sem_t wakeup;
};

/* The CQs whose callbacks this thread is in. */
struct callback_frame {
	const struct ib_cq *cq;
	const struct callback_frame *outer;
};

static VB_THREAD_LOCAL const struct callback_frame *innermost;

bool cq_in_callback(const struct ib_cq *cq)
{
	for (const struct callback_frame *frame = innermost; frame; frame = frame->outer)
		if (frame->cq == cq)
			return true;
	return false;
}

static void run_callbacks(struct ib_cq *cq, struct ib_wc *wc, int count)
{
	VB_TSAN_SHOW();
	const struct callback_frame frame = { cq, innermost };
	const char *const call = vb_current_call;

	innermost = &frame;
	vb_current_call = NULL; /* what a callback calls is explained under its own name */
	if (cq->poll_ctx == IB_POLL_SOFTIRQ)
		vb_atomic_enter(IN_SOFTIRQ);
	for (int i = 0; i < count; i++) {
		if (likely(wc[i].wr_cqe && wc[i].wr_cqe->done))
			wc[i].wr_cqe->done(cq, &wc[i]);
		else if (wc[i].status == IB_WC_SUCCESS)
			vb_warn("a completion on a CQ from ib_alloc_cq() has no wr_cqe->done");
	}
	if (cq->poll_ctx == IB_POLL_SOFTIRQ)
		vb_atomic_leave();
	vb_current_call = call;
	vb_call_admitted = true;
	innermost = frame.outer;
}

int cq_process(struct ib_cq *cq, int budget)
{
	struct cq_poller *poller = to_cq(cq)->poller;
	const bool nested = cq_in_callback(cq);
	struct ib_wc wc[BATCH];
	int total = 0, polled;

	do {
		const int wanted = budget < 0 ? BATCH : (int)vb_min(budget - total, BATCH);

		if (!nested)
			vb_lock(&poller->running);
		polled = ib_poll_cq(cq, wanted, wc);
		if (polled > 0) {
			run_callbacks(cq, wc, polled);
			total += polled;
		}
		if (!nested)
			vb_unlock(&poller->running);
	} while (polled == BATCH && total != budget);
	return total ?: polled;
}

int ib_process_cq_direct(struct ib_cq *cq, int budget)
{
	VB_CALL();
	const int error = check_usable(cq, "CQ");

	if (unlikely(error))
		return error;
	if (unlikely(!to_cq(cq)->poller))
		return vb_refuse(EINVAL, "the CQ is not from ib_alloc_cq()");
	return cq_process(cq, budget);
}

/* Returns whether there is more to do. If not, the CQ is armed. */
static bool take_turn(struct ib_cq *cq)
{
	const int done = cq_process(cq, BUDGET);

	return done == BUDGET ||
	       (done >= 0 &&
		ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0);
}

static void poll_on_service_thread(struct ib_cq *cq, void *context)
{
	(void)context;
	if (take_turn(cq))
		vb_task_schedule(&to_cq(cq)->completion);
}

static void wake_worker(struct ib_cq *cq, void *context)
{
	(void)context;
	sem_post(&to_cq(cq)->poller->wakeup);
}

/* An answer that comes soon then wakes neither the service thread nor this one. */
static void poll_while_it_pays(struct ib_cq *cq, struct track_record *record)
{
	const struct cq_poller *poller = to_cq(cq)->poller;
	bool paid = cq_process(cq, BUDGET) > 0 && record_allows_try(record);

	while (paid && !atomic_load(&poller->stopping)) {
		const uint64_t until = vb_now() + ANSWER_SPIN;
		int done;

		while (!(done = cq_process(cq, BUDGET)) && vb_now() < until)
			;
		paid = done > 0;
		record_note_outcome(record, paid);
		/* A fork may be waiting. */
		vb_thread_rest();
		vb_thread_resume();
	}
}

static void work(void *argument)
{
	struct ib_cq *cq = argument;
	struct cq_poller *poller = to_cq(cq)->poller;
	struct track_record record = { 0 };

	while (!atomic_load(&poller->stopping)) {
		bool more;

		poll_while_it_pays(cq, &record);
		more = take_turn(cq);
		vb_thread_rest();
		if (!more)
			sem_wait(&poller->wakeup);
		vb_thread_resume();
	}
}

static int start_worker(struct ib_cq *cq)
{
	struct cq_poller *poller = to_cq(cq)->poller;
	int error;

	sem_init(&poller->wakeup, 0, 0);
	cq->comp_handler = wake_worker;
	error = vb_thread_start(&poller->worker, "verbatim-cq", work, cq);
	poller->has_worker = !error;
	return error ? vb_refuse(ENOMEM, "no thread for the CQ: %s", strerror(-error)) : 0;
}

static void warn_unsolicited(struct ib_cq *cq, void *context)
{
	(void)context;
	vb_warn("CQ %#x is IB_POLL_DIRECT, and yet was armed", cq->hw->number);
}

static int start_polling(struct ib_cq *cq)
{
	switch (cq->poll_ctx) {
	case IB_POLL_DIRECT:
		cq->comp_handler = warn_unsolicited;
		return 0;
	case IB_POLL_SOFTIRQ:
		cq->comp_handler = poll_on_service_thread;
		return ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	case IB_POLL_WORKQUEUE:
	case IB_POLL_UNBOUND_WORKQUEUE:
		return start_worker(cq);
	}
	return vb_refuse(EINVAL, "there is no polling context %d", cq->poll_ctx);
}

void cq_stop_worker(struct ib_cq *cq)
{
	struct cq_poller *poller = to_cq(cq)->poller;

	if (poller && poller->has_worker) {
		atomic_store(&poller->stopping, true);
		sem_post(&poller->wakeup);
		vb_thread_join(poller->worker);
	}
}

struct ib_cq *__ib_alloc_cq(struct ib_device *device, void *context, int nr_cqe, int comp_vector,
			    enum ib_poll_context poll_ctx, const char *caller)
{
	VB_CALL_NAMED("ib_alloc_cq");
	const struct ib_cq_init_attr attr = { .cqe = nr_cqe, .comp_vector = comp_vector };
	struct ib_cq *cq = cq_create(device, &attr, NULL, caller);
	int error;

	if (IS_ERR(cq))
		return cq;
	cq->cq_context = context;
	cq->poll_ctx = poll_ctx;
	to_cq(cq)->poller = calloc(1, sizeof(struct cq_poller));
	error = to_cq(cq)->poller ? start_polling(cq) : refuse_no_memory();
	if (error) {
		cq_destroy(cq);
		return ERR_PTR(error);
	}
	return cq;
}

unsigned int cq_usable_vectors(void)
{
	return vb_min(VB_COMP_VECTORS, get_nprocs());
}

struct ib_cq *__ib_alloc_cq_any(struct ib_device *device, void *context, int nr_cqe,
				enum ib_poll_context poll_ctx, const char *caller)
{
	VB_CALL_NAMED("ib_alloc_cq_any");
	static _Atomic unsigned int turn;

	return __ib_alloc_cq(device, context, nr_cqe, (int)(++turn % cq_usable_vectors()), poll_ctx,
			     caller);
}

int ib_free_cq(struct ib_cq *cq)
{
	VB_CALL();

	return ib_destroy_cq(cq);
}
