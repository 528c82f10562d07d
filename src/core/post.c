// SPDX-License-Identifier: BSD-2-Clause
/* Posting the kernel's work requests to the device. */
#include "core/core.h"

_Static_assert(sizeof(struct ib_sge) == sizeof(struct ibv_sge), "scatter entries are copied whole");

/* The longest list that any queue takes. The device refuses one that is too long for its own. */
struct sge_list {
	struct ibv_sge sg[VB_MAX_REQUEST_SGE];
};

static int copy_sges(struct sge_list *to, const struct ib_sge *from, int count)
{
	if (unlikely(count < 0 || count > (int)ARRAY_SIZE(to->sg) || (count && !from)))
		return vb_refuse(EINVAL, "no queue takes this list of %d scatter entries", count);
	for (int i = 0; i < count; i++)
		to->sg[i] = (struct ibv_sge){ from[i].addr, from[i].length, from[i].lkey };
	return 0;
}

static int set_data(struct vb_qp *hw, struct vb_wqe *wqe, const struct ib_send_wr *wr)
{
	struct sge_list list;
	int error = copy_sges(&list, wr->sg_list, wr->num_sge);

	if (!(wr->send_flags & IB_SEND_INLINE))
		return error ?: vb_wqe_set_sges(hw, wqe, list.sg, wr->num_sge);
	for (int i = 0; !error && i < wr->num_sge; i++)
		error = vb_wqe_add_inline(hw, wqe, vb_pointer(list.sg[i].addr), list.sg[i].length);
	return error;
}

static int set_destination(const struct core_qp *qp, struct vb_wqe *wqe,
			   const struct ib_send_wr *wr)
{
	if (qp->type == VB_QP_XRC_SEND)
		wqe->target = wr->remote_srqn;
	if (qp->type != VB_QP_UD)
		return 0;
	if (IS_ERR_OR_NULL(ud_wr(wr)->ah))
		return refuse_missing("address handle");
	if (unlikely(ud_wr(wr)->ah->device != qp->ib.device))
		return check_same_device(qp->ib.device, ud_wr(wr)->ah->device, "address handle");
	wqe->av = to_ah(ud_wr(wr)->ah)->av;
	wqe->target = ud_wr(wr)->remote_qpn;
	wqe->rkey = ud_wr(wr)->remote_qkey;
	return 0;
}

static int fill(const struct core_qp *qp, struct vb_wqe *wqe, const struct ib_send_wr *wr)
{
	wqe->imm = wr->ex.imm_data;
	switch (wqe->op) {
	case VB_WR_LOCAL_INV:
		return 0;
	case VB_WR_WRITE:
	case VB_WR_WRITE_IMM:
	case VB_WR_READ:
	case VB_WR_ATOMIC_WRITE:
		wqe->remote_addr = rdma_wr(wr)->remote_addr;
		wqe->rkey = rdma_wr(wr)->rkey;
		break;
	case VB_WR_CMP_SWAP:
	case VB_WR_FETCH_ADD:
		wqe->remote_addr = atomic_wr(wr)->remote_addr;
		wqe->rkey = atomic_wr(wr)->rkey;
		wqe->atomic.compare_add = atomic_wr(wr)->compare_add;
		wqe->atomic.swap = atomic_wr(wr)->swap;
		break;
	default:
		break;
	}
	return set_destination(qp, wqe, wr) ?: set_data(qp->ib.hw, wqe, wr);
}

static int add_registration(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	struct vb_action *action;
	struct vb_wqe *wqe;
	int error = fast_reg_action(qp, reg_wr(wr), &action);

	if (error)
		return error;
	error = vb_sq_add(qp->hw, VB_WR_ACTION, wr->wr_id, wr->send_flags, &wqe);
	if (error)
		action->release(action);
	else
		wqe->action = action;
	return error;
}

static int add_request(struct core_qp *qp, const struct ib_send_wr *wr)
{
	struct vb_wqe *wqe;
	enum vb_wr_op op;
	int error;

	if (wr->opcode == IB_WR_REG_MR || wr->opcode == IB_WR_REG_MR_INTEGRITY)
		return add_registration(&qp->ib, wr);
	op = wr->opcode == IB_WR_BIND_MW || wr->opcode == IB_WR_LSO ? VB_WR_OPS
								    : vb_wr_op_of(wr->opcode);
	if (unlikely(op == VB_WR_OPS))
		return vb_refuse(wr->opcode <= IB_WR_ATOMIC_WRITE ? EOPNOTSUPP : EINVAL,
				 "opcode %d cannot be posted", wr->opcode);
	if (unlikely(op == VB_WR_CMP_SWAP || op == VB_WR_FETCH_ADD) &&
	    qp->driver != VB_DRIVER_GENERIC)
		return vb_refuse(EOPNOTSUPP,
				 "Linux's mlx5_ib posts no atomics; --model generic does");
	error = vb_sq_add(qp->ib.hw, op, wr->wr_id, wr->send_flags, &wqe);
	if (unlikely(error))
		return error;
	error = fill(qp, wqe, wr);
	if (unlikely(error))
		vb_sq_retract(qp->ib.hw);
	return error;
}

