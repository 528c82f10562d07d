// SPDX-License-Identifier: BSD-2-Clause
/* The writer's side of a ring. */
#include "link/shm/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/bulk_copy.h"

enum {
	ACK_SLOTS = 32,	 /* kept free of other packets */
	SLOTS_AHEAD = 8, /* that the writer has ready in its cache */
	NO_ROOM = -1,
};

_Static_assert(sizeof(struct vb_header) == 48, "write_header() has every field");

void ring_writer_init(struct ring_writer *writer, struct ring *ring, uint32_t slots,
		      uint32_t data_size)
{
	*writer = (struct ring_writer){ .ring = ring,
					.slot_mask = slots - 1,
					.data_size = data_size };
	vb_store(&ring->slot_mask, writer->slot_mask);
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

bool ring_is_empty(struct ring_writer *writer)
{
	ring_refresh(writer);
	return writer->consumed == writer->produced;
}

/* Only whole pages. Older kernels refuse to populate, to no harm. */
static void advise(void *start, void *end, int advice)
{
	const uintptr_t page = getpagesize(), first = vb_align((uintptr_t)start, page);
	const int errno_before = errno;

	if (first + page <= (uintptr_t)end)
		madvise(vb_pointer(first), ((uintptr_t)end - first) & -page, advice);
	errno = errno_before;
}

void ring_resize_data(struct ring_writer *writer, uint32_t size)
{
	uint8_t *const data = writer->ring->data;

	/* One call in place of a fault for each page. */
	advise(data + writer->data_size, data + size, MADV_POPULATE_WRITE);
	advise(data + size, data + writer->data_size, MADV_REMOVE);
	if (size < writer->data_size)
		writer->data_head = 0;
	writer->data_size = size;
}

void ring_resize_slots(struct ring_writer *writer, uint32_t slots)
{
	struct ring *ring = writer->ring;

	writer->slot_mask = slots - 1;
	/* The next packet's sequence word has it released. */
	vb_store(&ring->slot_mask, writer->slot_mask);
	advise(ring->slots + slots, ring->slots + RING_SLOTS, MADV_REMOVE);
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

static VB_NOINLINE void *reserve_data(struct ring_writer *writer, uint32_t length)
{
	const uint32_t size = vb_align(length, RING_DATA_ALIGNMENT);
	int32_t offset;
	bool streams;

	offset = find_data(writer, size);
	if (offset == NO_ROOM && ring_refresh(writer))
		offset = find_data(writer, size);
	if (offset == NO_ROOM)
		return NULL;
	writer->data_reserved = offset;
	streams = length >= STORE_CHOICE_MIN_BYTES && store_choice_begin(&writer->stores);
	vb_bulk_stream_into(writer->ring->data + offset, streams ? length : 0);
	return writer->ring->data + offset;
}

VB_INLINE void *ring_reserve(struct ring_writer *writer, uint32_t length, bool acknowledgement)
{
	const uint32_t slots = writer->slot_mask + 1 - (acknowledgement ? 0 : ACK_SLOTS);

	if (unlikely(writer->produced - writer->consumed >= slots)) {
		ring_refresh(writer);
		if (writer->produced - writer->consumed >= slots)
			return NULL;
	}
	if (length <= RING_SLOT_DATA)
		return ring_slot_ahead(writer, 0)->data;
	return reserve_data(writer, length);
}

static VB_NOINLINE void commit_data(struct ring_writer *writer, struct ring_slot *slot,
				    uint32_t length)
{
	if (length >= STORE_CHOICE_MIN_BYTES)
		store_choice_end(&writer->stores, length);
	vb_bulk_stream_into(NULL, 0);
	slot->data_offset = writer->data_reserved;
	slot->streamed = length >= STORE_CHOICE_MIN_BYTES && writer->stores.streaming;
	writer->data_head = writer->data_reserved + vb_align(length, RING_DATA_ALIGNMENT);
}

/* Field by field, as it was just built: wider loads would wait for those stores to finish. */
static VB_INLINE void write_header(struct vb_header *to, const struct vb_header *from, bool compact)
{
	to->op = from->op;
	to->service = from->service;
	to->flags = from->flags;
	to->mtu = from->mtu;
	to->psn = from->psn;
	to->ends = from->ends;
	to->length = from->length;
	to->pkey = from->pkey;
	to->imm = from->imm;
	if (compact)
		return;
	to->va = from->va;
	to->key = from->key;
	to->total = from->total;
	to->connection = from->connection;
}

VB_INLINE void ring_commit(struct ring_writer *writer, const struct vb_header *header,
			   unsigned int flags)
{
	struct ring_slot *slot = ring_slot_ahead(writer, 0);
	uint32_t piggyback = writer->piggyback;

	writer->data_before[writer->produced % RING_SLOTS] = writer->data_head;
	if (header->length > RING_SLOT_DATA)
		commit_data(writer, slot, header->length);
	if (piggyback && writer->piggyback_ends != header->ends) {
		piggyback |= PIGGYBACK_OF_OTHERS;
		slot->piggyback_ends = writer->piggyback_ends;
	}
	writer->piggyback = 0;
	slot->marks = piggyback | flags;
	write_header(&slot->header, header, flags & SLOT_COMPACT);
	/* The packet, before the sequence word that shows it. */
	vb_store_release(&slot->sequence, ++writer->produced);
	/* Not for a reply: its reader looks at the next slot, and would have to fetch it. */
	if (flags & SLOT_IN_STREAM)
		vb_prefetch_for_write(ring_slot_ahead(writer, SLOTS_AHEAD));
}

VB_INLINE bool ring_leave_piggyback(struct ring_writer *writer, uint64_t ends, uint32_t psn)
{
	if (writer->piggyback && writer->piggyback_ends != ends)
		return false;
	writer->piggyback_ends = ends;
	writer->piggyback = PIGGYBACK_VALID |
			    (++writer->piggyback_serial << 24 & PIGGYBACK_SERIAL) |
			    (psn & VB_PSN_MASK);
	/* The slot that repeated the last piggyback, before these QPs: see ring_reader.c. */
	vb_store_release(&writer->ring->piggyback_ends, ends);
	/* The QPs, and the data that was placed, before the piggybacked ACK. */
	vb_store_release(&writer->ring->piggyback,
			 (uint64_t)writer->produced << 32 | writer->piggyback);
	return true;
}
