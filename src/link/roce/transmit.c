// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending. Packets are built end to end, and those of one length form a GSO batch, which costs the
 * kernel little more than one packet does.
 */
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "link/roce/host.h"
#include "link/roce/roce.h"

enum {
	LEAST_HOP_LIMIT = 64,
	HOP_LIMITS = 128
};

static uint32_t packets_in(const struct gso_batch *gso)
{
	return (gso->length + gso->packet_length - 1) / gso->packet_length;
}

static VB_COLD void report_unsent(const struct roce_flow *flow, const struct gso_batch *gso,
				  int error)
{
	const struct vb_address_text host = vb_address_text(&flow->destination);

	vb_count(VB_NETWORK_PORT, VB_COUNT_TX_DISCARDS, packets_in(gso));
	if (error == EMSGSIZE)
		vb_report(
			"a packet of %u bytes is too long for the network to %s: lower path_mtu, or raise the interface's MTU",
			gso->packet_length, host.text);
	else if (error != EAGAIN && error != ENOBUFS)
		vb_report("cannot send from --address %s to %s: %s",
			  vb_address_text(&flow->source).text, host.text, strerror(error));
}

/* For a GSO batch that the kernel refused. If its packets pass alone, the route cannot split. */
static VB_COLD int send_singly(const struct roce_flow *flow, const struct gso_batch *gso)
{
	for (uint32_t at = 0; at < gso->length; at += gso->packet_length) {
		const uint32_t length = vb_min(gso->packet_length, gso->length - at);
		const struct gso_batch single = { gso->bytes + at, length, length, gso->hop_limit };
		int sent;

		roce_seal(flow, 0, single.bytes, length);
		sent = socket_send(roce.sender, flow, &single, 1);
		if (sent < 0)
			return sent;
	}
	vb_store(&roce.split, false);
	return 1;
}

static void send_gso_batches(struct host *host, const struct roce_flow *flow)
{
	for (unsigned int done = 0; done < host->gso_count;) {
		const struct gso_batch *gso = &host->gso_batches[done];
		int sent = socket_send(roce.sender, flow, gso, host->gso_count - done);

		if (unlikely(sent == -EIO || sent == -EINVAL) && packets_in(gso) > 1)
			sent = send_singly(flow, gso);
		if (unlikely(sent < 0))
			report_unsent(flow, gso, -sent);
		done += sent > 0 ? sent : 1;
	}
	host->gso_count = host->used = 0;
}

static bool can_join(const struct gso_batch *gso, uint32_t length)
{
	return length <= gso->packet_length && !(gso->length % gso->packet_length) &&
	       gso->length + length <= MAX_GSO_BYTES && packets_in(gso) < MAX_GSO_PACKETS &&
	       vb_load(&roce.split);
}

/* Where a payload is if its packet has only a BTH, as most do. Others are moved. */
static uint8_t *next_payload(struct host *host)
{
	return host->outgoing + host->used + ROCE_BTH_BYTES;
}

/*
 * The receiver's interface joins packets too, and would steer them as one. It keeps those apart
 * whose hop limits differ, which the ICRC does not cover.
 */
static uint8_t hop_limit_for(uint32_t block)
{
	return roce.loopback ? 0 : LEAST_HOP_LIMIT + block % HOP_LIMITS;
}

static void append(struct host *host, const struct roce_flow *flow, const struct vb_header *header)
{
	uint8_t *packet = host->outgoing + host->used;
	const uint32_t length = roce_encode(header, next_payload(host), packet);
	const uint32_t block = destination_block(header);
	struct gso_batch *gso;

	if (unlikely(!length))
		return;
	/* A GSO batch goes whole to the socket of its first packet. */
	if (!host->gso_count || host->block != block ||
	    !can_join(&host->gso_batches[host->gso_count - 1], length))
		host->gso_batches[host->gso_count++] =
			(struct gso_batch){ packet, 0, length, hop_limit_for(block) };
	host->block = block;
	gso = &host->gso_batches[host->gso_count - 1];
	roce_seal(flow, packets_in(gso), packet, length);
	gso->length += length;
	host->used += length;
}

static void *reserve(struct vb_channel *channel, uint32_t length, bool acknowledgement)
{
	struct host *host = to_host(channel);

	(void)acknowledgement;
	if (host->used + length + ROCE_MAX_OVERHEAD > OUTGOING_BYTES ||
	    host->gso_count == MAX_GSO_BATCHES)
		send_gso_batches(host, &host->flow);
	return next_payload(host);
}

static void commit(struct vb_channel *channel, const struct vb_header *header)
{
	struct host *host = to_host(channel);

	append(host, &host->flow, header);
}

/* Nothing stays behind: the program may end as soon as it sees what an ACK in here is for. */
static void flush(struct vb_channel *channel, bool urgent)
{
	struct host *host = to_host(channel);

	(void)urgent;
	send_gso_batches(host, &host->flow);
}

static void follow_grh(const uint8_t *grh, struct roce_flow *flow)
{
	struct ip6_hdr ipv6;
	struct iphdr ipv4;

	if (roce_is_ipv4(&flow->source)) {
		memcpy(&ipv4, grh + VB_GRH_BYTES - sizeof(ipv4), sizeof(ipv4));
		flow->destination = flow->source;
		flow->destination.s6_addr32[3] = ipv4.daddr;
		flow->traffic_class = ipv4.tos;
		flow->hop_limit = ipv4.ttl;
	} else {
		memcpy(&ipv6, grh, sizeof(ipv6));
		flow->destination = ipv6.ip6_dst;
		flow->traffic_class = ntohl(ipv6.ip6_flow) >> 20;
		flow->hop_limit = ipv6.ip6_hlim;
	}
}

static void commit_datagram(struct vb_channel *channel, const struct vb_header *header)
{
	struct host *host = to_host(channel);
	struct roce_flow flow = host->flow;
	struct vb_header sent = *header;

	if (sent.src_qpn == own_gsi_qpn())
		sent.src_qpn = WIRE_GSI_QPN;
	follow_grh(next_payload(host), &flow);
	append(host, &flow, &sent);
	send_gso_batches(host, &flow);
}

/* What lies in another host's socket cannot be known. */
static bool is_unread(struct vb_channel *channel, uint32_t queued)
{
	(void)channel;
	(void)queued;
	return false;
}

const struct vb_channel_ops host_channel_ops = { reserve, commit, flush, is_unread };
const struct vb_channel_ops datagram_channel_ops = { reserve, commit_datagram, flush, is_unread };
