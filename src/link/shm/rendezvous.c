// SPDX-License-Identifier: BSD-2-Clause
/*
 * How members meet, and learn of each other's end. Each listens on a socket of the fabric. A
 * greeting hands over the sender's ring, board and bell, and each side sends just one: at once if
 * it gets a permit, and otherwise when the other has answered its knock. The socket then stays
 * open, only to hang up when its process leaves, dies or calls exec.
 *
 * A step that fails for want of something is tried again on a timer, while other peers are served.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "link/fabric_file.h"
#include "link/reactor.h"
#include "link/shm/greeting.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "link/shm/shortage.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/socket_at.h"

#define QUICK_REVIEW (10 * VB_MSEC)
#define SLOW_REVIEW (100 * VB_MSEC)
/* How long packets wait for a meeting that a shortage holds up. */
#define PATIENCE (500 * VB_MSEC)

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

/* The sockets have an epoll set of their own, so that any thread can attend to them. */
static struct reactor_watch sockets = { .fd = -1 };
static int listener = -1, timer = -1;
static _Atomic uint32_t greetings_seen;

/* Taken before any other lock. Only its holder frees a connection that is watched. */
static pthread_mutex_t attending = PTHREAD_MUTEX_INITIALIZER;
static bool listener_paused;
static uint32_t greetings_reviewed;
static int shortage; /* that this turn of attending has met */

/* Under the peers' mutex. */
static struct vb_list connections = VB_LIST_INIT(connections);
static struct vb_list unsettled = VB_LIST_INIT(unsettled);
static unsigned int connection_count;
static uint64_t review_due;

static int new_socket(void)
{
	return vb_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

/* @tag is a connection, &listener or &timer. */
static int watch(int operation, int fd, uint32_t events, void *tag)
{
	struct epoll_event event = { .events = events, .data.ptr = tag };

	return epoll_ctl(sockets.fd, operation, fd, &event) ? -errno : 0;
}

/* Needs the peers' mutex. */
static void review_in(uint64_t pause)
{
	const struct itimerspec when = { .it_value.tv_nsec = (long)pause };
	const uint64_t due = vb_now() + pause;

	if (review_due && review_due <= due)
		return;
	review_due = due;
	timerfd_settime(timer, 0, &when, NULL);
}

/* A socket must leave room for its greeting, and many must leave some for the program. */
static bool has_room_for_socket(void)
{
	return vb_fds_are_free(1 + GREETING_FDS + vb_min(connection_count / 8, 16));
}

static void connection_free(struct connection *connection)
{
	vb_list_remove(&connection->link);
	vb_list_remove(&connection->unsettled_link);
	connection_count--;
	vb_fd_close(&connection->socket);
	free(connection);
}

/* Adopts @socket, also when it fails. Needs the peers' mutex. */
static struct connection *connection_create(int socket, bool called)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (!connection) {
		vb_fd_close(&socket);
		return NULL;
	}
	*connection = (struct connection){ .socket = socket, .called = called };
	vb_list_append(&connections, &connection->link);
	vb_list_append(&unsettled, &connection->unsettled_link);
	connection_count++;
	review_in(SLOW_REVIEW);
	return connection;
}

/* Edge-triggered, so that a message which must wait does not keep us awake. */
static int connection_watch(struct connection *connection)
{
	return watch(EPOLL_CTL_ADD, connection->socket, EPOLLIN | EPOLLET, connection);
}

/* A forked child may share the socket, and closing would then leave it in the set. */
static void connection_end(struct connection *connection)
{
	if (connection->peer)
		connection->peer->connections[connection->called] = NULL;
	watch(EPOLL_CTL_DEL, connection->socket, 0, NULL);
	connection_free(connection);
}

static struct connection *twin_of(const struct connection *connection)
{
	return connection->peer ? connection->peer->connections[!connection->called] : NULL;
}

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

static int send_greeting(struct connection *connection, enum message_kind kind)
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
		return send_greeting(connection, MESSAGE_GREETING);
	if (connection->knocked)
		return 0;
	if (greeting_permit_take(member)) {
		if (!send_greeting(connection, MESSAGE_EARLY_GREETING))
			return 0;
		greeting_permit_return(member);
	}
	return knock(connection);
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

