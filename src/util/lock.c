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
	SIGHTINGS = 61
};

#define SHORTEST_NAP (20 * VB_USEC)
#define LONGEST_NAP VB_MSEC

/* Since when some locks have had their present holder. A hint, which races may spoil. */
static struct sighting {
	_Atomic uint64_t holder, since;
} sightings[SIGHTINGS];

static VB_THREAD_LOCAL struct {
	uint64_t time, held_for;
} last_miss;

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

void vb_lock_note_miss(struct vb_lock *lock)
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
