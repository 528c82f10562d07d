/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Channels count their traffic themselves, and the service thread adds it to the fabric's counters
 * whenever it is awake. Datagrams and the direct path draw no answer that would wake it.
 */
#ifndef VB_DEVICE_SCHED_COUNTER_FLUSH_H
#define VB_DEVICE_SCHED_COUNTER_FLUSH_H

#include "util/barrier.h"
#include "util/compiler.h"

extern _Atomic bool tally_is_due;

void tally_start(void);
VB_COLD void tally_schedule(void);

/* After sending. */
static inline void tally_soon(void)
{
	if (unlikely(!vb_load(&tally_is_due)))
		tally_schedule();
}

#endif
