// SPDX-License-Identifier: BSD-2-Clause
/* Naming the fault behind a failure, and the faults that have caused none. */
#include "device/debug/fault/blame.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "device/debug/fault/set.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/journal.h"

/* A packet is struck before its sender begins to wait for the answer. */
#define HEAD_START (50 * VB_MSEC)

bool vb_fault_explains(const struct pool_fault *fault, unsigned int kinds, uint32_t qpn,
		       uint64_t since)
{
	since -= vb_min(since, HEAD_START);
	if (!(kinds & VB_BIT(fault->kind)) || !fault->strikes)
		return false;
	if (OUTAGES & VB_BIT(fault->kind))
		return fault->ends > since;
	/* What was delayed long ago may still be on its way. */
	return (fault->last_strike >= since || fault->kind == VB_FAULT_DELAY) &&
	       fault->struck_qps[qpn % STRUCK_QP_BITS / 64] >> qpn % 64 & 1;
}

static bool find_own(unsigned int kinds, uint32_t qpn, uint64_t since, struct pool_fault *fault)
{
	for (unsigned int i = 0; faults_copy(i, fault); i++)
		if (vb_fault_explains(fault, kinds, qpn, since))
			return true;
	return false;
}

static bool find_peers(uint32_t member, unsigned int kinds, uint32_t qpn, uint64_t since,
		       struct pool_fault *fault)
{
	bool found = false;
	int cancel_state, file;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	file = member ? vb_claim_file_open(VB_CLAIM_POOL, member, false) : -1;
	for (unsigned int i = 0; file >= 0 && !found && pool_read_fault(file, i, fault); i++)
		found = vb_fault_explains(fault, kinds, qpn, since);
	vb_fd_close(&file);
	pthread_setcancelstate(cancel_state, NULL);
	return found;
}

void fault_mark_qp(struct vb_qp *qp, const char *fault)
{
	const int room = sizeof(qp->failed_by);

	if (snprintf(qp->failed_by, room, "%s", fault) >= room)
		memcpy(qp->failed_by + room - sizeof("..."), "...", sizeof("..."));
}

bool fault_blame(struct vb_qp *qp, unsigned int kinds, struct vb_reason *culprit)
{
	const struct vb_requester *req = &qp->req;
	const bool stuck = req->stuck_since && req->stuck_psn == req->acked_psn;
	const uint64_t since = stuck ? req->stuck_since : req->watched_since;
	const uint32_t member = req->route.channel ? req->route.channel->member : 0;
	struct pool_fault fault;
	const bool own = find_own(kinds, qp->qpn, since, &fault);

	if (!own && !find_peers(member, kinds, req->peer_qpn, since, &fault))
		return false;
	fault_mark_qp(qp, fault.text);
	vb_reason_set(culprit, "on purpose, by %s fault %s", own ? "the" : "the peer's",
		      fault.text);
	return true;
}

void faults_report_unstruck(uint64_t until)
{
	struct pool_fault fault;

	for (unsigned int i = 0; faults_copy(i, &fault); i++) {
		struct vb_reason cause = { "" };

		if (fault.strikes || fault.ends > until || journal_has(VB_ENTRY_STRIKE, fault.text))
			continue;
		if (vb_now() < fault.begins)
			vb_reason_set(&cause, ": its time had not come");
		else if (fault.kind != VB_FAULT_MEMLOCK && !(OUTAGES & VB_BIT(fault.kind)))
			vb_reason_set(&cause, ": it had %" PRIu64 " chance%s", fault.chances,
				      fault.chances == 1 ? "" : "s");
		journal_add_once(VB_ENTRY_NO_STRIKE, fault.text);
		vb_say("the fault %s never struck in this process%s", fault.text, cause.text);
	}
}
