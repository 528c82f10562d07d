// SPDX-License-Identifier: BSD-2-Clause
/*
 * How members meet, and learn of each other's end. Each listens on a socket of the fabric. After
 * the handshake a socket stays open, only to hang up when its process leaves, dies or calls exec.
 * A step that fails for want of something is tried again on a timer, while other peers are served.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "fabric/fabric_file.h"
#include "fabric/sharing.h"
#include "link/reactor.h"
#include "link/shm/handshake.h"
#include "link/shm/hello.h"
#include "link/shm/shm.h"
#include "link/shm/shortage.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/socket_at.h"

#define QUICK_REVIEW (10 * VB_MSEC)
#define SLOW_REVIEW (100 * VB_MSEC)
/* How long packets wait for a meeting that a shortage holds up. */
#define PATIENCE (500 * VB_MSEC)

/* The sockets have an epoll set of their own, so that any thread can attend to them. */
static struct reactor_watch sockets = { .fd = -1 };
static int listener = -1, timer = -1;
static _Atomic uint32_t hellos_seen;

/* Taken before any other lock. Only its holder frees a connection that is watched. */
static pthread_mutex_t attending = PTHREAD_MUTEX_INITIALIZER;
static VB_THREAD_LOCAL bool is_attending; /* an order may make its thread drain the rings */
static bool listener_paused;
static uint32_t hellos_reviewed;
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

/* A socket must leave room for its hello, and many must leave some for the program. */
static bool has_room_for_socket(void)
{
	return vb_fds_are_free(1 + HELLO_FDS + vb_min(connection_count / 8, 16));
}

static void connection_free(struct connection *connection)
{
	vb_list_remove(&connection->link);
	vb_list_remove(&connection->unsettled_link);
	connection_count--;
	vb_fd_close(&connection->socket);
	free(connection);
}

/* Before its socket: to drop a caller for want of memory would pass for our end. Needs the peers'
 * mutex. */
static struct connection *connection_create(bool called)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (!connection)
		return NULL;
	*connection = (struct connection){ .socket = -1, .called = called };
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

/* A peer that has left may still have packets for us, and its hello may be on the twin. */
static void hang_up(struct connection *connection)
{
	struct connection *twin = twin_of(connection);
	struct peer *peer = connection->peer;
	const uint32_t member = peer ? peer->channel.member : 0;

	if (twin)
		handshake_receive(twin);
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

/* Of two calls, that of the higher member goes, once it has both sent and taken a hello. */
static void drop_second_call(struct peer *peer)
{
	struct connection *ours = peer->connections[true];

	if (ours && twin_of(ours) && peer->status && vb_fabric_member() > peer->channel.member &&
	    !message_send(ours->socket, MESSAGE_REDUNDANT, -1))
		end_redundant(ours);
}

static int answer(struct connection *connection)
{
	if (!connection->peer)
		return 0;
	/* One try in a turn is enough to learn that. */
	if (connection->peer->socket < 0 && shortage == -ETOOMANYREFS)
		return shortage;
	return handshake_answer(connection);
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
	err = handshake_receive(connection);
	if (err == -EALREADY && (twin = twin_of(connection))) {
		end_redundant(connection);
		connection = twin;
		err = handshake_receive(connection);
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
	int err;

	if (!has_room_for_socket())
		return -EMFILE;
	connection = connection_create(false);
	if (!connection)
		return -ENOMEM;
	connection->socket =
		vb_fd_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
	err = connection->socket < 0 ? -errno : connection_watch(connection);
	if (err)
		connection_free(connection);
	else
		*accepted = connection;
	return err == -EAGAIN || err == -ECONNABORTED ? 0 : err;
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
	/* Its hello may wait in a call that we cannot accept. */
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
	const uint32_t hellos = vb_load(&fabric_page->hellos);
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
		if (connection->peer && hellos != hellos_reviewed)
			peer_allow_more_time(connection->peer);
		if (is_hopeless(connection))
			hang_up(connection);
		else if (connection->starved)
			serve(connection);
	}
	hellos_reviewed = hellos;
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
	uint32_t hellos;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&attending);
	is_attending = true;
	hellos = vb_load_acquire(&fabric_page->hellos);
	shortage = 0;
	for (; events < VB_MAX_CHANNELS && epoll_wait(sockets.fd, &event, 1, 0) > 0; events++) {
		if (event.data.ptr == &listener)
			on_caller();
		else if (event.data.ptr == &timer)
			review();
		else
			serve(event.data.ptr);
	}
	vb_store_release(&hellos_seen, hellos);
	is_attending = false;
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
	if (vb_load(&fabric_page->hellos) != vb_load_acquire(&hellos_seen) && !is_attending &&
	    vb_fds_intact() && attend())
		reactor_wake();
}

static int dial(struct connection *connection, uint32_t member)
{
	char name[VB_CLAIM_FILE_BYTES];

	if (!has_room_for_socket())
		return -EMFILE;
	connection->socket = new_socket();
	if (connection->socket < 0)
		return -errno;
	vb_claim_file(VB_CLAIM_BLOCK, member, name);
	return vb_connect_at(connection->socket, fabric_inner_dir(), name);
}

struct peer *rendezvous_connect(uint32_t member)
{
	struct connection *connection = connection_create(true);
	int err;

	if (!connection)
		return NULL;
	err = dial(connection, member) ?: handshake_begin(connection, member);
	/* Last, because from then on only attend() may free the connection. */
	err = err ?: connection_watch(connection);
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
	unlinkat(fabric_inner_dir(), name, 0);
	err = vb_bind_at(listener, fabric_inner_dir(), name);
	if (err)
		return err;
	/* Whoever has come as far as the directory may call. */
	if (fabric_chmod(vb_fabric_dir(), fabric_inner_dir(), name, S_IFSOCK | 0666) ||
	    listen(listener, VB_MAX_CHANNELS))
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
