/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A ring carries packets one way between two processes. Each has a slot, which holds its header
 * and a short payload; a longer payload lies in the data area. A slot carries its own sequence
 * word, so that a short packet costs the reader one cache line and no shared index.
 */
#ifndef VB_LINK_SHM_RING_H
#define VB_LINK_SHM_RING_H

#include "link/packet.h"
#include "link/shm/store_choice.h"
#include "util/barrier.h"
#include "util/compiler.h"

enum {
	RING_SLOTS = 512,
	RING_SLOT_DATA = 72,
	RING_DATA_ALIGNMENT = 128,
	RING_MAX_PAYLOAD = 32 << 10,
	RING_MIN_DATA = 128 << 10,
	RING_MAX_DATA = 1 << 20,
};

struct ring_slot {
	VB_CACHE_ALIGNED _Atomic uint32_t sequence; /* of the packet, counted from 1 */
	uint32_t data_offset;
	struct vb_header header;
	uint8_t data[RING_SLOT_DATA];
};

/* The shared memory. Its geometry is constant, so that neither side can misstate it. */
struct ring {
	/* Written by the reader. */
	VB_CACHE_ALIGNED _Atomic uint32_t consumed;
	VB_CACHE_ALIGNED _Atomic uint64_t visitor; /* see shm/direct.c */
	_Atomic bool visitor_wrote;

	/* Written by the writer. */
	VB_CACHE_ALIGNED _Atomic bool stalled; /* it waits for room */
	uint64_t guard;			       /* see shm/direct.c */

	struct ring_slot slots[RING_SLOTS];
	_Alignas(4096) uint8_t data[RING_MAX_DATA];
};

struct ring_writer {
	struct ring *ring;
	uint32_t produced;
	uint32_t consumed; /* as last read */
	uint32_t data_head, data_reserved;
	uint32_t data_size; /* the part in use: it grows under load, and only then takes pages */
	struct store_choice stores;
	uint32_t data_before[RING_SLOTS]; /* data_head before each packet in the ring */
};

struct ring_reader {
	_Atomic(struct ring *) ring; /* NULL until the peer has handed it over */
	_Atomic uint32_t consumed;
};

/* The writer's functions need the channel's tx_lock. */
void ring_writer_init(struct ring_writer *writer, struct ring *ring);
/* Gives back the pages of the data area that lie beyond @data_limit, if the ring is empty. */
void ring_trim(struct ring_writer *writer, uint32_t data_limit);
/* The data area grows no further than @data_limit. */
void *ring_reserve(struct ring_writer *writer, uint32_t length, bool acknowledgement,
		   uint32_t data_limit);
void ring_commit(struct ring_writer *writer, const struct vb_header *header);
/* Reads the reader's position anew. Returns whether it had moved. */
bool ring_refresh(struct ring_writer *writer);

static inline struct ring_slot *ring_slot(struct ring *ring, uint32_t index)
{
	return &ring->slots[index % RING_SLOTS];
}

/* Whether packet @index is there. Needs no lock. */
static inline bool ring_has(struct ring *ring, uint32_t index)
{
	/* The sequence word, before the rest of the slot and its data. */
	return vb_load_acquire(&ring_slot(ring, index)->sequence) == index + 1;
}

/* The reader's functions need the channel's rx_lock. Returns how many of @max there were. */
unsigned int ring_peek(struct ring_reader *reader, struct vb_packet *packets, unsigned int max);
/* Frees them. Returns whether the writer waits for that. */
bool ring_consume(struct ring_reader *reader, unsigned int count);

#endif
