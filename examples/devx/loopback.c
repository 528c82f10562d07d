// SPDX-License-Identifier: BSD-2-Clause
/*
 * Builds a CQ and an RC QP with DEVX commands, connects the QP to itself, and sends one message
 * by writing to its rings. It needs nothing of Verbatim's:
 *
 *     cc loopback.c -o loopback -lmlx5 -libverbs && verbatim run -- ./loopback
 */
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <time.h>

/* Fields, as their first bit in the mailbox and their width. */
#define OPCODE 0x00, 16
#define OBJECT_NUMBER 0x48, 24
#define CQC(bit, width) 0x80 + (bit), width
#define QPC(bit, width) 0xc0 + (bit), width

enum {
	CREATE_CQ = 0x400,
	CREATE_QP = 0x500,
	RST2INIT_QP = 0x502,
	INIT2RTR_QP = 0x503,
	RTR2RTS_QP = 0x504,
	LOG_DEPTH = 4,
	DEPTH = 1 << LOG_DEPTH,
};

typedef uint32_t mailbox[0x110 / 4];

/* One UMEM holds all that the device reads and writes by itself. */
static _Alignas(4096) struct queues {
	struct mlx5_cqe64 cqes[DEPTH];
	struct mlx5_wqe_data_seg receives[DEPTH];
	struct {
		struct mlx5_wqe_ctrl_seg control;
		struct mlx5_wqe_data_seg data[3];
	} sends[DEPTH];
	__be32 cq_doorbell[2], qp_doorbell[2];
} queues;

static struct {
	char sent[32], received[32];
} buffers = { .sent = "hello, DEVX" };

static struct ibv_context *context;
static struct mlx5dv_devx_umem *umem;
static struct mlx5dv_devx_uar *uar;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	exit(1);
}

static void set(mailbox in, size_t bit, size_t width, uint32_t value)
{
	_devx_set(in, value, bit, width);
}

static struct mlx5dv_devx_obj *create(mailbox in, uint32_t *number)
{
	mailbox out;
	struct mlx5dv_devx_obj *object =
		mlx5dv_devx_obj_create(context, in, sizeof(mailbox), out, sizeof(out));

	require(object, "mlx5dv_devx_obj_create");
	*number = _devx_get(out, OBJECT_NUMBER);
	return object;
}

static struct mlx5dv_devx_obj *create_cq(uint32_t *cqn)
{
	mailbox in = { 0 };
	uint32_t eqn;

	require(!mlx5dv_devx_query_eqn(context, 0, &eqn), "mlx5dv_devx_query_eqn");
	for (int i = 0; i < DEPTH; i++)
		queues.cqes[i].op_own = MLX5_CQE_INVALID << 4;
	set(in, OPCODE, CREATE_CQ);
	set(in, CQC(0x63, 5), LOG_DEPTH);			       /* log_cq_size */
	set(in, CQC(0x68, 24), uar->page_id);			       /* uar_page */
	set(in, CQC(0xa0, 32), eqn);				       /* c_eqn */
	set(in, CQC(0x20, 32), umem->umem_id);			       /* dbr_umem_id */
	set(in, CQC(0x1e0, 32), offsetof(struct queues, cq_doorbell)); /* dbr_addr */
	set(in, 0x2c0, 32, umem->umem_id);			       /* cq_umem_id */
	return create(in, cqn);
}

static struct mlx5dv_devx_obj *create_qp(struct ibv_pd *pd, uint32_t cqn, uint32_t *qpn)
{
	struct mlx5dv_pd numbered = { 0 };
	mailbox in = { 0 };

	require(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { pd, &numbered } }, MLX5DV_OBJ_PD),
		"mlx5dv_init_obj");
	set(in, OPCODE, CREATE_QP);
	set(in, QPC(0x13, 2), 3);				       /* pm_state: migrated */
	set(in, QPC(0x28, 24), numbered.pdn);			       /* pd */
	set(in, QPC(0x49, 4), LOG_DEPTH);			       /* log_rq_size */
	set(in, QPC(0x51, 4), LOG_DEPTH);			       /* log_sq_size */
	set(in, QPC(0x68, 24), uar->page_id);			       /* uar_page */
	set(in, QPC(0x3e8, 24), cqn);				       /* cqn_snd */
	set(in, QPC(0x4e8, 24), cqn);				       /* cqn_rcv */
	set(in, QPC(0x720, 32), umem->umem_id);			       /* dbr_umem_id */
	set(in, QPC(0x520, 32), offsetof(struct queues, qp_doorbell)); /* dbr_addr */
	set(in, 0x840, 32, umem->umem_id);			       /* wq_umem_id */
	set(in, 0x820, 32, offsetof(struct queues, receives));	       /* wq_umem_offset */
	return create(in, qpn);
}

