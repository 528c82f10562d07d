/* SPDX-License-Identifier: BSD-2-Clause */
/* Scattered pieces of memory that an indirect key shows as one run of bytes. */
#ifndef VB_CORE_EXTENTS_H
#define VB_CORE_EXTENTS_H

#include "device/mem/mkey.h"

struct extent {
	uint64_t address;
	uint64_t end; /* of the run so far: the sum of this length and all earlier ones */
};

struct extents {
	struct extent *list;
	uint32_t count, room;
};

static inline uint64_t extents_length(const struct extents *extents)
{
	return extents->count ? extents->list[extents->count - 1].end : 0;
}

/* False if there is no room. */
bool extents_add(struct extents *extents, uint64_t address, uint64_t length);

/* A layout over a copy of the list, which starts @skip bytes in. NULL without memory. */
struct vb_layout *extents_layout(const struct extents *extents, uint64_t skip);

#endif
