// SPDX-License-Identifier: BSD-2-Clause
/* Programs and machines that make the device's life hard. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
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

static void exchange_checked_data(struct endpoint *ep)
{
	for (int round = 0; round < ROUNDS; round++) {
		const uint32_t length = round % 2 ? LENGTH : 8;

		if (is_peer())
			continue;
		fill_pattern(ep->buf, length, round);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = length);
		fill_pattern(ep->buf, length, ROUNDS);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = length);
		check_pattern(ep->buf, length, round);
	}
	for (int round = 0; round < ROUNDS; round++) {
		post_recv(ep, .id = 1, .length = 8);
		post_send(ep, IBV_WR_SEND, .id = 1, .offset = 8, .length = 8);
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	}
}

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

/* The rest of the test runs as process 1 of a PID namespace. */
static void enter_pid_namespace(void)
{
	pid_t child;

	assert_ok(unshare(CLONE_NEWPID));
	child = fork();
	if (child) {
		await_child(child);
		_exit(0);
	}
}

TEST(a_peer_may_be_in_another_pid_namespace)
{
	struct endpoint *ep;

	if (unshare(CLONE_NEWNS))
		skip_test("namespaces need root");
	start_peers(1);
	if (is_peer())
		enter_pid_namespace();
	ep = connect_endpoint(open_endpoint());
	exchange_checked_data(ep);
	barrier();
	if (is_peer())
		_exit(0);
	await_peer_exit();
}

static void mount_privately(const char *directory, const char *options)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", directory, "tmpfs", 0, options))
		skip_test("mounting needs root");
}

TEST(dev_shm_and_the_home_are_not_needed)
{
	mount_privately("/dev/shm", "ro,size=4k");
	setenv("HOME", "/dev/shm", 1);
	unsetenv("XDG_RUNTIME_DIR");
	exchange_checked_data(connected_pair());
}

TEST(a_full_disk_is_named_and_the_process_goes_on)
{
	const char *fabric = getenv("VERBATIM_FABRIC");
	struct ibv_device **devices;
	int filler;

	mkdir(fabric, 0700);
	mount_privately(fabric, "size=1m,mode=700");
	filler = open(fabric, O_TMPFILE | O_RDWR, 0600);
	assert_ok(posix_fallocate(filler, 0, 1 << 20));
	capture_stderr();
	devices = ibv_get_device_list(NULL);
	assert_true(!devices || !devices[0] || !ibv_open_device(devices[0]));
	check_contains(captured_stderr(), "No space left on device");
	ibv_free_device_list(devices);

	close(filler);
	exchange_checked_data(connected_pair());
}

TEST(a_file_size_limit_is_an_error_and_no_signal)
{
	const struct rlimit limit = { 2048, 2048 };
	struct ibv_device **devices = ibv_get_device_list(NULL);

	capture_stderr(); /* stderr may be a file that is longer */
	assert_ok(setrlimit(RLIMIT_FSIZE, &limit));
	assert_refused(ibv_open_device(devices[0]), EFBIG);
	ibv_free_device_list(devices);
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
