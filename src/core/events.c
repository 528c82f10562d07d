// SPDX-License-Identifier: BSD-2-Clause
/* Asynchronous events, on their way from the device to their handlers. */
#include "core/core.h"

enum {
	EVENT_BITS = 8,
	EVENT_MASK = (1 << EVENT_BITS) - 1
};

/* One event a run, and as the last thing: its handler may destroy the object. */
static void deliver_oldest(struct vb_task *task)
{
	struct event_sink *sink = container_of(task, struct event_sink, task);
	uint64_t pending = atomic_load(&sink->pending);

	while (!atomic_compare_exchange_weak(&sink->pending, &pending, pending >> EVENT_BITS))
		;
	if (!pending || atomic_load(&sink->closed))
		return;
	if (pending >> EVENT_BITS)
		vb_task_schedule(task);
	sink->deliver(sink, (pending & EVENT_MASK) - 1);
}

void sink_init(struct event_sink *sink, const struct ib_udata *udata,
	       void (*deliver)(struct event_sink *sink, enum ib_event_type type))
{
	*sink = (struct event_sink){ .deliver = deliver, .at_once = own_udata(udata) };
	vb_task_init(&sink->task, VB_SERVICE_TASKS, deliver_oldest);
}

void sink_raise(struct event_sink *sink, int type)
{
	uint64_t pending = atomic_load(&sink->pending), more;

	if (sink->at_once) {
		sink->deliver(sink, type);
		return;
	}
	do {
		const int used =
			pending ? (int)vb_align(64 - __builtin_clzll(pending), EVENT_BITS) : 0;

		if (used == 64) {
			vb_report("an event was lost, because its handler is behind: %s",
				  ib_event_msg(type));
			return;
		}
		more = pending | (uint64_t)(type + 1) << used;
	} while (!atomic_compare_exchange_weak(&sink->pending, &pending, more));
	vb_task_schedule(&sink->task);
}

void sink_close(struct event_sink *sink)
{
	if (sink->at_once)
		return;
	atomic_store(&sink->closed, true);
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

/* The handlers of the events of the port and the device. */
static struct {
	pthread_mutex_t lock; /* recursive, and held while they run */
	struct ib_event_handler *first;
	struct ib_event_handler *upcoming; /* while they run */
	bool observing;
	struct vb_observer observer;
	struct event_sink sink;
} handlers;

static void call_handlers(struct event_sink *sink, enum ib_event_type type)
{
	struct ib_event_handler *handler;

	(void)sink;
	pthread_mutex_lock(&handlers.lock);
	for (handler = handlers.first; handler; handler = handlers.upcoming) {
		struct ib_event event = { handler->device, .element.port_num = VB_PORT, type };

		handlers.upcoming = handler->next;
		handler->handler(handler, &event);
	}
	pthread_mutex_unlock(&handlers.lock);
}

static void observe_event(struct vb_observer *observer, int type)
{
	(void)observer;
	sink_raise(&handlers.sink, type);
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
	pthread_atfork(NULL, NULL, forget_handlers);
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
		vb_task_withdraw(&handlers.sink.task);
		atomic_store(&handlers.sink.pending, 0);
	}
	pthread_mutex_unlock(&handlers.lock);
	if (listed)
		vb_device_put();
}

void ib_dispatch_event(const struct ib_event *event)
{
	if (!event || event->event > IB_EVENT_WQ_FATAL) {
		vb_say("ib_dispatch_event: there is no such event");
		return;
	}
	lock_handlers();
	if (handlers.first)
		sink_raise(&handlers.sink, event->event);
	pthread_mutex_unlock(&handlers.lock);
}
