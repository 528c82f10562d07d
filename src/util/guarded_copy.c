// SPDX-License-Identifier: BSD-2-Clause
/* Touching the program's memory without crashing it. */
#include "util/guarded_copy.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include "util/barrier.h"
#include "util/bulk_copy.h"

static VB_THREAD_LOCAL sigjmp_buf *volatile escape;
static struct sigaction before_segv, before_bus;
static bool (*_Atomic emulator)(const siginfo_t *info, void *context);

/* NULL unless the program runs under ThreadSanitizer: libc's memcpy(), past its interceptor. */
static void *(*unseen_memcpy)(void *to, const void *from, size_t length);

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
	sigjmp_buf *to = escape;

	if (to && info->si_code > 0) {
		escape = NULL;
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

extern void __tsan_init(void) __attribute__((weak));

static void install(void)
{
	const struct sigaction action = {
		.sa_sigaction = on_fault,
		.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART,
	};

	sigaction(SIGSEGV, &action, &before_segv);
	sigaction(SIGBUS, &action, &before_bus);
	if (__tsan_init)
		unseen_memcpy = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "memcpy");
}

void vb_guarded_copy_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
}

/* A macro, because the function that calls sigsetjmp() must stay on the stack. */
#define RETURN_GUARDED(statement)                                                                 \
	do {                                                                                      \
		sigjmp_buf here;                                                                  \
                                                                                                  \
		if (unlikely(sigsetjmp(here, 0)))                                                 \
			return false;                                                             \
		escape = &here;                                                                   \
		atomic_signal_fence(memory_order_seq_cst); /* the guard, then the access */       \
		statement;                                                                        \
		atomic_signal_fence(memory_order_seq_cst); /* the access, then the guard's end */ \
		escape = NULL;                                                                    \
		return true;                                                                      \
	} while (0)

bool vb_guarded(void (*work)(void *argument), void *argument)
{
	RETURN_GUARDED(work(argument));
}

static inline void copy(void *to, const void *from, size_t length)
{
	if (unlikely(unseen_memcpy))
		unseen_memcpy(to, from, length);
	else
		vb_bulk_copy(to, from, length);
}

bool vb_guarded_copy(void *to, const void *from, size_t length)
{
	RETURN_GUARDED(copy(to, from, length));
}

static VB_DMA void place_word(void *to, const void *from)
{
	uint64_t word;

	memcpy(&word, from, sizeof(word));
	vb_store_release((_Atomic uint64_t *)to, word);
}

/* memcpy() may store in any order, and some bytes twice. */
static VB_DMA VB_NOINLINE void place(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t done = length - vb_final_bytes((uintptr_t)to, length);

	if (done)
		copy(to, from, done);
	/* The stores below release: whoever sees one of them sees all the bytes before it. */
	if (length - done >= sizeof(uint64_t) && !((uintptr_t)(to + done) % sizeof(uint64_t))) {
		place_word(to + done, from + done);
		done += sizeof(uint64_t);
	}
	if (length - done >= sizeof(uint32_t) && !((uintptr_t)(to + done) % sizeof(uint32_t))) {
		uint32_t word;

		memcpy(&word, from + done, sizeof(word));
		vb_store_release((_Atomic uint32_t *)(to + done), word);
		done += sizeof(word);
	}
	for (; done < length; done++)
		vb_store_release((_Atomic uint8_t *)(to + done), from[done]);
}

bool vb_guarded_place(void *to, const void *from, size_t length)
{
	if (length == sizeof(uint64_t) && !((uintptr_t)to % sizeof(uint64_t)))
		RETURN_GUARDED(place_word(to, from));
	RETURN_GUARDED(place(to, from, length));
}
