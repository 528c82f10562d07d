// SPDX-License-Identifier: BSD-2-Clause
/*
 * The program's signals beside our handler. Each story is run twice, without the device and with
 * it, and must see and end the same: what is right comes from Linux and glibc.
 */
#include <fpu_control.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "support/harness.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* sigaction() by a name that nobody interposes. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);
sighandler_t bsd_signal(int number, sighandler_t handler);

static int journal;
static bool with_device;
static struct endpoint *ep;
static volatile char *forbidden;
static sigjmp_buf resume;
static struct sigaction chained;
static char alternate_stack[256 * KIB];

/* The handlers here print and post, as they only interrupt the story's own calls. */
const char *__tsan_default_options(void)
{
	return "report_signal_unsafe=0:atexit_sleep_ms=0";
}

#define note(format, ...) dprintf(journal, format "\n", ##__VA_ARGS__)

/* Has the device touch memory that is gone. */
static void fail_work(void)
{
	if (!with_device)
		return;
	if (!ep) {
		ep = open_endpoint(.mr_access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND);
		assert_ok(mprotect(ep->buf, page_size(), PROT_NONE));
	}
	set_state(ep->qp, IBV_QPS_RESET);
	connect_locally(ep, ep);
	complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .length = 8);
}

static unsigned long word_of(const sigset_t *set)
{
	return set->__val[0];
}

static void note_mask(void)
{
	sigset_t mask, pending;

	assert_ok(pthread_sigmask(SIG_BLOCK, NULL, &mask) ?: sigpending(&pending));
	note("blocked %lx, pending %lx", word_of(&mask), word_of(&pending));
}

static void note_action(int number)
{
	struct sigaction action;

	assert_ok(sigaction(number, NULL, &action));
	note("handler %p, flags %x, mask %lx", action.sa_handler, action.sa_flags,
	     word_of(&action.sa_mask));
}

static void on_plain(int number)
{
	stack_t stack;

	assert_ok(sigaltstack(NULL, &stack));
	note("signal %d, on the alternate stack: %d", number, stack.ss_flags == SS_ONSTACK);
	note_mask();
	assert_ok(mprotect((void *)forbidden, 1, PROT_READ | PROT_WRITE));
}

static void on_detailed(int number, siginfo_t *info, void *context)
{
	note("code %d, ours: %d, interrupted mask %lx", info->si_code,
	     info->si_code > 0 ? info->si_addr == forbidden : info->si_pid == getpid(),
	     word_of(&((ucontext_t *)context)->uc_sigmask));
	on_plain(number);
}

static void on_first_of_chain(int number, siginfo_t *info, void *context)
{
	note("first of the chain");
	chained.sa_sigaction(number, info, context);
}

static void work_in_handler(int number)
{
	fail_work();
	on_plain(number);
	fail_work();
}

static void jump_out(int number)
{
	siglongjmp(resume, number);
}

static void fault(void)
{
	assert_ok(mprotect((void *)forbidden, 1, PROT_NONE));
	*forbidden = 1;
	note("survived");
}

static void install(int number, int flags)
{
	struct sigaction action = { .sa_sigaction = on_detailed, .sa_flags = flags };

	if (!(flags & SA_SIGINFO))
		action.sa_handler = on_plain;
	sigaddset(&action.sa_mask, SIGUSR2);
	sigaddset(&action.sa_mask, SIGKILL);
	assert_ok(sigaction(number, &action, NULL));
}

static void block_all(void)
{
	sigset_t all;

	sigfillset(&all);
	sigdelset(&all, SIGABRT); /* the harness's */
	sigdelset(&all, SIGALRM);
	assert_ok(sigprocmask(SIG_SETMASK, &all, NULL));
}

static void unblock_all(void)
{
	assert_ok(pthread_sigmask(SIG_SETMASK, &(sigset_t){ 0 }, NULL));
}

static void try_handler(int number)
{
	fail_work();
	note_action(number);
	if (number == SIGSEGV)
		fault();
	else
		raise(number);
	note_action(number);
	fail_work();
}

