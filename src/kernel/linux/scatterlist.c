// SPDX-License-Identifier: BSD-2-Clause
/* Scatterlists that are allocated, and copies to and from them. */
#include "kernel/linux/runtime.h"

int sg_alloc_table(struct sg_table *table, unsigned int nents, gfp_t flags)
{
	*table = (struct sg_table){ nents ? kvmalloc_array(nents, sizeof(*table->sgl), flags)
					  : NULL };
	if (!table->sgl)
		return nents ? -ENOMEM : -EINVAL;
	sg_init_table(table->sgl, nents);
	table->nents = table->orig_nents = nents;
	return 0;
}

void sg_free_table(struct sg_table *table)
{
	kvfree(table->sgl);
	table->sgl = NULL;
}

struct scatterlist *sgl_alloc(unsigned long long length, gfp_t flags, unsigned int *nents)
{
	struct sg_table table;

	if (length / PAGE_SIZE >= INT_MAX ||
	    sg_alloc_table(&table, DIV_ROUND_UP(length, PAGE_SIZE), flags))
		return NULL;
	for (struct scatterlist *sg = table.sgl; sg; length -= sg->length, sg = sg_next(sg)) {
		sg_set_page(sg, alloc_page(flags), min_t(u64, length, PAGE_SIZE), 0);
		if (!sg_page(sg)) {
			sgl_free(table.sgl);
			return NULL;
		}
	}
	if (nents)
		*nents = table.nents;
	return table.sgl;
}

void sgl_free(struct scatterlist *sgl)
{
	for (struct scatterlist *sg = sgl; sg; sg = sg_next(sg))
		__free_page(sg_page(sg));
	kvfree(sgl);
}

size_t sg_copy_buffer(struct scatterlist *sgl, unsigned int nents, void *buffer, size_t length,
		      off_t skip, bool to_buffer)
{
	size_t done = 0;

	for (struct scatterlist *sg = sgl; sg && nents-- && done < length; sg = sg_next(sg)) {
		const size_t start = min_t(size_t, skip, sg->length);
		const size_t piece = min(sg->length - start, length - done);
		char *entry = (char *)sg_virt(sg) + start, *flat = (char *)buffer + done;

		memcpy(to_buffer ? flat : entry, to_buffer ? entry : flat, piece);
		skip -= (off_t)start;
		done += piece;
	}
	return done;
}
