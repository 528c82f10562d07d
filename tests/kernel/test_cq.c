// SPDX-License-Identifier: BSD-2-Clause
/* Completion queues, their polling contexts, and draining. */
#include "client.h"

enum {
	REQUESTS = 16
};

struct request {
	struct ib_cqe cqe;
	int turn; /* from 1 */
	enum ib_wc_status status;
	pthread_t thread;
};

struct tally {
	atomic_t done;
	int pause_ms;
	struct request requests[2 * REQUESTS];
};

static void note_completion(struct ib_cq *cq, struct ib_wc *wc)
{
	struct request *request = container_of(wc->wr_cqe, struct request, cqe);
	struct tally *tally = cq->cq_context;

	if (tally->pause_ms)
		sleep_ms(tally->pause_ms);
	request->turn = atomic_read(&tally->done) + 1;
	request->status = wc->status;
	request->thread = pthread_self();
	atomic_inc(&tally->done);
}

static u64 id_of(struct tally *tally, int index)
{
	tally->requests[index].cqe.done = note_completion;
	return (uintptr_t)&tally->requests[index].cqe;
}

static const struct {
	const char *name;
	enum ib_poll_context context;
} contexts[] = {
	{ "softirq", IB_POLL_SOFTIRQ },
	{ "workqueue", IB_POLL_WORKQUEUE },
	{ "unbound", IB_POLL_UNBOUND_WORKQUEUE },
	{ "direct", IB_POLL_DIRECT },
};

TEST_EACH(callbacks_run_in_order_in_their_context, contexts)
{
	static struct tally tally;
	const bool direct = row->context == IB_POLL_DIRECT;
	struct ib_cq *cq = held(ib_alloc_cq_any(the_device(), &tally, 64, row->context));
	struct ib_qp *qp = new_qp(new_pd(), cq);
	struct endpoint *ep = verbs_partner(qp);

	for (int i = 0; i < REQUESTS; i++) {
		assert_ok(try_recv_bytes(qp, id_of(&tally, i), ep->buf, 0));
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	}
	if (direct) {
		assert_int_equal(atomic_read(&tally.done), 0);
		assert_int_equal(ib_process_cq_direct(cq, 3), 3);
		assert_int_equal(ib_process_cq_direct(cq, -1), REQUESTS - 3);
	}
	await_true(atomic_read(&tally.done) == REQUESTS);
	for (int i = 0; i < REQUESTS; i++) {
		assert_int_equal(tally.requests[i].turn, i + 1);
		assert_int_equal(!!pthread_equal(tally.requests[i].thread, pthread_self()), direct);
	}
	assert_int_equal(ib_free_cq(cq), -EBUSY);
}

/* The sends wait for a receive that never comes, and both queues are full. */
TEST_EACH(draining_returns_after_every_callback, contexts)
{
	static struct tally tally = { .pause_ms = 1 };
	struct ib_cq *cq = held(ib_alloc_cq(the_device(), &tally, 64, 0, row->context));
	struct ib_qp *qp = new_qp(new_pd(), cq, .sq_sig_type = IB_SIGNAL_REQ_WR);
	struct endpoint *ep = verbs_partner(qp);

	for (int i = 0; i < REQUESTS; i++) {
		assert_ok(try_send_bytes(qp, id_of(&tally, i), ep->buf, 1));
		assert_ok(try_recv_bytes(qp, id_of(&tally, REQUESTS + i), ep->buf, 1));
	}
	capture_stderr();
	ib_drain_qp(qp);
	assert_int_equal(atomic_read(&tally.done), 2 * REQUESTS);
	assert_string_equal(captured_stderr(), "");
	for (int i = 0; i < 2 * REQUESTS; i++)
		assert_int_equal(tally.requests[i].status, IB_WC_WR_FLUSH_ERR);
}

TEST(each_queue_drains_by_itself)
{
	static struct tally sends, receives;
	struct ib_cq *send_cq = held(ib_alloc_cq(the_device(), &sends, 8, 0, IB_POLL_DIRECT));
	struct ib_cq *recv_cq = held(ib_alloc_cq(the_device(), &receives, 8, 0, IB_POLL_DIRECT));
	struct ib_qp *qp = new_qp(new_pd(), send_cq, .recv_cq = recv_cq);
	struct endpoint *ep = verbs_partner(qp);

	assert_ok(try_send_bytes(qp, id_of(&sends, 0), ep->buf, 1));
	assert_ok(try_recv_bytes(qp, id_of(&receives, 0), ep->buf, 1));
	ib_drain_sq(qp);
	assert_int_equal(atomic_read(&sends.done), 1);
	assert_int_equal(atomic_read(&receives.done), 0);
	ib_drain_rq(qp);
	assert_int_equal(atomic_read(&receives.done), 1);
}

