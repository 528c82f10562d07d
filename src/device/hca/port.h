/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a port says that it is. Its identity follows from its place, so any process knows that of
 * any port. None of this needs the device to be started.
 */
#ifndef VB_DEVICE_HCA_PORT_H
#define VB_DEVICE_HCA_PORT_H

#include <infiniband/verbs.h>

#include "device/hca/model.h"
#include "fabric/route.h"

enum vb_physical_state {
	VB_PHYSICAL_POLLING = 2,
	VB_PHYSICAL_DISABLED = 3,
	VB_PHYSICAL_LINK_UP = 5,
};

enum {
	VB_VL_CAP = 3, /* four lanes */
	VB_HAS_CAPABILITIES2 = 1 << 15,
	/* What the agent of every endport on InfiniBand can do. */
	VB_ENDPORT_CAPABILITIES = IBV_PORT_TRAP_SUP | IBV_PORT_SL_MAP_SUP |
				  IBV_PORT_SYS_IMAGE_GUID_SUP | IBV_PORT_EXTENDED_SPEEDS_SUP |
				  VB_HAS_CAPABILITIES2 | IBV_PORT_CAP_MASK_NOTICE_SUP,
};

enum vb_violation {
	VB_MKEY_VIOLATIONS,
	VB_PKEY_VIOLATIONS,
	VB_QKEY_VIOLATIONS,
	VB_VIOLATIONS
};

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
struct vb_port_name vb_hca_type(const struct vb_model_info *model);
/* Its NodeDescription. */
struct vb_port_name vb_node_description(uint32_t node);

/* Zeros on Ethernet. */
struct vb_lids vb_port_lids(vb_port_t port);
/* The lowest of them, and the one that these bits choose. */
uint16_t vb_port_lid(vb_port_t port);
uint16_t vb_port_slid(vb_port_t port, uint8_t path_bits);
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
/* The same with zeros for its state, its LIDs, its MTU and its counters. */
void vb_port_constants(vb_port_t port, struct ibv_port_attr *attr);
/* Whether it is active while its cable works. */
bool vb_port_is_activated(vb_port_t port);
/* The CapabilityMask2 of an endport whose links have these speeds and widths. */
uint16_t vb_capabilities2(unsigned int speeds, unsigned int widths);
/* Of an endport, since a manager last reset them. */
void vb_violations_read(uint32_t port, uint64_t counts[VB_VIOLATIONS]);
/* For members. Returns 0 or negative errno. */
int vb_violations_add(uint32_t port, enum vb_violation which, int64_t amount);

#endif
