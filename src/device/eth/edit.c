// SPDX-License-Identifier: BSD-2-Clause
/* Adding headers to a frame, and taking them away. */
#include <netinet/in.h>
#include <stdlib.h>

#include "device/eth/frame.h"
#include "device/hca/model.h"
#include "device/transport/wqe.h"
#include "util/hash.h"

enum {
	FIRST_DYNAMIC_PORT = 0xc000
};

/* Puts @added bytes in the place of the @removed at @at, in a copy. */
static bool splice(struct frame *frame, uint32_t at, uint32_t removed, const void *bytes,
		   uint32_t added)
{
	const uint32_t length = frame->length - removed + added;
	uint8_t *copy = length >= ETH_HLEN && length <= VB_MAX_FRAME ? malloc(length) : NULL;

	if (!copy)
		return false;
	memcpy(mempcpy(mempcpy(copy, frame->bytes, at), bytes, added), frame->bytes + at + removed,
	       length - at - added);
	free(frame->own);
	frame->bytes = frame->own = copy;
	frame->length = length;
	frame_parse(frame);
	return true;
}

bool frame_make_writable(struct frame *frame)
{
	return frame->own || splice(frame, 0, 0, "", 0);
}

bool frame_pop_vlan(struct frame *frame)
{
	return !frame->layers[VB_OUTER].tags || splice(frame, VLAN_AT, VLAN_BYTES, "", 0);
}

bool frame_push_vlan(struct frame *frame, uint32_t header)
{
	return splice(frame, VLAN_AT, 0, &(__be32){ htobe32(header) }, VLAN_BYTES);
}

bool frame_decapsulate(struct frame *frame, const uint8_t *header, uint32_t length)
{
	if (header)
		return frame->tunneled &&
		       splice(frame, 0, frame->layers[VB_INNER].l3, header, length);
	return frame->tunnel_has_l2 && splice(frame, 0, frame->tunneled, "", 0);
}

/* A tunnel's source port tells its flows apart for the switches, as RFC 7348 recommends. */
static uint16_t entropy_of(const struct vb_match_headers *fields)
{
	const size_t ports = offsetof(struct vb_match_headers, udp_ports);

	return FIRST_DYNAMIC_PORT |
	       (vb_hash_bytes((const uint8_t *)fields + ports, sizeof(*fields) - ports) ^
		vb_hash_bytes(fields->tcp_ports, sizeof(fields->tcp_ports)));
}

bool frame_encapsulate(struct frame *frame, const uint8_t *header, uint32_t length, bool keeps_l2)
{
	struct frame_layer *outer = &frame->layers[VB_OUTER];
	const uint16_t entropy = entropy_of(&frame->match.outer);

	if (!splice(frame, 0, keeps_l2 ? 0 : outer->l3, header, length))
		return false;
	lengths_fill(frame->own, frame->length, outer);
	checksums_fill(frame->own, frame->length, outer, VB_CHECKSUM_L3);
	if (outer->l4 && outer->protocol == IPPROTO_UDP && !load16(frame->own + outer->l4))
		store16(frame->own + outer->l4, entropy);
	frame_parse(frame);
	return true;
}
