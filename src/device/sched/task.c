// SPDX-License-Identifier: BSD-2-Clause
/* Queues of tasks, each with a pairing heap of timers, which needs no allocation. */
#include "device/sched/task.h"

#include "device/sched/progress.h"
#include "util/clock.h"
#include "util/lock.h"

struct queue {
	struct vb_lock lock; /* taken last of all locks */
	struct vb_list ready, parked;
	struct vb_task *timers;
	const struct vb_task *current;
	_Atomic bool any_ready;
	_Atomic uint64_t next_due;
	struct vb_lock runner; /* held while one task runs */
};

#define EMPTY(q)                                                                      \
	{                                                                             \
		.ready = VB_LIST_INIT((q).ready), .parked = VB_LIST_INIT((q).parked), \
		.next_due = VB_NEVER                                                  \
	}

static struct queue queues[] = {
	[VB_DATA_TASKS] = EMPTY(queues[VB_DATA_TASKS]),
	[VB_SERVICE_TASKS] = EMPTY(queues[VB_SERVICE_TASKS]),
	[VB_WORKER_TASKS] = EMPTY(queues[VB_WORKER_TASKS]),
};

static VB_THREAD_LOCAL bool running[ARRAY_SIZE(queues)];

/* A task's `before` is its previous sibling, or its parent if it is the first child. */
static struct vb_task *meld(struct vb_task *a, struct vb_task *b)
{
	struct vb_task *early, *late;

	if (!a || !b)
		return a ?: b;
	early = a->due <= b->due ? a : b;
	late = early == a ? b : a;
	late->sibling = early->child;
	if (late->sibling)
		late->sibling->before = late;
	late->before = early;
	early->child = late;
	return early;
}

/* Melds siblings in pairs from the left, and then the pairs from the right. */
static struct vb_task *meld_siblings(struct vb_task *first)
{
	struct vb_task *pairs = NULL, *root = NULL;

	while (first) {
		struct vb_task *second = first->sibling;
		struct vb_task *rest = second ? second->sibling : NULL;
		struct vb_task *pair = meld(first, second);

		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct vb_task *pair = pairs;

		pairs = pair->sibling;
		pair->sibling = NULL;
		root = meld(root, pair);
	}
	return root;
}

static void stop_timer(struct queue *queue, struct vb_task *task)
{
	if (task->due == VB_NEVER)
		return;
	if (task == queue->timers) {
		queue->timers = NULL;
	} else {
		*(task->before->child == task ? &task->before->child : &task->before->sibling) =
			task->sibling;
		if (task->sibling)
			task->sibling->before = task->before;
	}
	queue->timers = meld(queue->timers, meld_siblings(task->child));
	task->child = task->sibling = task->before = NULL;
	task->due = VB_NEVER;
}

static void move_to(struct vb_list *list, struct vb_task *task)
{
	vb_list_remove(&task->ready);
	vb_list_append(list, &task->ready);
}

/* Brings the summary that pollers read up to date. */
static void unlock(struct queue *queue)
{
	vb_store(&queue->any_ready, !vb_list_empty(&queue->ready));
	vb_store(&queue->next_due, queue->timers ? queue->timers->due : VB_NEVER);
	vb_unlock(&queue->lock);
}

void vb_task_init(struct vb_task *task, enum vb_task_queue queue, void (*run)(struct vb_task *))
{
	*task = (struct vb_task){ .run = run, .queue = queue, .due = VB_NEVER };
	vb_list_init(&task->ready);
}

void vb_task_schedule(struct vb_task *task)
{
	const enum vb_task_queue which = task->queue;

	vb_lock(&queues[which].lock);
	move_to(&queues[which].ready, task);
	unlock(&queues[which]);
	progress_task_ready(which);
}

void vb_task_schedule_at(struct vb_task *task, uint64_t due)
{
	const enum vb_task_queue which = task->queue;
	struct queue *queue = &queues[which];

	vb_lock(&queue->lock);
	stop_timer(queue, task);
	task->due = due;
	if (due != VB_NEVER)
		queue->timers = meld(queue->timers, task);
	unlock(queue);
	progress_timer_set(which, due);
}

void vb_task_park(struct vb_task *task)
{
	struct queue *queue = &queues[VB_DATA_TASKS];

	vb_lock(&queue->lock);
	if (vb_list_empty(&task->ready))
		move_to(&queue->parked, task);
	unlock(queue);
}

void vb_tasks_unpark(void)
{
	struct queue *queue = &queues[VB_DATA_TASKS];

	vb_lock(&queue->lock);
	vb_list_splice(&queue->ready, &queue->parked);
	unlock(queue);
	progress_task_ready(VB_DATA_TASKS);
}

void vb_task_withdraw(struct vb_task *task)
{
	struct queue *queue = &queues[task->queue];

	vb_lock(&queue->lock);
	vb_list_remove(&task->ready);
	stop_timer(queue, task);
	unlock(queue);
}

void vb_task_cancel(struct vb_task *task)
{
	struct queue *queue = &queues[task->queue];

	/* A run that had begun may schedule it again, and another may then begin at once. */
	for (bool busy = true; busy;) {
		vb_lock(&queue->lock);
		vb_list_remove(&task->ready);
		stop_timer(queue, task);
		busy = queue->current == task && !running[task->queue];
		unlock(queue);
		if (busy)
			vb_lock_synchronize(&queue->runner);
	}
}

bool vb_tasks_ready(enum vb_task_queue queue)
{
	return vb_load(&queues[queue].any_ready);
}

uint64_t vb_tasks_next_due(enum vb_task_queue queue)
{
	return vb_load(&queues[queue].next_due);
}

void vb_tasks_expire(enum vb_task_queue which, uint64_t now)
{
	struct queue *queue = &queues[which];

	if (vb_tasks_next_due(which) > now)
		return;
	vb_lock(&queue->lock);
	while (queue->timers && queue->timers->due <= now) {
		struct vb_task *task = queue->timers;

		stop_timer(queue, task);
		move_to(&queue->ready, task);
	}
	unlock(queue);
}

/* Needs the runner's lock. */
static void run_one(struct queue *queue)
{
	struct vb_task *task = NULL;

	vb_lock(&queue->lock);
	if (!vb_list_empty(&queue->ready)) {
		task = vb_list_first(&queue->ready, struct vb_task, ready);
		vb_list_remove(&task->ready);
	}
	queue->current = task;
	unlock(queue);
	if (!task)
		return;
	task->run(task);
	vb_lock(&queue->lock);
	queue->current = NULL;
	vb_unlock(&queue->lock);
}

bool vb_tasks_run(enum vb_task_queue which, unsigned int budget)
{
	struct queue *queue = &queues[which];
	unsigned int runs = 0;

	for (; runs < budget && vb_tasks_ready(which) && vb_trylock_polling(&queue->runner);
	     runs++) {
		running[which] = true;
		run_one(queue);
		running[which] = false;
		vb_unlock(&queue->runner);
	}
	return runs;
}

void vb_tasks_synchronize(enum vb_task_queue queue)
{
	if (!running[queue])
		vb_lock_synchronize(&queues[queue].runner);
}

void vb_tasks_reset(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		queues[i] = (struct queue)EMPTY(queues[i]);
}
