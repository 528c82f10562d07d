// SPDX-License-Identifier: BSD-2-Clause
/* A ring between two processes. */
#include "link/shm/ring.h"

#include "util/bulk_copy.h"

#include <sys/mman.h>

enum {
	ACK_SLOTS = 32,	 /* kept free of other packets */
	SLOTS_AHEAD = 8, /* that the writer has ready in its cache */
	NO_ROOM = -1,
};

_Static_assert(sizeof(struct ring_slot) == 128, "a slot is a pair of cache lines");
_Static_assert(offsetof(struct ring_slot, data) + 8 <= 64, "8 bytes share the header's line");

void ring_writer_init(struct ring_writer *writer, struct ring *ring)
{
	*writer = (struct ring_writer){ .ring = ring, .data_size = RING_MIN_DATA };
}

bool ring_refresh(struct ring_writer *writer)
{
	/* The reader's position, before we overwrite what it has read. */
	const uint32_t consumed = vb_load_acquire(&writer->ring->consumed);

	if (consumed == writer->consumed || writer->produced - consumed > RING_SLOTS)
		return false;
	writer->consumed = consumed;
	return true;
}

void ring_trim(struct ring_writer *writer, uint32_t data_limit)
{
	uint32_t size = writer->data_size;

	while (size > vb_max(data_limit, RING_MIN_DATA))
		size /= 2;
	if (size == writer->data_size)
		return;
	ring_refresh(writer);
	if (writer->consumed != writer->produced)
		return;
	madvise(writer->ring->data + size, writer->data_size - size, MADV_REMOVE);
	writer->data_size = size;
	writer->data_head = 0;
}

/* The head never catches up with the tail from behind, so that equal means empty. */
static int32_t find_data(struct ring_writer *writer, uint32_t size)
{
	const uint32_t head = writer->data_head;
	const uint32_t tail = writer->consumed == writer->produced
				      ? head
				      : writer->data_before[writer->consumed % RING_SLOTS];

	if (head < tail)
		return head + size < tail ? (int32_t)head : NO_ROOM;
	if (head + size <= writer->data_size)
		return (int32_t)head;
	return size < tail ? 0 : NO_ROOM;
}

static void *reserve_data(struct ring_writer *writer, uint32_t length, uint32_t data_limit)
{
	const uint32_t size = vb_align(length, RING_DATA_ALIGNMENT);
	int32_t offset = find_data(writer, size);

	if (offset == NO_ROOM && ring_refresh(writer))
		offset = find_data(writer, size);
	if (offset == NO_ROOM && writer->data_size * 2 <= data_limit) {
		writer->data_size *= 2;
		offset = find_data(writer, size);
	}
	if (offset == NO_ROOM)
		return NULL;
	writer->data_reserved = offset;
	vb_bulk_stream_into(writer->ring->data + offset,
			    writer->stores.streaming && length >= STORE_CHOICE_MIN_BYTES ? length
											 : 0);
	return writer->ring->data + offset;
}

void *ring_reserve(struct ring_writer *writer, uint32_t length, bool acknowledgement,
		   uint32_t data_limit)
{
	const uint32_t slots = RING_SLOTS - (acknowledgement ? 0 : ACK_SLOTS);

	if (unlikely(writer->produced - writer->consumed >= slots)) {
		ring_refresh(writer);
		if (writer->produced - writer->consumed >= slots)
			return NULL;
	}
	if (length <= RING_SLOT_DATA)
		return ring_slot(writer->ring, writer->produced)->data;
	return reserve_data(writer, length, data_limit);
}

void ring_commit(struct ring_writer *writer, const struct vb_header *header)
{
	struct ring_slot *slot = ring_slot(writer->ring, writer->produced);

	writer->data_before[writer->produced % RING_SLOTS] = writer->data_head;
	if (header->length > RING_SLOT_DATA) {
		if (header->length >= STORE_CHOICE_MIN_BYTES)
			store_choice_count(&writer->stores, header->length);
		vb_bulk_stream_into(NULL, 0);
		slot->data_offset = writer->data_reserved;
		writer->data_head =
			writer->data_reserved + vb_align(header->length, RING_DATA_ALIGNMENT);
	}
	slot->header = *header;
	/* The packet, before the sequence word that shows it. */
	vb_store_release(&slot->sequence, ++writer->produced);
	/* The next, for a reply that follows an ACK; and one ahead, for a stream. */
	vb_prefetch_for_write(ring_slot(writer->ring, writer->produced + 1));
	vb_prefetch_for_write(ring_slot(writer->ring, writer->produced + SLOTS_AHEAD));
}

/* A buggy peer scribbles, so nothing read here may lead outside the ring. */
static void read_slot(struct ring *ring, const struct ring_slot *slot, struct vb_packet *packet)
{
	uint32_t offset;

	packet->header = slot->header;
	packet->payload = slot->data;
	if (packet->header.length <= RING_SLOT_DATA)
		return;
	offset = *(const volatile uint32_t *)&slot->data_offset;
	if (likely((uint64_t)offset + packet->header.length <= RING_MAX_DATA))
		packet->payload = ring->data + offset;
	else
		packet->header = (struct vb_header){ .op = VB_OPS };
}

unsigned int ring_peek(struct ring_reader *reader, struct vb_packet *packets, unsigned int max)
{
	struct ring *ring = vb_load_acquire(&reader->ring);
	const uint32_t first = vb_load(&reader->consumed);
	unsigned int count = 0;

	/* A batch holds its room until it is over, so it ends after a packet's worth of bulk. */
	for (uint64_t bytes = 0; ring && count < max && bytes < RING_MAX_PAYLOAD; count++) {
		if (!ring_has(ring, first + count))
			break;
		read_slot(ring, ring_slot(ring, first + count), &packets[count]);
		bytes += packets[count].header.length;
	}
	return count;
}

bool ring_consume(struct ring_reader *reader, unsigned int count)
{
	struct ring *ring = vb_load(&reader->ring);
	const uint32_t consumed = vb_load(&reader->consumed) + count;

	vb_store_release(&reader->consumed, consumed);
	/* Our reads of the packets, before the writer reuses their room. */
	vb_store_release(&ring->consumed, consumed);
	/* That position, before the writer's flag: it sets the flag, fences, and reads the
	 * position. */
	vb_full_fence();
	return vb_load(&ring->stalled);
}
