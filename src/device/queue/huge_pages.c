// SPDX-License-Identifier: BSD-2-Clause
/* Queues on huge pages. */
#include "device/queue/huge_pages.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>

#include "util/explain.h"

enum {
	HUGE_PAGE = 2 << 20,
	HEADER = 4096, /* holds the mapping's length */
};

static const char *const variables[] = {
	[VB_BUFFER_QP] = "MLX_QP_ALLOC_TYPE",
	[VB_BUFFER_SRQ] = "MLX_SRQ_ALLOC_TYPE",
	[VB_BUFFER_CQ] = "MLX_CQ_ALLOC_TYPE",
};

static int map(const struct vb_allocator *self, enum vb_buffer_use use, size_t size,
	       size_t alignment, void **memory)
{
	size_t length = vb_align(HEADER + size, HUGE_PAGE);
	size_t *header = mmap(NULL, length, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	(void)self;
	(void)alignment;
	if (header == MAP_FAILED)
		return vb_refuse(ENOMEM, "%s is HUGE, and the system has no huge page free",
				 variables[use]);
	*header = length;
	*memory = (char *)header + HEADER;
	return 0;
}

static void unmap(const struct vb_allocator *self, enum vb_buffer_use use, void *memory)
{
	size_t *header = (size_t *)((char *)memory - HEADER);

	(void)self;
	(void)use;
	munmap(header, *header);
}

const struct vb_allocator *queue_allocator(const struct vb_adapter *adapter,
					   const struct vb_allocator *chosen,
					   enum vb_buffer_use use)
{
	static const struct vb_allocator huge_pages = { map, unmap };
	const char *type = getenv(variables[use]);

	if (chosen || !type || strcasecmp(type, "HUGE") != 0 || !adapter || !adapter->model->mlx5)
		return chosen;
	return &huge_pages;
}
