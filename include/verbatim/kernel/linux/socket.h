/* SPDX-License-Identifier: BSD-2-Clause */
/* Headers for user space need what the one of this name has for them. */
#ifndef VERBATIM_KERNEL_LINUX_SOCKET_H
#define VERBATIM_KERNEL_LINUX_SOCKET_H

#include_next <linux/socket.h>
#include <verbatim/linux.h>

#endif
