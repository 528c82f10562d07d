// SPDX-License-Identifier: BSD-2-Clause
/* Address vectors, as datagram and DC requests carry them. */
#include "device/mlx5/address.h"

#include "device/hca/adapter.h"

enum {
	HAS_GRH = 1 << 30,
	GID_INDEX_SHIFT = 20,
	FLOW_LABEL_MASK = 0xfffff,
};

void vb_mlx5_av_from_path(struct mlx5_wqe_av *av, const struct ibv_ah_attr *path,
			  vb_port_t dest_port)
{
	const struct ibv_global_route *grh = &path->grh;
	bool ethernet = vb_port_is_ethernet(dest_port);

	*av = (struct mlx5_wqe_av){ 0 };
	av->stat_rate_sl = vb_mlx5_rate_from_verbs(path->static_rate) << 4;
	if (ethernet) {
		av->stat_rate_sl |= (path->sl & 7) << 1;
		av->rlid = htobe16(ibv_flow_label_to_udp_sport(grh->flow_label));
		vb_port_mac(dest_port, av->rmac);
	} else {
		av->stat_rate_sl |= path->sl & 0xf;
		av->fl_mlid = path->src_path_bits & 0x7f;
		av->rlid = htobe16(path->dlid);
	}
	if (!path->is_global)
		return;
	av->tclass = grh->traffic_class;
	av->hop_limit = grh->hop_limit;
	av->grh_gid_fl = htobe32((ethernet ? 0 : HAS_GRH) | grh->sgid_index << GID_INDEX_SHIFT |
				 (grh->flow_label & FLOW_LABEL_MASK));
	memcpy(av->rgid, grh->dgid.raw, sizeof(av->rgid));
}

void vb_mlx5_av_to_path(const struct mlx5_wqe_av *av, vb_port_t port, struct ibv_ah_attr *path)
{
	uint32_t route = be32toh(av->grh_gid_fl);
	bool ethernet = vb_port_is_ethernet(port);

	*path = (struct ibv_ah_attr){
		.port_num = vb_port_number(port),
		.static_rate = vb_mlx5_rate_to_verbs(av->stat_rate_sl >> 4),
		.sl = (av->stat_rate_sl & 0xf) >> ethernet,
		.dlid = ethernet ? 0 : be16toh(av->rlid),
		.src_path_bits = ethernet ? 0 : av->fl_mlid & 0x7f,
		.is_global = ethernet || route & HAS_GRH,
	};
	if (!path->is_global)
		return;
	path->grh.traffic_class = av->tclass;
	path->grh.hop_limit = av->hop_limit;
	path->grh.sgid_index = route >> GID_INDEX_SHIFT;
	path->grh.flow_label = route & FLOW_LABEL_MASK;
	memcpy(path->grh.dgid.raw, av->rgid, sizeof(av->rgid));
}
