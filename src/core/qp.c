// SPDX-License-Identifier: BSD-2-Clause
/* Making and destroying queue pairs, and what they hold meanwhile. */
#include "core/sizes.h"

#include <verbatim/ib_rw.h>

/* What a type of QP is made of. */
struct qp_shape {
	enum vb_qp_type type;
	bool sends, receives; /* has that CQ */
};

/* QPs from ib_create_qp_user() that hold no use counts yet. Under vb_objects_lock(). */
static struct vb_list uncounted_qps = VB_LIST_INIT(uncounted_qps);

static void deliver_event(struct event_sink *sink, const struct ib_event *raised)
{
	struct ib_qp *qp = &container_of(sink, struct core_qp, events)->ib;
	struct ib_event event = { qp->device, .element.qp = qp, raised->event };

	if (qp->event_handler)
		qp->event_handler(&event, qp->qp_context);
}

static void raise_event(void *object, enum ibv_event_type type)
{
	struct core_qp *qp = object;

	if (type == IBV_EVENT_QP_LAST_WQE_REACHED)
		atomic_store(&qp->last_wqe_reached, true);
	sink_raise(&qp->events, type);
}

static int find_shape(const struct ib_qp_init_attr *attr, const struct vb_udata *udata,
		      struct qp_shape *shape)
{
	const bool own_queues = !attr->rwq_ind_tbl;

	switch (attr->qp_type) {
	case IB_QPT_RC:
		*shape = (struct qp_shape){ VB_QP_RC, true, true };
		return 0;
	case IB_QPT_UC:
		*shape = (struct qp_shape){ VB_QP_UC, true, true };
		return 0;
	case IB_QPT_GSI:
	case IB_QPT_UD:
		*shape = (struct qp_shape){ VB_QP_UD, true, true };
		return 0;
	case IB_QPT_RAW_PACKET:
		*shape = (struct qp_shape){ VB_QP_RAW, own_queues, own_queues };
		return 0;
	case IB_QPT_XRC_INI:
		*shape = (struct qp_shape){ VB_QP_XRC_SEND, true, false };
		return 0;
	case IB_QPT_XRC_TGT:
		*shape = (struct qp_shape){ VB_QP_XRC_RECV, false, false };
		return 0;
	case IB_QPT_DRIVER:
		if (!udata ||
		    (udata->driver_qp_type != VB_QP_DCI && udata->driver_qp_type != VB_QP_DCT))
			return vb_refuse(EINVAL,
					 "a QP of the driver's type is made by mlx5dv_create_qp()");
		*shape = (struct qp_shape){ udata->driver_qp_type,
					    udata->driver_qp_type == VB_QP_DCI,
					    udata->driver_qp_type == VB_QP_DCT };
		return 0;
	case IB_QPT_SMI:
	case IB_QPT_RAW_IPV6:
	case IB_QPT_RAW_ETHERTYPE:
		return vb_refuse(EOPNOTSUPP, "the device has no QPs of type %d", attr->qp_type);
	default:
		return vb_refuse(EINVAL, "there is no QP type %d", attr->qp_type);
	}
}

static int check_options(const struct ib_device *device, const struct ib_qp_init_attr *attr)
{
	const u32 known = IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK | IB_QP_CREATE_INTEGRITY_EN;

	if (attr->create_flags & ~known)
		return vb_refuse(EOPNOTSUPP, "the device lacks the creation flags %#x",
				 attr->create_flags & ~known);
	if (attr->qp_type == IB_QPT_GSI && attr->port_num > device->phys_port_cnt)
		return vb_adapter_check_port(device->hw, attr->port_num);
	if (!attr->rwq_ind_tbl)
		return 0;
	if (attr->qp_type != IB_QPT_RAW_PACKET || attr->cap.max_send_wr)
		return vb_refuse(EOPNOTSUPP, "RSS is for raw packet QPs with no send queue");
	if (attr->recv_cq || attr->srq || attr->cap.max_recv_wr || attr->cap.max_recv_sge)
		return vb_refuse(EINVAL,
				 "a QP with an indirection table has no receive queue or CQ");
	return check_part(device, attr->rwq_ind_tbl, "indirection table");
}

