// SPDX-License-Identifier: BSD-2-Clause
/* Steering the packets of RDMA. The tables see the headers that RoCE v2 would give them. */
#include <netinet/in.h>

#include "device/eth/engine.h"
#include "device/transport/transport.h"
#include "link/roce/wire.h"

enum {
	HEADERS_BYTES = 58 /* Ethernet, IPv4, UDP, the BTH and the ICRC */
};

static void describe_address(vb_port_t port, uint8_t mac[ETH_ALEN], uint8_t address[16])
{
	const union ibv_gid gid = vb_port_address(port);

	vb_port_mac(port, mac);
	memcpy(address + VB_MATCH_IPV4_AT, gid.raw + VB_MATCH_IPV4_AT, sizeof(__be32));
}

/* Of a peer on another machine, and of a group, only our own end is known. */
static void describe_path(struct vb_match_headers *fields, const struct vb_channel *channel,
			  const struct vb_header *header, bool outbound)
{
	const uint8_t far = outbound ? header->dest_port : header->src_port;

	*fields = (struct vb_match_headers){
		.ethertype = htobe16(ETHERTYPE_IP),
		.protocol = IPPROTO_UDP,
		.flags = htobe16(4 << VB_MATCH_VERSION_SHIFT),
		.udp_ports = { htobe16(packet_udp_sport(header, outbound)),
			       htobe16(ROCE_UDP_PORT) },
	};
	if (channel->member && far != VB_NO_PORT)
		describe_address(vb_port_at(vb_load(&channel->host), far),
				 outbound ? fields->dmac : fields->smac,
				 outbound ? fields->destination : fields->source);
}

static bool passes(enum vb_flow_domain domain, vb_port_t port, struct frame *frame)
{
	bool result;

	vb_lock(&flow_domains[domain].lock);
	result = steer_frame(domain, port, frame, NULL);
	vb_unlock(&flow_domains[domain].lock);
	return result;
}

static bool piece_passes(vb_port_t port, struct frame *frame, const struct vb_header *piece,
			 bool outbound)
{
	const int opcode = roce_opcode(piece);

	if (opcode < 0)
		return true;
	frame->length = HEADERS_BYTES + piece->length;
	frame->match.misc.bth_opcode = opcode;
	frame->match.misc.bth_dest_qp = htobe32(piece->dest_qpn);
	frame->match.misc.flags = piece->flags & VB_ACK_REQUEST ? VB_MATCH_BTH_ACK_REQUEST : 0;
	return outbound ? passes(VB_RDMA_TRANSPORT_TX, port, frame) &&
				  passes(VB_RDMA_TX, port, frame)
			: passes(VB_RDMA_RX, port, frame) &&
				  passes(VB_RDMA_TRANSPORT_RX, port, frame);
}

bool steering_passes_rdma(const struct vb_channel *channel, const struct vb_header *header,
			  bool outbound)
{
	const uint8_t near = outbound ? header->src_port : header->dest_port;
	const vb_port_t port = vb_port_here(near);
	const uint32_t mtu = roce_piece_bytes(header);
	struct frame frame;
	uint32_t offset = 0;

	if (header->service == VB_SERVICE_RAW || header->op > VB_OP_ACK || near == VB_NO_PORT ||
	    !(is_steered(outbound ? VB_RDMA_TX : VB_RDMA_RX, port) ||
	      is_steered(outbound ? VB_RDMA_TRANSPORT_TX : VB_RDMA_TRANSPORT_RX, port)))
		return true;
	frame = (struct frame){ 0 };
	if (vb_port_is_ethernet(port)) {
		struct vb_match_headers *fields = &frame.match.outer;

		describe_path(fields, channel, header, outbound);
		describe_address(port, outbound ? fields->smac : fields->dmac,
				 outbound ? fields->source : fields->destination);
	}
	do {
		const struct vb_header piece = roce_piece(header, offset);

		if (!piece_passes(port, &frame, &piece, outbound))
			return false;
	} while ((offset += mtu) < header->length);
	return true;
}
