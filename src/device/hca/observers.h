/* SPDX-License-Identifier: BSD-2-Clause */
/* Those who hear of what happens to the device as a whole. */
#ifndef VB_DEVICE_HCA_OBSERVERS_H
#define VB_DEVICE_HCA_OBSERVERS_H

#include <stdbool.h>
#include <stdint.h>

#include "util/list.h"

struct vb_observer {
	/*
	 * A member that we had exchanged packets with has left or died, and all that it sent has
	 * been delivered. Called on the service thread. May be NULL.
	 */
	void (*member_gone)(struct vb_observer *self, uint32_t member);
	/* An event of the port or of the whole device. From any thread. May be NULL. */
	void (*event)(struct vb_observer *self, int ibv_event_type);
	struct vb_list link;
};

/* Callbacks only take note, or schedule a task. None runs after the removal returns. */
void vb_device_observe(struct vb_observer *observer);
void vb_device_unobserve(struct vb_observer *observer);

/* Passes an event of the port or the device on. Returns whether anybody listens. */
bool device_raise(int ibv_event_type);

void observers_note_gone(uint32_t member);
/* In a forked child. */
void observers_forget(void);

#endif
