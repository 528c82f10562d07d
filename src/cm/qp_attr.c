// SPDX-License-Identifier: BSD-2-Clause
/* The attributes that take a QP through INIT, RTR and RTS to what the two sides agreed on. */
#include <errno.h>

#include "cm/id.h"
#include "cm/service.h"
#include "device/hca/adapter.h"
#include "util/explain.h"

static int init_attr(const struct vb_cm_id *id, struct ibv_qp_attr *attr)
{
	attr->port_num = vb_port_number(id->port);
	if (id->qp_type == IBV_QPT_UD) {
		attr->qkey = id_qkey(id);
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	}
	if (id->conn)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->conn && id->conn->responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
}

static int rtr_attr(const struct vb_cm_id *id, struct ibv_qp_attr *attr)
{
	int mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	route_path_to_ah_attr(id->port, &id->path, &attr->ah_attr);
	attr->path_mtu = id->path.mtu;
	attr->dest_qp_num = id->conn->remote_qpn;
	attr->rq_psn = id->conn->rq_psn;
	if (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_RECV)
		return mask;

	attr->max_dest_rd_atomic = id->conn->responder_resources;
	attr->min_rnr_timer = id->min_rnr_timer;
	return mask | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static int rts_attr(const struct vb_cm_id *id, struct ibv_qp_attr *attr)
{
	attr->sq_psn = id->conn->sq_psn;
	if (id->qp_type == IBV_QPT_UC)
		return IBV_QP_SQ_PSN;

	attr->timeout = id->has_ack_timeout ? id->ack_timeout : id->conn->ack_timeout;
	if (id->qp_type == IBV_QPT_XRC_RECV)
		return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;

	attr->retry_cnt = id->conn->retry_count;
	attr->rnr_retry = id->conn->rnr_retry_count;
	attr->max_rd_atomic = id->conn->initiator_depth;
	return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
}

int vb_cm_init_qp_attr(struct vb_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
	CM_LOCKED();
	enum ibv_qp_state state = attr->qp_state;
	bool initial = state == IBV_QPS_INIT || id->qp_type == IBV_QPT_UD;

	if (!id->adapter || id->state == ID_REMOVED)
		return id_refuse_state(id, ID_WITH_DEVICE);
	if (!initial && state != IBV_QPS_RTR && state != IBV_QPS_RTS)
		return vb_refuse(EINVAL, "qp_state is %d, not INIT, RTR or RTS", state);
	if (!initial &&
	    (!id->conn || id->conn->state == CM_REQ_SENT || id->conn->state > CM_DREQ_RECEIVED))
		return id_refuse_state(id, "a request, or accepted");

	memset(attr, 0, sizeof(*attr));
	attr->qp_state = state;
	if (initial)
		*mask = IBV_QP_STATE | init_attr(id, attr);
	else
		*mask = IBV_QP_STATE | (state == IBV_QPS_RTR ? rtr_attr : rts_attr)(id, attr);
	return 0;
}
