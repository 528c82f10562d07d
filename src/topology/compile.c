// SPDX-License-Identifier: BSD-2-Clause
/* Turns a draft into a topology's block. */
#include <stdlib.h>
#include <string.h>

#include "topology/draft.h"
#include "util/hash.h"

static bool is_adapter(const struct draft_node *node)
{
	return node->type.value == VB_NODE_ADAPTER;
}

/* A peer's line gives a switch's LID as if it were its port's. */
static bool take_switch_lid(struct draft *draft, struct draft_node *node, const struct fact *lid)
{
	const bool clash = lid->line && node->lid.line && lid->value != node->lid.value;

	if (clash)
		return draft_refuse(draft, vb_max(lid->line, node->lid.line),
				    "\"%.64s\" has another LID in line %u", node->id,
				    (uint32_t)vb_min(lid->line, node->lid.line));
	if (!node->lid.line)
		node->lid = *lid;
	return true;
}

static bool check_node(struct draft *draft, struct draft_node *node)
{
	if (!node->type.line)
		return draft_refuse(draft, node->line,
				    "no line describes \"%.64s\"; is the text cut off?", node->id);
	for (const struct draft_port *port = node->ports; port; port = port->next) {
		if (!node->port_count.line)
			node->port_count.value = vb_max(node->port_count.value, port->number);
		if (port->number > node->port_count.value)
			return draft_refuse(draft, port->line,
					    "\"%.64s\" has no port %u: line %u gives it %u",
					    node->id, port->number, node->port_count.line,
					    (unsigned int)node->port_count.value);
		if (is_adapter(node) && port->number > VB_MAX_PORTS)
			return draft_refuse(draft, port->line,
					    "\"%.64s\" uses port %u, and an adapter can have %d",
					    node->id, port->number, VB_MAX_PORTS);
		if (node->type.value == VB_NODE_SWITCH && !take_switch_lid(draft, node, &port->lid))
			return false;
	}
	return true;
}

/* An adapter has all its ports, with a cable or without. */
static bool complete_adapter(struct draft *draft, struct draft_node *node)
{
	unsigned int present = 0;

	node->port_count.value = vb_min(node->port_count.value, VB_MAX_PORTS);
	for (const struct draft_port *port = node->ports; port; port = port->next)
		present |= 1U << port->number;
	for (unsigned int number = 1; number <= node->port_count.value; number++)
		if (!(present >> number & 1) && !draft_port(draft, node, number))
			return false;
	return true;
}

static bool check_nodes(struct draft *draft)
{
	for (size_t i = 0; i < draft->count; i++) {
		struct draft_node *node = draft->nodes[i];

		if (!check_node(draft, node) ||
		    (is_adapter(node) && !complete_adapter(draft, node)))
			return false;
	}
	return true;
}

static bool begins_host(const struct draft *draft, size_t i)
{
	return is_adapter(draft->nodes[i]) &&
	       (!i || strcmp(draft->nodes[i - 1]->host, draft->nodes[i]->host) != 0);
}

static const char *name_of(const struct draft_node *node, char by_guid[20])
{
	name_by_guid(by_guid, node->type.value, node->guid.value);
	return node->name ?: by_guid;
}

static bool is_end(const struct draft_port *port)
{
	return port->peer || is_adapter(port->node);
}

static void number_ends(struct draft_node *node, struct vb_topology_head *head)
{
	struct draft_port *by_number[VB_MAX_NODE_PORTS + 1];

	memset((void *)by_number, 0, (node->port_count.value + 1) * sizeof(void *));
	for (struct draft_port *port = node->ports; port; port = port->next)
		by_number[port->number] = port;
	for (unsigned int number = 1; number <= node->port_count.value; number++)
		if (by_number[number] && is_end(by_number[number]))
			by_number[number]->index = head->ends++;
}

static bool measure(struct draft *draft, struct vb_topology_head *head)
{
	unsigned int in_host = 0;
	char by_guid[20];

	for (size_t i = 0; i < draft->count; i++) {
		struct draft_node *node = draft->nodes[i];

		if (begins_host(draft, i)) {
			head->hosts++;
			head->text_bytes += strlen(node->host) + 1;
			in_host = 0;
		}
		head->text_bytes += strlen(name_of(node, by_guid)) + strlen(node->description) + 2;
		head->nodes++;
		head->switches += node->type.value == VB_NODE_SWITCH;
		number_ends(node, head);
		if (!is_adapter(node))
			continue;
		head->adapters++;
		head->adapter_ends = head->ends;
		if (++in_host > VB_MAX_ADAPTERS)
			return draft_refuse(draft, node->type.line, "%s has more than %d adapters",
					    node->host, VB_MAX_ADAPTERS);
	}
	return head->hosts || vb_because(draft->why, "it has no adapter to run a program on");
}

static uint32_t add_text(struct vb_topology *topology, uint32_t *used, const char *text)
{
	const uint32_t start = *used;

	*used = stpcpy(topology->text + start, text) + 1 - topology->text;
	return start;
}

