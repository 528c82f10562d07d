// SPDX-License-Identifier: BSD-2-Clause
/* Mutexes, spinlocks, and their kinds with readers. */
#include "kernel/linux/runtime.h"

#define UNDER_A_SPINLOCK "under a spinlock"

/* Linux would hang here, or with its debugging on, stop. */
static void take(struct mutex *mutex, const char *kind)
{
	if (READ_ONCE(mutex->owner) == get_current())
		panic("deadlock: this task holds the %s at %p already", kind, (void *)mutex);
	pthread_mutex_lock(&mutex->lock);
	WRITE_ONCE(mutex->owner, get_current());
}

static bool release(struct mutex *mutex, const char *kind)
{
	if (READ_ONCE(mutex->owner) != get_current()) {
		vb_warn("this task does not hold the %s that it unlocks", kind);
		return false;
	}
	WRITE_ONCE(mutex->owner, NULL);
	pthread_mutex_unlock(&mutex->lock);
	return true;
}

void mutex_init(struct mutex *mutex)
{
	pthread_mutex_init(&mutex->lock, NULL);
	mutex->owner = NULL;
}

void mutex_destroy(struct mutex *mutex)
{
	if (mutex_is_locked(mutex))
		vb_warn("the mutex that is destroyed is held");
}

void mutex_lock(struct mutex *mutex)
{
	might_sleep();
	take(mutex, "mutex");
}

int mutex_trylock(struct mutex *mutex)
{
	if (pthread_mutex_trylock(&mutex->lock))
		return 0;
	WRITE_ONCE(mutex->owner, get_current());
	return 1;
}

/* No signal interrupts the C library's wait, so this one looks every jiffy. */
int mutex_lock_interruptible(struct mutex *mutex)
{
	might_sleep();
	while (!mutex_trylock(mutex)) {
		if (signal_pending(get_current()))
			return -EINTR;
		set_current_state(TASK_INTERRUPTIBLE);
		__schedule_timeout(1);
	}
	return 0;
}

void mutex_unlock(struct mutex *mutex)
{
	release(mutex, "mutex");
}

void spin_lock(spinlock_t *lock)
{
	take(&lock->mutex, "spinlock");
	vb_atomic_enter(UNDER_A_SPINLOCK);
}

int spin_trylock(spinlock_t *lock)
{
	if (!mutex_trylock(&lock->mutex))
		return 0;
	vb_atomic_enter(UNDER_A_SPINLOCK);
	return 1;
}

void spin_unlock(spinlock_t *lock)
{
	if (release(&lock->mutex, "spinlock"))
		vb_atomic_leave();
}

void init_rwsem(struct rw_semaphore *semaphore)
{
	pthread_rwlock_init(&semaphore->lock, NULL);
}

static void take_shared(struct rw_semaphore *semaphore, int (*lock)(pthread_rwlock_t *lock))
{
	if (lock(&semaphore->lock))
		panic("deadlock: this task holds the lock at %p for writing already",
		      (void *)semaphore);
}

void down_read(struct rw_semaphore *semaphore)
{
	might_sleep();
	take_shared(semaphore, pthread_rwlock_rdlock);
}

void down_write(struct rw_semaphore *semaphore)
{
	might_sleep();
	take_shared(semaphore, pthread_rwlock_wrlock);
}

void up_write(struct rw_semaphore *semaphore)
{
	pthread_rwlock_unlock(&semaphore->lock);
}

void read_lock(rwlock_t *lock)
{
	take_shared(&lock->semaphore, pthread_rwlock_rdlock);
	vb_atomic_enter(UNDER_A_SPINLOCK);
}

void write_lock(rwlock_t *lock)
{
	take_shared(&lock->semaphore, pthread_rwlock_wrlock);
	vb_atomic_enter(UNDER_A_SPINLOCK);
}

void write_unlock(rwlock_t *lock)
{
	up_write(&lock->semaphore);
	vb_atomic_leave();
}

void preempt_disable(void)
{
	vb_atomic_enter("with preemption or interrupts off");
}

void preempt_enable(void)
{
	vb_atomic_leave();
}
