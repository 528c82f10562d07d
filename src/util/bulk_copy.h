/* SPDX-License-Identifier: BSD-2-Clause */
/* memcpy() for data that another core reads or has written. */
#ifndef VB_UTIL_BULK_COPY_H
#define VB_UTIL_BULK_COPY_H

#include <string.h>

enum {
	VB_BULK_COPY_MIN = 1024
};

void vb_bulk_copy_long(void *to, const void *from, size_t length);

/* Has this thread's copies into a range bypass the cache. It replaces the range before. */
void vb_bulk_stream_into(const void *start, size_t length);

static inline void vb_bulk_copy(void *to, const void *from, size_t length)
{
	if (length < VB_BULK_COPY_MIN)
		memcpy(to, from, length);
	else
		vb_bulk_copy_long(to, from, length);
}

#endif
