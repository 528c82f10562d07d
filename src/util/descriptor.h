/* SPDX-License-Identifier: BSD-2-Clause */
/* Descriptors and shared memory that the library holds inside somebody else's process. */
#ifndef VB_UTIL_DESCRIPTOR_H
#define VB_UTIL_DESCRIPTOR_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Moves @fd up, out of the numbers that a program gets next or names in dup2(), and returns
 * the new number. A negative @fd passes through, and so does errno. If only 0, 1 or 2 is free, it
 * closes @fd and fails with EMFILE: a program that has closed those may still write to them.
 */
int vb_fd_keep(int fd);

/* The lowest number that no descriptor can get. */
size_t vb_fd_limit(void);
/* Whether @count more could be opened now. */
bool vb_fds_are_free(size_t count);

/*
 * Some programs close every descriptor, and then open others under the same numbers. One of ours
 * stands for all: once it is not the file that it was, that is said, and nothing below closes or
 * writes to a kept number any more. A sentinel of -1 ends the watch.
 */
void vb_fd_set_sentinel(int fd);
bool vb_fds_intact(void);

/* Closes *@fd if it is open, and sets it to -1. Keeps errno, and is no cancellation point. */
void vb_fd_close(int *fd);

/* Adds one to an eventfd. No cancellation point. */
void vb_fd_signal(int fd);

/* Gives a part of a file its blocks: on a full disk, a mapped page without them raises SIGBUS. */
int vb_file_reserve(int fd, size_t offset, size_t length);

/* Fills an empty file, or returns negative errno. It raises no SIGXFSZ. */
int vb_file_write(int fd, const void *data, size_t length);

/* Makes anonymous shared memory of a size that cannot change. Returns it, or negative errno. */
int vb_shared_create(const char *name, size_t size);

/* Maps it, at @where if that is not NULL. Children do not inherit it. NULL, with errno, if not. */
void *vb_shared_map(int fd, size_t size, int protection, void *where);

#endif
