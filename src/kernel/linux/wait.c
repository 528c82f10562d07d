// SPDX-License-Identifier: BSD-2-Clause
/* Wait queues, completions and semaphores. */
#include "kernel/linux/runtime.h"

#define QUEUE_LOCKED(queue) LOCKED(&(queue)->lock.mutex.lock)
#define DONE_FOR_ALL UINT_MAX

void init_waitqueue_head(wait_queue_head_t *queue)
{
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->head);
}

/* Linux would follow the NULL. */
static void require_initialized(const wait_queue_head_t *queue)
{
	if (!queue->head.next)
		panic("the wait queue or completion at %p has not been initialized", (void *)queue);
}

/* Under the queue's lock. Exclusive waiters come last, in the order of their arrival. */
static void enlist(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state, bool exclusive)
{
	require_initialized(queue);
	wait->exclusive = exclusive;
	if (list_empty(&wait->entry))
		list_add(&wait->entry, exclusive ? queue->head.prev : &queue->head);
	set_current_state(state);
}

void prepare_to_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state)
{
	QUEUE_LOCKED(queue);

	enlist(queue, wait, state, false);
}

void prepare_to_wait_exclusive(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state)
{
	QUEUE_LOCKED(queue);

	enlist(queue, wait, state, true);
}

void finish_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait)
{
	QUEUE_LOCKED(queue);

	set_current_state(TASK_RUNNING);
	list_del_init(&wait->entry);
}

static void wake(wait_queue_head_t *queue, unsigned int states, int exclusive)
{
	wait_queue_entry_t *wait, *next;

	require_initialized(queue);
	list_for_each_entry_safe(wait, next, &queue->head, entry) {
		if (!wake_up_state(wait->task, states))
			continue;
		list_del_init(&wait->entry);
		if (wait->exclusive && !--exclusive)
			return;
	}
}

void __wake_up(wait_queue_head_t *queue, unsigned int states, int exclusive)
{
	QUEUE_LOCKED(queue);

	wake(queue, states, exclusive);
}

void init_completion(struct completion *completion)
{
	completion->done = 0;
	init_waitqueue_head(&completion->wait);
}

void reinit_completion(struct completion *completion)
{
	QUEUE_LOCKED(&completion->wait);

	completion->done = 0;
}

void complete(struct completion *completion)
{
	QUEUE_LOCKED(&completion->wait);

	completion->done += completion->done != DONE_FOR_ALL;
	wake(&completion->wait, TASK_NORMAL, 1);
}

void complete_all(struct completion *completion)
{
	QUEUE_LOCKED(&completion->wait);

	completion->done = DONE_FOR_ALL;
	wake(&completion->wait, TASK_NORMAL, 0);
}

bool completion_done(struct completion *completion)
{
	QUEUE_LOCKED(&completion->wait);

	return completion->done;
}

static bool consume(struct completion *completion)
{
	if (!completion->done)
		return false;
	completion->done -= completion->done != DONE_FOR_ALL;
	return true;
}

bool try_wait_for_completion(struct completion *completion)
{
	QUEUE_LOCKED(&completion->wait);

	return consume(completion);
}

long __wait_for_completion(const char *call, struct completion *completion, int state, long timeout)
{
	pthread_mutex_t *lock = &completion->wait.lock.mutex.lock;
	DEFINE_WAIT(wait);

	vb_might_sleep(call);

	LOCKED(lock);

	while (!consume(completion)) {
		if (signal_pending_state(state, get_current()))
			return -ERESTARTSYS;
		if (!timeout)
			return 0;
		enlist(&completion->wait, &wait, state, true);
		pthread_mutex_unlock(lock);
		timeout = __schedule_timeout(timeout);
		pthread_mutex_lock(lock);
		list_del_init(&wait.entry);
	}
	return timeout ?: 1;
}

void sema_init(struct semaphore *semaphore, int value)
{
	init_completion(&semaphore->count);
	semaphore->count.done = value;
}

void up(struct semaphore *semaphore)
{
	complete(&semaphore->count);
}

void down(struct semaphore *semaphore)
{
	__wait_for_completion(__func__, &semaphore->count, TASK_UNINTERRUPTIBLE,
			      MAX_SCHEDULE_TIMEOUT);
}

int down_interruptible(struct semaphore *semaphore)
{
	const long left = __wait_for_completion(__func__, &semaphore->count, TASK_INTERRUPTIBLE,
						MAX_SCHEDULE_TIMEOUT);

	return left < 0 ? -EINTR : 0;
}

int down_timeout(struct semaphore *semaphore, long timeout)
{
	return __wait_for_completion(__func__, &semaphore->count, TASK_UNINTERRUPTIBLE, timeout)
		       ? 0
		       : -ETIME;
}

int down_trylock(struct semaphore *semaphore)
{
	return !try_wait_for_completion(&semaphore->count);
}
