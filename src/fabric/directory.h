/* SPDX-License-Identifier: BSD-2-Clause */
/* The directory in which the members of a fabric find each other. */
#ifndef VB_FABRIC_DIRECTORY_H
#define VB_FABRIC_DIRECTORY_H

#include <limits.h>
#include <stdbool.h>

struct vb_reason;

/* Its absolute path. It may not exist yet, and may be longer than a socket address can hold. */
const char *vb_fabric_dir_path(void);

/*
 * Makes the directory if needed, checks that only those can change it who may, and opens it.
 * Returns a close-on-exec descriptor for the caller to close, or a negative errno with the cause
 * and the mend in @why.
 */
int vb_fabric_dir_open(struct vb_reason *why);

/* For commands that only look: from now on, a fabric that does not exist is not made. */
void vb_fabric_make_nothing(void);

/* For cluster.c, which chooses it. */
struct directory {
	char path[PATH_MAX - 256]; /* leaves room for the names of the files inside */
	int error;		   /* if there is no such path */
};

/* The one that @named names; or if that is NULL the default one, whose name may have a @suffix. */
void directory_choose(struct directory *directory, const char *named, const char *suffix);
int directory_open(const struct directory *directory, struct vb_reason *why);
bool directory_may_be_made(void);
/* Says that there is no such fabric, and returns -ENOENT. */
int directory_refuse_missing(const struct directory *directory, struct vb_reason *why);

#endif
