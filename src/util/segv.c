// SPDX-License-Identifier: BSD-2-Clause
/* A thread's side of SIGSEGV and SIGBUS. All of this may run in a signal handler. */
#include "util/segv.h"

#include <ucontext.h>

#include "util/guarded_copy.h"
#include "util/process.h"
#include "util/sigset.h"

VB_THREAD_LOCAL struct segv_thread segv_thread;

static VB_THREAD_LOCAL bool is_our_thread;
/* A child of vfork() that has blocked the borrowed signals: it shares these variables. */
static VB_THREAD_LOCAL pid_t reblocked_in;

static vb_emulator_fn *_Atomic emulators[VB_EMULATORS];
static _Atomic bool emulating;

void segv_unblock(void)
{
	const uint64_t blocked = mask_change(SIG_BLOCK, 0) & FAULT_SIGNALS;

	/* Before the unblocking, which delivers what is pending. */
	segv_thread.borrowed |= blocked;
	segv_thread.unblocked = true;
	if (!blocked)
		return;
	/* Nothing would tell us when the program wants its mask back. */
	if (!process_is_preloaded() && !is_our_thread)
		segv_thread.must_reblock = true;
	mask_change(SIG_UNBLOCK, blocked);
}

static void reblock(void)
{
	segv_thread.unblocked = false;
	if (segv_thread.borrowed)
		mask_change(SIG_BLOCK, segv_thread.borrowed);
	segv_thread.borrowed = 0;
}

void segv_end_guard(struct segv_guard *guard)
{
	if (!segv_thread.must_reblock)
		return;
	segv_thread.must_reblock = false;
	reblock();
	if (segv_thread.deferred & SIGNAL_BIT(SIGSEGV))
		signal_send_again(&guard->deferred[0], guard->deferred[0].si_code == SI_TKILL);
	if (segv_thread.deferred & SIGNAL_BIT(SIGBUS))
		signal_send_again(&guard->deferred[1], guard->deferred[1].si_code == SI_TKILL);
	segv_thread.deferred = 0;
}

void segv_adopt_thread(void)
{
	is_our_thread = true;
	segv_unblock();
}

void vb_mask_will_be_used(void)
{
	if (!segv_thread.borrowed || !process_is_vforked()) {
		reblock();
	} else if (reblocked_in != getpid()) {
		reblocked_in = getpid();
		mask_change(SIG_BLOCK, segv_thread.borrowed);
	}
}

void vb_mask_was_changed(void)
{
	/* What is emulated faults in the program's own code, where no guard comes first. */
	if (emulating && !process_is_vforked())
		segv_unblock();
}

void vb_mask_will_be_replaced(void)
{
	segv_thread.unblocked = false;
	segv_thread.borrowed = 0;
}

void vb_guarded_set_emulator(enum vb_emulated what, vb_emulator_fn *emulate)
{
	emulators[what] = emulate;
	emulating = true;
	if (process_is_preloaded())
		segv_unblock();
}

/* It is entered with the stack pointer of the access that faulted. */
#if defined(__x86_64__)
#define ANY_STACK __attribute__((force_align_arg_pointer))
#else
#define ANY_STACK
#endif

static ANY_STACK _Noreturn void jump(struct segv_guard *guard)
{
	segv_escape_to(guard->escape);
}

/*
 * Jumps once the handler has returned. Only that return restores the mask, the rounding mode, the
 * protection keys and an alternate stack that has disarmed itself.
 */
static void escape(struct segv_guard *guard, ucontext_t *context)
{
	segv_thread.guard = NULL;
#if defined(__x86_64__)
	context->uc_mcontext.gregs[REG_RDI] = (greg_t)guard;
	context->uc_mcontext.gregs[REG_RIP] = (greg_t)jump;
#elif defined(__aarch64__)
	context->uc_mcontext.regs[0] = (uintptr_t)guard;
	context->uc_mcontext.pc = (uintptr_t)jump;
#else
	mask_change(SIG_SETMASK, *mask_of(context));
	jump(guard);
#endif
}

/* Makes a signal that the program has blocked pending again. */
static void defer(const siginfo_t *info, ucontext_t *context)
{
	struct segv_guard *const guard = segv_thread.guard;

	if (guard) {
		guard->deferred[info->si_signo == SIGBUS] = *info;
		segv_thread.deferred |= SIGNAL_BIT(info->si_signo);
		segv_thread.must_reblock = true;
		return;
	}
	*mask_of(context) |= segv_thread.borrowed;
	reblock();
	signal_send_again(info, info->si_code == SI_TKILL);
}

bool segv_is_fault(const siginfo_t *info)
{
	return info->si_code > 0 && !(info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO);
}

void segv_take_default(const siginfo_t *info)
{
	static const struct sigaction by_default = { .sa_handler = SIG_DFL };

	__sigaction(info->si_signo, &by_default, NULL);
	/* Either way it comes on return, so the core file has the program's state and not ours. */
	if (!segv_is_fault(info)) {
		mask_change(SIG_BLOCK, SIGNAL_BIT(info->si_signo));
		signal_send_again(info, true);
	}
}

bool segv_absorb(const siginfo_t *info, ucontext_t *context)
{
	const bool blocked = segv_thread.borrowed & SIGNAL_BIT(info->si_signo);

	if (!segv_is_fault(info)) {
		if (blocked)
			defer(info, context);
		return blocked;
	}
	if (segv_thread.guard) {
		escape(segv_thread.guard, context);
		return true;
	}
	for (int what = 0; what < VB_EMULATORS; what++)
		if (emulators[what] && emulators[what](info, context))
			return true;
	if (!blocked || is_our_thread)
		return false;
	segv_take_default(info);
	return true;
}

void segv_run_in_emulator(void (*work)(void *argument), void *argument)
{
	const bool was_unblocked = segv_thread.unblocked;

	/* The handler's return restores the mask. */
	mask_change(SIG_SETMASK, ~FAULT_SIGNALS);
	segv_thread.unblocked = true;
	work(argument);
	segv_thread.unblocked &= was_unblocked;
}

void segv_call_handler(void (*handler)(int, siginfo_t *, void *), int number, siginfo_t *info,
		       ucontext_t *context)
{
	const struct segv_thread interrupted = segv_thread;
	const uint64_t in_kernel = *mask_of(context) & FAULT_SIGNALS;
	const uint64_t shown = in_kernel | interrupted.borrowed;

	segv_thread.guard = NULL;
	reblock();
	segv_thread = (struct segv_thread){ .in_handler = true };
	*mask_of(context) |= shown;
	vb_mask_was_changed();
	handler(number, info, context);
	segv_thread = interrupted;
	/* The return restores the mask of @context, which the handler may have changed. */
	if ((*mask_of(context) & FAULT_SIGNALS) == shown)
		*mask_of(context) ^= shown ^ in_kernel;
	else
		vb_mask_will_be_replaced();
}
