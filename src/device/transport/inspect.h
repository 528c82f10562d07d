/* SPDX-License-Identifier: BSD-2-Clause */
/* Where --check looks into the data path. Without it there is no auditor. */
#ifndef VB_DEVICE_TRANSPORT_INSPECT_H
#define VB_DEVICE_TRANSPORT_INSPECT_H

#include "device/mem/access.h"
#include "device/transport/qp.h"

/* Each is called under the QP's lock. */
struct vb_check_hooks {
	/*
	 * The requests from @first on have been posted. Returns true to have them wait for
	 * vb_qp_run_and_unlock(), for the QP's task, or for whatever else moves the queue.
	 */
	bool (*posted)(struct vb_qp *qp, uint32_t first);
	/* A receive has its data and its completion, which is about to show. */
	void (*received)(struct vb_qp *qp, const struct vb_cqe *entry);
	/* A peer's request is about to use this memory. */
	void (*accessing)(const struct access *access);
	/* The QP is about to discard its work, and those of its completions that are unpolled. */
	void (*resetting)(struct vb_qp *qp);
	/* The same for an SRQ, with no lock. */
	void (*destroying)(struct vb_srq *srq);
};

/* Set once, before the device is first started. */
extern const struct vb_check_hooks *vb_check_hooks;

/* Sends what waits in the send queue, and releases the QP's lock, which the caller has. */
void vb_qp_run_and_unlock(struct vb_qp *qp);
/* The name of a kind of send request. */
const char *vb_wr_name(enum vb_wr_op op);
/* Whether its scatter list is written, rather than read. */
bool vb_wr_lands_here(enum vb_wr_op op);

#endif
