// SPDX-License-Identifier: BSD-2-Clause
/* Parses and prints the option table. The environment is how options reach the libraries. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/explain.h"
#include "util/settings.h"

enum {
	HELP_INDENT = 6,
	HELP_WIDTH = 80
};

static bool names_flag(const char *word, const char *flag)
{
	return !strncmp(word, "--", 2) && strcspn(word + 2, "=") == strlen(flag) &&
	       !strncmp(word + 2, flag, strlen(flag));
}

static const struct vb_option *find_option(const char *word)
{
	int length = (int)strcspn(word, "=");

	for (const struct vb_option *option = vb_options; option->flag; option++)
		if (names_flag(word, option->flag))
			return option;
	die(EXIT_USAGE, "unknown option '%.*s'; see verbatim --help", length, word);
}

/* A mask of the options that the command line has had. */
static uint64_t given;

static bool was_given(const struct vb_option *option)
{
	return given >> (option - vb_options) & 1;
}

/* A cluster on the command line takes the place of the environment's, however that is given. */
static void displace(const char *flag, const char *other_flag)
{
	const struct vb_option *other = find_option(other_flag);

	if (was_given(find_option(flag)) && !was_given(other))
		unsetenv(other->variable);
}

/* The first value replaces what the environment had, and the others join it. */
static void add_value(const struct vb_option *option, const char *value)
{
	char *list =
		was_given(option) ? format_string("%s;%s", getenv(option->variable), value) : NULL;

	set_variable(option->variable, list ?: value);
	free(list);
}

/* Takes one option, with its value, from @arguments and returns the rest. */
static char **parse_option(char **arguments)
{
	const char *word = *arguments++;
	const struct vb_option *option = find_option(word);
	const char *value = strchr(word, '=');
	struct vb_reason why;

	if (value)
		value++;
	else if (!option->argument)
		value = "1";
	else if (*arguments && strncmp(*arguments, "--", 2) != 0)
		value = *arguments++;
	else
		die(EXIT_USAGE, "--%s needs a value: --%s %s", option->flag, option->flag,
		    option->argument);

	if (vb_option_check(option, value, &why))
		die(EXIT_USAGE, "bad --%s '%s': %s", option->flag, value, why.text);
	if (option->type->is_list)
		add_value(option, value);
	else
		set_variable(option->variable, value);
	given |= UINT64_C(1) << (option - vb_options);
	return arguments;
}

/* The same for one of @own. Returns NULL if it is none of them. */
static char **parse_own_option(char **arguments, const struct own_option *own)
{
	const char *word = *arguments++, *value = strchr(word, '=');

	while (own && own->flag && !names_flag(word, own->flag))
		own++;
	if (!own || !own->flag)
		return NULL;
	if (!own->argument && value)
		die(EXIT_USAGE, "--%s takes no value", own->flag);
	if (own->argument && !value && !*arguments)
		die(EXIT_USAGE, "--%s needs a value: --%s %s", own->flag, own->flag, own->argument);
	*own->value = value ? value + 1 : own->argument ? *arguments++ : "";
	return arguments;
}

/* A child that changes its directory must still mean the same file. */
static void make_absolute(const struct vb_option *option)
{
	const char *path = getenv(option->variable);
	char *absolute;
	char *cwd;

	if (!path || !*path || *path == '/')
		return;
	cwd = getcwd(NULL, 0);
	if (!cwd)
		die(EXIT_USAGE, "--%s '%s' is relative to a lost directory (%s); give a full path",
		    option->flag, path, strerror(errno));
	absolute = format_string("%s/%s", cwd, path);
	set_variable(option->variable, absolute);
	free(absolute);
	free(cwd);
}

char **parse_options(char **arguments, const struct subcommand *subcommand, bool *wants_help)
{
	while (*arguments && **arguments == '-') {
		if (!strcmp(*arguments, "--")) {
			arguments++;
			break;
		}
		if (!strcmp(*arguments, "--help") || !strcmp(*arguments, "-h")) {
			*wants_help = true;
			break;
		}
		if (subcommand->has_short_options && (*arguments)[1] != '-')
			break;
		arguments = parse_own_option(arguments, subcommand->own_options)
				    ?: parse_option(arguments);
	}
	displace("--hosts", "--topology");
	displace("--topology", "--hosts");
	if (was_given(find_option("--host")))
		forget_hops();
	for (const struct vb_option *option = vb_options; option->flag; option++)
		if (option->type->is_path)
			make_absolute(option);
	return arguments;
}

void print_wrapped(const char *text)
{
	while (*text) {
		int length = (int)strlen(text);

		if (length > HELP_WIDTH - HELP_INDENT) {
			const char *space = memrchr(text, ' ', HELP_WIDTH - HELP_INDENT + 1);

			length = space ? (int)(space - text) : length;
		}
		printf("%*s%.*s\n", HELP_INDENT, "", length, text);
		text += length + (text[length] == ' ');
	}
}

void print_options(void)
{
	for (const struct vb_option *option = vb_options; option->flag; option++) {
		int width = printf("  --%s %s", option->flag, option->argument ?: "");

		printf("%*s%s\n", width < 40 ? 40 - width : 1, "", option->variable);
		print_wrapped(option->help);
		if (option->fallback)
			printf("%*sDefault: %s.\n", HELP_INDENT, "", option->fallback);
	}
}
