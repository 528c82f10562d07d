// SPDX-License-Identifier: BSD-2-Clause
/* Checked access to memory under keys. */
#include "device/mem/access.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/guarded_copy.h"

enum {
	MAX_NESTING = 4,
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			IBV_ACCESS_REMOTE_ATOMIC | VB_ACCESS_FLUSH_GLOBAL |
			VB_ACCESS_FLUSH_PERSISTENT,
};

static const char *key_word(const struct access *access)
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
	const char *word = key_word(access);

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

static VB_COLD bool explain_fault(const struct access *access, struct vb_reason *why)
{
	return vb_because(why,
			  "the memory behind %s %#x, %" PRIu64 " bytes at %#" PRIx64
			  ", is not mapped or does not allow it",
			  key_word(access), access->key, access->length, access->iova);
}

/* The common case, which takes no lock: a region that allows the access. */
static VB_INLINE const struct vb_mkey *find_region(const struct access *access)
{
	const struct vb_mkey *key = vb_mkey_find(access->key);

	return likely(key && key->kind == VB_MKEY_REGION && mkey_allows(&key->attr, access)) ? key
											     : NULL;
}

VB_INLINE void *access_locate(const struct access *access)
{
	const struct vb_mkey *region = find_region(access);

	return likely(region) ? vb_pointer(mkey_address(&region->attr, access->iova)) : NULL;
}

/* Any key. Follows a window, and leaves *@iova in terms of the result. Needs vb_mkeys_lock(). */
static struct vb_mkey *resolve(const struct access *access, uint64_t *iova, struct vb_reason *why)
{
	struct vb_mkey *key = vb_mkey_find(access->key);
	const char *word = key_word(access);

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

	if (find_region(access))
		return true;
	vb_mkeys_lock();
	allowed = resolve(access, &iova, why);
	vb_mkeys_unlock();
	return allowed;
}

static bool copy(const struct vb_mkey_attr *attr, uint64_t iova, void *bytes, size_t length,
		 enum vb_direction direction)
{
	void *memory = vb_pointer(mkey_address(attr, iova));

	return direction == VB_TO_MEMORY ? vb_guarded_place(memory, bytes, length)
					 : vb_guarded_fetch(bytes, memory, length);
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
		return copy(&key->attr, iova, bytes, access->length, direction) ||
		       explain_fault(access, why);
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
	const struct vb_mkey *region = find_region(access);

	if (unlikely(!region))
		return transfer_locked(access, bytes, direction, why);
	return likely(copy(&region->attr, access->iova, bytes, access->length, direction)) ||
	       explain_fault(access, why);
}

struct update {
	void (*run)(void *word, void *argument);
	void *word, *argument;
};

static void run_update(void *argument)
{
	const struct update *update = argument;

	update->run(update->word, update->argument);
}

/* Where the word is, behind any key. Needs vb_mkeys_lock(), for as long as the word is used. */
static void *locate(const struct access *access, struct vb_reason *why)
{
	static VB_THREAD_LOCAL uint64_t discarded;
	uint64_t iova;
	struct vb_mkey *key = resolve(access, &iova, why);
	void *word;

	if (!key)
		return NULL;
	if (key->kind == VB_MKEY_REGION)
		return vb_pointer(mkey_address(&key->attr, iova));
	if (key->kind == VB_MKEY_NULL) {
		discarded = 0;
		return &discarded;
	}
	if (!may_follow(key, why))
		return NULL;
	nesting++;
	word = key->layout->locate(key->layout, iova - key->attr.iova, access->length, why);
	nesting--;
	return word;
}

void *vb_mkey_locate(uint32_t key, uint32_t pdn, uint64_t iova, size_t length,
		     struct vb_reason *why)
{
	return locate(&(struct access){ key, pdn, 0, IBV_ACCESS_LOCAL_WRITE, iova, length }, why);
}

static bool update_word(const struct access *access, struct update *update, struct vb_reason *why)
{
	if ((uintptr_t)update->word % access->length)
		return vb_because(why, "rkey %#x maps %#" PRIx64 " to memory that is not aligned",
				  access->key, access->iova);
	return vb_guarded(run_update, update) || explain_fault(access, why);
}

bool access_update(const struct access *access, void (*run)(void *word, void *argument),
		   void *argument, struct vb_reason *why)
{
	struct update update = { run, access_locate(access), argument };
	bool done;

	if (likely(update.word))
		return update_word(access, &update, why);
	vb_mkeys_lock();
	update.word = locate(access, why);
	done = update.word && update_word(access, &update, why);
	vb_mkeys_unlock();
	return done;
}

bool access_flush(const struct access *asked, bool whole_key, struct vb_reason *why)
{
	const struct vb_mkey *key = vb_mkey_find(asked->key);
	const uint64_t page = getpagesize();
	struct access access = *asked;
	uint64_t address;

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
	if (!(access.rights & VB_ACCESS_FLUSH_PERSISTENT))
		return true;
	address = mkey_address(&key->attr, access.iova);
	return !syscall(SYS_msync, address & ~(page - 1), access.length + address % page,
			MS_SYNC) ||
	       explain_fault(&access, why);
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
