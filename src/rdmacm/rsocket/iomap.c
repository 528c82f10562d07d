// SPDX-License-Identifier: BSD-2-Clause
/* Buffers that a stream's peer may write into directly, by an offset that the program chooses. */
#include <stdlib.h>

#include "rdmacm/rsocket/stream.h"

void rs_iomap_tell(struct rsocket *socket)
{
	struct rs_stream *stream = socket->stream;

	for (uint32_t i = 0; i < stream->iomap_size; i++) {
		struct rs_mapping *mapping = &stream->mappings[i];
		struct rs_note note = { .type = htobe32(RS_NOTE_MAPPING),
					.mapping.index = htobe32(i) };

		if (!mapping->untold)
			continue;
		if (!rs_stream_has_credit(socket))
			return;
		if (mapping->mr) {
			note.mapping.rkey = htobe32(mapping->mr->rkey);
			note.mapping.offset = htobe64(mapping->offset);
			note.mapping.address = htobe64((uintptr_t)mapping->mr->addr);
			note.mapping.length = htobe64(mapping->mr->length);
		}
		rs_stream_send_note(socket, &note);
		mapping->untold = false;
	}
	stream->mappings_untold = false;
}

void rs_iomap_learn(struct rs_stream *stream, const struct rs_note *note)
{
	uint32_t index = be32toh(note->mapping.index);

	if (index < stream->iomap_size)
		stream->targets[index] = (struct rs_target){
			.offset = be64toh(note->mapping.offset),
			.address = be64toh(note->mapping.address),
			.length = be64toh(note->mapping.length),
			.rkey = be32toh(note->mapping.rkey),
		};
}

static void deregister_all(struct rs_mapping *mappings, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (mappings[i].mr)
			ibv_dereg_mr(mappings[i].mr);
	free(mappings);
}

void rs_iomap_release(struct rs_stream *stream)
{
	deregister_all(stream->mappings, stream->iomap_size);
	deregister_all(stream->local_mappings, stream->local_mapping_count);
	free(stream->targets);
}

/* The mapping of this buffer, or for NULL a free one. */
static struct rs_mapping *find(struct rs_mapping *mappings, size_t count, const void *buffer,
			       size_t length)
{
	for (size_t i = 0; i < count; i++) {
		const struct ibv_mr *mr = mappings[i].mr;

		if (buffer ? mr && mr->addr == buffer && mr->length == length : !mr)
			return &mappings[i];
	}
	return NULL;
}

static struct rs_mapping *free_local_mapping(struct rs_stream *stream)
{
	size_t count = stream->local_mapping_count;
	struct rs_mapping *mapping = find(stream->local_mappings, count, NULL, 0);

	if (mapping)
		return mapping;
	mapping = reallocarray(stream->local_mappings, count + 1, sizeof(*mapping));
	if (!mapping)
		return NULL;
	stream->local_mappings = mapping;
	stream->local_mapping_count++;
	return memset(&mapping[count], 0, sizeof(*mapping));
}

static int check_stream(const struct rsocket *socket)
{
	if (!socket->stream || socket->state == RS_CONNECTING || socket->state == RS_FAILED)
		return vb_refuse(EINVAL, "only a connected stream has mappings");
	return 0;
}

static void announce(struct rsocket *socket, struct rs_mapping *mapping)
{
	mapping->untold = socket->stream->mappings_untold = true;
	rs_progress(socket);
}

static off_t map(struct rsocket *socket, void *buffer, size_t length, int prot, off_t offset)
{
	struct rs_stream *stream = socket->stream;
	bool remote = prot & PROT_WRITE;
	int error = check_stream(socket);

	if (error)
		return error;
	if (prot & ~PROT_WRITE || offset < -1)
		return vb_refuse(
			EINVAL, "prot must be PROT_WRITE or PROT_NONE, and the offset at least -1");

	struct rs_mapping *mapping = remote ? find(stream->mappings, stream->iomap_size, NULL, 0)
					    : free_local_mapping(stream);

	if (!mapping)
		return vb_refuse(ENOMEM,
				 "all %u mappings are in use: set RDMA_IOMAPSIZE before connecting",
				 stream->iomap_size);
	mapping->mr = ibv_reg_mr(socket->pd, buffer, length,
				 IBV_ACCESS_LOCAL_WRITE | (remote ? IBV_ACCESS_REMOTE_WRITE : 0));
	if (!mapping->mr)
		return -errno;
	mapping->offset = offset == -1 ? (uintptr_t)buffer : (uint64_t)offset;
	if (remote)
		announce(socket, mapping);
	return (off_t)mapping->offset;
}

off_t riomap(int fd, void *buf, size_t len, int prot, int flags, off_t offset)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	(void)flags; /* none is defined */
	return posix_result(socket ? map(socket, buf, len, prot, offset)
				   : rs_refuse_descriptor(fd));
}

static int unmap(struct rsocket *socket, const void *buffer, size_t length)
{
	struct rs_stream *stream = socket->stream;
	int error = check_stream(socket);

	if (error)
		return error;

	struct rs_mapping *remote = find(stream->mappings, stream->iomap_size, buffer, length);
	struct rs_mapping *mapping =
		remote ? remote
		       : find(stream->local_mappings, stream->local_mapping_count, buffer, length);

	if (!buffer || !mapping)
		return vb_refuse(EINVAL, "the %zu bytes at %p are not mapped", length, buffer);
	ibv_dereg_mr(mapping->mr);
	mapping->mr = NULL;
	if (remote)
		announce(socket, mapping);
	return 0;
}

int riounmap(int fd, void *buf, size_t len)
{
	VB_CALL();
	RS_SOCKET(socket, fd);

	return cm_result(socket ? unmap(socket, buf, len) : rs_refuse_descriptor(fd));
}

ssize_t rs_stream_iowrite(struct rsocket *socket, struct rs_transfer *transfer)
{
	if (socket->type != SOCK_STREAM)
		return vb_refuse(EINVAL, "only a connected stream has mappings");

	size_t left = rs_cursor_left(&transfer->data);
	int error = rs_stream_check_sending(socket);

	if (error || !left)
		return error;
	for (uint32_t i = 0; i < socket->stream->iomap_size; i++) {
		const struct rs_target *target = &socket->stream->targets[i];
		uint64_t start = (uint64_t)transfer->target - target->offset;

		if (start >= target->length)
			continue;

		size_t length = rs_stream_write(
			socket, &transfer->data, vb_min(left, target->length - start),
			IBV_WR_RDMA_WRITE, target->address + start, target->rkey);

		transfer->target += (off_t)length;
		return length ? (ssize_t)length : -EAGAIN;
	}
	return vb_refuse(EINVAL, "the peer has mapped nothing at offset %#llx",
			 (unsigned long long)transfer->target);
}
