// SPDX-License-Identifier: BSD-2-Clause
/*
 * Datagram rsockets, each a UD QP. A bound one listens on its port, so that senders can ask for
 * its QP number by SIDR. Every datagram begins with its sender's address.
 */
#include <stdlib.h>

#include "device/hca/adapter.h"
#include "rdmacm/rsocket/rsocket.h"

enum {
	GRH_SIZE = 40,
	MAX_MTU = 4096,
	ROUTES = 64,
	BATCH = 32,
	ASK_TIMEOUT_MS = 2000,
};

/* The port may have passed to another socket since we asked. */
#define ROUTE_LIFETIME (250 * VB_MSEC)
#define RECEIVE_ID (UINT64_C(1) << 63)

struct header {
	union ibv_gid host;
	__be16 port;
	uint8_t unused[6];
};

struct buffer {
	uint8_t grh[GRH_SIZE];
	struct header header;
	uint8_t data[MAX_MTU - sizeof(struct header)];
};

struct route {
	union cm_address address;
	union ibv_gid source;
	struct ibv_ah *ah;
	uint32_t qpn, qkey;
	uint64_t expires;
};

/* A sender's question for a route, which the attendant takes through its steps. */
struct inquiry {
	struct rs_slot *slot;
	uint64_t serial;
	/* Under the slot's lock. */
	int status; /* -EINPROGRESS until it is over */
	struct route route;
};

struct arrival {
	uint32_t index, length;
};

struct rs_datagrams {
	struct buffer *incoming, *outgoing;
	uint64_t posted, completed;
	struct route routes[ROUTES];
	uint64_t arrived, consumed;
	struct arrival arrivals[]; /* a ring */
};

static int post_receive(struct rsocket *socket, uint32_t index)
{
	struct ibv_sge sge = { (uintptr_t)&socket->datagrams->incoming[index],
			       sizeof(struct buffer), socket->mr->lkey };
	struct ibv_recv_wr request = { .wr_id = RECEIVE_ID | index, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	return -ibv_post_recv(socket->qp, &request, &bad);
}

static int move_qp(struct rsocket *socket, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1, .qkey = RDMA_UDP_QKEY };

	return -ibv_modify_qp(socket->qp, &attr, IBV_QP_STATE | mask);
}

int rs_datagram_open(struct rsocket *socket)
{
	size_t sends = socket->options.sq_size, receives = socket->options.rq_size;
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_UD,
		.cap = { .max_send_wr = sends, .max_recv_wr = receives },
	};

	socket->datagrams =
		calloc(1, sizeof(struct rs_datagrams) + receives * sizeof(struct arrival));
	if (!socket->datagrams)
		return vb_refuse(ENOMEM, "no memory for a datagram rsocket");

	int error = rs_create_queues(socket, &attr, (sends + receives) * sizeof(struct buffer));

	if (error)
		return error;
	socket->datagrams->incoming = socket->memory;
	socket->datagrams->outgoing = socket->datagrams->incoming + receives;
	error = move_qp(socket, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	for (uint32_t i = 0; i < receives && !error; i++)
		error = post_receive(socket, i);
	if (!error)
		error = move_qp(socket, IBV_QPS_RTR, 0);
	if (!error)
		error = move_qp(socket, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	/* Those who sleep on the socket have yet to arm its CQ. */
	rs_wake_sleepers(socket->slot);
	return error ? error : inner_result(rdma_listen(socket->id, 0));
}

static int ensure_bound(struct rsocket *socket)
{
	return socket->qp ? 0 : rs_bind(socket, &socket->local);
}

static bool datagram_event(struct rsocket *socket, const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		rdma_accept(event->id, &(struct rdma_conn_param){ .qp_num = socket->qp->qp_num });
	return false;
}

static int datagram_connect(struct rsocket *socket, const union cm_address *address)
{
	int error = ensure_bound(socket);

	if (error)
		return error;
	socket->peer = *address;
	socket->state = RS_CONNECTED;
	return 0;
}

static union cm_address sender_of(const struct rsocket *socket, const struct header *header)
{
	union cm_address address = {};

	address.family = socket->family;
	cm_address_set_host(&address, &header->host);
	cm_address_set_port(&address, be16toh(header->port));
	return address;
}

static void take_arrival(struct rsocket *socket, const struct ibv_wc *wc)
{
	struct rs_datagrams *datagrams = socket->datagrams;
	uint32_t index = (uint32_t)wc->wr_id;
	const struct header *header = &datagrams->incoming[index].header;
	/* This host's addresses are many names of one peer, so the port alone tells a stranger. */
	bool stranger = socket->state == RS_CONNECTED &&
			be16toh(header->port) != cm_address_port(&socket->peer);

	if (wc->byte_len < offsetof(struct buffer, data) || stranger)
		post_receive(socket, index);
	else
		datagrams->arrivals[datagrams->arrived++ % socket->options.rq_size] =
			(struct arrival){ index, wc->byte_len - offsetof(struct buffer, data) };
}

static bool datagram_progress(struct rsocket *socket)
{
	struct ibv_wc wc[BATCH];
	bool any = false;
	int count;

	do {
		count = ibv_poll_cq(socket->cq, BATCH, wc);
		for (int i = 0; i < count; i++) {
			if (wc[i].status != IBV_WC_SUCCESS)
				socket->error = EIO;
			if (!(wc[i].wr_id & RECEIVE_ID))
				socket->datagrams->completed++;
			else if (wc[i].status == IBV_WC_SUCCESS)
				take_arrival(socket, &wc[i]);
		}
		any |= count > 0;
	} while (count == BATCH);
	return any;
}

static ssize_t datagram_receive(struct rsocket *socket, struct rs_transfer *transfer)
{
	struct rs_datagrams *datagrams = socket->datagrams;

	if (!socket->qp || datagrams->arrived == datagrams->consumed)
		return socket->error ? -socket->error : socket->read_shut ? 0 : -EAGAIN;

	struct arrival arrival = datagrams->arrivals[datagrams->consumed % socket->options.rq_size];
	const struct buffer *buffer = &datagrams->incoming[arrival.index];
	size_t length = vb_min(arrival.length, rs_cursor_left(&transfer->data));

	rs_cursor_write(&transfer->data, buffer->data, length);
	transfer->address = sender_of(socket, &buffer->header);
	transfer->truncated = length < arrival.length;
	if (!(transfer->flags & MSG_PEEK)) {
		datagrams->consumed++;
		post_receive(socket, arrival.index);
	}
	return transfer->flags & MSG_TRUNC ? arrival.length : (ssize_t)length;
}

static int refuse_shut(void)
{
	return vb_refuse(EPIPE, "the rsocket has been shut down for writing");
}

static int take_answer(struct route *route, const struct rdma_cm_event *event)
{
	struct ibv_ah_attr attr = event->param.ud.ah_attr;

	route->qpn = event->param.ud.qp_num;
	route->qkey = event->param.ud.qkey;
	route->source = cm_address_gid((union cm_address *)&event->id->route.addr.src_storage);
	route->ah = ibv_create_ah(event->id->pd, &attr);
	return route->ah ? 0 : -errno;
}

static int go_on_asking(struct route *route, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(event->id, ASK_TIMEOUT_MS) ? -errno : -EINPROGRESS;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return rdma_connect(event->id, NULL) ? -errno : -EINPROGRESS;
	case RDMA_CM_EVENT_ESTABLISHED:
		return take_answer(route, event);
	default:
		return event->status < 0 ? event->status : -ECONNREFUSED;
	}
}

