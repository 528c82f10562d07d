// SPDX-License-Identifier: BSD-2-Clause
/* What becomes of a MAD: where it arrives, and who answers or takes it there. */
#include <stdlib.h>
#include <string.h>

#include "fabric/fabric.h"
#include "mad/layer.h"
#include "util/fork.h"

/* By vb_port_index(). Each is made when its port first asks. */
static struct vb_mad_agent *builtin_sas[VB_HOST_PORTS];

static void explain_loss(const union vb_mad *mad, const char *why)
{
	vb_explain_refusal(NULL, "a MAD of class %#x, method %#x, attribute %#x is lost: %s",
			   mad->header.mgmt_class, mad->header.method, be16toh(mad->header.attr_id),
			   why);
}

static void drop(const struct vb_mad_arrival *at, const union vb_mad *mad, const char *why)
{
	const uint32_t end = at->end == VB_NONE ? at->port : at->end;

	if (!vb_is_port0(end))
		vb_link_count(end, at->sender.qpn ? VB_DROPPED_GMPS : VB_DROPPED_SMPS, 1);
	explain_loss(mad, why);
}

static void post(uint32_t member, const struct mad_payload *payload, bool is_for_builtin_sa)
{
	struct mad_packet *packet = malloc(sizeof(*packet));

	if (!packet)
		return;
	*packet = (struct mad_packet){ .member = member,
				       .is_for_builtin_sa = is_for_builtin_sa,
				       .payload = *payload };
	(member == vb_fabric_member() ? mad_queue : relay_send)(packet);
}

/* Returns false if no program's agent would take it. */
static bool pass_to_program(const struct vb_mad_arrival *at, const union vb_mad *mad)
{
	const bool is_of_host = at->port < vb_topology()->head->adapter_ends;
	const vb_port_t port = is_of_host ? vb_end_port(at->port, at->ethernet) : VB_NO_PORT;
	const uint32_t member = is_of_host ? member_for(port, mad) : 0;

	if (member)
		post(member, &(struct mad_payload){ port, at->sender, *mad }, false);
	return member;
}

/* It returns a status. */
typedef uint16_t answerer(const struct vb_mad_arrival *at, union vb_mad *mad);

static uint16_t ask_sma(const struct vb_mad_arrival *at, union vb_mad *mad)
{
	const uint64_t version = conditions_version();
	const uint16_t status = vb_sma_answer(mad_router(), at, &mad->smp);

	if (mad->header.method == UMAD_METHOD_SET && conditions_version() != version)
		mad_note_change();
	return status;
}

static uint16_t ask_nobody(const struct vb_mad_arrival *at, union vb_mad *mad)
{
	(void)at, (void)mad;
	return UMAD_STATUS_ATTR_NOT_SUPPORTED;
}

/* The way back is found first, since a Set may take it away. */
static void answer(const struct vb_mad_arrival *at, union vb_mad *mad, answerer *ask)
{
	const bool is_directed = mad->header.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
	const uint8_t method = mad->header.method;
	struct vb_mad_arrival back;
	struct vb_reason why;
	bool returns;

	mad->header.status = htobe16(is_directed ? UMAD_SMP_DIRECTION : 0);
	returns = vb_mad_carry(mad_router(), at->port, at->ethernet, mad, &at->sender, &back, &why);
	mad->header.status |= htobe16(ask(at, mad));
	mad->header.method =
		method == UMAD_METHOD_SET ? UMAD_METHOD_GET_RESP : method | UMAD_METHOD_RESP_MASK;
	if (returns)
		pass_to_program(&back, mad);
	else
		explain_loss(mad, why.text);
}

/* Returns why the port drops it, or NULL. */
static const char *flaw_of(const struct vb_mad_arrival *at, const struct umad_hdr *header)
{
	if (header->base_version != UMAD_BASE_VERSION)
		return "its base version is not 1";
	if (be32toh(at->sender.qpn) != !vb_mad_is_smp(header->mgmt_class))
		return "SMPs go from QP 0 to QP 0, and all other classes from QP 1 to QP 1";
	if (header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE && !vb_mad_is_response(header) &&
	    (be16toh(header->status) & UMAD_SMP_DIRECTION))
		return "it is a request, and has the direction of a response";
	return NULL;
}

