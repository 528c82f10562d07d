// SPDX-License-Identifier: BSD-2-Clause
/*
 * RDMA netlink. A program gets a socket of NETLINK_USERSOCK instead, on which binding, polling and
 * receiving work as they are. No kernel listens there, so we answer what it refuses.
 */
#include <linux/netlink.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "netlink/server.h"
#include "util/preload/wrap.h"

WRAP(int, socket, (int domain, int type, int protocol))
{
	const bool ours = domain == AF_NETLINK && protocol == NETLINK_RDMA;

	return next_socket()(domain, type, ours ? NETLINK_USERSOCK : protocol);
}

static ssize_t serve(ssize_t sent, int fd, const struct iovec *parts, size_t count)
{
	return sent < 0 && errno == ECONNREFUSED ? vb_netlink_serve(fd, parts, count) : sent;
}

WRAP(ssize_t, send, (int fd, void *data, size_t length, int flags))
{
	return serve(next_send()(fd, data, length, flags), fd, &(struct iovec){ data, length }, 1);
}

WRAP(ssize_t, sendto, (int fd, void *data, size_t length, int flags, void *to, socklen_t size))
{
	return serve(next_sendto()(fd, data, length, flags, to, size), fd,
		     &(struct iovec){ data, length }, 1);
}

WRAP(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags))
{
	const ssize_t sent = next_sendmsg()(fd, message, flags);

	return sent < 0 && errno == ECONNREFUSED
		       ? vb_netlink_serve(fd, message->msg_iov, message->msg_iovlen)
		       : sent;
}
