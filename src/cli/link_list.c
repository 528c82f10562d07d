// SPDX-License-Identifier: BSD-2-Clause
/* verbatim link, with no operand: the adapters' ports, and then the cables between switches. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "cli/change.h"
#include "cli/cli.h"
#include "device/hca/ip_address.h"

enum {
	LEAST_NAME_WIDTH = 11,
	ADDRESS_WIDTH = 17
};

static int name_width = LEAST_NAME_WIDTH;

/* The peer, in a cluster, and the settings. @pad is owed to the column before them. */
static void finish_row(uint32_t end, int pad)
{
	const uint32_t peer = vb_topology()->ends[end].peer;
	char *settings = describe_settings(end, true);

	if (!vb_cluster()->is_lone) {
		char *name = peer == VB_NONE ? format_string("-") : end_name(peer);

		printf("%*s%s", pad, "", name);
		free(name);
	}
	printf("%s%s\n", *settings ? "  " : "", settings);
	free(settings);
}

static void print_port(const struct fabric_port *port)
{
	const union ibv_gid gid = vb_port_address(port->id);
	const bool ipv4 = vb_gid_is_ipv4(&gid);
	char address[INET6_ADDRSTRLEN], lid[8] = "-";

	inet_ntop(ipv4 ? AF_INET : AF_INET6, gid.raw + (ipv4 ? 12 : 0), address, sizeof(address));
	if (port->lid)
		snprintf(lid, sizeof(lid), "%u", port->lid);
	printf("%-*s%-12s%-12s%-*s%s", name_width, port->name.text, port_state_name(port),
	       vb_port_is_ethernet(port->id) ? "Ethernet" : "InfiniBand",
	       vb_cluster()->is_lone ? 5 : 7, lid, address);
	finish_row(port->end, ADDRESS_WIDTH - (int)strlen(address));
}

static void print_switch_cables(const struct fabric_ports *ports)
{
	bool first = true;

	for (uint32_t end = vb_topology()->head->adapter_ends; end < vb_topology()->head->ends;
	     end++) {
		char *name;

		if (!begins_cable(end))
			continue;
		if (first)
			printf("\n%-*sSTATE       PEER\n", name_width, "SWITCH");
		first = false;
		name = end_name(end);
		printf("%-*s%-12s", name_width, name,
		       vb_cable_works(&ports->conditions, end) ? "up" : "down");
		free(name);
		finish_row(end, 0);
	}
}

void link_list(void)
{
	const struct fabric_ports *ports;
	char *partitions;

	require_fabric();
	ports = list_ports();
	for_each_port(port, ports)
		name_width = (int)vb_max(name_width, strlen(port->name.text) + 2);
	for (uint32_t node = vb_topology()->head->adapters;
	     !vb_cluster()->is_lone && node < vb_topology()->head->nodes; node++)
		name_width = (int)vb_max(
			name_width,
			strlen(vb_text(vb_topology(), vb_topology()->nodes[node].name)) +
				sizeof("/254 "));
	printf("%-*sSTATE       LINK LAYER  LID  %s\n", name_width, "PORT",
	       vb_cluster()->is_lone ? "ADDRESS" : "  ADDRESS          PEER");
	for_each_port(port, ports)
		print_port(port);
	print_switch_cables(ports);
	partitions = describe_partitions();
	if (partitions)
		printf("\n%s\n", partitions);
	free(partitions);
}
