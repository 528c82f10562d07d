/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening the device with permission tokens. */
#ifndef VB_TESTS_MLX5_TOKENS_H
#define VB_TESTS_MLX5_TOKENS_H

#include <fcntl.h>

#include "rings.h"

#define LOCAL_TOKEN "/dev/infiniband/mlx5_perm_ctrl_local"
#define OTHER_TOKEN "/dev/infiniband/mlx5_perm_ctrl_other_vhca"
#define FD_ARRAY 1

/* As rdma-core 57 and later declare them. */
struct fd_array {
	int *arr;
	uint32_t count;
};

struct new_attr {
	uint32_t flags;
	uint64_t comp_mask;
	struct fd_array *fds;
};

static inline struct ibv_context *open_with(void *attr)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = mlx5dv_open_device(list[0], attr);
	int error = errno;

	ibv_free_device_list(list);
	errno = error;
	return context;
}

static inline struct ibv_context *open_with_fds(int *fds, uint32_t count)
{
	return open_with(&(struct new_attr){ MLX5DV_CONTEXT_FLAGS_DEVX, FD_ARRAY,
					     &(struct fd_array){ fds, count } });
}

/* The descriptor is closed at once: a token counts only during the open. */
static inline struct ibv_context *open_with_token(const char *path)
{
	int fd = open(path, O_RDWR);
	struct ibv_context *context = owned(open_with_fds(&fd, 1));

	close(fd);
	return context;
}

#endif
