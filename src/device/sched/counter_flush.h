/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Channels count their traffic themselves, and the service thread adds it to the fabric's counters
 * whenever it is awake. Datagrams and CMA draw no answer that would wake it.
 */
#ifndef VB_DEVICE_SCHED_COUNTER_FLUSH_H
#define VB_DEVICE_SCHED_COUNTER_FLUSH_H

#include "util/barrier.h"
#include "util/compiler.h"

extern _Atomic bool counter_flush_is_due;

void counter_flush_start(void);
VB_COLD void counter_flush_schedule(void);

/* After sending. */
static inline void counter_flush_soon(void)
{
	if (unlikely(!vb_load(&counter_flush_is_due)))
		counter_flush_schedule();
}

#endif
