// SPDX-License-Identifier: BSD-2-Clause
/* The way from one port to another. */
#include "fabric/route.h"

#include <string.h>

#include "util/hash.h"

static size_t switch_count(void)
{
	return vb_topology()->head->switches;
}

/* For the hops, a queue of switches, and their distances. */
size_t vb_route_room(void)
{
	return 3 * switch_count() + 2;
}

static uint32_t *queue_of(const struct vb_router *router)
{
	return router->hops + switch_count() + 2;
}

/* From router->measured, plus one. It is 0 for a switch that has not been reached. */
static uint32_t *distance_of(const struct vb_router *router, uint32_t node)
{
	return queue_of(router) + switch_count() + node - vb_topology()->head->adapters;
}

static void forget_distances(struct vb_router *router)
{
	memset(queue_of(router) + switch_count(), 0, switch_count() * sizeof(uint32_t));
	router->measured = 0;
}

bool vb_ports_share_subnet(vb_port_t a, vb_port_t b)
{
	const uint32_t from = vb_port_end(a), to = vb_port_end(b);
	const struct vb_end *ends = vb_topology()->ends;

	return from != VB_NONE && to != VB_NONE && ends[from].subnet != VB_NONE &&
	       ends[from].subnet == ends[to].subnet;
}

/* The switch that the cable at @end leads to, if it works; or VB_NONE. */
static uint32_t switch_behind(const struct vb_router *router, const struct vb_topology *topology,
			      uint32_t end)
{
	const uint32_t peer = topology->ends[end].peer;
	const uint32_t node = peer == VB_NONE ? VB_NONE : topology->ends[peer].node;

	return node - topology->head->adapters < topology->head->switches &&
			       vb_cable_works(&router->conditions, end)
		       ? node
		       : VB_NONE;
}

/* A search from @last, which ends when it has reached @first. */
static void measure(struct vb_router *router, uint32_t first, uint32_t last)
{
	const struct vb_topology *topology = vb_topology();
	uint32_t *queue = queue_of(router), queued = 0;

	forget_distances(router);
	*distance_of(router, queue[queued++] = router->measured = last) = 1;
	for (uint32_t next = 0; next < queued && !*distance_of(router, first); next++) {
		vb_for_each_end(end, &topology->nodes[queue[next]]) {
			const uint32_t other = switch_behind(router, topology, end);

			if (other != VB_NONE && !*distance_of(router, other))
				*distance_of(router, queue[queued++] = other) =
					*distance_of(router, queue[next]) + 1;
		}
	}
}

/*
 * A leaf deals destinations out by host, since a host's LIDs may have a stride that the number of
 * exits divides. The tiers above must not choose as it has.
 */
static uint8_t choose_exit(const struct vb_router *router, uint32_t node, uint32_t to)
{
	const struct vb_topology *topology = vb_topology();
	const uint32_t target = vb_node_with(to);
	uint64_t choice = target < topology->head->adapters ? topology->nodes[target].host : target;
	uint8_t exits[VB_MAX_NODE_PORTS], count = 0;
	bool is_leaf = false;

	vb_for_each_end(end, &topology->nodes[node]) {
		const uint32_t other = switch_behind(router, topology, end);

		is_leaf |= topology->ends[end].peer < topology->head->adapter_ends;
		if (other != VB_NONE && *distance_of(router, other) &&
		    *distance_of(router, other) + 1 == *distance_of(router, node))
			exits[count++] = topology->ends[end].number;
	}
	if (!is_leaf)
		choice = vb_hash_word(choice << 32 | node);
	return count ? exits[choice % count] : VB_NO_EXIT;
}

static uint8_t shortest_exit(struct vb_router *router, uint32_t node, uint32_t to)
{
	const struct vb_topology *topology = vb_topology();
	const uint32_t last = to == VB_NONE	? VB_NONE
			      : vb_is_port0(to) ? vb_node_with(to)
						: switch_behind(router, topology, to);

	if (last == VB_NONE)
		return VB_NO_EXIT;
	if (last == node)
		return vb_is_port0(to) ? 0 : topology->ends[topology->ends[to].peer].number;
	if (router->measured != last || !*distance_of(router, node))
		measure(router, node, last);
	return choose_exit(router, node, to);
}

