// SPDX-License-Identifier: BSD-2-Clause
/* An agent's requests, and the responses to them. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/gid_table.h"
#include "mad/layer.h"
#include "util/clock.h"

struct vb_mad_message *vb_mad_message_alloc(size_t length)
{
	struct vb_mad_message *message = calloc(1, sizeof(*message) + vb_max(length, VB_MAD_BYTES));

	if (message)
		message->length = length;
	return message;
}

void send_wait(struct mad_send *send, uint64_t time)
{
	send->due = vb_now() + time;
	mad_set_timer(send->due);
}

void send_free(struct mad_send *send)
{
	vb_list_remove(&send->link);
	free(send->message);
	free(send);
}

/* Responses with one id may be on their ways to several ports. */
static struct mad_send *find(struct vb_mad_agent *agent, const struct umad_hdr *like,
			     bool is_response, uint16_t lid)
{
	struct mad_send *send;

	vb_list_for_each(send, &agent->sends, link) {
		const struct umad_hdr *its = &vb_mad_of(send->message)->header;

		if (its->tid == like->tid && its->mgmt_class == like->mgmt_class &&
		    vb_mad_is_response(its) == is_response &&
		    (!is_response || be16toh(send->message->address.lid) == lid))
			return send;
	}
	return NULL;
}

struct mad_send *agent_find_send(struct vb_mad_agent *agent, const union vb_mad *mad, uint16_t lid)
{
	return find(agent, &mad->header, !vb_mad_is_response(&mad->header), lid);
}

static int check(struct vb_mad_agent *agent, const struct vb_mad_message *message)
{
	const union vb_mad *mad = vb_mad_of(message);
	const uint8_t class = mad->header.mgmt_class;
	const size_t least =
		vb_max(vb_mad_header_bytes(class), offsetof(struct umad_rmpp_packet, data));
	const ib_mad_addr_t *to = &message->address;
	struct vb_reason why;

	if (message->length < least)
		return vb_refuse(EINVAL, "the MAD has %zu bytes, and its headers need %zu",
				 message->length, least);
	if (message->length > VB_MAD_BYTES && !(agent_has_rmpp(agent) && is_rmpp(mad)))
		return vb_refuse(
			EINVAL,
			"the MAD has %zu bytes; more than %d need an agent with RMPP, and its Active flag",
			message->length, VB_MAD_BYTES);
	if (agent->attr.rmpp_version && !vb_mad_class_has_rmpp(class))
		return vb_refuse(EINVAL, "the agent has RMPP, and class %#x has none", class);
	if (to->grh_present ? vb_gid_entry_at(agent->port, to->gid_index) < 0
			    : vb_port_is_ethernet(agent->port))
		return vb_refuse(EINVAL, "the address needs a GRH with a gid_index that is in use");
	if (!vb_mad_check_route(agent->port, mad, &why))
		return vb_refuse(EINVAL, "%s", why.text);
	if ((agent_has_rmpp(agent) || !is_rmpp(mad)) &&
	    find(agent, &mad->header, vb_mad_is_response(&mad->header), be16toh(to->lid)))
		return vb_refuse(EINVAL, "another MAD with the id %#" PRIx64 " is under way",
				 be64toh(mad->header.tid));
	return 0;
}

static void transmit(struct vb_mad_agent *agent, struct mad_send *send)
{
	mad_transmit(agent, vb_mad_of(send->message), &send->message->address);
	send_wait(send, send->message->timeout_ms * VB_MSEC);
}

int vb_mad_send(struct vb_mad_agent *agent, struct vb_mad_message *message)
{
	union vb_mad *mad = vb_mad_of(message);
	const bool segmented = agent_has_rmpp(agent) && is_rmpp(mad);
	struct mad_send *send = NULL;
	int error;

	if (!vb_mad_is_response(&mad->header))
		mad->header.tid =
			htobe64((uint64_t)agent->hi_tid << 32 | (uint32_t)be64toh(mad->header.tid));
	if (agent_has_rmpp(agent) && !segmented && vb_mad_class_has_rmpp(mad->header.mgmt_class))
		mad->rmpp.rmpp_hdr = (struct umad_rmpp_hdr){ 0 };
	error = check(agent, message);
	if (!error && !segmented && !message->timeout_ms)
		mad_transmit(agent, mad, &message->address);
	else if (!error && !(send = calloc(1, sizeof(*send))))
		error = vb_refuse(ENOMEM, "no memory for a MAD");
	if (!send) {
		free(message);
		return error;
	}
	*send = (struct mad_send){ .message = message, .tries_left = message->retries };
	vb_list_append(&agent->sends, &send->link);
	(segmented ? rmpp_begin : transmit)(agent, send);
	return 0;
}

void vb_mad_cancel(struct vb_mad_agent *agent, uint32_t tid)
{
	const struct umad_hdr like = { .mgmt_class = agent->attr.mgmt_class,
				       .tid = htobe64((uint64_t)agent->hi_tid << 32 | tid) };
	struct mad_send *send = find(agent, &like, false, 0);

	if (send)
		send_free(send);
}

static void hand_over(struct vb_mad_agent *agent, struct vb_mad_message *message)
{
	message->agent = agent;
	agent->receive(agent, message);
}

void agent_complete(struct vb_mad_agent *agent, struct vb_mad_message *message)
{
	const union vb_mad *mad = vb_mad_of(message);
	const bool is_response = vb_mad_is_response(&mad->header);
	struct mad_send *send = is_response ? agent_find_send(agent, mad, 0) : NULL;

	if (send)
		send_free(send);
	/* An agent that does RMPP by itself gets all segments of a response. */
	if (!is_response || send || (!agent_has_rmpp(agent) && is_rmpp(mad))) {
		hand_over(agent, message);
		return;
	}
	vb_explain_refusal(
		NULL,
		"a response is dropped, as no request waits for it: was the time-out 0, or too short?");
	free(message);
}

void agent_take(struct vb_mad_agent *agent, const struct mad_payload *payload)
{
	struct vb_mad_message *message;

	if (agent_has_rmpp(agent) && is_rmpp(&payload->mad)) {
		rmpp_take(agent, payload);
		return;
	}
	message = vb_mad_message_alloc(VB_MAD_BYTES);
	if (!message)
		return;
	message->address = payload->sender;
	*vb_mad_of(message) = payload->mad;
	agent_complete(agent, message);
}

static void time_out(struct vb_mad_agent *agent, struct mad_send *send)
{
	struct vb_mad_message *message = send->message;

	send->message = NULL;
	send_free(send);
	message->status = ETIMEDOUT;
	message->length = sizeof(struct umad_hdr);
	hand_over(agent, message);
}

void agent_expire(struct vb_mad_agent *agent, uint64_t now)
{
	struct mad_send *send;

	vb_list_for_each_safe(send, &agent->sends, link) {
		if (now < send->due)
			mad_set_timer(send->due);
		else if (!send->tries_left--)
			time_out(agent, send);
		else
			(send->segments ? rmpp_resend : transmit)(agent, send);
	}
	rmpp_expire(agent, now);
}
