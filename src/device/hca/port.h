/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a port says that it is. Its identity follows from its place, so any process knows that of
 * any port. None of this needs the device to be started.
 */
#ifndef VB_DEVICE_HCA_PORT_H
#define VB_DEVICE_HCA_PORT_H

#include <infiniband/verbs.h>
#include <net/if.h>

#include "fabric/slots.h"

enum {
	VB_LOOPBACK_IFINDEX = 1, /* in every network namespace */
	VB_ADDRESS_NET = 2	 /* of 127.2.SLOT.PORT */
};

/* As "mlx5_1/2". */
struct vb_port_name {
	char text[24];
};

/* The interface that has a port's address. */
struct vb_netdev {
	char name[IF_NAMESIZE];
	unsigned int index;
};

/* The first port that this process's options give it. */
vb_port_t vb_first_port(void);
/* Whether they give it this one, plugged in or not. */
bool vb_port_is_own(vb_port_t port);
/* Whether they give it more than one. */
bool vb_has_several_ports(void);
/* Whether any program of the fabric has asked for it. */
bool vb_port_exists(vb_port_t port);
/* Whether it has the --address. */
bool vb_port_is_networked(vb_port_t port);

struct vb_port_name vb_port_name(vb_port_t port);
/* 0 on Ethernet. */
uint16_t vb_port_lid(vb_port_t port);
/* The port of InfiniBand that has @lid, or VB_NO_PORT. */
vb_port_t vb_port_of_lid(uint16_t lid);
void vb_port_mac(vb_port_t port, uint8_t mac[6]);
__be64 vb_port_guid(vb_port_t port);
/* That of the adapter which has @port. */
__be64 vb_node_guid(vb_port_t port);
/* Its IP address, as in a GID. On InfiniBand that stands for IPoIB's. */
union ibv_gid vb_port_address(vb_port_t port);
/* That of a port which has no --address. */
union ibv_gid vb_fabric_address(unsigned int slot, unsigned int number);
struct vb_netdev vb_port_netdev(vb_port_t port);
enum ibv_mtu vb_port_mtu(vb_port_t port);

/* Fills the whole struct, of the size that this build's <infiniband/verbs.h> gives it. */
void vb_query_port(vb_port_t port, struct ibv_port_attr *attr);
/* The same with zeros for its state and counters. */
void vb_port_constants(vb_port_t port, struct ibv_port_attr *attr);

/* For members: whether no packet can pass between two ports at this moment. */
static inline bool vb_ports_are_cut(vb_port_t a, vb_port_t b)
{
	return unlikely(vb_port_is_down(a) || vb_port_is_down(b));
}

/* The same, with the reason. */
VB_COLD bool vb_ports_explain_cut(vb_port_t a, vb_port_t b, struct vb_reason *why);

#endif
