/* SPDX-License-Identifier: BSD-2-Clause */
/* Work for later: as soon as possible, or at a time. */
#ifndef VB_DEVICE_SCHED_TASK_H
#define VB_DEVICE_SCHED_TASK_H

#include "util/list.h"

enum vb_task_queue {
	/* Run by whichever thread makes progress. May take data path locks, and nothing else. */
	VB_DATA_TASKS,
	/*
	 * Run on the service thread, one at a time, with no lock held. May call anything but the
	 * last vb_device_put(); while it blocks, a program that does not poll gets no progress.
	 */
	VB_SERVICE_TASKS,
	/* The same on a thread of their own, where they may sleep. For modules, and with no timers.
	 */
	VB_WORKER_TASKS,
};

struct vb_task {
	void (*run)(struct vb_task *task);
	enum vb_task_queue queue;
	struct vb_list ready;
	uint64_t due; /* VB_NEVER while it is not among the timers */
	struct vb_task *child, *sibling, *before;
};

void vb_task_init(struct vb_task *task, enum vb_task_queue queue, void (*run)(struct vb_task *));

/* Both may be called under any lock, and from the task itself. Scheduling twice runs once. */
void vb_task_schedule(struct vb_task *task);
/* @due is a time of vb_now(). It replaces an earlier call's. */
void vb_task_schedule_at(struct vb_task *task, uint64_t due);

/* Holds a data task back until some channel has room. Call it before closing the full route. */
void vb_task_park(struct vb_task *task);
void vb_tasks_unpark(void);

/* Withdraws the task, and does not wait for a run that has begun. */
void vb_task_withdraw(struct vb_task *task);
/*
 * Withdraws it and waits out such a run, after which it may be freed. A task may cancel and
 * free itself, or another of its queue. Hold no lock that the task takes.
 */
void vb_task_cancel(struct vb_task *task);

/* For the progress engine. */
bool vb_tasks_ready(enum vb_task_queue queue);
uint64_t vb_tasks_next_due(enum vb_task_queue queue);
void vb_tasks_expire(enum vb_task_queue queue, uint64_t now);
/* Runs up to @budget of the tasks that are ready, unless another thread is at it. False if none. */
bool vb_tasks_run(enum vb_task_queue queue, unsigned int budget);
/* Returns when the run that another thread has begun is over. */
void vb_tasks_synchronize(enum vb_task_queue queue);
void vb_tasks_reset(void);

#endif
