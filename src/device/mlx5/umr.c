// SPDX-License-Identifier: BSD-2-Clause
/* Indirect memory keys, and the requests that configure them. */
#include "device/mlx5/umr.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* The key's layout for all its life. It hands transfers to the list or to the signatures. */
struct mkey {
	struct vb_layout layout;
	struct vb_mlx5_mkey_init init;
	struct vb_mlx5_list *list;
	uint64_t memory_length;
	struct vb_signature signature;
	struct vb_sig_error error;
};

/* The last entry that starts at or before @offset, which is thus not an empty one. */
static const struct vb_mlx5_entry *entry_at(const struct vb_mlx5_list *list, uint64_t offset)
{
	uint32_t low = 0, high = list->count;

	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		if (list->entries[middle].start <= offset)
			low = middle;
		else
			high = middle;
	}
	return &list->entries[low];
}

/* What lies in one entry, of @length bytes at @offset. False if the list ends before. */
static bool find_piece(const struct vb_mlx5_list *list, uint64_t offset, size_t length,
		       struct ibv_sge *piece, struct vb_reason *why)
{
	const struct vb_mlx5_entry *entry;
	uint64_t within;

	if (!list->period || offset / list->period >= list->repeats)
		return vb_because(why, "the indirect key's entries end before byte %" PRIu64,
				  offset);
	entry = entry_at(list, offset % list->period);
	within = offset % list->period - entry->start;
	*piece = (struct ibv_sge){ entry->address + offset / list->period * entry->stride + within,
				   vb_min(length, entry->length - within), entry->key };
	return true;
}

static bool list_transfer(struct vb_layout *self, uint64_t offset, void *bytes, size_t length,
			  enum vb_direction direction, struct vb_reason *why)
{
	const struct vb_mlx5_list *list = container_of(self, struct vb_mlx5_list, layout);
	struct ibv_sge piece;

	for (size_t done = 0; done < length; done += piece.length)
		if (!find_piece(list, offset + done, length - done, &piece, why) ||
		    !vb_mkey_transfer(piece.lkey, list->pdn, piece.addr, (char *)bytes + done,
				      piece.length, direction, why))
			return false;
	return true;
}

static bool list_update(struct vb_layout *self, uint64_t offset, const struct vb_update *update,
			struct vb_reason *why)
{
	const struct vb_mlx5_list *list = container_of(self, struct vb_mlx5_list, layout);
	struct ibv_sge piece;

	if (!find_piece(list, offset, update->length, &piece, why))
		return false;
	if (piece.length != update->length)
		return vb_because(why,
				  "the word does not lie within one entry of the indirect key");
	return vb_mkey_update(piece.lkey, list->pdn, piece.addr, update, why);
}

struct vb_mlx5_list *vb_mlx5_list_create(uint32_t room, uint32_t repeats)
{
	struct vb_mlx5_list *list = calloc(1, sizeof(*list) + room * sizeof(list->entries[0]));

	if (!list)
		return NULL;
	list->layout = (struct vb_layout){ list_transfer, list_update };
	list->repeats = repeats;
	return list;
}

void vb_mlx5_list_add(struct vb_mlx5_list *list, struct vb_mlx5_entry entry)
{
	entry.start = list->period;
	list->period += entry.length;
	list->entries[list->count++] = entry;
}

static struct vb_layout *inner_layout(struct vb_layout *self, struct vb_reason *why)
{
	struct mkey *mkey = container_of(self, struct mkey, layout);

	if (mkey->list)
		return &mkey->signature.layout;
	vb_reason_set(why, "the indirect key has been given no layout");
	return NULL;
}

static bool mkey_transfer(struct vb_layout *self, uint64_t offset, void *bytes, size_t length,
			  enum vb_direction direction, struct vb_reason *why)
{
	struct vb_layout *inner = inner_layout(self, why);

	return inner && vb_signature_transfer(inner, offset, bytes, length, direction, why);
}

static bool mkey_update(struct vb_layout *self, uint64_t offset, const struct vb_update *update,
			struct vb_reason *why)
{
	struct vb_layout *inner = inner_layout(self, why);

	return inner && vb_signature_update(inner, offset, update, why);
}

static void mkey_release(struct vb_layout *self)
{
	struct mkey *mkey = container_of(self, struct mkey, layout);

	free(mkey->list);
	free(mkey);
}

static struct mkey *mkey_of(const struct vb_mkey *key)
{
	if (!key || !key->layout || key->layout->transfer != mkey_transfer)
		return NULL;
	return container_of(key->layout, struct mkey, layout);
}

