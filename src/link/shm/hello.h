/* SPDX-License-Identifier: BSD-2-Clause */
/* The messages on a socket between two members. */
#ifndef VB_LINK_SHM_HELLO_H
#define VB_LINK_SHM_HELLO_H

#include <sys/types.h>

#include "util/compiler.h"

enum message_kind {
	MESSAGE_WAKE,	     /* one byte, which stands in for the doorbell */
	MESSAGE_KNOCK,	     /* names the sender, and asks for an answer or gives one */
	MESSAGE_HELLO,	     /* names the sender, and hands over its descriptors */
	MESSAGE_EARLY_HELLO, /* the same, on a permit */
	MESSAGE_REDUNDANT,   /* the socket is about to close, since the two have another */
	MESSAGE_ORDER,	     /* from the verbatim command, which is no member */
};

enum {
	RING_FD,
	STATUS_FD,
	DOORBELL_FD,
	HELLO_FDS
};

struct message {
	enum message_kind kind;
	uint32_t member;
	pid_t pid; /* in the sender's own PID namespace */
	int fds[HELLO_FDS];
};

static inline bool message_is_hello(enum message_kind kind)
{
	return kind == MESSAGE_HELLO || kind == MESSAGE_EARLY_HELLO;
}

/* @ring_fd is for a hello. Returns 0, -EPIPE if the other end has gone, or negative errno. */
int message_send(int socket, enum message_kind kind, int ring_fd);

/*
 * Reads the next message but leaves it there, so that none is lost for want of descriptors. Returns
 * 0, -EAGAIN if there is none, -EPIPE at the end, -EMFILE or -EPROTO. After 0, close its fds.
 */
int message_peek(int socket, struct message *message);
void message_close_fds(struct message *message);
void message_discard(int socket);

/*
 * The kernel counts the descriptors in unread messages against one limit for all of a user's
 * processes, even after the sender's end. So a fabric has only so many permits to greet a member
 * that has not just answered, and may be stopped. The hello's reader gives the permit back.
 */
bool hello_permit_take(uint32_t reader);
void hello_permit_return(uint32_t reader);

#endif
