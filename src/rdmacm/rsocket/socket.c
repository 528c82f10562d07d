// SPDX-License-Identifier: BSD-2-Clause
/* An rsocket's life: from rsocket(), through binding and connecting, to rclose(). */
#include <fcntl.h>
#include <stdlib.h>

#include "rdmacm/rsocket/rsocket.h"
#include "verbs/driver.h"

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
	struct rsocket *socket = calloc(1, sizeof(*socket));

	if (!socket)
		return vb_refuse(ENOMEM, "no memory for an rsocket");
	socket->ops = type == SOCK_STREAM ? &rs_stream_ops : &rs_datagram_ops;
	socket->family = socket->local.family = family;
	socket->type = type;
	socket->options = default_options;
	vb_list_init(&socket->backlog);
	vb_list_init(&socket->queued);

	struct shared_device *first;
	int error = shared_device(NULL, &first);

	if (!error) {
		socket->pd = first->pd;
		socket->channel = ibv_create_comp_channel(first->context);
		error = socket->channel ? rs_make_slot(socket->channel->fd, &socket->slot) : -errno;
	}
	if (error) {
		rs_destroy(socket);
		return error;
	}
	fcntl(socket->channel->fd, F_SETFL, O_NONBLOCK);
	*result = socket;
	return 0;
}

void rs_publish(struct rsocket *socket, bool hidden)
{
	RS_HOLD(socket->slot);

	socket->slot->socket = socket;
	socket->slot->hidden = hidden;
	rs_renew_slot(socket->slot);
}

/* In one step, because the number may be another descriptor's at once. */
static void close_channel(struct rsocket *socket)
{
	RS_HOLD(socket->slot);

	ibv_destroy_comp_channel(socket->channel);
	if (socket->slot) {
		socket->slot->serial = 0;
		socket->slot->hidden = false;
	}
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
		close_channel(socket);
	free(socket);
}

