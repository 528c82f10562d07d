/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A ring carries packets one way between two processes. Each has a slot, which holds its header
 * and a short payload; a longer payload lies in the data area. A slot carries its own sequence
 * word, so that a short packet costs the reader one cache line and no shared index.
 *
 * An ACK in a slot would cost a ping-pong one more journey of a cache line. So the latest is only
 * left as a piggybacked ACK, in a line that the reader looks at when it has nothing better to do.
 * The next slot repeats it, which keeps it in order, and leaves the place free for another.
 */
#ifndef VB_LINK_SHM_RING_H
#define VB_LINK_SHM_RING_H

#include "link/loan.h"
#include "link/packet.h"
#include "link/shm/store_choice.h"
#include "util/barrier.h"
#include "util/compiler.h"

enum {
	RING_SLOTS = 512, /* at most */
	RING_SLOT_DATA = 64,
	RING_DATA_ALIGNMENT = 128,
	RING_MAX_PAYLOAD = 32 << 10,
	RING_MIN_DATA = 16 << 10,
	/*
	 * Larger than a core's own cache. Data then passes through the cache that cores share,
	 * which is twice as fast as taking each line away from the other core.
	 */
	RING_MAX_DATA = 5 << 19,
};

/* The bits of a piggybacked ACK above its PSN. */
#define PIGGYBACK_VALID (UINT32_C(1) << 31)
#define PIGGYBACK_OF_OTHERS (UINT32_C(1) << 30) /* than the QPs of the slot that repeats it */
#define PIGGYBACK_SERIAL (UINT32_C(0x0f) << 24) /* tells it from the last, if a QP was reset */

/* These share a slot's word with the piggybacked ACK. */
enum slot_flags {
	SLOT_IN_STREAM = 1 << 29, /* the writer sends on, and does not wait for an answer */
	/* A whole, short SEND. It needs no more of its header, so 32 bytes share the first line. */
	SLOT_COMPACT = 1 << 28,
};

struct ring_slot {
	VB_CACHE_ALIGNED _Atomic uint32_t sequence; /* of the packet, counted from 1 */
	uint32_t marks;				    /* SLOT_*, and a piggybacked ACK */
	union {
		struct {
			struct vb_header header;
			union {
				uint8_t data[RING_SLOT_DATA];
				struct {
					uint32_t data_offset;
					uint32_t streamed; /* past the cache */
				};
			};
		};
		struct {
			uint8_t compact_header[offsetof(struct vb_header, va)];
			uint8_t compact_data[RING_SLOT_DATA];
		};
	};
	uint64_t piggyback_ends; /* under PIGGYBACK_OF_OTHERS */
};

_Static_assert(sizeof(struct ring_slot) == 128, "a slot is a pair of cache lines");
_Static_assert(offsetof(struct ring_slot, data) + 8 <= 64, "8 bytes share the header's line");

/* A writer that gives up on a reader withdraws the ring, so that no failed request comes late. */
enum ring_fate {
	RING_OFFERED,
	RING_TAKEN,
	RING_WITHDRAWN
};

/* The half of a loan that its borrower, the ring's writer, would like its lender to copy. */
struct ring_offer {
	_Atomic uint64_t state; /* see shm/loan.c */
	struct vb_loan loan;
	uint64_t to;
};

/* The shared memory. Its layout is constant; the writer chooses how much of it takes pages. */
struct ring {
	/* Written by the reader. */
	VB_CACHE_ALIGNED _Atomic uint32_t consumed;
	VB_CACHE_ALIGNED _Atomic uint64_t visitor; /* see shm/cma.c */
	_Atomic bool visitor_wrote;

	/* Written by the writer. */
	VB_CACHE_ALIGNED _Atomic uint64_t piggyback; /* with the next slot's index above it */
	_Atomic uint64_t piggyback_ends;	     /* the same for as long as that index is */
	VB_CACHE_ALIGNED _Atomic bool stalled;	     /* it waits for room */
	VB_CACHE_ALIGNED _Atomic uint32_t slot_mask; /* changes only while the ring is empty */
	uint64_t guard;				     /* see shm/cma.c */

	_Atomic uint32_t fate; /* changes once, by either side */

	VB_CACHE_ALIGNED struct ring_offer offer;
	VB_CACHE_ALIGNED _Atomic uint8_t advice; /* enum loan_advice, on what comes the other way */

	struct ring_slot slots[RING_SLOTS];
	uint64_t arrivals[RING_SLOTS]; /* of timed packets, by their index */
	_Alignas(4096) uint8_t data[RING_MAX_DATA];
};

