/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells the RDMA paths of /sys and /dev from all others, and finds their stand-ins. */
#ifndef VB_SYSFS_PRELOAD_REDIRECT_H
#define VB_SYSFS_PRELOAD_REDIRECT_H

#include <alloca.h>
#include <limits.h>
#include <stdbool.h>

/* Safe in a signal handler and inside an allocator. @path may be NULL. */
bool paths_is_ours(const char *path);

/* Returns the stand-in, kept in @buffer of PATH_MAX bytes, or @path if there is none. */
const char *paths_rewrite(const char *path, char *buffer);

/* Before @path is opened with @flags: if it is a counter file, gives it the present value. */
void paths_refresh(const char *path, int flags);

/* Whether @path has the name of one of the port's files that say if it is up. */
bool paths_may_be_state(const char *path, int flags);

/* For such a path, redirected already: the file to read while the port is down, or else @path. */
const char *paths_choose_state(int at, const char *path, char *buffer);

/* Macros, so that only our own paths cost the caller any stack. */
#define REDIRECTED(path) (paths_is_ours(path) ? paths_rewrite(path, alloca(PATH_MAX)) : (path))
#define PREPARE_TO_OPEN(at, path, flags)                                         \
	do {                                                                     \
		paths_refresh(path, flags);                                      \
		(path) = REDIRECTED(path);                                       \
		if (paths_may_be_state(path, flags))                             \
			(path) = paths_choose_state(at, path, alloca(PATH_MAX)); \
	} while (0)

#endif
