// SPDX-License-Identifier: BSD-2-Clause
/* The memory of rings and doorbells. */
#include "device/mlx5/ring_memory.h"

#include "device/mem/region.h"
#include "util/guarded_copy.h"
#include "util/rcu.h"

static bool transfer(void *ring, void *bytes, size_t length, enum vb_direction direction)
{
	return direction == VB_TO_MEMORY ? vb_guarded_place(ring, bytes, length)
					 : vb_guarded_fetch(bytes, ring, length);
}

static bool transfer_pinned(struct vb_mkey *umem, void *ring, void *bytes, size_t length,
			    enum vb_direction direction)
{
	const uint64_t iova = umem->attr.iova + ((uintptr_t)ring - umem->attr.address);
	struct rcu_reader *reader = rcu_read_begin();
	const bool done =
		reader && vb_load(&umem->pin.in_place) && transfer(ring, bytes, length, direction);

	if (reader)
		rcu_read_end(reader);
	return likely(done) ||
	       region_transfer(
		       umem, iova,
		       &(struct access){ .key = umem->attr.key, .iova = iova, .length = length },
		       bytes, direction, NULL);
}

bool ring_read(struct vb_mkey *umem, const void *ring, void *to, size_t length)
{
	return umem ? transfer_pinned(umem, (void *)ring, to, length, VB_FROM_MEMORY)
		    : transfer((void *)ring, to, length, VB_FROM_MEMORY);
}

void ring_write(struct vb_mkey *umem, void *ring, const void *from, size_t length)
{
	if (umem)
		transfer_pinned(umem, ring, (void *)from, length, VB_TO_MEMORY);
	else
		transfer(ring, (void *)from, length, VB_TO_MEMORY);
}

bool doorbell_read(struct vb_mkey *umem, const __be32 *record, uint32_t *value)
{
	__be32 word;

	if (!ring_read(umem, record, &word, sizeof(word)))
		return false;
	/* The record, before the entries that it counts. */
	atomic_thread_fence(memory_order_acquire);
	*value = be32toh(word);
	return true;
}

void doorbell_write(struct vb_mkey *umem, __be32 *record, uint32_t value)
{
	ring_write(umem, record, &(__be32){ htobe32(value) }, sizeof(*record));
}

int doorbell_alloc(struct vb_buffer *memory, __be32 **doorbell)
{
	const int err = vb_buffer_alloc(memory, VB_CACHE_LINE, NULL, VB_BUFFER_QP);

	*doorbell = memory->memory;
	return err;
}
