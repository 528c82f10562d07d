// SPDX-License-Identifier: BSD-2-Clause
/* The parts of a topology's block, and searching them. */
#include "topology/topology.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "topology/draft.h"

const struct vb_link_speed vb_link_speeds[VB_SPEEDS] = {
	{ "SDR", 25 },	{ "DDR", 50 },	{ "QDR", 100 },	 { "FDR10", 100 }, { "FDR", 140 },
	{ "EDR", 250 }, { "HDR", 500 }, { "NDR", 1000 }, { "XDR", 2000 },
};

const uint8_t vb_link_lanes[VB_WIDTHS] = { 1, 4, 8, 12, 2 };

size_t vb_topology_bytes(const struct vb_topology_head *head)
{
	return sizeof(*head) + head->nodes * sizeof(struct vb_node) +
	       head->ends * sizeof(struct vb_end) + head->hosts * sizeof(struct vb_host) +
	       head->adapter_ends * sizeof(uint32_t[2]) + head->text_bytes;
}

struct vb_topology vb_topology_in(const struct vb_topology_head *block)
{
	struct vb_topology topology = { block, (struct vb_node *)(block + 1) };

	topology.ends = (struct vb_end *)(topology.nodes + block->nodes);
	topology.hosts = (struct vb_host *)(topology.ends + block->ends);
	topology.by_lid = (uint32_t *)(topology.hosts + block->hosts);
	topology.by_guid = topology.by_lid + block->adapter_ends;
	topology.text = (char *)(topology.by_guid + block->adapter_ends);
	return topology;
}

void vb_topology_free(struct vb_topology *topology)
{
	free((void *)topology->head);
	*topology = (struct vb_topology){ 0 };
}

uint32_t vb_find_host(const struct vb_topology *topology, const char *name)
{
	const size_t length = strlen(name);
	uint32_t similar = VB_NONE, count = 0;

	for (uint32_t host = 0; length && host < topology->head->hosts; host++) {
		const char *its = vb_text(topology, topology->hosts[host].name);

		if (strncasecmp(its, name, length) != 0 || (its[length] && its[length] != '.'))
			continue;
		if (!strcmp(its, name))
			return host;
		similar = host;
		count++;
	}
	return count == 1 ? similar : VB_NONE;
}

static uint64_t lid_in(uint32_t subnet, uint16_t lid)
{
	return (uint64_t)subnet << 16 | lid;
}

uint64_t lid_key(const struct vb_topology *topology, uint32_t end)
{
	return lid_in(topology->ends[end].subnet, topology->ends[end].lid);
}

uint64_t guid_key(const struct vb_topology *topology, uint32_t end)
{
	return topology->ends[end].guid;
}

/* The last end of @index whose key is not above @key, or else its first. */
static uint32_t floor_of(const struct vb_topology *topology, const uint32_t *index,
			 uint64_t (*key_of)(const struct vb_topology *, uint32_t), uint64_t key)
{
	uint32_t low = 0, high = topology->head->adapter_ends;

	while (high - low > 1) {
		const uint32_t middle = low + (high - low) / 2;

		if (key_of(topology, index[middle]) <= key)
			low = middle;
		else
			high = middle;
	}
	return index[low];
}

uint32_t vb_find_end_by_lid(const struct vb_topology *topology, uint32_t subnet, uint16_t lid)
{
	const uint64_t key = lid_in(subnet, lid);
	const uint32_t end = floor_of(topology, topology->by_lid, lid_key, key);

	return subnet != VB_NONE && key - lid_key(topology, end) < 1U << topology->ends[end].lmc
		       ? end
		       : VB_NONE;
}

uint32_t vb_find_end_by_guid(const struct vb_topology *topology, uint64_t guid)
{
	const uint32_t end = floor_of(topology, topology->by_guid, guid_key, guid);

	return guid_key(topology, end) == guid ? end : VB_NONE;
}
