// SPDX-License-Identifier: BSD-2-Clause
/* What a thread does before it sleeps for descriptors. */
#include "util/sleep_hook.h"

#include <fcntl.h>

#include "util/clock.h"
#include "util/sigaction.h"

VB_THREAD_LOCAL vb_sleep_hook_fn *sleep_hook;

vb_sleep_hook_fn *vb_sleep_hook(void)
{
	return sleep_hook;
}

int vb_sleep_before_read(int fd)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	int err = 0;

	if (!sleep_hook || (fcntl(fd, F_GETFL) & O_NONBLOCK))
		return 0;
	do {
		signal_last_handled = 0;
		err = sleep_hook(&readable, 1, VB_NEVER, NULL);
	} while (err && signal_restarts_calls(signal_last_handled));
	return err;
}