struct ring_writer {
	struct ring *ring;
	uint32_t produced;
	uint32_t consumed; /* as last read */
	uint32_t slot_mask;
	uint32_t piggyback; /* that the next slot must repeat; or 0 */
	uint32_t piggyback_serial;
	uint64_t piggyback_ends;
	uint32_t data_head, data_reserved;
	uint32_t data_size; /* the part in use */
	struct store_choice stores;
	uint32_t data_before[RING_SLOTS]; /* data_head before each packet in the ring */
};

struct ring_reader {
	_Atomic(struct ring *) ring; /* NULL until the peer has handed it over */
	_Atomic uint32_t consumed;
	uint32_t peeked; /* slots */
	uint32_t peeked_bytes;
	bool caught_up;			 /* with a stream, by those */
	bool timed;			 /* one of them is; the caller clears this */
	_Atomic uint64_t last_piggyback; /* that was delivered, as in struct ring */
};

/* The writer's functions need the channel's tx_lock. */
void ring_writer_init(struct ring_writer *writer, struct ring *ring, uint32_t slots,
		      uint32_t data_size);
bool ring_is_empty(struct ring_writer *writer);
/* Only an empty ring can have its data area shrink, or its slots change. Those are a power of two.
 */
void ring_resize_data(struct ring_writer *writer, uint32_t size);
void ring_resize_slots(struct ring_writer *writer, uint32_t slots);
/* The data area must be more than twice @length. */
void *ring_reserve(struct ring_writer *writer, uint32_t length, bool acknowledgement);
/* With SLOT_COMPACT among the @flags, the payload is at ring_compact_data(). */
void ring_commit(struct ring_writer *writer, const struct vb_header *header, unsigned int flags);
/* False if the place is taken by a piggybacked ACK between other QPs. */
bool ring_leave_piggyback(struct ring_writer *writer, uint64_t ends, uint32_t psn);
/* Reads the reader's position anew. Returns whether it had moved. */
bool ring_refresh(struct ring_writer *writer);

/*
 * Slots are used in a scattered order. A processor that could guess the next would fetch it early,
 * and so take it from the other side just before that needs it.
 */
static inline struct ring_slot *ring_slot_under(struct ring *ring, uint32_t index, uint32_t mask)
{
	/* With one even and one odd factor, this is a permutation modulo any power of two. */
	return &ring->slots[index * (74 * index + 101) & mask];
}

static inline struct ring_slot *ring_slot_ahead(struct ring_writer *writer, uint32_t ahead)
{
	return ring_slot_under(writer->ring, writer->produced + ahead, writer->slot_mask);
}

/* For the reader. Under a mask that is out of date it finds no packet, or the right one. */
static inline struct ring_slot *ring_slot(struct ring *ring, uint32_t index)
{
	return ring_slot_under(ring, index, vb_load(&ring->slot_mask) % RING_SLOTS);
}

static inline void *ring_compact_data(struct ring_writer *writer)
{
	return ring_slot_ahead(writer, 0)->compact_data;
}

/* Whether a payload of @length would begin a new lap of the data area, or is too long for it. */
static inline bool ring_is_tight_for(const struct ring_writer *writer, uint32_t length)
{
	return length > RING_SLOT_DATA &&
	       vb_max(writer->data_head, 2UL * length) + length > writer->data_size;
}

/* Whether packet @index is there. Needs no lock. */
static inline bool ring_has(struct ring *ring, uint32_t index)
{
	/* The sequence word, before the rest of the slot and its data. */
	return vb_load_acquire(&ring_slot(ring, index)->sequence) == index + 1;
}

/* The piggybacked ACK before packet @index, if it is there and new; or 0. Needs no lock. */
static inline uint64_t ring_new_piggyback(struct ring_reader *reader, struct ring *ring,
					  uint32_t index)
{
	/* The piggybacked ACK, before its QPs and the data that it acknowledges. */
	const uint64_t piggyback = vb_load_acquire(&ring->piggyback);

	return piggyback >> 32 == index && piggyback != vb_load(&reader->last_piggyback) ? piggyback
											 : 0;
}

/*
 * The reader's functions need the channel's rx_lock. Returns how many packets there were, of up to
 * @max, which is at least 2. A piggyback comes as the ACK that it stands for.
 */
unsigned int ring_peek(struct ring_reader *reader, struct vb_packet *packets, unsigned int max);
/* Frees them. Returns whether the writer waits for that. */
bool ring_consume(struct ring_reader *reader);

#endif
