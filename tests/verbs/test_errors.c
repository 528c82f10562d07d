// SPDX-License-Identifier: BSD-2-Clause
/* Bad keys, rights, ranges and lengths: the status on each side, and that no memory changes. */
#include "support/harness.h"

#define SIZE 4096
#define LENGTH 100

enum fault {
	UNKNOWN_KEY,
	DEREGISTERED_KEY,
	KEY_OF_ANOTHER_PD,
	ENDS_TOO_LATE,
	STARTS_TOO_EARLY,
	WRAPS_AROUND,
	KEY_LACKS_RIGHT,
	QP_LACKS_RIGHT,
	MISALIGNED,
};

struct bad_request {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum fault fault;
};

#define ROW(opcode, fault)                                 \
	{                                                  \
#opcode " " #fault, IBV_WR_##opcode, fault \
	}
#define KEY_FAULTS(opcode)                                                                       \
	ROW(opcode, UNKNOWN_KEY), ROW(opcode, DEREGISTERED_KEY), ROW(opcode, KEY_OF_ANOTHER_PD), \
		ROW(opcode, ENDS_TOO_LATE), ROW(opcode, STARTS_TOO_EARLY),                       \
		ROW(opcode, WRAPS_AROUND)

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static uint32_t length_for(enum ibv_wr_opcode opcode)
{
	return is_atomic(opcode) ? 8 : LENGTH;
}

static unsigned int right_for(enum ibv_wr_opcode opcode)
{
	if (is_atomic(opcode))
		return IBV_ACCESS_REMOTE_ATOMIC;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

/* Registers the middle of the buffer, and describes a use of it that has the fault. */
static struct ibv_sge faulty_use(struct endpoint *ep, enum fault fault, uint32_t length,
				 unsigned int rights_left, bool remote)
{
	const size_t start = 1024, size = 1023;
	struct ibv_pd *pd = fault == KEY_OF_ANOTHER_PD ? owned(ibv_alloc_pd(ep->context)) : ep->pd;
	struct ibv_mr *mr = owned(ibv_reg_mr(pd, ep->buf + start, size,
					     fault == KEY_LACKS_RIGHT ? rights_left : ACCESS_ALL));
	struct ibv_sge use = { (uintptr_t)mr->addr, length, remote ? mr->rkey : mr->lkey };

	if (fault == UNKNOWN_KEY)
		use.lkey = BAD_KEY;
	if (fault == DEREGISTERED_KEY) {
		destroy(mr);
		owned(ibv_reg_mr(pd, ep->buf + start, size, ACCESS_ALL));
	}
	if (fault == ENDS_TOO_LATE)
		use.addr += size - length + 1;
	if (fault == STARTS_TOO_EARLY)
		use.addr -= 8;
	if (fault == WRAPS_AROUND)
		use.addr = UINT64_MAX - 7;
	if (fault == MISALIGNED)
		use.addr += 4;
	return use;
}

static struct endpoint *patterned(struct endpoint *ep)
{
	fill_pattern(ep->buf, SIZE, my_rank());
	barrier();
	return ep;
}

static void check_aftermath(struct endpoint *ep, enum ibv_qp_state state)
{
	barrier();
	assert_int_equal(state_of(ep->qp), state);
	assert_pattern(ep->buf, SIZE, my_rank());
}

static const struct bad_request remote_faults[] = {
	KEY_FAULTS(RDMA_WRITE),
	KEY_FAULTS(RDMA_READ),
	KEY_FAULTS(ATOMIC_FETCH_AND_ADD),
	ROW(RDMA_WRITE, KEY_LACKS_RIGHT),
	ROW(RDMA_READ, KEY_LACKS_RIGHT),
	ROW(ATOMIC_CMP_AND_SWP, KEY_LACKS_RIGHT),
	ROW(RDMA_WRITE, QP_LACKS_RIGHT),
	ROW(RDMA_READ, QP_LACKS_RIGHT),
	ROW(ATOMIC_FETCH_AND_ADD, QP_LACKS_RIGHT),
	ROW(ATOMIC_FETCH_AND_ADD, MISALIGNED),
	ROW(ATOMIC_CMP_AND_SWP, MISALIGNED),
};

TEST_EACH(a_remote_fault_fails_both_sides, remote_faults, ALSO_WITHOUT_PROCESS_VM)
{
	bool invalid = row->fault == QP_LACKS_RIGHT || row->fault == MISALIGNED;
	unsigned int others = ACCESS_REMOTE & ~right_for(row->opcode);
	struct endpoint *ep = patterned(
		connected_pair(.qp_access = row->fault == QP_LACKS_RIGHT ? others : ACCESS_REMOTE));
	struct ibv_sge target = faulty_use(ep, row->fault, length_for(row->opcode),
					   IBV_ACCESS_LOCAL_WRITE | others, true);

	/* A good request first, so that the bad one meets a connection that is in full swing. */
	if (others & IBV_ACCESS_REMOTE_READ && !is_peer())
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = SIZE, .length = 8);
	post_recv(ep, .id = 3);
	exchange(target);
	if (is_peer()) {
		expect_event(ep->context, invalid ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_ACCESS_ERR,
			     ep->qp);
	} else {
		ep->remote.addr = target.addr;
		complete_send(ep, invalid ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_ACCESS_ERR,
			      row->opcode, .id = 1, .length = target.length, .rkey = target.lkey,
			      .compare_add = 1, .unsignaled = true);
	}
	expect_wc(ep->cq, 3, IBV_WC_WR_FLUSH_ERR);
	check_aftermath(ep, IBV_QPS_ERR);
	assert_false(is_readable(ep->context->async_fd, 0));
}

