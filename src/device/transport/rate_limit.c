// SPDX-License-Identifier: BSD-2-Clause
/* Each limit knows when it is next free, and a message moves that on by its time at the rate. */
#include "device/transport/rate_limit.h"

#include <errno.h>
#include <stdlib.h>

#include "device/transport/transport.h"
#include "util/clock.h"

/* A sender that was woken late makes up for this much, and one that pauses so long stays busy. */
#define SLACK (2 * VB_MSEC)

struct vb_rate_limit {
	struct vb_rate_limit *parent;
	struct vb_list children, sibling;
	unsigned int references;
	struct vb_rate rate;
	uint64_t free_at; /* of a node: the latest of its leaves' */
};

static struct vb_lock lock; /* for all of them; no other is taken under it */

void rate_limits_reset(void)
{
	lock = (struct vb_lock){ 0 };
}

struct vb_rate_limit *vb_rate_limit_create(struct vb_rate_limit *parent, struct vb_rate rate)
{
	struct vb_rate_limit *limit = malloc(sizeof(*limit));

	if (!limit)
		return NULL;
	*limit = (struct vb_rate_limit){ parent, .references = 1, .rate = rate };
	vb_list_init(&limit->children);
	vb_list_init(&limit->sibling);
	vb_lock(&lock);
	if (parent) {
		parent->references++;
		vb_list_append(&parent->children, &limit->sibling);
	}
	vb_unlock(&lock);
	return limit;
}

void vb_rate_limit_set(struct vb_rate_limit *limit, struct vb_rate rate)
{
	vb_lock(&lock);
	limit->rate = rate;
	vb_unlock(&lock);
}

bool vb_rate_limit_is_used(struct vb_rate_limit *limit)
{
	bool used;

	vb_lock(&lock);
	used = limit->references > 1;
	vb_unlock(&lock);
	return used;
}

void vb_rate_limit_put(struct vb_rate_limit *limit)
{
	if (!limit)
		return;
	vb_lock(&lock);
	while (limit && !--limit->references) {
		struct vb_rate_limit *parent = limit->parent;

		vb_list_remove(&limit->sibling);
		free(limit);
		limit = parent;
	}
	vb_unlock(&lock);
}

void vb_qp_set_limit(struct vb_qp *qp, enum vb_rate_role role, struct vb_rate_limit *limit)
{
	struct vb_rate_limit *old;

	vb_lock(&qp->lock);
	vb_lock(&lock);
	if (limit)
		limit->references++;
	vb_unlock(&lock);
	old = qp->limits[role];
	qp->limits[role] = limit;
	qp->is_limited |= !!limit;
	qp->slow |= SLOW_REQUESTER;
	/* It may be waiting for the old one. */
	if (old)
		qp_resume_at(qp, vb_now());
	vb_unlock(&qp->lock);
	vb_rate_limit_put(old);
}

int vb_qp_set_pacing(struct vb_qp *qp, uint32_t kbps)
{
	struct vb_rate_limit *limit = NULL;

	if (kbps &&
	    !(limit = vb_rate_limit_create(NULL, (struct vb_rate){ kbps * UINT64_C(1000) })))
		return vb_refuse(ENOMEM, "no memory for a rate limit");
	vb_qp_set_limit(qp, VB_PACING, limit);
	vb_rate_limit_put(limit);
	return 0;
}

/* 0 if nothing limits it. */
static uint64_t present_rate(const struct vb_rate_limit *limit, uint64_t now)
{
	uint64_t rate = limit->parent ? present_rate(limit->parent, now) : 0, shares = 0;
	const struct vb_rate_limit *sibling;

	if (!rate)
		return limit->rate.most;
	vb_list_for_each(sibling, &limit->parent->children, sibling)
		if (sibling == limit || sibling->free_at + SLACK > now)
			shares += sibling->rate.share;
	rate = (uint64_t)((double)rate * limit->rate.share / (double)shares) ?: 1;
	return vb_min(rate, limit->rate.most ?: rate);
}

#define for_each_role(role, responds)                               \
	for (int role = (responds) ? VB_RESPONDER_LEAF : VB_PACING; \
	     role < ((responds) ? VB_RATE_ROLES : VB_RESPONDER_LEAF); role++)

bool rate_limits_admit(struct vb_qp *qp, bool responds)
{
	uint64_t free_at = 0;

	vb_lock(&lock);
	for_each_role(role, responds)
		if (qp->limits[role])
			free_at = vb_max(free_at, qp->limits[role]->free_at);
	vb_unlock(&lock);
	if (free_at <= vb_now())
		return true;
	qp_resume_at(qp, free_at);
	return false;
}

static void charge(struct vb_rate_limit *leaf, uint32_t bytes, uint64_t now)
{
	const uint64_t rate = present_rate(leaf, now);

	leaf->free_at =
		rate ? vb_max(leaf->free_at, now - SLACK / 2) + vb_time_for(bytes, rate) : now;
	for (struct vb_rate_limit *node = leaf->parent; node; node = node->parent)
		node->free_at = vb_max(node->free_at, leaf->free_at);
}

void rate_limits_charge(struct vb_qp *qp, bool responds, uint32_t bytes)
{
	vb_lock(&lock);
	for_each_role(role, responds)
		if (qp->limits[role])
			charge(qp->limits[role], bytes, vb_now());
	vb_unlock(&lock);
}
