// SPDX-License-Identifier: BSD-2-Clause
/* Turns a short description of work into ibv_post_send, ibv_wr_* or ibv_post_recv calls. */
#include "harness.h"

#define MAX_INLINE_PIECES 64

struct ibv_sge sge_at(const struct endpoint *ep, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)ep->buf + offset, length, ep->mr->lkey };
}

/* Returns the length of the work's list. `single` is room for a list of one. */
static int list_of(const struct endpoint *ep, const struct work *work, struct ibv_sge *single,
		   struct ibv_sge **list)
{
	*single = sge_at(ep, work->offset, work->length);
	if (work->lkey)
		single->lkey = work->lkey;
	*list = work->sges ? work->sges : single;
	return work->sges ? work->sge_count : work->length != 0;
}

static void address_request(const struct endpoint *ep, const struct work *work,
			    struct ibv_send_wr *wr)
{
	uint64_t addr = ep->remote.addr + work->remote_offset;
	uint32_t rkey = work->rkey ? work->rkey : ep->remote.rkey;

	if (ep->options.type == IBV_QPT_UD) {
		wr->wr.ud.ah = ep->ah;
		wr->wr.ud.remote_qpn = ep->remote.qpn;
		wr->wr.ud.remote_qkey = work->qkey ? work->qkey : QKEY;
	} else if (work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = addr;
		wr->wr.atomic.rkey = rkey;
		wr->wr.atomic.compare_add = work->compare_add;
		wr->wr.atomic.swap = work->swap;
	} else {
		wr->wr.rdma.remote_addr = addr;
		wr->wr.rdma.rkey = rkey;
	}
	wr->qp_type.xrc.remote_srqn = ep->remote.srqn;
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint64_t addr = wr->wr.rdma.remote_addr;
	uint32_t rkey = wr->wr.rdma.rkey;

	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, rkey, addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, rkey, addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, rkey, addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	default:
		fail_msg("the harness cannot build opcode %d with ibv_wr_*", wr->opcode);
	}
}

static void build_inline_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf pieces[MAX_INLINE_PIECES];

	assert_in_range(wr->num_sge, 0, MAX_INLINE_PIECES);
	for (int i = 0; i < wr->num_sge; i++)
		pieces[i] = (struct ibv_data_buf){ (void *)(uintptr_t)wr->sg_list[i].addr,
						   wr->sg_list[i].length };
	if (wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, pieces[0].addr, pieces[0].length);
	else
		ibv_wr_set_inline_data_list(qp, wr->num_sge, pieces);
}

static int submit_with_wr_api(struct endpoint *ep, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags & ~IBV_SEND_INLINE;
	build_operation(qp, wr);
	if (wr->opcode == IBV_WR_LOCAL_INV)
		return ibv_wr_complete(qp);

	if (ep->options.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (ep->options.type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
	if (wr->send_flags & IBV_SEND_INLINE)
		build_inline_data(qp, wr);
	else if (wr->num_sge == 1)
		ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	else
		ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
	return ibv_wr_complete(qp);
}

int submit_send(struct endpoint *ep, const struct work *work)
{
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr wr = {
		.wr_id = work->id,
		.opcode = work->opcode,
		.send_flags = work->flags | (work->unsignaled ? 0 : IBV_SEND_SIGNALED),
		.imm_data = work->imm,
	};
	struct ibv_sge single;
	int error;

	wr.num_sge = list_of(ep, work, &single, &wr.sg_list);
	address_request(ep, work, &wr);
	if (ep->options.wr_api)
		return submit_with_wr_api(ep, &wr);
	error = ibv_post_send(ep->qp, &wr, &bad);
	if (error)
		assert_ptr_equal(bad, &wr);
	return error;
}

int submit_recv(struct endpoint *ep, const struct work *work)
{
	struct ibv_recv_wr wr = { .wr_id = work->id }, *bad = NULL;
	struct ibv_sge single;
	int error;

	wr.num_sge = list_of(ep, work, &single, &wr.sg_list);
	if (ep->options.srq)
		error = ibv_post_srq_recv(ep->options.srq, &wr, &bad);
	else
		error = ibv_post_recv(ep->qp, &wr, &bad);
	if (error)
		assert_ptr_equal(bad, &wr);
	return error;
}

struct ibv_wc submit_and_await(struct endpoint *ep, enum ibv_wc_status status,
			       const struct work *work)
{
	assert_ok(submit_send(ep, work));
	return await_wc_with(ep->cq, work->id, status);
}

void exchange_checked_data(struct endpoint *ep)
{
	enum {
		ROUNDS = 100,
		LENGTH = 40000
	};

	for (int round = 0; round < ROUNDS; round++) {
		const uint32_t length = round % 2 ? LENGTH : 8;

		if (is_peer())
			continue;
		fill_pattern(ep->buf, length, round);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = length);
		fill_pattern(ep->buf, length, ROUNDS);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = length);
		check_pattern(ep->buf, length, round);
	}
	for (int round = 0; round < ROUNDS; round++) {
		post_recv(ep, .id = 1, .length = 8);
		post_send(ep, IBV_WR_SEND, .id = 1, .offset = 8, .length = 8);
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	}
}
