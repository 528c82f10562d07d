/* SPDX-License-Identifier: BSD-2-Clause */
/* Ethernet frames for the tests of raw packet QPs. */
#ifndef TESTS_VERBS_RAW_FRAMES_H
#define TESTS_VERBS_RAW_FRAMES_H

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

struct frame {
	struct ether_header eth;
	struct iphdr ip;
	struct udphdr udp;
	uint8_t payload[22];
} __attribute__((packed));

/* The key and the first flow of the RSS verification suite, with the hashes that it gives. */
#define RSS_KEY                                                                            \
	"\x6d\x5a\x56\xda\x25\x5b\x0e\xc2\x41\x67\x25\x3d\x43\xa3\x8f\xb0\xd0\xca\x2b\xcb" \
	"\xae\x7b\x30\xb4\x77\xcb\x2d\xa3\x80\x30\xf2\x0c\x6a\x42\xb7\x3b\xbe\xac\x01\xfa"
#define HASH_OF_ADDRESSES 0x323e8fc2
#define HASH_WITH_PORTS 0x51ccc178
#define SOURCE_IP "66.9.149.187"
#define DESTINATION_IP "161.142.100.80"
#define SOURCE_PORT 2794
#define DESTINATION_PORT 1766
#define DESTINATION_MAC "\x02\0\0\0\0\x02"

/* It never leaves the fabric, whatever its addresses. */
static inline struct frame udp_frame(uint16_t destination_port)
{
	struct frame frame = {
		.eth = { .ether_shost = { 2, 0, 0, 0, 0, 1 }, .ether_type = htons(ETHERTYPE_IP) },
		.ip = { .version = 4,
			.ihl = 5,
			.tot_len = htons(sizeof(frame) - sizeof(frame.eth)),
			.ttl = 64,
			.protocol = IPPROTO_UDP,
			.saddr = inet_addr(SOURCE_IP),
			.daddr = inet_addr(DESTINATION_IP) },
		.udp = { .source = htons(SOURCE_PORT), .dest = htons(destination_port) },
		.payload = "a frame in the fabric",
	};

	memcpy(frame.eth.ether_dhost, DESTINATION_MAC, ETH_ALEN);
	return frame;
}

#endif
