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

	sink->deliver(sink, &raised);
}

void sink_init(struct event_sink *sink, const struct ib_udata *udata,
	       void (*deliver)(struct event_sink *sink, const struct ib_event *raised))
{
	*sink = (struct event_sink){ .deliver = deliver, .at_once = own_udata(udata) };
	vb_list_init(&sink->pending);
	vb_task_init(&sink->task, VB_SERVICE_TASKS, deliver_oldest);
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
	struct ib_event_handler *first;
	struct ib_event_handler *upcoming; /* while they run */
	bool observing;
	struct vb_observer observer;
	struct event_sink sink;
} handlers;

static void call_handlers(struct event_sink *sink, const struct ib_event *raised)
{
	struct ib_event_handler *handler;

	(void)sink;
	pthread_mutex_lock(&handlers.lock);
	for (handler = handlers.first; handler; handler = handlers.upcoming) {
		struct ib_event event = *raised;

		handlers.upcoming = handler->next;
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
	handlers.first = NULL;
	handlers.observing = false;
	handlers.observer = (struct vb_observer){ .event = observe_event };
	sink_init(&handlers.sink, NULL, call_handlers);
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

/* The link that points to @handler, or the one at the list's end. */
static struct ib_event_handler **link_to(const struct ib_event_handler *handler)
{
	struct ib_event_handler **link = &handlers.first;

	while (*link && *link != handler)
		link = &(*link)->next;
	return link;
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
	listed = *link_to(event_handler);
	if (!listed) {
		event_handler->next = NULL;
		*link_to(NULL) = event_handler;
	}
	if (!handlers.observing)
		vb_device_observe(&handlers.observer);
	handlers.observing = true;
	pthread_mutex_unlock(&handlers.lock);
	if (listed)
		vb_device_put();
}

void ib_unregister_event_handler(struct ib_event_handler *event_handler)
{
	struct ib_event_handler **link;
	bool listed;

	lock_handlers();
	link = link_to(event_handler);
	listed = *link;
	if (listed) {
		if (handlers.upcoming == *link)
			handlers.upcoming = (*link)->next;
		*link = (*link)->next;
	}
	if (!handlers.first && handlers.observing) {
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
	if (handlers.first)
		pass_on(&handlers.sink, event);
	pthread_mutex_unlock(&handlers.lock);
}
