/* SPDX-License-Identifier: BSD-2-Clause */
/* How an object of the device reaches whoever made it. */
#ifndef VB_DEVICE_HCA_OWNER_H
#define VB_DEVICE_HCA_OWNER_H

#include <infiniband/verbs.h>

struct vb_owner {
	void *object;
	/*
	 * An asynchronous event. Called from any thread with device locks held, so it only queues
	 * the event or schedules a task. Never called after the object's destruction. May be NULL.
	 */
	void (*event)(void *object, enum ibv_event_type type);
};

static inline void vb_raise(const struct vb_owner *owner, enum ibv_event_type type)
{
	if (owner->event)
		owner->event(owner->object, type);
}

#endif