static int check_srq_type(const struct ib_srq *srq, enum vb_qp_type type)
{
	if (srq->srq_type == IB_SRQT_XRC)
		return vb_refuse(EINVAL, "an XRC SRQ serves its domain, and no QP of its own");
	if (srq->srq_type == IB_SRQT_TM && type != VB_QP_RC && type != VB_QP_DCT)
		return vb_refuse(EINVAL, "only a reliable QP can match tags");
	return 0;
}

static int check_parts(const struct ib_device *device, const struct ib_qp_init_attr *attr,
		       const struct qp_shape *shape)
{
	int error = check_options(device, attr);

	if (!error && shape->sends)
		error = check_part(device, attr->send_cq, "send CQ");
	if (error || !shape->receives)
		return error;
	error = check_part(device, attr->recv_cq, "receive CQ");
	if (error || (!attr->srq && shape->type != VB_QP_DCT))
		return error;
	return check_part(device, attr->srq, "SRQ") ?: check_srq_type(attr->srq, shape->type);
}

static int grant_queues(struct vb_qp_init *init, const struct core_qp *qp,
			const struct ib_udata *udata)
{
	const struct request_shape shape = { qp->type,
					     own_udata(udata) ? own_udata(udata)->send_ops : 0,
					     qp->ib.integrity_en };
	struct ibv_qp_cap *cap = &init->cap;
	int error;

	if (init->driver == VB_DRIVER_LIBMLX5 && qp->type == VB_QP_DCI && !qp->init.srq &&
	    cap->max_recv_wr)
		return vb_refuse(EINVAL, "a DCI has no receive queue, so max_recv_wr must be 0");
	/* What is asked of a queue that the QP lacks is ignored, but for a card's one check. */
	if (!init->send_cq)
		cap->max_send_wr = cap->max_send_sge = cap->max_inline_data = 0;
	if (!init->recv_cq || init->srq)
		cap->max_recv_sge = 0;
	if (!init->recv_cq || (init->srq && init->driver == VB_DRIVER_GENERIC) ||
	    qp->type == VB_QP_DCT)
		cap->max_recv_wr = 0;
	error = grant_send_queue(init->driver, &shape, cap, &init->send_blocks)
			?: grant_receive_queue(init->driver, cap);
	if (init->srq)
		cap->max_recv_wr = cap->max_recv_sge = 0;
	return error;
}

/* What the caller is told, which is not all that it got. */
static void write_back(struct ib_qp_cap *asked, const struct ib_qp_cap *granted,
		       enum vb_driver driver)
{
	const struct ib_qp_cap before = *asked;

	*asked = *granted;
	asked->max_rdma_ctxs = before.max_rdma_ctxs;
	if (driver != VB_DRIVER_GENERIC && !before.max_send_wr) {
		asked->max_send_sge = before.max_send_sge;
		asked->max_inline_data = before.max_inline_data;
	}
	if (driver == VB_DRIVER_MLX5_IB && granted->max_recv_wr) {
		asked->max_recv_wr = before.max_recv_wr;
		asked->max_recv_sge = before.max_recv_sge;
	}
}

