// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each level is a table of its own, with double hashing. A writer that dies half way leaves a
 * record, which others erase, and at worst a count of passes too high, which only makes a search
 * longer. Every access is sequentially consistent: claims.c has each of two writers see the other.
 */
#include "fabric/claim_table.h"

#include <errno.h>

#include "fabric/fabric_file.h"
#include "util/hash.h"
#include "util/lock.h"

static struct claim_table *table(void)
{
	return &((struct fabric_file *)fabric_page)->claims;
}

static uint32_t slots_in(uint32_t level)
{
	return 1U << (CLAIM_FIRST_BITS + level * CLAIM_LEVEL_BITS);
}

static uint32_t first_slot(uint32_t level)
{
	return (slots_in(level) - slots_in(0)) / ((1 << CLAIM_LEVEL_BITS) - 1);
}

static size_t bytes_for(uint32_t levels)
{
	return offsetof(struct fabric_file, claims.slots) +
	       first_slot(levels) * sizeof(struct claim_slot);
}

/* To overlook a level would be to overlook claims. Moving a boundary fails only in passing. */
static uint32_t open_levels(void)
{
	const uint32_t levels = vb_min(atomic_load(&table()->levels), CLAIM_LEVELS);

	for (unsigned int steps = 0; !fabric_file_reach(bytes_for(levels));)
		vb_back_off(&steps);
	return levels;
}

static int32_t capacity(uint32_t level)
{
	return (int32_t)(slots_in(level) / 3 * 2);
}

static uint64_t hash(const struct claim_cursor *cursor)
{
	return vb_hash_word(vb_hash_word(cursor->key) + cursor->space);
}

/* An odd stride visits every slot of the level. */
static struct claim_slot *probe(uint64_t hash, uint32_t level, uint32_t probes)
{
	const uint64_t index = hash + probes * (hash >> 32 | 1);

	return &table()->slots[first_slot(level) + (index & (slots_in(level) - 1))];
}

_Atomic uint32_t *claim_grants(const struct claim_cursor *cursor)
{
	return &probe(hash(cursor), 0, 0)->granted;
}

/* Reads a word, and the key that goes with it. */
static union claim_word read_slot(struct claim_slot *slot, uint64_t *key)
{
	union claim_word word, again = { atomic_load(&slot->word) };

	do {
		word = again;
		*key = atomic_load(&slot->key);
		again.bits = atomic_load(&slot->word);
	} while (again.bits != word.bits);
	return word;
}

/* Any other key's record reads as a free slot. */
static void read_record(struct claim_cursor *cursor)
{
	uint64_t key;

	cursor->word = read_slot(cursor->slot, &key);
	if (key != cursor->key || cursor->word.space != cursor->space ||
	    cursor->word.state == CLAIM_BLANK)
		cursor->word.state = CLAIM_FREE;
}

bool claim_next(struct claim_cursor *cursor)
{
	const uint64_t start = hash(cursor);

	do {
		if (cursor->slot && (!atomic_load(&cursor->slot->passed) ||
				     ++cursor->probes == slots_in(cursor->level))) {
			cursor->level++;
			cursor->probes = 0;
		}
		if (cursor->level >= open_levels())
			return false;
		cursor->slot = probe(start, cursor->level, cursor->probes);
		read_record(cursor);
	} while (cursor->word.state == CLAIM_FREE);
	return true;
}

bool claim_change(struct claim_cursor *cursor, enum claim_state state)
{
	union claim_word changed = cursor->word;

	changed.state = state;
	if (!atomic_compare_exchange_strong(&cursor->slot->word, &cursor->word.bits,
					    changed.bits)) {
		read_record(cursor);
		return false;
	}
	cursor->word = changed;
	return true;
}

/* Takes back the passes that led to @end, or all those of the level. */
static void retrace(const struct claim_cursor *cursor, const struct claim_slot *end)
{
	const uint64_t start = hash(cursor);

	for (uint32_t probes = 0; probes < slots_in(cursor->level); probes++) {
		struct claim_slot *slot = probe(start, cursor->level, probes);

		if (slot == end)
			break;
		atomic_fetch_sub(&slot->passed, 1);
	}
}

