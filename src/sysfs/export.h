/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The tree as plain files, for programs that the preloaded library cannot reach. Its directory has
 * only links, which lead through one link to the tree, so that a new one takes its place at once.
 */
#ifndef VB_SYSFS_EXPORT_H
#define VB_SYSFS_EXPORT_H

#include "util/explain.h"

/* Takes @path, which must be new, empty, or left by an earlier export. One at a time. */
bool vb_sysfs_export_begin(const char *path, struct vb_reason *why);
/* Brings the files up to date. */
bool vb_sysfs_export_refresh(struct vb_reason *why);
/* Removes them, and nothing else. */
void vb_sysfs_export_end(void);

#endif
