// SPDX-License-Identifier: BSD-2-Clause
/* Shared receive queues. */
#include "core/sizes.h"

struct core_srq {
	struct ib_srq ib;
	struct event_sink events;
};

static void deliver_event(struct event_sink *sink, const struct ib_event *raised)
{
	struct ib_srq *srq = &container_of(sink, struct core_srq, events)->ib;
	struct ib_event event = { srq->device, .element.srq = srq, raised->event };

	if (srq->event_handler)
		srq->event_handler(&event, srq->srq_context);
}

static int check_init_attr(const struct ib_device *device, const struct ib_srq_init_attr *attr)
{
	int error;

	if (!attr)
		return refuse_missing("ib_srq_init_attr");
	if ((unsigned int)attr->srq_type > IB_SRQT_TM)
		return vb_refuse(EOPNOTSUPP, "there is no SRQ type %d", attr->srq_type);
	if (attr->srq_type == IB_SRQT_BASIC)
		return 0;
	if (IS_ERR_OR_NULL(attr->ext.cq))
		return vb_refuse(EINVAL, "%s SRQ needs a CQ",
				 attr->srq_type == IB_SRQT_XRC ? "an XRC" : "a tag-matching");
	error = check_part(device, attr->ext.cq, "CQ");
	if (!error && attr->srq_type == IB_SRQT_XRC && attr->ext.xrc.xrcd)
		error = check_part(device, attr->ext.xrc.xrcd, "XRC domain");
	return error;
}

/* Applies @change to the use count of everything that the SRQ holds. */
static void count_uses(struct ib_srq *srq, void (*change)(atomic_t *))
{
	if (srq->ext.xrc.xrcd)
		change(&srq->ext.xrc.xrcd->usecnt);
	if (srq->ext.cq)
		change(&srq->ext.cq->usecnt);
	change(&srq->pd->usecnt);
}

static int create_on_device(struct core_srq *srq, struct ib_srq_init_attr *attr,
			    const struct ib_udata *udata)
{
	struct vb_srq_init init = {
		.adapter = srq->ib.device->hw,
		.type = (enum ibv_srq_type)attr->srq_type,
		.pdn = srq->ib.pd->pdn,
		.driver = driver_of(srq->ib.device, udata),
		.cq = srq->ib.ext.cq ? srq->ib.ext.cq->hw : NULL,
		.xrcd = srq->ib.ext.xrc.xrcd ? srq->ib.ext.xrc.xrcd->hw : NULL,
		.owner = other_owner(&srq->events),
		.allocator = udata_allocator(udata),
	};
	int error;

	if (attr->srq_type == IB_SRQT_TM) {
		init.max_tags = attr->ext.tag_matching.max_num_tags;
		/* The kernel's attributes have no such limit. This leaves room for any use. */
		init.max_tag_ops =
			own_udata(udata) ? own_udata(udata)->max_tag_ops : VB_MAX_TAG_OPS;
	}
	error = grant_srq(init.driver, &attr->attr, &init) ?: vb_srq_create(&init, &srq->ib.hw);
	if (error)
		return error;
	note_made(&srq->ib, "SRQ", srq->ib.hw->number);
	if (!is_devx(udata))
		vb_check_srq_sized(srq->ib.hw, attr->attr.max_wr);
	attr->attr.max_wr = init.max_wr;
	attr->attr.max_sge = init.max_sge;
	srq->ib.ext.xrc.srq_num = srq->ib.hw->number;
	return 0;
}

struct ib_srq *ib_create_srq_user(struct ib_pd *pd, struct ib_srq_init_attr *srq_init_attr,
				  struct ib_usrq_object *uobject, struct ib_udata *udata)
{
	VB_CALL();
	int error = admit(pd, "PD") ?: check_init_attr(pd->device, srq_init_attr);
	struct core_srq *srq;

