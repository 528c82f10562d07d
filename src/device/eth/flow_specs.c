// SPDX-License-Identifier: BSD-2-Clause
/* The flows of verbs. Their specifications are compiled to one value, one mask, and actions. */
#include <errno.h>
#include <netinet/in.h>

#include "device/eth/engine.h"
#include "device/transport/transport.h"

/* Where a field of a specification lies, and where the same field of a match does. */
struct spec_field {
	uint8_t value, mask, size;
	uint16_t places[VB_LAYERS];
	bool only_generic; /* Linux's mlx5_ib refuses it */
};

#define AT(spec, name, skipped, size, outer, inner, ...)                                      \
	{                                                                                     \
		offsetof(struct spec, val.name) + (skipped),                                  \
			offsetof(struct spec, mask.name) + (skipped), size,                   \
			{ offsetof(union vb_match, outer), offsetof(union vb_match, inner) }, \
			__VA_ARGS__                                                           \
	}
#define SIZE_OF(spec, name) sizeof(((struct spec *)0)->val.name)
#define FIELD(spec, name, field, ...) \
	AT(spec, name, 0, SIZE_OF(spec, name), outer.field, inner.field, __VA_ARGS__)
#define MISC(spec, name, field) AT(spec, name, 0, SIZE_OF(spec, name), misc.field, misc.field)
#define IPV4_ADDRESSES(spec)                           \
	FIELD(spec, src_ip, source[VB_MATCH_IPV4_AT]), \
		FIELD(spec, dst_ip, destination[VB_MATCH_IPV4_AT])
#define PORTS(ports)                                      \
	FIELD(ibv_flow_spec_tcp_udp, src_port, ports[0]), \
		FIELD(ibv_flow_spec_tcp_udp, dst_port, ports[1])

/* clang-format off */
static const struct spec_rule {
	enum ibv_flow_spec_type type;
	uint16_t size;
	uint8_t ip_version, protocol;
	struct spec_field fields[6];
} spec_rules[] = {
	{ IBV_FLOW_SPEC_ETH, sizeof(struct ibv_flow_spec_eth), .fields = {
		FIELD(ibv_flow_spec_eth, dst_mac, dmac),
		FIELD(ibv_flow_spec_eth, src_mac, smac),
		FIELD(ibv_flow_spec_eth, ether_type, ethertype),
		FIELD(ibv_flow_spec_eth, vlan_tag, vlan) } },
	{ IBV_FLOW_SPEC_IPV4, sizeof(struct ibv_flow_spec_ipv4), .ip_version = 4, .fields = {
		IPV4_ADDRESSES(ibv_flow_spec_ipv4) } },
	{ IBV_FLOW_SPEC_IPV4_EXT, sizeof(struct ibv_flow_spec_ipv4_ext), .ip_version = 4, .fields = {
		IPV4_ADDRESSES(ibv_flow_spec_ipv4_ext),
		FIELD(ibv_flow_spec_ipv4_ext, proto, protocol),
		FIELD(ibv_flow_spec_ipv4_ext, tos, traffic_class),
		FIELD(ibv_flow_spec_ipv4_ext, ttl, ttl, true),
		FIELD(ibv_flow_spec_ipv4_ext, flags, ipv4_flags, true) } },
	{ IBV_FLOW_SPEC_IPV6, sizeof(struct ibv_flow_spec_ipv6), .ip_version = 6, .fields = {
		FIELD(ibv_flow_spec_ipv6, src_ip, source),
		FIELD(ibv_flow_spec_ipv6, dst_ip, destination),
		AT(ibv_flow_spec_ipv6, flow_label, 0, 4, misc.flow_label[VB_OUTER],
		   misc.flow_label[VB_INNER]),
		FIELD(ibv_flow_spec_ipv6, next_hdr, protocol),
		FIELD(ibv_flow_spec_ipv6, traffic_class, traffic_class),
		FIELD(ibv_flow_spec_ipv6, hop_limit, ttl, true) } },
	{ IBV_FLOW_SPEC_TCP, sizeof(struct ibv_flow_spec_tcp_udp), .protocol = IPPROTO_TCP,
	  .fields = { PORTS(tcp_ports) } },
	{ IBV_FLOW_SPEC_UDP, sizeof(struct ibv_flow_spec_tcp_udp), .protocol = IPPROTO_UDP,
	  .fields = { PORTS(udp_ports) } },
	{ IBV_FLOW_SPEC_VXLAN_TUNNEL, sizeof(struct ibv_flow_spec_tunnel), .fields = {
		AT(ibv_flow_spec_tunnel, tunnel_id, 1, 3, misc.vxlan_vni, misc.vxlan_vni) } },
	{ IBV_FLOW_SPEC_GRE, sizeof(struct ibv_flow_spec_gre), .protocol = IPPROTO_GRE, .fields = {
		AT(ibv_flow_spec_gre, c_ks_res0_ver, 0, 1, misc.flags, misc.flags, true),
		MISC(ibv_flow_spec_gre, protocol, gre_protocol),
		MISC(ibv_flow_spec_gre, key, gre_key) } },
	{ IBV_FLOW_SPEC_ACTION_TAG, .size = sizeof(struct ibv_flow_spec_action_tag) },
	{ IBV_FLOW_SPEC_ACTION_DROP, .size = sizeof(struct ibv_flow_spec_action_drop) },
	{ IBV_FLOW_SPEC_ACTION_HANDLE, .size = sizeof(struct ibv_flow_spec_action_handle) },
	{ IBV_FLOW_SPEC_ACTION_COUNT, .size = sizeof(struct ibv_flow_spec_counter_action) },
};
/* clang-format on */

