// SPDX-License-Identifier: BSD-2-Clause
/* Connecting, accepting, rejecting and disconnecting, with the id's QP if it has one. */
#include "core/uverbs.h"
#include "kernel/cma/id.h"

int settle_qkey(struct kernel_id *id, u32 qkey)
{
	if (id->qkey && id->qkey != qkey)
		return vb_refuse(EINVAL, "the id has the Q_Key %#x, and cannot take %#x", id->qkey,
				 qkey);
	id->qkey = qkey;
	return 0;
}

static int init_qp_attr(struct kernel_id *id, struct ib_qp_attr *attr, int *mask)
{
	struct ibv_qp_attr agreed = { .qp_state = (enum ibv_qp_state)attr->qp_state };
	const int error = vb_cm_init_qp_attr(id->cm, &agreed, mask);

	if (error)
		return error;
	vb_qp_attr_from_user(attr, &agreed, *mask);
	if (*mask & IB_QP_QKEY)
		id->qkey = attr->qkey;
	return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ib_qp_attr *attr, int *mask)
{
	VB_CALL();

	if (!attr || !mask)
		return vb_refuse(EINVAL, "the place for the attributes or for their mask is NULL");
	return admit(id, "id") ?: init_qp_attr(to_kernel_id(id), attr, mask);
}

/* With @param, the numbers of READs are its own and not those that the request asked for. */
static int advance(struct kernel_id *id, struct ib_qp *qp, enum ib_qp_state state,
		   const struct rdma_conn_param *param)
{
	struct ib_qp_attr attr = { .qp_state = state };
	int mask;
	const int error = init_qp_attr(id, &attr, &mask);

	if (error)
		return error;
	if (param) {
		attr.max_dest_rd_atomic = param->responder_resources;
		attr.max_rd_atomic = param->initiator_depth;
	}
	return ib_modify_qp(qp, &attr, mask);
}

static int set_state(struct ib_qp *qp, enum ib_qp_state state, int mask)
{
	return ib_modify_qp(qp, &(struct ib_qp_attr){ .qp_state = state }, IB_QP_STATE | mask);
}

static int qp_connect(struct kernel_id *id, const struct rdma_conn_param *param)
{
	LOCKED(&id->qp_mutex);
	int error = 0;

	/* INIT again, because the access rights are known only now. */
	for (int state = IB_QPS_INIT; id->id.qp && !error && state <= IB_QPS_RTS; state++)
		error = advance(id, id->id.qp, state, param);
	return error;
}

int qp_fail(struct kernel_id *id)
{
	LOCKED(&id->qp_mutex);

	return id->id.qp ? set_state(id->id.qp, IB_QPS_ERR, 0) : 0;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	SLEEPING_CALL();
	int error = admit(id, "id") ?: admit(pd, "PD") ?: admit(attr, "ib_qp_init_attr");
	struct ib_qp *qp;

	if (error)
		return error;
	if (id->device != pd->device)
		return vb_refuse(EINVAL, "the PD is of %s, and the id of %s", pd->device->name,
				 id->device ? id->device->name : "no device yet");
	attr->port_num = id->port_num;
	qp = ib_create_qp_kernel(pd, attr, "rdma_cm");
	if (IS_ERR(qp))
		return (int)PTR_ERR(qp);

	LOCKED(&to_kernel_id(id)->qp_mutex);

	error = advance(to_kernel_id(id), qp, IB_QPS_INIT, NULL);
	if (!error && id->qp_type == IB_QPT_UD)
		error = set_state(qp, IB_QPS_RTR, 0) ?: set_state(qp, IB_QPS_RTS, IB_QP_SQ_PSN);
	if (error)
		ib_destroy_qp(qp);
	else
		id->qp = qp;
	return error;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	SLEEPING_CALL();

	if (IS_ERR_OR_NULL(id) || !id->qp) {
		vb_warn("the id has no QP");
		return;
	}

	LOCKED(&to_kernel_id(id)->qp_mutex);

	ib_destroy_qp(id->qp);
	id->qp = NULL;
}

static struct vb_cm_param param_for_peer(const struct kernel_id *id,
					 const struct rdma_conn_param *given)
{
	struct vb_cm_param param = { 0 };

	if (given)
		VB_COPY_CONN_PARAM(&param, given);
	if (id->id.qp) {
		param.qp_num = id->id.qp->qp_num;
		param.srq = !!id->id.qp->srq;
	}
	return param;
}

