/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program's ThreadSanitizer sees what we do through libc, but not the atomics that order it, nor
 * that a completion follows its request. So it is told to look away while a thread is in the
 * library, and that a call returns after all that other threads did before their calls.
 */
#ifndef VB_UTIL_TSAN_H
#define VB_UTIL_TSAN_H

#include "util/sanitizer.h"

/* False if we are built with it ourselves: then it follows everything. */
static inline bool vb_under_tsan(void)
{
#ifdef __SANITIZE_THREAD__
	return false;
#else
	return unlikely(__tsan_init);
#endif
}

/* These four are for a caller that has asked vb_under_tsan(). Hiding nests. */
VB_COLD void vb_tsan_hide(void);
VB_COLD void vb_tsan_show(void);
VB_COLD void vb_tsan_release(void);
VB_COLD void vb_tsan_acquire(void);

static inline bool vb_tsan_enter(void)
{
	if (vb_under_tsan()) {
		vb_tsan_release();
		vb_tsan_hide();
	}
	return true;
}

static inline void vb_tsan_leave(const bool *unused)
{
	(void)unused;
	if (vb_under_tsan()) {
		vb_tsan_show();
		vb_tsan_acquire();
	}
}

/* The rest of the block is the library's. VB_CALL() includes this. */
#define VB_TSAN_HIDE() \
	const bool vb_hidden __attribute__((cleanup(vb_tsan_leave), unused)) = vb_tsan_enter()

unsigned int vb_tsan_begin_callback(void);
void vb_tsan_end_callback(const unsigned int *before);

/* The rest of the block is the program's again. */
#define VB_TSAN_SHOW()                                                                       \
	const unsigned int vb_shown __attribute__((cleanup(vb_tsan_end_callback), unused)) = \
		vb_tsan_begin_callback()

#endif
