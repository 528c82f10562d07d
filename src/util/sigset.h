/* SPDX-License-Identifier: BSD-2-Clause */
/* Signals as the kernel has them, past all that interposes libc's calls, as we do ourselves. */
#ifndef VB_UTIL_SIGSET_H
#define VB_UTIL_SIGSET_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS))
/* The first two real-time signals, which glibc keeps for cancellation and setuid(). */
#define LIBC_SIGNALS (SIGNAL_BIT(__SIGRTMIN) | SIGNAL_BIT(__SIGRTMIN + 1))

/* glibc's second name for sigaction(), which neither the sanitizers nor UCX take over. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

/* Returns the mask before the change. */
static inline uint64_t mask_change(int how, uint64_t signals)
{
	uint64_t before = 0;

	syscall(SYS_rt_sigprocmask, how, &signals, &before, sizeof(signals));
	return before;
}

/* The mask that a handler's return restores. The kernel's is shorter than a sigset_t. */
static inline unsigned long *mask_of(ucontext_t *context)
{
	return context->uc_sigmask.__val;
}

/* Queues a signal for this thread, or else for its process, as if from its first sender. */
static inline void signal_send_again(const siginfo_t *info, bool to_thread)
{
	/* Only a thread's own id lets it name another sender. That id stands for the process too.
	 */
	const long self = syscall(SYS_gettid);

	if (to_thread)
		syscall(SYS_rt_tgsigqueueinfo, getpid(), self, info->si_signo, info);
	else
		syscall(SYS_rt_sigqueueinfo, self, info->si_signo, info);
}

#endif
