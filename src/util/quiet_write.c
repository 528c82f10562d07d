// SPDX-License-Identifier: BSD-2-Clause
/* Writes that raise no signal. */
#include "util/quiet_write.h"

#include <errno.h>
#include <time.h>

#include "util/compiler.h"
#include "util/sigset.h"

static const int raised[] = { SIGPIPE, SIGXFSZ };

/* Takes the thread's signal before the process's. */
static bool take_pending(int number, siginfo_t *info)
{
	static const struct timespec at_once;
	const uint64_t one = SIGNAL_BIT(number);

	return syscall(SYS_rt_sigtimedwait, &one, info, &at_once, sizeof(one)) > 0;
}

void quiet_write_begin(struct quiet_write *quiet)
{
	/* All, or a handler might jump away, or add a signal of its own. */
	quiet->mask = mask_change(SIG_BLOCK, ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
	quiet->pending = 0;
	syscall(SYS_rt_sigpending, &quiet->pending, sizeof(quiet->pending));
	/*
	 * A write's signal merges into one that is pending for the thread, but not for the process,
	 * and we cannot ask which it is. A marker does the same, and can be recognised.
	 */
	for (size_t i = 0; i < ARRAY_SIZE(raised); i++)
		if (quiet->pending & SIGNAL_BIT(raised[i]))
			signal_send_again(&(siginfo_t){ .si_signo = raised[i], .si_ptr = quiet },
					  true);
}

void quiet_write_end(struct quiet_write *quiet, long result)
{
	const int error = errno;
	const int own = result >= 0 ? 0 : error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;

	for (size_t i = 0; i < ARRAY_SIZE(raised); i++) {
		const bool marked = quiet->pending & SIGNAL_BIT(raised[i]);
		siginfo_t info;

		if ((marked || raised[i] == own) && take_pending(raised[i], &info) && marked &&
		    info.si_ptr != quiet)
			signal_send_again(&info, true);
	}
	mask_change(SIG_SETMASK, quiet->mask);
	errno = error;
}
