// SPDX-License-Identifier: BSD-2-Clause
/*
 * RDMA netlink. A program gets a socket of NETLINK_USERSOCK instead, on which binding, polling and
 * receiving work as they are. No kernel listens there, so we answer what it refuses.
 * Devlink shares its protocol with others, so that socket is replaced only once it is asked for.
 */
#include <linux/genetlink.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

#include "netlink/server.h"
#include "util/preload/wrap.h"

WRAP(int, socket, (int domain, int type, int protocol))
{
	const bool ours = domain == AF_NETLINK && protocol == NETLINK_RDMA;

	return next_socket()(domain, type, ours ? NETLINK_USERSOCK : protocol);
}

/* Cheap, since every program's every send() comes by. The kernel has read these bytes. */
static bool may_be_for_devlink(ssize_t sent, const struct iovec *first)
{
	struct nlmsghdr header;

	if (first->iov_len < sizeof(header))
		return false;
	memcpy(&header, first->iov_base, sizeof(header));
	return header.nlmsg_len == sent &&
	       (header.nlmsg_type == GENL_ID_CTRL || header.nlmsg_type == VB_DEVLINK_FAMILY);
}

static ssize_t serve(ssize_t sent, int fd, const struct iovec *parts, size_t count)
{
	if (sent < 0 && errno == ECONNREFUSED)
		return vb_netlink_serve(fd, parts, count);
	if (sent > NLMSG_HDRLEN && may_be_for_devlink(sent, parts))
		vb_netlink_take_over(fd, parts, count);
	return sent;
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

	/* After any other failure, @message may be no memory. */
	return sent >= 0 || errno == ECONNREFUSED
		       ? serve(sent, fd, message->msg_iov, message->msg_iovlen)
		       : sent;
}
