/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's connection manager. */
#ifndef VERBATIM_KERNEL_RDMA_RDMA_CM_H
#define VERBATIM_KERNEL_RDMA_RDMA_CM_H

#include <rdma/ib_sa.h>

/* librdmacm has other functions of these names, and one program may call both. */
#define __KERNEL_SYMBOL(name) __asm__("kernel_" #name)

enum rdma_cm_event_type {
	RDMA_CM_EVENT_ADDR_RESOLVED,
	RDMA_CM_EVENT_ADDR_ERROR,
	RDMA_CM_EVENT_ROUTE_RESOLVED,
	RDMA_CM_EVENT_ROUTE_ERROR,
	RDMA_CM_EVENT_CONNECT_REQUEST,
	RDMA_CM_EVENT_CONNECT_RESPONSE,
	RDMA_CM_EVENT_CONNECT_ERROR,
	RDMA_CM_EVENT_UNREACHABLE,
	RDMA_CM_EVENT_REJECTED,
	RDMA_CM_EVENT_ESTABLISHED,
	RDMA_CM_EVENT_DISCONNECTED,
	RDMA_CM_EVENT_DEVICE_REMOVAL,
	RDMA_CM_EVENT_MULTICAST_JOIN,
	RDMA_CM_EVENT_MULTICAST_ERROR,
	RDMA_CM_EVENT_ADDR_CHANGE,
	RDMA_CM_EVENT_TIMEWAIT_EXIT,
};

enum rdma_ucm_port_space {
	RDMA_PS_IPOIB = 0x0002,
	RDMA_PS_TCP = 0x0106,
	RDMA_PS_UDP = 0x0111,
	RDMA_PS_IB = 0x013f,
};

#define RDMA_IB_IP_PS_MASK 0xffffffffffff0000ULL
#define RDMA_IB_IP_PS_TCP ((u64)RDMA_PS_TCP << 16)
#define RDMA_IB_IP_PS_UDP ((u64)RDMA_PS_UDP << 16)
#define RDMA_IB_IP_PS_IB ((u64)RDMA_PS_IB << 16)
#define RDMA_MAX_PRIVATE_DATA 256

struct rdma_ucm_ece {
	u32 vendor_id, attr_mod;
};

struct rdma_dev_addr {
	struct net *net;
};

struct rdma_addr {
	struct sockaddr_storage src_addr, dst_addr;
	struct rdma_dev_addr dev_addr;
};

struct rdma_route {
	struct rdma_addr addr;
	struct sa_path_rec *path_rec;
	int num_pri_alt_paths;
};

struct rdma_conn_param {
	const void *private_data;
	u8 private_data_len;
	u8 responder_resources, initiator_depth;
	u8 flow_control, retry_count, rnr_retry_count;
	/* These two count only if the id has no QP. */
	u8 srq;
	u32 qp_num;
	u32 qkey;
};

struct rdma_ud_param {
	const void *private_data;
	u8 private_data_len;
	struct rdma_ah_attr ah_attr;
	u32 qp_num, qkey;
};

struct rdma_cm_event {
	enum rdma_cm_event_type event;
	int status;
	union {
		struct rdma_conn_param conn;
		struct rdma_ud_param ud;
	} param;
	struct rdma_ucm_ece ece;
};

struct rdma_cm_id;

/*
 * It runs in a workqueue under the id's handler lock, may sleep, and may call back in. It destroys
 * its id by returning nonzero, never by rdma_destroy_id(). A request comes with its new id, and
 * holds the listener's lock too.
 */
typedef int (*rdma_cm_event_handler)(struct rdma_cm_id *id, struct rdma_cm_event *event);

struct rdma_cm_id {
	struct ib_device *device;
	void *context;
	struct ib_qp *qp;
	rdma_cm_event_handler event_handler;
	struct rdma_route route;
	enum rdma_ucm_port_space ps;
	enum ib_qp_type qp_type;
	u32 port_num;
};

