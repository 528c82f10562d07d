/* SPDX-License-Identifier: BSD-2-Clause */
/* UDP sockets on our address. No call here blocks, changes errno, or is a cancellation point. */
#ifndef VB_LINK_ROCE_SOCKET_H
#define VB_LINK_ROCE_SOCKET_H

#include <sys/socket.h>

#include "link/roce/wire.h"
#include "util/explain.h"

enum {
	/* What the kernel splits into packets, or has joined from them. */
	MAX_GSO_BYTES = 65507,
	MAX_GSO_PACKETS = 64,
	MAX_GSO_BATCHES = 16,
	RECEIVE_BYTES = 1 << 16,
};

union roce_endpoint {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Packets that lie end to end. All have the same length, but the last may be shorter. */
struct gso_batch {
	uint8_t *bytes;
	uint32_t length, packet_length;
	uint8_t hop_limit; /* for sending, if the flow has none */
};

struct in6_addr endpoint_address(const union roce_endpoint *endpoint);

/* Returns the socket, or negative errno. */
int socket_open(void);
/* To @port, or to any for 0; and to ROCE_PORT, beside this user's others. 0 or negative errno. */
int socket_bind(int fd, uint16_t port);
int socket_bind_shared(int fd);
/* Gives the mend for an error of those. */
void socket_explain(int err, struct vb_reason *why);
/* Has a classic BPF program choose among the port's sockets. If that fails, the last one stays. */
void socket_steer(int fd, void *instructions, size_t bytes);
uint16_t socket_port(int fd);
size_t socket_receive_room(int fd);
bool socket_can_split(int fd);

/*
 * Sends to the flow's destination, with its traffic class and hop limit where they are not 0.
 * Returns how many GSO batches went, or negative errno if the first did not.
 */
int socket_send(int fd, const struct roce_flow *flow, const struct gso_batch *gso_batches,
		unsigned int count);

/* Fills @gso, whose bytes have room for RECEIVE_BYTES. Returns false if nothing has come. */
bool socket_receive(int fd, struct roce_flow *flow, struct gso_batch *gso);

#endif
