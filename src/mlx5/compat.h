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
	MATCHER_MASK_IB_PORT = 1 << 1,
	MATCHER_IB_PORT_AT = VB_END_OF(struct mlx5dv_flow_matcher_attr, ft_type),
	UMEM_MASK_DMABUF = 1 << 0,
	UMEM_DMABUF_FD_AT = VB_END_OF(struct mlx5dv_devx_umem_in, comp_mask),
	FLOW_ACTION_COUNTERS_WITH_OFFSET = 8,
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

/* struct mlx5dv_flow_action_attr. An older caller's ends before @offset. */
struct flow_action_attr {
	uint32_t type;
	union {
		struct ibv_qp *qp;
		struct ibv_flow_action *action;
		uint32_t tag_value;
		struct mlx5dv_devx_obj *obj;
	};
	uint32_t offset;
};

struct ibv_flow *__mlx5dv_create_flow(struct mlx5dv_flow_matcher *matcher,
				      struct mlx5dv_flow_match_parameters *match_value,
				      size_t num_actions,
				      struct mlx5dv_flow_action_attr actions_attr[],
				      size_t attr_len);
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int mlx5_access);
int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *buf, size_t buf_len);

#endif