static struct ibv_ece ece_of(const struct kernel_id *id)
{
	return (struct ibv_ece){ id->ece.vendor_id, id->ece.attr_mod };
}

int rdma_connect_locked(struct rdma_cm_id *handle, struct rdma_conn_param *given)
{
	SLEEPING_CALL();
	struct kernel_id *id = to_kernel_id(handle);
	int error = admit(handle, "id") ?: admit(given, "rdma_conn_param");

	if (error)
		return error;

	const struct vb_cm_param param = param_for_peer(id, given);
	const struct ibv_ece ece = ece_of(id);

	error = vb_cm_connect(id->cm, &param, &ece);
	id->has_connection |= !error;
	return error;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	SLEEPING_CALL();
	int error = admit(id, "id");

	if (error || id_would_deadlock(to_kernel_id(id), "a handler calls rdma_connect_locked()"))
		return error ?: -EDEADLK;
	rdma_lock_handler(id);
	error = rdma_connect_locked(id, param);
	rdma_unlock_handler(id);
	return error;
}

static int take_ece(struct rdma_cm_id *id, const struct rdma_ucm_ece *ece)
{
	const int error = admit(id, "id") ?: admit(ece, "rdma_ucm_ece");

	if (!error)
		to_kernel_id(id)->ece = *ece;
	return error;
}

int rdma_connect_ece(struct rdma_cm_id *id, struct rdma_conn_param *param, struct rdma_ucm_ece *ece)
{
	SLEEPING_CALL();

	return take_ece(id, ece) ?: rdma_connect(id, param);
}

/* Returns @error. */
static int give_up_if(struct kernel_id *id, int error)
{
	if (error) {
		qp_fail(id);
		vb_cm_reject(id->cm, IB_CM_REJ_CONSUMER_DEFINED, NULL, 0);
	}
	return error;
}

int complete_connection(struct kernel_id *id)
{
	return give_up_if(id, qp_connect(id, NULL) ?: vb_cm_establish(id->cm));
}

int rdma_accept(struct rdma_cm_id *handle, struct rdma_conn_param *given)
{
	SLEEPING_CALL();
	struct kernel_id *id = to_kernel_id(handle);
	int error = admit(handle, "id");

	if (error || !id->has_connection)
		return error ?: vb_refuse(EINVAL, "the id is no request, and has made none");
	if (!given && handle->qp_type != IB_QPT_UD)
		return complete_connection(id);

	struct vb_cm_param param = param_for_peer(id, given);
	const struct ibv_ece ece = ece_of(id);

	if (handle->qp_type != IB_QPT_UD) {
		error = vb_cm_may_accept(id->cm, &param) ?: qp_connect(id, given);
	} else if (given && given->qkey) {
		param.qkey = given->qkey;
		error = settle_qkey(id, given->qkey);
	}
	return give_up_if(id, error ?: vb_cm_accept(id->cm, &param, &ece));
}

int rdma_accept_ece(struct rdma_cm_id *id, struct rdma_conn_param *param, struct rdma_ucm_ece *ece)
{
	SLEEPING_CALL();

	return take_ece(id, ece) ?: rdma_accept(id, param);
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, u8 private_data_len, u8 reason)
{
	VB_CALL();

	return admit(id, "id")
		       ?: vb_cm_reject(to_kernel_id(id)->cm, reason, private_data,
				       private_data_len);
}

int rdma_notify(struct rdma_cm_id *id, enum ib_event_type event)
{
	VB_CALL();
	const int error = admit(id, "id");

	if (error || event != IB_EVENT_COMM_EST)
		return error
			       ?: vb_refuse(
					  EINVAL,
					  "only IB_EVENT_COMM_EST concerns a connection with one path");
	return vb_cm_notify_established(to_kernel_id(id)->cm);
}

int rdma_disconnect(struct rdma_cm_id *handle)
{
	SLEEPING_CALL();
	struct kernel_id *id = to_kernel_id(handle);
	const int error = admit(handle, "id");

	if (error || !id->has_connection)
		return error ?: vb_refuse(EINVAL, "the id has never been connected");
	return qp_fail(id) ?: min(vb_cm_disconnect(id->cm), 0);
}
