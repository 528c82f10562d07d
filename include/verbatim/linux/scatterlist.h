/* SPDX-License-Identifier: BSD-2-Clause */
/* Scatterlists that are allocated, and copies to and from them. The entries are in
 * <verbatim/ib_dma.h>. */
#ifndef VERBATIM_LINUX_SCATTERLIST_H
#define VERBATIM_LINUX_SCATTERLIST_H

#include <verbatim/linux/slab.h>

struct sg_table {
	struct scatterlist *sgl;
	unsigned int nents; /* that are mapped */
	unsigned int orig_nents;
};

#define for_each_sgtable_sg(table, sg, i) for_each_sg((table)->sgl, sg, (table)->orig_nents, i)
#define for_each_sgtable_dma_sg(table, sg, i) for_each_sg((table)->sgl, sg, (table)->nents, i)
#define sg_init_marker(sgl, nents) sg_mark_end(&(sgl)[(nents)-1])
#define sg_assign_page(sg, page_) ((void)((sg)->page = (page_)))

int sg_alloc_table(struct sg_table *table, unsigned int nents, gfp_t flags);
void sg_free_table(struct sg_table *table);
/* A list with a new page for each entry. */
struct scatterlist *sgl_alloc(unsigned long long length, gfp_t flags, unsigned int *nents);
void sgl_free(struct scatterlist *sgl);

/* Returns the number of bytes copied. */
size_t sg_copy_buffer(struct scatterlist *sgl, unsigned int nents, void *buffer, size_t length,
		      off_t skip, bool to_buffer);
#define sg_pcopy_to_buffer(sgl, nents, buffer, length, skip) \
	sg_copy_buffer(sgl, nents, buffer, length, skip, true)
#define sg_pcopy_from_buffer(sgl, nents, buffer, length, skip) \
	sg_copy_buffer(sgl, nents, (void *)(buffer), length, skip, false)
#define sg_copy_to_buffer(sgl, nents, buffer, length) \
	sg_pcopy_to_buffer(sgl, nents, buffer, length, 0)
#define sg_copy_from_buffer(sgl, nents, buffer, length) \
	sg_pcopy_from_buffer(sgl, nents, buffer, length, 0)

#define DEFINE_DMA_UNMAP_ADDR(name) dma_addr_t name
#define DEFINE_DMA_UNMAP_LEN(name) u32 name
#define dma_unmap_addr(owner, name) ((owner)->name)
#define dma_unmap_len(owner, name) ((owner)->name)
#define dma_unmap_addr_set(owner, name, value) ((owner)->name = (value))
#define dma_unmap_len_set(owner, name, value) ((owner)->name = (value))

#endif
