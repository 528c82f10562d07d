// SPDX-License-Identifier: BSD-2-Clause
/* Events: queueing them, and what fetching one does to its id and QP. */
#include <stdlib.h>

#include "device/device.h"
#include "rdmacm/objects.h"

/*
 * The requests that may wait on one listener, which is Linux's limit. Further ones are dropped and
 * come again, so a program's smaller backlog could only slow them down.
 */
enum {
	MAX_BACKLOG = 1024
};

static void copy_param(struct event *event, const struct vb_cm_event *report)
{
	const struct vb_cm_param *param = &report->param;

	if (report->has_ah_attr)
		event->base.param.ud =
			(struct rdma_ud_param){ NULL, param->private_data_len, report->ah_attr,
						param->qp_num, param->qkey };
	else
		VB_COPY_CONN_PARAM(&event->base.param.conn, param);
	/* Both kinds of parameters start alike. */
	if (param->private_data)
		event->base.param.conn.private_data =
			memcpy(event->private_data, param->private_data, param->private_data_len);
}

struct event *event_create(struct cm_id *id, const struct vb_cm_event *report)
{
	struct event *event = calloc(1, sizeof(*event));

	if (!event)
		return NULL;
	event->base.id = &id->base;
	event->base.event = report->type;
	event->base.status = report->status;
	copy_param(event, report);
	event->owner = id;
	event->epoch = id->epoch;
	event->ece = report->ece;
	event->group = report->group_context;
	return event;
}

void event_post(struct event *event)
{
	EDGE_LOCKED();

	if (event->group)
		group_add_event(event->group, event);
	channel_add_event(event->owner->channel, event);
}

static int queue_request(struct event *event, const struct vb_cm_event *report)
{
	EDGE_LOCKED();
	struct cm_id *listener = event->owner;

	if (listener->waiting_requests >= MAX_BACKLOG)
		return -EBUSY;

	struct cm_id *id = id_alloc(NULL, listener->base.ps, listener->base.qp_type);

	if (!id)
		return -ENOMEM;
	id->cm = report->request;
	*report->request_context = id;
	channel_adopt(listener->channel, id);
	event->base.listen_id = &listener->base;
	event->base.id = &id->base;
	listener->waiting_requests++;
	channel_add_event(listener->channel, event);
	return 0;
}

int queue_event(void *context, const struct vb_cm_event *report)
{
	struct event *event = event_create(context, report);

	if (!event)
		return -ENOMEM;
	if (!report->request) {
		event_post(event);
		return 0;
	}

	int error = queue_request(event, report);

	if (error)
		free(event);
	return error;
}

static void acknowledge(struct event *event)
{
	EDGE_LOCKED();

	event->owner->unacknowledged--;
	if (event->group)
		event->group->unacknowledged--;
	announce_acknowledgement();
	free(event);
}

static int prepare_request(struct event *event)
{
	struct cm_id *id = to_id(event->base.id);
	int error = event->owner->synchronous ? id_migrate(id, NULL) : 0;

	/* A request whose adapter has gone meanwhile is not shown. */
	if (!error)
		error = id_refresh(id);

	if (error) {
		id_destroy(id);
		return error == -ENODEV ? 1 : error;
	}
	id->base.context = event->owner->base.context;
	id->remote_ece = event->ece;
	if (id->base.qp_type != IBV_QPT_UD) {
		id->responder_resources = event->base.param.conn.responder_resources;
		id->initiator_depth = event->base.param.conn.initiator_depth;
	}
	return 0;
}

static void prepare_response(struct event *event)
{
	struct cm_id *id = event->owner;

	id->remote_ece = event->ece;
	if (!id->base.qp)
		return;
	event->base.status = complete_connection(id, &event->ece);
	id->connect_failed = event->base.status;
	event->base.event =
		id->connect_failed ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
}

/* Returns 0 if the program is to see the event, 1 if not, or a negative errno. */
static int prepare(struct event *event)
{
	struct cm_id *id = event->owner;

	switch (event->base.event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		event->base.status = id_refresh(id);
		if (event->base.status)
			event->base.event = RDMA_CM_EVENT_ADDR_ERROR;
		return 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		id_refresh(id);
		return 0;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return prepare_request(event);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		prepare_response(event);
		return 0;
	case RDMA_CM_EVENT_REJECTED:
		qp_fail(id);
		return id->connect_failed;
	case RDMA_CM_EVENT_DISCONNECTED:
		return id->connect_failed;
	case RDMA_CM_EVENT_MULTICAST_JOIN:
		event->base.status = group_attach(id, event->group);
		if (event->base.status)
			event->base.event = RDMA_CM_EVENT_MULTICAST_ERROR;
		return 0;
	default:
		return 0;
	}
}

