// SPDX-License-Identifier: BSD-2-Clause
/* verbatim faults: lists the kinds of fault and their keys, from the tables that parse them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "util/fault_spec.h"

/* A list of words that becomes one paragraph. */
static void add_word(char **list, const char *lead, const char *word)
{
	char *longer = format_string("%s%s %s", *list ?: lead, *list ? "," : "", word);

	free(*list);
	*list = longer;
}

static void print_list(char *list)
{
	if (list)
		print_wrapped(list);
	free(list);
}

static void print_kind(const struct vb_fault_kind_info *kind)
{
	char *keys = NULL;

	printf("  %-14s%s\n", kind->name, kind->example);
	print_wrapped(kind->help);
	for (int key = 0; key < VB_FAULT_KEYS; key++)
		if (kind->keys & VB_BIT(key))
			add_word(&keys, "Keys:", vb_fault_keys[key].name);
	print_list(keys);
}

static void print_key(const struct vb_fault_key_info *key)
{
	char *choices = NULL;

	printf("  %s=%s", key->name, key->argument);
	if (key->fallback)
		printf(" (default %s)", key->fallback);
	putchar('\n');
	print_wrapped(key->help);
	for (const struct vb_choice *choice = key->choices; choice && choice->name; choice++)
		if (!choice->alias)
			add_word(&choices, "One of:", choice->name);
	print_list(choices);
}

static void print_calls(const char *heading, const char *const *call)
{
	char *calls = NULL;

	puts(heading);
	for (; *call; call++)
		add_word(&calls, "One of:", *call);
	print_list(calls);
}

static int faults_main(char **operands)
{
	(void)operands;
	puts("A fault is KIND or KIND:KEY=VALUE,... Give it to verbatim run with --fault, or\n"
	     "to programs that are running with verbatim inject.\n\nKinds, each with an example:");
	for (int kind = 0; kind < VB_FAULT_KINDS; kind++)
		print_kind(&vb_fault_kinds[kind]);
	puts("\nKeys:");
	for (int key = 0; key < VB_FAULT_KEYS; key++)
		print_key(&vb_fault_keys[key]);
	print_calls("\nCalls:", vb_control_calls);
	print_calls("\nFurther calls of the kernel's API:", vb_kernel_calls);
	return EXIT_SUCCESS;
}

const struct subcommand faults_subcommand = {
	.name = "faults",
	.summary = "List the faults that --fault and inject take.",
	.main = faults_main,
};
