// SPDX-License-Identifier: BSD-2-Clause
/* Memory regions over the program's memory, and windows into them. */
#include <inttypes.h>
#include <unistd.h>

#include "core/core.h"

enum {
	ACCESS_THAT_WRITES = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE |
			     IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND
};

int check_access(unsigned int access)
{
	if (access & ~IB_ACCESS_SUPPORTED)
		return vb_refuse(EINVAL, "the access flags have the unknown bits %#x",
				 access & ~IB_ACCESS_SUPPORTED);
	if (access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC) &&
	    !(access & IB_ACCESS_LOCAL_WRITE))
		return vb_refuse(EINVAL,
				 "remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE too");
	return 0;
}

static int check_range(const struct vb_mkey_attr *attr)
{
	const uint64_t page = sysconf(_SC_PAGESIZE);
	const bool implicit =
		attr->access & IB_ACCESS_ON_DEMAND && !attr->address && attr->length == UINT64_MAX;

	if (implicit && (attr->iova || attr->access & IB_ACCESS_HUGETLB))
		return vb_refuse(EINVAL, "an implicit region takes neither an iova nor huge pages");
	if (implicit)
		return 0;
	/* A card takes an empty region over its own memory, which is always zero-based. */
	if (!attr->length)
		return attr->access & IB_ZERO_BASED ? 0 : vb_refuse(EINVAL, "the length is 0");
	if (attr->length > UINT64_MAX - page - attr->address || attr->address > UINT64_MAX - page ||
	    attr->length - 1 > UINT64_MAX - attr->iova)
		return vb_refuse(EINVAL, "%" PRIu64 " bytes at %#" PRIx64 " wrap around",
				 attr->length, vb_max(attr->address, attr->iova));
	if (!(attr->access & IB_ZERO_BASED) && (attr->address ^ attr->iova) % page)
		return vb_refuse(EINVAL,
				 "iova %#" PRIx64 " and address %#" PRIx64
				 " have different offsets in their pages",
				 attr->iova, attr->address);
	return 0;
}

static int check_mkey_attr(const struct ib_device *device, const struct vb_mkey_attr *attr)
{
	if (attr->access & (VB_ACCESS_FLUSH_GLOBAL | VB_ACCESS_FLUSH_PERSISTENT) &&
	    !device->hw->model->flush)
		return check_access(attr->access)
			       ?: vb_refuse(EOPNOTSUPP,
					    "a ConnectX has no flush; --model generic does");
	return check_access(attr->access) ?: check_range(attr);
}

static int check_memory(const struct vb_mkey_attr *attr)
{
	if (attr->access & IB_ACCESS_ON_DEMAND)
		return 0;
	return vb_memory_probe(attr->address, attr->length, attr->access & ACCESS_THAT_WRITES);
}

/* A card's driver does not look at IB_ZERO_BASED, but for the card's own memory. */
static uint32_t heeded_access(const struct ib_device *device, uint32_t access)
{
	return access &
	       ~(IB_ACCESS_OPTIONAL | (device->hw->model->zero_based_regions ? 0 : IB_ZERO_BASED));
}

struct ib_mr *mr_create(struct ib_pd *pd, enum ib_mr_type type, enum vb_mkey_kind kind,
			const struct vb_mkey_attr *attr)
{
	struct core_mr *mr = calloc(1, sizeof(*mr));
	const int error = mr ? vb_mkey_create(kind, attr, &mr->ib.hw) : refuse_no_memory();

	if (error) {
		free(mr);
		return ERR_PTR(error);
	}
	mr->ib.device = pd->device;
	mr->ib.pd = pd;
	mr->ib.lkey = mr->ib.rkey = mr->ib.hw->attr.key;
	mr->ib.iova = attr->iova;
	mr->ib.length = attr->length;
	mr->ib.type = type;
	mr->ib.res = pd->res;
	if (type != IB_MR_TYPE_DMA)
		note_made(&mr->ib, "MR", mr->ib.lkey);
	return &mr->ib;
}

int mr_destroy(struct ib_mr *mr)
{
	struct fast_reg *fast_reg = to_mr(mr)->fast_reg;

	if (!inherited(&mr->res)) {
		const int error = fast_reg ? fast_reg_destroy_key(mr) : vb_mkey_destroy(mr->hw);

		if (error)
			return error;
	}
	vb_check_gone(mr);
	if (fast_reg)
		fast_reg_put(fast_reg);
	free(to_mr(mr));
	return 0;
}

