// SPDX-License-Identifier: BSD-2-Clause
/* Events: each id's come to its handler in order, from one work item. */
#include "core/uverbs.h"
#include "kernel/cma/id.h"

struct event {
	struct rdma_cm_event shown;
	struct list_head link;
	struct kernel_id *request;
	union cm_address group;
	bool has_qkey;
	u8 private_data[U8_MAX];
};

/* It is taken under the manager's lock, and the workqueues' under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct event *event_create(const struct vb_cm_event *report)
{
	const struct vb_cm_param *param = &report->param;
	struct event *event = calloc(1, sizeof(*event));
	struct rdma_cm_event *shown;

	if (!event)
		return NULL;
	shown = &event->shown;
	shown->event = report->type;
	shown->status = report->status;
	shown->ece = (struct rdma_ucm_ece){ report->ece.vendor_id, report->ece.options };
	event->has_qkey = report->has_ah_attr;
	if (report->has_ah_attr) {
		shown->param.ud =
			(struct rdma_ud_param){ .private_data_len = param->private_data_len,
						.qp_num = param->qp_num,
						.qkey = param->qkey };
		vb_ah_attr_from_user(&shown->param.ud.ah_attr, &report->ah_attr);
	} else {
		VB_COPY_CONN_PARAM(&shown->param.conn, param);
	}
	/* Both kinds of parameters start alike. */
	if (param->private_data)
		shown->param.conn.private_data =
			memcpy(event->private_data, param->private_data, param->private_data_len);
	if (report->group) {
		event->group = *report->group;
		shown->param.ud.private_data = report->group_context;
	}
	return event;
}

/* Under the lock. */
static void schedule_delivery(struct kernel_id *id)
{
	if (id->announced && !list_empty(&id->events))
		id->references += queue_work(cm_wq, &id->work);
}

static void post(struct kernel_id *id, struct event *event)
{
	LOCKED(&lock);

	list_add_tail(&event->link, &id->events);
	schedule_delivery(id);
}

int queue_event(void *context, const struct vb_cm_event *report)
{
	struct kernel_id *id = context;
	struct event *event = event_create(report);

	if (event && report->request)
		event->request = id_alloc(id->id.ps, id->id.qp_type);
	if (!event || (report->request && !event->request)) {
		free(event);
		return -ENOMEM;
	}
	if (report->request) {
		event->request->cm = report->request;
		event->request->has_connection = true;
		*report->request_context = event->request;
	}
	post(id, event);
	return 0;
}

void withdraw_join(struct kernel_id *id, const struct sockaddr *group)
{
	LOCKED(&lock);
	struct event *event, *next;

	list_for_each_entry_safe(event, next, &id->events, link) {
		if (event->group.family && !memcmp(&event->group, group, rdma_addr_size(group))) {
			list_del(&event->link);
			free(event);
		}
	}
}

static struct event *take_event(struct kernel_id *id)
{
	LOCKED(&lock);
	struct event *event = list_first_entry_or_null(&id->events, struct event, link);

	if (event)
		list_del(&event->link);
	return event;
}

static void id_put(struct kernel_id *id)
{
	LOCKED(&lock);

	if (!--id->references)
		free(id);
}

void id_destroy(struct kernel_id *id)
{
	VB_TSAN_HIDE();

	vb_cm_destroy_id(id->cm);
	for (struct event *event; (event = take_event(id)); free(event))
		if (event->request)
			id_destroy(event->request);
	id_put(id);
}

static void fail_as(struct rdma_cm_event *event, enum rdma_cm_event_type type, int error)
{
	if (!error)
		return;
	event->event = type;
	event->status = error;
}

/* What the event does to its id and its QP before the handler sees it. */
static void prepare(struct kernel_id *id, struct event *event)
{
	VB_TSAN_HIDE();
	struct rdma_cm_event *shown = &event->shown;

	switch (shown->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		id_refresh(id);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		if (!id->id.qp)
			break;
		shown->event = RDMA_CM_EVENT_ESTABLISHED;
		fail_as(shown, RDMA_CM_EVENT_CONNECT_ERROR, complete_connection(id));
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (event->has_qkey)
			fail_as(shown, RDMA_CM_EVENT_ADDR_ERROR,
				settle_qkey(id, shown->param.ud.qkey));
		break;
	case RDMA_CM_EVENT_REJECTED:
		qp_fail(id);
		break;
	default:
		break;
	}
}

/* Under the handler lock. Returns whether the handler wants its id destroyed. */
static bool call_handler(struct kernel_id *id, struct event *event)
{
	bool destroy;

	prepare(id, event);
	destroy = id->id.event_handler(&id->id, &event->shown);
	id->silenced = destroy || event->shown.event == RDMA_CM_EVENT_DEVICE_REMOVAL;
	return destroy;
}

/* Under the listener's handler lock. Returns whether the new id is to be destroyed. */
static bool show_request(const struct kernel_id *listener, struct event *event)
{
	struct kernel_id *id = event->request;
	bool destroy;

	id->id.context = listener->id.context;
	id->id.event_handler = listener->id.event_handler;
	mutex_lock(&id->handler_mutex);
	destroy = call_handler(id, event);
	if (!destroy) {
		LOCKED(&lock);

		id->announced = true;
		schedule_delivery(id);
	}
	mutex_unlock(&id->handler_mutex);
	return destroy;
}

/* Returns false if there was nothing to deliver. */
static bool deliver_next(struct kernel_id *id)
{
	struct kernel_id *doomed = NULL;
	struct event *event;

	mutex_lock(&id->handler_mutex);
	event = id->silenced ? NULL : take_event(id);
	if (event && event->request)
		doomed = show_request(id, event) ? event->request : NULL;
	else if (event)
		doomed = call_handler(id, event) ? id : NULL;
	mutex_unlock(&id->handler_mutex);
	if (doomed)
		id_destroy(doomed);
	if (!event)
		return false;
	free(event);
	return true;
}

static void deliver(struct work_struct *work)
{
	struct kernel_id *id = container_of(work, struct kernel_id, work);

	while (deliver_next(id))
		;
	id_put(id);
}

void events_init(struct kernel_id *id)
{
	INIT_LIST_HEAD(&id->events);
	INIT_WORK(&id->work, deliver);
	id->references = 1;
}
