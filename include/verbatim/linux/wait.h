/* SPDX-License-Identifier: BSD-2-Clause */
/* Wait queues, completions and semaphores. */
#ifndef VERBATIM_LINUX_WAIT_H
#define VERBATIM_LINUX_WAIT_H

#include <verbatim/linux/list.h>
#include <verbatim/linux/locks.h>

typedef struct wait_queue_head {
	spinlock_t lock;
	struct list_head head;
} wait_queue_head_t;

typedef struct wait_queue_entry {
	struct task_struct *task;
	bool exclusive;
	struct list_head entry;
} wait_queue_entry_t;

#define __WAIT_QUEUE_HEAD_INITIALIZER(name)                             \
	{                                                               \
		__SPIN_LOCK_UNLOCKED(name), LIST_HEAD_INIT((name).head) \
	}
#define DECLARE_WAIT_QUEUE_HEAD(name) wait_queue_head_t name = __WAIT_QUEUE_HEAD_INITIALIZER(name)
#define DECLARE_WAIT_QUEUE_HEAD_ONSTACK DECLARE_WAIT_QUEUE_HEAD
#define DEFINE_WAIT(name) \
	wait_queue_entry_t name = { get_current(), false, LIST_HEAD_INIT((name).entry) }

void init_waitqueue_head(wait_queue_head_t *queue);
void prepare_to_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state);
void prepare_to_wait_exclusive(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state);
void finish_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait);
#define waitqueue_active(queue) (!list_empty(&(queue)->head))
#define wq_has_sleeper(queue) (smp_mb(), waitqueue_active(queue))

/* Wakes those that sleep in one of @states, but only so many exclusive ones; 0 means all. */
void __wake_up(wait_queue_head_t *queue, unsigned int states, int exclusive);
#define wake_up(queue) __wake_up(queue, TASK_NORMAL, 1)
#define wake_up_all(queue) __wake_up(queue, TASK_NORMAL, 0)
#define wake_up_interruptible(queue) __wake_up(queue, TASK_INTERRUPTIBLE, 1)
#define wake_up_interruptible_all(queue) __wake_up(queue, TASK_INTERRUPTIBLE, 0)

/* Yields the jiffies left, at least 1, if @condition holds; 0 at the time-out; or -ERESTARTSYS. */
#define __wait_event(queue, condition, state, timeout)                                \
	({                                                                            \
		DEFINE_WAIT(wait_);                                                   \
		long left_ = (timeout);                                               \
                                                                                      \
		__might_sleep("wait_event");                                          \
		for (;; left_ = __schedule_timeout(left_)) {                          \
			prepare_to_wait(&(queue), &wait_, state);                     \
			if (condition)                                                \
				left_ = left_ ?: 1;                                   \
			else if (left_ && signal_pending_state(state, get_current())) \
				left_ = -ERESTARTSYS;                                 \
			else if (left_)                                               \
				continue;                                             \
			break;                                                        \
		}                                                                     \
		finish_wait(&(queue), &wait_);                                        \
		left_;                                                                \
	})

static inline int __wait_error(long left)
{
	return left < 0 ? (int)left : 0;
}

#define wait_event_timeout(queue, condition, timeout) \
	__wait_event(queue, condition, TASK_UNINTERRUPTIBLE, timeout)
#define wait_event_interruptible_timeout(queue, condition, timeout) \
	__wait_event(queue, condition, TASK_INTERRUPTIBLE, timeout)
#define wait_event_killable_timeout(queue, condition, timeout) \
	__wait_event(queue, condition, TASK_KILLABLE, timeout)
#define wait_event(queue, condition) \
	((void)wait_event_timeout(queue, condition, MAX_SCHEDULE_TIMEOUT))
#define wait_event_interruptible(queue, condition) \
	__wait_error(wait_event_interruptible_timeout(queue, condition, MAX_SCHEDULE_TIMEOUT))
#define wait_event_killable(queue, condition) \
	__wait_error(wait_event_killable_timeout(queue, condition, MAX_SCHEDULE_TIMEOUT))

struct completion {
	unsigned int done;
	wait_queue_head_t wait;
};

#define __COMPLETION_INITIALIZER(name, count)                     \
	{                                                         \
		count, __WAIT_QUEUE_HEAD_INITIALIZER((name).wait) \
	}
#define DECLARE_COMPLETION(name) struct completion name = __COMPLETION_INITIALIZER(name, 0)
#define DECLARE_COMPLETION_ONSTACK DECLARE_COMPLETION

void init_completion(struct completion *completion);
void reinit_completion(struct completion *completion);
void complete(struct completion *completion);
void complete_all(struct completion *completion);
bool completion_done(struct completion *completion);
bool try_wait_for_completion(struct completion *completion);
/* Returns what __wait_event() yields. */
long __wait_for_completion(const char *call, struct completion *completion, int state,
			   long timeout);

#define __wait_for(completion, state, timeout) \
	__wait_for_completion("wait_for_completion", completion, state, timeout)
#define wait_for_completion_timeout(completion, timeout) \
	({ (unsigned long)__wait_for(completion, TASK_UNINTERRUPTIBLE, timeout); })
#define wait_for_completion_interruptible_timeout(completion, timeout) \
	__wait_for(completion, TASK_INTERRUPTIBLE, timeout)
#define wait_for_completion_killable_timeout(completion, timeout) \
	__wait_for(completion, TASK_KILLABLE, timeout)
#define wait_for_completion(completion) \
	((void)__wait_for(completion, TASK_UNINTERRUPTIBLE, MAX_SCHEDULE_TIMEOUT))
#define wait_for_completion_interruptible(completion) \
	__wait_error(__wait_for(completion, TASK_INTERRUPTIBLE, MAX_SCHEDULE_TIMEOUT))
#define wait_for_completion_killable(completion) \
	__wait_error(__wait_for(completion, TASK_KILLABLE, MAX_SCHEDULE_TIMEOUT))

/* A completion counts, so that is all a semaphore needs. */
struct semaphore {
	struct completion count;
};

#define DEFINE_SEMAPHORE(name, value) \
	struct semaphore name = { __COMPLETION_INITIALIZER((name).count, value) }

void sema_init(struct semaphore *semaphore, int value);
void up(struct semaphore *semaphore);
void down(struct semaphore *semaphore);
int down_interruptible(struct semaphore *semaphore);
int down_timeout(struct semaphore *semaphore, long timeout);
/* 0 if it was taken. */
int down_trylock(struct semaphore *semaphore);
#define down_killable down_interruptible

#endif
