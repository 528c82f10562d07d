// SPDX-License-Identifier: BSD-2-Clause
/* The device gives as many objects as it states, refuses the next, and goes on after a free. */
#include "support/harness.h"

static struct ibv_pd *pd;
static struct ibv_cq *cq;

static void *make_qp(void)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq };

	return ibv_create_qp(pd, &attr);
}

static void *make_srq(void)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } });
}

static void *make_mr(void)
{
	static char byte;

	/* On demand, which spares a million probes of the page. */
	return ibv_reg_mr(pd, &byte, 1, IBV_ACCESS_ON_DEMAND);
}

#define LIMIT(field) offsetof(struct ibv_device_attr, field)

static const struct {
	const char *name;
	size_t limit;
	void *(*make)(void);
	destructor_fn unmake;
} kinds[] = {
	{ "max_qp", LIMIT(max_qp), make_qp, destruct_ibv_qp },
	{ "max_srq", LIMIT(max_srq), make_srq, destruct_ibv_srq },
	{ "max_mr", LIMIT(max_mr), make_mr, destruct_ibv_mr },
};

/* A refusal that searched through the objects would not manage this many before the deadline. */
enum {
	REFUSALS = 100000
};

TEST_EACH(the_stated_number_and_no_more, kinds)
{
	struct ibv_context *context = open_context();
	const struct ibv_device_attr stated = device_limits(context);
	const int limit = *(const int *)((const char *)&stated + row->limit);
	void **objects = owned_pages(limit * sizeof(*objects));
	int count = 0;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	skip_test("a million objects take too long under a sanitizer");
#endif
	pd = owned(ibv_alloc_pd(context));
	cq = owned(ibv_create_cq(context, 1, NULL, NULL, 0));
	while (count < limit && (objects[count] = row->make()))
		count++;
	/* A PD has a key of its own. */
	assert_in_range(count, limit - 1, limit);
	for (int i = 0; i < REFUSALS; i++)
		assert_refused(row->make(), ENOMEM);

	assert_ok(row->unmake(objects[0]));
	assert_non_null(objects[0] = row->make());
	while (count--)
		assert_ok(row->unmake(objects[count]));
}