int vb_mlx5_mkey_create(const struct vb_mlx5_mkey_init *init, struct vb_mkey **key)
{
	struct vb_mkey_attr attr = { .key = init->tag, .pdn = init->pdn };
	struct mkey *mkey = calloc(1, sizeof(*mkey));
	int err;

	if (!mkey)
		return vb_refuse(ENOMEM, "no memory for a key");
	err = vb_mkey_create_tagged(VB_MKEY_INDIRECT, &attr, NULL, key);
	if (err) {
		free(mkey);
		return err;
	}
	mkey->layout = (struct vb_layout){ mkey_transfer, mkey_update, mkey_release };
	mkey->init = *init;
	mkey->signature.error = &mkey->error;

	vb_mkeys_lock();
	(*key)->layout = &mkey->layout;
	(*key)->remotely_invalidable = init->remotely_invalidable;
	vb_mkeys_unlock();
	return 0;
}

static bool may_change(const struct vb_mkey *key, const struct vb_mlx5_mkey_change *change,
		       struct vb_reason *why)
{
	const struct mkey *mkey = mkey_of(key);

	if (change->fields & VB_MKEY_CHECK_FREE && key->valid) {
		vb_reason_set(why, "key %#x is not free: invalidate it first", key->attr.key);
		return false;
	}
	if (change->list && change->list->count > mkey->init.max_entries) {
		vb_reason_set(why, "key %#x has room for %u entries, not %u", key->attr.key,
			      mkey->init.max_entries, change->list->count);
		return false;
	}
	return true;
}

static void apply(struct vb_mkey *key, struct vb_mlx5_mkey_change *change)
{
	struct mkey *mkey = mkey_of(key);
	const struct vb_sig_attr *signature = &mkey->signature.attr;
	bool valid = key->valid || change->fields & VB_MKEY_VALID;
	struct vb_mkey_attr attr = key->attr;

	if (change->list) {
		free(mkey->list);
		mkey->list = change->list;
		mkey->list->pdn = attr.pdn;
		mkey->signature.data = &mkey->list->layout;
		change->list = NULL;
	}
	if (change->fields & VB_MKEY_SIGNATURE)
		mkey->signature.attr = change->signature;
	attr.access = (attr.access & ~change->changed_access) |
		      (change->attr.access & change->changed_access);
	if (change->fields & VB_MKEY_IOVA)
		attr.iova = change->attr.iova;
	if (change->fields & VB_MKEY_TAG)
		attr.key = (attr.key & ~UINT32_C(0xff)) | (change->attr.key & 0xff);
	if (change->fields & VB_MKEY_LENGTH)
		mkey->memory_length = change->attr.length;
	attr.length = vb_sig_signed_length(
		&signature->wire, vb_sig_data_length(&signature->memory, mkey->memory_length));

	vb_mkey_configure(key, &attr, NULL);
	key->valid = valid;
}

bool vb_mlx5_mkey_change(struct vb_mkey *key, struct vb_mlx5_mkey_change *change,
			 struct vb_reason *why)
{
	bool allowed;

	vb_mkeys_lock();
	allowed = may_change(key, change, why);
	if (allowed)
		apply(key, change);
	vb_mkeys_unlock();
	return allowed;
}

void vb_mlx5_mkey_take_error(struct vb_mkey *key, struct vb_sig_error *error)
{
	struct mkey *mkey = mkey_of(key);

	vb_mkeys_lock();
	*error = mkey->error;
	mkey->error.type = VB_SIG_GOOD;
	vb_mkeys_unlock();
}

bool vb_mlx5_mkey_has_error(uint32_t key)
{
	const struct mkey *mkey = mkey_of(vb_mkey_find(key));

	return mkey && mkey->error.type != VB_SIG_GOOD;
}

static enum ibv_wc_status run_umr(struct vb_action *self, struct vb_qp *qp, struct vb_reason *why)
{
	struct vb_mlx5_umr *umr = container_of(self, struct vb_mlx5_umr, action);
	uint32_t number = umr->change.attr.key;
	struct vb_mkey *key = vb_mkey_find(number);
	const struct mkey *mkey = mkey_of(key);

	(void)qp;
	if (!mkey || !mkey->init.configurable)
		vb_reason_set(why, "%#x is not an indirect key that a UMR may change", number);
	else if (key->attr.pdn != umr->pdn)
		vb_reason_set(why, "key %#x belongs to another protection domain", number);
	else if (vb_mlx5_mkey_change(key, &umr->change, why))
		return IBV_WC_SUCCESS;
	return IBV_WC_MW_BIND_ERR;
}

static void release_umr(struct vb_action *self)
{
	struct vb_mlx5_umr *umr = container_of(self, struct vb_mlx5_umr, action);

	free(umr->change.list);
	free(umr);
}

struct vb_mlx5_umr *vb_mlx5_umr_create(uint32_t pdn, uint32_t key)
{
	struct vb_mlx5_umr *umr = calloc(1, sizeof(*umr));

	if (!umr)
		return NULL;
	umr->action = (struct vb_action){ "UMR", IBV_WC_DRIVER1, run_umr, release_umr };
	umr->pdn = pdn;
	umr->change.attr.key = key;
	return umr;
}
