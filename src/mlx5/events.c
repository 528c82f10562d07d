// SPDX-License-Identifier: BSD-2-Clause
/* DEVX event channels. A channel is a pipe of records, all of one size. */
#include "mlx5/events.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/hca/adapter.h"
#include "util/descriptor.h"

enum {
	EQE_BYTES = 64,
	MAX_EVENTS_AT_ONCE = 16,
	CQ_OVERRUN = 1,
	QUEUE_TYPE_DCT = 6,
	PORT_DOWN = 1,
	PORT_ACTIVE = 4,
};

struct subscription {
	struct vb_list of_source, of_channel;
	struct object *channel;
	uint16_t type;
	uint64_t cookie;
	int eventfd; /* signalled in the channel's place; or -1 */
};

struct record {
	uint64_t cookie;
	uint8_t eqe[EQE_BYTES];
};

static size_t record_size(const struct object *channel)
{
	return channel->omits_data ? sizeof(uint64_t) : sizeof(struct record);
}

/* Unlike write(), this is no cancellation point, and it keeps errno. */
static bool write_quietly(int fd, const void *bytes, size_t length)
{
	int saved = errno;
	bool written = syscall(SYS_write, fd, bytes, length) >= 0;

	errno = saved;
	return written;
}

static void deliver(struct direct_context *direct, struct vb_list *subscriptions,
		    struct record *record)
{
	struct subscription *subscription;

	vb_lock(&direct->events_lock);
	vb_list_for_each(subscription, subscriptions, of_source) {
		struct object *channel = subscription->channel;

		if (subscription->type != get(record->eqe, eqe_type))
			continue;
		record->cookie = subscription->cookie;
		if (subscription->eventfd >= 0)
			write_quietly(subscription->eventfd, &(uint64_t){ 1 }, sizeof(uint64_t));
		else if (!write_quietly(channel->writer, record, record_size(channel)))
			channel->overflowed = !channel->omits_data;
	}
	vb_unlock(&direct->events_lock);
}

void raise_event(struct object *object, enum event_type type)
{
	struct record record = { 0 };

	set(record.eqe, eqe_type, type);
	if (type == EVENT_CQ_ERROR) {
		set(record.eqe, eqe_failed_cqn, object->number);
		set(record.eqe, eqe_cq_syndrome, CQ_OVERRUN);
	} else {
		set(record.eqe, eqe_object_number, object->number);
	}
	if (object->kind == KIND_DCT)
		set(record.eqe, eqe_queue_type, QUEUE_TYPE_DCT);
	deliver(object->context, &object->subscriptions, &record);
}

