// SPDX-License-Identifier: BSD-2-Clause
/* The calls that send and receive. All come down to one loop, which waits if it may. */
#include <fcntl.h>
#include <limits.h>

#include "rdmacm/rsocket/rsocket.h"

enum direction {
	RECEIVE,
	SEND,
	IOWRITE,
};

size_t rs_cursor_left(const struct rs_cursor *cursor)
{
	size_t left = 0;

	for (size_t i = 0; i < cursor->count; i++)
		left += cursor->iov[i].iov_len;
	return left - cursor->offset;
}

/* The next piece of the buffers, of at most @length bytes. */
static struct iovec advance(struct rs_cursor *cursor, size_t length)
{
	while (cursor->offset == cursor->iov->iov_len) {
		cursor->iov++;
		cursor->count--;
		cursor->offset = 0;
	}

	struct iovec piece = { (char *)cursor->iov->iov_base + cursor->offset,
			       vb_min(length, cursor->iov->iov_len - cursor->offset) };

	cursor->offset += piece.iov_len;
	return piece;
}

void rs_cursor_read(struct rs_cursor *cursor, void *to, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct iovec piece = advance(cursor, length - done);

		memcpy((char *)to + done, piece.iov_base, piece.iov_len);
		done += piece.iov_len;
	}
}

void rs_cursor_write(struct rs_cursor *cursor, const void *from, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct iovec piece = advance(cursor, length - done);

		memcpy(piece.iov_base, (const char *)from + done, piece.iov_len);
		done += piece.iov_len;
	}
}

int rs_begin_attempt(const struct rsocket *socket, int fd, bool receives, int flags,
		     struct rs_patience *patience)
{
	if (patience->serial && (!socket || socket->slot->serial != patience->serial))
		return vb_refuse(EBADF, "another thread has closed rsocket %d", fd);
	if (!socket)
		return rs_refuse_descriptor(fd);
	if (patience->serial)
		return 0;
	patience->serial = socket->slot->serial;
	patience->blocking = !(socket->status_flags & O_NONBLOCK) && !(flags & MSG_DONTWAIT);
	patience->deadline = rs_deadline_of_option(receives ? &socket->options.receive_timeout
							    : &socket->options.send_timeout);
	return 0;
}

static ssize_t attempt(int fd, enum direction direction, struct rs_transfer *transfer,
		       struct rs_patience *patience)
{
	RS_SOCKET(socket, fd);
	const bool receives = direction == RECEIVE;
	int error = rs_begin_attempt(socket, fd, receives, transfer->flags, patience);

