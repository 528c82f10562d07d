// SPDX-License-Identifier: BSD-2-Clause
/* Creating QPs: what is granted, and what is refused. */
#include "support/harness.h"

static const struct {
	const char *name;
	enum ibv_qp_type type;
} types[] = { { "RC", IBV_QPT_RC }, { "UC", IBV_QPT_UC }, { "UD", IBV_QPT_UD } };

static struct ibv_qp_init_attr small_qp(const struct endpoint *ep, enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){
		.send_cq = ep->cq, .recv_cq = ep->cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = type
	};
}

TEST_EACH(a_qp_gets_at_least_what_it_asked_for, types, ALSO_GENERIC)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr attr = small_qp(ep, row->type), queried;
	struct ibv_qp_attr now;

	attr.cap = (struct ibv_qp_cap){ 100, 33, 3, 5, 77 };
	attr.qp_context = &attr;
	attr.sq_sig_all = 1;

	struct ibv_qp *qp = owned(ibv_create_qp(ep->pd, &attr));

	assert_true(attr.cap.max_send_wr >= 100 && attr.cap.max_recv_wr >= 33);
	assert_true(attr.cap.max_send_sge >= 3 && attr.cap.max_recv_sge >= 5);
	assert_true(attr.cap.max_inline_data >= 77);
	assert_true(qp->context == ep->context && qp->pd == ep->pd && qp->qp_context == &attr);
	assert_true(qp->send_cq == ep->cq && qp->recv_cq == ep->cq && !qp->srq);
	assert_int_equal(qp->qp_type, row->type);
	assert_int_equal(qp->state, IBV_QPS_RESET);

	assert_ok(ibv_query_qp(qp, &now, IBV_QP_STATE | IBV_QP_CAP, &queried));
	assert_int_equal(now.qp_state, IBV_QPS_RESET);
	assert_memory_equal(&now.cap, &attr.cap, sizeof(attr.cap));
	assert_memory_equal(&queried.cap, &attr.cap, sizeof(attr.cap));
	assert_true(queried.send_cq == ep->cq && queried.qp_context == &attr);
	assert_int_equal(queried.qp_type, row->type);
	assert_int_equal(queried.sq_sig_all, 1);
}

#define CAP(field) offsetof(struct ibv_qp_cap, field)
#define LIMIT(field) offsetof(struct ibv_device_attr, field)

static const struct {
	const char *name;
	size_t cap, limit;
	int slack; /* like the card, the device takes a few more receive entries than it says */
} limits[] = {
	{ "max_send_wr", CAP(max_send_wr), LIMIT(max_qp_wr), 0 },
	{ "max_recv_wr", CAP(max_recv_wr), LIMIT(max_qp_wr), 0 },
	{ "max_send_sge", CAP(max_send_sge), LIMIT(max_sge), 0 },
	{ "max_recv_sge", CAP(max_recv_sge), LIMIT(max_sge), 2 },
};

TEST_EACH(an_advertised_limit_is_granted_and_enforced, limits, ONLY_GENERIC)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_device_attr device = device_limits(ep->context);
	struct ibv_qp_init_attr attr = small_qp(ep, IBV_QPT_RC);
	uint32_t *cap = (uint32_t *)((char *)&attr.cap + row->cap);
	int limit = *(int *)((char *)&device + row->limit);

	*cap = UINT32_MAX;
	assert_refused(ibv_create_qp(ep->pd, &attr), EINVAL);
	*cap = limit + row->slack + 1;
	assert_refused(ibv_create_qp(ep->pd, &attr), EINVAL);
	*cap = limit;
	owned(ibv_create_qp(ep->pd, &attr));
}

