// SPDX-License-Identifier: BSD-2-Clause
/* verbatim sweep: counts what can fail in a command, and runs it again for each. */
#include "cli/sweep.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "util/clock.h"
#include "util/settings.h"

enum {
	MAX_JOBS = 256,
	SURVEY_ROOM = 8192,
	SPARE_ROOM = 256, /* in later journals, for processes that a failure starts */
	TIMEOUT_FACTOR = 5
};

#define FIRST_TIMEOUT (600 * VB_SEC)
#define LEAST_TIMEOUT (20 * VB_SEC)
/* A server may outlive the script that has started it, and crash as its client leaves. */
#define GRACE (250 * VB_MSEC)

static const char *completions, *timeout_text, *jobs_text, *limit_text, *junit;

/* The faults to try: for each entry of the first run's journal, its chances in turn. */
struct plan {
	const struct vb_journal *survey;
	bool has_many_processes;
	uint64_t limit;
	const struct vb_entry *entry;
	uint64_t chances, nth;
};

static const char *call_of(const struct vb_entry *entry)
{
	return completions ? NULL : strchr(entry->text, '=') + 1;
}

/* The name of a call may stand for another too, whose chances then count. */
static uint64_t count_chances(const struct plan *plan, const struct vb_entry *entry)
{
	uint64_t count = 0;

	if (completions)
		return entry->number;
	vb_journal_for_each(other, plan->survey, VB_ENTRY_CHANCES)
		if (other->instance == entry->instance && !strcmp(other->process, entry->process) &&
		    vb_call_matches(call_of(entry), call_of(other)))
			count += other->number;
	return count;
}

/* What process= would take for a pattern, a separator or an id stands for any character. */
static char *select_process(const struct vb_entry *entry)
{
	char name[VB_FAULT_NAME_BYTES];
	const bool is_cut =
		snprintf(name, sizeof(name) - 1, "%s", entry->process) >= (int)sizeof(name) - 1;

	for (char *c = name; *c; c++)
		if (!isalpha((unsigned char)*c) &&
		    (c == name || !(isdigit(*c) || strchr("+-._", *c))))
			*c = '?';
	return format_string(",process=%s%s,instance=%u", name, is_cut || !*name ? "*" : "",
			     entry->instance);
}

static bool take_next(struct plan *plan, struct trial *trial)
{
	char *process;

	if (plan->nth == vb_min(plan->chances, plan->limit)) {
		const struct vb_entry *next =
			vb_journal_next(plan->survey, VB_ENTRY_CHANCES, plan->entry);

		if (!next)
			return false;
		plan->entry = next;
		plan->chances = count_chances(plan, next);
		plan->nth = 0;
	}
	process = plan->has_many_processes ? select_process(plan->entry) : NULL;
	*trial = (struct trial){
		.fault = format_string("%s,nth=%" PRIu64 "%s", plan->entry->text, ++plan->nth,
				       process ?: ""),
		.is_call = !completions,
		.forgiven = !completions && vb_call_cleans_up(call_of(plan->entry)),
	};
	free(process);
	return true;
}

static size_t count_trials(const struct plan *plan)
{
	size_t count = 0;

	vb_journal_for_each(entry, plan->survey, VB_ENTRY_CHANCES) {
		const uint64_t chances = count_chances(plan, entry);

		count += vb_min(chances, plan->limit);
		if (chances > plan->limit && !completions)
			fprintf(stderr,
				"verbatim: of %" PRIu64 " calls of %s, only the first %" PRIu64
				" are failed; see --limit\n",
				chances, call_of(entry), plan->limit);
	}
	return count;
}

static size_t count_processes(const struct vb_journal *survey)
{
	size_t count = 0;

	vb_journal_for_each(process, survey, VB_ENTRY_PROCESS)
		count++;
	return count;
}

static sigset_t awaited;
static int interruption;

/* Returns the next of @trials that ends, or NULL if none runs. */
static struct trial *await_trial(struct trial *trials, size_t count)
{
	for (;;) {
		bool any = false;
		int number;

		for (struct trial *trial = trials; trial != trials + count; trial++) {
			if (trial->supervisor && interruption)
				kill(trial->supervisor, SIGTERM);
			if (trial->supervisor && waitpid(trial->supervisor, NULL, WNOHANG))
				return trial;
			any |= !!trial->supervisor;
		}
		if (!any)
			return NULL;
		number = sigwaitinfo(&awaited, NULL);
		if (number > 0 && number != SIGCHLD)
			interruption = number;
	}
}

static void finish(const struct trial *trial)
{
	if (trial->outcome->is_complete)
		report_trial(trial);
	else if (!interruption)
		die(EXIT_USAGE, "a run was cut short: %s",
		    *trial->outcome->cause ? trial->outcome->cause : "its supervisor was killed");
}

static void run_plan(struct plan *plan, const struct sweep *sweep, const struct trial *survey,
		     size_t jobs, size_t planned)
{
	struct trial trials[MAX_JOBS] = { 0 }, *ended, next;

	for (size_t i = 0; i < jobs && take_next(plan, &trials[i]); i++)
		trial_start(&trials[i], sweep, survey);
	trial_remove_files(survey);
	for (report_progress(planned); (ended = await_trial(trials, jobs));
	     report_progress(planned)) {
		next = (struct trial){ 0 };
		if (ended->outcome->is_complete && !interruption && take_next(plan, &next))
			trial_start(&next, sweep, ended);
		finish(ended);
		trial_release(ended);
		*ended = next;
	}
}

