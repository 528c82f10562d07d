// SPDX-License-Identifier: BSD-2-Clause
/* Reading the headers of a frame, and of what a tunnel in it carries. */
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "device/eth/frame.h"

enum {
	IPV4_BYTES = 20,
	IPV4_MORE_FRAGMENTS = 0x2000,
	IPV4_OFFSET = 0x1fff,
	IPV6_BYTES = 40,
	EXTENSION_UNIT = 8,
	TCP_BYTES = 20,
	UDP_BYTES = 8,
	ICMP_BYTES = 8,
	BTH_BYTES = 12,
	TUNNEL_BYTES = 8, /* of VXLAN, and of Geneve without options */
	GRE_CHECKSUM = 0x80,
	GRE_KEY = 0x20,
	GRE_SEQUENCE = 0x10,
	VXLAN_PORT = 4789,
	VXLAN_GPE_PORT = 4790,
	GENEVE_PORT = 6081,
};

struct parser {
	struct frame *frame;
	uint32_t at;
	unsigned int depth; /* enum vb_match_layer */
	struct frame_layer *layer;
	struct vb_match_headers *fields;
};

/* The next @length bytes, or NULL if the frame ends before them. */
static const uint8_t *take(struct parser *parser, uint32_t length)
{
	if (length > parser->frame->length - parser->at)
		return NULL;
	parser->at += length;
	return parser->frame->bytes + parser->at - length;
}

static void note_tag(struct parser *parser, bool is_service, const uint8_t *tag)
{
	struct vb_match_misc *misc = &parser->frame->match.misc;

	if (parser->layer->tags++) {
		memcpy(&misc->second_vlan[parser->depth], tag, sizeof(__be16));
		misc->second_tags |= htobe16(0x8000 >> (2 * is_service + parser->depth));
	} else {
		memcpy(&parser->fields->vlan, tag, sizeof(__be16));
		parser->fields->flags |= htobe16(is_service ? VB_MATCH_SVLAN : VB_MATCH_CVLAN);
	}
}

/* Each returns the type of what follows, or 0 if nothing more is to be read. */
static uint16_t parse_ethernet(struct parser *parser)
{
	const uint8_t *header = take(parser, ETH_HLEN), *tag;
	uint16_t type;

	if (!header)
		return 0;
	memcpy(parser->fields->dmac, header, ETH_ALEN);
	memcpy(parser->fields->smac, header + ETH_ALEN, ETH_ALEN);
	type = load16(header + VLAN_AT);
	while ((type == ETH_P_8021Q || type == ETH_P_8021AD) && parser->layer->tags < 2 &&
	       (tag = take(parser, VLAN_BYTES))) {
		note_tag(parser, type == ETH_P_8021AD, tag);
		type = load16(tag + 2);
	}
	return type;
}

/* These two return whether the header of their protocol follows. */
static bool parse_ipv4(struct parser *parser)
{
	const uint8_t *ip = take(parser, IPV4_BYTES);
	struct vb_match_headers *fields = parser->fields;
	struct frame_layer *layer = parser->layer;
	const uint32_t length = ip ? (ip[0] & 0xf) * 4 : 0;

	if (length < IPV4_BYTES || !take(parser, length - IPV4_BYTES))
		return false;
	layer->version = 4;
	layer->protocol = ip[9];
	layer->end = layer->l3 + load16(ip + 2);
	layer->has_options = length > IPV4_BYTES;
	layer->is_fragment = load16(ip + 6) & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET);
	fields->ihl = ip[0] << 4;
	fields->traffic_class = ip[1];
	fields->ipv4_flags = ip[6] >> 5;
	fields->ttl = ip[8];
	memcpy(fields->source + VB_MATCH_IPV4_AT, ip + 12, sizeof(__be32));
	memcpy(fields->destination + VB_MATCH_IPV4_AT, ip + 16, sizeof(__be32));
	return !(load16(ip + 6) & IPV4_OFFSET);
}

