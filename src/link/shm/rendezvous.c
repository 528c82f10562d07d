// SPDX-License-Identifier: BSD-2-Clause
/*
 * How members meet, and learn of each other's end. Each listens on a socket in the fabric's
 * directory. A greeting hands over the sender's ring, board and bell, and each side sends just
 * one: the caller at once, and the callee unless it has called too. The socket then stays
 * open, only to hang up when its process leaves, dies or calls exec.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "link/fabric.h"
#include "link/fabric_file.h"
#include "link/reactor.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "util/descriptor.h"
#include "util/fabric_dir.h"

enum {
	RING_FD,
	BOARD_FD,
	BELL_FD,
	GREETING_FDS
};

struct greeting {
	uint32_t version;
	uint32_t member;
	int32_t pid; /* in its own PID namespace */
};

union greeting_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(GREETING_FDS * sizeof(int))];
};

struct connection {
	int socket;
	struct peer *peer; /* NULL until a caller has greeted */
	struct vb_list link;
};

/* The sockets have an epoll set of their own, so that any thread can attend to them. */
static struct reactor_watch sockets = { .fd = -1 };
static int listener = -1;
static pthread_mutex_t attending = PTHREAD_MUTEX_INITIALIZER; /* taken before any other lock */
static _Atomic uint32_t greetings_seen;
static struct vb_list connections = VB_LIST_INIT(connections); /* under the peers' mutex */

static struct sockaddr_un address_of(uint32_t member)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const size_t room = sizeof(address.sun_path);
	char name[VB_CLAIM_FILE_BYTES];

	vb_claim_file(VB_CLAIM_BLOCK, member, name);
	if ((size_t)snprintf(address.sun_path, room, "%s/%s", vb_fabric_dir_path(), name) >= room)
		snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", vb_fabric_dir(), name);
	return address;
}

static int new_socket(void)
{
	return vb_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

static int send_greeting(int socket, int ring_fd)
{
	const int fds[GREETING_FDS] = {
		[RING_FD] = ring_fd, [BOARD_FD] = shm.board_fd, [BELL_FD] = reactor_bell()
	};
	struct greeting greeting = { FABRIC_VERSION, vb_fabric_member(), getpid() };
	struct iovec data = { &greeting, sizeof(greeting) };
	union greeting_control control = { .bytes = { 0 } };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	control.header.cmsg_len = CMSG_LEN(sizeof(fds));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), fds, sizeof(fds));
	if (sendmsg(socket, &message, MSG_NOSIGNAL) < 0)
		return -errno;
	atomic_fetch_add(&fabric_page->greetings, 1);
	return 0;
}

/* Makes the peer, and greets it. A callee that has hung up may still have left us packets. */
static int introduce(struct connection *connection, uint32_t member)
{
	int ring_fd, err;
	struct peer *peer = peer_create(member, &ring_fd);

	if (!peer)
		return -errno;
	err = send_greeting(connection->socket, ring_fd);
	vb_fd_close(&ring_fd);
	if (err && err != -EPIPE && err != -ECONNRESET) {
		peer_retire(peer);
		return err;
	}
	vb_lock(&peer->channel.tx_lock);
	peer->socket = connection->socket;
	vb_unlock(&peer->channel.tx_lock);
	connection->peer = peer;
	return 0;
}

static void connection_free(struct connection *connection)
{
	vb_list_remove(&connection->link);
	vb_fd_close(&connection->socket);
	free(connection);
}

static int accept_greeting(struct connection *connection, const struct greeting *greeting,
			   const int *fds)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred caller;
	int err = 0;

	if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &caller, &size))
		return -errno;
	if (greeting->version != FABRIC_VERSION || greeting->member == vb_fabric_member())
		return -EPROTO;

	shm_lock_peers();
	if (!connection->peer)
		connection->peer = peer_find(greeting->member);
	if (!connection->peer)
		err = introduce(connection, greeting->member);
	if (!err && !connection->peer->board)
		err = peer_attach(connection->peer, caller.pid == greeting->pid ? caller.pid : 0,
				  fds[RING_FD], fds[BOARD_FD], fds[BELL_FD]);
	shm_unlock_peers();
	return err;
}

/* The caller is no member but the verbatim command, and may have left without the reply. */
static int take_order(struct connection *connection)
{
	char order[VB_ORDER_BYTES + 1] = "";
	struct vb_reason reply;

	if (recv(connection->socket, order, VB_ORDER_BYTES, 0) == VB_ORDER_BYTES) {
		link_client->order(order, &reply);
		send(connection->socket, reply.text, strlen(reply.text), MSG_NOSIGNAL);
	}
	return 0;
}

/*
 * Acts on one message, and takes it off the socket only then, so that a greeting is not lost
 * for want of descriptors. Returns 0, -EAGAIN if there is none, or -EPIPE at the end.
 */
