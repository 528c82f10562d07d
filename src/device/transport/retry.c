// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending again, and giving up. The timer is not touched for each packet: it looks now and then
 * whether acked_psn has moved, so a timeout strikes after one to two times its length.
 *
 * On a lossless link silence means that the peer is slow or stopped, and it is waited for. There
 * a timeout counts only once the peer is gone or cut off, or has said that it ignored a request.
 *
 * On a lossy link a lost last packet would cost a whole timeout, which programs set far too long.
 * So after two round trips of silence a probe goes out, which spends no retry. The wait doubles
 * until a round trip has passed with nothing sent twice, lest probes bury a slow peer.
 * Each loss halves the QP's window, and each such round trip doubles it: that leaves less to send
 * again. To another host, every retry begins as a probe does, with one packet.
 */
#include <inttypes.h>
#include <stdio.h>

#include "device/transport/dc.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"
#include "util/clock.h"

enum {
	INFINITE_RNR_RETRY = 7,
	LEAST_WINDOW = 32 << 10,
	/* InfiniBand lets a timeout strike after up to four times its length. */
	TIMEOUTS_IN_CONGESTION = 3,
	MAX_RNR_DOUBLINGS = 11
};

/* The longest that a dead peer goes unnoticed, and then the longest that each retry takes. */
#define WATCH_PERIOD (100 * VB_MSEC)
#define DEAD_PEER_TIMEOUT (40 * VB_MSEC)
/* The least wait for a probe, before and after the link is seen to lose. */
#define FIRST_PROBE VB_MSEC
#define FIRST_PROBE_AFTER_LOSS (200 * VB_USEC)
#define LONGEST_RNR_BACKOFF (2 * VB_MSEC)

static bool peer_is_gone(const struct vb_qp *qp)
{
	if (qp->req.route.channel)
		return !vb_route_alive(&qp->req.route);
	/* It may have gone before we looked for it. */
	return av_leads_somewhere(&qp->av) &&
	       vb_fabric_block_was_claimed(qp->req.peer_qpn >> VB_BLOCK_BITS) &&
	       !vb_qpn_member(qp->req.peer_qpn);
}

static uint64_t asked_timeout(const struct vb_qp *qp)
{
	return qp->attr.timeout ? UINT64_C(4096) << qp->attr.timeout : VB_NEVER;
}

/* A card takes an answer that its cables bring too late for lost. */
bool retry_link_is_lossy(const struct vb_qp *qp)
{
	return qp->req.route.channel &&
	       (!qp->req.route.channel->lossless || qp->req.was_lossy || qp_path_loses(&qp->path) ||
		qp_path_round_trip(&qp->path) > asked_timeout(qp));
}

static bool is_cut_off(const struct vb_qp *qp)
{
	return qp->path.out.cut || qp->path.back.cut;
}

static bool silence_counts(const struct vb_qp *qp)
{
	return qp->req.unheard || peer_is_gone(qp) || retry_link_is_lossy(qp) || is_cut_off(qp);
}

static uint64_t timeout(const struct vb_qp *qp)
{
	const uint64_t asked = asked_timeout(qp);

	if (peer_is_gone(qp))
		return vb_min(asked, DEAD_PEER_TIMEOUT);
	/* QPs that retried in step would find a full buffer each time, or none of them. */
	if (qp->req.share.channel && qp->attr.timeout)
		return asked + asked / 64 * (qp->qpn % 16);
	return silence_counts(qp) ? asked : WATCH_PERIOD + qp_path_latency(&qp->path);
}

static uint64_t next_probe(const struct vb_qp *qp)
{
	const uint64_t least = qp->req.has_lost ? FIRST_PROBE_AFTER_LOSS : FIRST_PROBE;
	/* Until a loss is seen, silence more likely means that other QPs keep the host busy. */
	const uint64_t others = qp->req.has_lost ? 0 : host_window_round_trip(qp);

	if (!retry_link_is_lossy(qp) || !qp->attr.retry_cnt || !qp->attr.timeout || qp->req.retries)
		return VB_NEVER;
	return vb_max(least + qp_path_latency(&qp->path), 2 * vb_max(qp->req.round_trip, others))
	       << qp->req.probes;
}

