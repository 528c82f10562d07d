// SPDX-License-Identifier: BSD-2-Clause
/* CQs that a device lends to several users, each for the entries that it has asked for. */
#include "core/core.h"

enum {
	SHARED_ENTRIES = 4096
};

/* Under vb_objects_lock(), as cqe_used is. The newest come first. */
static struct vb_list pool = VB_LIST_INIT(pool);

static struct ib_cq *find_room(const struct ib_cq *like, unsigned int entries)
{
	struct core_cq *each;

	vb_list_for_each(each, &pool, in_pool) {
		struct ib_cq *cq = &each->ib;

		if (cq->device == like->device && cq->poll_ctx == like->poll_ctx &&
		    cq->comp_vector == like->comp_vector && !inherited(&cq->res) &&
		    entries <= cq->cqe - cq->cqe_used)
			return cq;
	}
	return NULL;
}

static struct ib_cq *add_to_pool(const struct ib_cq *like, unsigned int entries)
{
	struct ib_cq *cq = __ib_alloc_cq(like->device, NULL, (int)vb_max(entries, SHARED_ENTRIES),
					 (int)like->comp_vector, like->poll_ctx, "ib_core");

	if (IS_ERR(cq))
		return cq;
	vb_check_gone(cq); /* it is the device's, and so no leak */
	cq->shared = true;
	cq->cqe_used = entries;
	vb_objects_lock();
	vb_list_append(pool.next, &to_cq(cq)->in_pool);
	vb_objects_unlock();
	return cq;
}

struct ib_cq *ib_cq_pool_get(struct ib_device *device, unsigned int nr_cqe, int comp_vector_hint,
			     enum ib_poll_context poll_ctx)
{
	VB_CALL();
	static _Atomic unsigned int turn;
	const int error = admit_device(device, NULL);
	const unsigned int vector = comp_vector_hint < 0 ? ++turn : (unsigned int)comp_vector_hint;
	const struct ib_cq like = { device, .poll_ctx = poll_ctx,
				    .comp_vector = vector % cq_usable_vectors() };
	struct ib_cq *cq;

	if (error)
		return ERR_PTR(error);
	if (poll_ctx > IB_POLL_LAST_POOL_TYPE) {
		vb_warn("a CQ that is polled directly cannot be shared");
		return ERR_PTR(-EINVAL);
	}
	vb_objects_lock();
	cq = find_room(&like, nr_cqe);
	if (cq)
		cq->cqe_used += nr_cqe;
	vb_objects_unlock();
	return cq ?: add_to_pool(&like, nr_cqe);
}

void ib_cq_pool_put(struct ib_cq *cq, unsigned int nr_cqe)
{
	VB_CALL();
	bool lent;

	vb_objects_lock();
	lent = !IS_ERR_OR_NULL(cq) && nr_cqe <= cq->cqe_used;
	if (lent)
		cq->cqe_used -= nr_cqe;
	vb_objects_unlock();
	if (!lent)
		vb_warn("the CQ has not lent %u entries", nr_cqe);
}

void cq_pool_trim(bool all)
{
	struct vb_list idle = VB_LIST_INIT(idle);
	struct core_cq *each;

	vb_objects_lock();
	vb_list_for_each_safe(each, &pool, in_pool) {
		if (!each->ib.cqe_used && !atomic_read(&each->ib.usecnt) &&
		    (all || atomic_load(&each->ib.device->hw->removed))) {
			vb_list_remove(&each->in_pool);
			vb_list_append(&idle, &each->in_pool);
		}
	}
	vb_objects_unlock();
	vb_list_for_each_safe(each, &idle, in_pool)
		cq_destroy(&each->ib);
}