struct rdma_cm_id *rdma_create_id(struct net *net, rdma_cm_event_handler handler, void *context,
				  enum rdma_ucm_port_space ps, enum ib_qp_type qp_type)
	__KERNEL_SYMBOL(rdma_create_id);
#define rdma_create_user_id(...) rdma_create_id(&init_net, __VA_ARGS__)
/* Waits for a handler that runs. None runs afterwards. */
void rdma_destroy_id(struct rdma_cm_id *id) __KERNEL_SYMBOL(rdma_destroy_id);
void rdma_lock_handler(struct rdma_cm_id *id);
void rdma_unlock_handler(struct rdma_cm_id *id);

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr) __KERNEL_SYMBOL(rdma_bind_addr);
int rdma_listen(struct rdma_cm_id *id, int backlog) __KERNEL_SYMBOL(rdma_listen);
int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr,
		      const struct sockaddr *dst_addr, unsigned long timeout_ms)
	__KERNEL_SYMBOL(rdma_resolve_addr);
int rdma_resolve_route(struct rdma_cm_id *id, unsigned long timeout_ms)
	__KERNEL_SYMBOL(rdma_resolve_route);
int rdma_set_ib_path(struct rdma_cm_id *id, struct sa_path_rec *path_rec);

void rdma_set_service_type(struct rdma_cm_id *id, int tos);
int rdma_set_reuseaddr(struct rdma_cm_id *id, int reuse);
int rdma_set_afonly(struct rdma_cm_id *id, int afonly);
int rdma_set_ack_timeout(struct rdma_cm_id *id, u8 timeout);
int rdma_set_min_rnr_timer(struct rdma_cm_id *id, u8 min_rnr_timer);

int rdma_create_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr)
	__KERNEL_SYMBOL(rdma_create_qp);
void rdma_destroy_qp(struct rdma_cm_id *id) __KERNEL_SYMBOL(rdma_destroy_qp);
int rdma_init_qp_attr(struct rdma_cm_id *id, struct ib_qp_attr *attr, int *mask)
	__KERNEL_SYMBOL(rdma_init_qp_attr);

/* It takes the handler lock, so a handler calls the second. */
int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
	__KERNEL_SYMBOL(rdma_connect);
int rdma_connect_locked(struct rdma_cm_id *id, struct rdma_conn_param *param);
int rdma_connect_ece(struct rdma_cm_id *id, struct rdma_conn_param *param,
		     struct rdma_ucm_ece *ece);
/* With no @param it answers CONNECT_RESPONSE. If it fails, the peer is rejected. */
int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *param) __KERNEL_SYMBOL(rdma_accept);
int rdma_accept_ece(struct rdma_cm_id *id, struct rdma_conn_param *param, struct rdma_ucm_ece *ece);
int rdma_reject(struct rdma_cm_id *id, const void *private_data, u8 private_data_len, u8 reason)
	__KERNEL_SYMBOL(rdma_reject);
int rdma_notify(struct rdma_cm_id *id, enum ib_event_type event) __KERNEL_SYMBOL(rdma_notify);
int rdma_disconnect(struct rdma_cm_id *id) __KERNEL_SYMBOL(rdma_disconnect);

/* The id has no QP: the caller attaches its own. */
int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, u8 join_state, void *context)
	__KERNEL_SYMBOL(rdma_join_multicast);
void rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
	__KERNEL_SYMBOL(rdma_leave_multicast);

const char *rdma_event_msg(enum rdma_cm_event_type event);
const char *rdma_reject_msg(struct rdma_cm_id *id, int reason);
const void *rdma_consumer_reject_data(struct rdma_cm_id *id, struct rdma_cm_event *event,
				      u8 *length);
__be64 rdma_get_service_id(struct rdma_cm_id *id, struct sockaddr *addr);
void rdma_read_gids(struct rdma_cm_id *id, union ib_gid *sgid, union ib_gid *dgid);
int rdma_addr_size(const struct sockaddr *addr);
#define rdma_iw_cm_id(id) ((void)(id), (struct iw_cm_id *)NULL)

#endif
