/* SPDX-License-Identifier: BSD-2-Clause */
/* The nodes of the topology, as their agents show them. A lone host has only some of its own. */
#ifndef VB_MGMT_NODE_H
#define VB_MGMT_NODE_H

#include "fabric/route.h"

enum node_type {
	NODE_IS_CA = 1,
	NODE_IS_SWITCH,
	NODE_IS_ROUTER
};

enum node_type node_type(uint32_t node);
unsigned int node_port_count(uint32_t node);
/* In host order. */
uint64_t node_guid(uint32_t node);
uint64_t node_system_guid(uint32_t node);

/* These are for an endport. */
uint64_t port_guid(uint32_t port);
union ibv_gid port_gid(uint32_t port);
uint32_t port_capabilities(uint32_t port);
unsigned int port_pkey_count(uint32_t port);
/* Whether its node runs, and unless that is a switch its link is up. */
bool port_is_present(const struct vb_conditions *conditions, uint32_t port);
/* The entry of its table that takes packets with @pkey, or -1. */
int port_match_pkey(uint32_t port, uint16_t pkey);

/* 0 for that of a switch itself. */
unsigned int port_number(uint32_t port);
/* @end may be VB_NONE. */
bool link_is_up(const struct vb_conditions *conditions, uint32_t end);
/* A number that grows whenever a link of the switch goes down or comes up. */
uint64_t switch_link_changes(const struct vb_conditions *conditions, uint32_t node);

#endif