static int take_greeting(struct connection *connection, const struct message *message)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred sender;

	if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &sender, &size))
		return -errno;
	return peer_attach(connection->peer, sender.pid == message->pid ? sender.pid : 0,
			   message->fds[RING_FD], message->fds[BOARD_FD], message->fds[BELL_FD]);
}

static int take_knock_or_greeting(struct connection *connection, const struct message *message)
{
	int err = 0;

	shm_lock_peers();
	if (!connection->peer && is_stale(connection, message))
		err = -EPIPE;
	else if (!connection->peer)
		err = introduce(connection,
				peer_find(message->member) ?: peer_create(message->member));
	if (!err && message->kind != MESSAGE_KNOCK)
		err = take_greeting(connection, message);
	shm_unlock_peers();
	if (message->kind == MESSAGE_EARLY_GREETING && (!err || err == -EPIPE))
		greeting_permit_return(vb_fabric_member());
	if (err)
		return err;
	connection->answered = connection->knocked;
	/* The callee asks whether we still run. */
	return message->kind == MESSAGE_KNOCK && connection->called ? knock(connection) : 0;
}

/* The command may have left without the reply. */
static void take_order(struct connection *connection)
{
	char order[VB_ORDER_BYTES + 1] = "";
	struct vb_reason reply;

	if (recv(connection->socket, order, VB_ORDER_BYTES, 0) == VB_ORDER_BYTES) {
		link_client->order(order, &reply);
		send(connection->socket, reply.text, strlen(reply.text), MSG_NOSIGNAL);
	}
}

