/* SPDX-License-Identifier: BSD-2-Clause */
/* What rdma-core added to librdmacm after release 44, whose headers may be the ones installed. */
#ifndef VB_RDMACM_COMPAT_H
#define VB_RDMACM_COMPAT_H

#include <rdma/rdma_cma.h>
#include <sys/epoll.h>

enum {
	VB_CM_EVENT_ADDRINFO_RESOLVED = RDMA_CM_EVENT_TIMEWAIT_EXIT + 1,
	VB_CM_EVENT_ADDRINFO_ERROR,
	VB_CM_EVENT_USER,
};

#ifndef RAI_SA
#define RAI_SA 0x10
#define RAI_DNS 0x20
#endif

int rdma_resolve_addrinfo(struct rdma_cm_id *id, const char *node, const char *service,
			  const struct rdma_addrinfo *hints);
int rdma_query_addrinfo(struct rdma_cm_id *id, struct rdma_addrinfo **info);
/* The event carries @arg in the first bytes of its param. */
int rdma_write_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type event, int status,
			uint64_t arg);

int repoll_create(int flags);
int repoll_ctl(int epfd, int op, int fd, struct epoll_event *event);
int repoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout);

#endif
