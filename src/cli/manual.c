// SPDX-License-Identifier: BSD-2-Clause
/* verbatim manual: the manual page, in roff, from the tables of subcommands and options. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "util/settings.h"

static const char head[] =
	".TH VERBATIM 1 \"\" \"Verbatim " VERBATIM_VERSION "\"\n"
	".nh\n.ad l\n"
	".SH NAME\n"
	"verbatim \\- run programs with an RDMA adapter in software\n"
	".SH SYNOPSIS\n"
	".B verbatim\n.I SUBCOMMAND\n.RI [ OPTIONS \"] [\" OPERANDS ]\n.br\n"
	".BR \"verbatim \\-\\-help\" \" | \" \\-\\-version\n"
	".SH DESCRIPTION\n"
	"Under\n.BR \"verbatim run\" ,\n"
	"an unmodified program that uses libibverbs, librdmacm or libmlx5 finds a working device.\n"
	"That takes no card, no root and no kernel module, and changes nothing for other programs.\n";

static const char tail[] = ".SH EXIT STATUS\n"
			   ".B run\nbecomes its command, whose status is the result. Otherwise:\n"
			   ".TP\n2\nA bad option, variable, fabric or installation.\n"
			   ".TP\n126\nThe command cannot be executed.\n"
			   ".TP\n127\nThe command was not found.\n"
			   ".SH FILES\n"
			   ".TP\n.I /tmp/verbatim\\-UID\\-NETNS\n"
			   "The default fabric. It may be removed whenever no program uses it.\n"
			   ".SH EXAMPLES\n"
			   ".EX\n"
			   "verbatim run \\-\\- ibv_devinfo\n"
			   "verbatim run \\-\\- ib_send_bw &\n"
			   "verbatim wait \\-\\-listen 18515\n"
			   "verbatim run \\-\\- ib_send_bw 127.0.0.1\n"
			   ".EE\n"
			   ".SH SEE ALSO\n"
			   ".BR ibv_devinfo (1),\n.BR rdma_cm (7),\n"
			   "and the pages in\n.I share/doc/verbatim\nof the installation.\n";

/* Prints @text so that roff takes none of it for a request, and leaves its dashes and quotes. */
static void print_text(const char *font, const char *text)
{
	printf("\\f%s\\&", font);
	for (; *text; text++) {
		if (*text == '-')
			fputs("\\-", stdout);
		else if (*text == '\\')
			fputs("\\e", stdout);
		else if (*text == '\'')
			fputs("\\(aq", stdout);
		else
			putchar(*text);
	}
	fputs("\\fR", stdout);
}

static void print_flag(const char *flag, const char *argument)
{
	print_text("B", "--");
	print_text("B", flag);
	if (argument) {
		putchar(' ');
		print_text("I", argument);
	}
}

static void print_subcommand(const struct subcommand *subcommand)
{
	printf(".TP\n\\fBverbatim %s\\fR [\\fIOPTIONS\\fR]", subcommand->name);
	if (subcommand->operands) {
		putchar(' ');
		print_text("I", subcommand->operands);
	}
	putchar('\n');
	print_text("R", subcommand->summary);
	putchar('\n');
	if (subcommand->help) {
		print_text("R", subcommand->help);
		putchar('\n');
	}
	for (const struct own_option *own = subcommand->own_options; own && own->flag; own++) {
		puts(".RS\n.TP");
		print_flag(own->flag, own->argument);
		putchar('\n');
		print_text("R", own->help);
		puts("\n.RE");
	}
}

static void print_option(const struct vb_option *option)
{
	puts(".TP");
	print_flag(option->flag, option->argument);
	printf(", \\fB%s\\fR\n", option->variable);
	print_text("R", option->help);
	if (option->fallback) {
		fputs("\nDefault: ", stdout);
		print_text("B", option->fallback);
		putchar('.');
	}
	putchar('\n');
}

static int manual_main(char **operands)
{
	(void)operands;
	fputs(head, stdout);
	puts(".SH SUBCOMMANDS");
	for (const struct subcommand *const *each = subcommands; *each; each++)
		print_subcommand(*each);
	puts(".SH OPTIONS\nEach option has an environment variable, over which it wins.");
	for (const struct vb_option *option = vb_options; option->flag; option++)
		print_option(option);
	fputs(tail, stdout);
	return EXIT_SUCCESS;
}

const struct subcommand manual_subcommand = {
	.name = "manual",
	.summary = "Print the manual page: verbatim manual | man -l -",
	.main = manual_main,
};
