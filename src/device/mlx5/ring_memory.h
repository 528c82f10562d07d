/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory of rings and doorbells, which is the program's to scribble on or to unmap. @umem is
 * the key that has pinned it, or NULL if the device allocated it.
 */
#ifndef VB_DEVICE_MLX5_RING_MEMORY_H
#define VB_DEVICE_MLX5_RING_MEMORY_H

#include "device/mem/mkey.h"
#include "util/buffer.h"

/* False if the memory is gone. */
bool ring_read(struct vb_mkey *umem, const void *ring, void *to, size_t length);
/* The last word lands last. */
void ring_write(struct vb_mkey *umem, void *ring, const void *from, size_t length);

/* Acquires what the program wrote before it. False if the record is gone. */
bool doorbell_read(struct vb_mkey *umem, const __be32 *record, uint32_t *value);
/* Releases what was written before it. */
void doorbell_write(struct vb_mkey *umem, __be32 *record, uint32_t value);

/* The doorbell records of a queue of verbs. */
int doorbell_alloc(struct vb_buffer *memory, __be32 **doorbell);

#endif
