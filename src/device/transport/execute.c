// SPDX-License-Identifier: BSD-2-Clause
/* What each operation does at the responder. */
#include "device/transport/execute.h"

#include <inttypes.h>
#include <string.h>

#include "device/mem/access.h"
#include "device/mem/atomic.h"
#include "device/transport/tags.h"
#include "device/transport/wc.h"

static struct access remote_access(const struct vb_qp *qp, uint32_t key, uint32_t rights,
				   uint64_t iova, uint64_t length)
{
	return (struct access){ key, qp->pdn, qp->qpn, rights, iova, length };
}

static void complete_message(struct vb_qp *qp, const struct vb_header *header, uint32_t length)
{
	struct vb_cqe entry;

	entry_of_message(&entry, qp, header, length);
	complete_receive(qp, &entry, NULL);
}

static enum verdict complete_with_message(struct vb_qp *qp, const struct vb_packet *packet,
					  const struct scatter *list, struct vb_reason *why)
{
	struct vb_cqe entry;

	entry_of_message(&entry, qp, &packet->header, packet->header.length);
	if (!entry_take_data(&entry, list, qp->srq, packet->payload, why))
		return RECEIVE_PROTECTED;
	complete_receive(qp, &entry, NULL);
	return ACCEPTED;
}

static enum verdict find_receive(struct vb_qp *qp, enum vb_op op, struct vb_reason *why)
{
	if (unlikely(!claim_receive(qp)))
		return NOT_READY;
	if (!fault_is_armed(FAULTS_ON_RECEIVES))
		return ACCEPTED;
	switch (fault_on_receive(qp, op, why)) {
	case IBV_WC_SUCCESS:
		return ACCEPTED;
	case FAULT_NOT_READY:
		return NOT_READY;
	case IBV_WC_LOC_LEN_ERR:
		return RECEIVE_TOO_SHORT;
	default:
		return RECEIVE_PROTECTED;
	}
}

static enum verdict execute_send(struct vb_qp *qp, const struct vb_packet *packet,
				 struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	struct vb_responder *resp = &qp->resp;
	const bool first = header->flags & VB_FIRST, last = header->flags & VB_LAST;
	uint32_t length = header->length, skip = 0;
	enum verdict verdict;
	struct scatter list;
	uint64_t needed;

	if (first && unlikely(resp->match)) {
		const enum tag_outcome outcome = tags_match(qp, packet, &skip);

		if (outcome != TAG_PLACE)
			return outcome == TAG_FETCHING ? ACCEPTED : NOT_READY;
		length -= skip;
	} else if (first && unlikely(verdict = find_receive(qp, VB_OP_SEND, why))) {
		return verdict;
	}
	list = (struct scatter){ resp->receive->sg, resp->receive->num_sge,
				 qp->srq ? qp->srq->pdn : qp->pdn };

	/* As much as is known to come, so that a message which cannot land changes no memory. */
	needed = first && !last ? vb_max(header->total, header->length) - skip
				: (uint64_t)resp->offset + length;
	if (unlikely(needed > scatter_capacity(&list)))
		return fail(RECEIVE_TOO_SHORT, why,
			    "the receive of QP %#x holds %" PRIu64
			    " bytes, the message has %" PRIu64,
			    qp->qpn, scatter_capacity(&list), needed);
	if (first && (list.count > 1 || !last) &&
	    unlikely(!scatter_check(&list, needed, VB_TO_MEMORY, why)))
		return RECEIVE_PROTECTED;
	if (unlikely(header->flags & VB_INVALIDATE) &&
	    !key_invalidate_remotely(header->imm, qp->pdn, qp->qpn, why))
		return INVALID;
	if (first && last && cq_carries(qp->recv_cq, qp->scatter_messages, length))
		return complete_with_message(qp, packet, &list, why);
	if (unlikely(!scatter_transfer(&list, resp->offset, (void *)(packet->payload + skip),
				       length, VB_TO_MEMORY, why)))
		return RECEIVE_PROTECTED;
	resp->offset += length;
	if (last)
		complete_message(qp, header, resp->offset);
	return ACCEPTED;
}

/* Where a WRITE's last packet is shorter than a word, its last 8 bytes wait to land together. */
static bool place_write(struct vb_responder *resp, struct access access, const uint8_t *bytes,
			struct vb_reason *why)
{
	const uint32_t end = resp->offset + access.length;
	const uint32_t tail_start = resp->total - vb_min(resp->total, sizeof(resp->tail));
	const bool last = end == resp->total;

	if (unlikely(last && resp->offset > tail_start)) {
		memcpy(resp->tail + resp->offset - tail_start, bytes, access.length);
		bytes = resp->tail;
		access.iova = resp->va + tail_start;
		access.length = sizeof(resp->tail);
	} else if (unlikely(!last && end > tail_start)) {
		access.length = tail_start - resp->offset;
		memcpy(resp->tail, bytes + access.length, end - tail_start);
	}
	return !access.length || access_transfer(&access, (void *)bytes, VB_TO_MEMORY, why);
}

