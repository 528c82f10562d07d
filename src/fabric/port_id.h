/* SPDX-License-Identifier: BSD-2-Clause */
/* How packets and tables name a port of the fabric. */
#ifndef VB_FABRIC_PORT_ID_H
#define VB_FABRIC_PORT_ID_H

#include "util/settings.h"

/*
 * Its host, and below that a byte with its link layer, the slot of its adapter in the host and its
 * number there. A packet has only that byte, since its channel leads to one host.
 */
typedef uint32_t vb_port_t;

enum {
	VB_HOST_PORTS = VB_MAX_ADAPTERS * VB_MAX_PORTS,
	/* The first port on Ethernet. It has the --address, so other machines' packets name it. */
	VB_NETWORK_PORT = 0,
	/* For a packet to a group, and for a notice that crosses no cable. */
	VB_NO_PORT = VB_HOST_PORTS,
	VB_PORT_INFINIBAND = 0x80,
	VB_PORT_HOST_SHIFT = 8,
};

/* @local is a port's low byte, or a port whose like is wanted. */
static inline vb_port_t vb_port_at(uint32_t host, uint8_t local)
{
	return host << VB_PORT_HOST_SHIFT | local;
}

static inline vb_port_t vb_port_in(uint32_t host, unsigned int slot, unsigned int number,
				   bool ethernet)
{
	return vb_port_at(host,
			  (slot * VB_MAX_PORTS + number - 1) | (ethernet ? 0 : VB_PORT_INFINIBAND));
}

static inline uint32_t vb_port_host(vb_port_t port)
{
	return port >> VB_PORT_HOST_SHIFT;
}

/* Within its host. The same on both link layers, which share a port's cable and its counters. */
static inline unsigned int vb_port_index(vb_port_t port)
{
	return port % VB_PORT_INFINIBAND;
}

static inline unsigned int vb_port_slot(vb_port_t port)
{
	return port % VB_HOST_PORTS / VB_MAX_PORTS;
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
