// SPDX-License-Identifier: BSD-2-Clause
/* What the device says that it is. */
#include "device/hca/identity.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "device/hca/hooks.h"
#include "fabric/counters.h"
#include "link/roce/address.h"
#include "link/roce/wire.h"
#include "util/settings.h"

enum {
	LOOPBACK_IFINDEX = 1, /* in every network namespace */
	WIDTH_4X = 2,
	SPEED_HDR = 64,
	PHYSICAL_POLLING = 2,
	PHYSICAL_LINK_UP = 5,
	ODP_SUPPORT_FLUSH = 1 << 6,
	ODP_SUPPORT_ATOMIC_WRITE = 1 << 7,
};

static const struct vb_model_info models[] = {
	[VB_MODEL_MLX5] = { "mlx5_0", "VERBATIM_MLX5", "20.39.1002", 0x02c9, 4123, true },
	/* The vendor is a locally administered OUI, which spells "vb". */
	[VB_MODEL_GENERIC] = { "vb0", "VERBATIM_GENERIC", "1.0.0", 0x027662, 1, false },
};

/* A locally administered address. The GUID is its EUI-64, and so the link-local GID is too. */
static const uint8_t mac_address[6] = { 0x02, 0x76, 0x62, 0x00, 0x00, 0x01 };

static const union ibv_gid gids[] = {
	{ .raw = { 0xfe, 0x80, [8] = 0x00, 0x76, 0x62, 0xff, 0xfe, 0x00, 0x00, 0x01 } },
	{ .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
};

const struct vb_model_info *vb_model(void)
{
	return &models[vb_settings()->model];
}

bool vb_is_ethernet(void)
{
	return vb_settings()->link_layer == VB_LINK_ETHERNET;
}

__be64 vb_node_guid(void)
{
	uint8_t mac[6];
	__be64 guid;

	vb_mac_address(mac);
	memcpy(&guid, (uint8_t[]){ mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] },
	       sizeof(guid));
	return guid;
}

void vb_mac_address(uint8_t mac[6])
{
	const struct in6_addr *address = vb_address();
	uint32_t host = 0;

	memcpy(mac, mac_address, sizeof(mac_address));
	if (!address)
		return;
	/* Hosts must differ, so its end is the IPv4 address, or a digest of the IPv6 one. */
	for (size_t i = roce_is_ipv4(address) ? 3 : 0; i < ARRAY_SIZE(address->s6_addr32); i++)
		host = host * 31 + address->s6_addr32[i];
	memcpy(mac + sizeof(mac_address) - sizeof(host), &host, sizeof(host));
}

static uint32_t gid_count(void)
{
	return vb_is_ethernet() ? 2 : 1;
}

/* An --address is at index 0, where programs look by default, and at Soft-RoCE's index 1. */
static const union ibv_gid *gid_at(uint32_t index, union ibv_gid *room)
{
	return vb_address() ? memcpy(room, vb_address(), sizeof(*room)) : &gids[index];
}

static uint32_t interface_index(void)
{
	if (vb_address_interface())
		return vb_address_interface()->index;
	return vb_is_ethernet() ? LOOPBACK_IFINDEX : 0;
}

int vb_query_gid(uint32_t index, struct ibv_gid_entry *entry)
{
	union ibv_gid room;

	*entry = (struct ibv_gid_entry){ 0 };
	if (index >= gid_count())
		return index < VB_GID_TABLE_LENGTH ? -ENODATA : -EINVAL;
	*entry = (struct ibv_gid_entry){
		.gid = *gid_at(index, &room),
		.gid_index = index,
		.port_num = VB_PORT,
		.gid_type = vb_is_ethernet() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
		.ndev_ifindex = interface_index(),
	};
	return 0;
}

int vb_find_gid(const union ibv_gid *gid)
{
	union ibv_gid room;

	for (uint32_t index = gid_count(); index--;)
		if (!memcmp(gid, gid_at(index, &room), sizeof(*gid)))
			return (int)index;
	return -ENOENT;
}

