// SPDX-License-Identifier: BSD-2-Clause
/* Frames on their way out: checksums, TCP segmentation, and the tables of VB_NIC_TX. */
#include <netinet/in.h>
#include <stdlib.h>

#include "device/eth/engine.h"
#include "device/hca/netdev.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "util/bits.h"

enum {
	TCP_FLAGS_AT = 13,
	ONLY_IN_LAST = 0x09,  /* FIN and PSH */
	ONLY_IN_FIRST = 0x80, /* CWR */
};

/* A request that cannot go straight from memory to the rings. It lasts through a stall. */
struct outbound {
	size_t room;	 /* in @message */
	uint32_t length; /* of the message; 0 between requests */
	uint32_t header_bytes;
	uint32_t sent;	      /* of what follows the headers */
	uint32_t frame_bytes; /* 0 until the next is made */
	uint8_t frame[VB_MAX_FRAME];
	uint8_t message[];
};

static enum step fail(struct vb_wqe *wqe, enum ibv_wc_status status)
{
	wqe->status = status;
	return STEP_FAILED;
}

static bool has_legal_length(const struct vb_wqe *wqe, struct vb_reason *why)
{
	const struct vb_frame_request *frame = &wqe->frame;

	if (wqe->op != VB_WR_TSO)
		return (wqe->length >= ETH_HLEN && wqe->length <= VB_MAX_FRAME) ||
		       vb_because(why, "the frame has %u bytes; the port takes %d to %d",
				  wqe->length, ETH_HLEN, VB_MAX_FRAME);
	if (wqe->length > VB_MAX_TSO)
		return vb_because(why, "it has %u bytes to segment; the device takes %d",
				  wqe->length, VB_MAX_TSO);
	return (frame->mss && frame->header_bytes >= ETH_HLEN &&
		frame->header_bytes + frame->mss <= VB_MAX_FRAME) ||
	       vb_because(why, "headers of %u bytes and an MSS of %u make no frame of up to %d",
			  frame->header_bytes, frame->mss, VB_MAX_FRAME);
}

/* The headers of a request of verbs lie in its slot. In a WQE they are the start of its data. */
static enum step gather(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why)
{
	const uint32_t header_bytes = wqe->op == VB_WR_TSO ? wqe->frame.header_bytes : 0;
	const uint32_t apart = wqe->origin == VB_WQE_VERBS ? header_bytes : 0;
	const size_t length = (size_t)apart + wqe->length;
	struct outbound *out = qp->frames.outbound;
	bool gathered;

	if (!out || out->room < length) {
		free(out);
		out = qp->frames.outbound = malloc(sizeof(*out) + length);
		if (!out) {
			vb_reason_set(why, "no memory for the frame");
			return fail(wqe, IBV_WC_LOC_QP_OP_ERR);
		}
		out->room = length;
	}
	memcpy(out->message, wqe_tso_header(&qp->sq, wqe), apart);
	vb_mkeys_lock();
	gathered = request_gather(qp, wqe, 0, out->message + apart, wqe->length, why);
	vb_mkeys_unlock();
	out->length = gathered ? length : 0;
	out->header_bytes = header_bytes;
	out->sent = out->frame_bytes = 0;
	return gathered ? STEP_SENT : fail(wqe, IBV_WC_LOC_PROT_ERR);
}

static void add_to_field(uint8_t *at, unsigned int bits, uint32_t amount)
{
	vb_bits_set(at, 0, bits, vb_bits_get(at, 0, bits) + amount);
}

/* Mends the copied headers of a segment, in a tunnel both layers'. */
static void number_segment(struct outbound *out, struct frame *frame, uint32_t mss, bool is_last)
{
	for (unsigned int depth = VB_OUTER; depth < VB_LAYERS; depth++) {
		struct frame_layer *layer = &frame->layers[depth];
		uint8_t *tcp = out->frame + layer->l4;

		lengths_fill(out->frame, frame->length, layer);
		if (layer->version == 4)
			add_to_field(out->frame + layer->l3 + 4, 16, out->sent / mss);
		if (!layer->l4 || layer->protocol != IPPROTO_TCP)
			continue;
		add_to_field(tcp + 4, 32, out->sent);
		tcp[TCP_FLAGS_AT] &=
			~((is_last ? 0 : ONLY_IN_LAST) | (out->sent ? ONLY_IN_FIRST : 0));
	}
}

