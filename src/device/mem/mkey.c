// SPDX-License-Identifier: BSD-2-Clause
/* The table of keys, and their life. */
#include "device/mem/mkey.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/debug/fault/fault.h"
#include "device/hca/identity.h"
#include "device/hca/pool.h"
#include "device/mem/access.h"
#include "device/mem/published.h"
#include "device/sched/progress.h"
#include "util/buffer.h"
#include "util/random.h"
#include "util/sigaction.h"

enum {
	SLOTS = VB_MAX_KEYS + 1024, /* some are passed over: see take_slot() */
	FIRST_INDEX = 0x100,	    /* lower keys have special meanings to mlx5 programs */
	RESTING_SLOTS = 256, /* freed slots wait this long, so that a stale key stays invalid */
};

struct slot {
	_Atomic(struct vb_key *) key;
	uint32_t next_free;
	uint8_t last_tag;
};

static struct {
	struct key_cipher cipher;
	struct vb_buffer slots;
	VB_CACHE_ALIGNED struct vb_lock lock;
	uint32_t count, fresh;
	uint32_t free_count, first_free, last_free;
} keys;

static VB_THREAD_LOCAL unsigned int lock_depth;

void vb_keys_lock(void)
{
	if (!lock_depth++)
		vb_lock(&keys.lock);
}

void vb_keys_unlock(void)
{
	if (!--lock_depth)
		vb_unlock(&keys.lock);
}

static struct slot *slot_at(uint32_t slot)
{
	return (struct slot *)keys.slots.memory + slot;
}

int keys_start(void)
{
	struct published *published = vb_published();

	for (int round = 0; round < KEY_CIPHER_ROUNDS; round++) {
		const uint64_t secret = vb_random();

		keys.cipher.factor[round] = (uint32_t)secret | 1;
		keys.cipher.offset[round] = secret >> 32;
	}
	published->cipher = keys.cipher;
	return vb_buffer_alloc(&keys.slots, SLOTS * sizeof(struct slot), NULL, VB_BUFFER_QP);
}

void keys_reset(void)
{
	vb_buffer_free(&keys.slots);
	memset(&keys, 0, sizeof(keys));
}

/* Of an odd number, modulo 2^32. Each of Newton's steps doubles the bits that are right. */
static uint32_t inverse(uint32_t odd)
{
	uint32_t guess = odd;

	for (int step = 0; step < 4; step++)
		guess *= 2 - odd * guess;
	return guess;
}

/* Undoes key_slot(). */
static uint32_t slot_index(uint32_t slot)
{
	for (int round = KEY_CIPHER_ROUNDS; round--;)
		slot = (key_fold(slot) - keys.cipher.offset[round]) *
		       inverse(keys.cipher.factor[round]);
	return slot % (1 << KEY_INDEX_BITS);
}

VB_INLINE struct vb_key *vb_key_find(uint32_t key)
{
	const uint32_t slot = key_slot(&keys.cipher, key);

	/* The slot, before the key's contents. */
	return likely(slot < SLOTS) ? vb_load_acquire(&slot_at(slot)->key) : NULL;
}

static uint32_t take_slot(void)
{
	uint32_t slot;

	if (keys.free_count > RESTING_SLOTS) {
		slot = keys.first_free;
		keys.first_free = slot_at(slot)->next_free;
		keys.free_count--;
		return slot;
	}
	do
		slot = keys.fresh++;
	while (slot_index(slot) < FIRST_INDEX);
	slot_at(slot)->last_tag = vb_random();
	return slot;
}

static void free_slot(uint32_t slot, uint8_t last_tag)
{
	slot_at(slot)->last_tag = last_tag;
	*(keys.free_count++ ? &slot_at(keys.last_free)->next_free : &keys.first_free) = slot;
	keys.last_free = slot;
	keys.count--;
}

static struct published_key *published_entry(const struct vb_key *key)
{
	struct published *published = vb_published();

	if (key->kind != VB_KEY_REGION || key->slot >= PUBLISHED_KEYS ||
	    !(key->grant.access & IBV_ACCESS_REMOTE_WRITE))
		return NULL;
	return &published->keys[key->slot];
}

static void publish(struct vb_key *key)
{
	struct published_key *entry = published_entry(key);

	/* In both tables: the grant, before the word that shows it. */
	vb_store_release(&slot_at(key->slot)->key, key);
	if (entry) {
		entry->grant = key->grant;
		vb_store_release(&entry->key, key->grant.key);
	}
}

/* On success nobody, here or in a peer, uses the key any more. */
static bool withdraw(struct vb_key *key)
{
	struct published_key *entry = published_entry(key);
	bool unused;

	/* On a card, what has arrived would have been placed by now. */
	progress_catch_up();
	vb_keys_lock();
	unused = !key->windows;
	if (unused) {
		vb_store(&slot_at(key->slot)->key, NULL);
		window_unbind(key);
	}
	vb_keys_unlock();
	if (!unused)
		return false;
	if (entry) {
		vb_store(&entry->key, 0);
		vb_direct_revoke();
	}
	vb_channels_quiesce();
	return true;
}

/* What a card would have pinned for a key. A region for all of memory pins none. */
static uint64_t pinned_length(enum vb_key_kind kind, const struct vb_grant *grant)
{
	return kind == VB_KEY_REGION && !(grant->access & IBV_ACCESS_ON_DEMAND) &&
			       grant->length != UINT64_MAX
		       ? grant->length
		       : 0;
}