static bool parse_ipv6(struct parser *parser)
{
	const uint8_t *ip = take(parser, IPV6_BYTES);
	struct vb_match_headers *fields = parser->fields;
	struct frame_layer *layer = parser->layer;

	if (!ip)
		return false;
	layer->version = 6;
	layer->protocol = ip[6];
	layer->end = parser->at + load16(ip + 4);
	fields->traffic_class = load16(ip) >> 4;
	fields->ttl = ip[7];
	parser->frame->match.misc.flow_label[parser->depth] =
		htobe32((ip[1] & 0xf) << 16 | load16(ip + 2));
	memcpy(fields->source, ip + 8, sizeof(fields->source));
	memcpy(fields->destination, ip + 24, sizeof(fields->destination));
	while (layer->protocol == IPPROTO_HOPOPTS || layer->protocol == IPPROTO_ROUTING ||
	       layer->protocol == IPPROTO_DSTOPTS || layer->protocol == IPPROTO_FRAGMENT) {
		const bool is_fragment = layer->protocol == IPPROTO_FRAGMENT;
		const uint8_t *extension = take(parser, EXTENSION_UNIT);

		if (!extension || (!is_fragment && !take(parser, extension[1] * EXTENSION_UNIT)))
			return false;
		layer->protocol = extension[0];
		layer->has_options = true;
		layer->is_fragment |= is_fragment;
		if (is_fragment && load16(extension + 2) >> 3)
			return false;
	}
	return true;
}

static void parse_tcp(struct parser *parser)
{
	struct vb_match_misc3 *misc3 = &parser->frame->match.misc3;
	const uint8_t *tcp = take(parser, TCP_BYTES);
	const uint32_t length = tcp ? (tcp[12] >> 4) * 4 : 0;

	if (!tcp)
		return;
	parser->layer->l4 = parser->at - TCP_BYTES;
	take(parser, vb_max(length, TCP_BYTES) - TCP_BYTES);
	parser->layer->payload = parser->at;
	memcpy(parser->fields->tcp_ports, tcp, sizeof(parser->fields->tcp_ports));
	parser->fields->flags |= htobe16(load16(tcp + 12) & VB_MATCH_TCP_FLAGS);
	memcpy(parser->depth ? &misc3->tcp_sequence.inner : &misc3->tcp_sequence.outer, tcp + 4,
	       sizeof(__be32));
	memcpy(parser->depth ? &misc3->tcp_acknowledgement.inner
			     : &misc3->tcp_acknowledgement.outer,
	       tcp + 8, sizeof(__be32));
}

static void parse_icmp(struct parser *parser, bool of_ipv6)
{
	struct vb_match_misc3 *misc3 = &parser->frame->match.misc3;
	const uint8_t *icmp = take(parser, ICMP_BYTES);

	if (!icmp)
		return;
	memcpy(misc3->icmp_type_and_code[of_ipv6], icmp, 2);
	memcpy(&misc3->icmp_data[of_ipv6], icmp + 4, sizeof(__be32));
}

static uint16_t parse_gre(struct parser *parser)
{
	struct vb_match_misc *misc = &parser->frame->match.misc;
	const uint8_t *gre = take(parser, sizeof(__be32)), *key = NULL;

	if (!gre || (gre[0] & GRE_CHECKSUM && !take(parser, sizeof(__be32))) ||
	    (gre[0] & GRE_KEY && !(key = take(parser, sizeof(__be32)))) ||
	    (gre[0] & GRE_SEQUENCE && !take(parser, sizeof(__be32))))
		return 0;
	misc->flags = gre[0] & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE);
	memcpy(&misc->gre_protocol, gre + 2, sizeof(__be16));
	if (key)
		memcpy(&misc->gre_key, key, sizeof(__be32));
	return load16(gre + 2);
}

static uint16_t parse_vxlan(struct parser *parser, const uint8_t *vxlan)
{
	memcpy(parser->frame->match.misc.vxlan_vni, vxlan + 4, 3);
	return ETH_P_TEB;
}

static uint16_t parse_vxlan_gpe(struct parser *parser, const uint8_t *gpe)
{
	static const uint16_t types[] = { [1] = ETH_P_IP, ETH_P_IPV6, ETH_P_TEB };
	struct vb_match_misc3 *misc3 = &parser->frame->match.misc3;

	misc3->gpe_vni = htobe32(load16(gpe + 4) << 8 | gpe[6]);
	misc3->gpe_flags = gpe[0];
	misc3->gpe_protocol = gpe[3];
	return gpe[3] < ARRAY_SIZE(types) ? types[gpe[3]] : 0;
}

static uint16_t parse_geneve(struct parser *parser, const uint8_t *geneve)
{
	struct vb_match_misc *misc = &parser->frame->match.misc;
	const unsigned int option_words = geneve[0] & 0x3f;

	misc->geneve_option_words = htobe16(option_words);
	misc->geneve_oam = geneve[1] >> 7;
	memcpy(&misc->geneve_protocol, geneve + 2, sizeof(__be16));
	memcpy(misc->geneve_vni, geneve + 4, 3);
	return take(parser, 4 * option_words) ? load16(geneve + 2) : 0;
}

