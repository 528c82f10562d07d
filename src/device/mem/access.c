// SPDX-License-Identifier: BSD-2-Clause
/* Checked access to memory under keys. */
#include "device/mem/access.h"

#include <inttypes.h>
#include <string.h>

#include "device/mem/region.h"
#include "util/guarded_copy.h"
#include "util/rcu.h"

enum {
	MAX_NESTING = 4,
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			IBV_ACCESS_REMOTE_ATOMIC | VB_ACCESS_FLUSH_GLOBAL |
			VB_ACCESS_FLUSH_PERSISTENT,
};

const char *access_key_word(const struct access *access)
{
	return access->rights & REMOTE_RIGHTS ? "rkey" : "lkey";
}

const char *access_flag_name(uint32_t flags)
{
	static const struct {
		uint32_t flag;
		const char *name;
	} names[] = {
		{ IBV_ACCESS_LOCAL_WRITE, "IBV_ACCESS_LOCAL_WRITE" },
		{ IBV_ACCESS_REMOTE_WRITE, "IBV_ACCESS_REMOTE_WRITE" },
		{ IBV_ACCESS_REMOTE_READ, "IBV_ACCESS_REMOTE_READ" },
		{ IBV_ACCESS_REMOTE_ATOMIC, "IBV_ACCESS_REMOTE_ATOMIC" },
		{ IBV_ACCESS_MW_BIND, "IBV_ACCESS_MW_BIND" },
		{ VB_ACCESS_FLUSH_GLOBAL, "IBV_ACCESS_FLUSH_GLOBAL" },
		{ VB_ACCESS_FLUSH_PERSISTENT, "IBV_ACCESS_FLUSH_PERSISTENT" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (flags & names[i].flag)
			return names[i].name;
	return "an access flag";
}

static VB_COLD bool explain(const struct vb_mkey_attr *attr, const struct access *access,
			    struct vb_reason *why)
{
	const char *word = access_key_word(access);

	if (attr->key != access->key)
		return vb_because(why,
				  "%s %#x is stale or mistyped: the key with that index is %#x",
				  word, access->key, attr->key);
	if (attr->pdn != access->pdn && attr->pdn != VB_ANY_PD)
		return vb_because(why, "%s %#x is of another protection domain than the QP", word,
				  access->key);
	if (access->rights & ~attr->access)
		return vb_because(why, "%s %#x lacks %s", word, access->key,
				  access_flag_name(access->rights & ~attr->access));
	if (access->iova == attr->iova)
		return vb_because(why,
				  "%s %#x covers %" PRIu64 " bytes at %#" PRIx64
				  ", the request needs %" PRIu64,
				  word, access->key, attr->length, attr->iova, access->length);
	return vb_because(why,
			  "%s %#x covers %" PRIu64 " bytes at %#" PRIx64
			  ", the request needs %" PRIu64 " at %#" PRIx64,
			  word, access->key, attr->length, attr->iova, access->length,
			  access->iova);
}

/* The common case, which takes no lock: a region that allows the access, with its pages in place.
 */
VB_INLINE const struct vb_mkey *access_find_region(const struct access *access)
{
	const struct vb_mkey *key = vb_mkey_find(access->key);

	return likely(key && vb_load(&key->pin.in_place) && mkey_allows(&key->attr, access)) ? key
											     : NULL;
}

VB_INLINE void *access_locate(const struct access *access)
{
	const struct vb_mkey *region = access_find_region(access);

	return likely(region) ? vb_pointer(mkey_address(&region->attr, access->iova)) : NULL;
}

VB_INLINE bool access_try_transfer(const struct access *access, void *bytes,
				   enum vb_direction direction)
{
	struct rcu_reader *reader = rcu_read_begin();
	void *memory;
	bool done;

	if (unlikely(!reader))
		return false;
	memory = access_locate(access);
	done = memory &&
	       (direction == VB_TO_MEMORY ? vb_guarded_place(memory, bytes, access->length)
					  : vb_guarded_fetch(bytes, memory, access->length));
	rcu_read_end(reader);
	return done;
}

static bool try_update(const struct access *access, const struct vb_update *update)
{
	struct rcu_reader *reader = rcu_read_begin();
	void *word;
	bool done;

	if (unlikely(!reader))
		return false;
	word = access_locate(access);
	done = word && !((uintptr_t)word % update->length) &&
	       vb_guarded_update(word, update->length, update->run, update->argument);
	rcu_read_end(reader);
	return done;
}

/* Any key. Follows a window, and leaves *@iova in terms of the result. Needs vb_mkeys_lock(). */
static struct vb_mkey *resolve(const struct access *access, uint64_t *iova, struct vb_reason *why)
{
	struct vb_mkey *key = vb_mkey_find(access->key);
	const char *word = access_key_word(access);

	if (!key)
		vb_reason_set(why, "%s %#x is not registered", word, access->key);
	else if (!key->valid)
		vb_reason_set(why, "%s %#x is not bound, or was invalidated", word, access->key);
	else if (key->parent && !(access->rights & REMOTE_RIGHTS))
		vb_reason_set(why, "%#x is a memory window, which cannot serve as an lkey",
			      access->key);
	else if (!mkey_allows(&key->attr, access))
		explain(&key->attr, access, why);
	else if (key->qpn && key->qpn != access->qpn)
		vb_reason_set(why, "rkey %#x is a type 2 window of QP %#x", access->key, key->qpn);
	else {
		*iova = key->parent ? mkey_address(&key->attr, access->iova) : access->iova;
		return key->parent ?: key;
	}
	return NULL;
}

bool access_check(const struct access *access, struct vb_reason *why)
{
	uint64_t iova;
	bool allowed;

	if (access_find_region(access))
		return true;
	vb_mkeys_lock();
	allowed = resolve(access, &iova, why);
	vb_mkeys_unlock();
	return allowed;
}

static VB_THREAD_LOCAL unsigned int nesting;

static bool may_follow(const struct vb_mkey *key, struct vb_reason *why)
{
	if (!key->layout)
		return vb_because(why, "key %#x has no memory layout", key->attr.key);
	return nesting < MAX_NESTING ||
	       vb_because(why, "key %#x is nested more than %d deep", key->attr.key, MAX_NESTING);
}

static bool transfer_resolved(struct vb_mkey *key, uint64_t iova, const struct access *access,
			      void *bytes, enum vb_direction direction, struct vb_reason *why)
{
	bool done;

	if (key->kind == VB_MKEY_REGION)
		return region_transfer(key, iova, access, bytes, direction, why);
	if (key->kind == VB_MKEY_NULL) {
		if (direction == VB_FROM_MEMORY)
			memset(bytes, 0, access->length);
		return true;
	}
	if (!may_follow(key, why))
		return false;
	nesting++;
	done = key->layout->transfer(key->layout, iova - key->attr.iova, bytes, access->length,
				     direction, why);
	nesting--;
	return done;
}

static VB_NOINLINE bool transfer_locked(const struct access *access, void *bytes,
					enum vb_direction direction, struct vb_reason *why)
{
	struct vb_mkey *key;
	uint64_t iova;
	bool done;

	vb_mkeys_lock();
	key = resolve(access, &iova, why);
	done = key && transfer_resolved(key, iova, access, bytes, direction, why);
	vb_mkeys_unlock();
	return done;
}

bool access_transfer(const struct access *access, void *bytes, enum vb_direction direction,
		     struct vb_reason *why)
{
	return likely(access_try_transfer(access, bytes, direction)) ||
	       transfer_locked(access, bytes, direction, why);
}

static bool update_resolved(struct vb_mkey *key, uint64_t iova, const struct access *access,
			    const struct vb_update *update, struct vb_reason *why)
{
	uint64_t discarded = 0;
	bool done;

	if (key->kind == VB_MKEY_REGION)
		return region_update(key, iova, access, update, why);
	if (key->kind == VB_MKEY_NULL) {
		update->run(&discarded, update->argument);
		return true;
	}
	if (!may_follow(key, why))
		return false;
	nesting++;
	done = key->layout->update(key->layout, iova - key->attr.iova, update, why);
	nesting--;
	return done;
}

bool access_update(const struct access *access, const struct vb_update *update,
		   struct vb_reason *why)
{
	struct vb_mkey *key;
	uint64_t iova;
	bool done;

	if (likely(try_update(access, update)))
		return true;
	vb_mkeys_lock();
	key = resolve(access, &iova, why);
	done = key && update_resolved(key, iova, access, update, why);
	vb_mkeys_unlock();
	return done;
}

bool vb_mkey_update(uint32_t key, uint32_t pdn, uint64_t iova, const struct vb_update *update,
		    struct vb_reason *why)
{
	const struct access access = { key, pdn, 0, IBV_ACCESS_LOCAL_WRITE, iova, update->length };

	return access_update(&access, update, why);
}

bool access_flush(const struct access *asked, bool whole_key, struct vb_reason *why)
{
	struct vb_mkey *key = vb_mkey_find(asked->key);
	struct access access = *asked;

	if (key && key->kind != VB_MKEY_REGION)
		return vb_because(why, "rkey %#x is not a plain region, and cannot be flushed",
				  access.key);
	if (key && whole_key) {
		access.iova = key->attr.iova;
		access.length = key->attr.length;
	}
	if (!access_check(&access, why) || !key)
		return false;
	/* Earlier writes are already visible to every processor. */
	return !(access.rights & VB_ACCESS_FLUSH_PERSISTENT) || region_persist(key, &access, why);
}

static uint32_t local_rights(enum vb_direction direction)
{
	return direction == VB_TO_MEMORY ? IBV_ACCESS_LOCAL_WRITE : 0;
}

bool vb_mkey_transfer(uint32_t key, uint32_t pdn, uint64_t iova, void *bytes, size_t length,
		      enum vb_direction direction, struct vb_reason *why)
{
	const struct access access = { key, pdn, 0, local_rights(direction), iova, length };

	return access_transfer(&access, bytes, direction, why);
}

bool vb_mkey_probe(uint32_t key, uint32_t pdn, uint64_t iova, uint64_t length, uint32_t rights,
		   struct vb_mkey_attr *attr, struct vb_reason *why)
{
	const struct access access = { key, pdn, 0, rights, iova, length };
	bool allowed;

	vb_mkeys_lock();
	allowed = access_check(&access, why);
	if (allowed && attr)
		*attr = vb_mkey_find(key)->attr;
	vb_mkeys_unlock();
	return allowed;
}

static struct access entry_access(const struct scatter *list, const struct ibv_sge *sge,
				  uint64_t offset, uint64_t length, enum vb_direction direction)
{
	return (struct access){
		.key = sge->lkey,
		.pdn = list->pdn,
		.rights = local_rights(direction),
		.iova = sge->addr + offset,
		.length = vb_min(sge->length - offset, length),
	};
}

uint64_t scatter_capacity(const struct scatter *list)
{
	uint64_t capacity = 0;

	for (uint32_t i = 0; i < list->count; i++)
		capacity += list->sg[i].length;
	return capacity;
}

bool scatter_check(const struct scatter *list, uint64_t length, enum vb_direction direction,
		   struct vb_reason *why)
{
	for (const struct ibv_sge *sge = list->sg; length; sge++) {
		const struct access access = entry_access(list, sge, 0, length, direction);

		if (access.length && !access_check(&access, why))
			return false;
		length -= access.length;
	}
	return true;
}

bool scatter_transfer(const struct scatter *list, uint64_t offset, void *bytes, size_t length,
		      enum vb_direction direction, struct vb_reason *why)
{
	for (const struct ibv_sge *sge = list->sg; length; sge++) {
		struct access access;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		access = entry_access(list, sge, offset, length, direction);
		if (unlikely(!access_transfer(&access, bytes, direction, why)))
			return false;
		bytes = (uint8_t *)bytes + access.length;
		length -= access.length;
		offset = 0;
	}
	return true;
}

bool scatter_resolve(const struct scatter *list, struct iovec *pieces)
{
	for (uint32_t i = 0; i < list->count; i++) {
		const struct access access =
			entry_access(list, &list->sg[i], 0, UINT64_MAX, VB_FROM_MEMORY);

		pieces[i] = (struct iovec){ access_locate(&access), access.length };
		if (!pieces[i].iov_base)
			return false;
	}
	return true;
}
