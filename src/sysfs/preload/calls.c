// SPDX-License-Identifier: BSD-2-Clause
/* The C library's calls that look at a path. Each passes it on, redirected if it is ours. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "sysfs/preload/redirect.h"
#include "util/preload/wrap.h"
#include "util/stderr.h"

/* Programs built before glibc 2.33 call __xstat, which now exists only at its first version. */
#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#define FIRST_GLIBC_WITH_AT "GLIBC_2.4"
#elif defined(__riscv)
#define FIRST_GLIBC "GLIBC_2.27"
#define FIRST_GLIBC_WITH_AT FIRST_GLIBC
#else
#define FIRST_GLIBC "GLIBC_2.17"
#define FIRST_GLIBC_WITH_AT FIRST_GLIBC
#endif

static int note_file(text path, int fd)
{
	return stderr_note_opened(paths_note_issm(path, paths_note_opened(path, fd)));
}

static FILE *note_stream(text path, FILE *stream)
{
	if (stream)
		stderr_note_opened(paths_note_opened(path, fileno(stream)));
	return stream;
}

/* A program may reopen its stderr. */
static FILE *note_reopened(text path, FILE *stream)
{
	if (stream)
		paths_note_opened(path, fileno(stream));
	return stream;
}

#define FORWARD_AT(version, type, name, parameters, arguments) \
	WRAP_AT(version, type, name, parameters)               \
	{                                                      \
		path = REDIRECTED(path);                       \
		return next_##name() arguments;                \
	}

#define FORWARD(...) FORWARD_AT(NULL, __VA_ARGS__)
#define FORWARD_OLD(...) FORWARD_AT(FIRST_GLIBC, __VA_ARGS__)

