// SPDX-License-Identifier: BSD-2-Clause
/* The fields that the device matches. */
#include "device/eth/match.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "util/bits.h"

enum {
	MISC = 0x200,
	INNER = 0x400,
	MISC2 = 0x600,
	MISC3 = 0x800,
	NO_CAPABILITY = 0xff,
	INNER_CAPABILITIES = 0x20,
};

#define BOTH(name, bit, width, capability)                                                     \
	{ "outer_headers." name, bit, width, capability },                                     \
	{                                                                                      \
		"inner_headers." name, INNER + (bit), width, (capability) | INNER_CAPABILITIES \
	}
#define REGISTER(n)                                                              \
	{                                                                        \
		"metadata_reg_c_" #n, MISC2 + 0x160 - 0x20 * (n), 32, 0x7f - (n) \
	}

/* By their names and places in mlx5_ifc.h. */
static const struct field {
	const char *name;
	uint16_t bit;
	uint8_t width;
	uint8_t capability; /* its bit in flow_table_fields_supported */
} fields[] = {
	BOTH("smac", 0x00, 48, 0x01),
	BOTH("ethertype", 0x30, 16, 0x02),
	BOTH("dmac", 0x40, 48, 0x00),
	BOTH("first_prio", 0x70, 3, 0x04),
	BOTH("first_cfi", 0x73, 1, 0x05),
	BOTH("first_vid", 0x74, 12, 0x06),
	BOTH("ip_protocol", 0x80, 8, 0x0f),
	BOTH("ip_dscp", 0x88, 6, 0x11),
	BOTH("ip_ecn", 0x8e, 2, 0x10),
	BOTH("cvlan_tag", 0x90, 1, NO_CAPABILITY),
	BOTH("svlan_tag", 0x91, 1, NO_CAPABILITY),
	BOTH("frag", 0x92, 1, 0x0e),
	BOTH("ip_version", 0x93, 4, 0x03),
	BOTH("tcp_flags", 0x97, 9, 0x16),
	BOTH("tcp_sport", 0xa0, 16, 0x14),
	BOTH("tcp_dport", 0xb0, 16, 0x15),
	BOTH("ipv4_ihl", 0xd0, 4, NO_CAPABILITY),
	{ "outer_headers.ttl_hoplimit", 0xd8, 8, 0x07 },
	{ "inner_headers.ttl_hoplimit", INNER + 0xd8, 8, NO_CAPABILITY },
	BOTH("udp_sport", 0xe0, 16, 0x12),
	BOTH("udp_dport", 0xf0, 16, 0x13),
	BOTH("src_ip_127_64", 0x100, 64, 0x0c),
	BOTH("src_ip_63_0", 0x140, 64, 0x0c),
	BOTH("dst_ip_127_64", 0x180, 64, 0x0d),
	BOTH("dst_ip_63_0", 0x1c0, 64, 0x0d),

	{ "gre_c_present", MISC + 0x00, 1, NO_CAPABILITY },
	{ "bth_a", MISC + 0x01, 1, NO_CAPABILITY },
	{ "gre_k_present", MISC + 0x02, 1, NO_CAPABILITY },
	{ "gre_s_present", MISC + 0x03, 1, NO_CAPABILITY },
	{ "source_sqn", MISC + 0x08, 24, NO_CAPABILITY },
	{ "outer_second_prio", MISC + 0x40, 3, 0x08 },
	{ "outer_second_cfi", MISC + 0x43, 1, 0x09 },
	{ "outer_second_vid", MISC + 0x44, 12, 0x0a },
	{ "inner_second_prio", MISC + 0x50, 3, 0x28 },
	{ "inner_second_cfi", MISC + 0x53, 1, 0x29 },
	{ "inner_second_vid", MISC + 0x54, 12, 0x2a },
	{ "outer_second_cvlan_tag", MISC + 0x60, 1, NO_CAPABILITY },
	{ "inner_second_cvlan_tag", MISC + 0x61, 1, NO_CAPABILITY },
	{ "outer_second_svlan_tag", MISC + 0x62, 1, NO_CAPABILITY },
	{ "inner_second_svlan_tag", MISC + 0x63, 1, NO_CAPABILITY },
	{ "gre_protocol", MISC + 0x70, 16, 0x17 },
	{ "gre_key", MISC + 0x80, 32, 0x18 },
	{ "vxlan_vni", MISC + 0xa0, 24, 0x19 },
	{ "bth_opcode", MISC + 0xb8, 8, NO_CAPABILITY },
	{ "geneve_vni", MISC + 0xc0, 24, 0x1a },
	{ "geneve_oam", MISC + 0xdf, 1, 0x1b },
	{ "outer_ipv6_flow_label", MISC + 0xec, 20, NO_CAPABILITY },
	{ "inner_ipv6_flow_label", MISC + 0x10c, 20, NO_CAPABILITY },
	{ "geneve_opt_len", MISC + 0x12a, 6, 0x1d },
	{ "geneve_protocol_type", MISC + 0x130, 16, 0x1c },
	{ "bth_dst_qp", MISC + 0x148, 24, 0x5a },

	REGISTER(0),
	REGISTER(1),
	REGISTER(2),
	REGISTER(3),
	REGISTER(4),
	REGISTER(5),
	{ "metadata_reg_a", MISC2 + 0x180, 32, NO_CAPABILITY },

	{ "inner_tcp_seq_num", MISC3 + 0x00, 32, NO_CAPABILITY },
	{ "outer_tcp_seq_num", MISC3 + 0x20, 32, NO_CAPABILITY },
	{ "inner_tcp_ack_num", MISC3 + 0x40, 32, NO_CAPABILITY },
	{ "outer_tcp_ack_num", MISC3 + 0x60, 32, NO_CAPABILITY },
	{ "outer_vxlan_gpe_vni", MISC3 + 0x88, 24, NO_CAPABILITY },
	{ "outer_vxlan_gpe_next_protocol", MISC3 + 0xa0, 8, NO_CAPABILITY },
	{ "outer_vxlan_gpe_flags", MISC3 + 0xa8, 8, NO_CAPABILITY },
	{ "icmp_header_data", MISC3 + 0xc0, 32, NO_CAPABILITY },
	{ "icmpv6_header_data", MISC3 + 0xe0, 32, NO_CAPABILITY },
	{ "icmp_type", MISC3 + 0x100, 8, NO_CAPABILITY },
	{ "icmp_code", MISC3 + 0x108, 8, NO_CAPABILITY },
	{ "icmpv6_type", MISC3 + 0x110, 8, NO_CAPABILITY },
	{ "icmpv6_code", MISC3 + 0x118, 8, NO_CAPABILITY },
};

