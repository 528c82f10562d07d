/* SPDX-License-Identifier: BSD-2-Clause */
/* Answers what a program sends to the kernel's RDMA netlink. */
#ifndef VB_NETLINK_SERVER_H
#define VB_NETLINK_SERVER_H

#include <sys/uio.h>

/*
 * For a message that the kernel has refused on the socket @fd. If that is a request of RDMA
 * netlink, it is answered there and its length is returned. Otherwise -1, with errno as it was.
 */
ssize_t vb_netlink_serve(int fd, const struct iovec *parts, size_t count);

#endif
