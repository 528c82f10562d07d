/* SPDX-License-Identifier: BSD-2-Clause */
/* Small macros that every layer uses. */
#ifndef VB_UTIL_COMPILER_H
#define VB_UTIL_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define VB_COLD __attribute__((cold))
/* For the data path, where the compiler's own choice costs. VB_INLINE works across files too. */
#define VB_INLINE inline __attribute__((always_inline))
#define VB_NOINLINE __attribute__((noinline))
#define VB_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define VB_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/*
 * For functions that touch the program's memory themselves. ThreadSanitizer must not see them, as
 * it does not see a card: they are ordered through other processes, so it would report races.
 */
#if __has_attribute(disable_sanitizer_instrumentation)
#define VB_DMA __attribute__((disable_sanitizer_instrumentation))
#else
#define VB_DMA __attribute__((no_sanitize("thread")))
#endif

enum {
	VB_CACHE_LINE = 64
};

/* Two lines, because processors prefetch them in pairs. */
#define VB_CACHE_ALIGNED _Alignas(2 * VB_CACHE_LINE)

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif

#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#endif

static inline uint64_t vb_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t vb_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* As qsort() wants it. */
static inline int vb_compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* @alignment is a power of two. */
static inline uint64_t vb_align(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t vb_roundup_pow2(uint64_t value)
{
	return value <= 1 ? 1 : UINT64_C(1) << (64 - __builtin_clzll(value - 1));
}

/* Verbs carry addresses as integers. */
static inline void *vb_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
