// SPDX-License-Identifier: BSD-2-Clause
/* What a poll does with libmlx5. The functions named are in rdma-core's providers/mlx5/cq.c. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "support/harness.h"

#define UNTOUCHED 0x5a5a5a5a

static struct endpoint *a, *b;

#define connect_two(...) \
	(a = open_endpoint(__VA_ARGS__), b = open_endpoint(__VA_ARGS__), connect_locally(a, b))

static struct ibv_wc poll_into_rubbish(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	memset(&wc, 0x5a, sizeof(wc));
	await_true(ibv_poll_cq(cq, 1, &wc) == 1);
	return wc;
}

/* mlx5_parse_cqe() */
TEST(a_failure_has_few_fields)
{
	struct ibv_wc wc;

	connect_two();
	post_recv(b, .id = 1, .length = 8);
	set_state(b->qp, IBV_QPS_ERR);
	wc = poll_into_rubbish(b->cq);
	assert_true(wc.wr_id == 1 && wc.status == IBV_WC_WR_FLUSH_ERR &&
		    wc.qp_num == b->qp->qp_num);
	assert_true(wc.vendor_err != UNTOUCHED && !wc.wc_flags);
	assert_true(wc.opcode == UNTOUCHED && wc.byte_len == UNTOUCHED && wc.src_qp == UNTOUCHED);
}

/* handle_good_req(), handle_responder() */
static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t byte_len;
	unsigned int flags;
} requests[] = {
	{ "SEND", IBV_WR_SEND, UNTOUCHED },
	{ "SEND with immediate data", IBV_WR_SEND_WITH_IMM, UNTOUCHED, IBV_WC_WITH_IMM },
	{ "WRITE", IBV_WR_RDMA_WRITE, UNTOUCHED },
	{ "WRITE with immediate data", IBV_WR_RDMA_WRITE_WITH_IMM, UNTOUCHED, IBV_WC_WITH_IMM },
	{ "READ", IBV_WR_RDMA_READ, 8 },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8 },
};

TEST_EACH(a_success_has_those_of_its_kind, requests)
{
	struct ibv_wc wc;

	connect_two();
	post_recv(b, .length = 8);
	post_send(a, row->opcode, .length = 8, .imm = 7);
	wc = poll_into_rubbish(a->cq);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.byte_len, row->byte_len);
	assert_int_equal(wc.wc_flags, row->flags);
	assert_true(wc.vendor_err == UNTOUCHED && wc.imm_data == UNTOUCHED &&
		    wc.src_qp == UNTOUCHED);
	if (row->opcode != IBV_WR_SEND && !row->flags)
		return;
	wc = poll_into_rubbish(b->cq);
	assert_true(wc.byte_len == 8 && wc.vendor_err == UNTOUCHED);
	assert_int_equal(wc.imm_data, row->flags ? 7 : UNTOUCHED);
}

static struct ibv_cq_ex *extended_cq(uint64_t wc_flags)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 16, .wc_flags = wc_flags };

	return owned(ibv_create_cq_ex(open_context(), &attr));
}

/* mlx5_cq_read_wc_opcode() knows no error CQE. */
TEST(an_extended_cq_takes_a_flushed_receive_for_a_send)
{
	struct ibv_cq_ex *cq = extended_cq(0);

	a = open_endpoint(.cq = ibv_cq_ex_to_cq(cq));
	connect_locally(a, a);
	post_recv(a, .length = 8);
	set_state(a->qp, IBV_QPS_ERR);
	await_true(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }) == 0);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_SEND);
	ibv_end_poll(cq);
}

/* mlx5_cq_fill_pfns() */
TEST(reading_a_field_that_was_not_asked_for_ends_the_program)
{
	pid_t child;
	int status;

	capture_stderr();
	child = fork_bound();
	if (!child) {
		signal(SIGABRT, SIG_DFL);
		ibv_wc_read_qp_num(extended_cq(IBV_WC_EX_WITH_BYTE_LEN));
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_contains(captured_stderr(), "not among the CQ's wc_flags");
	assert_true(WIFSIGNALED(status));
}

/* handle_responder(); in Linux, configure_responder_scat_cqe() and configure_requester_scat_cqe()
 */
static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	bool in_completion, signal_all;
	const char *variable, *value;
} short_ones[] = {
	{ "one byte", IBV_QPT_RC, IBV_WR_SEND, 1, true },
	{ "32 bytes", IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, 32, true },
	{ "33 bytes", IBV_QPT_RC, IBV_WR_SEND, 33 },
	{ "on UC", IBV_QPT_UC, IBV_WR_SEND, 32, true },
	{ "64 bytes in a long CQE", IBV_QPT_RC, IBV_WR_SEND, 64, true, false, "MLX5_CQE_SIZE",
	  "128" },
	{ "65 bytes in a long CQE", IBV_QPT_RC, IBV_WR_SEND, 65, false, false, "MLX5_CQE_SIZE",
	  "128" },
	{ "when it is turned off", IBV_QPT_RC, IBV_WR_SEND, 8, false, false, "MLX5_SCATTER_TO_CQE",
	  "0" },
	{ "on the generic model", IBV_QPT_RC, IBV_WR_SEND, 8, false, false, "VERBATIM_MODEL",
	  "generic" },
	{ "a READ", IBV_QPT_RC, IBV_WR_RDMA_READ, 32 },
	{ "a READ with sq_sig_all", IBV_QPT_RC, IBV_WR_RDMA_READ, 32, true, true },
	{ "an atomic with sq_sig_all", IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, true, true },
};