void forward_event(struct ib_event *event, void *object)
{
	static const struct {
		enum ib_event_type from;
		enum event_type to;
	} types[] = {
		{ IB_EVENT_CQ_ERR, EVENT_CQ_ERROR },
		{ IB_EVENT_QP_FATAL, EVENT_WQ_CATASTROPHIC },
		{ IB_EVENT_QP_REQ_ERR, EVENT_WQ_INVALID_REQUEST },
		{ IB_EVENT_QP_ACCESS_ERR, EVENT_WQ_ACCESS_ERROR },
		{ IB_EVENT_COMM_EST, EVENT_COMM_ESTABLISHED },
		{ IB_EVENT_SQ_DRAINED, EVENT_SQ_DRAINED },
		{ IB_EVENT_SRQ_ERR, EVENT_SRQ_CATASTROPHIC },
		{ IB_EVENT_SRQ_LIMIT_REACHED, EVENT_SRQ_LIMIT },
		{ IB_EVENT_QP_LAST_WQE_REACHED, EVENT_SRQ_LAST_WQE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (types[i].from == event->event)
			raise_event(object, types[i].to);
}

void forward_completion(struct ib_cq *cq, void *object)
{
	(void)cq;
	raise_event(object, EVENT_COMPLETION);
}

static void forward_port_event(struct vb_observer *self, const struct vb_adapter *adapter,
			       unsigned int number, int type)
{
	struct direct_context *direct = container_of(self, struct direct_context, observer);
	struct record record = { 0 };

	if (adapter != direct_adapter(direct) ||
	    (type != IBV_EVENT_PORT_ACTIVE && type != IBV_EVENT_PORT_ERR))
		return;
	set(record.eqe, eqe_type, EVENT_PORT_CHANGE);
	set(record.eqe, eqe_sub_type, type == IBV_EVENT_PORT_ERR ? PORT_DOWN : PORT_ACTIVE);
	set(record.eqe, eqe_port, number);
	deliver(direct, &direct->port_subscriptions, &record);
}

static void end_subscription(struct subscription *subscription)
{
	vb_list_remove(&subscription->of_source);
	vb_list_remove(&subscription->of_channel);
	vb_fd_close(&subscription->eventfd);
	free(subscription);
}

void unsubscribe(struct object *object, bool inherited)
{
	struct subscription *subscription;

	if (!inherited)
		vb_lock(&object->context->events_lock);
	if (object->kind == KIND_CHANNEL) {
		vb_list_for_each_safe(subscription, &object->subscriptions, of_channel)
			end_subscription(subscription);
	} else {
		vb_list_for_each_safe(subscription, &object->subscriptions, of_source)
			end_subscription(subscription);
	}
	if (!inherited)
		vb_unlock(&object->context->events_lock);
}

static int check_subscription(const struct object *channel, const struct object *source,
			      uint16_t type)
{
	static const uint32_t of_queue = 1 << EVENT_COMM_ESTABLISHED | 1 << EVENT_SQ_DRAINED |
					 1 << EVENT_WQ_CATASTROPHIC | 1 << EVENT_WQ_ACCESS_ERROR |
					 1 << EVENT_WQ_INVALID_REQUEST | 1 << EVENT_SRQ_LAST_WQE;
	static const uint32_t never_raised =
		1 << EVENT_PATH_MIGRATED | 1 << EVENT_PATH_MIGRATION_FAILED | 1 << EVENT_XRQ_ERROR |
		1 << EVENT_DCT_DRAINED | 1 << EVENT_DCT_KEY_VIOLATION;
	static const uint32_t affiliated = of_queue | never_raised | 1 << EVENT_COMPLETION |
					   1 << EVENT_CQ_ERROR | 1 << EVENT_SRQ_CATASTROPHIC |
					   1 << EVENT_SRQ_LIMIT;

	if (source && source->context != channel->context)
		return vb_refuse(EINVAL, "the object and the channel belong to different contexts");
	if (type >= 32 || !((source ? affiliated : 1 << EVENT_PORT_CHANGE) & UINT32_C(1) << type))
		return vb_refuse(EINVAL, "%#x is not an event of %s", type,
				 source ? "an object" : "the device");
	return 0;
}

static int subscribe(struct object *channel, struct object *source, uint16_t type, uint64_t cookie,
		     int eventfd)
{
	struct subscription *subscription = malloc(sizeof(*subscription));
	struct direct_context *direct = channel->context;

	if (!subscription)
		return vb_refuse(ENOMEM, "no memory for a subscription");
	*subscription = (struct subscription){
		.channel = channel, .type = type, .cookie = cookie, .eventfd = eventfd
	};
	vb_lock(&direct->events_lock);
	vb_list_append(source ? &source->subscriptions : &direct->port_subscriptions,
		       &subscription->of_source);
	vb_list_append(&channel->subscriptions, &subscription->of_channel);
	vb_unlock(&direct->events_lock);
	if (!source && !direct->observing) {
		direct->observer.event = forward_port_event;
		vb_device_observe(&direct->observer);
		direct->observing = true;
	}
	return 0;
}

int mlx5dv_devx_subscribe_devx_event(struct mlx5dv_devx_event_channel *event_channel,
				     struct mlx5dv_devx_obj *obj, uint16_t events_sz,
				     uint16_t events_num[], uint64_t cookie)
{
	VB_CALL();
	struct object *channel = handle_to_object(event_channel), *source = handle_to_object(obj);
	size_t count = events_sz / sizeof(events_num[0]);
	int err = object_enter(channel);

	if (err)
		return return_errno(err);
	if (!events_num)
		err = vb_refuse(EINVAL, "events_num is NULL");
	else if (!count || count > MAX_EVENTS_AT_ONCE || events_sz % sizeof(events_num[0]))
		err = vb_refuse(EINVAL, "events_sz is %u, not the size in bytes of 1 to %d events",
				events_sz, MAX_EVENTS_AT_ONCE);
	for (size_t i = 0; !err && i < count; i++)
		err = check_subscription(channel, source, events_num[i]);
	for (size_t i = 0; !err && i < count; i++)
		err = subscribe(channel, source, events_num[i], cookie, -1);
	context_leave(channel->context);
	return return_errno(err);
}

/* Returns a descriptor of our own for it. */
static int take_eventfd(int fd)
{
	char path[40], target[32] = "";
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return vb_refuse(errno == EBADF ? EBADF : EMFILE, "cannot keep descriptor %d", fd);
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", copy);
	if (readlink(path, target, sizeof(target) - 1) < 0 || strstr(target, "[eventfd]"))
		return copy;
	close(copy);
	return vb_refuse(EINVAL, "descriptor %d is not an eventfd", fd);
}

int mlx5dv_devx_subscribe_devx_event_fd(struct mlx5dv_devx_event_channel *event_channel, int fd,
					struct mlx5dv_devx_obj *obj, uint16_t event_num)
{
	VB_CALL();
	struct object *channel = handle_to_object(event_channel), *source = handle_to_object(obj);
	int copy = -1, err = object_enter(channel);

	if (err)
		return return_errno(err);
	err = check_subscription(channel, source, event_num);
	if (!err) {
		copy = take_eventfd(fd);
		err = copy < 0 ? copy : subscribe(channel, source, event_num, 0, copy);
	}
	if (err && copy >= 0)
		close(copy);
	context_leave(channel->context);
	return return_errno(err);
}

static int create_channel(struct direct_context *direct, unsigned int flags,
			  struct object **channel)
{
	int ends[2];

	if (flags & ~MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", flags);
	if (pipe2(ends, O_CLOEXEC))
		return vb_refuse(EMFILE, "no descriptor for a channel: %m");
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	*channel = channel_publish(direct, ends);
	if (!*channel)
		return -ENOMEM;
	(*channel)->omits_data = flags;
	return 0;
}

struct mlx5dv_devx_event_channel *
mlx5dv_devx_create_event_channel(struct ibv_context *context,
				 enum mlx5dv_devx_create_event_channel_flags flags)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *channel = NULL;
	int err = devx_enter(context, &direct);

	if (err)
		return return_null(err);
	err = create_channel(direct, flags, &channel);
	context_leave(direct);
	return err ? return_null(err) : &channel->handle.channel;
}

void mlx5dv_devx_destroy_event_channel(struct mlx5dv_devx_event_channel *event_channel)
{
	VB_CALL();

	object_destroy(handle_to_object(event_channel));
}

ssize_t mlx5dv_devx_get_event(struct mlx5dv_devx_event_channel *event_channel,
			      struct mlx5dv_devx_async_event_hdr *event_data, size_t event_resp_len)
{
	VB_CALL();
	struct object *channel = handle_to_object(event_channel);
	int err = refuse_if_null(event_channel) ?: refuse_if_null(event_data);
	bool overflowed;

	if (!err)
		err = vb_device_admit(channel->context->uobject.context->epoch);
	if (err)
		return return_minus_one(err);
	if (event_resp_len < record_size(channel))
		return return_minus_one(vb_refuse(EINVAL, "an event takes %zu bytes, not %zu",
						  record_size(channel), event_resp_len));
	vb_lock(&channel->context->events_lock);
	overflowed = channel->overflowed;
	channel->overflowed = false;
	vb_unlock(&channel->context->events_lock);
	if (overflowed)
		return return_minus_one(
			vb_refuse(EOVERFLOW, "the channel was full and lost events"));
	return read(event_channel->fd, event_data, record_size(channel));
}
