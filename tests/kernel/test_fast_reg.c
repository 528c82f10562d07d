// SPDX-License-Identifier: BSD-2-Clause
/* Scatterlists, their mapping into regions, and fast registration. */
#include "client.h"

#define PAGE 4096U

struct piece {
	u32 offset, length; /* in the test's memory */
};

/* Returns the number of entries: up to the first piece of length 0. */
static int build_list(struct scatterlist *sg, char *memory, const struct piece *pieces)
{
	int count = 0;

	while (pieces[count].length)
		count++;
	sg_init_table(sg, count);
	for (int i = 0; i < count; i++)
		sg_set_buf(&sg[i], memory + pieces[i].offset, pieces[i].length);
	assert_int_equal(ib_dma_map_sg(the_device(), sg, count, DMA_BIDIRECTIONAL), count);
	return count;
}

static const struct {
	const char *name;
	enum ib_mr_type type;
	u32 room, offset;
	struct piece pieces[4];
	int mapped;
	u32 length, offset_after;
} mappings[] = {
	{ "whole_pages",
	  IB_MR_TYPE_MEM_REG,
	  4,
	  0,
	  { { 3 * PAGE, PAGE }, { 0, 2 * PAGE } },
	  2,
	  3 * PAGE,
	  0 },
	{ "ragged_ends",
	  IB_MR_TYPE_MEM_REG,
	  4,
	  0,
	  { { 2 * PAGE + 96, 4000 }, { 0, 10 } },
	  2,
	  4010,
	  0 },
	{ "touching",
	  IB_MR_TYPE_MEM_REG,
	  2,
	  0,
	  { { 0, 100 }, { 100, 100 }, { 200, PAGE } },
	  3,
	  PAGE + 200,
	  0 },
	{ "gap_after", IB_MR_TYPE_MEM_REG, 4, 0, { { 0, 100 }, { PAGE, 100 } }, 1, 100, 0 },
	{ "gap_before",
	  IB_MR_TYPE_MEM_REG,
	  4,
	  0,
	  { { 0, PAGE }, { 2 * PAGE + 8, 100 } },
	  1,
	  PAGE,
	  0 },
	{ "offset", IB_MR_TYPE_MEM_REG, 4, PAGE + 5, { { 0, 2 * PAGE } }, 1, PAGE - 5, 0 },
	{ "full_inside_an_entry",
	  IB_MR_TYPE_MEM_REG,
	  2,
	  0,
	  { { 4 * PAGE, PAGE }, { 0, 3 * PAGE } },
	  1,
	  2 * PAGE,
	  PAGE },
	{ "full_inside_the_first", IB_MR_TYPE_MEM_REG, 1, 0, { { 96, 2 * PAGE } }, 0, 4000, 4000 },
	{ "gaps_allowed",
	  IB_MR_TYPE_SG_GAPS,
	  3,
	  1,
	  { { 500, 7 }, { 3, 100 }, { PAGE - 1, 2 } },
	  3,
	  108,
	  0 },
	{ "gaps_full", IB_MR_TYPE_SG_GAPS, 1, 0, { { 500, 7 }, { 3, 100 } }, 1, 7, 0 },
};

static int try_register(struct ib_qp *qp, struct ib_mr *mr, int access)
{
	const struct ib_reg_wr wr = { { .opcode = IB_WR_REG_MR }, mr, mr->rkey, access };

	return ib_post_send(qp, &wr.wr, NULL);
}

TEST(an_atomic_acts_on_the_page_itself)
{
	char *memory = owned_pages(4 * PAGE);
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq);
	struct endpoint *ep = verbs_partner(qp);
	struct ib_mr *mr = held(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 2));
	struct scatterlist sg[2];

	build_list(sg, memory,
		   (struct piece[]){ { 3 * PAGE + 64, PAGE - 64 }, { 0, PAGE }, { 0 } });
	assert_int_equal(ib_map_mr_sg(mr, sg, 2, NULL, PAGE), 2);
	assert_ok(try_register(qp, mr, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_ATOMIC));
	expect_completion(cq, 0, IB_WC_SUCCESS);
	ep->remote.addr = mr->iova;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8,
		      .compare_add = 5, .rkey = mr->rkey, .remote_offset = PAGE - 64 + 16);
	assert_int_equal(peek_word(memory + 16), 5);
}

