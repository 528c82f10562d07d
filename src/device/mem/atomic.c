// SPDX-License-Identifier: BSD-2-Clause
/* Atomic operations. */
#include "device/mem/atomic.h"

#include "util/barrier.h"
#include "util/compiler.h"

static uint64_t result_of(const struct atomic_request *request, uint64_t value)
{
	const struct vb_atomic_operands *with = &request->operands;
	const uint64_t tops = with->compare_mask;

	switch (request->op) {
	case VB_OP_CMP_SWAP:
		return value == with->compare_add ? with->swap : value;
	case VB_OP_FETCH_ADD:
		return value + with->compare_add;
	case VB_OP_MASKED_CMP_SWAP:
		if ((value ^ with->compare_add) & with->compare_mask &
		    (UINT64_MAX >> (64 - 8 * request->size)))
			return value;
		return (value & ~with->swap_mask) | (with->swap & with->swap_mask);
	case VB_OP_MASKED_FETCH_ADD:
		/* Without the fields' top bits no carry leaves a field; they are added by XOR. */
		return ((value & ~tops) + (with->compare_add & ~tops)) ^
		       ((value ^ with->compare_add) & tops);
	default:
		return with->compare_add;
	}
}

VB_DMA void atomic_apply(void *word, void *argument)
{
	struct atomic_request *request = argument;

	if (request->size == sizeof(uint32_t)) {
		uint32_t value = vb_load((_Atomic uint32_t *)word);

		while (!atomic_compare_exchange_weak((_Atomic uint32_t *)word, &value,
						     result_of(request, value)))
			;
		request->original = value;
	} else {
		uint64_t value = vb_load((_Atomic uint64_t *)word);

		while (!atomic_compare_exchange_weak((_Atomic uint64_t *)word, &value,
						     result_of(request, value)))
			;
		request->original = value;
	}
}
