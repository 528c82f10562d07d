// SPDX-License-Identifier: BSD-2-Clause
/* QP numbers with no QP, by which a DC service tells its connections apart. */
#include "mlx5/command.h"

static int release_number(struct object *object)
{
	vb_qpn_release(object->number);
	return 0;
}

static int reserve_number(struct object *object)
{
	int number = vb_qpn_reserve();

	if (number < 0)
		return number;
	object_publish(object, number, release_number);
	return 0;
}

int create_reserved_qpn(struct command *command)
{
	return keep_description(command, 0, HEADER_BYTES) ?: reserve_number(command->object);
}

int mlx5dv_reserved_qpn_alloc(struct ibv_context *ctx, uint32_t *qpn)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *object;
	int err = refuse_if_null(qpn) ?: context_enter(ctx, &direct);

	if (err)
		return return_errno(err);
	object = object_new(direct, KIND_RESERVED_QPN);
	err = object ? reserve_number(object) : -ENOMEM;
	if (!err)
		*qpn = object->number;
	else if (object)
		object_discard(object);
	context_leave(direct);
	return return_errno(err);
}

int mlx5dv_reserved_qpn_dealloc(struct ibv_context *ctx, uint32_t qpn)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *object;
	int err = context_enter(ctx, &direct);

	if (err)
		return return_errno(err);
	object = object_find(direct, KIND_RESERVED_QPN, qpn);
	if (object && !object->description)
		err = object_destroy(object);
	else
		err = vb_refuse(EINVAL, "QP number %#x was not reserved by this call", qpn);
	context_leave(direct);
	return return_errno(err);
}
