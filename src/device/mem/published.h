/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a process shows its peers, so that they can use CMA. An entry is valid while
 * its first word names it, and is not rewritten until vb_cma_revoke() has returned. What
 * finds no room here is reached through the ring alone.
 */
#ifndef VB_DEVICE_MEM_PUBLISHED_H
#define VB_DEVICE_MEM_PUBLISHED_H

#include "device/mem/mkey.h"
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

#endif
