// SPDX-License-Identifier: BSD-2-Clause
/* Completion queues. */
#include "device/queue/cq.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/hooks.h"
#include "device/hca/pool.h"
#include "device/queue/huge_pages.h"
#include "device/queue/tag_list.h"
#include "device/sched/progress.h"
#include "device/sched/sleeper.h"
#include "fabric/counters.h"
#include "util/clock.h"
#include "util/fork.h"
#include "util/guarded_copy.h"

/* How long a shrink waits for work in flight to show whether it completes. */
#define SETTLING_TIME (20 * VB_MSEC)

void cq_release_slot(const struct vb_cqe *entry)
{
	if (!entry->released)
		return;
	/* The device's last use of the slot, shown us by the CQ's lock, before the next post. */
	if (entry->flags & VB_CQE_SHARED_SLOT)
		atomic_fetch_add_explicit(entry->released, 1, memory_order_release);
	else
		vb_store_release(entry->released, entry->release_to);
}

/* Returns the capacity for @entries, or negative errno. */
static int capacity_for(int entries)
{
	if (entries < 1 || entries > VB_MAX_CQE)
		return vb_refuse(EINVAL, "cqe is %d; a CQ has 1 to %d entries", entries,
				 VB_MAX_CQE);
	return (int)vb_roundup_pow2(entries + 1) - 1;
}

static int alloc_ring(const struct vb_cq *cq, uint32_t capacity, struct vb_buffer *ring)
{
	return vb_buffer_alloc(ring, (size_t)(capacity + 1) * cq->stride, cq->allocator,
			       VB_BUFFER_CQ);
}

static void announce(struct vb_task *task)
{
	struct vb_cq *cq = container_of(task, struct vb_cq, announce);
	bool due;

	vb_lock(&cq->lock);
	due = cq->unannounced && cq->arming != VB_CQ_DISARMED;
	if (due)
		cq->arming = VB_CQ_DISARMED;
	cq->unannounced = 0;
	vb_unlock(&cq->lock);
	if (due)
		cq_notify(cq);
}

int vb_cq_moderate(struct vb_cq *cq, struct vb_cq_moderation moderation)
{
	if (moderation.microseconds > VB_MAX_CQ_PERIOD)
		return vb_refuse(EINVAL, "the period is %u us; the device takes up to %d",
				 moderation.microseconds, VB_MAX_CQ_PERIOD);
	vb_lock(&cq->lock);
	cq->moderation = moderation;
	vb_unlock(&cq->lock);
	return 0;
}

int vb_cq_create(const struct vb_cq_init *init, struct vb_cq **created)
{
	static _Atomic uint32_t last_number;
	const int capacity = capacity_for(init->entries);
	struct vb_cq *cq;
	int err;

	if (capacity < 0)
		return capacity;
	cq = pool_alloc(POOL_CQ);
	if (!cq)
		return vb_refuse(ENOMEM, "no memory for a CQ");
	*cq = (struct vb_cq){
		.capacity = capacity,
		.stride = sizeof(struct vb_cqe) + init->cqe_size / 2,
		.epoch = vb_epoch,
		.flags = init->flags,
		.driver = init->driver,
		.cqe_size = init->cqe_size,
		.number = atomic_fetch_add(&last_number, 1) % (VB_MAX_CQ - 1) + 1,
		.adapter_index = init->adapter ? init->adapter->index : VB_NO_ADAPTER,
		.owner = init->owner,
		.notify = init->notify,
		.allocator = queue_allocator(init->adapter, init->allocator, VB_BUFFER_CQ),
	};
	vb_list_init(&cq->senders);
	vb_task_init(&cq->fail_users, VB_DATA_TASKS, qps_fail_users_of_cq);
	vb_task_init(&cq->announce, VB_DATA_TASKS, announce);
	err = alloc_ring(cq, capacity, &cq->ring);
	if (err) {
		pool_free(cq);
		return err;
	}
	*created = cq;
	return 0;
}

