// SPDX-License-Identifier: BSD-2-Clause
/* Protection domains, and the parent, thread and XRC domains. */
#include "verbs/edge.h"

/* What mlx5dv.h calls MLX5DV_RES_TYPE_*, so that a program can tell what it allocates for. */
static uint64_t resource_type(const struct user_pd *pd, enum vb_buffer_use use)
{
	static const uint8_t types[] = {
		[VB_BUFFER_QP] = 1, [VB_BUFFER_SRQ] = 4, [VB_BUFFER_CQ] = 5
	};
	const uint64_t driver = is_mlx5(pd->ibv.context) ? RDMA_DRIVER_MLX5 : RDMA_DRIVER_UNKNOWN;

	return driver << 32 | types[use];
}

static int allocate_buffer(const struct vb_allocator *allocator, enum vb_buffer_use use,
			   size_t size, size_t alignment, void **memory)
{
	struct user_pd *pd = container_of(allocator, struct user_pd, allocator);

	*memory = pd->attr.alloc(&pd->ibv, pd->attr.pd_context, size, alignment,
				 resource_type(pd, use));
	if (!*memory)
		return vb_refuse(ENOMEM, "the parent domain's allocator refused %zu bytes", size);
	if (*memory == IBV_ALLOCATOR_USE_DEFAULT) /* NOLINT(performance-no-int-to-ptr) */
		*memory = NULL;
	return 0;
}

static void free_buffer(const struct vb_allocator *allocator, enum vb_buffer_use use, void *memory)
{
	struct user_pd *pd = container_of(allocator, struct user_pd, allocator);

	pd->attr.free(&pd->ibv, pd->attr.pd_context, memory, resource_type(pd, use));
}

static void free_pd(struct user_pd *pd)
{
	drop_handle(&pd->shared);
	release_driver_data(pd->driver);
	free(pd);
}

static int check_no_users(const struct user_pd *pd)
{
	const int users = atomic_read(&pd->users);

	if (users)
		return vb_refuse(EBUSY, "the %s is still used by %d object%s",
				 pd->base ? "parent domain" : "PD", users, users == 1 ? "" : "s");
	return 0;
}

static int destroy_parent_domain(struct ib_uobject *uobject)
{
	struct user_pd *pd = container_of(uobject, struct user_pd, shared.uobject);
	const int error = vb_device_admit(vb_epoch) ?: check_no_users(pd);

	if (error)
		return error;
	if (pd->td)
		atomic_dec(&pd->td->users);
	atomic_dec(&pd->core->usecnt);
	release_pd(&pd->base->ibv);
	free_pd(pd);
	return 0;
}

static int destroy_pd(struct ib_uobject *uobject)
{
	struct user_pd *pd = container_of(uobject, struct user_pd, shared.uobject), *alias;
	const int error = check_no_users(pd) ?: pd->core ? ib_dealloc_pd_user(pd->core, NULL) : 0;

	if (error)
		return error;
	vb_objects_lock();
	for_each_alias(alias, pd)
		alias->core = NULL;
	vb_objects_unlock();
	free_pd(pd);
	return 0;
}

static struct ibv_pd *publish_pd(struct user_pd *pd, struct ibv_context *context,
				 struct shared_handle *original)
{
	share_handle(&pd->shared, context, destroy_pd, original);
	pd->ibv = (struct ibv_pd){ context, pd->shared.number };
	return &pd->ibv;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	VB_CALL();
	const int error = require(context);
	struct user_pd *pd = error ? return_null(error) : new_object(sizeof(*pd));

	if (!pd)
		return NULL;
	pd->core = vb_ib_alloc_pd(to_ucontext(context));
	return IS_ERR(pd->core) ? abandon(pd, PTR_ERR(pd->core)) : publish_pd(pd, context, NULL);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	VB_CALL();
	int error = require(pd);
	struct ib_uobject *uobject;

	if (!error && !to_core_pd(pd))
		error = vb_refuse(EINVAL, "the PD was deallocated through another handle");
	if (error)
		return return_errno(error);
	uobject = &to_user_pd(pd)->shared.uobject;
	return return_errno(uobject->destroy(uobject));
}

struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	VB_CALL();
	const int error = require(context) ?: vb_device_admit(vb_epoch);
	struct user_pd *pd = error ? return_null(error) : new_object(sizeof(*pd));
	struct shared_handle *original;

	if (!pd)
		return NULL;
	vb_objects_lock();
	original = find_handle(context, pd_handle, destroy_pd);
	if (original)
		pd->core = container_of(original, struct user_pd, shared)->core;
	if (pd->core)
		publish_pd(pd, context, original);
	vb_objects_unlock();
	return pd->core ? &pd->ibv
			: abandon(pd, vb_refuse(ENOENT, "no PD has the handle %u", pd_handle));
}

