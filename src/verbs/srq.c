// SPDX-License-Identifier: BSD-2-Clause
/* Shared receive queues: basic, XRC and tag-matching. */
#include "verbs/edge.h"

static int destroy_srq(struct ib_uobject *uobject)
{
	struct user_srq *srq = container_of(uobject, struct user_srq, uobject.uobject);
	const int error = ib_destroy_srq_user(srq->core, NULL);

	if (error)
		return error;
	event_source_mute(&srq->async_events);
	vb_uobject_remove(uobject);
	release_driver_data(srq->driver);
	release_pd(srq->ibv.pd);
	free(srq);
	return 0;
}

/* Reads only the fields that comp_mask names: a caller's struct may end before the others. */
static int translate(struct ibv_context *context, const struct ibv_srq_init_attr_ex *attr,
		     struct ib_srq_init_attr *init, struct vb_udata *udata)
{
	static const uint32_t required[] = {
		[IBV_SRQT_BASIC] = IBV_SRQ_INIT_ATTR_PD,
		[IBV_SRQT_XRC] =
			IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_XRCD,
		[IBV_SRQT_TM] = IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
	};
	const unsigned int type =
		attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type : IBV_SRQT_BASIC;
	const bool mlx5 = is_mlx5(context);
	/* libmlx5 makes a basic SRQ by the old call, which has no mask. */
	const uint32_t mask =
		mlx5 && type == IBV_SRQT_BASIC ? IBV_SRQ_INIT_ATTR_PD : attr->comp_mask;
	int error;

	if (mask >= IBV_SRQ_INIT_ATTR_RESERVED)
		return vb_refuse(EOPNOTSUPP, "comp_mask %#x has unknown bits", mask);
	if (type >= ARRAY_SIZE(required))
		return vb_refuse(EINVAL, "there is no SRQ type %u", type);
	if (required[type] & ~mask)
		return vb_refuse(EINVAL, "this type of SRQ needs the bits %#x in comp_mask too",
				 required[type] & ~mask);
	init->attr = (struct ib_srq_attr){ attr->attr.max_wr, attr->attr.max_sge, 0 };
	init->srq_type = type;
	error = check_belongs(context, attr->pd, "PD");
	if (error || type == IBV_SRQT_BASIC)
		return error;
	init->ext.cq = to_core_cq(attr->cq);
	error = check_belongs(context, attr->cq, "CQ");
	if (type == IBV_SRQT_TM) {
		if (mlx5 && attr->cq && !to_user_cq(attr->cq)->extended)
			vb_report(
				"ibv_create_srq_ex: a ConnectX would give EINVAL, for it matches tags only with a CQ from ibv_create_cq_ex()");
		init->ext.tag_matching.max_num_tags = attr->tm_cap.max_num_tags;
		udata->max_tag_ops = attr->tm_cap.max_ops;
		return error;
	}
	if (!attr->xrcd)
		return vb_refuse(EINVAL, "an XRC SRQ needs an XRC domain");
	init->ext.xrc.xrcd = to_core_xrcd(attr->xrcd);
	return error ?: check_belongs(context, attr->xrcd, "XRC domain");
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	VB_CALL_NAMED("ibv_create_srq_ex");
	struct ib_srq_init_attr init = { .event_handler = raise_async_event };
	struct vb_udata udata = { 0 };
	const int error = require(attr) ?: translate(context, attr, &init, &udata);
	struct user_srq *srq = error ? return_null(error) : new_object(sizeof(*srq));

