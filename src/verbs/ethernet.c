// SPDX-License-Identifier: BSD-2-Clause
/* What receives Ethernet frames: work queues and indirection tables. */
#include "verbs/edge.h"

static int post_wq_recv(struct ibv_wq *wq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	VB_CALL_NAMED("ibv_post_wq_recv");
	int result;

	queue_enter(&to_user_wq(wq)->use, vb_current_call);
	result = post_to_receive_queue(to_core_wq(wq)->hw, wr, bad_wr);
	queue_leave(&to_user_wq(wq)->use);
	return result;
}

static int remove_wq(struct ib_uobject *uobject)
{
	struct user_wq *wq = container_of(uobject, struct user_wq, uobject.uobject);
	const int error = ib_destroy_wq_user(wq->core, NULL);

	if (error)
		return error;
	event_source_mute(&wq->async_events);
	vb_uobject_remove(uobject);
	release_pd(wq->ibv.pd);
	free(wq);
	return 0;
}

static int check_wq_attr(struct ibv_context *context, const struct ibv_wq_init_attr *attr)
{
	if (attr->comp_mask & ~IBV_WQ_INIT_ATTR_FLAGS)
		return vb_refuse(EINVAL, "comp_mask %#x has unknown bits", attr->comp_mask);
	return check_belongs(context, attr->pd, "PD") ?: check_belongs(context, attr->cq, "CQ");
}

/* The header's inline function sets wq_context, the mutex and the condition. */
static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *attr)
{
	VB_CALL_NAMED("ibv_create_wq");
	const int error = require(attr) ?: check_wq_attr(context, attr);
	struct user_wq *wq = error ? return_null(error) : new_object(sizeof(*wq));
	struct vb_udata udata = { 0 };
	struct ib_wq_init_attr init;

	if (!wq)
		return NULL;
	wq->async_events = async_source(context, wq);
	init = (struct ib_wq_init_attr){ .wq_context = &wq->async_events,
					 .wq_type = (enum ib_wq_type)attr->wq_type,
					 .max_wr = attr->max_wr,
					 .max_sge = attr->max_sge,
					 .cq = to_core_cq(attr->cq),
					 .event_handler = raise_async_event,
					 .create_flags = attr->comp_mask ? attr->create_flags : 0 };
	wq->core =
		vb_ib_create_wq(to_core_pd(attr->pd), &init, udata_for(&udata, context, attr->pd));
	if (IS_ERR(wq->core))
		return abandon(wq, PTR_ERR(wq->core));
	wq->core->uobject = &wq->uobject;
	wq->use = queue_use_in(context, attr->pd);
	attr->max_wr = init.max_wr;
	attr->max_sge = init.max_sge;
	hold_pd(attr->pd);
	vb_uobject_add(to_ucontext(context), &wq->uobject.uobject, remove_wq);
	wq->ibv = (struct ibv_wq){ .context = context,
				   .pd = attr->pd,
				   .cq = attr->cq,
				   .wq_num = wq->core->wq_num,
				   .handle = wq->uobject.uobject.handle,
				   .wq_type = attr->wq_type,
				   .post_recv = post_wq_recv };
	check_wq(wq);
	return &wq->ibv;
}

static int modify_wq(struct ibv_wq *wq, struct ibv_wq_attr *attr)
{
	VB_CALL_NAMED("ibv_modify_wq");
	struct ib_wq_attr values = { 0 };
	int error = require(attr);

	if (error)
		return return_errno(error);
	values.wq_state = (enum ib_wq_state)attr->wq_state;
	values.curr_wq_state = (enum ib_wq_state)attr->curr_wq_state;
	if (attr->attr_mask & IBV_WQ_ATTR_FLAGS) {
		values.flags = attr->flags;
		values.flags_mask = attr->flags_mask;
	}
	error = ib_modify_wq(to_core_wq(wq), &values, attr->attr_mask);
	if (!error)
		wq->state = (enum ibv_wq_state)to_core_wq(wq)->state;
	return return_errno(error);
}

