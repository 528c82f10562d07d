/* SPDX-License-Identifier: BSD-2-Clause */
/* What rdma-core added to libmlx5's ABI after release 44, as verbs/compat.h has libibverbs'. */
#ifndef VB_MLX5_COMPAT_H
#define VB_MLX5_COMPAT_H

#include <infiniband/mlx5dv.h>

#include "verbs/compat.h"

enum {
	CONTEXT_ATTR_FD_ARRAY = 1 << 0,
	CONTEXT_FLAGS_BLUEFLAME = 1 << 8,
	CONTEXT_MASK_MAX_DC_RD_ATOM = 1 << 14,
	OBJ_DEVX = 1 << 7,
};

#define UAR_NC_DEDICATED (1U << 31)

/* struct mlx5dv_context_attr. An older caller's ends before @fds. */
struct context_attr {
	uint32_t flags;
	uint64_t comp_mask;
	const struct vb_fd_arr *fds;
};

/* struct mlx5dv_context. An older caller's ends after crypto_caps, or sooner. */
struct context_answer {
	char older[VB_END_OF(struct mlx5dv_context, crypto_caps)];
	uint64_t max_dc_rd_atom;
	uint64_t max_dc_init_rd_atom;
};

#endif
