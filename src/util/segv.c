// SPDX-License-Identifier: BSD-2-Clause
/* The handler for SIGSEGV and SIGBUS. */
#include "util/segv.h"

#include <pthread.h>

#include "util/guarded_copy.h"

VB_THREAD_LOCAL sigjmp_buf *volatile segv_escape;
static struct sigaction before_segv, before_bus;
static bool (*_Atomic emulator)(const siginfo_t *info, void *context);

static void pass_on(const struct sigaction *action, int signal, siginfo_t *info, void *context)
{
	static const struct sigaction by_default = { .sa_handler = SIG_DFL };
	const bool was_sent = info->si_code <= 0;
	sigset_t blocked = action->sa_mask;

	if (action->sa_handler == SIG_IGN && was_sent)
		return;
	if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
		/* A real fault comes again on return, with the same state for the core file. */
		sigaction(signal, &by_default, NULL);
		if (was_sent)
			raise(signal);
		return;
	}
	if (action->sa_flags & SA_RESETHAND)
		sigaction(signal, &by_default, NULL);
	if (!(action->sa_flags & SA_NODEFER))
		sigaddset(&blocked, signal);
	pthread_sigmask(SIG_BLOCK, &blocked, NULL);
	if (action->sa_flags & SA_SIGINFO)
		action->sa_sigaction(signal, info, context);
	else
		action->sa_handler(signal);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
	bool (*emulate)(const siginfo_t *, void *) = emulator;
	sigjmp_buf *to = segv_escape;

	if (to && info->si_code > 0) {
		segv_escape = NULL;
		/* A sanitizer, or a handler that passed this on to us, may have blocked signals. */
		pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
		siglongjmp(*to, 1);
	}
	if (!emulate || !emulate(info, context))
		pass_on(signal == SIGSEGV ? &before_segv : &before_bus, signal, info, context);
}

void vb_guarded_set_emulator(bool (*emulate)(const siginfo_t *info, void *context))
{
	emulator = emulate;
}

void segv_install(void)
{
	const struct sigaction action = {
		.sa_sigaction = on_fault,
		.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART,
	};

	sigaction(SIGSEGV, &action, &before_segv);
	sigaction(SIGBUS, &action, &before_bus);
}
