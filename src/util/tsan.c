// SPDX-License-Identifier: BSD-2-Clause
/* Keeping the library out of the sight of a program's ThreadSanitizer. */
#include "util/tsan.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
/* Despite their names, they cover reads too. */
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *file, int line);
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *library);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static char device; /* what all calls synchronize on */
static VB_THREAD_LOCAL unsigned int depth;

static void set_depth(unsigned int new_depth)
{
	if (!depth && new_depth)
		AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
	if (depth && !new_depth)
		AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
	depth = new_depth;
}

static void show_for_good(void *unused)
{
	(void)unused;
	set_depth(0);
}

void vb_tsan_hide(void)
{
	static VB_THREAD_LOCAL bool known;

	/* TSan aborts if a thread ends while hidden, as one does that is cancelled in a call. */
	if (!known) {
		known = true;
		__cxa_thread_atexit_impl(show_for_good, NULL, &device);
	}
	set_depth(depth + 1);
}

void vb_tsan_show(void)
{
	set_depth(depth ? depth - 1 : 0);
}

void vb_tsan_release(void)
{
	__tsan_release(&device);
}

void vb_tsan_acquire(void)
{
	__tsan_acquire(&device);
}

unsigned int vb_tsan_begin_callback(void)
{
	const unsigned int before = depth;

	if (vb_under_tsan()) {
		set_depth(0);
		vb_tsan_acquire();
	}
	return before;
}

void vb_tsan_end_callback(const unsigned int *before)
{
	if (vb_under_tsan()) {
		vb_tsan_release();
		set_depth(*before);
	}
}
