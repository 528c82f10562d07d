/* SPDX-License-Identifier: BSD-2-Clause */
/* Zeroed memory for queues: from the program's own allocator if it has one. */
#ifndef VB_UTIL_BUFFER_H
#define VB_UTIL_BUFFER_H

#include <stddef.h>

enum vb_buffer_use {
	VB_BUFFER_QP,
	VB_BUFFER_SRQ,
	VB_BUFFER_CQ
};

struct vb_allocator {
	/*
	 * Returns 0 and sets *@memory, to NULL if it leaves this buffer to us; or negative
	 * errno.
	 */
	int (*alloc)(const struct vb_allocator *self, enum vb_buffer_use use, size_t size,
		     size_t alignment, void **memory);
	void (*free)(const struct vb_allocator *self, enum vb_buffer_use use, void *memory);
};

struct vb_buffer {
	void *memory;
	size_t size;
	const struct vb_allocator *allocator; /* NULL if the memory is ours */
	enum vb_buffer_use use;
};

/* @allocator may be NULL. A large buffer takes pages only as they are touched. */
int vb_buffer_alloc(struct vb_buffer *buffer, size_t size, const struct vb_allocator *allocator,
		    enum vb_buffer_use use);

/* The same, aligned to a page. */
int vb_buffer_alloc_pages(struct vb_buffer *buffer, size_t size,
			  const struct vb_allocator *allocator, enum vb_buffer_use use);

/* Safe twice, and on a zeroed buffer. */
void vb_buffer_free(struct vb_buffer *buffer);

#endif
