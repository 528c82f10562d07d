// SPDX-License-Identifier: BSD-2-Clause
/* verbatim env: prints the environment of `verbatim run` for a shell to evaluate. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "util/settings.h"

static void print_export(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		return;
	printf("export %s='", name);
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	}
	puts("'");
}

static int env_main(char **operands)
{
	(void)operands;
	require_fabric();
	require_capture(true);
	prepare_ports();
	enter_environment();
	for (const char *const *name = loader_variables; *name; name++)
		print_export(*name);
	for (const struct vb_option *option = vb_options; option->flag; option++)
		print_export(option->variable);
	return EXIT_SUCCESS;
}

const struct subcommand env_subcommand = {
	.name = "env",
	.summary = "Give a whole shell the device: eval \"$(verbatim env)\".",
	.main = env_main,
};
