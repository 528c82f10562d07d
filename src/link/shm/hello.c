// SPDX-License-Identifier: BSD-2-Clause
/* Sending and reading the messages of a rendezvous. */
#include "link/shm/hello.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fabric/fabric_file.h"
#include "link/reactor.h"
#include "link/shm/peer.h"
#include "util/descriptor.h"
#include "util/random.h"

/* A wake is shorter, and an order longer. */
struct wire_message {
	uint32_t version;
	uint32_t kind;
	uint32_t member;
	int32_t pid;
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(HELLO_FDS * sizeof(int))];
};

int message_send(int socket, enum message_kind kind, int ring_fd)
{
	const int fds[HELLO_FDS] = {
		[RING_FD] = ring_fd, [STATUS_FD] = shm.status_fd, [DOORBELL_FD] = reactor_doorbell()
	};
	struct wire_message wire = { FABRIC_VERSION, kind, vb_fabric_member(), getpid() };
	struct iovec data = { &wire, sizeof(wire) };
	union control control = { .bytes = { 0 } };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };

	if (message_is_hello(kind)) {
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
		control.header.cmsg_len = CMSG_LEN(sizeof(fds));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, sizeof(fds));
	}
	if (sendmsg(socket, &header, MSG_NOSIGNAL) < 0)
		return errno == ECONNRESET ? -EPIPE : errno == EAGAIN ? -ENOBUFS : -errno;
	if (message_is_hello(kind))
		atomic_fetch_add(&fabric_page->hellos, 1);
	return 0;
}

void message_close_fds(struct message *message)
{
	for (int i = 0; i < HELLO_FDS; i++)
		vb_fd_close(&message->fds[i]);
}

static int decode(const struct wire_message *wire, size_t length, int flags,
		  struct message *message)
{
	if (flags & MSG_TRUNC)
		message->kind = MESSAGE_ORDER;
	if ((flags & MSG_TRUNC) || length < sizeof(*wire))
		return 0;
	if (wire->version != FABRIC_VERSION || wire->kind > MESSAGE_REDUNDANT ||
	    wire->member == vb_fabric_member())
		return -EPROTO;
	message->kind = wire->kind;
	message->member = wire->member;
	message->pid = wire->pid;
	if (!message_is_hello(message->kind) || message->fds[HELLO_FDS - 1] >= 0)
		return 0;
	return flags & MSG_CTRUNC ? -EMFILE : -EPROTO;
}

int message_peek(int socket, struct message *message)
{
	struct wire_message wire;
	struct iovec data = { &wire, sizeof(wire) };
	union control control;
	struct msghdr header = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof(message->fds)),
	};
	ssize_t length;
	int err;

	/* A reset is reported once, ahead of what the peer had sent. */
	do
		length = recvmsg(socket, &header, MSG_PEEK | MSG_CMSG_CLOEXEC);
	while (length < 0 && errno == ECONNRESET);
	if (length <= 0)
		return length && errno == EAGAIN ? -EAGAIN : -EPIPE;
	*message = (struct message){ .kind = MESSAGE_WAKE, .fds = { -1, -1, -1 } };
	if (CMSG_FIRSTHDR(&header))
		memcpy(message->fds, CMSG_DATA(&control.header),
		       control.header.cmsg_len - CMSG_LEN(0));
	err = decode(&wire, length, header.msg_flags, message);
	if (err)
		message_close_fds(message);
	return err;
}

void message_discard(int socket)
{
	char byte;

	while (recv(socket, &byte, sizeof(byte), 0) < 0 && errno == ECONNRESET)
		;
}

/* Together they take at most a quarter of the limit. */
bool hello_permit_take(uint32_t reader)
{
	const size_t count = vb_min(HELLO_PERMITS, vb_fd_limit() / 4 / HELLO_FDS);
	_Atomic uint32_t *permit;
	uint32_t found;

	for (size_t i = 0; i < count; i++) {
		found = 0;
		if (atomic_compare_exchange_strong(&fabric_page->permits[i], &found, reader))
			return true;
	}
	if (!count)
		return false;
	/* A reader that has ended gives none back. Each look costs a system call. */
	permit = &fabric_page->permits[vb_random() % count];
	found = vb_load(permit);
	return vb_claim_owner(VB_CLAIM_BLOCK, found) != found &&
	       atomic_compare_exchange_strong(permit, &found, reader);
}

void hello_permit_return(uint32_t reader)
{
	for (size_t i = 0; i < HELLO_PERMITS; i++) {
		uint32_t found = reader;

		if (atomic_compare_exchange_strong(&fabric_page->permits[i], &found, 0))
			return;
	}
}
