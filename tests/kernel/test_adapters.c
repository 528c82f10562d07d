// SPDX-License-Identifier: BSD-2-Clause
/* A client among several adapters, which come and go. */
#include "client.h"

struct lodger {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct ib_event_handler handler;
	struct event_log log;
};

static int add(struct ib_device *device);
static void remove_device(struct ib_device *device, void *data);

static struct ib_client client = { "lodger", add, remove_device };
static struct ib_device *_Atomic devices[2];
static atomic_t added, removed, failures;

static void note_event(struct ib_event_handler *handler, struct ib_event *event)
{
	log_event(event,
		  &((struct lodger *)((char *)handler - offsetof(struct lodger, handler)))->log);
}

static int add(struct ib_device *device)
{
	struct lodger *lodger = calloc(1, sizeof(*lodger));

	lodger->pd = ib_alloc_pd(device, 0);
	lodger->cq = ib_alloc_cq(device, NULL, 64, 0, IB_POLL_WORKQUEUE);
	lodger->qp = ib_create_qp(lodger->pd, QP_ATTR(lodger->cq));
	INIT_IB_EVENT_HANDLER(&lodger->handler, device, note_event);
	ib_register_event_handler(&lodger->handler);
	ib_set_client_data(device, &client, lodger);
	devices[device->name[strlen("mlx5_")] - '0'] = device;
	atomic_inc(&added);
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	struct lodger *lodger = data;

	ib_unregister_event_handler(&lodger->handler);
	ib_drain_qp(lodger->qp);
	if (lodger->pd->device != device || ib_destroy_qp(lodger->qp) || ib_free_cq(lodger->cq) ||
	    ib_dealloc_pd(lodger->pd))
		atomic_inc(&failures);
	free(lodger);
	atomic_inc(&removed);
}

static struct lodger *lodger_of(int slot)
{
	return ib_get_client_data(devices[slot], &client);
}

static void connect_lodgers(void)
{
	for (int slot = 0; slot < 2; slot++) {
		struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT,
					   .port_num = slot + 1,
					   .path_mtu = IB_MTU_1024,
					   .dest_qp_num = lodger_of(!slot)->qp->qp_num };
		struct ib_qp *qp = lodger_of(slot)->qp;
		struct ib_port_attr far;

		assert_ok(ib_query_port(devices[!slot], !slot + 1, &far));
		attr.ah_attr =
			(struct rdma_ah_attr){ .type = RDMA_AH_ATTR_TYPE_IB, .port_num = slot + 1 };
		rdma_ah_set_dlid(&attr.ah_attr, far.lid);
		assert_ok(ib_modify_qp(qp, &attr,
				       IB_QP_STATE | IB_QP_PORT | IB_QP_PKEY_INDEX |
					       IB_QP_ACCESS_FLAGS));
		attr.qp_state = IB_QPS_RTR;
		assert_ok(ib_modify_qp(qp, &attr,
				       IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
					       IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC |
					       IB_QP_MIN_RNR_TIMER));
		attr.qp_state = IB_QPS_RTS;
		assert_ok(ib_modify_qp(qp, &attr,
				       IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT |
					       IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
					       IB_QP_MAX_QP_RD_ATOMIC));
	}
}

static void start(void)
{
	use_adapters(2, 2);
	assert_ok(ib_register_client(&client));
	assert_int_equal(atomic_read(&added), 2);
	connect_lodgers();
}

static void stop(void)
{
	ib_unregister_client(&client);
	assert_int_equal(atomic_read(&removed), atomic_read(&added));
	assert_int_equal(atomic_read(&failures), 0);
}

static atomic_t arrival_port;

static void note_arrival(struct ib_cq *cq, struct ib_wc *wc)
{
	(void)cq;
	if (wc->status == IB_WC_SUCCESS && wc->opcode == IB_WC_RECV)
		atomic_set(&arrival_port, wc->port_num);
}

TEST(a_message_crosses_to_a_second_port)
{
	static struct ib_cqe done = { note_arrival };

	start();
	assert_ok(ib_post_recv(lodger_of(1)->qp, &(struct ib_recv_wr){ .wr_cqe = &done }, NULL));
	assert_ok(ib_post_send(lodger_of(0)->qp,
			       &(struct ib_send_wr){ .wr_cqe = &done, .opcode = IB_WR_SEND },
			       NULL));
	await_true(atomic_read(&arrival_port) == 2);
	stop();
}

TEST(an_object_of_one_adapter_is_refused_by_another)
{
	struct ib_srq_init_attr srq = { .attr = { 4, 1, 0 },
					.srq_type = IB_SRQT_TM,
					.ext.tag_matching.max_num_tags = 4 };

	start();
	srq.ext.cq = lodger_of(1)->cq;
	assert_error(ib_create_qp(lodger_of(0)->pd, QP_ATTR(lodger_of(1)->cq)), EINVAL);
	assert_error(ib_create_srq_user(lodger_of(0)->pd, &srq, NULL, NULL), EINVAL);
	stop();
}

TEST(a_handler_hears_only_of_its_own_device)
{
	start();
	verbatim("link", "down", "mlx5_1/2");
	await_true(logged(&lodger_of(1)->log, IB_EVENT_PORT_ERR) == 1);
	assert_int_equal(logged(&lodger_of(0)->log, IB_EVENT_PORT_ERR), 0);
	stop();
}

TEST(remove_may_drain_and_add_gets_the_new_adapter)
{
	start();

	struct ib_device *old = devices[1];

	verbatim("unplug", "mlx5_1");
	await_true(atomic_read(&removed) == 1);
	assert_error(ib_alloc_pd(old, 0), EIO);
	verbatim("plug", "mlx5_1");
	await_true(atomic_read(&added) == 3);
	assert_ptr_not_equal(devices[1], old);
	assert_null(ib_get_client_data(old, &client));
	assert_non_null(lodger_of(1));
	stop();
}
