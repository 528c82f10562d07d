/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of `verbatim sweep` share. */
#ifndef VB_CLI_SWEEP_H
#define VB_CLI_SWEEP_H

#include "cli/cli.h"
#include "util/journal.h"

enum verdict {
	PASSED,
	NOT_REACHED, /* the fault never struck */
	CRASHED,
	HUNG,
	MISUSED, /* drew an error from --check */
	VERDICTS
};

/* What a run has come to. Its supervisor writes it. */
struct outcome {
	enum verdict verdict;
	bool is_complete, has_struck;
	bool left_processes; /* that did not end by themselves */
	int exit_status;     /* of the command, as a shell gives it */
	double seconds;
	char cause[LINE_BYTES + 128], site[LINE_BYTES];
	char output[8192]; /* its end */
};

/* One run of the command, with one fault or none. */
struct trial {
	char *fault;   /* NULL in the first */
	bool is_call;  /* or else a request */
	bool forgiven; /* misuse follows from it, whatever the program does */

	char *directory; /* with its fabric and journal */
	pid_t supervisor;
	struct vb_journal *journal; /* these two are shared with it */
	struct outcome *outcome;
};

/* What all runs have in common. */
struct sweep {
	char **command;
	sigset_t first_mask;
	uint64_t timeout, grace; /* for the command, and then for what it has left */
	uint32_t journal_room;
	unsigned int surveyed;
};

/* sweep_trial.c */

/*
 * Needs SIGCHLD and SIGTERM blocked. SIGTERM ends the supervisor early, and tidily. The files that
 * never change are taken over from @earlier, which has ended, or is NULL.
 */
void trial_start(struct trial *trial, const struct sweep *sweep, const struct trial *earlier);
/* Once the supervisor has ended. */
void trial_remove_files(const struct trial *trial);
/* The same, and frees the rest. */
void trial_release(struct trial *trial);

/* sweep_report.c */

/* Exits if @junit, which may be NULL, cannot be written. Takes the options as they are now. */
void report_begin(char **command, const char *junit);
void report_trial(const struct trial *trial);
void report_progress(size_t planned);
/* Returns the number of runs that have failed. */
size_t report_end(size_t planned);
/* Prints the end of a run's output, indented. */
void print_output(FILE *stream, const struct outcome *outcome);

#endif
