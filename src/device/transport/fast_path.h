/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The commonest message by the shortest way: a SEND or WRITE of one packet, between two healthy RC
 * QPs of one fabric. As with TCP's header prediction, nothing is decided here. What is not exactly
 * as expected is left untouched, for the requester and the responder, which have the rules.
 * Both functions need the QP's lock.
 */
#ifndef VB_DEVICE_TRANSPORT_FAST_PATH_H
#define VB_DEVICE_TRANSPORT_FAST_PATH_H

#include "device/transport/transport.h"

/* Sends from what was just posted. Returns whether that was all of it. */
bool fast_path_send(struct vb_qp *qp);

/* Carries out and acknowledges requests from @packet on. Returns the first that it leaves. */
const struct vb_packet *fast_path_receive(struct vb_qp *qp, struct vb_channel *channel,
					  const struct vb_packet *packet,
					  const struct vb_packet *end);

#endif
