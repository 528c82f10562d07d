/* SPDX-License-Identifier: BSD-2-Clause */
/* The one place for fork(): what each part does around it, and what a child has inherited. */
#ifndef VB_UTIL_FORK_H
#define VB_UTIL_FORK_H

#include <errno.h>

#include "util/explain.h"

/* Parts prepare in this order, and go on in the opposite one. */
enum vb_fork_part {
	VB_FORK_RSOCKETS,
	VB_FORK_RDMACM,
	VB_FORK_CHECK,
	VB_FORK_CM,
	VB_FORK_SA_CLIENT,
	VB_FORK_UMAD,
	VB_FORK_MAD,
	VB_FORK_EVENT_HANDLERS,
	VB_FORK_CLIENTS,
	VB_FORK_SYSFS,
	VB_FORK_DOORBELL_POLLER,
	VB_FORK_ADAPTERS,
	VB_FORK_DEVICE,	 /* waits until the library's threads rest */
	VB_FORK_OBJECTS, /* whose lock those threads take */
	VB_FORK_SIGNALS,
	VB_FORK_PINS,
	VB_FORK_RCU,
	VB_FORK_PARTS
};

/* The first two are both there, or both NULL. */
struct vb_fork_handlers {
	void (*prepare)(void);
	void (*parent)(void);
	void (*child)(void);
};

/* A part calls this before it first takes a lock. Further calls cost one load. */
void vb_fork_watch(enum vb_fork_part part, const struct vb_fork_handlers *handlers);

/* For a part that only starts anew in the child. */
#define vb_fork_watch_child(part, in_child)                                               \
	do {                                                                              \
		static const struct vb_fork_handlers handlers_ = { .child = (in_child) }; \
                                                                                          \
		vb_fork_watch(part, &handlers_);                                          \
	} while (0)

/*
 * Counts forks. A forked child starts with no reference to the device and no objects. What it
 * inherited has an older epoch: the data path refuses it, and no other vb_* function may get it.
 */
extern unsigned int vb_epoch;

#define vb_refuse_inherited() \
	vb_refuse(EPERM,      \
		  "the object was inherited through fork(); open the device anew in the child")

/* Zeroes @state in a child, but keeps what it pointed to within a leak checker's sight. */
void vb_fork_disown(void *state, size_t size);

#endif
