// SPDX-License-Identifier: BSD-2-Clause
/*
 * The window of a host's channel. A socket has no flow control, so all QPs together leave no more
 * unanswered than its buffer holds. A READ counts for its responses, which come to ours. QPs that
 * find no room take turns, first come first served.
 *
 * A QP whose peer is dead, stopped or not ready must not keep the others waiting. So retries have
 * lanes of their own, in which they send one packet at a time, and room that has met with silence
 * for two round trips is taken back. After such silence, each QP in line sends one packet and
 * awaits its answer before it gets a full turn.
 *
 * Other senders fill the same buffer. As in TCP, a lane halves on a loss, starts from one packet
 * after a timeout, and grows by steps. Silence is a loss only once the QP has answered after all:
 * a dead peer is no sign of congestion.
 */
#include "device/transport/host_window.h"

#include "device/transport/transport.h"
#include "util/clock.h"

enum {
	/* In a socket's buffer, a short packet takes about as much as one of this length. */
	LEAST_COST = 1024,
	LARGEST_PACKET = 4096,
	TURNS_PER_WINDOW = 4,
	STEPS_PER_WINDOW = 32,
};

#define SHORTEST_HOLD VB_MSEC
#define LONGEST_ROUND_TRIP (32 * VB_MSEC)
/* A scheduler may keep the receiver from its core for this long. */
#define PATIENCE (20 * VB_MSEC)
#define MEMORY (4 * LONGEST_ROUND_TRIP)
#define RNR_RETRY_SPACING (100 * VB_USEC)
#define RNR_RETRY_BATCH (2 * VB_MSEC)

/* How much of the channel's window each lane may use: together, what a default buffer holds. */
static const uint8_t lane_shift[VB_LANES] = {
	[VB_LANE_MAIN] = 0, [VB_LANE_SILENT] = 1, [VB_LANE_RNR] = 3
};

static struct vb_lane *lane_of(const struct window_share *share)
{
	return &share->channel->shared.lanes[share->lane];
}

static uint32_t lane_size(const struct window_share *share)
{
	return share->channel->window >> lane_shift[share->lane];
}

static struct vb_task *work_of(struct window_share *share)
{
	return &container_of(share, struct vb_qp, req.share)->work;
}

static uint32_t psns_in_flight(const struct vb_qp *qp)
{
	return qp->req.send_psn - qp->req.acked_psn;
}

/* A lane in which nobody answers has dead peers, not a full buffer. It forgets, step by step. */
static void forget(struct window_share *share, uint64_t now)
{
	struct vb_lane *lane = lane_of(share);
	const uint64_t steps = vb_min((now - lane->learnt_at) / MEMORY, 31);

	lane->limit =
		vb_min((uint64_t)(lane->limit ?: lane_size(share)) << steps, lane_size(share));
	vb_store(&lane->round_trip, vb_load(&lane->round_trip) >> steps);
	lane->learnt_at = now;
}

/* Returns the time. */
static uint64_t lock(struct window_share *share)
{
	const struct vb_lane *lane = lane_of(share);
	uint64_t now;

	vb_lock(&share->channel->shared.lock);
	now = vb_now();
	if (unlikely(now - lane->learnt_at >= MEMORY || !lane->limit))
		forget(share, now);
	return now;
}

static void keep_only(struct window_share *share, uint32_t held)
{
	lane_of(share)->used -= share->held - held;
	share->held = held;
	if (!held)
		vb_list_remove(&share->holding);
}

/* A QP that has the lane to itself answers losses by its own means: see retry.c. */
static bool has_room(const struct window_share *share, uint32_t cost, uint32_t *room)
{
	const struct vb_lane *lane = lane_of(share);
	const uint32_t limit = lane->used == share->held ? lane_size(share) : lane->limit;

	*room = lane->used ? limit - vb_min(limit, lane->used) : vb_max(limit, cost);
	return cost <= *room;
}

static bool is_doubtful(const struct window_share *share)
{
	return share->lane == VB_LANE_MAIN && share->answered_at < lane_of(share)->silent_at;
}

static uint32_t turn_of(const struct window_share *share)
{
	if (share->lane != VB_LANE_MAIN)
		return share->wanted;
	return vb_max(share->wanted, lane_of(share)->limit / TURNS_PER_WINDOW);
}

/* Takes back the room that has met with silence. Returns when more of it will have. */
static uint64_t reclaim(struct vb_lane *lane, uint64_t now)
{
	const uint64_t hold = vb_max(2 * vb_load(&lane->round_trip), SHORTEST_HOLD);

	while (!vb_list_empty(&lane->holding)) {
		struct window_share *oldest =
			vb_list_first(&lane->holding, struct window_share, holding);
		uint64_t due = oldest->sent_at + hold;

		/* A host that was answering, and has answered nothing later, has likely paused. */
		if (oldest->lane == VB_LANE_MAIN && oldest->sent_at >= lane->newest_answered)
			due = vb_max(due, oldest->channel->shared.answered_at + PATIENCE);
		if (due > now)
			return due;
		keep_only(oldest, 0);
		lane->silent_at = now;
	}
	return VB_NEVER;
}

