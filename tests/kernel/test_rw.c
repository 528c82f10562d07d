// SPDX-License-Identifier: BSD-2-Clause
/* rdma_rw and the pools. The numbers are those of Linux 6.12's core/rw.c and core/cq.c. */
#include <sys/sysinfo.h>
#include <verbatim/ib_rw.h>

#include "client.h"

enum {
	PAGES = 300,
	CONTEXTS = 3
};

static struct {
	struct ib_qp *qp;
	struct ib_mr *far;
	u8 *near_pages, *far_bytes;
	struct scatterlist sg[PAGES];
	struct ib_cqe cqe;
} rig;

/* Its list has every second page, from the last to the first. */
static void set_up(u32 create_flags)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = held(ib_create_cq(the_device(), NULL, NULL, NULL,
					     &(struct ib_cq_init_attr){ .cqe = 1023 }));

	rig.near_pages = owned_pages(2 * PAGES * PAGE_SIZE);
	rig.far_bytes = owned_pages(PAGES * PAGE_SIZE);
	rig.far = held(ib_reg_user_mr(pd, (uintptr_t)rig.far_bytes, PAGES * PAGE_SIZE,
				      (uintptr_t)rig.far_bytes, ACCESS_ALL));
	rig.qp = new_qp(pd, cq, .cap = { 100, 1, 4, 1, 0, CONTEXTS },
			.sq_sig_type = IB_SIGNAL_REQ_WR, .create_flags = create_flags,
			.port_num = PORT);
	/* mlx5_ib grants more than was asked for. */
	rig.qp->max_write_sge = rig.qp->max_read_sge = 4;
	connect_qp(rig.qp, rig.qp->qp_num);
	sg_init_table(rig.sg, PAGES);
	for (int i = 0; i < PAGES; i++)
		sg_set_buf(&rig.sg[i], rig.near_pages + 2 * (PAGES - 1 - i) * PAGE_SIZE, PAGE_SIZE);
}

static int init(struct rdma_rw_ctx *ctx, u32 entries, u32 offset, enum dma_data_direction direction)
{
	return rdma_rw_ctx_init(ctx, rig.qp, PORT, rig.sg, entries, offset,
				(uintptr_t)rig.far_bytes, rig.far->rkey, direction);
}

static void run(struct rdma_rw_ctx *ctx)
{
	assert_ok(rdma_rw_ctx_post(ctx, rig.qp, PORT, &rig.cqe, NULL));
	expect_completion(rig.qp->send_cq, (uintptr_t)&rig.cqe, IB_WC_SUCCESS);
}

static u8 *near_byte(size_t offset)
{
	return (u8 *)sg_virt(&rig.sg[offset / PAGE_SIZE]) + offset % PAGE_SIZE;
}

static const struct {
	const char *name;
	u32 entries, offset;
	enum dma_data_direction direction;
	int on_mlx5, generic; /* requests */
} transfers[] = {
	{ "one WRITE", 1, 0, DMA_TO_DEVICE, 1, 1 },
	{ "one READ after the offset", 2, PAGE_SIZE + 9, DMA_FROM_DEVICE, 1, 1 },
	{ "WRITEs of four entries", 9, 100, DMA_TO_DEVICE, 3, 3 },
	{ "a READ of three", 3, 0, DMA_FROM_DEVICE, 1, 1 },
	{ "a READ through a region", 5, 100, DMA_FROM_DEVICE, 2, 2 },
	{ "READs through two", PAGES, 0, DMA_FROM_DEVICE, 4, PAGES / 4 },
};

TEST_EACH(a_list_is_moved_by, transfers, ALSO_GENERIC)
{
	const size_t length = row->entries * PAGE_SIZE - row->offset;
	struct rdma_rw_ctx ctx;

	set_up(0);
	/* The second time, regions are invalidated first. */
	for (int round = 0; round < 2; round++) {
		const int requests = init(&ctx, row->entries, row->offset, row->direction);

		fill_pattern(rig.near_pages, 2 * PAGES * PAGE_SIZE, 2 * round);
		fill_pattern(rig.far_bytes, PAGES * PAGE_SIZE, 2 * round + 1);
		assert_int_equal(requests, (on_mlx5() ? row->on_mlx5 : row->generic) +
						   round * rig.qp->mrs_used);
		run(&ctx);
		for (size_t at = 0; at < length; at++)
			if (*near_byte(row->offset + at) != rig.far_bytes[at])
				fail_msg("byte %zu differs", at);
		if (row->direction == DMA_FROM_DEVICE)
			assert_pattern(rig.far_bytes, PAGES * PAGE_SIZE, 2 * round + 1);
		else
			assert_pattern(rig.near_pages, 2 * PAGES * PAGE_SIZE, 2 * round);
		rdma_rw_ctx_destroy(&ctx, rig.qp, PORT, rig.sg, row->entries, row->direction);
		assert_int_equal(rig.qp->mrs_used, 0);
	}
}

