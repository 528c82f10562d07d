// SPDX-License-Identifier: BSD-2-Clause
/* The memory of rings and doorbells. */
#include "device/mlx5/ring_memory.h"

#include "device/mlx5/rings.h"
#include "util/guarded_copy.h"

enum {
	DOORBELL_AT = 0x400
};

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

int page_alloc(struct vb_buffer *page, void **uar, __be32 **doorbell)
{
	int err = vb_buffer_alloc_pages(page, VB_MLX5_UAR_BYTES, NULL, VB_BUFFER_QP);

	if (err)
		return err;
	*uar = page->memory;
	*doorbell = (__be32 *)((char *)page->memory + DOORBELL_AT);
	return 0;
}
