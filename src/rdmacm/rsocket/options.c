// SPDX-License-Identifier: BSD-2-Clause
/* An rsocket's options and flags. */
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdarg.h>

#include "rdmacm/rsocket/rsocket.h"

enum {
	MAX_SEGMENT = 4096,
	MAX_BUFFER = 64 << 20,
	MAX_QUEUE = 16384,
};

enum option_kind {
	FLAG,
	NUMBER, /* brought within its bounds */
	SIZE,	/* a number that counts only until the queues are made */
	TIME,
	STRUCT,
};

#define MEMBER(name) offsetof(struct rs_options, name), sizeof(((struct rs_options *)NULL)->name)

static const struct option {
	int level, name;
	size_t offset, size;
	enum option_kind kind;
	int least, most;
} options[] = {
	{ SOL_SOCKET, SO_SNDBUF, MEMBER(send_buffer), SIZE, 4096, MAX_BUFFER },
	{ SOL_SOCKET, SO_RCVBUF, MEMBER(receive_buffer), SIZE, 4096, MAX_BUFFER },
	{ SOL_SOCKET, SO_REUSEADDR, MEMBER(reuse_address), FLAG, 0, 1 },
	{ SOL_SOCKET, SO_KEEPALIVE, MEMBER(keep_alive), FLAG, 0, 1 },
	{ SOL_SOCKET, SO_OOBINLINE, MEMBER(oob_inline), FLAG, 0, 1 },
	{ SOL_SOCKET, SO_LINGER, MEMBER(linger), STRUCT, 0, 0 },
	{ SOL_SOCKET, SO_SNDTIMEO, MEMBER(send_timeout), TIME, 0, 0 },
	{ SOL_SOCKET, SO_RCVTIMEO, MEMBER(receive_timeout), TIME, 0, 0 },
	{ IPPROTO_TCP, TCP_NODELAY, MEMBER(no_delay), FLAG, 0, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, MEMBER(keep_idle), NUMBER, 1, INT_MAX },
	{ IPPROTO_TCP, TCP_KEEPINTVL, MEMBER(keep_interval), NUMBER, 1, INT_MAX },
	{ IPPROTO_TCP, TCP_KEEPCNT, MEMBER(keep_count), NUMBER, 1, INT_MAX },
	{ IPPROTO_IP, IP_TOS, MEMBER(tos), NUMBER, 0, UINT8_MAX },
	{ IPPROTO_IPV6, IPV6_V6ONLY, MEMBER(v6_only), FLAG, 0, 1 },
	{ SOL_RDMA, RDMA_SQSIZE, MEMBER(sq_size), SIZE, 16, MAX_QUEUE },
	{ SOL_RDMA, RDMA_RQSIZE, MEMBER(rq_size), SIZE, 16, MAX_QUEUE },
	{ SOL_RDMA, RDMA_INLINE, MEMBER(inline_size), SIZE, 0, 512 },
	{ SOL_RDMA, RDMA_IOMAPSIZE, MEMBER(iomap_size), SIZE, 0, MAX_QUEUE },
};

static const struct option *find_option(int level, int name)
{
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (options[i].level == level && options[i].name == name)
			return &options[i];
	return NULL;
}

static int refuse_option(int level, int name)
{
	return vb_refuse(EOPNOTSUPP, "rsockets have no option %d at level %d", name, level);
}

static int check_value(const void *value, size_t length, size_t needed)
{
	if (!value || length < needed)
		return vb_refuse(EINVAL, "the option's value is NULL, or shorter than %zu bytes",
				 needed);
	return 0;
}

static int set_route(struct rsocket *socket, const void *value, socklen_t length)
{
	int error = check_value(value, length, sizeof(socket->route));

	if (!error)
		memcpy(&socket->route, value, sizeof(socket->route));
	return error;
}

static int check_time(const void *value)
{
	struct timeval time;

	memcpy(&time, value, sizeof(time));
	if (time.tv_usec < 0 || (uint64_t)time.tv_usec >= VB_SEC / VB_USEC)
		return vb_refuse(EDOM, "tv_usec is %ld, not a part of a second",
				 (long)time.tv_usec);
	return 0;
}

