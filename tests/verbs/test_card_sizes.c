// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a ConnectX grants. The figures are worked out by hand from rdma-core's providers/mlx5, whose
 * function each table names.
 */
#include "support/harness.h"

enum {
	SEND = IBV_QP_EX_WITH_SEND,
	WRITE = IBV_QP_EX_WITH_RDMA_WRITE,
	ATOMIC = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	BIND = IBV_QP_EX_WITH_BIND_MW,
};

static struct ibv_qp *create(enum ibv_qp_type type, uint64_t send_ops, struct ibv_qp_cap *cap)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_cq *cq = owned(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = *cap,
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = send_ops,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &attr);

	*cap = attr.cap;
	return qp ? owned(qp) : NULL;
}

/* verbs.c: _sq_overhead(), mlx5_calc_send_wqe(), mlx5_calc_sq_size() */
static const struct {
	const char *name;
	enum ibv_qp_type type;
	uint64_t send_ops;
	struct {
		uint32_t wr, sge, inline_data;
	} asked;
	uint32_t wr, inline_data; /* granted; no requests if it is refused */
} send_queues[] = {
	{ "RC takes four blocks", IBV_QPT_RC, 0, { 100, 1, 0 }, 128, 60 },
	{ "RC at its deepest", IBV_QPT_RC, 0, { 8192, 4, 0 }, 8192, 60 },
	{ "RC too deep", IBV_QPT_RC, 0, { 8193, 1, 0 } },
	{ "five blocks leave a remainder", IBV_QPT_RC, 0, { 100, 5, 0 }, 102, 124 },
	{ "five blocks at their deepest", IBV_QPT_RC, 0, { 6553, 1, 64 }, 6553, 124 },
	{ "five blocks too deep", IBV_QPT_RC, 0, { 6554, 1, 64 } },
	{ "the most inline data", IBV_QPT_RC, 0, { 1, 1, 828 }, 1, 828 },
	{ "too much inline data", IBV_QPT_RC, 0, { 1, 1, 829 } },
	{ "more entries than max_sge", IBV_QPT_RC, 0, { 1, 52, 0 }, 1, 828 },
	{ "too many entries", IBV_QPT_RC, 0, { 1, 53, 0 } },
	{ "UC is as RC", IBV_QPT_UC, 0, { 10, 1, 0 }, 16, 60 },
	{ "UD takes two blocks", IBV_QPT_UD, 0, { 16384, 1, 0 }, 16384, 60 },
	{ "UD too deep", IBV_QPT_UD, 0, { 16385, 1, 0 } },
	{ "UD with the most inline data", IBV_QPT_UD, 0, { 1, 1, 956 }, 1, 956 },
	{ "XRC has a segment more", IBV_QPT_XRC_SEND, 0, { 1, 1, 0 }, 1, 44 },
	{ "SENDs alone reach max_qp_wr", IBV_QPT_RC, SEND, { 32768, 3, 0 }, 32768, 44 },
	{ "with WRITEs", IBV_QPT_RC, SEND | WRITE, { 32768, 2, 0 }, 32768, 28 },
	{ "with atomics", IBV_QPT_RC, WRITE | ATOMIC, { 1, 1, 0 }, 1, 12 },
	{ "with binds", IBV_QPT_RC, SEND | BIND, { 1, 1, 0 }, 1, 60 },
};

TEST_EACH(the_send_queue, send_queues)
{
	struct ibv_qp_cap cap = { .max_send_wr = row->asked.wr,
				  .max_send_sge = row->asked.sge,
				  .max_inline_data = row->asked.inline_data };
	struct ibv_qp *qp = create(row->type, row->send_ops, &cap);

	if (!row->wr) {
		assert_true(!qp && errno == EINVAL);
		return;
	}
	assert_non_null(qp);
	assert_int_equal(cap.max_send_wr, row->wr);
	assert_int_equal(cap.max_send_sge, row->asked.sge);
	assert_int_equal(cap.max_inline_data, row->inline_data);
}

/* verbs.c: mlx5_calc_sq_size() returns at once. */
TEST(nothing_is_checked_of_a_send_queue_with_no_requests)
{
	struct ibv_qp_cap cap = { 0, 1, 1000, 1, 5000 };

	assert_non_null(create(IBV_QPT_RC, 0, &cap));
	assert_memory_equal(&cap, (&(struct ibv_qp_cap){ 0, 4, 1000, 1, 5000 }), sizeof(cap));
}

/* qp.c: mlx5_wq_overflow() compares with max_post, which need be no power of two. */
TEST(a_queue_of_an_odd_size_holds_exactly_that_on_every_round)
{
	struct endpoint *ep = open_endpoint(.depth = 100, .sges = 5, .max_inline = 0);

	connect_locally(ep, ep);
	assert_int_equal(ep->cap.max_send_wr, 102);
	for (uint64_t id = 0; id < 5 * 102; id += 102) {
		for (int i = 0; i < 102; i++)
			post_send(ep, IBV_WR_RDMA_WRITE, .id = id + i, .length = 8,
				  .remote_offset = 8);
		assert_int_equal(try_send(ep, IBV_WR_RDMA_WRITE), ENOMEM);
		for (int i = 0; i < 102; i++)
			expect_wc(ep->cq, id + i, IBV_WC_SUCCESS);
	}
}

