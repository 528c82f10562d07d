// SPDX-License-Identifier: BSD-2-Clause
/* Faults of the control path: call, memlock, port-down and device-fatal. */
#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include "faults.h"

TEST(the_nth_call_fails_and_no_other)
{
	volatile int access = IBV_ACCESS_LOCAL_WRITE; /* the header then calls ibv_reg_mr_iova2 */
	static char bytes[64];
	struct ibv_pd *pd;

	set_faults("call:name=ibv_reg_mr,errno=EAGAIN,nth=2,count=2");
	setenv("VERBATIM_EXPLAIN", "1", 1);
	pd = owned(ibv_alloc_pd(open_context()));
	owned(ibv_reg_mr(pd, bytes, sizeof(bytes), 0));
	capture_stderr();
	assert_refused(ibv_reg_mr(pd, bytes, sizeof(bytes), 0), EAGAIN);
	assert_contains(captured_stderr(), "ibv_reg_mr: failed on purpose, by the fault call:");
	assert_refused(ibv_reg_mr(pd, bytes, sizeof(bytes), access), EAGAIN);
	owned(ibv_reg_mr(pd, bytes, sizeof(bytes), access));
}

TEST(a_failed_resize_changes_nothing)
{
	int cqe;

	set_faults("call:name=ibv_resize_cq,nth=1");
	local_pair(a, b);
	cqe = a->cq->cqe;
	post_send(a, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	assert_int_equal(ibv_resize_cq(a->cq, 4 * cqe), ENOMEM);
	assert_int_equal(a->cq->cqe, cqe);
	assert_ok(ibv_resize_cq(a->cq, 4 * cqe));
	expect_wc(a->cq, 1, IBV_WC_SUCCESS);
}

TEST(calls_fail_before_the_device_is_open)
{
	struct ibv_device **list;

	set_faults("call:name=ibv_get_device_list,errno=ENOSYS,nth=1;"
		   "call:name=ibv_open_device,errno=13,nth=1");
	assert_refused(ibv_get_device_list(NULL), ENOSYS);
	list = ibv_get_device_list(NULL);
	assert_refused(ibv_open_device(list[0]), EACCES);
	ibv_free_device_list(list);
	open_context();
}

TEST(a_call_that_is_made_of_others_counts_once)
{
	struct rdma_cm_id *ids[2];

	set_faults("call:name=rdma_*,errno=EMFILE,nth=2;call:name=ibv_*");
	assert_ok(rdma_create_id(NULL, &ids[0], NULL, RDMA_PS_TCP));
	assert_int_equal(rdma_create_id(NULL, &ids[1], NULL, RDMA_PS_TCP), -1);
	assert_int_equal(errno, EMFILE);
	assert_ok(rdma_destroy_id(ids[0]));
}

TEST(devx_calls_fail_too)
{
	struct mlx5dv_devx_event_channel *channel;
	struct mlx5dv_devx_umem *umem;
	struct ibv_context *context;
	static char bytes[4096];

	set_faults("call:name=mlx5dv_devx_create_event_channel,errno=EMFILE,nth=1;"
		   "call:name=mlx5dv_devx_umem_dereg,errno=EBUSY,nth=1");
	context = open_context();
	assert_refused(mlx5dv_devx_create_event_channel(context, 0), EMFILE);
	channel = mlx5dv_devx_create_event_channel(context, 0);
	assert_non_null(channel);
	mlx5dv_devx_destroy_event_channel(channel);
	umem = mlx5dv_devx_umem_reg(context, bytes, sizeof(bytes), IBV_ACCESS_LOCAL_WRITE);
	assert_int_equal(mlx5dv_devx_umem_dereg(umem), EBUSY);
	assert_ok(mlx5dv_devx_umem_dereg(umem));
}

static int failures;

#define UNTIL_MADE(call)                                \
	({                                              \
		typeof(call) made_;                     \
		while (!(made_ = (call))) {             \
			assert_int_equal(errno, EBUSY); \
			failures++;                     \
		}                                       \
		made_;                                  \
	})

#define UNTIL_DONE(call)                                  \
	for (int result_; (result_ = (call)); failures++) \
	assert_int_equal(result_ < 0 ? errno : result_, EBUSY)

/* Under ASan this also shows that a failed call leaks nothing, and frees nothing. */
TEST(any_call_can_be_tried_again)
{
	struct ibv_device **list;
	static char bytes[64];

	set_faults("call:name=*,errno=EBUSY,rate=50%");
	list = UNTIL_MADE(ibv_get_device_list(NULL));
	for (int round = 0; round < 10; round++) {
		struct ibv_context *context = UNTIL_MADE(ibv_open_device(list[0]));
		struct ibv_pd *pd = UNTIL_MADE(ibv_alloc_pd(context));
		struct ibv_mr *mr = UNTIL_MADE(ibv_reg_mr(pd, bytes, sizeof(bytes), 0));
		struct ibv_mw *mw = UNTIL_MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
		struct ibv_comp_channel *channel = UNTIL_MADE(ibv_create_comp_channel(context));
		struct ibv_cq *cq = UNTIL_MADE(ibv_create_cq(context, 8, NULL, channel, 0));
		struct ibv_srq_init_attr srq_attr = { .attr = { 4, 1, 0 } };
		struct ibv_srq *srq = UNTIL_MADE(ibv_create_srq(pd, &srq_attr));
		struct ibv_qp_init_attr init = { NULL, cq, cq, srq, .qp_type = IBV_QPT_RC };
		struct ibv_qp *qp = UNTIL_MADE(ibv_create_qp(pd, &init));
		struct ibv_ah_attr path = { .dlid = 1, .port_num = PORT };
		struct ibv_ah *ah = UNTIL_MADE(ibv_create_ah(pd, &path));
		struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
		struct ibv_port_attr port;

		UNTIL_DONE(ibv_query_port(context, PORT, &port));
		UNTIL_DONE(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
		UNTIL_DONE(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
		UNTIL_DONE(ibv_destroy_ah(ah));
		UNTIL_DONE(ibv_destroy_qp(qp));
		UNTIL_DONE(ibv_destroy_srq(srq));
		UNTIL_DONE(ibv_destroy_cq(cq));
		UNTIL_DONE(ibv_destroy_comp_channel(channel));
		UNTIL_DONE(ibv_dealloc_mw(mw));
		UNTIL_DONE(ibv_dereg_mr(mr));
		UNTIL_DONE(ibv_dealloc_pd(pd));
		UNTIL_DONE(ibv_close_device(context));
	}
	ibv_free_device_list(list);
	assert_in_range(failures, 140, 280);
}

TEST(memlock_counts_the_pages_of_each_region)
{
	char *bytes =
		mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *first, *second;
	struct ibv_pd *pd;

	set_faults("memlock:limit=1MiB");
	pd = owned(ibv_alloc_pd(open_context()));
	assert_refused(ibv_reg_mr(pd, bytes + 1, MIB, 0), ENOMEM);
	first = owned(ibv_reg_mr(pd, bytes, MIB / 2, 0));
	second = owned(ibv_reg_mr(pd, bytes, MIB / 2, IBV_ACCESS_LOCAL_WRITE));
	assert_refused(ibv_reg_mr(pd, bytes, 1, 0), ENOMEM);
	owned(ibv_reg_mr(pd, bytes, 2 * MIB, IBV_ACCESS_ON_DEMAND));
	assert_ok(ibv_rereg_mr(second, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ACCESS_ALL));
	destroy(first);
	assert_ok(ibv_rereg_mr(second, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, bytes, MIB / 4, 0));
	owned(ibv_reg_mr(pd, bytes, 3 * MIB / 4, 0));
	assert_refused(ibv_reg_mr(pd, bytes, 1, 0), ENOMEM);
}

static enum ibv_port_state port_state(struct ibv_context *context)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(context, PORT, &port));
	return port.state;
}

static void expect_device_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event = next_event(context);

	ibv_ack_async_event(&event);
	assert_int_equal(event.event_type, type);
}