static unsigned int lanes_of(uint8_t width)
{
	return width ? vb_link_lanes[__builtin_ctz(width)] : UINT8_MAX;
}

/* A cable runs as its slower end can. */
static void write_link(const struct draft_port *port, struct vb_end *end)
{
	const struct draft_port *peer = port->peer ?: port;
	const uint8_t width =
		lanes_of(port->width) < lanes_of(peer->width) ? port->width : peer->width;

	end->width = width ?: VB_WIDTH_4X;
	end->speed = vb_min(port->speed ?: peer->speed, peer->speed ?: port->speed) ?: VB_SPEED_HDR;
}

static void write_ends(struct vb_topology *topology, const struct draft_node *from, uint32_t index)
{
	struct vb_node *node = &topology->nodes[index];

	for (const struct draft_port *port = from->ports; port; port = port->next) {
		struct vb_end *end = &topology->ends[port->index];

		if (!is_end(port))
			continue;
		node->end_count++;
		end->node = index;
		end->peer = port->peer ? port->peer->index : VB_NONE;
		end->subnet = VB_NONE;
		end->number = port->number;
		write_link(port, end);
		if (node->type == VB_NODE_SWITCH)
			continue;
		end->guid = port->guid.value;
		end->lid = port->peer ? port->lid.value : 0;
		end->lmc = port->peer ? port->lmc.value : 0;
	}
}

/* The hosts' names lie together, because each search reads them all. */
static uint32_t write_hosts(const struct draft *draft, struct vb_topology *topology)
{
	uint32_t used = 0, count = 0;

	for (uint32_t i = 0; i < topology->head->adapters; i++) {
		if (begins_host(draft, i))
			topology->hosts[count++] =
				(struct vb_host){ add_text(topology, &used, draft->nodes[i]->host),
						  i };
		topology->hosts[count - 1].adapters++;
		topology->nodes[i].host = count - 1;
	}
	return used;
}

static void write_nodes(const struct draft *draft, struct vb_topology *topology, uint32_t used)
{
	char by_guid[20];

	for (uint32_t i = 0; i < draft->count; i++) {
		const struct draft_node *from = draft->nodes[i];
		struct vb_node *node = &topology->nodes[i];

		node->guid = from->guid.value;
		node->system_guid = from->system_guid.value;
		node->name = add_text(topology, &used, name_of(from, by_guid));
		node->description = add_text(topology, &used, from->description);
		node->first_end = i ? node[-1].first_end + node[-1].end_count : 0;
		node->vendor_id = from->vendor_id.value;
		node->device_id = from->device_id.value;
		node->lid = from->lid.value;
		node->lmc = from->lmc.value;
		node->type = from->type.value;
		node->port_count = from->port_count.value;
		write_ends(topology, from, i);
	}
}

struct order {
	const struct vb_topology *topology;
	uint64_t (*key)(const struct vb_topology *topology, uint32_t index);
};

static int by_key(const void *left, const void *right, void *context)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct order *order = context;

	return vb_compare(order->key(order->topology, a), order->key(order->topology, b))
		       ?: vb_compare(a, b);
}

static void sort(uint32_t *index, uint32_t count, struct order order)
{
	for (uint32_t i = 0; i < count; i++)
		index[i] = i;
	qsort_r(index, count, sizeof(*index), by_key, &order);
}

static uint64_t system_key(const struct vb_topology *topology, uint32_t node)
{
	return topology->nodes[node].system_guid;
}

static void write_indices(struct vb_topology *topology)
{
	uint32_t *by_system = topology->by_lid; /* until that is written */

	sort(by_system, topology->head->adapters, (struct order){ topology, system_key });
	for (uint32_t i = 0; i < topology->head->adapters; i++) {
		struct vb_node *node = &topology->nodes[by_system[i]];

		node->card = i && system_key(topology, by_system[i - 1]) == node->system_guid
				     ? topology->nodes[by_system[i - 1]].card
				     : by_system[i];
	}
	sort(topology->by_lid, topology->head->adapter_ends, (struct order){ topology, lid_key });
	sort(topology->by_guid, topology->head->adapter_ends, (struct order){ topology, guid_key });
}

bool draft_compile(struct draft *draft, struct vb_topology *topology)
{
	struct vb_topology_head sizes = { 0 }, *head;
	int64_t subnets;

	if (!check_nodes(draft) || !draft_give_guids(draft) || !draft_name_all(draft) ||
	    !measure(draft, &sizes))
		return false;
	head = calloc(1, vb_topology_bytes(&sizes));
	if (!head)
		return draft_lacks_memory(draft);
	*head = sizes;
	*topology = vb_topology_in(head);
	write_nodes(draft, topology, write_hosts(draft, topology));
	subnets = number_subnets(draft, topology);
	if (subnets < 0) {
		vb_topology_free(topology);
		return false;
	}
	head->subnets = subnets;
	write_indices(topology);
	head->digest = vb_hash_bytes(head, vb_topology_bytes(head));
	return true;
}
