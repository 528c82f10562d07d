// SPDX-License-Identifier: BSD-2-Clause
/* Several processes on one address. Rank 0 is one host, and all its peers are the other. */
#include "support/harness.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void start_hosts(int peers)
{
	setenv("TEST_APART", "1", 1);
	start_peers(peers);
}

/* In the order of their ranks, so that their sockets are in that order too. */
static void connect_all(int peers, struct endpoint **eps)
{
	for (int rank = 1; rank <= peers; rank++) {
		if (!is_peer()) {
			talk_to(rank);
			barrier();
		} else if (my_rank() == rank) {
			barrier();
		} else {
			continue;
		}
		eps[rank] = connected_endpoint(.size = MIB, .timeout = 16);
	}
}

/* Needs no call from the other side. */
static void write_and_read_back(struct endpoint *ep, uint64_t seed)
{
	fill_pattern(ep->buf, MIB / 2, seed);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = MIB / 2);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = MIB / 2, .length = MIB / 2);
	assert_pattern(ep->buf + MIB / 2, MIB / 2, seed);
}

static const struct {
	const char *name;
	bool killed;
} endings[] = { { "exits", false }, { "is killed", true } };

TEST_EACH(the_others_live_on_when_one_after_another, endings)
{
	enum {
		PEERS = 4
	};
	struct endpoint *eps[PEERS + 1] = { 0 };

	start_hosts(PEERS);
	connect_all(PEERS, eps);
	if (is_peer()) {
		barrier();
		if (my_rank() < PEERS)
			_exit(EXIT_SUCCESS);
		write_and_read_back(eps[PEERS], 99);
		return;
	}
	for (int leaving = 1; leaving < PEERS; leaving++) {
		for (int rank = leaving; rank <= PEERS; rank++)
			write_and_read_back(eps[rank], leaving * PEERS + rank);
		post_send(eps[PEERS], IBV_WR_RDMA_WRITE, .id = 7, .length = MIB);
		talk_to(leaving);
		if (row->killed) {
			kill_peer();
		} else {
			barrier();
			await_peer_exit();
		}
		expect_wc(eps[PEERS]->cq, 7, IBV_WC_SUCCESS);
	}
	talk_to(PEERS);
	barrier();
}

TEST(the_others_live_on_when_the_first_closes_the_device)
{
	struct endpoint *eps[3] = { 0 };

	start_hosts(2);
	connect_all(2, eps);
	if (is_peer()) {
		barrier();
		if (my_rank() == 1)
			destroy_all_owned();
		barrier();
		return;
	}
	talk_to(1);
	barrier();
	barrier();
	write_and_read_back(eps[2], 1);
	talk_to(2);
	barrier();
	barrier();
}

TEST(a_forked_child_does_not_keep_the_port)
{
	struct endpoint *eps[3] = { 0 };
	pid_t child = 0;

	start_hosts(2);
	connect_all(2, eps);
	if (my_rank() == 1) {
		child = fork();
		if (!child) {
			sleep_ms(DEADLINE_MS);
			_exit(EXIT_SUCCESS);
		}
		tell(child);
	} else if (!is_peer()) {
		talk_to(1);
		hear(child);
		kill_peer();
		write_and_read_back(eps[2], 1);
		assert_ok(kill(child, SIGKILL));
	}
}

static void stop_all_but(int peers, int running, int gone)
{
	for (int rank = 1; rank <= peers; rank++) {
		talk_to(rank);
		if (rank != running && rank != gone)
			stop_peer();
	}
}

static void continue_all_but(int peers, int running, int gone)
{
	for (int rank = 1; rank <= peers; rank++) {
		talk_to(rank);
		if (rank != running && rank != gone)
			continue_peer();
	}
}

TEST(each_hears_other_hosts_while_all_the_others_are_stopped)
{
	enum {
		PEERS = 3
	};
	struct endpoint *eps[PEERS + 1] = { 0 };

	start_hosts(PEERS);
	connect_all(PEERS, eps);
	for (int running = 1; !is_peer() && running <= PEERS; running++) {
		stop_all_but(PEERS, running, 0);
		/* Their sockets fill up, beside the one that is read. */
		for (int rank = 1; rank <= PEERS; rank++)
			if (rank != running)
				post_send(eps[rank], IBV_WR_RDMA_WRITE, .length = MIB);
		write_and_read_back(eps[running], running);
		continue_all_but(PEERS, running, 0);
		for (int rank = 1; rank <= PEERS; rank++)
			if (rank != running)
				expect_wc(eps[rank]->cq, 0, IBV_WC_SUCCESS);
	}
}