static const int signals[] = { SIGSEGV, SIGBUS, SIGUSR1 };

static void use_each_flag(void)
{
	static const int flags[] = { 0, SA_NODEFER, SA_ONSTACK, SA_RESTART, SA_RESETHAND };

	assert_ok(sigaltstack(&(stack_t){ alternate_stack, 0, sizeof(alternate_stack) }, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		for (size_t j = 0; j < 2 * ARRAY_SIZE(flags); j++) {
			install(signals[i], flags[j / 2] | (j % 2 ? SA_SIGINFO : 0));
			try_handler(signals[i]);
		}
	}
	fault();
}

static void use_each_call(void)
{
	static sighandler_t (*const calls[])(int, sighandler_t) = { signal, bsd_signal, ssignal,
								    sysv_signal, sigset };

	fail_work();
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(calls); j++) {
			note("was %p", calls[j](signals[i], on_plain));
			try_handler(signals[i]);
		}
		assert_ok(siginterrupt(signals[i], true));
		note("was %p", signal(signals[i], on_plain));
		note_action(signals[i]);
		note("was %p", sigset(signals[i], SIG_HOLD));
		fail_work();
		note("was %p", sigset(signals[i], SIG_DFL));
		note("was %p", signal(signals[i], SIG_ERR));
		assert_ok(sigignore(signals[i]));
		note_action(signals[i]);
		raise(signals[i]);
		fail_work();
	}
	note("%p %p %p", signal(SIGKILL, on_plain), signal(0, on_plain),
	     sysv_signal(NSIG, on_plain));
	fault();
}

static void chain_with(int (*call)(int, const struct sigaction *, struct sigaction *))
{
	const struct sigaction first = { .sa_sigaction = on_first_of_chain,
					 .sa_flags = SA_SIGINFO };

	install(SIGSEGV, SA_SIGINFO);
	fail_work();
	for (int round = 0; round < 6; round++) {
		assert_ok(call(SIGSEGV, &first, &chained));
		if (with_device)
			owned(ibv_reg_mr(ep->pd, alternate_stack, 1, 0));
		try_handler(SIGSEGV);
		assert_ok(call(SIGSEGV, &chained, NULL));
		try_handler(SIGSEGV);
	}
}

static void chain(void)
{
	chain_with(sigaction);
}

static void chain_unseen(void)
{
	chain_with(__sigaction);
}

/* As after exec: by the system call, which adds no flags. */
static void leave_untouched(void)
{
	assert_ok(syscall(SYS_rt_sigaction, SIGBUS, (long[4]){ 0 }, NULL, sizeof(long)));
	fail_work();
	note_action(SIGBUS);
}

static void send_by_default(void)
{
	fail_work();
	kill(getpid(), SIGBUS);
	pause();
}

static void fault_while_blocked(void)
{
	install(SIGSEGV, 0);
	block_all();
	fail_work();
	fault();
}

static void use_each_mask_call(void)
{
	fail_work();
	sighold(SIGSEGV);
	fail_work();
	note("%x", sigblock(0));
	fail_work();
	sigrelse(SIGSEGV);
	note("%x", sigblock(1 << (SIGSEGV - 1)));
	fail_work();
	note("%x", sigsetmask(1 << (SIGBUS - 1)));
	fail_work();
	note_mask();
}

static void send_while_blocked(void)
{
	install(SIGSEGV, SA_SIGINFO);
	install(SIGBUS, SA_SIGINFO);
	block_all();
	fail_work();
	raise(SIGSEGV);
	note("sent");
	fail_work();
	note_mask();
	unblock_all();
}

static void wait_for_sent_signal(void)
{
	sigset_t bus = { 0 };
	siginfo_t info;

	block_all();
	fail_work();
	kill(getpid(), SIGBUS);
	fail_work();
	sigaddset(&bus, SIGBUS);
	assert_int_equal(sigwaitinfo(&bus, &info), SIGBUS);
	note("code %d, ours: %d", info.si_code, info.si_pid == getpid());
}

