// SPDX-License-Identifier: BSD-2-Clause
/* Rules are grouped by mask and then hashed by value, so a frame costs one look for each mask. */
#include "device/eth/flow_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/hash.h"

/* Few of its words are not zero, and only those count. */
struct sparse_mask {
	size_t count;
	uint8_t places[VB_MATCH_WORDS];
	uint64_t words[VB_MATCH_WORDS];
};

struct flow_mask {
	struct vb_list link;
	struct vb_hash_table matches;
	struct flow_match *found; /* for the frame at hand */
	struct vb_hash_entry entry;
	struct sparse_mask bits;
};

/* The rules that have one mask and one value. */
struct flow_match {
	struct vb_hash_entry entry;
	struct flow_mask *mask;
	struct vb_list rules; /* by rank */
	uint64_t words[];
};

/* Returns their key. */
static uint64_t select_words(const struct sparse_mask *mask, const union vb_match *fields,
			     uint64_t *words)
{
	uint64_t key = 0;

	for (size_t i = 0; i < mask->count; i++) {
		words[i] = fields->words[mask->places[i]] & mask->words[i];
		key = vb_hash_word(key ^ mask->places[i]) ^ words[i];
	}
	return key;
}

static struct flow_match *find_match(const struct flow_mask *mask, const union vb_match *fields)
{
	uint64_t words[VB_MATCH_WORDS];
	const uint64_t key = select_words(&mask->bits, fields, words);
	struct flow_match *match;

	vb_hash_for_key(match, &mask->matches, key, entry)
		if (!memcmp(match->words, words, mask->bits.count * sizeof(*words)))
			return match;
	return NULL;
}

static struct flow_mask *get_mask(struct flow_table *table, const union vb_match *whole)
{
	struct sparse_mask bits = { 0 };
	struct flow_mask *mask;
	uint64_t key;

	for (size_t place = 0; place < VB_MATCH_WORDS; place++) {
		if (whole->words[place]) {
			bits.places[bits.count] = place;
			bits.words[bits.count++] = whole->words[place];
		}
	}
	key = select_words(&bits, whole, bits.words);
	vb_hash_for_key(mask, &table->masks_by_bits, key, entry)
		if (!memcmp(&mask->bits, &bits, sizeof(bits)))
			return mask;
	mask = calloc(1, sizeof(*mask));
	if (mask) {
		mask->bits = bits;
		vb_hash_add(&table->masks_by_bits, &mask->entry, key);
		vb_list_append(&table->masks, &mask->link);
	}
	return mask;
}

static void put_mask(struct flow_table *table, struct flow_mask *mask)
{
	if (mask->matches.count)
		return;
	vb_hash_remove(&table->masks_by_bits, &mask->entry);
	vb_list_remove(&mask->link);
	free(mask);
}

static struct flow_match *get_match(struct flow_mask *mask, const union vb_match *value)
{
	struct flow_match *match = find_match(mask, value);

	if (!match && (match = malloc(sizeof(*match) + mask->bits.count * sizeof(uint64_t)))) {
		match->mask = mask;
		vb_list_init(&match->rules);
		vb_hash_add(&mask->matches, &match->entry,
			    select_words(&mask->bits, value, match->words));
	}
	return match;
}

static uint64_t rank_at(const struct vb_list *link)
{
	return container_of(link, struct flow_rule, link)->rank;
}

/* The link before which a rule of @rank goes, behind its equals. It is sought from both ends. */
static struct vb_list *place_for(struct vb_list *rules, uint64_t rank)
{
	struct vb_list *front = rules->next, *back = rules->prev;

	for (; front != rules && rank_at(front) <= rank; front = front->next, back = back->prev)
		if (rank_at(back) <= rank)
			return back->next;
	return front;
}

int flow_table_add(struct flow_table *table, struct flow_rule *rule, const union vb_match *value,
		   const union vb_match *mask, bool unique)
{
	struct flow_mask *group = get_mask(table, mask);
	struct vb_list *place;

	if (!group)
		return -ENOMEM;
	rule->match = get_match(group, value);
	put_mask(table, group);
	if (!rule->match)
		return -ENOMEM;
	place = place_for(&rule->match->rules, rule->rank);
	if (unique && place->prev != &rule->match->rules && rank_at(place->prev) == rule->rank)
		return -EEXIST;
	vb_list_append(place, &rule->link);
	return 0;
}

void flow_table_remove(struct flow_table *table, struct flow_rule *rule)
{
	struct flow_match *match = rule->match;

	vb_list_remove(&rule->link);
	if (!vb_list_empty(&match->rules))
		return;
	vb_hash_remove(&match->mask->matches, &match->entry);
	put_mask(table, match->mask);
	free(match);
}

void flow_rule_value(const struct flow_rule *rule, union vb_match *value)
{
	const struct sparse_mask *mask = &rule->match->mask->bits;

	memset(value, 0, sizeof(*value));
	for (size_t i = 0; i < mask->count; i++)
		value->words[mask->places[i]] = rule->match->words[i];
}

const struct flow_rule *flow_table_first(struct flow_table *table, const union vb_match *fields)
{
	const struct flow_rule *first = NULL;
	const struct flow_mask *mask;

	vb_list_for_each(mask, &table->masks, link) {
		const struct flow_match *match = find_match(mask, fields);

		if (match && (!first || rank_at(match->rules.next) < first->rank))
			first = vb_list_first(&match->rules, struct flow_rule, link);
	}
	return first;
}

/* The rank of the first rule that traps, if that is below @limit. */
static uint64_t trapped_at(struct flow_match *match, uint64_t limit)
{
	const struct flow_rule *rule;

	vb_list_for_each(rule, &match->rules, link)
		if (rule->traps || rule->rank >= limit)
			return vb_min(rule->rank, limit);
	return limit;
}

const struct flow_rule *flow_table_all(struct flow_table *table, const union vb_match *fields)
{
	struct flow_rule *first, **end = &first, *rule;
	uint64_t last_rank = UINT64_MAX;
	struct flow_mask *mask;

	vb_list_for_each(mask, &table->masks, link) {
		mask->found = find_match(mask, fields);
		if (mask->found)
			last_rank = trapped_at(mask->found, last_rank);
	}
	vb_list_for_each(mask, &table->masks, link) {
		if (!mask->found)
			continue;
		vb_list_for_each(rule, &mask->found->rules, link) {
			if (rule->rank > last_rank)
				break;
			*end = rule;
			end = &rule->next_taker;
		}
	}
	*end = NULL;
	return first;
}