bool claim_erase(struct claim_cursor *cursor)
{
	const bool has_key = cursor->word.state != CLAIM_BLANK;

	if (!claim_change(cursor, CLAIM_FREE))
		return false;
	atomic_fetch_sub(&table()->used[cursor->level], 1);
	if (has_key)
		retrace(cursor, cursor->slot);
	return true;
}

static bool take_slot(struct claim_cursor *cursor)
{
	union claim_word found = { atomic_load(&cursor->slot->word) };

	cursor->word = (union claim_word){ .ticket = fabric_ticket(),
					   .space = cursor->space,
					   .state = CLAIM_BLANK,
					   .serial = found.serial + 1 };
	return found.state == CLAIM_FREE &&
	       atomic_compare_exchange_strong(&cursor->slot->word, &found.bits, cursor->word.bits);
}

static bool insert_in_level(struct claim_cursor *cursor)
{
	const uint64_t start = hash(cursor);

	if (atomic_load(&table()->used[cursor->level]) >= capacity(cursor->level))
		return false;
	for (cursor->probes = 0; cursor->probes < slots_in(cursor->level); cursor->probes++) {
		cursor->slot = probe(start, cursor->level, cursor->probes);
		if (take_slot(cursor)) {
			atomic_fetch_add(&table()->used[cursor->level], 1);
			atomic_store(&cursor->slot->key, cursor->key);
			cursor->word.state = CLAIM_BID;
			atomic_store(&cursor->slot->word, cursor->word.bits);
			return true;
		}
		atomic_fetch_add(&cursor->slot->passed, 1);
	}
	retrace(cursor, NULL);
	return false;
}

/* Whether each of some tickets lives, which takes a system call to learn. */
struct census {
	uint32_t ticket[256];
	bool lives[256];
};

static bool lives(struct census *census, uint32_t ticket)
{
	const size_t i = ticket % ARRAY_SIZE(census->ticket);

	if (census->ticket[i] != ticket) {
		census->ticket[i] = ticket;
		census->lives[i] = fabric_ticket_lives(ticket);
	}
	return census->lives[i];
}

/* Erases the records of the dead, and counts the others anew. Returns the room that is left. */
static int32_t sweep_level(uint32_t level, struct census *census)
{
	struct claim_cursor cursor = { .level = level };
	int32_t used = 0;

	for (uint32_t i = 0; i < slots_in(level); i++) {
		cursor.slot = &table()->slots[first_slot(level) + i];
		cursor.word = read_slot(cursor.slot, &cursor.key);
		cursor.space = cursor.word.space;
		if (cursor.word.state == CLAIM_FREE)
			continue;
		if (lives(census, cursor.word.ticket))
			used++;
		else
			claim_erase(&cursor);
	}
	atomic_store(&table()->used[level], used);
	return capacity(level) - used;
}

/* A sweep that gains little would soon be due again, so then the table grows too. */
static int make_room(uint32_t levels)
{
	struct census census = { 0 };
	int32_t room = 0;
	int err = -ENOMEM;

	for (uint32_t level = 0; level < levels; level++)
		room += sweep_level(level, &census);
	if (levels && room > capacity(levels - 1) / 4)
		return 0;
	if (levels < CLAIM_LEVELS)
		err = fabric_file_reserve(bytes_for(levels + 1));
	if (err)
		return room > 0 ? 0 : err;
	atomic_compare_exchange_strong(&table()->levels, &levels, levels + 1);
	return 0;
}

int claim_insert(struct claim_cursor *cursor)
{
	uint32_t levels;
	int err;

	do {
		levels = open_levels();
		for (cursor->level = 0; cursor->level < levels; cursor->level++)
			if (insert_in_level(cursor))
				return 0;
		err = make_room(levels);
	} while (!err);
	return err;
}