/* Gives out turns while there is room. The first that still waits wakes for the next reclaim. */
static void serve(struct vb_lane *lane, uint64_t now)
{
	while (!vb_list_empty(&lane->waiting)) {
		struct window_share *first =
			vb_list_first(&lane->waiting, struct window_share, waiting);
		const uint64_t due = reclaim(lane, now);
		const bool doubtful = is_doubtful(first);
		const uint32_t turn = doubtful ? LARGEST_PACKET : turn_of(first);
		uint32_t room;

		if (!has_room(first, turn, &room)) {
			if (due < first->alarm || first->alarm <= now)
				vb_task_schedule_at(work_of(first), first->alarm = due);
			return;
		}
		lane->used += turn;
		first->granted = turn;
		first->must_probe = doubtful;
		vb_list_remove(&first->waiting);
		vb_task_schedule(work_of(first));
	}
}

static void unlock(struct window_share *share, uint64_t now)
{
	serve(lane_of(share), now);
	vb_unlock(&share->channel->shared.lock);
}

/* What it has spent is held from now on. */
static void book(struct window_share *share, uint64_t now)
{
	if (!share->spent)
		return;
	share->held += share->spent;
	share->spent = 0;
	share->sent_at = now;
	if (share->lane == VB_LANE_SILENT)
		share->channel->shared.probed_at = now;
	vb_list_remove(&share->holding);
	vb_list_append(&lane_of(share)->holding, &share->holding);
}

static void return_credit(struct window_share *share)
{
	lane_of(share)->used -= share->credit;
	share->credit = 0;
}

static void leave_line(struct window_share *share)
{
	lane_of(share)->used -= share->granted;
	share->granted = 0;
	vb_list_remove(&share->waiting);
}

static void leave_lane(struct window_share *share)
{
	const uint64_t now = lock(share);

	book(share, now);
	keep_only(share, 0);
	return_credit(share);
	leave_line(share);
	unlock(share, now);
}

void host_window_leave(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;

	if (!share->channel)
		return;
	leave_lane(share);
	*share = (struct window_share){ 0 };
}

static enum vb_lane_kind lane_for(const struct vb_requester *req)
{
	if (!req->probing)
		return VB_LANE_MAIN;
	return req->one_at_a_time && !req->probes && !req->retries ? VB_LANE_RNR : VB_LANE_SILENT;
}

static void join_lane(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;

	if (unlikely(share->channel != qp->req.route.channel)) {
		host_window_leave(qp);
		share->channel = qp->req.route.channel;
		vb_list_init(&share->waiting);
		vb_list_init(&share->holding);
	}
	if (unlikely(share->lane != lane_for(&qp->req))) {
		leave_lane(share);
		share->lane = lane_for(&qp->req);
	}
}

/* With nobody in line it gets all the room there is, and returns the rest as its run ends. */
static void ask(struct window_share *share, uint32_t cost)
{
	struct vb_lane *lane = lane_of(share);
	const uint64_t now = lock(share);
	uint32_t room;

	book(share, now);
	return_credit(share);
	if (!share->granted && vb_list_empty(&lane->waiting) &&
	    !(lane->used && is_doubtful(share)) && has_room(share, cost, &room)) {
		share->credit = room;
		lane->used += room;
	} else if (!share->granted && vb_list_empty(&share->waiting)) {
		share->wanted = cost;
		share->alarm = 0;
		vb_list_append(&lane->waiting, &share->waiting);
	}
	unlock(share, now);
}

bool host_window_take(struct vb_qp *qp, uint32_t bytes)
{
	struct window_share *share = &qp->req.share;
	const uint32_t cost = vb_max(bytes, qp_psn_span(qp, bytes) * LEAST_COST);

	if (share->credit < cost || unlikely(share->channel != qp->req.route.channel)) {
		join_lane(qp);
		ask(share, cost);
	}
	share->refused = share->credit < cost;
	if (share->refused)
		return false;
	share->credit -= cost;
	share->spent += cost;
	return true;
}

bool host_window_is_spent(const struct vb_qp *qp)
{
	return qp->req.share.credit < vb_max(qp_mtu(qp), LEAST_COST);
}

void host_window_begin_run(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;

	if (!share->refused)
		return;
	vb_lock(&share->channel->shared.lock);
	qp->req.probing |= share->granted && share->must_probe;
	share->credit += share->granted;
	share->granted = 0;
	vb_unlock(&share->channel->shared.lock);
	share->refused = false;
	share->was_in_line = true;
}

bool host_window_end_run(struct vb_qp *qp, bool goes_on)
{
	struct window_share *share = &qp->req.share;
	uint64_t now;

	/* A DCI has turned to this host's own fabric. */
	if (unlikely(share->channel != qp->req.route.channel)) {
		host_window_leave(qp);
		return false;
	}
	if (share->credit || share->spent || share->was_in_line) {
		now = lock(share);
		book(share, now);
		if (!goes_on)
			return_credit(share);
		if (!share->refused)
			leave_line(share);
		unlock(share, now);
	}
	share->was_in_line = false;
	share->psns = psns_in_flight(qp);
	return share->refused && !share->psns;
}

