// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receiving. A member checks each packet that comes to its socket, and delivers its own. One that
 * the kernel could not steer is passed on through shared memory: a struct roce_flow and then the
 * packet, as VB_SERVICE_RELAY.
 */
#include <string.h>

#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "link/roce/host.h"
#include "link/roce/roce.h"

/* Packets from one host that wait to be delivered together. */
struct batch {
	struct host *host;
	unsigned int count;
	struct vb_packet packets[VB_MAX_BATCH];
	struct vb_atomic_operands operands[VB_MAX_BATCH];
};

static void drop(void)
{
	vb_count(VB_NETWORK_PORT, VB_COUNT_RX_ERRORS, 1);
}

static void deliver(struct host *host, const struct vb_packet *packets, unsigned int count)
{
	vb_lock(&host->channel.rx_lock);
	channel_deliver(&host->channel, packets, count);
	vb_unlock(&host->channel.rx_lock);
}

static void finish(struct batch *batch)
{
	if (batch->count)
		deliver(batch->host, batch->packets, batch->count);
	batch->count = 0;
}

/* Its receiver finds the IP header ahead of it, in the place of a GRH. */
static void deliver_datagram(const struct roce_flow *flow, struct vb_packet packet,
			     size_t wire_length)
{
	uint8_t bytes[VB_GRH_BYTES + ROCE_MAX_PAYLOAD], headers[ROCE_MAX_IP_BYTES];
	const size_t ip_bytes = roce_write_ip(flow, 0, wire_length, headers) - ROCE_UDP_BYTES;

	memset(bytes, 0, VB_GRH_BYTES);
	memcpy(bytes + VB_GRH_BYTES - ip_bytes, headers, ip_bytes);
	memcpy(bytes + VB_GRH_BYTES, packet.payload, packet.header.length);
	packet.payload = bytes;
	packet.header.flags |= VB_GRH;
	packet.header.length += VB_GRH_BYTES;
	if (packet.header.dest_qpn == WIRE_GSI_QPN)
		packet.header.dest_qpn = own_gsi_qpn();
	deliver(roce.datagrams, &packet, 1);
}

/* Only DC and XRC have responders that this process did not connect itself. */
static struct host *sender_of(const struct roce_flow *flow, const struct vb_header *header)
{
	const bool may_be_new = !vb_is_response(header) && (header->service == VB_SERVICE_DC ||
							    header->service == VB_SERVICE_XRC);

	return host_of_sender(&flow->source, may_be_new);
}

static void accept_packet(struct batch *batch, const struct roce_flow *flow,
			  const struct vb_packet *packet, const struct vb_atomic_operands *operands,
			  size_t wire_length)
{
	struct host *host;

	if (packet->header.service == VB_SERVICE_UD) {
		finish(batch);
		/* That number is for members, which the manager trusts. */
		if (packet->header.dest_qpn == own_gsi_qpn())
			drop();
		else
			deliver_datagram(flow, *packet, wire_length);
		return;
	}
	host = sender_of(flow, &packet->header);
	if (unlikely(!host)) {
		drop();
		return;
	}
	if (host != batch->host || batch->count == VB_MAX_BATCH)
		finish(batch);
	batch->host = host;
	batch->packets[batch->count] = *packet;
	if (packet->payload == (const uint8_t *)operands) {
		batch->operands[batch->count] = *operands;
		batch->packets[batch->count].payload = (uint8_t *)&batch->operands[batch->count];
	}
	batch->count++;
}

/* Past the channel's counters: the packet is counted where it arrives. */
static void relay(const struct vb_route *route, const struct roce_flow *flow, const uint8_t *bytes,
		  size_t length)
{
	const struct vb_header header = { .service = VB_SERVICE_RELAY,
					  .length = sizeof(*flow) + length };
	struct vb_channel *channel = route->channel;
	uint8_t *room;

	if (!vb_route_open(route)) {
		drop();
		return;
	}
	room = channel->ops->reserve(channel, header.length, false);
	if (room) {
		memcpy(room, flow, sizeof(*flow));
		memcpy(room + sizeof(*flow), bytes, length);
		channel->ops->commit(channel, &header);
	} else {
		vb_count(VB_NETWORK_PORT, VB_COUNT_OUT_OF_BUFFER, 1);
	}
	vb_route_close(route);
}

/* Returns as receive_gso_batch() does. */
static bool receive_packet(struct batch *batch, const struct roce_flow *flow, uint16_t place,
			   const uint8_t *bytes, size_t length)
{
	struct vb_atomic_operands operands;
	struct vb_packet packet;
	struct vb_route route;
	bool taken = false, relayed = false;

	if (unlikely(!roce_decode(bytes, length, &packet, &operands) ||
		     !roce_is_intact(flow, place, bytes, length))) {
		drop();
		return false;
	}
	for (uint32_t turn = 0; steer(&packet, &turn, &route); taken = true) {
		if (route.channel->member == vb_fabric_member()) {
			accept_packet(batch, flow, &packet, &operands, length);
		} else {
			relay(&route, flow, bytes, length);
			relayed = true;
		}
	}
	if (unlikely(!taken))
		drop();
	return relayed || vb_is_one_sided(&packet.header);
}

bool receive_gso_batch(const struct roce_flow *flow, const struct gso_batch *gso)
{
	bool unawaited = false;
	struct batch batch;
	uint16_t place = 0;

	batch.host = NULL;
	batch.count = 0;
	if (unlikely(!gso->packet_length)) {
		drop();
		return false;
	}
	for (uint32_t at = 0; at < gso->length; at += gso->packet_length)
		unawaited |= receive_packet(&batch, flow, place++, gso->bytes + at,
					    vb_min(gso->packet_length, gso->length - at));
	finish(&batch);
	return unawaited;
}

static void take_relayed(struct batch *batch, const struct vb_packet *relayed)
{
	const size_t length = relayed->header.length - sizeof(struct roce_flow);
	struct vb_atomic_operands operands;
	struct vb_packet packet;
	struct roce_flow flow;

	memcpy(&flow, relayed->payload, sizeof(flow));
	if (IN6_ARE_ADDR_EQUAL(&flow.destination, vb_address()) &&
	    roce_decode(relayed->payload + sizeof(flow), length, &packet, &operands))
		accept_packet(batch, &flow, &packet, &operands, length);
	else
		drop();
}

void roce_take_relayed(struct vb_channel *from, const struct vb_packet *relayed, unsigned int count)
{
	struct batch batch;

	batch.host = NULL;
	batch.count = 0;
	for (unsigned int i = 0; i < count; i++) {
		/* It is counted on its host's channel instead. */
		vb_traffic_add(&from->received[VB_NETWORK_PORT], -1,
			       -(uint64_t)relayed[i].header.length);
		if (relayed[i].header.length >= sizeof(struct roce_flow))
			take_relayed(&batch, &relayed[i]);
	}
	finish(&batch);
	port_suspect_steering();
}
