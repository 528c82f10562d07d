/* SPDX-License-Identifier: BSD-2-Clause */
/* Who does the device's work: the program's own polls, and a thread for when it makes none. */
#ifndef VB_DEVICE_SCHED_PROGRESS_H
#define VB_DEVICE_SCHED_PROGRESS_H

#include "device/sched/task.h"

/* The thread calls @after_turn, with no lock held, whenever it has been awake. */
int progress_start(void (*after_turn)(void));
void progress_stop(void);

/* For a poll that has found its CQ empty. */
void progress_poll(void);
/* For a program that is about to wait for an event, and so will not poll. */
void progress_expect_sleep(void);
/* Acts on all that has arrived, as a card would have done by now. Hold no lock. */
void progress_catch_up(void);

/* For the queues of tasks: these wake the service thread if it must know. */
void progress_task_ready(enum vb_task_queue queue);
void progress_timer_set(enum vb_task_queue queue, uint64_t due);

#endif
