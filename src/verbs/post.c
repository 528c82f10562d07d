// SPDX-License-Identifier: BSD-2-Clause
/* Posting lists of work requests, straight to the device. */
#include "device/transport/posting.h"
#include "verbs/edge.h"

static bool is_libmlx5(const struct user_qp *qp)
{
	return qp->hw->driver == VB_DRIVER_LIBMLX5;
}

int fill_bind(const struct user_qp *qp, struct vb_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
	      const struct ibv_mw_bind_info *info)
{
	if (!mw || (info->length && !info->mr))
		return vb_refuse(EINVAL,
				 "a bind needs a window, and a region unless its length is 0");
	if (info->length > UINT64_C(1) << 31 && is_libmlx5(qp))
		return vb_refuse(EOPNOTSUPP, "a window of a ConnectX has up to 2 GiB");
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
	/* libmlx5 counts the entries of inline data too. */
	if (unlikely((uint32_t)wr->num_sge > hw->sq.max_sge) && hw->driver == VB_DRIVER_LIBMLX5)
		return vb_wqe_set_sges(hw, wqe, wr->sg_list, wr->num_sge);
	for (int i = 0; i < wr->num_sge && likely(!error); i++) {
		const void *data = vb_pointer(wr->sg_list[i].addr);

		if (unlikely(!vb_wqe_try_add_inline(hw, wqe, data, wr->sg_list[i].length)))
			error = vb_wqe_add_inline(hw, wqe, data, wr->sg_list[i].length);
	}
	return error;
}

