// SPDX-License-Identifier: BSD-2-Clause
/* The requester: decides which request of a send queue goes next, and when. */
#include <stdlib.h>

#include "device/hca/av.h"
#include "device/mem/access.h"
#include "device/sched/counter_flush.h"
#include "device/transport/dc.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "util/clock.h"

enum {
	BYTES_PER_TURN = 128 << 10,
	PACKET_COST = 512, /* in bytes, so that small packets end a turn too */
};

#define FIRST_LOOK (10 * VB_USEC)
#define LATEST_LOOK (100 * VB_MSEC)

/* The route stays open across packets, but not while a CQ is written. */
struct turn {
	bool open;
	int64_t budget;
	struct vb_reason why;
};

/* An XRC responder keeps nothing but a receive, and a real adapter would not know the packet. */
static bool responder_must_be_told(const struct vb_qp *qp)
{
	const struct vb_requester *req = &qp->req;

	if (qp->type == VB_QP_XRC_SEND)
		return req->acked_psn != req->free_psn && req->route.channel &&
		       req->route.channel->member;
	return req->dc.opened;
}

void requester_disconnect(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;
	const struct vb_header header = {
		.op = VB_OP_DISCONNECT,
		.service = qp_rules[qp->type].service,
		.flags = VB_FIRST | VB_LAST,
		.dest_qpn = req->peer_qpn,
		.dest_port = req->peer_port,
		.src_qpn = qp->qpn,
		.src_port = qp->port,
		.psn = req->send_psn,
		.pkey = qp_pkey(qp),
		.connection = req->dc.number,
	};

	if (responder_must_be_told(qp) && vb_route_open(&req->route)) {
		if (vb_channel_reserve(req->route.channel, 0, true))
			vb_channel_commit(req->route.channel, &header);
		vb_route_close(&req->route);
	}
	req->dc = (struct vb_dc_connection){ 0 };
}

void requester_start(struct vb_qp *qp, uint32_t psn)
{
	struct vb_requester *req = &qp->req;
	const bool connected = qp_state(qp) != IBV_QPS_RESET;

	host_window_leave(qp);
	free(req->why_unheard);
	free(req->why_failed);
	*req = (struct vb_requester){
		.next = qp->sq.completed,
		.started = qp->sq.completed,
		.first_psn = psn,
		.acked_psn = psn,
		.send_psn = psn,
		.free_psn = psn,
		.peer_qpn = connected ? req->peer_qpn : 0,
		.peer_port = connected ? req->peer_port : 0,
		.peer_lid = connected ? req->peer_lid : 0,
		.route = connected ? req->route : (struct vb_route){ 0 },
	};
}

void requester_retire(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;

	while (qp->sq.completed != req->started &&
	       (int32_t)(req->acked_psn - send_queue_at(&qp->sq, qp->sq.completed)->end_psn) >= 0)
		complete_acknowledged(qp);
	if (unlikely(req->draining) && qp->sq.completed == req->started) {
		req->draining = false;
		if (qp->attr.en_sqd_async_notify)
			vb_raise(&qp->owner, IBV_EVENT_SQ_DRAINED);
	}
}

void requester_fail(struct vb_qp *qp, enum ibv_wc_status status, const char *why)
{
	const bool whole_qp = qp_rules[qp->type].reliable;

	if (qp->sq.mlx5 && mlx5_fail_stream(qp, status, why))
		return;
	/* The state first: whoever polls the error may look at it, or post, at once. */
	if (whole_qp)
		qp_enter_error(qp);
	else
		qp_set_state(qp, IBV_QPS_SQE);
	complete_send(qp, status, why);
	if (whole_qp)
		qp_flush(qp);
	else
		flush_sends(qp);
}

