// SPDX-License-Identifier: BSD-2-Clause
/* Private pages are reached as a debugger does, and shared ones through a second mapping. */
#include "device/mem/forced.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/guarded_copy.h"
#include "util/syscall_hook.h"
#include "util/word_copy.h"

struct alias {
	long start;
	size_t length;
};

/* @number is SYS_pread64 or SYS_pwrite64. */
static bool as_debugger(long number, const void *memory, const void *bytes, size_t length)
{
	const long file = unhooked(SYS_openat, AT_FDCWD, (uintptr_t) "/proc/thread-self/mem",
				   O_RDWR | O_CLOEXEC);
	size_t done = 0;

	for (long step = file; step >= 0 && done<length; done += step> 0 ? step : 0)
		step = unhooked(number, file, (uintptr_t)bytes + done, length - done,
				(uintptr_t)memory + done)
			       ?: -1;
	unhooked(SYS_close, file);
	return done == length;
}

/* Returns where @memory is in a writable mapping of the same pages, or NULL. */
static void *map_alias(struct alias *alias, const void *memory, size_t length)
{
	const size_t offset = (uintptr_t)memory % getpagesize();

	alias->length = offset + length;
	alias->start =
		unhooked(SYS_mremap, (uintptr_t)memory - offset, 0, alias->length, MREMAP_MAYMOVE);
	if (syscall_failed(alias->start))
		return NULL;
	unhooked(SYS_mprotect, alias->start, alias->length, PROT_READ | PROT_WRITE);
	return vb_pointer(alias->start + offset);
}

static void unmap_alias(const struct alias *alias)
{
	unhooked(SYS_munmap, alias->start, alias->length);
}

bool forced_read(void *to, const void *memory, size_t length)
{
	return as_debugger(SYS_pread64, memory, to, length);
}

/* Within one page, since the next may be of another mapping. */
static bool place_in_page(char *memory, const char *from, size_t length)
{
	const size_t body = length - vb_final_bytes((uintptr_t)memory, length);
	struct alias alias;
	bool done;

	if (as_debugger(SYS_pwrite64, memory, from, body) &&
	    as_debugger(SYS_pwrite64, memory + body, from + body, length - body))
		return true;
	memory = map_alias(&alias, memory, length);
	if (!memory)
		return false;
	done = vb_guarded_place(memory, from, length);
	unmap_alias(&alias);
	return done;
}

bool forced_place(void *memory, const void *from, size_t length)
{
	const size_t page = getpagesize();

	for (size_t done = 0, piece; done < length; done += piece) {
		piece = vb_min(length - done, page - ((uintptr_t)memory + done) % page);
		if (!place_in_page((char *)memory + done, (const char *)from + done, piece))
			return false;
	}
	return true;
}

bool forced_update(void *word, size_t length, void (*update)(void *word, void *argument),
		   void *argument)
{
	struct alias alias;
	uint64_t copy;
	bool done;

	/* Only a private page can be written back, and then nobody else can be changing it. */
	if (forced_read(&copy, word, length) && as_debugger(SYS_pwrite64, word, &copy, length)) {
		update(&copy, argument);
		return as_debugger(SYS_pwrite64, word, &copy, length);
	}
	word = map_alias(&alias, word, length);
	if (!word)
		return false;
	done = vb_guarded_update(word, length, update, argument);
	unmap_alias(&alias);
	return done;
}
