// SPDX-License-Identifier: BSD-2-Clause
/* Why a program waits: what two snapshots of a fabric tell. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/status.h"
#include "device/debug/fault/blame.h"
#include "device/hca/cut.h"
#include "util/clock.h"

/* The process that is being looked at. */
struct inquiry {
	const struct vb_snapshot *snapshot;
	const struct vb_shot_process *process;
	const struct vb_shot_process *before; /* NULL if there is only one look at it */
	double interval;		      /* between the looks */
	struct findings *findings;
};

VB_PRINTF(3, 4)
static void add(const struct inquiry *inquiry, struct finding finding, const char *format, ...)
{
	struct findings *findings = inquiry->findings;
	va_list arguments;
	char text[1024], fault[4 * VB_FAULT_TEXT_BYTES];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	finding.pid = inquiry->process->pid;
	finding.text =
		format_string("%s%s%s", text, finding.fault ? "; on purpose, by the fault " : "",
			      vb_printable(finding.fault ?: "", fault, sizeof(fault)));
	findings->all = reallocarray(findings->all, findings->count + 1, sizeof(finding));
	if (!findings->all)
		die(EXIT_FAILURE, "out of memory");
	findings->all[findings->count++] = finding;
}

static double seconds_since(const struct inquiry *inquiry, uint64_t time)
{
	return (double)(inquiry->snapshot->time - vb_min(time, inquiry->snapshot->time)) / VB_SEC;
}

static const char *plural(uint32_t count)
{
	return count == 1 ? "" : "s";
}

/* On another host a QP may have the same number. Two on this host name the same address. */
const struct vb_shot_qp *find_peer(const struct vb_snapshot *snapshot,
				   const struct vb_shot_process *process,
				   const struct vb_shot_qp *qp,
				   const struct vb_shot_process **owner)
{
	for (size_t i = 0; qp->peer && i < snapshot->count; i++) {
		const struct vb_shot_qp *peer = vb_shot_find(&snapshot->processes[i].qps, qp->peer);

		if (peer && (!process->networked ||
			     !memcmp(&peer->peer_gid, &qp->peer_gid, sizeof(qp->peer_gid)))) {
			*owner = &snapshot->processes[i];
			return peer;
		}
	}
	return NULL;
}

/* Whether a peer that is in no list is known not to exist. */
static bool peer_would_show(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	for (size_t i = 0; i < inquiry->snapshot->count; i++)
		if (inquiry->snapshot->processes[i].hidden)
			return false;
	return qp->peer && qp->type != VB_QP_XRC_SEND && !inquiry->process->networked &&
	       !inquiry->snapshot->unreadable;
}

/* The text of a fault of @process, which may be NULL; or NULL. */
static const char *find_fault(const struct vb_shot_process *process, unsigned int kinds,
			      uint32_t qpn, uint64_t since)
{
	if (process)
		vb_shot_for_each(struct pool_fault, fault, &process->faults)
			if (vb_fault_explains(fault, kinds, qpn, since))
				return fault->text;
	return NULL;
}

/* That has put @qp in its state, or NULL. */
static const char *fault_behind(const struct inquiry *inquiry, const struct vb_shot_process *owner,
				const struct vb_shot_qp *qp)
{
	if (qp->state != IBV_QPS_ERR && qp->state != IBV_QPS_SQE)
		return NULL;
	return *qp->failed_by ? qp->failed_by
			      : find_fault(owner, VB_BIT(VB_FAULT_DEVICE_FATAL), 0,
					   inquiry->snapshot->time);
}