static int fill_atomic(const struct user_qp *qp, struct vb_wqe *wqe, const struct ibv_send_wr *wr)
{
	const int error = set_data(qp->hw, wqe, wr);

	wqe->remote_addr = wr->wr.atomic.remote_addr;
	wqe->rkey = wr->wr.atomic.rkey;
	wqe->atomic.compare_add = wr->wr.atomic.compare_add;
	wqe->atomic.swap = wr->wr.atomic.swap;
	/* libmlx5 takes each entry for 8 bytes, whatever its length. */
	if (is_libmlx5(qp)) {
		for (int i = 0; i < wqe->num_sge; i++)
			wqe->sg[i].length = sizeof(uint64_t);
		wqe->length = wqe->num_sge * sizeof(uint64_t);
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
	if (unlikely(qp->type == VB_QP_DCI)) {
		vb_wqe_set_malformed(
			qp->hw, wqe,
			"ibv_post_send() cannot give a DC request its address; use ibv_wr_*()");
		wqe->stream = 0;
		return 0;
	}
	if (qp->type == VB_QP_XRC_SEND)
		wqe->target = wr->qp_type.xrc.remote_srqn;
	switch (wqe->op) {
	case VB_WR_LOCAL_INV:
		return 0;
	case VB_WR_TSO:
		return vb_wqe_set_tso(qp->hw, wqe, wr->tso.hdr, wr->tso.hdr_sz, wr->tso.mss)
			       ?: set_data(qp->hw, wqe, wr);
	case VB_WR_BIND_WINDOW:
		return check_type_2(wr->bind_mw.mw)
			       ?: fill_bind(qp, wqe, wr->bind_mw.mw, wr->bind_mw.rkey,
					    &wr->bind_mw.bind_info);
	case VB_WR_CMP_SWAP:
	case VB_WR_FETCH_ADD:
		return fill_atomic(qp, wqe, wr);
	default:
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
	}
	return set_data(qp->hw, wqe, wr);
}

/* libmlx5 does not ask whether the QP's type has the opcode, and has one errno for the rest. */
static int add_as_libmlx5(struct vb_qp *hw, const struct ibv_send_wr *wr, struct vb_wqe **wqe)
{
	const enum vb_wr_op op = vb_wr_op_of(wr->opcode);

	if ((unsigned int)wr->opcode > IBV_WR_DRIVER1)
		return vb_refuse(EINVAL, "a ConnectX has no opcode %d%s", wr->opcode,
				 op == VB_WR_OPS ? "" : "; --model generic does");
	if (vb_sq_has(hw, op))
		return vb_sq_add(hw, op, wr->wr_id, wr->send_flags, wqe) ? -ENOMEM : 0;
	return vb_sq_add_foreign(hw, op, wr->wr_id, wr->send_flags) ? -ENOMEM : 0;
}

/* Leaves NULL in *@wqe if there is nothing to fill in. */
static VB_COLD int add_or_explain(const struct user_qp *qp, const struct ibv_send_wr *wr,
				  struct vb_wqe **wqe)
{
	const enum vb_wr_op op = vb_wr_op_of(wr->opcode);

	if (is_libmlx5(qp))
		return add_as_libmlx5(qp->hw, wr, wqe);
	if (op == VB_WR_OPS)
		return vb_refuse(EINVAL, "opcode %d cannot be posted here", wr->opcode);
	return vb_sq_add(qp->hw, op, wr->wr_id, wr->send_flags, wqe);
}

static int add_request(const struct user_qp *qp, const struct ibv_send_wr *wr)
{
	struct vb_wqe *wqe =
		vb_sq_try_add(qp->hw, vb_wr_op_of(wr->opcode), wr->wr_id, wr->send_flags);
	int error;

	if (unlikely(!wqe) && ((error = add_or_explain(qp, wr, &wqe)) || !wqe))
		return error;
	error = fill(qp, wqe, wr);
	if (unlikely(error))
		vb_sq_retract(qp->hw);
	return error;
}

static int post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_send");
	struct user_qp *qp = to_user_qp(ibv_qp);
	int error;

	queue_enter(&qp->sending, "ibv_post_send");
	error = likely(vb_sq_try_begin(qp->hw)) ? 0 : begin_sending(qp);
	if (likely(!error)) {
		while (wr && likely(!(error = add_request(qp, wr))))
			wr = wr->next;
		vb_sq_commit(qp->hw);
	}
	queue_leave(&qp->sending);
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

static VB_NOINLINE int post_any_recv(struct user_qp *qp, struct ibv_recv_wr *wr,
				     struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_recv");
	int result;

	queue_enter(&qp->receiving, "ibv_post_recv");
	result = post_to_receive_queue(qp->hw, wr, bad_wr);
	queue_leave(&qp->receiving);
	return result;
}

static int post_recv(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct user_qp *qp = to_user_qp(ibv_qp);

	if (likely(!qp->receiving.why_unlocked) && !vb_under_tsan())
		while (wr && likely(wr->num_sge == 1 &&
				    vb_qp_try_post_recv(qp->hw, wr->wr_id, wr->sg_list)))
			wr = wr->next;
	return likely(!wr) ? 0 : post_any_recv(qp, wr, bad_wr);
}

static int check_bind(struct ibv_context *context, const struct ibv_mw_bind_info *info)
{
	const struct user_mr *mr = is_mlx5(context) ? to_user_mr(info->mr) : NULL;

	if (info->mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return vb_refuse(EINVAL, "only a window of type 2 can be zero-based");
	if (mr && (mr->null || mr->imported))
		return vb_refuse(ENOTSUP, "the region is a null one, or imported");
	if (mr && mr->zero_based)
		return vb_refuse(EINVAL, "the region is zero-based");
	return 0;
}

/* The header has checked that the window is of type 1. */
static int bind_mw(struct ibv_qp *ibv_qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	VB_CALL_NAMED("ibv_bind_mw");
	const struct ibv_send_wr wr = { .wr_id = bind->wr_id,
					.opcode = IBV_WR_BIND_MW,
					.send_flags = bind->send_flags };
	const struct user_qp *qp = to_user_qp(ibv_qp);
	const uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct vb_wqe *wqe = NULL;
	int error = check_bind(ibv_qp->context, &bind->bind_info) ?: begin_sending(qp);

	if (error)
		return return_errno(error);
	error = add_or_explain(qp, &wr, &wqe);
	if (wqe)
		error = fill_bind(qp, wqe, mw, rkey, &bind->bind_info);
	if (error) {
		vb_sq_abort(qp->hw);
		return return_errno(error);
	}
	mw->rkey = rkey;
	vb_sq_commit(qp->hw);
	return 0;
}

void install_post_ops(struct verbs_context *verbs)
{
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
	verbs->context.ops.bind_mw = bind_mw;
}
