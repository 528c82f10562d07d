/* SPDX-License-Identifier: BSD-2-Clause */
/* Records of objects that the data path has no use for. They are in the pool only to be listed. */
#ifndef VB_DEVICE_HCA_RESOURCE_H
#define VB_DEVICE_HCA_RESOURCE_H

#include <netinet/in.h>

#include "device/hca/adapter.h"
#include "device/hca/pool.h"

/* Of a POOL_PD or a POOL_CONTEXT, and the start of a POOL_CM_ID. */
struct vb_resource {
	uint32_t number;  /* not 0 */
	uint32_t adapter; /* its vb_adapter::index */
};

/* Linux's enum rdma_cm_state. */
enum vb_cm_state {
	VB_CM_STATE_IDLE = 0,
	VB_CM_STATE_ADDR_RESOLVED = 2,
	VB_CM_STATE_ROUTE_QUERY = 3,
	VB_CM_STATE_ROUTE_RESOLVED = 4,
	VB_CM_STATE_CONNECT,
	VB_CM_STATE_ADDR_BOUND = 7,
	VB_CM_STATE_LISTEN,
	VB_CM_STATE_DEVICE_REMOVAL,
};

struct vb_cm_resource {
	struct vb_resource resource;
	uint32_t qpn;
	uint16_t port_space, port;
	uint8_t port_num, qp_type;
	uint8_t state;				 /* enum vb_cm_state */
	uint8_t connection;			 /* enum cm_state, in VB_CM_STATE_CONNECT */
	struct sockaddr_in6 source, destination; /* or a struct sockaddr_in, or zeros */
};

/* Needs a started device. @adapter may be NULL. Returns NULL if there is no memory. */
struct vb_resource *vb_resource_add(enum pool_kind kind, const struct vb_adapter *adapter,
				    uint32_t number);
/* Not for one that a forked child has inherited. Takes NULL. */
void vb_resource_remove(struct vb_resource *resource);

#endif
