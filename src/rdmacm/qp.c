// SPDX-License-Identifier: BSD-2-Clause
/* The QP, SRQ and CQs that an id makes for its program, and the QP's way through its states. */
#include <rdma/rdma_verbs.h>

#include "rdmacm/objects.h"
#include "verbs/objects.h"

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	VB_CALL();
	int error = id_admit(id);

	if (!error && (!qp_attr || !qp_attr_mask))
		error = vb_refuse(EINVAL, "the place for the attributes or for their mask is NULL");
	return cm_result(error ? error : vb_cm_init_qp_attr(to_id(id)->cm, qp_attr, qp_attr_mask));
}

/* @reads replaces the agreed number of outstanding reads, unless it is negative. */
static int advance(struct cm_id *id, struct ibv_qp *qp, enum ibv_qp_state state, int reads)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask, error = vb_cm_init_qp_attr(id->cm, &attr, &mask);

	if (error)
		return error;
	if (reads >= 0)
		attr.max_dest_rd_atomic = attr.max_rd_atomic = reads;
	return -ibv_modify_qp(qp, &attr, mask);
}

int qp_connect(struct cm_id *id, int responder_resources, int initiator_depth)
{
	struct ibv_qp *qp = id->base.qp;

	if (!qp)
		return 0;

	/* INIT again, because the access rights are known only now. */
	int error = advance(id, qp, IBV_QPS_INIT, -1);

	if (!error)
		error = advance(id, qp, IBV_QPS_RTR, responder_resources);
	if (!error)
		error = advance(id, qp, IBV_QPS_RTS, initiator_depth);
	return error;
}

static int set_state(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	return -ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE | mask);
}

int qp_fail(struct cm_id *id)
{
	return id->base.qp ? set_state(id->base.qp, IBV_QPS_ERR, 0) : 0;
}

static int create_cq(struct rdma_cm_id *id, uint32_t entries, struct ibv_comp_channel **channel,
		     struct ibv_cq **cq)
{
	if (!entries || *cq)
		return 0;
	*channel = ibv_create_comp_channel(id->verbs);
	if (*channel)
		*cq = ibv_create_cq(id->verbs, (int)entries, id, *channel, 0);
	return *cq ? 0 : -errno;
}

static void destroy_cq(struct ibv_comp_channel **channel, struct ibv_cq **cq)
{
	if (*cq && ibv_destroy_cq(*cq) == 0)
		*cq = NULL;
	if (*channel && !*cq && ibv_destroy_comp_channel(*channel) == 0)
		*channel = NULL;
}

/* Programs may put their own CQs into the id, the same one in both places too. */
static void destroy_cqs(struct rdma_cm_id *id)
{
	if (id->qp || (id->srq && id->qp_type == IBV_QPT_XRC_RECV))
		return;
	if (id->send_cq == id->recv_cq)
		id->send_cq = NULL;
	if (id->send_cq_channel == id->recv_cq_channel)
		id->send_cq_channel = NULL;
	destroy_cq(&id->send_cq_channel, &id->send_cq);
	destroy_cq(&id->recv_cq_channel, &id->recv_cq);
}

static int admit_on_device(struct rdma_cm_id *id, const void *attr)
{
	int error = id_admit(id);

	if (error)
		return error;
	if (!id->verbs)
		return vb_refuse(
			EINVAL,
			"the id has no device until it is resolved, or bound to the device's address, which no wildcard is");
	return attr ? 0 : vb_refuse(EINVAL, "the attributes are NULL");
}

/* Learns the QP's options for enhanced connection establishment, and meets those of a request. */
static int offer_ece(struct cm_id *id, struct ibv_qp *qp)
{
	struct ibv_ece ece = {};

	if (!is_mlx5(qp->context) || qp->qp_type == IBV_QPT_UD || ibv_query_ece(qp, &ece))
		return 0;
	if (id->remote_ece.vendor_id) {
		ece.options =
			id->remote_ece.vendor_id == ece.vendor_id ? id->remote_ece.options : 0;

		int error = ibv_set_ece(qp, &ece);

		if (!error)
			error = ibv_query_ece(qp, &ece);
		if (error)
			return -error;
	}
	id->local_ece = ece;
	return 0;
}

