// SPDX-License-Identifier: BSD-2-Clause
/* The steps by which a connection gets its peer, and the two get each other's rings. */
#include "link/shm/handshake.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "fabric/fabric.h"
#include "link/shm/hello.h"
#include "link/shm/shm.h"
#include "link/shm/shortage.h"
#include "util/descriptor.h"

static int introduce(struct connection *connection, struct peer *peer)
{
	if (!peer)
		return -errno;
	if (peer->connections[connection->called])
		return -EPROTO;
	peer->connections[connection->called] = connection;
	connection->peer = peer;
	return 0;
}

static int send_hello(struct connection *connection, enum message_kind kind)
{
	int ring_fd = peer_renew_ring(connection->peer), err;

	if (ring_fd < 0)
		return ring_fd;
	err = message_send(connection->socket, kind, ring_fd);
	vb_fd_close(&ring_fd);
	if (!err)
		peer_greeted(connection->peer, connection->socket);
	return err;
}

/* If the other side has gone, its hang-up follows. */
static int knock(struct connection *connection)
{
	const int err = message_send(connection->socket, MESSAGE_KNOCK, -1);

	connection->knocked |= !err;
	return err == -EPIPE ? 0 : err;
}

/* Or takes the step that leads to it. Needs the peers' mutex. */
static int greet(struct connection *connection)
{
	const uint32_t member = connection->peer->channel.member;

	if (connection->answered)
		return send_hello(connection, MESSAGE_HELLO);
	if (connection->knocked)
		return 0;
	if (hello_permit_take(member)) {
		if (!send_hello(connection, MESSAGE_EARLY_HELLO))
			return 0;
		hello_permit_return(member);
	}
	return knock(connection);
}

int handshake_begin(struct connection *connection, uint32_t member)
{
	return introduce(connection, peer_create(member)) ?: greet(connection);
}

static bool has_hung_up(const struct connection *connection)
{
	struct pollfd end = { .fd = connection->socket, .events = POLLRDHUP };

	return poll(&end, 1, 0) > 0;
}

/* A caller that has given up may be calling again, and its old call must not pass for that one. */
static bool is_stale(const struct connection *connection, const struct message *message)
{
	if (message->kind == MESSAGE_KNOCK)
		return has_hung_up(connection);
	return peer_ring_is_withdrawn(message->fds[RING_FD]);
}

static int take_hello(struct connection *connection, const struct message *message)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred sender;

	if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &sender, &size))
		return -errno;
	return peer_attach(connection->peer, sender.pid == message->pid ? sender.pid : 0,
			   message->fds[RING_FD], message->fds[STATUS_FD],
			   message->fds[DOORBELL_FD]);
}

static int take_knock_or_hello(struct connection *connection, const struct message *message)
{
	int err = 0;

	shm_lock_peers();
	if (!connection->peer && is_stale(connection, message))
		err = -EPIPE;
	else if (!connection->peer)
		err = introduce(connection,
				peer_find(message->member) ?: peer_create(message->member));
	if (!err && message->kind != MESSAGE_KNOCK)
		err = take_hello(connection, message);
	shm_unlock_peers();
	if (message->kind == MESSAGE_EARLY_HELLO && (!err || err == -EPIPE))
		hello_permit_return(vb_fabric_member());
	if (err)
		return err;
	connection->answered = connection->knocked;
	/* The callee asks whether we still run. */
	return message->kind == MESSAGE_KNOCK && connection->called ? knock(connection) : 0;
}

/* The command may have left without the reply. If not, the end of the stream tells it "done". */
static void take_order(struct connection *connection)
{
	char order[VB_ORDER_BYTES + 1] = "";
	struct vb_reason reply;

	if (recv(connection->socket, order, VB_ORDER_BYTES, 0) != VB_ORDER_BYTES)
		return;
	link_client->accept_order(order, &reply);
	send(connection->socket, reply.text, strlen(reply.text), MSG_NOSIGNAL);
	link_client->carry_out_order(order, connection->socket);
}

int handshake_receive(struct connection *connection)
{
	struct message message;
	int err;

	while (!(err = message_peek(connection->socket, &message))) {
		if (message.kind == MESSAGE_KNOCK || message_is_hello(message.kind))
			err = take_knock_or_hello(connection, &message);
		else if (message.kind == MESSAGE_REDUNDANT)
			err = -EALREADY;
		message_close_fds(&message);
		if (err)
			break;
		if (message.kind == MESSAGE_ORDER)
			take_order(connection);
		else
			message_discard(connection->socket);
	}
	return err;
}

int handshake_answer(struct connection *connection)
{
	struct peer *peer = connection->peer;
	int err;

	if (peer->socket < 0) {
		shm_lock_peers();
		err = greet(connection);
		shm_unlock_peers();
		/* We read only a peer whom we can answer. */
		if (err || peer->socket < 0)
			return err;
		shortage_note(0);
	}
	return peer_start_reading(peer);
}
