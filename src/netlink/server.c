// SPDX-License-Identifier: BSD-2-Clause
/* Answers what a program sends to the kernel's RDMA netlink and devlink, from a second socket. */
#include "netlink/server.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/genetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "netlink/message.h"
#include "util/descriptor.h"
#include "util/thread.h"

/* Replies on their way. */
struct delivery {
	int fd;
	struct sockaddr_nl to;
	char *bytes;
	size_t length, sent;
};

static int answer(struct exchange *exchange)
{
	if (is_devlink_request(exchange->request))
		return answer_devlink(exchange);
	switch (RDMA_NL_GET_OP(exchange->request->nlmsg_type)) {
	case RDMA_NLDEV_CMD_GET:
		return answer_devices(exchange);
	case RDMA_NLDEV_CMD_PORT_GET:
		return answer_ports(exchange);
	case RDMA_NLDEV_CMD_SYS_GET:
		return answer_system(exchange);
	case RDMA_NLDEV_CMD_RES_GET:
		return answer_summary(exchange);
	default:
		return answer_objects(exchange);
	}
}

static bool answer_all(const struct nlmsghdr *request, size_t length, struct delivery *delivery)
{
	struct exchange exchange = { .port_id = delivery->to.nl_pid };

	exchange.replies = open_memstream(&delivery->bytes, &delivery->length);
	if (!exchange.replies)
		return false;
	for (long left = (long)length; NLMSG_OK(request, left);
	     request = NLMSG_NEXT(request, left)) {
		exchange.request = request;
		exchange.dump = request->nlmsg_flags & NLM_F_DUMP;
		reply_conclude(&exchange, answer(&exchange));
	}
	return !fclose(exchange.replies);
}

/* One message to a datagram. Returns false if the asker's socket is full. */
static bool deliver(struct delivery *delivery, int flags)
{
	while (delivery->sent < delivery->length) {
		const struct nlmsghdr *message = (void *)(delivery->bytes + delivery->sent);

		if (sendto(delivery->fd, message, message->nlmsg_len, flags, (void *)&delivery->to,
			   sizeof(delivery->to)) < 0)
			return errno != EAGAIN;
		delivery->sent += message->nlmsg_len;
	}
	return true;
}

static void dispose(struct delivery *delivery)
{
	vb_fd_close(&delivery->fd);
	free(delivery->bytes);
	free(delivery);
}

/* It ends when the asker has read all, or has closed its socket. */
static void deliver_rest(void *delivery)
{
	vb_thread_rest();
	deliver(delivery, 0);
	vb_thread_resume();
	dispose(delivery);
}

static int serve(const struct sockaddr_nl *asker, const struct nlmsghdr *request, size_t length)
{
	struct delivery *delivery = calloc(1, sizeof(*delivery));
	pthread_t thread;
	int error = 0;

	if (!delivery)
		return -ENOBUFS;
	delivery->to = (struct sockaddr_nl){ .nl_family = AF_NETLINK, .nl_pid = asker->nl_pid };
	delivery->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_USERSOCK);
	if (delivery->fd < 0 || !answer_all(request, length, delivery)) {
		error = -ENOBUFS;
	} else if (!deliver(delivery, MSG_DONTWAIT)) {
		error = vb_thread_start(&thread, "verbatim-nl", deliver_rest, delivery);
		if (!error)
			return -pthread_detach(thread);
	}
	dispose(delivery);
	return error;
}

static bool speaks(int fd, int wanted, struct sockaddr_nl *name)
{
	socklen_t name_size = sizeof(*name), size = sizeof(int);
	int protocol;

	return !getsockname(fd, (void *)name, &name_size) && name->nl_family == AF_NETLINK &&
	       !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) && protocol == wanted;
}

/* Puts a socket of @protocol in the place of @fd, with the same address and flags. */
static bool replace_socket(int fd, int protocol, const struct sockaddr_nl *name)
{
	const struct sockaddr_nl same = { .nl_family = AF_NETLINK, .nl_pid = name->nl_pid };
	int fresh = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	const bool done = fresh >= 0 && !bind(fresh, (void *)&same, sizeof(same)) &&
			  !fcntl(fresh, F_SETFL, fcntl(fd, F_GETFL)) &&
			  dup3(fresh, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) >= 0;

	vb_fd_close(&fresh);
	return done;
}

/* Returns the length of the whole, or 0 if it does not fit. */
static size_t gather(char *to, size_t room, const struct iovec *parts, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; length += parts[i++].iov_len) {
		if (parts[i].iov_len > room - length)
			return 0;
		if (parts[i].iov_len)
			memcpy(to + length, parts[i].iov_base, parts[i].iov_len);
	}
	return length;
}

/* The request, to be freed, if it is one and @fd is a socket of @protocol. */
static struct nlmsghdr *read_request(int fd, int protocol, const struct iovec *parts, size_t count,
				     struct sockaddr_nl *asker, size_t *length)
{
	struct nlmsghdr *request =
		speaks(fd, protocol, asker) ? malloc(NETLINK_DATAGRAM_BYTES) : NULL;

	*length = request ? gather((char *)request, NETLINK_DATAGRAM_BYTES, parts, count) : 0;
	/* Our own replies come here too, if the asker has gone. */
	if (request && NLMSG_OK(request, *length) && request->nlmsg_flags & NLM_F_REQUEST)
		return request;
	free(request);
	return NULL;
}

ssize_t vb_netlink_serve(int fd, const struct iovec *parts, size_t count)
{
	struct sockaddr_nl asker = { 0 };
	size_t length;
	struct nlmsghdr *request =
		read_request(fd, NETLINK_USERSOCK, parts, count, &asker, &length);
	const unsigned int type = request ? request->nlmsg_type : 0;
	int error = -ECONNREFUSED;

	if (RDMA_NL_GET_CLIENT(type) == RDMA_NL_NLDEV || (request && is_devlink_request(request)))
		error = serve(&asker, request, length);
	else if (type >= GENL_MIN_ID && type <= GENL_MAX_ID &&
		 replace_socket(fd, NETLINK_GENERIC, &asker))
		error = write(fd, request, length) < 0 ? -errno : 0;
	free(request);
	if (!error)
		return (ssize_t)length;
	errno = -error;
	return -1;
}

void vb_netlink_take_over(int fd, const struct iovec *parts, size_t count)
{
	struct sockaddr_nl asker = { 0 };
	size_t length;
	struct nlmsghdr *request = read_request(fd, NETLINK_GENERIC, parts, count, &asker, &length);

	/* A socket that has joined groups stays the kernel's, or its notices would be lost. */
	if (request && is_devlink_request(request) && !asker.nl_groups &&
	    replace_socket(fd, NETLINK_USERSOCK, &asker))
		serve(&asker, request, length);
	free(request);
}
