// SPDX-License-Identifier: BSD-2-Clause
/* The memory of rings and doorbells. */
#include "device/mlx5/ring_memory.h"

#include "util/barrier.h"
#include "util/guarded_copy.h"

struct word {
	_Atomic uint32_t *record;
	uint32_t value;
};

static VB_DMA void load(void *argument)
{
	struct word *word = argument;

	word->value = vb_load_acquire(word->record);
}

static VB_DMA void store(void *argument)
{
	const struct word *word = argument;

	vb_store_release(word->record, word->value);
}

bool doorbell_read(const __be32 *record, uint32_t *value)
{
	struct word word = { (_Atomic uint32_t *)record, 0 };

	if (!vb_guarded(load, &word))
		return false;
	*value = be32toh(word.value);
	return true;
}

void doorbell_write(__be32 *record, uint32_t value)
{
	vb_guarded(store, &(struct word){ (_Atomic uint32_t *)record, htobe32(value) });
}

int doorbell_alloc(struct vb_buffer *memory, __be32 **doorbell)
{
	const int err = vb_buffer_alloc(memory, VB_CACHE_LINE, NULL, VB_BUFFER_QP);

	*doorbell = memory->memory;
	return err;
}
