// SPDX-License-Identifier: BSD-2-Clause
/* A topology in the form of ibnetdiscover. */
#include <inttypes.h>

#include "topology/draft.h"

static void print_id(const struct vb_node *node, FILE *to)
{
	char id[20];

	name_by_guid(id, node->type, node->guid);
	fprintf(to, "\"%s\"", id);
}

static void print_port(const struct vb_topology *topology, const struct vb_end *end, FILE *to)
{
	const struct vb_end *peer = &topology->ends[end->peer];
	const struct vb_node *other = &topology->nodes[peer->node];
	const bool is_switch = topology->nodes[end->node].type == VB_NODE_SWITCH;

	fprintf(to, "[%u]", end->number);
	if (!is_switch)
		fprintf(to, "(%" PRIx64 ") ", end->guid);
	fputc('\t', to);
	print_id(other, to);
	fprintf(to, "[%u]", peer->number);
	if (other->type != VB_NODE_SWITCH)
		fprintf(to, "(%" PRIx64 ") ", peer->guid);
	fputs("\t\t# ", to);
	if (!is_switch)
		fprintf(to, "lid %u lmc %u ", end->lid, end->lmc);
	fprintf(to, "\"%s\" lid %u %ux%s\n", vb_text(topology, other->description),
		other->type == VB_NODE_SWITCH ? other->lid : peer->lid, vb_end_lanes(end),
		vb_end_speed(end)->name);
}

static void print_node(const struct vb_topology *topology, const struct vb_node *node, FILE *to)
{
	const bool is_switch = node->type == VB_NODE_SWITCH, router = node->type == VB_NODE_ROUTER;

	fprintf(to, "\nvendid=0x%x\ndevid=0x%x\nsysimgguid=0x%" PRIx64 "\n", node->vendor_id,
		node->device_id, node->system_guid);
	if (is_switch)
		fprintf(to, "switchguid=0x%" PRIx64 "(%" PRIx64 ")\nSwitch", node->guid,
			node->guid);
	else
		fprintf(to, "%sguid=0x%" PRIx64 "\n%s", router ? "rt" : "ca", node->guid,
			router ? "Rt" : "Ca");
	fprintf(to, "\t%u ", node->port_count);
	print_id(node, to);
	fprintf(to, "\t\t# \"%s\"", vb_text(topology, node->description));
	if (is_switch)
		fprintf(to, " enhanced port 0 lid %u lmc %u", node->lid, node->lmc);
	fputc('\n', to);
	vb_for_each_end(end, node)
		if (topology->ends[end].peer != VB_NONE)
			print_port(topology, &topology->ends[end], to);
}

void vb_topology_print(const struct vb_topology *topology, FILE *to)
{
	const struct vb_topology_head *head = topology->head;

	fprintf(to, "#\n# Topology file: hosts %u, adapters %u, switches %u, subnets %u\n#\n",
		head->hosts, head->adapters, head->switches, head->subnets);
	/* Switches first, as ibnetdiscover has them. */
	for (uint32_t i = 0; i < head->nodes; i++)
		print_node(topology, &topology->nodes[(head->adapters + i) % head->nodes], to);
}