/* What is wrong with a peer that is there. Returns the finding's kind, or NULL. */
static const char *blame_peer(const struct vb_shot_qp *qp, const struct vb_shot_qp *peer,
			      struct vb_reason *why)
{
	if (peer->type == VB_QP_XRC_RECV)
		return NULL;
	if (peer->state < IBV_QPS_RTR || peer->state == IBV_QPS_ERR) {
		vb_reason_set(why, "which is in %s, and takes nothing", peer->state_name);
		return "peer-not-ready";
	}
	if (peer->type == VB_QP_DCT)
		return NULL;
	if (peer->type != qp->type)
		vb_reason_set(why, "which is of type %s, not %s", peer->type_name, qp->type_name);
	else if (peer->peer != qp->id.number)
		vb_reason_set(why, "which is connected to QP %#x instead", peer->peer);
	else if (!peer->path_works)
		vb_reason_set(why, "whose ah_attr does not lead back");
	else if (peer->rq_psn != qp->sq_psn && qp->state >= IBV_QPS_RTS)
		vb_reason_set(why, "whose rq_psn is %#x, where this one's sq_psn is %#x",
			      peer->rq_psn, qp->sq_psn);
	else
		return NULL;
	return "peer-mismatch";
}

static void explain_sends(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	const struct vb_shot_process *owner = NULL;
	const struct vb_shot_qp *peer = find_peer(inquiry->snapshot, inquiry->process, qp, &owner);
	struct finding finding = { .qp = qp->id.number, .seconds = inquiry->interval };
	struct vb_reason whom, why = { "" };
	const uint64_t since =
		qp->stuck_since ?: inquiry->snapshot->time - (uint64_t)(inquiry->interval * VB_SEC);
	const char *until = "";

	if (qp->stuck_since)
		finding.seconds = seconds_since(inquiry, qp->stuck_since);
	if (peer)
		vb_reason_set(&whom, "QP %#x of process %d", qp->peer, owner->pid);
	else
		vb_reason_set(&whom, "QP %#x", qp->peer);

	if (!qp->path_works) {
		finding.kind = "no-path";
		vb_reason_set(&why, "to which its ah_attr does not lead");
	} else if (!peer && peer_would_show(inquiry, qp)) {
		finding.kind = "peer-gone";
		vb_reason_set(&why, "which is gone, or never was");
	} else if (peer && owner->state == VB_RUN_STOPPED && !qp->refused) {
		finding.kind = "peer-stopped";
		vb_reason_set(&why, "which is stopped");
	} else if ((finding.kind = peer ? blame_peer(qp, peer, &why) : NULL)) {
		finding.fault = fault_behind(inquiry, owner, peer);
	} else if (qp->refused) {
		finding.kind = "rnr";
		finding.fault = find_fault(owner, VB_BIT(VB_FAULT_RNR), qp->peer, since);
		until = " to post a receive";
		if (peer && owner->state == VB_RUN_STOPPED)
			vb_reason_set(&why, "which is stopped");
		else if (peer && peer->srq.number)
			vb_reason_set(&why, "which takes them from SRQ %#x", peer->srq.number);
	} else if (inquiry->process->state != VB_RUN_STOPPED) {
		finding.kind = "no-answer";
		finding.fault = find_fault(inquiry->process, SILENCING_FAULTS, qp->id.number, since)
					?: find_fault(owner, SILENCING_FAULTS, qp->peer, since);
		until = " to answer";
	} else {
		return;
	}
	add(inquiry, finding, "QP %#x has waited %.1f s for its peer%s: %s%s%s", qp->id.number,
	    finding.seconds, until, whom.text, *why.text ? ", " : "", why.text);
}

static void explain_receives(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	const struct vb_shot_process *owner = NULL;
	const struct vb_shot_qp *peer = find_peer(inquiry->snapshot, inquiry->process, qp, &owner);
	struct finding finding = { .qp = qp->id.number };
	struct vb_reason why;

	if (!peer && peer_would_show(inquiry, qp)) {
		finding.kind = "peer-gone";
		add(inquiry, finding,
		    "QP %#x waits for messages from QP %#x, which is gone, or never was; only a send would find that out",
		    qp->id.number, qp->peer);
	} else if (peer && owner->state == VB_RUN_STOPPED && owner != inquiry->process) {
		finding.kind = "peer-stopped";
		add(inquiry, finding,
		    "QP %#x waits for messages from QP %#x of process %d, which is stopped",
		    qp->id.number, qp->peer, owner->pid);
	} else if (peer && (finding.kind = blame_peer(qp, peer, &why))) {
		finding.fault = fault_behind(inquiry, owner, peer);
		add(inquiry, finding, "QP %#x waits for messages from QP %#x of process %d, %s",
		    qp->id.number, qp->peer, owner->pid, why.text);
	}
}