static void work_under_sa_mask(void)
{
	struct sigaction action = { .sa_handler = work_in_handler };

	sigaddset(&action.sa_mask, SIGSEGV);
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	fail_work();
	assert_ok(sigaction(SIGUSR2, &action, NULL));
	raise(SIGUSR1);
	raise(SIGUSR2);
	signal(SIGSEGV, work_in_handler);
	fault();
	note_mask();
	install(SIGUSR1, SA_SIGINFO);
	sighold(SIGSEGV);
	fail_work();
	raise(SIGUSR1);
	fail_work();
	note_mask();
}

static void jump_between_masks(void)
{
	static volatile bool again;
	ucontext_t context;

	block_all();
	if (!sigsetjmp(resume, true)) {
		unblock_all();
		fail_work();
		siglongjmp(resume, 1);
	}
	fail_work();
	note_mask();
	getcontext(&context);
	if (!again) {
		again = true;
		unblock_all();
		fail_work();
		setcontext(&context);
	}
	fail_work();
	note_mask();
	unblock_all();
	signal(SIGSEGV, jump_out);
	fail_work();
	if (!sigsetjmp(resume, false))
		fault();
	fail_work();
	note_mask();
}

static void *posix_thread(void *unused)
{
	fail_work();
	note_mask();
	return unused;
}

static void start_thread_while_blocked(void)
{
	pthread_t thread;

	block_all();
	fail_work();
	assert_ok(pthread_create(&thread, NULL, posix_thread, NULL) ?: pthread_join(thread, NULL));
	fail_work();
	note_mask();
}

#define GREP "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"

static void *do_nothing(void *unused)
{
	return unused;
}

static void start_programs(void)
{
	char *const arguments[] = { GREP, NULL };
	pthread_t thread;
	pid_t child;

	/* Under make we inherit SIG_IGN for a signal of glibc's, which any first thread ends. */
	assert_ok(pthread_create(&thread, NULL, do_nothing, NULL) ?: pthread_join(thread, NULL));
	dup2(journal, STDOUT_FILENO);
	install(SIGSEGV, 0);
	block_all();
	fail_work();
	assert_ok(posix_spawnp(&child, "grep", NULL, NULL, arguments, environ));
	await_child(child);

	fail_work();
	if (!(child = fork())) {
		note_mask();
		note_action(SIGSEGV);
		_exit(0);
	}
	await_child(child);

	/* As Python's subprocess does. */
	if (!(child = vfork())) { /* NOLINT(bugprone-unsafe-functions) */
		signal(SIGSEGV, SIG_DFL);
		unblock_all();
		_exit(execvp("grep", arguments));
	}
	await_child(child);
	note_action(SIGSEGV);
	note_mask();

	signal(SIGSEGV, SIG_IGN);
	note("%d", execl("/", "/", NULL));
	fail_work();
	execlp("grep", GREP, NULL);
}

/* Recurses until the stack ends. */
static __attribute__((noinline)) int descend(volatile char *above)
{
	volatile char frame[512] = { *above };

	return forbidden ? descend(frame) + frame[1] : 0;
}

static void overflow_the_stack(void)
{
	const struct sigaction action = { .sa_handler = jump_out, .sa_flags = SA_ONSTACK };

	assert_ok(setrlimit(RLIMIT_STACK, &(struct rlimit){ MIB, MIB }));
	assert_ok(sigaltstack(&(stack_t){ alternate_stack, 0, sizeof(alternate_stack) }, NULL));
	fail_work();
	assert_ok(sigaction(SIGSEGV, &action, NULL));
	if (!sigsetjmp(resume, true))
		descend("");
	note("caught");
	fail_work();
	signal(SIGSEGV, SIG_DFL);
	descend("");
}

static void keep_the_rounding_mode(void)
{
	fpu_control_t mode = (fpu_control_t)(_FPU_DEFAULT ^
					     0x400400); /* a bit of it on x86-64, and on aarch64 */

	_FPU_SETCW(mode);
	fail_work();
	_FPU_GETCW(mode);
	note("%x", mode);
}

