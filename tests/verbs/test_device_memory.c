// SPDX-License-Identifier: BSD-2-Clause
/* Memory on the device: allocating, copying, and regions over it. */
#include "support/harness.h"

static struct ibv_dm *allocate(struct ibv_context *context, size_t length)
{
	return ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = length });
}

TEST(device_memory_is_limited_and_comes_back)
{
	struct ibv_context *context = open_context();
	struct ibv_device_attr_ex attr;

	assert_ok(ibv_query_device_ex(context, NULL, &attr));
	assert_refused(allocate(context, 0), EINVAL);
	assert_refused(allocate(context, attr.max_dm_size + 1), ENOMEM);

	struct ibv_dm *all = owned(allocate(context, attr.max_dm_size));

	assert_refused(allocate(context, 64), ENOMEM);
	destroy(all);
	owned(allocate(context, 64));
}

TEST(copies_are_bounded_and_aligned)
{
	struct ibv_dm *dm = owned(allocate(open_context(), 256));
	uint8_t data[260];

	fill_pattern(data, 200, 1);
	assert_ok(ibv_memcpy_to_dm(dm, 56, data, 200));
	assert_int_equal(ibv_memcpy_to_dm(dm, 0, data, 260), EFAULT);
	assert_int_equal(ibv_memcpy_to_dm(dm, UINT64_MAX - 3, data, 8), EFAULT);
	assert_int_equal(ibv_memcpy_to_dm(dm, 1, data, 4), EINVAL);
	assert_int_equal(ibv_memcpy_from_dm(data, dm, 256, 4), EFAULT);
	assert_ok(ibv_memcpy_from_dm(data, dm, 0, 256));
	assert_zero(data, 56);
	assert_pattern(data + 56, 200, 1);
}

TEST(a_region_over_it_is_zero_based_and_keeps_it_busy)
{
	const unsigned int access = ACCESS_ALL | IBV_ACCESS_ZERO_BASED;
	struct ibv_pd *pd = open_endpoint()->pd;
	struct ibv_dm *dm = owned(allocate(pd->context, 256));

	assert_refused(ibv_reg_dm_mr(pd, dm, 0, 256, ACCESS_ALL), EINVAL);
	assert_refused(ibv_reg_dm_mr(pd, dm, 64, 256, access), EINVAL);
	owned(ibv_reg_dm_mr(pd, dm, 0, 256, access));
	assert_int_equal(ibv_free_dm(dm), EBUSY);
}

TEST(requests_reach_device_memory, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();
	struct ibv_dm *dm = owned(allocate(ep->context, 1024));
	struct ibv_mr *mr =
		owned(ibv_reg_dm_mr(ep->pd, dm, 512, 512, ACCESS_ALL | IBV_ACCESS_ZERO_BASED));
	struct ibv_sge source = { 0, 128, mr->lkey };

	fill_pattern(ep->buf, 128, my_rank());
	assert_ok(ibv_memcpy_to_dm(dm, 512, ep->buf, 128));
	ep->local.addr = 0;
	ep->local.rkey = mr->rkey;
	exchange_addresses(ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .sges = &source, .sge_count = 1,
		      .remote_offset = 128);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8,
		      .remote_offset = 256, .compare_add = 5);
	barrier();
	assert_ok(ibv_memcpy_from_dm(ep->buf, dm, 512 + 128, 136));
	assert_pattern(ep->buf, 128, !my_rank());
	assert_int_equal(peek_word(ep->buf + 128), 5);
}
