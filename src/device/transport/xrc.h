/* SPDX-License-Identifier: BSD-2-Clause */
/* XRC domains and targets. Any process of a domain may serve a target, so its state is a file. */
#ifndef VB_DEVICE_TRANSPORT_XRC_H
#define VB_DEVICE_TRANSPORT_XRC_H

#include "device/transport/qp.h"
#include "util/hash_table.h"

struct vb_xrcd {
	struct vb_hash_entry entry; /* its key names the domain throughout the fabric */
	uint32_t adapter_index;
	int fd; /* keeps the inode's number from being used again; or -1 */
};

struct xrc_target;

/* Makes @qp a handle on target @qpn, or on a new one if that is 0. */
int xrc_target_open(struct vb_qp *qp, const struct vb_xrcd *xrcd, uint32_t qpn);
/* The QP keeps a view. */
void xrc_target_close(struct vb_qp *qp);
/* A view does not keep the target alive. NULL if there is no such target. */
struct xrc_target *xrc_target_view(uint32_t qpn);
/* Gives up a view. Takes NULL. */
void xrc_target_put(struct xrc_target *target);

/* @av is NULL unless the change has an address. */
int xrc_target_modify(struct xrc_target *target, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask, const struct vb_av *av);
void xrc_target_query(struct xrc_target *target, struct ibv_qp_attr *attr);
struct vb_av xrc_target_av(struct xrc_target *target);
enum ibv_qp_state xrc_target_state(struct xrc_target *target);

/* Whether some process has a handle. Unless this one has, that takes a system call. */
bool xrc_target_lives(struct xrc_target *target);
bool xrc_target_is_unplugged(const struct xrc_target *target);
/* Counts its changes, from 1. */
uint32_t xrc_target_revision(struct xrc_target *target);
/* Counts the times that it has entered RTR. */
uint32_t xrc_target_connection(struct xrc_target *target);
bool xrc_target_serves(const struct xrc_target *target, const struct vb_srq *srq);
/* Moves it to ERR, and tells this process's handles. */
void xrc_target_fail(struct xrc_target *target, enum ibv_event_type event);

void xrc_reset(void);
void xrcd_reset(void);

#endif