static int create_on_device(struct core_qp *qp, const struct ib_udata *udata, u32 open_qpn)
{
	const struct ib_qp *ib = &qp->ib;
	struct vb_rss rss;
	struct vb_qp_init init = {
		.adapter = ib->device->hw,
		.type = qp->type,
		.driver = qp->driver,
		.flags = (qp->init.sq_sig_type == IB_SIGNAL_ALL_WR ? VB_QP_SIGNAL_ALL : 0) |
			 (ib->qp_type == IB_QPT_GSI ? VB_QP_GSI : 0),
		.pdn = ib->pd ? ib->pd->pdn : 0,
		.send_cq = ib->send_cq ? ib->send_cq->hw : NULL,
		.recv_cq = ib->recv_cq ? ib->recv_cq->hw : NULL,
		.srq = ib->srq ? ib->srq->hw : NULL,
		.cap = vb_qp_cap_to_user(&qp->init.cap),
		.xrcd = ib->xrcd ? ib->xrcd->hw : NULL,
		.open_qpn = open_qpn,
		.dc_key = own_udata(udata) ? own_udata(udata)->dc_key : 0,
		.max_tso_header = own_udata(udata) ? own_udata(udata)->max_tso_header : 0,
		.owner = { qp, raise_event },
		.allocator = udata_allocator(udata),
	};
	int error;

	if (qp->init.create_flags & IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK)
		init.flags |= VB_QP_BLOCK_OWN_MULTICAST;
	if (own_udata(udata) && own_udata(udata)->all_ports)
		init.flags |= VB_QP_ALL_PORTS;
	if (ib->rwq_ind_tbl) {
		describe_rss(&rss, ib->rwq_ind_tbl, &qp->init.rx_hash);
		init.rss = &rss;
	}
	error = grant_queues(&init, qp, udata) ?: vb_qp_create(&init, &qp->ib.hw);
	if (error)
		return error;
	qp->init.cap = vb_qp_cap_from_user(&init.cap);
	qp->ib.qp_num = vb_qp_number(qp->ib.hw);
	return 0;
}

static struct ib_qp describe(struct ib_device *device, struct ib_pd *pd,
			     const struct ib_qp_init_attr *attr, const struct qp_shape *shape)
{
	const bool target = shape->type == VB_QP_XRC_RECV;

	return (struct ib_qp){
		.device = device,
		.pd = target ? NULL : pd,
		.send_cq = shape->sends ? attr->send_cq : NULL,
		.recv_cq = shape->receives ? attr->recv_cq : NULL,
		.srq = shape->receives ? attr->srq : NULL,
		.xrcd = target ? attr->xrcd : NULL,
		.event_handler = attr->event_handler,
		.qp_context = attr->qp_context,
		.qp_type = attr->qp_type,
		.rwq_ind_tbl = attr->rwq_ind_tbl,
		.port = attr->port_num ?: attr->qp_type == IB_QPT_GSI,
		.integrity_en = attr->create_flags & IB_QP_CREATE_INTEGRITY_EN,
	};
}

static struct ib_qp *create(struct ib_device *device, struct ib_pd *pd,
			    struct ib_qp_init_attr *attr, const struct ib_udata *udata,
			    u32 open_qpn)
{
	struct qp_shape shape;
	struct core_qp *qp;
	int error;

	if (!attr)
		return ERR_PTR(refuse_missing("ib_qp_init_attr"));
	if (attr->qp_type == IB_QPT_XRC_TGT)
		error = admit(attr->xrcd, "XRC domain")
				?: check_same_device(device, attr->xrcd->device, "XRC domain");
	else
		error = admit(pd, "PD") ?: check_same_device(device, pd->device, "PD");
	error = error ?: find_shape(attr, own_udata(udata), &shape) ?: check_parts(device, attr, &shape);
	if (error)
		return ERR_PTR(error);
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return ERR_PTR(refuse_no_memory());
	qp->ib = describe(device, pd, attr, &shape);
	qp->ib.real_qp = &qp->ib;
	qp->ib.res = made_by(NULL, udata);
	qp->type = shape.type;
	qp->driver = driver_of(device, udata);
	qp->init = *attr;
	pthread_mutex_init(&qp->changing, NULL);
	vb_list_init(&qp->groups);
	vb_list_init(&qp->ib.rdma_mrs);
	vb_list_init(&qp->ib.sig_mrs);
	sink_init(&qp->events, udata, deliver_event);
	sink_allow_sleep(&qp->events);
	error = create_on_device(qp, udata, open_qpn);
	if (error) {
		free(qp);
		return ERR_PTR(error);
	}
	note_made(&qp->ib, "QP", qp->ib.qp_num);
	/* The queues of DEVX are the program's, and have other sizes. */
	vb_check_qp_sized(qp->ib.hw, is_devx(udata) ? 0 : attr->cap.max_send_wr,
			  is_devx(udata) ? 0 : attr->cap.max_recv_wr);
	if (udata && attr->qp_type == IB_QPT_RAW_PACKET)
		vb_check_capability("CAP_NET_RAW", "a raw packet QP");
	write_back(&attr->cap, &qp->init.cap, qp->driver);
	qp->ib.max_write_sge = attr->cap.max_send_sge;
	qp->ib.max_read_sge = vb_min(attr->cap.max_send_sge, device->attrs.max_sge_rd);
	if (qp->ib.xrcd)
		atomic_inc(&qp->ib.xrcd->usecnt);
	vb_objects_lock();
	vb_list_append(&uncounted_qps, &qp->uncounted);
	vb_objects_unlock();
	return &qp->ib;
}

