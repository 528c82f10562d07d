// SPDX-License-Identifier: BSD-2-Clause
/* Loads and stores of whole words. */
#include "util/word_copy.h"

#include <endian.h>
#include <string.h>

#include "util/barrier.h"
#include "util/bulk_copy.h"
#include "util/sanitizer.h"
#include "util/valgrind.h"

enum {
	WORD = sizeof(uint64_t)
};

/* The largest aligned unit that starts at @address, of @length bytes at most. */
static size_t unit_at(const void *address, size_t length)
{
	const uintptr_t limits = (uintptr_t)address | WORD;
	size_t size = limits & -limits;

	while (size > length)
		size /= 2;
	return size;
}

#define STORE(type, to, from)                                   \
	do {                                                    \
		type value;                                     \
                                                                \
		memcpy(&value, from, sizeof(value));            \
		vb_store_release((_Atomic(type) *)(to), value); \
	} while (0)

static VB_DMA VB_INLINE void store_unit(void *to, const void *from, size_t size)
{
	if (size == 8)
		STORE(uint64_t, to, from);
	else if (size == 4)
		STORE(uint32_t, to, from);
	else if (size == 2)
		STORE(uint16_t, to, from);
	else
		STORE(uint8_t, to, from);
}

/* No store has this shape. The word's other bytes keep their values, whoever is changing them. */
static VB_DMA VB_NOINLINE __attribute__((no_sanitize("address"))) void
store_part(uint8_t *to, const uint8_t *from, size_t length)
{
	const size_t offset = (uintptr_t)to % WORD;
	_Atomic uint64_t *word = (_Atomic uint64_t *)(to - offset);
	uint64_t seen, bytes = 0, mask = 0;

	/* Valgrind would object to the other bytes. It runs one thread at a time. */
	if (unlikely(vb_under_valgrind())) {
		memcpy(to, from, length);
		return;
	}
	for (size_t i = 0; i < length; i++) {
		bytes |= (uint64_t)from[i] << 8 * (offset + i);
		mask |= UINT64_C(0xff) << 8 * (offset + i);
	}
	seen = vb_load(word);
	while (!atomic_compare_exchange_weak(word, &seen, (seen & ~htole64(mask)) | htole64(bytes)))
		;
}

VB_DMA VB_INLINE void vb_store_whole(void *to, const void *from, size_t length)
{
	if (likely(unit_at(to, length) == length))
		store_unit(to, from, length);
	else
		store_part(to, from, length);
}

#define LOAD(type, to, from)                                               \
	do {                                                               \
		const type value = vb_load((const _Atomic(type) *)(from)); \
                                                                           \
		memcpy(to, &value, sizeof(value));                         \
	} while (0)

static VB_DMA VB_INLINE void load_unit(void *to, const void *from, size_t size)
{
	if (size == 8)
		LOAD(uint64_t, to, from);
	else if (size == 4)
		LOAD(uint32_t, to, from);
	else if (size == 2)
		LOAD(uint16_t, to, from);
	else
		LOAD(uint8_t, to, from);
}

VB_DMA VB_INLINE void vb_fetch(void *to, const void *from, size_t length)
{
	vb_asan_read(from, length);
	for (size_t done = 0, step; done < length; done += step) {
		const char *source = (const char *)from + done;

		step = unit_at(source, length - done);
		if (step == WORD && length - done >= 2 * WORD) {
			step = (length - done) & -(size_t)WORD;
			vb_bulk_copy_words((char *)to + done, source, step);
		} else {
			load_unit((char *)to + done, source, step);
		}
	}
}
