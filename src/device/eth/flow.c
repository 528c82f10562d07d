// SPDX-License-Identifier: BSD-2-Clause
/* Flows: rules that steer frames to QPs. Each is compiled to one value and one mask. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "device/eth/flow_table.h"
#include "device/sched/progress.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"

struct vb_flow {
	struct flow_rule rule;
	struct vb_qp *qp;
	unsigned int port; /* see vb_port_index() */
	bool drops;
	uint32_t tag;
};

/* Where a field of a specification lies, and where the same field of a frame does. */
struct spec_field {
	uint8_t value, mask, frame, size;
};

#define FIELD(spec, name, in_frame)                                                \
	{                                                                          \
		offsetof(struct spec, val.name), offsetof(struct spec, mask.name), \
			offsetof(struct frame_fields, in_frame),                   \
			sizeof(((struct spec *)0)->val.name)                       \
	}
#define ADDRESSES(spec) FIELD(spec, src_ip, source_ip), FIELD(spec, dst_ip, destination_ip)
#define PORTS                                                \
	FIELD(ibv_flow_spec_tcp_udp, src_port, source_port), \
		FIELD(ibv_flow_spec_tcp_udp, dst_port, destination_port)

/* clang-format off */
static const struct spec_rule {
	enum ibv_flow_spec_type type;
	uint16_t size;
	uint8_t ip_version, ports_of;
	struct spec_field fields[6];
} spec_rules[] = {
	{ IBV_FLOW_SPEC_ETH, sizeof(struct ibv_flow_spec_eth), .fields = {
		FIELD(ibv_flow_spec_eth, dst_mac, destination_mac),
		FIELD(ibv_flow_spec_eth, src_mac, source_mac),
		FIELD(ibv_flow_spec_eth, ether_type, ether_type),
		FIELD(ibv_flow_spec_eth, vlan_tag, vlan_tag) } },
	{ IBV_FLOW_SPEC_IPV4, sizeof(struct ibv_flow_spec_ipv4), .ip_version = 4, .fields = {
		ADDRESSES(ibv_flow_spec_ipv4) } },
	{ IBV_FLOW_SPEC_IPV4_EXT, sizeof(struct ibv_flow_spec_ipv4_ext), .ip_version = 4, .fields = {
		ADDRESSES(ibv_flow_spec_ipv4_ext),
		FIELD(ibv_flow_spec_ipv4_ext, proto, protocol),
		FIELD(ibv_flow_spec_ipv4_ext, tos, traffic_class),
		FIELD(ibv_flow_spec_ipv4_ext, ttl, hop_limit),
		FIELD(ibv_flow_spec_ipv4_ext, flags, ipv4_flags) } },
	{ IBV_FLOW_SPEC_IPV6, sizeof(struct ibv_flow_spec_ipv6), .ip_version = 6, .fields = {
		ADDRESSES(ibv_flow_spec_ipv6),
		FIELD(ibv_flow_spec_ipv6, flow_label, flow_label),
		FIELD(ibv_flow_spec_ipv6, next_hdr, protocol),
		FIELD(ibv_flow_spec_ipv6, traffic_class, traffic_class),
		FIELD(ibv_flow_spec_ipv6, hop_limit, hop_limit) } },
	{ IBV_FLOW_SPEC_TCP, sizeof(struct ibv_flow_spec_tcp_udp), .ports_of = IPPROTO_TCP,
	  .fields = { PORTS } },
	{ IBV_FLOW_SPEC_UDP, sizeof(struct ibv_flow_spec_tcp_udp), .ports_of = IPPROTO_UDP,
	  .fields = { PORTS } },
	{ IBV_FLOW_SPEC_ACTION_TAG, .size = sizeof(struct ibv_flow_spec_action_tag) },
	{ IBV_FLOW_SPEC_ACTION_DROP, .size = sizeof(struct ibv_flow_spec_action_drop) },
};
/* clang-format on */

/* Sniffers see every frame; the defaults get what no normal flow has trapped. */
static const uint32_t type_ranks[] = {
	[IBV_FLOW_ATTR_SNIFFER] = 0,
	[IBV_FLOW_ATTR_NORMAL] = 1,
	[IBV_FLOW_ATTR_MC_DEFAULT] = 2,
	[IBV_FLOW_ATTR_ALL_DEFAULT] = 3,
};

static struct {
	struct vb_lock lock;
	uint64_t ports; /* a mask of those that have flows */
	struct flow_table tables[VB_HOST_PORTS];
} flows;

void flows_reset(void)
{
	memset(&flows, 0, sizeof(flows));
}

static void compile_spec(struct vb_flow *flow, const struct spec_rule *rule, const uint8_t *spec)
{
	for (size_t i = 0; i < ARRAY_SIZE(rule->fields); i++) {
		const struct spec_field *field = &rule->fields[i];

		memcpy((uint8_t *)&flow->rule.value + field->frame, spec + field->value,
		       field->size);
		memcpy((uint8_t *)&flow->rule.mask + field->frame, spec + field->mask, field->size);
	}
	if (rule->ip_version) {
		flow->rule.value.ip_version = rule->ip_version;
		flow->rule.mask.ip_version = UINT8_MAX;
	}
	if (rule->ports_of) {
		flow->rule.value.ports_of = rule->ports_of;
		flow->rule.mask.ports_of = UINT8_MAX;
	}
	if (rule->type == IBV_FLOW_SPEC_ACTION_TAG)
		memcpy(&flow->tag, spec + offsetof(struct ibv_flow_spec_action_tag, tag_id),
		       sizeof(flow->tag));
	flow->drops |= rule->type == IBV_FLOW_SPEC_ACTION_DROP;
}

