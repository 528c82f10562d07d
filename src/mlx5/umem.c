// SPDX-License-Identifier: BSD-2-Clause
/* What DEVX queues are built from: registered memory, doorbell pages and event queue numbers. */
#include <unistd.h>

#include "device/hca/adapter.h"
#include "device/mem/mkey.h"
#include "mlx5/compat.h"
#include "mlx5/context.h"

static int check_umem(const struct mlx5dv_devx_umem_in *in)
{
	const uint32_t remote_writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	const uint32_t known = remote_writes | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
			       IBV_ACCESS_RELAXED_ORDERING;

	if (in->comp_mask & ~(uint64_t)UMEM_MASK_DMABUF)
		return vb_refuse(EOPNOTSUPP, "comp_mask has unknown bits");
	if (in->access & ~known)
		return vb_refuse(EINVAL, "access %#x has bits that a UMEM cannot have", in->access);
	if (in->access & remote_writes && !(in->access & IBV_ACCESS_LOCAL_WRITE))
		return vb_refuse(EINVAL, "remote writing needs IBV_ACCESS_LOCAL_WRITE");
	if (!in->size || (uintptr_t)in->addr + in->size < in->size)
		return vb_refuse(EINVAL, "%zu bytes at %p is not a range", in->size, in->addr);
	if (!(in->pgsz_bitmap >> 12))
		return vb_refuse(EINVAL, "pgsz_bitmap allows no page size");
	if (in->comp_mask)
		return 0;
	return vb_memory_probe((uintptr_t)in->addr, in->size, in->access & IBV_ACCESS_LOCAL_WRITE);
}

static int unpin(struct object *umem)
{
	const int err = umem->pin ? vb_mkey_destroy(umem->pin) : 0;

	if (!err && umem->is_mapped)
		vb_verbs_unmap(&(struct vb_mapping){ umem->memory, umem->length });
	return err;
}

/* With a dma-buf, the address is an offset into it. */
static int find_memory(const struct mlx5dv_devx_umem_in *in, struct object *umem)
{
	struct vb_mapping mapping = { in->addr, in->size };
	int err = 0, fd;

	if (in->comp_mask) {
		memcpy(&fd, (const char *)in + UMEM_DMABUF_FD_AT, sizeof(fd));
		err = vb_verbs_map_dmabuf(fd, (uintptr_t)in->addr, in->size,
					  in->access & IBV_ACCESS_LOCAL_WRITE, &mapping);
		umem->is_mapped = !err;
	}
	umem->memory = mapping.memory;
	umem->length = mapping.length;
	return err;
}

/* A region of no PD grants nothing, but pins its pages and shows in a status. */
static int pin(struct object *umem, uint32_t access)
{
	return vb_mkey_create(VB_MKEY_REGION,
			      &(struct vb_mkey_attr){ .access = access & IBV_ACCESS_LOCAL_WRITE,
						      .iova = (uintptr_t)umem->memory,
						      .address = (uintptr_t)umem->memory,
						      .length = umem->length },
			      &umem->pin);
}

static int register_umem(struct direct_context *direct, const struct mlx5dv_devx_umem_in *in,
			 struct object **umem)
{
	int err = check_umem(in);

	if (err)
		return err;
	*umem = object_new(direct, KIND_UMEM);
	if (!*umem)
		return -ENOMEM;
	err = find_memory(in, *umem) ?: pin(*umem, in->access);
	if (err) {
		unpin(*umem);
		object_discard(*umem);
		return err;
	}
	object_publish_anew(*umem, unpin);
	(*umem)->handle.umem.umem_id = (*umem)->number;
	return 0;
}

struct mlx5dv_devx_umem *mlx5dv_devx_umem_reg_ex(struct ibv_context *ctx,
						 struct mlx5dv_devx_umem_in *umem_in)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *umem = NULL;
	int err = refuse_if_null(umem_in) ?: devx_enter(ctx, &direct);

	if (err)
		return return_null(err);
	err = register_umem(direct, umem_in, &umem);
	context_leave(direct);
	return err ? return_null(err) : &umem->handle.umem;
}

struct mlx5dv_devx_umem *mlx5dv_devx_umem_reg(struct ibv_context *ctx, void *addr, size_t size,
					      uint32_t access)
{
	VB_CALL();
	struct mlx5dv_devx_umem_in in = {
		.addr = addr, .size = size, .access = access, .pgsz_bitmap = UINT64_MAX
	};

	return mlx5dv_devx_umem_reg_ex(ctx, &in);
}

int mlx5dv_devx_umem_dereg(struct mlx5dv_devx_umem *umem)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(umem)));
}

static int free_uar(struct object *uar)
{
	vb_mlx5_uar_put(uar->uar);
	return 0;
}

static int allocate_uar(struct direct_context *direct, uint32_t flags, struct object **result)
{
	struct object *uar;
	char *page;
	int err;

	if (flags & ~(MLX5DV_UAR_ALLOC_TYPE_NC | UAR_NC_DEDICATED))
		return vb_refuse(EOPNOTSUPP, "flags %#x has unknown bits", flags);
	uar = object_new(direct, KIND_UAR);
	if (!uar)
		return -ENOMEM;
	err = vb_mlx5_uar_create(&uar->uar);
	if (err) {
		object_discard(uar);
		return err;
	}
	page = vb_mlx5_uar_page(uar->uar);
	object_publish(uar, ++direct->last_number & 0xffffff, free_uar);
	uar->handle.uar = (struct mlx5dv_devx_uar){
		.reg_addr = page + VB_MLX5_BLUEFLAME_AT,
		.base_addr = page,
		.page_id = uar->number,
	};
	*result = uar;
	return 0;
}

struct mlx5dv_devx_uar *mlx5dv_devx_alloc_uar(struct ibv_context *context, uint32_t flags)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *uar = NULL;
	int err = devx_enter(context, &direct);

	if (err)
		return return_null(err);
	err = allocate_uar(direct, flags, &uar);
	context_leave(direct);
	return err ? return_null(err) : &uar->handle.uar;
}

/* One that a queue still uses stays until its context closes. */
void mlx5dv_devx_free_uar(struct mlx5dv_devx_uar *devx_uar)
{
	VB_CALL();

	object_destroy(handle_to_object(devx_uar));
}

int mlx5dv_devx_query_eqn(struct ibv_context *context, uint32_t vector, uint32_t *eqn)
{
	VB_CALL();
	int err = direct_admit(context) ?: refuse_if_null(eqn);

	if (err)
		return return_errno(err);
	if (vector >= VB_COMP_VECTORS)
		return return_errno(vb_refuse(EINVAL, "vector is %u, the device has %d", vector,
					      VB_COMP_VECTORS));
	*eqn = vector;
	return 0;
}
