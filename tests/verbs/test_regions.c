// SPDX-License-Identifier: BSD-2-Clause
/* Regions beyond the plain kind: re-registered, with their own addresses, paged on demand, null. */
#include "support/harness.h"

#include <sys/mman.h>

static void write_100(struct endpoint *ep, enum ibv_wc_status status)
{
	exchange_addresses(ep);
	if (!is_peer()) {
		fill_pattern(ep->buf, 100, 1);
		complete_send(ep, status, IBV_WR_RDMA_WRITE, .length = 100);
	}
	barrier();
}

TEST(rereg_can_move_a_region, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();
	uint8_t *old = ep->buf, *new = owned_pages(100);

	assert_ok(ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, new, 100, 0));
	assert_true(ep->mr->addr == new && ep->mr->length == 100);
	use_region(ep, ep->mr);
	write_100(ep, IBV_WC_SUCCESS);
	assert_pattern(new, 100, 1);
	ep->local.addr = (uintptr_t)old;
	write_100(ep, IBV_WC_REM_ACCESS_ERR);
	assert_zero(old, 100);
}

TEST(rereg_can_give_and_take_rights, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.mr_access = IBV_ACCESS_LOCAL_WRITE);

	assert_ok(ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ACCESS_ALL));
	use_region(ep, ep->mr);
	write_100(ep, IBV_WC_SUCCESS);
	assert_ok(ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
	use_region(ep, ep->mr);
	write_100(ep, IBV_WC_REM_ACCESS_ERR);
}

TEST(rereg_can_change_the_pd)
{
	struct endpoint *ep = connected_pair();
	struct ibv_pd *other = owned(ibv_alloc_pd(ep->context));

	if (is_peer()) {
		assert_ok(ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0));
		assert_ptr_equal(ep->mr->pd, other);
		assert_int_equal(ibv_dealloc_pd(other), EBUSY);
		use_region(ep, ep->mr);
	}
	write_100(ep, IBV_WC_REM_ACCESS_ERR);
	destroy(ep->mr);
}

TEST(a_refused_rereg_leaves_the_region_as_it_was)
{
	const int move = IBV_REREG_MR_CHANGE_TRANSLATION;
	struct endpoint *ep = connected_pair();

	assert_int_equal(ibv_rereg_mr(ep->mr, 1 << 10, NULL, NULL, 0, 0), IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(ep->mr, move, NULL, NULL, 8, 0), IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(ep->mr, move, NULL, ep->buf, 0, 0), IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(ep->mr, move, NULL, ep->buf, 8, ACCESS_ALL),
			 IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(ep->mr, move, NULL, ep->buf - 1, 8, 0), IBV_REREG_MR_ERR_CMD);
	assert_int_equal(ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				      IBV_ACCESS_REMOTE_WRITE),
			 IBV_REREG_MR_ERR_CMD);
	write_100(ep, IBV_WC_SUCCESS);
}

/* Linux: ib_umem_check_rereg() */
TEST(rereg_cannot_make_pages_writable_that_were_pinned_for_reading)
{
	struct endpoint *ep = open_endpoint(.mr_access = 0, .size = page_size());
	const int anew = IBV_REREG_MR_CHANGE_ACCESS | IBV_REREG_MR_CHANGE_TRANSLATION;

	assert_int_equal(
		ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ACCESS_ALL),
		IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EACCES);
	assert_ok(mprotect(ep->buf, page_size(), PROT_READ));
	assert_int_equal(ibv_rereg_mr(ep->mr, anew, NULL, ep->buf, 8, ACCESS_ALL),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EFAULT);
}

static const struct {
	const char *name;
	uint64_t iova;
	unsigned int access;
} bases[] = {
	{ "iova 0", 0, 0 },
	{ "a high iova", 0xffff800000000000, 0 },
	{ "zero-based", 0, IBV_ACCESS_ZERO_BASED },
};

