/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Raw Ethernet inside the fabric. It is a hub: every frame reaches each process that has flows,
 * and those steer it to QPs, which may spread it over work queues.
 */
#ifndef VB_DEVICE_ETH_FRAMES_H
#define VB_DEVICE_ETH_FRAMES_H

#include "device/hca/hooks.h"
#include "device/transport/qp.h"

/* The fields of a frame that flows match and that RSS hashes, in network order. */
struct frame_fields {
	uint8_t destination_mac[6], source_mac[6];
	uint16_t ether_type, vlan_tag;
	uint8_t ip_version; /* 0 if it is not IP */
	uint8_t protocol, traffic_class, hop_limit;
	uint8_t ipv4_flags;
	uint8_t ports_of; /* IPPROTO_TCP or IPPROTO_UDP, or 0 if it has no ports */
	uint16_t source_port, destination_port;
	uint8_t source_ip[16], destination_ip[16]; /* IPv4 takes the first four bytes */
	uint32_t flow_label;
};

/* frame_fields.c */
void frame_parse(const uint8_t *frame, size_t length, struct frame_fields *fields);

/* rss.c */
struct vb_qp *rss_select(const struct rss *rss, const struct frame_fields *fields);

/* flow.c */
void flows_reset(void);

#endif
