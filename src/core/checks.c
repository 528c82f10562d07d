// SPDX-License-Identifier: BSD-2-Clause
/* The checks that every kind of object shares. */
#include "core/core.h"

/* The calls that ask for admission and yet may be made in any context. */
static bool never_sleeps(const char *call)
{
	static const char *const calls[] = {
		"ib_init_ah_attr_from_wc", "rdma_create_ah",	    "rdma_destroy_ah",
		"rdma_destroy_ah_user",	   "rdma_find_gid_by_port", "rdma_get_gid_attr",
		"rdma_query_ah",	   "rdma_query_gid",
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (!strcmp(call, calls[i]))
			return true;
	return false;
}

int admit_sleeping(unsigned int epoch)
{
	if (unlikely(vb_atomic_context.depth) && vb_current_call && !never_sleeps(vb_current_call))
		vb_might_sleep(vb_current_call);
	return vb_device_admit(epoch);
}

int warn_unless_destroyed(int error, const char *what)
{
	if (error == -EBUSY)
		vb_warn("the %s is still in use, and stays", what);
	else if (error)
		vb_warn("the %s cannot be destroyed: %s", what, strerror(-error));
	return error;
}

int check_epoch(const struct rdma_restrack_entry *res, const char *what)
{
	if (inherited(res))
		return vb_refuse(EPERM, "the %s belongs to the process that forked this one", what);
	return 0;
}

int check_unused(const void *object, const atomic_t *usecnt, const char *what)
{
	const int users = atomic_read(usecnt);

	if (users)
		return vb_refuse(EBUSY, "the %s is still used by %d object%s", what, users,
				 users == 1 ? "" : "s");
	if (uncounted_qp_uses(object))
		return vb_refuse(EBUSY, "the %s is still used by a QP", what);
	return 0;
}

int quota_take(struct quota *quota)
{
	if (atomic_fetch_add(&quota->used, 1) < quota->limit)
		return 0;
	quota_return(quota);
	return vb_refuse(ENOMEM, "all %d %s are in use", quota->limit, quota->kind);
}

void quota_return(struct quota *quota)
{
	atomic_fetch_sub(&quota->used, 1);
}

int check_same_device(const struct ib_device *ours, const struct ib_device *theirs,
		      const char *what)
{
	if (ours == theirs)
		return 0;
	if (ours->hw->slot == theirs->hw->slot)
		return vb_refuse(EINVAL, "the %s belongs to a %s that has been unplugged", what,
				 theirs->name);
	return vb_refuse(EINVAL, "the %s belongs to %s, not to %s", what, theirs->name, ours->name);
}
