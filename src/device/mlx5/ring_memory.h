/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory of rings and doorbells, which is the program's to scribble on or to unmap. */
#ifndef VB_DEVICE_MLX5_RING_MEMORY_H
#define VB_DEVICE_MLX5_RING_MEMORY_H

#include <infiniband/verbs.h>

#include "util/buffer.h"
#include "util/compiler.h"

/* Acquires what the program wrote before it. False if the record is gone. */
bool doorbell_read(const __be32 *record, uint32_t *value);
/* Releases what was written before it. */
void doorbell_write(__be32 *record, uint32_t value);

/* The doorbell records of a queue of verbs. */
int doorbell_alloc(struct vb_buffer *memory, __be32 **doorbell);

#endif
