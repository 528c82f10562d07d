// SPDX-License-Identifier: BSD-2-Clause
/* Device memory: plain memory, with the card's rules of size and alignment. */
#include <inttypes.h>

#include "verbs/edge.h"

enum {
	GRANULE = 64,
	LARGEST_LOG_ALIGNMENT = 12,
	ACCESS_UNIT = 4,
};

static struct vb_list blocks = VB_LIST_INIT(blocks); /* by offset; under vb_objects_lock() */

/* Finds the lowest place in the card's memory. A forked child has all of it to itself. */
static bool place(struct dm_block *block, size_t alignment)
{
	struct vb_list *before = &blocks;
	struct dm_block *other;
	bool fits;

	vb_objects_lock();
	vb_list_for_each(other, &blocks, link) {
		if (other->epoch != vb_epoch || other->adapter != block->adapter)
			continue;
		if (block->offset + block->length <= other->offset) {
			before = &other->link;
			break;
		}
		block->offset = vb_align(other->offset + other->length, alignment);
	}
	fits = block->offset + block->length <= VB_MAX_DM_BYTES;
	if (fits)
		vb_list_append(before, &block->link);
	vb_objects_unlock();
	return fits;
}

static void free_block(struct dm_block *block)
{
	vb_objects_lock();
	vb_list_remove(&block->link);
	vb_objects_unlock();
	if (block->memory != MAP_FAILED)
		munmap(block->memory, block->length);
	free(block);
}

static struct dm_block *new_block(struct ibv_context *context, const struct ibv_alloc_dm_attr *attr)
{
	struct dm_block *block = new_object(sizeof(*block));

	if (!block)
		return NULL;
	block->length = attr->length;
	block->adapter = to_adapter(context);
	block->epoch = vb_epoch;
	if (attr->length > VB_MAX_DM_BYTES ||
	    !place(block, vb_max(GRANULE, 1 << attr->log_align_req)))
		return abandon(block,
			       vb_refuse(ENOMEM, "%zu more bytes do not fit into the device's %d",
					 attr->length, VB_MAX_DM_BYTES));
	block->memory = mmap(NULL, block->length, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (block->memory != MAP_FAILED)
		return block;
	free_block(block);
	return refuse_null(ENOMEM, "out of memory");
}

static int check_range(const struct dm_block *block, uint64_t offset, size_t length, int error)
{
	if (!block)
		return vb_refuse(EINVAL, "the device memory was freed through another handle");
	if (offset > block->length || length > block->length - offset)
		return vb_refuse(error,
				 "%zu bytes at offset %" PRIu64 " are outside the %zu allocated",
				 length, offset, block->length);
	return 0;
}

static int check_copy(const struct dm_block *block, uint64_t offset, size_t length)
{
	const int error = check_range(block, offset, length, EFAULT);

	if (!error && (offset | length) % ACCESS_UNIT)
		return vb_refuse(EINVAL,
				 "offset %" PRIu64 " and length %zu must be multiples of %d",
				 offset, length, ACCESS_UNIT);
	return error;
}

static int copy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	VB_CALL_NAMED("ibv_memcpy_to_dm");
	const struct dm_block *block = to_user_dm(dm)->block;
	const int error = check_copy(block, offset, length);

	if (!error && length)
		memcpy((char *)block->memory + offset, from, length);
	return return_errno(error);
}

static int copy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	VB_CALL_NAMED("ibv_memcpy_from_dm");
	const struct dm_block *block = to_user_dm(dm)->block;
	const int error = check_copy(block, offset, length);

	if (!error && length)
		memcpy(to, (char *)block->memory + offset, length);
	return return_errno(error);
}

static void free_handle(struct user_dm *dm)
{
	drop_handle(&dm->shared);
	release_driver_data(dm->driver);
	free(dm);
}

