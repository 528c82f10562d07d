/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel would show of the adapters in /sys and /dev, kept in the fabric's directory. */
#ifndef VB_SYSFS_TREE_H
#define VB_SYSFS_TREE_H

/* An adapter's name in class/infiniband_verbs and in /dev/infiniband, from its slot. */
#define VB_UVERBS_NAME "uverbs%u"

/* The adapters' PCI domain, which no machine has. It spells "vb". */
#define VB_PCI_DOMAIN "7662"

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

#endif
