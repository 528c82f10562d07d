// SPDX-License-Identifier: BSD-2-Clause
/*
 * At these sizes memcpy() uses "rep movsb". On AMD's processors that writes past the cache once
 * a ring has fallen out of it, and so keeps it out: 8 GiB/s, where plain vector stores give 30.
 */
#include "util/bulk_copy.h"

#include "util/compiler.h"

static VB_THREAD_LOCAL struct {
	uintptr_t start;
	size_t length;
} streamed;

void vb_bulk_stream_into(const void *start, size_t length)
{
	streamed.start = (uintptr_t)start;
	streamed.length = length;
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

enum {
	LINE = 64,
	PREFETCH_AHEAD = 2048
};

static __attribute__((target("avx2"))) void copy_lines(__m256i *to, const __m256i *from,
						       size_t lines, bool stream)
{
	for (; lines--; to += 2, from += 2) {
		const __m256i low = _mm256_loadu_si256(from), high = _mm256_loadu_si256(from + 1);

		__builtin_prefetch((const char *)from +
				   (lines >= PREFETCH_AHEAD / LINE ? PREFETCH_AHEAD : 0));
		if (stream) {
			_mm256_stream_si256(to, low);
			_mm256_stream_si256(to + 1, high);
		} else {
			_mm256_store_si256(to, low);
			_mm256_store_si256(to + 1, high);
		}
	}
	/* Streaming stores, before any later store: a release alone does not order them. */
	if (stream)
		_mm_sfence();
}

void vb_bulk_copy_long(void *to, const void *from, size_t length)
{
	const bool stream = (uintptr_t)to - streamed.start < streamed.length;
	const size_t head = -(uintptr_t)to % LINE, lines = (length - head) / LINE;
	const size_t tail = head + lines * LINE;

	if (!(stream || __builtin_cpu_is("amd")) || !__builtin_cpu_supports("avx2")) {
		memcpy(to, from, length);
		return;
	}
	memcpy(to, from, head);
	copy_lines((void *)((char *)to + head), (const void *)((const char *)from + head), lines,
		   stream);
	memcpy((char *)to + tail, (const char *)from + tail, length - tail);
}
#else
void vb_bulk_copy_long(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
}
#endif
