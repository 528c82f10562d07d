/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * More threads that poll than cores. Yielding is not enough then: a fair scheduler lets all who
 * yield use as much time as the thread that they wait for has had. So they sleep, and wake one
 * after the other. Hold no lock.
 */
#ifndef VB_DEVICE_SCHED_CROWD_H
#define VB_DEVICE_SCHED_CROWD_H

#include "util/barrier.h"
#include "util/compiler.h"

/* Yields, and returns whether several other pollers of this process did so meanwhile. */
bool crowd_yield(void);

/* Sleeps if the thread has missed a lock whose holder does not run, and says whether it did. */
bool crowd_await_holder(uint64_t now);

/* Sleeps until there is work, if the crowd has found none for a while, and says whether it did. */
bool crowd_await_work(uint64_t now);

/* The calls of that since the last work. */
extern _Atomic unsigned int crowd_waits;

VB_COLD void crowd_wake(void);

static inline void crowd_note_work(void)
{
	if (unlikely(vb_load(&crowd_waits)))
		crowd_wake();
}

#endif
