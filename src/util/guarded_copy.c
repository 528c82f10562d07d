// SPDX-License-Identifier: BSD-2-Clause
/* Touching the program's memory without crashing it. */
#include "util/guarded_copy.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <string.h>

#include "util/barrier.h"
#include "util/bulk_copy.h"
#include "util/segv.h"

/* NULL unless the program runs under ThreadSanitizer: libc's memcpy(), past its interceptor. */
static void *(*unseen_memcpy)(void *to, const void *from, size_t length);

extern void __tsan_init(void) __attribute__((weak));

static void find_unseen_memcpy(void)
{
	if (__tsan_init)
		unseen_memcpy = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "memcpy");
}

void vb_guarded_copy_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_unseen_memcpy);
	segv_install();
}

bool vb_guarded(void (*work)(void *argument), void *argument)
{
	RETURN_GUARDED(work(argument));
}

static inline void copy(void *to, const void *from, size_t length)
{
	if (unlikely(unseen_memcpy))
		unseen_memcpy(to, from, length);
	else
		vb_bulk_copy(to, from, length);
}

bool vb_guarded_copy(void *to, const void *from, size_t length)
{
	RETURN_GUARDED(copy(to, from, length));
}

static VB_DMA void place_word(void *to, const void *from)
{
	uint64_t word;

	memcpy(&word, from, sizeof(word));
	vb_store_release((_Atomic uint64_t *)to, word);
}

/* memcpy() may store in any order, and some bytes twice. */
static VB_DMA VB_NOINLINE void place(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t done = length - vb_final_bytes((uintptr_t)to, length);

	if (done)
		copy(to, from, done);
	/* The stores below release: whoever sees one of them sees all the bytes before it. */
	if (length - done >= sizeof(uint64_t) && !((uintptr_t)(to + done) % sizeof(uint64_t))) {
		place_word(to + done, from + done);
		done += sizeof(uint64_t);
	}
	if (length - done >= sizeof(uint32_t) && !((uintptr_t)(to + done) % sizeof(uint32_t))) {
		uint32_t word;

		memcpy(&word, from + done, sizeof(word));
		vb_store_release((_Atomic uint32_t *)(to + done), word);
		done += sizeof(word);
	}
	for (; done < length; done++)
		vb_store_release((_Atomic uint8_t *)(to + done), from[done]);
}

bool vb_guarded_place(void *to, const void *from, size_t length)
{
	if (length == sizeof(uint64_t) && !((uintptr_t)to % sizeof(uint64_t)))
		RETURN_GUARDED(place_word(to, from));
	RETURN_GUARDED(place(to, from, length));
}
