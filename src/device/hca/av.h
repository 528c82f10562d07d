/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors: where an address leads, and the route header that a datagram carries. */
#ifndef VB_DEVICE_HCA_AV_H
#define VB_DEVICE_HCA_AV_H

#include "device/hca/adapter.h"
#include "device/hca/cut.h"
#include "device/hca/gid_table.h"
#include "link/channel.h"

/* A card sends to any well-formed address. This tells what is at the other end. */
enum vb_reach {
	VB_NOWHERE,
	VB_IN_FABRIC,
	VB_OTHER_HOST,
	VB_GROUP
};

/* An address, resolved once so that no packet needs a look at a table. */
struct vb_av {
	union ibv_gid dgid; /* zeros unless it is global */
	uint32_t flow_label;
	uint16_t slid, dlid;
	uint8_t src_path_bits, dest_path_bits;
	uint8_t sl, traffic_class, hop_limit;
	bool is_global;
	uint8_t sgid;		       /* enum vb_gid_entry */
	uint8_t reach;		       /* enum vb_reach */
	vb_port_t src_port, dest_port; /* the same, unless it leads to another port of the fabric */
};

/* Checks an address as the card does when it makes an address handle. */
int vb_av_resolve(const struct vb_adapter *adapter, const struct ibv_ah_attr *attr,
		  struct vb_av *av);
/* The same for one in a WQE, which leaves by @port and may name a GID that is only held. */
int vb_av_resolve_in_wqe(vb_port_t port, const struct ibv_ah_attr *attr, struct vb_av *av);
/* -ETIMEDOUT, if Linux would ask for the MAC address of a GID of the fabric's, which no port has.
 */
int vb_av_check_neighbour(const struct vb_av *av);
/* Fills in the reach, the destination's port and what follows from LIDs, from all the rest. */
void vb_av_locate(struct vb_av *av);
/* The way back to the sender of a datagram that came to @port. @grh is NULL if it had none. */
bool vb_av_reply(vb_port_t port, uint16_t slid, const void *grh, struct vb_av *av);

static inline bool av_leads_somewhere(const struct vb_av *av)
{
	return av->reach == VB_IN_FABRIC || av->reach == VB_OTHER_HOST;
}

/* The LID by which it has found its destination, or 0. */
static inline uint16_t av_unicast_lid(const struct vb_av *av)
{
	return av->reach == VB_IN_FABRIC && !vb_port_is_ethernet(av->src_port) ? av->dlid : 0;
}

/* The route to a QP or SRQ number there. On failure @route leads nowhere. */
bool av_route(const struct vb_av *av, uint32_t number, struct vb_route *route,
	      struct vb_reason *why);
/* The same for a datagram, which leaves no trace of its host. */
void av_route_datagram(const struct vb_av *av, uint32_t qpn, struct vb_route *route);
/* For a channel to another host. */
bool av_leads_to(const struct vb_av *av, const struct vb_channel *channel);
/* Whether a process of the fabric has @number, but on another link layer than @port. */
bool vb_link_layers_differ(vb_port_t port, uint32_t number, struct vb_reason *why);
/* Gives the reason why @from does not reach @number, which is on the other link layer. */
VB_COLD void av_explain_link_layers(vb_port_t from, uint32_t number, struct vb_reason *why);

bool gid_is_multicast(vb_port_t port, const union ibv_gid *gid);
/* The 40 bytes that a receiver finds ahead of a datagram of @length, sent by @port. */
void av_write_grh(const struct vb_av *av, vb_port_t port, uint32_t length, void *grh);
union ibv_gid grh_source(const void *grh);
union ibv_gid grh_destination(const void *grh);
/* Whether it is InfiniBand's own header, as RoCE v1 has it too, and not one of IP. */
bool grh_is_infiniband(const void *grh);

#endif
