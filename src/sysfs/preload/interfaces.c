// SPDX-License-Identifier: BSD-2-Clause
/* Adds the ports' interfaces to those that getifaddrs() and rtnetlink list. */
#include "sysfs/interfaces.h"

#include <linux/if_link.h>
#include <linux/netlink.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "sysfs/address_dump.h"
#include "util/preload/wrap.h"

/* Tells our entries from the machine's. Programs may read an ifa_data as this. */
static struct rtnl_link_stats mark;

WRAP(int, getifaddrs, (struct ifaddrs * *list))
{
	struct ifaddrs **end = list;

	if (next_getifaddrs()(list))
		return -1;
	while (*end)
		end = &(*end)->ifa_next;
	*end = vb_sysfs_interfaces(*list, &mark);
	return 0;
}

WRAP(void, freeifaddrs, (struct ifaddrs * list))
{
	struct ifaddrs **ours = &list;

	while (*ours && (*ours)->ifa_data != &mark)
		ours = &(*ours)->ifa_next;
	free(*ours);
	*ours = NULL;
	next_freeifaddrs()(list);
}

static bool came_by_rtnetlink(int fd, const struct msghdr *message)
{
	const struct sockaddr_nl *sender = message->msg_name;
	socklen_t size = sizeof(int);
	int protocol;

	return sender && message->msg_namelen == sizeof(*sender) &&
	       sender->nl_family == AF_NETLINK &&
	       !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) &&
	       protocol == NETLINK_ROUTE;
}

WRAP(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags))
{
	const bool named = message && message->msg_namelen >= sizeof(struct sockaddr_nl);
	const ssize_t length = next_recvmsg()(fd, message, flags);

	if (length <= 0 || !named || message->msg_iovlen != 1 || (message->msg_flags & MSG_TRUNC) ||
	    !came_by_rtnetlink(fd, message))
		return length;
	return (ssize_t)vb_sysfs_add_addresses(message->msg_iov->iov_base, length,
					       message->msg_iov->iov_len);
}