/* Acts on each message. Returns what message_peek() or an act gave, or -EALREADY if redundant. */
static int receive(struct connection *connection)
{
	struct message message;
	int err;

	while (!(err = message_peek(connection->socket, &message))) {
		if (message.kind == MESSAGE_KNOCK || message_is_greeting(message.kind))
			err = take_knock_or_greeting(connection, &message);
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

/* A peer that has left may still have packets for us, and its greeting may be on the twin. */
static void hang_up(struct connection *connection)
{
	struct connection *twin = twin_of(connection);
	struct peer *peer = connection->peer;
	const uint32_t member = peer ? peer->channel.member : 0;

	if (twin)
		receive(twin);
	if (peer) {
		peer_start_reading(peer);
		peer_drain_last(peer);
	}
	shm_lock_peers();
	if (peer)
		peer_retire(peer);
	if (twin)
		connection_end(twin);
	connection_end(connection);
	shm_unlock_peers();
	if (peer) {
		link_client->room();
		link_client->member_gone(member);
	}
}

static void end_redundant(struct connection *connection)
{
	shm_lock_peers();
	peer_wake_through(connection->peer, twin_of(connection)->socket);
	connection_end(connection);
	shm_unlock_peers();
}

/* Of two calls, that of the higher member goes, once it has both sent and taken a greeting. */
static void drop_second_call(struct peer *peer)
{
	struct connection *ours = peer->connections[true];

	if (ours && twin_of(ours) && peer->board && vb_fabric_member() > peer->channel.member &&
	    !message_send(ours->socket, MESSAGE_REDUNDANT, -1))
		end_redundant(ours);
}

/* We read only a peer whom we can answer. */
static int answer(struct connection *connection)
{
	struct peer *peer = connection->peer;
	int err;

	if (!peer)
		return 0;
	if (peer->socket < 0) {
		/* One try in a turn is enough to learn that. */
		if (shortage == -ETOOMANYREFS)
			return shortage;
		shm_lock_peers();
		err = greet(connection);
		shm_unlock_peers();
		if (err || peer->socket < 0)
			return err;
		shortage_note(0);
	}
	return peer_start_reading(peer);
}

static void starve(int err)
{
	shortage = err;
	shortage_note(err);
	shm_lock_peers();
	review_in(shortage_is_young() ? QUICK_REVIEW : SLOW_REVIEW);
	shm_unlock_peers();
}

/* Takes every step that can be taken. It may free @connection and its twin. */
static void serve(struct connection *connection)
{
	struct connection *twin;
	int err;

	/* Whoever made the connection has finished with it. */
	shm_lock_peers();
	shm_unlock_peers();
	err = receive(connection);
	if (err == -EALREADY && (twin = twin_of(connection))) {
		end_redundant(connection);
		connection = twin;
		err = receive(connection);
	}
	if (err == -EAGAIN)
		err = answer(connection);
	connection->starved = false;
	if (err == -EPIPE || err == -EPROTO || err == -EALREADY) {
		hang_up(connection);
	} else if (err) {
		connection->starved = true;
		starve(err);
	} else if (connection->peer) {
		drop_second_call(connection->peer);
	}
}

static int accept_caller(struct connection **accepted)
{
	struct connection *connection;
	int socket, err;

	if (!has_room_for_socket())
		return -EMFILE;
	socket = vb_fd_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (socket < 0)
		return errno == EAGAIN || errno == ECONNABORTED ? 0 : -errno;
	connection = connection_create(socket, false);
	if (!connection)
		return -ENOMEM;
	err = connection_watch(connection);
	if (err)
		connection_free(connection);
	else
		*accepted = connection;
	return err;
}

static void pause_listener(bool paused)
{
	if (paused != listener_paused)
		watch(EPOLL_CTL_MOD, listener, paused ? 0 : EPOLLIN, &listener);
	listener_paused = paused;
}

static void on_caller(void)
{
	struct connection *connection = NULL;
	int err;

	shm_lock_peers();
	err = accept_caller(&connection);
	shm_unlock_peers();
	if (connection)
		serve(connection);
	if (err) {
		pause_listener(true);
		starve(err);
	}
}

/* A peer that is merely slow or stopped is waited for. */
static bool is_hopeless(struct connection *connection)
{
	struct peer *peer = connection->peer;
	struct vb_reason why;
	int ours, err;

	if (!peer || !peer_is_needed(peer))
		return false;
	connection->needed_since = connection->needed_since ?: vb_now();
	if (vb_now() - connection->needed_since < PATIENCE)
		return false;
	/* Its greeting may wait in a call that we cannot accept. */
	ours = connection->starved || listener_paused ? shortage_of(vb_fabric_member()) : 0;
	err = ours ?: shortage_of(peer->channel.member);
	if (!err)
		return false;
	shortage_blame(peer->channel.member, ours, err);
	shortage_recall(peer->channel.member, &why);
	vb_report("%s", why.text);
	return true;
}

/* Returns the first of @list that is still unsettled, which goes back among those; or NULL. */
static struct connection *next_to_review(struct vb_list *list)
{
	struct connection *connection = NULL;

	shm_lock_peers();
	while (!connection && !vb_list_empty(list)) {
		connection = vb_list_first(list, struct connection, unsettled_link);
		vb_list_remove(&connection->unsettled_link);
		if (connection->peer && peer_is_settled(connection->peer) && !connection->starved)
			connection = NULL;
		else
			vb_list_append(&unsettled, &connection->unsettled_link);
	}
	if (connection)
		review_in(SLOW_REVIEW);
	shm_unlock_peers();
	return connection;
}

static void review(void)
{
	const uint32_t greetings = vb_load(&fabric_page->greetings);
	struct vb_list list = VB_LIST_INIT(list);
	struct connection *connection;
	uint64_t expirations;

	shm_lock_peers();
	if (read(timer, &expirations, sizeof(expirations)) > 0) {
		review_due = 0;
		vb_list_splice(&list, &unsettled);
	}
	shm_unlock_peers();
	while ((connection = next_to_review(&list))) {
		/* While others meet, it is likely that this one only waits its turn. */
		if (connection->peer && greetings != greetings_reviewed)
			peer_allow_more_time(connection->peer);
		if (is_hopeless(connection))
			hang_up(connection);
		else if (connection->starved)
			serve(connection);
	}
	greetings_reviewed = greetings;
	if (listener_paused) {
		pause_listener(false);
		on_caller();
	}
	if (!shortage)
		shortage_note(0);
}

/* One event at a time, so that none is in hand for a connection that has been freed. */
static bool attend(void)
{
	struct epoll_event event;
	int cancel_state, events = 0;
	uint32_t greetings;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&attending);
	greetings = vb_load_acquire(&fabric_page->greetings);
	shortage = 0;
	for (; events < VB_MAX_CHANNELS && epoll_wait(sockets.fd, &event, 1, 0) > 0; events++) {
		if (event.data.ptr == &listener)
			on_caller();
		else if (event.data.ptr == &timer)
			review();
		else
			serve(event.data.ptr);
	}
	vb_store_release(&greetings_seen, greetings);
	pthread_mutex_unlock(&attending);
	pthread_setcancelstate(cancel_state, NULL);
	return events;
}

static void on_sockets(struct reactor_watch *unused)
{
	(void)unused;
	attend();
}

void rendezvous_catch_up(void)
{
	/* What we took may have been meant to wake the service thread. */
	if (vb_load(&fabric_page->greetings) != vb_load_acquire(&greetings_seen) &&
	    vb_fds_intact() && attend())
		vb_fd_signal(reactor_bell());
}

static int dial(uint32_t member)
{
	char name[VB_CLAIM_FILE_BYTES];
	int socket, err;

	if (!has_room_for_socket())
		return -EMFILE;
	socket = new_socket();
	if (socket < 0)
		return -errno;
	vb_claim_file(VB_CLAIM_BLOCK, member, name);
	err = vb_connect_at(socket, fabric_sockets_dir(), name);
	if (err)
		vb_fd_close(&socket);
	return err ?: socket;
}

struct peer *rendezvous_connect(uint32_t member)
{
	const int socket = dial(member);
	struct connection *connection = socket < 0 ? NULL : connection_create(socket, true);
	int err;

	if (!connection) {
		errno = socket < 0 ? -socket : ENOMEM;
		return NULL;
	}
	/* Watched last, because from then on only attend() may free the connection. */
	err = introduce(connection, peer_create(member)) ?: greet(connection) ?:
								connection_watch(connection);
	if (!err)
		return connection->peer;
	if (connection->peer)
		peer_retire(connection->peer);
	connection_end(connection);
	errno = -err;
	return NULL;
}

static int open_listener(void)
{
	char name[VB_CLAIM_FILE_BYTES];
	int err;

	listener = new_socket();
	if (listener < 0)
		return -errno;
	vb_claim_file(VB_CLAIM_BLOCK, vb_fabric_member(), name);
	unlinkat(fabric_sockets_dir(), name, 0);
	err = vb_bind_at(listener, fabric_sockets_dir(), name);
	if (err)
		return err;
	/* Whoever has come as far as the directory may call. */
	if (fchmodat(fabric_sockets_dir(), name, 0666, 0) || listen(listener, VB_MAX_CHANNELS))
		return -errno;
	return watch(EPOLL_CTL_ADD, listener, EPOLLIN, &listener);
}

int rendezvous_open(void)
{
	/* A forked child may find it held. */
	attending = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	sockets = (struct reactor_watch){ vb_fd_keep(epoll_create1(EPOLL_CLOEXEC)), on_sockets };
	if (sockets.fd < 0)
		return -errno;
	timer = vb_fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	if (timer < 0)
		return -errno;
	return watch(EPOLL_CTL_ADD, timer, EPOLLIN, &timer) ?: open_listener() ?: reactor_add(&sockets);
}

void rendezvous_close(void)
{
	struct connection *connection;

	vb_fd_close(&listener);
	vb_fd_close(&timer);
	vb_fd_close(&sockets.fd);
	vb_list_for_each_safe(connection, &connections, link) {
		/* In a forked child it may be in a list on the stack of a thread that is gone. */
		vb_list_init(&connection->unsettled_link);
		connection_free(connection);
	}
	vb_list_init(&unsettled);
	listener_paused = false;
	review_due = 0;
	shortage_forget();
}