static void arrive(const struct vb_mad_arrival *at, union vb_mad *mad)
{
	const struct umad_hdr *header = &mad->header;
	const char *flaw = flaw_of(at, header);
	enum vb_sma_verdict verdict = VB_SMA_PASSES;

	if (flaw) {
		drop(at, mad, flaw);
		return;
	}
	if (vb_mad_is_smp(header->mgmt_class))
		verdict = vb_sma_admit(at, &mad->smp);
	if (verdict == VB_SMA_ANSWERS)
		answer(at, mad, ask_sma);
	else if (header->mgmt_class == UMAD_CLASS_PERF_MGMT && !vb_mad_is_response(header))
		answer(at, mad, vb_pma_answer);
	else if (verdict == VB_SMA_CONSUMES || pass_to_program(at, mad))
		return;
	else if (vb_mad_is_get_or_set(header))
		answer(at, mad, ask_nobody);
	else if (header->method != UMAD_METHOD_TRAP || !vb_has_builtin_sm(at->port))
		drop(at, mad, "no agent at its destination takes it");
}

static void send_from(uint32_t port, bool ethernet, bool by_qp0, union vb_mad mad,
		      const ib_mad_addr_t *to)
{
	struct vb_mad_arrival at;
	struct vb_reason why;

	if (!vb_mad_carry(mad_router(), port, ethernet, &mad, to, &at, &why))
		explain_loss(&mad, why.text);
	else if (by_qp0 != !to->qpn)
		drop(&at, &mad,
		     "only an agent of a subnet management class sends to QP 0, and it to no other");
	else
		arrive(&at, &mad);
}

/* It has no node of its own, and so is reached for as long as its client's link is up. */
static bool is_for_builtin_sa(vb_port_t port, const union vb_mad *mad, const ib_mad_addr_t *to)
{
	return mad->header.mgmt_class == UMAD_CLASS_SUBN_ADM &&
	       mad->header.base_version == UMAD_BASE_VERSION && be32toh(to->qpn) == 1 &&
	       !vb_cluster()->external_sm && !vb_port_is_ethernet(port) &&
	       be16toh(to->lid) == vb_port_lids(port).sm &&
	       vb_cable_works(&mad_router()->conditions, vb_port_end(port));
}

void mad_transmit(const struct vb_mad_agent *agent, const union vb_mad *mad,
		  const ib_mad_addr_t *to)
{
	const vb_port_t port = agent->port;

	if (agent->is_builtin_sa || is_for_builtin_sa(port, mad, to)) {
		const struct vb_lids lids = vb_port_lids(port);
		const ib_mad_addr_t sender = {
			htobe32(1), .lid = htobe16(agent->is_builtin_sa ? lids.sm : lids.base)
		};

		post(vb_fabric_member(), &(struct mad_payload){ port, sender, *mad },
		     !agent->is_builtin_sa);
		return;
	}
	send_from(vb_port_end(port), vb_port_is_ethernet(port),
		  vb_mad_is_smp(agent->attr.mgmt_class), *mad, to);
}

void mad_send_trap(uint32_t port, const union vb_mad *trap)
{
	send_from(port, false, true, *trap,
		  &(ib_mad_addr_t){ .lid = htobe16(vb_lids_of(port).sm) });
}

static void ask_sa(struct vb_mad_agent *agent, struct vb_mad_message *request)
{
	struct vb_mad_message *response = NULL;
	struct umad_sa_packet *answer = NULL;
	size_t length;

	if (!request->status)
		answer = vb_sa_answer(mad_router(), vb_port_end(agent->port),
				      &vb_mad_of(request)->sa, &length);
	if (answer)
		response = vb_mad_message_alloc(length);
	if (response) {
		memcpy(response->bytes, answer, length);
		response->address = request->address;
		vb_mad_send(agent, response);
	}
	free(answer);
	free(request);
}

static struct vb_mad_agent *builtin_sa_for(vb_port_t port)
{
	struct vb_mad_agent **agent = &builtin_sas[vb_port_index(port)];

	if (*agent || !(*agent = malloc(sizeof(**agent))))
		return *agent;
	**agent = (struct vb_mad_agent){ port,
					 { UMAD_CLASS_SUBN_ADM, .rmpp_version = UMAD_RMPP_VERSION },
					 ask_sa,
					 .is_builtin_sa = true };
	agent_enlist(*agent);
	return *agent;
}

void mad_deliver(const struct mad_packet *packet)
{
	const struct mad_payload *payload = &packet->payload;
	struct vb_mad_agent *agent = packet->is_for_builtin_sa
					     ? builtin_sa_for(payload->port)
					     : agent_for(payload->port, &payload->mad);

	if (agent)
		agent_take(agent, payload);
}

void mad_forget_builtin_sa(void)
{
	vb_fork_disown((void *)builtin_sas, sizeof(builtin_sas));
}
