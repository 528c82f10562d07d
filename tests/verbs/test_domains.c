// SPDX-License-Identifier: BSD-2-Clause
/* Parent and thread domains, custom allocators, and objects imported into another context. */
#include "support/harness.h"

#include <pthread.h>

static struct {
	int calls, outstanding;
	enum {
		OWN_MEMORY,
		USE_DEFAULT,
		NO_MEMORY
	} answer;
	void (*on_release)(void); /* called once */
} allocator;

static void *allocate(struct ibv_pd *pd, void *pd_context, size_t size, size_t alignment,
		      uint64_t resource_type)
{
	void *memory = NULL;

	(void)resource_type;
	assert_non_null(pd);
	assert_ptr_equal(pd_context, &allocator);
	allocator.calls++;
	if (allocator.answer != OWN_MEMORY)
		return allocator.answer == USE_DEFAULT ? IBV_ALLOCATOR_USE_DEFAULT : NULL;
	assert_ok(posix_memalign(&memory, alignment, size));
	allocator.outstanding++;
	return memset(memory, 0, size);
}

static void release(struct ibv_pd *pd, void *pd_context, void *memory, uint64_t resource_type)
{
	void (*const hook)(void) = allocator.on_release;

	(void)resource_type;
	assert_non_null(pd);
	assert_ptr_equal(pd_context, &allocator);
	allocator.outstanding--;
	free(memory);
	if (hook) {
		allocator.on_release = NULL;
		hook();
	}
}

static struct ibv_pd *parent_with_allocator(void)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_parent_domain_init_attr attr = {
		.pd = pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = allocate,
		.free = release,
		.pd_context = &allocator,
	};

	return owned(ibv_alloc_parent_domain(pd->context, &attr));
}

static struct ibv_cq_ex *create_cq_in(struct ibv_pd *parent)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 16,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = parent };

	return ibv_create_cq_ex(parent->context, &attr);
}

static void send_to_itself(struct endpoint *ep)
{
	connect_locally(ep, ep);
	fill_pattern(ep->buf, 100, 1);
	post_recv(ep, .offset = 100, .length = 100);
	post_send(ep, IBV_WR_SEND, .length = 100, .unsignaled = true);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	assert_pattern(ep->buf + 100, 100, 1);
}

TEST(a_parent_domain_protects_like_its_pd)
{
	struct endpoint *plain = open_endpoint();
	struct ibv_td *td = owned(ibv_alloc_td(plain->context, &(struct ibv_td_init_attr){ 0 }));
	struct ibv_parent_domain_init_attr attr = { .pd = plain->pd, .td = td };
	struct endpoint *ep =
		open_endpoint(.pd = owned(ibv_alloc_parent_domain(plain->context, &attr)));

	assert_ptr_equal(ep->qp->pd, ep->pd);
	use_region(ep, plain->mr);
	send_to_itself(ep);
	assert_int_equal(ibv_dealloc_td(td), EBUSY);
	assert_int_equal(ibv_dealloc_pd(ep->pd), EBUSY);
}

TEST(a_parent_domain_needs_a_pd_and_keeps_it_busy)
{
	struct ibv_context *context = open_context();
	struct ibv_parent_domain_init_attr attr = { 0 };

	assert_refused(ibv_alloc_parent_domain(context, &attr), EINVAL);
	attr.pd = owned(ibv_alloc_pd(context));
	owned(ibv_alloc_parent_domain(context, &attr));
	assert_int_equal(ibv_dealloc_pd(attr.pd), EBUSY);
	assert_refused(create_cq_in(attr.pd), EINVAL);
	attr.comp_mask = 1 << 20;
	assert_refused(ibv_alloc_parent_domain(context, &attr), EINVAL);
	assert_refused(ibv_alloc_td(context, &(struct ibv_td_init_attr){ 1 }), EINVAL);
}

static void assert_allocator_was_asked(void)
{
	assert_true(allocator.calls > 0);
	allocator.calls = 0;
}

static const struct {
	const char *name;
	int answer;
} answers[] = { { "its own memory", OWN_MEMORY }, { "the default", USE_DEFAULT } };

TEST_EACH(queues_come_from_the_allocator_and_go_back, answers)
{
	struct ibv_pd *parent = parent_with_allocator();

	allocator.answer = row->answer;

	struct ibv_cq *cq = ibv_cq_ex_to_cq(owned(create_cq_in(parent)));

	assert_allocator_was_asked();
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	assert_ok(ibv_resize_cq(cq, 1000));
	assert_allocator_was_asked();

	struct ibv_srq *srq =
		owned(ibv_create_srq(parent, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } }));

	assert_allocator_was_asked();
	send_to_itself(open_endpoint(.pd = parent, .cq = cq, .srq = srq));
	assert_allocator_was_asked();
	destroy_all_owned();
	assert_int_equal(allocator.outstanding, 0);
}

