// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's calls that change a signal's action, or that show, change or pass on a thread's
 * mask: see util/sigaction.h and util/segv.h. Until the device is used they only pass the call on.
 */
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <threads.h>

#include "util/journal.h"
#include "util/preload/wrap.h"
#include "util/process.h"
#include "util/segv.h"
#include "util/sigaction.h"
#include "util/sigset.h"

static _Atomic uint64_t interrupting; /* the signals for which signal() omits SA_RESTART */

/* After a call that was passed on. Another thread may have opened the device meanwhile. */
static void note_installed(int number)
{
	if (vb_signals_taken)
		vb_signal_adopt(number);
}

WRAP(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old))
{
	if (vb_signals_taken)
		return vb_sigaction(number, action, old);
	if (next_sigaction()(number, action, old))
		return -1;
	note_installed(number);
	return 0;
}

int vb_hidden_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	return next_sigaction()(number, action, old);
}

/* What signal() does under its other names differs by @flags. */
static sighandler_t set_handler(sighandler_t (*next)(int, sighandler_t), int number,
				sighandler_t handler, int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags }, old;

	if (!vb_signals_taken || handler == SIG_ERR) {
		handler = next(number, handler);
		if (handler != SIG_ERR)
			note_installed(number);
		return handler;
	}
	if (flags & SA_RESTART) {
		if (sigaddset(&action.sa_mask, number))
			return SIG_ERR;
		if (interrupting & SIGNAL_BIT(number))
			action.sa_flags = 0;
	}
	return vb_sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