/* The last handle on a living PD stays, so that the PD can be imported again and cleaned up. */
void ibv_unimport_pd(struct ibv_pd *ibv_pd)
{
	VB_CALL();
	struct user_pd *pd = to_user_pd(ibv_pd);

	if (!pd)
		return;
	if (pd->base)
		destroy_parent_domain(&pd->shared.uobject);
	else if (!atomic_read(&pd->users) && drop_alias(&pd->shared, pd->core))
		free_pd(pd);
}

static int check_parent_domain(struct ibv_context *context,
			       const struct ibv_parent_domain_init_attr *attr)
{
	const uint32_t known = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			       IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
			       VB_PARENT_DOMAIN_ALLOW_UNPROTECTED;

	if (require(attr))
		return -EINVAL;
	if (attr->comp_mask & ~known)
		return vb_refuse(EINVAL, "comp_mask %#x has unknown bits", attr->comp_mask);
	if (!to_core_pd(attr->pd))
		return vb_refuse(EINVAL, "there is no PD");
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS && !attr->alloc != !attr->free)
		return vb_refuse(EINVAL, "an allocator needs both alloc and free");
	return check_belongs(context, attr->pd, "PD")
		       ?: check_belongs(context, attr->td, "thread domain");
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	VB_CALL_NAMED("ibv_alloc_parent_domain");
	const int error = vb_device_admit(vb_epoch) ?: check_parent_domain(context, attr);
	struct user_pd *pd = error ? return_null(error) : new_object(sizeof(*pd));

	if (!pd)
		return NULL;
	pd->base = to_user_pd(attr->pd);
	pd->core = pd->base->core;
	pd->td = to_user_td(attr->td);
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS && attr->alloc) {
		pd->attr.alloc = attr->alloc;
		pd->attr.free = attr->free;
		pd->allocator = (struct vb_allocator){ allocate_buffer, free_buffer };
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->attr.pd_context = attr->pd_context;
	hold_pd(attr->pd);
	atomic_inc(&pd->core->usecnt);
	if (pd->td)
		atomic_inc(&pd->td->users);
	share_handle(&pd->shared, context, destroy_parent_domain, NULL);
	pd->ibv = (struct ibv_pd){ context, attr->pd->handle };
	return &pd->ibv;
}

static int destroy_td(struct ib_uobject *uobject)
{
	struct user_td *td = container_of(uobject, struct user_td, uobject);

	if (atomic_read(&td->users))
		return vb_refuse(EBUSY, "the thread domain is still used by a parent domain");
	vb_uobject_remove(uobject);
	free(td);
	return 0;
}

static int check_td_attr(const struct ibv_td_init_attr *attr)
{
	return attr->comp_mask ? vb_refuse(EINVAL, "comp_mask must be 0") : 0;
}

/* It promises that locks are not needed. Ours cost too little to be worth a second path. */
static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	VB_CALL_NAMED("ibv_alloc_td");
	const int error = require(attr) ?: vb_device_admit(vb_epoch) ?: check_td_attr(attr);
	struct user_td *td = error ? return_null(error) : new_object(sizeof(*td));

	if (!td)
		return NULL;
	td->ibv.context = context;
	vb_uobject_add(to_ucontext(context), &td->uobject, destroy_td);
	return &td->ibv;
}

static int dealloc_td(struct ibv_td *td)
{
	VB_CALL_NAMED("ibv_dealloc_td");

	return return_errno(vb_device_admit(vb_epoch) ?: destroy_td(&to_user_td(td)->uobject));
}

static int destroy_xrcd(struct ib_uobject *uobject)
{
	struct user_xrcd *xrcd = container_of(uobject, struct user_xrcd, uobject);
	const int error = ib_dealloc_xrcd_user(xrcd->core, NULL);

	if (error)
		return error;
	vb_uobject_remove(uobject);
	free(xrcd);
	return 0;
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	VB_CALL_NAMED("ibv_open_xrcd");
	const uint32_t required = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
	struct user_xrcd *xrcd;

	if (return_errno(require(attr)))
		return NULL;
	if (attr->comp_mask & ~required)
		return refuse_null(EOPNOTSUPP, "comp_mask %#x has unknown bits", attr->comp_mask);
	if (attr->comp_mask != required)
		return refuse_null(EINVAL, "comp_mask needs IBV_XRCD_INIT_ATTR_FD and _OFLAGS");
	xrcd = new_object(sizeof(*xrcd));
	if (!xrcd)
		return NULL;
	xrcd->core = vb_ib_open_xrcd(to_ucontext(context), attr->fd, attr->oflags);
	if (IS_ERR(xrcd->core))
		return abandon(xrcd, PTR_ERR(xrcd->core));
	xrcd->ibv.context = context;
	vb_uobject_add(to_ucontext(context), &xrcd->uobject, destroy_xrcd);
	return &xrcd->ibv;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	VB_CALL_NAMED("ibv_close_xrcd");

	return return_errno(destroy_xrcd(&to_user_xrcd(xrcd)->uobject));
}

void install_domain_ops(struct verbs_context *verbs)
{
	verbs->alloc_parent_domain = alloc_parent_domain;
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
	verbs->open_xrcd = open_xrcd;
	verbs->close_xrcd = close_xrcd;
}
