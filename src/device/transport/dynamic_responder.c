// SPDX-License-Identifier: BSD-2-Clause
/* The table of dynamic responders, and their life. */
#include "device/transport/dynamic_responder.h"

#include <stdlib.h>

enum {
	MAX_RESPONDERS = 1 << 18,
	ENDED_PER_BATCH = 32,
	REVIEWS_PER_NEWCOMER = 2 /* of those that rest, so that the dead cannot pile up */
};

static void tick(struct vb_task *task);
static void free_ended(struct vb_task *task);

static struct {
	struct vb_lock lock;
	struct vb_hash_table table;
	struct vb_list watched, resting, ended;
	unsigned int ended_count;
	bool ticking;
	/* Freeing waits for the QP's tasks, so it cannot be done where packets are delivered. */
	struct vb_task tick, reaper;
} responders;

void responders_start(void)
{
	responders.lock = (struct vb_lock){ 0 };
	responders.table = (struct vb_hash_table){ 0 };
	vb_list_init(&responders.watched);
	vb_list_init(&responders.resting);
	vb_list_init(&responders.ended);
	responders.ended_count = 0;
	responders.ticking = false;
	vb_task_init(&responders.tick, VB_SERVICE_TASKS, tick);
	vb_task_init(&responders.reaper, VB_SERVICE_TASKS, free_ended);
}

void responders_lock(void)
{
	vb_lock(&responders.lock);
}

void responders_unlock(void)
{
	vb_unlock(&responders.lock);
}

static void move(struct dynamic_responder *responder, struct vb_list *list)
{
	vb_list_remove(&responder->link);
	vb_list_append(list, &responder->link);
	responder->resting = list == &responders.resting;
	if (responder->resting || responders.ticking)
		return;
	responders.ticking = true;
	vb_task_schedule_at(&responders.tick, vb_now() + RESPONDER_TICK);
}

void responder_abandon(struct vb_qp *qp)
{
	return_receive(qp);
	qp->resp.answered = qp->resp.accepted;
	qp->resp.ack_due = false;
}

void responders_end(struct dynamic_responder *responder)
{
	responder_abandon(responder->qp);
	vb_store(&responder->qp->state, IBV_QPS_RESET);
	vb_hash_remove(&responders.table, &responder->entry);
	vb_list_remove(&responder->sibling);
	move(responder, &responders.ended);
	if (++responders.ended_count == ENDED_PER_BATCH)
		vb_task_schedule(&responders.reaper);
}

static void free_ended(struct vb_task *unused)
{
	struct vb_list ended = VB_LIST_INIT(ended);
	struct dynamic_responder *responder;

	(void)unused;
	responders_lock();
	vb_list_splice(&ended, &responders.ended);
	responders.ended_count = 0;
	responders_unlock();
	vb_list_for_each_safe(responder, &ended, link) {
		qp_free(responder->qp);
		free(responder);
	}
}

static void review(struct dynamic_responder *responder)
{
	struct vb_qp *qp = responder->qp;
	enum responder_fate fate;

	vb_lock(&qp->lock);
	fate = responder->review(responder);
	if (fate == RESPONDER_ENDS)
		responders_end(responder);
	else if (fate == RESPONDER_RESTS)
		move(responder, &responders.resting);
	vb_unlock(&qp->lock);
}

void responders_review(void)
{
	struct dynamic_responder *responder;

	responders_lock();
	vb_list_for_each_safe(responder, &responders.watched, link)
		review(responder);
	responders_unlock();
}

static void tick(struct vb_task *task)
{
	struct dynamic_responder *responder;

	responders_lock();
	vb_list_for_each_safe(responder, &responders.watched, link) {
		responder->idle++;
		review(responder);
	}
	responders.ticking = !vb_list_empty(&responders.watched);
	if (responders.ticking)
		vb_task_schedule_at(task, vb_now() + RESPONDER_TICK);
	responders_unlock();
	free_ended(NULL);
}

struct dynamic_responder *responders_find(uint64_t key, const struct vb_channel *channel)
{
	struct dynamic_responder *responder;

	vb_hash_for_key(responder, &responders.table, key, entry)
		if (!channel || responder->from.channel == channel)
			return responder;
	return NULL;
}

struct dynamic_responder *responders_add(uint64_t key, size_t size, enum vb_qp_type type,
					 uint32_t qpn)
{
	struct dynamic_responder *responder;

	for (int i = 0; i < REVIEWS_PER_NEWCOMER && !vb_list_empty(&responders.resting); i++)
		review(vb_list_first(&responders.resting, struct dynamic_responder, link));
	responder = responders.table.count < MAX_RESPONDERS ? calloc(1, size) : NULL;
	if (!responder || !(responder->qp = qp_alloc(type))) {
		free(responder);
		return NULL;
	}
	responder->qp->dynamic = responder;
	responder->qp->qpn = qpn;
	vb_list_init(&responder->link);
	vb_list_init(&responder->sibling);
	vb_hash_add(&responders.table, &responder->entry, key);
	move(responder, &responders.watched);
	return responder;
}

struct vb_qp *responders_enter(struct dynamic_responder *responder)
{
	struct vb_qp *qp = responder->qp;

	responder->idle = 0;
	if (responder->resting)
		move(responder, &responders.watched);
	vb_lock(&qp->lock);
	responders_unlock();
	return qp;
}

/* The responders stay, because they know the PSN that their target expects next. */
void responders_forget_srq(const struct vb_srq *srq)
{
	struct dynamic_responder *responder;

	responders_lock();
	vb_list_for_each(responder, &responders.watched, link) {
		vb_lock(&responder->qp->lock);
		if (responder->qp->srq == srq) {
			responder->qp->srq = NULL;
			responder->qp->resp.holding = false;
		}
		vb_unlock(&responder->qp->lock);
	}
	responders_unlock();
}

void responders_stop(void)
{
	vb_hash_forget(&responders.table);
	vb_list_splice(&responders.ended, &responders.watched);
	vb_list_splice(&responders.ended, &responders.resting);
	free_ended(NULL);
}
