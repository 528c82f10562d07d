/* SPDX-License-Identifier: BSD-2-Clause */
/* Which files the tree has, and what is in them. */
#ifndef VB_SYSFS_LAYOUT_H
#define VB_SYSFS_LAYOUT_H

#include "sysfs/tree.h"

enum sysfs_kind {
	SYSFS_FILE,
	SYSFS_LINK,
};

/* @path is relative to the tree and implies its directories. @text is contents or target. */
typedef void sysfs_visitor(void *context, enum sysfs_kind kind, const char *path, const char *text);

/* Calls @visit for each entry of the tree that fits this process's settings. */
void sysfs_describe(sysfs_visitor *visit, void *context);

/* The tokens are files of the fabric's directory, so that all of its trees share them. */
extern const char *const sysfs_token_names[VB_TOKEN_COUNT];

#endif
