// SPDX-License-Identifier: BSD-2-Clause
/* verbatim counters: prints the fabric's totals, one "name value" line each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"

static int counters_main(char **operands)
{
	uint64_t sums[VB_COUNTER_COUNT];
	struct target target;
	struct vb_reason why;

	if (*operands && operands[1])
		die(EXIT_USAGE, "counters takes one port or adapter, not also '%s'", operands[1]);
	require_fabric();
	target = (struct target){ .end_count = vb_topology()->head->adapter_ends };
	if (*operands) {
		list_ports();
		target = find_target(*operands);
	}
	if (target.node >= vb_topology()->head->adapters)
		die(EXIT_USAGE,
		    "a switch has no counters; verbatim map shows the load on its cables");
	if (vb_fabric_check_version(&why) ||
	    vb_counters_sum(target.first_end, target.end_count, sums, &why))
		die(EXIT_FAILURE, "%s", why.text);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		printf("%-24s %" PRIu64 "\n", vb_counter_info[i].name, sums[i]);
	return EXIT_SUCCESS;
}

const struct subcommand counters_subcommand = {
	.name = "counters",
	.operands = "[PORT]",
	.summary = "Print the counters of a port, or their sums over a host or the fabric.",
	.options_anywhere = true,
	.main = counters_main,
};
