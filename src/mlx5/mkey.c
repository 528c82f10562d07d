// SPDX-License-Identifier: BSD-2-Clause
/* Protection domains and memory keys: by DEVX command, and by mlx5dv_create_mkey(). */
#include "device/mlx5/umr.h"

#include <inttypes.h>
#include <stdlib.h>

#include "mlx5/devx_qp.h"

enum {
	MODE_MTT = 1,
	MODE_KLM = 2,
	MODE_KSM = 3 /* a list whose entries are all of one size */
};

static int dealloc_pd(struct object *object)
{
	return ib_dealloc_pd_user(object->pd, NULL);
}

int alloc_pd(struct command *command)
{
	struct object *object = command->object;

	object->pd = vb_ib_alloc_pd(command->context->uobject.context);
	if (IS_ERR(object->pd))
		return (int)PTR_ERR(object->pd);
	object_publish(object, object->pd->pdn, dealloc_pd);
	return 0;
}

static int destroy_key(struct object *object)
{
	int err = vb_mkey_destroy(object->key);

	if (!err)
		atomic_dec(&object->key_pd->usecnt);
	return err;
}

static void publish_key(struct object *object, struct ib_pd *pd)
{
	object->key_pd = pd;
	atomic_inc(&pd->usecnt);
	object_publish(object, object->key->attr.key >> 8, destroy_key);
}

static struct vb_mkey_attr read_mkey_attr(const uint8_t *mkc, uint32_t pdn)
{
	return (struct vb_mkey_attr){
		.key = get(mkc, mkc_mkey_7_0),
		.pdn = pdn,
		.access = read_access(mkc, &(struct access_fields){ mkc_rr, mkc_rw, mkc_a }) |
			  (get(mkc, mkc_lw) ? IBV_ACCESS_LOCAL_WRITE : 0),
		.iova = get(mkc, mkc_start_addr),
		.length = get(mkc, mkc_len),
	};
}

/* A key over a UMEM is a region like any other. */
static int create_direct_key(struct command *command, struct vb_mkey_attr *attr)
{
	const uint8_t *in = command->in;
	const struct umem_range range = {
		in, in, mkey_in_mkey_umem_id, mkey_in_mkey_umem_offset, attr->length, 1
	};
	struct vb_mkey *umem = NULL;
	void *memory = NULL;
	int err = require_clear(command, in + MKC_AT, mkc_free);

	if (!err)
		err = require_memory(command, &range, &memory, &umem);
	if (err)
		return err;
	/* Linux gives the card the pages of such a UMEM without the right to write. */
	if (!(umem->attr.access & IBV_ACCESS_LOCAL_WRITE))
		attr->access &= IBV_ACCESS_REMOTE_READ;
	attr->address = (uintptr_t)memory;
	return vb_mkey_create_tagged(VB_MKEY_REGION, attr, umem, &command->object->key);
}

static int read_list(struct command *command, struct vb_mlx5_list **list)
{
	const uint8_t *in = command->in, *klm = in + OBJECT_MAILBOX_BYTES;
	uint32_t count = get(in, mkey_in_translations_octword_actual_size);
	bool fixed = get(in + MKC_AT, mkc_access_mode_1_0) == MODE_KSM;
	uint32_t size = UINT32_C(1) << get(in + MKC_AT, mkc_log_entity_size);
	int err = require_range(command, in, mkey_in_translations_octword_actual_size, 0,
				get(in + MKC_AT, mkc_translations_octword_size));

	if (err)
		return err;
	if (count > (command->in_length - OBJECT_MAILBOX_BYTES) / KLM_BYTES)
		return fail(command, STATUS_BAD_INPUT_LENGTH, "inlen is %zu, but %s is %u",
			    command->in_length, mkey_in_translations_octword_actual_size.name,
			    count);
	*list = vb_mlx5_list_create(count, 1);
	if (!*list)
		return fail(command, STATUS_NO_RESOURCES, "no memory for the entries");
	for (uint32_t i = 0; i < count; i++, klm += KLM_BYTES)
		vb_mlx5_list_add(*list, (struct vb_mlx5_entry){
						.key = get(klm, klm_mkey),
						.length = fixed ? size : get(klm, klm_byte_count),
						.address = get(klm, klm_address) });
	return 0;
}

static int create_indirect_key(struct command *command, const struct vb_mkey_attr *attr)
{
	const uint8_t *mkc = command->in + MKC_AT;
	const struct vb_mlx5_mkey_init init = {
		.pdn = attr->pdn,
		.max_entries = get(mkc, mkc_translations_octword_size),
		.tag = attr->key,
		.configurable = get(mkc, mkc_umr_en),
		.remotely_invalidable = get(mkc, mkc_en_rinval),
	};
	struct vb_mlx5_mkey_change change = {
		.fields = VB_MKEY_IOVA | VB_MKEY_LENGTH | (get(mkc, mkc_free) ? 0 : VB_MKEY_VALID),
		.changed_access = UINT32_MAX,
		.attr = *attr,
	};
	int err = require_range(command, mkc, mkc_translations_octword_size, 0,
				VB_MLX5_MAX_KEY_ENTRIES);

	if (!err)
		err = read_list(command, &change.list);
	if (!err)
		err = vb_mlx5_mkey_create(&init, &command->object->key);
	if (!err)
		vb_mlx5_mkey_change(command->object->key, &change, NULL);
	free(change.list);
	return err;
}