static int compile_specs(struct vb_flow *flow, const struct ibv_flow_attr *attr)
{
	const uint8_t *spec = (const uint8_t *)(attr + 1);

	for (unsigned int i = 0; i < attr->num_of_specs; i++) {
		const struct spec_rule *rule = spec_rules;
		struct ibv_flow_spec_action_drop head;

		memcpy(&head, spec, sizeof(head));
		while (rule < spec_rules + ARRAY_SIZE(spec_rules) && rule->type != head.type)
			rule++;
		if (rule == spec_rules + ARRAY_SIZE(spec_rules))
			return vb_refuse(
				EOPNOTSUPP,
				"specification %u is of type %#x, which the device does not match",
				i, head.type);
		if (head.size < rule->size)
			return vb_refuse(EINVAL,
					 "specification %u has size %u, and its type needs %u", i,
					 head.size, rule->size);
		compile_spec(flow, rule, spec);
		spec += head.size;
	}
	return 0;
}

static int compile(struct vb_flow *flow, const struct ibv_flow_attr *attr)
{
	if (flow->qp->type != VB_QP_RAW)
		return vb_refuse(EOPNOTSUPP, "flows steer only to raw packet QPs");
	if (attr->comp_mask || (size_t)attr->type >= ARRAY_SIZE(type_ranks))
		return vb_refuse(EINVAL, "the flow has an unknown comp_mask or type");
	if (attr->port && vb_adapter_check_port(flow->qp->adapter, attr->port))
		return -EINVAL;
	if (attr->flags & ~IBV_FLOW_ATTR_FLAGS_DONT_TRAP)
		return vb_refuse(
			EOPNOTSUPP,
			"of a flow's flags the device has only IBV_FLOW_ATTR_FLAGS_DONT_TRAP");
	flow->port = vb_port_index(attr->port ? vb_adapter_port(flow->qp->adapter, attr->port)
					      : flow->qp->port);
	flow->rule.rank = type_ranks[attr->type] << 16 | attr->priority;
	flow->rule.traps = attr->type != IBV_FLOW_ATTR_SNIFFER && !attr->flags;
	if (attr->type == IBV_FLOW_ATTR_MC_DEFAULT)
		flow->rule.value.destination_mac[0] = flow->rule.mask.destination_mac[0] = 1;
	return compile_specs(flow, attr);
}

/* A process gets the fabric's frames while it has flows. */
static void leave_if_unused(unsigned int port)
{
	if (vb_list_empty(&flows.tables[port].masks))
		flows.ports &= ~(UINT64_C(1) << port);
	if (!flows.ports)
		vb_release(VB_CLAIM_FRAMES, 0);
}

static int insert(struct vb_flow *flow)
{
	const int err = vb_group_join(VB_CLAIM_FRAMES, 0);

	if (err)
		return vb_refuse(-err, "cannot listen for frames in the fabric: %s",
				 strerror(-err));
	if (!(flows.ports >> flow->port & 1))
		vb_list_init(&flows.tables[flow->port].masks);
	flows.ports |= UINT64_C(1) << flow->port;
	if (!flow_table_add(&flows.tables[flow->port], &flow->rule)) {
		leave_if_unused(flow->port);
		return vb_refuse(ENOMEM, "no memory for a flow");
	}
	atomic_fetch_add(&flow->qp->attachments, 1);
	return 0;
}

int vb_flow_create(struct vb_qp *qp, const struct ibv_flow_attr *attr, struct vb_flow **created)
{
	struct vb_flow *flow = calloc(1, sizeof(*flow));
	int err;

	if (!flow)
		return vb_refuse(ENOMEM, "no memory for a flow");
	flow->qp = qp;
	err = compile(flow, attr);
	if (!err) {
		progress_catch_up();
		vb_lock(&flows.lock);
		err = insert(flow);
		vb_unlock(&flows.lock);
	}
	if (err)
		free(flow);
	else
		*created = flow;
	return err;
}

void vb_flow_destroy(struct vb_flow *flow)
{
	progress_catch_up();
	vb_lock(&flows.lock);
	flow_table_remove(&flows.tables[flow->port], &flow->rule);
	leave_if_unused(flow->port);
	vb_unlock(&flows.lock);
	atomic_fetch_sub(&flow->qp->attachments, 1);
	free(flow);
}

static void steer(const struct flow_rule *rule, const struct frame_fields *fields,
		  const struct vb_packet *packet)
{
	const struct vb_flow *flow = container_of(rule, struct vb_flow, rule);
	struct vb_qp *qp = flow->qp->rss ? rss_select(flow->qp->rss, fields) : flow->qp;
	struct vb_cqe entry = { .mark = flow->tag };

	vb_lock(&qp->lock);
	if (!flow->drops && qp_receiving(qp))
		datagram_place(qp, packet->payload, packet->header.length, 0, &entry);
	vb_unlock(&qp->lock);
}

void frames_deliver(const struct vb_channel *channel, const struct vb_packet *packet)
{
	struct frame_fields fields;
	uint64_t counted_ports = 0;

	frame_parse(packet->payload, packet->header.length, &fields);
	vb_lock(&flows.lock);
	for (uint64_t ports = flows.ports; ports; ports &= ports - 1) {
		const unsigned int port = __builtin_ctzll(ports);

		if (!datagram_comes_to(vb_port_here(port), channel, &packet->header,
				       &counted_ports))
			continue;
		for (const struct flow_rule *rule = flow_table_match(&flows.tables[port], &fields);
		     rule; rule = rule->next_taker)
			steer(rule, &fields, packet);
	}
	vb_unlock(&flows.lock);
}
