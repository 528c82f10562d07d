/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The dynamically connected transport. A DCI opens a connection with a CONNECT, and sends its
 * requests right behind that. All packets carry the connection's number, which is never used
 * again, so that nothing is taken for a duplicate of what an earlier initiator sent.
 *
 * A DCT forgets a connection at a DISCONNECT, at its initiator's death, or when it has been idle
 * for longer than the lease that the CONNECT asked for. A DCI counts on no more than that.
 */
#ifndef VB_DEVICE_TRANSPORT_DC_H
#define VB_DEVICE_TRANSPORT_DC_H

#include "device/transport/transport.h"
#include "util/clock.h"

#define DC_LEAST_LEASE VB_SEC
#define DC_LONGEST_LEASE (60 * VB_SEC)

/* dci.c. These need the DCI's lock. */
/* Whether the present connection will do for a new request to the same DCT. */
bool dci_is_connected(const struct vb_qp *qp, const struct vb_wqe *wqe);
/* Begins a new one, with the oldest PSN that is not acknowledged. */
void dci_connect(struct vb_qp *qp, uint64_t key);
/* Completes the header of a packet, and sends a CONNECT if it is due. False if there is no room. */
bool dci_announce(struct vb_qp *qp, struct vb_header *header, uint32_t span);
/* The DCT has not carried out the packet with this PSN, because it does not know the connection. */
void dci_not_connected(struct vb_qp *qp, uint32_t psn);

/* dct.c */
/* The locked responder for a request; or NULL, and the request is dealt with. */
struct vb_qp *dct_open_responder(struct vb_channel *channel, const struct vb_header *header);
/* Whether the responder's initiator has given the DCT's access key. */
bool dct_admits(const struct vb_qp *responder);
/* Needs the lock of a DCT that has entered ERR or RESET. Their receives are flushed or given back.
 */
void dct_end_responders(struct vb_qp *dct);

#endif