static const struct bad_request local_faults[] = {
	KEY_FAULTS(SEND),
	KEY_FAULTS(RDMA_WRITE),
	KEY_FAULTS(RDMA_READ),
	ROW(RDMA_READ, KEY_LACKS_RIGHT),
	ROW(ATOMIC_CMP_AND_SWP, UNKNOWN_KEY),
	ROW(ATOMIC_CMP_AND_SWP, KEY_LACKS_RIGHT),
};

TEST_EACH(a_local_fault_fails_only_the_requester, local_faults)
{
	struct endpoint *ep = patterned(connected_pair());
	struct ibv_sge source = faulty_use(ep, row->fault, length_for(row->opcode), 0, false);

	if (is_peer()) {
		post_recv(ep, .length = SIZE);
	} else {
		struct ibv_wc wc = complete_send(ep, IBV_WC_LOC_PROT_ERR, row->opcode, .id = 1,
						 .sges = &source, .sge_count = 1);

		assert_int_equal(wc.qp_num, ep->local.qpn);
	}
	check_aftermath(ep, is_peer() ? IBV_QPS_RTS : IBV_QPS_ERR);
}

static const struct bad_request receive_faults[] = { KEY_FAULTS(SEND), ROW(SEND, KEY_LACKS_RIGHT) };

TEST_EACH(a_bad_receive_fails_both_sides, receive_faults)
{
	struct endpoint *ep = patterned(connected_pair());
	struct ibv_sge room = faulty_use(ep, row->fault, LENGTH, 0, false);

	if (is_peer()) {
		post_recv(ep, .sges = &room, .sge_count = 1);
		expect_wc(ep->cq, 0, IBV_WC_LOC_PROT_ERR);
	} else {
		complete_send(ep, IBV_WC_REM_OP_ERR, IBV_WR_SEND, .length = LENGTH);
	}
	check_aftermath(ep, IBV_QPS_ERR);
	assert_false(is_readable(ep->context->async_fd, 0));
}

static const struct {
	const char *name;
	uint32_t room;
} small_receives[] = { { "no room", 0 }, { "64 bytes", 64 }, { "a long one", 200 * KIB } };

TEST_EACH(a_receive_one_byte_too_small_fails_both_sides, small_receives)
{
	struct endpoint *ep = connected_pair(.size = MIB);

	if (is_peer()) {
		post_recv(ep, .id = 1, .length = row->room);
		post_recv(ep, .id = 2, .length = MIB);
		expect_wc(ep->cq, 1, IBV_WC_LOC_LEN_ERR);
		expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
		assert_zero(ep->buf + row->room, 64);
	} else {
		fill_pattern(ep->buf, row->room + 1, 1);
		complete_send(ep, IBV_WC_REM_INV_REQ_ERR, IBV_WR_SEND, .length = row->room + 1);
	}
	assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
}

TEST(a_long_write_that_ends_too_late_changes_nothing)
{
	struct endpoint *ep = connected_pair(.size = 2 * MIB);

	if (!is_peer()) {
		fill_pattern(ep->buf, 2 * MIB, 1);
		complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .length = 2 * MIB,
			      .remote_offset = 1);
	}
	barrier();
	if (is_peer())
		assert_zero(ep->buf, 2 * MIB);
}

