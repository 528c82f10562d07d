// SPDX-License-Identifier: BSD-2-Clause
/* verbatim sm: the subnet managers, and a restart of the built-in one. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/change.h"
#include "cli/cli.h"
#include "device/hca/cut.h"
#include "fabric/fabric.h"
#include "fabric/issm.h"

static const char *renumber;

static void list_managers(void)
{
	bool found = false;

	require_fabric();
	vb_for_each_endport(port) {
		const uint32_t node = vb_node_with(port);

		if (!(vb_cluster()->external_sm ? vb_has_sm(port) : vb_has_builtin_sm(port)))
			continue;
		printf("%s subnet manager runs on %s, at LID %u\n",
		       vb_cluster()->external_sm ? "an external" : "the built-in",
		       vb_node_port_name(node,
					 vb_is_port0(port) ? 0 : vb_topology()->ends[port].number)
			       .text,
		       vb_lids_of(port).base);
		found = true;
	}
	if (!found)
		puts("no subnet manager runs; start one, such as opensm");
}

static void restart(void)
{
	int err;

	require_fabric();
	if (vb_cluster()->external_sm)
		die(EXIT_USAGE, "the fabric has an external subnet manager; restart that itself");
	begin_change();
	err = vb_builtin_sm_restart(renumber);
	end_change(0);
	if (err)
		die(EXIT_FAILURE, "the cluster has too many LIDs for each port to get others");
}

static int sm_main(char **operands)
{
	if (*operands && (strcmp(*operands, "restart") != 0 || operands[1]))
		die(EXIT_USAGE, "sm takes only restart, not '%s'; see verbatim sm --help",
		    operands[!strcmp(*operands, "restart")]);
	if (renumber && !*operands)
		die(EXIT_USAGE, "--renumber goes with sm restart");
	(*operands ? restart : list_managers)();
	return EXIT_SUCCESS;
}

const struct subcommand sm_subcommand = {
	.name = "sm",
	.operands = "[restart]",
	.summary = "Say where the subnet manager runs, or restart the built-in one.",
	.help = "A restart gives each active port CLIENT_REREGISTER and SM_CHANGE, and ends all "
		"multicast memberships.",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "renumber", NULL, &renumber,
			  "With restart: give each port other LIDs, and LID_CHANGE. Addresses with the old ones lead nowhere." },
			{ 0 } },
	.options_anywhere = true,
	.main = sm_main,
};
