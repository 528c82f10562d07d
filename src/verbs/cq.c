// SPDX-License-Identifier: BSD-2-Clause
/* Completion queues: making, resizing, arming, polling and destroying them. */
#include <inttypes.h>

#include "device/hca/pool.h"
#include "device/sched/progress.h"
#include "verbs/edge.h"

static void raise_completion_event(struct ib_cq *core, void *async_events)
{
	(void)core;
	vb_progress_note_delivery();
	event_raise(&container_of(async_events, struct user_cq, async_events)->completions, 0);
}

static void count_channel(struct ibv_comp_channel *channel, int change)
{
	if (channel)
		__atomic_add_fetch(&channel->refcnt, change, __ATOMIC_ACQ_REL);
}

static int destroy_cq(struct ib_uobject *uobject)
{
	struct user_cq *cq = container_of(uobject, struct user_cq, uobject.uobject);
	const int error = ib_destroy_cq_user(cq->core, NULL);

	if (error)
		return error;
	event_source_mute(&cq->completions);
	event_source_mute(&cq->async_events);
	vb_uobject_remove(uobject);
	release_driver_data(cq->driver);
	count_channel(cq->ibv.channel, -1);
	release_pd(cq->parent_domain);
	free(cq);
	return 0;
}

static int check_cq_attr(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
	const uint32_t flags =
		IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;

	if (attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD))
		return vb_refuse(EINVAL, "comp_mask %#x has unknown bits", attr->comp_mask);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS && attr->flags & ~flags)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", attr->flags);
	if (attr->wc_flags & ~(uint64_t)IBV_CREATE_CQ_SUP_WC_FLAGS)
		return vb_refuse(EOPNOTSUPP, "wc_flags %#" PRIx64 " has unknown bits",
				 attr->wc_flags);
	if (!(attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD))
		return check_belongs(context, attr->channel, "channel");
	if (!attr->parent_domain || !to_user_pd(attr->parent_domain)->base)
		return vb_refuse(EINVAL, "parent_domain is not from ibv_alloc_parent_domain()");
	return check_belongs(context, attr->parent_domain, "parent domain")
		       ?: check_belongs(context, attr->channel, "channel");
}

uint32_t vb_verbs_default_cqe_size(void)
{
	const char *setting = getenv("MLX5_CQE_SIZE");

	return setting ? strtoul(setting, NULL, 10) : 64;
}

static int choose_cqe_size(struct ibv_context *context, struct vb_udata *udata)
{
	if (!is_mlx5(context) || udata->cqe_size)
		return 0;
	udata->cqe_size = vb_verbs_default_cqe_size();
	if (udata->cqe_size != 64 && udata->cqe_size != 128)
		return vb_refuse(EINVAL, "MLX5_CQE_SIZE is not 64 or 128");
	return 0;
}

static struct ib_cq_init_attr core_attr(const struct ibv_cq_init_attr_ex *attr)
{
	struct ib_cq_init_attr init = { .cqe = attr->cqe, .comp_vector = attr->comp_vector };

	if (attr->wc_flags &
	    (IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK))
		init.flags |= IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS &&
	    attr->flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)
		init.flags |= IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	return init;
}

struct ibv_cq_ex *vb_verbs_create_cq(struct ibv_context *context,
				     const struct ibv_cq_init_attr_ex *attr, struct vb_udata *udata)
{
	const struct ib_cq_init_attr init = core_attr(attr);
	const int error = check_cq_attr(context, attr) ?: choose_cqe_size(context, udata);
	struct user_cq *cq = error ? return_null(error) : new_object(sizeof(*cq));

	if (!cq)
		return NULL;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->parent_domain = attr->parent_domain;
	cq->async_events = async_source(context, cq);
	cq->completions.element = cq;
	if (attr->channel)
		cq->completions.queue = &to_user_channel(attr->channel)->events;
	cq->core = vb_ib_create_cq(to_ucontext(context)->device, raise_completion_event,
				   raise_async_event, &cq->async_events, &init,
				   udata_for(udata, context, cq->parent_domain));
	if (IS_ERR(cq->core))
		return abandon(cq, PTR_ERR(cq->core));
	cq->core->uobject = &cq->uobject;
	cq->hw = cq->core->hw;
	cq->use = queue_use_in(context, NULL);
	cq->extended = true;
	hold_pd(cq->parent_domain);
	count_channel(attr->channel, 1);
	vb_uobject_add(to_ucontext(context), &cq->uobject.uobject, destroy_cq);
	cq->ibv = (struct ibv_cq){ .context = context,
				   .channel = attr->channel,
				   .cq_context = attr->cq_context,
				   .handle = cq->uobject.uobject.handle,
				   .cqe = cq->core->cqe,
				   .mutex = PTHREAD_MUTEX_INITIALIZER,
				   .cond = PTHREAD_COND_INITIALIZER };
	install_extended_poll(cq, attr->wc_flags);
	if (attr->channel)
		vb_pool_note_channel(cq->hw);
	check_cq(cq);
	return &cq->ex;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	VB_CALL_NAMED("ibv_create_cq_ex");

	if (return_errno(require(context, attr)))
		return NULL;
	return vb_verbs_create_cq(context, attr, &(struct vb_udata){ 0 });
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	VB_CALL();
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe, .cq_context = cq_context, .channel = channel, .comp_vector = comp_vector
	};
	struct ibv_cq *cq = ibv_cq_ex_to_cq(create_cq_ex(context, &attr));

	if (cq)
		to_user_cq(cq)->extended = false;
	return cq;
}

