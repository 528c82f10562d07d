// SPDX-License-Identifier: BSD-2-Clause
/* Which bytes of a message are lent, and where they go. */
#include "device/transport/loan.h"

#include "device/mem/published.h"
#include "util/rcu.h"

enum {
	LEAST_TAIL = sizeof(uint64_t) /* that a request's last packet has */
};

uint64_t loan_find(const void *table, const struct vb_loan *loan)
{
	/* A QP that has failed still owes the responses to earlier READs. */
	const struct published_qp *lender = published_qp(table, loan->qpn);

	if (!lender || lender->life != loan->life ||
	    (vb_load(&lender->failed) && !loan->answers_read))
		return 0;
	return published_address(table, &(struct access){ .key = loan->key,
							  .pdn = lender->pdn,
							  .iova = loan->iova,
							  .length = loan->length });
}

/* Lends whole MTUs of a range, in parts of about the same size. */
static bool plan(struct vb_qp *qp, struct vb_channel *channel, const struct access *range,
		 struct vb_loan *loan)
{
	const struct published_qp *self = published_qp(vb_published(), qp->qpn);
	const uint64_t parts = (range->length + VB_LARGEST_LOAN - 1) / VB_LARGEST_LOAN;

	if (range->length < VB_LEAST_LOAN || (qp->slow & SLOW_SETUP) || !self)
		return false;
	*loan = (struct vb_loan){ qp->qpn,     self->life,
				  range->key,  (range->length / parts) & -qp_mtu(qp),
				  range->iova, range->rights & IBV_ACCESS_REMOTE_READ };
	return loan_find(vb_published(), loan) && vb_loan_is_wanted(channel);
}

/* The entry of a list that has the byte at *@offset, which then counts from the entry's start. */
static const struct ibv_sge *entry_at(const struct ibv_sge *sge, uint64_t *offset)
{
	for (; *offset >= sge->length; sge++)
		*offset -= sge->length;
	return sge;
}

bool loan_of_request(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset,
		     struct vb_loan *loan)
{
	uint64_t within = offset;
	const struct ibv_sge *sge = entry_at(wqe->sg, &within);
	const struct access range = {
		.key = sge->lkey,
		.iova = sge->addr + within,
		.length = vb_min(sge->length - within, wqe->length - offset - LEAST_TAIL),
	};

	/* A first packet only asks, so it must not count as a chance. */
	return plan(qp, qp->req.route.channel, &range, loan) &&
	       (offset ? record_allows_try(&qp->req.loans) : !qp->req.loans.skips);
}

bool loan_of_response(struct vb_qp *qp, const struct access *rest, struct vb_loan *loan)
{
	const struct vb_mkey *region = access_find_region(rest);

	/* The requester has judged the address by its iova. */
	return region && !((region->attr.address - region->attr.iova) % VB_CACHE_LINE) &&
	       plan(qp, qp->resp.route.channel, rest, loan);
}

/* A responder that fails on a later request cannot be asked again, so a refusal must be unlikely.
 */
bool loan_suits_read(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	const struct access place = { wqe->sg->lkey,	      qp->pdn,	     0,
				      IBV_ACCESS_LOCAL_WRITE, wqe->sg->addr, wqe->length };
	const struct vb_mkey *region = access_find_region(&place);

	return region && wqe->num_sge == 1 && !(qp->slow & SLOW_SETUP) &&
	       vb_loan_keeps_words(wqe->remote_addr, mkey_address(&region->attr, place.iova)) &&
	       vb_loan_can_fetch(qp->req.route.channel) && record_allows_try(&qp->req.loans);
}

void loan_was_refused(struct vb_qp *qp)
{
	record_note_outcome(&qp->req.loans, false);
	retry_rewind(qp);
}

static bool fetch(struct vb_channel *channel, const struct vb_loan *loan,
		  const struct access *access)
{
	struct rcu_reader *reader = rcu_read_begin();
	void *to = reader ? access_locate(access) : NULL;
	const bool done = to && vb_loan_fetch(channel, loan, to);

	if (reader)
		rcu_read_end(reader);
	return done;
}

static bool fetch_into_list(struct vb_channel *channel, const struct vb_header *header,
			    const struct scatter *list, uint64_t offset)
{
	struct vb_loan part = vb_loan_of(header);

	if (offset + header->total > scatter_capacity(list))
		return false;
	for (uint32_t done = 0; done < header->total; done += part.length) {
		uint64_t within = offset + done;
		const struct ibv_sge *sge = entry_at(list->sg, &within);

		part.iova = header->va + done;
		part.length = vb_min(sge->length - within, header->total - done);
		if (!fetch(channel, &part,
			   &(struct access){ sge->lkey, list->pdn, 0, IBV_ACCESS_LOCAL_WRITE,
					     sge->addr + within, part.length }))
			return false;
	}
	return true;
}

static bool fetch_write(struct vb_qp *qp, const struct vb_header *header)
{
	const struct vb_responder *resp = &qp->resp;
	const struct vb_loan loan = vb_loan_of(header);
	const struct access access = {
		resp->key,  qp->pdn, qp->qpn, IBV_ACCESS_REMOTE_WRITE, resp->va + resp->offset,
		loan.length
	};

	if (resp->offset + access.length + LEAST_TAIL > resp->total ||
	    !(qp_remote_rights(qp) & IBV_ACCESS_REMOTE_WRITE))
		return false;
	if (vb_check_hooks)
		vb_check_hooks->accessing(&access);
	return fetch(resp->route.channel, &loan, &access);
}

static bool is_sound(const struct vb_qp *qp, const struct vb_header *header)
{
	return header->total && !(header->total % qp_mtu(qp)) && header->total <= VB_LARGEST_LOAN;
}

static bool count_received(struct vb_channel *channel, const struct vb_header *header)
{
	vb_traffic_add(&channel->received[vb_port_index(header->dest_port)], 0, header->total);
	return true;
}

bool loan_take_request(struct vb_qp *qp, const struct vb_header *header)
{
	const struct vb_responder *resp = &qp->resp;
	struct vb_channel *channel = resp->route.channel;

	if (!resp->in_message || header->mtu != qp->attr.path_mtu || !is_sound(qp, header))
		return false;
	if (resp->op == VB_OP_WRITE)
		return fetch_write(qp, header) && count_received(channel, header);
	return resp->holding &&
	       fetch_into_list(channel, header,
			       &(struct scatter){ resp->receive->sg, resp->receive->num_sge,
						  qp->srq ? qp->srq->pdn : qp->pdn },
			       resp->offset) &&
	       count_received(channel, header);
}

bool loan_take_response(struct vb_qp *qp, const struct vb_wqe *wqe, uint32_t offset,
			const struct vb_header *header)
{
	const struct scatter list = { wqe->sg, wqe->num_sge, qp->pdn };
	struct vb_channel *channel = qp->req.route.channel;
	struct vb_reason why;

	return wqe->op == VB_WR_READ && is_sound(qp, header) &&
	       scatter_check(&list, wqe->length, VB_TO_MEMORY, &why) &&
	       fetch_into_list(channel, header, &list, offset) && count_received(channel, header);
}
