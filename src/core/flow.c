// SPDX-License-Identifier: BSD-2-Clause
/* Flows, which steer Ethernet frames to a QP. */
#include "core/core.h"

_Static_assert(sizeof(struct ib_flow_spec_eth) == sizeof(struct ibv_flow_spec_eth) &&
		       sizeof(struct ib_flow_spec_ipv4) == sizeof(struct ibv_flow_spec_ipv4_ext) &&
		       sizeof(struct ib_flow_spec_ipv6) == sizeof(struct ibv_flow_spec_ipv6) &&
		       sizeof(struct ib_flow_spec_tcp_udp) == sizeof(struct ibv_flow_spec_tcp_udp),
	       "specifications are copied whole");

struct ib_flow *vb_ib_create_flow(struct ib_qp *qp, const struct ibv_flow_attr *attr,
				  vb_flow_spec_resolver *resolve)
{
	int error = attr ? admit(qp, "QP") : refuse_missing("description of the flow");
	struct ib_flow *flow;

	if (error)
		return ERR_PTR(error);
	if (qp->res.user)
		vb_check_capability("CAP_NET_RAW", "a flow");
	flow = malloc(sizeof(*flow));
	if (!flow)
		return ERR_PTR(refuse_no_memory());
	*flow = (struct ib_flow){ .qp = qp, .device = qp->device, .res = qp->res };
	error = vb_flow_create_by_specs(qp->hw, attr, resolve, &flow->hw);
	if (error) {
		free(flow);
		return ERR_PTR(error);
	}
	atomic_inc(&qp->usecnt);
	return flow;
}

/* The layouts are the same. The kernel's only kind of IPv4 is the longer one of libibverbs. */
static int copy_specs(char *to, const struct ib_flow_attr *attr, size_t *length)
{
	const char *from = (const char *)attr->flows;

	*length = 0;
	for (int i = 0; i < attr->num_of_specs; i++) {
		struct ib_flow_spec_action_drop header;

		memcpy(&header, from + *length, sizeof(header));
		if (header.size < sizeof(header) || header.size > sizeof(union ib_flow_spec))
			return vb_refuse(EINVAL, "specification %d has the size %u", i,
					 header.size);
		memcpy(to + *length, from + *length, header.size);
		if (header.type == IB_FLOW_SPEC_IPV4)
			memcpy(to + *length, &(u32){ IBV_FLOW_SPEC_IPV4_EXT }, sizeof(u32));
		*length += header.size;
	}
	return 0;
}

struct ib_flow *ib_create_flow(struct ib_qp *qp, struct ib_flow_attr *flow_attr)
{
	VB_CALL();
	struct ibv_flow_attr *attr;
	struct ib_flow *flow;
	size_t length;
	int error;

	if (!flow_attr)
		return ERR_PTR(refuse_missing("description of the flow"));
	attr = malloc(sizeof(*attr) + flow_attr->num_of_specs * sizeof(union ib_flow_spec));
	if (!attr)
		return ERR_PTR(refuse_no_memory());
	error = copy_specs((char *)(attr + 1), flow_attr, &length);
	*attr = (struct ibv_flow_attr){ .type = (enum ibv_flow_attr_type)flow_attr->type,
					.size = sizeof(*attr) + length,
					.priority = flow_attr->priority,
					.num_of_specs = flow_attr->num_of_specs,
					.port = vb_min(flow_attr->port, UINT8_MAX),
					.flags = flow_attr->flags };
	flow = error ? ERR_PTR(error) : vb_ib_create_flow(qp, attr, NULL);
	free(attr);
	return flow;
}

int ib_destroy_flow(struct ib_flow *flow)
{
	VB_CALL();
	const int error = admit_inherited(flow, "flow");

	if (error)
		return error;
	if (!inherited(&flow->res))
		vb_flow_destroy(flow->hw);
	atomic_dec(&flow->qp->usecnt);
	free(flow);
	return 0;
}
