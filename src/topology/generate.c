// SPDX-License-Identifier: BSD-2-Clause
/*
 * A leaf-and-spine cluster. The hosts' Nth ports hang on leaves of their own, so that no leaf
 * takes a host's last port with it. Each leaf has a cable to each of two spines.
 */
#include "topology/draft.h"

enum {
	SPINES = 2,
	HOSTS_PER_LEAF = 32, /* or more, if the spines would lack ports */
};

#define ADAPTER_GUIDS UINT64_C(0x0276620000000000)
#define SPINE_GUIDS UINT64_C(0x0276640000000000)

struct plan {
	struct draft draft;
	const struct vb_blueprint *blueprint;
	unsigned int planes_per_subnet; /* a plane is the same port of every host */
	unsigned int leaves_per_plane, hosts_per_leaf;
};

static unsigned int divide_up(unsigned int a, unsigned int b)
{
	return (a + b - 1) / b;
}

static struct draft_port *port_of(struct draft *draft, const char *name, struct vb_node like,
				  unsigned int number)
{
	struct draft_node *node = draft_node(draft, name);

	if (!node || !draft_describe(draft, node, name))
		return NULL;
	node->type = (struct fact){ like.type, draft->line };
	node->guid = (struct fact){ like.guid, draft->line };
	node->vendor_id.value = MELLANOX;
	node->device_id.value = like.type == VB_NODE_SWITCH ? QUANTUM : CONNECTX_6;
	return draft_port(draft, node, number);
}

static struct draft_port *switch_port(struct draft *draft, const char *tier, uint64_t guids,
				      unsigned int index, unsigned int number)
{
	char name[32];

	snprintf(name, sizeof(name), "%s%u", tier, index + 1);
	return port_of(draft, name,
		       (struct vb_node){ .guid = guids | (index + 1) << 8, .type = VB_NODE_SWITCH },
		       number);
}

static bool connect(struct draft *draft, struct draft_port *a, struct draft_port *b)
{
	return a && b && draft_connect(draft, a, b);
}

static bool add_host_cable(struct plan *plan, unsigned int host, unsigned int plane)
{
	const unsigned int device = plane / plan->blueprint->ports;
	const unsigned int leaf = plane * plan->leaves_per_plane + host / plan->hosts_per_leaf;
	const struct vb_node adapter = { .guid = ADAPTER_GUIDS | (host + 1) << 16 | device << 8 };
	struct draft *draft = &plan->draft;
	char name[32];

	snprintf(name, sizeof(name), "node%u " VB_ADAPTER_PREFIX "%u", host + 1, device);
	return connect(
		draft, port_of(draft, name, adapter, plane % plan->blueprint->ports + 1),
		switch_port(draft, "leaf", LEAF_GUIDS, leaf, host % plan->hosts_per_leaf + 1));
}

static bool add_uplink(struct plan *plan, unsigned int leaf, unsigned int spine)
{
	const unsigned int leaves_per_subnet = plan->planes_per_subnet * plan->leaves_per_plane;
	struct draft *draft = &plan->draft;

	return connect(
		draft,
		switch_port(draft, "leaf", LEAF_GUIDS, leaf, plan->hosts_per_leaf + spine + 1),
		switch_port(draft, "spine", SPINE_GUIDS, leaf / leaves_per_subnet * SPINES + spine,
			    leaf % leaves_per_subnet + 1));
}

static bool add_all(struct plan *plan, unsigned int planes)
{
	for (unsigned int plane = 0; plane < planes; plane++)
		for (unsigned int host = 0; host < plan->blueprint->hosts; host++)
			if (!add_host_cable(plan, host, plane))
				return false;
	for (unsigned int leaf = 0; leaf < planes * plan->leaves_per_plane; leaf++)
		for (unsigned int spine = 0; spine < SPINES; spine++)
			if (!add_uplink(plan, leaf, spine))
				return false;
	return true;
}

bool vb_topology_generate(const struct vb_blueprint *blueprint, struct vb_topology *topology,
			  struct vb_reason *why)
{
	const unsigned int hosts = blueprint->hosts, planes = blueprint->devices * blueprint->ports;
	const unsigned int subnets = blueprint->rails ? blueprint->devices : 1;
	struct plan plan = { { .line = 1, .why = why }, blueprint, planes / subnets };
	/* Two at least, so that there is traffic for the spines. */
	const unsigned int leaves = vb_min(vb_max(divide_up(hosts, HOSTS_PER_LEAF), 2),
					   VB_MAX_NODE_PORTS / plan.planes_per_subnet);
	unsigned int lids;
	bool good;

	plan.hosts_per_leaf = divide_up(hosts, leaves);
	plan.leaves_per_plane = divide_up(hosts, plan.hosts_per_leaf);
	lids = planes * (hosts + plan.leaves_per_plane) + subnets * SPINES;
	if (lids > VB_MAX_LIDS)
		return vb_because(why, "its ports and switches need %u LIDs, and InfiniBand has %d",
				  lids, VB_MAX_LIDS);
	if (plan.hosts_per_leaf + SPINES > VB_MAX_NODE_PORTS)
		return vb_because(why, "two tiers of switches with %d ports do not hold so many",
				  VB_MAX_NODE_PORTS);
	good = add_all(&plan, planes) && draft_compile(&plan.draft, topology);
	draft_free(&plan.draft);
	return good;
}