TEST(a_qp_gets_room_and_regions_for_its_contexts, ALSO_GENERIC)
{
	struct ib_pd *pd = new_pd();
	struct ib_qp_init_attr *attr =
		QP_ATTR(new_cq(), .cap = { 2, 1, 1, 1, 0, 10 }, .port_num = PORT);
	struct ib_qp *qp = ib_create_qp(pd, attr);

	assert_in_range(attr->cap.max_send_wr, on_mlx5() ? 32 : 12, on_mlx5() ? 128 : 31);
	assert_int_equal(attr->cap.max_rdma_ctxs, 10);
	assert_int_equal(qp->port, PORT);
	assert_uses(pd, on_mlx5() ? 11 : 1);
	assert_ok(ib_destroy_qp(qp));
	assert_uses(pd, 0);
	assert_int_equal(rdma_rw_mr_factor(the_device(), PORT, 257), on_mlx5() ? 2 : 9);
}

TEST(with_no_region_left_a_read_takes_its_entries)
{
	struct rdma_rw_ctx ctx[CONTEXTS + 1];

	set_up(0);
	for (int i = 0; i <= CONTEXTS; i++)
		assert_int_equal(init(&ctx[i], 12, 0, DMA_FROM_DEVICE), i < CONTEXTS ? 2 : 3);
	assert_null(ib_mr_pool_get(rig.qp, &rig.qp->rdma_mrs));
	run(&ctx[CONTEXTS]);
	for (int i = 0; i <= CONTEXTS; i++)
		rdma_rw_ctx_destroy(&ctx[i], rig.qp, PORT, rig.sg, 12, DMA_FROM_DEVICE);
}

TEST(a_list_that_cannot_be_moved_is_refused)
{
	struct rdma_rw_ctx ctx;

	set_up(0);
	assert_int_equal(init(&ctx, 2, 2 * PAGE_SIZE, DMA_TO_DEVICE), -EIO);
	assert_int_equal(init(&ctx, 0, 0, DMA_TO_DEVICE), -EINVAL);
	rig.sg[1].length = 100;
	assert_int_equal(init(&ctx, 5, 0, DMA_FROM_DEVICE), -EINVAL);
	assert_int_equal(rig.qp->mrs_used, 0);
}

TEST(signatures_are_added_and_checked)
{
	struct ib_sig_attrs attrs = {
		.check_mask = 0xff,
		.mem = { IB_SIG_TYPE_T10_DIF,
			 .sig.dif = { .pi_interval = 512, .ref_tag = 7, .ref_remap = true } }
	};
	const u8 last_ref_tag[] = { 0, 0, 0, 7 + 15 };
	u8 *tuples = owned_pages(PAGE_SIZE);
	struct ib_mr_status status;
	struct scatterlist prot;
	struct rdma_rw_ctx ctx;

	set_up(IB_QP_CREATE_INTEGRITY_EN);
	sg_init_one(&prot, tuples, 16 * 8);
	fill_pattern(rig.far_bytes, 2 * PAGE_SIZE, 1);
	for (int round = 0; round < 3; round++) {
		const enum dma_data_direction direction = round ? DMA_TO_DEVICE : DMA_FROM_DEVICE;

		*near_byte(600) ^= round == 2;
		assert_int_equal(rdma_rw_ctx_signature_init(&ctx, rig.qp, PORT, rig.sg, 2, &prot, 1,
							    &attrs, (uintptr_t)rig.far_bytes,
							    rig.far->rkey, direction),
				 round ? 3 : 2);
		run(&ctx);
		assert_ok(ib_check_mr_status(ctx.reg->mr, IB_MR_CHECK_SIG_STATUS, &status));
		assert_int_equal(status.fail_status, round == 2);
		rdma_rw_ctx_destroy_signature(&ctx, rig.qp, PORT, rig.sg, 2, &prot, 1, direction);
	}
	assert_memory_equal(tuples + 15 * 8 + 4, last_ref_tag, 4);
	assert_memory_equal(near_byte(PAGE_SIZE), rig.far_bytes + PAGE_SIZE, PAGE_SIZE);
	assert_int_equal(status.sig_err.err_type, IB_SIG_BAD_GUARD);
}

TEST(cqs_are_shared_until_they_are_full)
{
	struct ib_cq *first = ib_cq_pool_get(the_device(), 4000, 0, IB_POLL_SOFTIRQ), *others[3];

	assert_true(first->shared && first->cqe >= 4096);
	assert_ptr_equal(ib_cq_pool_get(the_device(), first->cqe - 4000, 0, IB_POLL_SOFTIRQ),
			 first);
	others[0] = ib_cq_pool_get(the_device(), 1, 0, IB_POLL_SOFTIRQ);
	others[1] = ib_cq_pool_get(the_device(), 1, 0, IB_POLL_WORKQUEUE);
	others[2] = ib_cq_pool_get(the_device(), 1, 1, IB_POLL_SOFTIRQ);
	assert_true(others[0] != first && others[1] != others[0]);
	assert_int_equal(others[2]->comp_vector, get_nprocs() > 1);
	assert_int_equal(ib_resize_cq(first, 10000), -EOPNOTSUPP);
	assert_int_equal(ib_destroy_cq_user(first, NULL), -EOPNOTSUPP);
	capture_stderr();
	assert_error(ib_cq_pool_get(the_device(), 1, 0, IB_POLL_DIRECT), EINVAL);
	ib_cq_pool_put(others[1], 2);
	assert_int_equal(count_lines(captured_stderr()), 2);
	ib_cq_pool_put(first, first->cqe);
	for (int i = 0; i < 3; i++)
		ib_cq_pool_put(others[i], 1);
}
