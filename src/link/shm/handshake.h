/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two members say on a socket. A hello hands over the sender's ring, status page and doorbell,
 * and each side sends just one: at once if it gets a permit, and otherwise when the other has
 * answered its knock. A step that fails for want of something changes nothing, and can be taken
 * again.
 */
#ifndef VB_LINK_SHM_HANDSHAKE_H
#define VB_LINK_SHM_HANDSHAKE_H

#include "link/shm/peer.h"

/* A peer has two if each side called before it heard the other's call. */
struct connection {
	int socket;
	bool called;	   /* by us */
	bool knocked;	   /* by us */
	bool answered;	   /* the other side has spoken since, so it runs */
	bool starved;	   /* its last step failed for want of something */
	struct peer *peer; /* NULL until a caller has named itself */
	uint64_t needed_since;
	struct vb_list link, unsettled_link;
};

static inline struct connection *twin_of(const struct connection *connection)
{
	return connection->peer ? connection->peer->connections[!connection->called] : NULL;
}

/* Makes the peer of a call of ours, and takes the first step. Needs the peers' mutex. */
int handshake_begin(struct connection *connection, uint32_t member);

/*
 * Acts on each message that has come. Returns -EAGAIN when none is left, -EPIPE or -EPROTO at the
 * end, -EALREADY if the other side has dropped it as redundant, or what is lacking.
 */
int handshake_receive(struct connection *connection);

/* Takes the steps that are due, for a connection that has a peer. Returns 0 or negative errno. */
int handshake_answer(struct connection *connection);

#endif