TEST(a_port_that_stays_down_fails_requests, ALSO_ETHERNET)
{
	struct endpoint *ep;

	start_faulty_peer("port-down", "");
	ep = connected_endpoint(.timeout = TIMEOUT_4_MS);
	assert_int_equal(port_state(ep->context), is_peer() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
	if (!is_peer())
		expect_device_event(ep->context, IBV_EVENT_PORT_ERR);
	expect_no_event(ep->context);
	if (is_peer())
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
	barrier();
	if (!is_peer())
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(a_connection_rides_out_a_short_outage)
{
	struct endpoint *ep;

	set_faults("port-down:after=400ms,for=100ms");
	ep = open_endpoint(.timeout = 16);
	connect_locally(ep, ep);
	expect_device_event(ep->context, IBV_EVENT_PORT_ERR);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	assert_int_equal(port_state(ep->context), IBV_PORT_ACTIVE);
	expect_device_event(ep->context, IBV_EVENT_PORT_ACTIVE);
}

TEST(a_dead_device_flushes_and_can_be_opened_anew)
{
	struct endpoint *ep;

	start_faulty_peer("device-fatal:after=700ms", "");
	ep = connected_endpoint(.timeout = TIMEOUT_4_MS);
	if (is_peer()) {
		barrier();
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
		barrier();
		return;
	}
	post_recv(ep, .id = 1, .length = 8);
	expect_device_event(ep->context, IBV_EVENT_DEVICE_FATAL);
	expect_wc(ep->cq, 1, IBV_WC_WR_FLUSH_ERR);
	complete_send(ep, IBV_WC_WR_FLUSH_ERR, IBV_WR_SEND, .length = 8);
	assert_refused(ibv_alloc_pd(ep->context), EIO);
	barrier();
	barrier();
	destroy(ep->qp);
	destroy(ep->mr);
	destroy(ep->cq);
	destroy(ep->pd);
	destroy(ep->context);
	ep = open_endpoint();
	connect_locally(ep, ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
}