#define SET_HANDLER(name, flags)                                           \
	WRAP(sighandler_t, name, (int number, sighandler_t handler))       \
	{                                                                  \
		return set_handler(next_##name(), number, handler, flags); \
	}

#define SYSV_FLAGS (SA_RESETHAND | SA_NODEFER | SA_INTERRUPT)

SET_HANDLER(signal, SA_RESTART)
SET_HANDLER(bsd_signal, SA_RESTART)
SET_HANDLER(ssignal, SA_RESTART)
SET_HANDLER(sysv_signal, SYSV_FLAGS)
SET_HANDLER(__sysv_signal, SYSV_FLAGS)

WRAP(int, sigignore, (int number))
{
	if (!vb_signals_taken)
		return next_sigignore()(number);
	return vb_sigaction(number, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

WRAP(int, siginterrupt, (int number, int interrupts))
{
	if (next_siginterrupt()(number, interrupts))
		return -1;
	if (interrupts)
		interrupting |= SIGNAL_BIT(number);
	else
		interrupting &= ~SIGNAL_BIT(number);
	return 0;
}

#define USE_MASK_AT(version, type, name, parameters, arguments) \
	WRAP_AT(version, type, name, parameters)                \
	{                                                       \
		type result;                                    \
                                                                \
		if (!vb_signals_taken)                          \
			return next_##name() arguments;         \
		vb_mask_will_be_used();                         \
		result = next_##name() arguments;               \
		vb_mask_was_changed();                          \
		return result;                                  \
	}

#define USE_MASK(...) USE_MASK_AT(NULL, __VA_ARGS__)

/* It waits for its child too, as those of exits.c do. */
WRAP(int, system, (text command))
{
	const bool taken = vb_signals_taken;
	int status;

	if (taken)
		vb_mask_will_be_used();
	status = next_system()(command);
	if (taken)
		vb_mask_was_changed();
	vb_journal_note_child(0, command ? status : 0);
	return status;
}

/* Before glibc 2.36 dlsym finds the oldest posix_spawn, which runs a bad program as a script. */
#if defined(__x86_64__)
#define SPAWN_VERSION "GLIBC_2.15"
#else
#define SPAWN_VERSION NULL
#endif

/* clang-format off */
USE_MASK(int, sigprocmask, (int how, const void *set, void *old), (how, set, old))
USE_MASK(int, pthread_sigmask, (int how, const void *set, void *old), (how, set, old))
USE_MASK(int, sigblock, (int mask), (mask))
USE_MASK(int, sigsetmask, (int mask), (mask))
USE_MASK(int, siggetmask, (void), ())
USE_MASK(int, sighold, (int number), (number))
USE_MASK(int, sigrelse, (int number), (number))
USE_MASK(int, sigsuspend, (const void *set), (set))
USE_MASK(int, setcontext, (const void *context), (context))
USE_MASK(int, swapcontext, (void *old, const void *context), (old, context))
USE_MASK(void *, popen, (text command, text mode), (command, mode))
USE_MASK_AT(SPAWN_VERSION, int, posix_spawn,
	    (void *pid, text path, void *files, void *attr, text *argv, text *envp),
	    (pid, path, files, attr, argv, envp))
USE_MASK_AT(SPAWN_VERSION, int, posix_spawnp,
	    (void *pid, text file, void *files, void *attr, text *argv, text *envp),
	    (pid, file, files, attr, argv, envp))
/* clang-format on */

/* A new thread inherits its creator's mask, or takes one from its attributes. */
#define START_THREAD(name, result_type, no_memory, parameters, ...)           \
	struct name##_launch {                                                \
		result_type (*run)(void *argument);                           \
		void *argument;                                               \
	};                                                                    \
                                                                              \
	static result_type name##_begin(void *given)                          \
	{                                                                     \
		struct name##_launch launch = *(struct name##_launch *)given; \
                                                                              \
		free(given);                                                  \
		vb_mask_was_changed();                                        \
		return launch.run(launch.argument);                           \
	}                                                                     \
                                                                              \
	WRAP(int, name, parameters)                                           \
	{                                                                     \
		struct name##_launch *launch;                                 \
		int result;                                                   \
                                                                              \
		if (!vb_signals_taken)                                        \
			return next_##name()(__VA_ARGS__, run, argument);     \
		launch = malloc(sizeof(*launch));                             \
		if (!launch)                                                  \
			return no_memory;                                     \
		*launch = (struct name##_launch){ run, argument };            \
		vb_mask_will_be_used();                                       \
		result = next_##name()(__VA_ARGS__, name##_begin, launch);    \
		vb_mask_was_changed();                                        \
		if (result)                                                   \
			free(launch);                                         \
		return result;                                                \
	}

/* clang-format off */
START_THREAD(pthread_create, void *, EAGAIN,
	     (void *thread, const void *attr, void *(*run)(void *), void *argument), thread, attr)
START_THREAD(thrd_create, int, thrd_nomem, (void *thread, int (*run)(void *), void *argument), thread)
/* clang-format on */

/* By a call that nobody else stands in for. */
bool vb_precedes_libc(void)
{
	return dlsym(RTLD_DEFAULT, "sigrelse") == (void *)wrap_sigrelse;
}

WRAP(sighandler_t, sigset, (int number, sighandler_t handler))
{
	const struct sigaction action = { .sa_handler = handler };
	const bool holds = handler == SIG_HOLD;
	sigset_t one, blocked;
	struct sigaction old;

	if (!vb_signals_taken)
		return next_sigset()(number, handler);
	sigemptyset(&one);
	if (sigaddset(&one, number) || wrap_sigaction(number, holds ? NULL : &action, &old) ||
	    wrap_sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &one, &blocked))
		return SIG_ERR;
	return sigismember(&blocked, number) ? SIG_HOLD : old.sa_handler;
}

/* In glibc each of these restores the mask, if one was saved. */
#define JUMP(name)                                            \
	WRAP(void, name, (sigjmp_buf to, int value))          \
	{                                                     \
		if (vb_signals_taken && to->__mask_was_saved) \
			vb_mask_will_be_replaced();           \
		next_##name()(to, value);                     \
	}

JUMP(siglongjmp)
JUMP(longjmp)
JUMP(_longjmp)
JUMP(__longjmp_chk)

#define EXEC(name, parameters, arguments)               \
	WRAP(int, name, parameters)                     \
	{                                               \
		struct vb_exec_state state;             \
                                                        \
		if (!vb_signals_taken)                  \
			return next_##name() arguments; \
		vb_signals_before_exec(&state);         \
		next_##name() arguments;                \
		vb_signals_after_exec(&state);          \
		return -1;                              \
	}

/* clang-format off */
EXEC(execv, (text path, text *argv), (path, argv))
EXEC(execve, (text path, text *argv, text *envp), (path, argv, envp))
EXEC(execvp, (text file, text *argv), (file, argv))
EXEC(execvpe, (text file, text *argv, text *envp), (file, argv, envp))
EXEC(fexecve, (int fd, text *argv, text *envp), (fd, argv, envp))
#if __GLIBC_PREREQ(2, 34)
EXEC(execveat, (int at, text path, text *argv, text *envp, int flags), (at, path, argv, envp, flags))
#endif
/* clang-format on */

/* A list of arguments cannot be passed on, so these go to the calls that take an array. */
#define EXEC_LIST(name, call)                                            \
	int wrap_##name(text path, text first, ...) __asm__(#name);      \
	int wrap_##name(text path, text first, ...)                      \
	{                                                                \
		size_t count = 0;                                        \
		va_list rest;                                            \
		text *argv;                                              \
		int result;                                              \
                                                                         \
		va_start(rest, first);                                   \
		for (text next = first; next; next = va_arg(rest, text)) \
			count++;                                         \
		va_end(rest);                                            \
		argv = alloca((count + 1) * sizeof(*argv));              \
		argv[0] = first;                                         \
		va_start(rest, first);                                   \
		for (size_t i = 1; i <= count; i++)                      \
			argv[i] = va_arg(rest, text);                    \
		result = call;                                           \
		va_end(rest);                                            \
		return result;                                           \
	}

EXEC_LIST(execl, wrap_execv(path, argv))
EXEC_LIST(execlp, wrap_execvp(path, argv))
EXEC_LIST(execle, wrap_execve(path, argv, va_arg(rest, text *)))
