/* SPDX-License-Identifier: BSD-2-Clause */
/* What the service thread sleeps on: the links' descriptors, and a doorbell that anyone can ring.
 */
#ifndef VB_LINK_REACTOR_H
#define VB_LINK_REACTOR_H

#include "util/compiler.h"

struct reactor_watch {
	int fd;
	/* On the service thread. It may remove and free any watch. NULL just ends the sleep. */
	void (*ready)(struct reactor_watch *watch);
};

int reactor_open(void);
void reactor_close(void);

int reactor_add(struct reactor_watch *watch);
void reactor_remove(struct reactor_watch *watch);

/* An eventfd that says that packets wait. Peers get it too. */
int reactor_doorbell(void);
/*
 * Makes an epoll set, once. While a thread waits in that, the doorbell wakes it and not the service
 * thread. Returns -1 if it fails.
 */
int reactor_open_rival(void);
/* Wakes the service thread itself. */
void reactor_wake(void);

/* Sleeps for up to @timeout ns, which may be 0 or VB_NEVER. Returns whether something woke it. */
bool reactor_wait(uint64_t timeout);

#endif
