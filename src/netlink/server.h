/* SPDX-License-Identifier: BSD-2-Clause */
/* Answers what a program sends to the kernel's RDMA netlink and devlink. */
#ifndef VB_NETLINK_SERVER_H
#define VB_NETLINK_SERVER_H

#include <sys/uio.h>

enum {
	VB_DEVLINK_FAMILY = 0x7662 /* above any that the kernel gives out */
};

/*
 * For a message that the kernel has refused on the socket @fd. If that is a request of ours, it is
 * answered there and its length is returned. Otherwise -1, with errno as it was.
 */
ssize_t vb_netlink_serve(int fd, const struct iovec *parts, size_t count);
/*
 * For a message that the kernel has taken. If it is for devlink, the socket is replaced by one on
 * which we answer, until it is used for another family.
 */
void vb_netlink_take_over(int fd, const struct iovec *parts, size_t count);

#endif
