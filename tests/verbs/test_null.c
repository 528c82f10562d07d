// SPDX-License-Identifier: BSD-2-Clause
/* A NULL where a control call needs a pointer is refused and named. rdma-core would crash. */
#include "support/harness.h"

#define assert_einval(call) assert_int_equal(call, EINVAL)

#define assert_minus_one(call)                   \
	do {                                     \
		errno = 0;                       \
		assert_int_equal(call, -1);      \
		assert_int_equal(errno, EINVAL); \
	} while (0)

TEST(a_missing_context)
{
	struct ibv_async_event event;
	struct ibv_device_attr attr;
	union ibv_gid gid;
	__be16 pkey;

	assert_refused(ibv_get_device_name(NULL), EINVAL);
	assert_refused(ibv_alloc_pd(NULL), EINVAL);
	assert_refused(ibv_create_cq(NULL, 1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_comp_channel(NULL), EINVAL);
	assert_refused(ibv_import_pd(NULL, 0), EINVAL);
	assert_refused(ibv_import_dm(NULL, 0), EINVAL);
	assert_einval(ibv_query_device(NULL, &attr));
	assert_minus_one(ibv_query_gid(NULL, PORT, 0, &gid));
	assert_minus_one(ibv_query_pkey(NULL, PORT, 0, &pkey));
	assert_minus_one(ibv_get_async_event(NULL, &event));
	assert_minus_one(ibv_close_device(NULL));
}

TEST(a_missing_object)
{
	struct ibv_qp_attr qp_attr = { 0 };
	struct ibv_srq_attr srq_attr = { 0 };
	struct ibv_cq *cq;
	void *cq_context;

	assert_refused(ibv_create_ah(NULL, &(struct ibv_ah_attr){ 0 }), EINVAL);
	assert_refused(ibv_create_ah_from_wc(NULL, &(struct ibv_wc){ 0 }, NULL, PORT), EINVAL);
	assert_refused(ibv_import_mr(NULL, 0), EINVAL);
	assert_null(ibv_qp_to_qp_ex(NULL));
	assert_einval(ibv_resize_cq(NULL, 1));
	assert_einval(ibv_modify_qp(NULL, &qp_attr, IBV_QP_STATE));
	assert_einval(ibv_query_qp(NULL, &qp_attr, IBV_QP_STATE, NULL));
	assert_einval(ibv_modify_srq(NULL, &srq_attr, IBV_SRQ_LIMIT));
	assert_einval(ibv_query_ece(NULL, &(struct ibv_ece){ 0 }));
	assert_int_equal(ibv_rereg_mr(NULL, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
			 IBV_REREG_MR_ERR_INPUT);
	assert_minus_one(ibv_get_cq_event(NULL, &cq, &cq_context));

	assert_einval(ibv_destroy_ah(NULL));
	assert_einval(ibv_destroy_qp(NULL));
	assert_einval(ibv_destroy_srq(NULL));
	assert_einval(ibv_destroy_cq(NULL));
	assert_einval(ibv_destroy_comp_channel(NULL));
	assert_einval(ibv_dereg_mr(NULL));
	assert_einval(ibv_dealloc_pd(NULL));
	ibv_unimport_pd(NULL);
	ibv_unimport_mr(NULL);
	ibv_unimport_dm(NULL);
	ibv_ack_cq_events(NULL, 1);
	ibv_ack_async_event(NULL);
}

TEST(missing_attributes_or_a_missing_result)
{
	struct endpoint *ep = open_endpoint(.channel = true);
	struct ibv_srq *srq =
		owned(ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }));

	assert_refused(ibv_create_ah(ep->pd, NULL), EINVAL);
	assert_refused(ibv_create_qp(ep->pd, NULL), EINVAL);
	assert_refused(ibv_create_srq(ep->pd, NULL), EINVAL);
	assert_refused(ibv_create_cq_ex(ep->context, NULL), EINVAL);
	assert_refused(ibv_alloc_dm(ep->context, NULL), EINVAL);
	assert_refused(ibv_alloc_td(ep->context, NULL), EINVAL);
	assert_refused(ibv_alloc_parent_domain(ep->context, NULL), EINVAL);
	assert_refused(ibv_open_xrcd(ep->context, NULL), EINVAL);
	assert_refused(ibv_open_qp(ep->context, NULL), EINVAL);
	assert_refused(ibv_reg_dm_mr(ep->pd, NULL, 0, 4, IBV_ACCESS_ZERO_BASED), EINVAL);
	assert_einval(ibv_modify_qp(ep->qp, NULL, IBV_QP_STATE));
	assert_einval(ibv_query_qp(ep->qp, NULL, IBV_QP_STATE, NULL));
	assert_einval(ibv_modify_srq(srq, NULL, IBV_SRQ_LIMIT));
	assert_einval(ibv_query_srq(srq, NULL));
	assert_einval(ibv_get_srq_num(srq, NULL));
	assert_einval(ibv_set_ece(ep->qp, NULL));
	assert_einval(ibv_query_device(ep->context, NULL));
	assert_einval(ibv_query_gid_ex(ep->context, PORT, 0, NULL, 0));
	assert_int_equal(ibv_query_gid_table(ep->context, NULL, 8, 0), -EINVAL);
	assert_minus_one(ibv_query_gid(ep->context, PORT, 0, NULL));
	assert_minus_one(ibv_get_async_event(ep->context, NULL));
	assert_minus_one(ibv_get_cq_event(ep->channel, NULL, NULL));
}

TEST(the_explanation_names_the_pointer)
{
	char expected[200];
	struct ibv_pd *pd;

	setenv("VERBATIM_EXPLAIN", "1", 1);
	pd = owned(ibv_alloc_pd(open_context()));
	capture_stderr();
	ibv_create_srq(pd, NULL);
	ibv_create_srq(NULL, NULL);
	snprintf(expected, sizeof(expected),
		 "verbatim: ibv_create_srq: srq_init_attr is NULL [test_null %1$d]\n"
		 "verbatim: ibv_create_srq: pd is NULL [test_null %1$d]\n",
		 getpid());
	assert_string_equal(captured_stderr(), expected);
}
