/* SPDX-License-Identifier: BSD-2-Clause */
/* The compiler's words, limits, and small arithmetic. */
#ifndef VERBATIM_LINUX_BASE_H
#define VERBATIM_LINUX_BASE_H

#include <verbatim/linux/byteorder.h>

#define ERESTARTSYS 512
#define ENOIOCTLCMD 515
#define ENOTSUPP 524

/* These mean something only to the kernel's linker, or to sparse. */
#define __init
#define __exit
#define __initdata
#define __initconst
#define __read_mostly
#define __ro_after_init
#define __user
#define __iomem
#define __force
#define __acquires(lock)
#define __releases(lock)
#define __must_hold(lock)
#ifndef __counted_by
#define __counted_by(member)
#endif

#define __packed __attribute__((__packed__))
#define __aligned(bytes) __attribute__((__aligned__(bytes)))
#define __printf(string, first) __attribute__((__format__(__printf__, string, first)))
#define __must_check __attribute__((__warn_unused_result__))
#define __maybe_unused __attribute__((__unused__))
#define __always_unused __attribute__((__unused__))
#define __cold __attribute__((__cold__))
#define __noreturn __attribute__((__noreturn__))
#define fallthrough __attribute__((__fallthrough__))
#ifdef __KERNEL__
#define noinline __attribute__((__noinline__))
#endif

#define L1_CACHE_BYTES 64
#define SMP_CACHE_BYTES L1_CACHE_BYTES
#define ____cacheline_aligned __aligned(L1_CACHE_BYTES)
#define ____cacheline_aligned_in_smp ____cacheline_aligned

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define prefetch(address) __builtin_prefetch(address)
#define __stringify_(...) #__VA_ARGS__
#define __stringify(...) __stringify_(__VA_ARGS__)
#define __paste_(a, b) a##b
#define __PASTE(a, b) __paste_(a, b)

/* 1 if @option is defined as 1: only then does the paste make a comma. */
#define __is_one_1 ,
#define __second(first, second, ...) second
#define __is_comma(maybe) __second(maybe 1, 0, )
#define __is_one(value) __is_comma(__is_one_##value)
#define __is_defined(option) __is_one(option)
#define IS_ENABLED(option) (__is_defined(option) || __is_defined(option##_MODULE))

#define BUILD_BUG_ON(condition) ((void)sizeof(char[1 - 2 * !!(condition)]))
#define BUILD_BUG_ON_MSG(condition, message) BUILD_BUG_ON(condition)
#undef static_assert
#define static_assert(condition, ...) _Static_assert(condition, #condition)

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif
#define sizeof_field(type, member) sizeof(((type *)0)->member)
#define offsetofend(type, member) (offsetof(type, member) + sizeof_field(type, member))

#define U8_MAX ((u8)~0ULL)
#define S8_MAX ((s8)(U8_MAX >> 1))
#define S8_MIN ((s8)(-S8_MAX - 1))
#define U16_MAX ((u16)~0ULL)
#define S16_MAX ((s16)(U16_MAX >> 1))
#define S16_MIN ((s16)(-S16_MAX - 1))
#define U32_MAX ((u32)~0ULL)
#define S32_MAX ((s32)(U32_MAX >> 1))
#define S32_MIN ((s32)(-S32_MAX - 1))
#define U64_MAX ((u64)~0ULL)
#define S64_MAX ((s64)(U64_MAX >> 1))
#define S64_MIN ((s64)(-S64_MAX - 1))

#define SZ_64 0x40
#define SZ_128 0x80
#define SZ_256 0x100
#define SZ_512 0x200
#define SZ_1K 0x400
#define SZ_2K 0x800
#define SZ_4K 0x1000
#define SZ_8K 0x2000
#define SZ_16K 0x4000
#define SZ_32K 0x8000
#define SZ_64K 0x10000
#define SZ_128K 0x20000
#define SZ_256K 0x40000
#define SZ_512K 0x80000
#define SZ_1M 0x100000
#define SZ_2M 0x200000
#define SZ_4M 0x400000
#define SZ_8M 0x800000
#define SZ_16M 0x1000000
#define SZ_1G 0x40000000

