// SPDX-License-Identifier: BSD-2-Clause
/* The mappings of the kernel's DMA API, held to what an IOMMU and CONFIG_DMA_API_DEBUG allow. */
#include "check/dma.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <verbatim/ib_dma.h>

#include "check/work.h"
#include "util/module.h"

enum {
	REMEMBERED = 4096 /* mappings that have ended */
};

struct mapping {
	struct vb_range range;
	enum dma_data_direction direction;
	struct site site; /* of its latest call */
	uint64_t ended;	  /* counts from 1 */
};

static struct {
	struct vb_lock lock; /* only the lock of the reports comes after it */
	struct vb_ranges live, past;
	struct mapping *remembered[REMEMBERED];
	uint64_t ended;
} dma;

static const char *const directions[] = {
	[DMA_BIDIRECTIONAL] = "DMA_BIDIRECTIONAL",
	[DMA_TO_DEVICE] = "DMA_TO_DEVICE",
	[DMA_FROM_DEVICE] = "DMA_FROM_DEVICE",
};

#define for_each_mapping(mapping, set, start, end)                                        \
	for (struct mapping *mapping = (void *)vb_ranges_first(set, start, end); mapping; \
	     (mapping) = (void *)vb_ranges_next(&(mapping)->range, start, end))

static uint64_t size_of(const struct mapping *mapping)
{
	return mapping->range.end - mapping->range.start;
}

void vb_check_dma_mapped(uint64_t address, uint64_t size, int direction, struct site site)
{
	struct mapping *mapping = size ? malloc(sizeof(*mapping)) : NULL;
	Dl_info file;

	if (!mapping)
		return;
	*mapping = (struct mapping){ { address, address + size }, direction, site };
	vb_lock(&dma.lock);
	vb_ranges_add(&dma.live, &mapping->range);
	vb_unlock(&dma.lock);
	if (vb_module && dladdr(vb_pointer(address), &file))
		report(DMA_OF_STATIC_DATA, site,
		       "Linux cannot map a module's own variables, as these %" PRIu64
		       " bytes are; mapped",
		       size);
	report_flush();
}

/* The one that fits best of those that start at @address. */
static struct mapping *find_live(uint64_t address, uint64_t size, enum dma_data_direction direction)
{
	struct mapping *found = NULL;

	for_each_mapping(mapping, &dma.live, address, address + 1) {
		if (mapping->range.start != address)
			continue;
		if (size_of(mapping) == size && mapping->direction == direction)
			return mapping;
		found = mapping;
	}
	return found;
}

static void retire(struct mapping *mapping, struct site site)
{
	struct mapping **slot = &dma.remembered[dma.ended % REMEMBERED];

	if (*slot)
		vb_ranges_remove(&dma.past, &(*slot)->range);
	free(*slot);
	*slot = mapping;
	mapping->site = site;
	mapping->ended = ++dma.ended;
	vb_ranges_remove(&dma.live, &mapping->range);
	vb_ranges_add(&dma.past, &mapping->range);
}

void vb_check_dma_unmapped(uint64_t address, uint64_t size, int direction, struct site site)
{
	struct mapping *mapping;

	if (!size)
		return;
	/* The memory is the program's again, to change or to free. */
	vb_lock(&work_lock);
	spans_unwatch(POISONED, address, address + size);
	spans_unwatch(SUMMED, address, address + size);
	vb_unlock(&work_lock);

	vb_lock(&dma.lock);
	mapping = find_live(address, size, direction);
	if (!mapping)
		report(DMA_MISMATCH, site, "no mapping starts at %#" PRIx64 "; unmapped", address);
	else if (size_of(mapping) != size || (int)mapping->direction != direction)
		report(DMA_MISMATCH, site,
		       "%" PRIu64 " bytes were mapped %s, and %" PRIu64 " are unmapped %s",
		       size_of(mapping), directions[mapping->direction], size,
		       directions[direction]);
	if (mapping)
		retire(mapping, site);
	vb_unlock(&dma.lock);
	report_flush();
}

/* The first byte of the range that the device may not use so, or its end. */
static uint64_t first_forbidden(uint64_t start, uint64_t end, bool writing)
{
	uint64_t reached = start;

	for_each_mapping(mapping, &dma.live, start, end) {
		if (mapping->range.start > reached || reached >= end)
			break;
		if (mapping->direction != (writing ? DMA_TO_DEVICE : DMA_FROM_DEVICE))
			reached = vb_max(reached, mapping->range.end);
	}
	return reached;
}

static void report_access(uint64_t address, const char *did)
{
	const struct mapping *live = (void *)vb_ranges_first(&dma.live, address, address + 1);
	const struct mapping *last = NULL;

	for_each_mapping(mapping, &dma.past, address, address + 1)
		if (!last || mapping->ended > last->ended)
			last = mapping;
	if (live)
		report(DMA_NOT_ALLOWED, live->site,
		       "the device %s %#" PRIx64 ", which was mapped %s", did, address,
		       directions[live->direction]);
	else if (last)
		report(DMA_AFTER_UNMAP, last->site,
		       "the device %s %#" PRIx64 ", among %" PRIu64
		       " bytes that ib_dma_unmap had taken back",
		       did, address, size_of(last));
	else if (vb_module) /* Other programs may count on a DMA address being the virtual one. */
		report(DMA_NOT_ALLOWED, (struct site){ 0 },
		       "the device %s %#" PRIx64 ", which is not mapped for DMA", did, address);
}

void dma_accessing(uint64_t address, uint64_t length, bool writing)
{
	uint64_t forbidden;

	vb_lock(&dma.lock);
	forbidden = first_forbidden(address, address + length, writing);
	if (forbidden < address + length)
		report_access(forbidden, writing ? "wrote to" : "read from");
	vb_unlock(&dma.lock);
}

void dma_report_left(void)
{
	if (!vb_module)
		return;
	vb_lock(&dma.lock);
	for_each_mapping(mapping, &dma.live, 0, UINT64_MAX)
		report(OBJECT_LEAKED, mapping->site,
		       "a DMA mapping of %" PRIu64 " bytes was left at exit; it was made",
		       size_of(mapping));
	vb_unlock(&dma.lock);
}

void dma_reset(void)
{
	dma.lock = (struct vb_lock){ 0 };
}
