// SPDX-License-Identifier: BSD-2-Clause
/* verbatim inject: hands faults to the fabric's running programs, through each member's socket. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"
#include "fabric/directory.h"
#include "link/channel.h"
#include "util/fault_spec.h"
#include "util/settings.h"

struct tally {
	int reached, refused;
};

static char *make_order(char **operands)
{
	char *order = format_string("%" PRIu64, vb_settings()->seed);
	struct vb_reason why;

	if (!*operands)
		die(EXIT_USAGE,
		    "inject needs a fault, or " VB_CLEAR_FAULTS "; see verbatim faults");
	for (char **operand = operands; *operand; operand++) {
		const bool clear = !strcasecmp(*operand, VB_CLEAR_FAULTS) && !operands[1];
		char *longer;

		if (**operand == '-')
			die(EXIT_USAGE, "options such as '%s' must come before the faults",
			    *operand);
		if (!clear && vb_faults_parse(*operand, NULL, &why) < 0)
			die(EXIT_USAGE, "bad fault '%s': %s", *operand, why.text);
		longer = format_string("%s%c%s", order, operand == operands ? ' ' : ';',
				       clear ? VB_CLEAR_FAULTS : *operand);
		free(order);
		order = longer;
	}
	if (strlen(order) >= VB_ORDER_BYTES)
		die(EXIT_USAGE, "the faults have more than %d characters; inject them in parts",
		    VB_ORDER_BYTES - 1);
	return order;
}

/* A process chooses its own name. */
static void print_reply(FILE *stream, const char *lead, char *reply)
{
	for (char *c = reply; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	fprintf(stream, "%sprocess %s\n", lead, reply);
}

static void note_reply(int pid, char *reply, void *context)
{
	struct tally *tally = context;

	if (!reply) {
		printf("process %d is stopped or busy, and gets it when it goes on\n", pid);
		tally->reached++;
	} else if (*reply == VB_ORDER_TAKEN) {
		print_reply(stdout, "", reply + 1);
		tally->reached++;
	} else if (*reply == VB_ORDER_REFUSED) {
		print_reply(stderr, "verbatim: refused by ", reply + 1);
		tally->refused++;
	}
}

static int inject_main(char **operands)
{
	char *order = make_order(operands);
	struct tally tally = { 0 };
	int members;

	require_existing_fabric();
	members = give_order(order, note_reply, &tally);
	free(order);
	if (!members)
		die(EXIT_FAILURE, "no program has the device open in the fabric %s",
		    vb_fabric_dir_path());
	if (!tally.reached && !tally.refused)
		die(EXIT_FAILURE,
		    "process= names none of the fabric's programs; see verbatim status");
	return tally.refused ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand inject_subcommand = {
	.name = "inject",
	.operands = "FAULT... | " VB_CLEAR_FAULTS,
	.summary = "Give faults to the fabric's running programs, or take all theirs away.",
	.help = "A fault is KIND:KEY=VALUE,... and verbatim faults lists them. The exit status is "
		"1 if it reaches nobody.",
	.options = FABRIC_OPTIONS " seed",
	.main = inject_main,
};