static enum verdict execute_write(struct vb_qp *qp, const struct vb_packet *packet,
				  struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	struct vb_responder *resp = &qp->resp;
	const bool first = header->flags & VB_FIRST, last = header->flags & VB_LAST;
	struct access access;
	enum verdict verdict;

	if (first) {
		resp->va = header->va;
		resp->key = header->key;
		resp->total = header->total;
	}
	if (unlikely(last ? header->length != resp->total - resp->offset
			  : header->length >= resp->total - resp->offset))
		return fail(INVALID, why,
			    "the packets of a WRITE do not add up to its length, %u bytes",
			    resp->total);
	if (unlikely(header->flags & VB_IMMEDIATE) &&
	    (verdict = find_receive(qp, VB_OP_WRITE, why)))
		return verdict;

	/* A WRITE of no bytes needs no valid key. */
	access = remote_access(qp, resp->key, IBV_ACCESS_REMOTE_WRITE, resp->va + resp->offset,
			       resp->total);
	if (first && !last && unlikely(!access_check(&access, why)))
		return DENIED;
	access.length = header->length;
	if (unlikely(vb_check_hooks))
		vb_check_hooks->accessing(&access);
	if (unlikely(!place_write(resp, access, packet->payload, why)))
		return DENIED;
	resp->offset += header->length;
	resp->was_written = last && !(header->flags & VB_IMMEDIATE);
	if (unlikely(header->flags & VB_IMMEDIATE))
		complete_message(qp, header, resp->total);
	return ACCEPTED;
}

/* Queues the response, for which response_next() has shown room. */
static enum verdict answer(struct vb_qp *qp, const struct vb_header *request, enum vb_op op,
			   uint64_t va, uint32_t length)
{
	*response_next(qp) = (struct vb_response){
		.op = op,
		/* A lent response seems sent at once, which would hide that too many are asked for.
		 */
		.takes_loans = request->op == VB_OP_READ && request->imm &&
			       request->imm <= qp->attr.max_dest_rd_atomic,
		.psn = qp->resp.psn,
		.key = request->key,
		.pdn = qp->pdn,
		.length = length,
		.va = va,
	};
	qp->resp.accepted++;
	return ACCEPTED;
}

static enum verdict execute_read(struct vb_qp *qp, const struct vb_packet *packet,
				 struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	const struct access access =
		remote_access(qp, header->key, IBV_ACCESS_REMOTE_READ, header->va, header->total);

	if (access.length && !access_check(&access, why))
		return DENIED;
	if (unlikely(vb_check_hooks))
		vb_check_hooks->accessing(&access);
	return answer(qp, header, VB_OP_READ_RESPONSE, header->va, header->total);
}

static enum verdict execute_atomic(struct vb_qp *qp, const struct vb_packet *packet,
				   struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	const bool is_write = header->op == VB_OP_ATOMIC_WRITE;
	const bool masked =
		header->op == VB_OP_MASKED_CMP_SWAP || header->op == VB_OP_MASKED_FETCH_ADD;
	struct atomic_request request = { .op = header->op,
					  .size = masked && header->total == 4 ? 4 : 8 };
	const struct access access = remote_access(
		qp, header->key, is_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC,
		header->va, request.size);

	if (header->length != (is_write ? sizeof(uint64_t) : sizeof(request.operands)))
		return fail(INVALID, why, "an atomic request has %u bytes of operands",
			    header->length);
	if (header->va % request.size)
		return fail(INVALID, why, "remote_addr %#" PRIx64 " is not aligned to %u bytes",
			    header->va, request.size);
	memcpy(&request.operands, packet->payload, header->length);
	if (unlikely(vb_check_hooks))
		vb_check_hooks->accessing(&access);
	if (!access_update(&access, &(struct vb_update){ atomic_apply, &request, request.size },
			   why))
		return DENIED;
	return answer(qp, header, is_write ? VB_OP_READ_RESPONSE : VB_OP_ATOMIC_ACK,
		      request.original, 0);
}

static enum verdict execute_flush(struct vb_qp *qp, const struct vb_packet *packet,
				  struct vb_reason *why)
{
	const struct vb_header *header = &packet->header;
	const uint32_t rights =
		(header->imm & VB_FLUSH_GLOBAL ? VB_ACCESS_FLUSH_GLOBAL : 0) |
		(header->imm & VB_FLUSH_PERSISTENT ? VB_ACCESS_FLUSH_PERSISTENT : 0);
	const struct access access =
		remote_access(qp, header->key, rights, header->va, header->total);

	if (!rights)
		return fail(INVALID, why, "the flush names no placement type");
	if (rights & ~qp_remote_rights(qp))
		return fail(INVALID, why, "the qp_access_flags of QP %#x lack %s", qp->qpn,
			    access_flag_name(rights & ~qp_remote_rights(qp)));
	if (!access_flush(&access, header->imm >> VB_FLUSH_SELECTIVITY_SHIFT, why))
		return DENIED;
	return answer(qp, header, VB_OP_READ_RESPONSE, 0, 0);
}

const struct op_rule op_rules[VB_OP_READ_RESPONSE] = {
	[VB_OP_SEND] = { execute_send, 0, false },
	[VB_OP_WRITE] = { execute_write, IBV_ACCESS_REMOTE_WRITE, false },
	[VB_OP_READ] = { execute_read, IBV_ACCESS_REMOTE_READ, true },
	[VB_OP_CMP_SWAP] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_FETCH_ADD] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_MASKED_CMP_SWAP] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_MASKED_FETCH_ADD] = { execute_atomic, IBV_ACCESS_REMOTE_ATOMIC, true },
	[VB_OP_ATOMIC_WRITE] = { execute_atomic, IBV_ACCESS_REMOTE_WRITE, true },
	[VB_OP_FLUSH] = { execute_flush, 0, true },
};