void vb_cq_destroy(struct vb_cq *cq)
{
	if (cq->mlx5)
		cq_ring_free(cq);
	vb_task_cancel(&cq->fail_users);
	vb_task_cancel(&cq->announce);
	vb_buffer_free(&cq->ring);
	pool_free(cq);
}

/* The entries that are there, and those of posted work that nothing holds up. */
static uint32_t entries_owed(struct vb_cq *cq)
{
	uint32_t produced, coming;
	int32_t owed;

	progress_catch_up();
	/* Read first, so that work which completes during the census is not counted twice. */
	produced = vb_load_acquire(&cq->produced);
	coming = qps_completions_coming(cq);
	owed = (int32_t)(produced + coming - vb_load(&cq->consumed));
	return owed > 0 ? owed : 0;
}

static int refuse_shrink(int entries, uint32_t owed)
{
	return vb_refuse(EINVAL, "cqe is %d, but %u completions are unpolled or on their way",
			 entries, owed);
}

static int check_shrink(struct vb_cq *cq, int entries)
{
	const uint64_t deadline = vb_now() + SETTLING_TIME;
	unsigned int steps = 0;
	uint32_t owed;

	while ((owed = entries_owed(cq)) > (uint32_t)entries) {
		if (cq_unpolled(cq) > (uint32_t)entries || vb_now() > deadline)
			return refuse_shrink(entries, owed);
		vb_back_off(&steps);
	}
	return 0;
}

/* Swaps the CQ's ring for @ring, unless the unpolled entries are too many. */
static int swap_ring(struct vb_cq *cq, struct vb_buffer *ring, uint32_t capacity, int entries)
{
	const struct vb_buffer old = cq->ring;

	if (cq_unpolled(cq) > (uint32_t)entries)
		return refuse_shrink(entries, cq_unpolled(cq));
	for (uint32_t index = vb_load(&cq->consumed); index != vb_load(&cq->produced); index++)
		memcpy((char *)ring->memory + (size_t)(index & capacity) * cq->stride,
		       cq_entry_at(cq, index), cq->stride);
	cq->ring = *ring;
	cq->capacity = capacity;
	*ring = old;
	return 0;
}

int vb_cq_resize(struct vb_cq *cq, int entries)
{
	const int capacity = capacity_for(entries);
	struct vb_buffer ring, mirror = { 0 };
	bool shrinks, same, moves;
	int err;

	if (capacity < 0)
		return capacity;
	vb_lock(&cq->lock);
	if (cq->mlx5)
		cq_ring_catch_up(cq);
	shrinks = (uint32_t)entries < cq->capacity;
	same = (uint32_t)capacity == cq->capacity;
	moves = cq->mlx5;
	vb_unlock(&cq->lock);
	if (vb_load(&cq->overrun))
		return vb_refuse(EINVAL, "the CQ has overrun, and can only be destroyed");
	err = shrinks ? check_shrink(cq, entries) : 0;
	if (!err && !same)
		err = alloc_ring(cq, capacity, &ring);
	if (err || same)
		return err ?: capacity;
	err = moves ? cq_ring_alloc(cq, capacity, &mirror) : 0;
	vb_lock(&cq->lock);
	if (!err)
		err = swap_ring(cq, &ring, capacity, entries);
	if (!err && moves)
		cq_ring_move(cq, &mirror);
	vb_unlock(&cq->lock);
	vb_buffer_free(&mirror);
	vb_buffer_free(&ring);
	return err ?: capacity;
}

void cq_drop_oldest(struct vb_cq *cq)
{
	cq_release_slot(cq_entry_at(cq, vb_load(&cq->consumed)));
	vb_bump(&cq->consumed, 1);
}