/* False if another thread is destroying the id. A request still needs its answer. */
static bool begin_preparing(struct event *event)
{
	EDGE_LOCKED();

	if (event->owner->closing && !event->base.listen_id)
		return false;
	event->owner->preparing++;
	return true;
}

static void end_preparing(struct event *event)
{
	EDGE_LOCKED();

	if (!--event->owner->preparing && event->owner->closing)
		announce_acknowledgement();
}

static int next_event(struct channel *channel, struct rdma_cm_event **result)
{
	for (;;) {
		struct event *event;
		int verdict = channel_take(channel, &event);

		if (verdict)
			return verdict;
		verdict = 1;
		if (begin_preparing(event)) {
			verdict = prepare(event);
			end_preparing(event);
		}
		if (!verdict) {
			*result = &event->base;
			return 0;
		}
		acknowledge(event);
		if (verdict < 0)
			return verdict;
	}
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	VB_CALL();

	if (!channel || !event)
		return cm_result(
			vb_refuse(EINVAL, "the channel or the place for the event is NULL"));

	int error = vb_device_admit(to_channel(channel)->epoch);

	return cm_result(error ? error : next_event(to_channel(channel), event));
}

int rdma_ack_cm_event(struct rdma_cm_event *handle)
{
	VB_CALL();
	struct event *event = (struct event *)handle;

	if (!event)
		return cm_result(vb_refuse(EINVAL, "the event is NULL"));
	if (event->epoch == vb_epoch)
		acknowledge(event);
	else
		free(event);
	return 0;
}

void drop_own_event(struct cm_id *id)
{
	if (id->base.event)
		acknowledge((struct event *)id->base.event);
	id->base.event = NULL;
}

void event_hand_over(struct rdma_cm_event *handle)
{
	EDGE_LOCKED();
	struct event *event = (struct event *)handle;

	event->owner->unacknowledged--;
	event->owner = to_id(handle->id);
	event->owner->unacknowledged++;
}

int await_own_event(struct cm_id *id)
{
	drop_own_event(id);

	int error = next_event(to_channel(id->base.channel), &id->base.event);

	if (error)
		return error;
	if (id->base.event->event == RDMA_CM_EVENT_REJECTED)
		return -ECONNREFUSED;
	return -abs(id->base.event->status);
}

int rdma_write_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status,
			uint64_t arg)
{
	VB_CALL();
	int error = id_admit(id);

	if (error)
		return cm_result(error);
	if ((int)type != VB_CM_EVENT_USER)
		return cm_result(vb_refuse(EINVAL, "only RDMA_CM_EVENT_USER can be written"));

	struct event *event = event_create(to_id(id), &(struct vb_cm_event){ type, status });

	if (!event)
		return cm_result(vb_refuse(ENOMEM, "no memory for an event"));
	memcpy(&event->base.param, &arg, sizeof(arg));
	event_post(event);
	return 0;
}

const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAME(name) [RDMA_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
#define NEWER_NAME(name) [VB_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
	static const char *const names[] = {
		NAME(ADDR_RESOLVED),
		NAME(ADDR_ERROR),
		NAME(ROUTE_RESOLVED),
		NAME(ROUTE_ERROR),
		NAME(CONNECT_REQUEST),
		NAME(CONNECT_RESPONSE),
		NAME(CONNECT_ERROR),
		NAME(UNREACHABLE),
		NAME(REJECTED),
		NAME(ESTABLISHED),
		NAME(DISCONNECTED),
		NAME(DEVICE_REMOVAL),
		NAME(MULTICAST_JOIN),
		NAME(MULTICAST_ERROR),
		NAME(ADDR_CHANGE),
		NAME(TIMEWAIT_EXIT),
		NEWER_NAME(ADDRINFO_RESOLVED),
		NEWER_NAME(ADDRINFO_ERROR),
	};

	return (size_t)event < ARRAY_SIZE(names) ? names[event] : "UNKNOWN EVENT";
}
