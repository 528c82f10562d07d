// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's calls that close or replace descriptor 2. They tell a log that the program has
 * made its stderr from a file that only happened to get the number: see util/stderr.h.
 */
#include <stdio.h>
#include <unistd.h>

#include "util/preload/wrap.h"
#include "util/stderr.h"

static int descriptor_of(FILE *stream)
{
	const int saved_errno = errno, fd = stream ? fileno(stream) : -1;

	errno = saved_errno;
	return fd;
}

static int redirected(int fd)
{
	if (fd == STDERR_FILENO)
		vb_stderr_redirected();
	return fd;
}

#define REOPEN(name)                                                      \
	WRAP(FILE *, name, (text path, text mode, FILE * stream))         \
	{                                                                 \
		FILE *const reopened = next_##name()(path, mode, stream); \
                                                                          \
		if (reopened == stderr)                                   \
			redirected(descriptor_of(reopened));              \
		return reopened;                                          \
	}

REOPEN(freopen)
REOPEN(freopen64)

WRAP(int, dup2, (int from, int to))
{
	return redirected(next_dup2()(from, to));
}

WRAP(int, dup3, (int from, int to, int flags))
{
	return redirected(next_dup3()(from, to, flags));
}

/* A daemon closes all three, opens its log, and duplicates that twice. */
WRAP(int, dup, (int from))
{
	const int fd = next_dup()(from);

	return from < STDERR_FILENO ? redirected(fd) : stderr_note_opened(fd);
}

#define CLOSE(type, name, parameters, arguments, closes_stderr) \
	WRAP(type, name, parameters)                            \
	{                                                       \
		if (closes_stderr)                              \
			vb_stderr_vacated();                    \
		return next_##name() arguments;                 \
	}

/* clang-format off */
CLOSE(int, close, (int fd), (fd), fd == STDERR_FILENO)
CLOSE(int, fclose, (FILE *stream), (stream), descriptor_of(stream) == STDERR_FILENO)
#if __GLIBC_PREREQ(2, 34)
CLOSE(void, closefrom, (int first), (first), first <= STDERR_FILENO)
CLOSE(int, close_range, (unsigned int first, unsigned int last, int flags), (first, last, flags),
      first <= STDERR_FILENO && last >= STDERR_FILENO && !(flags & CLOSE_RANGE_CLOEXEC))
#endif
/* clang-format on */