static int destroy_dm(struct ib_uobject *uobject)
{
	struct user_dm *dm = container_of(uobject, struct user_dm, shared.uobject), *alias;
	struct dm_block *block = dm->block;

	if (block && atomic_read(&block->regions))
		return vb_refuse(EBUSY, "the device memory is still registered");
	vb_objects_lock();
	for_each_alias(alias, dm)
		alias->block = NULL;
	vb_objects_unlock();
	free_handle(dm);
	if (block)
		free_block(block);
	return 0;
}

static struct ibv_dm *publish_dm(struct user_dm *dm, struct ibv_context *context,
				 struct shared_handle *original)
{
	share_handle(&dm->shared, context, destroy_dm, original);
	dm->ibv = (struct ibv_dm){ context, copy_to_dm, copy_from_dm, IBV_DM_MASK_HANDLE,
				   dm->shared.number };
	return &dm->ibv;
}

static int check_dm_attr(const struct ibv_alloc_dm_attr *attr)
{
	if (attr->comp_mask)
		return vb_refuse(EINVAL, "comp_mask must be 0");
	if (!attr->length)
		return vb_refuse(EINVAL, "the length is 0");
	if (attr->log_align_req > LARGEST_LOG_ALIGNMENT)
		return vb_refuse(EINVAL, "log_align_req %u is above the limit of %d",
				 attr->log_align_req, LARGEST_LOG_ALIGNMENT);
	return 0;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	VB_CALL_NAMED("ibv_alloc_dm");
	const int error = require(attr) ?: admit_adapter(context) ?: check_dm_attr(attr);
	struct user_dm *dm = error ? return_null(error) : new_object(sizeof(*dm));

	if (!dm)
		return NULL;
	dm->block = new_block(context, attr);
	return dm->block ? publish_dm(dm, context, NULL) : abandon(dm, -errno);
}

static int free_dm(struct ibv_dm *ibv_dm)
{
	VB_CALL_NAMED("ibv_free_dm");
	struct user_dm *dm = to_user_dm(ibv_dm);
	const int error = vb_device_admit(vb_epoch) ?: check_range(dm->block, 0, 0, EINVAL);

	return return_errno(error ?: destroy_dm(&dm->shared.uobject));
}

struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	VB_CALL();
	const int error = require(context) ?: vb_device_admit(vb_epoch);
	struct user_dm *dm = error ? return_null(error) : new_object(sizeof(*dm));
	struct shared_handle *original;

	if (!dm)
		return NULL;
	vb_objects_lock();
	original = find_handle(context, dm_handle, destroy_dm);
	if (original)
		dm->block = container_of(original, struct user_dm, shared)->block;
	if (dm->block)
		publish_dm(dm, context, original);
	vb_objects_unlock();
	if (!dm->block)
		return abandon(dm,
			       vb_refuse(ENOENT, "no device memory has the handle %u", dm_handle));
	return &dm->ibv;
}

void ibv_unimport_dm(struct ibv_dm *dm)
{
	if (dm && drop_alias(&to_user_dm(dm)->shared, to_user_dm(dm)->block))
		free_handle(to_user_dm(dm));
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned int access)
{
	VB_CALL_NAMED("ibv_reg_dm_mr");
	const unsigned int allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
				     IBV_ACCESS_ZERO_BASED | IBV_ACCESS_OPTIONAL_RANGE;
	int error = require(dm) ?: check_belongs(pd->context, dm, "device memory");
	struct dm_block *block = error ? NULL : to_user_dm(dm)->block;

	if (!error)
		error = check_range(block, offset, length, EINVAL);
	if (error)
		return return_null(error);
	if (!(access & IBV_ACCESS_ZERO_BASED))
		return refuse_null(EINVAL, "device memory needs IBV_ACCESS_ZERO_BASED");
	if (access & ~allowed)
		return refuse_null(EINVAL, "device memory lacks the access flags %#x",
				   access & ~allowed);
	return register_device_memory(pd, block, offset, length, access);
}

void install_device_memory_ops(struct verbs_context *verbs)
{
	verbs->alloc_dm = alloc_dm;
	verbs->free_dm = free_dm;
	verbs->reg_dm_mr = reg_dm_mr;
}