static int prepare_qp(struct cm_id *id, struct ibv_qp *qp)
{
	int error = offer_ece(id, qp);

	if (!error)
		error = advance(id, qp, IBV_QPS_INIT, -1);
	if (error || id->base.qp_type != IBV_QPT_UD)
		return error;
	error = set_state(qp, IBV_QPS_RTR, 0);
	return error ? error : set_state(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

/* Fills in what the program has left to the id. */
static int complete_qp_attr(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	int error = 0;

	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
		attr->pd = id->pd;
	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (attr->pd->context != id->verbs)
		return vb_refuse(EINVAL,
				 "the PD belongs to another context than the id's, id->verbs");
	if ((id->send_cq && attr->send_cq && id->send_cq != attr->send_cq) ||
	    (id->recv_cq && attr->recv_cq && id->recv_cq != attr->recv_cq))
		return vb_refuse(EINVAL, "the id has a CQ, and the attributes name another");

	if (id->qp_type == IBV_QPT_XRC_RECV &&
	    (!(attr->comp_mask & IBV_QP_INIT_ATTR_XRCD) || !attr->xrcd)) {
		attr->comp_mask |= IBV_QP_INIT_ATTR_XRCD;
		error = device_xrcd(id->verbs, &attr->xrcd);
	}
	if (!error && !attr->send_cq) {
		error = create_cq(id, attr->cap.max_send_wr, &id->send_cq_channel, &id->send_cq);
		attr->send_cq = id->send_cq;
	}
	if (!error && !attr->recv_cq) {
		error = create_cq(id, attr->cap.max_recv_wr, &id->recv_cq_channel, &id->recv_cq);
		attr->recv_cq = id->recv_cq;
	}
	if (!attr->srq)
		attr->srq = id->srq;
	return error;
}

static int create_qp(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	if (id->qp)
		return vb_refuse(EINVAL, "the id has a QP already");

	struct rdma_cm_id before = *id;
	struct ibv_cq *send_cq = attr->send_cq, *recv_cq = attr->recv_cq;
	int error = complete_qp_attr(id, attr);
	struct ibv_qp *qp = error ? NULL : ibv_create_qp_ex(id->verbs, attr);

	if (!error)
		error = qp ? prepare_qp(to_id(id), qp) : -errno;
	if (!error) {
		id->qp = qp;
		if (qp->pd)
			id->pd = qp->pd;
		return 0;
	}
	if (qp)
		ibv_destroy_qp(qp);
	if (!before.send_cq)
		destroy_cq(&id->send_cq_channel, &id->send_cq);
	if (!before.recv_cq)
		destroy_cq(&id->recv_cq_channel, &id->recv_cq);
	attr->send_cq = send_cq;
	attr->recv_cq = recv_cq;
	return error;
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	VB_CALL();
	int error = admit_on_device(id, qp_init_attr);

	return cm_result(error ? error : create_qp(id, qp_init_attr));
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	VB_CALL();
	/* The short struct is the start of the long one, whose comp_mask lies in its padding. */
	const size_t common = offsetof(struct ibv_qp_init_attr_ex, comp_mask);
	struct ibv_qp_init_attr_ex attr = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	int error = admit_on_device(id, qp_init_attr);

	if (error)
		return cm_result(error);
	memcpy(&attr, qp_init_attr, common);
	error = create_qp(id, &attr);
	memcpy(qp_init_attr, &attr, common);
	return cm_result(error);
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	VB_CALL();

	if (!id || !id->qp)
		return;
	groups_detach(to_id(id));
	ibv_destroy_qp(id->qp);
	id->qp = NULL;
	destroy_cqs(id);
}

static int complete_xrc_srq_attr(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	int error = 0;

	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_XRCD) || !attr->xrcd)
		error = device_xrcd(id->verbs, &attr->xrcd);
	if (!error && (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_CQ) || !attr->cq)) {
		error = create_cq(id, attr->attr.max_wr, &id->recv_cq_channel, &id->recv_cq);
		attr->cq = id->recv_cq;
	}
	attr->comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
	return error;
}

static int create_srq(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	bool had_cq = id->recv_cq;

	if (id->srq)
		return vb_refuse(EINVAL, "the id has an SRQ already");
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE))
		return vb_refuse(EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_TYPE");
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
		attr->pd = id->pd;
	attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;

	int error = attr->srq_type == IBV_SRQT_XRC ? complete_xrc_srq_attr(id, attr) : 0;

	if (!error) {
		id->srq = ibv_create_srq_ex(id->verbs, attr);
		error = id->srq ? 0 : -errno;
	}
	if (error && !had_cq)
		destroy_cq(&id->recv_cq_channel, &id->recv_cq);
	return error;
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	VB_CALL();
	int error = admit_on_device(id, attr);

	return cm_result(error ? error : create_srq(id, attr));
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	VB_CALL();
	int error = admit_on_device(id, attr);

	if (error)
		return cm_result(error);

	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = id->qp_type == IBV_QPT_XRC_RECV ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd = pd,
	};

	error = create_srq(id, &extended);
	attr->attr = extended.attr;
	return cm_result(error);
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
	VB_CALL();

	if (!id || !id->srq)
		return;
	ibv_destroy_srq(id->srq);
	id->srq = NULL;
	destroy_cqs(id);
}
