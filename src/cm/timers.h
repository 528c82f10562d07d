/* SPDX-License-Identifier: BSD-2-Clause */
/* The timers of the connections, as a binary heap. */
#ifndef VB_CM_TIMERS_H
#define VB_CM_TIMERS_H

#include <stdint.h>

struct cm_timer {
	uint32_t place; /* in the heap, from 1; 0 while it is stopped */
};

struct cm_deadline {
	uint64_t due;
	struct cm_timer *timer;
};

struct cm_timers {
	struct cm_deadline *heap; /* the caller's, with room for one more than all timers */
	uint32_t count;
};

/* Starts @timer, or moves it. */
void timers_set(struct cm_timers *timers, struct cm_timer *timer, uint64_t due);
/* Safe on a timer that is stopped. */
void timers_stop(struct cm_timers *timers, struct cm_timer *timer);
/* The earliest. If there is none, it is due VB_NEVER. */
struct cm_deadline timers_first(const struct cm_timers *timers);

#endif
