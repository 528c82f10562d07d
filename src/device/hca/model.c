// SPDX-License-Identifier: BSD-2-Clause
/* What kind of card an adapter is. */
#include "device/hca/model.h"

#include <stdio.h>
#include <string.h>

#include "device/hca/adapter.h"
#include "device/hca/pkey.h"

enum {
	ODP_SUPPORT_FLUSH = 1 << 6,
	ODP_SUPPORT_ATOMIC_WRITE = 1 << 7,
	ODP_MESSAGES = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
};

const struct vb_model_info vb_models[] = {
	[VB_MODEL_MLX5] = {
		.name = VB_ADAPTER_PREFIX,
		.board_id = "VERBATIM_MLX5",
		.firmware = "20.39.1002",
		.vendor_id = 0x02c9,
		.part_id = 4123,
		.mlx5 = true,
		.odp_ud = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_SRQ_RECV,
		.max_sgl_rd = 3,
	},
	[VB_MODEL_GENERIC] = {
		.name = "vb",
		.board_id = "VERBATIM_GENERIC",
		.firmware = "1.0.0",
		.vendor_id = 0x027662, /* a locally administered OUI, which spells "vb" */
		.part_id = 1,
		.srq_resize = true,
		.sqd = true,
		.flush = true,
		.atomic_write = true,
		.zero_based_regions = true,
		.odp_uc = ODP_MESSAGES | IBV_ODP_SUPPORT_WRITE,
		.odp_ud = ODP_MESSAGES,
	},
};

static void query_basics(const struct vb_adapter *adapter, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){
		.node_guid = vb_node_guid(vb_adapter_port(adapter, 1)),
		.sys_image_guid = vb_system_guid(vb_adapter_port(adapter, 1)),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = adapter->model->vendor_id,
		.vendor_part_id = adapter->model->part_id,
		.max_qp = VB_MAX_QP,
		.max_qp_wr = VB_MAX_QP_WR,
		.device_cap_flags = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
				    IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_RC_RNR_NAK_GEN |
				    (adapter->model->srq_resize ? IBV_DEVICE_SRQ_RESIZE : 0) |
				    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		.max_sge = VB_MAX_SGE,
		.max_sge_rd = VB_MAX_SGE,
		.max_cq = VB_MAX_CQ,
		.max_cqe = VB_MAX_CQE,
		.max_mr = VB_MAX_KEYS,
		.max_pd = VB_MAX_PD,
		.max_qp_rd_atom = VB_MAX_RD_ATOMIC,
		.max_res_rd_atom = VB_MAX_RD_ATOMIC * VB_MAX_QP,
		.max_qp_init_rd_atom = VB_MAX_RD_ATOMIC,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = VB_MAX_KEYS,
		.max_mcast_grp = VB_MAX_MCAST_GROUPS,
		.max_mcast_qp_attach = VB_MAX_MCAST_QPS,
		.max_total_mcast_qp_attach = VB_MAX_MCAST_GROUPS * VB_MAX_MCAST_QPS,
		.max_ah = INT32_MAX,
		.max_srq = VB_MAX_SRQ,
		.max_srq_wr = VB_MAX_SRQ_WR,
		.max_srq_sge = VB_MAX_SRQ_SGE,
		.max_pkeys = vb_pkey_table_length(vb_adapter_port(adapter, 1)),
		.local_ca_ack_delay = 16,
		.phys_port_cnt = adapter->port_count,
	};
	snprintf(attr->fw_ver, sizeof(attr->fw_ver), "%s", adapter->model->firmware);
}

static void query_raw_ethernet(struct ibv_device_attr_ex *attr)
{
	attr->orig_attr.device_cap_flags |=
		IBV_DEVICE_MANAGED_FLOW_STEERING | IBV_DEVICE_RAW_IP_CSUM;
	attr->raw_packet_caps = IBV_RAW_PACKET_CAP_IP_CSUM;
	attr->tso_caps = (struct ibv_tso_caps){ VB_MAX_TSO, 1 << IBV_QPT_RAW_PACKET };
	attr->packet_pacing_caps =
		(struct ibv_packet_pacing_caps){ 1, VB_MAX_PACING_KBPS, 1 << IBV_QPT_RAW_PACKET };
	attr->max_wq_type_rq = VB_MAX_QP;
	attr->rss_caps = (struct ibv_rss_caps){
		.supported_qpts = 1 << IBV_QPT_RAW_PACKET,
		.max_rwq_indirection_tables = VB_MAX_RSS_TABLES,
		.max_rwq_indirection_table_size = VB_MAX_RSS_TABLE,
		.rx_hash_fields_mask = VB_RSS_FIELDS,
		.rx_hash_function = IBV_RX_HASH_FUNC_TOEPLITZ,
	};
}

void vb_query_device(const struct vb_adapter *adapter, struct ibv_device_attr_ex *attr)
{
	const struct vb_model_info *model = adapter->model;
	const uint32_t odp_reliable = ODP_MESSAGES | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
				      IBV_ODP_SUPPORT_ATOMIC |
				      (model->flush ? ODP_SUPPORT_FLUSH : 0) |
				      (model->atomic_write ? ODP_SUPPORT_ATOMIC_WRITE : 0);

	memset(attr, 0, sizeof(*attr));
	query_basics(adapter, &attr->orig_attr);
	if (adapter->ethernet)
		query_raw_ethernet(attr);
	attr->device_cap_flags_ex = attr->orig_attr.device_cap_flags;
	attr->odp_caps = (struct ibv_odp_caps){
		.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
		.per_transport_caps = { odp_reliable, model->odp_uc, model->odp_ud },
	};
	attr->xrc_odp_caps = odp_reliable & ~IBV_ODP_SUPPORT_RECV;
	attr->completion_timestamp_mask = INT64_MAX;
	attr->hca_core_clock = VB_CLOCK_KHZ;
	attr->tm_caps = (struct ibv_tm_caps){
		.max_rndv_hdr_size = VB_MAX_RNDV_HEADER,
		.max_num_tags = VB_MAX_TAGS,
		.flags = IBV_TM_CAP_RC,
		.max_ops = VB_MAX_TAG_OPS,
		.max_sge = 1,
	};
	attr->cq_mod_caps = (struct ibv_cq_moderation_caps){ UINT16_MAX, VB_MAX_CQ_PERIOD };
	attr->max_dm_size = VB_MAX_DM_BYTES;
	attr->phys_port_cnt_ex = adapter->port_count;
}
