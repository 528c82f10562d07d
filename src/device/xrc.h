/* SPDX-License-Identifier: BSD-2-Clause */
/* XRC targets. Any process of the domain may serve one, so its state is a file of the fabric. */
#ifndef VB_DEVICE_XRC_H
#define VB_DEVICE_XRC_H

#include "device/qp.h"

struct xrc_target;

/* Makes @qp a handle on target @qpn, or on a new one if that is 0. */
int xrc_target_open(struct vb_qp *qp, const struct vb_xrcd *xrcd, uint32_t qpn);
/* A view for a responder, which does not keep the target alive. NULL if there is no such target. */
struct xrc_target *xrc_target_view(uint32_t qpn);
/* For either. Takes NULL. */
void xrc_target_close(struct xrc_target *target);

int xrc_target_modify(struct xrc_target *target, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask);
void xrc_target_query(struct xrc_target *target, struct ibv_qp_attr *attr);
enum ibv_qp_state xrc_target_state(struct xrc_target *target);

/* Counts its changes. Never 0, but after the last handle was closed. */
uint32_t xrc_target_revision(struct xrc_target *target);
/* Counts the times that it has entered RTR. */
uint32_t xrc_target_connection(struct xrc_target *target);
bool xrc_target_serves(const struct xrc_target *target, const struct vb_srq *srq);
/* Moves it to ERR, and tells this process's handles. */
void xrc_target_fail(struct xrc_target *target, enum ibv_event_type event);

void xrc_reset(void);

#endif
