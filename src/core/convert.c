// SPDX-License-Identifier: BSD-2-Clause
/* Between the attributes of the kernel and those of libibverbs, which the device uses too. */
#include "core/core.h"

/* A port number that does not fit must not turn into one that exists. */
static uint8_t narrow_port(u32 port_num)
{
	return vb_min(port_num, UINT8_MAX);
}

void vb_ah_attr_from_user(struct rdma_ah_attr *to, const struct ibv_ah_attr *from)
{
	*to = (struct rdma_ah_attr){
		.sl = from->sl,
		.static_rate = from->static_rate,
		.port_num = from->port_num,
		.type = vb_port_is_ethernet(vb_first_port()) ? RDMA_AH_ATTR_TYPE_ROCE
							     : RDMA_AH_ATTR_TYPE_IB,
	};
	rdma_ah_set_dlid(to, from->dlid);
	rdma_ah_set_path_bits(to, from->src_path_bits);
	if (!from->is_global)
		return;
	rdma_ah_set_grh(to, NULL, from->grh.flow_label, from->grh.sgid_index, from->grh.hop_limit,
			from->grh.traffic_class);
	rdma_ah_set_dgid_raw(to, &from->grh.dgid);
}

void vb_ah_attr_to_user(struct ibv_ah_attr *to, const struct rdma_ah_attr *from)
{
	*to = (struct ibv_ah_attr){
		.dlid = rdma_ah_get_dlid(from),
		.sl = from->sl,
		.src_path_bits = rdma_ah_get_path_bits(from),
		.static_rate = from->static_rate,
		.is_global = from->ah_flags & IB_AH_GRH,
		.port_num = narrow_port(from->port_num),
	};
	if (!to->is_global)
		return;
	memcpy(&to->grh.dgid, &from->grh.dgid, sizeof(to->grh.dgid));
	to->grh.flow_label = from->grh.flow_label;
	to->grh.sgid_index = from->grh.sgid_index;
	to->grh.hop_limit = from->grh.hop_limit;
	to->grh.traffic_class = from->grh.traffic_class;
}

void vb_qp_attr_from_user(struct ib_qp_attr *to, const struct ibv_qp_attr *from, int mask)
{
	*to = (struct ib_qp_attr){ .qp_state = (enum ib_qp_state)from->qp_state,
				   .cap = vb_qp_cap_from_user(&from->cap),
				   .port_num = from->port_num,
				   .alt_port_num = from->alt_port_num };
	VB_COPY_PLAIN_QP_ATTRIBUTES(to, from);
	if (mask & IBV_QP_RATE_LIMIT)
		to->rate_limit = from->rate_limit;
	if (mask & IBV_QP_AV)
		vb_ah_attr_from_user(&to->ah_attr, &from->ah_attr);
	if (mask & IBV_QP_ALT_PATH)
		vb_ah_attr_from_user(&to->alt_ah_attr, &from->alt_ah_attr);
}

void vb_qp_attr_to_user(struct ibv_qp_attr *to, const struct ib_qp_attr *from, int mask)
{
	*to = (struct ibv_qp_attr){ .qp_state = (enum ibv_qp_state)from->qp_state,
				    .cap = vb_qp_cap_to_user(&from->cap),
				    .rate_limit = from->rate_limit };
	VB_COPY_PLAIN_QP_ATTRIBUTES(to, from);
	if (mask & IB_QP_PORT)
		to->port_num = narrow_port(from->port_num);
	if (mask & IB_QP_AV)
		vb_ah_attr_to_user(&to->ah_attr, &from->ah_attr);
	if (mask & IB_QP_ALT_PATH) {
		to->alt_port_num = narrow_port(from->alt_port_num);
		vb_ah_attr_to_user(&to->alt_ah_attr, &from->alt_ah_attr);
	}
}
