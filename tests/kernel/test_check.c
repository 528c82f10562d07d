// SPDX-License-Identifier: BSD-2-Clause
/* --check sees the same misuse through the kernel's API. */
#include <stdlib.h>
#include <sys/wait.h>

#include "client.h"

enum {
	FAILED = 66
};

static struct ib_pd *pd;
static struct ib_cq *cq;
static struct ib_qp *qp;
static uint8_t out[64], in[64];

static void connect_loop(void)
{
	pd = new_pd();
	cq = new_cq();
	qp = new_qp(pd, cq, .cap = { 1, 1, 1, 1, 0 });
	connect_qp(qp, qp->qp_num);
}

static void send_and_change(int change)
{
	connect_loop();
	fill_pattern(out, sizeof(out), 1);
	assert_ok(try_recv_bytes(qp, 1, in, sizeof(in)));
	assert_int_equal(in[0], 0xdb);
	assert_ok(try_send_bytes(qp, 7, out, sizeof(out)));
	out[0] += change;
	expect_completion(cq, 1, IB_WC_SUCCESS);
	expect_completion(cq, 7, IB_WC_SUCCESS);
	assert_memory_equal(in + 1, out + 1, sizeof(in) - 1);
}

static void change_a_send(void)
{
	send_and_change(1);
}

static void behave(void)
{
	struct ib_wc wc;

	send_and_change(0);
	assert_ok(try_recv_bytes(qp, 2, in, sizeof(in)));
	set_qp_state(qp, IB_QPS_ERR);
	wc = expect_completion(cq, 2, IB_WC_WR_FLUSH_ERR);
	assert_true(wc.qp == qp && wc.byte_len == 0xdbdbdbdb);
}

static void deregister_under_a_receive(void)
{
	struct ib_mr *mr;
	struct ib_sge sge = { (uintptr_t)in, sizeof(in) };

	connect_loop();
	mr = ib_reg_user_mr(pd, sge.addr, sge.length, sge.addr, IB_ACCESS_LOCAL_WRITE);
	sge.lkey = mr->lkey;
	assert_ok(ib_post_recv(
		qp, &(struct ib_recv_wr){ .wr_id = 7, .sg_list = &sge, .num_sge = 1 }, NULL));
	assert_ok(ib_dereg_mr(mr));
}

static void unmap_behind_a_region(void)
{
	struct scatterlist sg;
	struct ib_mr *mr;

	connect_loop();
	mr = held(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 2));
	sg_init_one(&sg, out, sizeof(out));
	assert_int_equal(ib_map_mr_sg(mr, &sg, ib_dma_map_sg(pd->device, &sg, 1, DMA_TO_DEVICE),
				      NULL, PAGE_SIZE),
			 1);
	assert_ok(ib_post_send(
		qp, &(struct ib_reg_wr){ { .opcode = IB_WR_REG_MR }, mr, mr->lkey }.wr, NULL));
	expect_completion(cq, 0, IB_WC_SUCCESS);
	assert_ok(try_recv_bytes(qp, 1, in, sizeof(in)));
	assert_ok(
		ib_post_send(qp,
			     &(struct ib_send_wr){
				     .sg_list = &(struct ib_sge){ mr->iova, sizeof(out), mr->lkey },
				     .num_sge = 1,
				     .opcode = IB_WR_SEND },
			     NULL));
	ib_dma_unmap_sg(pd->device, &sg, 1, DMA_TO_DEVICE);
	expect_completion(cq, 1, IB_WC_SUCCESS);
}

static void use_a_small_cq(void)
{
	pd = new_pd();
	cq = new_cq();
	new_qp(pd, cq, .cap = { 1, cq->cqe, 1, 1, 0 });
}

static void leak(void)
{
	cq = new_cq();
	disown(cq);
}

static const struct {
	const char *name;
	void (*run)(void);
	int status;
	const char *says;
} scenarios[] = {
	{ "change a send", change_a_send, FAILED, "SEND wr_id 7: its 64 bytes" },
	{ "deregister under a receive", deregister_under_a_receive, FAILED,
	  "error: region in use" },
	{ "unmap behind a region", unmap_behind_a_region, FAILED,
	  "error: DMA after unmap: the device read from" },
	{ "use a small CQ", use_a_small_cq, 0, "warning: CQ too small" },
	{ "leak", leak, 0, "at exit; ib_create_cq made it" },
	{ "behave", behave },
};

TEST_EACH(a_client_that_does, scenarios)
{
	const char *said;
	pid_t child;
	int status;

	if (THREAD_SANITIZED && row->status)
		skip_test("ThreadSanitizer reports the misuse first");
	setenv("VERBATIM_CHECK", "1", 1);
	capture_stderr();
	child = fork_bound();
	if (!child) {
		row->run();
		destroy_all_owned();
		exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	said = captured_stderr();
	if (row->says) {
		assert_contains(said, row->says);
		assert_contains(said, "test_check+0x");
	} else {
		assert_string_equal(said, "");
	}
	assert_int_equal(WEXITSTATUS(status), row->status);
}
