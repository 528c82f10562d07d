/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of rsockets share. */
#ifndef VB_TESTS_RDMACM_RSOCKETS_H
#define VB_TESTS_RDMACM_RSOCKETS_H

#include <rdma/rsocket.h>

#include "cm.h"
#include "rdmacm/compat.h"

#define LOOPBACK(port) address("127.0.0.1", port), sizeof(struct sockaddr_in)

static inline int new_socket(int type)
{
	int fd = rsocket(AF_INET, type, 0);

	assert_true(fd >= 0);
	return fd;
}

static inline void set(int fd, int level, int name, int value)
{
	assert_ok(rsetsockopt(fd, level, name, &value, sizeof(value)));
}

static inline int listening(int fd)
{
	assert_ok(rbind(fd, LOOPBACK(SERVICE)));
	assert_ok(rlisten(fd, 1));
	return fd;
}

static inline short poll_for(int fd, short events, int timeout)
{
	struct pollfd entry = { fd, events, 0 };
	int ready = rpoll(&entry, 1, timeout);

	assert_int_equal(ready, entry.revents != 0);
	return entry.revents;
}

/* Connects a new stream to @listener, in this process. Returns the accepted end. */
static inline int accept_own(int listener, int *client)
{
	*client = new_socket(SOCK_STREAM);
	assert_ok(rconnect(*client, LOOPBACK(SERVICE)));

	int fd = raccept(listener, NULL, NULL);

	assert_true(fd >= 0);
	return fd;
}

#endif
