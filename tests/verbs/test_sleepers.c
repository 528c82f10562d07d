// SPDX-License-Identifier: BSD-2-Clause
/* A thread that sleeps for a completion does the device's work, and its call behaves as ever. */
#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "support/harness.h"

/* Each returns 1 if the descriptor is readable, 0 at the timeout, or -1. */
static int by_poll(int fd, int ms)
{
	return poll((struct pollfd[]){ { -1, POLLIN, 0 }, { fd, POLLIN, 0 } }, 2, ms);
}

static int by_ppoll(int fd, int ms)
{
	const struct timespec time = { ms / 1000, ms % 1000 * 1000000L };

	return ppoll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ms < 0 ? NULL : &time, NULL);
}

static int epoll_set_of(int fd)
{
	static int epoll = -1;

	if (epoll < 0) {
		epoll = epoll_create1(0);
		assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
				    &(struct epoll_event){ .events = EPOLLIN | EPOLLET }));
	}
	return epoll;
}

static int by_epoll_wait(int fd, int ms)
{
	return epoll_wait(epoll_set_of(fd), &(struct epoll_event){ 0 }, 1, ms);
}

static int by_epoll_pwait(int fd, int ms)
{
	sigset_t none;

	sigemptyset(&none);
	return epoll_pwait(epoll_set_of(fd), &(struct epoll_event){ 0 }, 1, ms, &none);
}

static const struct way {
	const char *name;
	int (*wait)(int fd, int ms);
} ways[] = { { "ibv_get_cq_event", NULL },
	     { "poll", by_poll },
	     { "ppoll", by_ppoll },
	     { "epoll_wait", by_epoll_wait },
	     { "epoll_pwait", by_epoll_pwait } };

