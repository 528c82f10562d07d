/* SPDX-License-Identifier: BSD-2-Clause */
/* A completion in the card's format. */
#ifndef VB_DEVICE_MLX5_CQE_H
#define VB_DEVICE_MLX5_CQE_H

#include <infiniband/mlx5dv.h>

#include "device/transport/qp.h"

/* An entry of 128 bytes. One of 64 is its tail alone. */
struct cqe {
	uint8_t data[VB_CQE_MAX_DATA];
	struct mlx5_cqe64 tail;
};

/* All but the owner bit. */
void cqe_build(struct cqe *cqe, const struct vb_cqe *entry, uint32_t entry_size);

#endif
