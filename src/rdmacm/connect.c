// SPDX-License-Identifier: BSD-2-Clause
/* Connecting, accepting, rejecting and disconnecting, with the id's QP if it has one. */
#include "cm/mad.h"
#include "device/hca/adapter.h"
#include "rdmacm/objects.h"

enum {
	DEFAULT_RETRIES = 7
};

static int limit_reads(uint8_t *wanted, uint8_t fallback, const char *name, bool checked)
{
	if (*wanted == RDMA_MAX_RESP_RES)
		*wanted = vb_min(fallback, VB_MAX_RD_ATOMIC);
	if (*wanted > VB_MAX_RD_ATOMIC && checked)
		return vb_refuse(EINVAL, "%s is %u, and the device allows %d", name, *wanted,
				 VB_MAX_RD_ATOMIC);
	return 0;
}

/* Completes the program's parameters, which may be NULL, from the QP and from @fallback. */
static int settle(const struct cm_id *id, const struct rdma_conn_param *given,
		  const struct rdma_conn_param *fallback, struct vb_cm_param *param)
{
	bool reliable = id->base.ps == RDMA_PS_TCP;
	const struct ibv_qp *qp = id->base.qp;

	if (!given && !qp && reliable)
		return vb_refuse(EINVAL, "an id with no QP needs conn_param, to name one");
	*param = (struct vb_cm_param){
		.responder_resources = RDMA_MAX_RESP_RES,
		.initiator_depth = RDMA_MAX_INIT_DEPTH,
		.retry_count = DEFAULT_RETRIES,
		.rnr_retry_count = DEFAULT_RETRIES,
	};
	if (given)
		VB_COPY_CONN_PARAM(param, given);
	if (!param->private_data)
		param->private_data_len = 0;
	if (qp) {
		param->qp_num = qp->qp_num;
		param->srq = qp->srq != NULL;
	}

	int error = limit_reads(&param->responder_resources, fallback->responder_resources,
				"responder_resources", reliable);

	return error ? error
		     : limit_reads(&param->initiator_depth, fallback->initiator_depth,
				   "initiator_depth", reliable);
}

static int connect_id(struct cm_id *id, const struct rdma_conn_param *given)
{
	static const struct rdma_conn_param most = {
		.responder_resources = VB_MAX_RD_ATOMIC,
		.initiator_depth = VB_MAX_RD_ATOMIC,
	};
	bool synchronous = id->synchronous;
	size_t prefix = id->connect_prefix_length;
	struct vb_cm_param param;
	uint8_t data[2 * UINT8_MAX];
	int error = settle(id, given, &most, &param);

	if (error)
		return error;
	if (prefix) {
		memcpy(data, id->connect_prefix, prefix);
		if (param.private_data)
			memcpy(data + prefix, param.private_data, param.private_data_len);
		param.private_data = data;
		param.private_data_len = vb_min(prefix + param.private_data_len, UINT8_MAX);
	}
	error = vb_cm_connect(id->cm, &param, &id->local_ece);
	return error || !synchronous ? error : await_own_event(id);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : connect_id(to_id(id), conn_param));
}

static int apply_ece(struct cm_id *id, const struct ibv_ece *answer)
{
	struct ibv_ece ece = { .vendor_id = id->local_ece.vendor_id };

	if (answer->vendor_id && answer->vendor_id != ece.vendor_id)
		return vb_refuse(EINVAL,
				 "the reply names ECE vendor %#x, and the request named %#x",
				 answer->vendor_id, ece.vendor_id);
	if (!ece.vendor_id)
		return 0;
	ece.options = answer->vendor_id ? answer->options : 0;
	return -ibv_set_ece(id->base.qp, &ece);
}

int complete_connection(struct cm_id *id, const struct ibv_ece *ece)
{
	int error = id->cm ? apply_ece(id, ece) : -EBADF;

	if (!error)
		error = qp_connect(id, -1, -1);
	if (!error)
		error = vb_cm_establish(id->cm);
	if (error)
		qp_fail(id);
	return error;
}

int rdma_establish(struct rdma_cm_id *id)
{
	VB_CALL();
	int error = id_admit(id);

	if (!error && id->qp)
		error = vb_refuse(EINVAL, "an id with a QP of its own is established by its event");
	return cm_result(error ? error : vb_cm_establish(to_id(id)->cm));
}

static int accept_id(struct cm_id *id, const struct rdma_conn_param *given)
{
	const struct rdma_conn_param requested = {
		.responder_resources = id->responder_resources,
		.initiator_depth = id->initiator_depth,
	};
	const struct ibv_ece ece = { id->remote_ece.vendor_id, id->local_ece.options, 0 };
	bool synchronous = id->synchronous, datagrams = id->base.qp_type == IBV_QPT_UD;
	struct vb_cm_param param;

	if (!given && !id->base.qp)
		return vb_refuse(EINVAL, "an id with no QP needs conn_param, to name one");

	int error = settle(id, given, &requested, &param);

	/* Asked first, so that a refused call leaves the QP as it was. */
	if (!error)
		error = vb_cm_may_accept(id->cm, &param);
	if (!error && !datagrams)
		error = qp_connect(id, param.responder_resources, param.initiator_depth);
	if (error)
		return error;

	error = vb_cm_accept(id->cm, &param, &ece);
	if (error)
		qp_fail(id);
	else if (synchronous && datagrams)
		drop_own_event(id);
	else if (synchronous)
		error = await_own_event(id);
	return error;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : accept_id(to_id(id), conn_param));
}

static int reject(struct rdma_cm_id *id, enum cm_reject_reason reason, const void *data,
		  size_t length)
{
	int error = id_admit(id);

	return cm_result(error ? error : vb_cm_reject(to_id(id)->cm, reason, data, length));
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	VB_CALL();

	return reject(id, CM_REJ_CONSUMER, private_data, private_data_len);
}

int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	VB_CALL();

	return reject(id, CM_REJ_VENDOR_OPTION, private_data, private_data_len);
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	VB_CALL();
	int error = id_admit(id);

	if (!error && event != IBV_EVENT_COMM_EST)
		error = vb_refuse(EINVAL,
				  "only IBV_EVENT_COMM_EST concerns a connection with one path");
	return cm_result(error ? error : vb_cm_notify_established(to_id(id)->cm));
}

static bool has_events(struct cm_id *id)
{
	EDGE_LOCKED();

	return !vb_list_empty(&id->channel->events);
}

static int disconnect_id(struct cm_id *id)
{
	bool synchronous = id->synchronous;
	int error = qp_fail(id);

	if (error)
		return error;

	int pending = vb_cm_disconnect(id->cm);

	if (pending < 0)
		return pending;
	return synchronous && (pending || has_events(id)) ? await_own_event(id) : 0;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : disconnect_id(to_id(id)));
}

static int admit_ece(struct rdma_cm_id *id, const struct ibv_ece *ece)
{
	int error = id_admit(id);

	if (error)
		return error;
	if (id->qp)
		return vb_refuse(EINVAL, "an id with a QP of its own agrees on ECE by itself");
	return ece ? 0 : vb_refuse(EINVAL, "ece is NULL");
}

int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	VB_CALL();
	int error = admit_ece(id, ece);

	if (!error && (!ece->vendor_id || ece->comp_mask))
		error = vb_refuse(EINVAL, "ece needs a vendor_id, and a comp_mask of 0");
	if (!error)
		to_id(id)->local_ece = *ece;
	return cm_result(error);
}

int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	VB_CALL();
	int error = admit_ece(id, ece);

	if (!error)
		*ece = to_id(id)->remote_ece;
	return cm_result(error);
}