/* Returns 0 or errno. */
static int take_event(struct endpoint *ep, const struct way *way)
{
	struct ibv_cq *cq;
	void *unused;

	if ((way->wait && way->wait(ep->channel->fd, -1) != 1) ||
	    ibv_get_cq_event(ep->channel, &cq, &unused))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

static bool is_asleep(pid_t thread)
{
	char path[64], state = 0;
	FILE *stat;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", thread, thread);
	assert_non_null(stat = fopen(path, "r"));
	assert_int_equal(fscanf(stat, "%*d (%*[^)]) %c", &state), 1);
	fclose(stat);
	return state == 'S';
}

static void await_sleep(pid_t thread)
{
	for (int looks = 0; looks < 2; looks++) {
		sleep_ms(1);
		await_true(is_asleep(thread));
	}
}

static long sleeps_of_the_service_thread(void)
{
	DIR *tasks = opendir("/proc/self/task");
	long sleeps = -1;

	for (const struct dirent *task; (task = readdir(tasks));) {
		char line[300];
		FILE *status;

		snprintf(line, sizeof(line), "/proc/self/task/%s/status", task->d_name);
		if (task->d_name[0] == '.' || !(status = fopen(line, "r")))
			continue;
		if (fgets(line, sizeof(line), status) && !strcmp(line, "Name:\tverbatim\n"))
			while (fgets(line, sizeof(line), status))
				sscanf(line, "voluntary_ctxt_switches: %ld", &sleeps);
		fclose(status);
	}
	closedir(tasks);
	assert_true(sleeps >= 0);
	return sleeps;
}

TEST_EACH(a_message_wakes_the_sleeper_and_not_the_service_thread, ways)
{
	const int messages = 40;
	struct endpoint *ep = connected_pair(.channel = true, .timeout = 0);
	long before = 0;

	for (int i = 0; i < messages; i++) {
		if (!is_peer()) {
			barrier();
			await_sleep(peer_pid());
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
			continue;
		}
		post_recv(ep, .length = 8);
		assert_ok(ibv_req_notify_cq(ep->cq, 0));
		before = i == 1 ? sleeps_of_the_service_thread() : before;
		barrier();
		assert_ok(take_event(ep, row));
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	}
	if (is_peer())
		assert_in_range(sleeps_of_the_service_thread() - before, 0, messages * 3 / 4);
}

static int by_select(int fd, int ms)
{
	fd_set set;

	(void)ms;
	FD_ZERO(&set);
	FD_SET(fd, &set);
	return select(fd + 1, &set, NULL, NULL, NULL);
}

/* Short waits make a thread count as one that polls. With no timeout, no retry hides a loss. */
TEST(no_wake_up_is_missed_however_the_ways_and_pauses_change)
{
	struct endpoint *ep = connected_pair(.channel = true, .timeout = 0);
	struct random random = random_stream(my_rank());
	struct ibv_wc wc;

	post_recv(ep, .length = 8);
	barrier();
	for (int round = 0; round < 2000; round++) {
		const struct way any[] = { ways[0], ways[1], ways[2], { "select", by_select } };

		if (round % 2 == my_rank()) {
			if (!random_between(&random, 0, 30))
				usleep(random_between(&random, 0, 300));
			post_recv(ep, .length = 8);
			post_send(ep, IBV_WR_SEND, .offset = 8, .length = 8,
				  .unsignaled = round % 16 > 1);
			if (round % 16 > 1)
				continue;
		}
		while (!ibv_poll_cq(ep->cq, 1, &wc)) {
			assert_ok(ibv_req_notify_cq(ep->cq, 0));
			if (ibv_poll_cq(ep->cq, 1, &wc))
				break;
			assert_ok(take_event(ep, &any[random_between(&random, 0, 40) / 13]));
		}
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
	}
}

TEST_EACH(a_timeout_holds, ways)
{
	struct endpoint *ep = open_endpoint(.channel = true);
	const int64_t start = now_ms();

	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	if (row->wait) {
		assert_int_equal(row->wait(ep->channel->fd, QUIET_MS), 0);
		assert_true(now_ms() - start >= QUIET_MS);
	} else {
		set_nonblocking(ep->channel->fd);
		assert_int_equal(take_event(ep, row), EAGAIN);
	}
}

static volatile sig_atomic_t handled;

static void count_signal(int number)
{
	handled += number == SIGUSR1;
}

/* signal(7): read() is restarted under SA_RESTART, and poll() and epoll_wait() never are. */
static void meet_signal(const struct way *way, int flags)
{
	struct endpoint *ep = connected_pair(.channel = true);
	const bool restarts = !way->wait && (flags & SA_RESTART);
	sigset_t blocked;

	if (!is_peer()) {
		barrier();
		await_sleep(peer_pid());
		assert_ok(kill(peer_pid(), SIGUSR1));
		if (restarts)
			await_sleep(peer_pid());
		else
			barrier();
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
		return;
	}
	assert_ok(sigaction(SIGUSR1,
			    &(struct sigaction){ .sa_handler = count_signal, .sa_flags = flags },
			    NULL));
	post_recv(ep, .length = 8);
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	barrier();
	if (!restarts) {
		assert_int_equal(take_event(ep, way), EINTR);
		barrier();
	}
	assert_ok(take_event(ep, way));
	assert_int_equal(handled, 1);
	assert_ok(sigprocmask(SIG_BLOCK, NULL, &blocked));
	assert_false(sigismember(&blocked, SIGUSR1));
}

TEST_EACH(a_signal_interrupts_the_sleep, ways)
{
	meet_signal(row, 0);
}

TEST_EACH(only_the_read_is_restarted, ways)
{
	meet_signal(row, SA_RESTART);
}

TEST(a_stop_does_not_interrupt_poll)
{
	struct endpoint *ep = connected_pair(.channel = true);

	if (is_peer()) {
		post_recv(ep, .length = 8);
		assert_ok(ibv_req_notify_cq(ep->cq, 0));
		barrier();
		assert_int_equal(by_poll(ep->channel->fd, -1), 1);
		return;
	}
	barrier();
	await_sleep(peer_pid());
	stop_peer();
	continue_peer();
	await_sleep(peer_pid());
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
}

static struct {
	struct endpoint *ep;
	int fd; /* or -1 for the channel */
	_Atomic pid_t id;
	pthread_t thread;
} sleeper;

static void *arm_and_sleep(void *unused)
{
	assert_ok(ibv_req_notify_cq(sleeper.ep->cq, 0));
	sleeper.id = gettid();
	if (sleeper.fd < 0)
		assert_int_equal(take_event(sleeper.ep, &ways[0]), EINTR);
	else
		assert_int_equal(by_poll(sleeper.fd, -1), 1);
	return unused;
}

static void start_sleeper(struct endpoint *ep, int fd)
{
	sleeper.ep = ep;
	sleeper.fd = fd;
	assert_ok(pthread_create(&sleeper.thread, NULL, arm_and_sleep, NULL));
	await_true(sleeper.id);
	await_sleep(sleeper.id);
}

static void cancel_sleeper(void)
{
	void *result;

	assert_ok(pthread_cancel(sleeper.thread));
	assert_ok(pthread_join(sleeper.thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
}

TEST(requests_are_served_during_a_sleep_and_after_it_is_cancelled)
{
	struct endpoint *ep = connected_pair(.channel = true, .timeout = 0);

	for (int phase = 0; phase < 2; phase++) {
		if (is_peer() && !phase)
			start_sleeper(ep, -1);
		else if (is_peer())
			cancel_sleeper();
		barrier();
		for (int i = 0; !is_peer() && i < 20; i++, usleep(200))
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8);
		barrier();
	}
}

TEST(a_sleeper_outlives_the_device)
{
	const size_t descriptors = count_descriptors();
	struct endpoint *ep = open_endpoint(.channel = true);
	int ends[2];

	assert_ok(pipe(ends));
	start_sleeper(ep, ends[0]);
	destroy_all_owned();
	assert_int_equal(write(ends[1], "", 1), 1);
	assert_ok(pthread_join(sleeper.thread, NULL));
	assert_int_equal(count_descriptors(), descriptors + 2);
}

TEST(a_sleeper_whose_channel_is_destroyed_sleeps_on)
{
	struct endpoint *ep = connected_pair(.channel = true);
	struct endpoint *other = connected_endpoint(.pd = ep->pd);

	if (is_peer()) {
		start_sleeper(ep, -1);
		destroy(ep->qp);
		destroy(ep->cq);
		destroy(ep->channel);
	}
	barrier();
	if (!is_peer())
		complete_send(other, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8);
	barrier();
	if (is_peer()) {
		await_sleep(sleeper.id);
		assert_ok(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = count_signal },
				    NULL));
		assert_ok(pthread_kill(sleeper.thread, SIGUSR1));
		assert_ok(pthread_join(sleeper.thread, NULL));
	}
}

/* The ACK of such a SEND wakes nobody. */
TEST(a_queue_drains_behind_an_unsignaled_send_while_the_program_sleeps, ONLY_GENERIC)
{
	struct endpoint *ep = connected_pair(.timeout = 0);
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	post_recv(ep, .length = 8);
	barrier();
	if (is_peer()) {
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		return;
	}
	stop_peer();
	post_send(ep, IBV_WR_SEND, .length = 8, .unsignaled = true);
	assert_ok(ibv_modify_qp(ep->qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	expect_no_event(ep->context);
	continue_peer();
	expect_event(ep->context, IBV_EVENT_SQ_DRAINED, ep->qp);
}
