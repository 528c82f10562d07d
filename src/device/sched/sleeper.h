/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread that has armed a CQ, and then sleeps, does the device's work meanwhile. So a message
 * wakes it alone, and not the service thread first.
 */
#ifndef VB_DEVICE_SCHED_SLEEPER_H
#define VB_DEVICE_SCHED_SLEEPER_H

void sleeper_start(void);
/* A thread that still sleeps goes on doing so, without the device. */
void sleeper_stop(void);
void sleeper_forget(void);

/* The calling thread has armed a CQ. */
void sleeper_expect(void);

#endif