uint32_t requester_completions_coming(struct vb_qp *qp)
{
	const struct vb_requester *req = &qp->req;
	const uint32_t end = qp_state(qp) == IBV_QPS_RTS ? qp->sq.posted : req->started;
	uint32_t count = 0;

	if (req->one_at_a_time || req->unheard || qp->path.is_impaired)
		return 0;
	for (uint32_t index = qp->sq.completed; index != end; index++) {
		const struct vb_wqe *wqe = send_queue_at(&qp->sq, index);

		count += (wqe->flags & IBV_SEND_SIGNALED) && !wqe->internal;
	}
	return count;
}

static void close_route(struct vb_qp *qp, struct turn *turn)
{
	if (!turn->open)
		return;
	qp->req.last_queued = qp->req.route.channel->queued;
	vb_route_close(&qp->req.route);
	turn->open = false;
}

/* Completes what can be, and tells whether the next request is then the oldest. */
static bool all_earlier_complete(struct vb_qp *qp, struct turn *turn)
{
	if (qp->sq.completed != qp->req.next) {
		close_route(qp, turn);
		requester_retire(qp);
	}
	return qp->sq.completed == qp->req.next;
}

static enum ibv_wc_status execute_locally(struct vb_qp *qp, struct vb_wqe *wqe,
					  struct vb_reason *why)
{
	switch (wqe->op) {
	case VB_WR_LOCAL_INV:
		return vb_mkey_invalidate(wqe->imm, qp->pdn, false, why) ? IBV_WC_SUCCESS
									 : IBV_WC_MW_BIND_ERR;
	case VB_WR_BIND_WINDOW:
		return mw_bind(&wqe->bind, qp->pdn, qp->qpn, why) ? IBV_WC_SUCCESS
								  : IBV_WC_MW_BIND_ERR;
	case VB_WR_ACTION:
		return wqe->action->run(wqe->action, qp, why);
	default:
		return IBV_WC_SUCCESS;
	}
}

/* A request that sends nothing, or has failed, takes effect in its turn and takes no PSN. */
static enum step take_local(struct vb_qp *qp, struct vb_wqe *wqe, struct turn *turn)
{
	enum ibv_wc_status status = wqe->status;

	if (!all_earlier_complete(qp, turn))
		return STEP_WAIT;
	close_route(qp, turn);
	if (status) {
		fault_tell_responder(qp, status);
		requester_fail(qp, status, qp->req.why_failed);
		reason_keep(&qp->req.why_failed, NULL);
		return STEP_WAIT;
	}
	vb_mkeys_lock();
	status = execute_locally(qp, wqe, &turn->why);
	vb_mkeys_unlock();
	if (status) {
		requester_fail(qp, status, turn->why.text);
		return STEP_WAIT;
	}
	qp->req.started = ++qp->req.next;
	complete_send(qp, IBV_WC_SUCCESS, NULL);
	return STEP_SENT;
}

/* XRC goes to the process that has the SRQ, and DC wherever the request says. */
static bool choose_peer(struct vb_qp *qp, struct vb_wqe *wqe, struct turn *turn)
{
	struct vb_requester *req = &qp->req;
	const bool dc = qp->type == VB_QP_DCI;
	const struct vb_av *av = dc ? &wqe->av : &qp->av;
	const uint32_t peer_qpn = dc ? wqe->target : qp->attr.dest_qp_num;
	uint32_t srq_block = 0;
	struct vb_route route;

	close_route(qp, turn);
	/* An SRQ that nobody has is for the target's process to refuse. */
	if (!av_route(av, wqe->target, &route, NULL) && !dc)
		av_route(av, peer_qpn, &route, NULL);
	/* On another host, each block of SRQs may be another process's. */
	if (!dc && route.channel && !route.channel->member)
		srq_block = wqe->target >> VB_BLOCK_BITS;
	if (vb_route_equal(&route, &req->route) && peer_qpn == req->peer_qpn &&
	    av->dest_port == req->peer_port && av_unicast_lid(av) == req->peer_lid &&
	    srq_block == req->srq_block && (!dc || dci_is_connected(qp, wqe)))
		return true;
	if (!all_earlier_complete(qp, turn))
		return false;
	req->route = route;
	req->peer_qpn = peer_qpn;
	req->peer_port = av->dest_port;
	req->peer_lid = av_unicast_lid(av);
	req->srq_block = srq_block;
	if (dc)
		dci_connect(qp, wqe->dc_key);
	else
		req->skipped = req->free_psn != req->first_psn;
	return true;
}

