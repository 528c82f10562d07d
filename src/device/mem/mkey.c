// SPDX-License-Identifier: BSD-2-Clause
/* The table of keys, and their life. */
#include "device/mem/mkey.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/hca/adapter.h"
#include "device/hca/hooks.h"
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
	_Atomic(struct vb_mkey *) key;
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

void vb_mkeys_lock(void)
{
	if (!lock_depth++)
		vb_lock(&keys.lock);
}

void vb_mkeys_unlock(void)
{
	if (!--lock_depth)
		vb_unlock(&keys.lock);
}

static struct slot *slot_at(uint32_t slot)
{
	return (struct slot *)keys.slots.memory + slot;
}

int mkeys_start(void)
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

void mkeys_reset(void)
{
	pins_reset();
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

VB_INLINE struct vb_mkey *vb_mkey_find(uint32_t key)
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

static struct published_key *published_entry(const struct vb_mkey *key)
{
	struct published *published = vb_published();

	if (key->kind != VB_MKEY_REGION || key->slot >= PUBLISHED_KEYS)
		return NULL;
	return &published->keys[key->slot];
}

static void publish(struct vb_mkey *key)
{
	struct published_key *entry = published_entry(key);

	/* In both tables: the attributes, before the word that shows them. */
	vb_store_release(&slot_at(key->slot)->key, key);
	if (entry) {
		entry->attr = key->attr;
		pin_publish(&key->pin, &entry->in_place);
		vb_store_release(&entry->key, key->attr.key);
	}
}

/* On success nobody, here or in a peer, uses the key any more. */
static bool withdraw(struct vb_mkey *key)
{
	struct published_key *entry = published_entry(key);
	bool unused;

	/* On a card, what has arrived would have been placed by now. */
	progress_catch_up();
	vb_mkeys_lock();
	unused = !key->windows;
	if (unused) {
		vb_store(&slot_at(key->slot)->key, NULL);
		mw_unbind(key);
	}
	vb_mkeys_unlock();
	if (!unused)
		return false;
	if (entry) {
		vb_store(&entry->key, 0);
		vb_cma_revoke();
		pin_publish(&key->pin, NULL);
	}
	vb_channels_quiesce();
	return true;
}

/* A region on demand pins nothing, and nor does one for all of memory. */
static uint64_t pinned_length(const struct vb_mkey_attr *attr)
{
	return attr->access & IBV_ACCESS_ON_DEMAND || attr->length == UINT64_MAX ? 0 : attr->length;
}

/* As in Linux, new pages are pinned before the old ones are let go. */
static int pin(struct vb_mkey *key, const struct vb_mkey_attr *attr, const struct vb_mkey *umem)
{
	const uint64_t charged = umem ? 0 : pinned_length(attr);
	const bool was_pinned = key->pin.pinned;
	const int err = faults_pin(attr->address, charged);

	if (err)
		return err;
	if (!pin_set(&key->pin, attr->address, pinned_length(attr), umem ? &umem->pin : NULL)) {
		faults_unpin(attr->address, charged);
		return vb_refuse(ENOMEM, "no memory to pin the region");
	}
	faults_unpin(key->attr.address, key->charged);
	if (vb_check_hooks && (was_pinned || key->pin.pinned || charged != key->charged))
		vb_check_hooks->pinned(key, (int64_t)(charged - key->charged));
	key->charged = charged;
	return 0;
}

static void key_free(struct vb_mkey *key)
{
	pin(key, &(struct vb_mkey_attr){ 0 }, NULL);
	pool_free(key);
}

/* With @tag below 0, it follows the last that the slot had. */
static bool take_index(struct vb_mkey *key, int tag)
{
	bool full;

	vb_mkeys_lock();
	full = keys.count == VB_MAX_KEYS;
	if (!full) {
		keys.count++;
		key->slot = take_slot();
		key->attr.key = slot_index(key->slot) << 8 |
				(uint8_t)(tag < 0 ? slot_at(key->slot)->last_tag + 1 : tag);
		publish(key);
	}
	vb_mkeys_unlock();
	return !full;
}

static int create(enum vb_mkey_kind kind, const struct vb_mkey_attr *attr, int tag,
		  const struct vb_mkey *umem, struct vb_mkey **created)
{
	struct vb_mkey *key = pool_alloc(POOL_MKEY);
	int err;

	if (!key)
		return vb_refuse(ENOMEM, "no memory for a key");
	signals_take();
	if (kind == VB_MKEY_DMA) {
		kind = VB_MKEY_REGION;
		key->pin.watched = vb_check_hooks;
	}
	key->kind = kind;
	key->valid = kind == VB_MKEY_REGION || kind == VB_MKEY_NULL;
	key->remotely_invalidable = kind == VB_MKEY_MW_2 || kind == VB_MKEY_INDIRECT;
	key->attr = key->valid ? *attr : (struct vb_mkey_attr){ .pdn = attr->pdn };
	err = kind == VB_MKEY_REGION ? pin(key, attr, umem) : 0;
	if (!err && !take_index(key, tag))
		err = vb_refuse(ENOMEM, "all %d memory keys are in use", VB_MAX_KEYS);
	if (err)
		key_free(key);
	else
		*created = key;
	return err;
}

int vb_mkey_create(enum vb_mkey_kind kind, const struct vb_mkey_attr *attr, struct vb_mkey **key)
{
	return create(kind, attr, -1, NULL, key);
}

int vb_mkey_create_tagged(enum vb_mkey_kind kind, const struct vb_mkey_attr *attr,
			  const struct vb_mkey *umem, struct vb_mkey **key)
{
	return create(kind, attr, (uint8_t)attr->key, umem, key);
}

int vb_mkey_reregister(struct vb_mkey *key, const struct vb_mkey_attr *attr, bool pins_anew)
{
	const uint32_t value = key->attr.key;
	int err;

	if (!withdraw(key))
		return vb_refuse(EINVAL, "a memory window is bound to key %#x", value);
	err = pins_anew ? pin(key, attr, NULL) : 0;
	if (!err) {
		key->attr = *attr;
		key->attr.key = value;
		vb_store(&key->told_stale, vb_load(&key->told_stale) && !pins_anew);
	}
	key->valid = true;
	publish(key);
	return err;
}

int vb_mkey_destroy(struct vb_mkey *key)
{
	if (!withdraw(key))
		return vb_refuse(EBUSY, "a memory window is bound to key %#x", key->attr.key);
	if (key->layout)
		key->layout->release(key->layout);
	vb_mkeys_lock();
	free_slot(key->slot, key->attr.key);
	vb_mkeys_unlock();
	key_free(key);
	return 0;
}

void vb_mkey_configure(struct vb_mkey *key, const struct vb_mkey_attr *attr,
		       struct vb_layout *layout)
{
	if (layout && key->layout && layout != key->layout)
		key->layout->release(key->layout);
	key->layout = layout ?: key->layout;
	key->attr.key = (key->attr.key & ~0xffU) | (attr->key & 0xff);
	key->attr.access = attr->access;
	key->attr.iova = attr->iova;
	key->attr.length = attr->length;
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