int rs_create_queues(struct rsocket *socket, struct ibv_qp_init_attr_ex *attr, size_t bytes)
{
	/* Datagrams come and go by whichever port the peer's address leads to. */
	struct vb_udata udata = { .all_ports = socket->type == SOCK_DGRAM };
	int entries = (int)(attr->cap.max_send_wr + attr->cap.max_recv_wr);

	/* The channel is the socket's descriptor, and so is older than its choice of an adapter. */
	socket->pd = socket->id->pd ?: socket->pd;
	socket->channel->context = socket->pd->context;
	socket->memory = calloc(1, bytes);
	if (!socket->memory)
		return vb_refuse(ENOMEM, "no memory for an rsocket's %zu bytes of buffers", bytes);
	socket->mr =
		ibv_reg_mr(socket->pd, socket->memory, bytes,
			   IBV_ACCESS_LOCAL_WRITE |
				   (socket->type == SOCK_STREAM ? IBV_ACCESS_REMOTE_WRITE : 0));
	if (socket->mr)
		socket->cq = ibv_create_cq(socket->pd->context, entries, NULL, socket->channel, 0);
	if (!socket->cq)
		return -errno;
	attr->send_cq = attr->recv_cq = socket->cq;
	attr->sq_sig_all = 1;
	attr->cap.max_send_sge = attr->cap.max_recv_sge = 1;
	attr->comp_mask = IBV_QP_INIT_ATTR_PD;
	attr->pd = socket->pd;
	socket->qp = vb_verbs_create_qp(socket->pd->context, attr, &udata);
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

	const int fd = socket->channel->fd;

	rs_publish(socket, false);
	return fd;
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

static int hand_over(struct rsocket *accepted, struct sockaddr *address, socklen_t *length)
{
	RS_HOLD(accepted->slot);

	vb_list_remove(&accepted->queued);
	accepted->slot->hidden = false;
	rs_give_address(&accepted->peer, address, length);
	return accepted->channel->fd;
}

static int try_accept(int fd, struct sockaddr *address, socklen_t *length,
		      struct rs_patience *patience)
{
	RS_SOCKET(socket, fd);
	int error = rs_begin_attempt(socket, fd, true, 0, patience);

	if (error)
		return error;
	if (socket->state != RS_LISTENING || socket->read_shut)
		return vb_refuse(EINVAL, "the rsocket is not listening");
	if (socket->backlog_length) {
		socket->backlog_length--;
		return hand_over(vb_list_first(&socket->backlog, struct rsocket, queued), address,
				 length);
	}
	error = socket->error;
	socket->error = 0;
	return error ? vb_refuse(error, "a connection was refused: %s", strerror(error)) : -EAGAIN;
}

int raccept(int fd, struct sockaddr *addr, socklen_t *addrlen)
{
	VB_CALL();
	struct rs_patience patience = {};
	int result;

	while ((result = try_accept(fd, addr, addrlen, &patience)) == -EAGAIN &&
	       patience.blocking) {
		result = rs_wait(fd, POLLIN, &patience);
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
	int error = rs_begin_attempt(socket, fd, false, 0, patience);

	if (!error)
		error = rs_take_address(socket, &address, given, length);
	return error ? error : socket->ops->connect(socket, &address);
}

int rconnect(int fd, const struct sockaddr *addr, socklen_t addrlen)
{
	VB_CALL();
	struct rs_patience patience = {};
	int error = try_connect(fd, addr, addrlen, &patience);

	while ((error == -EINPROGRESS || error == -EALREADY) && patience.blocking) {
		int waited = rs_wait(fd, POLLOUT, &patience);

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

	/* As in Linux's inet_shutdown(), an attempt to connect ends, and even a refusal has effect.
	 */
	const bool unconnected = socket->state == RS_NEW || socket->state == RS_FAILED;

	if (socket->state == RS_CONNECTING) {
		if (socket->qp)
			rdma_reject(socket->id, NULL, 0);
		socket->state = RS_FAILED;
		socket->error = ECONNRESET;
	} else if (!unconnected || socket->type == SOCK_DGRAM) {
		socket->read_shut |= how != SHUT_WR;
		socket->write_shut |= how != SHUT_RD;
		rs_progress(socket);
	}
	rs_wake_sleepers(socket->slot);
	return unconnected ? vb_refuse(ENOTCONN, "the rsocket is not connected") : 0;
}

int rshutdown(int fd, int how)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	return cm_result(socket ? shut_down(socket, how) : rs_refuse_descriptor(fd));
}

/*
 * Takes @fd from the program, which ends the calls that wait on it. Returns its socket or NULL, and
 * leaves in @linger until when closing may wait for the data to arrive.
 */
static struct rsocket *begin_closing(int fd, struct rs_patience *linger)
{
	RS_SOCKET(socket, fd);

	if (!socket)
		return NULL;
	socket->slot->hidden = true;
	rs_renew_slot(socket->slot);
	if (!socket->stream || socket->state == RS_CONNECTING)
		return socket;

	const struct linger *option = &socket->options.linger;

	socket->read_shut = socket->write_shut = true;
	linger->serial = socket->slot->serial;
	linger->deadline =
		vb_now() + (option->l_onoff ? (uint32_t)option->l_linger * VB_SEC : DEFAULT_LINGER);
	return socket;
}

/* From here on, the attendant leaves the socket alone. */
static struct rsocket *unpublish(struct rsocket *socket)
{
	RS_HOLD(socket->slot);

	socket->slot->socket = NULL;
	return socket;
}

static int close_descriptor(int fd)
{
	struct rs_patience linger = {};
	struct rsocket *waiting, *socket = begin_closing(fd, &linger);

	if (!socket)
		return rs_epoll_close(fd) ? 0 : rs_refuse_descriptor(fd);
	while (linger.serial && rs_wait(fd, RS_POLL_DRAINED, &linger) == -EINTR)
		;
	unpublish(socket);
	vb_list_for_each_safe(waiting, &socket->backlog, queued)
		rs_destroy(unpublish(waiting));
	rs_destroy(socket);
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
