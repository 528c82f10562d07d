// SPDX-License-Identifier: BSD-2-Clause
/* A kernel-style client for the tests. */
#include "client.h"

#define DEFINE_DESTRUCTOR(type, call)     \
	int destruct_##type(void *object) \
	{                                 \
		return call;              \
	}
FOR_EACH_HELD_TYPE(DEFINE_DESTRUCTOR)

static struct ib_device *added;

void *null_if_error(void *result)
{
	errno = -PTR_ERR_OR_ZERO(result);
	return IS_ERR(result) ? NULL : result;
}

static int add(struct ib_device *device)
{
	added = device;
	return 0;
}

static int unregister(void *client)
{
	ib_unregister_client(client);
	return 0;
}

struct ib_device *the_device(void)
{
	static struct ib_client client = { .name = "test", .add = add };

	if (!added) {
		assert_ok(ib_register_client(&client));
		own_with(&client, unregister, "client");
	}
	return added;
}

struct ib_pd *new_pd(void)
{
	return held(ib_alloc_pd(the_device(), 0));
}

struct ib_cq *new_cq(void)
{
	return held(ib_create_cq(the_device(), NULL, NULL, NULL,
				 &(struct ib_cq_init_attr){ .cqe = 255 }));
}

struct rdma_ah_attr local_path(void)
{
	struct rdma_ah_attr path = { .type = rdma_ah_find_type(the_device(), PORT),
				     .port_num = PORT };
	struct ib_port_attr port;
	union ib_gid gid;

	assert_ok(ib_query_port(the_device(), PORT, &port));
	assert_ok(rdma_query_gid(the_device(), PORT, 0, &gid));
	rdma_ah_set_dlid(&path, port.lid);
	rdma_ah_set_grh(&path, &gid, 0, 0, 1, 0);
	return path;
}

void connect_qp(struct ib_qp *qp, u32 qpn)
{
	const int route = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	const int responder = IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
	const int requester = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			      IB_QP_MAX_QP_RD_ATOMIC;
	const int start = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS;
	const int masks[IB_QPT_MAX][3] = {
		[IB_QPT_RC] = { start, route | responder, requester },
		[IB_QPT_UD] = { IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY, 0, IB_QP_SQ_PSN },
		[IB_QPT_RAW_PACKET] = { IB_QP_PORT, 0, 0 },
		[IB_QPT_XRC_INI] = { start, route, requester },
		[IB_QPT_XRC_TGT] = { start, route | responder, IB_QP_TIMEOUT | IB_QP_SQ_PSN },
	};
	struct ib_qp_attr attr = { .path_mtu = IB_MTU_1024,
				   .qkey = QKEY,
				   .dest_qp_num = qpn,
				   .qp_access_flags = ACCESS_REMOTE,
				   .ah_attr = local_path(),
				   .max_rd_atomic = 4,
				   .max_dest_rd_atomic = 16,
				   .min_rnr_timer = 1,
				   .port_num = PORT,
				   .timeout = 14,
				   .retry_cnt = 7,
				   .rnr_retry = 7 };

	for (int step = 0; step < 3; step++) {
		attr.qp_state = IB_QPS_INIT + step;
		assert_ok(ib_modify_qp(qp, &attr, IB_QP_STATE | masks[qp->qp_type][step]));
	}
}

void connect_qps(struct ib_qp *a, struct ib_qp *b)
{
	connect_qp(a, b->qp_num);
	connect_qp(b, a->qp_num);
}

struct endpoint *verbs_partner(struct ib_qp *qp)
{
	struct endpoint *ep = open_endpoint();

	ep->local.psn = 0;
	ep->remote = ep->local;
	ep->remote.qpn = qp->qp_num;
	bring_up(ep, IBV_QPS_RTS);
	connect_qp(qp, ep->qp->qp_num);
	return ep;
}

void set_qp_state(struct ib_qp *qp, enum ib_qp_state state)
{
	assert_ok(ib_modify_qp(qp, &(struct ib_qp_attr){ .qp_state = state }, IB_QP_STATE));
}

struct ib_sge dma_sge(const struct ib_pd *pd, void *memory, u32 length)
{
	const u64 address = ib_dma_map_single(pd->device, memory, length, DMA_BIDIRECTIONAL);

	assert_ok(ib_dma_mapping_error(pd->device, address));
	return (struct ib_sge){ address, length, pd->local_dma_lkey };
}

int try_send_bytes(struct ib_qp *qp, u64 id, void *memory, u32 length)
{
	struct ib_sge sge = dma_sge(qp->pd, memory, length);
	const struct ib_send_wr wr = {
		.wr_id = id, .sg_list = &sge, .num_sge = 1, .opcode = IB_WR_SEND
	};

	return ib_post_send(qp, &wr, NULL);
}

int try_recv_bytes(struct ib_qp *qp, u64 id, void *memory, u32 length)
{
	struct ib_sge sge = dma_sge(qp->pd, memory, length);

	return ib_post_recv(qp, &(struct ib_recv_wr){ .wr_id = id, .sg_list = &sge, .num_sge = 1 },
			    NULL);
}

int try_srq_recv_bytes(struct ib_srq *srq, u64 id, void *memory, u32 length)
{
	struct ib_sge sge = dma_sge(srq->pd, memory, length);
	const struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return ib_post_srq_recv(srq, &wr, NULL);
}

struct ib_wc await_completion(struct ib_cq *cq, u64 id, enum ib_wc_status status)
{
	const int64_t since = now_ms();
	struct ib_wc wc;
	int polled;

	while ((polled = ib_poll_cq(cq, 1, &wc)) == 0)
		keep_waiting(since, "a completion");
	assert_int_equal(polled, 1);
	assert_string_equal(ib_wc_status_msg(wc.status), ib_wc_status_msg(status));
	assert_int_equal(wc.wr_id, id);
	return wc;
}

void log_event(struct ib_event *event, void *context)
{
	struct event_log *log = context;

	log->element = event->element.qp;
	atomic_inc(&log->counts[event->event]);
}
