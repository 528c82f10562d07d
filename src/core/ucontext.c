// SPDX-License-Identifier: BSD-2-Clause
/* Contexts, and the objects that go with them. */
#include "core/core.h"
#include "util/fork.h"

/* A forked child could not unlock a recursive mutex, as its thread has a new id. */
static pthread_mutex_t objects_lock = PTHREAD_MUTEX_INITIALIZER;
static VB_THREAD_LOCAL unsigned int depth;

static void take_lock(void)
{
	if (!depth++)
		pthread_mutex_lock(&objects_lock);
}

void vb_objects_lock(void)
{
	static const struct vb_fork_handlers on_fork = { take_lock, vb_objects_unlock,
							 vb_objects_unlock };

	vb_fork_watch(VB_FORK_OBJECTS, &on_fork);
	take_lock();
}

void vb_objects_unlock(void)
{
	if (!--depth)
		pthread_mutex_unlock(&objects_lock);
}

int vb_ucontext_open(struct ib_ucontext *context, struct ib_device *device)
{
	static _Atomic uint32_t last_number;
	int error = vb_device_admit(vb_epoch) ?: vb_device_get();

	if (error)
		return error;
	/* Only a started device knows for sure. */
	if (atomic_load(&device->hw->removed))
		error = vb_refuse(ENODEV, "%s has been unplugged; list the devices anew",
				  device->name);
	else
		context->resource = vb_resource_add(POOL_CONTEXT, device->hw, ++last_number);
	if (!context->resource) {
		vb_device_put();
		return error ?: refuse_no_memory();
	}
	atomic_fetch_add(&device->hw->contexts, 1);
	context->device = device;
	context->epoch = vb_epoch;
	vb_list_init(&context->uobjects);
	vb_check_made(context, context, NULL, 0);
	return 0;
}

int vb_ucontext_admit(const struct ib_ucontext *context)
{
	return vb_device_admit(context->epoch) ?: vb_adapter_admit(context->device->hw);
}

/* One object may take others with it, so the list is read anew for each. */
static bool destroy_newest_first(struct ib_ucontext *context)
{
	struct vb_list busy = VB_LIST_INIT(busy);
	bool any_gone = false;

	while (!vb_list_empty(&context->uobjects)) {
		struct ib_uobject *newest =
			container_of(context->uobjects.prev, struct ib_uobject, link);

		vb_list_remove(&newest->link);
		vb_list_append(busy.next, &newest->link);
		any_gone |= newest->destroy(newest) == 0;
	}
	while (!vb_list_empty(&busy)) {
		struct vb_list *oldest = busy.next;

		vb_list_remove(oldest);
		vb_list_append(&context->uobjects, oldest);
	}
	return any_gone;
}

/*
 * A thread of the parent may have been halfway through making or destroying any of them. So they
 * stay, as rdma-core's do, and within a leak checker's sight.
 */
static void set_inherited_objects_aside(struct ib_ucontext *context)
{
	static struct vb_list aside = VB_LIST_INIT(aside);
	struct ib_uobject *uobject;

	vb_objects_lock();
	vb_list_for_each_safe(uobject, &context->uobjects, link) {
		if (uobject->epoch != vb_epoch) {
			uobject->context = NULL;
			vb_list_remove(&uobject->link);
			vb_list_append(&aside, &uobject->link);
		}
	}
	vb_objects_unlock();
}

void vb_ucontext_close(struct ib_ucontext *context)
{
	vb_check_owner_ending(context);
	if (vb_ucontext_inherited(context))
		set_inherited_objects_aside(context);
	while (destroy_newest_first(context))
		;
	if (vb_ucontext_inherited(context))
		return;
	atomic_fetch_sub(&context->device->hw->contexts, 1);
	vb_resource_remove(context->resource);
	vb_device_put();
}

bool vb_ucontext_inherited(const struct ib_ucontext *context)
{
	return context->epoch != vb_epoch;
}

void vb_uobject_add(struct ib_ucontext *context, struct ib_uobject *uobject,
		    int (*destroy)(struct ib_uobject *uobject))
{
	uobject->context = context;
	uobject->destroy = destroy;
	uobject->epoch = vb_epoch;
	if (!uobject->internal && !vb_ucontext_inherited(context))
		vb_check_made(uobject, context, NULL, 0);
	vb_objects_lock();
	uobject->handle = context->next_handle++;
	vb_list_append(&context->uobjects, &uobject->link);
	vb_objects_unlock();
}

void vb_uobject_remove(struct ib_uobject *uobject)
{
	vb_check_gone(uobject);
	vb_objects_lock();
	vb_list_remove(&uobject->link);
	vb_objects_unlock();
}
