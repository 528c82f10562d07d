// SPDX-License-Identifier: BSD-2-Clause
/* Reading the headers of an Ethernet frame. */
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include "device/eth/frames.h"

struct cursor {
	const uint8_t *at;
	size_t left;
};

static bool take(struct cursor *cursor, void *to, size_t length)
{
	if (length > cursor->left)
		return false;
	if (to)
		memcpy(to, cursor->at, length);
	cursor->at += length;
	cursor->left -= length;
	return true;
}

/* Both return whether the header of fields->protocol follows. */
static bool parse_ipv4(struct cursor *cursor, struct frame_fields *fields)
{
	struct iphdr ip;

	if (!take(cursor, &ip, sizeof(ip)))
		return false;
	fields->ip_version = 4;
	fields->protocol = ip.protocol;
	fields->traffic_class = ip.tos;
	fields->hop_limit = ip.ttl;
	fields->ipv4_flags = ntohs(ip.frag_off) >> 13;
	memcpy(fields->source_ip, &ip.saddr, sizeof(ip.saddr));
	memcpy(fields->destination_ip, &ip.daddr, sizeof(ip.daddr));
	return !(ntohs(ip.frag_off) & IP_OFFMASK) &&
	       take(cursor, NULL, vb_max(ip.ihl * 4UL, sizeof(ip)) - sizeof(ip));
}

static bool parse_ipv6(struct cursor *cursor, struct frame_fields *fields)
{
	struct ip6_hdr ip;

	if (!take(cursor, &ip, sizeof(ip)))
		return false;
	fields->ip_version = 6;
	fields->protocol = ip.ip6_nxt;
	fields->traffic_class = ntohl(ip.ip6_flow) >> 20;
	fields->hop_limit = ip.ip6_hlim;
	fields->flow_label = ip.ip6_flow & htonl(0xfffff);
	memcpy(fields->source_ip, &ip.ip6_src, sizeof(ip.ip6_src));
	memcpy(fields->destination_ip, &ip.ip6_dst, sizeof(ip.ip6_dst));
	return true;
}

void frame_parse(const uint8_t *frame, size_t length, struct frame_fields *fields)
{
	struct cursor cursor = { frame, length };
	bool more;

	memset(fields, 0, sizeof(*fields));
	take(&cursor, fields->destination_mac, ETH_ALEN);
	take(&cursor, fields->source_mac, ETH_ALEN);
	take(&cursor, &fields->ether_type, sizeof(fields->ether_type));
	if (fields->ether_type == htons(ETHERTYPE_VLAN)) {
		take(&cursor, &fields->vlan_tag, sizeof(fields->vlan_tag));
		take(&cursor, &fields->ether_type, sizeof(fields->ether_type));
	}
	more = (fields->ether_type == htons(ETHERTYPE_IP) && parse_ipv4(&cursor, fields)) ||
	       (fields->ether_type == htons(ETHERTYPE_IPV6) && parse_ipv6(&cursor, fields));
	if (more && (fields->protocol == IPPROTO_TCP || fields->protocol == IPPROTO_UDP) &&
	    take(&cursor, &fields->source_port, sizeof(fields->source_port)) &&
	    take(&cursor, &fields->destination_port, sizeof(fields->destination_port)))
		fields->ports_of = fields->protocol;
}
