/* SPDX-License-Identifier: BSD-2-Clause */
/* What rules match, in the card's format: fte_match_param of mlx5_ifc.h. All is in network order.
 */
#ifndef VB_DEVICE_ETH_MATCH_H
#define VB_DEVICE_ETH_MATCH_H

#include <linux/types.h>
#include <stdio.h>

#include "util/explain.h"

enum vb_match_layer {
	VB_OUTER,
	VB_INNER,
	VB_LAYERS
};

enum {
	VB_MATCH_CVLAN = 1 << 15,
	VB_MATCH_SVLAN = 1 << 14,
	VB_MATCH_FRAGMENT = 1 << 13,
	VB_MATCH_VERSION_SHIFT = 9,
	VB_MATCH_TCP_FLAGS = 0x1ff,
	VB_MATCH_IPV4_AT = 12, /* in an address */
};

struct vb_match_headers {
	uint8_t smac[6];
	__be16 ethertype;
	uint8_t dmac[6];
	__be16 vlan;
	uint8_t protocol, traffic_class;
	__be16 flags; /* VB_MATCH_* */
	__be16 tcp_ports[2];
	uint8_t unused;
	uint8_t ipv4_flags; /* reserved on a card; for the generic model's verbs */
	uint8_t ihl, ttl;
	__be16 udp_ports[2];
	uint8_t source[16], destination[16];
};

struct vb_match_misc {
	uint8_t flags; /* those of GRE in their own places, and the BTH's request for an ACK */
	uint8_t source_sqn[3];
	__be32 unused;
	__be16 second_vlan[VB_LAYERS];
	__be16 second_tags; /* the C-VLAN of each layer, then the S-VLAN, from the top */
	__be16 gre_protocol;
	__be32 gre_key;
	uint8_t vxlan_vni[3], bth_opcode;
	uint8_t geneve_vni[3], geneve_oam;
	__be32 flow_label[VB_LAYERS];
	__be16 geneve_option_words, geneve_protocol;
	__be32 bth_dest_qp;
	__be32 rest[5];
};

enum {
	VB_MATCH_BTH_ACK_REQUEST = 0x40,
	VB_REGISTERS_C = 8
};

struct vb_match_misc2 {
	__be32 mpls[4];
	__be32 registers_c[VB_REGISTERS_C]; /* the last comes first */
	__be32 register_a;
	__be32 rest[3];
};

struct vb_match_misc3 {
	struct {
		__be32 inner, outer;
	} tcp_sequence, tcp_acknowledgement;
	__be32 gpe_vni;
	uint8_t gpe_protocol, gpe_flags, unused[2];
	__be32 icmp_data[2]; /* of IPv4, then of IPv6 */
	uint8_t icmp_type_and_code[2][2];
	__be32 rest[7];
};

enum {
	VB_MATCH_BYTES = 512,
	VB_MATCH_WORDS = VB_MATCH_BYTES / sizeof(uint64_t),
	VB_MATCH_BLOCK_BYTES = 64, /* each has its bit in match_criteria_enable */
	VB_MATCH_CRITERIA = 0x7f,
};

union vb_match {
	struct {
		struct vb_match_headers outer;
		struct vb_match_misc misc;
		struct vb_match_headers inner;
		struct vb_match_misc2 misc2;
		struct vb_match_misc3 misc3;
	};
	uint8_t bytes[VB_MATCH_BYTES];
	uint64_t words[VB_MATCH_WORDS];
};

_Static_assert(offsetof(union vb_match, misc3) == 4 * VB_MATCH_BLOCK_BYTES &&
		       sizeof(struct vb_match_misc3) == VB_MATCH_BLOCK_BYTES,
	       "the blocks lie where the card has them");

static inline struct vb_match_headers *vb_match_layer(union vb_match *match, unsigned int layer)
{
	return layer == VB_INNER ? &match->inner : &match->outer;
}

/* Takes the blocks that @criteria enables from up to VB_MATCH_BYTES. Returns whether they are all.
 */
bool vb_match_read(union vb_match *match, const void *bytes, size_t length, unsigned int criteria);
/* False, and why, if it has a bit of no field that the device matches. */
bool vb_mask_is_supported(const union vb_match *mask, struct vb_reason *why);
/* False, and why, if it has a bit that @mask has not. */
bool vb_match_is_within(const union vb_match *value, const union vb_match *mask,
			struct vb_reason *why);
/* Sets the bits of a flow_table_fields_supported. */
void vb_match_advertise(uint8_t *support);
/* Prints ",NAME=VALUE" for each field that @mask has. */
void vb_match_print(FILE *file, const union vb_match *value, const union vb_match *mask);

#endif
