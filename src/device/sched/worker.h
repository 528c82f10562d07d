/* SPDX-License-Identifier: BSD-2-Clause */
/* The thread that runs VB_WORKER_TASKS. Only a module has it. */
#ifndef VB_DEVICE_SCHED_WORKER_H
#define VB_DEVICE_SCHED_WORKER_H

int worker_start(void);
void worker_stop(void);
void worker_wake(void);

#endif