struct ib_qp *ib_create_qp_user(struct ib_device *device, struct ib_pd *pd,
				struct ib_qp_init_attr *attr, struct ib_udata *udata,
				struct ib_uqp_object *uobj, const char *caller)
{
	VB_CALL();
	struct ib_qp *qp;

	if (!is_device(device))
		return ERR_PTR(refuse_missing("such device"));
	qp = create(device, pd, attr, udata, 0);
	if (!IS_ERR(qp)) {
		qp->uobject = uobj;
		qp->res = made_by(caller, udata);
	}
	return qp;
}

static struct ib_qp *create_counted(struct ib_device *device, struct ib_pd *pd,
				    struct ib_qp_init_attr *attr, const char *caller)
{
	struct ib_qp *qp = ib_create_qp_user(device, pd, attr, NULL, NULL, caller);

	ib_qp_usecnt_inc(qp);
	return qp;
}

/* On a copy of the attributes, since a failure must leave them as they were. */
static struct ib_qp *create_for_rw(struct ib_pd *pd, struct ib_qp_init_attr *asked,
				   const char *caller)
{
	struct ib_qp_init_attr attr = *asked;
	struct ib_qp *qp;
	int error;

	rw_make_room(pd->device, &attr);
	qp = create_counted(pd->device, pd, &attr, caller);
	if (IS_ERR(qp))
		return qp;
	error = rw_fill_pools(qp, attr.cap.max_rdma_ctxs);
	if (error) {
		ib_destroy_qp(qp);
		return ERR_PTR(error);
	}
	*asked = attr;
	return qp;
}

struct ib_qp *ib_create_qp_kernel(struct ib_pd *pd, struct ib_qp_init_attr *attr,
				  const char *caller)
{
	VB_CALL_NAMED("ib_create_qp");
	const bool target = attr && attr->qp_type == IB_QPT_XRC_TGT;
	const int error = target ? check_usable(attr->xrcd, "XRC domain") : check_usable(pd, "PD");

	if (error)
		return ERR_PTR(error);
	if (attr && !target && attr->cap.max_rdma_ctxs)
		return create_for_rw(pd, attr, caller);
	return create_counted(target ? attr->xrcd->device : pd->device, pd, attr, caller);
}

struct ib_qp *vb_ib_open_qp(struct ib_xrcd *xrcd, struct ib_qp_open_attr *attr,
			    struct ib_udata *udata)
{
	struct ib_qp_init_attr init = { .xrcd = xrcd, .qp_type = IB_QPT_XRC_TGT };
	struct ib_qp *qp;

	if (!attr || attr->qp_type != IB_QPT_XRC_TGT)
		return refuse_pointer(EINVAL, "only an XRC target can be opened");
	if (!attr->qp_num)
		return refuse_pointer(EINVAL, "the domain has no target with QP number 0");
	if (IS_ERR_OR_NULL(xrcd))
		return ERR_PTR(refuse_missing("XRC domain"));
	init.event_handler = attr->event_handler;
	init.qp_context = attr->qp_context;
	qp = create(xrcd->device, NULL, &init, udata, attr->qp_num);
	ib_qp_usecnt_inc(qp);
	return qp;
}

