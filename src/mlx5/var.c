// SPDX-License-Identifier: BSD-2-Clause
/* VARs: pages that a program maps through the context's descriptor, for virtio's doorbells. */
#include <fcntl.h>
#include <unistd.h>

#include "mlx5/context.h"
#include "util/descriptor.h"

static int allocate(struct direct_context *direct, int fd, struct object **created)
{
	const uint32_t length = getpagesize();
	uint32_t page = 1;
	off_t offset;
	int err;

	while (object_find(direct, KIND_VAR, page))
		page++;
	offset = (off_t)page * length;
	/* An earlier one may have left something in it. */
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
	err = vb_file_reserve(fd, offset, length);
	if (err)
		return vb_refuse(ENOMEM, "no page for a VAR: %s", strerror(-err));
	*created = object_new(direct, KIND_VAR);
	if (!*created)
		return -ENOMEM;
	(*created)->handle.var = (struct mlx5dv_var){ page, length, offset };
	object_publish(*created, page, NULL);
	return 0;
}

struct mlx5dv_var *mlx5dv_alloc_var(struct ibv_context *context, uint32_t flags)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *var = NULL;
	int err =
		flags ? vb_refuse(EOPNOTSUPP, "flags must be 0") : context_enter(context, &direct);

	if (err)
		return return_null(err);
	err = allocate(direct, context->cmd_fd, &var);
	context_leave(direct);
	return err ? return_null(err) : &var->handle.var;
}

void mlx5dv_free_var(struct mlx5dv_var *dv_var)
{
	VB_CALL();

	object_destroy(handle_to_object(dv_var));
}
