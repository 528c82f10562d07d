// SPDX-License-Identifier: BSD-2-Clause
/* The handles of PDs, MRs and device memory, which other contexts can import. */
#include "verbs/edge.h"

enum {
	BUCKETS = 1 << 14
};

/* The handles of all contexts, by number. Under vb_objects_lock(). */
static struct shared_handle *buckets[BUCKETS];

/* A context's numbers are consecutive, so a small program touches one page of the table. */
static struct shared_handle **bucket_of(const struct ib_ucontext *context, uint32_t number)
{
	return &buckets[((uintptr_t)context / _Alignof(max_align_t) + number) % BUCKETS];
}

static void list_handle(struct shared_handle *self)
{
	self->listed_at = bucket_of(self->uobject.context, self->number);
	self->next = *self->listed_at;
	if (self->next)
		self->next->listed_at = &self->next;
	*self->listed_at = self;
}

static void unlist_handle(struct shared_handle *self)
{
	if (!self->listed_at)
		return;
	*self->listed_at = self->next;
	if (self->next)
		self->next->listed_at = self->listed_at;
	self->listed_at = NULL;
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
	list_handle(self);
	vb_objects_unlock();
}

void drop_handle(struct shared_handle *self)
{
	vb_objects_lock();
	vb_uobject_remove(&self->uobject);
	vb_list_remove(&self->aliases);
	unlist_handle(self);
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
	const struct ib_ucontext *owner = to_ucontext(context);

	for (struct shared_handle *handle = *bucket_of(owner, number); handle;
	     handle = handle->next)
		if (handle->number == number && handle->uobject.context == owner &&
		    handle->uobject.destroy == destroy)
			return handle;
	return NULL;
}
