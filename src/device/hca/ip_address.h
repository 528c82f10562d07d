/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The IP addresses of ports and hosts. They lie in 127.0.0.0/8, so that TCP reaches them with no
 * privilege, and are given as in a GID. None of this needs the device to be started.
 *
 *     127.2.SLOT.PORT          a port of a lone host
 *     127.3.H.H                a cluster's host, counted from 1
 *     127.(100 + SLOT).H.H     its first ports; second ones are from 200 on
 */
#ifndef VB_DEVICE_HCA_IP_ADDRESS_H
#define VB_DEVICE_HCA_IP_ADDRESS_H

#include <endian.h>
#include <net/if.h>

#include "device/hca/port.h"

enum {
	VB_LOOPBACK_IFINDEX = 1 /* in every network namespace */
};

/* The interface that has a port's address. */
struct vb_netdev {
	char name[IF_NAMESIZE];
	unsigned int index;
};

static inline bool vb_gid_is_ipv4(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && be64toh(gid->global.interface_id) >> 32 == 0xffff;
}

/* On InfiniBand it stands for IPoIB's. */
union ibv_gid vb_port_address(vb_port_t port);
/* That of a lone host's port which has no --address. It does not read the settings. */
union ibv_gid vb_fabric_address(unsigned int slot, unsigned int number);
union ibv_gid vb_host_address(uint32_t host);
struct vb_netdev vb_port_netdev(vb_port_t port);

/* Whether it is in a network of the ports, even if none has it. */
bool vb_address_is_for_ports(const union ibv_gid *address);
/* The cluster's port on our link layer that has it, or VB_NO_PORT. */
vb_port_t cluster_port_of_address(const union ibv_gid *address);
/* The cluster's host that has it, by itself or on a port; or VB_NONE. */
uint32_t vb_host_of_address(const union ibv_gid *address);

#endif
