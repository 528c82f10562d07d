// SPDX-License-Identifier: BSD-2-Clause
/* Event channels, synchronous ids, and what threads and forks do to them. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#include "cm.h"
#include "rdmacm/compat.h"

static struct rdma_cm_id *id_with_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, address("127.0.0.1", SERVICE), 1000));
	return id;
}

static atomic_bool fetching_ends;

static void *keep_fetching(void *channel)
{
	struct rdma_cm_event *event;

	while (!fetching_ends)
		if (!rdma_get_cm_event(channel, &event))
			rdma_ack_cm_event(event);
	return NULL;
}

/* The sanitizers judge: fetching this event reads the id's route. */
TEST(an_id_may_be_destroyed_while_its_event_is_being_fetched)
{
	struct rdma_event_channel *channel = new_channel();
	pthread_t thread;

	set_nonblocking(channel->fd);
	assert_ok(pthread_create(&thread, NULL, keep_fetching, channel));
	for (int round = 0; round < 2000; round++)
		destroy(id_with_event(channel));
	fetching_ends = true;
	assert_ok(pthread_join(thread, NULL));
	expect_no_cm(channel);
}

TEST(the_descriptor_is_readable_while_events_wait)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_event *event;

	set_nonblocking(channel->fd);
	assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);

	struct rdma_cm_id *first = id_with_event(channel), *second = id_with_event(channel);

	assert_ptr_equal(expect_cm(channel, ADDR_RESOLVED, 0).event.id, first);
	assert_ptr_equal(expect_cm(channel, ADDR_RESOLVED, 0).event.id, second);
	assert_false(is_readable(channel->fd, 0));
	destroy(id_with_event(channel));
	assert_false(is_readable(channel->fd, 0));
	assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);
}

TEST(each_event_is_an_edge)
{
	struct rdma_event_channel *channel = new_channel();
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);

	assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &edge));
	for (int i = 0; i < 2; i++) {
		assert_int_equal(epoll_wait(epoll, &edge, 1, 0), 0);
		id_with_event(channel);
		assert_int_equal(epoll_wait(epoll, &edge, 1, 0), 1);
	}
	close(epoll);
}

static void *fetch(void *channel)
{
	struct rdma_cm_event *event = NULL;

	rdma_get_cm_event(channel, &event);
	return event;
}

TEST(a_waiting_thread_can_be_cancelled)
{
	struct rdma_event_channel *channel = new_channel();
	pthread_t thread;
	void *result;

	assert_ok(pthread_create(&thread, NULL, fetch, channel));
	sleep_ms(QUIET_MS);
	assert_ok(pthread_cancel(thread));
	assert_ok(pthread_join(thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);

	id_with_event(channel);
	expect_cm(channel, ADDR_RESOLVED, 0);
	assert_false(is_readable(channel->fd, 0));
}

static const struct {
	const char *name;
	bool late;
} waiters[] = { { "waiting", false }, { "about_to_wait", true } };

/* rping ends like this, and takes an error of its event thread for a failure. */
TEST_EACH(a_thread_stays_blocked_on_a_destroyed_channel, waiters)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_event *event;
	pthread_t thread;
	void *result;

	if (row->late)
		destroy(channel);
	assert_ok(pthread_create(&thread, NULL, fetch, channel));
	sleep_ms(QUIET_MS);
	if (!row->late)
		destroy(channel);
	assert_fails(rdma_get_cm_event(channel, &event), EBADF);
	sleep_ms(QUIET_MS);
	assert_ok(pthread_cancel(thread));
	assert_ok(pthread_join(thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
}

TEST(each_of_many_waiting_threads_gets_one_event)
{
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);
	pthread_t threads[4];
	uint64_t arg, sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(pthread_create(&threads[i], NULL, fetch, channel));
	sleep_ms(QUIET_MS);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(rdma_write_cm_event(id, (int)CM_EVENT_USER, 9, 1 << i));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		struct rdma_cm_event *event;

		assert_ok(pthread_join(threads[i], (void **)&event));
		assert_int_equal(event->status, 9);
		memcpy(&arg, &event->param, sizeof(arg));
		sum += arg;
		assert_ok(rdma_ack_cm_event(event));
	}
	assert_int_equal(sum, 15);
	assert_false(is_readable(channel->fd, 0));
}

static void ignore(int number)
{
	(void)number;
}

TEST(a_signal_interrupts_the_wait)
{
	struct rdma_event_channel *channel = new_channel();
	struct itimerval often = { { 0, 5000 }, { 0, 5000 } };
	struct rdma_cm_event *event;

	assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	assert_ok(setitimer(ITIMER_REAL, &often, NULL));
	assert_fails(rdma_get_cm_event(channel, &event), EINTR);
	assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
}

static atomic_bool destroyed;

static void *destroy_id(void *id)
{
	destroyed = rdma_destroy_id(id) == 0;
	return NULL;
}

TEST(destroying_waits_for_the_acknowledgement)
{
	struct rdma_cm_id *id = id_with_event(new_channel());
	struct rdma_cm_event *event = fetch(id->channel);
	pthread_t thread;

	disown(id);
	assert_ok(pthread_create(&thread, NULL, destroy_id, id));
	sleep_ms(QUIET_MS);
	assert_false(destroyed);
	assert_ok(rdma_ack_cm_event(event));
	assert_ok(pthread_join(thread, NULL));
	assert_true(destroyed);
}

TEST(a_listener_migrates_with_its_requests)
{
	struct rdma_event_channel *to = new_channel();
	struct rdma_cm_id *listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
	struct rdma_event_channel *from = listener->channel;

	assert_ok(rdma_connect(route_to("127.0.0.1", SERVICE, RDMA_PS_TCP),
			       &(struct rdma_conn_param){}));
	assert_true(is_readable(from->fd, DEADLINE_MS));
	assert_ok(rdma_migrate_id(listener, to));
	assert_false(is_readable(from->fd, 0));
	assert_ptr_equal(expect_cm(to, CONNECT_REQUEST, 0).event.id->channel, to);
}

TEST(destroying_a_channel_ends_its_ids)
{
	struct rdma_cm_id *listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);

	destroy(listener->channel);
	assert_fails(rdma_listen(listener, 0), EBADF);
	listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
}

TEST(a_forked_child_starts_anew)
{
	if (THREAD_SANITIZED)
		skip_test("TSan cannot start threads after a threaded fork");

	struct rdma_cm_id *listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
	pid_t child = fork_bound();

	if (!child) {
		assert_fails(rdma_listen(listener, 0), EPERM);
		assert_fails(rdma_destroy_id(listener), EPERM);

		struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);

		add_qp(id);
		assert_ok(rdma_connect(id, NULL));
		expect_cm(id->channel, ESTABLISHED, 0);
		exit(0);
	}

	struct rdma_cm_id *id = expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id;

	add_qp(id);
	assert_ok(rdma_accept(id, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
	await_child(child);
	expect_cm(id->channel, DISCONNECTED, 0);
}