int ibv_resize_cq(struct ibv_cq *ibv_cq, int cqe)
{
	VB_CALL();
	struct user_cq *cq = to_user_cq(ibv_cq);
	const int error = ib_resize_cq(to_core_cq(ibv_cq), cqe);

	if (error)
		return return_errno(error);
	/* Of two racing calls, the one that comes here last leaves the size that holds. */
	pthread_mutex_lock(&ibv_cq->mutex);
	ibv_cq->cqe = __atomic_load_n(&cq->core->cqe, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&ibv_cq->mutex);
	return 0;
}

/* The wait comes first, because a thread that holds an event goes on to arm and poll the CQ. */
int ibv_destroy_cq(struct ibv_cq *ibv_cq)
{
	VB_CALL();
	struct user_cq *cq = to_user_cq(ibv_cq);
	int error = require(cq) ?: vb_device_admit(vb_epoch);

	if (error)
		return return_errno(error);
	if (!atomic_read(&cq->core->usecnt)) {
		settle_events(&cq->completions, &ibv_cq->mutex, &ibv_cq->cond,
			      &ibv_cq->comp_events_completed);
		settle_events(&cq->async_events, &ibv_cq->mutex, &ibv_cq->cond,
			      &ibv_cq->async_events_completed);
	}
	error = destroy_cq(&cq->uobject.uobject);
	if (error) {
		event_source_unmute(&cq->completions);
		event_source_unmute(&cq->async_events);
	}
	return return_errno(error);
}

static VB_COLD VB_NOINLINE int refuse_poll(void)
{
	VB_CALL_NAMED("ibv_poll_cq");

	return vb_refuse_inherited();
}

static VB_NOINLINE int poll_unlocked(struct user_cq *cq, int num_entries, struct ibv_wc *wc)
{
	int count;

	queue_claim(&cq->use, "ibv_poll_cq");
	count = vb_cq_poll(cq->hw, num_entries, wc);
	queue_leave(&cq->use);
	return count;
}

static int poll_cq(struct ibv_cq *ibv_cq, int num_entries, struct ibv_wc *wc)
{
	struct user_cq *cq = to_user_cq(ibv_cq);

	if (unlikely(cq->hw->epoch != vb_epoch))
		return refuse_poll();
	if (unlikely(cq->use.why_unlocked))
		return poll_unlocked(cq, num_entries, wc);
	return vb_cq_poll(cq->hw, num_entries, wc);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	VB_CALL_NAMED("ibv_req_notify_cq");
	const int result =
		vb_cq_arm(to_user_cq(cq)->hw, solicited_only ? VB_CQ_ARMED_SOLICITED : VB_CQ_ARMED);

	return result < 0 ? return_errno(result) : 0;
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	VB_CALL_NAMED("ibv_modify_cq");

	if (return_errno(require(attr)))
		return EINVAL;
	if (attr->attr_mask != IBV_CQ_ATTR_MODERATE)
		return refuse_positive(EINVAL, "attr_mask must be IBV_CQ_ATTR_MODERATE");
	return return_errno(rdma_set_cq_moderation(to_core_cq(cq), attr->moderate.cq_count,
						   attr->moderate.cq_period));
}

void install_cq_ops(struct verbs_context *verbs)
{
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
	verbs->create_cq_ex = create_cq_ex;
	verbs->modify_cq = modify_cq;
}
