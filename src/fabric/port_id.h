/* SPDX-License-Identifier: BSD-2-Clause */
/* How packets and tables name a port of the fabric. */
#ifndef VB_FABRIC_PORT_ID_H
#define VB_FABRIC_PORT_ID_H

#include "util/settings.h"

/* The slot of its adapter, its number there, and its link layer. */
typedef uint8_t vb_port_t;

enum {
	VB_FABRIC_PORTS = VB_MAX_ADAPTERS * VB_MAX_PORTS,
	/* The first port on Ethernet. It has the --address, so other hosts' packets name it. */
	VB_NETWORK_PORT = 0,
	/* For a packet to a group, and for a notice that crosses no cable. */
	VB_NO_PORT = VB_FABRIC_PORTS,
	VB_PORT_INFINIBAND = 0x80,
};

static inline vb_port_t vb_port_in(unsigned int slot, unsigned int number, bool ethernet)
{
	return (slot * VB_MAX_PORTS + number - 1) | (ethernet ? 0 : VB_PORT_INFINIBAND);
}

/* The same on both link layers, which share a port's cable and its counters. */
static inline unsigned int vb_port_index(vb_port_t port)
{
	return port % VB_PORT_INFINIBAND;
}

static inline unsigned int vb_port_slot(vb_port_t port)
{
	return port % VB_FABRIC_PORTS / VB_MAX_PORTS;
}

/* As verbs count them, from 1. */
static inline unsigned int vb_port_number(vb_port_t port)
{
	return port % VB_MAX_PORTS + 1;
}

static inline bool vb_port_is_ethernet(vb_port_t port)
{
	return !(port & VB_PORT_INFINIBAND);
}

static inline bool vb_ports_share_link_layer(vb_port_t a, vb_port_t b)
{
	return vb_port_is_ethernet(a) == vb_port_is_ethernet(b);
}

#endif