static void set_timer(struct vb_qp *qp, uint64_t now)
{
	const uint64_t waited = now - qp->req.watched_since;
	const uint64_t wait = vb_min(timeout(qp), next_probe(qp));

	qp->req.timer_set = true;
	vb_task_schedule_at(&qp->timer, now + vb_min(wait - vb_min(wait, waited), WATCH_PERIOD));
}

static void note_stuck(struct vb_requester *req, uint64_t since)
{
	if (req->stuck_since && req->stuck_psn == req->acked_psn)
		return;
	req->stuck_psn = req->acked_psn;
	req->stuck_since = since;
}

void retry_watch(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;

	req->watched_psn = req->acked_psn;
	req->watched_since = vb_now();
	if (retry_link_is_lossy(qp) && !req->timed_since && !req->probing) {
		req->timed_psn = req->send_psn;
		req->timed_since = req->watched_since;
	}
	set_timer(qp, req->watched_since);
}

/* The clock starts anew when it sends. A probe is no try: that of the last one runs on. */
void retry_pause(struct vb_qp *qp)
{
	if (!qp->req.probing)
		qp->req.timer_set = false;
}

void retry_rewind(struct vb_qp *qp)
{
	qp->slow |= SLOW_REQUESTER;
	qp->req.next = qp->sq.completed;
	qp->req.send_psn = qp->req.acked_psn;
	qp->req.reads = 0;
	qp->req.timed_since = 0;
}

static void end_timing(struct vb_requester *req)
{
	req->round_trip = (3 * req->round_trip + vb_now() - req->timed_since) / 4;
	req->timed_since = 0;
	req->probes = 0;
	req->halvings -= !!req->halvings;
}

static void halve_window(struct vb_requester *req)
{
	if (req->route.channel && req->route.channel->window >> req->halvings > LEAST_WINDOW)
		req->halvings++;
}

void retry_progress(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;

	req->retries = req->rnr_retries = 0;
	req->went_back = req->one_at_a_time = req->unheard = req->probing = false;
	if (unlikely(req->timed_since) && (int32_t)(req->acked_psn - req->timed_psn) >= 0)
		end_timing(req);
	if (unlikely((int32_t)(req->send_psn - req->acked_psn) < 0))
		retry_rewind(qp);
	/* One answer may have served a READ that was asked for again in several parts. */
	if (req->send_psn == req->acked_psn)
		req->reads = 0;
	if (unlikely(req->share.channel))
		host_window_answered(qp);
}

void retry_unheard(struct vb_qp *qp, const char *why)
{
	struct vb_requester *req = &qp->req;

	reason_keep(&req->why_unheard, why);
	if (req->unheard)
		return;
	req->unheard = true;
	if (!req->rnr_waiting)
		retry_watch(qp);
}

static void explain_silence(const struct vb_qp *qp, struct vb_reason *why)
{
	const struct vb_requester *req = &qp->req;

	if (vb_explain_cut(&qp->path.out, qp->port, req->peer_port, why) ||
	    vb_explain_cut(&qp->path.back, req->peer_port, qp->port, why))
		return;
	if (peer_is_gone(qp)) {
		if (!shm_why_apart(req->peer_qpn >> VB_BLOCK_BITS, why))
			vb_reason_set(
				why,
				"the process that had QP %#x has exited, was killed, or closed the device",
				req->peer_qpn);
	} else if (req->unheard && req->why_unheard)
		vb_reason_set(why, "%s", req->why_unheard);
	else if (req->route.channel && !req->route.channel->member)
		vb_reason_set(
			why,
			"QP %#x of host %s did not answer %u tries (timeout %u): does its program still run, with that --address, is UDP port 4791 open, and is its QP connected to this one?",
			req->peer_qpn, vb_address_text(roce_channel_host(req->route.channel)).text,
			qp->attr.retry_cnt + 1U, qp->attr.timeout);
	else if (qp_path_round_trip(&qp->path) > asked_timeout(qp))
		vb_reason_set(why,
			      "the cables to %s and back take %" PRIu64
			      " us, and each of %u tries waits %" PRIu64 " us (timeout %u)",
			      vb_port_name(req->peer_port).text,
			      qp_path_round_trip(&qp->path) / VB_USEC, qp->attr.retry_cnt + 1U,
			      asked_timeout(qp) / VB_USEC, qp->attr.timeout);
	else
		vb_reason_set(why, "QP %#x did not answer %u tries (timeout %u, retry_cnt %u)%s",
			      req->peer_qpn, qp->attr.retry_cnt + 1U, qp->attr.timeout,
			      qp->attr.retry_cnt,
			      qp_path_loses(&qp->path) ? "; a cable on the way loses packets" : "");
}

