// SPDX-License-Identifier: BSD-2-Clause
/* --help, from the tables of subcommands and options. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "util/settings.h"

enum {
	HELP_INDENT = 6,
	HELP_WIDTH = 80
};

static void print_paragraph(int indent, const char *text)
{
	while (*text) {
		int length = (int)strlen(text);

		if (length > HELP_WIDTH - indent) {
			const char *space = memrchr(text, ' ', HELP_WIDTH - indent + 1);

			length = space ? (int)(space - text) : length;
		}
		printf("%*s%.*s\n", indent, "", length, text);
		text += length + (text[length] == ' ');
	}
}

void print_wrapped(const char *text)
{
	print_paragraph(HELP_INDENT, text);
}

static void print_usage(const char *lead, const struct subcommand *subcommand)
{
	printf("%sverbatim %s%s%s%s\n", lead, subcommand->name,
	       subcommand->options ? " [OPTIONS]" : "", subcommand->operands ? " " : "",
	       subcommand->operands ?: "");
}

static bool is_among(const char *words, const char *word)
{
	char *padded = format_string(" %s ", words), *wanted = format_string(" %s ", word);
	const bool found = !strcmp(words, ALL_OPTIONS) || strstr(padded, wanted);

	free(padded);
	free(wanted);
	return found;
}

static void print_options(const char *flags)
{
	for (const struct vb_option *option = vb_options; option->flag; option++) {
		int width;

		if (!is_among(flags, option->flag))
			continue;
		width = printf("  --%s %s", option->flag, option->argument ?: "");
		printf("%*s%s\n", width < 40 ? 40 - width : 1, "", option->variable);
		print_wrapped(option->help);
		if (option->fallback)
			printf("%*sDefault: %s.\n", HELP_INDENT, "", option->fallback);
	}
}

void print_help(void)
{
	puts("Verbatim is an RDMA adapter in software: no card, no root, no kernel module.\n\n"
	     "Usage:");
	for (const struct subcommand *const *each = subcommands; *each; each++) {
		print_usage("  ", *each);
		print_wrapped((*each)->summary);
	}
	puts("  verbatim SUBCOMMAND --help\n  verbatim --help | --version\n\n"
	     "Common options, and the variables that stand for them:");
	print_options(ALL_OPTIONS);
}

void print_help_of(const struct subcommand *subcommand)
{
	print_usage("Usage: ", subcommand);
	putchar('\n');
	print_paragraph(0, subcommand->summary);
	if (subcommand->help) {
		putchar('\n');
		print_paragraph(0, subcommand->help);
	}
	if (subcommand->own_options)
		puts("\nOptions:");
	for (const struct own_option *own = subcommand->own_options; own && own->flag; own++) {
		printf("  --%s%s%s\n", own->flag, own->argument ? " " : "", own->argument ?: "");
		print_wrapped(own->help);
	}
	if (subcommand->options) {
		puts("\nCommon options, and the variables that stand for them:");
		print_options(subcommand->options);
	}
}
