/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The program's signal actions. From the first use of the device the kernel calls us for SIGSEGV
 * and SIGBUS, and for every signal that has a handler, since a handler runs with another mask and
 * may interrupt a guard. The kernel keeps the program's flags and sa_mask, and applies them.
 */
#ifndef VB_UTIL_SIGACTION_H
#define VB_UTIL_SIGACTION_H

#include <signal.h>
#include <stdbool.h>

#include "util/compiler.h"

/* Takes SIGSEGV and SIGBUS, or takes them back from a handler that was installed unseen. */
void signals_take(void);

/* The last signal for which a handler of the program has returned in this thread. Clear it first.
 */
extern VB_THREAD_LOCAL volatile sig_atomic_t signal_last_handled;
/* Whether its action has SA_RESTART. True for 0. */
bool signal_restarts_calls(int number);

/* The rest is for the preloaded library. It has nothing to do while this is false. */
extern _Atomic bool vb_signals_taken;

int vb_sigaction(int number, const struct sigaction *action, struct sigaction *old);

/* For an action that libc was installing just as the signals were taken. */
void vb_signal_adopt(int number);

/* Around exec, which leaves an ignored signal ignored and would reset our handler to SIG_DFL. */
struct vb_exec_state {
	bool ignored[2];
	struct sigaction ours[2];
};

void vb_signals_before_exec(struct vb_exec_state *state);
void vb_signals_after_exec(const struct vb_exec_state *state);

#endif
