/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel whose interfaces these are. */
#ifndef VERBATIM_KERNEL_LINUX_VERSION_H
#define VERBATIM_KERNEL_LINUX_VERSION_H

#define LINUX_VERSION_MAJOR 6
#define LINUX_VERSION_PATCHLEVEL 12
#define LINUX_VERSION_SUBLEVEL 0
#define KERNEL_VERSION(major, minor, patch) \
	(((major) << 16) + ((minor) << 8) + ((patch) > 255 ? 255 : (patch)))
#define LINUX_VERSION_CODE KERNEL_VERSION(6, 12, 0)

#endif
