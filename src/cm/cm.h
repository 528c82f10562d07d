/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection manager, below librdmacm and the kernel's rdma_cm. Their headers give the same
 * names to different types, so this one uses neither's; they number events and port spaces alike.
 * An id names one end of a connection by a socket address. Every function that fails returns an
 * explained negative errno.
 */
#ifndef VB_CM_CM_H
#define VB_CM_CM_H

#include <infiniband/sa.h>

#include "cm/address.h"
#include "util/fork.h"

struct vb_adapter;
struct vb_cm_id;
struct vb_cm_membership;

/* What one end tells the other. Datagrams use the private data and the last two. */
struct vb_cm_param {
	const void *private_data;
	uint8_t private_data_len;
	uint8_t responder_resources, initiator_depth;
	uint8_t flow_control, retry_count, rnr_retry_count, srq;
	uint32_t qp_num;
	uint32_t qkey; /* in a reply, 0 means that of the port space */
};

/* Between that and either struct rdma_conn_param. */
#define VB_COPY_CONN_PARAM(to, from)                                     \
	do {                                                             \
		(to)->private_data = (from)->private_data;               \
		(to)->private_data_len = (from)->private_data_len;       \
		(to)->responder_resources = (from)->responder_resources; \
		(to)->initiator_depth = (from)->initiator_depth;         \
		(to)->flow_control = (from)->flow_control;               \
		(to)->retry_count = (from)->retry_count;                 \
		(to)->rnr_retry_count = (from)->rnr_retry_count;         \
		(to)->srq = (from)->srq;                                 \
		(to)->qp_num = (from)->qp_num;                           \
	} while (0)

struct vb_cm_event {
	int type; /* RDMA_CM_EVENT_* */
	int status;
	struct vb_cm_param param; /* its private data lives only as long as the handler runs */
	bool has_ah_attr;	  /* a service or a group for datagrams has been found */
	struct ibv_ah_attr ah_attr;
	struct ibv_ece ece;
	/* CONNECT_REQUEST: the new id, and where the handler stores that id's context. */
	struct vb_cm_id *request;
	void **request_context;
	/* MULTICAST_JOIN and MULTICAST_ERROR: what vb_cm_join() was given. */
	const union cm_address *group;
	void *group_context;
};

/*
 * Runs under the manager's lock, so it only queues the event. If it fails for a request, the new
 * id is gone and the requester will ask again.
 */
typedef int vb_cm_handler(void *context, const struct vb_cm_event *event);

struct vb_cm_route {
	union cm_address source, destination;
	struct ibv_sa_path_rec path; /* with an adapter, its GIDs and its P_Key are set */
	enum ibv_qp_type qp_type;
	const struct vb_adapter *adapter; /* NULL until it has one */
	uint8_t port_num;
	bool has_path;
};

enum vb_cm_option {
	VB_CM_TOS,
	VB_CM_REUSEADDR,
	VB_CM_AFONLY,
	VB_CM_ACK_TIMEOUT,
	VB_CM_MIN_RNR_TIMER,
};

/* Starts the manager unless it runs. It keeps the device for the rest of the process's life. */
int vb_cm_start(void);
/*
 * A kernel disconnects for a process that exits. Members of the fabric see us go, but other hosts
 * must be told. This waits a moment for their answers, and raises no event.
 */
void vb_cm_bid_farewell(void);

int vb_cm_create_id(unsigned int ps, enum ibv_qp_type qp_type, vb_cm_handler *handler,
		    void *context, struct vb_cm_id **id);
/* Rejects or disconnects as the state asks. The handler is not called after this returns. */
void vb_cm_destroy_id(struct vb_cm_id *id);
void vb_cm_query(struct vb_cm_id *id, struct vb_cm_route *route);
int vb_cm_set_option(struct vb_cm_id *id, enum vb_cm_option option, int value);

int vb_cm_bind(struct vb_cm_id *id, const struct sockaddr *address);
int vb_cm_listen(struct vb_cm_id *id);
/* @source may be NULL. */
int vb_cm_resolve_addr(struct vb_cm_id *id, const struct sockaddr *source,
		       const struct sockaddr *destination);
int vb_cm_resolve_route(struct vb_cm_id *id, unsigned int timeout_ms);
/* In place of that: the caller has asked the subnet administrator. */
int vb_cm_set_path(struct vb_cm_id *id, const struct ibv_sa_path_rec *path);

int vb_cm_connect(struct vb_cm_id *id, const struct vb_cm_param *param, const struct ibv_ece *ece);
/* What vb_cm_accept() would say to the id's state and to @param's private data. */
int vb_cm_may_accept(struct vb_cm_id *id, const struct vb_cm_param *param);
int vb_cm_accept(struct vb_cm_id *id, const struct vb_cm_param *param, const struct ibv_ece *ece);
int vb_cm_reject(struct vb_cm_id *id, uint16_t reason, const void *data, size_t length);
/* The requester's answer to CONNECT_RESPONSE, once its QP is ready. */
int vb_cm_establish(struct vb_cm_id *id);
/* Data has arrived, so the connection stands, whatever became of the RTU. */
int vb_cm_notify_established(struct vb_cm_id *id);
/* The same, for a caller to whom it is no error if the RTU has come. */
void vb_cm_data_arrived(struct vb_cm_id *id);
/* Returns 1 if the id has yet to get an event for it, and 0 if it is over already. */
int vb_cm_disconnect(struct vb_cm_id *id);

/* The attributes that take the id's QP to @attr->qp_state. */
int vb_cm_init_qp_attr(struct vb_cm_id *id, struct ibv_qp_attr *attr, int *mask);

/*
 * A MULTICAST_JOIN or a MULTICAST_ERROR follows, and after the first there may be one of the
 * second.
 * @join_state has the bits of an MCMemberRecord. The caller attaches its QP.
 */
int vb_cm_join(struct vb_cm_id *id, const struct sockaddr *group, uint8_t join_state, void *context,
	       struct vb_cm_membership **membership);
/* NULL if it has none. */
struct vb_cm_membership *vb_cm_find_membership(struct vb_cm_id *id, const struct sockaddr *group);
/* It has no more events after this returns. Destroying an id ends its memberships too. */
void vb_cm_leave(struct vb_cm_membership *membership);

#endif
