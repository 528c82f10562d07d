/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * RoCE v2 packets as bytes. A packet here is a UDP payload: the BTH, extension headers, the
 * payload, its padding and the ICRC. Nothing in this file needs a socket or a started device.
 */
#ifndef VB_LINK_ROCE_WIRE_H
#define VB_LINK_ROCE_WIRE_H

#include <netinet/in.h>

#include "link/packet.h"
#include "util/compiler.h"

enum {
	ROCE_PORT = 4791,
	ROCE_BTH_BYTES = 12,
	ROCE_ICRC_BYTES = 4,
	ROCE_UDP_BYTES = 8,
	ROCE_MAX_PAYLOAD = 4096,
	/* What a packet can have beside its payload. */
	ROCE_MAX_OVERHEAD = 80,
	ROCE_MAX_PACKET = ROCE_MAX_PAYLOAD + ROCE_MAX_OVERHEAD,
	ROCE_MAX_IP_BYTES = 40 + ROCE_UDP_BYTES,
};

/* What the IP and UDP headers say. An IPv4 address is mapped into IPv6, as in a GID. */
struct roce_flow {
	struct in6_addr source, destination;
	uint16_t source_port;
	uint8_t traffic_class, hop_limit;
};

static inline bool roce_is_ipv4(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address);
}

/* wire.c */

/* A packet of the shm link can have many MTUs. On a wire it is pieces of this size. */
uint32_t roce_piece_bytes(const struct vb_header *whole);
struct vb_header roce_piece(const struct vb_header *whole, uint32_t offset);
/* That of its BTH, or -1. */
int roce_opcode(const struct vb_header *header);

/*
 * Writes the packet for @header, which carries at most one MTU, and leaves room for the ICRC.
 * @payload may overlap @packet. A datagram's GRH and a NAK's text are left out. Returns the
 * packet's length, or 0 for what RoCE cannot say: a raw frame, VB_OP_IGNORED.
 */
size_t roce_encode(const struct vb_header *header, const void *payload, uint8_t *packet);

/*
 * The inverse, for untrusted bytes. The ICRC is not checked, and a datagram gets no GRH. The
 * payload points into @bytes, or to @operands. Returns false if the packet is malformed.
 */
bool roce_decode(const uint8_t *bytes, size_t length, struct vb_packet *packet,
		 struct vb_atomic_operands *operands);

/* icrc.c. @length is always that of a whole packet. IPv6 has no @ip_id. */

/* Writes the IP and UDP headers, with no UDP checksum. Returns their length. */
size_t roce_write_ip(const struct roce_flow *flow, uint16_t ip_id, size_t length, uint8_t *to);

/* Fills in the ICRC. */
void roce_seal(const struct roce_flow *flow, uint16_t ip_id, uint8_t *packet, size_t length);

/*
 * Checks the ICRC. It covers IPv4's ID, which a socket does not show: if @likely_id does not
 * fit, any other may, and that leaves 16 of the 32 bits to detect errors.
 */
bool roce_is_intact(const struct roce_flow *flow, uint16_t likely_id, const uint8_t *packet,
		    size_t length);

#endif
