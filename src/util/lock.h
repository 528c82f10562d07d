/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The data path's lock. It is private to a process, costs one atomic operation, and is
 * released by a plain store. Its word counts acquisitions and releases, so that a thread
 * can wait out the present holder without competing for the lock.
 */
#ifndef VB_UTIL_LOCK_H
#define VB_UTIL_LOCK_H

#include "util/barrier.h"
#include "util/compiler.h"

/* Zeroed memory is an open lock. */
struct vb_lock {
	_Atomic uint32_t turns; /* odd while held */
};

/* Sleeps for less than a second. No cancellation point. */
void vb_nap(uint64_t length);

/* One step of waiting for another thread: spins, then yields, then sleeps. Start @steps at 0. */
void vb_back_off(unsigned int *steps);

VB_COLD void vb_lock_contended(struct vb_lock *lock);

/* Returns once whoever held @lock at the call has released it. */
void vb_lock_synchronize(struct vb_lock *lock);

/* For vb_trylock_polling(). */
VB_COLD void vb_lock_note_miss(struct vb_lock *lock);

/* If this thread has just missed such a lock: for how long its holder has had it. Otherwise 0. */
uint64_t vb_lock_blocked_for(uint64_t now);

static inline bool vb_is_locked(struct vb_lock *lock)
{
	return vb_load(&lock->turns) & 1;
}

static inline bool vb_trylock(struct vb_lock *lock)
{
	uint32_t turns = vb_load(&lock->turns);

	/* Sequentially consistent: pairs with the fence in vb_lock_synchronize(). */
	return !(turns & 1) && atomic_compare_exchange_strong(&lock->turns, &turns, turns + 1);
}

/* For a lock under which one poller does the work of all. */
static inline bool vb_trylock_polling(struct vb_lock *lock)
{
	if (likely(vb_trylock(lock)))
		return true;
	vb_lock_note_miss(lock);
	return false;
}

static inline void vb_lock(struct vb_lock *lock)
{
	if (unlikely(!vb_trylock(lock)))
		vb_lock_contended(lock);
}

static inline void vb_unlock(struct vb_lock *lock)
{
	vb_store_release(&lock->turns, vb_load(&lock->turns) + 1);
}

#endif
