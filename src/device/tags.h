/* SPDX-License-Identifier: BSD-2-Clause */
/* Tag matching: an SRQ's list of tagged buffers, and what the responder does with it. */
#ifndef VB_DEVICE_TAGS_H
#define VB_DEVICE_TAGS_H

#include "device/identity.h"
#include "device/qp.h"
#include "link/packet.h"

/* Room that a QP's send queue keeps for rendezvous: a READ and a final message for each tag. */
enum {
	TAG_INTERNAL_REQUESTS = 2 * VB_MAX_TAGS + 2
};

enum tag_outcome {
	TAG_PLACE,    /* the responder holds a buffer for the message */
	TAG_FETCHING, /* it was a rendezvous request, and the data is being read */
	TAG_NOT_READY,
};

int tags_create(uint32_t max_tags, uint32_t max_ops, struct vb_tag_list **tags);
void tags_destroy(struct vb_tag_list *tags);

/* Prepares a new QP, if its SRQ matches tags. */
int tags_attach(struct vb_qp *qp);

/* These need the QP's lock. */
/* For a SEND's first packet. *@skip becomes the bytes of header that are not to be placed. */
/*
 * Forgets the message in progress. Returns whether its buffer was a tag's, with no slot in
 * the SRQ.
 */
enum tag_outcome tags_match(struct vb_qp *qp, const struct vb_packet *packet, uint32_t *skip);
bool tags_abandon(struct vb_qp *qp);
/* Completes the entry of the buffer that the responder holds. */
void tags_describe(struct vb_qp *qp, struct vb_cqe *entry);
/* Takes the completion of a request that a rendezvous posted. */
void tags_request_done(struct vb_qp *qp, const struct vb_wqe *wqe, struct vb_cqe *entry);

#endif
