/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Guests: responders that no program made. A DCT has one for each initiator that has come, and
 * an XRC target has one in each process whose SRQs it feeds. Each is a QP with no number or queue
 * of its own, so that the ordinary responder serves it.
 */
#ifndef VB_DEVICE_GUEST_H
#define VB_DEVICE_GUEST_H

#include "device/qp.h"
#include "link/channel.h"

/* The guest for a request, made if need be; or NULL, and the request is dealt with. */
struct vb_qp *guest_find(struct vb_channel *channel, const struct vb_header *header);

/* These need the guest's lock. */
/* Follows the changes of its target. */
void guest_refresh(struct vb_qp *qp);
/* Points an XRC guest at the SRQ that a request names, and at that SRQ's domain and CQ. */
bool guest_select_srq(struct vb_qp *qp, uint32_t srqn, struct vb_reason *why);
void guest_fail(struct vb_qp *qp, enum ibv_event_type event);

/* These need no lock held. */
void guests_drop_of_target(const struct vb_qp *dct);
void guests_drop_departed(void);
void guests_drop_all(void);
void guests_forget_srq(const struct vb_srq *srq);
void guests_reset(void);

#endif
