// SPDX-License-Identifier: BSD-2-Clause
/*
 * The descriptor is an eventfd in semaphore mode, with a token for each event. Reading it gives
 * the program's O_NONBLOCK, signals and cancellation the meaning that they have with a card.
 */
#include "verbs/event_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "device/device.h"
#include "util/descriptor.h"
#include "util/explain.h"

struct event {
	struct vb_list link;
	struct event_source *source;
	struct event *later; /* of the same source */
	int type;
};

int event_queue_init(struct event_queue *queue)
{
	*queue = (struct event_queue){ .fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE),
				       .epoch = vb_epoch };
	vb_list_init(&queue->events);
	return queue->fd < 0 ? vb_refuse(errno, "no descriptor for events: %m") : 0;
}

/* Another thread may have been changing the list at the fork, and the tokens are the parent's. */
static bool inherited(const struct event_queue *queue)
{
	return queue->epoch != vb_epoch;
}

void event_queue_destroy(struct event_queue *queue)
{
	struct event *event;

	if (!inherited(queue))
		vb_list_for_each_safe(event, &queue->events, link)
			free(event);
	vb_fd_close(&queue->fd);
}

void event_raise(struct event_source *source, int type)
{
	struct event_queue *queue = source->queue;
	const int saved_errno = errno;
	const eventfd_t token = 1;
	struct event *event;

	if (!queue)
		return;
	event = malloc(sizeof(*event));
	if (!event) {
		vb_report("an event was lost: out of memory");
		errno = saved_errno;
		return;
	}
	*event = (struct event){ .source = source, .type = type };
	vb_lock(&queue->lock);
	if (source->muted) {
		vb_unlock(&queue->lock);
		free(event);
		return;
	}
	vb_list_append(&queue->events, &event->link);
	*(source->oldest ? &source->newest->later : &source->oldest) = event;
	source->newest = event;
	atomic_fetch_add(&source->announcing, 1);
	vb_unlock(&queue->lock);
	/* Outside the lock, because the reader that this wakes takes it at once. */
	syscall(SYS_write, queue->fd, &token, sizeof(token));
	atomic_fetch_sub(&source->announcing, 1);
	errno = saved_errno;
}

static struct event *pop(struct event_queue *queue, void **element, const void *caller)
{
	struct event *event = NULL;

	vb_lock(&queue->lock);
	if (!vb_list_empty(&queue->events)) {
		event = vb_list_first(&queue->events, struct event, link);
		vb_list_remove(&event->link);
		event->source->oldest = event->later;
		__atomic_add_fetch(&event->source->delivered, 1, __ATOMIC_RELAXED);
		event->source->taken_at = caller;
		*element = event->source->element;
	}
	vb_unlock(&queue->lock);
	return event;
}

bool event_queue_is_empty(struct event_queue *queue)
{
	bool empty;

	vb_lock(&queue->lock);
	empty = vb_list_empty(&queue->events);
	vb_unlock(&queue->lock);
	return empty;
}

int event_queue_take(struct event_queue *queue, void **element, int *type, const void *caller)
{
	struct event *event;
	eventfd_t token;

	if (inherited(queue))
		return vb_refuse(EPERM, "these events belong to the process that forked this one");
	/* A token has no event if that was dropped after this thread read the token. */
	do {
		if (read(queue->fd, &token, sizeof(token)) < 0)
			return -errno;
		event = pop(queue, element, caller);
	} while (!event);
	*type = event->type;
	free(event);
	return 0;
}

/* Never waits, whatever the descriptor's flags. A token that stays is skipped by its reader. */
static void withdraw_token(const struct event_queue *queue)
{
	eventfd_t token;
	const struct iovec into = { &token, sizeof(token) };

	syscall(SYS_preadv2, queue->fd, &into, 1, -1L, -1L, RWF_NOWAIT);
}

uint32_t event_source_mute(struct event_source *source)
{
	struct event_queue *queue = source->queue;
	const int saved_errno = errno;
	unsigned int steps = 0;
	struct event *event;
	uint32_t delivered;

	if (!queue || inherited(queue))
		return 0;
	vb_lock(&queue->lock);
	source->muted = true;
	while (atomic_load(&source->announcing))
		vb_back_off(&steps);
	while ((event = source->oldest)) {
		source->oldest = event->later;
		vb_list_remove(&event->link);
		free(event);
		withdraw_token(queue);
	}
	delivered = source->delivered;
	vb_unlock(&queue->lock);
	errno = saved_errno;
	return delivered;
}

void event_source_unmute(struct event_source *source)
{
	if (!source->queue || inherited(source->queue))
		return;
	vb_lock(&source->queue->lock);
	source->muted = false;
	vb_unlock(&source->queue->lock);
}