/* Frees the room of what is no longer in flight, as if all packets were alike. Returns how much. */
static uint32_t release(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;
	const uint32_t psns = psns_in_flight(qp), held = share->held;

	if (psns < share->psns || !psns)
		keep_only(share, psns ? (uint64_t)held * psns / share->psns : 0);
	share->psns = psns;
	return held - share->held;
}

static void shrink(struct vb_lane *lane, uint32_t limit, uint64_t now)
{
	lane->limit = vb_max(limit, LARGEST_PACKET);
	lane->shrunk_at = lane->learnt_at = now;
}

/* The QP has answered after all, so its silence was a loss. */
static void count_losses(struct window_share *share, uint64_t now)
{
	struct vb_lane *lanes = share->channel->shared.lanes;

	for (int kind = 0; kind < VB_LANES; kind++) {
		/* Once for all the packets that were in flight together. */
		if (share->unanswered[kind] > lanes[kind].shrunk_at)
			shrink(&lanes[kind], lanes[kind].limit / 2, now);
		if (share->unanswered[kind])
			lanes[kind].silent_at = share->unanswered[kind] = 0;
		if (share->timed_out)
			shrink(&lanes[kind], 0, now);
	}
	if (share->timed_out)
		share->channel->shared.congested_at = now;
	share->timed_out = false;
}

static void time_answer(struct vb_lane *lane, uint64_t took)
{
	const uint64_t peak = vb_load(&lane->round_trip);

	vb_store(&lane->round_trip, vb_min(vb_max(took, peak - peak / 16), LONGEST_ROUND_TRIP));
}

void host_window_answered(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;
	struct vb_lane *lane;
	uint64_t now, growth;

	if (!share->channel)
		return;
	lane = lane_of(share);
	now = lock(share);
	/* The silence was no death. */
	if (unlikely(!share->held) && share->psns)
		lane->silent_at = 0;
	growth = (uint64_t)release(qp) * (lane_size(share) / STEPS_PER_WINDOW) / lane->limit;
	lane->limit = vb_min(lane->limit + growth, lane_size(share));
	time_answer(lane, now - share->sent_at);
	if (!share->psns)
		lane->newest_answered = vb_max(lane->newest_answered, share->sent_at);
	share->channel->shared.answered_at = lane->learnt_at = share->answered_at = now;
	count_losses(share, now);
	unlock(share, now);
}

void host_window_lost(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;

	if (share->channel)
		share->unanswered[share->lane] = share->sent_at;
	host_window_answered(qp);
}

void host_window_unanswered(struct vb_qp *qp)
{
	struct window_share *share = &qp->req.share;
	uint64_t now;

	if (!share->channel)
		return;
	share->timed_out = qp->req.retries;
	if (!share->psns)
		return;
	now = lock(share);
	share->unanswered[share->lane] = share->sent_at;
	lane_of(share)->silent_at = now;
	release(qp);
	unlock(share, now);
}

bool host_window_wants_probe(struct vb_qp *qp)
{
	const struct window_share *share = &qp->req.share;
	struct vb_host_window *window;
	bool wanted;

	if (!share->channel)
		return true;
	window = &share->channel->shared;
	vb_lock(&window->lock);
	wanted = window->answered_at > share->sent_at || window->probed_at <= share->sent_at;
	vb_unlock(&window->lock);
	return wanted;
}

bool host_window_is_congested(struct vb_qp *qp)
{
	const struct window_share *share = &qp->req.share;
	uint64_t at;

	if (!share->channel)
		return false;
	vb_lock(&share->channel->shared.lock);
	at = share->channel->shared.congested_at;
	vb_unlock(&share->channel->shared.lock);
	return at > share->answered_at && vb_now() - at < 4 * MEMORY;
}

uint64_t host_window_round_trip(const struct vb_qp *qp)
{
	struct vb_channel *channel = qp->req.share.channel;

	return channel ? vb_load(&channel->shared.lanes[VB_LANE_MAIN].round_trip) : 0;
}

uint64_t host_window_pace_rnr(struct vb_qp *qp, uint64_t longest)
{
	struct vb_channel *channel = qp->req.share.channel;
	uint64_t now, wait;

	if (!channel)
		return 0;
	vb_lock(&channel->shared.lock);
	now = vb_now();
	wait = vb_max(channel->shared.next_rnr_retry, now) - now;
	if (wait <= longest)
		channel->shared.next_rnr_retry = now + wait + RNR_RETRY_SPACING;
	vb_unlock(&channel->shared.lock);
	/* In batches, between which both hosts can sleep. */
	return vb_min(wait - vb_min(wait, (now + wait) % RNR_RETRY_BATCH), longest);
}
