// SPDX-License-Identifier: BSD-2-Clause
/* Breaks and shapes a cluster's cables with verbatim commands, and kills those as they work. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "soak.h"

enum {
	AT_ONCE = 3,
	MAX_WORDS = 8,
	LONGEST_LIFE_US = 3000, /* of a command that is killed: about what a whole one takes */
};

/* %d is a host. The spines are named together, so that a change that is half made would show. */
static const char *const commands[] = {
	"link down node%d",
	"link up node%d",
	"link down spine1",
	"link up spine1",
	"link down leaf1",
	"link up leaf1",
	"partition node%d",
	"partition --one-way node%d",
	"link set node%d delay=200us",
	"link set node%d rate=200Mb/s",
	"link set node%d loss=2%%",
	"link set node%d pkeys=0x8001",
	"link set spine1 spine2 delay=17us",
	"link set spine1 spine2 delay=0",
	"heal",
	"heal",
	"heal",
};

static int hosts;
static unsigned int finished, killed;

/* `verbatim run` has put its libraries first on the search path. */
static const char *verbatim_path(void)
{
	const char *libraries = getenv("LD_LIBRARY_PATH") ?: "";
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.*s/../../bin/verbatim", (int)strcspn(libraries, ":"),
		 libraries);
	return path;
}

static pid_t start(const char *command, int output)
{
	char *line = strdupa(command), *words[MAX_WORDS] = { "verbatim" };
	posix_spawn_file_actions_t actions;
	pid_t child;

	for (int i = 1; line; i++)
		words[i] = strsep(&line, " ");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	check(!posix_spawn(&child, verbatim_path(), &actions, NULL, words, environ));
	posix_spawn_file_actions_destroy(&actions);
	return child;
}

static void finish(pid_t command)
{
	int status;

	check(waitpid(command, &status, 0) == command && (!status || status == SIGKILL));
	*(status ? &killed : &finished) += 1;
}

/* Returns how many cables `verbatim link` shows as other than whole. */
static unsigned int inspect(void)
{
	unsigned int to_spines = 0, delayed = 0, harmed = 0;
	char line[256];
	int ends[2];

	check(!pipe2(ends, O_CLOEXEC));

	const pid_t command = start("link", ends[1]);
	FILE *listing = fdopen(ends[0], "r");

	close(ends[1]);
	while (fgets(line, sizeof(line), listing)) {
		to_spines += !!strstr(line, " spine");
		delayed += strstr(line, " spine") && strstr(line, "delay=17us");
		harmed += strchr(line, '=') || strstr(line, "down") || strstr(line, "cut off");
	}
	fclose(listing);
	finish(command);
	check(to_spines && (!delayed || delayed == to_spines));
	return harmed;
}

static void set_number(const char *variable, const char *prefix, int number)
{
	char text[32];

	snprintf(text, sizeof(text), "%s%d", prefix, number);
	setenv(variable, text, 1);
}

void cables_lay(int workers)
{
	hosts = workers / 2 + 1;
	set_number("VERBATIM_HOSTS", "", hosts);
}

void cables_enter_host(int worker)
{
	set_number("VERBATIM_HOST", "node", 1 + (worker + 1) / 2);
}

void cables_do_harm(uint64_t *random, bool one_is_stopped)
{
	pid_t running[AT_ONCE];
	char command[64];

	for (int i = 0; i < AT_ONCE; i++) {
		snprintf(command, sizeof(command),
			 commands[draw(random, sizeof(commands) / sizeof(*commands))],
			 1 + (int)draw(random, hosts));
		running[i] = start(command, STDOUT_FILENO);
	}
	usleep(draw(random, LONGEST_LIFE_US));
	kill(running[draw(random, AT_ONCE)], SIGKILL);
	/* The others would wait long for that worker to hear of the change. */
	for (int i = 0; i < AT_ONCE && one_is_stopped; i++) {
		usleep(LONGEST_LIFE_US);
		kill(running[i], SIGKILL);
	}
	for (int i = 0; i < AT_ONCE; i++)
		finish(running[i]);
	inspect();
}

void cables_mend(void)
{
	finish(start("heal", STDOUT_FILENO));
	check(!inspect());
}

void cables_report(void)
{
	printf("  %u commands ran to their end, and %u were killed\n", finished, killed);
}
