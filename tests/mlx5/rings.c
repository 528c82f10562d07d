// SPDX-License-Identifier: BSD-2-Clause
/* Driving the card's rings by hand. */
#include "rings.h"

struct ring_qp take_qp(struct ibv_qp *qp)
{
	struct ring_qp ring = { .qpn = qp->qp_num };

	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { qp, &ring.dv } }, MLX5DV_OBJ_QP));
	ring.sent = be32toh(ring.dv.dbrec[MLX5_SND_DBR]);
	ring.received = be32toh(ring.dv.dbrec[MLX5_RCV_DBR]);
	return ring;
}

struct ring_cq take_cq(struct ibv_cq *cq)
{
	struct ring_cq ring = { 0 };

	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &ring.dv } }, MLX5DV_OBJ_CQ));
	ring.taken = be32toh(ring.dv.dbrec[0]);
	return ring;
}

struct direct take_endpoint(struct endpoint *ep)
{
	return (struct direct){ ep, take_qp(ep->qp), take_cq(ep->cq) };
}

uint32_t pdn_of(struct ibv_pd *pd)
{
	struct mlx5dv_pd out = { 0 };

	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { pd, &out } }, MLX5DV_OBJ_PD));
	return out.pdn;
}

struct mlx5_wqe_ctrl_seg *control_of(struct wqe *wqe)
{
	return (void *)wqe->bytes;
}

struct wqe wqe_of(uint8_t opcode, uint32_t imm)
{
	struct wqe wqe = { .length = sizeof(struct mlx5_wqe_ctrl_seg) };

	mlx5dv_set_ctrl_seg(control_of(&wqe), 0, opcode, 0, 0, MLX5_WQE_CTRL_CQ_UPDATE, 0, 0,
			    htobe32(imm));
	return wqe;
}

void add_segment(struct wqe *wqe, const void *segment, size_t length)
{
	memcpy(wqe->bytes + wqe->length, segment, length);
	wqe->length += (length + 15) & ~(size_t)15;
}

void add_pointer(struct wqe *wqe, struct ibv_sge sge)
{
	struct mlx5_wqe_data_seg segment;

	mlx5dv_set_data_seg(&segment, sge.length, sge.lkey, sge.addr);
	add_segment(wqe, &segment, sizeof(segment));
}

void add_inline(struct wqe *wqe, const void *data, uint32_t length)
{
	struct {
		__be32 byte_count;
		uint8_t data[1000];
	} segment = { htobe32(length | MLX5_INLINE_SEG), { 0 } };

	memcpy(segment.data, data, length);
	add_segment(wqe, &segment, sizeof(segment.byte_count) + length);
}

void add_remote(struct wqe *wqe, uint64_t address, uint32_t rkey)
{
	add_segment(wqe, &(struct mlx5_wqe_raddr_seg){ htobe64(address), htobe32(rkey), 0 }, 16);
}

void add_address(struct wqe *wqe, struct ibv_ah *ah, uint32_t qpn, uint64_t key)
{
	struct mlx5dv_ah out = { 0 };
	struct mlx5_wqe_av av;

	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .ah = { ah, &out } }, MLX5DV_OBJ_AH));
	av = *out.av;
	av.key.dc_key = htobe64(key);
	av.dqp_dct = htobe32(qpn | MLX5_EXTENDED_UD_AV);
	add_segment(wqe, &av, sizeof(av));
}

struct wqe send_of(struct ibv_sge sge)
{
	struct wqe wqe = wqe_of(MLX5_OPCODE_SEND, 0);

	add_pointer(&wqe, sge);
	return wqe;
}

void seal(const struct ring_qp *qp, struct wqe *wqe)
{
	control_of(wqe)->opmod_idx_opcode |= htobe32((uint32_t)qp->sent << 8);
	control_of(wqe)->qpn_ds = htobe32(qp->qpn << 8 | wqe->length / 16);
}

void write_record(__be32 *record, uint32_t value)
{
	/* The WQE, before the record that shows it. */
	__atomic_store_n(record, htobe32(value), __ATOMIC_RELEASE);
}