static void give_up(struct vb_qp *qp)
{
	/* A packet that was lost is beside the point if no other would have been answered. */
	const bool hopeless = is_cut_off(qp) || peer_is_gone(qp) || qp->req.unheard;
	struct vb_reason silence, culprit, why;

	explain_silence(qp, &silence);
	if (fault_blame(qp, hopeless ? OUTAGES : SILENCING_FAULTS, &culprit))
		vb_reason_set(&why, "%s: %s", culprit.text, silence.text);
	else
		why = silence;
	requester_fail(qp, IBV_WC_RETRY_EXC_ERR, why.text);
}

static void send_again(struct vb_qp *qp, bool as_probe)
{
	qp->req.probing |= as_probe;
	retry_rewind(qp);
	host_window_unanswered(qp);
}

static void spend_retry(struct vb_qp *qp)
{
	/* While live QPs time out, a try takes as long as it may, and probes fill the time. */
	if (qp->req.retries && host_window_is_congested(qp) &&
	    ++qp->req.extensions % TIMEOUTS_IN_CONGESTION)
		send_again(qp, true);
	else if (qp->req.retries++ < qp->attr.retry_cnt)
		send_again(qp, qp->req.share.channel);
	else
		give_up(qp);
}

/* The peer answers, so it is the link that fails, and waiting longer would not help. */
static void go_back(struct vb_qp *qp)
{
	qp->req.has_lost = true;
	qp->req.probing = false;
	qp->req.probes = 0;
	halve_window(&qp->req);
	retry_rewind(qp);
	host_window_lost(qp);
}

void retry_after_nak(struct vb_qp *qp)
{
	vb_count(qp->port, VB_COUNT_SEQUENCE_NAKS, 1);
	if (qp->attr.retry_cnt)
		go_back(qp);
	else
		give_up(qp);
}

/* Every later response shows the same gap, and one retransmission serves them all. */
void retry_after_gap(struct vb_qp *qp)
{
	if (qp->req.went_back)
		return;
	qp->req.went_back = true;
	go_back(qp);
}

/* InfiniBand's table: 10 us for code 1, and from there on alternately 4/3 and 3/2 as much. */
static uint64_t rnr_delay(unsigned int code)
{
	if (code == 1)
		return 10 * VB_USEC;
	code = code ?: 32;
	return (code % 2 ? 15 * VB_USEC : 10 * VB_USEC) << code / 2;
}

/* A card retries for free. We would keep a core from the receiver, the more so with many QPs. */
static uint64_t rnr_backoff(struct vb_qp *qp)
{
	const unsigned int retries = qp->req.rnr_retries;

	qp->req.rnr_retries = vb_min(retries + 1, MAX_RNR_DOUBLINGS);
	/* A QP's first retries are soon, however many others wait. */
	return vb_max(vb_min(VB_USEC << retries, LONGEST_RNR_BACKOFF),
		      host_window_pace_rnr(qp, VB_USEC << 4 * retries));
}

static void note_rnr_origin(struct vb_qp *qp, void *origin)
{
	vb_lock(&qp->lock);
	qp->rnr_origin = *(struct rnr_origin *)origin;
	vb_unlock(&qp->lock);
}

void vb_qp_note_rnr_origin(uint32_t qpn, const char *call, uint8_t count)
{
	numbers_for_qp(qpn, note_rnr_origin, &(struct rnr_origin){ call, count });
}

