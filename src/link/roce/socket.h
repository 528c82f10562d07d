/* SPDX-License-Identifier: BSD-2-Clause */
/* UDP sockets on our address. No call here blocks, changes errno, or is a cancellation point. */
#ifndef VB_LINK_ROCE_SOCKET_H
#define VB_LINK_ROCE_SOCKET_H

#include <sys/socket.h>

#include "link/roce/wire.h"
#include "util/explain.h"

enum {
	/* What the kernel splits into packets, or has joined from them. */
	MAX_TRAIN_BYTES = 65507,
	MAX_TRAIN_PACKETS = 64,
	MAX_TRAINS = 16,
	RECEIVE_BYTES = 1 << 16,
};

union roce_endpoint {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Packets that lie end to end. All have the same length, but the last may be shorter. */
struct train {
	uint8_t *bytes;
	uint32_t length, packet_length;
};

struct in6_addr endpoint_address(const union roce_endpoint *endpoint);

/* Binds to @port, or to any for 0. Returns the socket, or negative errno and the mend. */
int socket_open(uint16_t port, struct vb_reason *why);
uint16_t socket_port(int fd);
size_t socket_receive_room(int fd);
bool socket_can_split(int fd);

/*
 * Sends to the flow's destination, with its traffic class and hop limit where they are not 0.
 * Returns how many trains went, or negative errno if the first did not.
 */
int socket_send(int fd, const struct roce_flow *flow, const struct train *trains,
		unsigned int count);

/* Fills @train, whose bytes have room for RECEIVE_BYTES. Returns false if nothing has come. */
bool socket_receive(int fd, struct roce_flow *flow, struct train *train);

#endif
