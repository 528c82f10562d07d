/* SPDX-License-Identifier: BSD-2-Clause */
/* Ethernet frames for the tests of raw packet QPs. */
#ifndef TESTS_VERBS_RAW_FRAMES_H
#define TESTS_VERBS_RAW_FRAMES_H

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdbool.h>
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

/* With support/raw.h. */
#define send_frame(ep, frame_) send_raw(ep, (struct frame[]){ frame_ }, sizeof(struct frame))
#define expect_frame(ep, frame_) expect_raw(ep, (struct frame[]){ frame_ }, sizeof(struct frame))

/* RFC 1071. Over bytes that hold their own checksum it gives 0. */
static inline uint16_t internet_checksum(const void *bytes, size_t length, uint32_t sum)
{
	for (size_t i = 0; i < length; i++)
		sum += ((const uint8_t *)bytes)[i] << (i % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

/* Whether the header of IPv4 at @ip, which has no options, and what it carries are both right. */
static inline bool has_good_checksums(const uint8_t *ip)
{
	const size_t carried = (ip[2] << 8 | ip[3]) - 20;

	return !internet_checksum(ip, 20, 0) &&
	       !internet_checksum(ip + 12, 8 + carried, ip[9] + carried);
}

#endif
