/* SPDX-License-Identifier: BSD-2-Clause */
/* Tag matching at the responder of a QP, or of a DCT, whose SRQ has a tag list. */
#ifndef VB_DEVICE_TRANSPORT_TAGS_H
#define VB_DEVICE_TRANSPORT_TAGS_H

#include "device/transport/qp.h"
#include "link/packet.h"

enum tag_outcome {
	TAG_PLACE,    /* the responder holds a buffer for the message */
	TAG_FETCHING, /* it was a rendezvous request, and the data is being read */
	TAG_NOT_READY,
};

/* Prepares a new QP, if its SRQ matches tags. */
int tags_attach(struct vb_qp *qp);
/* How many requests of the device's own that QP's send queue may then have to hold. */
uint32_t tags_own_requests(const struct vb_qp *qp);

/* The rest need the QP's lock. All but the first need resp.match. */
/*
 * Gives up the message in progress and every rendezvous, with no completion, before a reset
 * discards the send queue. Returns whether the buffer held was a tag's, with no slot in the SRQ.
 */
bool tags_abandon(struct vb_qp *qp);
/* For a SEND's first packet. *@skip becomes the bytes of header that are not to be placed. */
enum tag_outcome tags_match(struct vb_qp *qp, const struct vb_packet *packet, uint32_t *skip);
/* Completes the buffer that the responder holds, with what @entry says so far. */
void tags_complete(struct vb_qp *qp, struct vb_cqe *entry);
/* Takes the completion of a request that a rendezvous posted. */
void tags_request_done(struct vb_qp *qp, const struct vb_wqe *wqe, struct vb_cqe *entry);
/* Must end each delivery, once resp.staging is NULL again: it unlocks the tag list. */
void tags_settled(struct vb_qp *qp);

#endif
