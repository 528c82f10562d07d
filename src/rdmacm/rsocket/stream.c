// SPDX-License-Identifier: BSD-2-Clause
/* The data path of stream rsockets. */
#include "rdmacm/rsocket/stream.h"

#include <stdlib.h>

enum {
	BATCH = 32,
	/* So that the two sides copy at the same time. */
	MAX_WRITE = 32 << 10,
	MAX_PEER_IOMAPS = 1 << 16,
};

/* A send's wr_id is its bytes of the outbox; a receive's is this and its index. */
#define RECEIVE_ID (UINT64_C(1) << 63)

static uint32_t receive_count(const struct rsocket *socket)
{
	return socket->options.rq_size + RS_SPARE_REQUESTS;
}

static uint32_t send_queue_size(const struct rsocket *socket)
{
	return socket->options.sq_size + RS_SPARE_REQUESTS;
}

int rs_stream_create(struct rsocket *socket, struct rs_greeting *greeting)
{
	const struct rs_options *options = &socket->options;
	size_t notes = vb_align(receive_count(socket) * sizeof(struct rs_note), 64);
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = send_queue_size(socket),
			 .max_recv_wr = receive_count(socket),
			 .max_inline_data = vb_max(options->inline_size, sizeof(struct rs_note)) },
	};
	struct rs_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return vb_refuse(ENOMEM, "no memory for a stream");
	socket->stream = stream;

	int error = rs_create_queues(socket, &attr,
				     notes + options->receive_buffer + options->send_buffer);

	if (error)
		return error;
	stream->notes = socket->memory;
	stream->ring = (char *)socket->memory + notes;
	stream->ring_size = options->receive_buffer;
	stream->outbox = stream->ring + stream->ring_size;
	stream->outbox_size = options->send_buffer;
	*greeting = (struct rs_greeting){
		.protocol = htobe32(RS_PROTOCOL),
		.ring_size = htobe32(stream->ring_size),
		.ring_address = htobe64((uintptr_t)stream->ring),
		.rkey = htobe32(socket->mr->rkey),
		.credits = htobe32(options->rq_size),
		.iomap_size = htobe32(options->iomap_size),
	};
	return 0;
}

int rs_stream_meet(struct rsocket *socket, const struct rdma_conn_param *param)
{
	struct rs_stream *stream = socket->stream;
	struct rs_greeting greeting;

	memcpy(&greeting, param->private_data, sizeof(greeting));
	if (be32toh(greeting.protocol) != RS_PROTOCOL || !greeting.ring_size ||
	    be32toh(greeting.iomap_size) > MAX_PEER_IOMAPS)
		return vb_refuse(EPROTO, "the peer is not one of Verbatim's rsockets");
	stream->peer_size = be32toh(greeting.ring_size);
	stream->peer_address = be64toh(greeting.ring_address);
	stream->peer_rkey = be32toh(greeting.rkey);
	stream->credits = be32toh(greeting.credits);

	uint32_t iomaps = vb_max(socket->options.iomap_size, be32toh(greeting.iomap_size));

	if (!iomaps)
		return 0;
	stream->mappings = calloc(iomaps, sizeof(*stream->mappings));
	stream->targets = calloc(iomaps, sizeof(*stream->targets));
	if (!stream->mappings || !stream->targets)
		return vb_refuse(ENOMEM, "no memory for %u mappings", iomaps);
	stream->iomap_size = iomaps;
	return 0;
}