static enum ibv_wc_status check_request(const struct vb_qp *qp, const struct vb_wqe *wqe,
					struct vb_reason *why)
{
	const enum vb_op op = wr_rules[wqe->op].op;
	const bool masked = op == VB_OP_MASKED_CMP_SWAP || op == VB_OP_MASKED_FETCH_ADD;

	if (unlikely(wqe->length > VB_MAX_MESSAGE)) {
		vb_reason_set(why, "the message is longer than max_msg_sz, %d bytes",
			      VB_MAX_MESSAGE);
		return IBV_WC_LOC_LEN_ERR;
	}
	if (unlikely(op >= VB_OP_CMP_SWAP && op <= VB_OP_ATOMIC_WRITE) && wqe->length != 8 &&
	    !(masked && wqe->length == 4)) {
		vb_reason_set(why, "an atomic operation takes 8 bytes, and the scatter list has %u",
			      wqe->length);
		return IBV_WC_LOC_LEN_ERR;
	}
	if (unlikely(wqe->num_sge > VB_MAX_SGE) && op == VB_OP_READ) {
		vb_reason_set(why, "a READ has %u scatter entries, and max_sge_rd is %d",
			      wqe->num_sge, VB_MAX_SGE);
		return IBV_WC_LOC_QP_OP_ERR;
	}
	if (unlikely(qp->type == VB_QP_UD || qp->type == VB_QP_DCI) &&
	    !(qp->flags & VB_QP_ALL_PORTS) &&
	    vb_port_slot(wqe->av.src_port) != vb_port_slot(qp->port)) {
		vb_reason_set(why, "the address handle is of %s, and the QP of another adapter, %s",
			      vb_port_name(wqe->av.src_port).text, qp->adapter->name);
		return IBV_WC_LOC_QP_OP_ERR;
	}
	return IBV_WC_SUCCESS;
}

/* Gives a request its PSNs, if it may begin now. */
static enum step start_request(struct vb_qp *qp, struct vb_wqe *wqe, struct turn *turn)
{
	struct vb_requester *req = &qp->req;
	const enum vb_op op = wr_rules[wqe->op].op;

	if (unlikely(req->free_psn - req->acked_psn >= MAX_PSNS_IN_FLIGHT))
		return STEP_WAIT;
	if (unlikely(qp->is_limited) && !rate_limits_admit(qp, false))
		return STEP_WAIT;
	if (unlikely(qp->type == VB_QP_XRC_SEND || qp->type == VB_QP_DCI) &&
	    !choose_peer(qp, wqe, turn))
		return STEP_WAIT;
	wqe->status = check_request(qp, wqe, &turn->why);
	if (fault_is_armed(VB_BIT(VB_FAULT_WC_ERROR)) && !wqe->status && !wqe->internal)
		wqe->status = fault_on_request(qp, op, &turn->why);
	if (unlikely(wqe->status))
		return STEP_FAILED;
	if (unlikely(qp->is_limited) && !wr_rules[wqe->op].lands_here)
		rate_limits_charge(qp, false, wqe->length);
	wqe->first_psn = req->free_psn;
	req->free_psn += op <= VB_OP_READ ? qp_psn_span(qp, wqe->length) : 1;
	wqe->end_psn = req->free_psn;
	wqe->after_skip = req->skipped;
	req->started++;
	return STEP_SENT;
}

