/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What stands behind the kernel's rdma_cm ids. The protocol is the connection manager's (cm/cm.h),
 * as it is for librdmacm: this queues its events, takes the QP along, and calls the handlers.
 */
#ifndef VB_KERNEL_CMA_ID_H
#define VB_KERNEL_CMA_ID_H

#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "cm/cm.h"
#include "kernel/linux/runtime.h"

#pragma GCC visibility push(hidden)

struct kernel_id {
	struct rdma_cm_id id;
	struct vb_cm_id *cm;
	struct sa_path_rec path;
	struct rdma_ucm_ece ece;
	bool has_connection;
	u32 qkey; /* 0 until one is settled */

	struct mutex handler_mutex;
	bool silenced; /* under that: it is being destroyed, or its adapter has gone */
	pthread_mutex_t qp_mutex;

	/* Under the lock of events.c. */
	struct list_head events;
	struct work_struct work;
	unsigned int references; /* its owner's, and one for each queueing of its work */
	bool announced;		 /* false while it is a request that its listener has yet to show */
};

static inline struct kernel_id *to_kernel_id(struct rdma_cm_id *id)
{
	return container_of(id, struct kernel_id, id);
}

/* The first statement of a call that may sleep in Linux. */
#define SLEEPING_CALL() \
	might_sleep();  \
	VB_CALL()

/* id.c */
struct kernel_id *id_alloc(enum rdma_ucm_port_space ps, enum ib_qp_type qp_type);
/* Brings the public addresses, route and device up to date. */
void id_refresh(struct kernel_id *id);
/* Whether the caller is the id's handler, for which the current call would never return. */
bool id_would_deadlock(struct kernel_id *id, const char *advice);

/* events.c */
vb_cm_handler queue_event;
void events_init(struct kernel_id *id);
/* Takes back the events of that membership that have not been delivered. */
void withdraw_join(struct kernel_id *id, const struct sockaddr *group);
/* For an id that has been silenced. Also ends the requests that it has not shown. */
void id_destroy(struct kernel_id *id);

/* connect.c. The first is the requester's side of a reply. */
int complete_connection(struct kernel_id *id);
int qp_fail(struct kernel_id *id);
int settle_qkey(struct kernel_id *id, u32 qkey);

#pragma GCC visibility pop

#endif