TEST_EACH(both_keys_count_from_the_regions_base, bases, ALSO_WITHOUT_PROCESS_VM)
{
	if (row->access)
		setenv("VERBATIM_MODEL", "generic", 1);

	struct endpoint *ep = connected_pair();
	struct ibv_mr *mr =
		owned(row->access ? ibv_reg_mr(ep->pd, ep->buf, 1000, ACCESS_ALL | row->access)
				  : ibv_reg_mr_iova(ep->pd, ep->buf, 1000, row->iova, ACCESS_ALL));
	struct ibv_sge source = { row->iova + 8, 100, mr->lkey };

	assert_ptr_equal(mr->addr, ep->buf);
	fill_pattern(ep->buf + 8, 100, my_rank());
	ep->local.rkey = mr->rkey;
	ep->local.addr = row->iova;
	exchange_addresses(ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .sges = &source, .sge_count = 1,
		      .remote_offset = 900);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 2000, .length = 8,
		      .remote_offset = 8);
	barrier();
	assert_pattern(ep->buf + 900, 100, !my_rank());
	assert_pattern(ep->buf + 2000, 8, !my_rank());
	ep->local.addr = (uintptr_t)ep->buf;
	write_100(ep, IBV_WC_REM_ACCESS_ERR);
}

TEST(an_iova_keeps_the_offset_within_the_page)
{
	struct endpoint *ep = open_endpoint();

	assert_refused(ibv_reg_mr_iova(ep->pd, ep->buf + 1, 100, 0, ACCESS_ALL), EINVAL);
	owned(ibv_reg_mr_iova(ep->pd, ep->buf + 1, 100, 1, ACCESS_ALL));
}

static const struct paging {
	const char *name;
	bool implicit;
} pagings[] = { { "explicit", false }, { "implicit", true } };

static void register_on_demand(struct endpoint *ep, const struct paging *paging)
{
	const unsigned int access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;

	ep->mr = owned(paging->implicit ? ibv_reg_mr(ep->pd, NULL, SIZE_MAX, access)
					: ibv_reg_mr(ep->pd, ep->buf, ep->options.size, access));
	ep->local.rkey = ep->mr->rkey;
}