static unsigned int checksums_asked(const struct vb_wqe *wqe)
{
	if (wqe->origin != VB_WQE_VERBS)
		return wqe->frame.checksums;
	return wqe->flags & IBV_SEND_IP_CSUM ? VB_CHECKSUM_L3 | VB_CHECKSUM_L4 : 0;
}

static bool steer_out(struct vb_qp *qp, const struct vb_wqe *wqe, struct frame *frame)
{
	bool passes;

	if (!is_steered(VB_NIC_TX, qp->port))
		return true;
	frame->match.misc2.register_a = wqe->origin == VB_WQE_VERBS ? 0 : wqe->frame.metadata;
	vb_bits_set(frame->match.misc.source_sqn, 0, 24, qp->qpn);
	frame_parse(frame);
	vb_lock(&flow_domains[VB_NIC_TX].lock);
	passes = steer_frame(VB_NIC_TX, qp->port, frame, NULL);
	vb_unlock(&flow_domains[VB_NIC_TX].lock);
	return passes;
}

/* Leaves frame_bytes 0 if the tables drop it. */
static void make_frame(struct vb_qp *qp, const struct vb_wqe *wqe, struct outbound *out)
{
	const uint32_t left = out->length - out->header_bytes - out->sent;
	const uint32_t bytes = wqe->op == VB_WR_TSO ? vb_min(left, wqe->frame.mss) : left;
	const unsigned int checksums = checksums_asked(wqe);
	struct frame frame;

	memcpy(mempcpy(out->frame, out->message, out->header_bytes),
	       out->message + out->header_bytes + out->sent, bytes);
	frame_init(&frame, out->frame, out->header_bytes + bytes);
	if (wqe->op == VB_WR_TSO)
		number_segment(out, &frame, wqe->frame.mss, bytes == left);
	checksums_fill(out->frame, frame.length, &frame.layers[VB_INNER],
		       checksums >> VB_CHECKSUM_INNER_SHIFT);
	checksums_fill(out->frame, frame.length, &frame.layers[VB_OUTER], checksums);
	out->sent += bytes;
	if (steer_out(qp, wqe, &frame)) {
		memmove(out->frame, frame.bytes, frame.length);
		out->frame_bytes = frame.length;
	}
	free(frame.own);
}

static enum step broadcast(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
			   const uint8_t *bytes, struct vb_reason *why)
{
	if (unlikely(header->length > vb_port_frame_bytes(qp->port))) {
		vb_explain_refusal(NULL, "a frame of %u bytes is lost: the MTU of %s allows %u",
				   header->length, vb_tied_netdev(qp->port)->name,
				   vb_port_frame_bytes(qp->port));
		vb_count(qp->port, VB_COUNT_TX_DISCARDS, 1);
		return request_check_unsent(qp, wqe, why) ? STEP_SENT : STEP_FAILED;
	}
	header->key = qp->frames.transport_domain;
	return datagram_broadcast(qp, wqe, header, bytes, why);
}

static enum step send_copies(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
			     struct vb_reason *why)
{
	struct outbound *out = qp->frames.outbound;
	enum step step = STEP_SENT;

	do {
		if (!out->frame_bytes)
			make_frame(qp, wqe, out);
		header->length = out->frame_bytes;
		if (out->frame_bytes)
			step = broadcast(qp, wqe, header, out->frame, why);
		if (step == STEP_WAIT || step == STEP_NO_ROOM)
			return step;
		out->frame_bytes = 0;
	} while (step == STEP_SENT && out->header_bytes + out->sent < out->length);
	out->length = 0;
	return step;
}

void frames_abandon(struct vb_qp *qp)
{
	if (qp->frames.outbound)
		qp->frames.outbound->length = 0;
}

enum step frames_send(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
		      struct vb_reason *why)
{
	enum step step;

	if (unlikely(qp->frames.outbound && qp->frames.outbound->length))
		return send_copies(qp, wqe, header, why);
	if (unlikely(!has_legal_length(wqe, why)))
		return fail(wqe, IBV_WC_LOC_LEN_ERR);
	if (likely(wqe->op != VB_WR_TSO && !checksums_asked(wqe) &&
		   !is_steered(VB_NIC_TX, qp->port)))
		return broadcast(qp, wqe, header, NULL, why);
	step = gather(qp, wqe, why);
	return step == STEP_SENT ? send_copies(qp, wqe, header, why) : step;
}
