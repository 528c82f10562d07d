// SPDX-License-Identifier: BSD-2-Clause
/* verbatim completion: a function for bash, from the tables of subcommands and options. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "util/fault_spec.h"
#include "util/settings.h"

/* It follows the tables. Bash splits words at '=' and ':', so --model=x comes as three. */
static const char logic[] =
	"\tlocal word=$2 flag= at\n"
	"\tCOMPREPLY=()\n"
	"\tif ((COMP_CWORD == 1)); then\n"
	"\t\tmapfile -t COMPREPLY < <(compgen -W \"${!own[*]} --help --version\" -- \"$word\")\n"
	"\t\treturn\n"
	"\tfi\n"
	"\tfor ((at = 2; at < COMP_CWORD; at++)); do\n"
	"\t\tif [[ ${COMP_WORDS[1]} =~ ^(run|sweep)$ && ${COMP_WORDS[at]} == -- ]]; then\n"
	"\t\t\tif declare -F _command_offset >/dev/null; then\n"
	"\t\t\t\t_command_offset $((at + 1))\n"
	"\t\t\telif ((at + 1 == COMP_CWORD)); then\n"
	"\t\t\t\tmapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
	"\t\t\telse\n"
	"\t\t\t\tcompopt -o default\n"
	"\t\t\tfi\n"
	"\t\t\treturn\n"
	"\t\tfi\n"
	"\t\t[[ ${COMP_WORDS[at]} == = ]] || flag=${COMP_WORDS[at]}\n"
	"\tdone\n"
	"\tlocal choices=\"$flags ${own[${COMP_WORDS[1]:-?}]-} --help\"\n"
	"\tif [[ $flag && ${values[$flag]+set} ]]; then\n"
	"\t\tchoices=${values[$flag]}\n"
	"\telif [[ $word != -* && ${COMP_WORDS[1]} == inject ]]; then\n"
	"\t\tchoices=\"${values[--fault]} " VB_CLEAR_FAULTS "\"\n"
	"\telif [[ $word != -* && ${COMP_WORDS[1]} == link && $COMP_CWORD == 2 ]]; then\n"
	"\t\tchoices='down up set'\n"
	"\tfi\n"
	"\tif [[ $choices == / ]]; then\n"
	"\t\tcompopt -o default\n"
	"\telse\n"
	"\t\tmapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
	"\tfi\n"
	"}\n"
	"complete -F _verbatim verbatim\n";

/* What may follow @option: its choices, or "/" for a path. */
static void print_values(const struct vb_option *option)
{
	printf("\t\t[--%s]='", option->flag);
	if (option->type->is_path)
		putchar('/');
	else if (option->offset == offsetof(struct vb_settings, faults))
		for (int kind = 0; kind < VB_FAULT_KINDS; kind++)
			printf("%s ", vb_fault_kinds[kind].name);
	else if (strchr(option->argument, '|'))
		for (const char *c = option->argument; *c; c++)
			putchar(*c == '|' ? ' ' : *c);
	puts("'");
}

static int completion_main(char **operands)
{
	const struct subcommand *const *each;
	const struct vb_option *option;
	const struct own_option *own;

	(void)operands;
	puts("# Completion for bash, as `verbatim completion` prints it.\n"
	     "_verbatim() {\n\tlocal -A own=(");
	for (each = subcommands; *each; each++) {
		printf("\t\t[%s]='", (*each)->name);
		for (own = (*each)->own_options; own && own->flag; own++)
			printf("--%s ", own->flag);
		puts("'");
	}
	puts("\t)\n\tlocal -A values=(");
	for (option = vb_options; option->flag; option++)
		if (option->argument)
			print_values(option);
	for (each = subcommands; *each; each++)
		for (own = (*each)->own_options; own && own->flag; own++)
			if (own->argument)
				printf("\t\t[--%s]=''\n", own->flag);
	fputs("\t)\n\tlocal flags='", stdout);
	for (option = vb_options; option->flag; option++)
		printf("--%s ", option->flag);
	puts("'");
	fputs(logic, stdout);
	return EXIT_SUCCESS;
}

const struct subcommand completion_subcommand = {
	.name = "completion",
	.summary = "Print completion for bash: eval \"$(verbatim completion)\".",
	.main = completion_main,
};
