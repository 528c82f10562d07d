// SPDX-License-Identifier: BSD-2-Clause
/* Peers that are killed, stopped, exit or fork. */
#include "support/harness.h"

#include <signal.h>
#include <sys/wait.h>

/* A timeout of 0 means for ever, so only noticing the death can end a request. */
#define NO_TIMEOUT .timeout = 0, .retry_cnt = 0

static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} requests[] = {
	{ "SEND", IBV_WR_SEND, 8 },
	{ "WRITE", IBV_WR_RDMA_WRITE, 8 },
	{ "long WRITE", IBV_WR_RDMA_WRITE, 4 * MIB },
	{ "READ", IBV_WR_RDMA_READ, 8 },
	{ "long READ", IBV_WR_RDMA_READ, 4 * MIB },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8 },
};

TEST_EACH(a_request_to_a_killed_peer_fails, requests)
{
	struct endpoint *ep = connected_pair(.size = 4 * MIB, NO_TIMEOUT);

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	kill_peer();
	post_send(ep, row->opcode, .id = 1, .length = row->length);
	post_send(ep, row->opcode, .id = 2, .length = row->length);
	expect_wc(ep->cq, 1, IBV_WC_RETRY_EXC_ERR);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
}

TEST_EACH(a_sleeper_learns_that_its_peer_was_killed, requests)
{
	deny_process_vm();

	struct endpoint *ep = connected_pair(.size = 4 * MIB, NO_TIMEOUT, .channel = true);

	if (is_peer())
		return;
	stop_peer();
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	post_send(ep, row->opcode, .length = row->length);
	kill_peer();
	expect_cq_event(ep->cq);
	expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
}

TEST(death_ends_the_wait_for_a_receive)
{
	struct endpoint *ep = connected_pair(.timeout = 0);

	if (is_peer())
		return;
	post_send(ep, IBV_WR_SEND);
	expect_no_wc(ep->cq);
	kill_peer();
	expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_peer_may_die_before_the_connection_is_made)
{
	start_peer();

	struct endpoint *ep = open_endpoint(.timeout = 0, .retry_cnt = 0);

	exchange_addresses(ep);
	if (is_peer())
		return;
	kill_peer();
	bring_up(ep, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
}

TEST(a_qp_with_nothing_to_send_does_not_notice_a_death)
{
	struct endpoint *ep = connected_pair();

	if (is_peer())
		return;
	post_recv(ep);
	kill_peer();
	expect_no_wc(ep->cq);
	assert_int_equal(state_of(ep->qp), IBV_QPS_RTS);
}

static const struct {
	const char *name;
	enum {
		EXITS,
		EXITS_AT_ONCE,
		CLOSES,
		EXECUTES
	} how;
} departures[] = {
	{ "exit", EXITS },
	{ "_exit", EXITS_AT_ONCE },
	{ "closing the device", CLOSES },
	{ "exec", EXECUTES },
};

TEST_EACH(a_peer_that_leaves_has_acknowledged_what_it_received, departures)
{
	struct endpoint *ep =
		connected_pair(.timeout = row->how == CLOSES ? 14 : 0, .retry_cnt = 0);

	if (is_peer()) {
		post_recv(ep);
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		if (row->how == EXITS)
			exit(0);
		if (row->how == EXITS_AT_ONCE)
			_exit(0);
		unsetenv("LD_PRELOAD");
		if (row->how == EXECUTES)
			assert_ok(execlp("sleep", "sleep", "100", NULL));
		destroy_all_owned();
		return;
	}
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
	if (row->how == EXECUTES)
		kill_peer();
	else if (row->how != CLOSES)
		await_peer_exit();
}

TEST_EACH(a_stopped_peer_is_waited_for, requests, ALSO_WITHOUT_PROCESS_VM)
{
	/* On a card this would give up after 8 ms. */
	struct endpoint *ep = connected_pair(.size = 4 * MIB, .timeout = 10, .retry_cnt = 1);

	post_recv(ep, .length = 8);
	barrier();
	if (is_peer())
		return;
	stop_peer();
	post_send(ep, row->opcode, .length = row->length);
	sleep_ms(3 * QUIET_MS);
	continue_peer();
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

TEST(a_stopped_or_killed_peer_holds_up_no_other)
{
	struct endpoint *eps[2];

	start_peers(2);
	if (is_peer()) {
		connected_endpoint(.size = 4 * MIB);
		return;
	}
	for (int i = 0; i < 2; i++) {
		talk_to(i + 1);
		eps[i] = connected_endpoint(.size = 4 * MIB, NO_TIMEOUT);
	}
	stop_peer();
	post_send(eps[1], IBV_WR_RDMA_WRITE, .length = 4 * MIB);
	complete_send(eps[0], IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 4 * MIB);
	kill_peer();
	complete_send(eps[0], IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 4 * MIB);
	expect_wc(eps[1]->cq, 0, IBV_WC_RETRY_EXC_ERR);
}

static _Noreturn void send_for_ever(struct endpoint *ep)
{
	fill_pattern(ep->buf, MIB, 1);
	for (;;)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = MIB);
}

TEST(senders_killed_in_mid_message_leave_the_receiver_sound)
{
	enum {
		SENDERS = 6
	};
	struct random random = random_stream(0);

	start_peers(SENDERS);
	if (is_peer()) {
		/* Each joins the fabric only after the one before it was killed. */
		barrier();
		send_for_ever(connected_endpoint(.size = MIB));
	}
	for (int rank = 1; rank <= SENDERS; rank++) {
		talk_to(rank);
		barrier();

		struct endpoint *ep = connected_endpoint(.size = MIB);
		struct ibv_wc wc;

		for (int i = 0; i < 50; i++)
			post_recv(ep, .id = i, .length = MIB);
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		usleep(random_between(&random, 0, 300));
		kill_peer();
		set_state(ep->qp, IBV_QPS_ERR);
		for (uint64_t i = 1; i < 50; i++) {
			wc = next_wc(ep->cq);
			assert_int_equal(wc.wr_id, i);
			assert_true(wc.status == IBV_WC_WR_FLUSH_ERR || wc.byte_len == MIB);
		}
		assert_pattern(ep->buf, MIB, 1);
	}
}

static void ping(struct endpoint *ep)
{
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8,
		      .remote_offset = 16);
}

