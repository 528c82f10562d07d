// SPDX-License-Identifier: BSD-2-Clause
/* Control calls, cancellation, signals and fork() while other threads move data. */
#include "support/harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_bool finished;

static void *keep_busy(void *argument)
{
	struct endpoint *ep = argument;

	for (uint32_t round = 0; !finished; round++) {
		uint32_t length = round % 8 ? 8 : 20000;

		fill_pattern(ep->buf, length, round);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = length,
			      .remote_offset = 20000);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = 40000,
			      .length = length, .remote_offset = 20000);
		assert_pattern(ep->buf + 40000, length, round);
		usleep(20);
	}
	return NULL;
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	assert_ok(pthread_create(&thread, NULL, run, argument));
	return thread;
}

static void finish(pthread_t thread)
{
	finished = true;
	assert_ok(pthread_join(thread, NULL));
}

/* Leaves a request in flight, a receive posted and a completion unpolled. */
static void use_new_endpoint(struct ibv_pd *pd)
{
	struct endpoint *ep = open_endpoint(.pd = pd, .channel = true, .depth = 4);

	connect_locally(ep, ep);
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
	assert_ok(ibv_resize_cq(ep->cq, 100));
	post_recv(ep, .offset = 30000, .length = 30000);
	post_send(ep, IBV_WR_SEND, .length = 30000);
	post_send(ep, IBV_WR_SEND);
}

static void *come_and_go(void *pd)
{
	for (int round = 0; round < 40; round++) {
		use_new_endpoint(round % 2 ? pd : NULL);
		destroy_all_owned();
	}
	return NULL;
}

TEST(objects_come_and_go_beside_traffic)
{
	struct endpoint *ep = connected_pair();
	pthread_t traffic = start_thread(keep_busy, ep);
	pthread_t first = start_thread(come_and_go, ep->pd),
		  second = start_thread(come_and_go, ep->pd);

	assert_ok(pthread_join(first, NULL));
	assert_ok(pthread_join(second, NULL));
	finish(traffic);
}

