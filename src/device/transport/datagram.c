// SPDX-License-Identifier: BSD-2-Clause
/* Messages of one packet that nobody acknowledges: UD datagrams, and Ethernet frames. */
#include <inttypes.h>

#include "device/hca/av.h"
#include "device/hca/cabling.h"
#include "device/mem/access.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "link/link.h"
#include "util/clock.h"
#include "util/hash.h"

#define CONTROLLED_QKEY UINT32_C(0x80000000)

/* Long enough for a receiver that only waits for a core, and short of hanging on a stopped one. */
#define LONGEST_STALL (500 * VB_MSEC)

bool datagram_stall_is_over(struct vb_qp *qp, struct vb_channel *channel)
{
	const uint64_t now = vb_now();

	if (!channel->full_since)
		channel->full_since = now;
	if (now >= channel->full_since + LONGEST_STALL)
		return true;
	vb_task_schedule_at(&qp->timer, channel->full_since + LONGEST_STALL);
	return false;
}

/* Here and below, @bytes are the payload if that is not the request's own. */
static enum step write_packet(struct vb_qp *qp, struct vb_wqe *wqe, const struct vb_header *header,
			      const void *bytes, struct vb_channel *channel, struct vb_reason *why)
{
	uint8_t *payload = vb_channel_reserve(channel, header->length, false);

	if (unlikely(!payload)) {
		if (datagram_stall_is_over(qp, channel)) {
			vb_count(vb_port_here(header->src_port), VB_COUNT_TX_DISCARDS, 1);
			return STEP_SENT;
		}
		vb_task_park(&qp->work);
		return STEP_NO_ROOM;
	}
	channel->full_since = 0;
	if (header->flags & VB_GRH)
		av_write_grh(&wqe->av, vb_port_here(header->src_port), wqe->length, payload);
	if (unlikely(bytes)) {
		memcpy(payload, bytes, header->length);
	} else if (unlikely(!request_gather(qp, wqe, 0, payload + header->length - wqe->length,
					    wqe->length, why))) {
		wqe->status = IBV_WC_LOC_PROT_ERR;
		return STEP_FAILED;
	}
	vb_channel_commit(channel, header);
	if (unlikely(qp->path.is_impaired))
		pace_note_sent(&qp->req.pace, channel, header->length);
	/* The connection manager is on the service thread, which polling leaves asleep. */
	if (unlikely(qp->flags & VB_QP_GSI))
		channel->ops->flush(channel, true);
	return STEP_SENT;
}

static VB_COLD enum step discard(struct vb_qp *qp, struct vb_wqe *wqe,
				 const struct vb_header *header, struct vb_reason *why)
{
	vb_count(vb_port_here(header->src_port), VB_COUNT_TX_DISCARDS, 1);
	return request_check_unsent(qp, wqe, why) ? STEP_SENT : STEP_FAILED;
}

static enum step send_on(struct vb_qp *qp, struct vb_wqe *wqe, const struct vb_header *header,
			 const void *bytes, const struct vb_route *route, struct vb_reason *why)
{
	enum step step;

	if (unlikely(!vb_route_open(route)))
		return discard(qp, wqe, header, why);
	step = write_packet(qp, wqe, header, bytes, route->channel, why);
	vb_route_close(route);
	return step;
}

static bool may_send_to(struct vb_qp *qp, const struct vb_header *header, uint32_t member)
{
	const vb_port_t from = vb_port_here(header->src_port);

	return !qp_follow_path(qp, from, vb_port_facing(from, vb_member_host(member)), 0) ||
	       pace_admits(qp, &qp->req.pace);
}

/* One copy for each member of the group. After a stall it goes on with the member that stalled. */
static enum step send_to_group(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
			       const void *bytes, enum vb_claim_space space, uint64_t key,
			       struct vb_reason *why)
{
	uint32_t member;

	if (unlikely(vb_port_is_down(vb_port_here(header->src_port)))) {
		qp->req.last_member = 0;
		return discard(qp, wqe, header, why);
	}
	header->dest_port = VB_NO_PORT;
	while ((member = vb_group_next(space, key, qp->req.last_member))) {
		struct vb_route route;
		enum step step;

		if (unlikely(conditions_version() & VB_SHAPED) && !may_send_to(qp, header, member))
			return STEP_WAIT;
		vb_link_route(vb_gsi_qpn(member), &route);
		step = send_on(qp, wqe, header, bytes, &route, why);
		if (step != STEP_SENT)
			return step;
		qp->req.last_member = member;
	}
	if (!qp->req.last_member && !request_check_unsent(qp, wqe, why))
		return STEP_FAILED;
	qp->req.last_member = 0;
	return STEP_SENT;
}

