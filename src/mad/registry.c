// SPDX-License-Identifier: BSD-2-Clause
/* Which agent gets a datagram. Each method that one takes is a claim in the fabric. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/fabric.h"
#include "mad/layer.h"
#include "util/clock.h"
#include "util/hash.h"

enum {
	METHODS = 128,
	CLASS_VERSIONS = 0x83, /* as in Linux */
	MEMBER_SHIFT = 16,     /* in the upper half of an id */
};

struct vb_list mad_agents;

static bool takes(const struct umad_reg_attr *attr, unsigned int method)
{
	return attr->mgmt_class && attr->method_mask[method / 64] >> method % 64 & 1;
}

static uint64_t key_of(vb_port_t port, const struct umad_reg_attr *attr, uint8_t method)
{
	const uint32_t words[] = { port, attr->mgmt_class, attr->mgmt_class_version, method,
				   vb_mad_has_oui(attr->mgmt_class) ? attr->oui : 0 };

	return vb_hash_bytes(words, sizeof(words));
}

static uint64_t key_of_request(vb_port_t port, const union vb_mad *mad)
{
	const uint8_t *oui = mad->vendor.oui;
	const struct umad_reg_attr attr = { mad->header.mgmt_class, mad->header.class_version,
					    .oui = oui[0] << 16 | oui[1] << 8 | oui[2] };

	return key_of(port, &attr, mad->header.method);
}

static struct vb_mad_agent *holder_of(uint64_t key, uint8_t method)
{
	struct vb_mad_agent *agent;

	vb_list_for_each(agent, &mad_agents, link)
		if (takes(&agent->attr, method) && key_of(agent->port, &agent->attr, method) == key)
			return agent;
	return NULL;
}

static struct vb_mad_agent *agent_with(uint32_t hi_tid)
{
	struct vb_mad_agent *agent;

	vb_list_for_each(agent, &mad_agents, link)
		if (agent->hi_tid == hi_tid)
			return agent;
	return NULL;
}

struct vb_mad_agent *agent_for(vb_port_t port, const union vb_mad *mad)
{
	struct vb_mad_agent *agent;

	if (!vb_mad_is_response(&mad->header))
		return holder_of(key_of_request(port, mad), mad->header.method);
	agent = agent_with(be64toh(mad->header.tid) >> 32);
	return agent && agent->port == port && !agent->is_builtin_sa ? agent : NULL;
}

uint32_t member_for(vb_port_t port, const union vb_mad *mad)
{
	if (vb_mad_is_response(&mad->header))
		return be64toh(mad->header.tid) >> (32 + MEMBER_SHIFT);
	return vb_claim_owner(VB_CLAIM_AGENT, key_of_request(port, mad));
}

bool agent_takes_traps(const struct vb_mad_agent *agent)
{
	return agent->attr.mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED &&
	       takes(&agent->attr, UMAD_METHOD_TRAP);
}

void agent_enlist(struct vb_mad_agent *agent)
{
	static uint16_t serial;

	do
		agent->hi_tid = vb_fabric_member() << MEMBER_SHIFT | ++serial;
	while (agent_with(agent->hi_tid));
	vb_list_init(&agent->sends);
	vb_list_init(&agent->assemblies);
	vb_list_append(&mad_agents, &agent->link);
}

static int check(vb_port_t port, const struct umad_reg_attr *attr)
{
	const uint8_t class = attr->mgmt_class;

	if (vb_mad_is_smp(class) && vb_port_is_ethernet(port))
		return vb_refuse(EPROTONOSUPPORT,
				 "%s is on Ethernet, which has no subnet management",
				 vb_port_name(port).text);
	if (attr->rmpp_version > UMAD_RMPP_VERSION ||
	    (attr->rmpp_version && class && !vb_mad_class_has_rmpp(class)))
		return vb_refuse(EINVAL, "class %#x has no RMPP of version %u", class,
				 attr->rmpp_version);
	if (!class)
		return attr->flags ? vb_refuse(EINVAL, "UMAD_USER_RMPP needs a class") : 0;
	if ((class > UMAD_CLASS_VENDOR_RANGE2_END && !vb_mad_is_smp(class)) ||
	    attr->mgmt_class_version >= CLASS_VERSIONS)
		return vb_refuse(EINVAL, "there is no class %#x of version %u", class,
				 attr->mgmt_class_version);
	if (vb_mad_has_oui(class) && !attr->oui)
		return vb_refuse(EINVAL, "class %#x needs an OUI", class);
	if ((vb_mad_is_smp(class) || class == UMAD_CLASS_SUBN_ADM) &&
	    (takes(attr, UMAD_METHOD_GET) || takes(attr, UMAD_METHOD_SET)) &&
	    !vb_port_is_ethernet(port) && vb_has_builtin_sm(vb_port_end(port))) {
		/* Said even without --explain, because the mend lies outside the program. */
		vb_report(
			"the built-in subnet manager runs on %s; to run another there, give --sm external",
			vb_port_name(port).text);
		return -EINVAL;
	}
	return 0;
}

static void release_methods(const struct vb_mad_agent *agent, unsigned int count)
{
	for (unsigned int method = 0; method < count; method++)
		if (takes(&agent->attr, method))
			vb_release(VB_CLAIM_AGENT, key_of(agent->port, &agent->attr, method));
}

static int claim_methods(const struct vb_mad_agent *agent)
{
	for (unsigned int method = 0; method < METHODS; method++) {
		const uint64_t key = key_of(agent->port, &agent->attr, method);
		int error;

		if (!takes(&agent->attr, method))
			continue;
		error = holder_of(key, method) ? -EADDRINUSE : vb_claim(VB_CLAIM_AGENT, key);
		if (!error)
			continue;
		release_methods(agent, method);
		if (error != -EADDRINUSE)
			return vb_refuse(-error, "cannot register in the fabric: %s",
					 strerror(-error));
		return vb_refuse(EINVAL, "another agent on %s takes method %#x of class %#x",
				 vb_port_name(agent->port).text, method, agent->attr.mgmt_class);
	}
	return 0;
}

int vb_mad_register(struct vb_mad_agent *agent)
{
	const int error = check(agent->port, &agent->attr) ?: claim_methods(agent);

	if (error)
		return error;
	agent_enlist(agent);
	mad_review_managers();
	return 0;
}

void vb_mad_unregister(struct vb_mad_agent *agent)
{
	struct mad_send *send;

	vb_list_remove(&agent->link);
	release_methods(agent, METHODS);
	vb_list_for_each_safe(send, &agent->sends, link)
		send_free(send);
	rmpp_expire(agent, VB_NEVER);
	mad_review_managers();
}
