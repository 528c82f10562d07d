// SPDX-License-Identifier: BSD-2-Clause
/* From a port's id to its place in the topology, and back. */
#include "fabric/cluster.h"

const struct vb_node *vb_port_node(vb_port_t port)
{
	const struct vb_topology *topology = vb_topology();
	const uint32_t host = vb_port_host(port);

	if (vb_port_index(port) >= VB_HOST_PORTS || host >= topology->head->hosts ||
	    vb_port_slot(port) >= topology->hosts[host].adapters)
		return NULL;
	return &topology->nodes[topology->hosts[host].first_node + vb_port_slot(port)];
}

uint32_t vb_port_end(vb_port_t port)
{
	const struct vb_node *node = vb_port_node(port);

	return node && vb_port_number(port) <= node->port_count
		       ? node->first_end + vb_port_number(port) - 1
		       : VB_NONE;
}

vb_port_t vb_end_port(uint32_t end, bool ethernet)
{
	const struct vb_topology *topology = vb_topology();
	const struct vb_end *its = &topology->ends[end];
	const uint32_t host = topology->nodes[its->node].host;

	return vb_port_in(host, its->node - topology->hosts[host].first_node, its->number,
			  ethernet);
}

vb_port_t vb_own_port(unsigned int slot, unsigned int number)
{
	return vb_port_in(vb_cluster()->host, slot, number, vb_cluster()->ethernet);
}

/* Of the adapter that has @port. */
static unsigned int port_count(vb_port_t port)
{
	const struct vb_node *node = vb_port_node(port);

	if (vb_cluster()->is_lone)
		return node && vb_port_slot(port) < vb_cluster()->slots ? vb_settings()->ports : 0;
	return node ? node->port_count : 0;
}

unsigned int vb_own_port_count(unsigned int slot)
{
	return slot < vb_cluster()->slots ? port_count(vb_own_port(slot, 1)) : 0;
}

bool vb_port_is_own(vb_port_t port)
{
	return port == vb_own_port(vb_port_slot(port), vb_port_number(port)) &&
	       vb_port_number(port) <= vb_own_port_count(vb_port_slot(port));
}

vb_port_t vb_next_port(vb_port_t port)
{
	if (vb_port_number(port) < port_count(port))
		return port + 1;
	port += VB_MAX_PORTS + 1 - vb_port_number(port);
	return port_count(port) ? port : VB_NO_PORT;
}