TEST_EACH(a_peer_reads_the_longest_prefix_that_fits, mappings)
{
	char *memory = owned_pages(8 * PAGE);
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq);
	struct endpoint *ep = verbs_partner(qp);
	struct ib_mr *mr = held(ib_alloc_mr(pd, row->type, row->room));
	struct scatterlist sg[4];
	const int count = build_list(sg, memory, row->pieces);
	u32 offset = row->offset, read = 0;

	fill_pattern(memory, 8 * PAGE, 1);
	assert_int_equal(ib_map_mr_sg(mr, sg, count, &offset, PAGE), row->mapped);
	assert_int_equal(mr->length, row->length);
	assert_int_equal(offset, row->offset_after);
	assert_int_equal(mr->iova, (uintptr_t)memory + row->pieces[0].offset + row->offset);
	assert_ok(try_register(qp, mr, IB_ACCESS_REMOTE_READ));
	assert_int_equal(expect_completion(cq, 0, IB_WC_SUCCESS).opcode, IB_WC_REG_MR);

	ep->remote.addr = mr->iova;
	ep->remote.rkey = mr->rkey;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = row->length);
	for (int i = 0; read < row->length; i++) {
		const u32 skip = i ? 0 : row->offset, rest = row->pieces[i].length - skip;
		const u32 length = rest < row->length - read ? rest : row->length - read;

		assert_memory_equal(ep->buf + read, memory + row->pieces[i].offset + skip, length);
		read += length;
	}
	complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_READ, .length = row->length + 1);
}

static u64 pages[4];
static int page_count, page_room;

static int collect_page(struct ib_mr *mr, u64 address)
{
	(void)mr;
	if (page_count == page_room)
		return -ENOSPC;
	pages[page_count++] = address;
	return 0;
}

TEST(the_walk_names_each_page_once)
{
	char *memory = owned_pages(8 * PAGE);
	struct ib_mr mr = { .page_size = PAGE };
	struct scatterlist first[3], second[1];
	u32 offset = 11;

	build_list(first, memory,
		   (struct piece[]){ { 8, 10 }, { 18, 2 * PAGE - 18 }, { 0, 1 }, { 0 } });
	build_list(second, memory, (struct piece[]){ { 5 * PAGE, 1 }, { 0 } });
	sg_chain(first, 3, second);
	assert_int_equal(sg_nents(first), 3);

	assert_int_equal(ib_sg_to_pages(&mr, first, 3, NULL, collect_page), -ENOSPC);
	page_room = 4;
	assert_int_equal(ib_sg_to_pages(&mr, first, 3, NULL, collect_page), 3);
	assert_int_equal(page_count, 3);
	assert_int_equal(pages[0], (uintptr_t)memory);
	assert_int_equal(pages[1], (uintptr_t)memory + PAGE);
	assert_int_equal(pages[2], (uintptr_t)memory + 5 * PAGE);
	assert_int_equal(mr.length, 2 * PAGE - 8 + 1);
	assert_int_equal(ib_sg_to_pages(&mr, first, 0, NULL, collect_page), -EINVAL);
	assert_int_equal(ib_sg_to_pages(&mr, first, 3, &offset, collect_page), -EINVAL);
}

struct target {
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct ib_mr *mr;
	struct endpoint *ep;
	char *memory;
};

/* A region over two pages in reverse order, that is mapped but not yet registered. */
static struct target mapped_target(void)
{
	struct target target = { .memory = owned_pages(2 * PAGE) };
	struct ib_pd *pd = new_pd();
	struct scatterlist sg[2];

	target.cq = new_cq();
	target.mr = held(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 2));
	target.qp = new_qp(pd, target.cq);
	target.ep = verbs_partner(target.qp);
	build_list(sg, target.memory, (struct piece[]){ { PAGE, PAGE }, { 0, PAGE }, { 0 } });
	assert_int_equal(ib_map_mr_sg_zbva(target.mr, sg, 2, NULL, PAGE), 2);
	target.ep->remote.addr = 0;
	target.ep->remote.rkey = target.mr->rkey;
	return target;
}

static void register_for_writing(const struct target *target, enum ib_wc_status status)
{
	assert_ok(try_register(target->qp, target->mr,
			       IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE));
	expect_completion(target->cq, 0, status);
}