static int receive(struct connection *connection)
{
	struct greeting greeting;
	struct iovec data = { &greeting, sizeof(greeting) };
	union greeting_control control;
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	const ssize_t length = recvmsg(connection->socket, &message, MSG_PEEK | MSG_CMSG_CLOEXEC);
	int fds[GREETING_FDS], err = 0;
	size_t count = 0;

	/* A reset is reported once, ahead of what the peer had sent. */
	if (length < 0 && errno == ECONNRESET)
		return 0;
	if (length <= 0)
		return length && errno == EAGAIN ? -EAGAIN : -EPIPE;
	if ((message.msg_flags & MSG_TRUNC) && !CMSG_FIRSTHDR(&message))
		return take_order(connection);
	if (CMSG_FIRSTHDR(&message)) {
		count = vb_min((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int), GREETING_FDS);
		memcpy(fds, CMSG_DATA(&control.header), count * sizeof(int));
	}
	/* Anything shorter only wakes us. */
	if (length == sizeof(greeting))
		err = count == GREETING_FDS	       ? accept_greeting(connection, &greeting, fds)
		      : message.msg_flags & MSG_CTRUNC ? -EMFILE
						       : -EPROTO;
	while (count)
		vb_fd_close(&fds[--count]);
	if (!err && recv(connection->socket, &greeting, sizeof(greeting), 0) < 0 &&
	    errno == ECONNRESET)
		recv(connection->socket, &greeting, sizeof(greeting), 0);
	return err;
}

/* The socket stays readable, so the attempt is made again; the pause keeps that from spinning. */
static void wait_for_resources(int err)
{
	static bool said;

	if (!said)
		vb_say("cannot accept a peer: %s; trying again", strerror(-err));
	said = true;
	usleep(10000);
}

static void hang_up(struct connection *ended)
{
	struct peer *peer = ended->peer;
	const uint32_t member = peer ? peer->channel.member : 0;
	struct connection *connection;

	if (peer)
		peer_drain_last(peer);
	shm_lock_peers();
	if (peer)
		peer_retire(peer);
	vb_list_for_each_safe(connection, &connections, link) {
		if (connection == ended || (peer && connection->peer == peer)) {
			epoll_ctl(sockets.fd, EPOLL_CTL_DEL, connection->socket, NULL);
			connection_free(connection);
		}
	}
	shm_unlock_peers();
	if (peer) {
		link_client->room();
		link_client->member_gone(member);
	}
}

static int on_readable(struct connection *connection)
{
	int err;

	/* Whoever made the connection has finished with it. */
	shm_lock_peers();
	shm_unlock_peers();
	do
		err = receive(connection);
	while (!err);
	if (err == -EMFILE || err == -ENFILE || err == -ENOMEM)
		return err;
	if (err != -EAGAIN)
		hang_up(connection);
	return 0;
}

/* Adopts @socket, also when it fails. */
static struct connection *connection_create(int socket)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection) {
		vb_fd_close(&socket);
		return NULL;
	}
	connection->socket = socket;
	vb_list_append(&connections, &connection->link);
	return connection;
}

/* @connection is NULL for the listener. */
static int watch(int socket, struct connection *connection)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = connection };

	return epoll_ctl(sockets.fd, EPOLL_CTL_ADD, socket, &event) ? -errno : 0;
}

static int on_caller(void)
{
	struct connection *connection;
	int socket, err = 0;

	shm_lock_peers();
	socket = vb_fd_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (socket < 0)
		err = errno == EAGAIN || errno == ECONNABORTED ? 0 : -errno;
	else if ((connection = connection_create(socket)) && watch(socket, connection))
		connection_free(connection);
	shm_unlock_peers();
	return err;
}

/* One event at a time, so that none is in hand for a connection that has been freed. */
static int attend(void)
{
	struct epoll_event event;
	int cancel_state, err = 0;
	uint32_t greetings;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&attending);
	greetings = vb_load_acquire(&fabric_page->greetings);
	for (int i = 0; !err && i < VB_MAX_CHANNELS && epoll_wait(sockets.fd, &event, 1, 0) > 0;
	     i++)
		err = event.data.ptr ? on_readable(event.data.ptr) : on_caller();
	vb_store_release(&greetings_seen, greetings);
	pthread_mutex_unlock(&attending);
	pthread_setcancelstate(cancel_state, NULL);
	return err;
}

static void on_sockets(struct reactor_watch *unused)
{
	const int err = attend();

	(void)unused;
	if (err)
		wait_for_resources(err);
}

void rendezvous_catch_up(void)
{
	if (vb_load(&fabric_page->greetings) != vb_load_acquire(&greetings_seen) && vb_fds_intact())
		attend();
}

struct peer *rendezvous_connect(uint32_t member)
{
	const struct sockaddr_un address = address_of(member);
	struct connection *connection;
	int socket = new_socket(), err;

	if (socket < 0 || connect(socket, (const struct sockaddr *)&address, sizeof(address))) {
		vb_fd_close(&socket);
		return NULL;
	}
	connection = connection_create(socket);
	if (!connection)
		return NULL;
	/* Last, because from then on only attend() may free the connection. */
	err = introduce(connection, member) ?: watch(socket, connection);
	if (!err)
		return connection->peer;
	if (connection->peer)
		peer_retire(connection->peer);
	connection_free(connection);
	errno = -err;
	return NULL;
}

int rendezvous_open(void)
{
	const struct sockaddr_un address = address_of(vb_fabric_member());

	/* A forked child may find it held. */
	attending = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	sockets = (struct reactor_watch){ vb_fd_keep(epoll_create1(EPOLL_CLOEXEC)), on_sockets };
	if (sockets.fd < 0)
		return -errno;
	listener = new_socket();
	if (listener < 0)
		return -errno;
	unlink(address.sun_path);
	if (bind(listener, (const struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, VB_MAX_CHANNELS))
		return -errno;
	return watch(listener, NULL) ?: reactor_add(&sockets);
}

void rendezvous_close(void)
{
	struct connection *connection;

	vb_fd_close(&listener);
	vb_fd_close(&sockets.fd);
	vb_list_for_each_safe(connection, &connections, link)
		connection_free(connection);
}
