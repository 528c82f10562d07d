// SPDX-License-Identifier: BSD-2-Clause
/* Path records. */
#include "mgmt/path_record.h"

#include <infiniband/umad_sa.h>

/* In 100 Mb/s, by enum ibv_rate. */
static const uint16_t rates[] = {
	[IBV_RATE_2_5_GBPS] = 25,   [IBV_RATE_5_GBPS] = 50,	  [IBV_RATE_10_GBPS] = 100,
	[IBV_RATE_14_GBPS] = 140,   [IBV_RATE_20_GBPS] = 200,	  [IBV_RATE_25_GBPS] = 250,
	[IBV_RATE_28_GBPS] = 280,   [IBV_RATE_30_GBPS] = 300,	  [IBV_RATE_40_GBPS] = 400,
	[IBV_RATE_50_GBPS] = 500,   [IBV_RATE_56_GBPS] = 560,	  [IBV_RATE_60_GBPS] = 600,
	[IBV_RATE_80_GBPS] = 800,   [IBV_RATE_100_GBPS] = 1000,	  [IBV_RATE_112_GBPS] = 1120,
	[IBV_RATE_120_GBPS] = 1200, [IBV_RATE_168_GBPS] = 1680,	  [IBV_RATE_200_GBPS] = 2000,
	[IBV_RATE_300_GBPS] = 3000, [IBV_RATE_400_GBPS] = 4000,	  [IBV_RATE_600_GBPS] = 6000,
	[IBV_RATE_800_GBPS] = 8000, [IBV_RATE_1200_GBPS] = 12000,
};

unsigned int vb_rate_of_code(uint8_t code)
{
	return code < ARRAY_SIZE(rates) ? rates[code] : 0;
}

uint8_t vb_rate_code(unsigned int link_rate)
{
	uint8_t best = 0;

	for (size_t code = 0; code < ARRAY_SIZE(rates); code++)
		if (rates[code] <= link_rate && rates[code] > rates[best])
			best = code;
	return best;
}

void vb_path_describe(const struct vb_path *route, uint32_t from, uint32_t to,
		      struct ibv_sa_path_rec *path)
{
	const struct vb_topology *topology = vb_topology();
	const uint32_t end =
		vb_is_port0(from) ? topology->nodes[vb_node_with(from)].first_end : from;

	*path = (struct ibv_sa_path_rec){
		.dlid = htobe16(vb_lids_of(to).base),
		.slid = htobe16(vb_lids_of(from).base),
		.reversible = true,
		.mtu_selector = UMAD_SA_SELECTOR_EXACTLY,
		.mtu = route->shape.mtu ?: IBV_MTU_4096,
		.rate_selector = UMAD_SA_SELECTOR_EXACTLY,
		.rate = vb_rate_code(route->link_rate ?: vb_end_rate(&topology->ends[end])),
		.packet_life_time_selector = UMAD_SA_SELECTOR_EXACTLY,
		.packet_life_time = VB_SUBNET_TIMEOUT,
	};
}

void vb_path_pack(const struct ibv_sa_path_rec *path, struct ibv_path_record *record)
{
	*record = (struct ibv_path_record){
		.dgid = path->dgid,
		.sgid = path->sgid,
		.dlid = path->dlid,
		.slid = path->slid,
		.flowlabel_hoplimit =
			htobe32((uint32_t) !!path->raw_traffic << 31 |
				(be32toh(path->flow_label) & 0xfffff) << 8 | path->hop_limit),
		.tclass = path->traffic_class,
		.reversible_numpath = !!path->reversible << 7 | (path->numb_path & 0x7f),
		.pkey = path->pkey,
		.qosclass_sl = htobe16(path->sl & 0xf),
		.mtu = umad_sa_set_rate_mtu_or_life(path->mtu_selector, path->mtu),
		.rate = umad_sa_set_rate_mtu_or_life(path->rate_selector, path->rate),
		.packetlifetime = umad_sa_set_rate_mtu_or_life(path->packet_life_time_selector,
							       path->packet_life_time),
		.preference = path->preference,
	};
}

void vb_path_unpack(const struct ibv_path_record *record, struct ibv_sa_path_rec *path)
{
	const uint32_t flow = be32toh(record->flowlabel_hoplimit);

	*path = (struct ibv_sa_path_rec){
		.dgid = record->dgid,
		.sgid = record->sgid,
		.dlid = record->dlid,
		.slid = record->slid,
		.raw_traffic = (int)(flow >> 31),
		.flow_label = htobe32(flow >> 8 & 0xfffff),
		.hop_limit = (uint8_t)flow,
		.traffic_class = record->tclass,
		.reversible = record->reversible_numpath >> 7,
		.numb_path = record->reversible_numpath & 0x7f,
		.pkey = record->pkey,
		.sl = be16toh(record->qosclass_sl) & 0xf,
		.mtu_selector = record->mtu >> UMAD_SA_SELECTOR_SHIFT,
		.mtu = umad_sa_get_rate_mtu_or_life(record->mtu),
		.rate_selector = record->rate >> UMAD_SA_SELECTOR_SHIFT,
		.rate = umad_sa_get_rate_mtu_or_life(record->rate),
		.packet_life_time_selector = record->packetlifetime >> UMAD_SA_SELECTOR_SHIFT,
		.packet_life_time = umad_sa_get_rate_mtu_or_life(record->packetlifetime),
		.preference = record->preference,
	};
}