TEST(a_mapped_region_is_not_yet_valid)
{
	const struct target target = mapped_target();

	complete_send(target.ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(an_invalidated_region_comes_back_under_a_new_key, ALSO_WITHOUT_PROCESS_VM)
{
	const struct target target = mapped_target();
	const struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV,
					       .ex.invalidate_rkey = target.mr->rkey };
	struct endpoint *ep = target.ep;

	register_for_writing(&target, IB_WC_SUCCESS);
	assert_ok(ib_post_send(target.qp, &invalidate, NULL));
	assert_int_equal(expect_completion(target.cq, 0, IB_WC_SUCCESS).opcode, IB_WC_LOCAL_INV);
	ib_update_fast_reg_key(target.mr, ib_inc_rkey(target.mr->rkey));
	register_for_writing(&target, IB_WC_SUCCESS);

	fill_pattern(ep->buf, 2 * PAGE, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 2 * PAGE,
		      .rkey = target.mr->rkey);
	assert_memory_equal(target.memory + PAGE, ep->buf, PAGE);
	assert_memory_equal(target.memory, ep->buf + PAGE, PAGE);
	complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(a_peer_invalidates_a_region_with_a_send)
{
	const struct target target = mapped_target();
	struct ib_wc wc;

	register_for_writing(&target, IB_WC_SUCCESS);
	assert_ok(try_recv_bytes(target.qp, 1, target.memory, 0));
	complete_send(target.ep, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_INV, .imm = target.mr->rkey);
	wc = expect_completion(target.cq, 1, IB_WC_SUCCESS);
	assert_true(wc.wc_flags & IB_WC_WITH_INVALIDATE);
	assert_int_equal(wc.ex.invalidate_rkey, target.mr->rkey);
	complete_send(target.ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(a_valid_region_cannot_be_registered_again)
{
	const struct target target = mapped_target();

	register_for_writing(&target, IB_WC_SUCCESS);
	capture_stderr();
	register_for_writing(&target, IB_WC_MW_BIND_ERR);
	assert_contains(captured_stderr(), "invalidate it first");
}

TEST(a_region_may_go_while_its_registration_waits)
{
	const struct target target = mapped_target();

	assert_ok(try_send_bytes(target.qp, 1, target.memory, 0));
	assert_ok(try_register(target.qp, target.mr, 0));
	destroy(target.mr);
	post_recv(target.ep, .id = 1);
	expect_completion(target.cq, 1, IB_WC_SUCCESS);
	expect_completion(target.cq, 0, IB_WC_MW_BIND_ERR);
}

TEST(bad_regions_and_registrations_are_refused)
{
	const struct target target = mapped_target();
	struct ib_pd *pd = target.mr->pd;
	struct ib_mr *user = held(ib_reg_user_mr(pd, (uintptr_t)target.memory, PAGE, 0, 0));
	struct ib_mr *empty = held(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1));
	struct scatterlist sg;

	assert_error(ib_alloc_mr(pd, IB_MR_TYPE_INTEGRITY, 1), EINVAL);
	assert_error(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 0), EINVAL);
	assert_error(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG,
				 pd->device->attrs.max_fast_reg_page_list_len + 1),
		     EINVAL);
	build_list(&sg, target.memory, (struct piece[]){ { 0, PAGE }, { 0 } });
	assert_int_equal(ib_map_mr_sg(user, &sg, 1, NULL, PAGE), -EOPNOTSUPP);
	assert_int_equal(ib_map_mr_sg(empty, &sg, 1, NULL, 3000), -EINVAL);
	assert_int_equal(ib_map_mr_sg(empty, &sg, 0, NULL, PAGE), -EINVAL);
	assert_int_equal(try_register(target.qp, user, 0), -EINVAL);
	assert_int_equal(try_register(target.qp, empty, 0), -EINVAL);
	assert_int_equal(try_register(target.qp, target.mr, IB_ACCESS_REMOTE_WRITE), -EINVAL);
	register_for_writing(&target, IB_WC_SUCCESS);
}

TEST(a_mapping_of_nothing_fails)
{
	struct ib_device *device = the_device();
	char *memory = owned_pages(PAGE);
	struct scatterlist sg[2];
	const u64 address = ib_dma_map_page(device, virt_to_page(memory + 9), 7, 8, DMA_TO_DEVICE);

	assert_int_equal(address, (uintptr_t)memory + 7);
	assert_int_equal(
		ib_dma_mapping_error(device, ib_dma_map_single(device, NULL, 8, DMA_TO_DEVICE)),
		-ENOMEM);
	sg_init_table(sg, 2);
	sg_set_buf(&sg[0], memory, 8);
	assert_int_equal(ib_dma_map_sg(device, sg, 2, DMA_TO_DEVICE), 0);
	capture_stderr();
	ib_dma_sync_single_for_cpu(device, address, 8, DMA_TO_DEVICE);
	ib_dma_sync_single_for_device(device, address, 8, DMA_TO_DEVICE);
	ib_dma_unmap_page(device, address, 8, DMA_TO_DEVICE);
	ib_dma_unmap_single(device, DMA_MAPPING_ERROR, 8, DMA_TO_DEVICE);
	ib_dma_unmap_sg(device, sg, 1, DMA_NONE);
	assert_int_equal(count_lines(captured_stderr()), 2);
}

TEST(advice_is_for_regions_on_demand)
{
	const unsigned int write = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			   flush = IBV_ADVISE_MR_FLAG_FLUSH;
	const u64 page = (uintptr_t)owned_pages(PAGE);
	const int access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_ON_DEMAND;
	struct ib_pd *pd = new_pd();
	struct ib_sge sge = { page, PAGE,
			      held(ib_reg_user_mr(pd, page, PAGE, page, access))->lkey };

	assert_ok(ib_advise_mr(pd, write, flush, &sge, 1));
	assert_int_equal(ib_advise_mr(new_pd(), write, flush, &sge, 1), -EPERM);
	sge.length++;
	assert_int_equal(ib_advise_mr(pd, write, flush, &sge, 1), -EFAULT);
	sge.lkey = pd->local_dma_lkey;
	assert_int_equal(ib_advise_mr(pd, write, flush, &sge, 1), -EINVAL);
}