/* libfabric finds the limit in this way. */
TEST_EACH(doubling_the_inline_size_meets_a_limit, types)
{
	struct endpoint *ep = open_endpoint();
	uint32_t size = 1;

	for (; size < 65536; size *= 2) {
		struct ibv_qp_init_attr attr = small_qp(ep, row->type);

		attr.cap.max_inline_data = size;

		struct ibv_qp *qp = ibv_create_qp(ep->pd, &attr);

		if (!qp)
			break;
		assert_ok(ibv_destroy_qp(qp));
	}
	assert_int_equal(errno, EINVAL);
	assert_in_range(size, 512, 4096);
}

TEST(a_qp_needs_both_cqs_and_a_known_type)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr attr = small_qp(ep, IBV_QPT_RC);

	attr.send_cq = NULL;
	assert_refused(ibv_create_qp(ep->pd, &attr), EINVAL);
	attr = small_qp(ep, IBV_QPT_RC);
	attr.recv_cq = NULL;
	assert_refused(ibv_create_qp(ep->pd, &attr), EINVAL);
	attr = small_qp(ep, 77);
	assert_refused(ibv_create_qp(ep->pd, &attr), EINVAL);
	attr = small_qp(ep, IBV_QPT_RAW_PACKET);
	assert_refused(ibv_create_qp(ep->pd, &attr), EOPNOTSUPP);
}

TEST(a_cq_of_another_context_is_refused)
{
	struct endpoint *ep = open_endpoint(), *other = open_endpoint();
	struct ibv_qp_init_attr attr = small_qp(other, IBV_QPT_RC);

	assert_refused(ibv_create_qp(ep->pd, &attr), EINVAL);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	uint64_t ops;
} impossible_ops[] = {
	{ "READ on UC", IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_READ },
	{ "atomics on UC", IBV_QPT_UC, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD },
	{ "WRITE on UD", IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE },
	{ "TSO on RC", IBV_QPT_RC, IBV_QP_EX_WITH_TSO },
	{ "an unknown one", IBV_QPT_RC, 1u << 30 },
};

TEST_EACH(send_ops_must_suit_the_transport, impossible_ops)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = ep->cq,
		.recv_cq = ep->cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = row->type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = ep->pd,
		.send_ops_flags = row->ops,
	};

	assert_refused(ibv_create_qp_ex(ep->context, &attr), EOPNOTSUPP);
}

TEST(only_a_qp_made_with_send_ops_is_extended)
{
	assert_null(ibv_qp_to_qp_ex(open_endpoint()->qp));
	assert_non_null(ibv_qp_to_qp_ex(open_endpoint(.wr_api = true)->qp));
}

TEST(a_queue_may_have_no_slots)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr attr = small_qp(ep, IBV_QPT_RC);

	attr.cap = (struct ibv_qp_cap){ .max_send_wr = 1, .max_send_sge = 1 };
	ep->qp = owned(ibv_create_qp(ep->pd, &attr));
	ep->local.qpn = ep->qp->qp_num;
	connect_locally(ep, ep);
	assert_int_not_equal(try_recv(ep, .length = 1), 0);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1, .remote_offset = 1);

	attr.cap = (struct ibv_qp_cap){ .max_recv_wr = 1, .max_recv_sge = 1 };
	owned(ibv_create_qp(ep->pd, &attr));
}

static int compare_numbers(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

TEST(qp_numbers_are_unique_in_the_fabric)
{
	enum {
		COUNT = 3000
	};
	static uint32_t numbers[2][COUNT];

	start_peer();

	struct endpoint *ep = open_endpoint();

	for (int i = 0; i < COUNT; i++) {
		struct ibv_qp_init_attr attr = small_qp(ep, IBV_QPT_RC);

		numbers[my_rank()][i] = owned(ibv_create_qp(ep->pd, &attr))->qp_num;
	}
	tell(numbers[my_rank()]);
	hear(numbers[!my_rank()]);

	uint32_t *all = (uint32_t *)numbers;

	qsort(all, 2 * COUNT, sizeof(*all), compare_numbers);
	for (int i = 1; i < 2 * COUNT; i++)
		assert_in_range(all[i], all[i - 1] + 1, 0xfffffe);
}
