// SPDX-License-Identifier: BSD-2-Clause
/* Sends each kind of packet that RC, UC and UD have, between QPs of one process. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum {
	QKEY = 0x1234,
	SHORT = 13,
	LONG = 2500 /* three packets */
};

static _Alignas(8) char buffer[2 * 4096];
static struct ibv_ah_attr path = { .dlid = 1, .port_num = 1, .is_global = 1, .grh.hop_limit = 1 };
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_cq *send_cq, *recv_cq;

static struct ibv_qp *create(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = send_cq,
		.recv_cq = recv_cq,
		.cap = { 8, 8, 1, 1, 8 },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = type == IBV_QPT_RC ? IBV_QP_EX_WITH_ATOMIC_WRITE : 0,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &init);

	REQUIRE(qp);
	return qp;
}

static void connect_to(struct ibv_qp *qp, uint32_t peer)
{
	const int rc = qp->qp_type == IBV_QPT_RC, ud = qp->qp_type == IBV_QPT_UD;
	const int masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
		(ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
			(rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
		IBV_QP_SQ_PSN | (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
						 IBV_QP_MAX_QP_RD_ATOMIC
				    : 0),
	};
	struct ibv_qp_attr attr = { .path_mtu = IBV_MTU_1024,
				    .qkey = QKEY,
				    .dest_qp_num = peer,
				    .qp_access_flags = rc ? REMOTE : IBV_ACCESS_REMOTE_WRITE,
				    .ah_attr = path,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .port_num = 1,
				    .timeout = 18,
				    .retry_cnt = 7 };

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		REQUIRE(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state - 1]));
}

static void await(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		;
	REQUIRE(wc.status == status);
}

static void post(struct ibv_qp *qp, struct ibv_send_wr wr, uint32_t length,
		 enum ibv_wc_status status)
{
	struct ibv_sge sge = { (uintptr_t)buffer, length, mr->lkey };
	struct ibv_send_wr *bad;

	wr.sg_list = &sge;
	wr.num_sge = !!length;
	wr.send_flags = IBV_SEND_SIGNALED;
	REQUIRE(!ibv_post_send(qp, &wr, &bad));
	await(send_cq, status);
}

static void deliver(struct ibv_qp *from, struct ibv_qp *to, struct ibv_send_wr wr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)buffer + 4096, 4096, mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *bad;

	REQUIRE(!ibv_post_recv(to, &receive, &bad));
	post(from, wr, length, IBV_WC_SUCCESS);
	await(recv_cq, IBV_WC_SUCCESS);
}

static struct ibv_send_wr request(enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr wr = { .opcode = opcode,
				  .wr.rdma = { (uintptr_t)buffer + 4096, mr->rkey } };

	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic.rkey = mr->rkey;
	return wr;
}

static void send_and_invalidate(struct ibv_qp *from, struct ibv_qp *to, uint32_t length)
{
	struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	struct ibv_send_wr bind = { .opcode = IBV_WR_BIND_MW },
			   send = request(IBV_WR_SEND_WITH_INV);

	REQUIRE(window);
	bind.bind_mw.mw = window;
	bind.bind_mw.rkey = send.invalidate_rkey = ibv_inc_rkey(window->rkey);
	bind.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)buffer, 8, IBV_ACCESS_REMOTE_READ };
	post(to, bind, 0, IBV_WC_SUCCESS);
	deliver(from, to, send, length);
}

static void reliable_only(struct ibv_qp *a, struct ibv_qp *b)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(a);
	struct ibv_send_wr forbidden = request(IBV_WR_RDMA_WRITE);

	for (uint32_t length = SHORT; length <= LONG; length += LONG - SHORT) {
		post(a, request(IBV_WR_RDMA_READ), length, IBV_WC_SUCCESS);
		send_and_invalidate(a, b, length);
	}
	post(a, request(IBV_WR_ATOMIC_CMP_AND_SWP), 8, IBV_WC_SUCCESS);
	post(a, request(IBV_WR_ATOMIC_FETCH_AND_ADD), 8, IBV_WC_SUCCESS);
	ibv_wr_start(ex);
	ex->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(ex, mr->rkey, (uintptr_t)buffer + 4096, buffer);
	REQUIRE(!ibv_wr_complete(ex));
	await(send_cq, IBV_WC_SUCCESS);
	forbidden.wr.rdma.rkey ^= 1;
	post(a, forbidden, SHORT, IBV_WC_REM_ACCESS_ERR);
}

static void connected(enum ibv_qp_type type)
{
	static const uint32_t lengths[] = { 0, SHORT, LONG };
	struct ibv_qp *a = create(type), *b = create(type);

	connect_to(a, b->qp_num);
	connect_to(b, a->qp_num);
	for (int i = 0; i < 3; i++) {
		deliver(a, b, request(IBV_WR_SEND), lengths[i]);
		deliver(a, b, request(IBV_WR_SEND_WITH_IMM), lengths[i]);
		post(a, request(IBV_WR_RDMA_WRITE), lengths[i], IBV_WC_SUCCESS);
		deliver(a, b, request(IBV_WR_RDMA_WRITE_WITH_IMM), lengths[i]);
	}
	if (type == IBV_QPT_RC)
		reliable_only(a, b);
}

static void not_ready(void)
{
	struct ibv_qp *qp = create(IBV_QPT_RC);

	connect_to(qp, qp->qp_num);
	post(qp, request(IBV_WR_SEND), SHORT, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void datagrams(void)
{
	struct ibv_qp *qp = create(IBV_QPT_UD);
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND,
				  .wr.ud = { ibv_create_ah(pd, &path), qp->qp_num, QKEY } };

	REQUIRE(wr.wr.ud.ah);
	connect_to(qp, 0);
	deliver(qp, qp, wr, SHORT);
	wr.opcode = IBV_WR_SEND_WITH_IMM;
	deliver(qp, qp, wr, LONG);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	REQUIRE(context && !ibv_query_gid(context, 1, 0, &path.grh.dgid));
	for (size_t i = 0; i < sizeof(buffer); i++)
		buffer[i] = (char)('a' + i % 26);
	REQUIRE(pd = ibv_alloc_pd(context));
	REQUIRE(mr = ibv_reg_mr(pd, buffer, sizeof(buffer),
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE));
	REQUIRE(send_cq = ibv_create_cq(context, 16, NULL, NULL, 0));
	REQUIRE(recv_cq = ibv_create_cq(context, 16, NULL, NULL, 0));
	connected(IBV_QPT_RC);
	connected(IBV_QPT_UC);
	not_ready();
	datagrams();
	return 0;
}