/* Some options are the id's. */
static int tell_id(struct rsocket *socket, const struct option *option, int value)
{
	int name;

	if (option->level == IPPROTO_IP)
		return inner_result(rdma_set_option(socket->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
						    &(uint8_t){ value }, sizeof(uint8_t)));
	if (option->level == IPPROTO_IPV6)
		name = RDMA_OPTION_ID_AFONLY;
	else if (option->level == SOL_SOCKET && option->name == SO_REUSEADDR &&
		 !cm_address_port(&socket->local))
		name = RDMA_OPTION_ID_REUSEADDR;
	else
		return 0;
	return inner_result(
		rdma_set_option(socket->id, RDMA_OPTION_ID, name, &value, sizeof(value)));
}

static int set_option(struct rsocket *socket, int level, int name, const void *value,
		      socklen_t length)
{
	const struct option *option = find_option(level, name);
	int number;

	if (level == SOL_RDMA && socket->qp)
		return vb_refuse(EINVAL, "the rsocket has made its queues already");
	if (level == SOL_RDMA && name == RDMA_ROUTE)
		return set_route(socket, value, length);
	if (level == IPPROTO_TCP && (name == TCP_MAXSEG || name == TCP_CONGESTION))
		return 0;
	if (!option)
		return refuse_option(level, name);

	int error = check_value(value, length, option->size);

	if (error || (option->kind == SIZE && socket->qp))
		return error;
	if (option->kind == TIME) {
		error = check_time(value);
	} else if (option->kind != STRUCT) {
		memcpy(&number, value, sizeof(number));
		if (option->kind == FLAG)
			number = number != 0;
		number = number < option->least ? option->least : (int)vb_min(number, option->most);
		value = &number;
		error = tell_id(socket, option, number);
	}
	if (!error)
		memcpy((char *)&socket->options + option->offset, value, option->size);
	return error;
}

int rsetsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	return cm_result(socket ? set_option(socket, level, optname, optval, optlen)
				: rs_refuse_descriptor(fd));
}

static int give(void *value, socklen_t *length, const void *from, size_t size)
{
	int error = check_value(value, length ? *length : 0, size);

	if (error)
		return error;
	memcpy(value, from, size);
	*length = size;
	return 0;
}

static int get_option(struct rsocket *socket, int level, int name, void *value, socklen_t *length)
{
	const struct option *option = find_option(level, name);
	int number;

	if (option)
		return give(value, length, (char *)&socket->options + option->offset, option->size);
	if (level == SOL_RDMA && name == RDMA_ROUTE)
		return give(value, length, &socket->route,
			    socket->route.flags ? sizeof(socket->route) : 0);

	if (level == SOL_SOCKET && name == SO_ERROR) {
		number = socket->error;
		socket->error = 0;
	} else if (level == SOL_SOCKET && name == SO_TYPE) {
		number = socket->type;
	} else if (level == IPPROTO_TCP && name == TCP_MAXSEG) {
		number = MAX_SEGMENT;
	} else {
		return refuse_option(level, name);
	}
	return give(value, length, &number, sizeof(number));
}

int rgetsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	return cm_result(socket ? get_option(socket, level, optname, optval, optlen)
				: rs_refuse_descriptor(fd));
}

int rfcntl(int fd, int cmd, ...)
{
	VB_CALL();
	RS_SOCKET(socket, fd);
	va_list arguments;

	if (!socket)
		return cm_result(rs_refuse_descriptor(fd));
	if (cmd == F_GETFL || cmd == F_GETFD)
		return cmd == F_GETFL ? socket->status_flags : socket->descriptor_flags;
	if (cmd != F_SETFL && cmd != F_SETFD)
		return cm_result(vb_refuse(EOPNOTSUPP, "rsockets have no command %d", cmd));

	va_start(arguments, cmd);
	*(cmd == F_SETFL ? &socket->status_flags : &socket->descriptor_flags) =
		va_arg(arguments, int);
	va_end(arguments);
	return 0;
}
