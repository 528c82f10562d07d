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
	/* From here on a buffer is mapped, so that freeing it returns its pages to the system. */
	MAPPED_SIZE = 64 << 10,
};

static void *alloc_own(size_t size)
{
	void *memory;

	if (size < MAPPED_SIZE)
		return calloc(1, size);
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

int vb_buffer_alloc(struct vb_buffer *buffer, size_t size, const struct vb_allocator *allocator,
		    enum vb_buffer_use use)
{
	*buffer = (struct vb_buffer){ .size = size, .use = use };
	if (!size)
		return 0;
	if (allocator) {
		int err = allocator->alloc(allocator, use, size, ALIGNMENT, &buffer->memory);

		if (err)
			return err;
		if (buffer->memory) {
			buffer->allocator = allocator;
			memset(buffer->memory, 0, size);
			return 0;
		}
	}
	buffer->memory = alloc_own(size);
	return buffer->memory ? 0 : vb_refuse(ENOMEM, "no memory for a queue of %zu bytes", size);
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
