// SPDX-License-Identifier: BSD-2-Clause
/* Changing and reading a QP's attributes. Which transitions are legal is the core's business. */
#include <errno.h>
#include <string.h>

#include "device/hca/av.h"
#include "device/hca/netdev.h"
#include "device/sched/progress.h"
#include "device/transport/transport.h"
#include "device/transport/xrc.h"
#include "device/transport/xrc_responder.h"

#define FIELD(bit, name)                                                                         \
	{                                                                                        \
		bit, offsetof(struct ibv_qp_attr, name), sizeof(((struct ibv_qp_attr *)0)->name) \
	}

static const struct {
	int bit;
	size_t offset, size;
} fields[] = {
	FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
	FIELD(IBV_QP_PKEY_INDEX, pkey_index),
	FIELD(IBV_QP_PORT, port_num),
	FIELD(IBV_QP_QKEY, qkey),
	FIELD(IBV_QP_AV, ah_attr),
	FIELD(IBV_QP_PATH_MTU, path_mtu),
	FIELD(IBV_QP_TIMEOUT, timeout),
	FIELD(IBV_QP_RATE_LIMIT, rate_limit),
	FIELD(IBV_QP_RETRY_CNT, retry_cnt),
	FIELD(IBV_QP_RNR_RETRY, rnr_retry),
	FIELD(IBV_QP_RQ_PSN, rq_psn),
	FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
	FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
	FIELD(IBV_QP_SQ_PSN, sq_psn),
	FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(IBV_QP_PATH_MIG_STATE, path_mig_state),
	FIELD(IBV_QP_DEST_QPN, dest_qp_num),
};

static int check_values(const struct vb_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	/* Those that the mask leaves out are not read. */
#define RANGE(bit, name, min, max)                                \
	{                                                         \
#name, mask &(bit) ? attr->name : (min), min, max \
	}
	const struct {
		const char *name;
		uint32_t value, min, max;
	} ranges[] = {
		RANGE(IBV_QP_PORT, port_num, 1, qp->adapter ? qp->adapter->port_count : 1),
		RANGE(IBV_QP_PKEY_INDEX, pkey_index, 0, vb_pkey_table_length(qp->port) - 1),
		RANGE(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
		RANGE(IBV_QP_TIMEOUT, timeout, 0, 31),
		RANGE(IBV_QP_RETRY_CNT, retry_cnt, 0, 7),
		RANGE(IBV_QP_RNR_RETRY, rnr_retry, 0, 7),
		RANGE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 0, 31),
		RANGE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, 0, VB_MAX_RD_ATOMIC),
		RANGE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, VB_MAX_RD_ATOMIC),
		RANGE(IBV_QP_DEST_QPN, dest_qp_num, 0, VB_MULTICAST_QPN),
		RANGE(IBV_QP_RATE_LIMIT, rate_limit, 0, VB_MAX_PACING_KBPS),
	};
#undef RANGE

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (ranges[i].value < ranges[i].min || ranges[i].value > ranges[i].max)
			return vb_refuse(EINVAL, "%s is %u; the device takes %u to %u",
					 ranges[i].name, ranges[i].value, ranges[i].min,
					 ranges[i].max);
	if ((mask & IBV_QP_ALT_PATH) ||
	    ((mask & IBV_QP_PATH_MIG_STATE) && attr->path_mig_state != IBV_MIG_MIGRATED))
		return vb_refuse(EOPNOTSUPP, "the device has no alternate paths");
	return 0;
}

void qp_attr_merge(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].bit)
			memcpy((char *)to + fields[i].offset, (const char *)from + fields[i].offset,
			       fields[i].size);
	to->rq_psn &= VB_PSN_MASK;
	to->sq_psn &= VB_PSN_MASK;
}

int qp_check_unmoved(uint32_t qpn, enum ibv_qp_state now, enum ibv_qp_state from,
		     enum ibv_qp_state to)
{
	if (now == from || to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return 0;
	return vb_refuse(EINVAL, "QP %#x has meanwhile entered %s", qpn, state_name(now));
}

/* As in Linux, an address at RTR is of the QP's port, and a later one may move the QP. */
static int check_av_port(const struct ibv_qp_attr *now, const struct ibv_qp_attr *attr, int mask,
			 enum ibv_qp_state from)
{
	const uint8_t port_num = mask & IBV_QP_PORT ? attr->port_num : now->port_num;