/* The inquiry outlives the event, because destroying its id waits for the acknowledgement. */
void rs_datagram_answer(const struct rdma_cm_event *event)
{
	struct inquiry *inquiry = event->id->context;
	RS_HOLD(inquiry->slot);

	if (inquiry->status != -EINPROGRESS)
		return;
	inquiry->status = go_on_asking(&inquiry->route, event);
	if (inquiry->status != -EINPROGRESS)
		pthread_cond_broadcast(&inquiry->slot->changed);
}

/* 0 if the socket is still there to send, or why not. */
static int check_asker(const struct inquiry *inquiry)
{
	if (inquiry->slot->serial != inquiry->serial)
		return vb_refuse(EBADF, "another thread has closed the rsocket");
	return inquiry->slot->socket->write_shut ? refuse_shut() : 0;
}

/*
 * Asks the destination for its QP, through an id of the moment. Lets go of the lock meanwhile, so
 * the socket may be gone when it fails.
 */
static int ask(struct rsocket *socket, struct inquiry *inquiry)
{
	const uint64_t deadline = vb_now() + ASK_TIMEOUT_MS * VB_MSEC;
	const struct timespec until = { (time_t)(deadline / VB_SEC), (long)(deadline % VB_SEC) };
	struct rs_slot *slot = socket->slot;
	union cm_address source = socket->local;
	struct rdma_cm_id *id;

	if (rdma_create_id(socket->id->channel, &id, inquiry, RDMA_PS_UDP))
		return -errno;
	cm_address_set_port(&source, 0);
	inquiry->status = rdma_resolve_addr(id, &source.generic, &inquiry->route.address.generic,
					    ASK_TIMEOUT_MS)
				  ? -errno
				  : -EINPROGRESS;
	while (inquiry->status == -EINPROGRESS && slot->serial == inquiry->serial &&
	       !socket->write_shut && vb_now() < deadline)
		pthread_cond_timedwait(&slot->changed, &slot->lock, &until);
	if (inquiry->status == -EINPROGRESS)
		inquiry->status = -ETIMEDOUT;

	/* The attendant may need the lock before it acknowledges. */
	pthread_mutex_unlock(&slot->lock);
	rdma_destroy_id(id);
	pthread_mutex_lock(&slot->lock);
	return check_asker(inquiry) ?: inquiry->status;
}

static bool same_address(const union cm_address *a, const union cm_address *b)
{
	union ibv_gid host_a = cm_address_gid(a), host_b = cm_address_gid(b);

	return cm_address_port(a) == cm_address_port(b) &&
	       memcmp(&host_a, &host_b, sizeof(host_a)) == 0;
}

