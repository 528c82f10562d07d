// SPDX-License-Identifier: BSD-2-Clause
/* The checksums of IPv4, TCP and UDP (RFC 1071), and the lengths that they cover. */
#include <netinet/in.h>

#include "device/eth/frame.h"
#include "device/transport/wqe.h"

enum {
	IPV4_CHECKSUM_AT = 10,
	TCP_CHECKSUM_AT = 16,
	UDP_CHECKSUM_AT = 6,
	IPV6_BYTES = 40,
};

/* The sum does not depend on the order of bytes, so it is taken in the processor's. */
static uint64_t add_bytes(uint64_t sum, const uint8_t *bytes, size_t length)
{
	uint32_t word;

	for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		sum += word;
	}
	word = 0;
	memcpy(&word, bytes, length);
	return sum + word;
}

static __be16 complement(uint64_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

static __be16 ipv4_checksum(const uint8_t *ip)
{
	return complement(add_bytes(0, ip, (size_t)(ip[0] & 0xf) * 4));
}

static __be16 transport_checksum(const uint8_t *bytes, const struct frame_layer *layer)
{
	const uint8_t *ip = bytes + layer->l3;
	const uint32_t length = layer->end - layer->l4;
	const uint64_t pseudo = (uint64_t)htobe32(length) + htobe32(layer->protocol);

	return complement(add_bytes(layer->version == 4 ? add_bytes(pseudo, ip + 12, 8)
							: add_bytes(pseudo, ip + 8, 32),
				    bytes + layer->l4, length));
}

static bool has_whole_transport(uint32_t length, const struct frame_layer *layer)
{
	return layer->l4 && !layer->is_fragment && layer->end >= layer->payload &&
	       layer->end <= length;
}

static uint32_t transport_checksum_at(const struct frame_layer *layer)
{
	return layer->l4 + (layer->protocol == IPPROTO_TCP ? TCP_CHECKSUM_AT : UDP_CHECKSUM_AT);
}

unsigned int checksums_verify(const uint8_t *bytes, uint32_t length,
			      const struct frame_layer *layer)
{
	unsigned int good = 0;

	if (layer->version == 6 || (layer->version == 4 && !ipv4_checksum(bytes + layer->l3)))
		good |= VB_CHECKSUM_L3;
	/* UDP need not have one. */
	if (has_whole_transport(length, layer) &&
	    ((layer->protocol == IPPROTO_UDP && !load16(bytes + transport_checksum_at(layer))) ||
	     !transport_checksum(bytes, layer)))
		good |= VB_CHECKSUM_L4;
	return good;
}

void checksums_fill(uint8_t *bytes, uint32_t length, const struct frame_layer *layer,
		    unsigned int which)
{
	uint8_t *field = bytes + layer->l3 + IPV4_CHECKSUM_AT;
	__be16 sum;

	if (which & VB_CHECKSUM_L3 && layer->version == 4) {
		store16(field, 0);
		store16(field, be16toh(ipv4_checksum(bytes + layer->l3)));
	}
	if (!(which & VB_CHECKSUM_L4) || !has_whole_transport(length, layer))
		return;
	field = bytes + transport_checksum_at(layer);
	store16(field, 0);
	sum = transport_checksum(bytes, layer);
	store16(field, !sum && layer->protocol == IPPROTO_UDP ? 0xffff : be16toh(sum));
}

void lengths_fill(uint8_t *bytes, uint32_t length, struct frame_layer *layer)
{
	if (layer->version == 4)
		store16(bytes + layer->l3 + 2, length - layer->l3);
	else if (layer->version == 6)
		store16(bytes + layer->l3 + 4, length - layer->l3 - IPV6_BYTES);
	if (layer->l4 && layer->protocol == IPPROTO_UDP)
		store16(bytes + layer->l4 + 4, length - layer->l4);
	layer->end = length;
}
