// SPDX-License-Identifier: BSD-2-Clause
/* A hash table with chained buckets. */
#include "util/hash_table.h"

#include <stdlib.h>

#include "util/hash.h"

enum {
	LEAST_BUCKETS = 16,
	SHORT_CHAIN = 4
};

static void chain(struct vb_hash_table *table, struct vb_hash_entry *entry)
{
	struct vb_hash_entry **bucket =
		table->buckets ? &table->buckets[vb_hash_word(entry->key) & table->mask]
			       : &table->first;

	entry->next = *bucket;
	if (entry->next)
		entry->next->link = &entry->next;
	entry->link = bucket;
	*bucket = entry;
}

static void resize(struct vb_hash_table *table, size_t size)
{
	struct vb_hash_entry **buckets = calloc(size, sizeof(struct vb_hash_entry *));
	const struct vb_hash_table old = *table;

	if (!buckets)
		return;
	*table = (struct vb_hash_table){ .buckets = buckets, .mask = size - 1, .count = old.count };
	for (size_t i = 0; i <= old.mask; i++) {
		struct vb_hash_entry *next = old.buckets ? old.buckets[i] : old.first;

		for (struct vb_hash_entry *entry; (entry = next); chain(table, entry))
			next = entry->next;
	}
	free(old.buckets);
}

void vb_hash_add(struct vb_hash_table *table, struct vb_hash_entry *entry, uint64_t key)
{
	entry->key = key;
	chain(table, entry);
	if (++table->count > vb_max(table->mask + 1, SHORT_CHAIN))
		resize(table, vb_max(2 * (table->mask + 1), LEAST_BUCKETS));
}

void vb_hash_remove(struct vb_hash_table *table, struct vb_hash_entry *entry)
{
	*entry->link = entry->next;
	if (entry->next)
		entry->next->link = entry->link;
	if (!--table->count)
		vb_hash_forget(table);
	else if (table->mask >= LEAST_BUCKETS && table->count < table->mask / 8)
		resize(table, (table->mask + 1) / 2);
}

static struct vb_hash_entry *first_with(struct vb_hash_entry *entry, uint64_t key)
{
	while (entry && entry->key != key)
		entry = entry->next;
	return entry;
}

struct vb_hash_entry *vb_hash_find(const struct vb_hash_table *table, uint64_t key)
{
	return first_with(table->buckets ? table->buckets[vb_hash_word(key) & table->mask]
					 : table->first,
			  key);
}

struct vb_hash_entry *vb_hash_next(const struct vb_hash_entry *entry)
{
	return first_with(entry->next, entry->key);
}

void vb_hash_forget(struct vb_hash_table *table)
{
	free(table->buckets);
	*table = (struct vb_hash_table){ 0 };
}
