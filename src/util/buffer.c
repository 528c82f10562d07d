// SPDX-License-Identifier: BSD-2-Clause
/* Zeroed memory for queues. */
#include "util/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "util/explain.h"

enum {
	ALIGNMENT = 64,
	PAGE_ALIGNMENT = 4096,
	/* From here on a buffer is mapped, so that freeing it returns its pages to the system. */
	MAPPED_SIZE = 64 << 10,
};

static void *alloc_own(size_t size, size_t alignment)
{
	void *memory;

	if (size < MAPPED_SIZE && alignment == ALIGNMENT)
		return calloc(1, size);
	if (size < MAPPED_SIZE)
		return posix_memalign(&memory, alignment, size) ? NULL : memset(memory, 0, size);
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static int alloc(struct vb_buffer *buffer, size_t size, size_t alignment,
		 const struct vb_allocator *allocator, enum vb_buffer_use use)
{
	*buffer = (struct vb_buffer){ .size = size, .use = use };
	if (!size)
		return 0;
	if (allocator) {
		int err = allocator->alloc(allocator, use, size, alignment, &buffer->memory);

		if (err)
			return err;
		if (buffer->memory) {
			buffer->allocator = allocator;
			memset(buffer->memory, 0, size);
			return 0;
		}
	}
	buffer->memory = alloc_own(size, alignment);
	return buffer->memory ? 0 : vb_refuse(ENOMEM, "no memory for a queue of %zu bytes", size);
}

int vb_buffer_alloc(struct vb_buffer *buffer, size_t size, const struct vb_allocator *allocator,
		    enum vb_buffer_use use)
{
	return alloc(buffer, size, ALIGNMENT, allocator, use);
}

int vb_buffer_alloc_pages(struct vb_buffer *buffer, size_t size,
			  const struct vb_allocator *allocator, enum vb_buffer_use use)
{
	return alloc(buffer, size, PAGE_ALIGNMENT, allocator, use);
}

void vb_buffer_free(struct vb_buffer *buffer)
{
	if (buffer->allocator)
		buffer->allocator->free(buffer->allocator, buffer->use, buffer->memory);
	else if (buffer->size < MAPPED_SIZE)
		free(buffer->memory);
	else if (buffer->memory)
		munmap(buffer->memory, buffer->size);
	*buffer = (struct vb_buffer){ 0 };
}
