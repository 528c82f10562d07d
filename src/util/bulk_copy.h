/* SPDX-License-Identifier: BSD-2-Clause */
/* memcpy() for data that another core reads or has written. */
#ifndef VB_UTIL_BULK_COPY_H
#define VB_UTIL_BULK_COPY_H

#include <stdbool.h>
#include <string.h>

enum {
	VB_BULK_COPY_MIN = 1024
};

void vb_bulk_copy_long(void *to, const void *from, size_t length);
/* For whole aligned words at @from. Each is read once, and by one load. */
void vb_bulk_copy_words(void *to, const void *from, size_t length);

/* Has this thread's copies into a range bypass the cache. It replaces the range before. */
void vb_bulk_stream_into(const void *start, size_t length);

/* Tells whether what this thread copies next was written that way, and is in no cache. */
void vb_bulk_expect_cold(bool cold);

/* memcpy(), with no call for one or two words. @from may be NULL if @length is 0. */
static inline void vb_copy_short(void *to, const void *from, size_t length)
{
	if (length >= 8 && length <= 16) {
		memcpy(to, from, 8);
		memcpy((char *)to + length - 8, (const char *)from + length - 8, 8);
	} else if (length) {
		memcpy(to, from, length);
	}
}

/* Between two buffers that have 8 bytes at least. */
static inline void vb_copy_padded(void *to, const void *from, size_t length)
{
	if (length <= 8)
		memcpy(to, from, 8);
	else
		memcpy(to, from, length);
}

static inline void vb_bulk_copy(void *to, const void *from, size_t length)
{
	if (length < VB_BULK_COPY_MIN)
		memcpy(to, from, length);
	else
		vb_bulk_copy_long(to, from, length);
}

#endif
