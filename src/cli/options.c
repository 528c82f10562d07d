// SPDX-License-Identifier: BSD-2-Clause
/* Parses the options. The environment is how options reach the libraries. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/clock.h"
#include "util/explain.h"
#include "util/quantity.h"
#include "util/settings.h"

static bool names_flag(const char *word, const char *flag)
{
	return !strncmp(word, "--", 2) && strcspn(word + 2, "=") == strlen(flag) &&
	       !strncmp(word + 2, flag, strlen(flag));
}

static const struct vb_option *find_option(const char *word)
{
	for (const struct vb_option *option = vb_options; option->flag; option++)
		if (names_flag(word, option->flag))
			return option;
	return NULL;
}

/* A mask of the options that the command line has had. */
static uint64_t given;

static bool was_given(const struct vb_option *option)
{
	return given >> (option - vb_options) & 1;
}

bool option_was_given(const char *flag)
{
	return was_given(find_option(flag));
}

/* A cluster on the command line takes the place of the environment's, however that is given. */
static void displace(const char *flag, const char *other_flag)
{
	const struct vb_option *other = find_option(other_flag);

	if (option_was_given(flag) && !was_given(other))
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
static char **parse_option(char **arguments, const struct subcommand *subcommand)
{
	const char *word = *arguments++;
	const struct vb_option *option = find_option(word);
	const char *value = strchr(word, '=');
	struct vb_reason why;

	if (!option)
		die(EXIT_USAGE, "unknown option '%.*s'; see verbatim %s --help",
		    (int)strcspn(word, "="), word, subcommand->name);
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
	value = value ? value + 1 : own->argument ? *arguments++ : "";
	*own->value =
		own->is_list && *own->value ? format_string("%s,%s", *own->value, value) : value;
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
				    ?: parse_option(arguments, subcommand);
	}
	displace("--hosts", "--topology");
	displace("--topology", "--hosts");
	if (option_was_given("--host"))
		forget_hops();
	for (const struct vb_option *option = vb_options; option->flag; option++)
		if (option->type->is_path)
			make_absolute(option);
	return arguments;
}

uint64_t parse_time_option(const char *flag, const char *text, uint64_t least, uint64_t most)
{
	const bool has_unit = text[strspn(text, "0123456789.")];
	char *with_unit = format_string("%s%s", text, has_unit ? "" : "s");
	uint64_t time;

	if (!vb_parse_time(with_unit, &time, NULL) || time < least || time > most)
		die(EXIT_USAGE,
		    "bad --%s '%s': give seconds from %g to %g, or a time such as 500ms", flag,
		    text, (double)least / VB_SEC, (double)most / VB_SEC);
	free(with_unit);
	return time;
}

uint64_t parse_count_option(const char *flag, const char *text, uint64_t most)
{
	uint64_t count;

	if (!vb_parse_number(text, &count, NULL) || !count)
		die(EXIT_USAGE, "bad --%s '%s': give a whole number, 1 or more", flag, text);
	if (count > most)
		die(EXIT_USAGE, "bad --%s '%s': give at most %" PRIu64, flag, text, most);
	return count;
}
