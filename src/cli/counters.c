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
	uint64_t values[VB_COUNTER_COUNT], sums[VB_COUNTER_COUNT] = { 0 };
	struct fabric_ports ports = { .all[0].id = VB_NO_PORT, .count = 1 };
	struct vb_reason why;

	if (*operands && operands[1])
		die(EXIT_USAGE, "counters takes one port or adapter, not also '%s'", operands[1]);
	require_fabric();
	if (*operands) {
		list_ports(&ports);
		select_ports(&ports, *operands);
	}
	if (vb_fabric_check_version(&why))
		die(EXIT_FAILURE, "%s", why.text);
	for_each_port(port, &ports) {
		if (vb_counters_read(port->id, values, &why))
			die(EXIT_FAILURE, "%s", why.text);
		for (int i = 0; i < VB_COUNTER_COUNT; i++)
			sums[i] += values[i];
	}
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		printf("%-24s %" PRIu64 "\n", vb_counter_info[i].name, sums[i]);
	return EXIT_SUCCESS;
}

const struct subcommand counters_subcommand = {
	.name = "counters",
	.operands = "[PORT]",
	.summary = "Print the counters of a port, or their sums over the whole fabric.",
	.options_anywhere = true,
	.main = counters_main,
};
