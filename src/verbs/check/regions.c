// SPDX-License-Identifier: BSD-2-Clause
/* What happens to memory behind the back of posted work: peers use it, and its region ends. */
#include "device/transport/inspect.h"
#include "verbs/check/check.h"
#include "verbs/check/objects.h"
#include "verbs/check/work.h"

/* Where an access leads. Under an indirect key that may be anywhere. */
static bool locate(const struct access *access, uint64_t *start, uint64_t *end)
{
	const struct vb_mkey *key = vb_mkey_find(access->key);

	if (!key || !key->valid || key->kind == VB_MKEY_NULL || !access->length ||
	    !mkey_covers(&key->attr, access->iova, access->length))
		return false;
	*start = 0;
	*end = UINT64_MAX;
	if (key->kind == VB_MKEY_REGION) {
		*start = mkey_address(&key->attr, access->iova);
		*end = *start + access->length;
	} else if (key->parent && key->parent->kind == VB_MKEY_REGION) {
		*start = mkey_address(&key->parent->attr, mkey_address(&key->attr, access->iova));
		*end = *start + access->length;
	}
	return true;
}

void regions_accessing(const struct access *access)
{
	uint64_t start, end;
	bool found;

	vb_mkeys_lock();
	found = locate(access, &start, &end);
	vb_mkeys_unlock();
	if (!found)
		return;
	vb_lock(&work_lock);
	spans_unwatch(POISONED, start, end);
	if (access->rights != IBV_ACCESS_REMOTE_READ)
		spans_unwatch(SUMMED, start, end);
	vb_unlock(&work_lock);
}

struct users {
	uint32_t count;
	struct work *first;
};

/* A program cannot know that a request is finished before it has polled, unless it never will. */
static bool still_uses_memory(const struct work *work)
{
	struct vb_qp *qp = work->queue->sender;

	/* An SRQ cannot be flushed. Once its QPs have gone, its receives are harmless. */
	if (work->queue->shared && !atomic_read(&work->queue->shared->usecnt))
		return false;
	if (!qp)
		return !work->landed;
	if (qp_state(qp) == IBV_QPS_ERR || qp_state(qp) == IBV_QPS_SQE)
		return false;
	return work->signaled ||
	       (int32_t)(work->index - __atomic_load_n(&qp->sq.completed, __ATOMIC_RELAXED)) >= 0;
}

static void count_user(struct span *span, void *argument)
{
	struct users *users = argument;

	if (still_uses_memory(span->work) && !users->count++)
		users->first = span->work;
}

static void forget_span(struct span *span, void *unused)
{
	(void)unused;
	span_unwatch(span);
}

static void report_users(const struct users *users, uint32_t key, const char *how,
			 const char *where)
{
	struct vb_reason what, others = { "" };

	if (users->count > 1)
		vb_reason_set(&others, ", like %u more,", users->count - 1);
	vb_reason_set(&what, "it%s still uses region %#x, which was %s at %s", others.text, key,
		      how, where);
	report_work(REGION_IN_USE, users->first, what.text);
}

/* With no @where it only counts. The poison goes, because the memory may soon be something else. */
static uint32_t look_at_users(const struct vb_mkey_attr *attr, const char *how, const char *where)
{
	const uint64_t end = attr->address + vb_min(attr->length, UINT64_MAX - attr->address);
	struct users users = { 0 };

	vb_lock(&work_lock);
	spans_for_each(attr->key, attr->address, end, count_user, &users);
	if (users.count && where)
		report_users(&users, attr->key, how, where);
	if (!users.count || where)
		spans_for_each(attr->key, attr->address, end, forget_span, NULL);
	vb_unlock(&work_lock);
	return users.count;
}

void check_region_ending(const struct user_mr *mr, const char *how)
{
	struct vb_reason where;
	struct trace trace;

	/* While a window is bound to it, the call will be refused. */
	if (!checking || vb_ucontext_inherited(to_ucontext(mr->ibv.context)) ||
	    mr->core->hw->windows || !look_at_users(&mr->core->hw->attr, how, NULL))
		return;
	trace_take(&trace);
	look_at_users(&mr->core->hw->attr, how, site_text(trace_site(&trace), &where));
	report_flush();
}