enum step datagram_broadcast(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_header *header,
			     const void *bytes, struct vb_reason *why)
{
	return send_to_group(qp, wqe, header, bytes, VB_CLAIM_FRAMES, 0, why);
}

static uint16_t source_lid(const struct vb_av *av, vb_port_t from)
{
	if (likely(from == av->src_port && !(conditions_version() & VB_MANAGED)))
		return av->slid;
	return vb_port_slid(from, av->src_path_bits);
}

static VB_COLD enum step cut_off(struct vb_qp *qp, struct vb_wqe *wqe,
				 const struct vb_header *header, struct vb_reason *why)
{
	const struct qp_path *path = &qp->path;

	if (vb_settings()->explain && vb_explain_cut(&path->out, path->from, path->to, why))
		vb_explain_refusal(NULL, "a datagram of QP %#x is lost: %s", qp->qpn, why->text);
	vb_path_count_cut(path->from, path->to);
	return discard(qp, wqe, header, why);
}

enum step datagram_send(struct vb_qp *qp, struct vb_wqe *wqe, struct vb_reason *why)
{
	const struct vb_av *av = &wqe->av;
	const vb_port_t from = unlikely(qp->flags & VB_QP_ALL_PORTS) ? av->src_port : qp->port;
	struct vb_header header = {
		.op = VB_OP_SEND,
		.service = qp_rules[qp->type].service,
		.flags = VB_FIRST | VB_LAST | wqe_last_flags(wqe),
		.src_qpn = qp->qpn,
		.src_port = from,
		.psn = wqe->first_psn,
		.length = wqe->length,
		.pkey = port_pkey(from, qp->attr.pkey_index),
		.imm = wr_rules[wqe->op].last_flags ? wqe->imm : 0,
	};
	struct vb_route route;

	if (unlikely(qp->type == VB_QP_RAW))
		return frames_send(qp, wqe, &header, why);
	if (unlikely(wqe->length > qp_mtu(qp))) {
		vb_reason_set(why, "the datagram has %u bytes, and the MTU is %u", wqe->length,
			      qp_mtu(qp));
		wqe->status = IBV_WC_LOC_LEN_ERR;
		return STEP_FAILED;
	}
	header.sl = av->sl;
	header.dest_port = av->dest_port;
	header.va = av->dest_path_bits << 16 | source_lid(av, from);
	header.dest_qpn = wqe->target & VB_MULTICAST_QPN;
	/* A Q_Key with its top bit set stands for the QP's own (IBA 10.2.5). */
	header.key = wqe->rkey & CONTROLLED_QKEY ? qp->attr.qkey : wqe->rkey;
	if (av->is_global) {
		header.flags |= VB_GRH;
		header.length += VB_GRH_BYTES;
	}
	if (unlikely(header.dest_qpn == VB_MULTICAST_QPN) && av->reach == VB_GROUP) {
		header.va |= (uint64_t)av->dlid << 32;
		return send_to_group(qp, wqe, &header, NULL, VB_CLAIM_MULTICAST,
				     vb_hash_bytes(&av->dgid, sizeof(av->dgid)), why);
	}
	if (unlikely(av->reach == VB_OTHER_HOST && header.src_port != VB_NETWORK_PORT))
		return discard(qp, wqe, &header, why);
	if (qp_follow_path(qp, from, av->dest_port, av_unicast_lid(av))) {
		const struct vb_path *path = &qp->path.out;
		const bool too_long =
			path->shape.mtu && wqe->length > vb_mtu_bytes(path->shape.mtu);

		vb_count(from, VB_COUNT_LOST, too_long);
		if (path->cut || too_long)
			return cut_off(qp, wqe, &header, why);
		if (!pace_admits(qp, &qp->req.pace))
			return STEP_WAIT;
	}
	av_route_datagram(av, header.dest_qpn, &route);
	return send_on(qp, wqe, &header, NULL, &route, why);
}

bool datagram_place(struct vb_qp *qp, const void *bytes, uint32_t length, uint32_t skip,
		    struct vb_cqe *entry)
{
	const struct vb_rqe *receive = qp->resp.receive;
	struct scatter list;
	struct vb_reason why;