TEST_EACH(draining_leaves_an_srq_its_buffers, contexts)
{
	static struct tally tally = { .pause_ms = 2 };
	static struct event_log log;
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = held(ib_alloc_cq(the_device(), &tally, 64, 0, row->context));
	struct ib_srq *srq =
		held(ib_create_srq(pd, &(struct ib_srq_init_attr){ .attr = { 8, 1, 0 } }));
	struct ib_qp *qp =
		new_qp(pd, cq, .srq = srq, .event_handler = log_event, .qp_context = &log);
	struct endpoint *ep = verbs_partner(qp);

	for (int i = 0; i < 8; i++)
		assert_ok(try_srq_recv_bytes(srq, id_of(&tally, i), ep->buf, 0));
	for (int i = 0; i < 5; i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	ib_drain_qp(qp);
	assert_int_equal(atomic_read(&tally.done), 5);
	await_true(logged(&log, IB_EVENT_QP_LAST_WQE_REACHED) == 1);
}

TEST(a_drain_that_cannot_work_warns_and_returns)
{
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(new_pd(), cq);
	struct ib_qp_attr attr;

	connect_qp(qp, qp->qp_num);
	capture_stderr();
	ib_drain_qp(qp);
	assert_contains(captured_stderr(), "was not drained: its CQ is not from ib_alloc_cq()");
	assert_ok(ib_query_qp(qp, &attr, IB_QP_STATE, NULL));
	assert_int_equal(attr.qp_state, IB_QPS_RTS);
	assert_int_equal(ib_process_cq_direct(cq, 1), -EINVAL);
}

TEST(a_drain_does_not_wait_for_a_cq_that_has_overrun)
{
	static struct tally tally;
	struct ib_cq *cq = held(ib_alloc_cq(the_device(), &tally, 3, 0, IB_POLL_DIRECT));
	struct ib_qp *qp = new_qp(new_pd(), cq);
	char byte;

	connect_qp(qp, qp->qp_num);
	for (int i = 0; i < REQUESTS; i++)
		assert_ok(try_recv_bytes(qp, id_of(&tally, i), &byte, 1));
	capture_stderr();
	ib_drain_qp(qp);
	assert_contains(captured_stderr(), "was not drained: its CQ has overrun");
	assert_int_equal(atomic_read(&tally.done), cq->cqe);
}

static atomic_t notified;

static void count_notification(struct ib_cq *cq, void *context)
{
	(void)cq;
	(void)context;
	atomic_inc(&notified);
}

TEST(an_armed_cq_notifies_once_and_survives_a_resize)
{
	static struct event_log log;
	const struct ib_cq_init_attr attr = { .cqe = 3 };
	struct ib_cq *cq =
		held(ib_create_cq(the_device(), count_notification, log_event, &log, &attr));
	struct ib_qp *qp = new_qp(new_pd(), cq);
	struct endpoint *ep = verbs_partner(qp);
	const int report = IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS;

	assert_int_equal(ib_req_notify_cq(cq, report), 0);
	assert_ok(ib_resize_cq(cq, 5));
	assert_in_range(cq->cqe, 5, 15);
	for (int i = 0; i < 2; i++) {
		assert_ok(try_recv_bytes(qp, i, ep->buf, 0));
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	}
	await_true(atomic_read(&notified) == 1);
	assert_int_equal(ib_req_notify_cq(cq, report), 1);
	assert_int_equal(ib_resize_cq(cq, 1), -EINVAL);
	assert_int_equal(ib_resize_cq(cq, 0), -EINVAL);
	expect_completion(cq, 0, IB_WC_SUCCESS);
	expect_completion(cq, 1, IB_WC_SUCCESS);

	for (int i = 0; i < REQUESTS; i++)
		assert_ok(try_recv_bytes(qp, i, ep->buf, 0));
	set_qp_state(qp, IB_QPS_ERR);
	await_true(logged(&log, IB_EVENT_CQ_ERR) == 1);
	assert_ptr_equal(log.element, cq);
}

TEST(a_cq_that_cannot_be_made_is_refused)
{
	const int vectors = the_device()->num_comp_vectors;

	assert_error(ib_alloc_cq(the_device(), NULL, 0, 0, IB_POLL_DIRECT), EINVAL);
	assert_error(ib_alloc_cq(the_device(), NULL, 1, vectors, IB_POLL_DIRECT), EINVAL);
	assert_error(ib_alloc_cq(the_device(), NULL, 1, 0, 9), EINVAL);
	assert_error(ib_create_cq(the_device(), NULL, NULL, NULL, NULL), EINVAL);
}
