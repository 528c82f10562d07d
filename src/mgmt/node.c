// SPDX-License-Identifier: BSD-2-Clause
/* The nodes of the topology, as their agents show them. */
#include "mgmt/node.h"

#include "device/hca/pkey.h"
#include "device/hca/port.h"
#include "fabric/issm.h"

enum {
	SWITCH_PKEYS = 8
};

static const struct vb_node *node_at(uint32_t node)
{
	return &vb_topology()->nodes[node];
}

static bool is_adapter(uint32_t node)
{
	return node_at(node)->type == VB_NODE_ADAPTER;
}

static bool exists(uint32_t end)
{
	return !vb_cluster()->is_lone || end >= vb_topology()->head->adapter_ends ||
	       vb_port_exists(vb_end_port(end, false));
}

enum node_type node_type(uint32_t node)
{
	if (node_at(node)->type == VB_NODE_ROUTER)
		return NODE_IS_ROUTER;
	return vb_is_switch(node) ? NODE_IS_SWITCH : NODE_IS_CA;
}

unsigned int node_port_count(uint32_t node)
{
	unsigned int count = node_at(node)->port_count;

	while (is_adapter(node) && count && !exists(node_at(node)->first_end + count - 1))
		count--;
	return count;
}

uint64_t node_guid(uint32_t node)
{
	return is_adapter(node)
		       ? be64toh(vb_node_guid(vb_end_port(node_at(node)->first_end, false)))
		       : node_at(node)->guid;
}

uint64_t node_system_guid(uint32_t node)
{
	return node_at(node)->system_guid ?: node_guid(node);
}

uint64_t port_guid(uint32_t port)
{
	if (vb_is_port0(port))
		return node_guid(vb_node_with(port));
	return is_adapter(vb_node_with(port)) ? be64toh(vb_port_guid(vb_end_port(port, false)))
					      : vb_topology()->ends[port].guid;
}

union ibv_gid port_gid(uint32_t port)
{
	return (union ibv_gid){ .global = { htobe64(vb_subnet_prefix(port)),
					    htobe64(port_guid(port)) } };
}

uint32_t port_capabilities(uint32_t port)
{
	struct ibv_port_attr attr = { .port_cap_flags = VB_ENDPORT_CAPABILITIES };

	if (is_adapter(vb_node_with(port)))
		vb_port_constants(vb_end_port(port, false), &attr);
	return attr.port_cap_flags | (vb_has_sm(port) ? IBV_PORT_SM : 0);
}

unsigned int port_pkey_count(uint32_t port)
{
	return vb_is_port0(port) ? SWITCH_PKEYS : VB_PKEYS;
}

bool port_is_present(const struct vb_conditions *conditions, uint32_t port)
{
	return vb_is_port0(port) ? !conditions->switched_off[vb_node_with(port)]
				 : link_is_up(conditions, port);
}

int port_match_pkey(uint32_t port, uint16_t pkey)
{
	const unsigned int count = conditions_version() & VB_KEYED ? port_pkey_count(port) : 1;

	for (unsigned int index = 0; index < count; index++)
		if (vb_pkeys_match(vb_pkey_at(port, index), pkey))
			return (int)index;
	return -1;
}

unsigned int port_number(uint32_t port)
{
	return vb_is_port0(port) ? 0 : vb_topology()->ends[port].number;
}

bool link_is_up(const struct vb_conditions *conditions, uint32_t end)
{
	return end != VB_NONE && vb_cable_works(conditions, end) && exists(end) &&
	       exists(vb_topology()->ends[end].peer);
}

/* An adapter that a program has asked for counts as a link that has come up. */
uint64_t switch_link_changes(const struct vb_conditions *conditions, uint32_t node)
{
	uint64_t changes = 0;

	vb_for_each_end(end, node_at(node))
		if (exists(vb_topology()->ends[end].peer))
			changes += 1 + conditions->ends[end].changes;
	return changes;
}
