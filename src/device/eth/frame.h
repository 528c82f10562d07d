/* SPDX-License-Identifier: BSD-2-Clause */
/* An Ethernet frame on its way through the tables. Nothing in it is trusted. */
#ifndef VB_DEVICE_ETH_FRAME_H
#define VB_DEVICE_ETH_FRAME_H

#include <net/ethernet.h>
#include <string.h>

#include "device/eth/match.h"

enum {
	VLAN_BYTES = 4,
	VLAN_AT = 2 * ETH_ALEN,
	ROCE_UDP_PORT = 4791,
};

/* Where the headers lie. Those that it names are whole. */
struct frame_layer {
	uint32_t l3;	  /* past the tags */
	uint32_t l4;	  /* 0 if it has no header of TCP or UDP */
	uint32_t payload; /* past that header */
	uint32_t end;	  /* as IP has it, which may be past the frame's */
	uint8_t version;  /* of IP, or 0 */
	uint8_t protocol;
	uint8_t tags;
	bool is_fragment, has_options;
};

struct frame {
	const uint8_t *bytes;
	uint32_t length;
	uint32_t tag;
	__be32 register_b;
	uint8_t *own;	   /* the same bytes, once an action has changed them; freed with free() */
	uint32_t tunneled; /* where a tunnel's payload begins, or 0 */
	bool tunnel_has_l2;
	struct frame_layer layers[VB_LAYERS];
	union vb_match match;
};

static inline uint16_t load16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static inline void store16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}

/* parse.c */
void frame_init(struct frame *frame, const uint8_t *bytes, uint32_t length);
/* After a change. It keeps what is in no header: the registers, and the source. */
void frame_parse(struct frame *frame);

/* checksum.c. They act on the headers of one layer, as a mask of VB_CHECKSUM_*. */
unsigned int checksums_verify(const uint8_t *bytes, uint32_t length,
			      const struct frame_layer *layer);
void checksums_fill(uint8_t *bytes, uint32_t length, const struct frame_layer *layer,
		    unsigned int which);
/* Makes the lengths in the headers of IP and UDP those of the frame. */
void lengths_fill(uint8_t *bytes, uint32_t length, struct frame_layer *layer);

/* edit.c. Each returns false if the frame is lost: it lacks the header, or gets too long. */
bool frame_make_writable(struct frame *frame);
bool frame_pop_vlan(struct frame *frame);
bool frame_push_vlan(struct frame *frame, uint32_t header);
/* With a @header, it takes the place of the inner Ethernet header, which the tunnel may lack. */
bool frame_decapsulate(struct frame *frame, const uint8_t *header, uint32_t length);
bool frame_encapsulate(struct frame *frame, const uint8_t *header, uint32_t length, bool keeps_l2);

/* rewrite.c, for commands that vb_flow_rewrite_create() has taken. */
bool frame_rewrite(struct frame *frame, const uint8_t *commands, uint32_t length);

#endif
