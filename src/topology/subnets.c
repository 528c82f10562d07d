// SPDX-License-Identifier: BSD-2-Clause
/* Subnets, and the LIDs within each. */
#include <stdlib.h>

#include "topology/draft.h"

/* An adapter's port or a switch. */
struct holder {
	uint32_t subnet;
	uint32_t order;
	uint32_t line;
	uint16_t *lid; /* which is 0 until it has one */
	uint8_t *lmc;
};

static void enter(struct vb_topology *topology, uint32_t end, uint32_t subnet, uint32_t *queue,
		  uint32_t *queued)
{
	const struct vb_node *node = vb_node_of(topology, end);

	if (topology->ends[end].subnet != VB_NONE)
		return;
	vb_for_each_end(each, node) {
		if (each == end || node->type == VB_NODE_SWITCH) {
			topology->ends[each].subnet = subnet;
			queue[(*queued)++] = each;
		}
	}
}

static uint32_t find_subnets(struct vb_topology *topology, uint32_t *queue)
{
	uint32_t subnets = 0;

	for (uint32_t end = 0; end < topology->head->ends; end++) {
		uint32_t queued = 0;

		if (topology->ends[end].peer == VB_NONE)
			continue;
		enter(topology, end, subnets, queue, &queued);
		for (uint32_t next = 0; next < queued; next++)
			enter(topology, topology->ends[queue[next]].peer, subnets, queue, &queued);
		subnets += !!queued;
	}
	return subnets;
}

static size_t list_holders(struct draft *draft, struct vb_topology *topology,
			   struct holder *holders)
{
	size_t count = 0;

	for (uint32_t i = 0; i < draft->count; i++) {
		const struct draft_node *from = draft->nodes[i];
		struct vb_node *node = &topology->nodes[i];

		if (node->type == VB_NODE_SWITCH && node->end_count)
			holders[count++] =
				(struct holder){ topology->ends[node->first_end].subnet,
						 node->first_end, from->lid.line ?: from->line,
						 &node->lid, &node->lmc };
		for (const struct draft_port *port = from->ports; port; port = port->next) {
			struct vb_end *end = &topology->ends[port->index];

			if (port->peer && node->type != VB_NODE_SWITCH)
				holders[count++] = (struct holder){ end->subnet, port->index,
								    port->lid.line ?: port->line,
								    &end->lid, &end->lmc };
		}
	}
	return count;
}

/* Within a subnet, those that have no LID come last. */
static uint64_t key_of(const struct holder *holder)
{
	return (uint64_t)holder->subnet << 40 | (uint64_t)(uint16_t)(*holder->lid - 1) << 24 |
	       holder->order;
}

static int by_lid(const void *a, const void *b)
{
	return vb_compare(key_of(a), key_of(b));
}

static uint32_t after(const struct holder *holder)
{
	return *holder->lid + (1U << *holder->lmc);
}

/* Checks the LIDs that were given, and deals out the gaps between them. Returns the lowest. */
static uint16_t fill_subnet(struct draft *draft, struct holder *first, const struct holder *end)
{
	const struct holder *given = first;
	struct holder *holder = first;
	uint32_t next = 1;

	for (; holder < end && *holder->lid; holder++) {
		if (after(holder) > VB_MAX_LIDS + 1)
			return draft_refuse(draft, holder->line, "its LMC leads beyond LID %d",
					    VB_MAX_LIDS);
		if (holder > first && after(holder - 1) > *holder->lid)
			return draft_refuse(
				draft, vb_max(holder->line, holder[-1].line),
				"LID %u is another port's of the same subnet in line %u",
				*holder->lid, (uint32_t)vb_min(holder->line, holder[-1].line));
	}
	for (const struct holder *given_end = holder; holder < end; holder++) {
		for (; given < given_end && *given->lid <= next; given++)
			next = after(given);
		*holder->lmc = 0;
		*holder->lid = next++;
	}
	return next > 1 ? 1 : *first->lid;
}

static bool check_total(struct draft *draft, const struct holder *holders, size_t count)
{
	uint32_t total = 0;

	for (size_t i = 0; i < count; i++) {
		total += *holders[i].lid ? 1U << *holders[i].lmc : 1;
		if (total > VB_MAX_LIDS)
			return draft_refuse(draft, holders[i].line,
					    "more ports and switches than InfiniBand's %d LIDs",
					    VB_MAX_LIDS);
	}
	return true;
}

/* The subnet manager is taken to be at each subnet's lowest LID. */
static bool give_lids(struct draft *draft, struct vb_topology *topology, struct holder *holders)
{
	const size_t count = list_holders(draft, topology, holders);

	if (!check_total(draft, holders, count))
		return false;
	qsort(holders, count, sizeof(*holders), by_lid);
	for (size_t first = 0, end = 0; first < count; first = end) {
		uint16_t lowest;

		while (end < count && holders[end].subnet == holders[first].subnet)
			end++;
		lowest = fill_subnet(draft, holders + first, holders + end);
		if (!lowest)
			return false;
		for (size_t i = first; i < end; i++)
			topology->ends[holders[i].order].sm_lid = lowest;
	}
	return true;
}

int64_t number_subnets(struct draft *draft, struct vb_topology *topology)
{
	uint32_t *queue = calloc(topology->head->ends, sizeof(*queue));
	struct holder *holders = calloc(topology->head->ends, sizeof(*holders));
	int64_t subnets = -1;

	if (queue && holders)
		subnets = find_subnets(topology, queue);
	else
		draft_lacks_memory(draft);
	if (subnets >= 0 && !give_lids(draft, topology, holders))
		subnets = -1;
	free(queue);
	free(holders);
	return subnets;
}