bool cq_overrun(struct vb_cq *cq)
{
	vb_count(vb_own_port(vb_index_slot(cq->adapter_index), 1), VB_COUNT_CQ_OVERRUNS, 1);
	if (cq->flags & VB_CQ_IGNORE_OVERRUN) {
		cq_drop_oldest(cq);
		return true;
	}
	if (!atomic_exchange(&cq->overrun, true)) {
		vb_report(
			"CQ %#x: overrun: its %u entries are all unpolled, and another completion came; its QPs fail",
			cq->number, cq->mlx5 ? cq_ring_capacity(cq) : cq->capacity);
		vb_raise(&cq->owner, IBV_EVENT_CQ_ERR);
	}
	vb_task_schedule(&cq->fail_users);
	return false;
}

VB_INLINE bool cq_store(struct vb_cq *cq, const struct vb_cqe *entry)
{
	struct vb_cqe *slot = cq_entry_at(cq, vb_load(&cq->produced));

	if (unlikely(cq_unpolled(cq) == cq->capacity || vb_load(&cq->overrun)) && !cq_overrun(cq)) {
		if (entry->flags & VB_CQE_SHARED_SLOT)
			cq_release_slot(entry);
		return false;
	}
	*slot = *entry;
	if (entry->flags & VB_CQE_DATA)
		memcpy(cq_data_of(slot), entry->data, entry->wc.byte_len);
	if (unlikely(cq->flags & VB_CQ_TIMESTAMPS))
		slot->timestamp = vb_now();
	vb_bump(&cq->produced, 1);
	return true;
}

bool cq_fires(struct vb_cq *cq, const struct vb_cqe *entry)
{
	if (likely(cq->arming == VB_CQ_DISARMED))
		return false;
	if (cq->arming == VB_CQ_ARMED_SOLICITED && !(entry->flags & VB_CQE_SOLICITED) &&
	    entry->wc.status == IBV_WC_SUCCESS)
		return false;
	if (unlikely(cq->moderation.microseconds) && ++cq->unannounced < cq->moderation.count) {
		if (cq->unannounced == 1)
			vb_task_schedule_at(&cq->announce,
					    vb_now() + cq->moderation.microseconds * VB_USEC);
		return false;
	}
	cq->unannounced = 0;
	cq->arming = VB_CQ_DISARMED;
	return true;
}

bool cq_append(struct vb_cq *cq, const struct vb_cqe *entry)
{
	if (unlikely(cq->mlx5))
		return cq_ring_append(cq, entry);
	return cq_store(cq, entry) && cq_fires(cq, entry);
}

void cq_notify(struct vb_cq *cq)
{
	if (cq->notify)
		cq->notify(cq->owner.object);
}

void cq_push(struct vb_cq *cq, const struct vb_cqe *entry)
{
	bool notify;

	vb_lock(&cq->lock);
	notify = cq_append(cq, entry);
	vb_unlock(&cq->lock);
	if (unlikely(notify))
		cq_notify(cq);
}

void cq_purge(struct vb_cq *cq, const void *owner)
{
	uint32_t kept;

	vb_lock(&cq->lock);
	kept = vb_load(&cq->produced);
	for (uint32_t index = kept; index != vb_load(&cq->consumed);) {
		struct vb_cqe *entry = cq_entry_at(cq, --index);
		const bool purged = entry->owner == owner;

		if (purged && (entry->flags & VB_CQE_TAGGED) && !cq->mlx5)
			tag_list_forget(entry);
		if (purged) {
			cq_release_slot(entry);
			entry->released = NULL;
		}
		/* A program that has taken the ring cleans it by itself, as with the card. */
		if (!purged || cq->mlx5)
			memmove(cq_entry_at(cq, --kept), entry, cq->stride);
	}
	vb_store(&cq->consumed, kept);
	vb_unlock(&cq->lock);
}

/* A holder of the lock may have acknowledged a message whose entry is not yet shown. */
static bool seems_empty(struct vb_cq *cq)
{
	return !(vb_load_acquire(&cq->lock.turns) & 1) && !cq_unpolled(cq);
}

