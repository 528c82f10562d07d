/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread's side of SIGSEGV and SIGBUS: the guard around an access, and the signal mask.
 *
 * Linux kills a thread that faults with the signal blocked. So a guard unblocks the two signals.
 * They stay so, which keeps system calls off the data path, until the program next shows, changes
 * or passes on its mask. The preloaded library tells of that, and they are blocked again first.
 */
#ifndef VB_UTIL_SEGV_H
#define VB_UTIL_SEGV_H

#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "util/compiler.h"

/* The compiler's own takes a third of the instructions, but the sanitizers cannot follow it. */
#if defined(__clang__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
typedef sigjmp_buf segv_escape;
#define segv_set_escape(escape) sigsetjmp(escape, 0)
#define segv_escape_to(escape) siglongjmp(escape, 1)
#else
typedef void *segv_escape[5];
#define segv_set_escape(escape) __builtin_setjmp(escape)
#define segv_escape_to(escape) __builtin_longjmp(escape, 1)
#endif

struct segv_guard {
	segv_escape escape;
	siginfo_t deferred[2]; /* SIGSEGV and SIGBUS, if they were sent during the access */
};

/* Sets of signals are in the kernel's form, in which the two fit into 16 bits. */
struct segv_thread {
	struct segv_guard *volatile guard;
	volatile bool unblocked;    /* both signals are known to be */
	volatile bool must_reblock; /* at the guard's end */
	volatile bool in_handler;   /* of the program, unless it has jumped out */
	volatile uint16_t borrowed; /* unblocked by us, and blocked as far as the program knows */
	volatile uint16_t deferred;
};

extern VB_THREAD_LOCAL struct segv_thread segv_thread;

VB_COLD void segv_unblock(void);
VB_COLD void segv_end_guard(struct segv_guard *guard);

/* A macro, because the function that sets the escape must stay on the stack. */
#define RETURN_GUARDED(statement)                                                                 \
	do {                                                                                      \
		struct segv_guard here;                                                           \
                                                                                                  \
		if (unlikely(segv_set_escape(here.escape))) {                                     \
			segv_end_guard(&here);                                                    \
			return false;                                                             \
		}                                                                                 \
		segv_thread.guard = &here;                                                        \
		if (unlikely(!segv_thread.unblocked))                                             \
			segv_unblock();                                                           \
		atomic_signal_fence(memory_order_seq_cst); /* the guard, then the access */       \
		statement;                                                                        \
		atomic_signal_fence(memory_order_seq_cst); /* the access, then the guard's end */ \
		segv_thread.guard = NULL;                                                         \
		if (unlikely(segv_thread.must_reblock))                                           \
			segv_end_guard(&here);                                                    \
		return true;                                                                      \
	} while (0)

static inline bool is_fault_signal(int number)
{
	return number == SIGSEGV || number == SIGBUS;
}

/* For a thread of the library, which has all signals blocked. Its own faults are the program's. */
void segv_adopt_thread(void);

/* The first step of the handler. Returns false if the signal is for the program's action. */
bool segv_absorb(const siginfo_t *info, ucontext_t *context);

/* Whether the signal comes again if its handler does nothing. If not, somebody has sent it. */
bool segv_is_fault(const siginfo_t *info);

/* Ends the process as SIG_DFL does, once the handler returns. */
void segv_take_default(const siginfo_t *info);

/* For an emulator: runs @work so that it can use guards, and no other signal can come. */
void segv_run_in_emulator(void (*work)(void *argument), void *argument);

/* Calls a handler of the program, for any signal, outside the guard and with its own mask. */
void segv_call_handler(void (*handler)(int, siginfo_t *, void *), int number, siginfo_t *info,
		       ucontext_t *context);

/* For the preloaded library: before a call that shows, changes or passes on the thread's mask. */
void vb_mask_will_be_used(void);
/* After one that may have blocked signals. */
void vb_mask_was_changed(void);
/* Before a jump that restores a saved mask. */
void vb_mask_will_be_replaced(void);

#endif