#define for_each_field(field) \
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)

bool vb_match_read(union vb_match *match, const void *bytes, size_t length, unsigned int criteria)
{
	uint64_t left_out = 0;

	memset(match, 0, sizeof(*match));
	if (length)
		memcpy(match, bytes, length);
	for (size_t i = 0; i < VB_MATCH_WORDS; i++) {
		if (criteria >> i * sizeof(uint64_t) / VB_MATCH_BLOCK_BYTES & 1)
			continue;
		left_out |= match->words[i];
		match->words[i] = 0;
	}
	return !left_out;
}

/* The first that @a has and @b has not, or -1. */
static int first_bit_beyond(const union vb_match *a, const union vb_match *b)
{
	for (int i = 0; i < VB_MATCH_WORDS; i++)
		if (a->words[i] & ~b->words[i])
			return 64 * i + __builtin_clzll(be64toh(a->words[i] & ~b->words[i]));
	return -1;
}

bool vb_mask_is_supported(const union vb_match *mask, struct vb_reason *why)
{
	union vb_match supported = { .words = { 0 } };
	int bit;

	for_each_field(field)
		vb_bits_set(supported.bytes, field->bit, field->width, UINT64_MAX);
	bit = first_bit_beyond(mask, &supported);
	return bit < 0 ||
	       vb_because(
		       why,
		       "the mask has bit %#x of fte_match_param, in no field that the device matches",
		       bit);
}

bool vb_match_is_within(const union vb_match *value, const union vb_match *mask,
			struct vb_reason *why)
{
	const int bit = first_bit_beyond(value, mask);

	if (bit < 0)
		return true;
	for_each_field(field)
		if (bit >= field->bit && bit < field->bit + field->width)
			return vb_because(why, "the value has bits of %s that its mask has not",
					  field->name);
	return vb_because(why, "the value has bit %#x, which its mask has not", bit);
}

void vb_match_advertise(uint8_t *support)
{
	for_each_field(field)
		if (field->capability != NO_CAPABILITY)
			vb_bits_set(support, field->capability, 1, 1);
}

void vb_match_print(FILE *file, const union vb_match *value, const union vb_match *mask)
{
	for_each_field(field)
		if (vb_bits_get(mask->bytes, field->bit, field->width))
			fprintf(file, ",%s=%#" PRIx64, field->name,
				vb_bits_get(value->bytes, field->bit, field->width));
}
