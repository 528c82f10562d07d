// SPDX-License-Identifier: BSD-2-Clause
/* Patterns and random numbers, both made by one mixing function. */
#include "harness.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u
#define LOWEST_BITS 0x0101010101010101u

/*
 * Filling and checking stand for the program's side of DMA, which is ordered by messages between
 * processes that TSan cannot see. Leaving them out also keeps a gigabyte quick.
 */
#define DMA_ACCESS __attribute__((no_sanitize("thread")))

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

DMA_ACCESS static inline uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 32) * GOLDEN_RATIO;
	value = (value ^ value >> 29) * GOLDEN_RATIO;
	return value ^ value >> 32;
}

DMA_ACCESS static inline uint64_t pattern_word(uint64_t seed, size_t offset)
{
	return htole64(mix((seed + 1) * GOLDEN_RATIO + offset / 8) | LOWEST_BITS);
}

DMA_ACCESS static uint8_t pattern_byte(uint64_t seed, size_t offset)
{
	return le64toh(pattern_word(seed, offset)) >> offset % 8 * 8;
}

DMA_ACCESS void fill_pattern(void *memory, size_t length, uint64_t seed)
{
	uint8_t *bytes = memory;
	size_t at = 0;

	for (; at + 8 <= length; at += 8)
		*(unaligned_word *)(bytes + at) = pattern_word(seed, at);
	for (; at < length; at++)
		bytes[at] = pattern_byte(seed, at);
}

static void report_difference(size_t at, size_t length, uint8_t found, uint8_t expected)
{
	fail_msg("process %d: byte %zu of %zu is %#x instead of %#x", my_rank(), at, length, found,
		 expected);
}

DMA_ACCESS void check_pattern(const void *memory, size_t length, uint64_t seed)
{
	const uint8_t *bytes = memory;
	size_t at = 0;

	while (at + 8 <= length && *(const unaligned_word *)(bytes + at) == pattern_word(seed, at))
		at += 8;
	for (; at < length; at++)
		if (bytes[at] != pattern_byte(seed, at))
			report_difference(at, length, bytes[at], pattern_byte(seed, at));
}

DMA_ACCESS void check_zero(const void *memory, size_t length)
{
	const uint8_t *bytes = memory;

	for (size_t at = 0; at < length; at++)
		if (bytes[at])
			report_difference(at, length, bytes[at], 0);
}

DMA_ACCESS uint8_t peek_byte(const void *address)
{
	return __atomic_load_n((const uint8_t *)address, __ATOMIC_ACQUIRE);
}

DMA_ACCESS uint64_t peek_word(const void *address)
{
	return __atomic_load_n((const uint64_t *)address, __ATOMIC_ACQUIRE);
}

DMA_ACCESS void poke_word(void *address, uint64_t value)
{
	__atomic_store_n((uint64_t *)address, value, __ATOMIC_RELEASE);
}

struct random random_stream(uint64_t stream)
{
	const char *seed = getenv("TEST_SEED");

	return (struct random){ mix(seed ? strtoull(seed, NULL, 0) : 1) ^ mix(~stream) };
}

uint64_t random_next(struct random *random)
{
	random->state += GOLDEN_RATIO;
	return mix(random->state);
}

uint32_t random_between(struct random *random, uint32_t low, uint32_t high)
{
	return low + random_next(random) % ((uint64_t)high - low + 1);
}
