// SPDX-License-Identifier: BSD-2-Clause
/* An rsocket's life: from rsocket(), through binding and connecting, to rclose(). */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "rdmacm/rs.h"

/* How long closing waits for a peer that has stopped, unless SO_LINGER says. */
#define DEFAULT_LINGER (30 * VB_SEC)

static const struct rs_options default_options = {
	.send_buffer = 128 << 10,
	.receive_buffer = 128 << 10,
	.sq_size = 384,
	.rq_size = 384,
	.inline_size = 64,
	.keep_idle = 7200,
	.keep_interval = 75,
	.keep_count = 9,
};

int rs_create(int family, int type, struct rsocket **result)
{
	static _Atomic uint64_t serial;
	struct rsocket *socket = calloc(1, sizeof(*socket));

	if (!socket)
		return vb_refuse(ENOMEM, "no memory for an rsocket");
	socket->ops = type == SOCK_STREAM ? &rs_stream_ops : &rs_datagram_ops;
	socket->serial = ++serial;
	socket->family = socket->local.family = family;
	socket->type = type;
	socket->options = default_options;
	vb_list_init(&socket->backlog);
	vb_list_init(&socket->queued);

	socket->channel = ibv_create_comp_channel(shared_device()->context);

	int error = socket->channel ? rs_make_slot(socket->channel->fd, &socket->slot) : -errno;

	if (error) {
		rs_destroy(socket);
		return error;
	}
	fcntl(socket->channel->fd, F_SETFL, O_NONBLOCK);
	*result = socket;
	return 0;
}

void rs_publish(struct rsocket *socket)
{
	RS_HOLD(socket->slot);

	socket->slot->socket = socket;
}

void rs_destroy(struct rsocket *socket)
{
	/* Our QP falls silent before the peer hears of it, and the attendant lets go after that. */
	if (socket->qp)
		ibv_destroy_qp(socket->qp);
	if (socket->id)
		rdma_destroy_id(socket->id);
	socket->ops->release(socket);
	if (socket->mr)
		ibv_dereg_mr(socket->mr);
	free(socket->memory);
	if (socket->cq)
		ibv_destroy_cq(socket->cq);
	if (socket->channel)
		ibv_destroy_comp_channel(socket->channel);
	free(socket);
}

int rs_create_queues(struct rsocket *socket, struct ibv_qp_init_attr *attr, size_t bytes)
{
	const struct shared_device *device = shared_device();
	int entries = (int)(attr->cap.max_send_wr + attr->cap.max_recv_wr);

	socket->memory = calloc(1, bytes);
	if (!socket->memory)
		return vb_refuse(ENOMEM, "no memory for an rsocket's %zu bytes of buffers", bytes);
	socket->mr =
		ibv_reg_mr(device->pd, socket->memory, bytes,
			   IBV_ACCESS_LOCAL_WRITE |
				   (socket->type == SOCK_STREAM ? IBV_ACCESS_REMOTE_WRITE : 0));
	if (socket->mr)
		socket->cq = ibv_create_cq(device->context, entries, NULL, socket->channel, 0);
	if (!socket->cq)
		return -errno;
	attr->send_cq = attr->recv_cq = socket->cq;
	attr->sq_sig_all = 1;
	attr->cap.max_send_sge = attr->cap.max_recv_sge = 1;
	socket->qp = ibv_create_qp(device->pd, attr);
	return socket->qp ? 0 : -errno;
}

void rs_progress(struct rsocket *socket)
{
	if (socket->qp && socket->ops->progress(socket))
		rs_wake_sleepers(socket->slot);
}

