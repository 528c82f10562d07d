/* SPDX-License-Identifier: BSD-2-Clause */
/* What --check needs of the transport, beside its hooks. */
#ifndef VB_DEVICE_TRANSPORT_INSPECT_H
#define VB_DEVICE_TRANSPORT_INSPECT_H

#include "device/hca/hooks.h"
#include "device/mem/access.h"
#include "device/transport/qp_context.h"

/* Sends what waits in the send queue, and releases the QP's lock, which the caller has. */
void vb_qp_run_and_unlock(struct vb_qp *qp);
/* The name of a kind of send request. */
const char *vb_wr_name(enum vb_wr_op op);
/* Whether its scatter list is written, rather than read. */
bool vb_wr_lands_here(enum vb_wr_op op);

#endif
