/* SPDX-License-Identifier: BSD-2-Clause */
/* Path records: what the built-in subnet administrator says of a route, and their two forms. */
#ifndef VB_MGMT_PATH_RECORD_H
#define VB_MGMT_PATH_RECORD_H

#include <infiniband/sa.h>

#include "fabric/route.h"

/* The components of a query. */
enum {
	VB_PATH_SERVICE_ID = 3 << 0,
	VB_PATH_DGID = 1 << 2,
	VB_PATH_SGID = 1 << 3,
	VB_PATH_DLID = 1 << 4,
	VB_PATH_SLID = 1 << 5,
	VB_PATH_RAW_TRAFFIC = 1 << 6,
	VB_PATH_FLOW_LABEL = 1 << 8,
	VB_PATH_HOP_LIMIT = 1 << 9,
	VB_PATH_TRAFFIC_CLASS = 1 << 10,
	VB_PATH_REVERSIBLE = 1 << 11,
	VB_PATH_NUMB_PATH = 1 << 12,
	VB_PATH_PKEY = 1 << 13,
	VB_PATH_QOS_CLASS = 1 << 14,
	VB_PATH_SL = 1 << 15,
	VB_PATH_MTU_SELECTOR = 1 << 16,
	VB_PATH_RATE_SELECTOR = 1 << 18,
	VB_PATH_LIFE_TIME_SELECTOR = 1 << 20,
};

/* Fills in all but the GIDs and the P_Key, for the @route from one endport to the other. */
void vb_path_describe(const struct vb_path *route, uint32_t from, uint32_t to,
		      struct ibv_sa_path_rec *path);
/* The greatest enum ibv_rate that links of this vb_end_rate() carry, and the inverse. */
uint8_t vb_rate_code(unsigned int link_rate);
unsigned int vb_rate_of_code(uint8_t code);

/* The service id and the QoS class are only in the second form. */
void vb_path_pack(const struct ibv_sa_path_rec *path, struct ibv_path_record *record);
void vb_path_unpack(const struct ibv_path_record *record, struct ibv_sa_path_rec *path);

#endif
