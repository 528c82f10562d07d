// SPDX-License-Identifier: BSD-2-Clause
/* Among many unread events, destroying a QP takes away its own and leaves the rest in order. */
#include "support/harness.h"

enum {
	QPS = 1000,
	EVENTS_EACH = 3
};

static void reach_last_wqe(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT };

	set_state(qp, IBV_QPS_RESET);
	assert_ok(ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	set_state(qp, IBV_QPS_ERR);
}

static void take_events(struct ibv_qp **qps, int stride)
{
	struct ibv_async_event event;

	for (int i = 0; i < QPS; i += stride) {
		assert_ok(ibv_get_async_event(qps[0]->context, &event));
		assert_int_equal(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
		assert_ptr_equal(event.element.qp, qps[i]);
		ibv_ack_async_event(&event);
	}
}

TEST(destroying_drops_only_its_own_events)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_cq *cq = owned(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct ibv_srq_init_attr srq = { .attr = { 1, 1 } };
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq };
	static struct ibv_qp *qps[QPS];

	attr.srq = owned(ibv_create_srq(pd, &srq));
	for (int i = 0; i < QPS; i++)
		assert_non_null(qps[i] = ibv_create_qp(pd, &attr));
	for (int i = 0; i < QPS * EVENTS_EACH; i++)
		reach_last_wqe(qps[i % QPS]);
	take_events(qps, 1);
	for (int i = 1; i < QPS; i += 2)
		assert_ok(ibv_destroy_qp(qps[i]));
	for (int round = 1; round < EVENTS_EACH; round++)
		take_events(qps, 2);
	for (int i = 0; i < QPS; i += 2)
		assert_ok(ibv_destroy_qp(qps[i]));
}
