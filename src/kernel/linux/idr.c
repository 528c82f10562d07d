// SPDX-License-Identifier: BSD-2-Clause
/* Small numbers that are handed out, in an array that doubles. */
#include "kernel/linux/runtime.h"

/* What stands for NULL in a slot that is taken. */
static char nothing;

static pthread_mutex_t ida_lock = PTHREAD_MUTEX_INITIALIZER;

static bool reach(struct idr *idr, unsigned int id, gfp_t flags)
{
	const size_t size = roundup_pow_of_two(id + 1UL);
	void **slots;

	if (id < idr->size)
		return true;
	slots = kvcalloc(size, sizeof(*slots), flags);
	if (!slots)
		return false;
	if (idr->size)
		memcpy(slots, idr->slots, idr->size * sizeof(*slots));
	kvfree(idr->slots);
	idr->slots = slots;
	idr->size = size;
	return true;
}

int idr_alloc(struct idr *idr, void *pointer, int start, int end, gfp_t flags)
{
	unsigned int id;

	if (WARN_ON_ONCE(start < 0))
		return -EINVAL;
	if (idr->from != (unsigned int)start)
		idr->from = idr->first_free = start;
	for (id = idr->first_free; id < idr->size && idr->slots[id]; id++)
		;
	idr->first_free = id;
	if (id >= (end > 0 ? (unsigned int)end : INT_MAX))
		return -ENOSPC;
	if (!reach(idr, id, flags))
		return -ENOMEM;
	idr->slots[id] = pointer ?: &nothing;
	return (int)id;
}

void *idr_find(const struct idr *idr, unsigned long id)
{
	return id < idr->size && idr->slots[id] != &nothing ? idr->slots[id] : NULL;
}

void *idr_remove(struct idr *idr, unsigned long id)
{
	void *pointer = idr_find(idr, id);

	if (id < idr->size)
		idr->slots[id] = NULL;
	if (id >= idr->from && id < idr->first_free)
		idr->first_free = id;
	return pointer;
}

void *idr_get_next(struct idr *idr, int *id)
{
	while ((unsigned int)*id < idr->size && !idr_find(idr, *id))
		++*id;
	return idr_find(idr, *id);
}

void idr_destroy(struct idr *idr)
{
	kvfree(idr->slots);
	idr_init(idr);
}

int ida_alloc_range(struct ida *ida, unsigned int least, unsigned int most, gfp_t flags)
{
	LOCKED(&ida_lock);

	if (least > INT_MAX)
		return -ENOSPC;
	return idr_alloc(&ida->numbers, ida, (int)least, most < INT_MAX ? (int)most + 1 : 0, flags);
}

void ida_free(struct ida *ida, unsigned int id)
{
	LOCKED(&ida_lock);

	if (!idr_remove(&ida->numbers, id))
		vb_warn("ida_free: %u is not allocated", id);
}
