/* SPDX-License-Identifier: BSD-2-Clause */
/* Those who hear of what happens to the device as a whole. */
#ifndef VB_DEVICE_HCA_OBSERVERS_H
#define VB_DEVICE_HCA_OBSERVERS_H

#include <stdbool.h>
#include <stdint.h>

#include "util/list.h"

struct vb_adapter;
struct vb_packet;

struct vb_observer {
	/*
	 * A member that we had exchanged packets with has left or died, and all that it sent has
	 * been delivered. Called on the service thread. May be NULL.
	 */
	void (*member_gone)(struct vb_observer *self, uint32_t member);
	/* An event of a port, or with @number 0 of the adapter. From any thread. May be NULL. */
	void (*event)(struct vb_observer *self, const struct vb_adapter *adapter,
		      unsigned int number, int ibv_event_type);
	/* An adapter has been plugged in or unplugged. From any thread. May be NULL. */
	void (*adapters_changed)(struct vb_observer *self);
	/* Something has changed anywhere in the fabric. From any thread. May be NULL. */
	void (*conditions_changed)(struct vb_observer *self);
	/* A packet of VB_SERVICE_MAD has come. From any thread. May be NULL. */
	void (*mad)(struct vb_observer *self, const struct vb_packet *packet);
	struct vb_list link;
};

/* Callbacks only take note, or schedule a task. None runs after the removal returns. */
void vb_device_observe(struct vb_observer *observer);
void vb_device_unobserve(struct vb_observer *observer);

/* These pass the news on. The first returns whether anybody listens. */
bool observers_raise(const struct vb_adapter *adapter, unsigned int number, int ibv_event_type);
void observers_note_adapters(void);
void observers_note_conditions(void);
void observers_take_mad(const struct vb_packet *packet);
void observers_note_gone(uint32_t member);
/* In a forked child. */
void observers_forget(void);

#endif