/* Each transition reads the fields that concern it, so one context serves all three. */
static void connect_to_itself(struct mlx5dv_devx_obj *qp, uint32_t qpn)
{
	struct ibv_port_attr port;
	union ibv_gid gid;
	mailbox in = { 0 }, out;

	require(!ibv_query_port(context, 1, &port) && !ibv_query_gid(context, 1, 0, &gid),
		"port 1");
	set(in, OBJECT_NUMBER, qpn);
	set(in, QPC(0x40, 3), IBV_MTU_1024);			    /* mtu */
	set(in, QPC(0x43, 5), 30);				    /* log_msg_max */
	set(in, QPC(0xa8, 24), qpn);				    /* remote_qpn */
	set(in, QPC(0xf0, 16), port.lid);			    /* rlid */
	set(in, QPC(0x100, 5), 14);				    /* ack_timeout */
	set(in, QPC(0x1e8, 8), 1);				    /* vhca_port_num */
	set(in, QPC(0x38d, 3), 7);				    /* retry_count */
	memcpy((char *)in + (0xc0 + 0x140) / 8, &gid, sizeof(gid)); /* rgid_rip */
	for (uint32_t opcode = RST2INIT_QP; opcode <= RTR2RTS_QP; opcode++) {
		set(in, OPCODE, opcode);
		require(!mlx5dv_devx_obj_modify(qp, in, sizeof(in), out, sizeof(out)),
			"mlx5dv_devx_obj_modify");
	}
}

/* From here on there is no call: the stores and loads are the whole interface. */
static void exchange(uint32_t qpn, uint32_t lkey)
{
	time_t deadline = time(NULL) + 20;

	mlx5dv_set_data_seg(&queues.receives[0], sizeof(buffers.received), lkey,
			    (uintptr_t)buffers.received);
	__atomic_store_n(&queues.qp_doorbell[MLX5_RCV_DBR], htobe32(1), __ATOMIC_RELEASE);

	mlx5dv_set_ctrl_seg(&queues.sends[0].control, 0, MLX5_OPCODE_SEND, 0, qpn,
			    MLX5_WQE_CTRL_CQ_UPDATE, 2, 0, 0);
	mlx5dv_set_data_seg(queues.sends[0].data, sizeof(buffers.sent), lkey,
			    (uintptr_t)buffers.sent);
	__atomic_store_n(&queues.qp_doorbell[MLX5_SND_DBR], htobe32(1), __ATOMIC_RELEASE);
	memcpy(uar->reg_addr, &queues.sends[0].control, 8);

	for (int i = 0; i < 2; i++) {
		uint8_t opcode;

		while ((opcode = __atomic_load_n(&queues.cqes[i].op_own, __ATOMIC_ACQUIRE) >> 4) ==
		       MLX5_CQE_INVALID)
			require(time(NULL) < deadline, "waiting for a CQE");
		require(opcode == MLX5_CQE_REQ || opcode == MLX5_CQE_RESP_SEND, "an error CQE");
	}
}

int main(void)
{
	struct mlx5dv_context_attr attr = { .flags = MLX5DV_CONTEXT_FLAGS_DEVX };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct mlx5dv_devx_obj *cq, *qp;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	uint32_t cqn, qpn;

	require(devices && devices[0], "ibv_get_device_list");
	context = mlx5dv_open_device(devices[0], &attr);
	require(context, "mlx5dv_open_device");
	ibv_free_device_list(devices);
	pd = ibv_alloc_pd(context);
	mr = pd ? ibv_reg_mr(pd, &buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE) : NULL;
	umem = mlx5dv_devx_umem_reg(context, &queues, sizeof(queues), IBV_ACCESS_LOCAL_WRITE);
	uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
	require(mr && umem && uar, "registering memory");

	cq = create_cq(&cqn);
	qp = create_qp(pd, cqn, &qpn);
	connect_to_itself(qp, qpn);
	exchange(qpn, mr->lkey);
	printf("QP %#x received \"%s\"\n", qpn, buffers.received);

	mlx5dv_devx_obj_destroy(qp);
	mlx5dv_devx_obj_destroy(cq);
	mlx5dv_devx_free_uar(uar);
	mlx5dv_devx_umem_dereg(umem);
	ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	return ibv_close_device(context);
}
