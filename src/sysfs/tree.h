/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel would show of the adapters in /sys and /dev, kept in the fabric's directory. */
#ifndef VB_SYSFS_TREE_H
#define VB_SYSFS_TREE_H

#include "device/hca/adapter.h"
#include "fabric/port_id.h"

/* An adapter's name in class/infiniband_verbs and in /dev/infiniband, from its slot. */
#define VB_UVERBS_NAME "uverbs%u"

/* A port's names in class/infiniband_mad and there, from vb_mad_node_number(). */
#define VB_UMAD_NAME "umad%u"
#define VB_ISSM_NAME "issm%u"

/* A tree's name: this, and then VB_TREE_DIGITS of a hash. */
#define VB_TREE_PREFIX "/sysfs-"
#define VB_TREE_DIGITS 16

/*
 * The directory that holds the stand-ins for /sys and /dev, with the adapters that are plugged in
 * now. It is written if need be, and the text stays valid. NULL if the fabric or the settings are
 * unusable.
 */
const char *vb_sysfs_tree(void);

/*
 * The stand-in for /sys, with class/infiniband/NAME and class/infiniband_verbs/uverbsN below it.
 * If there is none, or those paths would not fit a struct ibv_device, it is "/sys", which the
 * preloaded library redirects.
 */
const char *vb_sysfs_root(void);

/* The permission tokens, which programs open as /dev/infiniband/mlx5_perm_ctrl_*. */
enum vb_token {
	VB_TOKEN_CTRL_LOCAL,
	VB_TOKEN_CTRL_OTHER_VHCA,
	VB_TOKEN_COUNT,
};

/* Returns the enum vb_token that @fd is, -EBADF if it is not open, or -EINVAL if it is no token. */
int vb_sysfs_token_of(int fd);

/* Its place among this process's ports. */
unsigned int vb_mad_node_number(vb_port_t port);
/*
 * For a program that has opened the issm file of that @number as @fd: it is that port's subnet
 * manager until it closes the file. Returns 0 or an explained negative errno.
 */
int vb_sysfs_become_sm(int fd, unsigned int number);

#endif
