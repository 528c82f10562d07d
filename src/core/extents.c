// SPDX-License-Identifier: BSD-2-Clause
/* The layout of a fast-registered region. */
#include "core/extents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "device/hca/hooks.h"
#include "util/guarded_copy.h"

struct extents_layout {
	struct vb_layout layout;
	uint64_t skip;
	uint32_t count;
	struct extent list[];
};

bool extents_add(struct extents *extents, uint64_t address, uint64_t length)
{
	if (extents->count == extents->room)
		return false;
	extents->list[extents->count] =
		(struct extent){ address, extents_length(extents) + length };
	extents->count++;
	return true;
}

/* The first extent that ends after @offset. */
static uint32_t find(const struct extents_layout *self, uint64_t offset)
{
	uint32_t low = 0, high = self->count;

	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;

		if (self->list[middle].end > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static bool transfer(struct vb_layout *layout, uint64_t offset, void *bytes, size_t length,
		     enum vb_direction direction, struct vb_reason *why)
{
	const struct extents_layout *self = container_of(layout, struct extents_layout, layout);
	char *at = bytes;

	offset += self->skip;
	for (uint32_t i = find(self, offset); length && i < self->count; i++) {
		const uint64_t start = i ? self->list[i - 1].end : 0;
		const uint64_t address = self->list[i].address + (offset - start);
		const size_t piece = vb_min(length, self->list[i].end - offset);

		if (unlikely(vb_check_hooks))
			vb_check_hooks->dma(address, piece, direction == VB_TO_MEMORY);
		if (direction == VB_TO_MEMORY ? !vb_guarded_place(vb_pointer(address), at, piece)
					      : !vb_guarded_fetch(at, vb_pointer(address), piece)) {
			vb_reason_set(why, "the registered page at %#" PRIx64 " is not mapped",
				      address);
			return false;
		}
		at += piece;
		offset += piece;
		length -= piece;
	}
	if (length)
		vb_reason_set(why, "the region's pages end %zu bytes too early", length);
	return !length;
}

static bool update(struct vb_layout *layout, uint64_t offset, const struct vb_update *change,
		   struct vb_reason *why)
{
	const struct extents_layout *self = container_of(layout, struct extents_layout, layout);
	const uint64_t at = offset + self->skip;
	const uint32_t i = find(self, at);
	uint64_t address;

	if (i == self->count || at + change->length > self->list[i].end)
		return vb_because(why, "the word does not lie within one of the region's pages");
	address = self->list[i].address + at - (i ? self->list[i - 1].end : 0);
	if (address % change->length)
		return vb_because(why, "the region maps the word to memory that is not aligned");
	if (unlikely(vb_check_hooks))
		vb_check_hooks->dma(address, change->length, true);
	return vb_guarded_update(vb_pointer(address), change->length, change->run,
				 change->argument) ||
	       vb_because(why, "the registered page at %#" PRIx64 " is not mapped", address);
}

static void release(struct vb_layout *layout)
{
	free(container_of(layout, struct extents_layout, layout));
}

struct vb_layout *extents_layout(const struct extents *extents, uint64_t skip)
{
	struct extents_layout *self =
		malloc(sizeof(*self) + extents->count * sizeof(self->list[0]));

	if (!self)
		return NULL;
	self->layout = (struct vb_layout){ transfer, update, release };
	self->skip = skip;
	self->count = extents->count;
	memcpy(self->list, extents->list, extents->count * sizeof(self->list[0]));
	return &self->layout;
}
