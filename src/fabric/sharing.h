/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The permissions of a fabric's files. In a shared one the group has the user's rights. Members
 * cannot mend each other's files, so each gets its mode under another name first.
 */
#ifndef VB_FABRIC_SHARING_H
#define VB_FABRIC_SHARING_H

#include <stdbool.h>
#include <sys/stat.h>

/* A file that only a shared fabric has. */
#define VB_SHARING_MARK "shared"

/* Of the directory, whose group all its files inherit. */
#define SHARED_MODE (S_ISGID | S_IRWXU | S_IRWXG)

/* What a private fabric's @mode, with its file type, is in the fabric @dir. */
mode_t vb_fabric_mode(int dir, mode_t mode);
/*
 * Makes an empty file or directory there with that mode, whatever the umask is, unless it exists.
 * Returns 0 or negative errno.
 */
int fabric_add(int dir, const char *name, mode_t mode);
/* chmod(), for a new entry of the fabric @dir or of one of its directories. Sets errno. */
int fabric_chmod(int dir, int at, const char *name, mode_t mode);

/* For directory.c. These two return 0 or negative errno, and take only an empty directory. */
int sharing_make_directory(const char *path, gid_t group);
int sharing_begin(int dir, gid_t group);
/* Whether @dir is a fabric that was shared, and not just a directory of some group. */
bool sharing_is_marked(int dir, struct stat *mark);

#endif