struct ib_qp *ib_open_qp(struct ib_xrcd *xrcd, struct ib_qp_open_attr *qp_open_attr)
{
	VB_CALL();

	return vb_ib_open_qp(xrcd, qp_open_attr, NULL);
}

static void count_uses(struct ib_qp *qp, void (*change)(atomic_t *))
{
	if (qp->rwq_ind_tbl)
		change(&qp->rwq_ind_tbl->usecnt);
	if (qp->srq)
		change(&qp->srq->usecnt);
	if (qp->recv_cq)
		change(&qp->recv_cq->usecnt);
	if (qp->send_cq)
		change(&qp->send_cq->usecnt);
	if (qp->pd)
		change(&qp->pd->usecnt);
}

static void set_counted(struct ib_qp *qp, bool counted)
{
	if (IS_ERR_OR_NULL(qp))
		return;
	vb_objects_lock();
	if (counted != vb_list_empty(&to_qp(qp)->uncounted)) {
		count_uses(qp, counted ? atomic_inc : atomic_dec);
		if (counted)
			vb_list_remove(&to_qp(qp)->uncounted);
		else
			vb_list_append(&uncounted_qps, &to_qp(qp)->uncounted);
	}
	vb_objects_unlock();
}

void ib_qp_usecnt_inc(struct ib_qp *qp)
{
	set_counted(qp, true);
}

void ib_qp_usecnt_dec(struct ib_qp *qp)
{
	set_counted(qp, false);
}

bool uncounted_qp_uses(const void *object)
{
	const struct core_qp *qp;
	bool used = false;

	vb_objects_lock();
	vb_list_for_each(qp, &uncounted_qps, uncounted)
		used |= object == qp->ib.pd || object == qp->ib.send_cq ||
			object == qp->ib.recv_cq || object == qp->ib.srq ||
			object == qp->ib.rwq_ind_tbl;
	vb_objects_unlock();
	return used;
}

enum vb_qp_type vb_ib_qp_type(const struct ib_qp *qp)
{
	return to_qp(qp)->type;
}

static int destroy_on_device(struct core_qp *qp)
{
	int error;

	vb_check_gone(&qp->ib);
	vb_check_gone(qp->ib.hw);
	sink_close(&qp->events);
	error = vb_qp_destroy(qp->ib.hw);
	if (error)
		atomic_store(&qp->events.closed, false);
	return error;
}

int ib_destroy_qp_user(struct ib_qp *qp, struct ib_udata *udata)
{
	VB_CALL();
	int error = admit_inherited(qp, "QP");

	(void)udata;
	if (error)
		return error;
	if (qp->mrs_used > 0)
		vb_warn("%d regions of the QP's pools have not been returned", qp->mrs_used);
	if (inherited(&qp->res))
		vb_ib_leave_groups(qp);
	if (atomic_read(&qp->usecnt))
		return vb_refuse(EBUSY, "QP %#x is still attached to a %s", qp->qp_num,
				 vb_list_empty(&to_qp(qp)->groups) ? "flow" : "multicast group");
	error = inherited(&qp->res) ? 0 : destroy_on_device(to_qp(qp));
	if (error)
		return error;
	ib_mr_pool_destroy(qp, &qp->sig_mrs);
	ib_mr_pool_destroy(qp, &qp->rdma_mrs);
	rdma_put_gid_attr(qp->av_sgid_attr);
	rdma_put_gid_attr(qp->alt_path_sgid_attr);
	if (qp->xrcd)
		atomic_dec(&qp->xrcd->usecnt);
	vb_objects_lock();
	ib_qp_usecnt_dec(qp);
	vb_list_remove(&to_qp(qp)->uncounted);
	vb_objects_unlock();
	free(to_qp(qp));
	return 0;
}

int ib_close_qp(struct ib_qp *qp)
{
	VB_CALL();

	if (!IS_ERR_OR_NULL(qp) && qp->qp_type != IB_QPT_XRC_TGT)
		return vb_refuse(EINVAL, "only the handle of an XRC target can be closed");
	return ib_destroy_qp_user(qp, NULL);
}