/* The last socket takes the index of one that closes, and nobody is there to pass packets on. */
TEST(the_last_hears_on_when_the_first_is_killed_and_the_rest_are_stopped)
{
	enum {
		PEERS = MAX_RANKS - 1
	};
	struct endpoint *eps[PEERS + 1] = { 0 };

	start_hosts(PEERS);
	connect_all(PEERS, eps);
	if (is_peer())
		return;
	/* Until the checks that follow a start are over. */
	sleep_ms(400);
	stop_all_but(PEERS, PEERS, 1);
	talk_to(1);
	kill_peer();
	write_and_read_back(eps[PEERS], 1);
	continue_all_but(PEERS, PEERS, 1);
	for (int rank = 2; rank <= PEERS; rank++)
		write_and_read_back(eps[rank], rank);
}

TEST(one_that_was_stopped_as_its_socket_moved_hears_again)
{
	enum {
		PEERS = 4
	};
	struct endpoint *eps[PEERS + 1] = { 0 };

	start_hosts(PEERS);
	connect_all(PEERS, eps);
	if (is_peer())
		return;
	stop_all_but(PEERS, 0, 1);
	talk_to(1);
	kill_peer();
	talk_to(PEERS);
	continue_peer();
	write_and_read_back(eps[PEERS], 1);
	continue_all_but(PEERS, PEERS, 1);
}

/* Runs @child until it has bound a socket or set an option. False at its end. */
static bool step_to_socket_call(pid_t child)
{
	struct __ptrace_syscall_info call = { 0 };
	bool inside = false;
	int status;

	do {
		assert_ok(ptrace(PTRACE_SYSCALL, child, 0, 0));
		assert_int_equal(waitpid(child, &status, 0), child);
		if (WIFEXITED(status)) {
			assert_ok(WEXITSTATUS(status));
			return false;
		}
		assert_true(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(call), &call) > 0);
		if (call.op == PTRACE_SYSCALL_INFO_ENTRY)
			inside = call.entry.nr == SYS_bind || call.entry.nr == SYS_setsockopt;
	} while (!inside || call.op != PTRACE_SYSCALL_INFO_EXIT);
	return true;
}

/* Not by _exit(), in which TSan waits for a second. */
static void open_and_exit(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	syscall(SYS_exit_group, !devices || !ibv_open_device(devices[0]));
}

TEST(a_process_that_is_stopped_as_it_takes_the_port_keeps_no_other_out)
{
	int steps = 0;
	pid_t traced;

	setenv("VERBATIM_ADDRESS", loopback_address(getpid(), 0), 1);
	traced = fork_bound();
	if (!traced) {
		if (ptrace(PTRACE_TRACEME, 0, 0, 0))
			_exit(EXIT_FAILURE);
		raise(SIGSTOP);
		open_and_exit();
	}
	assert_int_equal(waitpid(traced, NULL, 0), traced);
	assert_ok(ptrace(PTRACE_SETOPTIONS, traced, 0, PTRACE_O_TRACESYSGOOD));
	for (; step_to_socket_call(traced); steps++) {
		const pid_t other = fork_bound();

		if (!other)
			open_and_exit();
		await_child(other);
	}
	assert_true(steps > 2);
}

TEST(another_fabric_cannot_share_the_port)
{
	struct ibv_device **devices;

	start_peer();
	setenv("VERBATIM_ADDRESS", loopback_address(is_peer() ? getppid() : getpid(), 0), 1);
	if (!is_peer())
		open_context();
	barrier();
	if (!is_peer())
		return;
	setenv("VERBATIM_FABRIC", owned_directory(), 1);
	capture_stderr();
	devices = ibv_get_device_list(NULL);
	assert_non_null(devices);
	assert_refused(ibv_open_device(devices[0]), EADDRINUSE);
	assert_contains(captured_stderr(), "is in use");
	ibv_free_device_list(devices);
}
