/* SPDX-License-Identifier: BSD-2-Clause */
/* Fields of up to 64 bits in network order. Bit 0 is the most significant of the first byte. */
#ifndef VB_UTIL_BITS_H
#define VB_UTIL_BITS_H

#include "util/compiler.h"

static inline uint64_t vb_bits_get(const uint8_t *bytes, unsigned int bit, unsigned int width)
{
	uint64_t value = 0;

	for (unsigned int count; width; bit += count, width -= count) {
		count = vb_min(8 - bit % 8, width);
		value = value << count | (uint8_t)(bytes[bit / 8] << bit % 8) >> (8 - count);
	}
	return value;
}

static inline void vb_bits_set(uint8_t *bytes, unsigned int bit, unsigned int width, uint64_t value)
{
	for (unsigned int count; width; width -= count, value >>= count) {
		const unsigned int last = bit + width - 1, shift = 7 - last % 8;
		uint8_t mask;

		count = vb_min(8 - shift, width);
		mask = ((1U << count) - 1) << shift;
		bytes[last / 8] = (bytes[last / 8] & ~mask) | (value << shift & mask);
	}
}

#endif
