// SPDX-License-Identifier: BSD-2-Clause
/* The table of guests, and their life. */
#include "device/transport/dynamic_responder.h"

#include <stdlib.h>

enum {
	MAX_GUESTS = 1 << 18,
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
} guests;

void guests_start(void)
{
	guests.lock = (struct vb_lock){ 0 };
	guests.table = (struct vb_hash_table){ 0 };
	vb_list_init(&guests.watched);
	vb_list_init(&guests.resting);
	vb_list_init(&guests.ended);
	guests.ended_count = 0;
	guests.ticking = false;
	vb_task_init(&guests.tick, VB_SERVICE_TASKS, tick);
	vb_task_init(&guests.reaper, VB_SERVICE_TASKS, free_ended);
}

void guests_lock(void)
{
	vb_lock(&guests.lock);
}

void guests_unlock(void)
{
	vb_unlock(&guests.lock);
}

static void move(struct guest *guest, struct vb_list *list)
{
	vb_list_remove(&guest->link);
	vb_list_append(list, &guest->link);
	guest->resting = list == &guests.resting;
	if (guest->resting || guests.ticking)
		return;
	guests.ticking = true;
	vb_task_schedule_at(&guests.tick, vb_now() + GUEST_TICK);
}

void guest_abandon(struct vb_qp *qp)
{
	return_receive(qp);
	qp->resp.answered = qp->resp.accepted;
	qp->resp.ack_due = false;
}

void guest_end(struct guest *guest)
{
	guest_abandon(guest->qp);
	vb_store(&guest->qp->state, IBV_QPS_RESET);
	vb_hash_remove(&guests.table, &guest->entry);
	vb_list_remove(&guest->sibling);
	move(guest, &guests.ended);
	if (++guests.ended_count == ENDED_PER_BATCH)
		vb_task_schedule(&guests.reaper);
}

static void free_ended(struct vb_task *unused)
{
	struct vb_list ended = VB_LIST_INIT(ended);
	struct guest *guest;

	(void)unused;
	guests_lock();
	vb_list_splice(&ended, &guests.ended);
	guests.ended_count = 0;
	guests_unlock();
	vb_list_for_each_safe(guest, &ended, link) {
		qp_free(guest->qp);
		free(guest);
	}
}

static void review(struct guest *guest)
{
	struct vb_qp *qp = guest->qp;
	enum guest_fate fate;

	vb_lock(&qp->lock);
	fate = guest->review(guest);
	if (fate == GUEST_ENDS)
		guest_end(guest);
	else if (fate == GUEST_RESTS)
		move(guest, &guests.resting);
	vb_unlock(&qp->lock);
}

void guests_review(void)
{
	struct guest *guest;

	guests_lock();
	vb_list_for_each_safe(guest, &guests.watched, link)
		review(guest);
	guests_unlock();
}

static void tick(struct vb_task *task)
{
	struct guest *guest;

	guests_lock();
	vb_list_for_each_safe(guest, &guests.watched, link) {
		guest->idle++;
		review(guest);
	}
	guests.ticking = !vb_list_empty(&guests.watched);
	if (guests.ticking)
		vb_task_schedule_at(task, vb_now() + GUEST_TICK);
	guests_unlock();
	free_ended(NULL);
}

struct guest *guest_find(uint64_t key, const struct vb_channel *channel)
{
	struct guest *guest;

	vb_hash_for_key(guest, &guests.table, key,
			entry) if (!channel || guest->from.channel == channel) return guest;
	return NULL;
}

struct guest *guest_create(uint64_t key, size_t size, enum vb_qp_type type, uint32_t qpn)
{
	struct guest *guest;

	for (int i = 0; i < REVIEWS_PER_NEWCOMER && !vb_list_empty(&guests.resting); i++)
		review(vb_list_first(&guests.resting, struct guest, link));
	guest = guests.table.count < MAX_GUESTS ? calloc(1, size) : NULL;
	if (!guest || !(guest->qp = qp_alloc(type))) {
		free(guest);
		return NULL;
	}
	guest->qp->guest = guest;
	guest->qp->qpn = qpn;
	vb_list_init(&guest->link);
	vb_list_init(&guest->sibling);
	vb_hash_add(&guests.table, &guest->entry, key);
	move(guest, &guests.watched);
	return guest;
}

struct vb_qp *guest_enter(struct guest *guest)
{
	struct vb_qp *qp = guest->qp;

	guest->idle = 0;
	if (guest->resting)
		move(guest, &guests.watched);
	vb_lock(&qp->lock);
	guests_unlock();
	return qp;
}

/* The guests stay, because they know the PSN that their target expects next. */
void guests_forget_srq(const struct vb_srq *srq)
{
	struct guest *guest;

	guests_lock();
	vb_list_for_each(guest, &guests.watched, link) {
		vb_lock(&guest->qp->lock);
		if (guest->qp->srq == srq) {
			guest->qp->srq = NULL;
			guest->qp->resp.holding = false;
		}
		vb_unlock(&guest->qp->lock);
	}
	guests_unlock();
}

void guests_stop(void)
{
	vb_hash_forget(&guests.table);
	vb_list_splice(&guests.ended, &guests.watched);
	vb_list_splice(&guests.ended, &guests.resting);
	free_ended(NULL);
}
