/* SPDX-License-Identifier: BSD-2-Clause */
/* Who does the device's work: the program's own polls, and a thread for when it makes none. */
#ifndef VB_DEVICE_SCHED_PROGRESS_H
#define VB_DEVICE_SCHED_PROGRESS_H

#include "device/sched/task.h"

/* The thread calls @after_turn, with no lock held, whenever it has been awake. */
int progress_start(void (*after_turn)(void));
void progress_stop(void);

bool progress_is_service_thread(void);

/* For a poll that has found its CQ empty. Returns whether there was work. */
bool progress_poll(void);
/* The same for a program that cannot be counted on to come again. */
bool progress_step(void);
/* For a program that is about to wait for an event, and so will not poll. */
void progress_expect_sleep(void);
/* For a thread that has turned wake-ups off for a while. */
void progress_want_wakeups(void);
/*
 * For one that the doorbell has woken in the service thread's place. If other threads poll, it
 * passes the wakeup on, so that the service thread can ask for no more, and returns false.
 */
bool progress_take_wakeup(void);
/* A program has been given something to act on, and may need the service thread's core for that. */
void vb_progress_note_delivery(void);
/* Acts on all that has arrived, as a card would have done by now. Hold no lock. */
void progress_catch_up(void);

/* For the queues of tasks: these wake the service thread if it must know. */
void progress_task_ready(enum vb_task_queue queue);
void progress_timer_set(enum vb_task_queue queue, uint64_t due);

#endif