/* A sweep of a command that does not work, or does no RDMA, would pass and prove nothing. */
static void check_survey(const struct trial *survey, const char *program)
{
	const int status = survey->outcome->exit_status;
	const bool is_empty = !vb_journal_next(survey->journal, VB_ENTRY_CHANCES, NULL);
	const bool is_full = survey->journal->used > survey->journal->room;

	if (status || is_empty || is_full)
		trial_remove_files(survey);
	if (status) {
		print_output(stderr, survey->outcome);
		die(status == EXIT_NOT_FOUND || status == EXIT_CANNOT_EXECUTE ? status : EXIT_USAGE,
		    "%s fails with no fault, with status %d; mend that first", program, status);
	}
	if (is_empty)
		die(EXIT_USAGE, "%s has made no %s, so there is nothing to fail", program,
		    completions ? "request" : "RDMA call");
	if (is_full)
		die(EXIT_USAGE,
		    "%s has more than %d kinds of calls and QPs in its processes; sweep a part of it",
		    program, SURVEY_ROOM);
}

static void prepare_environment(void)
{
	/* ASan would end a crash like any error. The user's own options come later, and win. */
	char *asan =
		format_string("abort_on_error=1:detect_leaks=0:%s", getenv("ASAN_OPTIONS") ?: "");

	set_variable("ASAN_OPTIONS", asan);
	free(asan);
	/* A pipe can be read only once. */
	if (vb_settings()->topology) {
		require_fabric();
		hold_topology();
	}
}

static void block_signals(struct sweep *sweep)
{
	sigset_t more;

	sigprocmask(SIG_BLOCK, NULL, &sweep->first_mask);
	awaited = block_ending_signals();
	sigaddset(&awaited, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	more = awaited;
	sigaddset(&more, SIGTERM);
	sigprocmask(SIG_BLOCK, &more, NULL);
}

static int sweep_main(char **command)
{
	const uint64_t timeout =
		timeout_text ? parse_time_option("timeout", timeout_text, VB_MSEC, 86400 * VB_SEC)
			     : 0;
	const size_t jobs = parse_count_option("jobs", jobs_text ?: "1", MAX_JOBS);
	const char *usual_limit = completions ? "4" : "1000";
	const enum vb_fault_kind kind = completions ? VB_FAULT_WC_ERROR : VB_FAULT_CALL;
	struct plan plan = { .limit = parse_count_option("limit", limit_text ?: usual_limit,
							 UINT32_MAX) };
	struct sweep sweep = { command, .timeout = timeout ?: FIRST_TIMEOUT, .grace = GRACE,
			       .journal_room = SURVEY_ROOM, .surveyed = VB_BIT(kind) };
	struct trial survey = { 0 };
	size_t planned = 1, failures;

	if (!*command)
		die(EXIT_USAGE, "sweep needs a command: verbatim sweep [OPTIONS] -- COMMAND...");
	if (!*(getenv("VERBATIM_CHECK") ?: ""))
		set_variable("VERBATIM_CHECK", "1");
	report_begin(command, junit);
	prepare_environment();
	block_signals(&sweep);
	trial_start(&survey, &sweep, NULL);
	await_trial(&survey, 1);
	finish(&survey);
	if (!interruption && survey.outcome->verdict == PASSED) {
		check_survey(&survey, *command);
		plan.survey = survey.journal;
		plan.has_many_processes = count_processes(survey.journal) > 1;
		planned += count_trials(&plan);
		sweep.timeout = timeout
					?: vb_max(LEAST_TIMEOUT,
						  (uint64_t)(TIMEOUT_FACTOR *
							     survey.outcome->seconds * VB_SEC));
		sweep.grace = survey.outcome->left_processes ? 0 : GRACE;
		sweep.journal_room = 3 * count_processes(survey.journal) + SPARE_ROOM;
		sweep.surveyed = 0;
		run_plan(&plan, &sweep, &survey, jobs, planned);
	}
	trial_release(&survey);
	failures = report_end(planned);
	if (interruption) {
		fflush(stdout);
		raise(interruption);
		sigprocmask(SIG_UNBLOCK, &awaited, NULL);
	}
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand sweep_subcommand = {
	.name = "sweep",
	.operands = "-- COMMAND...",
	.summary = "Fail each control call of a command in turn, and find its unhandled errors.",
	.help = "Each run has a fabric of its own, and --check unless --check=0 is given. A run that "
		"crashes, hangs or draws an error from --check is reported with the --fault that "
		"repeats it, and makes the exit status 1. A clean error exit is fine.",
	.options = ALL_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "completions", NULL, &completions,
			  "Fail the first sends and receives of each QP instead." },
			{ "timeout", "TIME", &timeout_text,
			  "When a run counts as hung. Default: five times the first run, and at least 20s." },
			{ "jobs", "N", &jobs_text,
			  "How many run at once. Default: 1, since they share TCP ports." },
			{ "limit", "N", &limit_text,
			  "Fail only the first N of each call in a process, or of each queue's requests. Default: 1000, or 4." },
			{ "junit", "FILE", &junit,
			  "Write each run as a test case of JUnit's XML." },
			{ 0 } },
	.main = sweep_main,
};