uint8_t vb_route_exit(struct vb_router *router, uint32_t node, uint32_t to, uint16_t lid)
{
	const int entry = vb_lft_entry(node, lid);

	return entry < 0 ? shortest_exit(router, node, to) : entry;
}

static uint64_t least(uint64_t a, uint64_t b)
{
	return a && b ? vb_min(a, b) : a | b;
}

static bool blame(struct vb_path *path, enum vb_cut cut, uint32_t node, uint8_t number)
{
	path->shape = (struct vb_shape){ 0 };
	path->cut = cut;
	path->culprit = node;
	path->culprit_port = number;
	return false;
}

static bool passes_port(const struct vb_router *router, uint32_t end, struct vb_path *path)
{
	const struct vb_link link = vb_link_of(end, &router->conditions.ends[end]);
	const struct vb_end *its = &vb_topology()->ends[end];

	if (link.mtu < IBV_MTU_4096)
		path->shape.mtu = least(path->shape.mtu, link.mtu);
	return link.state == IBV_PORT_ACTIVE ||
	       blame(path, VB_CUT_BY_STATE, its->node, its->number);
}

/* Adds the cable at @end, which works. */
static bool cross(struct vb_router *router, enum vb_traffic_kind kind, uint32_t end,
		  struct vb_path *path)
{
	const struct vb_shape *shape = &router->conditions.ends[end].shape;

	if (kind == VB_PACKETS && !(passes_port(router, end, path) &&
				    passes_port(router, vb_topology()->ends[end].peer, path)))
		return false;
	router->hops[path->hops++] = end;
	path->link_rate = least(path->link_rate, vb_end_rate(&vb_topology()->ends[end]));
	path->shape.delay += shape->delay;
	path->shape.rate = least(path->shape.rate, shape->rate);
	path->shape.loss = vb_max(path->shape.loss, shape->loss);
	path->shape.mtu = least(path->shape.mtu, shape->mtu);
	return true;
}

/* Takes a packet through the switch @node, and returns whether it has come to another. */
static bool relay(struct vb_router *router, enum vb_traffic_kind kind, uint32_t *node, uint32_t to,
		  struct vb_path *path)
{
	const int entry = kind == VB_FRAMES ? -1 : vb_lft_entry(*node, path->lid);
	const uint8_t number = entry < 0 ? shortest_exit(router, *node, to) : entry;
	uint32_t port;

	if (number == VB_NO_EXIT)
		return blame(path, entry < 0 ? VB_CUT_ON_THE_WAY : VB_CUT_BY_NO_ENTRY, *node,
			     number);
	port = vb_port_of_node(*node, number);
	if (number && (port == VB_NONE || !vb_cable_works(&router->conditions, port)))
		return blame(path, VB_CUT_BY_DEAD_EXIT, *node, number);
	if (path->hops > switch_count())
		return blame(path, VB_CUT_BY_LOOP, *node, number);
	if (number && !cross(router, kind, port, path))
		return false;
	port = number ? vb_topology()->ends[port].peer : port;
	if (vb_endport_of(port) == port)
		return port != to && blame(path, VB_CUT_BY_WRONG_EXIT, *node, number);
	*node = vb_node_with(port);
	return true;
}

bool vb_are_partitioned(const struct vb_conditions *conditions, uint32_t from, uint32_t to)
{
	const struct vb_topology *topology = vb_topology();
	uint64_t sender, apart;

	if (vb_max(from, to) >= topology->head->adapter_ends)
		return false;
	sender = conditions->partitions_of[vb_node_of(topology, from)->host];
	apart = sender ^ conditions->partitions_of[vb_node_of(topology, to)->host];
	return apart & (sender | ~conditions->partitions->one_way);
}

