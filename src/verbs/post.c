// SPDX-License-Identifier: BSD-2-Clause
/* Posting lists of work requests, straight to the device. */
#include "device/transport/posting.h"
#include "verbs/edge.h"

int fill_bind(struct vb_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
	      const struct ibv_mw_bind_info *info)
{
	if (!mw || (info->length && !info->mr))
		return vb_refuse(EINVAL,
				 "a bind needs a window, and a region unless its length is 0");
	wqe->bind = (struct vb_bind){ .window = mw->rkey,
				      .new_tag = rkey,
				      .region = info->mr ? info->mr->lkey : 0,
				      .access = info->mw_access_flags,
				      .address = info->addr,
				      .length = info->length };
	return 0;
}

static int set_data(struct vb_qp *hw, struct vb_wqe *wqe, const struct ibv_send_wr *wr)
{
	int error = 0;

	if (unlikely(wr->num_sge < 0))
		return vb_refuse(EINVAL, "num_sge is %d", wr->num_sge);
	if (unlikely(!wr->sg_list && wr->num_sge))
		return vb_refuse(EINVAL, "num_sge is %d, but sg_list is NULL", wr->num_sge);
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return likely(vb_wqe_try_set_sges(hw, wqe, wr->sg_list, wr->num_sge))
			       ? 0
			       : vb_wqe_set_sges(hw, wqe, wr->sg_list, wr->num_sge);
	for (int i = 0; i < wr->num_sge && likely(!error); i++) {
		const void *data = vb_pointer(wr->sg_list[i].addr);

		if (unlikely(!vb_wqe_try_add_inline(hw, wqe, data, wr->sg_list[i].length)))
			error = vb_wqe_add_inline(hw, wqe, data, wr->sg_list[i].length);
	}
	return error;
}

static int fill(const struct user_qp *qp, struct vb_wqe *wqe, const struct ibv_send_wr *wr)
{
	wqe->imm = wr->imm_data;
	if (qp->type == VB_QP_UD)
		return fill_datagram(qp, wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				     wr->wr.ud.remote_qkey)
			       ?: set_data(qp->hw, wqe, wr);
	if (unlikely(qp->type == VB_QP_DCI))
		return vb_refuse(EINVAL, "a DC initiator takes requests only through ibv_wr_*()");
	if (qp->type == VB_QP_XRC_SEND)
		wqe->target = wr->qp_type.xrc.remote_srqn;
	switch (wqe->op) {
	case VB_WR_LOCAL_INV:
		return 0;
	case VB_WR_BIND_WINDOW:
		return check_type_2(wr->bind_mw.mw)
			       ?: fill_bind(wqe, wr->bind_mw.mw, wr->bind_mw.rkey,
					    &wr->bind_mw.bind_info);
	case VB_WR_CMP_SWAP:
	case VB_WR_FETCH_ADD:
		wqe->remote_addr = wr->wr.atomic.remote_addr;
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->atomic.compare_add = wr->wr.atomic.compare_add;
		wqe->atomic.swap = wr->wr.atomic.swap;
		break;
	default:
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
	}
	return set_data(qp->hw, wqe, wr);
}

static int add_request(const struct user_qp *qp, const struct ibv_send_wr *wr)
{
	const enum vb_wr_op op = vb_wr_op_of(wr->opcode);
	struct vb_wqe *wqe;
	int error;

	if (unlikely(op == VB_WR_OPS))
		return vb_refuse(EINVAL, "opcode %d cannot be posted here", wr->opcode);
	wqe = vb_sq_try_add(qp->hw, op, wr->wr_id, wr->send_flags);
	if (unlikely(!wqe) && (error = vb_sq_add(qp->hw, op, wr->wr_id, wr->send_flags, &wqe)))
		return error;
	error = fill(qp, wqe, wr);
	if (unlikely(error))
		vb_sq_retract(qp->hw);
	return error;
}

static int post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_send");
	const struct user_qp *qp = to_user_qp(ibv_qp);
	int error = likely(vb_sq_try_begin(qp->hw)) ? 0 : begin_sending(qp);

	if (likely(!error)) {
		while (wr && likely(!(error = add_request(qp, wr))))
			wr = wr->next;
		vb_sq_commit(qp->hw);
	}
	return likely(!error) ? 0 : refuse_request(bad_wr, wr, error);
}

int post_to_receive_queue(struct vb_qp *hw, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		const int error = vb_qp_post_recv(hw, wr->wr_id, wr->sg_list, wr->num_sge);

		if (unlikely(error))
			return refuse_request(bad_wr, wr, error);
	}
	return 0;
}

static VB_NOINLINE int post_any_recv(struct vb_qp *hw, struct ibv_recv_wr *wr,
				     struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_recv");

	return post_to_receive_queue(hw, wr, bad_wr);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct vb_qp *hw = to_user_qp(qp)->hw;

	while (wr && likely(wr->num_sge == 1 && vb_qp_try_post_recv(hw, wr->wr_id, wr->sg_list)))
		wr = wr->next;
	return likely(!wr) ? 0 : post_any_recv(hw, wr, bad_wr);
}

/* The header has checked that the window is of type 1. */
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	VB_CALL_NAMED("ibv_bind_mw");
	struct vb_qp *hw = to_user_qp(qp)->hw;
	const uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct vb_wqe *wqe;
	int error;

	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return return_errno(vb_refuse(EINVAL, "only a window of type 2 can be zero-based"));
	error = begin_sending(to_user_qp(qp));
	if (error)
		return return_errno(error);
	error = vb_sq_add(hw, VB_WR_BIND_WINDOW, bind->wr_id, bind->send_flags, &wqe)
			?: fill_bind(wqe, mw, rkey, &bind->bind_info);
	if (error) {
		vb_sq_abort(hw);
		return return_errno(error);
	}
	mw->rkey = rkey;
	vb_sq_commit(hw);
	return 0;
}

void install_post_ops(struct verbs_context *verbs)
{
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.bind_mw = bind_mw;
}
