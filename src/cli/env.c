// SPDX-License-Identifier: BSD-2-Clause
/* verbatim env: prints the environment of `verbatim run` for a shell to evaluate. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "util/hops.h"
#include "util/settings.h"

static void print_export(const char *name)
{
	const char *value = getenv(name);
	char *quoted = value ? quote_for_shell(value) : NULL;

	if (quoted)
		printf("export %s=%s\n", name, quoted);
	free(quoted);
}

static bool is_lasting_file(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) &&
	       strncmp(path, "/dev/fd/", 8) != 0 && strcmp(path, "/dev/stdin") != 0;
}

static int env_main(char **operands)
{
	(void)operands;
	require_fabric();
	require_capture(true);
	prepare_ports();
	enter_environment();
	/* A shell may outlive the fabric's directory, so it keeps a file that can be reread. */
	if (vb_settings()->topology && !is_lasting_file(vb_settings()->topology))
		hold_topology();
	for (const char *const *name = loader_variables; *name; name++)
		print_export(*name);
	for (const struct vb_option *option = vb_options; option->flag; option++)
		print_export(option->variable);
	for (unsigned int number = 1; number <= forgotten_hops(); number++)
		printf("unset %s\n", vb_hop_variable(number).name);
	return EXIT_SUCCESS;
}

const struct subcommand env_subcommand = {
	.name = "env",
	.summary = "Give a whole shell the device: eval \"$(verbatim env)\".",
	.help = "It prints the variables that run would set, as commands for a shell.",
	.options = ALL_OPTIONS,
	.main = env_main,
};
