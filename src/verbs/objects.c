// SPDX-License-Identifier: BSD-2-Clause
/* The steps that the objects of libibverbs have in common. */
#include <string.h>

#include "verbs/edge.h"

int require_all(const void *const *pointers, size_t count, const char *names)
{
	for (size_t i = 0; i < count; i++) {
		const size_t length = strcspn(names, ",");

		if (!pointers[i])
			return vb_refuse(EINVAL, "%.*s is NULL", (int)length, names);
		names += length + strspn(names + length, ", ");
	}
	return 0;
}

void *new_object(size_t size)
{
	return calloc(1, size) ?: refuse_null(ENOMEM, "out of memory");
}

void *abandon(void *object, long error)
{
	free(object);
	return return_null(error);
}

int check_context(struct ibv_context *ours, struct ibv_context *theirs, const char *what)
{
	if (to_ucontext(ours) != to_ucontext(theirs))
		return vb_refuse(EINVAL, "the %s belongs to another context", what);
	return 0;
}

struct ib_udata *udata_for(struct vb_udata *udata, struct ibv_context *context, struct ibv_pd *pd)
{
	if (pd && to_user_pd(pd)->allocator.alloc)
		udata->allocator = &to_user_pd(pd)->allocator;
	return vb_udata_init(udata, to_ucontext(context));
}

void hold_pd(struct ibv_pd *pd)
{
	if (pd)
		atomic_inc(&to_user_pd(pd)->users);
}

void release_pd(struct ibv_pd *pd)
{
	if (pd)
		atomic_dec(&to_user_pd(pd)->users);
}

void release_driver_data(struct driver_data *driver)
{
	if (driver)
		driver->release(driver);
}
