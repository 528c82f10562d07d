// SPDX-License-Identifier: BSD-2-Clause
/* The library's threads do not keep a process alive, nor get in the way of its end. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "client.h"

static struct {
	atomic_int exit_handlers, worked;
} * seen;

static struct ibv_context *context;
static pthread_t first_thread;

/* These processes leave their objects behind on purpose. */
int __lsan_is_turned_off(void)
{
	return true;
}

static void close_at_exit(void)
{
	assert_ok(ibv_close_device(context));
	seen->exit_handlers++;
}

static void open_only(void)
{
	context = open_context();
	disown(context);
	atexit(close_at_exit);
}

static void start_every_thread(void)
{
	const struct sockaddr_in any = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	const int listener = rsocket(AF_INET, SOCK_STREAM, 0);

	open_only();
	held(ib_alloc_cq(the_device(), NULL, 8, 0, IB_POLL_WORKQUEUE));
	assert_ok(rbind(listener, (const void *)&any, sizeof(any)) ?: rlisten(listener, 1));
}

static void open_and_close_first(void)
{
	destroy(open_context());
	open_only();
}

static void enter_a_jail(void)
{
	start_every_thread();
	/* pthread_exit() would look for it there. */
	assert_non_null(dlopen(LIBGCC_S_SO, RTLD_NOW));
	assert_ok(chroot(getenv("VERBATIM_FABRIC")));
}

static void *open_and_return(void *unused)
{
	start_every_thread();
	return unused;
}

static void open_in_another_thread(void)
{
	pthread_t thread;

	assert_ok(pthread_create(&thread, NULL, open_and_return, NULL));
}

static void *outlive(void *unused)
{
	assert_ok(pthread_join(first_thread, NULL));

	struct endpoint *ep = open_endpoint();

	connect_locally(ep, ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8, .remote_offset = 8);
	sleep_ms(QUIET_MS);
	seen->worked++;
	return unused;
}

static void leave_a_thread_behind(void)
{
	pthread_t thread;

	start_every_thread();
	assert_ok(pthread_create(&thread, NULL, outlive, NULL));
}

static void terminate_at_exit(void)
{
	kill(getpid(), SIGTERM);
}

static void be_terminated_on_the_way_out(void)
{
	atexit(terminate_at_exit);
	start_every_thread();
}

static const struct {
	const char *name;
	void (*run)(void);
	int status, worked;
} lives[] = {
	{ "an open device", open_only },
	{ "one that was closed before", open_and_close_first },
	{ "every kind of thread", start_every_thread },
	{ "after chroot", enter_a_jail },
	{ "opened by another thread", open_in_another_thread },
	{ "the first thread ends first", leave_a_thread_behind, 0, 1 },
	{ "SIGTERM in an exit handler", be_terminated_on_the_way_out, SIGTERM },
};

TEST_EACH(a_process_ends_with_its_last_thread, lives)
{
	int status;
	pid_t child;

	if (THREAD_SANITIZED)
		skip_test("TSan has a thread of its own that never ends");
	if (row->run == enter_a_jail && geteuid() && unshare(CLONE_NEWUSER))
		skip_test("chroot() needs root or a user namespace");
	seen = shared_memory(sizeof(*seen));
	child = fork_bound();
	if (!child) {
		first_thread = pthread_self();
		row->run();
		pthread_exit(NULL);
	}
	await_true(waitpid(child, &status, WNOHANG) == child);
	assert_int_equal(status, row->status);
	assert_int_equal(seen->exit_handlers, 1);
	assert_int_equal(seen->worked, row->worked);
}

static void *serve(void *unused)
{
	assert_ok(pthread_join(first_thread, NULL));
	connected_endpoint();
	barrier();
	return unused;
}

TEST(a_process_whose_first_thread_has_ended_is_a_peer_like_any)
{
	pthread_t thread;

	if (THREAD_SANITIZED)
		skip_test("TSan has a thread of its own that never ends");
	start_peer();
	if (is_peer()) {
		first_thread = pthread_self();
		assert_ok(pthread_create(&thread, NULL, serve, NULL));
		pthread_exit(NULL);
	}

	struct endpoint *ep = connected_endpoint();

	for (int round = 0; round < 20; round++) {
		fill_pattern(ep->buf, 64, round);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 64);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = 64, .length = 64);
		assert_pattern(ep->buf + 64, 64, round);
		sleep_ms(1);
	}
	barrier();
	await_peer_exit();
}

static void *read_for_ever(void *argument)
{
	for (struct endpoint *ep = argument;; seen->worked++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8,
			      .remote_offset = 8);
	return NULL;
}

TEST(one_thread_exits_while_others_poll)
{
	seen = shared_memory(sizeof(*seen));
	for (int round = 0; round < (SANITIZED ? 1 : 5); round++) {
		const pid_t child = fork_bound();
		pthread_t thread;

		if (child) {
			await_child(child);
			continue;
		}
		seen->worked = 0;
		for (int i = 0; i < 4; i++) {
			struct endpoint *ep = open_endpoint();

			connect_locally(ep, ep);
			assert_ok(pthread_create(&thread, NULL, read_for_ever, ep));
		}
		await_true(seen->worked > 1000);
		exit(0);
	}
}

static void exit_at_once(int number)
{
	(void)number;
	exit(0);
}

static void poll_for_ever(void)
{
	struct endpoint *ep = open_endpoint();

	connect_locally(ep, ep);
	read_for_ever(ep);
}

static void poll_checked(void)
{
	setenv("VERBATIM_CHECK", "1", 1);
	capture_stderr();
	poll_for_ever();
}

static void poll_captured(void)
{
	assert_ok(chdir(getenv("VERBATIM_FABRIC")));
	setenv("VERBATIM_CAPTURE", "exit.pcapng", 1);
	poll_for_ever();
}

static void poll_on_a_host(void)
{
	struct sockaddr_in any = { AF_INET };
	struct rdma_cm_id *id;

	setenv("VERBATIM_ADDRESS", loopback_address(getppid(), 0), 1);
	assert_ok(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(id, (void *)&any) ?: rdma_listen(id, 1));
	poll_for_ever();
}

static void bind_for_ever(void)
{
	struct sockaddr_in any = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	struct rdma_event_channel *channel = rdma_create_event_channel();

	for (struct rdma_cm_id *id;; seen->worked++) {
		assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		assert_ok(rdma_bind_addr(id, (void *)&any) ?: rdma_destroy_id(id));
	}
}

static const struct {
	const char *name;
	void (*run)(void);
} loops[] = {
	{ "of the data path", poll_for_ever }, { "under --check", poll_checked },
	{ "under --capture", poll_captured },  { "beside rdma_cm on a host", poll_on_a_host },
	{ "of rdma_cm", bind_for_ever },
};

/* POSIX does not allow it, but that is how many programs answer Ctrl-C. */
TEST_EACH(a_signal_handler_exits_inside_a_call, loops)
{
	if (SANITIZED)
		skip_test("a sanitizer's own exit handler cannot bear it");
	seen = shared_memory(sizeof(*seen));
	use_new_fabric();
	signal(SIGINT, exit_at_once);
	for (int round = 0; round < 20; round++) {
		int status;
		pid_t child;

		seen->worked = 0;
		child = fork_bound();
		if (!child)
			row->run();
		await_true(seen->worked > 10);
		assert_ok(kill(child, SIGINT));
		await_true(waitpid(child, &status, WNOHANG) == child);
		assert_int_equal(status, 0);
	}
}