static int post_receive(struct rsocket *socket, uint32_t index)
{
	struct ibv_sge sge = { (uintptr_t)&socket->stream->notes[index], sizeof(struct rs_note),
			       socket->mr->lkey };
	struct ibv_recv_wr request = { .wr_id = RECEIVE_ID | index, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	return -ibv_post_recv(socket->qp, &request, &bad);
}

int rs_stream_post_receives(struct rsocket *socket)
{
	int error = 0;

	for (uint32_t i = 0; i < receive_count(socket) && !error; i++)
		error = post_receive(socket, i);
	return error;
}

static void post_send(struct rsocket *socket, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;

	if (ibv_post_send(socket->qp, request, &bad))
		rs_stream_break(socket);
	else
		socket->stream->requests++;
}

void rs_stream_send_note(struct rsocket *socket, const struct rs_note *note)
{
	if (be32toh(note->type) == RS_NOTE_MAPPING)
		socket->stream->credits--;
	post_send(socket, &(struct ibv_send_wr){
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE,
				  .sg_list = &(struct ibv_sge){ (uintptr_t)note, sizeof(*note), 0 },
				  .num_sge = 1,
			  });
}

bool rs_stream_has_credit(const struct rsocket *socket)
{
	return socket->state == RS_CONNECTED && socket->stream->credits &&
	       socket->stream->requests < (uint32_t)socket->options.sq_size;
}

static void tell_window(struct rsocket *socket)
{
	struct rs_stream *stream = socket->stream;
	uint64_t bytes = stream->consumed - stream->told_consumed;

	if (bytes < stream->ring_size / RS_WINDOW_PARTS &&
	    stream->untold_messages < (uint32_t)socket->options.rq_size / RS_WINDOW_PARTS)
		return;
	if (socket->state != RS_CONNECTED || stream->requests == send_queue_size(socket) ||
	    (stream->end_arrived && !stream->iomap_size))
		return;
	rs_stream_send_note(socket,
			    &(struct rs_note){
				    .type = htobe32(RS_NOTE_WINDOW),
				    .window = { htobe32(stream->untold_messages), htobe32(bytes) },
			    });
	stream->told_consumed = stream->consumed;
	stream->untold_messages = 0;
}

/* There is one end, so it too may use a spare request. */
static void tell_end(struct rsocket *socket)
{
	struct rs_stream *stream = socket->stream;

	if (!socket->write_shut || stream->end_sent || socket->state != RS_CONNECTED ||
	    stream->requests == send_queue_size(socket))
		return;
	stream->end_sent = true;
	rs_stream_send_note(socket, &(struct rs_note){ .type = htobe32(RS_NOTE_END) });
}

/* Returns false if the peer has broken the protocol. */
static bool take_message(struct rs_stream *stream, const struct ibv_wc *wc)
{
	const struct rs_note *note = &stream->notes[wc->wr_id & ~RECEIVE_ID];

	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
		if (be32toh(wc->imm_data) >
		    stream->ring_size - (stream->arrived - stream->consumed))
			return false;
		stream->arrived += be32toh(wc->imm_data);
		stream->untold_messages++;
		return true;
	}
	switch (be32toh(note->type)) {
	case RS_NOTE_WINDOW:
		stream->credits += be32toh(note->window.messages);
		stream->peer_consumed += be32toh(note->window.bytes);
		return stream->peer_consumed <= stream->written;
	case RS_NOTE_END:
		stream->end_arrived = true;
		return true;
	case RS_NOTE_MAPPING:
		rs_iomap_learn(stream, note);
		stream->untold_messages++;
		return true;
	default:
		return false;
	}
}

static void take_completion(struct rsocket *socket, const struct ibv_wc *wc)
{
	struct rs_stream *stream = socket->stream;
	bool good = wc->status == IBV_WC_SUCCESS;

	if (!(wc->wr_id & RECEIVE_ID)) {
		stream->requests--;
		stream->completed += wc->wr_id;
	} else if (good) {
		good = take_message(stream, wc) && post_receive(socket, (uint32_t)wc->wr_id) == 0;
		/* Data may overtake the RTU. Closing must then disconnect, and not reject. */
		if (socket->state == RS_ACCEPTING) {
			socket->state = RS_CONNECTED;
			vb_cm_data_arrived(to_id(socket->id)->cm);
		}
	}
	if (!good)
		rs_stream_break(socket);
}

static bool stream_progress(struct rsocket *socket)
{
	struct ibv_wc wc[BATCH];
	bool any = false;
	int count;

	do {
		count = ibv_poll_cq(socket->cq, BATCH, wc);
		for (int i = 0; i < count; i++)
			take_completion(socket, &wc[i]);
		any |= count > 0;
	} while (count == BATCH);

	if (socket->stream->mappings_untold)
		rs_iomap_tell(socket);
	tell_window(socket);
	tell_end(socket);
	return any;
}

static size_t outbox_room(const struct rs_stream *stream)
{
	return stream->outbox_size - (stream->posted - stream->completed);
}

static size_t peer_room(const struct rs_stream *stream)
{
	return stream->peer_size - (stream->written - stream->peer_consumed);
}

size_t rs_stream_write(struct rsocket *socket, struct rs_cursor *data, size_t length,
		       enum ibv_wr_opcode opcode, uint64_t address, uint32_t rkey)
{
	struct rs_stream *stream = socket->stream;
	size_t start = stream->posted % stream->outbox_size;

	length = vb_min(vb_min(length, MAX_WRITE),
			vb_min(outbox_room(stream), stream->outbox_size - start));
	/* A mapping is known to the peer before the data that follows it. */
	if (!length || !rs_stream_has_credit(socket) || stream->mappings_untold)
		return 0;

	struct ibv_sge sge = { (uintptr_t)stream->outbox + start, length, socket->mr->lkey };

