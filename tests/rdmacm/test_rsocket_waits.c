// SPDX-License-Identifier: BSD-2-Clause
/* Calls that block on an rsocket, and what other threads do to it meanwhile. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "rsockets.h"

enum {
	WAITERS = 3,
	HIGH_LIMIT = 2048,
	WORD_BITS = CHAR_BIT * sizeof(long),
};

struct waiter {
	pthread_t thread;
	long (*call)(int fd);
	int fd;
	long result; /* a negative errno for a failure */
	_Atomic bool started, done;
};

/* Nobody answers there while the peer is stopped. */
static struct sockaddr silent;

static long receive(int fd)
{
	return rrecv(fd, &(char){ 0 }, 1, 0);
}

static long send_byte(int fd)
{
	return rsend(fd, "", 1, 0);
}

static long send_to_silent(int fd)
{
	return rsendto(fd, "", 1, 0, &silent, sizeof(silent));
}

static long accept_one(int fd)
{
	return raccept(fd, NULL, NULL);
}

static long connect_to_silent(int fd)
{
	return rconnect(fd, &silent, sizeof(silent));
}

static long poll_input(int fd)
{
	struct pollfd entry = { fd, POLLIN, 0 };

	return rpoll(&entry, 1, -1) == 1 ? entry.revents : -1;
}

static long select_input(int fd)
{
	unsigned long set[HIGH_LIMIT / WORD_BITS] = {};

	set[fd / WORD_BITS] = 1UL << fd % WORD_BITS;

	int ready = rselect(fd + 1, (fd_set *)set, NULL, NULL, NULL);

	return ready > 0 && !set[fd / WORD_BITS] ? 0 : ready;
}

static long await_epoll(int epoll)
{
	struct epoll_event event;

	return repoll_wait(epoll, &event, 1, -1) == 1 ? (long)event.events : -1;
}

static void *wait_in_call(void *argument)
{
	struct waiter *waiter = argument;

	waiter->started = true;
	waiter->result = waiter->call(waiter->fd);
	if (waiter->result < 0)
		waiter->result = -errno;
	waiter->done = true;
	return NULL;
}

static struct waiter waiters[WAITERS];
static int waiter_count;

static void expect_blocked(void)
{
	sleep_ms(QUIET_MS);
	for (int i = 0; i < waiter_count; i++)
		assert_false(waiters[i].done);
}

/* A thread that has not come to its call yet would not be a waiter. */
static bool all_threads_sleep(void)
{
	glob_t tasks;
	size_t running = 0;

	assert_ok(glob("/proc/self/task/*/stat", 0, NULL, &tasks));
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *stat = fopen(tasks.gl_pathv[i], "r");
		char state = 'R';

		if (stat) {
			running += fscanf(stat, "%*[^)]) %c", &state) != 1 || state != 'S';
			fclose(stat);
		}
	}
	globfree(&tasks);
	return running == 1;
}

static void block(long (*call)(int fd), int fd, int count)
{
	for (waiter_count = 0; waiter_count < count; waiter_count++) {
		struct waiter *waiter = &waiters[waiter_count];

		*waiter = (struct waiter){ .call = call, .fd = fd };
		assert_ok(pthread_create(&waiter->thread, NULL, wait_in_call, waiter));
		await_true(waiter->started);
	}
	await_true(all_threads_sleep());
	expect_blocked();
}

static void expect_results(long result)
{
	for (int i = 0; i < waiter_count; i++) {
		await_true(waiters[i].done);
		assert_ok(pthread_join(waiters[i].thread, NULL));
		assert_int_equal(waiters[i].result, result);
	}
}

static int listener(void)
{
	return listening(new_socket(SOCK_STREAM));
}

static int stream(void)
{
	return accept_own(listener(), &(int){ 0 });
}

static int full_stream(void)
{
	static const char block[4096];
	int fd = stream();

	while (poll_for(fd, POLLOUT, QUIET_MS) || rsend(fd, block, 1, MSG_DONTWAIT) > 0)
		rsend(fd, block, sizeof(block), MSG_DONTWAIT);
	return fd;
}

static int new_stream(void)
{
	return new_socket(SOCK_STREAM);
}

static int datagrams(void)
{
	return new_socket(SOCK_DGRAM);
}

static int bound_datagrams(void)
{
	int fd = datagrams();

	assert_ok(rbind(fd, LOOPBACK(0)));
	return fd;
}