struct compiler {
	bool is_mlx5, drops;
	vb_flow_spec_resolver *resolve;
	union vb_match value, mask;
	struct vb_flow_action actions[VB_FLOW_ACTION_TYPES];
	size_t count;
};

static int compile_field(struct compiler *compiler, const struct spec_field *field,
			 const uint8_t *spec, unsigned int layer)
{
	for (size_t i = 0, at = field->places[layer]; i < field->size; i++, at++) {
		const uint8_t mask = spec[field->mask + i];

		if (mask && field->only_generic && compiler->is_mlx5)
			return vb_refuse(
				EOPNOTSUPP,
				"a ConnectX's verbs match no time to live, and no flags of IPv4 or GRE");
		compiler->value.bytes[at] |= spec[field->value + i] & mask;
		compiler->mask.bytes[at] |= mask;
	}
	return 0;
}

static int compile_headers(struct compiler *compiler, const struct spec_rule *rule,
			   const struct ibv_flow_spec *spec)
{
	const unsigned int layer = spec->hdr.type & IBV_FLOW_SPEC_INNER ? VB_INNER : VB_OUTER;
	struct vb_match_headers *value = vb_match_layer(&compiler->value, layer),
				*mask = vb_match_layer(&compiler->mask, layer);
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(rule->fields) && !err; i++)
		err = compile_field(compiler, &rule->fields[i], (const uint8_t *)spec, layer);
	if (mask->vlan) {
		value->flags |= htobe16(VB_MATCH_CVLAN);
		mask->flags |= htobe16(VB_MATCH_CVLAN);
	}
	if (rule->ip_version) {
		value->flags |= htobe16(rule->ip_version << VB_MATCH_VERSION_SHIFT);
		mask->flags |= htobe16(0xf << VB_MATCH_VERSION_SHIFT);
	}
	if (err || !rule->protocol)
		return err;
	if ((rule->protocol & mask->protocol) != value->protocol)
		return vb_refuse(EINVAL, "the specifications name two protocols above IP");
	value->protocol = rule->protocol;
	mask->protocol = UINT8_MAX;
	return 0;
}

static int add_action(struct compiler *compiler, struct vb_flow_action action)
{
	for (size_t i = 0; i < compiler->count; i++)
		if (compiler->actions[i].type == action.type)
			return vb_refuse(EINVAL, "the flow has the action %s twice",
					 vb_flow_action_name(action.type));
	compiler->actions[compiler->count++] = action;
	return 0;
}

static int compile_spec(struct compiler *compiler, const struct spec_rule *rule,
			const struct ibv_flow_spec *spec)
{
	struct vb_flow_action action = { VB_FLOW_TAG, spec->flow_tag.tag_id };

	if (rule->fields[0].size)
		return compile_headers(compiler, rule, spec);
	if (rule->type == IBV_FLOW_SPEC_ACTION_DROP) {
		compiler->drops = true;
		return 0;
	}
	if (rule->type == IBV_FLOW_SPEC_ACTION_TAG)
		return add_action(compiler, action);
	if (!compiler->resolve)
		return vb_refuse(EOPNOTSUPP, "the kernel API has no counters or action handles");
	return compiler->resolve(spec, &action) ?: add_action(compiler, action);
}