TEST(an_allocator_without_memory_fails_the_call_and_nothing_else)
{
	struct ibv_pd *parent = parent_with_allocator();
	struct ibv_cq *cq = ibv_cq_ex_to_cq(owned(create_cq_in(parent)));
	struct ibv_qp_init_attr qp = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};

	allocator.answer = NO_MEMORY;
	assert_refused(create_cq_in(parent), ENOMEM);
	assert_refused(ibv_create_qp(parent, &qp), ENOMEM);
	assert_refused(ibv_create_srq(parent, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } }),
		       ENOMEM);
	assert_int_equal(ibv_resize_cq(cq, 1000), ENOMEM);
	assert_int_equal(cq->cqe, 31);
	allocator.answer = OWN_MEMORY;
	send_to_itself(open_endpoint(.pd = parent, .cq = cq));
}

static struct ibv_cq *contested;
static pthread_t rival;

static void *shrink_contested(void *result)
{
	*(int *)result = ibv_resize_cq(contested, 7);
	return NULL;
}

static int rivals_result = -1;

static void let_a_rival_resize(void)
{
	assert_ok(pthread_create(&rival, NULL, shrink_contested, &rivals_result));
	sleep_ms(QUIET_MS);
}

/* The old ring is released after the swap, so the rival's resize is the later one. */
TEST(after_two_racing_resizes_cqe_is_the_size_that_holds)
{
	contested = ibv_cq_ex_to_cq(owned(create_cq_in(parent_with_allocator())));
	allocator.on_release = let_a_rival_resize;
	assert_ok(ibv_resize_cq(contested, 1000));
	assert_ok(pthread_join(rival, NULL));
	assert_ok(rivals_result);
	assert_int_equal(contested->cqe, 7);
}

static int unimport_pd(void *pd)
{
	ibv_unimport_pd(pd);
	return 0;
}

static int unimport_mr(void *mr)
{
	ibv_unimport_mr(mr);
	return 0;
}

static struct ibv_context *import_context(struct ibv_context *original)
{
	return owned(ibv_import_device(dup(original->cmd_fd)));
}

TEST(an_imported_pd_and_region_are_the_originals)
{
	struct endpoint *original = open_endpoint();
	struct ibv_context *context = import_context(original->context);
	struct ibv_pd *pd =
		own_with(ibv_import_pd(context, original->pd->handle), unimport_pd, "PD");
	struct ibv_mr *mr = own_with(ibv_import_mr(pd, original->mr->handle), unimport_mr, "MR");
	struct endpoint *ep = open_endpoint(.pd = pd);

	assert_true(pd->context == context && mr->pd == pd);
	assert_true(mr->lkey == original->mr->lkey && mr->rkey == original->mr->rkey);
	assert_int_equal(mr->length, original->mr->length);
	ep->mr = mr;
	ep->buf = original->buf;
	send_to_itself(ep);
	destroy(mr);
	send_to_itself(original);
}

TEST(objects_outlive_the_context_they_were_made_in)
{
	struct ibv_context *original = open_context(), *context = import_context(original);
	struct ibv_pd *made = ibv_alloc_pd(original);
	struct ibv_pd *pd = owned(ibv_import_pd(context, made->handle));

	ibv_unimport_pd(made);
	destroy(original);
	send_to_itself(open_endpoint(.pd = pd));
}

TEST(imported_device_memory_is_the_same_memory)
{
	struct ibv_context *original = open_context();
	struct ibv_dm *dm =
		owned(ibv_alloc_dm(original, &(struct ibv_alloc_dm_attr){ .length = 64 }));
	struct ibv_dm *imported = ibv_import_dm(import_context(original), dm->handle);
	char text[4];

	assert_non_null(imported);
	assert_ok(ibv_memcpy_to_dm(imported, 0, "abc", 4));
	ibv_unimport_dm(imported);
	assert_ok(ibv_memcpy_from_dm(text, dm, 0, 4));
	assert_string_equal(text, "abc");
}

TEST(only_what_exists_can_be_imported)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_context *context = import_context(ep->context);

	assert_null(ibv_import_device(-1));
	assert_null(ibv_import_device(STDERR_FILENO));
	assert_null(ibv_import_mr(ep->pd, 0xdead));
	assert_null(ibv_import_dm(context, 0xdead));
}

/* Enough of them for several to share a place in any table. */
TEST(each_of_many_handles_finds_its_own_object)
{
	enum {
		COUNT = 40000
	};
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_pd *stranger = owned(ibv_alloc_pd(open_context()));
	struct ibv_mr **regions = owned_pages(COUNT * sizeof(void *));
	static char byte;

	for (int i = 0; i < COUNT; i++)
		assert_non_null(regions[i] = ibv_reg_mr(pd, &byte, 1, IBV_ACCESS_ON_DEMAND));
	assert_refused(ibv_import_mr(stranger, regions[0]->handle), ENOENT);
	assert_refused(ibv_import_pd(pd->context, regions[0]->handle), ENOENT);
	for (int i = 0; i < COUNT; i++) {
		const uint32_t handle = regions[i]->handle;
		struct ibv_mr *imported = ibv_import_mr(pd, handle);

		assert_non_null(imported);
		assert_int_equal(imported->lkey, regions[i]->lkey);
		ibv_unimport_mr(regions[i]);
		assert_ok(ibv_dereg_mr(imported));
		assert_refused(ibv_import_mr(pd, handle), ENOENT);
	}
}