/* The results after shutdown(2) are those of Linux's TCP and UDP. */
static const struct blocked_call {
	const char *name;
	int (*make)(void);
	long (*call)(int fd);
	long after_close, after_shutdown;
	int shutdown_error;
} calls[] = {
	{ "recv", stream, receive, -EBADF, 0 },
	{ "send", full_stream, send_byte, -EBADF, -EPIPE },
	{ "accept", listener, accept_one, -EBADF, -EINVAL },
	{ "connect", new_stream, connect_to_silent, -EBADF, -ECONNRESET },
	{ "poll", stream, poll_input, POLLNVAL, POLLIN | POLLHUP },
	{ "poll_listener", listener, poll_input, POLLNVAL, POLLIN | POLLHUP },
	{ "select", stream, select_input, -EBADF, 1 },
	{ "recv_datagram", bound_datagrams, receive, -EBADF, 0, ENOTCONN },
	{ "recv_unbound", datagrams, receive, -EBADF, 0, ENOTCONN },
	{ "send_datagram", datagrams, send_to_silent, -EBADF, -EPIPE, ENOTCONN },
	{ "poll_datagram", bound_datagrams, poll_input, POLLNVAL, POLLIN | POLLHUP, ENOTCONN },
	{ "select_datagram", datagrams, select_input, -EBADF, 1, ENOTCONN },
};

/* From here on, every new descriptor is above FD_SETSIZE. */
static void use_up_low_descriptors(void)
{
	struct rlimit limit;

	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = HIGH_LIMIT;
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	while (dup(STDIN_FILENO) < FD_SETSIZE)
		;
}

/* Returns the rsocket, or -1 in the peer. */
static int block_in(const struct blocked_call *row)
{
	const bool needs_silence = row->call == connect_to_silent || row->call == send_to_silent;

	if (needs_silence) {
		silent = *address("127.0.0.1", SERVICE);
		start_peer();
		if (is_peer())
			listen_on("127.0.0.1", SERVICE,
				  row->call == send_to_silent ? RDMA_PS_UDP : RDMA_PS_TCP);
		barrier();
		if (is_peer())
			return -1;
		stop_peer();
	}
	use_up_low_descriptors();

	int fd = row->make();

	assert_true(fd > FD_SETSIZE);
	block(row->call, fd, row->call == connect_to_silent ? 1 : WAITERS);
	return fd;
}

TEST_EACH(closing_ends_the_call_though_the_number_is_taken_again, calls)
{
	int fd = block_in(row);

	if (fd < 0)
		return;
	assert_ok(rclose(fd));
	new_socket(SOCK_DGRAM);
	expect_results(row->after_close);
	if (silent.sa_family)
		kill_peer();
}

TEST_EACH(shutting_down_ends_the_call, calls)
{
	int fd = block_in(row);

	if (fd < 0)
		return;
	assert_int_equal(rshutdown(fd, SHUT_RDWR) ? errno : 0, row->shutdown_error);
	expect_results(row->after_shutdown);
	assert_ok(rclose(fd));
	if (silent.sa_family)
		kill_peer();
}

TEST(every_wait_can_be_cancelled)
{
	int epoll = repoll_create(0), fd = stream();
	long (*const kinds[])(int) = { receive, poll_input, select_input, await_epoll };
	const size_t descriptors = count_descriptors();
	void *result;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		block(kinds[i], kinds[i] == await_epoll ? epoll : fd, 1);
		assert_ok(pthread_cancel(waiters[0].thread));
		assert_ok(pthread_join(waiters[0].thread, &result));
		assert_ptr_equal(result, PTHREAD_CANCELED);
	}
	/* The device's thread may hold one for a moment, at either count. A leak stays. */
	await_true(count_descriptors() <= descriptors);
	assert_ok(rclose(fd) | rclose(epoll));
}

static void *close_socket(void *fd)
{
	rclose(*(int *)fd);
	return NULL;
}

TEST(a_close_that_lingers_holds_up_nobody_else)
{
	pthread_t closer;

	start_peer();

	int fd = is_peer() ? listener() : new_stream();

	barrier();
	if (!is_peer()) {
		assert_ok(rconnect(fd, LOOPBACK(SERVICE)));
		stop_peer();
		block(receive, fd, WAITERS);
		assert_ok(pthread_create(&closer, NULL, close_socket, &fd));
		expect_results(-EBADF);
		assert_fails(rclose(fd), EBADF);
		continue_peer();
		assert_ok(pthread_join(closer, NULL));
	}
}

