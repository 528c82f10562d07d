/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a thread does before it sleeps for descriptors. The preloaded library calls it ahead of
 * poll() and its relatives, but never from a signal handler.
 */
#ifndef VB_UTIL_SLEEP_HOOK_H
#define VB_UTIL_SLEEP_HOOK_H

#include <poll.h>
#include <signal.h>

#include "util/compiler.h"

/*
 * Waits as ppoll() does with @mask, which may be NULL, until @deadline, a time of vb_now(). Returns
 * -EINTR or 0. It may also return 0 at once, and leave all the waiting to its caller.
 */
typedef int vb_sleep_hook_fn(struct pollfd *fds, nfds_t count, uint64_t deadline,
			     const sigset_t *mask);

extern VB_THREAD_LOCAL vb_sleep_hook_fn *sleep_hook;

/* That of the calling thread, or NULL. */
vb_sleep_hook_fn *vb_sleep_hook(void);

/* The same ahead of a read(), which a signal interrupts only if its action says so. */
int vb_sleep_before_read(int fd);

#endif
