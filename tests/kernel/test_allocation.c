// SPDX-License-Identifier: BSD-2-Clause
/* Fails each allocation of each create call in turn, and looks for leaks and wrong use counts. */
#include <sanitizer/lsan_interface.h>

#include "client.h"

/* The allocator below ours: a sanitizer's if there is one. */
#define BELOW(type, name, ...)                                        \
	type __interceptor_##name(__VA_ARGS__) __attribute__((weak)); \
	type __libc_##name(__VA_ARGS__)
BELOW(void *, malloc, size_t);
BELOW(void *, calloc, size_t, size_t);
BELOW(void *, memalign, size_t, size_t);
BELOW(void, free, void *);
#define below(name) (__interceptor_##name ?: __libc_##name)

/* These run before a sanitizer is ready. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* Only the test's own thread is watched, but another may free what it allocated. */
static _Thread_local volatile int until_failure;
static _Thread_local volatile bool watching;
static void *volatile live[64];

UNCHECKED static bool fails_now(void)
{
	if (until_failure && --until_failure == 0) {
		errno = ENOMEM;
		return true;
	}
	return false;
}

UNCHECKED static void *noted(void *memory)
{
	size_t slot = 0;

	if (!watching)
		return memory;
	while (live[slot])
		if (++slot == ARRAY_SIZE(live))
			abort();
	live[slot] = memory;
	return memory;
}

UNCHECKED static int count_live(void)
{
	int count = 0;

	for (size_t slot = 0; slot < ARRAY_SIZE(live); slot++)
		count += live[slot] != NULL;
	return count;
}

UNCHECKED void *malloc(size_t size)
{
	return fails_now() ? NULL : noted(below(malloc)(size));
}

UNCHECKED void *calloc(size_t count, size_t size)
{
	return fails_now() ? NULL : noted(below(calloc)(count, size));
}

UNCHECKED void *aligned_alloc(size_t alignment, size_t size)
{
	return fails_now() ? NULL : noted(below(memalign)(alignment, size));
}

UNCHECKED int posix_memalign(void **memory, size_t alignment, size_t size)
{
	*memory = fails_now() ? NULL : noted(below(memalign)(alignment, size));
	return *memory ? 0 : ENOMEM;
}

UNCHECKED void free(void *memory)
{
	for (size_t slot = 0; memory && slot < ARRAY_SIZE(live); slot++)
		if (live[slot] == memory)
			live[slot] = NULL;
	below(free)(memory);
}

static struct {
	struct ibv_context *context;
	struct ibv_pd *user_pd;
	struct ibv_cq *user_cq;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_xrcd *xrcd;
	struct ib_srq *srq;
	struct ib_wq *wq;
	struct ib_rwq_ind_table *table;
	struct ib_qp *raw_qp, *target;
	const struct ib_gid_attr *gid;
	struct rdma_ah_attr path;
} the;

#define SRQ_ATTR(type, ...)          \
	(&(struct ib_srq_init_attr){ \
		.attr = { 8, 1, 0 }, .srq_type = (type), .ext = { .cq = the.cq, __VA_ARGS__ } })
#define WQ_ATTR (&(struct ib_wq_init_attr){ .max_wr = 4, .max_sge = 1, .cq = the.cq })
#define TABLE_ATTR (&(struct ib_rwq_ind_table_init_attr){ 0, &the.wq })
#define USER_QP_ATTR                 \
	(&(struct ibv_qp_init_attr){ \
		NULL, the.user_cq, the.user_cq, NULL, { 4, 4, 1, 1, 0 }, IBV_QPT_RC, 0 })

static int destruct_stats(void *stats)
{
	rdma_free_hw_stats_struct(stats);
	return 0;
}