static void *keep_calling(void *argument)
{
	_Atomic int *fd = argument;

	for (int now; (now = *fd) >= 0;) {
		rrecv(now, &(char){ 0 }, 1, MSG_DONTWAIT);
		rpoll(&(struct pollfd){ now, POLLIN, 0 }, 1, 1);
		rsendto(now, "", 1, MSG_DONTWAIT, &silent, sizeof(silent));
	}
	return NULL;
}

/* For the sanitizers. */
TEST(closing_may_race_with_any_call)
{
	int server = listener(), client = -1;
	_Atomic int fd = datagrams();
	pthread_t threads[2];

	silent = *address("127.0.0.1", SERVICE);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(pthread_create(&threads[i], NULL, keep_calling, (void *)&fd));
	for (int round = 0; round < 60; round++) {
		int next = round % 2 ? datagrams() : accept_own(server, &client);

		assert_ok(rclose(atomic_exchange(&fd, next)));
		if (round % 2)
			assert_ok(rclose(client));
	}
	fd = -1;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(pthread_join(threads[i], NULL));
}

TEST(a_connection_has_no_descriptor_before_it_is_accepted)
{
	int server = listener(), client = new_stream(), stale = new_stream();

	assert_ok(rclose(stale));
	assert_ok(rfcntl(client, F_SETFL, O_NONBLOCK));
	assert_fails(rconnect(client, LOOPBACK(SERVICE)), EINPROGRESS);
	await_true(poll_for(server, POLLIN, 0));
	assert_fails(rclose(stale), EBADF);
	assert_int_equal(raccept(server, NULL, NULL), stale);
}

static void watch(int epoll, int operation, int fd, uint32_t events)
{
	assert_ok(repoll_ctl(epoll, operation, fd, &(struct epoll_event){ events }));
}

TEST(each_change_of_the_interests_reaches_every_waiter)
{
	use_up_low_descriptors();

	int epoll = repoll_create(0), fd = stream(), ends[2];

	assert_ok(pipe(ends));
	block(await_epoll, epoll, WAITERS);
	watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN);
	watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN);
	assert_int_equal(write(ends[1], "", 1), 1);
	expect_results(EPOLLIN);
	watch(epoll, EPOLL_CTL_DEL, ends[0], 0);

	block(await_epoll, epoll, WAITERS);
	watch(epoll, EPOLL_CTL_MOD, fd, EPOLLOUT);
	expect_results(EPOLLOUT);
	watch(epoll, EPOLL_CTL_MOD, fd, EPOLLIN);

	block(await_epoll, epoll, WAITERS);
	assert_ok(rshutdown(fd, SHUT_RD));
	expect_results(EPOLLIN);
}

/* As for epoll(7), closing a socket only ends the interest in it. */
TEST(an_instance_outlives_its_sockets_but_not_its_own_close)
{
	int epoll = repoll_create(0), fd = bound_datagrams();

	watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN);
	block(await_epoll, epoll, WAITERS);
	assert_ok(rclose(fd));
	/* This is readable, and may well have the same number. */
	assert_fails(rshutdown(datagrams(), SHUT_RD), ENOTCONN);
	expect_blocked();
	assert_ok(rclose(epoll));
	assert_true(repoll_create(0) >= 0);
	expect_results(-EBADF);
}

TEST(data_wakes_every_kind_of_waiter)
{
	int client, fd = accept_own(listener(), &client);
	long (*const kinds[])(int) = { poll_input, select_input };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		block(kinds[i], fd, WAITERS);
		assert_int_equal(rsend(client, "abc", WAITERS, 0), WAITERS);
		expect_results(kinds[i] == poll_input ? POLLIN : 1);
		assert_int_equal(rrecv(fd, (char[WAITERS]){}, WAITERS, MSG_WAITALL), WAITERS);
	}
	block(receive, fd, WAITERS);
	assert_int_equal(rsend(client, "abc", WAITERS, 0), WAITERS);
	expect_results(1);
}

/* Linux's POLLEX_SET is EPOLLPRI alone. */
TEST(a_hang_up_is_no_exception_for_select)
{
	int fd = new_stream();
	int64_t start = now_ms();
	fd_set exceptions;

	FD_ZERO(&exceptions);
	FD_SET(fd, &exceptions);
	assert_int_equal(
		rselect(fd + 1, NULL, NULL, &exceptions, &(struct timeval){ 0, QUIET_MS * 1000L }),
		0);
	assert_true(now_ms() - start >= QUIET_MS);
	assert_false(FD_ISSET(fd, &exceptions));
}