/* Only an empty CQ makes progress, so that a slow consumer holds its senders back. */
static VB_INLINE bool has_entries(struct vb_cq *cq)
{
	if (!seems_empty(cq))
		return true;
	progress_poll();
	return !seems_empty(cq);
}

bool cq_scatter(uint64_t address, const void *bytes, uint32_t length, struct vb_reason *why)
{
	return likely(vb_guarded_place(vb_pointer(address), bytes, length)) ||
	       vb_because(
		       why,
		       "a message this short comes in its completion, and libmlx5 copies it to sge.addr as a pointer, whatever the key; it would crash, for nothing can be written at %#" PRIx64
		       ". Set MLX5_SCATTER_TO_CQE=0, or use MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE",
		       address);
}

static VB_NOINLINE void scatter(struct vb_cqe *entry)
{
	struct vb_reason why;

	if (likely(cq_scatter(entry->scatter_to, cq_data_of(entry), entry->wc.byte_len, &why)))
		return;
	entry->wc.status = IBV_WC_LOC_PROT_ERR;
	vb_report("QP %#x wr_id %" PRIu64 ": local protection error: %s", entry->wc.qp_num,
		  entry->wc.wr_id, why.text);
}

/* Exactly one of @wc and @entries is given. Inlined, so that each caller keeps only its own. */
static VB_INLINE int take(struct vb_cq *cq, int max, struct ibv_wc *wc, struct vb_cqe *entries)
{
	uint32_t first;
	int count;

	vb_lock(&cq->lock);
	if (unlikely(cq->mlx5))
		cq_ring_catch_up(cq);
	first = vb_load(&cq->consumed);
	count = (int)vb_min(cq_unpolled(cq), max > 0 ? max : 0);
	for (int i = 0; i < count; i++) {
		struct vb_cqe *entry = cq_entry_at(cq, first + i);

		if (entry->flags & VB_CQE_SCATTER)
			scatter(entry);
		if (wc)
			cq_write_wc(cq, &wc[i], entry);
		else
			entries[i] = *entry;
		cq_release_slot(entry);
	}
	vb_store(&cq->consumed, first + count);
	if (unlikely(cq->mlx5) && count)
		cq_ring_publish(cq);
	vb_unlock(&cq->lock);
	return count;
}

/* An empty poll orders nothing, or no race between two threads that spin would be seen. */
static VB_COLD VB_NOINLINE int poll_under_tsan(struct vb_cq *cq, int max, struct ibv_wc *wc)
{
	int count;

	vb_tsan_hide();
	count = has_entries(cq) && wc ? take(cq, max, wc, NULL) : 0;
	vb_tsan_show();
	if (count)
		vb_tsan_acquire();
	return count;
}

int vb_cq_poll(struct vb_cq *cq, int max, struct ibv_wc *wc)
{
	if (vb_under_tsan())
		return poll_under_tsan(cq, max, wc);
	return has_entries(cq) && wc ? take(cq, max, wc, NULL) : 0;
}

int vb_cq_poll_entries(struct vb_cq *cq, int max, struct vb_cqe *entries)
{
	if (unlikely(cq->epoch != vb_epoch))
		return vb_refuse_inherited();
	return has_entries(cq) ? take(cq, max, NULL, entries) : 0;
}

int vb_cq_arm(struct vb_cq *cq, enum vb_cq_arming arming)
{
	bool any, due = false;

	if (unlikely(cq->epoch != vb_epoch))
		return vb_refuse_inherited();
	vb_lock(&cq->lock);
	if (unlikely(cq->mlx5))
		due = cq_ring_arm(cq, arming);
	else
		cq->arming = vb_max(cq->arming, arming);
	any = cq_unpolled(cq);
	vb_unlock(&cq->lock);
	if (unlikely(due))
		cq_notify(cq);
	sleeper_expect();
	return any;
}
