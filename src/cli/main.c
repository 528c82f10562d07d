// SPDX-License-Identifier: BSD-2-Clause
/* The verbatim command: finds the subcommand and runs it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "util/settings.h"

const struct subcommand *const subcommands[] = {
	&run_subcommand,
	&env_subcommand,
	&ssh_subcommand,
	&wait_subcommand,
	&sweep_subcommand,
	&doctor_subcommand,
	&counters_subcommand,
	&status_subcommand,
	&top_subcommand,
	&map_subcommand,
	&sysfs_subcommand,
	&topology_subcommand,
	&faults_subcommand,
	&inject_subcommand,
	&link_subcommand,
	&partition_subcommand,
	&heal_subcommand,
	&unplug_subcommand,
	&plug_subcommand,
	&sm_subcommand,
	&manual_subcommand,
	&completion_subcommand,
	NULL,
};

static int run(const struct subcommand *subcommand, char **arguments)
{
	bool wants_help = false;
	char **operands = parse_options(arguments, subcommand, &wants_help);

	for (char **at = operands; subcommand->options_anywhere && *at && !wants_help; at++) {
		char **rest = parse_options(at + 1, subcommand, &wants_help), **to = at + 1;

		while ((*to++ = *rest++))
			;
	}
	if (wants_help) {
		print_help_of(subcommand);
		return EXIT_SUCCESS;
	}
	if (*operands && !subcommand->operands)
		die(EXIT_USAGE, "%s takes only options, not '%s'; see verbatim %s --help",
		    subcommand->name, *operands, subcommand->name);
	if (vb_settings()->error)
		die(EXIT_USAGE, "%s", vb_settings()->error);
	return subcommand->main(operands);
}

static int dispatch(char **arguments)
{
	const char *name = arguments[0];

	if (!name)
		die(EXIT_USAGE,
		    "no subcommand; try verbatim run -- COMMAND, or see verbatim --help");
	if (!strcmp(name, "help") && arguments[1]) {
		name = arguments[1];
		arguments[1] = "--help";
	}
	if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (!strcmp(name, "--version")) {
		puts("verbatim " VERBATIM_VERSION);
		return EXIT_SUCCESS;
	}
	for (const struct subcommand *const *each = subcommands; *each; each++)
		if (!strcmp(name, (*each)->name))
			return run(*each, arguments + 1);
	if (*name == '-')
		die(EXIT_USAGE, "a subcommand must come before '%s'; see verbatim --help", name);
	die(EXIT_USAGE, "unknown subcommand '%s'; see verbatim --help", name);
}

int main(int argc, char **argv)
{
	/* For launchers that take one file in the place of ssh, and no word after it. */
	const bool is_ssh = !strcmp(program_invocation_short_name, "verbatim-ssh");
	const int status = is_ssh ? run(&ssh_subcommand, argv + 1) : dispatch(argv + (argc > 0));

	if (fflush(stdout) || ferror(stdout))
		die(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
	return status;
}