	if (attr->ah_attr.port_num == port_num || (from == IBV_QPS_SQD && !(mask & IBV_QP_PORT)))
		return 0;
	return vb_refuse(EINVAL, "ah_attr.port_num is %u, but the QP is on port %u",
			 attr->ah_attr.port_num, port_num);
}

/* Early, so that the peer has heard of us before the first message. */
static void connect_to(struct vb_qp *qp, const struct vb_av *av)
{
	qp->attr.port_num = vb_port_number(av->src_port);
	qp_set_peer(qp, av);
	qp->req.peer_qpn = qp->attr.dest_qp_num;
	av_route(av, qp->attr.dest_qp_num, &qp->req.route, NULL);
}

static void enter(struct vb_qp *qp, enum ibv_qp_state from, enum ibv_qp_state to,
		  bool notify_drained)
{
	if (to == IBV_QPS_RESET) {
		qp_reset(qp);
		qp->attr = (struct ibv_qp_attr){ .cap = qp->attr.cap };
		qp_set_port(qp, 1);
		return;
	}
	if (to == IBV_QPS_ERR) {
		qp->resp.answered = qp->resp.accepted;
		qp_fail(qp);
		return;
	}
	if (to == IBV_QPS_RTR && from == IBV_QPS_RESET && recv_queue_depth(&qp->rq)) {
		vb_report(
			"work queue %#x: as on a card, the %u receives that were posted in RESET are lost; post them once it is ready",
			qp->qpn, recv_queue_depth(&qp->rq));
		qp_reset(qp);
	}
	if (to == IBV_QPS_RTR && from != IBV_QPS_RTR)
		responder_start(qp, qp->attr.rq_psn);
	if (to == IBV_QPS_RTS && from == IBV_QPS_RTR)
		requester_start(qp, qp->attr.sq_psn);
	if (to == IBV_QPS_SQD && from == IBV_QPS_RTS) {
		qp->req.draining = true;
		qp->attr.en_sqd_async_notify = notify_drained;
	}
	qp_set_state(qp, to);
	requester_retire(qp);
	requester_run(qp);
}

/* @av is NULL unless the change has an address. */
static int change(struct vb_qp *qp, enum ibv_qp_state from, const struct ibv_qp_attr *attr,
		  int mask, const struct vb_av *av)
{
	const enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;
	const int err = qp_check_unmoved(qp->qpn, qp_state(qp), from, to);

	if (err)
		return err;
	if (from == IBV_QPS_SQD && qp->req.draining && to != IBV_QPS_RESET && to != IBV_QPS_ERR)
		return vb_refuse(EINVAL, "the send queue of QP %#x has not yet drained", qp->qpn);
	/* Once more, under the lock: qps_fail_all() has passed this QP, or will. */
	if (to != IBV_QPS_RESET && to != IBV_QPS_ERR && qp->adapter &&
	    vb_adapter_admit(qp->adapter))
		return -EIO;
	if ((mask & IBV_QP_PORT) && from <= IBV_QPS_INIT)
		qp_set_port(qp, attr->port_num);
	qp_attr_merge(&qp->attr, attr, mask);
	qp_set_mtu(qp, qp->attr.path_mtu);
	if (av)
		connect_to(qp, av);
	enter(qp, from, to, (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) && attr->en_sqd_async_notify);
	return 0;
}

static bool has_one_peer(const struct vb_qp *qp)
{
	return qp->type == VB_QP_RC || qp->type == VB_QP_UC || qp->type == VB_QP_XRC_SEND ||
	       qp->type == VB_QP_XRC_RECV;
}

int vb_qp_modify(struct vb_qp *qp, enum ibv_qp_state from, const struct ibv_qp_attr *attr, int mask)
{
	/* The address of a DC QP has no destination: each request brings its own. */
	const bool addressed = (mask & IBV_QP_AV) && has_one_peer(qp);
	int err = check_values(qp, attr, mask);
	struct ibv_qp_attr now;
	struct vb_av av;

	if (err)
		return err;
	/* This also acts on all that has arrived, under the old attributes. */
	vb_qp_query(qp, &now);
	if (addressed)
		err = vb_av_resolve(qp->adapter, &attr->ah_attr, &av)
			      ?: check_av_port(&now, attr, mask, from);
	if (err)
		return err;
	if (qp_rules[qp->type].service == VB_SERVICE_RAW)
		netdev_review(qp->port);
	if (qp->xrc) {
		err = xrc_target_modify(qp->xrc, from, attr, mask, addressed ? &av : NULL);
		xrc_responder_update(qp->qpn);
		return err;
	}
	vb_lock(&qp->lock);
	cma_withdraw(qp);
	err = change(qp, from, attr, mask, addressed ? &av : NULL);
	slow_review_setup(qp);
	cma_publish(qp);
	vb_unlock(&qp->lock);
	return err || !(mask & IBV_QP_RATE_LIMIT) ? err : vb_qp_set_pacing(qp, attr->rate_limit);
}

void vb_qp_query(struct vb_qp *qp, struct ibv_qp_attr *attr)
{
	progress_catch_up();
	if (qp->xrc) {
		xrc_target_query(qp->xrc, attr);
		return;
	}
	vb_lock(&qp->lock);
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = qp_state(qp);
	attr->sq_draining = qp->req.draining;
	if (attr->qp_state >= IBV_QPS_RTR)
		attr->rq_psn = qp->resp.psn & VB_PSN_MASK;
	if (attr->qp_state >= IBV_QPS_RTS)
		attr->sq_psn = qp->req.free_psn & VB_PSN_MASK;
	vb_unlock(&qp->lock);
}

enum ibv_qp_state vb_qp_state(struct vb_qp *qp)
{
	return qp->xrc ? xrc_target_state(qp->xrc) : qp_state(qp);
}
