// SPDX-License-Identifier: BSD-2-Clause
/* The reliable multi-packet protocol: IBA 13.6. Segments are taken only in their order. */
#include <stdlib.h>
#include <string.h>

#include "mad/layer.h"
#include "util/clock.h"

/* Both as in Linux. */
#define ACK_TIMEOUT (2 * VB_SEC)
#define TRANSFER_TIMEOUT (40 * VB_SEC)

enum rmpp_type {
	DATA = 1,
	ACK,
	STOP,
	ABORT
};

enum rmpp_status {
	NO_RESOURCES = 1,
	TOO_LONG = 118,
	BAD_SEGMENT = 120,
	BAD_TYPE,
	WINDOW_TOO_SMALL,
	SEGMENT_TOO_BIG,
	BAD_STATUS,
	BAD_VERSION,
};

enum {
	FIRST = 1 << 1,
	LAST = 1 << 2,
	NO_RESPONSE_TIME = 0x1f << 3,
	WINDOW = 64,
};

/* A message that is being received. */
struct assembly {
	struct vb_list link;
	struct vb_mad_message *message;
	size_t room;
	uint64_t due;
	uint32_t received, window;
};

static size_t header_bytes(const union vb_mad *mad)
{
	return vb_mad_header_bytes(mad->header.mgmt_class);
}

static size_t segment_bytes(const union vb_mad *mad)
{
	return VB_MAD_BYTES - header_bytes(mad);
}

/* The lengths of a payload count the class's own header in each segment. */
static void send_segment(struct vb_mad_agent *agent, const struct mad_send *send, uint32_t number)
{
	const struct vb_mad_message *message = send->message;
	const size_t header = header_bytes(vb_mad_of(message)), each = VB_MAD_BYTES - header;
	const size_t padding = send->segments * each - (message->length - header);
	const bool is_last = number == send->segments;
	union vb_mad mad = { 0 };

	memcpy(mad.bytes, message->bytes, header);
	memcpy(mad.bytes + header, message->bytes + header + (number - 1) * each,
	       each - (is_last ? padding : 0));
	mad.rmpp.rmpp_hdr =
		(struct umad_rmpp_hdr){ UMAD_RMPP_VERSION, DATA,
					NO_RESPONSE_TIME | UMAD_RMPP_FLAG_ACTIVE |
						(number == 1 ? FIRST : 0) | (is_last ? LAST : 0),
					.seg_num = htobe32(number) };
	if (is_last || number == 1)
		mad.rmpp.rmpp_hdr.paylen_newwin =
			htobe32((is_last ? 1 : send->segments) * UMAD_LEN_RMPP_DATA - padding);
	mad_transmit(agent, &mad, &message->address);
}

static void fill_window(struct vb_mad_agent *agent, struct mad_send *send)
{
	while (send->sent < vb_min(send->window, send->segments))
		send_segment(agent, send, ++send->sent);
	send_wait(send, vb_min(send->message->timeout_ms * VB_MSEC ?: ACK_TIMEOUT, ACK_TIMEOUT));
}

void rmpp_begin(struct vb_mad_agent *agent, struct mad_send *send)
{
	const union vb_mad *mad = vb_mad_of(send->message);
	const size_t data = send->message->length - header_bytes(mad);

	send->segments = data ? (data - 1) / segment_bytes(mad) + 1 : 1;
	send->window = 1;
	fill_window(agent, send);
}

/* A request that has arrived whole, and has no response, starts anew. */
void rmpp_resend(struct vb_mad_agent *agent, struct mad_send *send)
{
	if (send->acknowledged == send->segments) {
		send->acknowledged = 0;
		send->window = 1;
	}
	send->sent = send->acknowledged;
	fill_window(agent, send);
}

static void reply(struct vb_mad_agent *agent, const union vb_mad *to, const ib_mad_addr_t *address,
		  struct umad_rmpp_hdr header)
{
	union vb_mad mad = { 0 };

	memcpy(mad.bytes, to->bytes, header_bytes(to));
	mad.header.method ^= UMAD_METHOD_RESP_MASK;
	mad.rmpp.rmpp_hdr = header;
	mad.rmpp.rmpp_hdr.rmpp_version = UMAD_RMPP_VERSION;
	mad.rmpp.rmpp_hdr.rmpp_rtime_flags = NO_RESPONSE_TIME | UMAD_RMPP_FLAG_ACTIVE;
	mad_transmit(agent, &mad, address);
}

static void refuse(struct vb_mad_agent *agent, const union vb_mad *mad,
		   const ib_mad_addr_t *address, enum rmpp_status status)
{
	vb_explain_refusal(NULL, "an RMPP transfer with LID %u ends with the status %d",
			   be16toh(address->lid), status);
	reply(agent, mad, address,
	      (struct umad_rmpp_hdr){ .rmpp_type = status == NO_RESOURCES ? STOP : ABORT,
				      .rmpp_status = status });
}

/* These return 0, or why the transfer is to end. */
static int take_ack(struct vb_mad_agent *agent, struct mad_send *send,
		    const struct umad_rmpp_hdr *ack)
{
	const uint32_t number = be32toh(ack->seg_num), window = be32toh(ack->paylen_newwin);

	if (window < number)
		return WINDOW_TOO_SMALL;
	if (!send || send->acknowledged == send->segments)
		return 0;
	if (number > send->sent)
		return SEGMENT_TOO_BIG;
	if (number < send->acknowledged || window < send->window)
		return 0;
	if (number > send->acknowledged && number < send->segments)
		send->tries_left = send->message->retries;
	send->acknowledged = number;
	send->window = window;
	if (number < send->segments)
		fill_window(agent, send);
	else if (send->message->timeout_ms)
		send_wait(send, send->message->timeout_ms * VB_MSEC);
	else
		send_free(send);
	return 0;
}