	if (error)
		return error;
	if (transfer->flags & MSG_OOB)
		return vb_refuse(EOPNOTSUPP, "rsockets have no out-of-band data");
	transfer->whole =
		socket->type == SOCK_STREAM &&
		(!receives || (transfer->flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
	rs_progress(socket);
	if (direction == IOWRITE)
		return rs_stream_iowrite(socket, transfer);
	return (direction == SEND ? socket->ops->send : socket->ops->receive)(socket, transfer);
}

static ssize_t run(int fd, enum direction direction, struct rs_transfer *transfer)
{
	struct rs_patience patience = {};
	ssize_t total = 0, result;

	for (;;) {
		result = attempt(fd, direction, transfer, &patience);
		if (result > 0) {
			total += result;
			if (!transfer->whole || !rs_cursor_left(&transfer->data))
				break;
			continue;
		}
		if (result != -EAGAIN || !patience.blocking)
			break;
		result = rs_wait(fd, direction == RECEIVE ? POLLIN : POLLOUT, &patience);
		if (result)
			break;
	}
	return posix_result(total ? total : result);
}

static int check_message(const struct msghdr *message)
{
	if (!message || message->msg_iovlen > UIO_MAXIOV ||
	    (message->msg_iovlen && !message->msg_iov))
		return vb_refuse(EINVAL,
				 "the message or its buffers are NULL, or these are too many");

	size_t total = 0;

	for (size_t i = 0; i < message->msg_iovlen; i++) {
		const struct iovec *buffer = &message->msg_iov[i];

		if (buffer->iov_len > SSIZE_MAX - total)
			return vb_refuse(EINVAL, "the buffers' lengths overflow a ssize_t");
		if (buffer->iov_len && !buffer->iov_base)
			return vb_refuse(EFAULT, "a buffer of %zu bytes is NULL", buffer->iov_len);
		total += buffer->iov_len;
	}
	return 0;
}

ssize_t rrecvmsg(int fd, struct msghdr *msg, int flags)
{
	VB_CALL();
	int error = check_message(msg);

	if (error)
		return posix_result(error);

	struct rs_transfer transfer = { .data = { msg->msg_iov, msg->msg_iovlen, 0 },
					.flags = flags };
	ssize_t result = run(fd, RECEIVE, &transfer);

	if (result >= 0) {
		rs_give_address(&transfer.address, msg->msg_name, &msg->msg_namelen);
		msg->msg_flags = transfer.truncated ? MSG_TRUNC : 0;
		msg->msg_controllen = 0;
	}
	return result;
}

ssize_t rrecvfrom(int fd, void *buf, size_t len, int flags, struct sockaddr *src_addr,
		  socklen_t *addrlen)
{
	VB_CALL();
	struct msghdr message = {
		.msg_name = addrlen ? src_addr : NULL,
		.msg_namelen = src_addr && addrlen ? *addrlen : 0,
		.msg_iov = &(struct iovec){ buf, len },
		.msg_iovlen = 1,
	};
	ssize_t result = rrecvmsg(fd, &message, flags);

	if (result >= 0 && message.msg_name)
		*addrlen = message.msg_namelen;
	return result;
}

ssize_t rrecv(int fd, void *buf, size_t len, int flags)
{
	VB_CALL();

	return rrecvfrom(fd, buf, len, flags, NULL, NULL);
}

ssize_t rread(int fd, void *buf, size_t count)
{
	VB_CALL();

	return rrecv(fd, buf, count, 0);
}

ssize_t rreadv(int fd, const struct iovec *iov, int iovcnt)
{
	VB_CALL();

	return rrecvmsg(
		fd, &(struct msghdr){ .msg_iov = (struct iovec *)iov, .msg_iovlen = iovcnt }, 0);
}

ssize_t rsendmsg(int fd, const struct msghdr *msg, int flags)
{
	VB_CALL();
	int error = check_message(msg);

	if (!error && msg->msg_control && msg->msg_controllen)
		error = vb_refuse(EOPNOTSUPP, "rsockets carry no control messages");
	if (error)
		return posix_result(error);

	struct rs_transfer transfer = { .data = { msg->msg_iov, msg->msg_iovlen, 0 },
					.flags = flags };

	if (msg->msg_name && msg->msg_namelen) {
		if (msg->msg_namelen < vb_cm_address_length(msg->msg_name))
			error = vb_refuse(EINVAL, "the address is longer than its length of %u",
					  msg->msg_namelen);
		else
			error = vb_cm_address_copy(&transfer.address, msg->msg_name, "the address");
	}
	return error ? posix_result(error) : run(fd, SEND, &transfer);
}

ssize_t rsendto(int fd, const void *buf, size_t len, int flags, const struct sockaddr *dest_addr,
		socklen_t addrlen)
{
	VB_CALL();
	struct msghdr message = {
		.msg_name = (void *)dest_addr,
		.msg_namelen = addrlen,
		.msg_iov = &(struct iovec){ (void *)buf, len },
		.msg_iovlen = 1,
	};

	return rsendmsg(fd, &message, flags);
}

ssize_t rsend(int fd, const void *buf, size_t len, int flags)
{
	VB_CALL();

	return rsendto(fd, buf, len, flags, NULL, 0);
}

ssize_t rwrite(int fd, const void *buf, size_t count)
{
	VB_CALL();

	return rsend(fd, buf, count, 0);
}

ssize_t rwritev(int fd, const struct iovec *iov, int iovcnt)
{
	VB_CALL();

	return rsendmsg(
		fd, &(struct msghdr){ .msg_iov = (struct iovec *)iov, .msg_iovlen = iovcnt }, 0);
}

size_t riowrite(int fd, const void *buf, size_t count, off_t offset, int flags)
{
	VB_CALL();
	struct rs_transfer transfer = {
		.data = { &(struct iovec){ (void *)buf, count }, 1, 0 },
		.flags = flags,
		.target = offset,
	};

	return run(fd, IOWRITE, &transfer);
}