static const struct spec_rule *find_rule(unsigned int type)
{
	for (const struct spec_rule *rule = spec_rules; rule < spec_rules + ARRAY_SIZE(spec_rules);
	     rule++)
		if (rule->type == (rule->fields[0].size ? type & ~IBV_FLOW_SPEC_INNER : type))
			return rule;
	return NULL;
}

static int compile_specs(struct compiler *compiler, const struct ibv_flow_attr *attr)
{
	const uint8_t *at = (const uint8_t *)(attr + 1);
	int err = 0;

	for (unsigned int i = 0; i < attr->num_of_specs && !err; i++) {
		struct ibv_flow_spec spec = { 0 };
		const struct spec_rule *rule;

		memcpy(&spec, at, sizeof(spec.hdr));
		rule = find_rule(spec.hdr.type);
		if (!rule)
			return vb_refuse(
				EOPNOTSUPP,
				"specification %u is of type %#x, which the device does not match",
				i, spec.hdr.type);
		if (spec.hdr.size < rule->size)
			return vb_refuse(EINVAL,
					 "specification %u has size %u, and its type needs %u", i,
					 spec.hdr.size, rule->size);
		memcpy(&spec, at, rule->size);
		err = compile_spec(compiler, rule, &spec);
		at += spec.hdr.size;
	}
	return err;
}

static int check_attr(const struct vb_qp *qp, const struct ibv_flow_attr *attr)
{
	if (qp->type != VB_QP_RAW)
		return vb_refuse(EOPNOTSUPP, "flows steer only to raw packet QPs");
	if (attr->comp_mask || (unsigned int)attr->type > IBV_FLOW_ATTR_SNIFFER)
		return vb_refuse(EINVAL, "the flow has an unknown comp_mask or type");
	if (attr->flags & ~(IBV_FLOW_ATTR_FLAGS_DONT_TRAP | IBV_FLOW_ATTR_FLAGS_EGRESS))
		return vb_refuse(EINVAL, "flags %#x has unknown bits", attr->flags);
	if (attr->flags & IBV_FLOW_ATTR_FLAGS_EGRESS && attr->type != IBV_FLOW_ATTR_NORMAL)
		return vb_refuse(EINVAL, "only a normal flow takes what is sent");
	if (attr->priority > VB_LAST_FLOW_PRIORITY && qp->adapter->model->mlx5)
		return vb_refuse(ENOMEM, "the priority is %u; a ConnectX has 0 to %d",
				 attr->priority, VB_LAST_FLOW_PRIORITY);
	return attr->port ? vb_adapter_check_port(qp->adapter, attr->port) : 0;
}

int vb_flow_create_by_specs(struct vb_qp *qp, const struct ibv_flow_attr *attr,
			    vb_flow_spec_resolver *resolve, struct vb_flow **flow)
{
	const bool is_egress = attr->flags & IBV_FLOW_ATTR_FLAGS_EGRESS;
	struct compiler compiler = { qp->adapter->model->mlx5, .resolve = resolve };
	const int err = check_attr(qp, attr) ?: compile_specs(&compiler, attr);

	if (err)
		return err;
	if (attr->type == IBV_FLOW_ATTR_MC_DEFAULT) {
		compiler.value.outer.dmac[0] |= 1;
		compiler.mask.outer.dmac[0] |= 1;
	}
	compiler.actions[compiler.count++] =
		compiler.drops ? (struct vb_flow_action){ VB_FLOW_DROP }
		: is_egress    ? (struct vb_flow_action){ VB_FLOW_PASS }
			       : (struct vb_flow_action){ VB_FLOW_TO_QP, qp->qpn };
	return vb_flow_create(
		&(struct vb_flow_init){
			.port = attr->port ? vb_adapter_port(qp->adapter, attr->port) : qp->port,
			.domain = is_egress ? VB_NIC_TX : VB_NIC_RX,
			.value = &compiler.value,
			.mask = &compiler.mask,
			.rank = vb_flow_rank(attr->type, attr->priority),
			.lets_pass = attr->type == IBV_FLOW_ATTR_SNIFFER ||
				     attr->flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP,
			.in_firmware = true,
			.actions = compiler.actions,
			.action_count = compiler.count },
		flow);
}
