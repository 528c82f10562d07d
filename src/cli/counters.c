// SPDX-License-Identifier: BSD-2-Clause
/* verbatim counters: prints the fabric's totals, one "name value" line each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "fabric/counters.h"

static int counters_main(char **operands)
{
	uint64_t values[VB_COUNTER_COUNT];
	struct vb_reason why;

	(void)operands;
	require_fabric();
	if (vb_counters_read(values, &why))
		die(EXIT_FAILURE, "%s", why.text);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		printf("%-24s %" PRIu64 "\n", vb_counter_info[i].name, values[i]);
	return EXIT_SUCCESS;
}

const struct subcommand counters_subcommand = {
	.name = "counters",
	.summary = "Print the device's counters, summed over all who have used the fabric.",
	.main = counters_main,
};
