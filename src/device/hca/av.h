/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses: where a path leads, and the route header that a datagram carries. */
#ifndef VB_DEVICE_HCA_AV_H
#define VB_DEVICE_HCA_AV_H

#include <infiniband/verbs.h>

#include "link/channel.h"
#include "util/explain.h"

enum {
	FIRST_MULTICAST_LID = 0xc000,
	PERMISSIVE_LID = 0xffff
};

/* A card sends to any well-formed address. This tells whether there is a port at the other end. */
bool av_leads_somewhere(const struct ibv_ah_attr *path, struct vb_reason *why);

/* The route to a QP or SRQ number there. On failure @route leads nowhere. */
bool av_route(const struct ibv_ah_attr *path, uint32_t number, struct vb_route *route,
	      struct vb_reason *why);

/* The same for a datagram, which leaves no trace of its host. */
void av_route_datagram(const struct ibv_ah_attr *path, uint32_t qpn, struct vb_route *route);
bool av_leads_to_another_host(const struct ibv_ah_attr *path);
/* For a channel to another host. */
bool av_leads_to(const struct ibv_ah_attr *path, const struct vb_channel *channel);

bool gid_is_multicast(const union ibv_gid *gid);

/* The 40 bytes that a receiver finds ahead of a datagram of @length. */
void av_write_grh(const struct ibv_ah_attr *path, uint32_t length, void *grh);
union ibv_gid grh_destination(const void *grh);

/* Checks an address as the card does when it makes an address handle. */
int vb_av_check(const struct ibv_ah_attr *path);

#endif