	if (error)
		return ERR_PTR(error);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return ERR_PTR(refuse_no_memory());
	srq->ib = (struct ib_srq){
		.device = pd->device,
		.pd = pd,
		.uobject = uobject,
		.event_handler = srq_init_attr->event_handler,
		.srq_context = srq_init_attr->srq_context,
		.srq_type = srq_init_attr->srq_type,
		.res = pd->res,
	};
	if (ib_srq_has_cq(srq->ib.srq_type))
		srq->ib.ext.cq = srq_init_attr->ext.cq;
	if (srq->ib.srq_type == IB_SRQT_XRC)
		srq->ib.ext.xrc.xrcd = srq_init_attr->ext.xrc.xrcd;
	sink_init(&srq->events, udata, deliver_event);
	count_uses(&srq->ib, atomic_inc);
	error = create_on_device(srq, srq_init_attr, udata);
	if (error) {
		count_uses(&srq->ib, atomic_dec);
		free(srq);
		return ERR_PTR(error);
	}
	return &srq->ib;
}

static int check_change(const struct ib_srq *srq, const struct ib_srq_attr *attr, int mask,
			struct vb_srq_init *granted)
{
	const struct vb_model_info *model = srq->device->hw->model;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT) && !model->mlx5)
		return vb_refuse(EINVAL, "the mask %#x has unknown bits", mask);
	if (!(mask & IB_SRQ_MAX_WR))
		return 0;
	if (!model->srq_resize)
		return vb_refuse(EINVAL, "a ConnectX cannot resize an SRQ; --model generic can");
	return grant_srq(VB_DRIVER_GENERIC, &(struct ib_srq_attr){ .max_wr = attr->max_wr },
			 granted);
}

int ib_modify_srq(struct ib_srq *srq, struct ib_srq_attr *srq_attr,
		  enum ib_srq_attr_mask srq_attr_mask)
{
	VB_CALL();
	int error = srq_attr ? admit(srq, "SRQ") : refuse_missing("ib_srq_attr");
	struct vb_srq_init granted = { 0 };
	struct ibv_srq_attr attr;

	if (error)
		return error;
	attr = (struct ibv_srq_attr){ srq_attr->max_wr, srq_attr->max_sge, srq_attr->srq_limit };
	error = check_change(srq, srq_attr, srq_attr_mask, &granted)
			?: vb_srq_modify(srq->hw, &attr, srq_attr_mask, granted.max_wr);
	if (!error && srq_attr_mask & IB_SRQ_MAX_WR) {
		vb_check_srq_sized(srq->hw, srq_attr->max_wr);
		srq_attr->max_wr = granted.max_wr;
	}
	return error;
}

int ib_query_srq(struct ib_srq *srq, struct ib_srq_attr *srq_attr)
{
	VB_CALL();
	const int error = srq_attr ? admit(srq, "SRQ") : refuse_missing("result");
	struct ibv_srq_attr attr;

	if (error)
		return error;
	vb_srq_query(srq->hw, &attr);
	*srq_attr = (struct ib_srq_attr){ attr.max_wr, attr.max_sge, attr.srq_limit };
	return 0;
}

int ib_destroy_srq_user(struct ib_srq *srq, struct ib_udata *udata)
{
	VB_CALL();
	const int error = admit_inherited(srq, "SRQ") ?: check_unused(srq, &srq->usecnt, "SRQ");
	struct core_srq *self;

	(void)udata;
	if (error)
		return error;
	self = container_of(srq, struct core_srq, ib);
	if (!inherited(&srq->res)) {
		vb_check_gone(srq);
		vb_check_gone(srq->hw);
		sink_close(&self->events);
		vb_srq_destroy(srq->hw);
	}
	count_uses(srq, atomic_dec);
	free(self);
	return 0;
}

int ib_destroy_srq(struct ib_srq *srq)
{
	VB_CALL();

	return warn_unless_destroyed(ib_destroy_srq_user(srq, NULL), "SRQ");
}
