// SPDX-License-Identifier: BSD-2-Clause
/* Gives an order to the fabric's running programs, through each member's socket. */
#include "link/orders.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fabric/fabric.h"
#include "link/channel.h"
#include "util/clock.h"
#include "util/socket_at.h"

#define PATIENCE (3 * VB_SEC)

static bool has_word(int fd, uint64_t deadline)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	const uint64_t left = vb_time_left(deadline);

	return poll(&wanted, 1, (int)(vb_max(left, PATIENCE / 10) / VB_MSEC));
}

/* Returns false if the member has gone. */
static bool await_reply(int fd, uint64_t deadline, vb_order_listener *hear, void *context)
{
	const bool answered = has_word(fd, deadline);
	struct vb_reason reply = { "" };
	socklen_t size = sizeof(struct ucred);
	struct ucred member = { 0 };

	if (answered && recv(fd, reply.text, sizeof(reply.text) - 1, 0) <= 0)
		return false;
	/* The stream ends when the order has been carried out. */
	if (answered)
		has_word(fd, deadline);
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &member, &size);
	hear(member.pid, answered ? reply.text : NULL, context);
	return true;
}

static bool is_another_member(const char *name)
{
	uint32_t member;

	return claim_file_key(VB_CLAIM_BLOCK, name, &member) && member != vb_fabric_member();
}

int vb_give_order(const char *text, vb_order_listener *hear, void *context)
{
	const uint64_t deadline = vb_now() + PATIENCE;
	DIR *fabric = vb_fabric_list_sockets();
	char order[VB_ORDER_BYTES] = "";
	int members = 0;

	if (!fabric)
		return errno == ENOENT ? 0 : -errno;
	snprintf(order, sizeof(order), "%s", text);
	for (const struct dirent *entry; (entry = readdir(fabric));) {
		int fd;

		if (!is_another_member(entry->d_name))
			continue;
		fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
		if (fd < 0) {
			members = -errno;
			break;
		}
		if (!vb_connect_at(fd, dirfd(fabric), entry->d_name) &&
		    send(fd, order, sizeof(order), MSG_NOSIGNAL) > 0)
			members += !hear || await_reply(fd, deadline, hear, context);
		close(fd);
	}
	closedir(fabric);
	return members;
}
