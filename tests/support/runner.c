// SPDX-License-Identifier: BSD-2-Clause
/* Runs each registered case under cmocka, in a process of its own. */
#include "harness.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MAX_CASES 1024
#define CASE_SECONDS 120
#define EXIT_SKIPPED 77

struct run {
	struct test_case test;
	unsigned int variant;
	char name[160];
};

/* Shared with the case's processes. File names are literals, at one address in all of them. */
struct place {
	const char *_Atomic file;
	atomic_int line;
};

static const struct {
	unsigned int flag;
	const char *suffix;
} variants[] = {
	{ 0, "" },
	{ ALSO_ETHERNET, " (ethernet)" },
	{ ALSO_GENERIC, " (generic)" },
	{ ALSO_WITHOUT_PROCESS_VM, " (without process_vm)" },
};

/* cmocka takes these over; a case gets the sanitizers' handlers back. */
static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS };
static struct sigaction crash_actions[ARRAY_SIZE(crash_signals)];

static struct run runs[MAX_CASES];
static size_t run_count;
static struct place *places;

void register_test(struct test_case test)
{
	for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
		if (variants[i].flag & ~test.variants)
			continue;
		assert_true(run_count < MAX_CASES);

		struct run *run = &runs[run_count++];

		run->test = test;
		run->variant = variants[i].flag;
		snprintf(run->name, sizeof(run->name), "%s%s%s%s", test.name,
			 test.row_name ? ": " : "", test.row_name ? test.row_name : "",
			 variants[i].suffix);
	}
}

void note_place(const char *file, int line)
{
	if (!places)
		return;
	atomic_store_explicit(&places[my_rank()].file, file, memory_order_relaxed);
	atomic_store_explicit(&places[my_rank()].line, line, memory_order_relaxed);
}

bool on_mlx5(void)
{
	return strcmp(getenv("VERBATIM_MODEL") ?: "mlx5", "mlx5") == 0;
}

void skip_test(const char *reason)
{
	print_message("skipped: %s\n", reason);
	_exit(EXIT_SKIPPED);
}

static void on_failed_assertion(int signal_number)
{
	(void)signal_number;
	abandon_stderr_capture();
	(void)!write(STDERR_FILENO, "\n", 1);
	if (is_peer())
		kill(getppid(), SIGKILL);
	_exit(EXIT_FAILURE);
}

static _Noreturn void run_in_this_process(const struct run *run)
{
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], &crash_actions[i], NULL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	signal(SIGABRT, on_failed_assertion);
	alarm(CASE_SECONDS);

	if (run->variant == ALSO_ETHERNET)
		setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	if (run->variant == ALSO_GENERIC || run->test.variants & ONLY_GENERIC)
		setenv("VERBATIM_MODEL", "generic", 1);
	if (run->variant == ALSO_WITHOUT_PROCESS_VM)
		deny_process_vm();

	run->test.run(run->test.row);

	peers_finish();
	destroy_all_owned();
	peers_reap();
	exit(EXIT_SUCCESS);
}

static void run_case(void **state)
{
	int status;
	pid_t pid;

	memset(places, 0, MAX_RANKS * sizeof(*places));
	pid = fork_bound();
	if (!pid)
		run_in_this_process(*state);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	if (!status)
		return;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();

	for (int rank = 0; rank < MAX_RANKS; rank++)
		if (places[rank].file)
			print_error("%s:%d: last noted by process %d\n", places[rank].file,
				    places[rank].line, rank);
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
		fail_msg("the case ended by signal: %s", strsignal(WTERMSIG(status)));
	fail();
}

/* Weak, so that a program with its own main() can use the other helpers. */
__attribute__((weak)) int main(int argc, char **argv)
{
	static struct CMUnitTest tests[MAX_CASES];

	places = mmap(NULL, MAX_RANKS * sizeof(*places), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(places, MAP_FAILED);
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], NULL, &crash_actions[i]);
	for (size_t i = 0; i < run_count; i++)
		tests[i] = (struct CMUnitTest){
			.name = runs[i].name,
			.test_func = run_case,
			.initial_state = &runs[i],
		};
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests(argv[0], tests, run_count, NULL, NULL) != 0;
}