static const struct story {
	const char *name;
	void (*run)(void);
	int ends_by;
	bool unlike_linux_in_tsan; /* which calls handlers with a mask and flags of its own */
} stories[] = {
	{ "each flag of sigaction", use_each_flag, SIGSEGV, true },
	{ "each call that installs", use_each_call, SIGSEGV, true },
	{ "each call that blocks", use_each_mask_call },
	{ "a chain of handlers", chain, 0, true },
	{ "a chain that is installed unseen", chain_unseen, 0, true },
	{ "an action that was never set", leave_untouched, 0, true },
	{ "a signal that is sent", send_by_default, SIGBUS },
	{ "a fault while blocked", fault_while_blocked, SIGSEGV },
	{ "a signal that is sent while blocked", send_while_blocked, 0, true },
	{ "sigwaitinfo", wait_for_sent_signal },
	{ "work inside handlers", work_under_sa_mask, 0, true },
	{ "jumps", jump_between_masks, 0, true },
	{ "a new thread", start_thread_while_blocked },
	{ "fork and exec", start_programs, 0, true },
	{ "a stack overflow", overflow_the_stack, SIGSEGV, true },
	{ "the rounding mode", keep_the_rounding_mode },
};

static void run_story(const struct story *story, char *text, size_t room)
{
	int status;
	pid_t child;

	journal = memfd_create("journal", 0);
	child = fork_bound();
	if (!child) {
		alarm(DEADLINE_MS / 1000);
		assert_ok(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
		signal(SIGSEGV, SIG_DFL);
		signal(SIGBUS, SIG_DFL);
		story->run();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_in_range(pread(journal, text, room, 0), 0, room - 1);
	assert_int_equal(status & ~WCOREFLAG, story->ends_by);
}

TEST_EACH(work_fails_cleanly_and_the_program_sees_no_difference, stories)
{
	static char without[16 * KIB], with[16 * KIB];

	setenv("VERBATIM_QUIET", "1", 1);
	forbidden = owned_pages(1);
	with_device = true;
	run_story(row, with, sizeof(with));
	if (THREAD_SANITIZED && row->unlike_linux_in_tsan)
		return;
	with_device = false;
	run_story(row, without, sizeof(without));
	assert_string_equal(with, without);
}

static atomic_int storm_rounds = 2000;

static void use_the_mask(int number)
{
	(void)number;
	sigblock(0);
}

static void *raise_a_storm(void *victim)
{
	for (; storm_rounds; sched_yield()) {
		signal(SIGSEGV, storm_rounds % 2 ? SIG_DFL : jump_out);
		signal(SIGUSR1, use_the_mask);
		pthread_kill(*(pthread_t *)victim, SIGUSR1);
	}
	return NULL;
}

TEST(handlers_may_come_and_go_and_run_during_work)
{
	pthread_t self = pthread_self(), storm;

	setenv("VERBATIM_QUIET", "1", 1);
	with_device = true;
	fail_work();
	assert_ok(pthread_create(&storm, NULL, raise_a_storm, &self));
	assert_ok(sighold(SIGSEGV));
	for (; storm_rounds; storm_rounds--) {
		fail_work();
		assert_true(sigblock(0) & 1 << (SIGSEGV - 1));
	}
	assert_ok(pthread_join(storm, NULL));
}

static void *work_on_a_small_stack(void *unused)
{
	fail_work();
	return unused;
}

TEST(the_smallest_stack_is_enough_for_a_fault_and_its_explanation)
{
	pthread_attr_t attr;
	pthread_t thread;

	with_device = true;
	fail_work();
	capture_stderr();
	assert_ok(pthread_attr_init(&attr));
	assert_ok(pthread_attr_setstacksize(&attr, SANITIZED ? MIB : (size_t)PTHREAD_STACK_MIN));
	assert_ok(pthread_create(&thread, &attr, work_on_a_small_stack, NULL));
	assert_ok(pthread_join(thread, NULL) ?: pthread_attr_destroy(&attr));
	assert_contains(captured_stderr(), "local protection error");
}
