// SPDX-License-Identifier: BSD-2-Clause
/* A completion in the card's format. */
#include "device/mlx5/cqe.h"

#include "device/hca/hooks.h"
#include "device/hca/numbers.h"
#include "device/mlx5/send_ring.h"
#include "device/transport/transport.h"
#include "util/clock.h"

enum {
	SHORT_DATA = 32, /* takes the place of the tail's first half */
	GRH_IN_DATA = 1 << 28,
	SOLICITED = 1 << 1,
};

static const uint8_t syndromes[] = {
	[IBV_WC_LOC_LEN_ERR] = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
	[IBV_WC_LOC_QP_OP_ERR] = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
	[IBV_WC_LOC_PROT_ERR] = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
	[IBV_WC_WR_FLUSH_ERR] = MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
	[IBV_WC_MW_BIND_ERR] = MLX5_CQE_SYNDROME_MW_BIND_ERR,
	[IBV_WC_BAD_RESP_ERR] = MLX5_CQE_SYNDROME_BAD_RESP_ERR,
	[IBV_WC_LOC_ACCESS_ERR] = MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR,
	[IBV_WC_REM_INV_REQ_ERR] = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
	[IBV_WC_REM_ACCESS_ERR] = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
	[IBV_WC_REM_OP_ERR] = MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
	[IBV_WC_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
	[IBV_WC_RNR_RETRY_EXC_ERR] = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
	[IBV_WC_REM_ABORT_ERR] = MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR,
};

static const uint8_t opcodes[VB_WR_OPS] = {
	[VB_WR_WRITE] = MLX5_OPCODE_RDMA_WRITE,	   [VB_WR_WRITE_IMM] = MLX5_OPCODE_RDMA_WRITE_IMM,
	[VB_WR_SEND] = MLX5_OPCODE_SEND,	   [VB_WR_SEND_IMM] = MLX5_OPCODE_SEND_IMM,
	[VB_WR_SEND_INV] = MLX5_OPCODE_SEND_INVAL, [VB_WR_READ] = MLX5_OPCODE_RDMA_READ,
	[VB_WR_CMP_SWAP] = MLX5_OPCODE_ATOMIC_CS,  [VB_WR_FETCH_ADD] = MLX5_OPCODE_ATOMIC_FA,
	[VB_WR_LOCAL_INV] = MLX5_OPCODE_UMR,	   [VB_WR_BIND_WINDOW] = MLX5_OPCODE_UMR,
	[VB_WR_ACTION] = MLX5_OPCODE_UMR,	   [VB_WR_TSO] = MLX5_OPCODE_TSO,
};

/* The QP that a completion names: for a dynamic responder, its target. NULL if that is gone. */
static struct vb_qp *named_qp(const struct vb_cqe *entry)
{
	return number_find(entry->wc.qp_num, NUMBER_QP);
}

static uint8_t describe_receive(struct mlx5_cqe64 *tail, const struct ibv_wc *wc)
{
	tail->slid = htobe16(wc->slid);
	tail->ml_path = wc->dlid_path_bits;
	tail->flags_rqpn =
		htobe32((wc->wc_flags & IBV_WC_GRH ? GRH_IN_DATA : 0) | wc->sl << 24 | wc->src_qp);
	if (wc->wc_flags & IBV_WC_WITH_INV) {
		tail->imm_inval_pkey = htobe32(wc->invalidated_rkey);
		return MLX5_CQE_RESP_SEND_INV;
	}
	if (!(wc->wc_flags & IBV_WC_WITH_IMM))
		return MLX5_CQE_RESP_SEND;
	tail->imm_inval_pkey = wc->imm_data;
	return wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM ? MLX5_CQE_RESP_WR_IMM
						       : MLX5_CQE_RESP_SEND_IMM;
}

/* mlx5dv.h has no names for the hash and the metadata. */
static void describe_frame(struct mlx5_cqe64 *tail, const struct vb_cqe *entry)
{
	const struct vb_frame_info *frame = &entry->frame;
	uint8_t *bytes = (uint8_t *)tail;

	memcpy(bytes + CQE_HASH_AT, &(__be32){ htobe32(frame->hash) }, sizeof(__be32));
	bytes[CQE_HASH_AT + sizeof(__be32)] = (frame->hashed & 3) << 2 | (frame->hashed >> 2) << 6;
	tail->hds_ip_ext = frame->kinds >> 8;
	tail->l4_hdr_type_etc = frame->kinds;
	tail->vlan_info = htobe16(frame->vlan);
	tail->imm_inval_pkey = htobe32(entry->metadata);
	tail->sop_drop_qpn = htobe32(entry->mark);
}

static uint8_t describe_error(struct mlx5_cqe64 *tail, const struct vb_cqe *entry)
{
	uint8_t *bytes = (uint8_t *)tail;
	enum ibv_wc_status status = entry->wc.status;

	bytes[offsetof(struct mlx5_err_cqe, vendor_err_synd)] = entry->wc.vendor_err;
	bytes[offsetof(struct mlx5_err_cqe, syndrome)] =
		(status < ARRAY_SIZE(syndromes) ? syndromes[status] : 0)
			?: MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	return entry->flags & VB_CQE_RECEIVE ? MLX5_CQE_RESP_ERR : MLX5_CQE_REQ_ERR;
}

/* The request's slot is not given up before its completion shows. */
static uint8_t request_opcode(const struct vb_qp *qp, const struct vb_cqe *entry)
{
	const struct vb_wqe *wqe;

	if (!qp || entry->flags & VB_CQE_RECEIVE || entry->released != &qp->sq.released)
		return 0;
	wqe = send_queue_at(&qp->sq, entry->release_to + qp->sq.own_completed - 1);
	if (wqe->origin != VB_WQE_VERBS)
		return wqe->opcode;
	return entry->wc.opcode == IBV_WC_DRIVER3 ? MLX5_OPCODE_MMO : opcodes[wqe->op];
}

static void add_data(struct cqe *cqe, const struct vb_cqe *entry, uint32_t entry_size)
{
	bool beside = entry_size == sizeof(*cqe);

	/* A resize may have come between. */
	if (!beside && entry->wc.byte_len > SHORT_DATA)
		return;
	memcpy(beside ? cqe->data : (uint8_t *)&cqe->tail, entry->data, entry->wc.byte_len);
	cqe->tail.op_own |= beside ? MLX5_INLINE_SCATTER_64 : MLX5_INLINE_SCATTER_32;
}

void cqe_build(struct cqe *cqe, const struct vb_cqe *entry, uint32_t entry_size)
{
	const struct vb_qp *qp = named_qp(entry);
	const struct mlx5_qp *mlx5 = qp ? qp->sq.mlx5 : NULL;
	struct mlx5_cqe64 *tail = &cqe->tail;
	uint8_t opcode = MLX5_CQE_REQ;

	*cqe = (struct cqe){ 0 };
	tail->srqn_uidx = htobe32(mlx5 ? mlx5->options.user_index : 0);
	tail->sop_drop_qpn = htobe32((uint32_t)request_opcode(qp, entry) << 24 | entry->wc.qp_num);
	tail->wqe_counter = htobe16(entry->cookie);
	if (entry->wc.status != IBV_WC_SUCCESS) {
		tail->op_own = describe_error(tail, entry) << 4;
		return;
	}
	if (entry->flags & VB_CQE_RECEIVE)
		opcode = describe_receive(tail, &entry->wc);
	if (entry->flags & VB_CQE_FRAME)
		describe_frame(tail, entry);
	tail->byte_cnt = htobe32(entry->wc.byte_len);
	tail->timestamp = htobe64(vb_now());
	tail->op_own = opcode << 4 | (entry->flags & VB_CQE_SOLICITED ? SOLICITED : 0);
	if (entry->flags & VB_CQE_DATA)
		add_data(cqe, entry, entry_size);
}
