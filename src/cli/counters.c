// SPDX-License-Identifier: BSD-2-Clause
/* verbatim counters: prints the fabric's totals, one "name value" line each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "util/quantity.h"

#define ALL_BYTES "bytes"

static const char *minima, *maxima;

static uint64_t find_value(const char *flag, const char *name, const uint64_t *sums)
{
	if (!strcmp(name, ALL_BYTES))
		return vb_bytes_sent(sums);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		if (!strcmp(name, vb_counter_info[i].name))
			return sums[i];
	die(EXIT_USAGE,
	    "bad --%s: there is no counter '%s'; give " ALL_BYTES
	    " or one that verbatim counters prints",
	    flag, name);
}

/* Adds to @misses each of the @bounds that a sum lies beyond, on the side of this @sign. */
static void check_bounds(const char *flag, const char *bounds, int sign, const uint64_t *sums,
			 struct text *misses)
{
	char *copy = bounds ? format_string("%s", bounds) : NULL;

	for (char *rest = copy; rest;) {
		char *number = strsep(&rest, ",");
		const char *name = strsep(&number, "=");
		const uint64_t value = find_value(flag, name, sums);
		uint64_t bound;

		if (!number || !vb_parse_size(number, &bound, NULL))
			die(EXIT_USAGE,
			    "bad --%s: give %s a number, as in %s=1 or " ALL_BYTES "=1MiB", flag,
			    name, name);
		if (vb_compare(value, bound) == sign)
			add_text(misses, "; ", "%s is %" PRIu64 ", and should be at %s %" PRIu64,
				 name, value, sign < 0 ? "least" : "most", bound);
	}
	free(copy);
}

static int counters_main(char **operands)
{
	uint64_t sums[VB_COUNTER_COUNT];
	struct text misses = { 0 };
	struct target target;
	struct vb_reason why;

	if (*operands && operands[1])
		die(EXIT_USAGE, "counters takes one port or adapter, not also '%s'", operands[1]);
	require_existing_fabric();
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
	check_bounds("min", minima, -1, sums, &misses);
	check_bounds("max", maxima, 1, sums, &misses);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		printf("%-24s %" PRIu64 "\n", vb_counter_info[i].name, sums[i]);
	if (misses.string) {
		fflush(stdout);
		die(EXIT_FAILURE, "%s", misses.string);
	}
	return EXIT_SUCCESS;
}

const struct subcommand counters_subcommand = {
	.name = "counters",
	.operands = "[PORT]",
	.summary = "Print the counters of a port, or their sums over a host or the fabric.",
	.help = "They count every process that has used the fabric. With --min or --max the exit "
		"status is 1 if a counter is beyond its bound. There, 'bytes' stands for "
		"port_xmit_bytes and direct_bytes together.",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "min", "NAME=N,...", &minima,
			  "Fail unless the counter is at least N. --min bytes=1MiB shows that data has crossed the device.",
			  .is_list = true },
			{ "max", "NAME=N,...", &maxima, "Fail unless it is at most N.",
			  .is_list = true },
			{ 0 } },
	.options_anywhere = true,
	.main = counters_main,
};
