// SPDX-License-Identifier: BSD-2-Clause
/*
 * Event channels. The descriptor is an eventfd that is readable while events wait. A thread
 * sleeps in read(2) on it, and so O_NONBLOCK, signals and cancellation act as on the kernel's.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "device/device.h"
#include "rdmacm/objects.h"

/* Not an errno: the caller is to wait for good. */
enum {
	ORPHANED = 1
};

int channel_create(struct channel **result)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return vb_refuse(ENOMEM, "no memory for an event channel");
	channel->base.fd = eventfd(0, EFD_CLOEXEC);
	if (channel->base.fd < 0) {
		int error = errno;

		free(channel);
		return vb_refuse(error, "no descriptor for an event channel: %s", strerror(error));
	}
	channel->epoch = vb_epoch;
	vb_list_init(&channel->events);
	vb_list_init(&channel->live_ids);
	*result = channel;
	return 0;
}

/*
 * Programs such as rping destroy a channel that another thread is waiting on, or is just about
 * to. So the channel that was destroyed last is kept, as is one that has sleepers or ids.
 */
static struct channel *last_destroyed;

static void free_if_unused(struct channel *channel)
{
	if (!channel->closed || channel->sleepers)
		return;
	if (channel->base.fd >= 0)
		close(channel->base.fd);
	channel->base.fd = -1;
	if (!channel->ids && channel != last_destroyed)
		free(channel);
}

static void make_readable(struct channel *channel)
{
	if (channel->closed)
		return;
	eventfd_write(channel->base.fd, 1);
	channel->maybe_readable = true;
}

/* While a thread sleeps, it will read what there is, and our own read might block. */
static void clear_if_empty(struct channel *channel)
{
	struct pollfd readable = { .fd = channel->base.fd, .events = POLLIN };
	eventfd_t count;

	if (!channel->maybe_readable || channel->sleepers || channel->closed ||
	    !vb_list_empty(&channel->events))
		return;
	if (poll(&readable, 1, 0) > 0)
		eventfd_read(channel->base.fd, &count);
	channel->maybe_readable = false;
}

void channel_add_event(struct channel *channel, struct event *event)
{
	vb_list_append(&channel->events, &event->link);
	vb_list_append(&event->owner->events, &event->owner_link);
	make_readable(channel);
}

static void unlink_event(struct event *event)
{
	vb_list_remove(&event->link);
	vb_list_remove(&event->owner_link);
}

static bool is_request(const struct event *event)
{
	return event->base.event == RDMA_CM_EVENT_CONNECT_REQUEST;
}

static struct event *pop(struct channel *channel)
{
	if (vb_list_empty(&channel->events))
		return NULL;

	struct event *event = vb_list_first(&channel->events, struct event, link);

	unlink_event(event);
	event->owner->unacknowledged++;
	if (event->group) {
		event->group->events[!!event->base.status] = NULL;
		event->group->unacknowledged++;
	}
	if (is_request(event))
		event->owner->waiting_requests--;
	return event;
}

/*
 * Linux keeps a thread waiting on a channel that another has destroyed, until it is cancelled or
 * the process ends. A caller that could not have been waiting is told.
 */
static int verdict_if_closed(const struct channel *channel)
{
	if (channel->closed_blocking && !pthread_equal(channel->closer, pthread_self()))
		return ORPHANED;
	return vb_refuse(EBADF, "the channel has been destroyed");
}

/* Returns 0 with an event or, if there is none, as a sleeper. */
static int pop_or_lie_down(struct channel *channel, struct event **event)
{
	EDGE_LOCKED();

	if (channel->closed)
		return verdict_if_closed(channel);
	*event = pop(channel);
	if (*event)
		clear_if_empty(channel);
	else
		channel->sleepers++;
	return 0;
}