int create_mkey(struct command *command)
{
	const uint8_t *mkc = command->in + MKC_AT;
	struct object *pd = NULL;
	struct vb_mkey_attr attr;
	int err = require_object(command, mkc, mkc_pd, KIND_PD, &pd);

	if (!err)
		err = require_clear(command, mkc, mkc_length64);
	if (!err)
		err = require_clear(command, mkc, mkc_bsf_en);
	if (!err)
		err = require_clear(command, mkc, mkc_access_mode_4_2);
	if (!err)
		err = require_range(command, mkc, mkc_access_mode_1_0, MODE_MTT, MODE_KSM);
	if (!err)
		err = require_range(command, mkc, mkc_len, 0,
				    UINT64_MAX - get(mkc, mkc_start_addr));
	if (!err)
		err = keep_description(command, MKC_AT, MKC_BYTES);
	if (err)
		return err;
	attr = read_mkey_attr(mkc, pd->number);
	if (get(mkc, mkc_access_mode_1_0) == MODE_MTT)
		err = create_direct_key(command, &attr);
	else
		err = create_indirect_key(command, &attr);
	if (!err)
		publish_key(command->object, pd->pd);
	return err;
}

int query_mkey(struct command *command)
{
	uint8_t *mkc = recall_description(command, MKC_AT, MKC_BYTES);
	struct vb_mkey key;

	vb_mkeys_lock();
	key = *command->object->key;
	vb_mkeys_unlock();
	write_access(mkc, &(struct access_fields){ mkc_rr, mkc_rw, mkc_a }, (int)key.attr.access);
	set(mkc, mkc_lw, !!(key.attr.access & IBV_ACCESS_LOCAL_WRITE));
	set(mkc, mkc_free, !key.valid);
	set(mkc, mkc_mkey_7_0, key.attr.key);
	set(mkc, mkc_start_addr, key.attr.iova);
	set(mkc, mkc_len, key.attr.length);
	return 0;
}

static int create_dv_key(struct direct_context *direct, struct mlx5dv_mkey_init_attr *attr,
			 struct object **result)
{
	const uint32_t supported = MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT |
				   MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE |
				   MLX5DV_MKEY_INIT_ATTR_FLAGS_UPDATE_TAG |
				   MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE;
	struct ib_pd *pd = to_core_pd(attr->pd);
	const struct vb_mlx5_mkey_init init = {
		.pdn = pd->pdn,
		.max_entries = vb_min(vb_align(attr->max_entries, 4), UINT16_MAX),
		.configurable = true,
		.remotely_invalidable =
			attr->create_flags & MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE,
	};
	struct object *object;
	int err;

	if (!attr->create_flags || attr->create_flags & ~supported)
		return vb_refuse(EOPNOTSUPP, "create_flags %#x is empty, or asks for encryption",
				 attr->create_flags);
	object = object_new(direct, KIND_MKEY);
	if (!object)
		return -ENOMEM;
	err = vb_mlx5_mkey_create(&init, &object->key);
	if (err) {
		object_discard(object);
		return err;
	}
	object->key_flags = attr->create_flags;
	object->key_entries = attr->max_entries = init.max_entries;
	object->handle.mkey.lkey = object->handle.mkey.rkey = object->key->attr.key;
	publish_key(object, pd);
	*result = object;
	return 0;
}

struct mlx5dv_mkey *mlx5dv_create_mkey(struct mlx5dv_mkey_init_attr *mkey_init_attr)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *object = NULL;
	int err = refuse_if_null(mkey_init_attr) ?: refuse_if_null(mkey_init_attr->pd);

	if (!err)
		err = devx_enter(mkey_init_attr->pd->context, &direct);
	if (err)
		return return_null(err);
	err = create_dv_key(direct, mkey_init_attr, &object);
	context_leave(direct);
	return err ? return_null(err) : &object->handle.mkey;
}

int mlx5dv_destroy_mkey(struct mlx5dv_mkey *mkey)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(mkey)));
}

int _mlx5dv_mkey_check(struct mlx5dv_mkey *mkey, struct mlx5dv_mkey_err *err_info,
		       size_t err_info_size)
{
	VB_CALL_NAMED("mlx5dv_mkey_check");
	static const enum mlx5dv_mkey_err_type types[] = {
		[VB_SIG_GOOD] = MLX5DV_MKEY_NO_ERR,
		[VB_SIG_BAD_GUARD] = MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD,
		[VB_SIG_BAD_APP_TAG] = MLX5DV_MKEY_SIG_BLOCK_BAD_APPTAG,
		[VB_SIG_BAD_REF_TAG] = MLX5DV_MKEY_SIG_BLOCK_BAD_REFTAG,
	};
	struct object *object = handle_to_object(mkey);
	struct mlx5dv_mkey_err answer;
	struct vb_sig_error error;
	int err = refuse_if_null(mkey) ?: refuse_if_null(err_info);

	if (!err)
		err = vb_device_admit(object->context->uobject.context->epoch);
	if (!err && !(object->key_flags & MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE))
		err = vb_refuse(EINVAL, "key %#x was not created for block signatures", mkey->lkey);
	if (err)
		return return_errno(err);
	vb_mlx5_mkey_take_error(object->key, &error);
	answer = (struct mlx5dv_mkey_err){ types[error.type],
					   { { error.computed, error.found, error.offset } } };
	memcpy(err_info, &answer, vb_min(err_info_size, sizeof(answer)));
	return 0;
}