static struct ib_mr *counted(struct ib_mr *mr)
{
	if (!IS_ERR(mr))
		atomic_inc(&mr->pd->usecnt);
	return mr;
}

static struct ib_mr *register_region(struct ib_pd *pd, struct vb_mkey_attr attr)
{
	const int error = check_mkey_attr(pd->device, &attr) ?: check_memory(&attr);
	struct ib_mr *mr;

	if (error)
		return ERR_PTR(error);
	attr.pdn = pd->pdn;
	mr = mr_create(pd, IB_MR_TYPE_USER, VB_MKEY_REGION, &attr);
	if (!IS_ERR(mr))
		to_mr(mr)->pinned_writable = attr.access & ACCESS_THAT_WRITES;
	return counted(mr);
}

struct ib_mr *ib_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 virt_addr,
			     int mr_access_flags)
{
	VB_CALL();
	const int error = admit(pd, "PD");
	struct vb_mkey_attr attr = { .length = length, .address = start };

	if (error)
		return ERR_PTR(error);
	attr.access = heeded_access(pd->device, mr_access_flags);
	attr.iova = attr.access & IB_ZERO_BASED ? 0 : virt_addr;
	return register_region(pd, attr);
}

struct ib_mr *vb_ib_reg_dm_mr(struct ib_pd *pd, void *memory, u64 length, unsigned int access)
{
	const int error = admit(pd, "PD");
	const struct vb_mkey_attr attr = { .access = access & ~IB_ACCESS_OPTIONAL,
					   .length = length,
					   .address = (uintptr_t)memory };

	return error ? ERR_PTR(error) : register_region(pd, attr);
}

struct ib_mr *vb_ib_alloc_null_mr(struct ib_pd *pd)
{
	const struct vb_mkey_attr attr = { .pdn = VB_ANY_PD,
					   .access = IB_ACCESS_LOCAL_WRITE,
					   .length = UINT64_MAX };
	const int error = admit(pd, "PD");

	if (error)
		return ERR_PTR(error);
	return counted(mr_create(pd, IB_MR_TYPE_USER, VB_MKEY_NULL, &attr));
}

/* Without a new translation a region keeps its pages, as they were pinned, and its addresses. */
static int keep_translation(const struct ib_mr *mr, struct vb_mkey_attr *attr)
{
	const uint32_t kept = IB_ZERO_BASED | IB_ACCESS_ON_DEMAND, before = mr->hw->attr.access;

	if (attr->access & ACCESS_THAT_WRITES && !to_mr(mr)->pinned_writable)
		return vb_refuse(
			EACCES,
			"the pages were pinned for reading; writing needs IBV_REREG_MR_CHANGE_TRANSLATION too");
	if (before & IB_ACCESS_ON_DEMAND &&
	    (before ^ attr->access) & (IB_ACCESS_ON_DEMAND | IB_ACCESS_MW_BIND))
		return vb_refuse(EOPNOTSUPP,
				 "a region on demand can only change its rights to read and write");
	attr->access = (attr->access & ~kept) | (before & kept);
	return 0;
}

int vb_ib_rereg_mr(struct ib_mr *mr, int flags, struct ib_pd *pd, u64 start, u64 length, int access)
{
	const bool translates = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct vb_mkey_attr attr;
	int error = admit(mr, "MR");

	if (error)
		return error;
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = mr->pd;
	error = check_part(mr->device, pd, "new PD");
	if (error)
		return error;
	attr = mr->hw->attr;
	attr.pdn = pd->pdn;
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		attr.access = heeded_access(mr->device, access);
	if (translates) {
		attr.address = start;
		attr.iova = attr.access & IB_ZERO_BASED ? 0 : start;
		attr.length = length;
		error = check_mkey_attr(mr->device, &attr) ?: check_memory(&attr);
	} else {
		error = check_access(attr.access) ?: keep_translation(mr, &attr) ?: check_mkey_attr(mr->device, &attr);
	}
	if (!error)
		error = vb_mkey_reregister(mr->hw, &attr, translates);
	if (error)
		return error;
	if (translates)
		to_mr(mr)->pinned_writable = attr.access & ACCESS_THAT_WRITES;
	atomic_inc(&pd->usecnt);
	atomic_dec(&mr->pd->usecnt);
	mr->pd = pd;
	mr->iova = attr.iova;
	mr->length = attr.length;
	return 0;
}