	if (unlikely(!claim_receive(qp)) ||
	    (fault_is_armed(FAULTS_ON_RECEIVES) &&
	     (entry->wc.status = fault_on_receive(qp, VB_OP_SEND, &why)) == FAULT_NOT_READY)) {
		vb_count(qp->port, VB_COUNT_OUT_OF_BUFFER, 1);
		return false;
	}
	list = (struct scatter){ receive->sg, receive->num_sge, qp->srq ? qp->srq->pdn : qp->pdn };
	entry->wc.opcode = IBV_WC_RECV;
	entry->wc.byte_len = skip + length;
	if (unlikely(entry->wc.status)) {
		entry->wc.byte_len = 0;
	} else if (unlikely(entry->wc.byte_len > scatter_capacity(&list))) {
		vb_reason_set(&why, "the receive holds %" PRIu64 " bytes, the message needs %u%s",
			      scatter_capacity(&list), entry->wc.byte_len,
			      qp->type == VB_QP_UD ? ", of which 40 are for the GRH" : "");
		entry->wc.status = IBV_WC_LOC_LEN_ERR;
	} else if (unlikely((list.count > 1 &&
			     !scatter_check(&list, entry->wc.byte_len, VB_TO_MEMORY, &why)) ||
			    !scatter_transfer(&list, skip, (void *)bytes, length, VB_TO_MEMORY,
					      &why))) {
		entry->wc.status = IBV_WC_LOC_PROT_ERR;
	}
	if (likely(entry->wc.status == IBV_WC_SUCCESS)) {
		complete_receive(qp, entry, NULL);
		return true;
	}
	qp_enter_error(qp);
	complete_receive(qp, entry, why.text);
	qp_flush(qp);
	return true;
}

/* On Ethernet a ConnectX gives the packet's type in place of the SL, and UCX goes by it. */
static uint8_t reported_sl(const struct vb_packet *packet)
{
	const uint8_t over_udp = 8, ipv6 = 1, ipv4 = 2;
	const uint8_t *grh = packet->payload;

	if (!vb_port_is_ethernet(packet->header.src_port) || !(packet->header.flags & VB_GRH) ||
	    packet->header.length < VB_GRH_BYTES)
		return packet->header.sl;
	return grh_is_infiniband(grh) ? 0 : over_udp | (grh[0] >> 4 == 6 ? ipv6 : ipv4);
}

bool datagram_comes_to(vb_port_t port, const struct vb_channel *channel,
		       const struct vb_header *header, uint64_t *counted_ports)
{
	const vb_port_t from = vb_source(channel, header);
	const uint64_t bit = UINT64_C(1) << vb_port_index(port);

	if (!vb_ports_share_link_layer(from, port) || !vb_ports_share_subnet(from, port) ||
	    cabling_drops(from, port, NULL))
		return false;
	if (!(*counted_ports & bit)) {
		vb_count(port, VB_COUNT_RX_PACKETS, 1);
		vb_count(port, VB_COUNT_RX_BYTES, header->length);
	}
	*counted_ports |= bit;
	return true;
}

void datagram_receive(struct vb_qp *qp, const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	const bool has_grh = header->flags & VB_GRH;
	struct vb_cqe entry = {
		.wc.imm_data = header->imm,
		.wc.src_qp = header->src_qpn,
		.wc.wc_flags = (header->flags & VB_IMMEDIATE ? IBV_WC_WITH_IMM : 0) |
			       (has_grh ? IBV_WC_GRH : 0),
		.wc.slid = (uint16_t)header->va,
		.wc.dlid_path_bits = header->va >> 16,
		.wc.sl = reported_sl(packet),
		.mark = qp->flags & VB_QP_ALL_PORTS ? vb_destination(header) : 0,
		.flags = header->flags & VB_SOLICITED ? VB_CQE_SOLICITED : 0,
	};

	if (unlikely(header->op != VB_OP_SEND ||
		     header->length - (has_grh ? VB_GRH_BYTES : 0U) > qp_mtu(qp))) {
		vb_count(qp->port, VB_COUNT_RX_ERRORS, 1);
	} else if (unlikely(header->key != qp->attr.qkey)) {
		vb_count(qp->port, VB_COUNT_QKEY_VIOLATIONS, 1);
		vb_explain_refusal(
			NULL, "QP %#x dropped a datagram from QP %#x: its Q_Key is %#x, not %#x",
			qp->qpn, header->src_qpn, header->key, qp->attr.qkey);
	} else {
		datagram_place(qp, packet->payload, header->length, has_grh ? 0 : VB_GRH_BYTES,
			       &entry);
	}
}