enum ibv_mtu vb_active_mtu(void)
{
	return IBV_MTU_256 + __builtin_ctz(vb_address_mtu() / 256);
}

static void query_basics(struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){
		.node_guid = vb_node_guid(),
		.sys_image_guid = vb_node_guid(),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = vb_model()->vendor_id,
		.vendor_part_id = vb_model()->part_id,
		.max_qp = VB_MAX_QP,
		.max_qp_wr = VB_MAX_QP_WR,
		.device_cap_flags = IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_PORT_ACTIVE_EVENT |
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC |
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
		.max_pkeys = VB_PKEY_TABLE_LENGTH,
		.local_ca_ack_delay = 16,
		.phys_port_cnt = 1,
	};
	snprintf(attr->fw_ver, sizeof(attr->fw_ver), "%s", vb_model()->firmware);
}

static void query_raw_ethernet(struct ibv_device_attr_ex *attr)
{
	attr->orig_attr.device_cap_flags |= IBV_DEVICE_MANAGED_FLOW_STEERING;
	attr->max_wq_type_rq = VB_MAX_QP;
	attr->rss_caps = (struct ibv_rss_caps){
		.supported_qpts = 1 << IBV_QPT_RAW_PACKET,
		.max_rwq_indirection_tables = VB_MAX_RSS_TABLES,
		.max_rwq_indirection_table_size = VB_MAX_RSS_TABLE,
		.rx_hash_fields_mask = VB_RSS_FIELDS,
		.rx_hash_function = IBV_RX_HASH_FUNC_TOEPLITZ,
	};
}

void vb_query_device(struct ibv_device_attr_ex *attr)
{
	const uint32_t odp_messages =
		IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
	const uint32_t odp_reliable = odp_messages | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
				      IBV_ODP_SUPPORT_ATOMIC | ODP_SUPPORT_FLUSH |
				      ODP_SUPPORT_ATOMIC_WRITE;

	memset(attr, 0, sizeof(*attr));
	query_basics(&attr->orig_attr);
	if (vb_is_ethernet())
		query_raw_ethernet(attr);
	attr->device_cap_flags_ex = attr->orig_attr.device_cap_flags;
	attr->odp_caps = (struct ibv_odp_caps){
		.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
		.per_transport_caps = { odp_reliable, odp_messages | IBV_ODP_SUPPORT_WRITE,
					odp_messages },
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
	attr->max_dm_size = VB_MAX_DM_BYTES;
	attr->phys_port_cnt_ex = 1;
}

void vb_query_port(struct ibv_port_attr *attr)
{
	uint64_t counters[VB_COUNTER_COUNT] = { 0 };

	vb_counters_read(counters, NULL);
	memset(attr, 0, sizeof(*attr));
	attr->state = IBV_PORT_ACTIVE;
	attr->max_mtu = IBV_MTU_4096;
	attr->active_mtu = vb_active_mtu();
	attr->gid_tbl_len = VB_GID_TABLE_LENGTH;
	attr->port_cap_flags = IBV_PORT_CM_SUP;
	attr->max_msg_sz = VB_MAX_MESSAGE;
	attr->qkey_viol_cntr = vb_min(counters[VB_COUNT_QKEY_VIOLATIONS], UINT16_MAX);
	attr->pkey_tbl_len = VB_PKEY_TABLE_LENGTH;
	attr->active_width = WIDTH_4X;
	attr->active_speed = SPEED_HDR;
	attr->phys_state = PHYSICAL_LINK_UP;
	if (fault_port_is_down()) {
		attr->state = IBV_PORT_DOWN;
		attr->phys_state = PHYSICAL_POLLING;
	}
	if (vb_is_ethernet()) {
		attr->link_layer = IBV_LINK_LAYER_ETHERNET;
		attr->port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
		attr->flags = IBV_QPF_GRH_REQUIRED;
	} else {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->lid = attr->sm_lid = VB_LID;
		attr->max_vl_num = 3; /* four lanes */
		attr->subnet_timeout = 18;
	}
}
