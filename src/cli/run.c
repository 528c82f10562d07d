// SPDX-License-Identifier: BSD-2-Clause
/* verbatim run: becomes the command, so that signals and the exit status are the command's own. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/ports.h"

static bool is_on_the_path(const char *name)
{
	char *list = format_string("%s", getenv("PATH") ?: "/bin:/usr/bin"), *rest = list;
	bool found = false;

	while (rest && !found) {
		const char *directory = strsep(&rest, ":");
		char *path = format_string("%s/%s", *directory ? directory : ".", name);

		found = !access(path, F_OK);
		free(path);
	}
	free(list);
	return found;
}

/* execvp() says EACCES also when PATH has a closed directory, such as root's after su. */
static bool is_missing(const char *name, int error)
{
	if (error == EACCES && !strchr(name, '/'))
		return !is_on_the_path(name);
	return error == ENOENT || error == ENOTDIR;
}

void become(char **command)
{
	int error;

	execvp(*command, command);
	error = errno;
	if (is_missing(*command, error))
		die(EXIT_NOT_FOUND, "%s: command not found; install it, or check PATH", *command);
	die(EXIT_CANNOT_EXECUTE, "cannot run %s: %s", *command, strerror(error));
}

sigset_t block_ending_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&set, numbers[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return set;
}

static int run_main(char **command)
{
	if (!*command)
		die(EXIT_USAGE, "run needs a command: verbatim run [OPTIONS] -- COMMAND...");
	require_fabric();
	/* Its programs add to the file one after another, so the run begins by emptying it. */
	require_capture(false);
	prepare_ports();
	enter_environment();
	hold_topology();
	start_journal();
	become(command);
}

const struct subcommand run_subcommand = {
	.name = "run",
	.operands = "-- COMMAND...",
	.summary = "Run a command, and its children, with the device.",
	.help = "It becomes the command, so the process id, signals and exit status are the "
		"command's own.",
	.options = ALL_OPTIONS,
	.main = run_main,
};
