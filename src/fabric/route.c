// SPDX-License-Identifier: BSD-2-Clause
/* The way from one port to another. */
#include "fabric/route.h"

#include <string.h>

/* A search from the destination's switch. Switches go by their number among the switches. */
struct search {
	const struct vb_topology *topology;
	const struct vb_conditions *conditions;
	uint32_t *distances; /* 0 for a switch that has not been reached */
};

size_t vb_route_room(void)
{
	return 2 * (size_t)vb_topology()->head->switches + 1;
}

bool vb_ports_share_subnet(vb_port_t a, vb_port_t b)
{
	const uint32_t from = vb_port_end(a), to = vb_port_end(b);
	const struct vb_end *ends = vb_topology()->ends;

	return from != VB_NONE && to != VB_NONE && ends[from].subnet != VB_NONE &&
	       ends[from].subnet == ends[to].subnet;
}

static const struct vb_node *switch_at(const struct search *search, uint32_t number)
{
	return &search->topology->nodes[search->topology->head->adapters + number];
}

/* The switch that the cable at @end leads to, if it works; or VB_NONE. */
static uint32_t switch_behind(const struct search *search, uint32_t end)
{
	const struct vb_topology *topology = search->topology;
	const uint32_t number =
		topology->ends[topology->ends[end].peer].node - topology->head->adapters;

	return number < topology->head->switches && vb_cable_works(search->conditions, end)
		       ? number
		       : VB_NONE;
}

static void measure(const struct search *search, uint32_t first, uint32_t last, uint32_t *queue)
{
	uint32_t *distances = search->distances, queued = 0;

	memset(distances, 0, search->topology->head->switches * sizeof(*distances));
	distances[queue[queued++] = last] = 1;
	for (uint32_t next = 0; next < queued && !distances[first]; next++) {
		vb_for_each_end(end, switch_at(search, queue[next])) {
			const uint32_t other = switch_behind(search, end);

			if (other != VB_NONE && !distances[other])
				distances[queue[queued++] = other] = distances[queue[next]] + 1;
		}
	}
}

/* Takes the lowest digit off *@choice. VB_NONE only if the conditions change under us. */
static uint32_t choose_exit(const struct search *search, uint32_t at, uint32_t *choice)
{
	uint32_t exits[VB_MAX_NODE_PORTS], count = 0, chosen;

	vb_for_each_end(end, switch_at(search, at)) {
		const uint32_t other = switch_behind(search, end);

		if (other != VB_NONE && search->distances[other] + 1 == search->distances[at])
			exits[count++] = end;
	}
	if (!count)
		return VB_NONE;
	chosen = exits[*choice % count];
	*choice /= count;
	return chosen;
}

/* Returns the number of hops, or 0 if there is no way. */
static uint32_t walk(const struct vb_conditions *conditions, uint32_t from, uint32_t to,
		     uint32_t *hops)
{
	const struct vb_topology *topology = vb_topology();
	const struct search search = { topology, conditions, hops + topology->head->switches + 1 };
	const uint32_t last = switch_behind(&search, to);
	uint32_t at = switch_behind(&search, from), count = 0;
	/* By host, since a host's LIDs may have a stride that the number of exits divides. */
	uint32_t choice = vb_node_of(topology, to)->host;

	if (at == VB_NONE || last == VB_NONE)
		return 0;
	measure(&search, at, last, hops);
	if (!search.distances[at])
		return 0;
	for (hops[count++] = from; at != last; count++) {
		hops[count] = choose_exit(&search, at, &choice);
		at = hops[count] == VB_NONE ? VB_NONE : switch_behind(&search, hops[count]);
		if (at == VB_NONE)
			return 0;
	}
	hops[count++] = topology->ends[to].peer;
	return count;
}

static bool is_partitioned(const struct vb_conditions *conditions, vb_port_t from, vb_port_t to)
{
	const uint64_t sender = conditions->partitions_of[vb_port_host(from)];
	const uint64_t apart = sender ^ conditions->partitions_of[vb_port_host(to)];

	return apart & (sender | ~conditions->partitions->one_way);
}

static enum vb_cut cut_at_the_ends(const struct vb_conditions *conditions, vb_port_t from,
				   vb_port_t to)
{
	if (vb_port_end(from) == VB_NONE || !vb_cable_works(conditions, vb_port_end(from)))
		return VB_CUT_AT_SOURCE;
	if (vb_port_end(to) == VB_NONE || !vb_cable_works(conditions, vb_port_end(to)))
		return VB_CUT_AT_DESTINATION;
	if (!vb_ports_share_subnet(from, to))
		return VB_CUT_BY_SUBNETS;
	return is_partitioned(conditions, from, to) ? VB_CUT_BY_PARTITION : VB_NOT_CUT;
}

static uint64_t least(uint64_t a, uint64_t b)
{
	return a && b ? vb_min(a, b) : a | b;
}

struct vb_path vb_route_find(const struct vb_conditions *conditions, vb_port_t from, vb_port_t to,
			     uint32_t *room)
{
	const uint32_t source = vb_port_end(from), destination = vb_port_end(to);
	struct vb_path path = { .cut = cut_at_the_ends(conditions, from, to) };

	if (path.cut)
		return path;
	room[0] = source;
	/* A card loops back by itself. But a lone host's programs stand for several hosts' too. */
	if (source == destination)
		path.hops = vb_cluster()->is_lone;
	else if (vb_topology()->ends[source].peer == destination)
		path.hops = 1;
	else if (!(path.hops = walk(conditions, source, destination, room)))
		return (struct vb_path){ .cut = VB_CUT_ON_THE_WAY };
	path.shape.rate = least(conditions->card_rates[vb_port_node(from)->card],
				conditions->card_rates[vb_port_node(to)->card]);
	for (uint32_t hop = 0; hop < path.hops; hop++) {
		const struct vb_shape *shape = &conditions->ends[room[hop]].shape;

		path.shape.delay += shape->delay;
		path.shape.rate = least(path.shape.rate, shape->rate);
		path.shape.loss = vb_max(path.shape.loss, shape->loss);
		path.shape.mtu = least(path.shape.mtu, shape->mtu);
	}
	return path;
}
