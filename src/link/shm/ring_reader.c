// SPDX-License-Identifier: BSD-2-Clause
/* The reader's side of a ring. */
#include "link/shm/ring.h"
#include "util/bulk_copy.h"

enum {
	EARLY_BYTES = 1024,
	BATCH_BYTES = 128 << 10,
};

#define PIGGYBACK_BITS (PIGGYBACK_VALID | PIGGYBACK_SERIAL | VB_PSN_MASK)

static void expand(const struct ring_slot *slot, struct vb_packet *packet)
{
	packet->header.va = packet->header.connection = packet->header.key = 0;
	packet->header.total = packet->header.length;
	packet->payload = slot->compact_data;
}

/* A buggy peer scribbles, so nothing read here may lead outside the ring. */
static void read_slot(struct ring *ring, const struct ring_slot *slot, struct vb_packet *packet)
{
	uint32_t offset;

	packet->header = slot->header;
	packet->payload = slot->data;
	if (packet->header.length <= RING_SLOT_DATA) {
		if (slot->marks & SLOT_COMPACT)
			expand(slot, packet);
		return;
	}
	vb_bulk_expect_cold(slot->streamed);
	offset = *(const volatile uint32_t *)&slot->data_offset;
	if (likely((uint64_t)offset + packet->header.length <= RING_MAX_DATA))
		packet->payload = ring->data + offset;
	else
		packet->header = (struct vb_header){ .op = VB_OPS };
}

static void read_piggyback(struct ring_reader *reader, uint64_t piggyback, uint64_t ends,
			   struct vb_packet *packet)
{
	vb_store(&reader->last_piggyback, piggyback);
	*packet = (struct vb_packet){
		.header.op = VB_OP_ACK,
		.header.service = VB_SERVICE_RC,
		.header.flags = VB_FIRST | VB_LAST,
		.header.syndrome = VB_SYNDROME_ACK,
		.header.ends = ends,
		.header.psn = piggyback & VB_PSN_MASK,
	};
}

/* Returns 1 if the slot repeats a piggybacked ACK that we had not seen. */
static unsigned int peek_repeated(struct ring_reader *reader, const struct ring_slot *slot,
				  uint32_t index, struct vb_packet *packet)
{
	const uint64_t piggyback = (uint64_t)index << 32 | (slot->marks & PIGGYBACK_BITS);

	if (!(slot->marks & PIGGYBACK_VALID) || piggyback == vb_load(&reader->last_piggyback))
		return 0;
	read_piggyback(reader, piggyback,
		       slot->marks & PIGGYBACK_OF_OTHERS ? slot->piggyback_ends : slot->header.ends,
		       packet);
	return 1;
}

static unsigned int peek_piggyback(struct ring_reader *reader, struct ring *ring, uint32_t index,
				   struct vb_packet *packet)
{
	const uint64_t piggyback = ring_new_piggyback(reader, ring, index);
	/* The QPs, before the slot: if they are a later piggyback's, the slot is there. */
	const uint64_t ends = vb_load_acquire(&ring->piggyback_ends);

	if (!piggyback || ring_has(ring, index))
		return 0;
	read_piggyback(reader, piggyback, ends, packet);
	return 1;
}

/* The payload is on its way here while the device looks for its place. */
static void fetch_early(const struct vb_packet *packet)
{
	const uint32_t length = vb_min(packet->header.length, EARLY_BYTES);

	for (uint32_t at = 0; at < length; at += VB_CACHE_LINE)
		__builtin_prefetch(packet->payload + vb_min(at + VB_CACHE_LINE, length) - 1);
}

VB_INLINE unsigned int ring_peek(struct ring_reader *reader, struct vb_packet *packets,
				 unsigned int max)
{
	struct ring *ring = vb_load_acquire(&reader->ring);
	const uint32_t first = vb_load(&reader->consumed);
	uint32_t index = first;
	unsigned int count = 0;
	uint64_t bytes = 0;
	uint32_t marks = 0;

	if (unlikely(!ring))
		return 0;
	/* A batch holds its room until it is over, so it ends after so much bulk. */
	for (; count + 2 <= max && bytes < BATCH_BYTES && ring_has(ring, index); index++) {
		const struct ring_slot *slot = ring_slot(ring, index);

		marks = slot->marks;
		count += peek_repeated(reader, slot, index, &packets[count]);
		read_slot(ring, slot, &packets[count]);
		if (unlikely(packets[count].header.service & VB_SERVICE_TIMED)) {
			packets[count].arrives = ring->arrivals[index % RING_SLOTS];
			reader->timed = true;
		}
		fetch_early(&packets[count]);
		bytes += packets[count++].header.length;
	}
	reader->peeked = index - first;
	reader->peeked_bytes = bytes;
	reader->caught_up = count + 2 <= max && bytes < BATCH_BYTES && (marks & SLOT_IN_STREAM);
	return count ?: peek_piggyback(reader, ring, index, packets);
}

bool ring_consume(struct ring_reader *reader)
{
	struct ring *ring = vb_load(&reader->ring);
	const uint32_t consumed = vb_load(&reader->consumed) + reader->peeked;

	if (!reader->peeked)
		return false;
	vb_store_release(&reader->consumed, consumed);
	/* Our reads of the packets, before the writer reuses their room. */
	vb_store_release(&ring->consumed, consumed);
	/* That position, before the writer's flag: it sets the flag, fences, and reads this. */
	vb_full_fence();
	return vb_load(&ring->stalled);
}
