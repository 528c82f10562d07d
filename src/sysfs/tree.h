/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel would show of the device in /sys and /dev, kept in the fabric's directory. */
#ifndef VB_SYSFS_TREE_H
#define VB_SYSFS_TREE_H

#include <stdbool.h>

/* The device's name in class/infiniband_verbs and in /dev/infiniband. */
#define VB_UVERBS_NAME "uverbs0"

/* The device's parent is in one of these, below /sys/devices. No machine has this PCI domain. */
#define VB_PCI_ROOT "pci7662:00"
#define VB_VIRTUAL_FUNCTION "virtual/verbatim"

/*
 * A port is down for one process, but the tree is shared. So that process reads `state` and
 * `phys_state` from this directory, which is at the top of the tree.
 */
#define VB_PORT_DOWN_FILES "verbatim-port-down"
#define VB_PORT_TO_TOP "../../../../../../../../" /* from the port's directory */

/* Whether a fault has this process's port down, be the device open or not. */
bool vb_sysfs_port_is_down(void);

/*
 * The directory that holds the stand-ins for /sys and /dev, written by the first call. NULL if the
 * fabric or the settings are unusable.
 */
const char *vb_sysfs_tree(void);

/*
 * The stand-in for /sys, with class/infiniband/NAME and class/infiniband_verbs/uverbs0 below it.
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
