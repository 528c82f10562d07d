/* SPDX-License-Identifier: BSD-2-Clause */
/* Small numbers that are handed out, the lowest first. Memory grows with the highest in use. */
#ifndef VERBATIM_LINUX_IDR_H
#define VERBATIM_LINUX_IDR_H

#include <verbatim/linux/locks.h>
#include <verbatim/linux/slab.h>

/* The caller locks it, as in Linux; here for idr_find() too. Zeroed memory is an empty one. */
struct idr {
	void **slots; /* NULL where the number is free */
	unsigned int size;
	unsigned int from, first_free; /* those between these two are all taken */
};

#define DEFINE_IDR(name) struct idr name = { NULL, 0, 0, 0 }
#define idr_init(table) ((void)memset(table, 0, sizeof(struct idr)))

/* Returns a number below @end, unless that is 0 or less; or -ENOSPC or -ENOMEM. */
int idr_alloc(struct idr *idr, void *pointer, int start, int end, gfp_t flags);
void *idr_find(const struct idr *idr, unsigned long id);
void *idr_remove(struct idr *idr, unsigned long id);
void *idr_get_next(struct idr *idr, int *id);
void idr_destroy(struct idr *idr);
#define idr_for_each_entry(idr, entry, id) \
	for ((id) = 0; ((entry) = idr_get_next(idr, &(id))); (id)++)

/* It locks itself. */
struct ida {
	struct idr numbers;
};

#define DEFINE_IDA(name) struct ida name = { { NULL, 0, 0, 0 } }
#define ida_init(ida) idr_init(&(ida)->numbers)
#define ida_destroy(ida) idr_destroy(&(ida)->numbers)

int ida_alloc_range(struct ida *ida, unsigned int least, unsigned int most, gfp_t flags);
void ida_free(struct ida *ida, unsigned int id);
#define ida_alloc(ida, flags) ida_alloc_range(ida, 0, ~0U, flags)
#define ida_alloc_max(ida, most, flags) ida_alloc_range(ida, 0, most, flags)

#endif