/* clang-format off */
#define FOR_EACH_CALL(X) \
	X(pd, ib_pd, ib_alloc_pd(the_device(), 0)) \
	X(ah, ib_ah, rdma_create_ah(the.pd, &the.path, 0)) \
	X(user_ah, ib_ah, rdma_create_user_ah(the.pd, &the.path, NULL)) \
	X(cq, ib_cq, ib_alloc_cq(the_device(), NULL, 8, 0, IB_POLL_SOFTIRQ)) \
	X(worker_cq, ib_cq, ib_alloc_cq(the_device(), NULL, 8, 0, IB_POLL_WORKQUEUE)) \
	X(srq, ib_srq, ib_create_srq(the.pd, SRQ_ATTR(IB_SRQT_BASIC))) \
	X(xrc_srq, ib_srq, ib_create_srq(the.pd, SRQ_ATTR(IB_SRQT_XRC, .xrc = { the.xrcd }))) \
	X(tag_srq, ib_srq, ib_create_srq(the.pd, SRQ_ATTR(IB_SRQT_TM, .tag_matching = { 4 }))) \
	X(qp, ib_qp, ib_create_qp(the.pd, QP_ATTR(the.cq))) \
	X(qp_on_srq, ib_qp, ib_create_qp(the.pd, QP_ATTR(the.cq, .srq = the.srq))) \
	X(ud_qp, ib_qp, ib_create_qp(the.pd, QP_ATTR(the.cq, .qp_type = IB_QPT_UD))) \
	X(target, ib_qp, ib_create_qp(the.pd, \
		QP_ATTR(NULL, .qp_type = IB_QPT_XRC_TGT, .xrcd = the.xrcd))) \
	X(opened_target, ib_qp, ib_open_qp(the.xrcd, \
		&(struct ib_qp_open_attr){ NULL, NULL, the.target->qp_num, IB_QPT_XRC_TGT })) \
	X(rss_qp, ib_qp, ib_create_qp(the.pd, \
		(&(struct ib_qp_init_attr){ .qp_type = IB_QPT_RAW_PACKET, .rwq_ind_tbl = the.table }))) \
	X(mr, ib_mr, ib_alloc_mr(the.pd, IB_MR_TYPE_MEM_REG, 4)) \
	X(integrity_mr, ib_mr, ib_alloc_mr_integrity(the.pd, 4, 4)) \
	X(user_mr, ib_mr, ib_reg_user_mr(the.pd, (uintptr_t)&the, 8, (uintptr_t)&the, 0)) \
	X(xrcd, ib_xrcd, ib_alloc_xrcd_user(the_device(), NULL, NULL)) \
	X(wq, ib_wq, ib_create_wq(the.pd, WQ_ATTR)) \
	X(table, ib_rwq_ind_table, ib_create_rwq_ind_table(the_device(), TABLE_ATTR)) \
	X(flow, ib_flow, ib_create_flow(the.raw_qp, &(struct ib_flow_attr){ .port = PORT })) \
	X(stats, stats, the_device()->ops.alloc_hw_port_stats(the_device(), PORT)) \
	X(verbs_context, ibv_context, ibv_open_device(the.context->device)) \
	X(verbs_pd, ibv_pd, ibv_alloc_pd(the.context)) \
	X(verbs_mr, ibv_mr, ibv_reg_mr(the.user_pd, &the, 8, 0)) \
	X(verbs_mw, ibv_mw, ibv_alloc_mw(the.user_pd, IBV_MW_TYPE_2)) \
	X(verbs_dm, ibv_dm, ibv_alloc_dm(the.context, &(struct ibv_alloc_dm_attr){ .length = 64 })) \
	X(verbs_cq, ibv_cq, ibv_create_cq(the.context, 8, NULL, NULL, 0)) \
	X(verbs_srq, ibv_srq, ibv_create_srq(the.user_pd, \
		&(struct ibv_srq_init_attr){ .attr = { 8, 1, 0 } })) \
	X(verbs_qp, ibv_qp, ibv_create_qp(the.user_pd, USER_QP_ATTR))

#define X(name, type, ...) static void *create_##name(void) { return __VA_ARGS__; }
FOR_EACH_CALL(X)
#undef X
/* clang-format on */

static const struct {
	const char *name;
	void *(*create)(void);
	destructor_fn destruct;
} calls[] = {
#define X(name, type, ...) { #name, create_##name, destruct_##type },
	FOR_EACH_CALL(X)
#undef X
};

/* That calls dlopen(). LeakSanitizer excuses the loader's memory, but not behind our malloc(). */
static void register_first_region(void)
{
#ifdef __SANITIZE_ADDRESS__
	__lsan_disable();
	owned(ibv_reg_mr(the.user_pd, &the, 1, 0));
	__lsan_enable();
#else
	owned(ibv_reg_mr(the.user_pd, &the, 1, 0));
#endif
}

static void make_the_parts(void)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	the.context = open_context();
	the.user_pd = owned(ibv_alloc_pd(the.context));
	the.user_cq = owned(ibv_create_cq(the.context, 8, NULL, NULL, 0));
	register_first_region();
	the.pd = new_pd();
	the.cq = new_cq();
	the.xrcd = held(ib_alloc_xrcd_user(the_device(), NULL, NULL));
	the.srq = held(ib_create_srq(the.pd, SRQ_ATTR(IB_SRQT_TM, .tag_matching = { 4 })));
	the.wq = held(ib_create_wq(the.pd, WQ_ATTR));
	the.table = held(ib_create_rwq_ind_table(the_device(), TABLE_ATTR));
	the.raw_qp = new_qp(the.pd, the.cq, .qp_type = IB_QPT_RAW_PACKET);
	the.target = new_qp(the.pd, NULL, .qp_type = IB_QPT_XRC_TGT, .xrcd = the.xrcd);
	the.path = local_path();
	the.gid = held(rdma_create_ah(the.pd, &the.path, 0))->sgid_attr;
}

struct census {
	int uses[8];
	int descriptors;
};

static struct census take_census(void)
{
	const int descriptors = (int)count_descriptors();

	return (struct census){ { atomic_read(&the.pd->usecnt), atomic_read(&the.cq->usecnt),
				  atomic_read(&the.xrcd->usecnt), atomic_read(&the.srq->usecnt),
				  atomic_read(&the.wq->usecnt), atomic_read(&the.table->usecnt),
				  atomic_read(&the.raw_qp->usecnt), atomic_read(&the.gid->usecnt) },
				descriptors };
}

TEST_EACH(a_failed_allocation_leaves_nothing_behind, calls)
{
	struct census before, after;
	int failures = 0;

	make_the_parts();
	/* Tables that the device grows on first use are no leak. */
	assert_ok(row->destruct(row->create()));
	before = take_census();
	for (bool failed = true; failed; failures += failed) {
		void *object;
		int error;

		watching = true;
		until_failure = failures + 1;
		object = row->create();
		error = object ? -PTR_ERR_OR_ZERO(object) : errno;
		failed = until_failure == 0;
		until_failure = 0;
		if (!error)
			error = row->destruct(object);
		watching = false;
		assert_int_equal(count_live(), 0);
		assert_int_equal(error, failed ? ENOMEM : 0);
		after = take_census();
		assert_memory_equal(&after, &before, sizeof(before));
	}
	assert_true(failures > 0);
}
