// SPDX-License-Identifier: BSD-2-Clause
/*
 * Frames on their way in. The fabric is a hub: every frame reaches each port that has flows, its
 * sender's too, and those steer it to queues.
 */
#include <netinet/in.h>
#include <stdlib.h>

#include "device/eth/engine.h"
#include "device/hca/netdev.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"

enum {
	TCP_ACK = 0x10
};

/* A run of frames from one channel. */
struct reception {
	uint32_t transport_domain; /* of the frame's sender, if that is of this process */
	struct vb_cq *cq;	   /* the last to get an entry, and may hold it back */
};

void vb_qp_set_frame_options(struct vb_qp *qp, const struct vb_frame_options *options)
{
	struct vb_flow_object *old;

	vb_lock(&qp->lock);
	old = qp->frames.misses;
	qp->frames.transport_domain = options->transport_domain;
	vb_store(&qp->frames.strips_vlan, options->strips_vlan);
	qp->frames.misses = vb_flow_object_get(options->misses);
	vb_unlock(&qp->lock);
	vb_flow_object_put(old);
}

void frames_release(struct vb_qp *qp)
{
	vb_flow_object_put(qp->rss);
	vb_flow_object_put(qp->frames.misses);
	free(qp->frames.outbound);
}

struct vb_qp *vb_work_queue_find(const struct vb_adapter *adapter, uint32_t number)
{
	struct vb_qp *qp = number_find(number, NUMBER_QP);

	return qp && qp->type == VB_QP_WQ && qp->adapter == adapter ? qp : NULL;
}

static uint16_t transport_kind(const struct frame *frame)
{
	const struct frame_layer *layer = &frame->layers[VB_OUTER];

	if (!layer->l4 || layer->is_fragment)
		return 0;
	if (layer->protocol == IPPROTO_UDP)
		return VB_FRAME_UDP;
	if (!(be16toh(frame->match.outer.flags) & TCP_ACK))
		return VB_FRAME_TCP;
	return layer->end > layer->payload ? VB_FRAME_TCP_ACK : VB_FRAME_TCP_EMPTY_ACK;
}

static uint16_t kinds_of(const struct frame *frame)
{
	const struct frame_layer *layer = &frame->layers[VB_OUTER];
	const unsigned int good = checksums_verify(frame->bytes, frame->length, layer);

	return VB_FRAME_L2_OK | (good & VB_CHECKSUM_L3 ? VB_FRAME_L3_OK : 0) |
	       (good & VB_CHECKSUM_L4 ? VB_FRAME_L4_OK : 0) |
	       (layer->version == 4 ? VB_FRAME_IPV4 : 0) |
	       (layer->version == 6 ? VB_FRAME_IPV6 : 0) |
	       (layer->has_options ? VB_FRAME_IP_OPTIONS : 0) |
	       (layer->is_fragment ? VB_FRAME_FRAGMENT : 0) | transport_kind(frame);
}

static void end_run(struct reception *reception)
{
	if (reception->cq)
		cq_ring_flush(reception->cq);
	reception->cq = NULL;
}

static void place(struct reception *reception, struct vb_qp *qp, const struct frame *frame,
		  struct vb_frame_info info)
{
	const uint16_t checked = VB_FRAME_IPV4 | VB_FRAME_L3_OK | VB_FRAME_L4_OK;
	struct vb_cqe entry = { .flags = VB_CQE_FRAME,
				.frame = info,
				.mark = frame->tag,
				.metadata = be32toh(frame->register_b) };

	entry.frame.kinds |= kinds_of(frame);
	if ((entry.frame.kinds & checked) == checked)
		entry.wc.wc_flags = IBV_WC_IP_CSUM_OK;
	if (qp->recv_cq != reception->cq)
		end_run(reception);
	if (qp->recv_cq->compression)
		reception->cq = qp->recv_cq;
	vb_lock(&qp->lock);
	if (qp_receiving(qp) && !datagram_place(qp, frame->bytes, frame->length, 0, &entry) &&
	    qp->frames.misses)
		counters_add(qp->frames.misses, 0, frame->length);
	vb_unlock(&qp->lock);
}

static void receive(struct reception *reception, struct vb_qp *qp, const struct frame *frame,
		    struct vb_frame_info info)
{
	struct frame stripped;

	if (likely(!vb_load(&qp->frames.strips_vlan) ||
		   !(be16toh(frame->match.outer.flags) & VB_MATCH_CVLAN))) {
		place(reception, qp, frame, info);
		return;
	}
	stripped = *frame;
	stripped.own = NULL;
	info.vlan = be16toh(frame->match.outer.vlan);
	info.kinds = VB_FRAME_VLAN_STRIPPED;
	if (frame_pop_vlan(&stripped))
		place(reception, qp, &stripped, info);
	free(stripped.own);
}

void receive_in_tir(struct reception *reception, const struct vb_flow_object *tir,
		    const struct frame *frame)
{
	struct vb_frame_info info = { 0 };
	struct vb_qp *qp = tir_select(tir, frame, reception->transport_domain, &info);

	if (qp)
		receive(reception, qp, frame, info);
}

/* Software steering lets a QP be destroyed under its rules. */
void receive_in_qp(struct reception *reception, uint32_t qpn, const struct frame *frame)
{
	struct vb_qp *qp = number_find(qpn, NUMBER_QP);

	if (!qp || qp->type != VB_QP_RAW)
		return;
	if (qp->rss)
		receive_in_tir(reception, qp->rss, frame);
	else if (qp->recv_cq)
		receive(reception, qp, frame, (struct vb_frame_info){ 0 });
}

/* Linux turns a port's local loopback on with the second context. */
static bool loops_back(vb_port_t port)
{
	const struct vb_adapter *adapter = vb_adapter_of(port);

	return adapter && vb_load(&adapter->contexts) > 1;
}

static void deliver(struct reception *reception, const struct vb_channel *channel,
		    const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	uint64_t counted_ports = 0;

	reception->transport_domain = channel->member == vb_fabric_member() ? header->key : 0;
	for (uint64_t ports = vb_load(&flow_domains[VB_NIC_RX].ports); ports; ports &= ports - 1) {
		const vb_port_t port = vb_port_here(__builtin_ctzll(ports));
		struct frame frame;

		if (reception->transport_domain && port == vb_source(channel, header) &&
		    !loops_back(port))
			continue;
		if (!datagram_comes_to(port, channel, header, &counted_ports))
			continue;
		if (unlikely(header->length < ETH_HLEN ||
			     header->length > vb_port_frame_bytes(port))) {
			vb_count(port, VB_COUNT_RX_ERRORS, 1);
			continue;
		}
		frame_init(&frame, packet->payload, header->length);
		steer_frame(VB_NIC_RX, port, &frame, reception);
		free(frame.own);
	}
}

const struct vb_packet *frames_deliver(const struct vb_channel *channel,
				       const struct vb_packet *packet, const struct vb_packet *end)
{
	struct reception reception = { 0 };

	vb_lock(&flow_domains[VB_NIC_RX].lock);
	while (packet != end && packet->header.service == VB_SERVICE_RAW)
		deliver(&reception, channel, packet++);
	end_run(&reception);
	vb_unlock(&flow_domains[VB_NIC_RX].lock);
	return packet;
}
