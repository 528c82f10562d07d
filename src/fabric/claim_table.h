/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The records of all claims: a hash table in the fabric's file that every member writes, with no
 * lock. A key may have many records. None ever moves, and a search finds each that is there from
 * its start to its end. Only claims.c gives them a meaning.
 */
#ifndef VB_FABRIC_CLAIM_TABLE_H
#define VB_FABRIC_CLAIM_TABLE_H

#include "fabric/fabric.h"
#include "util/barrier.h"

enum claim_state {
	CLAIM_FREE,
	CLAIM_BLANK,	/* taken, but its key is not written yet */
	CLAIM_BID,	/* its owner is looking for rivals */
	CLAIM_OUTBID,	/* and must look again */
	CLAIM_HELD,	/* alone, or with a group */
	CLAIM_CLEARING, /* nobody has the key, and its file is being removed */
};

/* What changes of a record, as a whole. */
union claim_word {
	uint64_t bits;
	struct {
		uint32_t ticket; /* of its owner */
		uint8_t space, state;
		uint16_t serial; /* tells it from the slot's earlier records */
	};
};

struct claim_slot {
	_Atomic uint64_t word, key;
	_Atomic uint32_t passed;  /* by records that found it taken: a search ends where none did */
	_Atomic uint32_t granted; /* see claim_grants() */
};

/* Each level has eight times the slots of the last, and gets its blocks when those are in use. */
enum {
	CLAIM_LEVELS = 5,
	CLAIM_FIRST_BITS = 9,
	CLAIM_LEVEL_BITS = 3,
	CLAIM_SLOTS = (((1 << CLAIM_LEVELS * CLAIM_LEVEL_BITS) - 1) / ((1 << CLAIM_LEVEL_BITS) - 1))
		      << CLAIM_FIRST_BITS,
};

struct claim_table {
	_Atomic uint32_t levels;
	_Atomic int32_t used[CLAIM_LEVELS]; /* only a guide: a death or a race can miss one */
	VB_CACHE_ALIGNED struct claim_slot slots[CLAIM_SLOTS];
};

/* A place in the search for one key, and the record that was found there. */
struct claim_cursor {
	enum vb_claim_space space;
	uint64_t key;
	uint32_t level, probes;
	struct claim_slot *slot;
	union claim_word word;
};

/* Goes on to the key's next record, whether its owner lives or not. */
bool claim_next(struct claim_cursor *cursor);
/* Adds a bid of this member's for the cursor's key. Returns 0 or negative errno. */
int claim_insert(struct claim_cursor *cursor);
/* These fail if the record has changed since it was found, and then read it again. */
bool claim_change(struct claim_cursor *cursor, enum claim_state state);
bool claim_erase(struct claim_cursor *cursor);

/* A count that the cursor's key shares with few others. */
_Atomic uint32_t *claim_grants(const struct claim_cursor *cursor);

#endif
