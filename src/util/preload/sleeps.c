// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's calls that sleep for descriptors: see util/sleep_hook.h. In a thread that has no
 * hook they only pass the call on.
 */
#include <sys/epoll.h>

#include "util/clock.h"
#include "util/preload/wrap.h"
#include "util/sleep_hook.h"

static int ms_until(uint64_t deadline)
{
	return deadline == VB_NEVER ? -1 : (int)((vb_time_left(deadline) + VB_MSEC - 1) / VB_MSEC);
}

/* False if a signal has interrupted it. */
static bool run_hook(struct pollfd *fds, nfds_t count, uint64_t deadline, const sigset_t *mask)
{
	vb_sleep_hook_fn *const hook = vb_sleep_hook();
	const int saved_errno = errno, err = hook ? hook(fds, count, deadline, mask) : 0;

	errno = err ? -err : saved_errno;
	return !err;
}

/* The hook gets only a call that is sound and would sleep, which a first try shows. */
#define SLEEP_MS(name, parameters, fds, count, mask, ...)  \
	WRAP(int, name, parameters)                        \
	{                                                  \
		const int whole = timeout;                 \
		uint64_t deadline;                         \
		int ready;                                 \
                                                           \
		if (!timeout || !vb_sleep_hook())          \
			return next_##name()(__VA_ARGS__); \
		timeout = 0;                               \
		ready = next_##name()(__VA_ARGS__);        \
		if (ready)                                 \
			return ready;                      \
		deadline = vb_deadline_ms(whole);          \
		if (!run_hook(fds, count, deadline, mask)) \
			return -1;                         \
		timeout = ms_until(deadline);              \
		return next_##name()(__VA_ARGS__);         \
	}

#define READABLE(fd) (&(struct pollfd){ fd, POLLIN, 0 })

/* clang-format off */
SLEEP_MS(poll, (struct pollfd *fds, nfds_t count, int timeout),
	 fds, count, NULL, fds, count, timeout)
SLEEP_MS(__poll_chk, (struct pollfd *fds, nfds_t count, int timeout, size_t size),
	 fds, count, NULL, fds, count, timeout, size)
SLEEP_MS(epoll_wait, (int fd, void *events, int max, int timeout),
	 READABLE(fd), 1, NULL, fd, events, max, timeout)
SLEEP_MS(epoll_pwait, (int fd, void *events, int max, int timeout, const sigset_t *mask),
	 READABLE(fd), 1, mask, fd, events, max, timeout, mask)
/* clang-format on */

WRAP(int, ppoll,
     (struct pollfd * fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask))
{
	struct timespec left = { 0 };
	uint64_t deadline = VB_NEVER;
	int ready;

	/* The kernel judges a time that is odd. */
	if (!vb_sleep_hook() || (timeout && ((uint64_t)timeout->tv_sec > INT32_MAX ||
					     (uint64_t)timeout->tv_nsec >= VB_SEC ||
					     !(timeout->tv_sec | timeout->tv_nsec))))
		return next_ppoll()(fds, count, timeout, mask);
	ready = next_ppoll()(fds, count, &left, mask);
	if (ready)
		return ready;
	if (timeout)
		deadline = vb_now() + timeout->tv_sec * VB_SEC + timeout->tv_nsec;
	if (!run_hook(fds, count, deadline, mask))
		return -1;
	left = vb_timespec(vb_time_left(deadline));
	return next_ppoll()(fds, count, timeout ? &left : NULL, mask);
}
