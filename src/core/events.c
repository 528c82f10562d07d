// SPDX-License-Identifier: BSD-2-Clause
/* Asynchronous events, on their way from the device to their handlers. */
#include "core/core.h"
#include "util/fork.h"

struct pending_event {
	struct vb_list link;
	struct ib_event event;
};

/* One event a run, and as the last thing: its handler may destroy the object. */
static void deliver_oldest(struct vb_task *task)
{
	struct event_sink *sink = container_of(task, struct event_sink, task);
	struct pending_event *event;
	struct ib_event raised;

	vb_lock(&sink->lock);
	if (vb_list_empty(&sink->pending)) {
		vb_unlock(&sink->lock);
		return;
	}
	event = vb_list_first(&sink->pending, struct pending_event, link);
	vb_list_remove(&event->link);
	if (!vb_list_empty(&sink->pending))
		vb_task_schedule(task);
	vb_unlock(&sink->lock);
	raised = event->event;
	free(event);

	VB_TSAN_SHOW();
	const bool atomic = task->queue == VB_SERVICE_TASKS;

	if (atomic)
		vb_atomic_enter("in the event handler of a CQ, an SRQ or a work queue");
	sink->deliver(sink, &raised);
	if (atomic)
		vb_atomic_leave();
}

void sink_init(struct event_sink *sink, const struct ib_udata *udata,
	       void (*deliver)(struct event_sink *sink, const struct ib_event *raised))
{
	*sink = (struct event_sink){ .deliver = deliver, .at_once = own_udata(udata) };
	vb_list_init(&sink->pending);
	vb_task_init(&sink->task, VB_SERVICE_TASKS, deliver_oldest);
}

void sink_allow_sleep(struct event_sink *sink)
{
	if (vb_module)
		vb_task_init(&sink->task, VB_WORKER_TASKS, deliver_oldest);
}

static void enqueue(struct event_sink *sink, const struct ib_event *raised)
{
	struct pending_event *event = malloc(sizeof(*event));

	if (!event) {
		vb_report("an event was lost for lack of memory: %s", ib_event_msg(raised->event));
		return;
	}
	event->event = *raised;
	vb_list_append(&sink->pending, &event->link);
	vb_task_schedule(&sink->task);
}

static void pass_on(struct event_sink *sink, const struct ib_event *raised)
{
	if (sink->at_once) {
		sink->deliver(sink, raised);
		return;
	}
	vb_lock(&sink->lock);
	if (!atomic_load(&sink->closed))
		enqueue(sink, raised);
	vb_unlock(&sink->lock);
}

void sink_raise(struct event_sink *sink, int type)
{
	pass_on(sink, &(struct ib_event){ .event = type });
}

static void drop_pending(struct event_sink *sink)
{
	struct pending_event *event;

	vb_lock(&sink->lock);
	vb_list_for_each_safe(event, &sink->pending, link)
		free(event);
	vb_list_init(&sink->pending);
	vb_unlock(&sink->lock);
}

void sink_close(struct event_sink *sink)
{
	if (sink->at_once)
		return;
	atomic_store(&sink->closed, true);
	drop_pending(sink);
	vb_task_cancel(&sink->task);
}

static void other_owner_event(void *object, enum ibv_event_type type)
{
	sink_raise((struct event_sink *)((char *)object - NOT_A_QP), type);
}

struct vb_owner other_owner(struct event_sink *sink)
{
	return (struct vb_owner){ (char *)sink + NOT_A_QP, other_owner_event };
}

/* The handlers of the events of the ports and the devices. */
static struct {
	pthread_mutex_t lock; /* recursive, and held while they run */
	struct vb_list all;
	struct vb_list *upcoming; /* while they run */
	bool observing;
	struct vb_observer observer;
	struct event_sink sink;
} handlers;

static void call_handlers(struct event_sink *sink, const struct ib_event *raised)
{
	(void)sink;
	pthread_mutex_lock(&handlers.lock);
	for (struct vb_list *at = handlers.all.next; at != &handlers.all; at = handlers.upcoming) {
		struct ib_event_handler *handler = container_of(at, struct ib_event_handler, list);
		struct ib_event event = *raised;

		handlers.upcoming = at->next;
		event.device = raised->device ?: handler->device;
		if (handler->device == event.device)
			handler->handler(handler, &event);
	}
	pthread_mutex_unlock(&handlers.lock);
}

static void observe_event(struct vb_observer *observer, const struct vb_adapter *adapter,
			  unsigned int number, int type)
{
	const struct ib_event event = { device_of(adapter), .element.port_num = number, type };

	(void)observer;
	if (event.device)
		pass_on(&handlers.sink, &event);
}

static void forget_handlers(void)
{
	handlers.lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	vb_list_init(&handlers.all);
	handlers.observing = false;
	handlers.observer = (struct vb_observer){ .event = observe_event };
	sink_init(&handlers.sink, NULL, call_handlers);
	sink_allow_sleep(&handlers.sink);
}

static void prepare_handlers(void)
{
	forget_handlers();
	vb_fork_watch_child(VB_FORK_EVENT_HANDLERS, forget_handlers);
}

static void lock_handlers(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_handlers);
	pthread_mutex_lock(&handlers.lock);
}

/* Its own link says nothing: it may be uninitialized, or a parent process's. */
static bool is_listed(const struct ib_event_handler *handler)
{
	const struct ib_event_handler *each;

	vb_list_for_each(each, &handlers.all, list)
		if (each == handler)
			return true;
	return false;
}

void ib_register_event_handler(struct ib_event_handler *event_handler)
{
	bool listed;

	/* Each handler keeps the service thread running. */
	if (!event_handler || !event_handler->handler || vb_device_get()) {
		vb_say("ib_register_event_handler: there is no handler, or no device");
		return;
	}
	lock_handlers();
	listed = is_listed(event_handler);
	if (!listed)
		vb_list_append(&handlers.all, &event_handler->list);
	if (!handlers.observing)
		vb_device_observe(&handlers.observer);
	handlers.observing = true;
	pthread_mutex_unlock(&handlers.lock);
	if (listed)
		vb_device_put();
}

void ib_unregister_event_handler(struct ib_event_handler *event_handler)
{
	bool listed;

	lock_handlers();
	listed = is_listed(event_handler);
	if (listed) {
		if (handlers.upcoming == &event_handler->list)
			handlers.upcoming = event_handler->list.next;
		vb_list_remove(&event_handler->list);
	}
	if (vb_list_empty(&handlers.all) && handlers.observing) {
		vb_device_unobserve(&handlers.observer);
		handlers.observing = false;
		drop_pending(&handlers.sink);
		vb_task_withdraw(&handlers.sink.task);
	}
	pthread_mutex_unlock(&handlers.lock);
	if (listed)
		vb_device_put();
}

/* The others name an object, and go to that object's own handler. */
static bool is_of_port_or_device(enum ib_event_type type)
{
	return (type >= IB_EVENT_DEVICE_FATAL && type <= IB_EVENT_SM_CHANGE) ||
	       type == IB_EVENT_CLIENT_REREGISTER || type == IB_EVENT_GID_CHANGE;
}

void ib_dispatch_event(const struct ib_event *event)
{
	if (!event || !is_of_port_or_device(event->event)) {
		vb_say("ib_dispatch_event: that is no event of the port or the device");
		return;
	}
	lock_handlers();
	if (!vb_list_empty(&handlers.all))
		pass_on(&handlers.sink, event);
	pthread_mutex_unlock(&handlers.lock);
}
