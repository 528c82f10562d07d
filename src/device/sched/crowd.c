// SPDX-License-Identifier: BSD-2-Clause
/* More threads that poll than cores. All that is shared here is a hint, and expires by itself. */
#include "device/sched/crowd.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/sched/tuning.h"
#include "util/lock.h"

struct sleepers {
	_Atomic uint64_t last_waking;
	_Atomic uint32_t calls; /* a futex */
};

static struct {
	VB_CACHE_ALIGNED _Atomic unsigned int yields;
	_Atomic uint64_t wary_until;
	struct sleepers for_holder, for_work;
} crowd;

VB_CACHE_ALIGNED _Atomic unsigned int crowd_waits;

static void sleep_among(struct sleepers *sleepers, uint64_t now)
{
	const uint32_t calls = vb_load(&sleepers->calls);
	uint64_t last = vb_load(&sleepers->last_waking), waking;
	struct timespec until;

	do
		waking = vb_max(now + SHORTEST_SLEEP, last + WAKING_INTERVAL);
	while (!atomic_compare_exchange_weak(&sleepers->last_waking, &last, waking));
	until = vb_timespec(waking);
	syscall(SYS_futex, &sleepers->calls, FUTEX_WAIT_BITSET_PRIVATE, calls, &until, NULL,
		FUTEX_BITSET_MATCH_ANY);
}

bool crowd_yield(void)
{
	const unsigned int before = ++crowd.yields;

	sched_yield();
	return vb_load(&crowd.yields) - before >= SEVERAL;
}

bool crowd_await_holder(uint64_t now)
{
	const uint64_t blocked = vb_lock_blocked_for(now);

	if (blocked >= LONGEST_HOLD)
		vb_store(&crowd.wary_until, now + WARY_TIME);
	else if (blocked < USUAL_HOLD || now > vb_load(&crowd.wary_until))
		return false;
	sleep_among(&crowd.for_holder, now);
	return true;
}

bool crowd_await_work(uint64_t now)
{
	if (++crowd_waits < WAITS_BEFORE_SLEEP)
		return false;
	sleep_among(&crowd.for_work, now);
	return true;
}

void crowd_wake(void)
{
	vb_store(&crowd_waits, 0);
	if (atomic_exchange(&crowd.for_work.last_waking, 0)) {
		crowd.for_work.calls++;
		syscall(SYS_futex, &crowd.for_work.calls, FUTEX_WAKE_PRIVATE, INT_MAX);
	}
}
