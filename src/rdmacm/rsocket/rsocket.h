/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rsockets: sockets over RDMA, built on the public verbs and rdma_cm calls.
 *
 * An rsocket's descriptor is that of its completion channel. Data moves inside the program's own
 * calls; one thread, the attendant, answers the connection manager for all rsockets. Nothing
 * blocks under a socket's lock: an operation gives -EAGAIN, and its caller waits in rs_poll().
 */
#ifndef VB_RDMACM_RSOCKET_RSOCKET_H
#define VB_RDMACM_RSOCKET_RSOCKET_H

#include <pthread.h>
#include <rdma/rsocket.h>
#include <sys/uio.h>

#include "rdmacm/objects.h"
#include "util/clock.h"

struct rsocket;
struct rs_epoll;

/* What a descriptor stands for. Slots are never freed, so that a lock needs no reference. */
struct rs_slot {
	pthread_mutex_t lock;
	struct rsocket *socket;
	struct rs_epoll *epoll;
	/*
	 * Tells what the slot holds from all that had the number before; 0 for an ordinary
	 * descriptor. A call that waits keeps it, so that it never goes on with another socket. An
	 * epoll instance gets a new one with each change of its interests.
	 */
	uint64_t serial;
	/* The descriptor is open but not the program's: it waits for raccept(), or is being closed.
	 */
	bool hidden;
	struct vb_list sleepers; /* of struct rs_sleeper */
	pthread_cond_t changed;	 /* for a thread that waits under the lock */
};

/* A thread in rs_poll(), which another may have to wake because it took the completions. */
struct rs_sleeper {
	struct vb_list link;
	struct rs_slot *slot;
	int alarm; /* an eventfd */
};

/* The program's buffers, and how far a transfer has come. */
struct rs_cursor {
	const struct iovec *iov;
	size_t count, offset;
};

struct rs_transfer {
	struct rs_cursor data;
	int flags;
	union cm_address address; /* of a datagram's other end, or zeros */
	bool whole;		  /* the call is not content with a part */
	bool truncated;
	off_t target; /* riowrite() */
};

/* All under the socket's lock. */
struct rs_ops {
	/* Takes the completions. Returns whether there were any. */
	bool (*progress)(struct rsocket *socket);
	short (*poll)(struct rsocket *socket);
	ssize_t (*send)(struct rsocket *socket, struct rs_transfer *transfer);
	ssize_t (*receive)(struct rsocket *socket, struct rs_transfer *transfer);
	int (*connect)(struct rsocket *socket, const union cm_address *address);
	/* On the attendant. Returns false if the id of a request is to be destroyed. */
	bool (*event)(struct rsocket *socket, const struct rdma_cm_event *event);
	/* Frees what the type added, after the QP and the id are gone. With no lock. */
	void (*release)(struct rsocket *socket);
};

enum rs_state {
	RS_NEW,
	RS_LISTENING,
	RS_CONNECTING, /* by rconnect() */
	RS_ACCEPTING,
	RS_CONNECTED,
	RS_DISCONNECTED,
	RS_FAILED, /* to connect */
};

/* An accepted socket inherits these. */
struct rs_options {
	int send_buffer, receive_buffer;
	int sq_size, rq_size, inline_size, iomap_size;
	int reuse_address, v6_only, no_delay, oob_inline, tos;
	int keep_alive, keep_idle, keep_interval, keep_count;
	struct linger linger;
	struct timeval send_timeout, receive_timeout;
};

struct rsocket {
	const struct rs_ops *ops;
	struct rs_slot *slot;
	int family, type;
	int status_flags, descriptor_flags;
	struct rs_options options;
	enum rs_state state;
	int error; /* SO_ERROR */
	bool connect_unreported, read_shut, write_shut;
	union cm_address local, peer;
	struct ibv_path_data route;

	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	void *memory; /* all buffers, in one region */
	struct ibv_mr *mr;

	struct vb_list backlog, queued; /* the sockets that wait for raccept(), and a place there */
	unsigned int backlog_length;
	struct rs_stream *stream;
	struct rs_datagrams *datagrams;
};

extern const struct rs_ops rs_stream_ops, rs_datagram_ops;

