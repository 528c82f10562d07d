/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a process shows its peers, so that they can use CMA. An entry is valid while
 * its first word names it, and is not rewritten until vb_cma_revoke() has returned. What
 * finds no room here is reached through the ring alone.
 */
#ifndef VB_DEVICE_MEM_PUBLISHED_H
#define VB_DEVICE_MEM_PUBLISHED_H

#include "device/mem/access.h"
#include "link/cma.h"

enum {
	PUBLISHED_QPS = 1 << 14,
	PUBLISHED_KEYS = 1 << 16,
	KEY_INDEX_BITS = 23,
	KEY_CIPHER_ROUNDS = 3
};

/* A secret permutation from a key's index to its slot, so that one key does not betray the next. */
struct key_cipher {
	uint32_t factor[KEY_CIPHER_ROUNDS], offset[KEY_CIPHER_ROUNDS];
};

struct published_qp {
	_Atomic uint32_t qpn;
	_Atomic uint32_t reserved_by;
	uint64_t ends; /* of the requests that it takes */
	uint32_t first_psn, pdn;
	uint16_t path_mtu, pkey;
	uint32_t life; /* differs each time that the entry is published */
	bool takes_writes;
	_Atomic bool failed;
};

struct published_key {
	_Atomic uint32_t key;
	_Atomic bool in_place; /* as in struct vb_pin */
	struct vb_mkey_attr attr;
};

struct published {
	struct key_cipher cipher;
	struct published_qp qps[PUBLISHED_QPS];
	struct published_key keys[PUBLISHED_KEYS];
};

/* Its own inverse. */
static inline uint32_t key_fold(uint32_t index)
{
	index %= 1 << KEY_INDEX_BITS;
	return index ^ index >> (KEY_INDEX_BITS + 1) / 2;
}

static inline uint32_t key_slot(const struct key_cipher *cipher, uint32_t key)
{
	uint32_t index = key >> 8;

	for (int round = 0; round < KEY_CIPHER_ROUNDS; round++)
		index = key_fold(index * cipher->factor[round] + cipher->offset[round]);
	return index;
}

/* Where the bytes are in the owner's memory, if a region in place allows the access; or 0. */
static inline uint64_t published_address(const struct published *table, const struct access *access)
{
	const uint32_t slot = key_slot(&table->cipher, access->key);
	struct vb_mkey_attr attr;

	/* The entry's first word, before the rest of it. */
	if (slot >= PUBLISHED_KEYS || vb_load_acquire(&table->keys[slot].key) != access->key ||
	    !vb_load(&table->keys[slot].in_place))
		return 0;
	attr = table->keys[slot].attr;
	return mkey_allows(&attr, access) ? mkey_address(&attr, access->iova) : 0;
}

static inline const struct published_qp *published_qp(const struct published *table, uint32_t qpn)
{
	const struct published_qp *entry = &table->qps[qpn % PUBLISHED_QPS];

	/* The entry's first word, before the rest of it. */
	return vb_load_acquire(&entry->qpn) == qpn ? entry : NULL;
}

#endif