/* The route to @address, or else the oldest one, made over to it. NULL while that is in use. */
static struct route *find_route(struct rs_datagrams *datagrams, const union cm_address *address)
{
	struct route *oldest = datagrams->routes;

	for (struct route *route = oldest; route < datagrams->routes + ROUTES; route++) {
		if (route->address.family && same_address(&route->address, address))
			return route;
		if (route->expires < oldest->expires)
			oldest = route;
	}
	if (oldest->ah && datagrams->posted != datagrams->completed)
		return NULL;
	if (oldest->ah)
		ibv_destroy_ah(oldest->ah);
	*oldest = (struct route){ .address = *address };
	return oldest;
}

/* As after ask(), the socket may be gone when it fails. */
static int refresh_route(struct rsocket *socket, struct route *route)
{
	struct inquiry inquiry = { .slot = socket->slot,
				   .serial = socket->slot->serial,
				   .route.address = route->address };
	int error = ask(socket, &inquiry);
	struct route fresh = inquiry.route;

	if (!error && !same_address(&route->address, &fresh.address))
		error = -EAGAIN;

	struct ibv_ah *spare = fresh.ah;

	if (!error) {
		/* The old handle is as good as the new, and requests may be using it. */
		if (route->ah)
			fresh.ah = route->ah;
		else
			spare = NULL;
		fresh.expires = vb_now() + ROUTE_LIFETIME;
		*route = fresh;
	}
	if (spare)
		ibv_destroy_ah(spare);
	return error;
}

static bool has_room(const struct rsocket *socket)
{
	return socket->datagrams->posted - socket->datagrams->completed <
	       (uint64_t)socket->options.sq_size;
}

static int post_datagram(struct rsocket *socket, const struct route *route, struct rs_cursor *data,
			 size_t length)
{
	struct rs_datagrams *datagrams = socket->datagrams;
	struct buffer *buffer = &datagrams->outgoing[datagrams->posted % socket->options.sq_size];
	struct ibv_sge sge = { (uintptr_t)&buffer->header, sizeof(buffer->header) + length,
			       socket->mr->lkey };
	struct ibv_send_wr *bad, request = {
		.opcode = IBV_WR_SEND,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.ud = { route->ah, route->qpn, route->qkey },
	};

	if (!has_room(socket))
		return -EAGAIN;
	buffer->header.host = route->source;
	buffer->header.port = htobe16(cm_address_port(&socket->local));
	rs_cursor_read(data, buffer->data, length);

	int error = -ibv_post_send(socket->qp, &request, &bad);

	datagrams->posted += !error;
	return error;
}

static int check_sending(struct rsocket *socket, const union cm_address *address, size_t length)
{
	/* A longer one would fail the QP. */
	const size_t most = vb_mtu_bytes(vb_port_mtu(vb_first_port())) - sizeof(struct header);

	if (!address->family)
		return vb_refuse(EDESTADDRREQ,
				 "the rsocket is not connected, and no address is given");
	if (address->family != socket->family)
		return vb_refuse(EAFNOSUPPORT, "the address has family %d, and the rsocket has %d",
				 address->family, socket->family);
	if (length > most)
		return vb_refuse(EMSGSIZE, "%zu bytes are too many: a datagram carries %zu", length,
				 most);
	return socket->write_shut ? refuse_shut() : ensure_bound(socket);
}

static ssize_t datagram_send(struct rsocket *socket, struct rs_transfer *transfer)
{
	const union cm_address *address =
		transfer->address.family ? &transfer->address : &socket->peer;
	bool connected = socket->state == RS_CONNECTED;
	size_t length = rs_cursor_left(&transfer->data);
	int error = check_sending(socket, address, length);

	if (error)
		return error;

	struct route *route = find_route(socket->datagrams, address);

	if (!route)
		return -EAGAIN;
	if (vb_now() >= route->expires)
		error = refresh_route(socket, route);
	if (!error)
		error = post_datagram(socket, route, &transfer->data, length);
	/* As with UDP, only a connected socket hears that nobody is there. */
	if (error == -ETIMEDOUT || (error == -ECONNREFUSED && !connected))
		error = 0;
	return error ? error : (ssize_t)length;
}

static short datagram_poll(struct rsocket *socket)
{
	int ready = socket->error ? POLLERR : 0;

	if (socket->qp && socket->datagrams->arrived != socket->datagrams->consumed)
		ready |= POLLIN;
	if (socket->read_shut)
		ready |= POLLIN | POLLRDHUP | (socket->write_shut ? POLLHUP : 0);
	if (!socket->qp || has_room(socket) || socket->write_shut)
		ready |= POLLOUT;
	return (short)ready;
}

static void datagram_release(struct rsocket *socket)
{
	for (int i = 0; socket->datagrams && i < ROUTES; i++)
		if (socket->datagrams->routes[i].ah)
			ibv_destroy_ah(socket->datagrams->routes[i].ah);
	free(socket->datagrams);
}

const struct rs_ops rs_datagram_ops = {
	.progress = datagram_progress,
	.poll = datagram_poll,
	.send = datagram_send,
	.receive = datagram_receive,
	.connect = datagram_connect,
	.event = datagram_event,
	.release = datagram_release,
};
