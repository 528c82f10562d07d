// SPDX-License-Identifier: BSD-2-Clause
/* The initiator's side of a DC connection. */
#include "device/transport/dc.h"

#include "util/fork.h"
#include "util/random.h"

/* The upper half tells this process from others, and the lower one counts its connections. */
static uint64_t next_number(void)
{
	static struct vb_lock lock;
	static unsigned int epoch;
	static uint64_t latest;
	uint64_t number;

	vb_lock(&lock);
	if (!latest || epoch != vb_epoch)
		latest = vb_random() | UINT64_C(1) << 62;
	epoch = vb_epoch;
	number = ++latest;
	vb_unlock(&lock);
	return number;
}

/* Where packets get lost, the DCT must know a request for as long as we may send it again. */
static uint64_t lease(const struct vb_qp *qp)
{
	const uint64_t all_tries = (UINT64_C(4096) << qp->attr.timeout) * (qp->attr.retry_cnt + 1);

	if (!retry_link_is_lossy(qp))
		return vb_min(DC_LEAST_LEASE + 2 * qp_path_latency(&qp->path), DC_LONGEST_LEASE);
	return qp->attr.timeout ? vb_min(vb_max(2 * all_tries, DC_LEAST_LEASE), DC_LONGEST_LEASE)
				: DC_LONGEST_LEASE;
}

bool dci_is_connected(const struct vb_qp *qp, const struct vb_wqe *wqe)
{
	const struct vb_dc_connection *dc = &qp->req.dc;

	return dc->number && dc->key == wqe->dc_key &&
	       (!dc->opened || vb_now() - dc->used < dc->lease);
}

void dci_connect(struct vb_qp *qp, uint64_t key)
{
	const uint32_t psn = qp->req.acked_psn;

	qp->req.dc = (struct vb_dc_connection){ .number = next_number(),
						.key = key,
						.first_psn = psn,
						.fresh_psn = psn,
						.recent_psn = psn };
}

bool dci_announce(struct vb_qp *qp, struct vb_header *header, uint32_t span)
{
	struct vb_channel *channel = qp->req.route.channel;
	struct vb_dc_connection *dc = &qp->req.dc;

	header->connection = dc->number;
	dc->used = vb_now();
	if (!dc->opened) {
		dc->opened = dc->used;
		dc->lease = lease(qp);
	}
	if ((int32_t)(header->psn - dc->fresh_psn) >= 0) {
		dc->fresh_psn = header->psn + span;
		if (dc->used - dc->recent_since >= dc->lease / 2) {
			dc->recent_psn = header->psn;
			dc->recent_since = dc->used;
		}
	}
	/* After the lease, a DCT that has done the request and forgotten it would do it again. */
	if (header->psn != dc->first_psn || dc->used - dc->opened >= dc->lease)
		return true;
	if (!vb_channel_reserve(channel, 0, false))
		return false;
	vb_channel_commit(channel, &(struct vb_header){
					   .op = VB_OP_CONNECT,
					   .service = VB_SERVICE_DC,
					   .flags = VB_FIRST | VB_LAST,
					   .ends = header->ends,
					   .psn = header->psn,
					   .pkey = header->pkey,
					   .va = dc->key,
					   .total = dc->lease / VB_MSEC + 1,
					   .connection = dc->number,
				   });
	return true;
}

/* Whether the oldest request cannot have been carried out, given that this packet was refused. */
static bool oldest_is_undone(struct vb_qp *qp, uint32_t psn)
{
	const struct vb_wqe *oldest = send_queue_at(&qp->sq, qp->sq.completed);
	const struct vb_dc_connection *dc = &qp->req.dc;

	/* Its answer would have come first. */
	if (!retry_link_is_lossy(qp) && !dc->lost_answer)
		return true;
	/* Had an earlier copy of a recent packet got through, the DCT would still know us. */
	return (int32_t)(psn - oldest->end_psn) < 0 && (int32_t)(psn - dc->recent_psn) >= 0 &&
	       vb_now() - dc->recent_since < dc->lease;
}

void dci_not_connected(struct vb_qp *qp, uint32_t psn)
{
	struct vb_requester *req = &qp->req;

	/* It cannot have forgotten yet, so it has not had the CONNECT, which goes with each try. */
	if (vb_now() - req->dc.opened < req->dc.lease) {
		retry_unheard(
			qp, "the DCT has no room for one more initiator, or the CONNECT was lost");
	} else if (!oldest_is_undone(qp, psn)) {
		retry_unheard(
			qp,
			"the DCT has forgotten the connection after a long silence, and may have carried out the request before");
	} else {
		req->acked_psn = send_queue_at(&qp->sq, qp->sq.completed)->first_psn;
		retry_rewind(qp);
		host_window_answered(qp);
		dci_connect(qp, req->dc.key);
	}
}
