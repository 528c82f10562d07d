// SPDX-License-Identifier: BSD-2-Clause
/* Protection domains. */
#include "core/core.h"

static struct ib_pd *pd_create(struct ib_device *device, struct rdma_restrack_entry res)
{
	struct ib_pd *pd = calloc(1, sizeof(*pd));
	int error;

	if (!pd)
		return ERR_PTR(refuse_no_memory());
	pd->device = device;
	pd->res = res;
	if (inherited(&res))
		return pd;
	error = vb_device_get();
	if (!error) {
		error = vb_pd_alloc(device->hw, &pd->hw);
		if (!error) {
			pd->pdn = pd->hw->number;
			return pd;
		}
		vb_device_put();
	}
	free(pd);
	return ERR_PTR(error);
}

static void pd_destroy(struct ib_pd *pd)
{
	vb_check_gone(pd);
	if (!inherited(&pd->res)) {
		vb_pd_free(pd->hw);
		vb_device_put();
	}
	free(pd);
}

/* A region over all of memory, in which a DMA address is the virtual address. */
static int add_dma_region(struct ib_pd *pd)
{
	const bool global = pd->flags & IB_PD_UNSAFE_GLOBAL_RKEY;
	const struct vb_mkey_attr attr = {
		.pdn = pd->pdn,
		.access = IB_ACCESS_LOCAL_WRITE |
			  (global ? IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE : 0),
		.length = UINT64_MAX,
	};
	struct ib_mr *mr = mr_create(pd, IB_MR_TYPE_DMA, VB_MKEY_DMA, &attr);

	if (IS_ERR(mr))
		return (int)PTR_ERR(mr);
	pd->__internal_mr = mr;
	pd->local_dma_lkey = mr->lkey;
	if (global) {
		pd->unsafe_global_rkey = mr->rkey;
		vb_report("%s enables the unsafe global rkey: peers can reach all of its memory",
			  pd->res.kern_name ?: "a client");
	}
	return 0;
}

struct ib_pd *__ib_alloc_pd(struct ib_device *device, unsigned int flags, const char *caller)
{
	VB_CALL_NAMED("ib_alloc_pd");
	int error = admit_device(device, NULL);
	struct ib_pd *pd;

	if (error)
		return ERR_PTR(error);
	if (flags & ~IB_PD_UNSAFE_GLOBAL_RKEY)
		return refuse_pointer(EINVAL, "flags %#x has unknown bits", flags);
	pd = pd_create(device, made_by(caller, NULL));
	if (IS_ERR(pd))
		return pd;
	pd->flags = flags;
	error = add_dma_region(pd);
	if (error) {
		pd_destroy(pd);
		return ERR_PTR(error);
	}
	note_made(pd, "PD", pd->pdn);
	return pd;
}

struct ib_pd *vb_ib_alloc_pd(struct ib_ucontext *context)
{
	const struct rdma_restrack_entry res = { .user = true, .epoch = context->epoch };
	const int error = admit_device(context->device, NULL);

	return error ? ERR_PTR(error) : pd_create(context->device, res);
}

int ib_dealloc_pd_user(struct ib_pd *pd, struct ib_udata *udata)
{
	VB_CALL();
	int error = admit_inherited(pd, "PD") ?: check_unused(pd, &pd->usecnt, "PD");

	(void)udata;
	if (!error && pd->__internal_mr)
		error = mr_destroy(pd->__internal_mr);
	if (!error)
		pd_destroy(pd);
	return error;
}

int ib_dealloc_pd(struct ib_pd *pd)
{
	VB_CALL();

	return warn_unless_destroyed(ib_dealloc_pd_user(pd, NULL), "PD");
}
