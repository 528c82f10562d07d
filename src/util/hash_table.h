/* SPDX-License-Identifier: BSD-2-Clause */
/* An intrusive hash table that grows and shrinks with its entries. Its owner locks it. */
#ifndef VB_UTIL_HASH_TABLE_H
#define VB_UTIL_HASH_TABLE_H

#include "util/compiler.h"

struct vb_hash_entry {
	struct vb_hash_entry *next, **link;
	uint64_t key;
};

/* Zeroed memory is an empty table, and an empty table holds no memory. It must not move. */
struct vb_hash_table {
	struct vb_hash_entry **buckets; /* NULL while @first serves as the only one */
	struct vb_hash_entry *first;
	size_t mask, count;
};

/* Cannot fail: without memory, searches only get longer. Several entries may have one key. */
void vb_hash_add(struct vb_hash_table *table, struct vb_hash_entry *entry, uint64_t key);
void vb_hash_remove(struct vb_hash_table *table, struct vb_hash_entry *entry);

/* Any entry with @key, and then the others in turn. NULL at the end. */
struct vb_hash_entry *vb_hash_find(const struct vb_hash_table *table, uint64_t key);
struct vb_hash_entry *vb_hash_next(const struct vb_hash_entry *entry);

/* Empties it without a look at its entries. */
void vb_hash_forget(struct vb_hash_table *table);

/* The body must not add or remove, unless it then leaves the loop. */
#define vb_hash_for_key(item, table, key, member)                                    \
	for (struct vb_hash_entry *entry_ = vb_hash_find(table, key);                \
	     entry_ && ((item) = container_of(entry_, __typeof__(*(item)), member)); \
	     entry_ = vb_hash_next(entry_))

#endif