struct vb_path vb_route_lid(struct vb_router *router, enum vb_traffic_kind kind, uint32_t from,
			    uint32_t to, uint16_t lid)
{
	const uint32_t first = vb_is_port0(from) ? from : vb_topology()->ends[from].peer;
	struct vb_path path = { .lid = lid };
	uint32_t node;

	if (!vb_is_port0(from) && !vb_cable_works(&router->conditions, from))
		return (struct vb_path){ .cut = VB_CUT_AT_SOURCE };
	if (vb_are_partitioned(&router->conditions, from, to))
		return (struct vb_path){ .cut = VB_CUT_BY_PARTITION };
	/* A card loops back by itself. */
	if (from == to) {
		if (kind == VB_PACKETS && !vb_is_port0(from))
			passes_port(router, from, &path);
		return path;
	}
	if (first != from && !cross(router, kind, from, &path))
		return path;
	node = vb_node_with(first);
	if (!vb_is_switch(node) && first != to)
		return (struct vb_path){ .lid = lid, .cut = VB_CUT_BY_LID };
	while (vb_is_switch(node) && relay(router, kind, &node, to, &path))
		;
	return path;
}

static enum vb_cut cut_at_the_ends(const struct vb_conditions *conditions, vb_port_t from,
				   vb_port_t to)
{
	if (vb_port_end(from) == VB_NONE || !vb_cable_works(conditions, vb_port_end(from)))
		return VB_CUT_AT_SOURCE;
	if (vb_port_end(to) == VB_NONE || !vb_cable_works(conditions, vb_port_end(to)))
		return VB_CUT_AT_DESTINATION;
	return vb_ports_share_subnet(from, to) ? VB_NOT_CUT : VB_CUT_BY_SUBNETS;
}

/* All LIDs of a port take the route of its first. */
struct vb_path vb_route_find(struct vb_router *router, vb_port_t from, vb_port_t to)
{
	const uint64_t *card_rates = router->conditions.card_rates;
	const uint32_t source = vb_port_end(from), destination = vb_port_end(to);
	const enum vb_traffic_kind kind = vb_port_is_ethernet(from) ? VB_FRAMES : VB_PACKETS;
	struct vb_path path = { .cut = cut_at_the_ends(&router->conditions, from, to) };

	if (path.cut || (kind == VB_PACKETS && !(passes_port(router, source, &path) &&
						 passes_port(router, destination, &path))))
		return path;
	path = vb_route_lid(router, kind, source, destination, vb_lids_of(destination).base);
	/* A lone host's programs stand for several hosts' too, and so use its cable. */
	if (!path.cut && source == destination && vb_cluster()->is_lone)
		cross(router, kind, source, &path);
	else if (source == destination)
		path.shape.mtu = 0;
	if (!path.cut)
		path.shape.rate = least(path.shape.rate, least(card_rates[vb_port_node(from)->card],
							       card_rates[vb_port_node(to)->card]));
	return path;
}

bool vb_route_has_branch(struct vb_router *router, vb_port_t from, vb_port_t to, uint16_t mlid)
{
	const struct vb_topology *topology = vb_topology();
	const uint32_t source = vb_port_end(from), destination = vb_port_end(to);
	uint32_t *queue = queue_of(router), queued = 0;

	if (source == destination || topology->ends[source].peer == destination)
		return true;
	queue[0] = switch_behind(router, topology, source);
	forget_distances(router);
	if (queue[0] != VB_NONE)
		*distance_of(router, queue[queued++]) = 1;
	for (uint32_t next = 0; next < queued; next++) {
		vb_for_each_end(end, &topology->nodes[queue[next]]) {
			const uint32_t other = switch_behind(router, topology, end);

			if (!vb_mft_has(queue[next], mlid, topology->ends[end].number))
				continue;
			if (topology->ends[end].peer == destination)
				return true;
			if (other != VB_NONE && !*distance_of(router, other))
				*distance_of(router, queue[queued++] = other) = 1;
		}
	}
	return false;
}
