/* SPDX-License-Identifier: BSD-2-Clause */
/* What the DEVX commands on QPs and on DC targets share. */
#ifndef VB_MLX5_DEVX_QP_H
#define VB_MLX5_DEVX_QP_H

#include "mlx5/command.h"

/* The bits of a context that allow remote reads, writes and atomics. */
struct access_fields {
	struct field read, write, atomic;
};

int read_access(const uint8_t *context, const struct access_fields *fields);
void write_access(uint8_t *context, const struct access_fields *fields, int access);

/* The bytes that a cs_req or cs_res field lets into a CQE. */
static inline uint8_t scatter_bytes(uint64_t value)
{
	return (value & 2) ? 64 : (value & 1) * 32;
}

/* Makes the QP of the command's object. destroy_core_qp() undoes it. */
int create_core_qp(struct command *command, struct ib_pd *pd, struct ib_qp_init_attr *init,
		   struct vb_udata *udata, const struct vb_mlx5_qp_options *options);
int destroy_core_qp(struct object *object);
int modify_core_qp(struct ib_qp *qp, const struct ibv_qp_attr *attr, int mask);

#endif
