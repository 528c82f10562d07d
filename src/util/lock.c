// SPDX-License-Identifier: BSD-2-Clause
/* Waiting for another thread. */
#include "util/lock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	SPINS = 128,
	YIELDS = 16
};

void vb_back_off(unsigned int *steps)
{
	static const struct timespec nap = { .tv_nsec = 20000 };

	if (*steps < SPINS)
		vb_cpu_relax();
	else if (*steps < SPINS + YIELDS)
		sched_yield();
	else /* Not through libc, which would let a thread be cancelled with locks held. */
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, NULL);
	++*steps;
}

void vb_lock_contended(struct vb_lock *lock)
{
	unsigned int steps = 0;

	do
		vb_back_off(&steps);
	while (!vb_trylock(lock));
}

void vb_lock_outwait(struct vb_lock *lock)
{
	unsigned int steps = 0;
	uint32_t turns;

	/* Orders the caller's stores before the load: a holder that it misses sees them. */
	vb_full_fence();
	turns = vb_load_acquire(&lock->turns);
	while ((turns & 1) && vb_load_acquire(&lock->turns) == turns)
		vb_back_off(&steps);
}
