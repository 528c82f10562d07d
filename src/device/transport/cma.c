// SPDX-License-Identifier: BSD-2-Clause
/*
 * When a requester does a small WRITE by itself, because waking the target's service thread would
 * take ten times as long. Whatever fails here, or would fail, is sent as usual, and the responder
 * decides. A READ never comes this way: the kernel's copy may tear any of its words.
 */
#include "device/mem/access.h"
#include "device/mem/published.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "util/clock.h"
#include "util/rcu.h"

enum {
	MAX_CMA_WRITE = 32 << 10,
	MAX_SKIPPED_PSNS = 1 << 21,
	LONGEST_RUN = 4, /* of requests back to back; more are quicker through the ring */
};

static struct published_qp *entry_of(const struct vb_qp *qp)
{
	return &((struct published *)vb_published())->qps[qp->qpn % PUBLISHED_QPS];
}

static bool has_entry(const struct vb_qp *qp)
{
	return qp->type == VB_QP_RC && vb_load(&entry_of(qp)->reserved_by) == qp->qpn;
}

/* The entry names ports only within their hosts. */
static bool leads_to_its_peer(const struct vb_qp *qp)
{
	return vb_cluster()->is_lone || qp->req.route.channel;
}

void cma_publish(struct vb_qp *qp)
{
	struct published_qp *entry = entry_of(qp);
	uint32_t nobody = 0;

	/* In RTR the first packet must come through the responder, which raises COMM_EST. */
	if (qp->type != VB_QP_RC || qp->av.reach != VB_IN_FABRIC || !qp_receiving(qp) ||
	    (qp_state(qp) == IBV_QPS_RTR && !qp->resp.established) || !leads_to_its_peer(qp) ||
	    qp_lid_is_stale(qp) ||
	    !atomic_compare_exchange_strong(&entry->reserved_by, &nobody, qp->qpn))
		return;
	entry->ends = vb_ends_reversed(qp->ends);
	entry->first_psn = qp->attr.rq_psn;
	entry->pdn = qp->pdn;
	entry->pkey = qp->pkey;
	entry->life++;
	vb_store(&entry->failed, false);
	entry->takes_writes = qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE;
	entry->path_mtu = qp->attr.path_mtu;
	/* The entry, before the word that shows it. */
	vb_store_release(&entry->qpn, qp->qpn);
}

void cma_withdraw(struct vb_qp *qp)
{
	struct published_qp *entry = entry_of(qp);

	if (!has_entry(qp))
		return;
	vb_store(&entry->qpn, 0);
	vb_cma_revoke();
	/* The revocation, before another QP rewrites the entry. */
	vb_store_release(&entry->reserved_by, 0);
}

void cma_fail(struct vb_qp *qp)
{
	if (!has_entry(qp))
		return;
	vb_store(&entry_of(qp)->failed, true);
	vb_cma_revoke();
}

/* Does what the responder would check. Returns the address in the peer's memory, or 0. */
static uint64_t look_up(const struct published *peer, const struct vb_qp *qp,
			const struct vb_wqe *wqe)
{
	const struct published_qp *target = published_qp(peer, qp->req.peer_qpn);

	if (!target || !target->takes_writes || vb_load(&target->failed) ||
	    target->ends != qp->ends || target->first_psn != qp->req.first_psn ||
	    target->path_mtu != qp->attr.path_mtu || !vb_pkeys_match(target->pkey, qp_pkey(qp)))
		return 0;
	return published_address(peer, &(struct access){ .key = wqe->rkey,
							 .pdn = target->pdn,
							 .rights = IBV_ACCESS_REMOTE_WRITE,
							 .iova = wqe->remote_addr,
							 .length = wqe->length });
}

static bool visit(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	const struct scatter list = { wqe->sg, wqe->num_sge, qp->pdn };
	struct vb_channel *channel = qp->req.route.channel;
	struct iovec local[VB_MAX_SGE + VB_CMA_SPARE_PIECES];
	int pieces = wqe->num_sge;
	uint64_t address;
	bool done;

	if (wqe->flags & IBV_SEND_INLINE) {
		local[1] = (struct iovec){ (void *)wqe->sg, wqe->length };
		pieces = 1;
	} else if (pieces > VB_MAX_SGE || !scatter_resolve(&list, local + 1)) {
		return false;
	}
	address = look_up(vb_cma_enter(channel), qp, wqe);
	done = address && vb_cma_write(channel, local, pieces, address, wqe->length);
	vb_cma_leave(channel);
	return done;
}

static bool visit_reading(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	struct rcu_reader *reader = rcu_read_begin();
	const bool done = reader && visit(qp, wqe);

	if (reader)
		rcu_read_end(reader);
	return done;
}

bool cma_try(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	struct vb_requester *req = &qp->req;
	uint64_t began;

	/* Only a lone request: all before it are acknowledged, and none follows. */
	if (wqe->op != VB_WR_WRITE || req->acked_psn != wqe->first_psn ||
	    req->started != qp->sq.posted)
		return false;
	if (qp->type != VB_QP_RC || !wqe->length || wqe->length > MAX_CMA_WRITE ||
	    req->skipped >= MAX_SKIPPED_PSNS || !vb_cma_worthwhile(req->route.channel) ||
	    !vb_cma_lands_whole(wqe->remote_addr, wqe->length))
		return false;

	began = vb_now();
	req->cma_run = began - req->cma_ended < req->cma_took / 4 ? req->cma_run + 1 : 0;
	if (req->cma_run >= LONGEST_RUN || !visit_reading(qp, wqe)) {
		req->cma_run = 0;
		return false;
	}
	req->cma_ended = vb_now();
	req->cma_took = req->cma_ended - began;
	vb_traffic_add(&vb_channel_pair(req->route.channel, qp->ends)->cma, 1, wqe->length);
	return true;
}
