// SPDX-License-Identifier: BSD-2-Clause
/* Gives an order to the fabric's running programs, through each member's socket. */
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/cli.h"
#include "fabric/directory.h"
#include "fabric/fabric.h"
#include "link/channel.h"
#include "util/clock.h"
#include "util/socket_at.h"

#define MEMBER_PREFIX "member-"
#define PATIENCE (3 * VB_SEC)

/* Returns the connection, or -1 if the member has gone. */
static int send_order(DIR *fabric, const char *name, const char order[VB_ORDER_BYTES])
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		die(EXIT_FAILURE, "cannot make a socket: %s", strerror(errno));
	if (!vb_connect_at(fd, dirfd(fabric), name) &&
	    send(fd, order, VB_ORDER_BYTES, MSG_NOSIGNAL) > 0)
		return fd;
	close(fd);
	return -1;
}

static bool has_word(int fd, uint64_t deadline)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	const uint64_t left = vb_time_left(deadline);

	return poll(&wanted, 1, (int)(vb_max(left, PATIENCE / 10) / VB_MSEC));
}

/* Returns false if the member has gone. */
static bool await_reply(int fd, uint64_t deadline, order_listener *hear, void *context)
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

int give_order(const char *text, order_listener *hear, void *context)
{
	const uint64_t deadline = vb_now() + PATIENCE;
	DIR *fabric = vb_fabric_list_sockets();
	char order[VB_ORDER_BYTES] = "";
	int members = 0;

	if (!fabric && errno != ENOENT)
		die(EXIT_FAILURE, "cannot read %s: %s", vb_fabric_dir_path(), strerror(errno));
	snprintf(order, sizeof(order), "%s", text);
	for (const struct dirent *entry; fabric && (entry = readdir(fabric));) {
		const int fd = strncmp(entry->d_name, MEMBER_PREFIX, strlen(MEMBER_PREFIX))
				       ? -1
				       : send_order(fabric, entry->d_name, order);

		if (fd >= 0) {
			members += await_reply(fd, deadline, hear, context);
			close(fd);
		}
	}
	if (fabric)
		closedir(fabric);
	return members;
}
