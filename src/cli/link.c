// SPDX-License-Identifier: BSD-2-Clause
/* verbatim link, unplug and plug: the fabric's cables, switches and slots. */
#include <stdlib.h>
#include <string.h>

#include "cli/change.h"
#include "cli/cli.h"

static const char *admin;

struct request {
	struct targets targets;
	bool up;
};

static bool set_cables(const struct vb_conditions *conditions, void *context)
{
	const struct request *request = context;

	for_each_target(target, &request->targets) {
		if (target->kind == TARGET_SWITCH)
			conditions->switched_off[target->node] = !request->up;
		else
			for_each_end_of(end, target)
				vb_cable_set(conditions, end,
					     request->up	     ? VB_CABLE_UP
					     : admin && port_at(end) ? VB_CABLE_ADMIN_DOWN
								     : VB_CABLE_DOWN);
	}
	return true;
}

static int link_main(char **operands)
{
	const char *verb = *operands ?: "";
	struct request request = { .up = !strcmp(verb, "up") };

	if (*operands && !request.up && strcmp(verb, "down") != 0 && strcmp(verb, "set") != 0)
		die(EXIT_USAGE, "link takes down, up or set, not '%s'; see verbatim link --help",
		    verb);
	if (admin && !request.up && strcmp(verb, "down") != 0)
		die(EXIT_USAGE, "--admin goes with link down");
	if (!*operands) {
		link_list();
	} else if (!strcmp(verb, "set")) {
		link_set(operands + 1);
	} else {
		request.targets = find_targets(operands + 1, count_words(operands + 1),
					       "link needs a port, such as mlx5_0/1");
		require_cables(&request.targets);
		change_fabric(set_cables, &request);
		free(request.targets.all);
	}
	return EXIT_SUCCESS;
}

static bool set_slots(const struct vb_conditions *conditions, void *context)
{
	const struct request *request = context;

	for_each_target(target, &request->targets)
		vb_slot_set(&conditions->slots[target->node], request->up);
	return true;
}

static int change_slots(char **names, bool plugged)
{
	static const char *const kinds[] = {
		[TARGET_PORT] = "a port", [TARGET_HOST] = "a host", [TARGET_SWITCH] = "a switch"
	};
	struct request request = {
		find_targets(names, count_words(names), "name an adapter, such as mlx5_0"), plugged
	};

	for_each_target(target, &request.targets)
		if (target->kind != TARGET_ADAPTER)
			die(EXIT_USAGE, "'%s' is %s, not an adapter; verbatim link pulls its cable",
			    names[target - request.targets.all], kinds[target->kind]);
	change_fabric(set_slots, &request);
	free(request.targets.all);
	return EXIT_SUCCESS;
}

static int unplug_main(char **operands)
{
	return change_slots(operands, false);
}

static int plug_main(char **operands)
{
	return change_slots(operands, true);
}

const struct subcommand link_subcommand = {
	.name = "link",
	.operands = "[down|up|set PORT... [KEY=VALUE...]]",
	.summary = "List ports, pull or plug a cable, or set delay, rate, loss, mtu or pkeys.",
	.help = "A port is mlx5_0/1, node1/mlx5_0/1 or leaf1/3. An adapter, a host or a switch "
		"stands for all its ports. Settings are as in delay=500us rate=1Gb/s loss=0.1%, "
		"where 0 takes one away.",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "admin", NULL, &admin,
			  "With down: take the port's interface down too, as ip link does." },
			{ 0 } },
	.options_anywhere = true,
	.main = link_main,
};

const struct subcommand unplug_subcommand = {
	.name = "unplug",
	.operands = "ADAPTER...",
	.summary = "Remove an adapter, under the programs that use it.",
	.options = FABRIC_OPTIONS,
	.options_anywhere = true,
	.main = unplug_main,
};

const struct subcommand plug_subcommand = {
	.name = "plug",
	.operands = "ADAPTER...",
	.summary = "Put a new adapter in the place of one that was unplugged.",
	.options = FABRIC_OPTIONS,
	.options_anywhere = true,
	.main = plug_main,
};
