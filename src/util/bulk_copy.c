// SPDX-License-Identifier: BSD-2-Clause
/*
 * At these sizes memcpy() uses "rep movsb". On AMD's processors that writes past the cache once
 * a ring has fallen out of it, and so keeps it out: 8 GiB/s, where plain vector stores give 30.
 */
#include "util/bulk_copy.h"

#include <stdint.h>

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

enum {
	LINE = 64,
	PREFETCH_AHEAD = 1024
};

static __attribute__((target("avx2"))) void copy_lines(char *to, const char *from, size_t lines)
{
	for (; lines--; to += LINE, from += LINE) {
		const __m256i low = _mm256_loadu_si256((const __m256i *)from);
		const __m256i high = _mm256_loadu_si256((const __m256i *)from + 1);

		__builtin_prefetch(from + (lines >= PREFETCH_AHEAD / LINE ? PREFETCH_AHEAD : 0));
		_mm256_store_si256((__m256i *)to, low);
		_mm256_store_si256((__m256i *)to + 1, high);
		__asm__ volatile(""); /* or the compiler makes a memcpy() of the loop */
	}
}

void vb_bulk_copy_long(void *to, const void *from, size_t length)
{
	const size_t head = -(uintptr_t)to % LINE, lines = (length - head) / LINE;
	const size_t tail = head + lines * LINE;

	if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx2")) {
		memcpy(to, from, length);
		return;
	}
	memcpy(to, from, head);
	copy_lines((char *)to + head, (const char *)from + head, lines);
	memcpy((char *)to + tail, (const char *)from + tail, length - tail);
}
#else
void vb_bulk_copy_long(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
}
#endif