/* Returns 0 unless the channel was destroyed meanwhile. @event is NULL to take none. */
static int get_up(struct channel *channel, struct event **event)
{
	EDGE_LOCKED();

	channel->sleepers--;
	if (channel->closed) {
		int verdict = verdict_if_closed(channel);

		free_if_unused(channel);
		return verdict;
	}
	if (event)
		*event = pop(channel);
	/* Our read may have taken the count of other events too. */
	if (vb_list_empty(&channel->events))
		clear_if_empty(channel);
	else
		make_readable(channel);
	return 0;
}

static void get_up_cancelled(void *channel)
{
	get_up(channel, NULL);
}

static int sleep_on(struct channel *channel, int fd)
{
	eventfd_t count;
	int error;

	pthread_cleanup_push(get_up_cancelled, channel);
	error = read(fd, &count, sizeof(count)) < 0 ? -errno : 0;
	pthread_cleanup_pop(false);
	return error;
}

int channel_take(struct channel *channel, struct event **event)
{
	int error, verdict;

	pthread_testcancel();
	do {
		error = 0;
		verdict = pop_or_lie_down(channel, event);
		if (verdict || *event)
			break;
		error = sleep_on(channel, channel->base.fd);
		verdict = get_up(channel, event);
	} while (!verdict && !*event && !error);

	if (verdict != ORPHANED)
		return verdict || *event ? verdict : error;
	if (!error)
		pause();
	return -EINTR;
}

void channel_withdraw_event(struct event *event)
{
	unlink_event(event);
	clear_if_empty(event->owner->channel);
}

void channel_withdraw(struct cm_id *id, struct vb_list *taken)
{
	struct event *event;

	vb_list_for_each_safe(event, &id->events, owner_link) {
		channel_withdraw_event(event);
		vb_list_append(taken, &event->link);
	}
}

void channel_remove(struct cm_id *id)
{
	vb_list_remove(&id->link);
	id->channel->ids--;
	free_if_unused(id->channel);
	id->channel = NULL;
}

/* Leaves the events of @id on @moved. */
static void move_id(struct channel *channel, struct cm_id *id, struct vb_list *moved)
{
	if (id->channel) {
		channel_withdraw(id, moved);
		channel_remove(id);
	}
	vb_list_append(&channel->live_ids, &id->link);
	channel->ids++;
	id->channel = channel;
	id->base.channel = &channel->base;
}

void channel_adopt(struct channel *channel, struct cm_id *id)
{
	struct vb_list moved = VB_LIST_INIT(moved);

	move_id(channel, id, &moved);
	while (!vb_list_empty(&moved)) {
		struct event *event = vb_list_first(&moved, struct event, link);

		vb_list_remove(&event->link);
		channel_add_event(channel, event);
		if (is_request(event))
			move_id(channel, to_id(event->base.id), &moved);
	}
}

static struct cm_id *first_live_id(struct channel *channel)
{
	EDGE_LOCKED();

	if (vb_list_empty(&channel->live_ids))
		return NULL;
	return vb_list_first(&channel->live_ids, struct cm_id, link);
}

static void close_channel(struct channel *channel, bool by_program)
{
	struct cm_id *id;

	/* As when the kernel's descriptor is closed, the remaining ids are disconnected. */
	while ((id = first_live_id(channel)))
		id_shut_down(id);

	EDGE_LOCKED();

	channel->closed = true;
	if (by_program) {
		struct channel *before = last_destroyed;

		channel->closer = pthread_self();
		channel->closed_blocking = !(fcntl(channel->base.fd, F_GETFL) & O_NONBLOCK);
		last_destroyed = channel;
		if (before && before->epoch == vb_epoch)
			free_if_unused(before);
		else
			vb_fork_disown(&before, sizeof(struct channel *));
	}
	free_if_unused(channel);
}

void channel_close(struct channel *channel)
{
	close_channel(channel, false);
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	VB_CALL();
	struct channel *channel = NULL;
	int error = device_open();

	if (!error)
		error = channel_create(&channel);
	return cm_result(error) ? NULL : &channel->base;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	VB_CALL();

	if (!channel)
		return;
	if (to_channel(channel)->epoch == vb_epoch) {
		close_channel(to_channel(channel), true);
		return;
	}
	close(channel->fd);
	free(channel);
}
