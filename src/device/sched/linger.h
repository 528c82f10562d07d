/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program that waits by spinning on its memory makes no call in which the answer to its message
 * could be delivered. So the thread that sends stays a moment for that, while it pays:
 *
 *     linger_begin(&linger); send; linger_end(&linger);
 *
 * Hold no lock at the end.
 */
#ifndef VB_DEVICE_SCHED_LINGER_H
#define VB_DEVICE_SCHED_LINGER_H

#include "util/compiler.h"

struct lingering {
	bool stays;
	bool wanted_wakeups;
};

void linger_begin(struct lingering *linger);
void linger_end(const struct lingering *linger);

/* Whether the answer came the last time that this thread stayed. */
bool linger_pays(void);

#endif