static void replace_buffer(struct endpoint *ep, int protection)
{
	assert_ptr_equal(mmap(ep->buf, ep->options.size, protection,
			      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			 ep->buf);
}

TEST(on_demand_paging_is_advertised)
{
	const uint32_t all = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
			     IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
	struct ibv_device_attr_ex attr;

	assert_ok(ibv_query_device_ex(open_context(), NULL, &attr));
	assert_int_equal(attr.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
	assert_int_equal(attr.odp_caps.per_transport_caps.rc_odp_caps & all, all);
}

TEST_EACH(an_on_demand_region_follows_the_mappings, pagings, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();

	replace_buffer(ep, PROT_NONE);
	register_on_demand(ep, row);
	for (int round = 0; round < 2; round++) {
		replace_buffer(ep, PROT_READ | PROT_WRITE);
		write_100(ep, IBV_WC_SUCCESS);
		assert_pattern(ep->buf, 100, 1);
	}
	if (is_peer())
		replace_buffer(ep, PROT_READ);
	write_100(ep, IBV_WC_REM_ACCESS_ERR);
}

static size_t pages_present(void *memory, size_t pages)
{
	unsigned char present[16];
	size_t count = 0;

	assert_ok(mincore(memory, pages * page_size(), present));
	for (size_t i = 0; i < pages; i++)
		count += present[i] & 1;
	return count;
}

static int prefetch(struct endpoint *ep, enum ibv_advise_mr_advice advice, struct ibv_sge range)
{
	return ibv_advise_mr(ep->pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
}

TEST_EACH(advice_brings_pages_in, pagings)
{
	const size_t page = page_size();
	struct endpoint *ep = open_endpoint(.size = 16 * page);

	replace_buffer(ep, PROT_READ | PROT_WRITE);
	register_on_demand(ep, row);
	assert_ok(prefetch(ep, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, sge_at(ep, 0, 16 * page)));
	assert_int_equal(pages_present(ep->buf, 16), 0);
	assert_ok(prefetch(ep, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, sge_at(ep, 1, 4 * page)));
	assert_int_equal(pages_present(ep->buf, 5), 5);
	assert_ok(prefetch(ep, IBV_ADVISE_MR_ADVICE_PREFETCH, sge_at(ep, 0, 16 * page)));
	assert_int_equal(prefetch(ep, IBV_ADVISE_MR_ADVICE_PREFETCH, sge_at(ep, 0, 16 * page + 1)),
			 EFAULT);
}

TEST(bad_advice_is_refused)
{
	const enum ibv_advise_mr_advice advice = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	struct endpoint *ep = open_endpoint();
	struct ibv_sge range = sge_at(ep, 0, 8);

	assert_int_equal(prefetch(ep, advice, range), EINVAL);
	range.lkey = BAD_KEY;
	assert_int_equal(prefetch(ep, advice, range), ENOENT);
	range.lkey = owned(ibv_reg_mr(ep->pd, ep->buf, 8, IBV_ACCESS_ON_DEMAND))->lkey;
	assert_int_equal(prefetch(ep, advice, range), EPERM);
	assert_int_equal(prefetch(ep, 99, range), EOPNOTSUPP);
	assert_int_equal(ibv_advise_mr(ep->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 1 << 5, &range, 1),
			 EINVAL);
}

TEST(a_null_region_reads_as_zeros_and_swallows_writes, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();
	struct ibv_mr *null = owned(ibv_alloc_null_mr(ep->pd));
	struct ibv_sge list[] = { { (uintptr_t)ep->buf, 100, null->lkey }, sge_at(ep, 100, 100) };

	assert_int_equal(null->length, SIZE_MAX);
	fill_pattern(ep->buf, 100, 1);
	fill_pattern(ep->buf + 100, 100, 2 + my_rank());
	fill_pattern(ep->buf + 1000, 200, 4);
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .sges = list, .sge_count = 2,
		      .remote_offset = 1000);
	barrier();
	assert_zero(ep->buf + 1000, 100);
	assert_pattern(ep->buf + 1100, 100, 2 + !my_rank());

	post_recv(ep, .sges = list, .sge_count = 2);
	post_send(ep, IBV_WR_SEND, .offset = 1000, .length = 200, .unsignaled = true);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 100, .lkey = null->lkey,
		      .remote_offset = 1100);
	assert_pattern(ep->buf, 100, 1);
	assert_pattern(ep->buf + 100, 100, 2 + my_rank());
}

TEST(a_null_region_cannot_be_reached_from_outside)
{
	struct endpoint *ep = connected_pair();

	ep->local.rkey = owned(ibv_alloc_null_mr(ep->pd))->lkey;
	write_100(ep, IBV_WC_REM_ACCESS_ERR);
}

/* Headers before release 65 lack these. */
struct ibv_buf;
void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf);
void ibv_free_buf(struct ibv_buf *buf);
struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length,
			      int access);
int ibv_export_buf_dmabuf_fd(struct ibv_buf *buf);

TEST(an_allocated_buffer_is_ordinary_memory_of_its_pd)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_buf *buf;
	char *memory = ibv_alloc_buf(pd, 100, &buf);

	assert_non_null(memory);
	assert_ok(ibv_dereg_mr(ibv_reg_buf_mr(pd, buf, memory + 1, 99, ACCESS_ALL)));
	assert_refused(ibv_reg_buf_mr(pd, buf, memory + 1, 100, ACCESS_ALL), EINVAL);
	assert_refused(ibv_reg_buf_mr(owned(ibv_alloc_pd(pd->context)), buf, memory, 1, 0), EINVAL);
	assert_int_equal(ibv_export_buf_dmabuf_fd(buf), -1);
	assert_int_equal(errno, ENODATA);
	ibv_free_buf(buf);
}
