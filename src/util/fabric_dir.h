/* SPDX-License-Identifier: BSD-2-Clause */
/* The directory in which the members of a fabric find each other. */
#ifndef VB_UTIL_FABRIC_DIR_H
#define VB_UTIL_FABRIC_DIR_H

struct vb_reason;

/*
 * The directory's absolute path, fixed by the first call. It may not exist yet, and may be longer
 * than a socket address can hold.
 */
const char *vb_fabric_dir_path(void);

/*
 * Makes the directory if needed, checks that no other user can change it, and opens it. Returns a
 * close-on-exec descriptor for the caller to close, or a negative errno with the cause and the mend
 * in @why.
 */
int vb_fabric_dir_open(struct vb_reason *why);

#endif
