// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's calls by which a process ends, or learns that a child has. Only a parent sees a
 * crash, and a shell leaves by _exit(), past all destructors: see util/journal.h.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "util/journal.h"
#include "util/preload/wrap.h"

static pid_t waited(pid_t child, int seen, int *status)
{
	if (child > 0)
		vb_journal_note_child(child, seen);
	if (child > 0 && status)
		*status = seen;
	return child;
}

#define WAIT(name, parameters, ...)                             \
	WRAP(pid_t, name, parameters)                           \
	{                                                       \
		int seen = 0;                                   \
		const pid_t child = next_##name()(__VA_ARGS__); \
                                                                \
		return waited(child, seen, status);             \
	}

WAIT(wait, (int *status), &seen)
WAIT(waitpid, (pid_t pid, int *status, int options), pid, &seen, options)
WAIT(wait3, (int *status, int options, struct rusage *usage), &seen, options, usage)
WAIT(wait4, (pid_t pid, int *status, int options, struct rusage *usage), pid, &seen, options, usage)

WRAP(int, waitid, (idtype_t type, id_t id, siginfo_t *info, int options))
{
	const int result = next_waitid()(type, id, info, options);

	if (!result && info && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
		vb_journal_note_child(info->si_pid, W_EXITCODE(0, info->si_status));
	return result;
}

WRAP(int, pclose, (FILE * stream))
{
	const int status = next_pclose()(stream);

	vb_journal_note_child(0, status);
	return status;
}

WRAP(void, _exit, (int status))
{
	vb_journal_at_exit();
	next__exit()(status);
}