/* Each call may fail, but must return. */
static void misuse_inherited(struct endpoint *ep)
{
	struct ibv_wc wc;

	try_send(ep, IBV_WR_SEND);
	ibv_poll_cq(ep->cq, 1, &wc);
	ibv_modify_qp(ep->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	ibv_destroy_qp(ep->qp);
	ibv_destroy_cq(ep->cq);
	ibv_dereg_mr(ep->mr);
	ibv_dealloc_pd(ep->pd);
	ibv_close_device(ep->context);
}

TEST(a_forked_child_cannot_harm_its_parent)
{
	struct endpoint *ep = connected_pair(.channel = true);

	post_recv(ep, .id = 1);
	ping(ep);
	assert_ok(ibv_req_notify_cq(ep->cq, 0));

	pid_t child = fork_bound();

	if (!child) {
		misuse_inherited(ep);
		_exit(0);
	}
	await_child(child);
	barrier();
	expect_no_cq_event(ep->cq);
	ping(ep);
	barrier();
	post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = 7, .unsignaled = true);
	assert_int_equal(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).imm_data, 7);
}

TEST(a_child_does_not_keep_its_dead_parent_alive)
{
	struct endpoint *ep = connected_pair(NO_TIMEOUT);
	pid_t child = 0;

	ping(ep);
	if (is_peer()) {
		child = fork();
		if (!child) {
			sleep_ms(2 * DEADLINE_MS);
			_exit(0);
		}
	}
	exchange(child);
	if (is_peer())
		return;
	assert_true(child > 0);
	kill_peer();
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
	assert_ok(kill(child, SIGKILL));
}

TEST(an_inherited_context_allows_local_allocation_only)
{
	struct endpoint *ep = open_endpoint();
	pid_t child = fork_bound();

	if (!child) {
		struct ibv_pd *pd = owned(ibv_alloc_pd(ep->context));

		destroy(owned(
			ibv_alloc_dm(ep->context, &(struct ibv_alloc_dm_attr){ .length = 64 })));
		assert_refused(ibv_reg_mr(pd, ep->buf, 8, ACCESS_ALL), EPERM);
		destroy(pd);
		_exit(0);
	}
	await_child(child);
}

/* TSan ends a program that starts a thread after a fork from several threads. */
#if !THREAD_SANITIZED
TEST(a_forked_child_can_open_the_device_anew_and_reach_its_parent, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *older = open_endpoint();

	connect_locally(older, older);
	ping(older);

	struct endpoint *ep = connected_pair();

	assert_int_not_equal(ep->local.qpn, ep->remote.qpn);
	ping(ep);
	barrier();
	if (is_peer())
		_exit(0);
	await_peer_exit();
	ping(older);
}
#endif

TEST(the_fork_calls_have_nothing_to_do)
{
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
	assert_ok(ibv_fork_init());
}

TEST(after_a_fork_data_still_lands_in_the_parent, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();
	pid_t child;

	fill_pattern(ep->buf, 100, my_rank());
	child = fork_bound();
	if (!child) {
		sleep_ms(2 * QUIET_MS);
		assert_zero(ep->buf + 100, 100);
		_exit(0);
	}
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 100, .remote_offset = 100);
	barrier();
	assert_pattern(ep->buf + 100, 100, !my_rank());
	await_child(child);
}

/* Every two processes call each other at about the same time. */
TEST(many_processes_connect_all_to_all)
{
	struct endpoint *eps[MAX_RANKS];

	start_peers(MAX_RANKS - 1);

	struct endpoint *own = eps[my_rank()] = open_endpoint(.size = MIB);

	for (int rank = 0; rank < MAX_RANKS; rank++) {
		if (rank == my_rank())
			continue;
		talk_to(rank);
		eps[rank] = open_endpoint(.pd = own->pd, .cq = own->cq, .size = MIB);
		fill_pattern(eps[rank]->buf, MIB / 2, my_rank());
		exchange_addresses(eps[rank]);
	}
	connect_locally(own, own);
	fill_pattern(own->buf, MIB / 2, my_rank());
	for (int rank = 0; rank < MAX_RANKS; rank++) {
		bring_up(eps[rank], IBV_QPS_RTS);
		post_recv(eps[rank], .id = rank, .offset = MIB / 2, .length = MIB / 2);
	}
	for (int rank = 0; rank < MAX_RANKS; rank++) {
		if (rank != my_rank()) {
			talk_to(rank);
			barrier();
		}
		post_send(eps[rank], IBV_WR_SEND, .length = MIB / 2, .unsignaled = true);
	}
	for (int i = 0; i < MAX_RANKS; i++) {
		struct ibv_wc wc = next_wc(own->cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_pattern(eps[wc.wr_id]->buf + MIB / 2, MIB / 2, wc.wr_id);
	}
}
