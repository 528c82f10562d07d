/* SPDX-License-Identifier: BSD-2-Clause */
/* The ports' interfaces, for getifaddrs(). */
#ifndef VB_SYSFS_INTERFACES_H
#define VB_SYSFS_INTERFACES_H

#include <ifaddrs.h>

/*
 * Returns the entries that are to follow the machine's own @list, in one allocation, or NULL if
 * there are none. They have @mark as their ifa_data.
 */
struct ifaddrs *vb_sysfs_interfaces(const struct ifaddrs *list, void *mark);

#endif
