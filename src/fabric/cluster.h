/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric's topology, and this process's place in it. The first use fixes both. A fabric that
 * was given no topology has that of a lone host, whose adapters are made on demand. None of this
 * needs a member.
 */
#ifndef VB_FABRIC_CLUSTER_H
#define VB_FABRIC_CLUSTER_H

#include "fabric/directory.h"
#include "fabric/port_id.h"
#include "topology/topology.h"

struct vb_cluster {
	struct vb_topology topology;
	bool is_lone;
	bool external_sm;
	bool ethernet;	    /* the link layer of this process's ports */
	uint32_t host;	    /* that it runs on */
	unsigned int slots; /* of that host, which it has; 0 after an error */
	const char *error;  /* NULL, or one line on bad settings or a bad topology */
	struct directory directory;
};

const struct vb_cluster *vb_cluster(void);

/* Reads what --topology or --hosts describes, and touches no fabric. */
bool vb_cluster_describe(struct vb_topology *topology, struct vb_reason *why);
/* For a new member: whether its directory, open as @dir, still has its topology. */
int cluster_confirm(int dir, struct vb_reason *why);

static inline const struct vb_topology *vb_topology(void)
{
	return &vb_cluster()->topology;
}

static inline const char *vb_host_name(uint32_t host)
{
	return vb_text(vb_topology(), vb_topology()->hosts[host].name);
}

/* Its adapter and its end in the topology. A port that is not there has NULL and VB_NONE. */
const struct vb_node *vb_port_node(vb_port_t port);
uint32_t vb_port_end(vb_port_t port);
/* The inverse, for an adapter's @end. */
vb_port_t vb_end_port(uint32_t end, bool ethernet);

/* The ports of this process, plugged in or not. */
unsigned int vb_own_port_count(unsigned int slot);
vb_port_t vb_own_port(unsigned int slot, unsigned int number);
bool vb_port_is_own(vb_port_t port);
/* The one after @port; or VB_NO_PORT. */
vb_port_t vb_next_port(vb_port_t port);

/* This host's port that has the low byte @local. */
static inline vb_port_t vb_port_here(uint8_t local)
{
	return vb_port_at(vb_cluster()->host, local);
}

static inline vb_port_t vb_first_port(void)
{
	return vb_own_port(0, 1);
}

/* Those of a host, on our link layer. A lone host has those that this process has. */
#define vb_for_each_port(port, host)                                                  \
	for (vb_port_t port = vb_cluster()->slots ? vb_port_at(host, vb_first_port()) \
						  : VB_NO_PORT;                       \
	     port != VB_NO_PORT; port = vb_next_port(port))

#endif
