/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transport's side of link/loan.h. A loan never begins or ends a request, so the packets that
 * do have all its checks, its completion and its final word. One that its receiver cannot take, for
 * whatever reason, is asked for again, and then the ring brings the bytes or the error.
 */
#ifndef VB_DEVICE_TRANSPORT_LOAN_H
#define VB_DEVICE_TRANSPORT_LOAN_H

#include "device/transport/transport.h"
#include "link/loan.h"

/* For vb_link_client. */
uint64_t loan_find(const void *table, const struct vb_loan *loan);

/* These need the route open. Whether a SEND or WRITE is to lend, from @offset on, and what. */
bool loan_of_request(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset,
		     struct vb_loan *loan);
/* The same for the response to a READ, of which @rest is left. */
bool loan_of_response(struct vb_qp *qp, const struct access *rest, struct vb_loan *loan);
/* Whether a READ is to ask for that. */
bool loan_suits_read(struct vb_qp *qp, const struct vb_wqe *wqe);

/* For the responder and the completer. They return whether the bytes are placed. */
bool loan_take_request(struct vb_qp *qp, const struct vb_header *header);
bool loan_take_response(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset,
			const struct vb_header *header);
/* For the requester, whether its own loan was not taken or it could not take one. */
void loan_was_refused(struct vb_qp *qp);

#endif
