/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing a tree's files. */
#ifndef VB_SYSFS_DRAFT_H
#define VB_SYSFS_DRAFT_H

#include <stdint.h>

/* Writes the tree of the slots in @plugged at @path, unless another process does. 0 or -errno. */
int draft_publish(const char *path, uint32_t plugged);

#endif
