// SPDX-License-Identifier: BSD-2-Clause
/* Changing a queue pair, and asking about it. */
#include "core/core.h"

#define CONTROLLED_QKEY UINT32_C(0x80000000)

enum {
	PSN_MASK = (1 << 24) - 1,
	QPN_MASK = (1 << 24) - 1,
	RATE_800_GBPS = 23,
};

static int check_paths(const struct ib_device *device, const struct ib_qp_attr *attr, int mask)
{
	const int error = mask & IB_QP_AV ? check_sgid_attr(device, &attr->ah_attr) : 0;

	if (error || !(mask & IB_QP_ALT_PATH))
		return error;
	if (device->hw->ethernet)
		return vb_refuse(EINVAL, "alternate paths exist only on InfiniBand");
	return check_sgid_attr(device, &attr->alt_ah_attr);
}

/* Linux's mlx5_ib checks few values: it cuts them to their fields, and keeps two as logarithms. */
static int fit_to_card(struct ibv_qp_attr *values, int mask)
{
	const uint8_t rate = mask & IB_QP_AV ? values->ah_attr.static_rate : 0;

	values->timeout &= 31;
	values->min_rnr_timer &= 31;
	values->retry_cnt &= 7;
	values->rnr_retry &= 7;
	values->dest_qp_num &= QPN_MASK;
	if (values->max_rd_atomic <= VB_MAX_RD_ATOMIC)
		values->max_rd_atomic = vb_roundup_pow2(values->max_rd_atomic);
	if (values->max_dest_rd_atomic && values->max_dest_rd_atomic <= VB_MAX_RD_ATOMIC)
		values->max_dest_rd_atomic = vb_roundup_pow2(values->max_dest_rd_atomic);
	if (rate && (rate < IBV_RATE_2_5_GBPS || rate > RATE_800_GBPS))
		return vb_refuse(EINVAL, "static_rate is %u, which is no IBV_RATE_*", rate);
	return 0;
}

/* What mlx5_ib reads back from those fields. */
static void read_from_card(struct ibv_qp_attr *values)
{
	values->qp_access_flags &= IBV_ACCESS_REMOTE_WRITE |
				   (values->max_dest_rd_atomic || values->qp_state < IBV_QPS_RTR
					    ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC
					    : 0);
	values->max_rd_atomic = values->max_rd_atomic ?: 1;
	values->max_dest_rd_atomic = values->max_dest_rd_atomic ?: 1;
}

/* For user space, Linux finds the peer's MAC address now. */
static int check_neighbour(const struct core_qp *qp, const struct ibv_ah_attr *path)
{
	struct vb_av av;

	if (!qp->ib.device->hw->ethernet || qp->ib.qp_type == IB_QPT_DRIVER)
		return 0;
	return vb_av_resolve(qp->ib.device->hw, path, &av) ?: vb_av_check_neighbour(&av);
}

static void replace_gid(const struct ib_gid_attr **held, const struct ib_gid_attr *with)
{
	rdma_put_gid_attr(*held);
	*held = with;
}

static void record(struct core_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	if (mask & IB_QP_PORT)
		__atomic_store_n(&qp->ib.port, attr->port_num, __ATOMIC_RELAXED);
	if (mask & IB_QP_AV)
		replace_gid(&qp->ib.av_sgid_attr, hold_source_gid(qp->ib.device, &attr->ah_attr));
	if (mask & IB_QP_ALT_PATH)
		replace_gid(&qp->ib.alt_path_sgid_attr,
			    hold_source_gid(qp->ib.device, &attr->alt_ah_attr));
	if (mask & IB_QP_STATE && attr->qp_state == IB_QPS_RESET)
		atomic_store(&qp->last_wqe_reached, false);
}

static bool is_cut(bool given, u32 psn)
{
	return given && psn > PSN_MASK;
}

