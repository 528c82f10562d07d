// SPDX-License-Identifier: BSD-2-Clause
/* What happens to memory behind the back of posted work: peers use it, its pages leave, or its
 * region ends. */
#include "check/check.h"
#include "check/objects.h"
#include "check/work.h"
#include "device/transport/inspect.h"

#include <inttypes.h>
#include <sys/resource.h>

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
	if (work->queue->users && !atomic_read(work->queue->users))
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

void vb_check_region_ending(const struct vb_mkey *region, const char *how)
{
	struct vb_reason where;

	/* While a window is bound to it, the call will be refused. */
	if (!vb_checking() || region->windows || !look_at_users(&region->attr, how, NULL))
		return;
	look_at_users(&region->attr, how, site_text(site_of_call(), &where));
	report_flush();
}

static _Atomic uint64_t locked_bytes;

void regions_reset(void)
{
	vb_store(&locked_bytes, 0);
}

void regions_pinned(const struct vb_mkey *region, int64_t more_locked)
{
	const uint64_t locked = atomic_fetch_add(&locked_bytes, more_locked) + more_locked;
	struct vb_reason what;
	struct rlimit limit;
	struct site site;

	vb_check_gone(region);
	if (region->pin.pinned) {
		site = site_of_call();
		vb_lock(&objects_lock);
		audit_get(region, site);
		vb_unlock(&objects_lock);
	}
	if (more_locked <= 0 || getrlimit(RLIMIT_MEMLOCK, &limit) || locked <= limit.rlim_cur)
		return;
	vb_reason_set(&what,
		      "pinning %" PRIu64 " bytes in all, with an RLIMIT_MEMLOCK of %" PRIu64 ",",
		      locked, (uint64_t)limit.rlim_cur);
	vb_check_capability("CAP_IPC_LOCK", what.text);
}

/* Returns whether this is the first time, and where the region was made. */
static bool first_stale_use(const struct vb_mkey *region, struct site *site)
{
	struct audit *audit;
	bool first;

	vb_lock(&objects_lock);
	audit = audit_find(region);
	first = audit && !audit->told_stale;
	if (first) {
		audit->told_stale = true;
		*site = audit->site;
	}
	vb_unlock(&objects_lock);
	return first;
}

void regions_stale(const struct vb_mkey *region, const char *departure)
{
	struct site site;

	if (first_stale_use(region, &site))
		report(STALE_KEY, site,
		       "key %#x was used after its pages had left the program by %s; it was registered",
		       region->attr.key, departure);
}

static bool pass_over(void *memory, size_t offset, size_t length, void *unused)
{
	(void)memory, (void)offset, (void)length, (void)unused;
	return true;
}

void regions_check_fresh(const struct vb_mkey *region, uint64_t address, uint32_t length,
			 const struct work *work)
{
	const char *departure = NULL;
	struct site registered;

	pin_visit(&region->pin, address, length, pass_over, NULL, &departure);
	if (!departure)
		return;
	first_stale_use(region, &registered);
	report(STALE_KEY, work->site,
	       "%s wr_id %" PRIu64 ": the pages of lkey %#x among its %u bytes at %#" PRIx64
	       " have left the program by %s; it was posted",
	       work->name, work->wr_id, region->attr.key, length, address, departure);
}
