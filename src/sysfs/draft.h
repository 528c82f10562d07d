/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing a tree's files. */
#ifndef VB_SYSFS_DRAFT_H
#define VB_SYSFS_DRAFT_H

#include <stdint.h>
#include <sys/types.h>

/*
 * Writes the tree of the slots in @plugged at @path, unless another process does. Its directories
 * get @mode. Returns 0 or negative errno.
 */
int draft_publish(const char *path, uint32_t plugged, mode_t mode);

/* Removes a directory and all that is in it, but follows no link. */
void vb_remove_tree(const char *path);

#endif