#define FORWARD_READ(type, note, name, parameters, arguments) \
	WRAP(type, name, parameters)                          \
	{                                                     \
		path = REDIRECTED(path);                      \
		return note(path, next_##name() arguments);   \
	}

/* The mode is there only if the call may create a file. */
#define FORWARD_OPEN(name, parameters, arguments)                            \
	WRAP(int, name, parameters)                                          \
	{                                                                    \
		mode_t mode = 0;                                             \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) { \
			va_list rest;                                        \
			va_start(rest, flags);                               \
			mode = va_arg(rest, mode_t);                         \
			va_end(rest);                                        \
		}                                                            \
		path = REDIRECTED(path);                                     \
		return note_file(path, next_##name() arguments);             \
	}

/* clang-format off */
FORWARD_OPEN(open, (text path, int flags, ...), (path, flags, mode))
FORWARD_OPEN(open64, (text path, int flags, ...), (path, flags, mode))
FORWARD_OPEN(openat, (int at, text path, int flags, ...), (at, path, flags, mode))
FORWARD_OPEN(openat64, (int at, text path, int flags, ...), (at, path, flags, mode))
FORWARD_READ(int, note_file, __open_2, (text path, int flags), (path, flags))
FORWARD_READ(int, note_file, __open64_2, (text path, int flags), (path, flags))
FORWARD_READ(int, note_file, __openat_2, (int at, text path, int flags), (at, path, flags))
FORWARD_READ(int, note_file, __openat64_2, (int at, text path, int flags), (at, path, flags))
FORWARD_READ(FILE *, note_stream, fopen, (text path, text mode), (path, mode))
FORWARD_READ(FILE *, note_stream, fopen64, (text path, text mode), (path, mode))
FORWARD_READ(FILE *, note_reopened, freopen, (text path, text mode, FILE *file), (path, mode, file))
FORWARD_READ(FILE *, note_reopened, freopen64, (text path, text mode, FILE *file), (path, mode, file))

FORWARD(int, chdir, (text path), (path))
FORWARD(void *, opendir, (text path), (path))
FORWARD(int, scandir, (text path, void *out, void *keep, void *order), (path, out, keep, order))
FORWARD(int, scandir64, (text path, void *out, void *keep, void *order), (path, out, keep, order))
FORWARD(int, scandirat, (int at, text path, void *out, void *keep, void *order),
	(at, path, out, keep, order))
FORWARD(int, scandirat64, (int at, text path, void *out, void *keep, void *order),
	(at, path, out, keep, order))

FORWARD(int, stat, (text path, struct stat *out), (path, out))
FORWARD(int, stat64, (text path, void *out), (path, out))
FORWARD(int, lstat, (text path, struct stat *out), (path, out))
FORWARD(int, lstat64, (text path, void *out), (path, out))
FORWARD(int, fstatat, (int at, text path, void *out, int flags), (at, path, out, flags))
FORWARD(int, fstatat64, (int at, text path, void *out, int flags), (at, path, out, flags))
FORWARD(int, statx, (int at, text path, int flags, unsigned mask, void *out),
	(at, path, flags, mask, out))
FORWARD_OLD(int, __xstat, (int abi, text path, void *out), (abi, path, out))
FORWARD_OLD(int, __xstat64, (int abi, text path, void *out), (abi, path, out))
FORWARD_OLD(int, __lxstat, (int abi, text path, void *out), (abi, path, out))
FORWARD_OLD(int, __lxstat64, (int abi, text path, void *out), (abi, path, out))
FORWARD_AT(FIRST_GLIBC_WITH_AT, int, __fxstatat, (int abi, int at, text path, void *out, int flags),
	   (abi, at, path, out, flags))
FORWARD_AT(FIRST_GLIBC_WITH_AT, int, __fxstatat64,
	   (int abi, int at, text path, void *out, int flags), (abi, at, path, out, flags))

FORWARD(int, access, (text path, int mode), (path, mode))
FORWARD(int, eaccess, (text path, int mode), (path, mode))
FORWARD(int, euidaccess, (text path, int mode), (path, mode))
FORWARD(int, faccessat, (int at, text path, int mode, int flags), (at, path, mode, flags))

FORWARD(ssize_t, readlink, (text path, char *out, size_t size), (path, out, size))
FORWARD(ssize_t, readlinkat, (int at, text path, char *out, size_t size), (at, path, out, size))
FORWARD(ssize_t, __readlink_chk, (text path, char *out, size_t size, size_t room),
	(path, out, size, room))
FORWARD(ssize_t, __readlinkat_chk, (int at, text path, char *out, size_t size, size_t room),
	(at, path, out, size, room))

/* `ls -l` asks for these, and complains if the file that it has just seen is missing. */
FORWARD(ssize_t, getxattr, (text path, text name, void *out, size_t size), (path, name, out, size))
FORWARD(ssize_t, lgetxattr, (text path, text name, void *out, size_t size), (path, name, out, size))
FORWARD(ssize_t, listxattr, (text path, char *out, size_t size), (path, out, size))
FORWARD(ssize_t, llistxattr, (text path, char *out, size_t size), (path, out, size))
/* clang-format on */

WRAP(char *, canonicalize_file_name, (text path))
{
	return paths_unveil(next_canonicalize_file_name()(REDIRECTED(path)));
}

WRAP(char *, __realpath_chk, (text path, char *out, size_t room))
{
	return paths_unveil(next___realpath_chk()(REDIRECTED(path), out, room));
}

WRAP(char *, realpath, (text path, char *out))
{
	path = REDIRECTED(path);
	/* Before glibc 2.36 dlsym finds the oldest realpath, which cannot allocate. */
	return paths_unveil(out ? next_realpath()(path, out) : next_canonicalize_file_name()(path));
}

/* glob reads directories by calls inside the C library, unless it is handed others. */
static int redirect_glob(text pattern, int flags, glob_t *result)
{
	if (!paths_is_ours(pattern) || (flags & GLOB_ALTDIRFUNC) || !result)
		return flags;
	result->gl_opendir = wrap_opendir;
	result->gl_readdir = (struct dirent * (*)(void *)) readdir;
	result->gl_closedir = (void (*)(void *))(void (*)(void))closedir;
	result->gl_stat = wrap_stat;
	result->gl_lstat = wrap_lstat;
	return flags | GLOB_ALTDIRFUNC;
}

WRAP(int, glob, (text pattern, int flags, void *on_error, glob_t *result))
{
	return next_glob()(pattern, redirect_glob(pattern, flags, result), on_error, result);
}

WRAP(int, glob64, (text pattern, int flags, void *on_error, glob_t *result))
{
	_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "one glob_t serves both");
	return next_glob64()(pattern, redirect_glob(pattern, flags, result), on_error, result);
}