	rs_cursor_read(data, stream->outbox + start, length);
	stream->posted += length;
	post_send(socket, &(struct ibv_send_wr){
				  .wr_id = length,
				  .opcode = opcode,
				  .send_flags = length <= (size_t)socket->options.inline_size
							? IBV_SEND_INLINE
							: 0,
				  .imm_data = htobe32(length),
				  .sg_list = &sge,
				  .num_sge = 1,
				  .wr.rdma = { address, rkey },
			  });
	return length;
}

static int check_connected(struct rsocket *socket)
{
	int error = socket->error;

	socket->error = 0;
	if (error)
		return -error;
	if (socket->state == RS_NEW || socket->state == RS_LISTENING || socket->state == RS_FAILED)
		return vb_refuse(ENOTCONN, "the rsocket is not connected");
	return 0;
}

int rs_stream_check_sending(struct rsocket *socket)
{
	int error = check_connected(socket);

	if (error)
		return error;
	if (socket->write_shut)
		return vb_refuse(EPIPE, "the rsocket has been shut down for writing");
	if (socket->state == RS_DISCONNECTED)
		return vb_refuse(ECONNRESET, "the peer has closed the connection");
	return socket->state == RS_CONNECTED ? 0 : -EAGAIN;
}

static ssize_t stream_send(struct rsocket *socket, struct rs_transfer *transfer)
{
	struct rs_stream *stream = socket->stream;
	size_t left = rs_cursor_left(&transfer->data);
	int error = rs_stream_check_sending(socket);

	if (error || !left)
		return error;

	size_t start = stream->written % stream->peer_size;
	size_t length = vb_min(left, vb_min(peer_room(stream), stream->peer_size - start));

	length = rs_stream_write(socket, &transfer->data, length, IBV_WR_RDMA_WRITE_WITH_IMM,
				 stream->peer_address + start, stream->peer_rkey);
	if (!length)
		return -EAGAIN;
	stream->written += length;
	stream->credits--;
	return (ssize_t)length;
}

static bool at_end(const struct rsocket *socket)
{
	return socket->read_shut || socket->state == RS_DISCONNECTED ||
	       (socket->stream && socket->stream->end_arrived);
}

static ssize_t stream_receive(struct rsocket *socket, struct rs_transfer *transfer)
{
	struct rs_stream *stream = socket->stream;
	size_t wanted = rs_cursor_left(&transfer->data);
	int error = check_connected(socket);

	if (error || !wanted)
		return error;
	if (!stream || stream->arrived == stream->consumed)
		return at_end(socket) ? 0 : -EAGAIN;

	size_t length = vb_min(wanted, stream->arrived - stream->consumed);
	size_t start = stream->consumed % stream->ring_size;
	size_t first = vb_min(length, stream->ring_size - start);

	rs_cursor_write(&transfer->data, stream->ring + start, first);
	rs_cursor_write(&transfer->data, stream->ring, length - first);
	transfer->address = socket->peer;
	if (!(transfer->flags & MSG_PEEK)) {
		stream->consumed += length;
		tell_window(socket);
	}
	return (ssize_t)length;
}

static short stream_poll(struct rsocket *socket)
{
	const short over = POLLIN | POLLOUT | POLLRDHUP | POLLHUP | RS_POLL_DRAINED;
	const struct rs_stream *stream = socket->stream;
	int ready = 0;

	switch (socket->state) {
	case RS_NEW:
		return POLLOUT | POLLHUP;
	case RS_LISTENING:
		if (socket->read_shut)
			return POLLIN | POLLHUP;
		return socket->backlog_length || socket->error ? POLLIN : 0;
	case RS_CONNECTING:
		return 0;
	case RS_FAILED:
		return over | POLLERR;
	case RS_DISCONNECTED:
		/* The peer's close may overtake a reader, who would stop at POLLHUP. */
		if (stream->arrived != stream->consumed && !socket->write_shut)
			return over & ~POLLHUP;
		return over;
	default:
		break;
	}
	if (stream->arrived != stream->consumed)
		ready |= POLLIN;
	if (at_end(socket))
		ready |= POLLIN | POLLRDHUP | (socket->write_shut ? POLLHUP : 0);
	if (socket->write_shut || (rs_stream_has_credit(socket) && outbox_room(stream) &&
				   peer_room(stream) && !stream->mappings_untold))
		ready |= POLLOUT;
	if (stream->end_sent && !stream->requests)
		ready |= RS_POLL_DRAINED;
	return (short)ready;
}

static void stream_release(struct rsocket *socket)
{
	if (socket->stream)
		rs_iomap_release(socket->stream);
	free(socket->stream);
}

const struct rs_ops rs_stream_ops = {
	.progress = stream_progress,
	.poll = stream_poll,
	.send = stream_send,
	.receive = stream_receive,
	.connect = rs_stream_connect,
	.event = rs_stream_event,
	.release = stream_release,
};