static int modify(struct core_qp *qp, struct ib_qp_attr *attr, int mask,
		  const struct ib_udata *udata)
{
	const char *prefix = own_udata(udata) ? "IBV" : "IB";
	const enum ibv_qp_state on_device = vb_qp_state(qp->ib.hw);
	const enum ib_qp_state from = (enum ib_qp_state)on_device;
	const enum ib_qp_state to = mask & IB_QP_STATE ? attr->qp_state : from;
	int error = (to == IB_QPS_ERR || to == IB_QPS_RESET ? 0 : vb_adapter_admit(qp->ib.device->hw)) ?: check_transition(qp, from, to, mask, prefix) ?: check_paths(qp->ib.device, attr, mask);
	struct ibv_qp_attr values;

	if (error)
		return error;
	if (mask & IB_QP_CUR_STATE && attr->cur_qp_state != from)
		return vb_refuse(EINVAL, "cur_qp_state is %s, but the QP is in %s",
				 state_name((enum ibv_qp_state)attr->cur_qp_state),
				 state_name(on_device));
	if (to == IB_QPS_SQD && !qp->ib.device->hw->model->sqd)
		return vb_refuse(EINVAL,
				 "a ConnectX takes no transition to SQD; --model generic does");
	vb_qp_attr_to_user(&values, attr, mask);
	values.qp_state = (enum ibv_qp_state)to;
	values.rq_psn &= PSN_MASK;
	values.sq_psn &= PSN_MASK;
	/* QP 1 was given its port when it was made. */
	const int own_port = qp->ib.qp_type == IB_QPT_GSI && to == IB_QPS_INIT ? IBV_QP_PORT : 0;

	if (own_port)
		values.port_num = qp->ib.port;
	if (qp->driver != VB_DRIVER_GENERIC)
		error = fit_to_card(&values, mask);
	if (!error && udata && mask & IB_QP_AV)
		error = check_neighbour(qp, &values.ah_attr);
	if (!error)
		error = vb_qp_modify(qp->ib.hw, on_device, &values, mask | own_port);
	if (error)
		return error;
	record(qp, attr, mask);
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		vb_check_reads_set(qp->ib.hw);
	if (udata && mask & IB_QP_QKEY && attr->qkey & CONTROLLED_QKEY)
		vb_check_capability("CAP_NET_RAW", "a Q_Key with its top bit set");
	if (!udata && (is_cut(mask & IB_QP_RQ_PSN, attr->rq_psn) ||
		       is_cut(mask & IB_QP_SQ_PSN, attr->sq_psn)))
		vb_report("%s: a PSN has more than 24 bits, and is cut", vb_current_call);
	if (mask & IB_QP_RQ_PSN)
		attr->rq_psn = values.rq_psn;
	if (mask & IB_QP_SQ_PSN)
		attr->sq_psn = values.sq_psn;
	return 0;
}

int ib_modify_qp_with_udata(struct ib_qp *qp, struct ib_qp_attr *attr, int attr_mask,
			    struct ib_udata *udata)
{
	VB_CALL();
	/* Going to ERR or RESET is part of cleaning up. */
	int error = attr ? admit_unplugged(qp, "QP") : refuse_missing("ib_qp_attr");

	if (error)
		return error;
	if (qp->rwq_ind_tbl)
		return vb_refuse(EOPNOTSUPP, "a QP with an indirection table has no states");
	pthread_mutex_lock(&to_qp(qp)->changing);
	error = modify(to_qp(qp), attr, attr_mask, udata);
	pthread_mutex_unlock(&to_qp(qp)->changing);
	if (!error && udata && attr_mask & IB_QP_AV)
		resolve_dmac(qp->device, &attr->ah_attr);
	return error;
}

int ib_modify_qp(struct ib_qp *qp, struct ib_qp_attr *qp_attr, int qp_attr_mask)
{
	VB_CALL();

	return ib_modify_qp_with_udata(qp, qp_attr, qp_attr_mask, NULL);
}

/* Like a card, it reports every attribute whatever the mask. */
int ib_query_qp(struct ib_qp *qp, struct ib_qp_attr *qp_attr, int qp_attr_mask,
		struct ib_qp_init_attr *qp_init_attr)
{
	VB_CALL();
	const int error = qp_attr ? admit(qp, "QP") : refuse_missing("result");
	struct ibv_qp_attr attr;

	(void)qp_attr_mask;
	if (error)
		return error;
	if (qp->rwq_ind_tbl && to_qp(qp)->driver != VB_DRIVER_GENERIC)
		return vb_refuse(EOPNOTSUPP, "a QP with an indirection table has no attributes");
	vb_qp_query(qp->hw, &attr);
	if (to_qp(qp)->driver != VB_DRIVER_GENERIC && qp->qp_type != IB_QPT_DRIVER &&
	    qp->qp_type != IB_QPT_RAW_PACKET)
		read_from_card(&attr);
	vb_qp_attr_from_user(qp_attr, &attr, ~0);
	if (qp_init_attr) {
		*qp_init_attr = to_qp(qp)->init;
		qp_init_attr->qp_context = qp->qp_context;
	}
	return 0;
}