/* table.c. A thread cannot be cancelled while it holds a slot's lock. */
struct rs_hold {
	struct rs_slot *slot;
	int cancel_state;
};

struct rs_hold rs_hold(struct rs_slot *slot);
void rs_let_go(struct rs_hold *hold);
/* Holds @slot, which may be NULL, to the end of the enclosing block. */
#define RS_HOLD(slot) \
	struct rs_hold rs_held __attribute__((cleanup(rs_let_go), unused)) = rs_hold(slot)
/* Declares @name: the locked rsocket of @fd, or NULL. */
#define RS_SOCKET(name, fd)        \
	RS_HOLD(rs_find_slot(fd)); \
	struct rsocket *name = rs_held.slot && !rs_held.slot->hidden ? rs_held.slot->socket : NULL

struct rs_slot *rs_find_slot(int fd);
int rs_make_slot(int fd, struct rs_slot **slot);
int rs_refuse_descriptor(int fd);
void rs_wake_sleepers(struct rs_slot *slot);
/* Gives the slot a new serial, and wakes its sleepers. */
void rs_renew_slot(struct rs_slot *slot);
/* The channel that the attendant serves, started if need be. */
int rs_attendant_channel(struct rdma_event_channel **channel);

/* socket.c */
/* A socket with a descriptor and no id. It is not in its slot yet. */
int rs_create(int family, int type, struct rsocket **socket);
void rs_publish(struct rsocket *socket, bool hidden);
/* For a socket that is out of its slot. With no lock. */
void rs_destroy(struct rsocket *socket);
int rs_bind(struct rsocket *socket, const union cm_address *address);
/* Checks and copies an address that the program has given. */
int rs_take_address(const struct rsocket *socket, union cm_address *to, const struct sockaddr *from,
		    socklen_t length);
void rs_give_address(const union cm_address *from, struct sockaddr *to, socklen_t *length);
/* Makes the CQ, the region of @bytes and the QP, which is left in RESET. */
int rs_create_queues(struct rsocket *socket, struct ibv_qp_init_attr_ex *attr, size_t bytes);
void rs_progress(struct rsocket *socket);

/* How the caller of one attempt is to go on. */
struct rs_patience {
	uint64_t serial; /* of the slot; 0 until the first attempt */
	bool blocking;
	uint64_t deadline;
};

/*
 * io.c. Begins an attempt on @socket, which may be NULL. The first of a call settles its
 * patience. Returns 0, or -EBADF if @fd is not an rsocket, or not the one that it was.
 */
int rs_begin_attempt(const struct rsocket *socket, int fd, bool receives, int flags,
		     struct rs_patience *patience);
size_t rs_cursor_left(const struct rs_cursor *cursor);
void rs_cursor_read(struct rs_cursor *cursor, void *to, size_t length);
void rs_cursor_write(struct rs_cursor *cursor, const void *from, size_t length);

/* poll.c */
enum {
	/* An event besides poll(2)'s: all that a stream has sent has arrived, or never will. */
	RS_POLL_DRAINED = 0x4000,
};

/*
 * As ppoll(2), with a time of vb_now(). An entry gives POLLNVAL once its slot no longer has the
 * serial that @serials names or, if that is NULL, the one that it had at first.
 */
int rs_poll(struct pollfd *fds, const uint64_t *serials, nfds_t count, uint64_t deadline);
/* The wait of a blocking call: 0, -EAGAIN at the deadline, or -EINTR as SA_RESTART decides. */
int rs_wait(int fd, short events, const struct rs_patience *patience);
uint64_t rs_deadline_after(const struct timeval *time);
/* For a call that begins now, under SO_RCVTIMEO or SO_SNDTIMEO. */
uint64_t rs_deadline_of_option(const struct timeval *timeout);

/* epoll.c. Returns false if @fd is no instance. */
bool rs_epoll_close(int fd);

/* connect.c and datagram.c */
ssize_t rs_stream_iowrite(struct rsocket *socket, struct rs_transfer *transfer);
int rs_datagram_open(struct rsocket *socket);
/* On the attendant: an event of the id through which a sender asks for its destination's QP. */
void rs_datagram_answer(const struct rdma_cm_event *event);

#endif
