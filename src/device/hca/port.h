/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a port says that it is. Its identity follows from its place, so any process knows that of
 * any port. None of this needs the device to be started.
 */
#ifndef VB_DEVICE_HCA_PORT_H
#define VB_DEVICE_HCA_PORT_H

#include <infiniband/verbs.h>

#include "fabric/route.h"

/* As "mlx5_1/2", or in a cluster "node3/mlx5_1/2". */
struct vb_port_name {
	char text[88];
};

/* Whether any program of the fabric has asked for it. */
bool vb_port_exists(vb_port_t port);
/* Whether it has the --address. */
bool vb_port_is_networked(vb_port_t port);

/* That of the adapter which has @port, as a program of its host with that @model sees it. */
struct vb_port_name vb_adapter_name(vb_port_t port, enum vb_model model);
struct vb_port_name vb_port_name_as(vb_port_t port, enum vb_model model);
struct vb_port_name vb_port_name(vb_port_t port);

/* The lowest of its LIDs; 0 on Ethernet. */
uint16_t vb_port_lid(vb_port_t port);
/* A mask of the bits by which its other LIDs differ. */
uint8_t vb_port_path_bits(vb_port_t port);
/* The port that has @lid in the subnet of @from, or VB_NO_PORT. */
vb_port_t vb_port_of_lid(vb_port_t from, uint16_t lid);
void vb_port_mac(vb_port_t port, uint8_t mac[6]);
/* What its MAC address makes of a link-local GID's second half; and in a cluster the inverse. */
__be64 vb_port_eui64(vb_port_t port);
vb_port_t port_of_eui64(__be64 eui64);
__be64 vb_port_guid(vb_port_t port);
/* Those of the adapter and of the card that have @port. */
__be64 vb_node_guid(vb_port_t port);
__be64 vb_system_guid(vb_port_t port);
enum ibv_mtu vb_port_mtu(vb_port_t port);

/* Its width and speed are there. */
static inline const struct vb_end *vb_port_link(vb_port_t port)
{
	return &vb_topology()->ends[vb_port_end(port)];
}

/* Fills the whole struct, of the size that this build's <infiniband/verbs.h> gives it. */
void vb_query_port(vb_port_t port, struct ibv_port_attr *attr);
/* The same with zeros for its state, its MTU and its counters. */
void vb_port_constants(vb_port_t port, struct ibv_port_attr *attr);

/* Gives the reason why no packet passes from one port to the other, unless it is VB_NOT_CUT. */
VB_COLD bool vb_explain_cut(enum vb_cut cut, vb_port_t from, vb_port_t to, struct vb_reason *why);
/* For members: the same, as things are at this moment. */
bool vb_ports_explain_cut(vb_port_t from, vb_port_t to, struct vb_reason *why);

#endif
