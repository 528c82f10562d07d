/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors, as datagram and DC requests carry them. */
#ifndef VB_DEVICE_MLX5_ADDRESS_H
#define VB_DEVICE_MLX5_ADDRESS_H

#include <infiniband/mlx5dv.h>

#include "fabric/port_id.h"

/* Leaves the key and the destination QP zero, for the request to fill in. */
void vb_mlx5_av_from_path(struct mlx5_wqe_av *av, const struct ibv_ah_attr *path,
			  vb_port_t dest_port);
void vb_mlx5_av_to_path(const struct mlx5_wqe_av *av, vb_port_t port, struct ibv_ah_attr *path);

/* The card numbers rates from 5 higher than verbs do; 0 is the port's own in both. */
static inline uint8_t vb_mlx5_rate_from_verbs(uint8_t rate)
{
	return rate && rate <= 10 ? rate + 5 : 0;
}

static inline uint8_t vb_mlx5_rate_to_verbs(uint8_t rate)
{
	return rate > 6 ? rate - 5 : 0;
}

#endif
