// SPDX-License-Identifier: BSD-2-Clause
/* The program's signal actions. All but signals_take() may run in a signal handler. */
#include "util/sigaction.h"

#include <errno.h>
#include <pthread.h>

#include "util/fork.h"
#include "util/lock.h"
#include "util/process.h"
#include "util/segv.h"
#include "util/sigset.h"
#include "util/sleep_hook.h"

#pragma weak vb_hidden_sigaction

/* Linux passes all three arguments to a handler of either kind. */
typedef void handler_fn(int number, siginfo_t *info, void *context);

#define DEFAULT ((handler_fn *)(void (*)(void))SIG_DFL)
#define IGNORE ((handler_fn *)(void (*)(void))SIG_IGN)
/* SA_RESTORER, which on some processors glibc adds to all that it installs. */
#define RESTORER 0x04000000

/*
 * Whoever installs a handler unseen, as UCX does, gets ours as the old one, and may call it or put
 * it back. That must mean the action from before. So we go above such a handler with another entry
 * point, and each entry point has actions of its own. Other signals take the next one for each new
 * handler, so that one system call changes handler, flags and mask together.
 */
enum {
	ENTRIES = 4
};

static struct action {
	handler_fn *_Atomic handler;
	_Atomic unsigned int flags;
} actions[ENTRIES][NSIG];

static const int fault_signals[] = { SIGSEGV, SIGBUS };
static _Atomic unsigned int entries_used[NSIG];
static struct vb_lock lock; /* for changes to SIGSEGV and SIGBUS; held with all signals blocked */

_Atomic bool vb_signals_taken;
VB_THREAD_LOCAL volatile sig_atomic_t signal_last_handled;

static bool is_function(handler_fn *handler)
{
	return handler != DEFAULT && handler != IGNORE;
}

/* Returns the handler to call, or DEFAULT if the signal has been dealt with. */
static handler_fn *choose_fault_handler(struct action *action, siginfo_t *info, void *context)
{
	handler_fn *handler;

	if (segv_absorb(info, context))
		return DEFAULT;
	do
		handler = action->handler;
	while (is_function(handler) && (action->flags & SA_RESETHAND) &&
	       !atomic_compare_exchange_weak(&action->handler, &handler, DEFAULT));
	if (is_function(handler))
		return handler;
	if (handler == DEFAULT || segv_is_fault(info))
		segv_take_default(info);
	return DEFAULT;
}

static void dispatch(struct action *action, int number, siginfo_t *info, void *context)
{
	const int saved_errno = errno;
	handler_fn *const handler = is_fault_signal(number)
					    ? choose_fault_handler(action, info, context)
					    : action->handler;
	vb_sleep_hook_fn *const hook = sleep_hook;

	errno = saved_errno;
	if (!is_function(handler))
		return;
	/* The signal may have found the thread inside the device. */
	sleep_hook = NULL;
	segv_call_handler(handler, number, info, context);
	sleep_hook = hook;
	signal_last_handled = number;
}

bool signal_restarts_calls(int number)
{
	struct sigaction action;

	return !number || __sigaction(number, NULL, &action) || (action.sa_flags & SA_RESTART);
}

#define DEFINE_ENTRY(entry)                                                       \
	static void on_signal_##entry(int number, siginfo_t *info, void *context) \
	{                                                                         \
		dispatch(&actions[entry][number], number, info, context);         \
	}

DEFINE_ENTRY(0)
DEFINE_ENTRY(1)
DEFINE_ENTRY(2)
DEFINE_ENTRY(3)

static handler_fn *const entries[ENTRIES] = { on_signal_0, on_signal_1, on_signal_2, on_signal_3 };

/* Returns -1 if the handler is not ours. */
static int entry_of(const struct sigaction *action)
{
	int entry = ENTRIES - 1;

	while (entry >= 0 && entries[entry] != action->sa_sigaction)
		entry--;
	return entry;
}

/* Keeps @wanted as the program's action, and returns what to give the kernel in its place. */
static struct sigaction substitute(int entry, int number, const struct sigaction *wanted)
{
	struct sigaction ours = *wanted;

	actions[entry][number].flags = wanted->sa_flags;
	actions[entry][number].handler = wanted->sa_sigaction;
	ours.sa_sigaction = entries[entry];
	ours.sa_flags |= SA_SIGINFO;
	if (is_fault_signal(number))
		ours.sa_flags &= ~SA_RESETHAND;
	if (!is_function(wanted->sa_sigaction))
		ours.sa_flags |= SA_RESTART;
	return ours;
}

/* Turns what the kernel has into what the program had installed. */
static void translate(int number, struct sigaction *old)
{
	const int entry = entry_of(old);
	const struct action *const action =
		&actions[entry < 0 ? (int)((entries_used[number] - 1) % ENTRIES) : entry][number];
	unsigned int changed = SA_SIGINFO | SA_RESETHAND | (is_fault_signal(number) ? RESTORER : 0);

	if (entry >= 0) {
		old->sa_sigaction = action->handler;
		changed |= is_function(old->sa_sigaction) ? 0 : SA_RESTART;
	} else if (old->sa_sigaction == DEFAULT && (old->sa_flags & action->flags & SA_RESETHAND)) {
		changed = SA_SIGINFO; /* the kernel has reset our handler, and left the flags */
	} else {
		return;
	}
	old->sa_flags = (old->sa_flags & ~changed) | (action->flags & changed);
	if (!(old->sa_flags & RESTORER))
		old->sa_restorer = NULL;
}