/* As if its packets had been sent and acknowledged. */
static enum step pass_over(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	qp->req.acked_psn = qp->req.send_psn = wqe->end_psn;
	qp->req.next++;
	return STEP_SENT;
}

static enum step discard(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	vb_count(qp->port, VB_COUNT_TX_DISCARDS, 1);
	return pass_over(qp, wqe);
}

static VB_COLD enum step no_route(struct vb_qp *qp, struct vb_wqe *wqe, struct turn *turn)
{
	const struct vb_av *av = qp->type == VB_QP_DCI ? &wqe->av : &qp->av;
	struct vb_requester *req = &qp->req;

	if (!request_check_unsent(qp, wqe, &turn->why))
		return STEP_FAILED;
	/* Only a peer that was never found is looked for again: a later one is another process. */
	if (!req->route.channel && av_route(av, req->peer_qpn, &req->route, &turn->why))
		return STEP_SENT;
	if (!qp_rules[qp->type].reliable)
		return discard(qp, wqe);
	if (!req->route.channel)
		retry_unheard(qp, turn->why.text);
	return STEP_WAIT;
}

/* The MTU that the first of its packets, or of their responses, exceeds; or 0. */
static uint32_t exceeded_mtu(const struct vb_qp *qp, const struct vb_wqe *wqe)
{
	const uint8_t mtu = (wqe->op == VB_WR_READ ? qp->path.back : qp->path.out).shape.mtu;

	return mtu && vb_min(wqe->length, qp_mtu(qp)) > vb_mtu_bytes(mtu) ? vb_mtu_bytes(mtu) : 0;
}

/* Nothing is sent, and the QP's timeouts count as if it had been. */
static VB_COLD enum step cut_off(struct vb_qp *qp, struct vb_wqe *wqe, struct turn *turn)
{
	if (!request_check_unsent(qp, wqe, &turn->why))
		return STEP_FAILED;
	if (vb_explain_cut(&qp->path.out, qp->port, qp->req.peer_port, &turn->why)) {
		vb_path_count_cut(qp->port, qp->req.peer_port);
	} else {
		vb_count(qp->port, VB_COUNT_LOST, 1);
		vb_reason_set(&turn->why,
			      "its path_mtu is %u, and a cable between %s and %s has an MTU of %u",
			      qp_mtu(qp), vb_port_name(qp->port).text,
			      vb_port_name(qp->req.peer_port).text, exceeded_mtu(qp, wqe));
	}
	if (!qp_rules[qp->type].reliable)
		return discard(qp, wqe);
	retry_unheard(qp, turn->why.text);
	return STEP_WAIT;
}

static enum step take_connected(struct vb_qp *qp, struct vb_wqe *wqe, bool fresh, struct turn *turn)
{
	struct vb_requester *req = &qp->req;
	const uint32_t psn = req->send_psn;
	const bool impaired = qp_path_is_impaired(qp);
	enum step step;

	if (impaired && (qp->path.out.cut || exceeded_mtu(qp, wqe)))
		return cut_off(qp, wqe, turn);
	if (impaired && !pace_admits(qp, &req->pace))
		return STEP_WAIT;
	if (!turn->open && unlikely(!(turn->open = vb_route_open(&req->route))))
		return no_route(qp, wqe, turn);
	if (fresh && !impaired && cma_try(qp, wqe)) {
		req->skipped += wqe->end_psn - wqe->first_psn;
		return pass_over(qp, wqe);
	}
	req->skipped = 0;
	step = request_send(qp, wqe, &turn->why);
	turn->budget -= wr_rules[wqe->op].answered
				? 0
				: (int64_t)(req->send_psn - psn - 1) << qp->mtu_shift;
	if (qp_rules[qp->type].reliable)
		return step;
	if (step == STEP_NO_ROOM && datagram_stall_is_over(qp, req->route.channel))
		return discard(qp, wqe);
	if (step == STEP_SENT)
		req->route.channel->full_since = 0;
	req->acked_psn = req->send_psn;
	return step;
}

