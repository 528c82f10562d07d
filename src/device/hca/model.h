/* SPDX-License-Identifier: BSD-2-Clause */
/* What kind of card an adapter is, and its limits. */
#ifndef VB_DEVICE_HCA_MODEL_H
#define VB_DEVICE_HCA_MODEL_H

#include <infiniband/verbs.h>

#include "util/settings.h"

enum {
	VB_COMP_VECTORS = 4,
	VB_CLOCK_KHZ = 1000000,

	VB_MAX_QP = 1 << 18,
	VB_MAX_QP_WR = 1 << 15,
	VB_MAX_SGE = 30,
	VB_MAX_REQUEST_SGE = 63, /* what a driver may grant beyond that */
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
	VB_MAX_TSO = 256 << 10,
	VB_MAX_TSO_HEADER = 512,
	VB_MAX_PACING_KBPS = 200000000, /* the port's rate */
	VB_MAX_CQ_PERIOD = 4095,	/* microseconds */
};

struct vb_model_info {
	const char *name; /* of an adapter, up to its number */
	const char *board_id;
	const char *firmware;
	uint32_t vendor_id, part_id;
	bool mlx5; /* it has direct verbs, and the rules of libmlx5 and of Linux's mlx5_ib */

	/* What the standard offers, and a ConnectX lacks. */
	bool srq_resize;
	bool sqd; /* by ibv_modify_qp() */
	bool flush, atomic_write;
	bool zero_based_regions; /* over the program's memory */

	uint32_t odp_uc, odp_ud; /* IBV_ODP_SUPPORT_* */
	uint32_t max_sgl_rd;	 /* as in struct ib_device_attr */
};

/* Whose rules an object follows, where those of drivers differ. */
enum vb_driver {
	VB_DRIVER_GENERIC, /* or none, as with DEVX */
	VB_DRIVER_LIBMLX5,
	VB_DRIVER_MLX5_IB,
};

extern const struct vb_model_info vb_models[];

struct vb_adapter;

/* Fills the whole struct, of the size that this build's <infiniband/verbs.h> gives it. */
void vb_query_device(const struct vb_adapter *adapter, struct ibv_device_attr_ex *attr);

#endif
