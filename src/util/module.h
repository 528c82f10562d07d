/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether the program is a kernel module, and where Linux would then forbid it to sleep. */
#ifndef VB_UTIL_MODULE_H
#define VB_UTIL_MODULE_H

#include "util/compiler.h"

struct vb_module_hooks {
	/* What kind of memory @address is, if dma_map_single() refuses that kind; or NULL. */
	const char *(*unmappable)(const void *address);
};

/* NULL unless the program is linked with libverbatim-kernel. */
extern const struct vb_module_hooks *vb_module;

struct vb_atomic_context {
	unsigned int depth;
	const char *outermost; /* such as "under a spinlock" */
};

extern VB_THREAD_LOCAL struct vb_atomic_context vb_atomic_context;

static inline void vb_atomic_enter(const char *where)
{
	if (!vb_atomic_context.depth++)
		vb_atomic_context.outermost = where;
}

static inline void vb_atomic_leave(void)
{
	if (vb_atomic_context.depth)
		vb_atomic_context.depth--;
}

#endif
