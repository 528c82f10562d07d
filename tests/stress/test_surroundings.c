// SPDX-License-Identifier: BSD-2-Clause
/* Programs and machines that make the device's life hard. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "support/harness.h"

enum {
	DESCRIPTORS = 200,
	ROUNDS = 100,
	LENGTH = 40000
};

TEST(one_core_is_enough, ALSO_WITHOUT_PROCESS_VM)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	assert_ok(sched_setaffinity(0, sizeof(one), &one));
	exchange_checked_data(connected_pair());
}

static void ignore(int signal)
{
	(void)signal;
}

TEST(signals_without_restart_disturb_nothing)
{
	const struct sigaction action = { .sa_handler = ignore };
	const struct itimerval often = { { 0, 200 }, { 0, 200 } }, never = { 0 };
	struct endpoint *a, *b;

	/* In one process, because the harness's own pipes expect no interruption. */
	assert_ok(sigaction(SIGPROF, &action, NULL));
	assert_ok(setitimer(ITIMER_PROF, &often, NULL));
	for (int round = 0; round < ROUNDS; round++) {
		connect_locally(a = open_endpoint(), b = open_endpoint());
		post_recv(b, .id = 1, .length = LENGTH);
		complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = LENGTH);
		expect_wc(b->cq, 1, IBV_WC_SUCCESS);
		destroy_all_owned();
	}
	assert_ok(setitimer(ITIMER_PROF, &never, NULL));
}

static const struct {
	const char *name;
	rlim_t bytes;
} file_sizes[] = { { "none", 0 }, { "small", 2048 }, { "too small for a ring", MIB } };

TEST_EACH(a_file_size_limit_is_an_error_and_no_signal, file_sizes)
{
	const struct rlimit limit = { row->bytes, row->bytes };
	struct ibv_device **devices;

	use_new_fabric();
	capture_stderr(); /* stderr may be a file that is longer */
	assert_ok(setrlimit(RLIMIT_FSIZE, &limit));
	devices = ibv_get_device_list(NULL);
	assert_refused(ibv_open_device(devices[0]), EFBIG);
	if (row->bytes)
		assert_contains(captured_stderr(), "ulimit -f");
	ibv_free_device_list(devices);
}

static const struct limit {
	const char *name;
	int resource;
	const char *mend;
} limits[] = {
	{ "file size", RLIMIT_FSIZE, "ulimit -f" },
#if !SANITIZED
	{ "address space", RLIMIT_AS, "ulimit -v" },
#endif
};

TEST_EACH(a_limit_that_leaves_no_ring_fails_requests, limits)
{
	struct rlimit before;
	struct endpoint *ep;

	start_peer();
	ep = open_endpoint(.timeout = 0);
	capture_stderr();
	assert_ok(getrlimit(row->resource, &before));
	if (is_peer())
		assert_ok(setrlimit(row->resource, &(struct rlimit){ MIB, before.rlim_max }));
	connect_endpoint(ep);
	if (!is_peer())
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE);
	barrier();
	assert_ok(setrlimit(row->resource, &before));
	assert_contains(captured_stderr(), row->mend);
	barrier();
	exchange_checked_data(connected_endpoint());
}

TEST(a_process_limit_is_an_error)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct rlimit before;

	if (!geteuid())
		skip_test("root is exempt");
	assert_ok(getrlimit(RLIMIT_NPROC, &before));
	assert_ok(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1, before.rlim_max }));
	assert_refused(ibv_open_device(devices[0]), EAGAIN);
	assert_ok(setrlimit(RLIMIT_NPROC, &before));
	owned(ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
}

TEST(any_umask_will_do)
{
	use_new_fabric();
	assert_ok(rmdir(getenv("VERBATIM_FABRIC")));
	umask(0777);
	start_peer();
	/* One after the other: a directory has the wrong mode for a moment. */
	if (!is_peer())
		open_context();
	barrier();
	capture_stderr();
	exchange_checked_data(connected_endpoint());
	assert_string_equal(captured_stderr(), "");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

/* Ranks 0 and 1 are connected, and 2 has joined, before the removal. 3 makes the fabric again. */
TEST(a_removed_fabric_keeps_its_connections_and_its_numbers)
{
	struct endpoint *old = NULL, *ep;

	use_new_fabric();
	start_peers(3);
	if (my_rank() < 2)
		old = connected_endpoint();
	else if (my_rank() == 2)
		open_context();
	barrier_of_all();
	if (!is_peer())
		assert_ok(nftw(getenv("VERBATIM_FABRIC"), remove_entry, 8, FTW_DEPTH | FTW_PHYS));
	barrier_of_all();
	if (old) {
		exchange_checked_data(old);
		exchange_checked_data(connected_endpoint());
	}
	for (int other = 2; other <= 3; other++) {
		if (is_peer() && my_rank() != other)
			continue;
		talk_to(is_peer() ? 0 : other);
		capture_stderr();
		ep = connected_endpoint(.timeout = 10);
		assert_int_not_equal(ep->local.qpn >> 8, ep->remote.qpn >> 8);
		post_recv(ep, .id = 1);
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
		expect_wc(ep->cq, 1, IBV_WC_WR_FLUSH_ERR);
		assert_contains(captured_stderr(), "retry counter exceeded: the fabric");
		barrier();
	}
}

TEST(a_program_that_closes_our_descriptors_is_told_and_keeps_its_own)
{
	bool was_open[DESCRIPTORS], ours[DESCRIPTORS];
	struct endpoint *ep;
	struct stat status;
	int file;

	start_peers(1);
	capture_stderr();
	file = open(getenv("VERBATIM_FABRIC"), O_TMPFILE | O_RDWR, 0600);
	assert_true(file >= 0);
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		was_open[fd] = fcntl(fd, F_GETFD) >= 0;
	ep = connect_endpoint(open_endpoint());
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 0);
	barrier();
	if (is_peer())
		return;

	/* All but those that the program was given. */
	for (int fd = 0; fd < DESCRIPTORS; fd++) {
		ours[fd] = !was_open[fd] && fcntl(fd, F_GETFD) >= 0 && fd != ep->context->cmd_fd &&
			   fd != ep->context->async_fd;
		if (ours[fd])
			assert_int_equal(dup2(file, fd), fd);
	}
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND, .length = 8);
	destroy_all_owned();
	check_contains(captured_stderr(), "has closed the device's descriptors");
	assert_ok(fstat(file, &status));
	assert_int_equal(status.st_size, 0);
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		assert_true(!ours[fd] || fcntl(fd, F_GETFD) >= 0);

	ep = open_endpoint();
	connect_locally(ep, ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = 8, .length = 8);
}