static int destroy_wq(struct ibv_wq *ibv_wq)
{
	VB_CALL_NAMED("ibv_destroy_wq");
	struct user_wq *wq = to_user_wq(ibv_wq);
	int error = require(wq) ?: vb_device_admit(vb_epoch);

	if (error)
		return return_errno(error);
	if (!atomic_read(&wq->core->usecnt))
		settle_events(&wq->async_events, &ibv_wq->mutex, &ibv_wq->cond,
			      &ibv_wq->events_completed);
	error = remove_wq(&wq->uobject.uobject);
	if (error)
		event_source_unmute(&wq->async_events);
	return return_errno(error);
}

static int remove_table(struct ib_uobject *uobject)
{
	struct user_ind_table *table = container_of(uobject, struct user_ind_table, uobject);
	const int error = ib_destroy_rwq_ind_table(table->core);

	if (error)
		return error;
	vb_uobject_remove(uobject);
	free(table);
	return 0;
}

static struct ib_rwq_ind_table *create_core_table(struct ibv_context *context,
						  const struct ibv_rwq_ind_table_init_attr *attr)
{
	struct ib_rwq_ind_table_init_attr init = { attr->log_ind_tbl_size };
	/* The core refuses a table that is too large before it reads any of it. */
	const bool readable = attr->ind_tbl &&
			      attr->log_ind_tbl_size <= (uint32_t)__builtin_ctz(VB_MAX_RSS_TABLE);
	const uint32_t size = readable ? 1U << attr->log_ind_tbl_size : 0;
	struct ib_rwq_ind_table *table;

	if (attr->comp_mask)
		return ERR_PTR(vb_refuse(EINVAL, "comp_mask must be 0"));
	for (uint32_t i = 0; i < size; i++)
		if (check_belongs(context, attr->ind_tbl[i], "work queue"))
			return ERR_PTR(-EINVAL);
	if (attr->ind_tbl && !(init.ind_tbl = calloc(size ?: 1, sizeof(*init.ind_tbl))))
		return ERR_PTR(vb_refuse(ENOMEM, "no memory for the table"));
	for (uint32_t i = 0; i < size; i++)
		init.ind_tbl[i] = to_core_wq(attr->ind_tbl[i]);
	table = ib_create_rwq_ind_table(to_ucontext(context)->device, &init);
	free(init.ind_tbl);
	return table;
}

static struct ibv_rwq_ind_table *create_table(struct ibv_context *context,
					      struct ibv_rwq_ind_table_init_attr *attr)
{
	VB_CALL_NAMED("ibv_create_rwq_ind_table");
	const int error = require(attr);
	struct user_ind_table *table = error ? return_null(error) : new_object(sizeof(*table));

	if (!table)
		return NULL;
	table->core = create_core_table(context, attr);
	if (IS_ERR(table->core))
		return abandon(table, PTR_ERR(table->core));
	vb_uobject_add(to_ucontext(context), &table->uobject, remove_table);
	table->ibv = (struct ibv_rwq_ind_table){ .context = context,
						 .ind_tbl_handle = (int)table->uobject.handle,
						 .ind_tbl_num = (int)table->core->ind_tbl_num };
	return &table->ibv;
}

static int destroy_table(struct ibv_rwq_ind_table *table)
{
	VB_CALL_NAMED("ibv_destroy_rwq_ind_table");

	return return_errno(remove_table(&to_user_ind_table(table)->uobject));
}

void install_ethernet_ops(struct verbs_context *verbs)
{
	verbs->create_wq = create_wq;
	verbs->modify_wq = modify_wq;
	verbs->destroy_wq = destroy_wq;
	verbs->create_rwq_ind_table = create_table;
	verbs->destroy_rwq_ind_table = destroy_table;
}
