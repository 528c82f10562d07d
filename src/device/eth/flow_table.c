// SPDX-License-Identifier: BSD-2-Clause
/* Rules are grouped by mask and then hashed by value, so a frame costs one look for each mask. */
#include "device/eth/flow_table.h"

#include <stdlib.h>
#include <string.h>

#include "util/hash.h"

struct bits {
	uint64_t words[sizeof(struct frame_fields) / sizeof(uint64_t)];
};

_Static_assert(sizeof(struct bits) == sizeof(struct frame_fields), "fields are whole words");

/* What masks and matches both begin with. */
struct node {
	struct vb_hash_entry entry;
	struct bits bits;
};

struct flow_mask {
	struct node node;
	struct vb_list link;
	struct vb_hash_table matches;
	struct flow_match *found; /* for the frame at hand */
};

/* The rules that have one mask and one value. */
struct flow_match {
	struct node node;
	struct flow_mask *mask;
	struct vb_list rules; /* by rank */
};

static struct bits bits_of(const struct frame_fields *fields, const struct flow_mask *mask)
{
	struct bits bits;

	memcpy(&bits, fields, sizeof(bits));
	for (size_t i = 0; mask && i < ARRAY_SIZE(bits.words); i++)
		bits.words[i] &= mask->node.bits.words[i];
	return bits;
}

static uint64_t key_of(const struct bits *bits)
{
	uint64_t key = 0;

	for (size_t i = 0; i < ARRAY_SIZE(bits->words); i++)
		key = vb_hash_word(key) ^ bits->words[i];
	return key;
}

static void *find_node(const struct vb_hash_table *nodes, struct bits bits)
{
	struct node *node;

	vb_hash_for_key(node, nodes, key_of(&bits), entry)
		if (!memcmp(&node->bits, &bits, sizeof(bits)))
			return node;
	return NULL;
}

static void *add_node(struct vb_hash_table *nodes, struct bits bits, size_t size)
{
	struct node *node = calloc(1, size);

	if (node) {
		node->bits = bits;
		vb_hash_add(nodes, &node->entry, key_of(&bits));
	}
	return node;
}

static struct flow_mask *get_mask(struct flow_table *table, struct bits bits)
{
	struct flow_mask *mask = find_node(&table->masks_by_bits, bits);

	if (!mask && (mask = add_node(&table->masks_by_bits, bits, sizeof(*mask))))
		vb_list_append(&table->masks, &mask->link);
	return mask;
}

static void put_mask(struct flow_table *table, struct flow_mask *mask)
{
	if (mask->matches.count)
		return;
	vb_hash_remove(&table->masks_by_bits, &mask->node.entry);
	vb_list_remove(&mask->link);
	free(mask);
}

static struct flow_match *get_match(struct flow_mask *mask, struct bits bits)
{
	struct flow_match *match = find_node(&mask->matches, bits);

	if (!match && (match = add_node(&mask->matches, bits, sizeof(*match)))) {
		match->mask = mask;
		vb_list_init(&match->rules);
	}
	return match;
}

static uint32_t rank_at(const struct vb_list *link)
{
	return container_of(link, struct flow_rule, link)->rank;
}

/* The link before which a rule of @rank goes. It is sought from both ends. */
static struct vb_list *place_for(struct vb_list *rules, uint32_t rank)
{
	struct vb_list *front = rules->next, *back = rules->prev;

	for (; front != rules && rank_at(front) < rank; front = front->next, back = back->prev)
		if (rank_at(back) <= rank)
			return back->next;
	return front;
}

bool flow_table_add(struct flow_table *table, struct flow_rule *rule)
{
	struct flow_mask *mask = get_mask(table, bits_of(&rule->mask, NULL));

	if (!mask)
		return false;
	rule->match = get_match(mask, bits_of(&rule->value, mask));
	if (rule->match)
		vb_list_append(place_for(&rule->match->rules, rule->rank), &rule->link);
	put_mask(table, mask);
	return rule->match;
}

void flow_table_remove(struct flow_table *table, struct flow_rule *rule)
{
	struct flow_match *match = rule->match;

	vb_list_remove(&rule->link);
	if (!vb_list_empty(&match->rules))
		return;
	vb_hash_remove(&match->mask->matches, &match->node.entry);
	put_mask(table, match->mask);
	free(match);
}

/* The rank of the first rule that traps, if that is below @limit. */
static uint32_t trapped_at(struct flow_match *match, uint32_t limit)
{
	const struct flow_rule *rule;

	vb_list_for_each(rule, &match->rules, link)
		if (rule->traps || rule->rank >= limit)
			return vb_min(rule->rank, limit);
	return limit;
}

const struct flow_rule *flow_table_match(struct flow_table *table,
					 const struct frame_fields *fields)
{
	struct flow_rule *first, **end = &first, *rule;
	uint32_t last_rank = UINT32_MAX;
	struct flow_mask *mask;

	vb_list_for_each(mask, &table->masks, link) {
		mask->found = find_node(&mask->matches, bits_of(fields, mask));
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
