// SPDX-License-Identifier: BSD-2-Clause
/* Numbers that others cannot predict. */
#include "util/random.h"

#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

uint64_t vb_random(void)
{
	uint64_t value = 0;

	if (syscall(SYS_getrandom, &value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
		return value;
	/* A sandbox without getrandom still gets numbers that differ. */
	return (vb_now() ^ (uintptr_t)&value) * UINT64_C(0x9e3779b97f4a7c15);
}