static int pin(enum vb_key_kind kind, const struct vb_grant *grant)
{
	return faults_pin(grant->address, pinned_length(kind, grant));
}

static void unpin(enum vb_key_kind kind, const struct vb_grant *grant)
{
	faults_unpin(grant->address, pinned_length(kind, grant));
}

static int create(enum vb_key_kind kind, const struct vb_grant *grant, bool tagged,
		  struct vb_key **created)
{
	struct vb_key *key = store_alloc(STORE_KEY);
	bool full;

	if (!key)
		return vb_refuse(ENOMEM, "no memory for a key");
	key->kind = kind;
	key->valid = kind == VB_KEY_REGION || kind == VB_KEY_NULL;
	key->remotely_invalidable = kind == VB_KEY_WINDOW_2 || kind == VB_KEY_INDIRECT;
	key->grant = key->valid ? *grant : (struct vb_grant){ .pdn = grant->pdn };

	vb_keys_lock();
	full = keys.count == VB_MAX_KEYS;
	if (!full) {
		keys.count++;
		key->slot = take_slot();
		key->grant.key = slot_index(key->slot) << 8 |
				 (uint8_t)(tagged ? grant->key : slot_at(key->slot)->last_tag + 1U);
		publish(key);
	}
	vb_keys_unlock();
	if (full) {
		store_free(key);
		return vb_refuse(ENOMEM, "all %d memory keys are in use", VB_MAX_KEYS);
	}
	*created = key;
	return 0;
}

static int pin_and_create(enum vb_key_kind kind, const struct vb_grant *grant, bool tagged,
			  struct vb_key **key)
{
	int err = pin(kind, grant);

	signals_take();
	if (!err && (err = create(kind, grant, tagged, key)))
		unpin(kind, grant);
	return err;
}

int vb_key_create(enum vb_key_kind kind, const struct vb_grant *grant, struct vb_key **key)
{
	return pin_and_create(kind, grant, false, key);
}

int vb_key_create_tagged(enum vb_key_kind kind, const struct vb_grant *grant, struct vb_key **key)
{
	return pin_and_create(kind, grant, true, key);
}

int vb_key_reregister(struct vb_key *key, const struct vb_grant *grant)
{
	const uint32_t value = key->grant.key;
	const bool moves = grant->address != key->grant.address ||
			   pinned_length(key->kind, grant) != pinned_length(key->kind, &key->grant);
	/* As in Linux, new pages are pinned before the old ones are let go. */
	const int err = moves ? pin(key->kind, grant) : 0;
	bool withdrawn;

	if (err)
		return err;
	withdrawn = withdraw(key);
	if (moves)
		unpin(key->kind, withdrawn ? &key->grant : grant);
	if (!withdrawn)
		return vb_refuse(EINVAL, "a memory window is bound to key %#x", value);
	key->grant = *grant;
	key->grant.key = value;
	key->valid = true;
	publish(key);
	return 0;
}

int vb_key_destroy(struct vb_key *key)
{
	if (!withdraw(key))
		return vb_refuse(EBUSY, "a memory window is bound to key %#x", key->grant.key);
	unpin(key->kind, &key->grant);
	if (key->layout)
		key->layout->release(key->layout);
	vb_keys_lock();
	free_slot(key->slot, key->grant.key);
	vb_keys_unlock();
	store_free(key);
	return 0;
}

void vb_key_configure(struct vb_key *key, const struct vb_grant *grant, struct vb_layout *layout)
{
	if (layout && key->layout && layout != key->layout)
		key->layout->release(key->layout);
	key->layout = layout ?: key->layout;
	key->grant.key = (key->grant.key & ~0xffU) | (grant->key & 0xff);
	key->grant.access = grant->access;
	key->grant.iova = grant->iova;
	key->grant.length = grant->length;
	key->valid = true;
}

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

int vb_memory_probe(uint64_t address, uint64_t length, bool writable)
{
	const uint64_t page = getpagesize(), start = address & ~(page - 1);
	const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	size_t span;

	if (!length)
		return 0;
	if (address + length < address || address + length > UINT64_MAX - page)
		return vb_refuse(EINVAL, "%" PRIu64 " bytes at %#" PRIx64 " wrap around", length,
				 address);
	span = vb_align(address + length, page) - start;
	/* First, as it is quick whatever the size. Valgrind would take msync for a read. */
	if (madvise(vb_pointer(start), span, MADV_WILLNEED) && errno == ENOMEM)
		return vb_refuse(EFAULT,
				 "not all of the %" PRIu64 " bytes at %#" PRIx64 " are mapped",
				 length, address);
	/* An empty range tells a kernel without this advice (before 5.14) from a refusal. */
	if (madvise(NULL, 0, advice) || !madvise(vb_pointer(start), span, advice))
		return 0;
	if (errno == ENOMEM)
		return vb_refuse(ENOMEM, "no memory to back %" PRIu64 " bytes at %#" PRIx64, length,
				 address);
	return vb_refuse(EFAULT, "not all of the %" PRIu64 " bytes at %#" PRIx64 " can be %s",
			 length, address, writable ? "written, as the access flags need" : "read");
}
