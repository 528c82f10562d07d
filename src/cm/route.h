/* SPDX-License-Identifier: BSD-2-Clause */
/* Where an address lives, and the path there. This stands in for routing and ARP. */
#ifndef VB_CM_ROUTE_H
#define VB_CM_ROUTE_H

#include <infiniband/sa.h>

#include "cm/address.h"
#include "mad/gsi.h"

/* Linux takes loopback for a wildcard too (cma_any_addr). A port's own address is none. */
bool route_is_any(const union cm_address *address);

/* Whether another host of the cluster has it. */
bool route_is_elsewhere(const union cm_address *address);

/*
 * Whether an id may bind to @address: 0, or an explained negative errno. @port gets the port that
 * this ties it to, or VB_NO_PORT.
 */
int route_check_source(const union cm_address *address, vb_port_t *port);

/* The address that --address names, with port 0. Returns false if there is none. */
bool route_network_address(union cm_address *address);

/* The GID by which @port shows itself as @address. */
union ibv_gid route_local_gid(vb_port_t port, const union cm_address *address);

/*
 * Finds the GID of @destination, the @port to send from unless there is one, and the host part of
 * @source if it is a wildcard. A wildcard @destination becomes this host. Returns 0 or an explained
 * negative errno.
 */
int route_resolve(union cm_address *source, union cm_address *destination, uint64_t service_id,
		  vb_port_t *port, union ibv_gid *gid);

/* Whether the built-in subnet administrator has one to @dgid: 0, or an explained -EINVAL. */
int route_check_path(vb_port_t port, const union ibv_gid *dgid);
/* A path from @port, with its MTU and rate. */
void route_make_path(vb_port_t port, const union ibv_gid *sgid, const union ibv_gid *dgid,
		     struct ibv_sa_path_rec *path);
void route_path_to_ah_attr(vb_port_t port, const struct ibv_sa_path_rec *path,
			   struct ibv_ah_attr *attr);

/* The QP 1 to ask for @service_id at @destination, along @path. */
struct gsi_peer route_find_peer(vb_port_t port, const struct ibv_sa_path_rec *path,
				const union cm_address *destination, uint64_t service_id);
/* Whether @peer is known to have left. */
bool route_peer_is_gone(const struct gsi_peer *peer);

#endif