static struct assembly *find_assembly(struct vb_mad_agent *agent, const struct mad_payload *segment)
{
	const struct umad_hdr *like = &segment->mad.header;
	struct assembly *assembly;

	vb_list_for_each(assembly, &agent->assemblies, link) {
		const struct umad_hdr *its = &vb_mad_of(assembly->message)->header;

		if (its->tid == like->tid && its->mgmt_class == like->mgmt_class &&
		    its->method == like->method &&
		    assembly->message->address.lid == segment->sender.lid)
			return assembly;
	}
	return NULL;
}

static void assembly_free(struct assembly *assembly)
{
	vb_list_remove(&assembly->link);
	free(assembly->message);
	free(assembly);
}

static struct assembly *assembly_create(struct vb_mad_agent *agent, const struct mad_payload *first)
{
	struct assembly *assembly = malloc(sizeof(*assembly));
	struct vb_mad_message *message = vb_mad_message_alloc(header_bytes(&first->mad));

	if (!assembly || !message) {
		free(assembly);
		free(message);
		return NULL;
	}
	memcpy(message->bytes, first->mad.bytes, message->length);
	message->address = first->sender;
	*assembly = (struct assembly){
		.message = message, VB_MAD_BYTES, vb_now() + TRANSFER_TIMEOUT, .window = 1
	};
	vb_list_append(&agent->assemblies, &assembly->link);
	mad_set_timer(assembly->due);
	return assembly;
}

static bool append(struct assembly *assembly, const union vb_mad *mad)
{
	const struct umad_rmpp_hdr *header = &mad->rmpp.rmpp_hdr;
	const uint32_t padding = UMAD_LEN_RMPP_DATA - be32toh(header->paylen_newwin);
	const size_t length =
		segment_bytes(mad) -
		((header->rmpp_rtime_flags & LAST) && padding <= segment_bytes(mad) ? padding : 0);
	struct vb_mad_message *message = assembly->message;

	if (message->length + length > assembly->room) {
		message = realloc(message, sizeof(*message) + 2 * assembly->room);
		if (!message)
			return false;
		assembly->message = message;
		assembly->room *= 2;
	}
	memcpy(message->bytes + message->length, mad->bytes + header_bytes(mad), length);
	message->length += length;
	assembly->received++;
	return true;
}

static int take_data(struct vb_mad_agent *agent, const struct mad_payload *segment)
{
	const union vb_mad *mad = &segment->mad;
	const uint8_t flags = mad->rmpp.rmpp_hdr.rmpp_rtime_flags;
	const uint32_t number = be32toh(mad->rmpp.rmpp_hdr.seg_num);
	struct assembly *assembly = find_assembly(agent, segment);
	struct vb_mad_message *whole;
	bool is_next;

	if (!number || (number == 1) != !!(flags & FIRST))
		return BAD_SEGMENT;
	if (!assembly && number == 1 && !(assembly = assembly_create(agent, segment)))
		return NO_RESOURCES;
	if (!assembly || number > assembly->received + 1)
		return 0;
	is_next = number > assembly->received;
	if (is_next && !append(assembly, mad)) {
		assembly_free(assembly);
		return NO_RESOURCES;
	}
	if (is_next && !(flags & LAST) && number < assembly->window)
		return 0;
	if (is_next && !(flags & LAST))
		assembly->window += WINDOW;
	reply(agent, mad, &segment->sender,
	      (struct umad_rmpp_hdr){ .rmpp_type = ACK,
				      .seg_num = htobe32(assembly->received),
				      .paylen_newwin = htobe32(assembly->window) });
	if (is_next && (flags & LAST)) {
		whole = assembly->message;
		assembly->message = NULL;
		assembly_free(assembly);
		agent_complete(agent, whole);
	}
	return 0;
}

void rmpp_take(struct vb_mad_agent *agent, const struct mad_payload *payload)
{
	const struct umad_rmpp_hdr *header = &payload->mad.rmpp.rmpp_hdr;
	const bool is_end = header->rmpp_type == STOP || header->rmpp_type == ABORT;
	struct mad_send *send = agent_find_send(agent, &payload->mad, be16toh(payload->sender.lid));
	int status;

	if (send && (!send->segments || header->rmpp_type == DATA))
		send = NULL;
	if (is_end)
		status = 0;
	else if (header->rmpp_version != UMAD_RMPP_VERSION)
		status = BAD_VERSION;
	else if (header->rmpp_type != DATA && header->rmpp_type != ACK)
		status = BAD_TYPE;
	else if (header->rmpp_status)
		status = BAD_STATUS;
	else
		status = header->rmpp_type == ACK ? take_ack(agent, send, header)
						  : take_data(agent, payload);
	if (status)
		refuse(agent, &payload->mad, &payload->sender, status);
	if (send && (status || is_end))
		send_free(send);
}

void rmpp_expire(struct vb_mad_agent *agent, uint64_t now)
{
	struct assembly *assembly;

	vb_list_for_each_safe(assembly, &agent->assemblies, link) {
		if (now < assembly->due) {
			mad_set_timer(assembly->due);
			continue;
		}
		if (now != VB_NEVER)
			refuse(agent, vb_mad_of(assembly->message), &assembly->message->address,
			       TOO_LONG);
		assembly_free(assembly);
	}
}