static VB_COLD void explain_rnr(struct vb_qp *qp, struct vb_reason *why)
{
	struct vb_reason origin = { "" }, culprit;

	if (qp->rnr_origin.call && qp->rnr_origin.count == qp->attr.rnr_retry)
		vb_reason_set(&origin, ", from the rnr_retry_count that the peer gave to its %s",
			      qp->rnr_origin.call);
	if (fault_blame(qp, VB_BIT(VB_FAULT_RNR), &culprit))
		vb_reason_set(why, "%s: QP %#x was not ready, and rnr_retry is %u%s", culprit.text,
			      qp->req.peer_qpn, qp->attr.rnr_retry, origin.text);
	else
		vb_reason_set(
			why,
			"QP %#x had no receive posted, and rnr_retry is %u%s; post receives sooner, or set it to 7 to wait",
			qp->req.peer_qpn, qp->attr.rnr_retry, origin.text);
}

void retry_after_rnr(struct vb_qp *qp, unsigned int timer_code)
{
	struct vb_requester *req = &qp->req;
	const uint64_t now = vb_now();
	uint64_t backoff = 0;
	struct vb_reason why;

	if (req->rnr_waiting)
		return;
	vb_count(qp->port, VB_COUNT_RNR_NAKS, 1);
	note_stuck(req, now);
	if (qp->attr.rnr_retry == INFINITE_RNR_RETRY) {
		backoff = rnr_backoff(qp);
	} else if (req->rnr_retries++ == qp->attr.rnr_retry) {
		explain_rnr(qp, &why);
		requester_fail(qp, IBV_WC_RNR_RETRY_EXC_ERR, why.text);
		return;
	}
	retry_rewind(qp);
	host_window_answered(qp);
	req->retries = req->probes = 0;
	req->unheard = false;
	req->probing = req->share.channel;
	req->rnr_waiting = req->one_at_a_time = req->timer_set = true;
	req->rnr_ends = now + rnr_delay(timer_code);
	vb_task_schedule_at(&qp->timer, vb_max(req->rnr_ends, now + backoff));
}

void retry_invited(struct vb_qp *qp)
{
	if (qp->req.rnr_waiting)
		vb_task_schedule_at(&qp->timer, qp->req.rnr_ends);
}

/* Whether the peer lives, and has yet to read what we sent. It is woken, in case it can. */
static bool peer_is_behind(struct vb_qp *qp)
{
	const struct vb_route *route = &qp->req.route;
	struct vb_channel *channel = route->channel;
	bool behind;

	if (is_cut_off(qp) || !vb_route_open(route))
		return false;
	behind = qp->req.stalled || channel->ops->is_unread(channel, qp->req.last_queued);
	if (behind)
		channel->ops->flush(channel, true);
	vb_route_close(route);
	return behind;
}

static void on_silence(struct vb_qp *qp, uint64_t now)
{
	struct vb_requester *req = &qp->req;
	uint64_t waited;

	note_stuck(req, req->watched_since);
	/* On a card, packets would wait for a busy cable before they are sent. */
	if (qp_path_is_impaired(qp) && !is_cut_off(qp))
		req->watched_since = vb_max(req->watched_since, vb_min(req->pace.departs, now));
	waited = now - req->watched_since;
	if (waited < vb_min(timeout(qp), next_probe(qp))) {
		set_timer(qp, now);
	} else if (peer_is_behind(qp)) {
		req->probes += waited < timeout(qp);
		retry_watch(qp);
	} else if (waited < timeout(qp)) {
		req->probes++;
		if (host_window_wants_probe(qp)) {
			halve_window(req);
			send_again(qp, true);
		}
		set_timer(qp, now);
	} else if (silence_counts(qp)) {
		vb_count(qp->port, VB_COUNT_TIMEOUTS, 1);
		spend_retry(qp);
	} else {
		/* This draws an answer from a peer that can give one. */
		retry_rewind(qp);
	}
}

void retry_timer(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;

	/* A datagram that waits for room sets the timer by itself. */
	if (!req->timer_set && qp_rules[qp->type].reliable)
		return;
	req->timer_set = false;
	if (!qp_sending(qp))
		return;
	if (req->rnr_waiting)
		req->rnr_waiting = false;
	else if (qp_rules[qp->type].reliable && qp->sq.completed != req->started &&
		 req->acked_psn == req->watched_psn)
		on_silence(qp, vb_now());
	/* Which sets the timer anew, if work is in flight and nothing above has. */
	requester_run(qp);
}
