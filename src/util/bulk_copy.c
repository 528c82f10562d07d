// SPDX-License-Identifier: BSD-2-Clause
/*
 * At these sizes memcpy() uses "rep movsb". On AMD's processors that writes past the cache once
 * a ring has fallen out of it, and so keeps it out: 8 GiB/s, where plain vector stores give 30.
 * On Intel's it is no faster than they are, and can tear a word that the program is changing.
 */
#include "util/bulk_copy.h"

#include "util/compiler.h"

static VB_THREAD_LOCAL struct {
	uintptr_t start;
	size_t length;
} streamed;

static VB_THREAD_LOCAL bool source_is_cold;

void vb_bulk_expect_cold(bool cold)
{
	source_is_cold = cold;
}

void vb_bulk_stream_into(const void *start, size_t length)
{
	streamed.start = (uintptr_t)start;
	streamed.length = length;
}

/* Both x86-64 and AArch64 load each aligned word of a vector whole. */
static VB_DMA void copy_words(char *to, const char *from, size_t length)
{
	typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
	typedef uint64_t word __attribute__((aligned(1), may_alias));
	size_t at = 0;

#pragma GCC unroll 4
	for (; at + sizeof(pair) <= length; at += sizeof(pair))
		*(pair *)(to + at) = *(const volatile pair *)(from + at);
	if (at < length)
		*(word *)(to + at) = *(const volatile uint64_t *)(from + at);
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

enum {
	PREFETCH_AHEAD = 2048,
	/* Reading in so many places at once is faster from memory, and slower from a cache. */
	STRANDS = 4,
	LEAST_IN_STRANDS = 15 << 10,
};

#define WITH_AVX2 __attribute__((target("avx2")))

static VB_INLINE WITH_AVX2 void copy_line(char *to, const char *from, bool stream)
{
	const __m256i low = _mm256_loadu_si256((const __m256i *)from);
	const __m256i high = _mm256_loadu_si256((const __m256i *)from + 1);

	if (stream) {
		_mm256_stream_si256((__m256i *)to, low);
		_mm256_stream_si256((__m256i *)to + 1, high);
	} else {
		_mm256_storeu_si256((__m256i *)to, low);
		_mm256_storeu_si256((__m256i *)to + 1, high);
	}
}

static WITH_AVX2 void copy_lines(char *to, const char *from, size_t lines, bool stream)
{
	const size_t length = lines * VB_CACHE_LINE,
		     strand = vb_align(length / STRANDS, VB_CACHE_LINE);

	if (stream || !source_is_cold || length < LEAST_IN_STRANDS) {
		for (size_t at = 0; at < length; at += VB_CACHE_LINE) {
			__builtin_prefetch(from + vb_min(at + PREFETCH_AHEAD, length - 1));
			copy_line(to + at, from + at, stream);
		}
	} else {
		for (size_t step = 0; step < strand; step += VB_CACHE_LINE)
			for (size_t at = step; at < length; at += strand)
				copy_line(to + at, from + at, false);
	}
	/* Streaming stores, before any later store: a release alone does not order them. */
	if (stream)
		_mm_sfence();
}

static bool is_streamed(const void *to)
{
	return (uintptr_t)to - streamed.start < streamed.length;
}

void vb_bulk_copy_long(void *to, const void *from, size_t length)
{
	const size_t head = -(uintptr_t)to % VB_CACHE_LINE, lines = (length - head) / VB_CACHE_LINE;
	const size_t tail = head + lines * VB_CACHE_LINE;

	if (!__builtin_cpu_supports("avx2")) {
		memcpy(to, from, length);
		return;
	}
	memcpy(to, from, head);
	copy_lines((char *)to + head, (const char *)from + head, lines, is_streamed(to));
	memcpy((char *)to + tail, (const char *)from + tail, length - tail);
}

void vb_bulk_copy_words(void *to, const void *from, size_t length)
{
	const bool aligned = !((uintptr_t)to % sizeof(uint64_t));
	const size_t head = -(uintptr_t)(aligned ? to : from) % VB_CACHE_LINE;
	size_t lines, tail;

	if (length < VB_BULK_COPY_MIN || !__builtin_cpu_supports("avx2")) {
		copy_words(to, from, length);
		return;
	}
	lines = (length - head) / VB_CACHE_LINE;
	tail = head + lines * VB_CACHE_LINE;
	copy_words(to, from, head);
	copy_lines((char *)to + head, (const char *)from + head, lines, aligned && is_streamed(to));
	copy_words((char *)to + tail, (const char *)from + tail, length - tail);
}
#else
void vb_bulk_copy_words(void *to, const void *from, size_t length)
{
	copy_words(to, from, length);
}

void vb_bulk_copy_long(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
}
#endif
