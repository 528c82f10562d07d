// SPDX-License-Identifier: BSD-2-Clause
/* Completion channels, asynchronous events, and their acknowledgement. */
#include "device/hca/pool.h"
#include "util/sleep_hook.h"
#include "verbs/edge.h"

#include <unistd.h>

struct event_source async_source(struct ibv_context *context, void *element)
{
	return (struct event_source){ .queue = &to_user_context(context)->async_events,
				      .element = element };
}

void raise_async_event(struct ib_event *event, void *source)
{
	event_raise(source, event->event);
}

struct wait {
	pthread_mutex_t *mutex;
	int32_t missing;
};

static void end_wait(void *argument)
{
	const struct wait *wait = argument;

	vb_pool_note_awaited(-wait->missing);
	pthread_mutex_unlock(wait->mutex);
}

/* Another thread may be about to acknowledge. */
static void warn_if_long(const struct event_source *source, pthread_mutex_t *mutex,
			 pthread_cond_t *cond, const uint32_t *acknowledged, uint32_t delivered)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	while ((int32_t)(delivered - *acknowledged) > 0) {
		if (pthread_cond_timedwait(cond, mutex, &deadline) == ETIMEDOUT &&
		    (int32_t)(delivered - *acknowledged) > 0) {
			vb_check_events_awaited(delivered - *acknowledged, source->taken_at);
			return;
		}
	}
}

void settle_events(struct event_source *source, pthread_mutex_t *mutex, pthread_cond_t *cond,
		   const uint32_t *acknowledged)
{
	const uint32_t delivered = event_source_mute(source);
	struct wait wait = { .mutex = mutex };

	if (!delivered)
		return;
	pthread_mutex_lock(mutex);
	wait.missing = (int32_t)(delivered - *acknowledged);
	if (wait.missing <= 0) {
		pthread_mutex_unlock(mutex);
		return;
	}
	vb_explain_refusal(NULL, "waiting until %d more event%s acknowledged", wait.missing,
			   wait.missing == 1 ? " is" : "s are");
	vb_pool_note_awaited(wait.missing);
	pthread_cleanup_push(end_wait, &wait);
	if (vb_checking())
		warn_if_long(source, mutex, cond, acknowledged, delivered);
	while ((int32_t)(delivered - *acknowledged) > 0)
		pthread_cond_wait(cond, mutex);
	pthread_cleanup_pop(true);
}

struct acknowledgement {
	const struct event_source *source;
	pthread_mutex_t *mutex;
	pthread_cond_t *cond;
	uint32_t *count;
};

#define EVENTS_OF(object, source, count) \
	((struct acknowledgement){ source, &(object)->mutex, &(object)->cond, &(object)->count })

static void acknowledge(struct acknowledgement events, uint32_t more, struct site site)
{
	int32_t surplus = 0;

	pthread_mutex_lock(events.mutex);
	*events.count += more;
	if (vb_checking())
		surplus = (int32_t)(*events.count -
				    __atomic_load_n(&events.source->delivered, __ATOMIC_RELAXED));
	pthread_cond_signal(events.cond);
	pthread_mutex_unlock(events.mutex);
	if (surplus > 0 && more)
		vb_check_surplus_acknowledged(surplus, site);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	VB_CALL();
	void *element;
	int type;
	int error = require(context, event);

	if (!error)
		error = event_queue_take(&to_user_context(context)->async_events, &element, &type,
					 __builtin_return_address(0));
	if (error)
		return return_minus_one(error);
	*event = (struct ibv_async_event){ .event_type = type };
	if ((uintptr_t)element <= VB_MAX_PORTS)
		event->element.port_num = (int)(uintptr_t)element;
	else
		event->element.qp = element;
	return 0;
}

static void acknowledge_async(const struct ibv_async_event *event, struct site site)
{
	struct ibv_cq *cq = event->element.cq;
	struct ibv_qp *qp = event->element.qp;
	struct ibv_srq *srq = event->element.srq;
	struct ibv_wq *wq = event->element.wq;

	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		acknowledge(EVENTS_OF(cq, &to_user_cq(cq)->async_events, async_events_completed), 1,
			    site);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		acknowledge(EVENTS_OF(qp, &to_user_qp(qp)->async_events, events_completed), 1,
			    site);
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		acknowledge(EVENTS_OF(srq, &to_user_srq(srq)->async_events, events_completed), 1,
			    site);
		break;
	case IBV_EVENT_WQ_FATAL:
		acknowledge(EVENTS_OF(wq, &to_user_wq(wq)->async_events, events_completed), 1,
			    site);
		break;
	default:
		break;
	}
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (event)
		acknowledge_async(event, THIS_SITE());
}

static void put_channel(void *argument)
{
	struct user_channel *channel = argument;

	if (!--channel->references)
		free(channel);
}

static int destroy_channel(struct ib_uobject *uobject)
{
	struct user_channel *channel = container_of(uobject, struct user_channel, uobject);
	const int users = __atomic_load_n(&channel->ibv.refcnt, __ATOMIC_ACQUIRE);

	if (users)
		return vb_refuse(EBUSY, "the channel is still used by %d CQ%s", users,
				 users == 1 ? "" : "s");
	vb_uobject_remove(uobject);
	channel->destroyed = true;
	event_queue_destroy(&channel->events);
	put_channel(channel);
	return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	VB_CALL();
	int error = require(context) ?: vb_ucontext_admit(to_ucontext(context));
	struct user_channel *channel = error ? return_null(error) : new_object(sizeof(*channel));

	if (!channel)
		return NULL;
	error = event_queue_init(&channel->events);
	if (error)
		return abandon(channel, error);
	channel->ibv = (struct ibv_comp_channel){ .context = context, .fd = channel->events.fd };
	channel->references = 1;
	vb_uobject_add(to_ucontext(context), &channel->uobject, destroy_channel);
	return &channel->ibv;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	VB_CALL();
	const int error = require(channel) ?: vb_device_admit(vb_epoch);

	return return_errno(error ?: destroy_channel(&to_user_channel(channel)->uobject));
}

/* Has the thread do the device's work until an event comes. */
static int await_completion(struct user_channel *channel)
{
	volatile int error;

	if (channel->events.epoch != vb_epoch || !event_queue_is_empty(&channel->events))
		return 0;
	channel->references++;
	pthread_cleanup_push(put_channel, channel);
	error = vb_sleep_before_read(channel->ibv.fd);
	/* As in read(), a thread whose descriptor another has closed goes on waiting. */
	if (!error && channel->destroyed && pause())
		error = -errno;
	pthread_cleanup_pop(true);
	return error;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	VB_CALL();
	void *element;
	int type;
	int error = require(channel, cq, cq_context) ?: await_completion(to_user_channel(channel));

	if (!error)
		error = event_queue_take(&to_user_channel(channel)->events, &element, &type,
					 __builtin_return_address(0));
	if (error)
		return return_minus_one(error);
	*cq = element;
	*cq_context = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	if (cq)
		acknowledge(EVENTS_OF(cq, &to_user_cq(cq)->completions, comp_events_completed),
			    nevents, THIS_SITE());
}