static bool send_queue_is_full(const struct vb_shot_qp *qp)
{
	return qp->send_capacity && qp->send_slots == qp->send_capacity;
}

static void explain_full_queue(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	const struct vb_shot_cq *cq = vb_shot_find(&inquiry->process->cqs, qp->send_cq.number);
	const bool unpolled = cq && cq->unpolled;
	const struct finding finding = { unpolled ? "send-queue-unpolled" : "send-queue-unsignaled",
					 .qp = qp->id.number, .cq = qp->send_cq.number,
					 .seconds = inquiry->interval };

	if (cq && cq->in_ring)
		return;
	if (unpolled)
		add(inquiry, finding,
		    "the send queue of QP %#x is full of %u finished request%s; only polling CQ %#x for a signaled one frees their slots",
		    qp->id.number, qp->send_slots, plural(qp->send_slots), cq->id.number);
	else
		add(inquiry, finding,
		    "the send queue of QP %#x is full of %u unsignaled request%s, so no completion can free it; set IBV_SEND_SIGNALED now and then",
		    qp->id.number, qp->send_slots, plural(qp->send_slots));
}

/* What else keeps a connected QP's packets, or their answers, from arriving. */
static bool explain_route(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	struct vb_router router = { status_ports->conditions,
				    allocate(vb_route_room(), sizeof(uint32_t)) };
	const struct vb_path out = vb_route_find(&router, qp->port, qp->peer_port),
			     back = vb_route_find(&router, qp->peer_port, qp->port);
	struct vb_reason why;
	const bool cut = vb_explain_cut(&out, qp->port, qp->peer_port, &why) ||
			 vb_explain_cut(&back, qp->peer_port, qp->port, &why);

	free(router.hops);
	if (cut)
		add(inquiry, (struct finding){ "no-path", .qp = qp->id.number },
		    "QP %#x has no path: %s", qp->id.number, why.text);
	return cut;
}

/* Returns whether a cable on its way is down, or there is no way. */
static bool explain_cable(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	const struct fabric_port *ends[] = { port_at(vb_port_end(qp->port)),
					     qp->peer ? port_at(vb_port_end(qp->peer_port))
						      : NULL };

	for (size_t i = 0; qp->port_num && i < ARRAY_SIZE(ends); i++) {
		if (!ends[i] || (!ends[i]->unplugged && ends[i]->cable == VB_CABLE_UP))
			continue;
		add(inquiry, (struct finding){ "link-down", .qp = qp->id.number },
		    "QP %#x %s %s, whose %s", qp->id.number, i ? "leads to" : "is on",
		    ends[i]->name.text,
		    ends[i]->unplugged ? "adapter is unplugged" : "cable is down");
		return true;
	}
	return qp->port_num && ends[0] && ends[1] && explain_route(inquiry, qp);
}

static void examine_qp(const struct inquiry *inquiry, const struct vb_shot_qp *qp)
{
	const struct vb_shot_qp *before =
		inquiry->before ? vb_shot_find(&inquiry->before->qps, qp->id.number) : NULL;
	const bool still =
		before && before->sent == qp->sent && before->acknowledged == qp->acknowledged;
	struct finding finding = { "qp-state", .qp = qp->id.number,
				   .fault = fault_behind(inquiry, inquiry->process, qp) };

	if (explain_cable(inquiry, qp) && qp->state != IBV_QPS_ERR)
		return;
	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE)
		add(inquiry, finding, "QP %#x is in %s: whatever it is given to send is flushed",
		    qp->id.number, qp->state_name);
	else if (qp->state == IBV_QPS_INIT && qp->receives)
		add(inquiry, finding, "QP %#x has receives, but takes no message before RTR",
		    qp->id.number);
	else if (qp->state == IBV_QPS_SQD && qp->unfinished && !qp->stuck_since)
		add(inquiry, finding, "QP %#x is in SQD, where its %u request%s wait for RTS",
		    qp->id.number, qp->unfinished, plural(qp->unfinished));
	else if (qp->unfinished && qp->peer && still && before->unfinished)
		explain_sends(inquiry, qp);
	else if (!qp->unfinished && send_queue_is_full(qp) && still && send_queue_is_full(before))
		explain_full_queue(inquiry, qp);
	else if (!qp->unfinished && qp->state >= IBV_QPS_RTR &&
		 (qp->receives || qp->in_ring || qp->srq.number))
		explain_receives(inquiry, qp);
}