int ib_dereg_mr_user(struct ib_mr *mr, struct ib_udata *udata)
{
	VB_CALL();
	int error = admit_inherited(mr, "MR");
	struct ib_pd *pd;

	(void)udata;
	if (error)
		return error;
	if (mr->type == IB_MR_TYPE_DMA)
		return vb_refuse(EINVAL, "a PD's own region goes only with the PD");
	if (!inherited(&mr->res) && !to_mr(mr)->fast_reg && !mr->res.user)
		vb_check_region_ending(mr->hw, "deregistered");
	pd = mr->pd;
	error = mr_destroy(mr);
	if (!error)
		atomic_dec(&pd->usecnt);
	return error;
}

static int find_on_demand_region(const struct ib_pd *pd, u32 lkey, struct vb_mkey_attr *attr)
{
	const struct vb_mkey *key;
	bool found;

	vb_mkeys_lock();
	key = vb_mkey_find(lkey);
	found = key && key->kind == VB_MKEY_REGION && key->attr.key == lkey;
	if (found)
		*attr = key->attr;
	vb_mkeys_unlock();
	if (!found)
		return vb_refuse(ENOENT, "no region has the lkey %#x", lkey);
	if (attr->pdn != pd->pdn)
		return vb_refuse(EPERM, "lkey %#x belongs to another PD", lkey);
	if (!(attr->access & IB_ACCESS_ON_DEMAND))
		return vb_refuse(EINVAL, "lkey %#x was registered without IBV_ACCESS_ON_DEMAND",
				 lkey);
	return 0;
}

static int prefetch(const struct ib_pd *pd, const struct ib_sge *sge, unsigned int advice,
		    u32 flags)
{
	const bool write = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	struct vb_mkey_attr attr;
	struct vb_reason why;
	int error = find_on_demand_region(pd, sge->lkey, &attr);

	if (error)
		return error;
	if (write && !(attr.access & ACCESS_THAT_WRITES))
		return vb_refuse(EPERM, "lkey %#x does not allow writing", sge->lkey);
	if (!sge->length)
		return 0;
	if (!vb_mkey_probe(sge->lkey, pd->pdn, sge->addr, sge->length, 0, &attr, &why))
		error = vb_refuse(EFAULT, "%s", why.text);
	else if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		error = vb_memory_probe(attr.address + (sge->addr - attr.iova), sge->length, write);
	/* Without the flag a card answers before it looks at the pages. */
	return flags & IBV_ADVISE_MR_FLAG_FLUSH ? error : 0;
}

int ib_advise_mr(struct ib_pd *pd, unsigned int advice, u32 flags, struct ib_sge *sg_list,
		 u32 num_sge)
{
	VB_CALL();
	int error = admit(pd, "PD");

	if (error)
		return error;
	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return vb_refuse(EOPNOTSUPP, "there is no advice %u", advice);
	if (flags & ~IBV_ADVISE_MR_FLAG_FLUSH)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", flags);
	if (num_sge && !sg_list)
		return refuse_missing("list of ranges");
	for (u32 i = 0; i < num_sge && !error; i++)
		error = prefetch(pd, &sg_list[i], advice, flags);
	return error;
}

struct ib_mw *vb_ib_alloc_mw(struct ib_pd *pd, enum ib_mw_type type)
{
	int error = admit(pd, "PD");
	struct ib_mw *mw;

	if (error)
		return ERR_PTR(error);
	if (type != IB_MW_TYPE_1 && type != IB_MW_TYPE_2)
		return refuse_pointer(EINVAL, "there are no windows of type %d", type);
	mw = malloc(sizeof(*mw));
	if (!mw)
		return ERR_PTR(refuse_no_memory());
	*mw = (struct ib_mw){ .device = pd->device, .pd = pd, .type = type, .res = pd->res };
	error = vb_mkey_create(type == IB_MW_TYPE_1 ? VB_MKEY_MW_1 : VB_MKEY_MW_2,
			       &(struct vb_mkey_attr){ .pdn = pd->pdn }, &mw->hw);
	if (error) {
		free(mw);
		return ERR_PTR(error);
	}
	mw->rkey = mw->hw->attr.key;
	atomic_inc(&pd->usecnt);
	return mw;
}

int vb_ib_dealloc_mw(struct ib_mw *mw)
{
	int error = admit_inherited(mw, "window");

	if (!error && !inherited(&mw->res))
		error = vb_mkey_destroy(mw->hw);
	if (error)
		return error;
	atomic_dec(&mw->pd->usecnt);
	free(mw);
	return 0;
}
