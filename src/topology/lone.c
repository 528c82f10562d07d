// SPDX-License-Identifier: BSD-2-Clause
/* The topology of a fabric that was given none. It is made without memory, and cannot fail. */
#include <pthread.h>

#include "topology/draft.h"

enum {
	PORTS = VB_MAX_ADAPTERS * VB_MAX_PORTS,
	SWITCH = VB_MAX_ADAPTERS,
	SM_LID = 1
};

static const struct vb_topology_head head = {
	.hosts = 1,
	.nodes = VB_MAX_ADAPTERS + 1,
	.ends = 2 * PORTS,
	.subnets = 1,
	.adapters = VB_MAX_ADAPTERS,
	.adapter_ends = PORTS,
	.switches = 1,
};

static struct vb_node nodes[VB_MAX_ADAPTERS + 1];
static struct vb_end ends[2 * PORTS];
static struct vb_host host = { .adapters = VB_MAX_ADAPTERS };
static uint32_t by_lid[PORTS];
static char text[sizeof("") + sizeof("switch") + VB_MAX_ADAPTERS * sizeof(VB_ADAPTER_PREFIX "31")];

/* Its adapters' GUIDs depend on the --address, so it has none here. */
static const struct vb_topology lone = { &head, nodes, ends, &host, by_lid, by_lid, text };

/* First ports have the LIDs from 1 on, and second ones follow. */
static void add_cable(uint32_t index)
{
	const uint32_t slot = index / VB_MAX_PORTS, place = index % VB_MAX_PORTS;
	const struct vb_end link = { .sm_lid = SM_LID,
				     .speed = VB_SPEED_HDR,
				     .width = VB_WIDTH_4X };
	struct vb_end *near = &ends[index], *far = &ends[PORTS + index];

	*near = *far = link;
	near->node = slot;
	near->peer = PORTS + index;
	near->number = place + 1;
	near->lid = 1 + slot + place * VB_MAX_ADAPTERS;
	far->node = SWITCH;
	far->peer = index;
	far->number = index + 1;
	by_lid[near->lid - 1] = index;
}

static void build(void)
{
	uint32_t used = 1;

	for (uint32_t slot = 0; slot < VB_MAX_ADAPTERS; slot++) {
		nodes[slot] = (struct vb_node){ .name = used,
						.first_end = slot * VB_MAX_PORTS,
						.card = slot,
						.vendor_id = MELLANOX,
						.device_id = CONNECTX_6,
						.port_count = VB_MAX_PORTS,
						.end_count = VB_MAX_PORTS };
		used += 1 + sprintf(text + used, VB_ADAPTER_PREFIX "%u", slot);
	}
	nodes[SWITCH] = (struct vb_node){ .guid = LEAF_GUIDS,
					  .system_guid = LEAF_GUIDS,
					  .name = used,
					  .first_end = PORTS,
					  .vendor_id = MELLANOX,
					  .device_id = QUANTUM,
					  .lid = PORTS + 1,
					  .type = VB_NODE_SWITCH,
					  .port_count = PORTS,
					  .end_count = PORTS };
	sprintf(text + used, "switch");
	for (uint32_t index = 0; index < PORTS; index++)
		add_cable(index);
}

const struct vb_topology *vb_lone_topology(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, build);
	return &lone;
}