static VB_COLD void commit_checked(struct vb_qp *hw, struct site site)
{
	vb_check_enter(&site);
	vb_sq_commit(hw);
	vb_check_leave();
}

int ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	VB_CALL();
	int error = unlikely(IS_ERR_OR_NULL(qp)) ? refuse_missing("QP") : admit_quickly() ?: vb_sq_begin(qp->hw);

	if (likely(!error)) {
		while (wr && !(error = add_request(to_qp(qp), wr)))
			wr = wr->next;
		if (vb_checking())
			commit_checked(qp->hw, vb_outer_call ? site_of_call() : THIS_SITE());
		else
			vb_sq_commit(qp->hw);
	}
	if (unlikely(error) && bad_wr)
		*bad_wr = wr;
	return error;
}

static int post_receive(struct vb_qp *qp, struct ib_srq *srq, const struct ibv_recv_wr *wr,
			struct site site)
{
	if (vb_checking())
		return qp ? vb_check_post_recv(qp, wr, site)
			  : vb_check_post_srq_recv(srq->hw, &srq->usecnt, wr, site);
	return qp ? vb_qp_post_recv(qp, wr->wr_id, wr->sg_list, wr->num_sge)
		  : vb_srq_post(srq->hw, wr->wr_id, wr->sg_list, wr->num_sge);
}

/* Posts to whichever of @qp and @srq is there. */
static int post_receives(struct vb_qp *qp, struct ib_srq *srq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr, struct site site)
{
	int error = qp || srq ? admit_quickly() : refuse_missing("queue");
	struct sge_list list;

	while (!error && wr) {
		const struct ibv_recv_wr copy = { wr->wr_id, NULL, list.sg, wr->num_sge };

		error = copy_sges(&list, wr->sg_list, wr->num_sge)
				?: post_receive(qp, srq, &copy, site);
		if (likely(!error))
			wr = wr->next;
	}
	if (unlikely(error) && bad_wr)
		*bad_wr = wr;
	return error;
}

int ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	VB_CALL();

	return post_receives(IS_ERR_OR_NULL(qp) ? NULL : qp->hw, NULL, wr, bad_wr, THIS_SITE());
}

int ib_post_wq_recv(struct ib_wq *wq, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	VB_CALL();

	return post_receives(IS_ERR_OR_NULL(wq) ? NULL : wq->hw, NULL, wr, bad_wr, THIS_SITE());
}

int ib_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr)
{
	VB_CALL();

	return post_receives(NULL, IS_ERR_OR_NULL(srq) ? NULL : srq, wr, bad_wr, THIS_SITE());
}

static int post_tag_op(struct ib_srq *srq, struct ib_ops_wr *wr)
{
	struct sge_list list;
	struct ibv_ops_wr op = {
		.wr_id = wr->wr_id,
		.opcode = (enum ibv_ops_wr_opcode)wr->opcode,
		.flags = wr->flags,
		.tm = { .unexpected_cnt = wr->unexpected_cnt,
			.handle = wr->handle,
			.add = { wr->recv.wr_id, list.sg, wr->recv.num_sge, wr->tag, wr->mask } },
	};
	int error = 0;

	if (wr->opcode == IB_WR_TAG_ADD)
		error = copy_sges(&list, wr->recv.sg_list, wr->recv.num_sge);
	error = error ?: vb_srq_post_tag_op(srq->hw, &op);
	wr->handle = op.tm.handle;
	return error;
}

int ib_post_srq_ops(struct ib_srq *srq, struct ib_ops_wr *wr, struct ib_ops_wr **bad_wr)
{
	VB_CALL();
	int error = check_usable(srq, "SRQ");

	while (!error && wr && !(error = post_tag_op(srq, wr)))
		wr = wr->next;
	if (error && bad_wr)
		*bad_wr = wr;
	return error;
}