TEST(threads_can_race_to_be_the_first_and_last_user_of_the_device)
{
	pthread_t threads[3];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(come_and_go, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(pthread_join(threads[i], NULL));
}

/* The sanitizers' own locks do not survive a fork from several threads. */
#if !SANITIZED
TEST(a_child_inherits_no_held_lock)
{
	struct endpoint *ep = connected_pair();
	pthread_t traffic = start_thread(keep_busy, ep),
		  control = start_thread(come_and_go, ep->pd);

	for (int round = 0; !is_peer() && round < 30; round++) {
		pid_t child = fork_bound();

		if (!child) {
			ibv_destroy_qp(ep->qp);
			ibv_close_device(ep->context);
			use_new_endpoint(NULL);
			_exit(0);
		}
		await_child(child);
	}
	assert_ok(pthread_join(control, NULL));
	finish(traffic);
}

static void *destroy_objects(void *argument)
{
	struct endpoint *ep = argument;

	while (!peek_word(ep->buf)) {
		assert_ok(ibv_dereg_mr(ibv_reg_mr(ep->pd, ep->buf, 8, 0)));
		assert_ok(ibv_destroy_cq(ibv_create_cq(ep->context, 1, NULL, NULL, 0)));
	}
	return NULL;
}

TEST(a_child_closes_a_context_in_which_a_thread_was_destroying_something)
{
	struct endpoint *ep = open_endpoint();
	pthread_t control = start_thread(destroy_objects, ep);

	for (int round = 0; round < 300; round++) {
		pid_t child = fork_bound();

		if (!child)
			_exit(ibv_close_device(ep->context));
		await_child(child);
	}
	poke_word(ep->buf, 1);
	assert_ok(pthread_join(control, NULL));
}
#endif

static void *wait_for_cq_event(void *argument)
{
	struct endpoint *ep = argument;
	struct ibv_cq *cq;
	void *cq_context;

	if (ibv_get_cq_event(ep->channel, &cq, &cq_context))
		return (void *)(intptr_t)errno;
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

static void *wait_for_async_event(void *argument)
{
	struct endpoint *ep = argument;
	struct ibv_async_event event;

	if (ibv_get_async_event(ep->context, &event))
		return (void *)(intptr_t)errno;
	ibv_ack_async_event(&event);
	return NULL;
}

static const struct {
	const char *name;
	void *(*wait)(void *ep);
} waits[] = {
	{ "completion event", wait_for_cq_event },
	{ "asynchronous event", wait_for_async_event },
};

static void raise_both_events(struct endpoint *ep)
{
	set_state(ep->qp, IBV_QPS_RESET);
	connect_locally(ep, open_endpoint(.pd = ep->pd));
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_READ, .length = 8, .rkey = BAD_KEY);
}

static void *result_of(pthread_t thread)
{
	void *result;

	assert_ok(pthread_join(thread, &result));
	return result;
}

TEST_EACH(a_cancelled_waiter_leaves_the_events_to_the_next, waits)
{
	struct endpoint *ep = open_endpoint(.channel = true);
	pthread_t waiter = start_thread(row->wait, ep);

	sleep_ms(QUIET_MS);
	assert_ok(pthread_cancel(waiter));
	assert_ptr_equal(result_of(waiter), PTHREAD_CANCELED);
	waiter = start_thread(row->wait, ep);
	raise_both_events(ep);
	assert_null(result_of(waiter));
}

TEST_EACH(each_of_two_waiters_gets_an_event, waits)
{
	struct endpoint *ep = open_endpoint(.channel = true);
	pthread_t first = start_thread(row->wait, ep), second = start_thread(row->wait, ep);

	raise_both_events(ep);
	raise_both_events(ep);
	assert_null(result_of(first));
	assert_null(result_of(second));
}

static void ignore_signal(int signal_number)
{
	(void)signal_number;
}

TEST_EACH(a_signal_interrupts_a_wait_unless_it_restarts_calls, waits)
{
	struct sigaction action = { .sa_handler = ignore_signal, .sa_flags = SA_RESTART };
	struct endpoint *ep = open_endpoint(.channel = true);
	pthread_t waiter = start_thread(row->wait, ep);
	void *result;

	assert_ok(sigaction(SIGUSR1, &action, NULL));
	sleep_ms(QUIET_MS);
	assert_ok(pthread_kill(waiter, SIGUSR1));
	sleep_ms(QUIET_MS);
	assert_int_equal(pthread_tryjoin_np(waiter, NULL), EBUSY);

	action.sa_flags = 0;
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	await_true((pthread_kill(waiter, SIGUSR1), !pthread_tryjoin_np(waiter, &result)));
	assert_int_equal((intptr_t)result, EINTR);
}

static void *post_and_poll_for_ever(void *argument)
{
	struct endpoint *ep = argument;
	struct ibv_wc wc;

	for (;;) {
		try_send(ep, IBV_WR_RDMA_READ, .length = 8, .remote_offset = 8);
		try_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .remote_offset = 16);
		ibv_req_notify_cq(ep->cq, 0);
		ibv_poll_cq(ep->cq, 1, &wc);
		pthread_testcancel();
	}
	return NULL;
}

TEST(a_thread_cancelled_on_the_data_path_holds_no_lock)
{
	struct endpoint *ep = connected_pair(.channel = true);
	struct random random = random_stream(0);

	for (int round = 0; !is_peer() && round < 20; round++) {
		pthread_t worker = start_thread(post_and_poll_for_ever, ep);

		usleep(random_between(&random, 0, 500));
		assert_ok(pthread_cancel(worker));
		assert_ptr_equal(result_of(worker), PTHREAD_CANCELED);
		assert_int_equal(state_of(ep->qp), IBV_QPS_RTS);
	}
}