static void examine_cq(const struct inquiry *inquiry, const struct vb_shot_cq *cq)
{
	const struct vb_shot_cq *before =
		inquiry->before ? vb_shot_find(&inquiry->before->cqs, cq->id.number) : NULL;
	struct finding finding = { "cq-unpolled", .cq = cq->id.number,
				   .seconds = inquiry->interval };
	const char *cause = "";

	if (cq->overrun) {
		finding.kind = "cq-overrun";
		add(inquiry, finding, "CQ %#x has overrun its %u entries, and takes no more",
		    cq->id.number, cq->capacity);
		return;
	}
	if (cq->in_ring || !before || !before->unpolled || !cq->unpolled ||
	    before->polled != cq->polled)
		return;
	if (cq->arming == VB_CQ_ARMED_SOLICITED) {
		cause = "; it is armed for solicited ones only";
	} else if (cq->arming == VB_CQ_ARMED) {
		cause = "; what came before it was armed raises no event, so poll after arming";
	} else if (cq->has_channel) {
		finding.kind = "cq-not-armed";
		cause = "; it is not armed, and raises no further event before ibv_req_notify_cq()";
	}
	add(inquiry, finding, "CQ %#x holds %u completion%s that nobody polls%s", cq->id.number,
	    cq->unpolled, plural(cq->unpolled), cause);
}

static void examine_process(const struct inquiry *inquiry)
{
	const struct vb_shot_process *process = inquiry->process;

	if (process->state == VB_RUN_STOPPED)
		add(inquiry, (struct finding){ .kind = "stopped" },
		    "it is stopped, by a signal or a debugger");
	if (process->awaited_events) {
		const double seconds = seconds_since(inquiry, process->awaited_since);

		add(inquiry, (struct finding){ "unacknowledged-events", .seconds = seconds },
		    "destroying an object has waited %.1f s for %u event%s to be acknowledged",
		    seconds, process->awaited_events, plural(process->awaited_events));
	}
	vb_shot_for_each(struct vb_shot_qp, qp, &process->qps)
		if (!qp->management)
			examine_qp(inquiry, qp);
	vb_shot_for_each(struct vb_shot_cq, cq, &process->cqs)
		if (!cq->management)
			examine_cq(inquiry, cq);
}

bool has_work_in_flight(const struct vb_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++) {
		vb_shot_for_each(struct vb_shot_qp, qp, &snapshot->processes[i].qps)
			if (qp->unfinished || send_queue_is_full(qp))
				return true;
		vb_shot_for_each(struct vb_shot_cq, cq, &snapshot->processes[i].cqs)
			if (cq->unpolled && !cq->management)
				return true;
	}
	return false;
}

struct findings diagnose(const struct vb_snapshot *before, const struct vb_snapshot *now)
{
	struct findings findings = { 0 };
	struct inquiry inquiry = { .snapshot = now, .findings = &findings };

	inquiry.interval = seconds_since(&inquiry, before->time);
	for (size_t i = 0; i < now->count; i++) {
		inquiry.process = &now->processes[i];
		inquiry.before =
			before == now ? NULL : vb_snapshot_member(before, inquiry.process->member);
		examine_process(&inquiry);
	}
	return findings;
}

void findings_free(struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++)
		free(findings->all[i].text);
	free(findings->all);
}