/* An entry point that stands for this handler already, or else the one longest out of use. */
static int choose_entry(int number, handler_fn *handler)
{
	for (unsigned int entry = 0; entry < vb_min(entries_used[number], ENTRIES); entry++)
		if (actions[entry][number].handler == handler)
			return entry;
	return entries_used[number]++ % ENTRIES;
}

/* Makes sure that the kernel has our action, gives it, and returns its entry. Needs the lock. */
static int take(int number, struct sigaction *ours)
{
	struct sigaction theirs, shown;
	int entry;

	__sigaction(number, NULL, ours);
	entry = entry_of(ours);
	if (entry >= 0)
		return entry;
	theirs = *ours;
	/* ThreadSanitizer has its own handler in the kernel, and reports the program's. */
	if (!(process_is_preloaded() ? vb_hidden_sigaction : sigaction)(number, NULL, &shown) &&
	    is_function(shown.sa_sigaction) && entry_of(&shown) < 0)
		theirs = shown;
	entry = choose_entry(number, theirs.sa_sigaction);
	*ours = substitute(entry, number, &theirs);
	__sigaction(number, ours, NULL);
	__sigaction(number, NULL, ours);
	return entry;
}

static void exchange_kept(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction wanted = action ? *action : (struct sigaction){ 0 }, before;
	const uint64_t mask = mask_change(SIG_BLOCK, UINT64_MAX);
	int entry;

	vb_lock(&lock);
	entry = take(number, &before);
	wanted.sa_flags |= before.sa_flags & RESTORER;
	translate(number, &before);
	if (action) {
		if (entry_of(&wanted) < 0)
			wanted = substitute(entry, number, &wanted);
		__sigaction(number, &wanted, NULL);
	}
	vb_unlock(&lock);
	mask_change(SIG_SETMASK, mask);
	if (old)
		*old = before;
}

/* The kernel applies SIG_DFL and SIG_IGN to other signals itself. */
static struct sigaction relay(int number, const struct sigaction *wanted)
{
	struct sigaction ours;

	if (entry_of(wanted) >= 0)
		return *wanted;
	ours = substitute((int)(entries_used[number]++ % ENTRIES), number, wanted);
	return is_function(wanted->sa_sigaction) ? ours : *wanted;
}

int vb_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	const bool vforked = process_is_vforked();
	struct sigaction ours;

	if (number < 1 || number >= NSIG)
		return vb_hidden_sigaction(number, action, old);
	if (is_fault_signal(number) && !vforked) {
		exchange_kept(number, action, old);
		return 0;
	}
	if (action && !vforked) {
		ours = relay(number, action);
		action = &ours;
	}
	if (vb_hidden_sigaction(number, action, old))
		return -1;
	if (old)
		translate(number, old);
	return 0;
}

void vb_signal_adopt(int number)
{
	struct sigaction theirs, ours, displaced;

	if (is_fault_signal(number)) {
		exchange_kept(number, NULL, NULL);
		return;
	}
	if (vb_hidden_sigaction(number, NULL, &theirs) || !is_function(theirs.sa_sigaction))
		return;
	ours = relay(number, &theirs);
	/* Another thread, or SA_RESETHAND, may have changed it meanwhile. */
	if (!vb_hidden_sigaction(number, &ours, &displaced) &&
	    displaced.sa_sigaction != theirs.sa_sigaction)
		vb_hidden_sigaction(number, &displaced, NULL);
}

static void forget_lock(void)
{
	lock = (struct vb_lock){ 0 };
}

static void take_first(void)
{
	const int saved_errno = errno;

	process_note_owner();
	vb_fork_watch_child(VB_FORK_SIGNALS, forget_lock);
	vb_signals_taken = true;
	for (int number = 1; number < NSIG && process_is_preloaded(); number++)
		vb_signal_adopt(number);
	errno = saved_errno;
}

void signals_take(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sigaction now;

	pthread_once(&once, take_first);
	for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
		if (!__sigaction(fault_signals[i], NULL, &now) && entry_of(&now) < 0)
			exchange_kept(fault_signals[i], NULL, NULL);
}

void vb_signals_before_exec(struct vb_exec_state *state)
{
	static const struct sigaction ignore = { .sa_handler = SIG_IGN };

	for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++) {
		struct sigaction theirs;

		__sigaction(fault_signals[i], NULL, &theirs);
		translate(fault_signals[i], &theirs);
		state->ignored[i] = theirs.sa_handler == SIG_IGN;
		if (state->ignored[i])
			__sigaction(fault_signals[i], &ignore, &state->ours[i]);
	}
	vb_mask_will_be_used();
}

void vb_signals_after_exec(const struct vb_exec_state *state)
{
	for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
		if (state->ignored[i])
			__sigaction(fault_signals[i], &state->ours[i], NULL);
}