	if (!srq)
		return NULL;
	srq->async_events = async_source(context, srq);
	init.srq_context = &srq->async_events;
	srq->core = ib_create_srq_user(to_core_pd(attr->pd), &init, &srq->uobject,
				       udata_for(&udata, context, attr->pd));
	if (IS_ERR(srq->core))
		return abandon(srq, PTR_ERR(srq->core));
	srq->hw = srq->core->hw;
	srq->use = queue_use_in(context, attr->pd);
	hold_pd(attr->pd);
	vb_uobject_add(to_ucontext(context), &srq->uobject.uobject, destroy_srq);
	srq->ibv = (struct ibv_srq){ .context = context,
				     .srq_context = attr->srq_context,
				     .pd = attr->pd,
				     .handle = srq->uobject.uobject.handle,
				     .mutex = PTHREAD_MUTEX_INITIALIZER,
				     .cond = PTHREAD_COND_INITIALIZER };
	check_srq(srq);
	attr->attr.max_wr = init.attr.max_wr;
	attr->attr.max_sge = init.attr.max_sge;
	return &srq->ibv;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	VB_CALL();
	struct ibv_srq_init_attr_ex attr = { .comp_mask = IBV_SRQ_INIT_ATTR_PD, .pd = pd };
	struct ibv_srq *srq;

	if (return_errno(require(pd, srq_init_attr)))
		return NULL;
	attr.srq_context = srq_init_attr->srq_context;
	attr.attr = srq_init_attr->attr;
	srq = create_srq_ex(pd->context, &attr);
	srq_init_attr->attr = attr.attr;
	return srq;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	VB_CALL();
	int error = require(srq, srq_attr);
	struct ib_srq_attr attr;

	if (error)
		return return_errno(error);
	attr = (struct ib_srq_attr){ srq_attr->max_wr, srq_attr->max_sge, srq_attr->srq_limit };
	error = ib_modify_srq(to_core_srq(srq), &attr, srq_attr_mask);
	if (!error && srq_attr_mask & IBV_SRQ_MAX_WR)
		srq_attr->max_wr = attr.max_wr;
	return return_errno(error);
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	VB_CALL();
	struct ib_srq_attr attr;
	const int error = require(srq_attr) ?: ib_query_srq(to_core_srq(srq), &attr);

	if (!error)
		*srq_attr = (struct ibv_srq_attr){ attr.max_wr, attr.max_sge, attr.srq_limit };
	return return_errno(error);
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *srq_num)
{
	VB_CALL_NAMED("ibv_get_srq_num");

	if (return_errno(require(srq_num)))
		return EINVAL;
	/* A ConnectX tells it for any SRQ, and perftest asks for that of a DC target. */
	if (to_core_srq(srq)->srq_type == IB_SRQT_BASIC && !is_mlx5(srq->context))
		return refuse_positive(EOPNOTSUPP, "a basic SRQ has no number to send to");
	*srq_num = to_core_srq(srq)->ext.xrc.srq_num;
	return 0;
}

int ibv_destroy_srq(struct ibv_srq *ibv_srq)
{
	VB_CALL();
	struct user_srq *srq = to_user_srq(ibv_srq);
	int error = require(srq) ?: vb_device_admit(vb_epoch);

	if (error)
		return return_errno(error);
	if (!atomic_read(&srq->core->usecnt))
		settle_events(&srq->async_events, &ibv_srq->mutex, &ibv_srq->cond,
			      &ibv_srq->events_completed);
	error = destroy_srq(&srq->uobject.uobject);
	if (error)
		event_source_unmute(&srq->async_events);
	return return_errno(error);
}

static int post_srq_recv(struct ibv_srq *ibv_srq, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_srq_recv");
	struct user_srq *srq = to_user_srq(ibv_srq);
	int error = 0;

	queue_enter(&srq->use, "ibv_post_srq_recv");
	while (wr && likely(!(error = vb_srq_post(srq->hw, wr->wr_id, wr->sg_list, wr->num_sge))))
		wr = wr->next;
	queue_leave(&srq->use);
	return likely(!error) ? 0 : refuse_request(bad_wr, wr, error);
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *op, struct ibv_ops_wr **bad_op)
{
	VB_CALL_NAMED("ibv_post_srq_ops");

	for (; op; op = op->next) {
		const int error = vb_srq_post_tag_op(to_user_srq(srq)->hw, op);

		if (unlikely(error))
			return refuse_request(bad_op, op, error);
	}
	return 0;
}

void install_srq_ops(struct verbs_context *verbs)
{
	verbs->context.ops.post_srq_recv = post_srq_recv;
	verbs->create_srq_ex = create_srq_ex;
	verbs->get_srq_num = get_srq_num;
	verbs->post_srq_ops = post_srq_ops;
}