/* verbs.c: mlx5_calc_rcv_wqe(), mlx5_calc_rq_size() */
static const struct {
	const char *name;
	uint32_t asked[2], granted[2]; /* requests and entries */
	bool refused;
} receive_queues[] = {
	{ "is at least one block", { 1, 1 }, { 4, 1 } },
	{ "of wider entries", { 1, 2 }, { 2, 2 } },
	{ "has an entry at least", { 5, 0 }, { 8, 1 } },
	{ "rounds both up", { 100, 3 }, { 128, 4 } },
	{ "at its largest", { 32768, 32 }, { 32768, 32 } },
	{ "with no requests is not checked", { 0, 1000 }, { 0, 0 } },
	{ "too deep", { 32769, 1 }, .refused = true },
	{ "too wide", { 1, 33 }, .refused = true },
};

TEST_EACH(the_receive_queue, receive_queues)
{
	struct ibv_qp_cap cap = { .max_recv_wr = row->asked[0], .max_recv_sge = row->asked[1] };
	struct ibv_qp *qp = create(IBV_QPT_RC, 0, &cap);

	assert_int_equal(qp ? 0 : errno, row->refused ? EINVAL : 0);
	if (qp)
		assert_true(cap.max_recv_wr == row->granted[0] &&
			    cap.max_recv_sge == row->granted[1]);
}

/* srq.c: mlx5_alloc_srq_buf(). A query is the kernel's, which knows of the reserve too. */
static const struct {
	const char *name;
	struct ibv_srq_attr asked, granted;
	uint32_t queried;
} srqs[] = {
	{ "zeroed", { 0, 0 }, { 0, 1 }, 0 },
	{ "of one", { 1, 1 }, { 1, 1 }, 3 },
	{ "of a power of two", { 16, 2 }, { 31, 3 }, 63 },
	{ "just below one", { 1023, 4 }, { 1023, 7 }, 2047 },
	{ "too large for a reserve", { 16384, 1 }, { 32767, 1 }, 32767 },
};

TEST_EACH(an_srq, srqs)
{
	struct ibv_srq_init_attr init = { .attr = row->asked };
	struct ibv_srq *srq = owned(ibv_create_srq(owned(ibv_alloc_pd(open_context())), &init));
	struct ibv_srq_attr attr;

	assert_memory_equal(&init.attr, &row->granted, sizeof(attr));
	assert_ok(ibv_query_srq(srq, &attr));
	assert_int_equal(attr.max_wr, row->queried);
	assert_int_equal(attr.max_sge, row->granted.max_sge);

	/* Linux: mlx5_ib_modify_srq() */
	attr.srq_limit = row->queried;
	assert_ok(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT | 1 << 10));
	attr.srq_limit++;
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), EINVAL);
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR), EINVAL);
	assert_false(device_limits(srq->context).device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
}

/* verbs.c: mlx5_create_srq_ex() */
TEST(a_basic_srq_needs_no_mask_and_one_with_tags_is_told_to_have_an_extended_cq)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_srq_init_attr_ex attr = { .attr = { 1, 1, 0 }, .pd = pd, .tm_cap = { 1, 1 } };

	owned(ibv_create_srq_ex(pd->context, &attr));
	attr.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			 IBV_SRQ_INIT_ATTR_TM;
	attr.srq_type = IBV_SRQT_TM;
	attr.cq = owned(ibv_create_cq(pd->context, 8, NULL, NULL, 0));
	capture_stderr();
	owned(ibv_create_srq_ex(pd->context, &attr));
	assert_non_null(strstr(captured_stderr(), "a ConnectX would give EINVAL"));
}

static void *count_allocation(struct ibv_pd *pd, void *count, size_t size, size_t alignment,
			      uint64_t type)
{
	(void)pd, (void)size, (void)alignment, (void)type;
	++*(int *)count;
	return IBV_ALLOCATOR_USE_DEFAULT; /* NOLINT(performance-no-int-to-ptr) */
}

static void free_nothing(struct ibv_pd *pd, void *count, void *memory, uint64_t type)
{
	(void)pd, (void)count, (void)memory, (void)type;
}

/* verbs.c: mlx5_resize_cq() */
TEST(a_resize_to_the_same_ring_allocates_nothing)
{
	static int count;
	struct ibv_context *context = open_context();
	struct ibv_parent_domain_init_attr domain = {
		.pd = owned(ibv_alloc_pd(context)),
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = count_allocation,
		.free = free_nothing,
		.pd_context = &count,
	};
	struct ibv_cq_init_attr_ex attr = { .cqe = 100,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = owned(
						    ibv_alloc_parent_domain(context, &domain)) };
	struct ibv_cq *cq = ibv_cq_ex_to_cq(owned(ibv_create_cq_ex(context, &attr)));

	count = 0;
	assert_ok(ibv_resize_cq(cq, 64));
	assert_true(cq->cqe == 127 && count == 0);
	assert_ok(ibv_resize_cq(cq, 128));
	assert_true(cq->cqe == 255 && count == 1);
}

/* verbs.c: get_cqe_size() */
TEST(a_bad_cqe_size_refuses_every_cq)
{
	setenv("MLX5_CQE_SIZE", "96", 1);
	assert_refused(ibv_create_cq(open_context(), 1, NULL, NULL, 0), EINVAL);
}
