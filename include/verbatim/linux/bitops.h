/* SPDX-License-Identifier: BSD-2-Clause */
/* Bits, bitmaps and powers of two. */
#ifndef VERBATIM_LINUX_BITOPS_H
#define VERBATIM_LINUX_BITOPS_H

#include <verbatim/linux/atomic.h>

#define BITS_PER_BYTE 8
#define BITS_PER_LONG (__SIZEOF_LONG__ * 8)
#define BIT(n) (1UL << (n))
#define BIT_ULL(n) (1ULL << (n))
#define BIT_WORD(n) ((n) / BITS_PER_LONG)
#define BIT_MASK(n) BIT((n) % BITS_PER_LONG)
#define BITS_TO_LONGS(bits) DIV_ROUND_UP(bits, BITS_PER_LONG)
#define GENMASK_ULL(high, low) ((~0ULL >> (63 - (high))) & (~0ULL << (low)))
#define GENMASK(high, low) ((unsigned long)GENMASK_ULL(high, low))
#define DECLARE_BITMAP(name, bits) unsigned long name[BITS_TO_LONGS(bits)]

#define hweight32(word) __builtin_popcount(word)
#define hweight64(word) __builtin_popcountll(word)
#define hweight_long(word) __builtin_popcountl(word)
#define __ffs(word) ((unsigned long)__builtin_ctzl(word))
#define ilog2(n) (63 - __builtin_clzll((n) ?: 1))
#define order_base_2(n) ((n) > 1 ? ilog2((n)-1) + 1 : 0)
#define roundup_pow_of_two(n) BIT(order_base_2(n))
#define rounddown_pow_of_two(n) BIT(ilog2(n))

static inline int fls64(u64 word)
{
	return word ? ilog2(word) + 1 : 0;
}

#define fls(word) fls64((u32)(word))

static inline bool is_power_of_2(unsigned long n)
{
	return hweight_long(n) == 1;
}

static inline bool test_bit(unsigned long n, const volatile unsigned long *map)
{
	return smp_load_acquire(&map[BIT_WORD(n)]) & BIT_MASK(n);
}

static inline bool test_and_set_bit(unsigned long n, volatile unsigned long *map)
{
	return __atomic_fetch_or(&map[BIT_WORD(n)], BIT_MASK(n), __ATOMIC_SEQ_CST) & BIT_MASK(n);
}

static inline bool test_and_clear_bit(unsigned long n, volatile unsigned long *map)
{
	return __atomic_fetch_and(&map[BIT_WORD(n)], ~BIT_MASK(n), __ATOMIC_SEQ_CST) & BIT_MASK(n);
}

#define set_bit(n, map) ((void)test_and_set_bit(n, map))
#define clear_bit(n, map) ((void)test_and_clear_bit(n, map))
#define __set_bit set_bit
#define __clear_bit clear_bit
#define test_and_set_bit_lock test_and_set_bit
#define clear_bit_unlock clear_bit

/* The first bit from @start on that differs from those of @skipped; or @size. */
static inline unsigned long __find_next(const unsigned long *map, unsigned long size,
					unsigned long start, unsigned long skipped)
{
	for (; start < size; start = round_down(start, BITS_PER_LONG) + BITS_PER_LONG) {
		const unsigned long rest =
			(READ_ONCE(map[BIT_WORD(start)]) ^ skipped) >> start % BITS_PER_LONG;

		if (rest)
			return min(start + __ffs(rest), size);
	}
	return size;
}

#define find_next_bit(map, size, start) __find_next(map, size, start, 0)
#define find_next_zero_bit(map, size, start) __find_next(map, size, start, ~0UL)
#define find_first_bit(map, size) find_next_bit(map, size, 0)
#define find_first_zero_bit(map, size) find_next_zero_bit(map, size, 0)
#define for_each_set_bit(n, map, size) \
	for ((n) = 0; (n) = find_next_bit(map, size, n), (n) < (size); (n)++)
#define bitmap_zero(map, bits) ((void)memset(map, 0, BITS_TO_LONGS(bits) * sizeof(long)))

#endif