uint16_t record_sealed(struct ring_qp *qp, const struct wqe *wqe)
{
	uint16_t counter = qp->sent;

	for (size_t done = 0; done < wqe->length; done += MLX5_SEND_WQE_BB)
		memcpy((char *)qp->dv.sq.buf +
			       (size_t)(qp->sent++ % qp->dv.sq.wqe_cnt) * MLX5_SEND_WQE_BB,
		       wqe->bytes + done, MLX5_SEND_WQE_BB);
	write_record(&qp->dv.dbrec[MLX5_SND_DBR], qp->sent);
	return counter;
}

uint16_t ring_sealed(struct ring_qp *qp, const struct wqe *wqe)
{
	const uint16_t counter = record_sealed(qp, wqe);

	memcpy(qp->dv.bf.reg, wqe->bytes, sizeof(uint64_t));
	return counter;
}

uint16_t ring_send(struct ring_qp *qp, struct wqe wqe)
{
	seal(qp, &wqe);
	return ring_sealed(qp, &wqe);
}

uint16_t ring_recv(struct ring_qp *qp, struct ibv_sge sge)
{
	size_t offset = (size_t)(qp->received % qp->dv.rq.wqe_cnt) * qp->dv.rq.stride;
	struct mlx5_wqe_data_seg *data = (void *)((char *)qp->dv.rq.buf + offset);

	mlx5dv_set_data_seg(data, sge.length, sge.lkey, sge.addr);
	if (qp->dv.rq.stride > sizeof(*data))
		mlx5dv_set_data_seg(data + 1, 0, MLX5_INVALID_LKEY, 0);
	write_record(&qp->dv.dbrec[MLX5_RCV_DBR], ++qp->received);
	return qp->received - 1;
}

void ring_arm(struct ring_cq *cq, bool solicited)
{
	uint32_t request = (cq->events & 3) << 28 | (solicited ? MLX5_CQ_DB_REQ_NOT_SOL : 0) |
			   (cq->taken & 0xffffff);
	__be32 *doorbell = (void *)((char *)cq->dv.cq_uar + MLX5_CQ_DOORBELL);

	write_record(&cq->dv.dbrec[1], request);
	write_record(&doorbell[0], request);
	write_record(&doorbell[1], cq->dv.cqn);
}

static uint8_t *next_entry(const struct ring_cq *cq)
{
	return (uint8_t *)cq->dv.buf + (size_t)(cq->taken % cq->dv.cqe_cnt) * cq->dv.cqe_size;
}

bool has_cqe(const struct ring_cq *cq)
{
	uint8_t op_own = __atomic_load_n(next_entry(cq) + cq->dv.cqe_size - 1, __ATOMIC_ACQUIRE);

	return op_own >> 4 != MLX5_CQE_INVALID &&
	       (op_own & MLX5_CQE_OWNER_MASK) == !!(cq->taken & cq->dv.cqe_cnt);
}

struct cqe await_cqe(struct ring_cq *cq, uint8_t opcode, uint16_t counter)
{
	struct cqe cqe = { 0 };

	for (int64_t since = now_ms(); !has_cqe(cq);)
		keep_waiting(since, "a CQE");
	memcpy((char *)(&cqe + 1) - cq->dv.cqe_size, next_entry(cq), cq->dv.cqe_size);
	cq->taken++;
	if (!cq->hides_index)
		write_record(&cq->dv.dbrec[0], cq->taken & 0xffffff);
	assert_int_equal(mlx5dv_get_cqe_opcode(&cqe.good), opcode);
	assert_int_equal(be16toh(cqe.good.wqe_counter), counter);
	return cqe;
}

struct mlx5dv_qp_ex *loop_with(struct endpoint *ep, uint64_t operations, uint32_t flags)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = ep->cq,
		.recv_cq = ep->cq,
		.cap = { 16, 16, 2, 2, 256 },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = ep->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS |
			     MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = flags,
		.send_ops_flags = operations,
	};

	ep->qp = owned(mlx5dv_create_qp(ep->context, &init, &dv));
	ep->local.qpn = ep->qp->qp_num;
	connect_locally(ep, ep);
	return mlx5dv_qp_ex_from_ibv_qp_ex(ibv_qp_to_qp_ex(ep->qp));
}
