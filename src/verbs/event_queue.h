/* SPDX-License-Identifier: BSD-2-Clause */
/* Events that wait for a program, behind a descriptor that is readable while there are any. */
#ifndef VB_VERBS_EVENT_QUEUE_H
#define VB_VERBS_EVENT_QUEUE_H

#include "util/list.h"
#include "util/lock.h"

struct event_queue {
	struct vb_lock lock;
	struct vb_list events;
	int fd;
	unsigned int epoch;
};

/* What an object has in each queue that it reports to. */
struct event_source {
	struct event_queue *queue; /* may be NULL */
	void *element;		   /* the object, as the program knows it, or a port's number */
	uint32_t delivered;	   /* events that the program has to acknowledge */
	_Atomic unsigned int announcing; /* events that are queued, and still lack their token */
	const void *taken_at;		 /* by the call that took the last one */
	struct event *oldest, *newest;	 /* its own among those queued */
	bool muted;
};

int event_queue_init(struct event_queue *queue);
void event_queue_destroy(struct event_queue *queue);

/* Never blocks, and is no cancellation point. */
void event_raise(struct event_source *source, int type);

/* Waits as read(2) would on the descriptor. */
int event_queue_take(struct event_queue *queue, void **element, int *type, const void *caller);
/* Not for one that was inherited. */
bool event_queue_is_empty(struct event_queue *queue);

/* Drops the events that were not delivered, and any to come. Returns how many were delivered. */
uint32_t event_source_mute(struct event_source *source);
void event_source_unmute(struct event_source *source);

#endif
