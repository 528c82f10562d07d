/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Locks. All are the C library's, so ThreadSanitizer knows them. No callback interrupts a thread,
 * so the variants of a spinlock are one: each marks its holder as unable to sleep.
 */
#ifndef VERBATIM_LINUX_LOCKS_H
#define VERBATIM_LINUX_LOCKS_H

#include <verbatim/linux/sched.h>

struct mutex {
	pthread_mutex_t lock;
	struct task_struct *owner;
};

#define __MUTEX_INITIALIZER(name)               \
	{                                       \
		PTHREAD_MUTEX_INITIALIZER, NULL \
	}
#define DEFINE_MUTEX(name) struct mutex name = __MUTEX_INITIALIZER(name)

void mutex_init(struct mutex *mutex);
void mutex_destroy(struct mutex *mutex);
void mutex_lock(struct mutex *mutex);
int mutex_lock_interruptible(struct mutex *mutex);
int mutex_trylock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);
#define mutex_lock_killable mutex_lock_interruptible
#define mutex_lock_nested(mutex, subclass) mutex_lock(mutex)
#define mutex_is_locked(mutex) (READ_ONCE((mutex)->owner) != NULL)

typedef struct spinlock {
	struct mutex mutex;
} spinlock_t;

#define __SPIN_LOCK_UNLOCKED(name)        \
	{                                 \
		__MUTEX_INITIALIZER(name) \
	}
#define DEFINE_SPINLOCK(name) spinlock_t name = __SPIN_LOCK_UNLOCKED(name)

void spin_lock(spinlock_t *lock);
int spin_trylock(spinlock_t *lock);
void spin_unlock(spinlock_t *lock);
#define spin_lock_init(lock) mutex_init(&(lock)->mutex)
#define spin_is_locked(lock) mutex_is_locked(&(lock)->mutex)
#define spin_trylock_irqsave(lock, flags) ((flags) = 0, spin_trylock(lock))
#define spin_lock_bh spin_lock
#define spin_lock_irq spin_lock
#define spin_unlock_bh spin_unlock
#define spin_unlock_irq spin_unlock
#define spin_lock_irqsave(lock, flags) ((flags) = 0, spin_lock(lock))
#define spin_unlock_irqrestore(lock, flags) ((void)(flags), spin_unlock(lock))

struct rw_semaphore {
	pthread_rwlock_t lock;
};

#define DECLARE_RWSEM(name) struct rw_semaphore name = { PTHREAD_RWLOCK_INITIALIZER }

void init_rwsem(struct rw_semaphore *semaphore);
void down_read(struct rw_semaphore *semaphore);
void down_write(struct rw_semaphore *semaphore);
void up_write(struct rw_semaphore *semaphore);
#define up_read up_write

typedef struct {
	struct rw_semaphore semaphore;
} rwlock_t;

#define DEFINE_RWLOCK(name) rwlock_t name = { { PTHREAD_RWLOCK_INITIALIZER } }

void read_lock(rwlock_t *lock);
void write_lock(rwlock_t *lock);
void write_unlock(rwlock_t *lock);
#define rwlock_init(lock) init_rwsem(&(lock)->semaphore)
#define read_unlock write_unlock
#define read_lock_bh read_lock
#define read_lock_irq read_lock
#define read_unlock_bh read_unlock
#define read_unlock_irq read_unlock
#define read_lock_irqsave(lock, flags) ((flags) = 0, read_lock(lock))
#define read_unlock_irqrestore(lock, flags) ((void)(flags), read_unlock(lock))
#define write_lock_bh write_lock
#define write_lock_irq write_lock
#define write_unlock_bh write_unlock
#define write_unlock_irq write_unlock
#define write_lock_irqsave(lock, flags) ((flags) = 0, write_lock(lock))
#define write_unlock_irqrestore(lock, flags) ((void)(flags), write_unlock(lock))

/* These keep nobody out: there are no variables of each processor. */
void preempt_disable(void);
void preempt_enable(void);
#define local_bh_disable preempt_disable
#define local_bh_enable preempt_enable
#define local_irq_disable preempt_disable
#define local_irq_enable preempt_enable
#define local_irq_save(flags) ((flags) = 0, preempt_disable())
#define local_irq_restore(flags) ((void)(flags), preempt_enable())

/* For a mutex or a spinlock. A lock with readers has no owner to compare. */
#define lockdep_is_held(lock)                 \
	_Generic(*(lock), struct rw_semaphore \
		 : true, rwlock_t             \
		 : true, default              \
		 : READ_ONCE(((struct mutex *)(lock))->owner) == get_current())
#define lockdep_assert_held(lock) ((void)WARN(!lockdep_is_held(lock), "%s is not held", #lock))
#define assert_spin_locked(lock) BUG_ON(!spin_is_locked(lock))

#endif
