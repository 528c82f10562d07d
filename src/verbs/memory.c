// SPDX-License-Identifier: BSD-2-Clause
/* Memory regions and windows. */
#include "verbs/edge.h"

static void release_parts(struct user_mr *mr)
{
	release_pd(mr->ibv.pd);
	if (mr->dm)
		atomic_dec(&mr->dm->regions);
	if (mr->dmah)
		atomic_dec(&mr->dmah->regions);
	vb_verbs_unmap(&mr->mapping);
	mr->ibv.pd = NULL;
	mr->dm = NULL;
	mr->dmah = NULL;
	mr->mapping = (struct vb_mapping){ 0 };
}

static void free_mr(struct user_mr *mr)
{
	drop_handle(&mr->shared);
	release_parts(mr);
	free(mr);
}

static int destroy_mr(struct ib_uobject *uobject)
{
	struct user_mr *mr = container_of(uobject, struct user_mr, shared.uobject), *alias;
	const int error = mr->core ? ib_dereg_mr_user(mr->core, NULL) : 0;

	if (error)
		return error;
	vb_objects_lock();
	for_each_alias(alias, mr) {
		alias->core = NULL;
		release_parts(alias);
	}
	vb_objects_unlock();
	free_mr(mr);
	return 0;
}

static struct ibv_mr *publish_mr(struct user_mr *mr, struct ibv_pd *pd, void *address,
				 struct shared_handle *original)
{
	if (IS_ERR(mr->core))
		return abandon(mr, PTR_ERR(mr->core));
	hold_pd(pd);
	share_handle(&mr->shared, pd->context, destroy_mr, original);
	mr->ibv = (struct ibv_mr){ .context = pd->context,
				   .pd = pd,
				   .addr = address,
				   .length = mr->core->length,
				   .handle = mr->shared.number,
				   .lkey = mr->core->lkey,
				   .rkey = mr->core->rkey };
	return &mr->ibv;
}

struct ibv_mr *register_memory(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       unsigned int access)
{
	struct user_mr *mr = new_object(sizeof(*mr));

	if (!mr)
		return NULL;
	mr->zero_based = access & IBV_ACCESS_ZERO_BASED;
	mr->core = ib_reg_user_mr(to_core_pd(pd), (uintptr_t)address,
				  length == SIZE_MAX ? UINT64_MAX : length, iova, (int)access);
	return publish_mr(mr, pd, address, NULL);
}

