// SPDX-License-Identifier: BSD-2-Clause
/* Touching the program's memory without crashing it. */
#include "util/guarded_copy.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <string.h>

#include "util/barrier.h"
#include "util/bulk_copy.h"
#include "util/sanitizer.h"
#include "util/segv.h"
#include "util/sigaction.h"
#include "util/word_copy.h"

/* NULL unless the program runs under ThreadSanitizer: libc's memcpy(), past its interceptor. */
static void *(*unseen_memcpy)(void *to, const void *from, size_t length);

static void find_unseen_memcpy(void)
{
	if (__tsan_init)
		unseen_memcpy = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "memcpy");
}

void vb_guarded_copy_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_unseen_memcpy);
	signals_take();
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

bool vb_guarded_update(void *word, size_t length, void (*update)(void *word, void *argument),
		       void *argument)
{
	vb_asan_write(word, length);
	RETURN_GUARDED(update(word, argument));
}

bool vb_guarded_copy(void *to, const void *from, size_t length)
{
	vb_asan_read(from, length);
	RETURN_GUARDED(copy(to, from, length));
}

bool vb_guarded_fetch(void *to, const void *from, size_t length)
{
	RETURN_GUARDED(vb_fetch(to, from, length));
}

static VB_NOINLINE void place(uint8_t *to, const uint8_t *from, size_t length)
{
	const size_t body = length - vb_final_bytes((uintptr_t)to, length);

	if (body)
		copy(to, from, body);
	if (length)
		vb_store_whole(to + body, from + body, length - body);
}

bool vb_guarded_place(void *to, const void *from, size_t length)
{
	vb_asan_write(to, length);
	if (length == sizeof(uint64_t) && !((uintptr_t)to % sizeof(uint64_t)))
		RETURN_GUARDED(vb_store_whole(to, from, sizeof(uint64_t)));
	RETURN_GUARDED(place(to, from, length));
}
