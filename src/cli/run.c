// SPDX-License-Identifier: BSD-2-Clause
/* verbatim run: becomes the command, so that signals and the exit status are the command's own. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/settings.h"

/* Its programs add to the file one after another, so the run begins by emptying it. */
static void empty_capture(const char *path)
{
	const int fd = path ? open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;

	if (fd < 0)
		return;
	if (!flock(fd, LOCK_EX | LOCK_NB))
		(void)!ftruncate(fd, 0);
	close(fd);
}

static int run_main(char **command)
{
	if (!*command)
		die(EXIT_USAGE, "run needs a command: verbatim run [OPTIONS] -- COMMAND...");
	require_fabric();
	empty_capture(vb_settings()->capture);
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
