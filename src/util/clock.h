/* SPDX-License-Identifier: BSD-2-Clause */
/* Time, in nanoseconds. */
#ifndef VB_UTIL_CLOCK_H
#define VB_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define VB_USEC UINT64_C(1000)
#define VB_MSEC (1000 * VB_USEC)
#define VB_SEC (1000 * VB_MSEC)
#define VB_NEVER UINT64_MAX

static inline uint64_t vb_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * VB_SEC + (uint64_t)now.tv_nsec;
}

/* Also the device's clock, which thus runs at 1 GHz. */
static inline uint64_t vb_now(void)
{
	return vb_clock(CLOCK_MONOTONIC);
}

static inline struct timespec vb_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / VB_SEC), (long)(time % VB_SEC) };
}

/* For a timeout as poll() takes it. */
static inline uint64_t vb_deadline_ms(int timeout)
{
	return timeout < 0 ? VB_NEVER : vb_now() + (uint64_t)timeout * VB_MSEC;
}

/* How long it is until @deadline: 0 once it has passed, and VB_NEVER for that. */
static inline uint64_t vb_time_left(uint64_t deadline)
{
	const uint64_t now = deadline == VB_NEVER ? 0 : vb_now();

	return deadline > now ? deadline - now : 0;
}

/* Cheaper, and good only for rough intervals: a tick is 0.2 to 1 ns. */
static inline uint64_t vb_ticks(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#else
	return vb_now();
#endif
}

#endif