static uint16_t parse_bth(struct parser *parser, const uint8_t *bth)
{
	struct vb_match_misc *misc = &parser->frame->match.misc;

	misc->bth_opcode = bth[0];
	misc->bth_dest_qp = htobe32(bth[5] << 16 | load16(bth + 6));
	misc->flags = bth[8] >> 7 ? VB_MATCH_BTH_ACK_REQUEST : 0;
	return 0;
}

static const struct {
	uint16_t port, bytes;
	uint16_t (*parse)(struct parser *parser, const uint8_t *header);
} over_udp[] = {
	{ VXLAN_PORT, TUNNEL_BYTES, parse_vxlan },
	{ VXLAN_GPE_PORT, TUNNEL_BYTES, parse_vxlan_gpe },
	{ GENEVE_PORT, TUNNEL_BYTES, parse_geneve },
	{ ROCE_UDP_PORT, BTH_BYTES, parse_bth },
};

static uint16_t parse_udp(struct parser *parser, bool may_be_tunnel)
{
	const uint8_t *udp = take(parser, UDP_BYTES), *header;

	if (!udp)
		return 0;
	parser->layer->l4 = parser->at - UDP_BYTES;
	parser->layer->payload = parser->at;
	memcpy(parser->fields->udp_ports, udp, sizeof(parser->fields->udp_ports));
	for (size_t i = 0; may_be_tunnel && i < ARRAY_SIZE(over_udp); i++)
		if (over_udp[i].port == load16(udp + 2) &&
		    (header = take(parser, over_udp[i].bytes)))
			return over_udp[i].parse(parser, header);
	return 0;
}

static uint16_t parse_transport(struct parser *parser)
{
	const bool may_be_tunnel = parser->depth == VB_OUTER && !parser->layer->is_fragment;

	switch (parser->layer->protocol) {
	case IPPROTO_TCP:
		parse_tcp(parser);
		return 0;
	case IPPROTO_UDP:
		return parse_udp(parser, may_be_tunnel);
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		parse_icmp(parser, parser->layer->protocol == IPPROTO_ICMPV6);
		return 0;
	case IPPROTO_GRE:
		return may_be_tunnel ? parse_gre(parser) : 0;
	case IPPROTO_IPIP:
		return may_be_tunnel ? ETH_P_IP : 0;
	case IPPROTO_IPV6:
		return may_be_tunnel ? ETH_P_IPV6 : 0;
	default:
		return 0;
	}
}

static uint16_t parse_layer(struct parser *parser, unsigned int depth, uint16_t type)
{
	struct frame_layer *layer = parser->layer = &parser->frame->layers[depth];
	struct vb_match_headers *fields = parser->fields =
		vb_match_layer(&parser->frame->match, depth);
	bool more;

	parser->depth = depth;
	if (type == ETH_P_TEB)
		type = parse_ethernet(parser);
	fields->ethertype = htobe16(type);
	layer->l3 = parser->at;
	more = (type == ETH_P_IP && parse_ipv4(parser)) ||
	       (type == ETH_P_IPV6 && parse_ipv6(parser));
	fields->protocol = layer->protocol;
	fields->flags |= htobe16(layer->version << VB_MATCH_VERSION_SHIFT |
				 (layer->is_fragment ? VB_MATCH_FRAGMENT : 0));
	return more ? parse_transport(parser) : 0;
}

static void parse(struct frame *frame)
{
	struct parser parser = { frame };
	const uint16_t carried = parse_layer(&parser, VB_OUTER, ETH_P_TEB);

	if (carried != ETH_P_TEB && carried != ETH_P_IP && carried != ETH_P_IPV6)
		return;
	frame->tunneled = parser.at;
	frame->tunnel_has_l2 = carried == ETH_P_TEB;
	parse_layer(&parser, VB_INNER, carried);
}

/* No mask reaches past misc3, which spares each frame the clearing of the rest. */
void frame_init(struct frame *frame, const uint8_t *bytes, uint32_t length)
{
	memset(frame, 0, offsetof(struct frame, match.misc3) + sizeof(frame->match.misc3));
	frame->bytes = bytes;
	frame->length = length;
	parse(frame);
}

void frame_parse(struct frame *frame)
{
	const struct vb_match_misc2 registers = frame->match.misc2;
	uint8_t source[sizeof(frame->match.misc.source_sqn)];

	memcpy(source, frame->match.misc.source_sqn, sizeof(source));
	memset(&frame->tunneled, 0, sizeof(*frame) - offsetof(struct frame, tunneled));
	memcpy(frame->match.misc.source_sqn, source, sizeof(source));
	frame->match.misc2 = registers;
	parse(frame);
}
