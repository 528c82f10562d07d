/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells the RDMA paths of /sys and /dev from all others, and finds their stand-ins. */
#ifndef VB_SYSFS_PRELOAD_REDIRECT_H
#define VB_SYSFS_PRELOAD_REDIRECT_H

#include <alloca.h>
#include <limits.h>
#include <stdbool.h>

/* Safe in a signal handler and an allocator, but for a host's own files. @path may be NULL. */
bool paths_is_ours(const char *path);

/* Returns the stand-in, kept in @buffer of PATH_MAX bytes, or @path if there is none. */
const char *paths_rewrite(const char *path, char *buffer);

/* After @path was opened as @fd: if it is a port's file that changes, gives it its value. Returns
 * @fd. */
int paths_note_opened(const char *path, int fd);

/* Likewise, if it is a port's issm file. That can fail: then it closes @fd, and returns -1. */
int paths_note_issm(const char *path, int fd);

/* Takes a tree's own place off the front of a real @path, which may be NULL. Returns @path. */
char *paths_unveil(char *path);

/* A macro, so that only our own paths cost the caller any stack. */
#define REDIRECTED(path) (paths_is_ours(path) ? paths_rewrite(path, alloca(PATH_MAX)) : (path))

#endif