struct ibv_mr *register_device_memory(struct ibv_pd *pd, struct dm_block *block, uint64_t offset,
				      size_t length, unsigned int access)
{
	struct user_mr *mr = new_object(sizeof(*mr));

	if (!mr)
		return NULL;
	mr->zero_based = true;
	mr->core = vb_ib_reg_dm_mr(to_core_pd(pd), (char *)block->memory + offset, length, access);
	if (!IS_ERR(mr->core)) {
		mr->dm = block;
		atomic_inc(&block->regions);
	}
	return publish_mr(mr, pd, NULL, NULL);
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	VB_CALL();

	return register_memory(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				 int access)
{
	VB_CALL();

	return register_memory(pd, addr, length, iova, access);
}

/* The header turns ibv_reg_mr() into this call when the access flags are no constant. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	VB_CALL_NAMED(iova == (uintptr_t)addr ? "ibv_reg_mr" : "ibv_reg_mr_iova");

	return register_memory(pd, addr, length, iova, access);
}

static int check_mr_init_attr(const struct ibv_pd *pd, const struct vb_mr_init_attr *attr)
{
	const uint64_t mask = attr->comp_mask;
	const bool by_fd = mask & (VB_REG_MR_FD | VB_REG_MR_FD_OFFSET);

	if (mask >= (uint64_t)VB_REG_MR_BUF << 1)
		return vb_refuse(EOPNOTSUPP, "comp_mask has unknown bits");
	if (by_fd == !!(mask & VB_REG_MR_ADDR) || (by_fd && mask & VB_REG_MR_BUF))
		return vb_refuse(EINVAL, "comp_mask must name either an address or a descriptor");
	if (by_fd && ~mask & (VB_REG_MR_FD | VB_REG_MR_FD_OFFSET | VB_REG_MR_IOVA))
		return vb_refuse(EINVAL, "a descriptor goes with an offset and an iova");
	if (mask & VB_REG_MR_DMAH &&
	    (!pd || check_belongs(pd->context, to_user_dmah(attr->dmah), "DMA handle") ||
	     require(attr->dmah)))
		return -EINVAL;
	return mask & VB_REG_MR_BUF ? check_in_buffer(attr->buf, pd, attr->addr, attr->length) : 0;
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *mr_init_attr)
{
	VB_CALL();
	const struct vb_mr_init_attr *attr = (const void *)mr_init_attr;
	const int error = require(mr_init_attr) ?: check_mr_init_attr(pd, attr);
	struct ibv_mr *mr;

	if (error)
		return return_null(error);
	if (attr->comp_mask & VB_REG_MR_FD)
		mr = vb_verbs_reg_dmabuf(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
					 attr->access);
	else
		mr = register_memory(pd, attr->addr, attr->length,
				     attr->comp_mask & VB_REG_MR_IOVA ? attr->iova
								      : (uintptr_t)attr->addr,
				     attr->access);
	if (mr && attr->comp_mask & VB_REG_MR_DMAH) {
		to_user_mr(mr)->dmah = to_user_dmah(attr->dmah);
		atomic_inc(&to_user_mr(mr)->dmah->regions);
	}
	return mr;
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	VB_CALL_NAMED("ibv_alloc_null_mr");
	struct user_mr *mr = new_object(sizeof(*mr));

	if (!mr)
		return NULL;
	mr->null = true;
	mr->core = vb_ib_alloc_null_mr(to_core_pd(pd));
	return publish_mr(mr, pd, NULL, NULL);
}

static void region_ending(const struct user_mr *mr, const char *how)
{
	if (!vb_ucontext_inherited(to_ucontext(mr->ibv.context)))
		vb_check_region_ending(mr->core->hw, how);
}

static int check_rereg_input(const struct user_mr *mr, int flags, const void *address,
			     size_t length, int access)
{
	if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", flags);
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION && (!address || !length))
		return vb_refuse(EINVAL, "a new translation needs an address and a length");
	if (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS))
		return vb_refuse(EINVAL, "access must be 0 without IBV_REREG_MR_CHANGE_ACCESS");
	if (!mr->core || mr->dm || mr->null || mr->mapping.memory)
		return vb_refuse(EINVAL, "only a region over the program's memory can be changed");
	return 0;
}

int ibv_rereg_mr(struct ibv_mr *ibv_mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		 int access)
{
	VB_CALL();
	struct user_mr *mr = to_user_mr(ibv_mr);
	int error;

	if (return_errno(require(mr) ?: check_rereg_input(mr, flags, addr, length, access)))
		return IBV_REREG_MR_ERR_INPUT;
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = ibv_mr->pd;
	error = vb_device_admit(vb_epoch) ?: check_belongs(ibv_mr->context, pd, "new PD");
	if (!error && !flags)
		error = vb_refuse(EINVAL, "flags asks for no change");
	if (!error && flags & (IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD))
		region_ending(mr, "registered anew");
	if (!error)
		error = vb_ib_rereg_mr(mr->core, flags, to_core_pd(pd), (uintptr_t)addr, length,
				       access);
	if (return_errno(error))
		return IBV_REREG_MR_ERR_CMD;
	hold_pd(pd);
	release_pd(ibv_mr->pd);
	ibv_mr->pd = pd;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		ibv_mr->addr = addr;
		ibv_mr->length = length;
	}
	return 0;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	VB_CALL();
	int error = require(mr) ?: vb_device_admit(vb_epoch);

	if (!error && !to_core_mr(mr))
		error = vb_refuse(EINVAL, "the MR was deregistered through another handle");
	if (error)
		return return_errno(error);
	region_ending(to_user_mr(mr), "deregistered");
	return return_errno(destroy_mr(&to_user_mr(mr)->shared.uobject));
}

struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	VB_CALL();
	const int error = require(pd) ?: vb_device_admit(vb_epoch);
	struct user_mr *mr = error ? return_null(error) : new_object(sizeof(*mr));
	const struct user_mr *original;
	struct shared_handle *handle;

	if (!mr)
		return NULL;
	vb_objects_lock();
	handle = find_handle(pd->context, mr_handle, destroy_mr);
	original = handle ? container_of(handle, struct user_mr, shared) : NULL;
	if (original && original->core && original->core->pd == to_core_pd(pd)) {
		mr->core = original->core;
		mr->null = original->null;
		mr->imported = true;
		mr->dm = original->dm;
		if (mr->dm)
			atomic_inc(&mr->dm->regions);
		publish_mr(mr, pd, NULL, handle);
	}
	vb_objects_unlock();
	if (!mr->core)
		return abandon(mr,
			       vb_refuse(ENOENT, "no MR of this PD has the handle %u", mr_handle));
	return &mr->ibv;
}

void ibv_unimport_mr(struct ibv_mr *mr)
{
	if (mr && drop_alias(&to_user_mr(mr)->shared, to_core_mr(mr)))
		free_mr(to_user_mr(mr));
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sg_list, uint32_t num_sges)
{
	VB_CALL_NAMED("ibv_advise_mr");

	return return_errno(ib_advise_mr(to_core_pd(pd), advice, flags, (void *)sg_list, num_sges));
}

static int destroy_mw(struct ib_uobject *uobject)
{
	struct user_mw *mw = container_of(uobject, struct user_mw, uobject);
	const int error = vb_ib_dealloc_mw(mw->core);

	if (error)
		return error;
	vb_uobject_remove(uobject);
	release_pd(mw->ibv.pd);
	free(mw);
	return 0;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	VB_CALL_NAMED("ibv_alloc_mw");
	struct user_mw *mw = new_object(sizeof(*mw));

	if (!mw)
		return NULL;
	mw->core = vb_ib_alloc_mw(to_core_pd(pd), (enum ib_mw_type)type);
	if (IS_ERR(mw->core))
		return abandon(mw, PTR_ERR(mw->core));
	hold_pd(pd);
	vb_uobject_add(to_ucontext(pd->context), &mw->uobject, destroy_mw);
	mw->ibv = (struct ibv_mw){ pd->context, pd, mw->core->rkey, mw->uobject.handle, type };
	return &mw->ibv;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	VB_CALL_NAMED("ibv_dealloc_mw");

	return return_errno(destroy_mw(&to_user_mw(mw)->uobject));
}

/* As since Linux 5.12, a fork leaves a region's pages with the parent: these have nothing to do. */
int ibv_fork_init(void)
{
	return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

int ibv_dontfork_range(void *base, size_t size)
{
	(void)base;
	(void)size;
	return 0;
}

int ibv_dofork_range(void *base, size_t size)
{
	return ibv_dontfork_range(base, size);
}

void install_memory_ops(struct verbs_context *verbs)
{
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->context.ops.dealloc_mw = dealloc_mw;
	verbs->alloc_null_mr = alloc_null_mr;
	verbs->advise_mr = advise_mr;
}
