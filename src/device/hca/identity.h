/* SPDX-License-Identifier: BSD-2-Clause */
/* What the device says that it is. None of this needs the device to be started. */
#ifndef VB_DEVICE_HCA_IDENTITY_H
#define VB_DEVICE_HCA_IDENTITY_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
	VB_PORT = 1, /* the only one */
	VB_LID = 1,
	VB_PKEY_TABLE_LENGTH = 1,
	VB_DEFAULT_PKEY = 0xffff,
	VB_GID_TABLE_LENGTH = 8,
	VB_COMP_VECTORS = 4,
	VB_CLOCK_KHZ = 1000000,

	VB_MAX_QP = 1 << 18,
	VB_MAX_QP_WR = 1 << 15,
	VB_MAX_SGE = 30,
	VB_MAX_RECV_SGE = 32,
	VB_MAX_CQ = 1 << 24,
	VB_MAX_CQE = (1 << 22) - 1,
	VB_MAX_KEYS = 1 << 20,
	VB_MAX_PD = 1 << 23,
	VB_MAX_RD_ATOMIC = 16,
	VB_MAX_SRQ = 1 << 17,
	VB_MAX_SRQ_WR = (1 << 15) - 1,
	VB_MAX_SRQ_SGE = 31,
	VB_MAX_MESSAGE = 1 << 30,
	VB_MAX_MCAST_GROUPS = 1 << 13,
	VB_MAX_MCAST_QPS = 240,
	VB_MAX_DM_BYTES = 128 << 10,
	VB_MAX_TAGS = 127,
	VB_MAX_TAG_OPS = 1 << 15,
	VB_MAX_RNDV_HEADER = 64,
	VB_MAX_RSS_TABLE = 2048, /* entries */
	VB_MAX_RSS_TABLES = 1 << 16,
	VB_RSS_KEY_BYTES = 40,
	VB_RSS_FIELDS = 0xff, /* IBV_RX_HASH_*: addresses of IPv4 and IPv6, ports of TCP and UDP */
	VB_MAX_FRAME = 9216,
};

struct vb_model_info {
	const char *name;
	const char *board_id;
	const char *firmware;
	uint32_t vendor_id, part_id;
	bool direct_verbs;
};

const struct vb_model_info *vb_model(void);
bool vb_is_ethernet(void);
__be64 vb_node_guid(void);
void vb_mac_address(uint8_t mac[6]);
enum ibv_mtu vb_active_mtu(void);

/* Both fill the whole struct, of the size that this build's <infiniband/verbs.h> gives it. */
void vb_query_device(struct ibv_device_attr_ex *attr);
void vb_query_port(struct ibv_port_attr *attr);

/* Returns 0, -ENODATA for an empty slot (zeros in @entry), or -EINVAL past the table's end. */
int vb_query_gid(uint32_t index, struct ibv_gid_entry *entry);

/* The index of @gid in the table, or -ENOENT. */
int vb_find_gid(const union ibv_gid *gid);

#endif
