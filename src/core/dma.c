// SPDX-License-Identifier: BSD-2-Clause
/* DMA mapping, and the walk from a scatterlist to pages. The device uses virtual addresses. */
#include "core/core.h"

static bool check_mapping(const char *call, const struct ib_device *device,
			  enum dma_data_direction direction)
{
	if (is_device(device) && (unsigned int)direction < DMA_NONE)
		return true;
	vb_report("%s: the device or the direction is not valid", call);
	return false;
}

static u64 map(const struct ib_device *device, void *memory, size_t size,
	       enum dma_data_direction direction)
{
	if (!check_mapping(vb_current_call, device, direction) || admit_quickly())
		return DMA_MAPPING_ERROR;
	if (!memory || size > UINTPTR_MAX - (uintptr_t)memory) {
		vb_explain_refusal(NULL, "there is no memory of %zu bytes at %p", size, memory);
		return DMA_MAPPING_ERROR;
	}
	if (vb_checking())
		vb_check_dma_mapped((uintptr_t)memory, size, direction, site_of_call());
	return (uintptr_t)memory;
}

u64 ib_dma_map_single(struct ib_device *device, void *cpu_addr, size_t size,
		      enum dma_data_direction direction)
{
	VB_CALL();
	const char *kind = vb_module ? vb_module->unmappable(cpu_addr) : NULL;

	if (!kind)
		return map(device, cpu_addr, size, direction);
	vb_warn("%s cannot be mapped for DMA", kind);
	return DMA_MAPPING_ERROR;
}

u64 ib_dma_map_page(struct ib_device *device, struct page *page, unsigned long offset, size_t size,
		    enum dma_data_direction direction)
{
	VB_CALL();

	return map(device, page ? (char *)page_address(page) + offset : NULL, size, direction);
}

int ib_dma_mapping_error(struct ib_device *device, u64 dma_addr)
{
	(void)device;
	return dma_addr == DMA_MAPPING_ERROR ? -ENOMEM : 0;
}

int ib_dma_map_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		  enum dma_data_direction direction)
{
	VB_CALL();
	const struct site site = vb_checking() ? site_of_call() : (struct site){ 0 };
	struct scatterlist *entry = sg;

	if (!check_mapping(__func__, device, direction) || nents < 0 || admit_quickly())
		return 0;
	for (int i = 0; i < nents; i++, entry = sg_next(entry)) {
		if (!entry || !sg_page(entry)) {
			vb_explain_refusal(NULL, "entry %d of the %d has no memory", i, nents);
			return 0;
		}
	}
	for (int i = 0; i < nents; i++, sg = sg_next(sg)) {
		sg_dma_address(sg) = (uintptr_t)sg_virt(sg);
		sg_dma_len(sg) = sg->length;
		if (vb_checking())
			vb_check_dma_mapped(sg_dma_address(sg), sg->length, direction, site);
	}
	return nents;
}

/* Memory is coherent, so all that there is to do is to check the call. */
static bool hand_over(const char *call, const struct ib_device *device, u64 addr, size_t size,
		      enum dma_data_direction direction)
{
	if (!check_mapping(call, device, direction))
		return false;
	if (addr == DMA_MAPPING_ERROR)
		vb_report("%s: the mapping of these %zu bytes had failed", call, size);
	return addr != DMA_MAPPING_ERROR;
}

void ib_dma_unmap_single(struct ib_device *device, u64 addr, size_t size,
			 enum dma_data_direction direction)
{
	VB_CALL();

	if (hand_over(vb_current_call, device, addr, size, direction) && vb_checking())
		vb_check_dma_unmapped(addr, size, direction, site_of_call());
}

void ib_dma_unmap_page(struct ib_device *device, u64 addr, size_t size,
		       enum dma_data_direction direction)
{
	VB_CALL();

	ib_dma_unmap_single(device, addr, size, direction);
}

void ib_dma_unmap_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		     enum dma_data_direction direction)
{
	VB_CALL();
	struct site site;

	if (!sg || nents <= 0 ||
	    !hand_over(__func__, device, sg_dma_address(sg), sg_dma_len(sg), direction) ||
	    !vb_checking())
		return;
	site = site_of_call();
	for (int i = 0; sg && i < nents; i++, sg = sg_next(sg))
		vb_check_dma_unmapped(sg_dma_address(sg), sg_dma_len(sg), direction, site);
}

void ib_dma_sync_single_for_cpu(struct ib_device *device, u64 addr, size_t size,
				enum dma_data_direction direction)
{
	hand_over(__func__, device, addr, size, direction);
}

void ib_dma_sync_single_for_device(struct ib_device *device, u64 addr, size_t size,
				   enum dma_data_direction direction)
{
	hand_over(__func__, device, addr, size, direction);
}

int check_scatterlist(const struct scatterlist *sg, int nents, const unsigned int *offset)
{
	if (!sg || nents <= 0)
		return vb_refuse(EINVAL, "the scatterlist is empty");
	if (offset && *offset > sg_dma_len(sg))
		return vb_refuse(EINVAL,
				 "offset %u is past the first entry, which has %u bytes mapped",
				 *offset, sg_dma_len(sg));
	return 0;
}

/* Takes the pages from *@page up to @end. On an error, *@page is the one that was not taken. */
static int take_pages(struct ib_mr *mr, u64 *page, u64 end, int (*set_page)(struct ib_mr *, u64))
{
	for (; *page < end; *page += mr->page_size) {
		const int error = set_page(mr, *page);

		if (error < 0)
			return error;
	}
	return 0;
}

int ib_sg_to_pages(struct ib_mr *mr, struct scatterlist *sgl, int sg_nents,
		   unsigned int *sg_offset_p, int (*set_page)(struct ib_mr *, u64))
{
	VB_CALL();
	int error = check_scatterlist(sgl, sg_nents, sg_offset_p), done = 0;
	u64 reached, offset = 0;

	if (error)
		return error;
	if (IS_ERR_OR_NULL(mr) || !set_page)
		return refuse_missing(set_page ? "MR" : "set_page function");
	if (__builtin_popcount(mr->page_size) != 1)
		return vb_refuse(EINVAL, "page size %u is not a power of two", mr->page_size);
	reached = mr->iova = sg_dma_address(sgl) + (sg_offset_p ? *sg_offset_p : 0);
	mr->length = 0;
	for (struct scatterlist *sg = sgl; sg && done < sg_nents; sg = sg_next(sg), done++) {
		const u64 start = done ? sg_dma_address(sg) : reached;
		const u64 end = sg_dma_address(sg) + sg_dma_len(sg);
		/* An entry that goes on where the last one stopped has its first page already. */
		u64 page = done ? vb_align(start, mr->page_size) : start - start % mr->page_size;

		if (start != reached && (start | reached) % mr->page_size)
			break;
		error = take_pages(mr, &page, end, set_page);
		reached = error ? vb_max(page, start) : end;
		mr->length += reached - start;
		if (error) {
			offset = reached - sg_dma_address(sg);
			break;
		}
	}
	if (sg_offset_p)
		*sg_offset_p = offset;
	return done || offset ? done : error;
}
