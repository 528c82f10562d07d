// SPDX-License-Identifier: BSD-2-Clause
/* The steps that the objects of libibverbs have in common. */
#include "verbs/edge.h"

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

void share_handle(struct shared_handle *self, struct ibv_context *context,
		  int (*destroy)(struct ib_uobject *), struct shared_handle *original)
{
	vb_objects_lock();
	vb_uobject_add(to_ucontext(context), &self->uobject, destroy);
	self->number = original ? original->number : self->uobject.handle;
	vb_list_init(&self->aliases);
	if (original)
		vb_list_append(&original->aliases, &self->aliases);
	vb_objects_unlock();
}

void drop_handle(struct shared_handle *self)
{
	vb_objects_lock();
	vb_uobject_remove(&self->uobject);
	vb_list_remove(&self->aliases);
	vb_objects_unlock();
}

bool drop_alias(struct shared_handle *self, bool living)
{
	bool spare;

	vb_objects_lock();
	spare = !living || !vb_list_empty(&self->aliases);
	if (spare)
		drop_handle(self);
	vb_objects_unlock();
	return spare;
}

struct shared_handle *find_handle(struct ibv_context *context, uint32_t number,
				  int (*destroy)(struct ib_uobject *))
{
	struct ib_uobject *uobject;

	vb_list_for_each(uobject, &to_ucontext(context)->uobjects, link) {
		struct shared_handle *handle = container_of(uobject, struct shared_handle, uobject);

		if (uobject->destroy == destroy && handle->number == number)
			return handle;
	}
	return NULL;
}
