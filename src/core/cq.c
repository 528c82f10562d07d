// SPDX-License-Identifier: BSD-2-Clause
/* Completion queues. */
#include "core/core.h"

enum {
	POLL_BATCH = 16
};

static struct quota cqs = { .kind = "CQs", .limit = VB_MAX_CQ };

static void deliver_event(struct event_sink *sink, const struct ib_event *raised)
{
	struct ib_cq *cq = &container_of(sink, struct core_cq, events)->ib;
	struct ib_event event = { cq->device, .element.cq = cq, raised->event };

	if (cq->event_handler)
		cq->event_handler(&event, cq->cq_context);
}

static void call_comp_handler(struct core_cq *cq)
{
	if (cq->ib.comp_handler && !atomic_load(&cq->events.closed))
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

static void run_comp_handler(struct vb_task *task)
{
	VB_TSAN_SHOW();
	struct core_cq *cq = container_of(task, struct core_cq, completion);

	vb_atomic_enter(cq->ib.poll_ctx == IB_POLL_SOFTIRQ ? IN_SOFTIRQ
							   : "in a CQ's completion handler");
	call_comp_handler(cq);
	vb_atomic_leave();
}

static void raise_event(void *object, enum ibv_event_type type)
{
	sink_raise(&((struct core_cq *)object)->events, type);
}

static void notify(void *object)
{
	struct core_cq *cq = object;

	if (cq->events.at_once)
		call_comp_handler(cq);
	else
		vb_task_schedule(&cq->completion);
}

static int check_attr(const struct ib_cq_init_attr *attr)
{
	if (!attr)
		return refuse_missing("ib_cq_init_attr");
	if (attr->comp_vector >= VB_COMP_VECTORS)
		return vb_refuse(EINVAL, "comp_vector %d is not between 0 and %d",
				 (int)attr->comp_vector, VB_COMP_VECTORS - 1);
	if (attr->flags &
	    ~(IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN))
		return vb_refuse(EOPNOTSUPP, "flags %#x has unknown bits", attr->flags);
	return 0;
}

static int create_on_device(struct core_cq *cq, const struct ib_device *device,
			    const struct ib_cq_init_attr *attr, const struct ib_udata *udata)
{
	struct vb_cq_init init = {
		.adapter = device->hw,
		.driver = driver_of(device, udata),
		.entries = (int)attr->cqe,
		.cqe_size = own_udata(udata) ? own_udata(udata)->cqe_size : 0,
		.owner = { cq, raise_event },
		.notify = notify,
		.allocator = udata_allocator(udata),
	};
	int error = vb_device_get();

	if (error)
		return error;
	if (attr->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION)
		init.flags |= VB_CQ_TIMESTAMPS;
	if (attr->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)
		init.flags |= VB_CQ_IGNORE_OVERRUN;
	error = vb_cq_create(&init, &cq->ib.hw);
	if (error)
		vb_device_put();
	return error;
}

struct ib_cq *cq_create(struct ib_device *device, const struct ib_cq_init_attr *attr,
			const struct ib_udata *udata, const char *caller)
{
	int error = admit_device(device, udata) ?: check_attr(attr) ?: quota_take(&cqs);
	struct core_cq *cq;

	if (error)
		return ERR_PTR(error);
	cq = calloc(1, sizeof(*cq));
	error = cq ? create_on_device(cq, device, attr, udata) : refuse_no_memory();
	if (error) {
		free(cq);
		quota_return(&cqs);
		return ERR_PTR(error);
	}
	sink_init(&cq->events, udata, deliver_event);
	vb_task_init(&cq->completion, VB_SERVICE_TASKS, run_comp_handler);
	cq->ib.device = device;
	cq->ib.cqe = (int)cq->ib.hw->capacity;
	cq->ib.comp_vector = attr->comp_vector;
	cq->ib.poll_ctx = IB_POLL_DIRECT;
	cq->ib.res = made_by(caller, udata);
	note_made(&cq->ib, "CQ", cq->ib.hw->number);
	if (!is_devx(udata))
		vb_check_cq_sized(cq->ib.hw);
	return &cq->ib;
}

static struct ib_cq *with_handlers(struct ib_cq *cq, ib_comp_handler comp_handler,
				   void (*event_handler)(struct ib_event *, void *), void *context)
{
	if (!IS_ERR(cq)) {
		cq->comp_handler = comp_handler;
		cq->event_handler = event_handler;
		cq->cq_context = context;
	}
	return cq;
}

struct ib_cq *__ib_create_cq(struct ib_device *device, ib_comp_handler comp_handler,
			     void (*event_handler)(struct ib_event *, void *), void *cq_context,
			     const struct ib_cq_init_attr *cq_attr, const char *caller)
{
	VB_CALL_NAMED("ib_create_cq");

	return with_handlers(cq_create(device, cq_attr, NULL, caller), comp_handler, event_handler,
			     cq_context);
}

struct ib_cq *vb_ib_create_cq(struct ib_device *device, ib_comp_handler comp_handler,
			      void (*event_handler)(struct ib_event *, void *), void *cq_context,
			      const struct ib_cq_init_attr *attr, struct ib_udata *udata)
{
	return with_handlers(cq_create(device, attr, udata, NULL), comp_handler, event_handler,
			     cq_context);
}

static int check_private(const struct ib_cq *cq)
{
	return cq->shared ? vb_refuse(EOPNOTSUPP, "the CQ is shared: it is from ib_cq_pool_get()")
			  : 0;
}

int ib_resize_cq(struct ib_cq *cq, int cqe)
{
	VB_CALL();
	int result = admit(cq, "CQ") ?: check_private(cq);

	if (result)
		return result;
	vb_lock(&to_cq(cq)->resizing);
	result = vb_cq_resize(cq->hw, cqe);
	if (result > 0) {
		__atomic_store_n(&cq->cqe, result, __ATOMIC_RELAXED);
		vb_check_cq_sized(cq->hw);
	}
	vb_unlock(&to_cq(cq)->resizing);
	return result < 0 ? result : 0;
}

int rdma_set_cq_moderation(struct ib_cq *cq, u16 cq_count, u16 cq_period)
{
	VB_CALL();

	return admit(cq, "CQ") ?: check_private(cq)
		?: vb_cq_moderate(cq->hw, (struct vb_cq_moderation){ cq_count, cq_period });
}

static void stop_handlers(struct ib_cq *cq)
{
	if (to_cq(cq)->events.at_once)
		return;
	sink_close(&to_cq(cq)->events);
	vb_task_cancel(&to_cq(cq)->completion);
}

void cq_destroy(struct ib_cq *cq)
{
	if (!inherited(&cq->res)) {
		cq_stop_worker(cq);
		vb_check_gone(cq);
		vb_check_gone(cq->hw);
		stop_handlers(cq);
		vb_cq_destroy(cq->hw);
		stop_handlers(cq);
		vb_device_put();
	}
	quota_return(&cqs);
	free(to_cq(cq)->poller);
	free(to_cq(cq));
}

int ib_destroy_cq_user(struct ib_cq *cq, struct ib_udata *udata)
{
	VB_CALL();
	const int error = admit_inherited(cq, "CQ") ?: check_private(cq) ?: check_unused(cq, &cq->usecnt, "CQ");

	(void)udata;
	if (error)
		return error;
	if (cq_in_callback(cq))
		return vb_refuse(EDEADLK, "a CQ cannot be freed by one of its own callbacks");
	cq_destroy(cq);
	return 0;
}

int ib_destroy_cq(struct ib_cq *cq)
{
	VB_CALL();

	return warn_unless_destroyed(ib_destroy_cq_user(cq, NULL), "CQ");
}

static int kernel_wc_flags(unsigned int flags)
{
	const unsigned int tag_flags = IBV_WC_TM_SYNC_REQ | IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID;

	return (int)((flags & (IBV_WC_GRH | IBV_WC_WITH_IMM)) |
		     (flags & IBV_WC_WITH_INV ? IB_WC_WITH_INVALIDATE : 0) |
		     (flags & IBV_WC_IP_CSUM_OK ? IB_WC_IP_CSUM_OK : 0) |
		     (flags & tag_flags) * (IB_WC_TM_SYNC_REQ / IBV_WC_TM_SYNC_REQ));
}

/* As in cq_write_wc(), a card's driver writes only what has a meaning. */
static void kernel_wc(const struct vb_cq *cq, struct ib_wc *wc, const struct vb_cqe *entry)
{
	struct ib_qp *qp = (uintptr_t)entry->owner & NOT_A_QP ? NULL : entry->owner;
	/* --check has poisoned the rest of a failure. */
	const bool all = cq->driver == VB_DRIVER_GENERIC || (vb_checking() && cqe_is_error(entry));
	const struct ibv_wc *from = &entry->wc;

	wc->wr_id = from->wr_id;
	wc->status = (enum ib_wc_status)from->status;
	wc->qp = qp;
	if (all || from->status != IBV_WC_SUCCESS)
		wc->vendor_err = from->vendor_err;
	if (!all && cqe_is_error(entry))
		return;
	wc->opcode = (enum ib_wc_opcode)from->opcode;
	wc->wc_flags = kernel_wc_flags(from->wc_flags);
	wc->port_num = qp ? __atomic_load_n(&qp->port, __ATOMIC_RELAXED) ?: 1 : 1;
	if (all || cqe_has_length(entry))
		wc->byte_len = from->byte_len;
	if (!all && !(entry->flags & VB_CQE_RECEIVE))
		return;
	wc->ex.imm_data = from->imm_data;
	wc->src_qp = from->src_qp;
	wc->slid = from->slid;
	wc->pkey_index = from->pkey_index;
	wc->sl = from->sl;
	wc->dlid_path_bits = from->dlid_path_bits;
	wc->tm.tag = entry->tag;
	wc->tm.priv = entry->mark;
}

int ib_poll_cq(struct ib_cq *cq, int num_entries, struct ib_wc *wc)
{
	VB_CALL();
	struct vb_cqe entries[POLL_BATCH];
	int total = 0, polled;

	if (unlikely(IS_ERR_OR_NULL(cq) || (!wc && num_entries)))
		return refuse_missing(wc ? "CQ" : "result");
	if (unlikely(num_entries < 0))
		return vb_refuse(EINVAL, "num_entries is %d", num_entries);
	if (vb_checking())
		vb_check_polling();
	do {
		polled = vb_cq_poll_entries(cq->hw, (int)vb_min(num_entries - total, POLL_BATCH),
					    entries);
		if (unlikely(polled < 0))
			return total ?: polled;
		if (vb_checking())
			vb_check_polled(entries, polled);
		for (int i = 0; i < polled; i++)
			kernel_wc(cq->hw, &wc[total++], &entries[i]);
	} while (polled == POLL_BATCH && total < num_entries);
	return total;
}

int ib_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	VB_CALL();
	const bool solicited = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;
	int result;

	if (IS_ERR_OR_NULL(cq))
		return refuse_missing("CQ");
	result = vb_cq_arm(cq->hw, solicited ? VB_CQ_ARMED_SOLICITED : VB_CQ_ARMED);
	return result < 0 || flags & IB_CQ_REPORT_MISSED_EVENTS ? result : 0;
}