/* The region lies at @real, and has the address of @decoy for its iova. */
TEST_EACH(a_short_message_is_copied_by_the_poll_and_to_a_pointer, short_ones)
{
	const bool fetches = row->opcode >= IBV_WR_RDMA_READ;
	uint8_t *real = owned_pages(100), *decoy = owned_pages(100);
	struct ibv_sge sge = { (uintptr_t)decoy, row->length };

	if (row->variable)
		setenv(row->variable, row->value, 1);
	connect_two(.type = row->type, .signal_all = row->signal_all);
	sge.lkey = owned(ibv_reg_mr_iova(b->pd, real, 100, sge.addr, ACCESS_ALL))->lkey;
	fill_pattern(a->buf, row->length, 1);
	/* The second takes the fast path. */
	for (int round = 0; round < 2; round++) {
		if (fetches) {
			post_send(b, row->opcode, .sges = &sge, .sge_count = 1);
		} else {
			post_recv(b, .sges = &sge, .sge_count = 1);
			complete_send(a, IBV_WC_SUCCESS, row->opcode, .length = row->length);
		}
		expect_no_wc(a->cq);
		assert_zero(decoy, 100);
		expect_wc(b->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(row->in_completion ? decoy : real, row->length, 1);
		memset(row->in_completion ? decoy : real, 0, row->length);
		assert_zero(row->in_completion ? real : decoy, 100);
	}
}

/* qp.c: copy_to_scat() */
TEST(a_short_message_may_span_entries_and_skip_the_null_region)
{
	struct ibv_sge list[3];

	connect_two();
	list[0] = sge_at(b, 0, 8);
	list[1] = (struct ibv_sge){ 0, 8, owned(ibv_alloc_null_mr(b->pd))->lkey };
	list[2] = sge_at(b, 16, 100);
	fill_pattern(a->buf, 24, 1);
	post_recv(b, .sges = list, .sge_count = 3);
	post_send(a, IBV_WR_SEND, .length = 24);
	expect_wc(b->cq, 0, IBV_WC_SUCCESS);
	memset(a->buf + 8, 0, 8);
	assert_memory_equal(b->buf, a->buf, 32);
}

TEST(unpolled_short_messages_survive_a_resize_and_the_end_of_a_neighbour)
{
	struct endpoint *neighbour;

	connect_two(.cqe = 15);
	neighbour = open_endpoint(.pd = b->pd, .cq = b->cq);
	connect_locally(neighbour, neighbour);
	for (int i = 0; i < 4; i++) {
		fill_pattern(a->buf, 32, i);
		post_recv(b, .id = i, .offset = 32UL * i, .length = 32);
		complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 32);
		post_send(neighbour, IBV_WR_RDMA_WRITE);
	}
	destroy(neighbour->qp);
	assert_ok(ibv_resize_cq(b->cq, 100));
	for (int i = 0; i < 4; i++) {
		expect_wc(b->cq, i, IBV_WC_SUCCESS);
		assert_pattern(b->buf + 32L * i, 32, i);
	}
}

TEST(where_libmlx5_would_crash_on_the_pointer_the_completion_fails_and_says_why)
{
	struct ibv_sge sge = { 8, 8 };

	connect_two();
	sge.lkey = owned(ibv_reg_mr_iova(b->pd, b->buf, 100, 0, ACCESS_ALL))->lkey;
	post_recv(b, .sges = &sge, .sge_count = 1);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	capture_stderr();
	expect_wc(b->cq, 0, IBV_WC_LOC_PROT_ERR);
	assert_contains(captured_stderr(), "MLX5_SCATTER_TO_CQE=0");
}
