// SPDX-License-Identifier: BSD-2-Clause
/* The IP and UDP headers, and the invariant CRC, which covers them but for what routers change. */
#include <endian.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>

#include "link/roce/wire.h"
#include "util/crc.h"

enum {
	LRH_BYTES = 8, /* InfiniBand's local header, which counts as all ones */
	BTH_CONGESTION_BYTE = 4,
};

/* Polynomials modulo that of CRC-32, with x^0 in the top bit. */
#define POLYNOMIAL UINT32_C(0xedb88320)
#define INVERSE_OF_X UINT32_C(0xdb710641)

static size_t write_ipv4(const struct roce_flow *flow, uint16_t id, size_t length, bool masked,
			 uint8_t *to)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tos = masked ? UINT8_MAX : flow->traffic_class,
		.tot_len = htobe16(sizeof(ip) + length),
		.id = htobe16(id),
		.frag_off = htobe16(IP_DF),
		.ttl = masked ? UINT8_MAX : flow->hop_limit,
		.protocol = IPPROTO_UDP,
		.saddr = flow->source.s6_addr32[3],
		.daddr = flow->destination.s6_addr32[3],
	};

	ip.check = masked ? UINT16_MAX : htobe16(vb_ip_checksum(0, &ip, sizeof(ip)));
	memcpy(to, &ip, sizeof(ip));
	return sizeof(ip);
}

static size_t write_ipv6(const struct roce_flow *flow, size_t length, bool masked, uint8_t *to)
{
	struct ip6_hdr ip = { .ip6_src = flow->source, .ip6_dst = flow->destination };

	ip.ip6_flow = htobe32(6U << 28 | (masked ? 0xfffffff : flow->traffic_class << 20));
	ip.ip6_plen = htobe16(length);
	ip.ip6_nxt = IPPROTO_UDP;
	ip.ip6_hlim = masked ? UINT8_MAX : flow->hop_limit;
	memcpy(to, &ip, sizeof(ip));
	return sizeof(ip);
}

static size_t write_headers(const struct roce_flow *flow, uint16_t id, size_t length, bool masked,
			    uint8_t *to)
{
	const struct udphdr udp = {
		.source = htobe16(flow->source_port),
		.dest = htobe16(ROCE_PORT),
		.len = htobe16(sizeof(udp) + length),
		.check = masked ? UINT16_MAX : 0,
	};
	const size_t ip_bytes = roce_is_ipv4(&flow->source)
					? write_ipv4(flow, id, sizeof(udp) + length, masked, to)
					: write_ipv6(flow, sizeof(udp) + length, masked, to);

	memcpy(to + ip_bytes, &udp, sizeof(udp));
	return ip_bytes + sizeof(udp);
}

size_t roce_write_ip(const struct roce_flow *flow, uint16_t ip_id, size_t length, uint8_t *to)
{
	return write_headers(flow, ip_id, length, false, to);
}

static uint32_t icrc(const struct roce_flow *flow, uint16_t id, const uint8_t *packet,
		     size_t length)
{
	uint8_t front[LRH_BYTES + ROCE_MAX_IP_BYTES + ROCE_BTH_BYTES];
	uint8_t *bth = front + LRH_BYTES + write_headers(flow, id, length, true, front + LRH_BYTES);

	memset(front, 0xff, LRH_BYTES);
	memcpy(bth, packet, ROCE_BTH_BYTES);
	bth[BTH_CONGESTION_BYTE] = 0xff;
	return vb_crc32(vb_crc32(0, front, bth + ROCE_BTH_BYTES - front), packet + ROCE_BTH_BYTES,
			length - ROCE_BTH_BYTES - ROCE_ICRC_BYTES);
}

void roce_seal(const struct roce_flow *flow, uint16_t ip_id, uint8_t *packet, size_t length)
{
	const uint32_t crc = htole32(icrc(flow, ip_id, packet, length));

	memcpy(packet + length - sizeof(crc), &crc, sizeof(crc));
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= b & -(a >> 31);
		b = b >> 1 ^ (POLYNOMIAL & -(b & 1));
	}
	return product;
}

/* A CRC is linear: this is the change, @bytes before the end, that alters it by @difference. */
static uint32_t trace_back(uint32_t difference, size_t bytes)
{
	uint32_t power = INVERSE_OF_X;

	for (size_t bits = 8 * bytes; bits; bits /= 2) {
		if (bits % 2)
			difference = multiply(difference, power);
		power = multiply(power, power);
	}
	return difference;
}

bool roce_is_intact(const struct roce_flow *flow, uint16_t likely_id, const uint8_t *packet,
		    size_t length)
{
	const size_t from_id = sizeof(struct iphdr) - offsetof(struct iphdr, id) + ROCE_UDP_BYTES;
	uint32_t difference;

	if (length < ROCE_BTH_BYTES + ROCE_ICRC_BYTES)
		return false;
	memcpy(&difference, packet + length - ROCE_ICRC_BYTES, sizeof(difference));
	difference = le32toh(difference) ^ icrc(flow, likely_id, packet, length);
	return !difference ||
	       (roce_is_ipv4(&flow->source) &&
		trace_back(difference, from_id + length - ROCE_ICRC_BYTES) <= UINT16_MAX);
}