static int open_socket(int family, int type, int protocol)
{
	int flags = type & (SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct rdma_event_channel *channel;
	struct rsocket *socket;

	type &= ~flags;
	if ((family != AF_INET && family != AF_INET6 && family != AF_IB) ||
	    (type != SOCK_STREAM && type != SOCK_DGRAM) ||
	    (family == AF_IB && type == SOCK_DGRAM) ||
	    (protocol && protocol != (type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP)))
		return vb_refuse(EOPNOTSUPP,
				 "there is no rsocket of family %d, type %d and protocol %d",
				 family, type, protocol);

	int error = device_open();

	if (!error)
		error = rs_attendant_channel(&channel);
	if (!error)
		error = rs_create(family, type, &socket);
	if (error)
		return error;
	if (rdma_create_id(channel, &socket->id, socket,
			   type == SOCK_STREAM ? RDMA_PS_TCP : RDMA_PS_UDP)) {
		error = -errno;
		rs_destroy(socket);
		return error;
	}
	socket->status_flags = flags & SOCK_NONBLOCK ? O_NONBLOCK : 0;
	socket->descriptor_flags = flags & SOCK_CLOEXEC ? FD_CLOEXEC : 0;
	rs_publish(socket);
	return socket->channel->fd;
}

int rsocket(int domain, int type, int protocol)
{
	VB_CALL();

	return cm_result(open_socket(domain, type, protocol));
}

int rs_take_address(const struct rsocket *socket, union cm_address *to, const struct sockaddr *from,
		    socklen_t length)
{
	if (!from || length < sizeof(sa_family_t) || length < vb_cm_address_length(from))
		return vb_refuse(EINVAL, "the address is NULL, or longer than its length of %u",
				 length);
	if (from->sa_family != socket->family)
		return vb_refuse(EAFNOSUPPORT, "the address has family %d, and the rsocket has %d",
				 from->sa_family, socket->family);
	return vb_cm_address_copy(to, from, "the address");
}

void rs_give_address(const union cm_address *from, struct sockaddr *to, socklen_t *length)
{
	socklen_t whole = vb_cm_address_length(&from->generic);

	if (!to || !length)
		return;
	memcpy(to, from, vb_min(whole, *length));
	*length = whole;
}

int rs_bind(struct rsocket *socket, const union cm_address *address)
{
	if (rdma_bind_addr(socket->id, (struct sockaddr *)&address->generic))
		return -errno;
	memcpy(&socket->local, rdma_get_local_addr(socket->id), sizeof(socket->local));
	return socket->type == SOCK_DGRAM ? rs_datagram_open(socket) : 0;
}

int rbind(int fd, const struct sockaddr *addr, socklen_t addrlen)
{
	VB_CALL();
	RS_SOCKET(socket, fd);
	union cm_address address;
	int error = socket ? rs_take_address(socket, &address, addr, addrlen)
			   : rs_refuse_descriptor(fd);

	return cm_result(error ? error : rs_bind(socket, &address));
}

static int start_listening(struct rsocket *socket, int backlog)
{
	if (socket->type != SOCK_STREAM)
		return vb_refuse(EOPNOTSUPP, "a datagram rsocket does not listen");
	if (socket->state == RS_LISTENING)
		return 0;

	int error = cm_address_port(&socket->local) ? 0 : rs_bind(socket, &socket->local);

	if (!error)
		error = inner_result(rdma_listen(socket->id, backlog));
	if (!error)
		socket->state = RS_LISTENING;
	return error;
}

int rlisten(int fd, int backlog)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	return cm_result(socket ? start_listening(socket, backlog) : rs_refuse_descriptor(fd));
}

static int try_accept(int fd, struct sockaddr *address, socklen_t *length,
		      struct rs_patience *patience)
{
	RS_SOCKET(socket, fd);

	if (!socket)
		return rs_refuse_descriptor(fd);
	if (socket->state != RS_LISTENING || socket->read_shut)
		return vb_refuse(EINVAL, "the rsocket is not listening");
	rs_learn_patience(socket, &socket->options.receive_timeout, 0, patience);
	if (vb_list_empty(&socket->backlog))
		return -EAGAIN;

	struct rsocket *accepted = vb_list_first(&socket->backlog, struct rsocket, queued);

	vb_list_remove(&accepted->queued);
	socket->backlog_length--;
	rs_give_address(&accepted->peer, address, length);
	return accepted->channel->fd;
}

int raccept(int fd, struct sockaddr *addr, socklen_t *addrlen)
{
	VB_CALL();
	struct rs_patience patience = {};
	int result;

	while ((result = try_accept(fd, addr, addrlen, &patience)) == -EAGAIN &&
	       patience.blocking) {
		result = rs_wait(fd, POLLIN, patience.deadline);
		if (result)
			break;
	}
	return cm_result(result);
}

