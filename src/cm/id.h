/* SPDX-License-Identifier: BSD-2-Clause */
/* An id, as the files of the manager see it. All under the manager's lock. */
#ifndef VB_CM_ID_H
#define VB_CM_ID_H

#include "cm/cm.h"
#include "cm/conn.h"
#include "cm/port.h"
#include "device/hca/resource.h"

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_ADDR_RESOLVED,
	ID_ROUTE_QUERY,
	ID_ROUTE_RESOLVED,
	ID_LISTENING,
	ID_CONNECTING, /* and ever after: from here on, the connection has the state */
	ID_REMOVED,    /* with its adapter */
};

struct vb_cm_id {
	enum id_state state;
	enum rdma_port_space ps;
	enum ibv_qp_type qp_type;
	vb_cm_handler *handler;
	void *context;

	struct cm_binding binding;
	union cm_address source, destination;
	const struct vb_adapter *adapter; /* NULL until it has a port */
	vb_port_t port;
	bool has_path;
	struct ibv_sa_path_rec path;	 /* its GIDs are set before the rest */
	struct route_query *route_query; /* while an external subnet administrator is asked */
	struct vb_list memberships;
	struct cm_conn *conn;
	uint64_t grace_ends; /* for requests that come before it listens */

	uint8_t tos, ack_timeout;
	uint8_t min_rnr_timer; /* 0 means 655 ms, and is Linux's default */
	bool has_tos, has_ack_timeout;
	struct vb_list link;
	struct vb_cm_resource *record; /* for `status`; may be NULL */
};

#define ID_WITH_DEVICE "resolved, or bound to the device's address, which no wildcard is"

/* registry.c: all ids of the process. */
void ids_reset(void);
void id_enlist(struct vb_cm_id *id);
void id_unlist(struct vb_cm_id *id);
/* Changes its state, and brings its record up to date. */
void id_enter(struct vb_cm_id *id, enum id_state state);
/* Ends those whose adapter has been unplugged, and tells their owners. */
void ids_review_adapters(void);

/* paths.c and multicast.c: for an id that ends. */
void id_cancel_route(struct vb_cm_id *id);
void id_leave_groups(struct vb_cm_id *id);

/* multicast.c: all memberships of the process. */
void memberships_reset(void);
/* Ends those that the subnet administrator has forgotten, and tells their owners. */
void memberships_review(void);

/* Returns an explained -EINVAL: the call needs an id that is @needed. */
int id_refuse_state(const struct vb_cm_id *id, const char *needed);

/* The service id that @address means to @id. */
uint64_t id_service(const struct vb_cm_id *id, const union cm_address *address);
uint32_t id_qkey(const struct vb_cm_id *id);
/* Whether it is in that @state; if not, as id_refuse_state(). */
int id_require(const struct vb_cm_id *id, enum id_state state);
void id_report(struct vb_cm_id *id, enum rdma_cm_event_type type, int status);

/* For struct cm_conn_user. */
void id_record(void *owner);
void id_report_silence(void *owner);
int id_receive_request(struct cm_conn *conn, const struct cm_message *message);
void id_receive_event(void *owner, enum rdma_cm_event_type type, int status,
		      const struct cm_message *message);

#endif
