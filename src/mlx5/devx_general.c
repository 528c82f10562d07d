// SPDX-License-Identifier: BSD-2-Clause
/* DEVX's general objects. */
#include "mlx5/command.h"
#include "sysfs/tree.h"

enum {
	RDMA_CTRL_BYTES = 0x20
};

/* It stands for the control of a function's RDMA traffic. The device is function 0, and the only
 * one. */
static int create_rdma_ctrl(struct command *command)
{
	const bool for_others =
		command->context->uobject.context->permissions >> VB_TOKEN_CTRL_OTHER_VHCA & 1;
	const int err = require_input(command, RDMA_CTRL_BYTES)
		?: require_token(command, for_others ? VB_TOKEN_CTRL_OTHER_VHCA : VB_TOKEN_CTRL_LOCAL, "an RDMA_CTRL object")
		?: require_range(command, command->in, rdma_ctrl_other_vhca_id, 0, 0);

	command->object->kind = KIND_RDMA_CTRL;
	if (!err)
		object_publish_anew(command->object, NULL);
	return err;
}

int create_general_object(struct command *command)
{
	const unsigned int type = get(command->in, general_in_obj_type);

	if (type != OBJECT_TYPE_RESERVED_QPN && type != OBJECT_TYPE_RDMA_CTRL)
		return fail(command, STATUS_BAD_PARAMETER, "%s %#x is not supported",
			    general_in_obj_type.name, type);
	return require_range(command, command->in, general_in_log_obj_range, 0, 0)
		       ?: (type == OBJECT_TYPE_RDMA_CTRL ? create_rdma_ctrl
							 : create_reserved_qpn)(command);
}
