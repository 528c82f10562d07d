// SPDX-License-Identifier: BSD-2-Clause
/* verbatim link, unplug and plug: the fabric's cables and slots. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "device/hca/gid_table.h"
#include "fabric/fabric.h"
#include "link/channel.h"

static const char *admin;

static void print_port(const struct fabric_port *port)
{
	const union ibv_gid gid = vb_port_address(port->id);
	const bool ipv4 = vb_gid_is_ipv4(&gid), ethernet = vb_port_is_ethernet(port->id);
	char address[INET6_ADDRSTRLEN], lid[8] = "-";

	inet_ntop(ipv4 ? AF_INET : AF_INET6, gid.raw + (ipv4 ? 12 : 0), address, sizeof(address));
	if (!ethernet)
		snprintf(lid, sizeof(lid), "%u", vb_port_lid(port->id));
	printf("%-11s%-12s%-12s%-5s%s\n", port->name, port_state_name(port),
	       ethernet ? "Ethernet" : "InfiniBand", lid, address);
}

/* Only a member may write to the fabric. */
static void begin_change(void)
{
	if (vb_fabric_join())
		exit(EXIT_FAILURE);
}

static void note_reply(int pid, char *reply, void *unused)
{
	(void)unused;
	if (!reply)
		printf("process %d is stopped or busy, and hears of it when it goes on\n", pid);
}

/* When this returns, each program that runs has its events. */
static int end_change(void)
{
	vb_fabric_leave();
	give_order(VB_ORDER_REVIEW, note_reply, NULL);
	return EXIT_SUCCESS;
}

/* All names are checked before anything changes. */
static void select_all(struct fabric_ports *chosen, char **names, const char *usage)
{
	uint64_t seen = 0;

	if (!*names)
		die(EXIT_USAGE, "%s; verbatim link lists them", usage);
	require_fabric();
	chosen->count = 0;
	for (; *names; names++) {
		struct fabric_ports ports;

		list_ports(&ports);
		select_ports(&ports, *names);
		for_each_port(port, &ports) {
			const uint64_t bit = UINT64_C(1) << vb_port_index(port->id);

			if (!(seen & bit))
				chosen->all[chosen->count++] = *port;
			seen |= bit;
		}
	}
}

static int link_main(char **operands)
{
	const bool down = *operands && !strcmp(*operands, "down");
	struct fabric_ports ports;

	if (*operands && !down && strcmp(*operands, "up") != 0)
		die(EXIT_USAGE, "link takes down or up, not '%s'; see verbatim --help", *operands);
	if (admin && !*operands)
		die(EXIT_USAGE, "--admin goes with link down");
	if (!*operands) {
		require_fabric();
		list_ports(&ports);
		puts("PORT       STATE       LINK LAYER  LID  ADDRESS");
		for_each_port(port, &ports)
			print_port(port);
		return EXIT_SUCCESS;
	}
	select_all(&ports, operands + 1, "link needs a port, such as mlx5_0/1");
	begin_change();
	for_each_port(port, &ports)
		vb_cable_set(port->id, !down   ? VB_CABLE_UP
				       : admin ? VB_CABLE_ADMIN_DOWN
					       : VB_CABLE_DOWN);
	return end_change();
}

static int set_slots(char **names, bool plugged)
{
	struct fabric_ports ports;

	select_all(&ports, names, "name an adapter, such as mlx5_0");
	for (; *names; names++)
		if (strpbrk(*names, "/:"))
			die(EXIT_USAGE,
			    "'%s' is a port, not an adapter; verbatim link pulls its cable",
			    *names);
	begin_change();
	for_each_port(port, &ports)
		vb_slot_set(vb_port_slot(port->id), plugged);
	return end_change();
}

static int unplug_main(char **operands)
{
	return set_slots(operands, false);
}

static int plug_main(char **operands)
{
	return set_slots(operands, true);
}

const struct subcommand link_subcommand = {
	.name = "link",
	.operands = "[down PORT... | up PORT...]",
	.summary = "List the fabric's ports, or pull or plug the cable of one.",
	.own_options = (const struct own_option[]){ { "admin", NULL, &admin }, { 0 } },
	.options_anywhere = true,
	.main = link_main,
};

const struct subcommand unplug_subcommand = {
	.name = "unplug",
	.operands = "ADAPTER...",
	.summary = "Remove an adapter, under the programs that use it.",
	.options_anywhere = true,
	.main = unplug_main,
};

const struct subcommand plug_subcommand = {
	.name = "plug",
	.operands = "ADAPTER...",
	.summary = "Put a new adapter in the place of one that was unplugged.",
	.options_anywhere = true,
	.main = plug_main,
};