static enum step take_step(struct vb_qp *qp, struct turn *turn)
{
	struct vb_requester *req = &qp->req;
	struct vb_wqe *wqe = send_queue_at(&qp->sq, req->next);
	const bool fresh = req->next == req->started;
	enum step step;

	if (unlikely(fresh && qp_state(qp) != IBV_QPS_RTS))
		return STEP_WAIT;
	if (unlikely(qp->sq.mlx5) && fresh && mlx5_holds_back(qp, wqe) &&
	    !(all_earlier_complete(qp, turn) && mlx5_admit(qp, wqe)))
		return STEP_WAIT;
	if (unlikely(wqe->status || wr_rules[wqe->op].local))
		return take_local(qp, wqe, turn);
	if (unlikely(req->one_at_a_time) && req->next != qp->sq.completed)
		return STEP_WAIT;
	if (unlikely(wqe->flags & IBV_SEND_FENCE) && req->reads &&
	    (fresh || req->send_psn == wqe->first_psn))
		return STEP_WAIT;
	if (fresh && (step = start_request(qp, wqe, turn)) != STEP_SENT)
		return step;
	if (qp->type != VB_QP_UD && qp->type != VB_QP_RAW)
		return take_connected(qp, wqe, fresh, turn);
	step = datagram_send(qp, wqe, &turn->why);
	return step == STEP_SENT ? pass_over(qp, wqe) : step;
}

/* For a queue that is held up until its requests are complete: their ACK may wake nobody. */
static VB_COLD void look_for_ack(struct vb_qp *qp)
{
	const struct vb_wqe *last = send_queue_at(&qp->sq, qp->req.next - 1);
	uint64_t now;

	if (qp->sq.completed == qp->req.next || wqe_awaits_ack(last) || qp->type != VB_QP_RC ||
	    qp->av.reach != VB_IN_FABRIC)
		return;
	now = vb_now();
	if (qp->req.held_up_at != qp->req.send_psn || !qp->req.held_up_since) {
		qp->req.held_up_at = qp->req.send_psn;
		qp->req.held_up_since = now;
	}
	qp_resume_at(qp, now + FIRST_LOOK + vb_min((now - qp->req.held_up_since) / 2, LATEST_LOOK));
}

void requester_run(struct vb_qp *qp)
{
	struct vb_requester *req = &qp->req;
	enum step step = STEP_SENT;
	bool goes_on = false;
	struct turn turn;

	if (unlikely(!qp_sending(qp))) {
		flush_sends(qp);
		return;
	}
	if (unlikely(req->share.channel))
		host_window_begin_run(qp);
	turn.open = false;
	turn.budget = BYTES_PER_TURN;
	while (step == STEP_SENT && req->next != qp->sq.posted && !req->rnr_waiting) {
		/* Other QPs get their turn, and a large post returns. */
		if (unlikely(turn.budget <= 0)) {
			vb_task_schedule(&qp->work);
			goes_on = true;
			break;
		}
		turn.budget -= PACKET_COST;
		step = take_step(qp, &turn);
		/* It fails in its turn, when those before it have completed. */
		if (unlikely(step == STEP_FAILED)) {
			reason_keep(&req->why_failed, turn.why.text);
			step = STEP_SENT;
		}
	}
	req->stalled = step == STEP_NO_ROOM;
	if (unlikely(req->stalled) && turn.open)
		vb_task_park(&qp->work);
	close_route(qp, &turn);
	requester_retire(qp);
	if (unlikely(step == STEP_WAIT || req->draining))
		look_for_ack(qp);
	slow_review_requester(qp);
	counter_flush_soon();
	if (unlikely(req->share.channel) && host_window_end_run(qp, goes_on))
		retry_pause(qp);
	else if (unlikely(!req->timer_set) && qp->sq.completed != req->started &&
		 qp_rules[qp->type].reliable)
		retry_watch(qp);
}
