// SPDX-License-Identifier: BSD-2-Clause
// verbatim run: becomes the command, so that signals and the exit status are the command's own.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static int run_main(char **command)
{
	if (!*command)
		die(EXIT_USAGE, "run needs a command: verbatim run [OPTIONS] -- COMMAND...");
	require_fabric();
	enter_environment();
	execvp(*command, command);

	if (errno == ENOENT || errno == ENOTDIR)
		die(EXIT_NOT_FOUND, "%s: command not found; install it, or check PATH", *command);
	die(EXIT_CANNOT_EXECUTE, "cannot run %s: %s", *command, strerror(errno));
}

const struct subcommand run_subcommand = {
	.name = "run",
	.operands = "-- COMMAND...",
	.summary = "Run a command, and its children, with the device.",
	.main = run_main,
};
