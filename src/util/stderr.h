/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing to the program's stderr, whatever that is, with no harm to the program. */
#ifndef VB_UTIL_STDERR_H
#define VB_UTIL_STDERR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

/*
 * Waits up to @patience nanoseconds for room, unless the last wait was in vain. Returns false if
 * there was none. It raises no signal, and is no cancellation point. Changes errno.
 */
bool stderr_write(const char *line, size_t length, uint64_t patience);

/* For the preloaded library: descriptor 2 is closed, or has gone to whatever was opened next. */
void vb_stderr_vacated(void);
/* The program has put a file there on purpose. */
void vb_stderr_redirected(void);

/* Takes the result of a call that opens something, and returns it. */
static inline int stderr_note_opened(int fd)
{
	if (fd == STDERR_FILENO)
		vb_stderr_vacated();
	return fd;
}

#endif