#define __choose(type_x, x, op, type_y, y)                      \
	({                                                      \
		type_x choose_x_ = (x);                         \
		type_y choose_y_ = (y);                         \
		choose_x_ op choose_y_ ? choose_x_ : choose_y_; \
	})
#define min(x, y) __choose(__auto_type, x, <, __auto_type, y)
#define max(x, y) __choose(__auto_type, x, >, __auto_type, y)
#define min_t(type, x, y) min((type)(x), (type)(y))
#define max_t(type, x, y) max((type)(x), (type)(y))
#define min3(x, y, z) min(min(x, y), z)
#define max3(x, y, z) max(max(x, y), z)
#define min_not_zero(x, y)                                          \
	({                                                          \
		__auto_type one_ = (x);                             \
		__auto_type other_ = (y);                           \
		one_ &&other_ ? min(one_, other_) : one_ ?: other_; \
	})
#define clamp(value, low, high) min(max(value, low), high)
#define clamp_t(type, value, low, high) min_t(type, max_t(type, value, low), high)
#define clamp_val(value, low, high) clamp_t(__typeof__(value), value, low, high)
#define swap(a, b)                          \
	do {                                \
		__auto_type swapped_ = (a); \
		(a) = (b);                  \
		(b) = swapped_;             \
	} while (0)
#define abs(x)                                                                                \
	({                                                                                    \
		__auto_type value_ = (x);                                                     \
		__builtin_choose_expr(sizeof(value_) > sizeof(int), llabs((long long)value_), \
				      (abs)((int)value_));                                    \
	})

#define round_up(x, power) ((((x)-1) | ((__typeof__(x))(power)-1)) + 1)
#define round_down(x, power) ((x) & ~((__typeof__(x))(power)-1))
#define ALIGN(x, power) round_up(x, power)
#define ALIGN_DOWN(x, power) round_down(x, power)
#define IS_ALIGNED(x, power) (((x) & ((__typeof__(x))(power)-1)) == 0)
#define PTR_ALIGN(pointer, power) ((__typeof__(pointer))ALIGN((unsigned long)(pointer), power))
#define PAGE_ALIGN(x) ALIGN(x, PAGE_SIZE)
#define PAGE_ALIGNED(x) IS_ALIGNED((unsigned long)(x), PAGE_SIZE)
#define DIV_ROUND_UP(n, d) (((n) + (d)-1) / (d))
#undef roundup
#define roundup(x, y) (DIV_ROUND_UP(x, y) * (y))
#define rounddown(x, y) ((x) / (y) * (y))
#define lower_32_bits(n) ((u32)(n))
#define upper_32_bits(n) ((u32)((u64)(n) >> 32))

#define div_u64(n, d) ((u64)(n) / (u32)(d))
#define div_s64(n, d) ((s64)(n) / (s32)(d))
#define div64_u64(n, d) ((u64)(n) / (u64)(d))
#define do_div(n, d)                                                   \
	({                                                             \
		const u32 divisor_ = (d), rest_ = (u64)(n) % divisor_; \
		(n) = (u64)(n) / divisor_;                             \
		rest_;                                                 \
	})

#define check_add_overflow(a, b, result) __builtin_add_overflow(a, b, result)
#define check_sub_overflow(a, b, result) __builtin_sub_overflow(a, b, result)
#define check_mul_overflow(a, b, result) __builtin_mul_overflow(a, b, result)

/* Sizes stop at SIZE_MAX, which no allocation gets. */
static inline size_t size_add(size_t a, size_t b)
{
	return check_add_overflow(a, b, &a) ? SIZE_MAX : a;
}

static inline size_t size_mul(size_t a, size_t b)
{
	return check_mul_overflow(a, b, &a) ? SIZE_MAX : a;
}

#define array_size(a, b) size_mul(a, b)
#define flex_array_size(pointer, member, count) size_mul(count, sizeof(*(pointer)->member))
#define struct_size(pointer, member, count) \
	size_add(sizeof(*(pointer)), flex_array_size(pointer, member, count))

void get_random_bytes(void *buffer, size_t length);
u64 get_random_u64(void);
#define get_random_u32() ((u32)get_random_u64())
#define get_random_u16() ((u16)get_random_u64())
#define get_random_u8() ((u8)get_random_u64())
#define get_random_u32_below(limit) ((u32)(get_random_u64() % (limit)))

#endif
