/* SPDX-License-Identifier: BSD-2-Clause */
/* Where in the program a call was made. */
#ifndef VB_UTIL_SITE_H
#define VB_UTIL_SITE_H

#include "util/explain.h"

/* Return addresses: of the call, and of the function that made it, or NULL. */
struct site {
	const void *at, *from;
};

/*
 * The site of the function that uses this. Without optimisation the header's inline functions are
 * real ones, and the interesting place is their caller. Such a frame is small and has its pointer.
 */
#define THIS_SITE() site_from_frame(__builtin_return_address(0), __builtin_frame_address(0))

static inline __attribute__((no_sanitize("address", "thread"))) struct site
site_from_frame(const void *at, void *const *frame)
{
	struct site site = { at, NULL };
#if defined(__x86_64__) || defined(__aarch64__)
	void *const *outer = frame[0];

	if ((uintptr_t)outer - (uintptr_t)frame <= 256 && !((uintptr_t)outer % 16))
		site.from = outer[1];
#else
	(void)frame;
#endif
	return site;
}

/*
 * For control calls, which may come through others of our libraries: the first frames outside them.
 * Takes the loader's lock, as does the next.
 */
struct site site_of_call(void);
/* As "module+offset (symbol)", in a form that addr2line takes. Returns @text's own. */
const char *site_text(struct site site, struct vb_reason *text);

#endif