static int try_connect(int fd, const struct sockaddr *given, socklen_t length,
		       struct rs_patience *patience)
{
	RS_SOCKET(socket, fd);
	union cm_address address;

	if (!socket)
		return rs_refuse_descriptor(fd);

	int error = rs_take_address(socket, &address, given, length);

	rs_learn_patience(socket, &socket->options.send_timeout, 0, patience);
	return error ? error : socket->ops->connect(socket, &address);
}

int rconnect(int fd, const struct sockaddr *addr, socklen_t addrlen)
{
	VB_CALL();
	struct rs_patience patience = {};
	int error = try_connect(fd, addr, addrlen, &patience);

	while ((error == -EINPROGRESS || error == -EALREADY) && patience.blocking) {
		int waited = rs_wait(fd, POLLOUT, patience.deadline);

		/* After a time-out, the attempt goes on as if the rsocket did not block. */
		if (waited)
			return cm_result(waited == -EAGAIN ? error : waited);
		error = try_connect(fd, addr, addrlen, &patience);
	}
	return cm_result(error);
}

static int shut_down(struct rsocket *socket, int how)
{
	if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
		return vb_refuse(EINVAL, "how is %d, not SHUT_RD, SHUT_WR or SHUT_RDWR", how);
	if (socket->state == RS_NEW || socket->state == RS_CONNECTING || socket->state == RS_FAILED)
		return vb_refuse(ENOTCONN, "the rsocket is not connected");
	socket->read_shut |= how != SHUT_WR;
	socket->write_shut |= how != SHUT_RD;
	rs_progress(socket);
	rs_wake_sleepers(socket->slot);
	return 0;
}

int rshutdown(int fd, int how)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	return cm_result(socket ? shut_down(socket, how) : rs_refuse_descriptor(fd));
}

/* Returns until when closing @fd may wait for its data to arrive, or 0. */
static uint64_t begin_closing(int fd)
{
	RS_SOCKET(socket, fd);

	if (!socket || !socket->stream || socket->state == RS_CONNECTING)
		return 0;
	socket->read_shut = socket->write_shut = true;
	if (socket->options.linger.l_onoff)
		return vb_now() + (uint32_t)socket->options.linger.l_linger * VB_SEC;
	return vb_now() + DEFAULT_LINGER;
}

static struct rs_slot empty_slot(struct rs_slot *slot)
{
	RS_HOLD(slot);
	struct rs_slot contents = { .socket = slot->socket, .epoll = slot->epoll };

	slot->socket = NULL;
	slot->epoll = NULL;
	rs_wake_sleepers(slot);
	return contents;
}

static int close_descriptor(int fd)
{
	struct rs_slot *slot = rs_find_slot(fd);
	uint64_t deadline = begin_closing(fd);
	struct rsocket *waiting;

	while (deadline && rs_wait(fd, RS_POLL_DRAINED, deadline) == -EINTR)
		;

	struct rs_slot contents = slot ? empty_slot(slot) : (struct rs_slot){};

	if (contents.epoll) {
		rs_epoll_destroy(contents.epoll);
		return 0;
	}
	if (!contents.socket)
		return rs_refuse_descriptor(fd);
	vb_list_for_each_safe(waiting, &contents.socket->backlog, queued)
		rs_destroy(empty_slot(waiting->slot).socket);
	rs_destroy(contents.socket);
	return 0;
}

int rclose(int fd)
{
	VB_CALL();
	RS_HOLD(NULL);

	return cm_result(close_descriptor(fd));
}

int rgetsockname(int fd, struct sockaddr *addr, socklen_t *addrlen)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	if (!socket)
		return cm_result(rs_refuse_descriptor(fd));
	rs_give_address(&socket->local, addr, addrlen);
	return 0;
}

int rgetpeername(int fd, struct sockaddr *addr, socklen_t *addrlen)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	if (!socket)
		return cm_result(rs_refuse_descriptor(fd));
	if (socket->state < RS_ACCEPTING || socket->state == RS_FAILED)
		return cm_result(vb_refuse(ENOTCONN, "the rsocket is not connected"));
	rs_give_address(&socket->peer, addr, addrlen);
	return 0;
}
