// SPDX-License-Identifier: BSD-2-Clause
/* Waiting for another thread. */
#include "util/lock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "util/clock.h"

enum {
	SPINS = 128,
	YIELDS = 16,
	SIGHTINGS = 61,
	MISSES_PER_TRIAL = 64
};

#define SHORTEST_NAP (20 * VB_USEC)
#define LONGEST_NAP VB_MSEC
#define TRIAL_ABSENCE (4 * VB_USEC)
#define LONG_ABSENCE (16 * VB_USEC)

/* Since when some locks have had their present holder. A hint, which races may spoil. */
static struct sighting {
	_Atomic uint64_t holder, since;
} sightings[SIGHTINGS];

static VB_THREAD_LOCAL struct {
	uint64_t time, held_for;
} last_miss;

static VB_THREAD_LOCAL unsigned int misses_until_trial = MISSES_PER_TRIAL;

void vb_nap(uint64_t length)
{
	const struct timespec time = { .tv_nsec = (long)length };

	/* Not through libc, which would let a thread be cancelled with locks held. */
	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &time, NULL);
}

void vb_back_off(unsigned int *steps)
{
	if (*steps < SPINS)
		vb_cpu_relax();
	else if (*steps < SPINS + YIELDS)
		sched_yield();
	else /* Ever longer, or many waiters would fill the cores with their waking. */
		vb_nap(vb_min(SHORTEST_NAP * (*steps - SPINS - YIELDS + 1), LONGEST_NAP));
	++*steps;
}

/* Leaves @lock alone for @length. Returns whether others took it once a microsecond meanwhile. */
static bool thrives_without_us(struct vb_lock *lock, uint64_t length)
{
	const uint32_t turns = vb_load(&lock->turns);
	const uint64_t until = vb_now() + length;

	while (vb_now() < until)
		vb_cpu_relax();
	return (vb_load(&lock->turns) - turns) / 2 >= length / VB_USEC;
}

/*
 * Two cores that take turns at a ring pass all its lines back and forth, and do a fifth of what one
 * does alone. So a poller stands back, but only while that pays: the holder may be waiting for it.
 */
static void stand_back(struct vb_lock *lock)
{
	if (misses_until_trial > 1)
		misses_until_trial--;
	else if (thrives_without_us(lock, misses_until_trial ? TRIAL_ABSENCE : LONG_ABSENCE))
		misses_until_trial = 0;
	else
		misses_until_trial = MISSES_PER_TRIAL;
}

static void sight_holder(struct vb_lock *lock)
{
	struct sighting *const seen = &sightings[(uintptr_t)lock / VB_CACHE_LINE % SIGHTINGS];
	const uint64_t holder = (uintptr_t)lock << 32 | vb_load(&lock->turns), now = vb_now();

	if (vb_load_acquire(&seen->holder) != holder) {
		vb_store(&seen->since, now);
		/* The time, before the holder that it belongs to. */
		vb_store_release(&seen->holder, holder);
	}
	last_miss.time = now;
	last_miss.held_for = now - vb_min(now, vb_load(&seen->since));
}

void vb_lock_note_miss(struct vb_lock *lock)
{
	stand_back(lock);
	sight_holder(lock);
}

uint64_t vb_lock_blocked_for(uint64_t now)
{
	return now <= last_miss.time + SHORTEST_NAP ? last_miss.held_for : 0;
}

void vb_lock_contended(struct vb_lock *lock)
{
	unsigned int steps = 0;

	do
		vb_back_off(&steps);
	while (!vb_trylock(lock));
}

void vb_lock_synchronize(struct vb_lock *lock)
{
	unsigned int steps = 0;
	uint32_t turns;

	/* Orders the caller's stores before the load: a holder that it misses sees them. */
	vb_full_fence();
	turns = vb_load_acquire(&lock->turns);
	while ((turns & 1) && vb_load_acquire(&lock->turns) == turns)
		vb_back_off(&steps);
}
