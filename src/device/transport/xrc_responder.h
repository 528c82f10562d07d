/* SPDX-License-Identifier: BSD-2-Clause */
/* The responder that an XRC target has in this process. */
#ifndef VB_DEVICE_TRANSPORT_XRC_RESPONDER_H
#define VB_DEVICE_TRANSPORT_XRC_RESPONDER_H

#include "device/transport/transport.h"

/* The locked responder for a request, made if need be; or NULL, and the request is dealt with. */
struct vb_qp *xrc_open_responder(struct vb_channel *channel, const struct vb_header *header);
/* After a handle has changed or closed target @qpn. Needs no lock held. */
void xrc_responder_update(uint32_t qpn);

/* These need the responder's lock. */
/* Points it at the SRQ that a request names, and at that SRQ's domain and CQ. */
bool xrc_responder_select_srq(struct vb_qp *qp, uint32_t srqn, struct vb_reason *why);
/* Fails it, and with it the target. */
void xrc_responder_fail(struct vb_qp *qp, enum ibv_event_type event);

#endif