TEST(a_bad_key_late_in_a_list_sends_nothing)
{
	struct endpoint *ep = patterned(connected_pair(.size = 2 * MIB));
	struct ibv_sge list[] = { sge_at(ep, 0, MIB), { (uintptr_t)ep->buf, 1, BAD_KEY } };

	if (!is_peer())
		complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_RDMA_WRITE, .sges = list,
			      .sge_count = 2);
	check_aftermath(ep, is_peer() ? IBV_QPS_RTS : IBV_QPS_ERR);
}

TEST(a_write_with_immediate_and_a_bad_key_fails_both_sides)
{
	struct endpoint *ep = patterned(connected_pair());

	if (is_peer()) {
		post_recv(ep);
		assert_int_not_equal(next_wc(ep->cq).status, IBV_WC_SUCCESS);
	} else {
		complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE_WITH_IMM,
			      .length = LENGTH, .rkey = BAD_KEY);
	}
	check_aftermath(ep, IBV_QPS_ERR);
}

TEST(an_atomic_needs_eight_bytes_for_its_result, ONLY_GENERIC)
{
	struct endpoint *ep = patterned(connected_pair());

	if (!is_peer())
		complete_send(ep, IBV_WC_LOC_LEN_ERR, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 4,
			      .compare_add = 1);
	check_aftermath(ep, is_peer() ? IBV_QPS_RTS : IBV_QPS_ERR);
}

TEST(a_right_taken_from_a_running_qp_is_gone_at_once)
{
	struct endpoint *ep = connected_pair();
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_READ };

	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
	barrier();
	assert_ok(ibv_modify_qp(ep->qp, &attr, IBV_QP_ACCESS_FLAGS));
	barrier();
	if (!is_peer())
		complete_send(ep, IBV_WC_REM_INV_REQ_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

static const struct {
	const char *name;
	uint32_t lkey, rkey;
	enum ibv_wc_status status;
} failing_requests[] = {
	{ "local", BAD_KEY, 0, IBV_WC_LOC_PROT_ERR },
	{ "remote", 0, BAD_KEY, IBV_WC_REM_ACCESS_ERR },
};

TEST_EACH(work_before_an_error_succeeds_and_work_after_it_does_not_run, failing_requests,
	  ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.size = 8 * MIB);

	if (is_peer()) {
		barrier();
		assert_pattern(ep->buf, 8, 1);
		assert_zero(ep->buf + 8, 16);
		return;
	}
	fill_pattern(ep->buf, 8, 1);
	stop_peer();
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 0, .length = 8);
	post_send(ep, IBV_WR_RDMA_READ, .id = 1, .offset = MIB, .length = 4 * MIB,
		  .remote_offset = MIB);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .remote_offset = 8,
		  .lkey = row->lkey, .rkey = row->rkey);
	post_send(ep, IBV_WR_RDMA_WRITE, .id = 3, .length = 8, .remote_offset = 16);
	continue_peer();
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 2, row->status);
	expect_wc(ep->cq, 3, IBV_WC_WR_FLUSH_ERR);
	barrier();
}

TEST(a_failed_connection_disturbs_no_other_and_can_be_made_anew)
{
	struct endpoint *failing = connected_pair();
	struct endpoint *other = connected_endpoint(.pd = failing->pd, .cq = failing->cq);

	if (is_peer())
		expect_event(failing->context, IBV_EVENT_QP_ACCESS_ERR, failing->qp);
	else
		complete_send(failing, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_READ, .length = 8,
			      .rkey = BAD_KEY);
	complete_send(other, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8, .remote_offset = 8);
	set_state(failing->qp, IBV_QPS_RESET);
	connect_endpoint(failing);
	complete_send(failing, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8, .remote_offset = 8);
}

TEST(unequal_path_mtus_fail_on_the_first_long_message, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.mtu = is_peer() ? IBV_MTU_1024 : IBV_MTU_4096);

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1024);
	complete_send(ep, IBV_WC_REM_INV_REQ_ERR, IBV_WR_RDMA_WRITE, .length = 1025);
}

TEST(a_responder_without_max_dest_rd_atomic_answers_no_read, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.rd_atomic = is_peer() ? 0 : 1);

	if (!is_peer())
		complete_send(ep, IBV_WC_REM_INV_REQ_ERR, IBV_WR_RDMA_READ, .length = 8);
}
