/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a program asks of its own QPs' rates: packet pacing, and a tree of scheduling elements. Only
 * payload counts, and a message leaves whole once its turn has come.
 */
#ifndef VB_DEVICE_TRANSPORT_RATE_LIMIT_H
#define VB_DEVICE_TRANSPORT_RATE_LIMIT_H

#include "util/compiler.h"

struct vb_qp;
struct vb_rate_limit;

enum vb_rate_role {
	VB_PACING,
	VB_REQUESTER_LEAF,
	VB_RESPONDER_LEAF,
	VB_RATE_ROLES
};

/* Where its ancestors have a limit, it gets its @share of that among its siblings that are busy. */
struct vb_rate {
	uint64_t most; /* bits a second, or 0 */
	uint32_t share;
};

/* It lives as long as its maker, a child or a QP has it. NULL without memory. */
struct vb_rate_limit *vb_rate_limit_create(struct vb_rate_limit *parent, struct vb_rate rate);
void vb_rate_limit_set(struct vb_rate_limit *limit, struct vb_rate rate);
bool vb_rate_limit_is_used(struct vb_rate_limit *limit);
void vb_rate_limit_put(struct vb_rate_limit *limit);

/* @limit may be NULL. */
void vb_qp_set_limit(struct vb_qp *qp, enum vb_rate_role role, struct vb_rate_limit *limit);
/* 0 ends it. Returns 0 or an explained negative errno. */
int vb_qp_set_pacing(struct vb_qp *qp, uint32_t kbps);

/* These need the QP's lock. If it may not send now, its work is scheduled for when it may. */
bool rate_limits_admit(struct vb_qp *qp, bool responds);
void rate_limits_charge(struct vb_qp *qp, bool responds, uint32_t bytes);
void rate_limits_reset(void);

#endif
