/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's life in this process. */
#ifndef VB_DEVICE_DEVICE_H
#define VB_DEVICE_DEVICE_H

#include <errno.h>

#include "util/explain.h"
#include "util/list.h"

/*
 * The first reference joins the fabric and starts the service thread; the last one undoes it.
 * Objects are made and used only under a reference, and are all destroyed before the last goes.
 */
int vb_device_get(void);
void vb_device_put(void);

/*
 * Counts forks. A forked child starts with no reference and no objects. What it inherited has
 * an older epoch: the data path refuses it, and it must be passed to no other vb_* function.
 */
extern unsigned int vb_epoch;

#define vb_refuse_inherited() \
	vb_refuse(EPERM,      \
		  "the object was inherited through fork(); open the device anew in the child")

/*
 * What every public control call asks first, after VB_CALL(): may it go ahead, on an object of
 * this @epoch? Returns 0, or an explained negative errno (-EPERM if it is inherited).
 */
int vb_device_admit(unsigned int epoch);

/* Numbers a protection domain. Keys and queues know their domain by this number alone. */
int vb_pd_alloc(uint32_t *pdn);
void vb_pd_free(uint32_t pdn);

/* Brings this process's traffic into the fabric's counters (fabric/counters.h). */
void vb_device_update_counters(void);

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

#endif
