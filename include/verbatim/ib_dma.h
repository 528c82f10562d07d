/* SPDX-License-Identifier: BSD-2-Clause */
/* Scatterlists and DMA mapping. A DMA address is the virtual address. */
#ifndef VERBATIM_IB_DMA_H
#define VERBATIM_IB_DMA_H

#include <verbatim/ib_device.h>

/* A pointer to it is the address of the page itself. */
struct page;

static inline struct page *virt_to_page(const void *address)
{
	return (struct page *)((char *)address - (uintptr_t)address % PAGE_SIZE);
}

static inline void *page_address(const struct page *page)
{
	return (void *)page;
}

#define offset_in_page(address) ((unsigned long)(address) % PAGE_SIZE)

struct scatterlist {
	struct page *page;
	unsigned int offset;
	unsigned int length;
	dma_addr_t dma_address;
	unsigned int dma_length;
	bool is_last;
	struct scatterlist *chain; /* if set, this entry only leads on to another array */
};

#define sg_dma_address(sg) ((sg)->dma_address)
#define sg_dma_len(sg) ((sg)->dma_length)

static inline struct page *sg_page(const struct scatterlist *sg)
{
	return sg->page;
}

static inline void *sg_virt(const struct scatterlist *sg)
{
	return (char *)page_address(sg->page) + sg->offset;
}

static inline bool sg_is_last(const struct scatterlist *sg)
{
	return sg->is_last;
}

static inline void sg_mark_end(struct scatterlist *sg)
{
	sg->is_last = true;
	sg->chain = NULL;
}

static inline void sg_unmark_end(struct scatterlist *sg)
{
	sg->is_last = false;
}

static inline void sg_init_table(struct scatterlist *sgl, unsigned int nents)
{
	for (unsigned int i = 0; i < nents; i++)
		sgl[i] = (struct scatterlist){ .is_last = i + 1 == nents };
}

static inline void sg_set_page(struct scatterlist *sg, struct page *page, unsigned int length,
			       unsigned int offset)
{
	sg->page = page;
	sg->offset = offset;
	sg->length = length;
}

static inline void sg_set_buf(struct scatterlist *sg, const void *buffer, unsigned int length)
{
	sg_set_page(sg, virt_to_page(buffer), length, offset_in_page(buffer));
}

static inline void sg_init_one(struct scatterlist *sg, const void *buffer, unsigned int length)
{
	sg_init_table(sg, 1);
	sg_set_buf(sg, buffer, length);
}

/* Spends the last of the @nents entries of @first on a link to @second. */
static inline void sg_chain(struct scatterlist *first, unsigned int nents,
			    struct scatterlist *second)
{
	first[nents - 1] = (struct scatterlist){ .chain = second };
}

static inline struct scatterlist *sg_next(struct scatterlist *sg)
{
	if (sg->is_last)
		return NULL;
	sg++;
	return sg->chain ? sg->chain : sg;
}

static inline int sg_nents(struct scatterlist *sg)
{
	int nents = 0;

	for (; sg; sg = sg_next(sg))
		nents++;
	return nents;
}

#define for_each_sg(sgl, sg, nents, i) \
	for ((i) = 0, (sg) = (sgl); (i) < (nents); (i)++, (sg) = sg_next(sg))

enum dma_data_direction {
	DMA_BIDIRECTIONAL,
	DMA_TO_DEVICE,
	DMA_FROM_DEVICE,
	DMA_NONE,
};

#define DMA_MAPPING_ERROR (~(dma_addr_t)0)

/* Both return an address for ib_dma_mapping_error() to test. */
u64 ib_dma_map_single(struct ib_device *device, void *cpu_addr, size_t size,
		      enum dma_data_direction direction);
u64 ib_dma_map_page(struct ib_device *device, struct page *page, unsigned long offset, size_t size,
		    enum dma_data_direction direction);
int ib_dma_mapping_error(struct ib_device *device, u64 dma_addr);
/* Returns the number of entries mapped: @nents, or 0 on failure. */
int ib_dma_map_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		  enum dma_data_direction direction);

void ib_dma_unmap_single(struct ib_device *device, u64 addr, size_t size,
			 enum dma_data_direction direction);
void ib_dma_unmap_page(struct ib_device *device, u64 addr, size_t size,
		       enum dma_data_direction direction);
void ib_dma_unmap_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		     enum dma_data_direction direction);
void ib_dma_sync_single_for_cpu(struct ib_device *device, u64 addr, size_t size,
				enum dma_data_direction direction);
void ib_dma_sync_single_for_device(struct ib_device *device, u64 addr, size_t size,
				   enum dma_data_direction direction);

#endif
