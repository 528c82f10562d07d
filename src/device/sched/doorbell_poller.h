/* SPDX-License-Identifier: BSD-2-Clause */
/* Looking at doorbells, for programs that ring them with neither a call nor a trap. */
#ifndef VB_DEVICE_SCHED_DOORBELL_POLLER_H
#define VB_DEVICE_SCHED_DOORBELL_POLLER_H

#include "device/sched/poll_set.h"

/* Each kind has its own turns, so that many of one do not delay the other. */
enum watch_kind {
	WATCH_UAR,
	WATCH_RECORD,
	WATCH_KINDS
};

/* Looks run on the service thread, under this lock. It comes before all of the data path's. */
void doorbell_poller_lock(void);
void doorbell_poller_unlock(void);

/* Both need it, and do nothing if the watch is so already. A zeroed watch is stopped. */
void watch_start(struct watch *watch, enum watch_kind kind, bool (*look)(struct watch *));
void watch_stop(struct watch *watch);

/* A program has been shown something that it may soon answer. May be called under any lock. */
void doorbell_poller_kick(void);

#endif
