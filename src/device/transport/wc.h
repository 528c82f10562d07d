/* SPDX-License-Identifier: BSD-2-Clause */
/* What a receive's completion says. Inline, so that it can be written straight into a CQ. */
#ifndef VB_DEVICE_TRANSPORT_WC_H
#define VB_DEVICE_TRANSPORT_WC_H

#include "device/mem/access.h"
#include "device/transport/transport.h"

/* Has @entry carry its wc.byte_len @bytes, in place of @list. @shared: that is of an SRQ. */
bool entry_take_data(struct vb_cqe *entry, const struct scatter *list, bool shared,
		     const uint8_t *bytes, struct vb_reason *why);

/* Starts @entry with what a message of a connected QP tells. @header is of its last packet. */
static inline void entry_of_message(struct vb_cqe *entry, const struct vb_qp *qp,
				    const struct vb_header *header, uint32_t length)
{
	const unsigned int immediate = header->flags & VB_IMMEDIATE ? IBV_WC_WITH_IMM : 0;
	const unsigned int invalidated = header->flags & VB_INVALIDATE ? IBV_WC_WITH_INV : 0;

	*entry = (struct vb_cqe){
		.wc.opcode = header->op == VB_OP_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
		.wc.byte_len = length,
		.wc.imm_data = header->imm,
		.wc.src_qp = qp->attr.dest_qp_num,
		.wc.wc_flags = immediate | invalidated,
		.wc.slid = qp->av.dlid,
		.wc.sl = qp->av.sl,
		.flags = header->flags & VB_SOLICITED ? VB_CQE_SOLICITED : 0,
	};
}

/* Adds what the receive tells, which is the one that was claimed last. */
static inline void entry_add_receive(struct vb_cqe *entry, struct vb_qp *qp,
				     const struct vb_rqe *receive)
{
	entry->wc.wr_id = receive->wr_id;
	entry->wc.qp_num = qp->qpn;
	entry->cookie = receive->cookie;
	entry->owner = qp->owner.object;
	entry->flags |= VB_CQE_RECEIVE;
	if (qp->srq) {
		entry->flags |= VB_CQE_SHARED_SLOT;
		entry->released = &qp->srq->rq.released;
		entry->srqn = qp->srq->number;
	} else {
		entry->released = &qp->rq.released;
		entry->release_to = qp->rq.claimed;
	}
}

#endif
